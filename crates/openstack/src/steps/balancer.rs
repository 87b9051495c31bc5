//! The API's balancer: made whole in one request, and mended part by part.

use std::collections::BTreeSet;
use std::net::IpAddr;

use kedger_cloud::Blueprint;
use kedger_engine::{Done, Failure, Found, Name, Work};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Steps;
use super::network::Subnets;
use super::ports::{PortMap, Ports, note_address, subnet};
use crate::access::allowed_at_balancer;
use crate::layout::{BalancerLayout, Layout};
use crate::marks::API;
use crate::model::{Balancer, Listener, Pool, Port, Resource, Subnet};
use crate::notes::Topic;
use crate::project::{Project, in_doubt, vanished};
use crate::stock::Front;
use crate::watch::{LONGEST_PAUSE, PAUSE};

/// An amphora cuts a silent connection after 50 s, and a watch or a shell is often silent longer.
const IDLE_MILLISECONDS: u32 = 3_600_000;

#[derive(Clone, Copy)]
struct Order<'a> {
    project: &'a Project,
    layout: &'a Layout,
    wanted: &'a BalancerLayout,
    blueprint: &'a Blueprint,
}

/// The balancer's port, if kedger makes it; its subnet; the control planes' ports.
type Ground = (Option<PortMap>, Subnet, Vec<PortMap>, Vec<()>);

impl<'a> Steps<'a, '_> {
    /// The API's balancer, unless it must be made again. A new one gets the same address.
    pub(super) fn sound_balancer(&self) -> Option<&'a Balancer> {
        let (stock, wanted) = (self.stock, self.layout.balancer.as_ref()?);
        let balancer = stock.find(&stock.balancers, API)?;
        let front = stock.front.as_ref()?;
        let is_sound = !["ERROR", "PENDING_DELETE"]
            .contains(&balancer.provisioning_status.as_str())
            && balancer.vip_port_id == stock.port(API)?.id
            && (balancer.provider == "ovn") == wanted.is_ovn()
            && wanted
                .flavor
                .as_ref()
                .is_none_or(|flavor| *flavor == balancer.flavor_id)
            && front.listener.protocol_port == self.blueprint.api_port
            && !front.pool.healthmonitor_id.is_empty();
        is_sound.then_some(balancer)
    }

    /// OVN's makes its port itself, which then joins `ports`.
    pub(super) fn balancer(
        &mut self,
        ports: &mut Ports,
        subnets: &Subnets,
        links: &[Done],
    ) -> Result<(), Failure> {
        let (stock, project, blueprint) = (self.stock, self.project, self.blueprint);
        let Some(wanted) = &self.layout.balancer else {
            return Ok(());
        };
        let order = Order {
            project,
            layout: self.layout,
            wanted,
            blueprint,
        };
        let members: Vec<_> = blueprint
            .control_planes()
            .map(|plan| ports.of(&plan.name))
            .collect();
        let (found, work) = match (self.sound_balancer(), &stock.front, stock.port(API)) {
            (Some(balancer), Some(front), Some(port)) => {
                let known = members.iter().map(|ports| ports.known().cloned()).collect();
                let found = match order.changes(balancer, front, known).join(", ") {
                    none if none.is_empty() => Found::Matches(PortMap::of(API, port.clone())),
                    changes => Found::Differs(changes),
                };
                let work = Work::new(move |(.., members, _): Ground, _| async move {
                    order.mend(&balancer.id, members).await?;
                    serving(project, &balancer.id).await
                });
                (found, work)
            }
            _ => {
                let reach = if wanted.floating.is_some() {
                    "public"
                } else {
                    "internal"
                };
                let detail = format!(
                    "{}, {reach}, to port {} of the control planes",
                    wanted.provider, blueprint.api_port
                );
                let work =
                    Work::new(move |ground, _| order.place(ground)).or_look(move |_| async move {
                        match project.look::<Balancer>(API).await? {
                            Some(balancer) => serving(project, &balancer.id).await.map(Some),
                            None => Ok(None),
                        }
                    });
                (Found::Missing(detail), work)
            }
        };
        let former = [
            self.predecessors(&stock.balancers, API),
            self.predecessors(&stock.ports, API),
        ];
        let inputs = (
            self.layout.makes_front_port().then(|| ports.of(API)),
            subnet(subnets, self.layout.front_subnet(self.spec))?,
            members,
            [links, &former.concat()].concat(),
        );
        let step = self
            .graph
            .ensure(Name::new(Balancer::KIND, order.name()), inputs, found, work);
        self.paths.push(step.done());
        if !self.layout.makes_front_port() {
            ports.add(API, step);
        }
        Ok(())
    }
}

