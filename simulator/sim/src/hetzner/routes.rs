//! Which operation a method and a path mean.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::actions::{self, Job};
use super::input::Body;
use super::listing::{Listing, Query};
use super::project::Project;
use super::refusal::{Refusal, Result, require};
use super::table::{Id, Kind, Ref};
use super::{catalogue, placement_groups, primary_ips, servers, ssh_keys, timing, volumes};

/// Collections that stay empty, as nothing here can add to them.
const EMPTY: [&str; 4] = ["certificates", "floating_ips", "isos", "zones"];

/// A reply that is no refusal.
pub(super) struct Answer {
    pub status: u16,
    pub body: Option<Value>,
    /// The work that the caller waits for, where there is no action to poll.
    pub takes: Duration,
}

impl Answer {
    fn new(status: u16, body: Option<Value>) -> Self {
        let takes = Duration::ZERO;
        Self {
            status,
            body,
            takes,
        }
    }

    fn ok(body: Value) -> Self {
        Self::new(200, Some(body))
    }

    fn created(body: Value) -> Self {
        Self::new(201, Some(body))
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status, Some(refusal.body()))
    }
}

impl Project {
    /// Carries out a request whose `path` is split, and has lost its `/v1`.
    pub fn route(
        &mut self,
        method: &str,
        path: &[&str],
        query: &Query,
        body: &Body,
    ) -> Result<Answer> {
        let kind = path.first().and_then(|first| Kind::of_collection(first));
        if method == "GET" {
            let body = match kind {
                Some(kind) => self.read(kind, &path[1..], query),
                None => self.read_other(path, query),
            };
            return body.map(Answer::ok);
        }
        no_parameters(query)?;
        match (method, kind, path) {
            ("POST", Some(kind), [_]) => self.create(kind, body),
            ("PUT", Some(kind), [_, id]) => self.update(kind.at(number(id)?), body),
            ("DELETE", Some(kind), [_, id]) => self.delete(kind.at(number(id)?)),
            ("POST", Some(kind), [_, id, "actions", command]) if kind.has_actions() => self
                .command(kind.at(number(id)?), command, body)
                .map(Answer::created),
            (_, None, [first, ..]) if EMPTY.contains(first) => Err(Refusal::not_simulated(first)),
            _ => Err(Refusal::new(405, "method_not_allowed", "method not allowed").violation()),
        }
    }

    fn read(&self, kind: Kind, path: &[&str], query: &Query) -> Result<Value> {
        let of_kind = |resource: &Ref| resource.kind == kind;
        match path {
            [] => self.list(kind, query),
            ["actions"] if kind.has_actions() => {
                actions::LISTING.page("actions", self.actions.list(of_kind), query)
            }
            ["actions", id] | [_, "actions", id] if kind.has_actions() => {
                Ok(json!({"action": self.actions.get(number(id)?, of_kind)?}))
            }
            [id] => {
                no_parameters(query)?;
                self.wrapped(kind.at(number(id)?))
            }
            [id, "actions"] if kind.has_actions() => {
                let resource = kind.at(number(id)?);
                self.show(resource)?;
                let actions = self.actions.list(|it| *it == resource);
                actions::LISTING.page("actions", actions, query)
            }
            [id, "members"] if kind == Kind::Network => self.list_members(number(id)?, query),
            [_, "metrics"] => Err(Refusal::not_simulated("metrics")),
            _ => Err(no_such_path()),
        }
    }

    fn read_other(&self, path: &[&str], query: &Query) -> Result<Value> {
        match path {
            ["actions"] => self.actions.by_ids(query),
            ["actions", id] => Ok(json!({"action": self.actions.get(number(id)?, |_| true)?})),
            ["pricing"] => no_parameters(query).map(|()| catalogue::pricing()),
            ["datacenters", ..] => {
                let message = "API functionality was removed";
                Err(Refusal::new(410, "deprecated_api_endpoint", message).violation())
            }
            [name] if EMPTY.contains(name) => Listing::LABELLED.page(name, Vec::new(), query),
            [name, ..] if EMPTY.contains(name) => Err(Refusal::not_found("resource")),
            [collection] => catalogue::list(collection, query),
            [collection, id] => catalogue::get(collection, number(id)?),
            _ => Err(no_such_path()),
        }
    }

    fn list(&self, kind: Kind, query: &Query) -> Result<Value> {
        let (listing, ids) = match kind {
            Kind::Server => (servers::LISTING, self.servers.ids()),
            Kind::Balancer => (Listing::LABELLED, self.balancers.ids()),
            Kind::Volume => (volumes::LISTING, self.volumes.ids()),
            Kind::PrimaryIp => (primary_ips::LISTING, self.primary_ips.ids()),
            Kind::Firewall => (Listing::LABELLED, self.firewalls.ids()),
            Kind::PlacementGroup => (placement_groups::LISTING, self.placement_groups.ids()),
            Kind::Network => (Listing::LABELLED, self.networks.ids()),
            Kind::SshKey => (ssh_keys::LISTING, self.ssh_keys.ids()),
        };
        let items: Result<_> = ids.into_iter().map(|id| self.show(kind.at(id))).collect();
        listing.page(&format!("{}s", kind.name()), items?, query)
    }

