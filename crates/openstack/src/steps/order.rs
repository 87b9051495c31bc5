//! Ordering one server from Nova, with the first of its group's flavors that a host has capacity for.

use kedger_cloud::MachinePlan;
use kedger_engine::{Failure, Progress};
use serde_json::{Value, json};

use super::settling::settle;
use super::volumes::{self, free};
use crate::layout::{GroupLayout, Layout};
use crate::marks::{GROUP_KEY, SPARE};
use crate::model::{Flavor, Image, Resource, Server, Volume};
use crate::project::{Project, SERVER_TAGS};
use crate::removal::{remove_server, remove_volume};

#[derive(Clone)]
pub(super) struct Order<'a> {
    pub project: &'a Project,
    layout: &'a Layout,
    pub group: &'a GroupLayout,
    pub plan: &'a MachinePlan,
    keypair: Option<String>,
    /// The request for its boot volume, if it has one.
    pub boot: Option<Value>,
    /// Whether it only reserves capacity for the machine.
    is_spare: bool,
}

impl<'a> Order<'a> {
    pub fn new(
        project: &'a Project,
        layout: &'a Layout,
        plan: &'a MachinePlan,
        keypair: Option<String>,
        is_spare: bool,
    ) -> Result<Self, Failure> {
        let purpose = if is_spare { SPARE } else { &plan.name };
        let boot = volumes::Order::to_boot(layout, plan, purpose)?;
        Ok(Self {
            project,
            layout,
            group: layout.group(&plan.group)?,
            plan,
            keypair,
            boot: boot.map(|order| order.fields(project, layout)),
            is_spare,
        })
    }

    /// Returns the server's ID once it runs. `base` is the part of the request that the caller decides.
    pub async fn place(
        &self,
        base: &Value,
        mut boot: Option<Volume>,
        volumes: &[Volume],
        progress: &Progress,
    ) -> Result<String, Failure> {
        let (project, plan) = (self.project, self.plan);
        let (mut flavor, image) = self.products()?;
        let (mut alternatives, mut tried) = (self.group.alternatives.iter(), Vec::new());
        loop {
            let body = self.body(base, (flavor, image), boot.as_ref(), volumes);
            tried.push(flavor.name());
            let ordered = |failure: Failure| {
                failure.with(
                    "ordered",
                    format!("{} in {}", tried.join(", then "), plan.zone),
                )
            };
            let id = project
                .create_with::<Server>(body)
                .await
                .map_err(ordered)?
                .id;
            let Err(failure) = settle(project, &id, Some(progress)).await else {
                return Ok(id);
            };
            let failed = project.get::<Server>(&id).await.ok().flatten();
            let has_no_host = failed.is_some_and(|server| server.has_no_host());
            let Some(next) = alternatives.next().filter(|_| has_no_host) else {
                return Err(ordered(failure.in_doubt()));
            };
            progress.status(format!(
                "no host has room for {}; trying {}",
                flavor.name(),
                next.name()
            ));
            boot = self
                .discard(&id, boot, volumes)
                .await
                .map_err(Failure::in_doubt)?;
            flavor = next;
        }
    }

    /// Removes a server that never ran. Nova deletes its boot volume with it, so this gives a new one.
    async fn discard(
        &self,
        id: &str,
        boot: Option<Volume>,
        volumes: &[Volume],
    ) -> Result<Option<Volume>, Failure> {
        let project = self.project;
        remove_server(project, id).await?;
        for volume in volumes {
            free(project, &volume.id, None).await?;
        }
        let Some((old, fields)) = boot.zip(self.boot.clone()) else {
            return Ok(None);
        };
        remove_volume(project, &old.id).await?;
        volumes::place(project, fields).await.map(Some)
    }

    fn products(&self) -> Result<(&Flavor, &Image), Failure> {
        let (group, plan) = (self.group, self.plan);
        group
            .flavor
            .as_ref()
            .zip(group.image.as_ref())
            .ok_or_else(|| {
                Failure::permanent(format!(
                    "the cloud no longer has {} or {}",
                    plan.machine_type, plan.image
                ))
                .help(format!(
                    "give the group {} another machineType or image",
                    plan.group
                ))
            })
    }

    fn body(
        &self,
        base: &Value,
        (flavor, image): (&Flavor, &Image),
        boot: Option<&Volume>,
        volumes: &[Volume],
    ) -> Value {
        let (marks, settings, plan) = (&self.project.marks, &self.layout.settings, self.plan);
        let labels = settings
            .cloud_labels
            .iter()
            .chain(&self.group.settings.cloud_labels);
        let (name, metadata) = match self.is_spare {
            true => (
                format!("{}-{SPARE}", plan.name),
                marks.metadata(SPARE, labels),
            ),
            false => {
                let mut metadata = marks.metadata(&plan.name, labels);
                metadata.insert(GROUP_KEY.to_owned(), plan.group.clone());
                (plan.name.clone(), metadata)
            }
        };
        let disk = |source: &str, id: &str, destination: &str, is_root: bool| {
            json!({
                "source_type": source,
                "uuid": id,
                "destination_type": destination,
                "boot_index": if is_root { 0 } else { -1 },
                "delete_on_termination": is_root,
            })
        };
        let root = match boot {
            Some(volume) => disk("volume", &volume.id, "volume", true),
            None => disk("image", &image.id, "local", true),
        };
        let data = volumes
            .iter()
            .map(|volume| disk("volume", &volume.id, "volume", false));
        let disks: Vec<_> = [root].into_iter().chain(data).collect();
        let mut body = base.clone();
        let fields = &mut body["server"];
        fields["name"] = json!(name);
        fields["flavorRef"] = json!(flavor.id);
        fields["imageRef"] = json!(if boot.is_some() { "" } else { &image.id });
        fields["availability_zone"] = json!(plan.zone);
        fields["metadata"] = json!(metadata);
        fields["block_device_mapping_v2"] = json!(disks);
        if settings.uses_config_drive() {
            fields["config_drive"] = true.into();
        }
        if let Some(keypair) = &self.keypair {
            fields["key_name"] = json!(keypair);
        }
        if self.layout.microversion >= SERVER_TAGS {
            fields["tags"] = json!([marks.tag()]);
        }
        body
    }
}
