//! One pass: a graph from what exists to a blueprint, in which every step starts as soon as it can.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_cloud::{Api, Blueprint, Infrastructure, Inventory};
use kedger_engine::{
    Action, AfterFailure, Done, Failure, Graph, Handle, Name, Plan, Progress, Work,
};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::Role;
use tokio::sync::{Mutex, SetOnce};

use super::addons::Addons;
use super::campaign::{Campaign, Sight};
use super::courier::Courier;
use super::nodes::Roster;
use super::observe::Seen;
use super::view::View;
use super::{Care, Outcome, POLL, Pending, Phase, Update};
use crate::backup::Arrangement;
use crate::diagnosis::Watch;
use crate::fleet::Fleet;
use crate::health::{Examiner, Sign, Symptom};
use crate::ledger::Ledger;
use crate::recipe::Recipe;
use crate::{Error, Kedger};

/// Until then, how exactly the API fails to answer is only noise.
const USUAL_BOOT: Duration = Duration::from_secs(60);
/// How long one and the same thing may keep a cluster from working, pulling its images included.
const HEALTH_PATIENCE: Duration = Duration::from_secs(480);

/// How far a pass goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    /// Until the cloud's resources exist.
    Infrastructure,
    /// Until every machine is a node.
    Joined,
    /// Until the add-ons are installed too.
    Installed,
    /// Until the cluster is seen to work. It comes last, when every machine has what it should.
    Verified,
}

/// What the steps of one graph share.
pub(super) struct Up<'a> {
    pub kedger: &'a Kedger,
    pub care: Care,
    pub recipe: &'a Recipe,
    /// The blueprint without the machines that nothing waits for.
    pub tended: &'a Blueprint,
    pub ledger: &'a Ledger,
    pub fleet: &'a Fleet<'a>,
    pub watch: Watch<'a>,
    pub courier: &'a Courier,
    /// Held by the control plane whose turn it is to restart within a pass.
    pub rescuing: Mutex<()>,
    pub resources_exist: SetOnce<()>,
    /// Kept here so that its test pods are removed however the run ends.
    pub examiner: Mutex<Option<Examiner<'a>>>,
    pub seen: &'a Seen,
    pub roster: Roster,
    pub addons: &'a Addons,
    /// Only the last pass finds it out.
    pub backups: Option<Arrangement>,
    /// The machines that a roll has yet to take.
    pub scheduled: BTreeSet<String>,
}

