//! A balancer's targets, and their health.

use std::net::{IpAddr, Ipv4Addr};

use kedger_datacenter::{Health, STRANGER};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Balancer;
use crate::hetzner::input::require_length;
use crate::hetzner::labels::Selector;
use crate::hetzner::project::Project;
use crate::hetzner::refusal::{Refusal, Result, at_most, require};
use crate::hetzner::servers::Server;
use crate::hetzner::table::{Id, Kind, Record};

/// The account's one dedicated server, the only address that an IP target may have. The command
/// can listen there.
const DEDICATED_SERVER: Ipv4Addr = STRANGER;

#[derive(Clone)]
pub(in crate::hetzner) struct Target {
    pub aim: Aim,
    pub(super) private: bool,
}

#[derive(Clone, PartialEq)]
pub(in crate::hetzner) enum Aim {
    Server(Id),
    Selector(Selector),
    Ip(Ipv4Addr),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TargetOrder {
    r#type: TargetType,
    server: Option<ServerOrder>,
    label_selector: Option<SelectorOrder>,
    ip: Option<IpOrder>,
    pub use_private_ip: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum TargetType {
    Server,
    LabelSelector,
    Ip,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerOrder {
    id: Id,
    ip: Option<IpAddr>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectorOrder {
    selector: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IpOrder {
    ip: IpAddr,
}

impl TargetOrder {
    pub fn aim(&self) -> Result<Aim> {
        match (&self.r#type, &self.server, &self.label_selector, &self.ip) {
            (TargetType::Server, Some(server), None, None) => Ok(Aim::Server(server.id)),
            (TargetType::LabelSelector, None, Some(SelectorOrder { selector }), None) => {
                require_length(selector, 1..=1000, "label_selector.selector")?;
                Selector::parse(selector).map(Aim::Selector)
            }
            (TargetType::Ip, None, None, Some(IpOrder { ip })) => {
                let rule = "is not for the type ip";
                require(self.use_private_ip != Some(true), "use_private_ip", rule)?;
                let (code, why) = match *ip {
                    IpAddr::V4(DEDICATED_SERVER) => return Ok(Aim::Ip(DEDICATED_SERVER)),
                    IpAddr::V4(ip) if ip.is_private() => {
                        ("network_has_no_vswitch_subnet", "is in no vSwitch subnet")
                    }
                    _ => ("ip_not_owned", "is of no dedicated server of this account"),
                };
                Err(Refusal::unprocessable(code, format!("{ip} {why}")))
            }
            _ => Err(Refusal::invalid(
                "type",
                "needs its own field, and no other",
            )),
        }
    }
}

impl Aim {
    fn covers(&self, server: &Record<Server>) -> bool {
        match self {
            Self::Server(id) => *id == server.id,
            Self::Selector(selector) => selector.matches(&server.labels),
            Self::Ip(_) => false,
        }
    }

    pub fn ip(&self) -> Option<Ipv4Addr> {
        match self {
            Self::Ip(ip) => Some(*ip),
            Self::Server(_) | Self::Selector(_) => None,
        }
    }
}

impl Project {
    /// Checks one more target for a balancer that is, or will be, on `network`.
    pub(super) fn plan_target(
        &self,
        balancer: &Balancer,
        network: Option<Id>,
        order: &TargetOrder,
    ) -> Result<Target> {
        let target = Target {
            aim: order.aim()?,
            private: order.use_private_ip.unwrap_or(false),
        };
        let refuse = |code, message: &str| Err(Refusal::unprocessable(code, message));
        if balancer.targets.iter().any(|it| it.aim == target.aim) {
            return refuse("target_already_defined", "the target is already defined");
        }
        if target.private && network.is_none() {
            return Err(super::not_attached());
        }
        if !target.private && !balancer.public {
            let code = "load_balancer_public_interface_disabled";
            return refuse(code, "the public interface is disabled");
        }
        if let Some(server) = &order.server {
            self.require_reachable(server, &target, network)?;
        }
        let wanted = self.count_targets(balancer.targets.iter().chain([&target]));
        at_most(balancer.r#type.max_targets, wanted, "targets_per_balancer")?;
        Ok(target)
    }

    fn require_reachable(
        &self,
        server: &ServerOrder,
        target: &Target,
        network: Option<Id>,
    ) -> Result<()> {
        self.servers.get(server.id)?;
        let apt = server.ip.is_none() || !target.private;
        require(apt, "server.ip", "is only for public targets")?;
        let (code, why) = match self.address_of(server.id, target, network) {
            Some(address) if server.ip.is_none_or(|ip| ip == address) => return Ok(()),
            Some(_) => ("ip_not_assigned_to_server", "has another address"),
            None if target.private => ("resolve_cloud_private_targets_error", "is not attached"),
            None => ("resolve_cloud_public_targets_error", "has no public IPv4"),
        };
        Err(Refusal::unprocessable(code, format!("the server {why}")))
    }

    pub(super) fn count_targets<'a>(
        &self,
        targets: impl Iterator<Item = &'a Target> + Clone,
    ) -> usize {
        let servers = self.servers.iter();
        let covered = servers.filter(|server| targets.clone().any(|it| it.aim.covers(server)));
        covered.count() + targets.filter_map(|it| it.aim.ip()).count()
    }

    fn address_of(&self, server: Id, target: &Target, network: Option<Id>) -> Option<Ipv4Addr> {
        let server = Kind::Server.at(server);
        if !target.private {
            return self.ipv4_of(server);
        }
        let mut interfaces = self.interfaces(server).into_iter();
        let shared = interfaces.find(|(id, _)| Some(*id) == network);
        shared.map(|(_, member)| member.ip)
    }

    /// The servers of a target that the balancer can reach, with their addresses.
    pub fn resolve(
        &self,
        balancer: &Record<Balancer>,
        target: &Target,
    ) -> Vec<(&Record<Server>, Ipv4Addr)> {
        let network = self.network_of_balancer(balancer.id);
        let covered = self.servers.iter().filter(|it| target.aim.covers(it));
        let reached = covered.filter_map(|it| Some((it, self.address_of(it.id, target, network)?)));
        reached.take(balancer.r#type.max_targets).collect()
    }

    pub(super) fn show_targets(&self, balancer: &Record<Balancer>) -> Vec<Value> {
        let mut shown = Vec::new();
        for target in &balancer.targets {
            let servers = self.resolve(balancer, target).into_iter();
            let servers = servers.map(|(server, address)| {
                let is_up = self.status(server) == "running";
                json!({
                    "type": "server",
                    "server": {"id": server.id, "ip": address},
                    "use_private_ip": target.private,
                    "health_status": self.show_health(balancer, &server.id.to_string(), is_up),
                })
            });
            match &target.aim {
                Aim::Server(_) => shown.extend(servers),
                Aim::Ip(ip) => shown.push(json!({
                    "type": "ip",
                    "ip": {"ip": ip},
                    "health_status": self.show_health(balancer, &ip.to_string(), true),
                })),
                Aim::Selector(selector) => shown.push(json!({
                    "type": "label_selector",
                    "label_selector": {"selector": selector.text},
                    "use_private_ip": target.private,
                    "targets": servers.collect::<Vec<_>>(),
                })),
            }
        }
        shown
    }

    /// `target` is a server's ID or an address. On paper it is healthy while it `is_up`.
    fn show_health(&self, balancer: &Record<Balancer>, target: &str, is_up: bool) -> Vec<Value> {
        let ports = balancer.services.iter().map(|service| service.listen_port);
        let show = |port| match self.health_of(balancer.id, port, target, is_up) {
            Health::Healthy => json!({"listen_port": port, "status": "healthy"}),
            Health::Unknown => json!({"listen_port": port, "status": "unknown"}),
            Health::Unhealthy => {
                json!({"listen_port": port, "status": "unhealthy", "detail": "unspecified"})
            }
        };
        ports.map(show).collect()
    }

    fn health_of(&self, balancer: Id, port: u16, target: &str, is_up: bool) -> Health {
        let Some(verdicts) = &self.health else {
            return match is_up {
                true => Health::Healthy,
                false => Health::Unhealthy,
            };
        };
        let balancer = balancer.to_string();
        let mut verdicts = verdicts.iter().filter(|it| it.listen_port == port);
        let verdict = verdicts.find(|it| it.balancer == balancer && it.server == target);
        verdict.map_or(Health::Unknown, |verdict| verdict.health)
    }

    pub fn balancers_of(&self, server: &Record<Server>) -> Vec<Id> {
        let balancers = self.balancers.iter();
        let serving = balancers.filter(|it| it.targets.iter().any(|it| it.aim.covers(server)));
        serving.map(|balancer| balancer.id).collect()
    }

    pub fn is_public_target(&self, server: Id) -> bool {
        let mut targets = self.balancers.iter().flat_map(|it| &it.targets);
        targets.any(|target| !target.private && target.aim == Aim::Server(server))
    }
}