impl Order<'_> {
    fn name(self) -> String {
        format!("{API}.{}", self.project.marks.cluster())
    }

    /// What must change, given the control planes' ports if they all exist.
    fn changes(
        self,
        balancer: &Balancer,
        front: &Front,
        members: Option<Vec<PortMap>>,
    ) -> Vec<&'static str> {
        let is_noted = self.project.notes.get(Topic::Address(API)).is_some();
        let changes = [
            (
                balancer.is_busy() || (self.wanted.is_ovn() && !is_noted),
                "wait until it is active",
            ),
            (
                members.is_none_or(|members| !self.members_hold(front, &members)),
                "set its members",
            ),
            (!self.allow_list_holds(front), "set who may use it"),
            (
                front.pool.lb_algorithm != self.wanted.method,
                "set its method",
            ),
        ];
        changes
            .iter()
            .filter(|change| change.0)
            .map(|change| change.1)
            .collect()
    }

    fn members_hold(self, front: &Front, members: &[PortMap]) -> bool {
        let wanted = self
            .blueprint
            .control_planes()
            .zip(members)
            .map(|(plan, ports)| {
                let address = ports.get(&plan.name).and_then(Port::address).ok();
                (
                    address.map(IpAddr::from),
                    self.blueprint.api_port,
                    !self.blueprint.withdrawn.contains(&plan.name),
                )
            });
        let present = front
            .members
            .iter()
            .map(|one| (one.address, one.protocol_port, one.admin_state_up));
        wanted.collect::<BTreeSet<_>>() == present.collect()
    }

    fn allow_list_holds(self, front: &Front) -> bool {
        let present: BTreeSet<_> = front.listener.allowed_cidrs.iter().cloned().collect();
        present
            == allowed_at_balancer(&self.blueprint.spec, self.layout)
                .into_iter()
                .collect()
    }

    fn members(self, members: &[PortMap]) -> Result<Vec<Value>, Failure> {
        let members = self
            .blueprint
            .control_planes()
            .zip(members)
            .map(|(plan, ports)| {
                let port = ports.get(&plan.name)?;
                let mut member = json!({
                    "name": plan.name,
                    "address": port.address()?,
                    "protocol_port": self.blueprint.api_port,
                    "admin_state_up": !self.blueprint.withdrawn.contains(&plan.name),
                });
                // OVN needs it. An amphora would take an address there, which no rule admits.
                if let Some(fixed) = port.fixed_ips.first().filter(|_| self.wanted.is_ovn()) {
                    member["subnet_id"] = json!(fixed.subnet_id);
                }
                Ok(member)
            });
        members.collect()
    }

    async fn place(self, (front, subnet, members, _): Ground) -> Result<PortMap, Failure> {
        let name = self.name();
        let mut monitor = json!({ "name": name, "type": "TCP", "delay": 3, "timeout": 2, "max_retries": 1, "max_retries_down": 2 });
        let mut listener =
            json!({ "name": name, "protocol": "TCP", "protocol_port": self.blueprint.api_port });
        if !self.wanted.is_ovn() {
            (monitor["type"], monitor["url_path"]) =
                (json!("HTTPS"), json!(self.blueprint.api_health_path));
            listener["timeout_client_data"] = IDLE_MILLISECONDS.into();
            listener["timeout_member_data"] = IDLE_MILLISECONDS.into();
        }
        let allowed = allowed_at_balancer(&self.blueprint.spec, self.layout);
        if !allowed.is_empty() {
            listener["allowed_cidrs"] = json!(allowed);
        }
        listener["default_pool"] = json!({
            "name": format!("{name}-https"),
            "protocol": "TCP",
            "lb_algorithm": self.wanted.method,
            "members": self.members(&members)?,
            "healthmonitor": monitor,
        });
        let mut fields = json!({
            "name": name,
            "description": self.project.marks.description(API),
            "provider": self.wanted.provider,
            "vip_subnet_id": subnet.id,
            "listeners": [listener],
        });
        if let Some(front) = front {
            fields["vip_port_id"] = json!(front.get(API)?.id);
        } else if let Some(former) = self.project.notes.get(Topic::Address(API)) {
            fields["vip_address"] = former.into();
        }
        if let Some(flavor) = &self.wanted.flavor {
            fields["flavor_id"] = json!(flavor);
        }
        let balancer: Balancer = self.project.create(fields).await?;
        serving(self.project, &balancer.id).await.map_err(in_doubt)
    }

    /// Octavia takes one change at a time.
    async fn mend(self, id: &str, members: Vec<PortMap>) -> Result<(), Failure> {
        let project = self.project;
        active(project, id).await?;
        let front = Front::read(project, id)
            .await?
            .ok_or_else(|| vanished::<Listener>(&self.name()))?;
        if !self.members_hold(&front, &members) {
            let body = json!({ "members": self.members(&members)? });
            project
                .client
                .put::<Value>(Pool::SERVICE, &front.pool.members_path(), "", &body)
                .await?;
            active(project, id).await?;
        }
        if !self.allow_list_holds(&front) {
            let allowed = allowed_at_balancer(&self.blueprint.spec, self.layout);
            project
                .update::<Listener>(&front.listener.id, json!({ "allowed_cidrs": allowed }))
                .await?;
            active(project, id).await?;
        }
        if front.pool.lb_algorithm != self.wanted.method {
            project
                .update::<Pool>(
                    &front.pool.id,
                    json!({ "lb_algorithm": self.wanted.method }),
                )
                .await?;
            active(project, id).await?;
        }
        Ok(())
    }
}

