//! `kedger update cluster`

use std::path::{Path, PathBuf};
use std::time::Duration;

use kedger_cluster::{Error, Phase, Selection};
use kedger_engine::Failure;
use kedger_spec::Role;

use super::export::Login;
use super::review::{ReviewFlags, describe_result};
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::Review;

pub const DEFAULT_TIMEOUT: &str = "20m";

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
    #[command(flatten)]
    pub review: ReviewFlags,
    /// Afterwards, show the steps on the critical path and their durations
    #[arg(long, switch(false))]
    pub timings: bool,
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

pub fn phase(text: &str) -> Result<Phase, &'static str> {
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
        let needs_access = self.yes && self.phase == Phase::Cluster;
        self.review
            .check_access(context, name, needs_access)
            .await?;
        let mut fields = kedger.waiting_edits(name).await?;
        if !selection.groups.is_empty() || !selection.roles.is_empty() {
            let mut held = kedger.groups(name).await?;
            held.retain(|group| !selection.has(group));
            fields.retain(|it| {
                it.kind != "InstanceGroup" || held.iter().all(|group| group.name != it.name)
            });
        }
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
            self.login.merge_unless_current(context, name).await?;
        }
        let review = Review {
            fields: &fields,
            ..Review::of(name, &outcome, context.is_verbose())
        };
        let result = self.yes.then(|| describe_result(&review, self.phase));
        review.print(self.review.output, result)?;
        match self.yes {
            true => Ok(()),
            false if outcome.plan.is_empty() && review.has_actions() => {
                let roll = context.suggest("rolling-update cluster", name, "--yes");
                self.review
                    .end_preview(context, &review, true, &format!("run\n  {roll}"))
            }
            false => self.review.end_preview(
                context,
                &review,
                review.has_actions(),
                &format!("run\n  {again}"),
            ),
        }
    }
}
