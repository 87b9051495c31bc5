//! Volumes for etcd and for booting. A new server is created with its own attached.

use std::collections::BTreeMap;

use kedger_cloud::{MachinePlan, VolumePlan};
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use serde_json::{Value, json};

use super::Steps;
use crate::layout::{Layout, boot_volume};
use crate::model::{Resource, Server, Volume};
use crate::notes::Topic;
use crate::project::{Project, vanished};

/// By their names.
pub(super) type Volumes = BTreeMap<String, Handle<Volume>>;

pub(super) struct Order<'a> {
    name: String,
    size_gb: u64,
    volume_type: Option<&'a String>,
    zone: &'a str,
    image: Option<&'a str>,
}

impl<'a> Order<'a> {
    pub fn of(plan: &'a VolumePlan) -> Self {
        Self {
            name: plan.name.clone(),
            size_gb: plan.size_gb.into(),
            volume_type: plan.volume_type.as_ref(),
            zone: &plan.zone,
            image: None,
        }
    }

    /// The boot volume of a server of the machine's group, if the group has such volumes.
    pub fn to_boot(
        layout: &'a Layout,
        plan: &'a MachinePlan,
        purpose: &str,
    ) -> Result<Option<Self>, Failure> {
        let group = layout.group(&plan.group)?;
        Ok(group.boot_gb().map(|size_gb| Self {
            name: boot_volume(purpose),
            size_gb,
            volume_type: group
                .boot_volume()
                .and_then(|boot| boot.volume_type.as_ref()),
            zone: &plan.zone,
            image: group.image.as_ref().map(Resource::id),
        }))
    }

    pub fn fields(&self, project: &Project, layout: &Layout) -> Value {
        json!({
            "name": self.name,
            "size": self.size_gb,
            "metadata": project.marks.metadata(&self.name, &layout.settings.cloud_labels),
            "volume_type": self.volume_type.and_then(|name| layout.volume_types.get(name)),
            "availability_zone": layout.storage_zones.get(self.zone),
            "imageRef": self.image,
        })
    }
}

impl<'a> Steps<'a, '_> {
    pub(super) fn volumes(&mut self) -> Result<Volumes, Failure> {
        let mut volumes = Volumes::new();
        for plan in &self.blueprint.volumes {
            let order = Order::of(plan);
            let existing = self.inventory.find(&self.inventory.volumes, &plan.name);
            volumes.insert(plan.name.clone(), self.volume(order, existing, Vec::new()));
        }
        for plan in &self.blueprint.machines {
            let order = Order::to_boot(self.layout, plan, &plan.name)?;
            if let Some(order) = order.filter(|_| self.inventory.server(&plan.name).is_none()) {
                // An earlier server's disk holds that server's identity, so it is never used again.
                let before = self.predecessors(&self.inventory.volumes, &order.name);
                volumes.insert(order.name.clone(), self.volume(order, None, before));
            }
        }
        Ok(volumes)
    }

    fn volume(
        &mut self,
        order: Order<'a>,
        existing: Option<&'a Volume>,
        before: Vec<Done>,
    ) -> Handle<Volume> {
        let (project, layout) = (self.project, self.layout);
        let name = Name::new(Volume::KIND, &order.name);
        if let Some(volume) = existing {
            let found = match volume.status.as_str() {
                "available" | "in-use" => Found::Matches(volume.clone()),
                status => Found::Differs(format!("it is {status}; wait until it is ready")),
            };
            let work = Work::new(move |(), _| ready(project, &volume.id));
            return self.graph.ensure(name, (), found, work);
        }
        let zone = layout.storage_zones.get(order.zone);
        let detail = [
            Some(format!("{} GB", order.size_gb)),
            order.volume_type.map(|name| format!("of {name}")),
            zone.map(|zone| format!("in {zone}")),
        ];
        let detail = detail.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let fields = order.fields(project, layout);
        let work = Work::new(move |_, _| place(project, fields.clone())).or_look(move |_| {
            let purpose = order.name.clone();
            async move {
                match project.look::<Volume>(&purpose).await? {
                    Some(volume) => ready(project, &volume.id).await.map(Some),
                    None => Ok(None),
                }
            }
        });
        self.graph
            .ensure(name, before, Found::Missing(detail), work)
    }

    /// Each etcd volume's device, once it is on its server.
    pub(super) fn attachments(
        &mut self,
        volumes: &Volumes,
        servers: &BTreeMap<&str, Handle<String>>,
    ) -> BTreeMap<String, Handle<String>> {
        let (inventory, project) = (self.inventory, self.project);
        let mut devices = BTreeMap::new();
        for plan in &self.blueprint.volumes {
            let Some((volume, server)) = volumes
                .get(&plan.name)
                .zip(servers.get(plan.machine.as_str()))
            else {
                continue;
            };
            let inputs = (volume.clone(), server.clone());
            let name = Name::new("attachment", format!("of {}", plan.name));
            let device = match inventory.server(&plan.machine) {
                None => self.derive(name, inputs, |(volume, _): (Volume, _)| Ok(volume.device())),
                Some(server) => {
                    let found = match volume
                        .known()
                        .filter(|volume| volume.holder() == Some(&server.id))
                    {
                        Some(volume) => Found::Matches(volume.device()),
                        None => Found::Missing(format!("to {}", plan.machine)),
                    };
                    let work =
                        Work::new(move |(volume, server), _| attach(project, volume, server));
                    self.graph.ensure(name, inputs, found, work)
                }
            };
            devices.insert(plan.name.clone(), device);
        }
        devices
    }
}

