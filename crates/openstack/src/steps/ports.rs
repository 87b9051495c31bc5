//! Ports. They come before servers and the load balancer and outlive both, so every address is known
//! early and survives a replacement.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kedger_cloud::MachinePlan;
use kedger_engine::{Failure, Found, Handle, Inputs, Name, Work};
use kedger_spec::{Networking, Role};
use serde_json::{Value, json};

use super::Steps;
use super::network::Subnets;
use super::security::Groups;
use crate::api::Error;
use crate::layout::subnet_of;
use crate::marks::API;
use crate::model::{Network, Pair, Port, Resource, SecurityGroup, Subnet, read};
use crate::notes::Topic;
use crate::project::{Project, not_created, patiently};
use crate::removal::is_controllers_group;

/// Neutron makes a request's ports in one transaction, and takes a second for every few.
const BATCH: usize = 20;

/// Ports by their purpose.
#[derive(Clone, Default)]
pub(super) struct PortMap(Arc<BTreeMap<String, Port>>);

impl PortMap {
    pub fn of(purpose: &str, port: Port) -> Self {
        Self(Arc::new(BTreeMap::from([(purpose.to_owned(), port)])))
    }

    pub fn get(&self, purpose: &str) -> Result<&Port, Failure> {
        self.0
            .get(purpose)
            .ok_or_else(|| Failure::permanent(format!("Neutron gave no port for {purpose}")))
    }
}

/// The steps that give the ports.
pub(super) struct Ports {
    existing: Handle<PortMap>,
    new: BTreeMap<String, Handle<PortMap>>,
}

impl Ports {
    /// Registers the step for a port that is created elsewhere.
    pub fn add(&mut self, purpose: &str, step: Handle<PortMap>) {
        self.new.insert(purpose.to_owned(), step);
    }

    pub fn of(&self, purpose: &str) -> Handle<PortMap> {
        self.new.get(purpose).unwrap_or(&self.existing).clone()
    }
}

/// A port that should exist.
#[derive(Clone)]
struct Wanted<'a> {
    purpose: &'a str,
    subnet: Handle<Subnet>,
    /// The load balancer's has none: Octavia gives it its own.
    groups: Vec<Handle<SecurityGroup>>,
    more_groups: &'a [String],
    pairs: Vec<Pair>,
    /// Whether certificates and other machines hold its address.
    pinned: bool,
    /// Whether it may take another address if its former one is unavailable.
    movable: bool,
}

type Prerequisites = (Subnet, Vec<SecurityGroup>);

