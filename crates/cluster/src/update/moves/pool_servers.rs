//! Changing autoscaled machines in place. No record says what one has, so its Node does.

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};
use kedger_node::{Aspect, File, Outfit};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_remote::kubernetes::KubeError;
use serde_json::json;

use crate::error::from_kube;
use crate::pools::{NODE_DEFAULTS, Standing};
use crate::update::Up;
use crate::update::campaign::Campaign;
use crate::update::observe::Seen;
use crate::{Error, drain, health};

impl Campaign<'_> {
    /// The autoscaled machines that stay, and were made with older node defaults.
    pub(in crate::update) fn pool_servers_lacking_defaults(&self, seen: &Seen) -> Vec<MachinePlan> {
        let (label, revision) = NODE_DEFAULTS;
        let lacks = |node: &Node| node.labels().get(label).is_none_or(|has| has != revision);
        let servers = self.pool_servers(seen).into_iter();
        // The files of a stale one would also bring it the settings that wait for a roll.
        let current = servers.filter(|(_, standing)| *standing == Standing::Current);
        current
            .map(|(plan, _)| plan)
            .filter(|plan| !self.cluster.held.contains(&plan.group))
            .filter(|plan| seen.is_running(&plan.name) && !seen.is_silent(&plan.name))
            .filter(|plan| seen.node(&plan.name).is_some_and(lacks))
            .collect()
    }

    /// Restarts their kubelets one at a time. Pods run on.
    pub(super) async fn give_pool_servers_defaults(&self) -> Result<(), Error> {
        let view = self.glance().await?;
        let up = &view.up();
        for plan in &self.pool_servers_lacking_defaults(&view.seen) {
            let work = |plan, progress| up.give_defaults(plan, progress);
            self.each((Action::Update, "machine"), [plan], work).await?;
        }
        Ok(())
    }
}

impl Up<'_> {
    async fn give_defaults(&self, plan: &MachinePlan, progress: Progress) -> Result<(), Failure> {
        let files = self
            .pool_server_outfit(plan)?
            .for_changing(&[Aspect::Agent].into());
        let (kube, files) = (self.kube()?, files.map_err(Failure::permanent)?);
        let ready = drain::ready_pods(&kube, &plan.name).await?;
        if !self.run_on_pool_server(plan, &files, &progress).await? {
            return Ok(());
        }
        drain::await_ready(&kube, &plan.name, &ready, &progress).await?;
        let (label, revision) = NODE_DEFAULTS;
        let patch = Patch::Merge(json!({ "metadata": { "labels": { label: revision } } }));
        let nodes = Api::<Node>::all(kube.client());
        match (nodes
            .patch(&plan.name, &PatchParams::default(), &patch)
            .await)
            .map_err(KubeError::from)
        {
            Err(error) if !error.is_not_found() => Err(from_kube(error)),
            _ => Ok(()),
        }
    }

    /// Installs the files and runs the stages that they name. It says whether the machine still
    /// exists, since the autoscaler may remove it at any time.
    pub(super) async fn run_on_pool_server(
        &self,
        plan: &MachinePlan,
        files: &[File],
        progress: &Progress,
    ) -> Result<bool, Failure> {
        let machine = self.machine(&plan.name)?;
        let running = async {
            self.shell(&plan.name, progress).await?;
            // One that has only just joined is still in its last stages.
            self.see_through(plan, machine, progress).await?;
            self.run_again(plan, machine, files, progress).await
        };
        let Err(failure) = running.await else {
            self.fleet.leave_unless_bastion(plan);
            return Ok(true);
        };
        let machines = self.fleet.sightings().await?;
        match machines.iter().any(|seen| seen.name == plan.name) {
            true => Err(failure),
            false => Ok(false),
        }
    }

    /// What the machine's group would give it now, for the architecture that it has.
    pub(super) fn pool_server_outfit(&self, plan: &MachinePlan) -> Result<Outfit, Failure> {
        let (recipe, cluster) = (self.recipe, &self.recipe.cluster);
        let (id, api) = self.ledger.read(|it| (it.id.clone(), cluster.api(it)));
        let pool = cluster.pool(&id, cluster.group(plan)?, &plan.zone)?;
        let arch = self.seen.node(&plan.name).and_then(health::architecture);
        recipe.with_pool_node(&id, &pool, api?.internal, arch, |node, surroundings| {
            cluster.distribution.outfit(node, surroundings, None)
        })
    }
}
