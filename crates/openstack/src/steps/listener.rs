//! One port of the API's load balancer: its listener, pool, members and monitor.

use std::collections::BTreeSet;
use std::net::IpAddr;

use kedger_cloud::Forward;
use kedger_engine::Failure;
use serde_json::{Value, json};

use super::balancer::{Order, active};
use super::ports::PortMap;
use crate::access::allowed_at_balancer;
use crate::listing::list;
use crate::model::{HealthMonitor, Listener, Pool, Port, Resource};
use crate::project::vanished;
use crate::resources::Front;

/// An amphora closes an idle connection after 50 s, and a watch or a shell is often idle longer.
const IDLE_MILLISECONDS: u32 = 3_600_000;

/// What the load balancer should have for one port.
#[derive(Clone, Copy)]
pub(super) struct Service<'a> {
    pub order: Order<'a>,
    pub forward: Forward,
}

impl Service<'_> {
    fn name(self) -> String {
        match self.forward.is_for_joining {
            true => format!("{}-join", self.order.name()),
            false => self.order.name(),
        }
    }

    pub fn among(self, fronts: &[Front]) -> Result<&Front, Failure> {
        Front::at(fronts, self.forward.port).ok_or_else(|| vanished::<Listener>(&self.name()))
    }

    fn allowed(self) -> Vec<String> {
        allowed_at_balancer(self.forward, &self.order.blueprint.spec, self.order.layout)
    }

    pub fn allow_list_holds(self, front: &Front) -> bool {
        let present: BTreeSet<_> = front.listener.allowed_cidrs.iter().cloned().collect();
        present == self.allowed().into_iter().collect()
    }

    pub fn members_hold(self, front: &Front, members: &[PortMap]) -> bool {
        let blueprint = self.order.blueprint;
        let wanted = blueprint
            .control_planes()
            .zip(members)
            .map(|(plan, ports)| {
                let address = ports.get(&plan.name).and_then(Port::address).ok();
                (
                    address.map(IpAddr::from),
                    self.forward.port,
                    !blueprint.withdrawn.contains(&plan.name),
                )
            });
        let present = front
            .members
            .iter()
            .map(|one| (one.address, one.protocol_port, one.admin_state_up));
        wanted.collect::<BTreeSet<_>>() == present.collect()
    }

    fn members(self, members: &[PortMap]) -> Result<Vec<Value>, Failure> {
        let (blueprint, is_ovn) = (self.order.blueprint, self.order.wanted.is_ovn());
        let members = blueprint
            .control_planes()
            .zip(members)
            .map(|(plan, ports)| {
                let port = ports.get(&plan.name)?;
                let mut member = json!({
                    "name": plan.name,
                    "address": port.address()?,
                    "protocol_port": self.forward.port,
                    "admin_state_up": !blueprint.withdrawn.contains(&plan.name),
                });
                // OVN needs it. An amphora would take an address there, which no rule admits.
                if let Some(fixed) = port.fixed_ips.first().filter(|_| is_ovn) {
                    member["subnet_id"] = json!(fixed.subnet_id);
                }
                Ok(member)
            });
        members.collect()
    }

    pub fn is_whole(self, fronts: &[Front]) -> bool {
        let front = self.among(fronts);
        front.is_ok_and(|front| !front.pool.healthmonitor_id.is_empty())
    }

    fn listener(self) -> Value {
        let mut listener =
            json!({ "name": self.name(), "protocol": "TCP", "protocol_port": self.forward.port });
        if !self.order.wanted.is_ovn() {
            listener["timeout_client_data"] = IDLE_MILLISECONDS.into();
            listener["timeout_member_data"] = IDLE_MILLISECONDS.into();
        }
        let allowed = self.allowed();
        if !allowed.is_empty() {
            listener["allowed_cidrs"] = json!(allowed);
        }
        listener
    }

    fn pool(self) -> Value {
        json!({
            "name": format!("{}-https", self.name()),
            "protocol": "TCP",
            "lb_algorithm": self.order.wanted.method,
        })
    }

    fn monitor(self) -> Value {
        let mut monitor = json!({ "name": self.name(), "type": "TCP", "delay": 3, "timeout": 2, "max_retries": 1, "max_retries_down": 2 });
        if let Some(path) = self
            .forward
            .health_path
            .filter(|_| !self.order.wanted.is_ovn())
        {
            (monitor["type"], monitor["url_path"]) = (json!("HTTPS"), json!(path));
        }
        monitor
    }

    /// The listener with its pool, members and monitor, as part of a new load balancer.
    pub fn fields(self, members: &[PortMap]) -> Result<Value, Failure> {
        let (mut listener, mut pool) = (self.listener(), self.pool());
        pool["members"] = self.members(members)?.into();
        pool["healthmonitor"] = self.monitor();
        listener["default_pool"] = pool;
        Ok(listener)
    }

    /// Adds the pool, the listener and the monitor where they are missing. It checks first, so it
    /// is safe to retry.
    pub async fn complete(self, balancer: &str) -> Result<(), Failure> {
        let (project, of) = (self.order.project, [("loadbalancer_id", balancer)]);
        let client = &project.client;
        let (listeners, pools) =
            tokio::try_join!(list::<Listener>(client, &of), list::<Pool>(client, &of))?;
        let mut listeners = listeners.into_iter();
        let listener = listeners.find(|one| one.protocol_port == self.forward.port);
        let is_default = |pool: &&Pool| {
            listener
                .as_ref()
                .is_some_and(|one| one.default_pool_id == pool.id)
        };
        let mut fields = self.pool();
        // A pool outlives its listener.
        let named = pools.iter().find(|pool| fields["name"] == pool.name);
        let pool = match pools.iter().find(is_default).or(named) {
            Some(pool) => pool.clone(),
            None => {
                fields["loadbalancer_id"] = balancer.into();
                project.create(fields).await?
            }
        };
        active(project, balancer).await?;
        match listener {
            Some(listener) if listener.default_pool_id == pool.id => {}
            Some(listener) => {
                let fields = json!({ "default_pool_id": pool.id });
                project.update::<Listener>(&listener.id, fields).await?;
            }
            None => {
                let mut fields = self.listener();
                fields["loadbalancer_id"] = balancer.into();
                fields["default_pool_id"] = json!(pool.id);
                project.create::<Listener>(fields).await?;
            }
        }
        active(project, balancer).await?;
        if pool.healthmonitor_id.is_empty() {
            let mut fields = self.monitor();
            fields["pool_id"] = json!(pool.id);
            project.create::<HealthMonitor>(fields).await?;
            active(project, balancer).await?;
        }
        Ok(())
    }

    /// Octavia takes one change at a time.
    pub async fn repair(
        self,
        balancer: &str,
        front: &Front,
        members: &[PortMap],
    ) -> Result<(), Failure> {
        let (project, method) = (self.order.project, &self.order.wanted.method);
        if !self.members_hold(front, members) {
            let body = json!({ "members": self.members(members)? });
            project
                .client
                .put::<Value>(Pool::SERVICE, &front.pool.members_path(), "", &body)
                .await?;
            active(project, balancer).await?;
        }
        if !self.allow_list_holds(front) {
            let fields = json!({ "allowed_cidrs": self.allowed() });
            project
                .update::<Listener>(&front.listener.id, fields)
                .await?;
            active(project, balancer).await?;
        }
        if front.pool.lb_algorithm != *method {
            let fields = json!({ "lb_algorithm": method });
            project.update::<Pool>(&front.pool.id, fields).await?;
            active(project, balancer).await?;
        }
        Ok(())
    }
}
