//! The public addresses that outlive their servers: a bastion's, through which private machines reach
//! the internet, and that of a machine which serves the API without a public load balancer.
//!
//! A server is created with an address that would be deleted with it. That Primary IP is then
//! labelled and named after the machine, whose replacement has the same name.

use std::collections::BTreeMap;

use kedger_cloud::{Machine, MachinePlan};
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use serde_json::json;

use super::{Steps, blockers};
use crate::api::{Id, PrimaryIp, Resource, Server};
use crate::labels::{given_name, shorten};
use crate::layout;
use crate::notes::Note;
use crate::project::Project;
use crate::resources::{HetznerInventory, server_id};

impl<'a> Steps<'a, '_> {
    pub(super) fn primary_ips(
        &mut self,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> Vec<Done> {
        let blueprint = self.blueprint;
        let plans = blueprint.machines.iter();
        let plans = plans.filter(|plan| layout::keeps_address(&blueprint.spec, plan));
        let steps = plans.filter_map(|plan| self.primary_ip(plan, machines.get(&plan.name)?));
        steps.collect()
    }

    fn primary_ip(&mut self, plan: &'a MachinePlan, machine: &Handle<Machine>) -> Option<Done> {
        let (inventory, project) = (self.inventory, self.project);
        let what = "keep it when the machine is replaced".to_owned();
        let server = inventory.server(&plan.name);
        let found = match (inventory.primary_ip(&self.blueprint.spec, plan), server) {
            (Some(ip), _) if !ip.auto_delete => Found::Matches(()),
            (_, None) => Found::Missing(what),
            (_, Some(server)) => match server.public_net.primary_ip()? {
                id if inventory.notes.contains(&Note::ForeignAddress(id)) => return None,
                _ => Found::Differs(what),
            },
        };
        let work = Work::new(move |machine: Machine, _| async move {
            let keeping = keep(project, plan, server_id(&machine)?);
            keeping.await.map_err(Failure::repeatable)
        });
        let name = Name::new(PrimaryIp::KIND, &plan.name);
        Some(self.graph.ensure(name, machine.clone(), found, work).done())
    }
}

impl HetznerInventory {
    /// The address that a machine has kept, and that its replacement gets.
    pub fn primary_ip(&self, spec: &kedger_spec::Spec, plan: &MachinePlan) -> Option<&PrimaryIp> {
        let mut all = self.primary_ips.iter();
        let own = all
            .find(|ip| given_name(*ip) == shorten(&plan.name) && ip.location.name() == plan.zone);
        own.filter(|_| layout::is_public(spec, plan))
    }
}

async fn keep(project: &Project, plan: &MachinePlan, server: Id) -> Result<(), Failure> {
    let server: Server = project.read(server).await?;
    let Some(id) = server.public_net.primary_ip() else {
        return Ok(());
    };
    let ip: PrimaryIp = project.read(id).await?;
    // An address that outlives its server already is one that the operator has put there.
    if !ip.auto_delete && !project.naming.owns(&ip) {
        return project.notes.write(&Note::ForeignAddress(id)).await;
    }
    let fields = json!({ "auto_delete": false, "labels": ip.labels() });
    let body = project.naming.body(&plan.name, fields);
    project.client.update::<PrimaryIp>(id, &body).await
}

/// Gives a spare server, which is off, the address of the machine that it replaces.
pub(super) async fn assign(project: &Project, ip: Id, server: Id) -> Result<(), Failure> {
    let body = Some(json!({ "assignee_type": "server", "assignee_id": server }));
    let assigned = |now: &PrimaryIp| now.assignee_id == Some(server);
    Ok(project.client.achieve(ip, "assign", body, assigned).await?)
}

pub(super) async fn remove(inventory: &HetznerInventory, id: Id) -> Result<(), Failure> {
    let project = &inventory.project;
    let Some(ip) = project.client.get::<PrimaryIp>(id).await? else {
        return Ok(());
    };
    if let Some(server) = ip.assignee_id {
        blockers::of_servers(inventory, "it is assigned to", &[server]).await?;
        return Err(Failure::transient("its server is still being deleted"));
    }
    project.delete::<PrimaryIp>(id).await
}