impl Campaign<'_> {
    /// A whole update that disturbs no machine in use.
    pub(super) async fn only_pass(&self, sight: Sight) -> Result<Outcome, Error> {
        let mut view = self.view(sight.seen)?;
        let inventory = &*sight.inventory;
        let (plan, works) = (self.go(&mut view, inventory, self.last_depth(), self.update)).await?;
        Ok(self.outcome(&view, inventory, plan, works))
    }

    /// The plan of an update that needs more than one pass.
    pub(super) async fn foresee(&self, sight: Sight, pending: &Pending) -> Result<Outcome, Error> {
        let scratch = self.scratch();
        let mut view = self.goal(&scratch, sight.seen)?;
        let preview = Update {
            apply: false,
            ..self.update
        };
        let inventory = &*sight.inventory;
        let (mut plan, _) = (self.go(&mut view, inventory, self.last_depth(), preview)).await?;
        match self.update.phase {
            Phase::Cluster => plan.changes.extend(pending.changes()),
            Phase::Infrastructure => self.kedger.note(
                "machines in use are changed or removed only by an update without --phase infrastructure",
            ),
        }
        Ok(self.outcome(&view, inventory, plan, false))
    }

    /// Looks again and carries one pass out. It says whether the cluster was seen to work.
    pub(super) async fn pass(&self, depth: Depth) -> Result<bool, Error> {
        let sight = self.look().await?;
        let mut view = self.view(sight.seen)?;
        if depth < Depth::Verified {
            view.hold_back();
        }
        let going = Box::pin(self.go(&mut view, &*sight.inventory, depth, self.update));
        let (_, works) = going.await?;
        if !view.recipe.blueprint.withdrawn.is_empty() {
            let (up, name) = (&view.up(), &self.cluster.spec.name);
            self.each((Action::Update, "balancer of"), [name], |_, _| up.aim(None))
                .await?;
        }
        Ok(works)
    }

    fn last_depth(&self) -> Depth {
        match self.update.phase {
            Phase::Infrastructure => Depth::Infrastructure,
            Phase::Cluster => Depth::Verified,
        }
    }

    async fn go(
        &self,
        view: &mut View<'_>,
        inventory: &dyn Inventory,
        depth: Depth,
        update: Update,
    ) -> Result<(Plan, bool), Error> {
        if depth >= Depth::Installed {
            view.add_addons(update).await?;
        }
        let mut up = view.up();
        if depth == Depth::Verified {
            let arranging = async {
                Ok(self
                    .kedger
                    .arrange_backups(&up.recipe.cluster, up.ledger)
                    .await?)
            };
            up.backups = Some(self.kedger.unless_interrupted(Box::pin(arranging)).await?);
        }
        let machines = up.recipe.blueprint.machines.iter();
        (up.recipe).measure_user_data(machines.filter(|plan| !up.seen.exists(&plan.name)))?;
        let before = self
            .ledger
            .read(|record| Some(record.api.as_ref()?.external));
        let mut graph = Graph::new();
        let infrastructure = inventory.converge(&mut graph, &up.recipe.blueprint, &up)?;
        let now = infrastructure.api.known().map(|api| api.external);
        self.notes().api_stays = now.is_some() && now == before;
        let has_begun = self.notes().has_begun;
        let (graph, works) = up.declare(graph, infrastructure, depth, has_begun)?;
        let plan = graph.plan();
        if update.apply {
            if !plan.changes.is_empty() || self.has_news() {
                self.begin_changes().await?;
            }
            // The store learns where the cluster lives before anything is there.
            self.ledger.store(|_| {}).await?;
            let (kedger, deadline) = (self.kedger, self.next_deadline());
            match depth == Depth::Infrastructure || !self.care.fail_on_validate_error {
                true => kedger.run(graph, deadline, AfterFailure::Stop).await?,
                false => kedger.run_watched(&up, graph, deadline).await?,
            }
            if depth == Depth::Verified {
                self.ledger.store(|record| record.upgrading = false).await?;
            }
        }
        Ok((
            plan,
            works.is_some_and(|works| works.known() == Some(&true)),
        ))
    }

    /// An operation without a time limit still gives each of its waits one.
    pub(super) fn next_deadline(&self) -> tokio::time::Instant {
        match self.update.timeout == Duration::MAX {
            true => crate::deadline(self.care.validation_timeout),
            false => self.deadline,
        }
    }

    fn outcome(&self, view: &View, inventory: &dyn Inventory, plan: Plan, works: bool) -> Outcome {
        let outdated = self.outdated(&view.seen);
        let api = (self.ledger).read(|record| Some(record.api.as_ref()?.external.ip()));
        let leaving = outdated.iter();
        let mut leaving = leaving.filter_map(|one| view.seen.machine(&one.machine)?.public);
        Outcome {
            plan,
            keeps_address: self.notes().api_stays && !leaving.any(|own| api == Some(own.into())),
            outdated,
            cost: inventory.cost(&view.recipe.blueprint),
            quotas: self.offer.quotas.clone(),
            works,
        }
    }
}

/// With `cni` networking, nodes become Ready only once the operator has installed a plug-in. A spec
/// that lists charts or manifests is taken to have it among them.
pub(super) fn awaits_own_network(spec: &kedger_spec::Spec, symptom: &Symptom) -> bool {
    spec.networking == kedger_spec::Networking::Cni
        && spec.charts.is_empty()
        && spec.manifests.is_empty()
        && symptom.sign == Sign::NoPodNetwork
}

impl<'a> Up<'a> {
    /// The outline of a pass. Each step starts as soon as the steps that it names have ended.
    fn declare(
        &'a self,
        mut graph: Graph<'a>,
        infrastructure: Infrastructure,
        depth: Depth,
        has_changed: bool,
    ) -> Result<(Graph<'a>, Option<Handle<bool>>), Failure> {
        let api = self.remember_api(&mut graph, &infrastructure);
        if depth == Depth::Infrastructure {
            return Ok((graph, None));
        }
        self.await_resources(&mut graph, &infrastructure);
        let placed = self.place_backup(&mut graph, &infrastructure)?;
        let api = graph.after(placed, &api);
        let (set_up, bastions) = self.set_up_machines(&mut graph, &infrastructure, &api)?;
        let members = self.tend_members(&mut graph, &infrastructure, placed)?;
        let kube = self.await_api(&mut graph, api.clone())?;
        let followers = self.follow_founder(&mut graph, &infrastructure, kube.done())?;
        let kube = self.catch_up(&mut graph, kube);
        let replaced = self.replace_server_nodes(&mut graph, &infrastructure, &kube, members)?;
        let set_up = self.tended.nodes().zip(set_up).map(|(plan, machine)| {
            let earlier = replaced.filter(|_| plan.role == Role::ControlPlane);
            graph.after(earlier, &machine)
        });
        let set_up: Vec<_> = set_up.collect();
        let mut rest = Vec::new();
        if depth >= Depth::Installed {
            let planes = self
                .tended
                .nodes()
                .zip(&set_up)
                .filter(|(plan, _)| plan.role == Role::ControlPlane);
            let planes = Vec::from_iter(planes.map(|(_, machine)| machine.done()));
            let credential =
                self.deliver_credential(&mut graph, &infrastructure, &kube, &planes)?;
            rest = self.install_addons(&mut graph, &kube, &api, &infrastructure.paths, &credential);
            rest.extend(credential);
        }
        rest.extend(self.tidy_autoscaled_nodes(&mut graph, &kube));
        rest.extend(self.admit_nodes(&mut graph, &kube, set_up)?);
        rest.extend(self.retire_nodes(&mut graph, &kube, &infrastructure.paths));
        rest.extend(infrastructure.paths.iter().copied().chain(bastions));
        rest.extend(members.into_iter().chain(followers));
        if depth < Depth::Verified {
            return Ok((graph, None));
        }
        let mut schedules = self.schedule_backups(&mut graph, &infrastructure, &rest)?;
        // A rotation may take its next step only once backups name the present keys. Nothing else
        // waits for the schedule.
        let in_use = Some(self.recipe.cluster.keys.in_use());
        if self.ledger.read(|record| record.keys_in_use != in_use) {
            rest.append(&mut schedules);
        }
        let rest = self.settle_keys(&mut graph, &kube, rest);
        if has_changed || !graph.plan().changes.is_empty() {
            self.back_up_changes(&mut graph, &infrastructure, rest.clone(), schedules)?;
        }
        let works = self.verify(&mut graph, kube.clone(), rest);
        self.settle_credential(&mut graph, &kube, &works);
        self.end_restore(&mut graph, &works);
        Ok((graph, Some(works)))
    }

