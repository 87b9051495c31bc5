//! `kedger rolling-update cluster`, `reconcile cluster` and `delete instance`

use std::sync::Arc;
use std::time::Duration;

use kedger_cluster::{Error, RollingUpdateOutcome, RollingUpdateRequest, Selection, Strategy};
use kedger_spec::Role;

use super::review::ReviewFlags;
use super::rolling_flags::RollingUpdateFlags;
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{PlanFormat, Review, print, table};

/// As in kOps.
const DECLINED: u8 = 3;

#[derive(clap::Subcommand)]
pub enum RollingUpdate {
    /// Show the machines that must be replaced; with --yes, update the cluster and replace them in turn
    Cluster(RollCluster),
}

#[derive(clap::Subcommand)]
pub enum Reconcile {
    /// Show all that differs from the stored cluster; with --yes, update it and replace what must be
    Cluster(ReconcileCluster),
}

#[derive(clap::Args)]
pub struct RollCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Carry it out
    #[arg(short, long, switch(false))]
    yes: bool,
    /// Also include machines that need no update
    #[arg(long, switch(false))]
    force: bool,
    /// Reboot the machines whose updates ask for it, and replace none
    #[arg(long, switch(false))]
    reboot: bool,
    /// Do without Kubernetes: no drains, and no checks between machines
    #[arg(long, switch(false))]
    cloudonly: bool,
    /// Ask before each machine
    #[arg(short, long, switch(false))]
    interactive: bool,
    /// Only these instance groups
    #[arg(long, aliases = ["ig", "instance-groups"], value_name = "GROUP", value_delimiter = ',', value_parser = arguments::selector)]
    instance_group: Vec<String>,
    /// Only groups of these roles: control-plane, node, bastion
    #[arg(long, aliases = ["role", "roles", "instance-group-role"], value_name = "ROLE", value_delimiter = ',', value_parser = arguments::role_among)]
    instance_group_roles: Vec<Role>,
    /// A pause after each bastion
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    bastion_interval: Duration,
    /// A pause after each control plane
    #[arg(long, alias = "master-interval", value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    control_plane_interval: Duration,
    /// A pause after each worker
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    node_interval: Duration,
    /// kOps needs a credential for this; kedger makes its own.
    #[arg(long, hide = true, value_optional("18h"), value_parser = arguments::duration)]
    admin: Option<Duration>,
    #[command(flatten)]
    review: ReviewFlags,
    #[command(flatten)]
    rolling: RollingUpdateFlags,
}

#[derive(clap::Args)]
pub struct ReconcileCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Carry it out
    #[arg(short, long, switch(false))]
    yes: bool,
    #[command(flatten)]
    review: ReviewFlags,
    #[command(flatten)]
    rolling: RollingUpdateFlags,
}

#[derive(clap::Args)]
pub struct DeleteInstance {
    /// The machine's name, or its ID in the cloud
    #[arg(value_name = "INSTANCE")]
    instance: String,
    /// Replace it
    #[arg(short, long, switch(false))]
    yes: bool,
    /// Do without Kubernetes: no drain
    #[arg(long, switch(false))]
    cloudonly: bool,
    /// Make a worker's replacement first
    #[arg(long, switch(true))]
    surge: bool,
    #[command(flatten)]
    rolling: RollingUpdateFlags,
}

impl RollCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let console = context.console.clone();
        let ask = Arc::new(move |machine: &str| console.agrees(&format!("Go on with {machine}?")));
        let roll = RollingUpdateRequest {
            strategy: if self.reboot {
                Strategy::Reboot
            } else {
                Strategy::Replace
            },
            selection: Selection {
                groups: self.instance_group,
                roles: self.instance_group_roles,
                machines: Vec::new(),
                force: self.force,
            },
            rolling: self.rolling.rolling(self.cloudonly),
            intervals: kedger_cluster::Intervals {
                bastion: self.bastion_interval,
                control_plane: self.control_plane_interval,
                node: self.node_interval,
            },
            confirmation: self.interactive.then_some(ask as _),
            ..RollingUpdateRequest::of_stale(self.yes)
        };
        carry_out(context, &name, roll, Some(&self.review)).await
    }
}