impl<'a> Steps<'a, '_> {
    pub(super) fn ports(
        &mut self,
        network: &Handle<Network>,
        subnets: &Subnets,
        groups: &Groups,
    ) -> Result<Ports, Failure> {
        let mut all = Vec::new();
        if self.layout.makes_front_port() {
            all.push(Wanted {
                purpose: API,
                subnet: subnet(subnets, self.layout.front_subnet(self.spec))?,
                groups: Vec::new(),
                more_groups: &[],
                pairs: Vec::new(),
                pinned: true,
                movable: false,
            });
        }
        for plan in &self.blueprint.machines {
            all.push(self.machines_port(plan, subnets, groups)?);
        }
        let (mut existing, mut missing) = (BTreeMap::new(), Vec::new());
        for wanted in all {
            match self.inventory.find(&self.inventory.ports, wanted.purpose) {
                Some(port) => {
                    self.repair_port(port, &wanted);
                    self.pin_late(port, &wanted);
                    existing.insert(wanted.purpose.to_owned(), port.clone());
                }
                None => missing.push(wanted),
            }
        }
        let mut new = BTreeMap::new();
        for batch in missing.chunks(BATCH) {
            let handle = self.new_ports(network, batch.to_vec());
            new.extend(
                batch
                    .iter()
                    .map(|wanted| (wanted.purpose.to_owned(), handle.clone())),
            );
        }
        let existing = self.graph.given((), PortMap(Arc::new(existing)));
        Ok(Ports { existing, new })
    }

    fn machines_port(
        &self,
        plan: &'a MachinePlan,
        subnets: &Subnets,
        groups: &Groups,
    ) -> Result<Wanted<'a>, Failure> {
        let chosen = self.layout.group(&plan.group)?;
        let group = self.spec.group(&plan.group);
        let routed = self.spec.networking == Networking::Kubenet && plan.role != Role::Bastion;
        let pods = routed.then(|| Pair {
            ip_address: plan.pod_range.to_string(),
            mac_address: None,
        });
        let own = chosen.settings.address_pairs.iter();
        let own = own.map(|pair| Pair {
            ip_address: pair.ip.clone(),
            mac_address: pair.mac.clone(),
        });
        // etcd can adapt to a new address of a single or restored member. The API's address cannot change.
        let is_alone = self.blueprint.control_planes().count() == 1;
        let movable = (is_alone || plan.address.is_none()) && self.front()? != plan.name;
        Ok(Wanted {
            movable,
            purpose: &plan.name,
            subnet: subnet(
                subnets,
                group.and_then(|group| subnet_of(self.spec, group, &plan.zone)),
            )?,
            groups: groups.of(plan),
            more_groups: &chosen.security_groups,
            pairs: pods.into_iter().chain(own).collect(),
            pinned: plan.role == Role::ControlPlane,
        })
    }

    /// A run may have been killed between making a port and noting its address.
    fn pin_late(&mut self, port: &'a Port, wanted: &Wanted<'a>) {
        let (project, purpose) = (self.project, wanted.purpose);
        if wanted.pinned && project.notes.get(Topic::Address(purpose)).is_none() {
            let work = Work::new(move |(), _| note_address(project, purpose, port));
            let step = self
                .graph
                .wait(Name::new(Port::KIND, format!("of {purpose}")), (), work);
            self.paths.push(step.done());
        }
    }

    fn repair_port(&mut self, port: &'a Port, wanted: &Wanted<'a>) {
        if wanted.groups.is_empty() {
            return;
        }
        // The cloud controller puts groups of its own on nodes.
        let controllers = self.inventory.security_groups.iter().filter(|group| {
            is_controllers_group(self.inventory, group) && port.security_groups.contains(&group.id)
        });
        let others = controllers.map(|group| &group.id).chain(wanted.more_groups);
        let others: BTreeSet<_> = others.cloned().collect();
        let groups = move |own: &[SecurityGroup]| {
            &others | &BTreeSet::from_iter(own.iter().map(|it| it.id.clone()))
        };
        let present = port.security_groups.iter().cloned().collect();
        let groups_hold = wanted
            .groups
            .values()
            .is_some_and(|own| groups(&own) == present);
        let pairs_hold = are_same(&wanted.pairs, &port.allowed_address_pairs);
        let how = match (groups_hold, pairs_hold) {
            (true, true) => return,
            (true, false) => "set its allowed addresses",
            (false, true) => "set its security groups",
            (false, false) => "set its security groups and allowed addresses",
        };
        let pairs = wanted.pairs.clone();
        let repaired = self.repair(
            (port.name(), port),
            how,
            wanted.groups.clone(),
            move |own: Vec<_>| {
                // On another project's network, even naming one of the other two fields is refused.
                let mut fields = json!({ "security_groups": groups(&own) });
                if !pairs_hold {
                    fields["allowed_address_pairs"] = json!(pairs);
                }
                if port.port_security_enabled == Some(false) {
                    fields["port_security_enabled"] = true.into();
                }
                fields
            },
        );
        self.paths.push(repaired.done());
    }

    fn new_ports(&mut self, network: &Handle<Network>, batch: Vec<Wanted<'a>>) -> Handle<PortMap> {
        let (project, way) = (self.project, self.layout.api_way());
        let prerequisites: Vec<_> = batch
            .iter()
            .map(|wanted| (wanted.subnet.clone(), wanted.groups.clone()))
            .collect();
        let first = batch.first().map_or("", |wanted| wanted.purpose);
        let name = match batch.len() {
            1 => Name::new(Port::KIND, format!("of {first}")),
            count => Name::new("ports", format!("of {first} and {} more", count - 1)),
        };
        // An OVN load balancer that is being replaced by an amphora still holds the API's address.
        let holders = self.predecessors(&self.inventory.balancers, first);
        let (batch, sought) = (Arc::new(batch.clone()), Arc::new(batch));
        let work = Work::new(
            move |(network, prerequisites, _): (Network, Vec<Prerequisites>, _), _| {
                let batch = Arc::clone(&batch);
                async move {
                    project.notes.set(Topic::Api, way).await?;
                    let made = place(project, &batch, &network, &prerequisites).await?;
                    let pinned = pin(project, &batch, made)
                        .await
                        .map_err(Failure::in_doubt)?;
                    pinned.ok_or_else(|| {
                        Failure::permanent("Neutron made other ports than it was asked for")
                    })
                }
            },
        )
        .or_look(move |_| {
            let batch = Arc::clone(&sought);
            async move {
                patiently(|| async { pin(project, &batch, project.list().await?).await }).await
            }
        });
        self.graph.ensure(
            name,
            (network.clone(), prerequisites, holders),
            Found::Missing(String::new()),
            work,
        )
    }
}

