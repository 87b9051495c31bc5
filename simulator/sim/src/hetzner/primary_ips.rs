//! Primary IPs: public addresses, which can outlive their servers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use kedger_datacenter::SERVER_RANGE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::actions::Job;
use super::catalogue::Location;
use super::input::{Body, IdOrName};
use super::labels::Labels;
use super::listing::Listing;
use super::project::Project;
use super::refusal::{Refusal, Result, require};
use super::routes::no_such_path;
use super::table::{self, Id, Kind, Record, Ref};
use super::timing;

pub(super) const LISTING: Listing = Listing {
    filters: &[("name", &[]), ("label_selector", &[]), ("ip", &[])],
    sorts: &["id", "created"],
};

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    Ipv4,
    Ipv6,
}

pub(super) struct PrimaryIp {
    family: Family,
    /// For IPv6, the first of a /64.
    pub address: IpAddr,
    location: &'static Location,
    pub assignee: Option<Ref>,
    pub auto_delete: bool,
}

impl PrimaryIp {
    pub fn goes_with_assignee(&self) -> bool {
        self.auto_delete && self.assignee.is_some()
    }

    pub fn text(&self) -> String {
        match self.family {
            Family::Ipv4 => self.address.to_string(),
            Family::Ipv6 => format!("{}/64", self.address),
        }
    }
}

