//! Private networks.

mod layout;
mod members;

use std::time::Duration;

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::{Value, json};

use self::layout::{Layout, Route, SubnetOrder};
use self::members::Member;
pub(super) use self::members::{Join, Seat};
use super::actions::Job;
use super::input::Body;
use super::labels::Labels;
use super::project::Project;
use super::refusal::{Refusal, Result};
use super::routes::no_such_path;
use super::table::{self, Id, Kind};
use super::timing;

pub(super) struct Network {
    pub layout: Layout,
    pub members: Vec<Member>,
    expose_routes_to_vswitch: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    ip_range: Ipv4Net,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    subnets: Vec<SubnetOrder>,
    #[serde(default)]
    routes: Vec<Route>,
    #[serde(default)]
    expose_routes_to_vswitch: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Update {
    name: Option<String>,
    labels: Option<Labels>,
    expose_routes_to_vswitch: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    ip_range: Ipv4Net,
}

/// The body of a request to leave a network.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Leave {
    pub network: Id,
}

impl Project {
    pub fn create_network(&mut self, order: Create) -> Result<Value> {
        let mut layout = Layout::new(order.ip_range)?;
        for subnet in order.subnets {
            layout.add_subnet(subnet)?;
        }
        for route in order.routes {
            layout.add_route(route)?;
        }
        self.networks.admit(&order.name, &order.labels)?;
        let id = self.new_id();
        let network = Network {
            layout,
            members: Vec::new(),
            expose_routes_to_vswitch: order.expose_routes_to_vswitch,
        };
        self.networks.insert(id, order.name, order.labels, network);
        Ok(json!({"network": self.show_network(id)?}))
    }

    pub fn show_network(&self, id: Id) -> Result<Value> {
        let network = self.networks.get(id)?;
        let members = |kind| -> Vec<_> {
            let joined = network.members.iter().filter(|member| member.joined);
            let of_kind = joined.filter(|member| member.who.kind == kind);
            of_kind.map(|member| member.who.id).collect()
        };
        Ok(network.show(json!({
            "ip_range": network.layout.range,
            "subnets": network.layout.subnets,
            "routes": network.layout.routes,
            "servers": members(Kind::Server),
            "load_balancers": members(Kind::Balancer),
            "protection": {"delete": network.protected},
            "expose_routes_to_vswitch": network.expose_routes_to_vswitch,
        })))
    }

    pub fn update_network(&mut self, id: Id, order: Update) -> Result<()> {
        let (name, labels) = (order.name, order.labels);
        self.networks.update(id, table::Update { name, labels })?;
        if let Some(wanted) = order.expose_routes_to_vswitch {
            let networks = &mut self.networks;
            networks.change(id, |it| it.expose_routes_to_vswitch = wanted);
        }
        Ok(())
    }

    /// Whatever is attached loses its interface, unasked.
    pub fn delete_network(&mut self, id: Id) -> Result<()> {
        self.networks.get(id)?.require_unprotected()?;
        self.networks.remove(id);
        Ok(())
    }

    pub fn command_network(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        let network = self.networks.get(id)?;
        let mut layout = network.layout.clone();
        let command = match command {
            "add_subnet" => layout.add_subnet(body.read()?).map(|()| "add_subnet"),
            "add_route" => layout.add_route(body.read()?).map(|()| "add_route"),
            "delete_route" => layout.delete_route(body.read()?).map(|()| "delete_route"),
            "delete_subnet" => {
                let Range { ip_range } = body.read()?;
                layout.delete_subnet(ip_range)?;
                network.require_vacant(ip_range).map(|()| "delete_subnet")
            }
            "change_ip_range" => {
                let Range { ip_range } = body.read()?;
                layout.extend(ip_range).map(|()| "change_ip_range")
            }
            _ => Err(no_such_path()),
        }?;
        let job = Job::new(command, Kind::Network.at(id), timing::BRIEF);
        self.act(job, move |project| {
            project.networks.change(id, |it| it.layout = layout);
        })
    }

    /// Starts taking a server or a balancer off a network.
    pub fn detach(&mut self, who: table::Ref, network: Id, takes: Duration) -> Result<Value> {
        let members = &self.networks.get(network)?.members;
        if !members.iter().any(|member| member.who == who) {
            let code = match who.kind {
                Kind::Server => "server_not_attached_to_network",
                _ => "load_balancer_not_attached_to_network",
            };
            return Err(Refusal::unprocessable(code, "not attached to the network"));
        }
        let job = Job::new("detach_from_network", who, takes);
        self.act(job.mentioning(Kind::Network.at(network)), move |project| {
            let networks = &mut project.networks;
            networks.change(network, |it| it.members.retain(|member| member.who != who));
        })
    }
}

impl Network {
    fn require_vacant(&self, subnet: Ipv4Net) -> Result<()> {
        if self.addresses().any(|address| subnet.contains(&address)) {
            let message = "the subnet still has attached resources";
            return Err(Refusal::unprocessable("service_error", message));
        }
        Ok(())
    }
}
