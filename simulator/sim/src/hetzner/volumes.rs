//! Volumes.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::actions::Job;
use super::catalogue::Location;
use super::input::{Body, IdOrName, require_within};
use super::labels::Labels;
use super::listing::Listing;
use super::project::Project;
use super::refusal::{Refusal, Result, require};
use super::routes::no_such_path;
use super::table::{Id, Kind};
use super::timing;

const SIZES: RangeInclusive<u32> = 10..=10_240;
pub(super) const MOST_PER_SERVER: usize = 16;

pub(super) const LISTING: Listing = Listing {
    filters: &[
        ("name", &[]),
        ("label_selector", &[]),
        ("status", &["available", "creating"]),
    ],
    ..Listing::LABELLED
};

pub(super) struct Volume {
    pub size: u32,
    pub server: Option<Id>,
    location: &'static Location,
    format: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    size: u32,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    automount: bool,
    format: Option<String>,
    location: Option<IdOrName>,
    server: Option<Id>,
    assignee: Option<Assignee>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attach {
    server: Option<Id>,
    assignee: Option<Assignee>,
    #[serde(default, rename = "automount")]
    _automount: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Assignee {
    id: Id,
    r#type: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resize {
    size: u32,
}

/// The server, by the field of today or by the one that it replaces.
fn server_in(assignee: Option<Assignee>, server: Option<Id>) -> Result<Option<Id>> {
    let Some(Assignee { id, r#type }) = assignee else {
        return Ok(server);
    };
    require(r#type == "server", "assignee.type", "must be server")?;
    require(server.is_none(), "server", "must not come with assignee")?;
    Ok(Some(id))
}

/// The name under `/dev/disk/by-id`.
pub(super) fn device(volume: Id) -> String {
    format!("scsi-0HC_Volume_{volume}")
}

impl Project {
    pub fn create_volume(&mut self, order: Create) -> Result<Value> {
        require_within(order.size, SIZES, "size")?;
        let format = order.format;
        let known = matches!(format.as_deref(), None | Some("ext4" | "xfs"));
        require(known, "format", "must be ext4 or xfs")?;
        let server = server_in(order.assignee, order.server)?;
        let can_mount = !order.automount || server.is_some();
        require(can_mount, "automount", "needs a server")?;
        self.volumes.admit(&order.name, &order.labels)?;
        let location = match (&order.location, server) {
            (Some(location), _) => Location::find(location)?,
            (None, Some(server)) => self.servers.get(server)?.location,
            (None, None) => return Err(Refusal::invalid("location", "is required")),
        };
        if let Some(server) = server {
            self.require_room_for_volume(server, location)?;
        }

        let id = self.new_id();
        let volume = Volume {
            size: order.size,
            server: None,
            location,
            format,
        };
        self.volumes.insert(id, order.name, order.labels, volume);
        let job = Job::new("create_volume", Kind::Volume.at(id), timing::VOLUME);
        let action = self.start(job, |_| {});
        let both = timing::VOLUME + timing::ATTACH;
        let next = Vec::from_iter(server.map(|server| self.start_attaching(id, server, both)));
        Ok(json!({"volume": self.show_volume(id)?, "action": action, "next_actions": next}))
    }

    pub fn show_volume(&self, id: Id) -> Result<Value> {
        let volume = self.volumes.get(id)?;
        let creating = self
            .actions
            .is_running("create_volume", Kind::Volume.at(id));
        Ok(volume.show(json!({
            "status": if creating { "creating" } else { "available" },
            "size": volume.size,
            "server": volume.server,
            "assignee": volume.server.map(|server| Kind::Server.at(server)),
            "location": volume.location,
            "format": volume.format,
            "linux_device": format!("/dev/disk/by-id/{}", device(id)),
            "protection": {"delete": volume.protected},
        })))
    }

    pub fn delete_volume(&mut self, id: Id) -> Result<()> {
        let volume = self.volumes.get(id)?;
        volume.require_unprotected()?;
        if volume.server.is_some() {
            let message = "the volume is attached to a server";
            return Err(Refusal::unprocessable("resource_in_use", message));
        }
        self.volumes.remove(id);
        Ok(())
    }

    pub fn command_volume(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        match command {
            "attach" => self.attach_volume(id, body.read()?),
            "detach" => body.read_nothing().and_then(|()| self.detach_volume(id)),
            "resize" => self.resize_volume(id, body.read()?),
            _ => Err(no_such_path()),
        }
    }

    fn attach_volume(&mut self, id: Id, order: Attach) -> Result<Value> {
        let server = server_in(order.assignee, order.server)?
            .ok_or_else(|| Refusal::invalid("assignee", "is required"))?;
        let location = self.servers.get(server)?.location;
        self.require_free_volume(id, location)?;
        self.require_room_for_volume(server, location)?;
        Ok(json!({"action": self.start_attaching(id, server, timing::ATTACH)}))
    }

    fn detach_volume(&mut self, id: Id) -> Result<Value> {
        let mut job = Job::new("detach_volume", Kind::Volume.at(id), timing::ATTACH);
        if let Some(server) = self.volumes.get(id)?.server {
            self.actions.require_idle(Kind::Server.at(server))?;
            job = job.locking(Kind::Server.at(server));
        }
        self.act(job, move |project| {
            project.volumes.change(id, |volume| volume.server = None);
        })
    }

    fn resize_volume(&mut self, id: Id, Resize { size }: Resize) -> Result<Value> {
        require_within(size, SIZES, "size")?;
        require(size > self.volumes.get(id)?.size, "size", "can only grow")?;
        let job = Job::new("resize_volume", Kind::Volume.at(id), timing::VOLUME);
        self.act(job, move |project| {
            project.volumes.change(id, |volume| volume.size = size);
        })
    }

    /// Checks that a server in `location` can have this volume now.
    pub fn require_free_volume(&self, id: Id, location: &Location) -> Result<()> {
        let volume = self.volumes.get(id)?;
        require_same(volume.location, location)?;
        self.actions.require_idle(Kind::Volume.at(id))?;
        if volume.server.is_some() {
            let message = "the volume is already attached to a server";
            return Err(Refusal::unprocessable("volume_already_attached", message));
        }
        Ok(())
    }

    fn require_room_for_volume(&self, server: Id, location: &Location) -> Result<()> {
        require_same(self.servers.get(server)?.location, location)?;
        self.actions.require_idle(Kind::Server.at(server))?;
        if self.volumes_of(server).len() >= MOST_PER_SERVER {
            // The code that Hetzner's CSI driver looks for.
            let message = format!("a server has at most {MOST_PER_SERVER} volumes");
            return Err(Refusal::unprocessable("limit_exceeded_error", message));
        }
        Ok(())
    }

    pub fn start_attaching(&mut self, id: Id, server: Id, takes: Duration) -> Value {
        let job = Job::new("attach_volume", Kind::Volume.at(id), takes);
        self.start(job.locking(Kind::Server.at(server)), move |project| {
            project.volumes.change(id, |it| it.server = Some(server));
        })
    }

    pub fn volumes_of(&self, server: Id) -> Vec<Id> {
        let attached = self.volumes.iter().filter(|it| it.server == Some(server));
        attached.map(|volume| volume.id).collect()
    }
}

fn require_same(one: &Location, other: &Location) -> Result<()> {
    let rule = "a volume and its server must be in one location";
    require(one.id == other.id, "location", rule)
}
