//! The actions on a balancer.

use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::targets::TargetOrder;
use super::{Algorithm, Balancer, Service, not_attached};
use crate::hetzner::actions::Job;
use crate::hetzner::catalogue::BalancerType;
use crate::hetzner::input::{Body, IdOrName, is_host_name};
use crate::hetzner::networks::{Join, Leave};
use crate::hetzner::project::Project;
use crate::hetzner::refusal::{Refusal, Result, require};
use crate::hetzner::routes::no_such_path;
use crate::hetzner::table::{Id, Kind};
use crate::hetzner::timing::{BALANCER, BRIEF};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Port {
    listen_port: u16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChangeType {
    load_balancer_type: IdOrName,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReverseDns {
    ip: IpAddr,
    dns_ptr: Option<String>,
}

impl Project {
    pub fn command_balancer(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        match command {
            "add_service" => self.add_service(id, body.read()?),
            "update_service" => self.update_service(id, body.read()?),
            "delete_service" => self.delete_service(id, body.read()?),
            "add_target" => self.add_target(id, &body.read()?),
            "remove_target" => self.remove_target(id, &body.read()?),
            "attach_to_network" => self.attach_balancer(id, body.read()?),
            "detach_from_network" => self.detach_balancer(id, body.read()?),
            "change_type" => self.change_balancer_type(id, body.read()?),
            "change_algorithm" => {
                let wanted: Algorithm = body.read()?;
                self.adjust(id, "change_algorithm", BRIEF, move |it| {
                    it.algorithm = wanted
                })
            }
            "enable_public_interface" => {
                body.read_nothing()?;
                self.adjust(id, "enable_public_interface", BRIEF, |it| it.public = true)
            }
            "disable_public_interface" => body.read_nothing().and_then(|()| self.go_private(id)),
            "change_dns_ptr" => self.change_reverse_dns(id, body.read()?),
            _ => Err(no_such_path()),
        }
    }

    fn adjust(
        &mut self,
        id: Id,
        command: &'static str,
        takes: Duration,
        change: impl FnOnce(&mut Balancer) + Send + 'static,
    ) -> Result<Value> {
        let job = Job::new(command, Kind::Balancer.at(id), takes);
        self.act(job, move |project| {
            project.balancers.change(id, |it| change(it))
        })
    }

    fn add_service(&mut self, id: Id, order: Value) -> Result<Value> {
        let service = self.balancers.get(id)?.plan_service(order)?;
        self.adjust(id, "add_service", BRIEF, |it| it.services.push(service))
    }

    fn update_service(&mut self, id: Id, changes: Value) -> Result<Value> {
        let port = changes["listen_port"].as_u64();
        let port = port.ok_or_else(|| Refusal::invalid("listen_port", "must be a number"))?;
        let mut services = self.balancers.get(id)?.services.clone();
        let service = services
            .iter_mut()
            .find(|it| port == u64::from(it.listen_port));
        let service = service.ok_or_else(|| Refusal::not_found("service"))?;
        *service = service.updated(changes)?;
        self.adjust(id, "update_service", BRIEF, |it| it.services = services)
    }

    fn delete_service(&mut self, id: Id, Port { listen_port }: Port) -> Result<Value> {
        let stays = move |service: &Service| service.listen_port != listen_port;
        if self.balancers.get(id)?.services.iter().all(stays) {
            return Err(Refusal::not_found("service"));
        }
        self.adjust(id, "delete_service", BRIEF, move |it| {
            it.services.retain(stays)
        })
    }

    fn add_target(&mut self, id: Id, order: &TargetOrder) -> Result<Value> {
        let network = self.network_of_balancer(id);
        let target = self.plan_target(self.balancers.get(id)?, network, order)?;
        self.adjust(id, "add_target", BALANCER, |it| it.targets.push(target))
    }

    fn remove_target(&mut self, id: Id, order: &TargetOrder) -> Result<Value> {
        let bare = order.use_private_ip.is_none();
        require(bare, "use_private_ip", "is no field of this operation")?;
        let aim = order.aim()?;
        if self
            .balancers
            .get(id)?
            .targets
            .iter()
            .all(|it| it.aim != aim)
        {
            return Err(Refusal::not_found("target"));
        }
        self.adjust(id, "remove_target", BALANCER, move |balancer| {
            balancer.targets.retain(|target| target.aim != aim);
        })
    }

    fn attach_balancer(&mut self, id: Id, join: Join) -> Result<Value> {
        require(join.alias_ips.is_none(), "alias_ips", "is only for servers")?;
        if self.network_of_balancer(id).is_some() {
            let code = "load_balancer_already_attached";
            return Err(Refusal::unprocessable(
                code,
                "already attached to a network",
            ));
        }
        let seat = self.find_seat(join, self.balancers.get(id)?.location, &[])?;
        Ok(json!({"action": self.attach(seat, Kind::Balancer.at(id), BALANCER)}))
    }

    /// Private targets stay, out of reach: the cloud controller detaches a balancer that has them
    /// to give it another private address.
    fn detach_balancer(&mut self, id: Id, Leave { network }: Leave) -> Result<Value> {
        self.detach(Kind::Balancer.at(id), network, BALANCER)
    }

    fn change_balancer_type(&mut self, id: Id, order: ChangeType) -> Result<Value> {
        let wanted = BalancerType::find(&order.load_balancer_type)?;
        let balancer = self.balancers.get(id)?;
        if balancer.services.len() > wanted.max_services
            || self.count_targets(balancer.targets.iter()) > wanted.max_targets
        {
            let code = "invalid_load_balancer_type";
            return Err(Refusal::unprocessable(code, "the type is too small"));
        }
        let command = "change_load_balancer_type";
        self.adjust(id, command, BALANCER, move |it| it.r#type = wanted)
    }

    fn change_reverse_dns(&mut self, id: Id, order: ReverseDns) -> Result<Value> {
        let ReverseDns { ip, dns_ptr } = order;
        let addresses = self.addresses_of_balancer(self.balancers.get(id)?);
        require(addresses.contains(&ip), "ip", "is not the load balancer's")?;
        let valid = dns_ptr.as_deref().is_none_or(is_host_name);
        require(valid, "dns_ptr", "must be a valid hostname")?;
        self.adjust(id, "change_dns_ptr", BRIEF, move |it| {
            it.reverse_dns.remove(&ip);
            it.reverse_dns.extend(dns_ptr.map(|name| (ip, name)));
        })
    }

    fn go_private(&mut self, id: Id) -> Result<Value> {
        self.network_of_balancer(id).ok_or_else(not_attached)?;
        if self.balancers.get(id)?.targets.iter().any(|it| !it.private) {
            let code = "targets_without_use_private_ip";
            return Err(Refusal::unprocessable(code, "a target uses its public IP"));
        }
        self.adjust(id, "disable_public_interface", BRIEF, |it| {
            it.public = false
        })
    }
}