    fn remember_api(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
    ) -> Handle<Api> {
        let api = infrastructure.api.clone();
        if let Some(known) = api
            .known()
            .filter(|&known| {
                self.ledger
                    .read(|record| record.api.as_ref() == Some(known))
            })
            .cloned()
        {
            return graph.given(api, known);
        }
        let work = Work::new(move |api: Api, progress: Progress| async move {
            self.ledger.store(|record| record.move_api(&api)).await?;
            progress.status(format!("https://{}", api.external));
            Ok(api)
        });
        graph.wait(Name::new("address", "of the API"), api, work)
    }

    fn await_api(
        &'a self,
        graph: &mut Graph<'a>,
        api: Handle<Api>,
    ) -> Result<Handle<Kube>, Failure> {
        let cluster = &self.recipe.cluster;
        if let (Some(known), true) = (
            api.known(),
            self.seen.api_answers() && self.ledger.read(|record| record.founded),
        ) {
            return Ok(graph.given(api.done(), cluster.kube(known)?));
        }
        let work = Work::new(move |api, progress: Progress| async move {
            let kube = cluster.kube(&api)?;
            let start = tokio::time::Instant::now();
            while let Err(error) = kube.ready().await {
                if matches!(error, KubeError::Proxy { .. }) {
                    return Err(Failure::permanent(error));
                }
                tracing::debug!("the API is not ready: {error}");
                let early = error.status().is_none() && start.elapsed() < USUAL_BOOT;
                progress.status(if early {
                    "no control plane answers yet".to_owned()
                } else {
                    error.to_string()
                });
                progress.pause(POLL).await?;
            }
            self.ledger.store(|record| record.founded = true).await?;
            Ok(kube)
        });
        Ok(graph.wait(Name::new("API", &cluster.spec.name), api, work))
    }

    fn verify(
        &'a self,
        graph: &mut Graph<'a>,
        kube: Handle<Kube>,
        rest: Vec<Done>,
    ) -> Handle<bool> {
        let work = Work::new(move |(kube, _), progress| self.examine_until_healthy(kube, progress));
        graph.wait(
            Name::new("health", &self.recipe.cluster.spec.name),
            (kube, rest),
            work,
        )
    }

    async fn examine_until_healthy(&self, kube: Kube, progress: Progress) -> Result<bool, Failure> {
        let Recipe {
            cluster, releases, ..
        } = self.recipe;
        let mut slot = self.examiner.lock().await;
        let examiner = slot.insert(Examiner::new(self.tended, releases, kube)?);
        let mut unchanged = (String::new(), tokio::time::Instant::now());
        loop {
            let symptoms = examiner.examine().await.failures;
            self.watch.examined(&symptoms);
            let Some(symptom) = symptoms.first() else {
                return Ok(true);
            };
            if awaits_own_network(&cluster.spec, symptom) {
                return Ok(false);
            }
            if unchanged.0 != symptom.name {
                unchanged = (symptom.name.clone(), tokio::time::Instant::now());
            } else if unchanged.1.elapsed() > HEALTH_PATIENCE {
                let cause = self.watch.conclude().await.failures().into_iter().next();
                let message = format!("{} does not work: {}", cluster.spec.name, symptom.message);
                let help = "`kedger export kubeconfig --admin` lets kubectl look closer";
                return Err(cause.unwrap_or_else(|| Failure::permanent(message).help(help)));
            }
            progress.status(&symptom.message);
            progress.pause(POLL).await?;
        }
    }
}
