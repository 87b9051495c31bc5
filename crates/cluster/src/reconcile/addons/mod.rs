//! What a cluster gets once its API answers: kedger's own objects, upstream charts, and the
//! operator's charts and manifests. All are installed before any is waited for.

mod compare;
mod install;
mod kinds;
mod remove;
mod wanted;

use kedger_cloud::{Api, Cloud};
use kedger_engine::{AfterFailure, Done, Graph, Handle, Name, Progress, Work};
use kedger_plan::Depth;
use kedger_remote::kubernetes::Kube;
use kedger_spec::AUTOSCALER;
use ring::digest::{SHA256, digest};

use self::wanted::{Origin, Wanted};
use crate::desired::charts::Charts;
use crate::desired::config::ClusterConfig;
use crate::execute::Steps;
use crate::observe::Snapshot;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// The add-ons that a cluster should have, and how each compares with what it has.
pub(super) struct AddonSteps<'a> {
    kedger: &'a Kedger,
    config: &'a ClusterConfig,
    cloud: &'a dyn Cloud,
    state: &'a StateWriter,
    wanted: Vec<Wanted>,
    charts: Charts,
    installers: kinds::Installers,
}

impl<'a> AddonSteps<'a> {
    /// Does everything that bad input can make fail, so that it fails before anything is created.
    pub async fn prepare(
        steps: Steps<'a>,
        snapshot: &'a Snapshot<'a>,
        depth: Depth,
    ) -> Result<Self, Error> {
        let (kedger, config, state) = (steps.kedger, &snapshot.config, snapshot.state);
        let (spec, cloud, apply) = (
            &config.cluster.spec,
            snapshot.ssh_pool.cloud,
            steps.options.apply,
        );
        let mut addons = Self {
            kedger,
            config,
            cloud,
            state,
            wanted: Vec::new(),
            charts: kedger.charts(spec)?,
            installers: kinds::Installers::default(),
        };
        if depth < Depth::Installed {
            return Ok(addons);
        }
        let of_cloud = cloud.addons(spec)?;
        let looking = async {
            let mut wanted = wanted::list(kedger, (config, cloud, state), &of_cloud, apply).await?;
            compare::all(&mut wanted, &config.cluster, state, &snapshot.seen).await?;
            Ok(wanted)
        };
        addons.wanted = kedger.unless_interrupted(looking).await?;
        if apply {
            let deadline = steps.options.deadline;
            (kedger.run(addons.downloads(), deadline, AfterFailure::Stop)).await?;
        }
        Ok(addons)
    }

    /// A digest of the objects in the operator's manifests, which a URL or a file may change at any time.
    pub fn manifests_digest(&self) -> String {
        let own = self
            .wanted
            .iter()
            .filter(|it| it.origin == Origin::UsersManifest);
        let objects = serde_json::json!(Vec::from_iter(own.map(|it| &it.addon.objects)));
        hex::encode(digest(&SHA256, objects.to_string().as_bytes()))
    }

    /// The charts that are known to be needed. Any other is fetched if it turns out to be.
    fn downloads(&self) -> Graph<'_> {
        let mut graph = Graph::new();
        for wanted in self.wanted.iter().filter(|wanted| wanted.needs_chart) {
            let work =
                Work::new(
                    move |(), _| async move { wanted.archives(&self.charts).await.map(drop) },
                );
            graph.wait(Name::new("chart", &wanted.addon.name), (), work);
        }
        graph
    }

    /// Removals come first, since a new add-on may replace a removed one. The operator's charts are installed
    /// one after another, and so do the manifests; whatever needs something from the other list
    /// tries again until it is there.
    pub fn declare(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
        api: &Handle<Api>,
        resources: &[Done],
        credential: &[Done],
    ) -> Vec<Done> {
        let removed = self.remove_addons(graph, kube, api);
        let mut steps: Vec<(Origin, Done)> = Vec::new();
        for wanted in &self.wanted {
            let mut after: Vec<Done> = Vec::new();
            if wanted.origin != Origin::Distribution {
                after.extend(&removed);
            }
            // At startup the autoscaler looks up its machines' cloud resources, and ignores missing ones.
            if wanted.addon.name == AUTOSCALER {
                after.extend(resources);
            }
            // The cloud may be making or delivering the credential that these hold.
            if wanted.origin == Origin::Chosen
                && !credential.is_empty()
                && !wanted.addon.objects.is_empty()
            {
                after.extend(credential.iter().chain(resources));
            }
            if matches!(wanted.origin, Origin::UsersChart | Origin::UsersManifest) {
                let previous = steps.iter().rfind(|(origin, _)| *origin == wanted.origin);
                after.extend(previous.map(|(_, step)| *step));
            }
            let work = Work::new(move |(kube, api, _), progress: Progress| async move {
                self.install(wanted, &kube, &api, &progress).await
            });
            let name = Name::new("add-on", &wanted.addon.name);
            let step = graph.ensure(
                name,
                (kube.clone(), api.clone(), after),
                wanted.found.clone(),
                work,
            );
            steps.push((wanted.origin, step.done()));
        }
        steps
            .into_iter()
            .map(|(_, step)| step)
            .chain(removed)
            .collect()
    }
}

/// The first few of many things, for one line of a plan.
fn few(things: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 3;
    let things: Vec<_> = things.into_iter().map(|thing| thing.to_string()).collect();
    match things.split_at_checked(SHOWN) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => things.join(", "),
    }
}
