//! Load balancers.

mod commands;
mod services;
mod targets;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use kedger_datacenter::BALANCER_RANGE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::services::Service;
pub(super) use self::targets::Aim;
use self::targets::{Target, TargetOrder};
use super::actions::Job;
use super::catalogue::{BalancerType, Location};
use super::input::IdOrName;
use super::labels::Labels;
use super::networks::Join;
use super::primary_ips::{Family, Grant};
use super::project::Project;
use super::refusal::{Refusal, Result, at_most};
use super::table::{Id, Kind, Record};
use super::timing;

pub(super) struct Balancer {
    pub services: Vec<Service>,
    pub targets: Vec<Target>,
    /// Whether its public interface is enabled.
    pub public: bool,
    /// Its address unless it was given a Primary IP.
    own_ipv4: Ipv4Addr,
    r#type: &'static BalancerType,
    location: &'static Location,
    algorithm: Algorithm,
    reverse_dns: BTreeMap<IpAddr, String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Algorithm {
    r#type: AlgorithmType,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum AlgorithmType {
    #[default]
    RoundRobin,
    LeastConnections,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    load_balancer_type: IdOrName,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    services: Vec<Value>,
    #[serde(default)]
    targets: Vec<TargetOrder>,
    #[serde(default)]
    labels: Labels,
    public_interface: Option<bool>,
    #[serde(default)]
    public_net: PublicNet,
    network: Option<Id>,
    network_zone: Option<String>,
    location: Option<IdOrName>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicNet {
    ipv4: Option<Id>,
    ipv6: Option<Id>,
}

impl Balancer {
    fn plan_service(&self, order: Value) -> Result<Service> {
        let service = Service::new(order)?;
        let port = service.listen_port;
        if self.services.iter().any(|it| it.listen_port == port) {
            let message = format!("port {port} is already in use");
            return Err(Refusal::new(412, "source_port_already_used", message));
        }
        let wanted = self.services.len() + 1;
        at_most(self.r#type.max_services, wanted, "services_per_balancer")?;
        Ok(service)
    }
}

impl Project {
    pub fn create_balancer(&mut self, order: Create) -> Result<Value> {
        self.balancers.admit(&order.name, &order.labels)?;
        let balancer = self.plan_balancer(&order)?;
        let seat = |network| self.find_seat(Join::anywhere_in(network), balancer.location, &[]);
        let seat = order.network.map(seat).transpose()?;
        let PublicNet { ipv4, ipv6 } = order.public_net;
        let mut grants: Vec<Grant> = Vec::new();
        for (wanted, family) in [(ipv4, Family::Ipv4), (ipv6, Family::Ipv6)] {
            if wanted.is_some() {
                grants.push(self.plan_grant(wanted, family, balancer.location)?);
            }
        }

        let id = self.new_id();
        let this = Kind::Balancer.at(id);
        self.used_addresses.insert(balancer.own_ipv4.into(), id);
        self.balancers
            .insert(id, order.name, order.labels, balancer);
        for grant in grants {
            self.grant(grant, this);
        }
        let join = seat.map(|seat| self.take_seat(seat, this));
        let job = Job::new("create_load_balancer", this, timing::BALANCER);
        let action = self.start(job, |project| {
            if let Some(join) = join {
                join(project);
            }
        });
        Ok(json!({"load_balancer": self.show_balancer(id)?, "action": action}))
    }

    fn plan_balancer(&self, order: &Create) -> Result<Balancer> {
        let location = match (&order.location, &order.network_zone) {
            (Some(location), None) => Location::find(location)?,
            (None, Some(zone)) => Location::first_in(zone)?,
            _ => return Err(Refusal::invalid("location", "give this or network_zone")),
        };
        let mut balancer = Balancer {
            services: Vec::new(),
            targets: Vec::new(),
            // The cloud controller turns it off here, and attaches the network only afterwards.
            public: order.public_interface.unwrap_or(true),
            own_ipv4: self.unused_balancer_address()?,
            r#type: BalancerType::find(&order.load_balancer_type)?,
            location,
            algorithm: order.algorithm,
            reverse_dns: BTreeMap::new(),
        };
        for service in &order.services {
            let service = balancer.plan_service(service.clone())?;
            balancer.services.push(service);
        }
        for target in &order.targets {
            let target = self.plan_target(&balancer, order.network, target)?;
            balancer.targets.push(target);
        }
        Ok(balancer)
    }

    fn unused_balancer_address(&self) -> Result<Ipv4Addr> {
        let taken = |address| {
            self.balancers
                .with_leaving()
                .any(|it| it.own_ipv4 == address)
        };
        let unused = self.pick_address(BALANCER_RANGE.hosts().filter(|address| !taken(*address)));
        unused.ok_or_else(|| Refusal::over_limit("load_balancer", BALANCER_RANGE.hosts().count()))
    }

    pub fn show_balancer(&self, id: Id) -> Result<Value> {
        let balancer = self.balancers.get(id)?;
        let private_net = self.interfaces(Kind::Balancer.at(id)).into_iter();
        let private_net = private_net.map(|(id, member)| json!({"network": id, "ip": member.ip}));
        Ok(balancer.show(json!({
            "load_balancer_type": balancer.r#type.show(),
            "location": balancer.location,
            "algorithm": balancer.algorithm,
            "public_net": self.show_balancer_addresses(balancer),
            "private_net": private_net.collect::<Vec<_>>(),
            "services": balancer.services,
            "targets": self.show_targets(balancer),
            "protection": {"delete": balancer.protected},
            "outgoing_traffic": 0,
            "ingoing_traffic": 0,
            "included_traffic": balancer.location.included_traffic(),
        })))
    }

    /// The specification lets the addresses be null, so they are until the balancer is made.
    fn show_balancer_addresses(&self, balancer: &Record<Balancer>) -> Value {
        let this = Kind::Balancer.at(balancer.id);
        let made = !self.actions.is_running("create_load_balancer", this);
        let [ipv4, ipv6] = self
            .addresses_of_balancer(balancer)
            .map(|ip| json!({"ip": made.then_some(ip), "dns_ptr": balancer.reverse_dns.get(&ip)}));
        json!({"enabled": balancer.public, "ipv4": ipv4, "ipv6": ipv6})
    }

    fn addresses_of_balancer(&self, balancer: &Record<Balancer>) -> [IpAddr; 2] {
        let given = self.ip_of(Kind::Balancer.at(balancer.id), Family::Ipv6);
        let number = balancer.own_ipv4.octets()[3].into();
        let ipv6 = match given.map(|ip| ip.address) {
            Some(IpAddr::V6(network)) => Ipv6Addr::from_bits(network.to_bits() + 1),
            _ => Ipv6Addr::new(0x2001, 0xdb8, 1, 0, 0, 0, 0, number),
        };
        [self.ipv4_of_balancer(balancer).into(), ipv6.into()]
    }

    pub fn ipv4_of_balancer(&self, balancer: &Record<Balancer>) -> Ipv4Addr {
        let given = self.ipv4_of(Kind::Balancer.at(balancer.id));
        given.unwrap_or(balancer.own_ipv4)
    }

    fn network_of_balancer(&self, id: Id) -> Option<Id> {
        let interfaces = self.interfaces(Kind::Balancer.at(id));
        interfaces.first().map(|(network, _)| *network)
    }

    /// Like a server, it is out of sight at once and holds its addresses a while longer.
    pub fn delete_balancer(&mut self, id: Id) -> Result<Value> {
        self.balancers.get(id)?.require_unprotected()?;
        self.balancers.change(id, |it| it.leaving = true);
        let this = Kind::Balancer.at(id);
        let job = Job::new("delete_load_balancer", this, timing::BALANCER);
        self.act(job, move |project| project.remove_balancer(id))
    }

    pub fn remove_balancer(&mut self, id: Id) {
        self.balancers.remove(id);
        self.leave_networks(Kind::Balancer.at(id));
        self.release_ips(Kind::Balancer.at(id));
    }
}

fn not_attached() -> Refusal {
    let message = "the load balancer is not attached to a network";
    Refusal::unprocessable("load_balancer_not_attached_to_network", message)
}