/// Switches members off and on, which unlike a weight of zero every provider can do.
pub(crate) async fn aim(project: &Project, blueprint: &Blueprint) -> Result<(), Failure> {
    let balancers = project.balancers().await?;
    let Some(balancer) = balancers
        .iter()
        .find(|one| project.marks.purpose(*one) == Some(API))
    else {
        return Ok(());
    };
    let front = Front::read(project, &balancer.id).await?;
    let front = front.ok_or_else(|| vanished::<Listener>(balancer.name()))?;
    let changes = front.members.iter().filter_map(|member| {
        let mut planes = blueprint.control_planes();
        let plan = planes.find(|plan| plan.address.map(IpAddr::from) == member.address)?;
        let serves = !blueprint.withdrawn.contains(&plan.name);
        (serves != member.admin_state_up).then_some((serves, &member.id))
    });
    // Those that come back go first, so that there is always somewhere to go.
    for (serves, id) in changes.collect::<BTreeSet<_>>().into_iter().rev() {
        active(project, &balancer.id).await?;
        let path = format!("{}/{id}", front.pool.members_path());
        let body = json!({ "member": { "admin_state_up": serves } });
        project
            .client
            .put::<Value>(Pool::SERVICE, &path, "", &body)
            .await?;
        active(project, &balancer.id).await?;
    }
    Ok(())
}

/// The balancer once Octavia has ended its work on it, or `None` if it is gone.
pub(crate) async fn idle(project: &Project, id: &str) -> Result<Option<Balancer>, Failure> {
    let start = Instant::now();
    loop {
        // OVN is done in a moment, and an amphora can take minutes to boot.
        let pause = (PAUSE + start.elapsed() / 8).min(LONGEST_PAUSE);
        match project.get::<Balancer>(id).await? {
            Some(balancer) if balancer.is_busy() => sleep(pause).await,
            balancer => {
                return Ok(balancer.filter(|balancer| balancer.provisioning_status != "DELETED"));
            }
        }
    }
}

/// The balancer's port, once it is active.
async fn serving(project: &Project, id: &str) -> Result<PortMap, Failure> {
    let port = project
        .require(&active(project, id).await?.vip_port_id)
        .await?;
    note_address(project, API, &port).await?;
    Ok(PortMap::of(API, port))
}

async fn active(project: &Project, id: &str) -> Result<Balancer, Failure> {
    let balancer = idle(project, id)
        .await?
        .ok_or_else(|| vanished::<Balancer>(id))?;
    if balancer.provisioning_status == "ACTIVE" {
        return Ok(balancer);
    }
    let status = &balancer.provisioning_status;
    Err(Failure::permanent(format!("Octavia has put balancer {} in {status}", balancer.name()))
        .help(format!("Octavia tells the reason only to the cloud's operators: give them the ID {id}. Running this again makes a new one")))
}
