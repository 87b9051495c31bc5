//! `kedger update cluster`

use std::path::{Path, PathBuf};
use std::time::Duration;

use kedger_cluster::{Error, Outcome, Phase, Selection};
use kedger_engine::Failure;
use kedger_spec::Role;

use super::export::Login;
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
    /// Show what differs from the stored cluster; with --yes, apply the changes and wait until it works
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
    #[command(flatten)]
    pub login: Login,
    /// Change only these instance groups, and what belongs to none
    #[arg(long, aliases = ["ig", "instance-groups"], value_name = "GROUP", value_delimiter = ',', value_parser = arguments::selector)]
    pub instance_group: Vec<String>,
    /// Change only groups of these roles: control-plane, node, bastion
    #[arg(long, aliases = ["role", "roles", "instance-group-role"], value_name = "ROLE", value_delimiter = ',', value_parser = arguments::role_among)]
    pub instance_group_roles: Vec<Role>,
    /// First store this key, as `create sshpublickey` does
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    pub ssh_public_key: Option<PathBuf>,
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
    /// Afterwards, show the steps on the critical path and their durations
    #[arg(long, switch(false))]
    pub timings: bool,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    /// Who builds the cluster: kedger itself, or Terraform from a configuration that this writes
    #[arg(long, default_value = "direct")]
    pub target: Target,
    /// The folder for that configuration [else: out/terraform]
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Target {
    Direct,
    Terraform,
}

impl Target {
    pub fn check(self, out: Option<&Path>) -> Result<(), Failure> {
        match (self, out) {
            (Self::Direct, Some(_)) => Err(Failure::permanent("--out needs --target terraform")),
            _ => Ok(()),
        }
    }
}

fn phase(text: &str) -> Result<Phase, &'static str> {
    match text.to_lowercase().as_str() {
        "infrastructure" => Ok(Phase::Infrastructure),
        "cluster" | "" => Ok(Phase::Cluster),
        "network" | "security" | "iam" => Err(
            "that is a phase of kOps' internal tasks; infrastructure stops when the cloud's resources exist",
        ),
        _ => Err("the phases are infrastructure and cluster"),
    }
}

impl UpdateCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        self.login.check(&[])?;
        self.target.check(self.out.as_deref())?;
        if let Some(file) = &self.ssh_public_key {
            super::ssh_keys::add(context, &name, file).await?;
        }
        self.run_on(context, &name).await
    }

    /// The flags that apply this same update.
    fn flags(&self) -> String {
        let groups = self
            .instance_group
            .iter()
            .flat_map(|it| shlex::try_quote(it));
        let groups = groups.map(|group| format!(" --instance-group {group}"));
        let roles = self.instance_group_roles.iter();
        let roles = roles.map(|role| format!(" --instance-group-roles {role}"));
        let mut flags = "--yes".to_owned();
        flags.extend(groups.chain(roles));
        if self.phase == Phase::Infrastructure {
            flags += " --phase infrastructure";
        }
        if !self.create_kube_config {
            flags += " --create-kube-config=false";
        }
        flags + &self.login.flags()
    }

    pub async fn run_on(self, context: &Context, name: &str) -> Result<(), Error> {
        let kedger = context.kedger()?;
        if self.target == Target::Terraform {
            let out = self.out.unwrap_or("out/terraform".into());
            return super::terraform::write(context, &kedger, name, &out).await;
        }
        let again = context.suggest("update cluster", name, &self.flags());
        let selection = Selection {
            groups: self.instance_group.clone(),
            roles: self.instance_group_roles.clone(),
            ..Selection::default()
        };
        let update = kedger_cluster::Update {
            apply: self.yes,
            phase: self.phase,
            timeout: self.timeout,
        };
        let outcome = kedger.update_groups(name, update, &selection).await;
        if self.timings {
            context.console.timings();
        }
        let exporting = self.yes && (self.create_kube_config || self.login.is_given());
        let outcome = if self.yes {
            context.resumable(outcome, &again)?
        } else {
            outcome?
        };
        if exporting {
            self.login.merge(context, name, None).await?;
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