impl Wanted<'_> {
    /// The address that it had, if it should have that again.
    fn former(&self, project: &Project) -> Option<String> {
        let noted = project.notes.get(Topic::Address(self.purpose));
        noted.filter(|_| self.pinned)
    }

    fn fields(
        &self,
        project: &Project,
        network: &Network,
        (subnet, groups): &Prerequisites,
        moving: bool,
    ) -> Value {
        let marks = &project.marks;
        let mut address = json!({ "subnet_id": subnet.id });
        if let Some(former) = self.former(project).filter(|_| !(moving && self.movable)) {
            address["ip_address"] = former.into();
        }
        let groups: Vec<_> = groups
            .iter()
            .map(|group| &group.id)
            .chain(self.more_groups)
            .collect();
        let mut fields = json!({
            "name": format!("{}.{}", self.purpose, marks.cluster()),
            "description": marks.description(self.purpose),
            "network_id": network.id,
            "fixed_ips": [address],
            "security_groups": groups,
        });
        if !self.pairs.is_empty() {
            fields["allowed_address_pairs"] = json!(self.pairs);
        }
        // A pre-existing network may have it off, and its ports would then be open to all.
        if network.port_security_enabled == Some(false) {
            fields["port_security_enabled"] = true.into();
        }
        fields
    }
}

/// Makes a batch of ports in one request.
async fn place(
    project: &Project,
    batch: &[Wanted<'_>],
    network: &Network,
    prerequisites: &[Prerequisites],
) -> Result<Vec<Port>, Failure> {
    let mut moving = false;
    loop {
        let ports = batch.iter().zip(prerequisites);
        let ports = ports
            .map(|(wanted, prerequisites)| wanted.fields(project, network, prerequisites, moving));
        let body = json!({ "ports": Vec::from_iter(ports) });
        let client = &project.client;
        let request = client.post::<Vec<Value>>(Port::SERVICE, Port::PATH, "ports", &body);
        let error = match project.making(request).await? {
            Ok(made) => {
                let made: Vec<_> = made.into_iter().map(read).collect::<Result<_, _>>()?;
                project.require_marks(&made).await?;
                return Ok(made);
            }
            Err(error) if refuses_address(&error) => error,
            Err(error) => return Err(not_created(error)),
        };
        let (movable, fixed): (Vec<_>, Vec<_>) = batch
            .iter()
            .filter_map(|wanted| Some((wanted, wanted.former(project)?)))
            .partition(|(wanted, _)| wanted.movable);
        if !moving && !movable.is_empty() {
            moving = true;
            continue;
        }
        let Some((wanted, address)) = fixed.first() else {
            return Err(not_created(error));
        };
        let help = match error.status {
            Some(403) => {
                "only the network's own project may choose addresses on it: run this as an administrator, or with the role manager"
            }
            _ => "another port has it: give that port another address, and run this again",
        };
        let cause = format!(
            "the port of {} cannot get its address {address} back, which other machines rely on",
            wanted.purpose
        );
        return Err(Failure::permanent(cause)
            .with("cause", &error.message)
            .help(help));
    }
}

fn refuses_address(error: &Error) -> bool {
    let is_forbidden = error.status == Some(403) && error.message.contains("fixed_ips:ip_address");
    is_forbidden || ["IpAddressAlreadyAllocated", "IpAddressInUse"].contains(&error.kind.as_str())
}

/// The batch's ports, if all are among `ports`. Notes the addresses that must not change.
async fn pin(
    project: &Project,
    batch: &[Wanted<'_>],
    ports: Vec<Port>,
) -> Result<Option<PortMap>, Failure> {
    let mut map = BTreeMap::new();
    for wanted in batch {
        let Some(port) = ports
            .iter()
            .find(|port| project.marks.purpose(*port) == Some(wanted.purpose))
        else {
            return Ok(None);
        };
        if wanted.pinned {
            note_address(project, wanted.purpose, port).await?;
        }
        map.insert(wanted.purpose.to_owned(), port.clone());
    }
    Ok(Some(PortMap(Arc::new(map))))
}

pub(super) async fn note_address(
    project: &Project,
    purpose: &str,
    port: &Port,
) -> Result<(), Failure> {
    project
        .notes
        .set(Topic::Address(purpose), &port.address()?.to_string())
        .await
}

pub(super) fn subnet(
    subnets: &Subnets,
    subnet: Option<&kedger_spec::Subnet>,
) -> Result<Handle<Subnet>, Failure> {
    let handle = subnet.and_then(|subnet| subnets.get(subnet.name.as_str()));
    handle
        .cloned()
        .ok_or_else(|| Failure::permanent("an instance group has no subnet"))
}

/// Neutron fills in the port's own MAC address where a pair has none.
fn are_same(wanted: &[Pair], present: &[Pair]) -> bool {
    let fits = |wanted: &Pair, present: &Pair| {
        let macs = wanted
            .mac_address
            .as_ref()
            .zip(present.mac_address.as_ref());
        wanted.ip_address == present.ip_address
            && macs.is_none_or(|(one, other)| one.eq_ignore_ascii_case(other))
    };
    wanted.len() == present.len()
        && wanted
            .iter()
            .all(|one| present.iter().any(|other| fits(one, other)))
}
