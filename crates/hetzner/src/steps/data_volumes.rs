//! Workers' data volumes. They have the label of users' data and not that of the cluster's resources,
//! so no update removes one, and a deletion treats them as it treats PersistentVolumes.

use std::collections::BTreeMap;

use kedger_cloud::{Machine, VolumePlan};
use kedger_engine::{Failure, Found, Handle, Name, Work};
use serde_json::json;

use super::Steps;
use super::volumes::{attach, device, ready};
use crate::api::{Id, Resource, Server, Volume};
use crate::labels::shorten;
use crate::layout;
use crate::project::Project;
use crate::resources::server_id;

impl<'a> Steps<'a, '_> {
    /// Each volume's device, once it has its size and is attached to its machine.
    pub(super) fn data_volumes(
        &mut self,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> BTreeMap<String, Handle<String>> {
        let (inventory, project) = (self.inventory, self.project);
        let mut devices = BTreeMap::new();
        for plan in &self.blueprint.data_volumes {
            let Some(machine) = machines.get(&plan.machine) else {
                continue;
            };
            let volume = self.data_volume(plan);
            let holder = inventory.data_volume(&plan.name).and_then(Volume::holder);
            let is_attached =
                holder.is_some() && holder == inventory.server(&plan.machine).map(Resource::id);
            let found = match inventory.data_volume(&plan.name).filter(|_| is_attached) {
                Some(existing) => Found::Matches(device(existing.id())),
                None => Found::Missing(format!("to {}", plan.machine)),
            };
            let work = Work::new(move |(volume, machine): (Id, Machine), _| async move {
                let server = server_id(&machine)?;
                require_free(project, volume, server).await?;
                attach(project, volume, server).await?;
                Ok(device(volume))
            });
            let name = Name::new("attachment", shorten(&plan.name));
            devices.insert(
                plan.name.clone(),
                self.graph
                    .ensure(name, (volume, machine.clone()), found, work),
            );
        }
        devices
    }

    fn data_volume(&mut self, plan: &'a VolumePlan) -> Handle<Id> {
        let (project, size) = (self.project, layout::volume_size(plan));
        let name = Name::new(Volume::KIND, shorten(&plan.name));
        if let Some(volume) = self.inventory.data_volume(&plan.name) {
            let found = match ready(volume) {
                Ok(_) if volume.size < size.into() => {
                    Found::Differs(format!("{} GB -> {size} GB", volume.size))
                }
                Ok(id) => Found::Matches(id),
                Err(why) => Found::Differs(why.message),
            };
            let work = Work::new(move |(), _| grow(project, volume.id(), size));
            return self.graph.ensure(name, (), found, work);
        }
        let work = Work::new(move |(), _| async move {
            let fields = json!({ "size": size, "location": plan.zone });
            let body = project.naming.data_body(&shorten(&plan.name), fields);
            project.note_token().await?;
            Ok(project.client.create::<Volume>(&body).await?.id())
        })
        .or_look(move |()| async move {
            let all = project.data_volumes().await?;
            let found = all.iter().find(|it| it.name() == shorten(&plan.name));
            found.map(ready).transpose()
        });
        let found = Found::Missing(format!("{size} GB in {}", plan.zone));
        self.graph.ensure(name, (), found, work)
    }
}

async fn grow(project: &Project, id: Id, size: u32) -> Result<Id, Failure> {
    let (volume, is_grown) = (project.read(id).await?, |now: &Volume| {
        now.size >= size.into()
    });
    if !is_grown(&volume) {
        let body = Some(json!({ "size": size }));
        project.client.achieve(id, "resize", body, is_grown).await?;
    }
    ready(&volume)
}

/// Another server that has the volume may be writing to it, even if it is one of the cluster's.
async fn require_free(project: &Project, id: Id, server: Id) -> Result<(), Failure> {
    let volume: Volume = project.read(id).await?;
    let Some(holder) = volume.holder().filter(|holder| *holder != server) else {
        return Ok(());
    };
    Err(match project.client.get::<Server>(holder).await? {
        Some(other) if other.status != "deleting" => {
            let message = format!("volume {} is attached to {}", volume.name(), other.name());
            Failure::permanent(message).help("unmount it there, detach it, and run this again")
        }
        _ => Failure::transient("its server is still being deleted"),
    })
}
