//! Putting files on a machine and having its set-up bring them into effect. The machine does that
//! work itself, so it goes on if kedger is cut off.

mod courier;
mod pulls;

use std::collections::BTreeSet;

use kedger_cloud::{Machine, MachinePlan};
use kedger_distro::setup;
use kedger_engine::{Failure, Progress};
use kedger_node::{Aspect, File, Outfit};
use kedger_plan::Due;
use kedger_plan::state::Transition;

pub(crate) use self::courier::Courier;
pub(super) use self::courier::with_own_attempt;
pub(super) use self::pulls::Brought;
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::observe::Snapshot;
use crate::recipe::Recipe;

#[derive(Clone, Copy)]
pub(crate) struct Installer<'a> {
    pub recipe: &'a Recipe,
    pub ledger: &'a Ledger,
    fleet: &'a Fleet<'a>,
    courier: &'a Courier,
}

impl<'a> Installer<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, courier: &'a Courier) -> Self {
        Self {
            recipe: &snapshot.recipe,
            ledger: snapshot.ledger,
            fleet: &snapshot.fleet,
            courier,
        }
    }

    /// Has a machine download its new programs, and restarts nothing.
    pub async fn download(
        &self,
        due: &Due,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (plan, ledger) = (&due.plan, self.ledger);
        let files = self.outfit(plan)?.for_downloading();
        let files = files.map_err(Failure::permanent)?;
        (ledger.store_machine(&plan.name, |entry| entry.doubt(&due.aspects))).await?;
        self.run(plan, machine, &files, progress).await
    }

    /// Gives a machine what it lacks, and restarts what depends on that.
    pub async fn update(
        &self,
        due: &Due,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (plan, outfit) = (&due.plan, self.outfit(&due.plan)?);
        let mut aspects: BTreeSet<_> = Aspect::with_dependants(&due.aspects);
        aspects.insert(Aspect::Setup);
        let files = outfit.for_changing(&aspects).map_err(Failure::permanent)?;
        let beginning = self.ledger.store_machine(&plan.name, |entry| {
            entry.doubt(&aspects);
            if !aspects.iter().all(|aspect| aspect.is_quiet()) {
                entry.advance(Transition::BeginRestart);
            }
        });
        beginning.await?;
        self.run(plan, machine, &files, progress).await?;
        let mut prints = outfit.prints();
        prints.retain(|aspect, _| aspects.contains(aspect));
        let api = self.ledger.read(|record| record.api.clone());
        let ending = self.ledger.store_machine(&plan.name, |entry| {
            if let Some(api) = api.filter(|_| aspects.contains(&Aspect::Api)) {
                entry.api_addresses = entry.addresses_for(&api);
            }
            entry.prints.extend(prints);
            entry.advance(Transition::FinishRestart);
            if aspects.contains(&Aspect::Programs) {
                entry.kubernetes = Some(self.recipe.cluster.spec.kubernetes_version.clone());
            }
            if aspects.contains(&outfit.renewal()) {
                entry.certificates_expire = outfit.expires();
            }
        });
        ending.await
    }

    /// Installs the files, and runs the stages that they name to their end.
    pub async fn run(
        &self,
        plan: &MachinePlan,
        machine: &Machine,
        files: &[File],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let shell = self.fleet.reach(&plan.name, machine, progress).await?;
        setup::install(&shell, files).await?;
        self.see_through(plan, machine, progress).await
    }

    pub fn outfit(&self, plan: &MachinePlan) -> Result<Outfit, Failure> {
        let api = self.ledger.read(|record| record.api.clone());
        (self.recipe).outfit(plan, &self.ledger.machine(&plan.name), api.as_ref())
    }
}
