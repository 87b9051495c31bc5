//! The steps for the filter that enforces `kubernetesApiAccess` on each control plane.
//!
//! They need SSH and not the API, since a new allow-list may be what lets the operator back in.

use ipnet::IpNet;
use kedger_cloud::{Infrastructure, Listeners, Machine, MachinePlan};
use kedger_distro::setup;
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Progress, Work};
use kedger_node::File;
use kedger_node::api_filter::{Filter, START_SCRIPT, STOP_SCRIPT};
use kedger_plan::Depth;

use super::machines::powered;
use super::preparations::{Preparations, fingerprint};
use crate::observe::Snapshot;

const KIND: &str = "API filter";

#[derive(Clone, Copy)]
pub(super) struct FilterSteps<'a> {
    snapshot: &'a Snapshot<'a>,
    is_wanted: bool,
}

impl<'a> FilterSteps<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let cluster = &snapshot.config.cluster;
        Self {
            snapshot,
            is_wanted: cluster.provider.needs_api_filter(&cluster.spec),
        }
    }

    /// Adds the steps of the control planes that can be reached before the cloud's steps run.
    /// The load balancer waits for them, so that the API is not down while HAProxy is installed.
    pub fn update_running(self, graph: &mut Graph<'a>, preparations: &mut Preparations<'a>) {
        let seen = &self.snapshot.seen;
        let bastions = Vec::from_iter(self.snapshot.awaited.bastions());
        let has_way_in = bastions.is_empty() || bastions.iter().any(|it| seen.is_running(&it.name));
        for plan in self.snapshot.awaited.control_planes() {
            let machine = seen.machine(&plan.name).filter(|machine| {
                seen.is_running(&plan.name) && (machine.public.is_some() || has_way_in)
            });
            if let Some(machine) = machine.filter(|_| self.is_wanted && self.is_set_up(plan)) {
                (self.snapshot.ssh_pool).find_bastion(&self.snapshot.awaited, &seen.instances());
                let machine = graph.given((), machine.clone());
                preparations
                    .steps
                    .extend(self.step(graph, plan, machine).map(|it| (&*plan.name, it)));
            }
        }
    }

    /// Adds the steps of the other control planes. A filter is removed once the load balancer has
    /// stopped using it.
    pub fn update_others(
        self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        depth: Depth,
        preparations: &mut Preparations<'a>,
    ) -> Result<(), Failure> {
        let mut due = Vec::from_iter(self.snapshot.awaited.control_planes());
        due.retain(|plan| {
            let known = powered(infrastructure, plan).ok();
            !preparations.steps.contains_key(&*plan.name)
                && (depth > Depth::Infrastructure || self.is_set_up(plan))
                && !self.is_current(plan, known.as_ref().and_then(Handle::known))
        });
        let unused = (!self.is_wanted).then(|| infrastructure.api.done());
        for plan in due {
            let before = (unused, preparations.jump_host(graph, infrastructure)?);
            let machine = graph.after(before, &powered(infrastructure, plan)?);
            preparations
                .steps
                .extend(self.step(graph, plan, machine).map(|it| (&*plan.name, it)));
        }
        Ok(())
    }

    fn is_set_up(self, plan: &MachinePlan) -> bool {
        let Snapshot { state, seen, .. } = self.snapshot;
        state.read(|record| seen.is_set_up(&plan.name, record))
    }

    fn installed(self, plan: &MachinePlan) -> Option<String> {
        let fingerprint = self.snapshot.state.machine(&plan.name).api_filter;
        fingerprint.filter(|_| self.snapshot.seen.exists(&plan.name))
    }

    fn is_current(self, plan: &MachinePlan, machine: Option<&Machine>) -> bool {
        let machine = machine.or(self.snapshot.seen.machine(&plan.name));
        match (self.installed(plan), machine) {
            (None, _) => !self.is_wanted,
            (Some(has), Some(machine)) => {
                self.is_wanted && has == fingerprint(&self.files(machine))
            }
            (Some(_), None) => false,
        }
    }

    fn step(
        self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        machine: Handle<Machine>,
    ) -> Option<Done> {
        if self.is_current(plan, machine.known()) {
            return None;
        }
        let access = &self.snapshot.config.cluster.spec.api.access;
        let ranges = access.iter().map(ToString::to_string);
        let ranges = Vec::from_iter(ranges.chain(["the cluster's own machines".to_owned()]));
        let detail = format!("admits {}", ranges.join(", "));
        let found = match self.installed(plan) {
            None => Found::Missing(detail),
            Some(_) if self.is_wanted => Found::Differs(detail),
            Some(_) => Found::Differs("remove it".to_owned()),
        };
        let work = Work::new(move |machine, progress| self.apply(plan, machine, progress));
        let name = Name::new(KIND, &plan.name);
        Some(graph.ensure(name, machine, found, work).done())
    }

    async fn apply(
        self,
        plan: &MachinePlan,
        machine: Machine,
        progress: Progress,
    ) -> Result<(), Failure> {
        let Snapshot {
            state, ssh_pool, ..
        } = self.snapshot;
        let shell = ssh_pool.reach(&plan.name, &machine, &progress).await?;
        // A change that is cut off is made again, even if the spec is reverted.
        let note = |has| state.store_machine(&plan.name, |entry| entry.api_filter = has);
        note(Some(String::new())).await?;
        if !self.is_wanted {
            shell.script(STOP_SCRIPT, &[]).await?;
            return note(None).await;
        }
        let files = self.files(&machine);
        setup::put(&shell, &files).await?;
        shell.script(START_SCRIPT, &[]).await.map_err(|failure| {
            failure.help("the filter needs the package haproxy; to do without it, set spec.api.loadBalancer.proxyProtocol to false")
        })?;
        note(Some(fingerprint(&files))).await
    }

    fn files(self, machine: &Machine) -> Vec<File> {
        let blueprint = &self.snapshot.config.blueprint;
        let (spec, forwards) = (&blueprint.spec, blueprint.listeners().forwards());
        let own = [spec.network_cidr, spec.pod_cidr].map(IpNet::V4);
        let filter = Filter {
            address: machine.address,
            ports: &Vec::from_iter(forwards.map(|it| (it.filter_port(), it.port))),
            health_port: Listeners::FILTER_HEALTH_PORT,
            allowed: &[&spec.api.access[..], &own].concat(),
        };
        filter.files()
    }
}
