//! The actions on a server.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use super::create::require_fitting;
use crate::hetzner::actions::Job;
use crate::hetzner::catalogue::Image;
use crate::hetzner::input::{Body, IdOrName};
use crate::hetzner::networks::{Join, Leave};
use crate::hetzner::project::Project;
use crate::hetzner::refusal::{Refusal, Result, require};
use crate::hetzner::routes::{self, no_such_path};
use crate::hetzner::table::{Id, Kind};
use crate::hetzner::timing;
use crate::secret;

const NOT_SIMULATED: [&str; 11] = [
    "attach_iso",
    "change_dns_ptr",
    "change_type",
    "create_image",
    "detach_iso",
    "disable_backup",
    "disable_rescue",
    "enable_backup",
    "enable_rescue",
    "request_console",
    "reset_password",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Protection {
    delete: Option<bool>,
    rebuild: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    placement_group: Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rebuild {
    image: IdOrName,
    user_data: Option<String>,
}

impl Project {
    pub fn command_server(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        let this = Kind::Server.at(id);
        match command {
            "attach_to_network" => self.attach_server(id, body.read()?),
            "detach_from_network" => {
                self.detach(this, body.read::<Leave>()?.network, timing::ATTACH)
            }
            "change_alias_ips" => self.change_aliases(this, body.read()?),
            "add_to_placement_group" => self.place_server(id, body.read()?),
            "rebuild" => self.rebuild_server(id, body.read()?),
            "change_protection" => {
                let Protection { delete, rebuild } = body.read()?;
                require(delete == rebuild, "rebuild", "must be the same as delete")?;
                self.protect(this, routes::Protection { delete })
            }
            _ if NOT_SIMULATED.contains(&command) => Err(Refusal::not_simulated(command)),
            _ => {
                body.read_nothing()?;
                self.bare_command(id, command)
            }
        }
    }

    fn bare_command(&mut self, id: Id, command: &str) -> Result<Value> {
        let restart = |server: &mut Server| server.boots += 1;
        match command {
            "poweron" => self.power_on(id),
            "poweroff" => self.alter(id, "stop_server", timing::POWER, |it| it.powered = false),
            "reboot" => self.alter(id, "reboot_server", timing::POWER, restart),
            "reset" => self.alter(id, "reset_server", timing::POWER, restart),
            "shutdown" => self.shut_down(id),
            "remove_from_placement_group" => {
                let leave = |server: &mut Server| server.placement_group = None;
                self.alter(id, "remove_from_placement_group", timing::BRIEF, leave)
            }
            _ => Err(no_such_path()),
        }
    }

    fn alter(
        &mut self,
        id: Id,
        command: &'static str,
        takes: Duration,
        change: fn(&mut Server),
    ) -> Result<Value> {
        let job = Job::new(command, Kind::Server.at(id), takes);
        self.act(job, move |project| {
            project.servers.change(id, |it| change(it))
        })
    }

    fn power_on(&mut self, id: Id) -> Result<Value> {
        if !self.is_public(id) && self.interfaces(Kind::Server.at(id)).is_empty() {
            let message = "a server needs a public or a private interface to start";
            return Err(Refusal::unprocessable("service_error", message).violation());
        }
        Ok(json!({"action": self.start_powering(id, timing::POWER)}))
    }

    pub(super) fn start_powering(&mut self, id: Id, takes: Duration) -> Value {
        let job = Job::new("start_server", Kind::Server.at(id), takes);
        self.start(job, move |project| {
            project.servers.change(id, |server| {
                server.boots += u64::from(!server.powered);
                server.powered = true;
            });
        })
    }

    /// The action only presses the button: the server goes off later, unless it was restarted.
    fn shut_down(&mut self, id: Id) -> Result<Value> {
        let boots = self.servers.get(id)?.boots;
        self.later(timing::BRIEF + timing::POWER, move |project| {
            let servers = &mut project.servers;
            servers.change(id, |server| server.powered &= server.boots != boots);
        });
        self.alter(id, "shutdown_server", timing::BRIEF, |_| {})
    }

    fn attach_server(&mut self, id: Id, join: Join) -> Result<Value> {
        let this = Kind::Server.at(id);
        let others: Vec<_> = self.interfaces(this).iter().map(|it| it.0).collect();
        let seat = self.find_seat(join, self.servers.get(id)?.location, &others)?;
        Ok(json!({"action": self.attach(seat, this, timing::ATTACH)}))
    }

    /// The server stays off. It keeps the SSH keys that it was ordered with.
    fn rebuild_server(&mut self, id: Id, order: Rebuild) -> Result<Value> {
        require_fitting(order.user_data.as_deref().unwrap_or_default())?;
        let server = self.servers.get(id)?;
        server.require_unprotected()?;
        if server.boots > 0 {
            return Err(Refusal::not_simulated("rebuilding a server that has run"));
        }
        let image = Image::find(&order.image, server.r#type.architecture())?;
        let root_password = server.public_keys.is_empty().then(|| secret::random(20));
        let job = Job::new("rebuild_server", Kind::Server.at(id), timing::SERVER);
        let mut reply = self.act(job, move |project| {
            project.servers.change(id, |server| {
                server.image = image;
                if let Some(user_data) = &order.user_data {
                    server.user_data.clone_from(user_data);
                }
            });
        })?;
        reply["root_password"] = json!(root_password);
        Ok(reply)
    }

    fn place_server(&mut self, id: Id, order: Place) -> Result<Value> {
        if self.servers.get(id)?.placement_group.is_some() {
            let code = "already_in_placement_group";
            return Err(Refusal::unprocessable(code, "the server is in a group"));
        }
        self.require_stopped(id)?;
        self.require_place_in(order.placement_group)?;
        // At once, or several servers could take the last place.
        let group = Some(order.placement_group);
        self.servers.change(id, |it| it.placement_group = group);
        self.alter(id, "add_to_placement_group", timing::BRIEF, |_| {})
    }
}
