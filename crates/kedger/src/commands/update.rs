//! `kedger update cluster`

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{Error, Kedger, Outcome, Phase};
use kedger_engine::Failure;

use super::export::merge;
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{
    Format, describe_cost, describe_outdated, describe_plan, describe_quotas, plan_document,
};

pub const DEFAULT_TIMEOUT: &str = "20m";
/// As Terraform's `-detailed-exitcode` has it.
const DRIFTED: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Update {
    /// Show what differs from the stored cluster; with --yes, mend it and wait until it works
    Cluster(UpdateCluster),
}

#[derive(clap::Args)]
pub struct UpdateCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    pub cluster: Option<String>,
    /// Carry the plan out
    #[arg(short, long, switch(false))]
    pub yes: bool,
    /// Also give kubectl an administrator's credential, for 18h or this long
    #[arg(long, value_name = "DURATION", value_optional("18h"), value_parser = arguments::duration)]
    pub admin: Option<Duration>,
    /// Point kubectl at the cluster
    #[arg(long, switch(true))]
    pub create_kube_config: bool,
    /// How far to go: infrastructure, or cluster
    #[arg(long, default_value = "cluster", value_parser = phase)]
    pub phase: Phase,
    /// How long the whole update may take
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = arguments::duration)]
    pub timeout: Duration,
    /// End a preview with status 2 if there is something to change
    #[arg(long, switch(false))]
    pub detailed_exitcode: bool,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    /// Who builds the cluster: kedger itself, or Terraform from a configuration that this writes
    #[arg(long, default_value = "direct")]
    pub target: Target,
    /// The folder for that configuration [else: out/terraform]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Target {
    Direct,
    Terraform,
}

fn phase(text: &str) -> Result<Phase, &'static str> {
    match text {
        "infrastructure" => Ok(Phase::Infrastructure),
        "cluster" | "" => Ok(Phase::Cluster),
        _ => Err("the phases are infrastructure and cluster"),
    }
}

impl UpdateCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let kedger = context.kedger()?;
        if self.target == Target::Terraform {
            let out = self.out.unwrap_or("out/terraform".into());
            return super::terraform::write(context, &kedger, &name, &out).await;
        }
        if self.out.is_some() {
            return Err(Failure::permanent("--out needs --target terraform").into());
        }
        self.run_on(context, &kedger, &name).await
    }

    pub async fn run_on(self, context: &Context, kedger: &Kedger, name: &str) -> Result<(), Error> {
        let again = context.suggest(
            "update cluster",
            name,
            if self.admin.is_some() {
                "--yes --admin"
            } else {
                "--yes"
            },
        );
        let update = kedger_cluster::Update {
            apply: self.yes,
            phase: self.phase,
            timeout: self.timeout,
        };
        let outcome = kedger.update(name, update).await;
        let exporting = self.yes && (self.create_kube_config || self.admin.is_some());
        let outcome = if self.yes {
            context.resumable(outcome, &again)?
        } else {
            outcome?
        };
        if exporting {
            merge(context, kedger, name, self.admin, None).await?;
        }
        let Outcome { plan, cost, .. } = &outcome;
        let mut document = plan_document(name, plan, self.yes);
        if let Some(cost) = cost {
            document["monthlyCost"] = serde_json::json!(cost);
        }
        if !outcome.quotas.is_empty() {
            document["quotas"] = serde_json::json!(outcome.quotas);
        }
        if !outcome.outdated.is_empty() {
            document["needsReplacing"] = serde_json::json!(outcome.outdated);
        }
        self.output
            .print(&document, || self.describe(name, &outcome))?;
        if !self.yes && !plan.changes.is_empty() {
            context.console.say(format!(
                "\nThis was a preview. To carry it out, run\n  {again}"
            ));
            if self.detailed_exitcode {
                context.status.set(DRIFTED);
            }
        }
        Ok(())
    }

    fn describe(&self, name: &str, outcome: &Outcome) -> String {
        let plan = if self.yes && !outcome.plan.changes.is_empty() {
            String::new()
        } else {
            describe_plan(name, &outcome.plan) + &describe_quotas(&outcome.quotas)
        };
        let cost = outcome.cost.as_ref().map(describe_cost).unwrap_or_default();
        let verdict = match (self.yes, self.phase) {
            (false, _) => String::new(),
            (true, Phase::Infrastructure) => format!("The cloud resources of {name} exist.\n"),
            (true, Phase::Cluster) if outcome.works => format!("Your cluster {name} is ready\n"),
            (true, Phase::Cluster) => format!(
                "The nodes of {name} have joined, and are not Ready until you install a pod network.\nThen run `kedger validate cluster --name {name} --wait 10m`.\n"
            ),
        };
        plan + &describe_outdated(&outcome.outdated) + &cost + &verdict
    }
}