/// The address that a new resource is to get.
pub(super) enum Grant {
    Existing(Id),
    New(PrimaryIp),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    r#type: Family,
    #[serde(default)]
    labels: Labels,
    location: Option<IdOrName>,
    #[serde(rename = "assignee_type")]
    _assignee_type: Option<AssigneeType>,
    assignee_id: Option<Id>,
    #[serde(default)]
    auto_delete: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum AssigneeType {
    Server,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Update {
    name: Option<String>,
    labels: Option<Labels>,
    auto_delete: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Assign {
    #[serde(rename = "assignee_type")]
    _assignee_type: AssigneeType,
    assignee_id: Id,
}

impl Project {
    pub fn create_primary_ip(&mut self, order: Create) -> Result<Value> {
        self.primary_ips.admit(&order.name, &order.labels)?;
        let location = match (&order.location, order.assignee_id) {
            (Some(location), None) => Location::find(location)?,
            (None, Some(server)) => self.require_can_take(server, order.r#type)?,
            _ => return Err(Refusal::invalid("location", "give this or assignee_id")),
        };
        let mut ip = self.unused_ip(order.r#type, location)?;
        ip.auto_delete = order.auto_delete;
        let id = self.new_id();
        self.used_addresses.insert(ip.address, id);
        self.primary_ips.insert(id, order.name, order.labels, ip);
        let mut reply = json!({"primary_ip": self.show_primary_ip(id)?});
        if let Some(server) = order.assignee_id {
            reply["action"] = self.start_assigning(id, server);
        }
        Ok(reply)
    }

    pub fn show_primary_ip(&self, id: Id) -> Result<Value> {
        let ip = self.primary_ips.get(id)?;
        Ok(ip.show(json!({
            "type": ip.family,
            "ip": ip.text(),
            "location": ip.location,
            "assignee_type": ip.assignee.map_or("unassigned", |it| it.kind.name()),
            "assignee_id": ip.assignee.map(|it| it.id),
            "auto_delete": ip.auto_delete,
            "blocked": false,
            "dns_ptr": [],
            "protection": {"delete": ip.protected},
        })))
    }

    pub fn update_primary_ip(&mut self, id: Id, order: Update) -> Result<()> {
        let (name, labels) = (order.name, order.labels);
        self.primary_ips
            .update(id, table::Update { name, labels })?;
        if let Some(wanted) = order.auto_delete {
            self.primary_ips.change(id, |ip| ip.auto_delete = wanted);
        }
        Ok(())
    }

    pub fn delete_primary_ip(&mut self, id: Id) -> Result<()> {
        let ip = self.primary_ips.get(id)?;
        ip.require_unprotected()?;
        if ip.assignee.is_some() {
            let message = "the Primary IP is still assigned";
            return Err(Refusal::unprocessable("must_be_unassigned", message));
        }
        self.primary_ips.remove(id);
        Ok(())
    }

    pub fn command_primary_ip(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        match command {
            "assign" => self.assign_ip(id, body.read::<Assign>()?.assignee_id),
            "unassign" => body.read_nothing().and_then(|()| self.unassign_ip(id)),
            "change_dns_ptr" => Err(Refusal::not_simulated(command)),
            _ => Err(no_such_path()),
        }
    }

    fn assign_ip(&mut self, id: Id, server: Id) -> Result<Value> {
        let ip = self.primary_ips.get(id)?;
        if ip.assignee.is_some() {
            let code = "primary_ip_already_assigned";
            return Err(Refusal::unprocessable(code, "the Primary IP is assigned"));
        }
        let near = self.require_can_take(server, ip.family)?.id == ip.location.id;
        require(near, "assignee_id", "must be in the Primary IP's location")?;
        Ok(json!({"action": self.start_assigning(id, server)}))
    }

    fn start_assigning(&mut self, id: Id, server: Id) -> Value {
        let server = Kind::Server.at(server);
        let job = Job::new("assign_primary_ip", Kind::PrimaryIp.at(id), timing::BRIEF);
        self.start(job.locking(server), move |project| {
            project.grant(Grant::Existing(id), server);
        })
    }

    fn unassign_ip(&mut self, id: Id) -> Result<Value> {
        let ip = self.primary_ips.get(id)?;
        let Some(server) = ip.assignee.filter(|it| it.kind == Kind::Server) else {
            return Err(Refusal::unusable("id", "is not assigned to a server"));
        };
        self.require_stopped(server.id)?;
        if ip.family == Family::Ipv4 && self.is_public_target(server.id) {
            let code = "server_is_load_balancer_target";
            return Err(Refusal::unprocessable(code, "the address is a target"));
        }
        let job = Job::new("unassign_primary_ip", Kind::PrimaryIp.at(id), timing::BRIEF);
        self.act(job.locking(server), move |project| {
            project.primary_ips.change(id, |ip| ip.assignee = None);
        })
    }

    /// Checks that a server can be given an address now, and says where it is.
    fn require_can_take(&self, server: Id, family: Family) -> Result<&'static Location> {
        self.require_stopped(server)?;
        if self.ip_of(Kind::Server.at(server), family).is_some() {
            let code = match family {
                Family::Ipv4 => "server_has_ipv4",
                Family::Ipv6 => "server_has_ipv6",
            };
            return Err(Refusal::unprocessable(code, "the server has an address"));
        }
        Ok(self.servers.get(server)?.location)
    }

    /// Checks the address that is `wanted` for a new resource, or else finds one.
    pub fn plan_grant(
        &self,
        wanted: Option<Id>,
        family: Family,
        location: &'static Location,
    ) -> Result<Grant> {
        let Some(id) = wanted else {
            return self.unused_ip(family, location).map(Grant::New);
        };
        let ip = self.primary_ips.get(id)?;
        self.actions.require_idle(Kind::PrimaryIp.at(id))?;
        let (status, code, why) = if ip.family != family {
            (
                412,
                "primary_ip_version_mismatch",
                "is of the other version",
            )
        } else if ip.assignee.is_some() {
            (422, "primary_ip_assigned", "is assigned")
        } else if ip.location.id != location.id {
            (422, "primary_ip_datacenter_mismatch", "is elsewhere")
        } else {
            return Ok(Grant::Existing(id));
        };
        Err(Refusal::new(status, code, format!("the Primary IP {why}")))
    }

    pub fn grant(&mut self, grant: Grant, to: Ref) {
        let id = match grant {
            Grant::Existing(id) => id,
            Grant::New(ip) => {
                let id = self.new_id();
                let name = format!("primary_ip-{id}");
                self.used_addresses.insert(ip.address, id);
                self.primary_ips.insert(id, name, Labels::new(), ip);
                id
            }
        };
        self.primary_ips.change(id, |ip| ip.assignee = Some(to));
    }

    /// Deletes or frees the addresses of a resource that is gone.
    pub fn release_ips(&mut self, of: Ref) {
        let ips = &mut self.primary_ips;
        ips.retain(|ip| !(ip.auto_delete && ip.assignee == Some(of)));
        for ip in ips.iter_mut() {
            ip.assignee.take_if(|assignee| *assignee == of);
        }
    }

    pub fn ip_of(&self, assignee: Ref, family: Family) -> Option<&Record<PrimaryIp>> {
        let mut ips = self.primary_ips.iter();
        ips.find(|ip| ip.assignee == Some(assignee) && ip.family == family)
    }

    pub fn ipv4_of(&self, assignee: Ref) -> Option<Ipv4Addr> {
        match self.ip_of(assignee, Family::Ipv4)?.address {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        }
    }

    fn unused_ip(&self, family: Family, location: &'static Location) -> Result<PrimaryIp> {
        let in_family = |ipv4: Ipv4Addr| match family {
            Family::Ipv4 => IpAddr::V4(ipv4),
            Family::Ipv6 => {
                Ipv6Addr::new(0x2001, 0xdb8, 0, ipv4.octets()[3].into(), 0, 0, 0, 0).into()
            }
        };
        let taken: Vec<_> = self.primary_ips.iter().map(|ip| ip.address).collect();
        let addresses = SERVER_RANGE.hosts().map(in_family);
        let address = self
            .pick_address(addresses.filter(|address| !taken.contains(address)))
            .ok_or_else(|| Refusal::over_limit("primary_ip", SERVER_RANGE.hosts().count()))?;
        Ok(PrimaryIp {
            family,
            address,
            location,
            assignee: None,
            auto_delete: true,
        })
    }
}
