//! Workers' data volumes. They have the mark of users' data and not that of the cluster's resources,
//! so no update removes one, and a deletion treats them as it treats PersistentVolumes.

use std::collections::BTreeMap;

use kedger_cloud::VolumePlan;
use kedger_engine::{Failure, Found, Handle, Name, Work};
use serde_json::{Value, json};

use super::Steps;
use super::volumes::{Order, attach, place, ready};
use crate::model::{Resource, Volume};
use crate::project::{Project, patiently};

impl<'a> Steps<'a, '_> {
    /// Each volume's device, once it has its size and is attached to its server.
    pub(super) fn data_volumes(
        &mut self,
        servers: &BTreeMap<&str, Handle<String>>,
    ) -> BTreeMap<String, Handle<String>> {
        let (inventory, project) = (self.inventory, self.project);
        let mut devices = BTreeMap::new();
        for plan in &self.blueprint.data_volumes {
            let Some(server) = servers.get(plan.machine.as_str()) else {
                continue;
            };
            let existing = project.marks.data_volume(&inventory.volumes, &plan.name);
            let holder = inventory.server(&plan.machine).map(Resource::id);
            let found = match existing.filter(|it| holder.is_some() && it.holder() == holder) {
                Some(volume) => Found::Matches(volume.device()),
                None => Found::Missing(format!("to {}", plan.machine)),
            };
            let inputs = (self.data_volume(plan, existing), server.clone());
            let work = Work::new(move |(volume, server), _| attach(project, volume, server));
            let name = Name::new("attachment", format!("of {}", plan.name));
            devices.insert(
                plan.name.clone(),
                self.graph.ensure(name, inputs, found, work),
            );
        }
        devices
    }

    fn data_volume(
        &mut self,
        plan: &'a VolumePlan,
        existing: Option<&'a Volume>,
    ) -> Handle<Volume> {
        let (project, size) = (self.project, u64::from(plan.size_gb));
        let name = Name::new(Volume::KIND, &plan.name);
        if let Some(volume) = existing {
            let found = match volume.status.as_str() {
                _ if volume.size < size => {
                    Found::Differs(format!("{} GB -> {size} GB", volume.size))
                }
                "available" | "in-use" => Found::Matches(volume.clone()),
                status => Found::Differs(format!("it is {status}; wait until it is ready")),
            };
            let work = Work::new(move |(), _| grow(project, &volume.id, size));
            return self.graph.ensure(name, (), found, work);
        }
        let mut fields = Order::of(plan).fields(project, self.layout);
        let labels = &self.layout.settings.cloud_labels;
        fields["metadata"] = json!(project.marks.data_metadata(&plan.name, labels));
        let work =
            Work::new(move |(), _| place(project, fields.clone())).or_look(move |()| async move {
                let look = || async {
                    let all: Vec<Volume> = project.list().await?;
                    Ok(project.marks.data_volume(&all, &plan.name).cloned())
                };
                match patiently(look).await? {
                    Some(volume) => ready(project, &volume.id).await.map(Some),
                    None => Ok(None),
                }
            });
        self.graph
            .ensure(name, (), Found::Missing(format!("{size} GB")), work)
    }
}

async fn grow(project: &Project, id: &str, size: u64) -> Result<Volume, Failure> {
    let volume = ready(project, id).await?;
    if volume.size >= size {
        return Ok(volume);
    }
    let (path, body) = (
        format!("volumes/{id}/action"),
        json!({ "os-extend": { "new_size": size } }),
    );
    let extending = project
        .client
        .post::<Value>(Volume::SERVICE, &path, "", &body);
    extending
        .await
        .map_err(|error| Failure::from(error).repeatable())?;
    ready(project, id).await
}