impl ReconcileCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let roll = RollingUpdateRequest {
            rolling: self.rolling.rolling(false),
            ..RollingUpdateRequest::of_stale(self.yes)
        };
        carry_out(context, &name, roll, Some(&self.review)).await?;
        match self.yes {
            true => super::export::renew(context, &name).await,
            false => Ok(()),
        }
    }
}

impl DeleteInstance {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let roll = RollingUpdateRequest {
            selection: Selection {
                machines: vec![self.instance],
                force: true,
                ..Selection::default()
            },
            surge: self.surge,
            rolling: self.rolling.rolling(self.cloudonly),
            ..RollingUpdateRequest::of_stale(self.yes)
        };
        carry_out(context, &context.named_cluster(None)?, roll, None).await
    }
}

/// A command without `flags` applies no waiting edit.
async fn carry_out(
    context: &Context,
    name: &str,
    roll: RollingUpdateRequest,
    flags: Option<&ReviewFlags>,
) -> Result<(), Error> {
    let (kedger, apply, strategy) = (context.kedger()?, roll.apply, roll.strategy);
    let mut fields = Vec::new();
    if let Some(flags) = flags {
        flags.check_access(context, name, apply).await?;
        fields = kedger.waiting_edits(name).await?;
    }
    let outcome = kedger.roll(name, roll).await;
    let mut rolled = match apply {
        true => context.resumable(outcome, "the same command again")?,
        false => outcome?,
    };
    if strategy == Strategy::Replace {
        rolled.update.outdated = std::mem::take(&mut rolled.replaced);
    }
    let review = Review {
        fields: &fields,
        replaces: strategy == Strategy::Replace,
        ..Review::of(name, &rolled.update, context.is_verbose())
    };
    match flags.map_or(PlanFormat::Table, |flags| flags.output) {
        PlanFormat::Table => print(&describe(&review, &rolled, apply, strategy))?,
        format => review.print(format, apply.then(String::new))?,
    }
    if rolled.has_moved {
        super::export::renew(context, name).await?;
    }
    let has_changes = !rolled.machines.is_empty() || !rolled.update.plan.changes.is_empty();
    match flags {
        _ if rolled.declined => context.status.set(DECLINED),
        Some(flags) if !apply => flags.end_preview(context, &review, has_changes, "add --yes.")?,
        None if !apply => {
            (context.console).say("\nThis was a preview. To carry it out, add --yes.")
        }
        _ => {}
    }
    Ok(())
}

fn describe(
    review: &Review,
    rolled: &RollingUpdateOutcome,
    applied: bool,
    strategy: Strategy,
) -> String {
    let name = review.cluster;
    let rows = rolled.groups.iter().map(|group| {
        let status = if group.need_update > 0 {
            "NeedsUpdate"
        } else {
            "Ready"
        };
        [
            group.name.clone(),
            status.to_owned(),
            group.need_update.to_string(),
            group.ready.to_string(),
            group.min.to_string(),
            group.min.to_string(),
            group.max.to_string(),
            group.nodes.to_string(),
        ]
    });
    let headings = [
        "NAME",
        "STATUS",
        "NEEDUPDATE",
        "READY",
        "MIN",
        "TARGET",
        "MAX",
        "NODES",
    ];
    let mut text = table(headings, rows) + "\n";
    if !applied
        && (review.has_actions() || !rolled.update.plan.is_empty() || !review.fields.is_empty())
    {
        text += &(review.to_text() + "\n");
    }
    let verb = if strategy == Strategy::Reboot {
        "reboot"
    } else {
        "replace"
    };
    text += &match (applied, rolled.machines.is_empty()) {
        (_, true) => "No rolling-update required.\n".to_owned(),
        (false, false) => format!("To {verb}: {}\n", rolled.machines.join(", ")),
        (true, false) if rolled.declined => {
            "The rolling update was stopped; the same command continues it.\n".to_owned()
        }
        (true, false) => "Rolling update completed.\n".to_owned(),
    };
    if applied && rolled.update.works {
        text += &format!("Your cluster {name} is ready\n");
    }
    text
}
