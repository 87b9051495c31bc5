//! Bringing a cluster to its spec: the first time, after a change, or after a host's reboot.

mod addons;
mod courier;
mod machines;
mod marks;
mod nodes;
mod observe;
mod succession;
mod watching;

use std::time::Duration;

use kedger_cloud::{Api, Cost, Infrastructure, Intent, Inventory, Quota};
use kedger_engine::{AfterFailure, Done, Failure, Graph, Handle, Name, Plan, Progress, Work};
use kedger_remote::kubernetes::{Kube, KubeError};
use tokio::sync::{Mutex, SetOnce};

use self::addons::Addons;
use self::courier::Courier;
use self::nodes::Roster;
use self::observe::Seen;
use crate::blueprint::{self, cluster_settings, machine_settings};
use crate::diagnosis::{Investigator, Waiter, Watch};
use crate::fleet::Fleet;
use crate::health::{Examiner, Sign, Symptom};
use crate::impossible::refuse_impossible;
use crate::ledger::Ledger;
use crate::recipe::Recipe;
use crate::record::{Record, changed};
use crate::{Error, Kedger};

/// Until then, how exactly the API fails to answer is only noise.
const USUAL_BOOT: Duration = Duration::from_secs(60);
/// How long one and the same thing may keep a cluster from working, pulling its images included.
const HEALTH_PATIENCE: Duration = Duration::from_secs(480);
const POLL: Duration = Duration::from_millis(200);

/// How far an update goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Until the cloud's resources exist.
    Infrastructure,
    /// Until the cluster is seen to work.
    Cluster,
}

#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// Whether to carry the plan out. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub phase: Phase,
    pub timeout: Duration,
}

/// What an update did, or would do.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub plan: Plan,
    pub cost: Option<Cost>,
    pub quotas: Vec<Quota>,
    /// Whether the cluster was seen to work. One that waits for the operator's own pod network
    /// has been taken as far as kedger can take it, and does not.
    pub works: bool,
}

/// What the steps of one update share.
struct Up<'a> {
    recipe: &'a Recipe,
    ledger: &'a Ledger,
    fleet: &'a Fleet<'a>,
    watch: Watch<'a>,
    courier: Courier,
    resources_exist: SetOnce<()>,
    /// Kept here so that its test pods are removed however the run ends.
    examiner: Mutex<Option<Examiner<'a>>>,
    seen: Seen,
    roster: Roster,
    addons: Addons,
}

impl Kedger {
    /// Plans the way from what exists to the stored spec and, if asked to, goes it.
    pub async fn update(&self, name: &str, update: Update) -> Result<Outcome, Error> {
        let deadline = crate::deadline(update.timeout);
        let store = self.store.cluster(name)?;
        store.manifests().await?;
        if !update.apply {
            return self.converge(name, update, deadline, None).await;
        }
        let converge = |locked| self.converge(name, update, deadline, Some(locked));
        self.holding(&store, "update cluster", converge).await
    }