pub(super) async fn place(project: &Project, mut fields: Value) -> Result<Volume, Failure> {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let id = project.create::<Volume>(fields).await?.id;
    let volume = at_rest(project, &id).await.map_err(Failure::in_doubt)?;
    if volume.status != "error" {
        return Ok(volume);
    }
    // Only now is it certain to be empty. A later run could not safely delete it.
    project
        .delete::<Volume>(&id)
        .await
        .map_err(|error| Failure::from(error).in_doubt())?;
    Err(Failure::permanent(format!("Cinder could not make volume {}", volume.name()))
        .help("its type may have no room, or no storage, in that zone; `openstack --os-volume-api-version 3.3 volume message list` tells"))
}

/// The volume once Cinder has ended its work on it.
async fn at_rest(project: &Project, id: &str) -> Result<Volume, Failure> {
    loop {
        let volume = project
            .next_volume(id)
            .await?
            .ok_or_else(|| vanished::<Volume>(id))?;
        if volume.is_at_rest() {
            return Ok(volume);
        }
    }
}

pub(super) async fn ready(project: &Project, id: &str) -> Result<Volume, Failure> {
    let volume = at_rest(project, id).await?;
    if !volume.status.starts_with("error") {
        return Ok(volume);
    }
    Err(Failure::permanent(format!("Cinder has put volume {} in {}", volume.name(), volume.status))
        .help(format!("have the cloud's operators repair it or, if it never held data, run `openstack volume delete {id}`")))
}

/// The volume, once no server but `server` has it.
pub(super) async fn free(
    project: &Project,
    id: &str,
    server: Option<&str>,
) -> Result<Volume, Failure> {
    let volume = ready(project, id).await?;
    let Some(holder) = volume.holder().filter(|holder| Some(*holder) != server) else {
        return Ok(volume);
    };
    let name = volume.name();
    Err(match project.get::<Server>(holder).await? {
        Some(other) => Failure::permanent(format!(
            "volume {name} is attached to server {} ({holder})",
            other.name()
        ))
        .help("detach it, and run this again"),
        None => Failure::transient(format!(
            "volume {name} is still attached to a deleted server"
        )),
    })
}

/// Call this before a server can write to the volume.
pub(super) async fn remember(project: &Project, volume: &Volume) -> Result<(), Failure> {
    match project.marks.purpose(volume) {
        Some(purpose) => project.notes.set(Topic::Volume(purpose), &volume.id).await,
        None => Ok(()),
    }
}

pub(super) async fn attach(
    project: &Project,
    volume: Volume,
    server: String,
) -> Result<String, Failure> {
    remember(project, &volume).await?;
    if free(project, &volume.id, Some(&server))
        .await?
        .holder()
        .is_none()
    {
        let body = json!({ "volumeAttachment": { "volumeId": volume.id } });
        project
            .command(&server, "os-volume_attachments", body)
            .await?;
        if ready(project, &volume.id).await?.holder().is_none() {
            return Err(Failure::transient(format!(
                "Nova has not attached volume {}",
                volume.name()
            )));
        }
    }
    Ok(volume.device())
}
