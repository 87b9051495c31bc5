//! Servers.

mod commands;
mod create;

use serde_json::{Value, json};

use super::actions::Job;
use super::balancers::Aim;
use super::catalogue::{Image, Location, ServerType};
use super::firewalls::Scope;
use super::labels::Labels;
use super::listing::Listing;
use super::primary_ips::Family;
use super::project::Project;
use super::refusal::{Refusal, Result};
use super::table::{Id, Kind, Record, Update};
use super::timing;

const STATUSES: [&str; 9] = [
    "running",
    "initializing",
    "starting",
    "stopping",
    "off",
    "deleting",
    "migrating",
    "rebuilding",
    "unknown",
];

pub(super) const LISTING: Listing = Listing {
    filters: &[
        ("name", &[]),
        ("label_selector", &[]),
        ("status", &STATUSES),
    ],
    ..Listing::LABELLED
};

pub(super) struct Server {
    pub location: &'static Location,
    pub placement_group: Option<Id>,
    pub user_data: String,
    pub public_keys: Vec<String>,
    pub powered: bool,
    pub boots: u64,
    /// The labels as firewalls' selectors see them, which is late.
    pub labels_seen: Labels,
    r#type: &'static ServerType,
    image: Image,
}

impl Project {
    pub fn show_server(&self, id: Id) -> Result<Value> {
        let (server, this) = (self.servers.get(id)?, Kind::Server.at(id));
        let private_net = self.interfaces(this).into_iter().map(|(network, member)| {
            json!({
                "network": network,
                "ip": member.ip,
                "alias_ips": member.alias_ips,
                "mac_address": member.mac(),
            })
        });
        let group = server.placement_group;
        Ok(server.show(json!({
            "status": self.status(server),
            "locked": self.actions.require_idle(this).is_err(),
            "server_type": server.r#type.show(),
            "primary_disk_size": server.r#type.disk,
            "location": server.location,
            "image": server.image.show(),
            "public_net": self.show_public_net(server),
            "private_net": private_net.collect::<Vec<_>>(),
            "volumes": self.volumes_of(id),
            "load_balancers": self.balancers_of(server),
            "placement_group": group.map(|id| self.show_placement_group(id)).transpose()?,
            "protection": {"delete": server.protected, "rebuild": server.protected},
            "iso": null,
            "rescue_enabled": false,
            "backup_window": null,
            "outgoing_traffic": 0,
            "ingoing_traffic": 0,
            "included_traffic": server.location.included_traffic(),
        })))
    }

    fn show_public_net(&self, server: &Record<Server>) -> Value {
        let show = |family, dns_ptr: Value| {
            let ip = self.ip_of(Kind::Server.at(server.id), family)?;
            Some(json!({"id": ip.id, "ip": ip.text(), "blocked": false, "dns_ptr": dns_ptr}))
        };
        let firewalls = self.firewalls_of(server);
        let firewalls = firewalls.map(|it| json!({"id": it.id, "status": "applied"}));
        json!({
            "ipv4": show(Family::Ipv4, json!(format!("server-{}.invalid", server.id))),
            "ipv6": show(Family::Ipv6, json!([])),
            "floating_ips": [],
            "firewalls": firewalls.collect::<Vec<_>>(),
        })
    }

    pub fn status(&self, server: &Record<Server>) -> &'static str {
        match self.actions.running_on(Kind::Server.at(server.id)).next() {
            Some("create_server") => "initializing",
            Some("rebuild_server") => "rebuilding",
            Some("start_server") => "starting",
            Some("stop_server") => "stopping",
            _ if server.powered => "running",
            _ => "off",
        }
    }

    pub fn update_server(&mut self, id: Id, update: Update) -> Result<()> {
        self.servers.update(id, update)?;
        self.later(timing::SELECTOR_LAG, move |project| {
            let servers = &mut project.servers;
            servers.change(id, |server| server.labels_seen = server.labels.clone());
        });
        Ok(())
    }

    /// The server is out of sight at once, but lets go of what it has only when the action ends.
    pub fn delete_server(&mut self, id: Id) -> Result<Value> {
        self.servers.get(id)?.require_unprotected()?;
        self.servers.change(id, |server| server.leaving = true);
        let job = Job::new("delete_server", Kind::Server.at(id), timing::SERVER);
        self.act(job, move |project| project.remove_server(id))
    }

    pub fn remove_server(&mut self, id: Id) {
        self.servers.remove(id);
        self.leave_networks(Kind::Server.at(id));
        self.release_ips(Kind::Server.at(id));
        for volume in self.volumes.iter_mut() {
            volume.server.take_if(|server| *server == id);
        }
        for firewall in self.firewalls.iter_mut() {
            firewall.applied_to.retain(|it| *it != Scope::Server(id));
        }
        for balancer in self.balancers.iter_mut() {
            balancer.targets.retain(|it| it.aim != Aim::Server(id));
        }
    }

    pub fn is_public(&self, server: Id) -> bool {
        let server = Some(Kind::Server.at(server));
        self.primary_ips.iter().any(|ip| ip.assignee == server)
    }

    pub fn require_stopped(&self, id: Id) -> Result<()> {
        let server = self.servers.get(id)?;
        self.actions.require_idle(Kind::Server.at(id))?;
        if server.powered {
            let message = "the server must be powered off";
            return Err(Refusal::unprocessable("server_not_stopped", message));
        }
        Ok(())
    }
}
