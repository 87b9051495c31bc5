//! What the commands that show a plan share.

use kedger_cluster::{Error, Phase};
use kedger_engine::Failure;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{PlanFormat, Review, describe_cost};

/// As Terraform's `-detailed-exitcode` has it.
const HAS_CHANGES: u8 = 2;

#[derive(clap::Args)]
pub struct ReviewFlags {
    /// End a preview with status 2 if there is something to change
    #[arg(long, switch(false))]
    pub detailed_exitcode: bool,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: PlanFormat,
    /// Accept access lists that shut this computer out
    #[arg(long, switch(false))]
    pub allow_lockout: bool,
}

impl ReviewFlags {
    /// Refuses stored access lists that would lock this computer out, if the command `needs_access`
    /// afterwards. Otherwise it warns.
    pub async fn check_access(
        &self,
        context: &Context,
        name: &str,
        needs_access: bool,
    ) -> Result<(), Error> {
        if self.allow_lockout {
            return Ok(());
        }
        match context.kedger()?.lockout(name).await? {
            Some(failure) if needs_access => return Err(failure.into()),
            Some(failure) => context.console.say(format!("warning: {failure}")),
            None => {}
        }
        Ok(())
    }

    /// Says how to go on after a preview, and sets the exit status.
    pub fn end_preview(
        &self,
        context: &Context,
        review: &Review,
        has_changes: bool,
        next: &str,
    ) -> Result<(), Error> {
        let is_known = review.outcome.plan.unknown.is_empty();
        if has_changes || !is_known {
            context
                .console
                .say(format!("\nThis was a preview. To carry it out, {next}"));
        }
        if self.detailed_exitcode && has_changes {
            context.status.set(HAS_CHANGES);
        } else if self.detailed_exitcode && !is_known {
            let message = format!(
                "kedger cannot tell whether {} has changes, since its API does not answer",
                review.cluster
            );
            let help = "check that spec.kubernetesApiAccess admits this computer; `kedger diagnose cluster` finds other causes";
            return Err(Failure::permanent(message)
                .with_code("plan-unknown")
                .help(help)
                .into());
        }
        Ok(())
    }
}

/// What is printed once a plan has been carried out.
pub fn describe_result(review: &Review, phase: Phase) -> String {
    let (name, outcome) = (review.cluster, review.outcome);
    let rest =
        match review.outcome.plan.is_empty() && !review.has_actions() && review.fields.is_empty() {
            true => review.to_text(),
            false => {
                review.describe_outdated()
                    + &String::from_iter(outcome.cost.iter().map(|it| describe_cost(it) + "\n"))
            }
        };
    rest + &match phase {
        Phase::Infrastructure => format!("The cloud resources of {name} exist.\n"),
        Phase::Cluster if outcome.works => format!("Your cluster {name} is ready\n"),
        Phase::Cluster => format!(
            "The nodes of {name} have joined, and are not Ready until you install a pod network.\nThen run `kedger validate cluster --name {name} --wait 10m`.\n"
        ),
    }
}