    async fn converge(
        &self,
        name: &str,
        update: Update,
        deadline: tokio::time::Instant,
        locked: Option<kedger_state::Locked>,
    ) -> Result<Outcome, Error> {
        let (cluster, record) = self.open(name).await?;
        refuse_impossible(&cluster.spec, &record, None)?;
        let ledger = Ledger::new(record, locked);
        let cloud = cluster.cloud(&ledger)?;
        let supply = self.supply(&cluster)?;
        let mut blueprint = ledger.stage(|record| {
            blueprint::draw(&cluster.spec, record, cluster.distribution.api_port())
        })?;
        let record = ledger.read(Record::clone);

        let looking = async {
            let intent = if update.apply {
                Intent::Apply
            } else {
                Intent::Preview
            };
            let offer = cloud
                .preflight(&cluster.spec, intent)
                .await
                .map_err(Error::Failed)?;
            let inventory = cloud.inventory().await?;
            let seen = Seen::look(&cluster, &record, inventory.machines(), update.phase).await?;
            Ok((offer, inventory, seen))
        };
        let (offer, inventory, seen) = self.unless_interrupted(looking).await?;
        offer.notes.iter().for_each(|note| self.note(note));
        self.note_outdated(&blueprint, &record, &seen);

        let to_download = blueprint
            .machines
            .iter()
            .any(|machine| !seen.is_set_up(&machine.name, &record));
        let releases = match update.apply && to_download {
            true => {
                self.provide(&supply, &cluster.spec, &offer, &record.releases, deadline)
                    .await?
            }
            false => {
                supply
                    .foresee(&cluster.spec, &offer, &record.releases)
                    .await?
            }
        };
        blueprint.downloads = supply.served(&releases);
        let home = record.home.map_or_else(|| cluster.provider.home(), Ok)?;
        ledger.stage(|record| {
            record.home = Some(home);
            record.built_with = cluster_settings(&cluster.spec);
            record.releases.extend(releases.clone());
        });

        let recipe = Recipe {
            cluster,
            blueprint,
            offer,
            releases,
            mirror: supply.url(),
        };
        let addons = self.prepare_addons((&recipe, &*cloud, &ledger, &seen), update, deadline);
        let addons = addons.await?;
        let fleet = Fleet::new(&*cloud, &recipe.cluster.keys.ssh, &ledger);
        let investigator =
            Investigator::new(&recipe.cluster, &recipe.blueprint, &ledger, Ok(&fleet));
        let up = Up {
            recipe: &recipe,
            ledger: &ledger,
            fleet: &fleet,
            watch: Watch::new(investigator, Waiter::Mender),
            courier: Courier::new(self, supply.source()),
            resources_exist: SetOnce::new(),
            examiner: Mutex::default(),
            seen,
            roster: Roster::default(),
            addons,
        };
        up.measure_user_data()?;
        let (graph, works) = up.declare(&*inventory, update.phase)?;
        let plan = graph.plan();
        if update.apply {
            // The store learns where the cluster lives before anything is there.
            ledger.store(|_| {}).await?;
            match update.phase {
                Phase::Infrastructure => self.run(graph, deadline, AfterFailure::Stop).await?,
                Phase::Cluster => self.run_watched(&up, graph, deadline).await?,
            }
        }
        let works = works.is_some_and(|works| works.known() == Some(&true));
        Ok(Outcome {
            plan,
            cost: inventory.cost(&recipe.blueprint),
            quotas: recipe.offer.quotas.clone(),
            works,
        })
    }

    fn note_outdated(&self, blueprint: &kedger_cloud::Blueprint, record: &Record, seen: &Seen) {
        for machine in blueprint
            .machines
            .iter()
            .filter(|machine| seen.exists(&machine.name))
        {
            let Some(entry) = record.machines.get(&machine.name) else {
                continue;
            };
            let paths = changed(
                &entry.built_with,
                &machine_settings(&blueprint.spec, machine),
            );
            if !paths.is_empty() {
                self.note(format!(
                    "{} keeps the {} that it was made with; only new machines get the change",
                    machine.name,
                    paths.join(" and ")
                ));
            }
        }
    }
}

/// With `cni` networking, nodes become Ready only once the operator has installed a plug-in. A spec
/// that lists charts or manifests is taken to have it among them.
fn awaits_own_network(spec: &kedger_spec::Spec, symptom: &Symptom) -> bool {
    spec.networking == kedger_spec::Networking::Cni
        && spec.charts.is_empty()
        && spec.manifests.is_empty()
        && symptom.sign == Sign::NoPodNetwork
}

impl<'a> Up<'a> {
    /// The outline of an update. Each step starts as soon as the steps that it names have ended.
    fn declare(
        &'a self,
        inventory: &'a dyn Inventory,
        phase: Phase,
    ) -> Result<(Graph<'a>, Option<Handle<bool>>), Failure> {
        let mut graph = Graph::new();
        let infrastructure = inventory.converge(&mut graph, &self.recipe.blueprint, self)?;
        let api = self.remember_api(&mut graph, &infrastructure);
        if phase == Phase::Infrastructure {
            return Ok((graph, None));
        }
        self.await_resources(&mut graph, &infrastructure);
        let (set_up, bastions) = self.set_up_machines(&mut graph, &infrastructure)?;
        let kube = self.await_api(&mut graph, api.clone())?;
        let mut rest = self.install_addons(&mut graph, &kube, &api);
        rest.extend(self.admit_nodes(&mut graph, &kube, set_up)?);
        rest.extend(self.retire_nodes(&mut graph, &kube, &infrastructure.paths));
        rest.extend(infrastructure.paths.into_iter().chain(bastions));
        let works = self.verify(&mut graph, kube, rest);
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
            self.ledger
                .store(|record| record.api = Some(api.clone()))
                .await?;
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
            cluster,
            blueprint,
            releases,
            ..
        } = self.recipe;
        let mut slot = self.examiner.lock().await;
        let examiner = slot.insert(Examiner::new(blueprint, releases, kube)?);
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