    fn show(&self, Ref { kind, id }: Ref) -> Result<Value> {
        match kind {
            Kind::Server => self.show_server(id),
            Kind::Balancer => self.show_balancer(id),
            Kind::Volume => self.show_volume(id),
            Kind::PrimaryIp => self.show_primary_ip(id),
            Kind::Firewall => self.show_firewall(id),
            Kind::PlacementGroup => self.show_placement_group(id),
            Kind::Network => self.show_network(id),
            Kind::SshKey => self.show_ssh_key(id),
        }
    }

    fn wrapped(&self, resource: Ref) -> Result<Value> {
        Ok(json!({resource.kind.name(): self.show(resource)?}))
    }

    pub fn create(&mut self, kind: Kind, body: &Body) -> Result<Answer> {
        let reply = match kind {
            Kind::Server => self.create_server(body.read()?),
            Kind::Balancer => self.create_balancer(body.read()?),
            Kind::Volume => self.create_volume(body.read()?),
            Kind::PrimaryIp => self.create_primary_ip(body.read()?),
            Kind::Firewall => self.create_firewall(body.read()?),
            Kind::PlacementGroup => self.create_placement_group(body.read()?),
            Kind::Network => self.create_network(body.read()?),
            Kind::SshKey => self.create_ssh_key(body.read()?),
        };
        let mut answer = Answer::created(reply?);
        if matches!(kind, Kind::PlacementGroup | Kind::Network | Kind::SshKey) {
            answer.takes = timing::BRIEF;
        }
        Ok(answer)
    }

    fn update(&mut self, resource: Ref, body: &Body) -> Result<Answer> {
        let Ref { kind, id } = resource;
        if !matches!(kind, Kind::Server | Kind::Volume) {
            self.actions.require_unchanging(resource)?;
        }
        match kind {
            Kind::Server => self.update_server(id, body.read()?),
            Kind::Balancer => self.balancers.update(id, body.read()?),
            Kind::Volume => self.volumes.update(id, body.read()?),
            Kind::PrimaryIp => self.update_primary_ip(id, body.read()?),
            Kind::Firewall => self.firewalls.update(id, body.read()?),
            Kind::PlacementGroup => self.placement_groups.update(id, body.read()?),
            Kind::Network => self.update_network(id, body.read()?),
            Kind::SshKey => self.ssh_keys.update(id, body.read()?),
        }?;
        self.wrapped(resource).map(Answer::ok)
    }

    fn delete(&mut self, resource: Ref) -> Result<Answer> {
        self.show(resource)?;
        self.actions.require_idle(resource)?;
        let Ref { kind, id } = resource;
        match kind {
            Kind::Server => return self.delete_server(id).map(Answer::ok),
            Kind::Balancer => return self.delete_balancer(id).map(Answer::created),
            Kind::Volume => self.delete_volume(id)?,
            Kind::PrimaryIp => self.delete_primary_ip(id)?,
            Kind::Firewall => self.delete_firewall(id)?,
            Kind::PlacementGroup => self.delete_placement_group(id)?,
            Kind::Network => self.delete_network(id)?,
            Kind::SshKey => self.ssh_keys.remove(id),
        }
        Ok(Answer::new(204, None))
    }

    fn command(&mut self, resource: Ref, command: &str, body: &Body) -> Result<Value> {
        self.show(resource)?;
        self.actions.require_idle(resource)?;
        let Ref { kind, id } = resource;
        match (kind, command) {
            (Kind::Server, _) => self.command_server(id, command, body),
            (Kind::Firewall, _) => self.command_firewall(id, command, body),
            (_, "change_protection") => self.protect(resource, body.read()?),
            (Kind::Balancer, _) => self.command_balancer(id, command, body),
            (Kind::Volume, _) => self.command_volume(id, command, body),
            (Kind::PrimaryIp, _) => self.command_primary_ip(id, command, body),
            (Kind::Network, _) => self.command_network(id, command, body),
            (Kind::PlacementGroup | Kind::SshKey, _) => Err(no_such_path()),
        }
    }

    pub fn protect(&mut self, resource: Ref, Protection { delete }: Protection) -> Result<Value> {
        let Ref { kind, id } = resource;
        if kind == Kind::PrimaryIp {
            let clashes = delete == Some(true) && self.primary_ips.get(id)?.auto_delete;
            require(delete.is_some(), "delete", "is required")?;
            require(!clashes, "delete", "needs auto_delete to be off")?;
        }
        let job = Job::new("change_protection", resource, timing::BRIEF);
        self.act(job, move |project| match (kind, delete) {
            (Kind::Server, Some(on)) => project.servers.protect(id, on),
            (Kind::Balancer, Some(on)) => project.balancers.protect(id, on),
            (Kind::Volume, Some(on)) => project.volumes.protect(id, on),
            (Kind::PrimaryIp, Some(on)) => project.primary_ips.protect(id, on),
            (Kind::Network, Some(on)) => project.networks.protect(id, on),
            _ => {}
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Protection {
    pub delete: Option<bool>,
}

fn number(id: &str) -> Result<Id> {
    id.parse().map_err(|_| no_such_path())
}

fn no_parameters(query: &Query) -> Result<()> {
    match query.first() {
        Some((name, _)) => Err(Refusal::invalid(name, "is no parameter of this operation")),
        None => Ok(()),
    }
}

pub(super) fn no_such_path() -> Refusal {
    Refusal::not_found("path").violation()
}
