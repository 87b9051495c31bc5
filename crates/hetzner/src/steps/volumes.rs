//! etcd's volumes. They are left unformatted, and are deleted only with their members.

use std::collections::BTreeMap;

use kedger_cloud::{Machine, VolumePlan};
use kedger_engine::{Failure, Found, Handle, Name, Work};
use serde_json::json;

use super::Steps;
use crate::api::{Id, Resource, Server, Volume};
use crate::labels::shorten;
use crate::layout;
use crate::project::Project;
use crate::resources::server_id;

impl<'a> Steps<'a, '_> {
    pub(super) fn volumes(&mut self) -> BTreeMap<&'a str, Handle<Id>> {
        let plans = self.blueprint.volumes.iter();
        plans
            .map(|plan| (plan.name.as_str(), self.volume(plan)))
            .collect()
    }

    fn volume(&mut self, plan: &'a VolumePlan) -> Handle<Id> {
        let (inventory, project) = (self.inventory, self.project);
        let (name, size) = (
            Name::new(Volume::KIND, shorten(&plan.name)),
            layout::volume_size(plan),
        );
        if let Some(volume) = inventory.named(&inventory.volumes, &plan.name) {
            let found =
                ready(volume).map_or_else(|why| Found::Differs(why.message), Found::Matches);
            let work =
                Work::new(move |(), _| async move { ready(&project.read(volume.id()).await?) });
            return self.graph.ensure(name, (), found, work);
        }
        let work = Work::new(move |(), _| async move {
            let fields = json!({ "size": size, "location": plan.zone });
            Ok(project
                .create::<Volume>(&shorten(&plan.name), fields)
                .await?
                .id())
        })
        .or_look(move |()| async move {
            let found = project.find(&shorten(&plan.name)).await?;
            found.as_ref().map(ready).transpose()
        });
        let found = Found::Missing(format!("{size} GB in {}", plan.zone));
        self.graph.ensure(name, (), found, work)
    }

    /// Each volume's device, once it is attached to its machine.
    pub(super) fn attachments(
        &mut self,
        volumes: &BTreeMap<&str, Handle<Id>>,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> BTreeMap<String, Handle<String>> {
        let attachments = self.blueprint.volumes.iter().filter_map(|plan| {
            let volume = volumes.get(plan.name.as_str())?.clone();
            let inputs = (volume, machines.get(&plan.machine)?.clone());
            Some((plan.name.clone(), self.attachment(inputs, plan)))
        });
        attachments.collect()
    }

    fn attachment(
        &mut self,
        inputs: (Handle<Id>, Handle<Machine>),
        plan: &VolumePlan,
    ) -> Handle<String> {
        let (inventory, project) = (self.inventory, self.project);
        let found = match inventory
            .named(&inventory.volumes, &plan.name)
            .zip(inventory.server(&plan.machine))
        {
            Some((volume, server)) if volume.holder() == Some(server.id()) => {
                Found::Matches(device(volume.id()))
            }
            _ => Found::Missing(format!("to {}", plan.machine)),
        };
        let work = Work::new(move |(volume, machine): (Id, Machine), _| async move {
            attach(project, volume, server_id(&machine)?).await?;
            Ok(device(volume))
        });
        self.graph.ensure(
            Name::new("attachment", shorten(&plan.name)),
            inputs,
            found,
            work,
        )
    }
}

/// A volume that is found after a lost reply or a killed run may still be being created.
pub(super) fn ready(volume: &Volume) -> Result<Id, Failure> {
    match volume.status.as_str() {
        "creating" => Err(Failure::transient("it is still being made")),
        _ => Ok(volume.id()),
    }
}

pub(super) fn device(volume: Id) -> String {
    format!("/dev/disk/by-id/scsi-0HC_Volume_{volume}")
}

pub(super) async fn attach(project: &Project, id: Id, server: Id) -> Result<(), Failure> {
    // A new server is created with its volumes, and one list shows that for all of them.
    if project
        .server(server)
        .await?
        .is_some_and(|now| now.volumes.contains(&id))
    {
        return Ok(());
    }
    let volume: Volume = project.read(id).await?;
    if volume.holder() == Some(server) {
        return Ok(());
    }
    release(project, &volume).await?;
    let body = Some(json!({ "server": server, "automount": false }));
    let attached = |now: &Volume| now.holder() == Some(server);
    Ok(project.client.achieve(id, "attach", body, attached).await?)
}

/// Detaches a volume, unless its server belongs to someone else.
pub(super) async fn release(project: &Project, volume: &Volume) -> Result<(), Failure> {
    let Some(holder) = volume.holder() else {
        return Ok(());
    };
    match project.client.get::<Server>(holder).await? {
        None => Err(Failure::transient("its server is still being deleted")),
        Some(server) if project.naming.owns(&server) => {
            let free = |now: &Volume| now.holder().is_none();
            Ok(project
                .client
                .achieve(volume.id(), "detach", None, free)
                .await?)
        }
        Some(server) => Err(Failure::permanent(format!(
            "volume {} is attached to {}, which is not the cluster's",
            volume.name(),
            server.name()
        ))
        .help("detach it, and run this again")),
    }
}
