//! Alternates between listing and deleting. Only an empty list proves that everything is gone.

use kedger_cloud::{Cloud, Inventory, Kept};
use kedger_engine::{AfterFailure, Change, Failure, Graph};
use tokio::time::Instant;

use super::{Delete, Deletion, protected};
use crate::{Error, Kedger};

/// How many times new resources may appear in the inventory after the earlier ones were deleted.
const ROUNDS: usize = 5;

impl Kedger {
    pub(super) async fn clear(
        &self,
        name: &str,
        cloud: &dyn Cloud,
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let mut deletion = Deletion::default();
        let outcome = self.rounds(name, cloud, delete, &mut deletion).await;
        // Report the kept resources now: the next run may not find them, if what referred to them is gone.
        for kept in deletion.kept.iter().filter(|_| outcome.is_err()) {
            self.note(describe(kept));
        }
        outcome.map(|()| deletion)
    }

    async fn rounds(
        &self,
        name: &str,
        cloud: &dyn Cloud,
        delete: Delete,
        deletion: &mut Deletion,
    ) -> Result<(), Error> {
        let deadline = crate::deadline(delete.timeout);
        let mut inventory = self.deletion_inventory(cloud).await?;
        if let Some(how) = inventory.protection() {
            return Err(protected(name).help(format!("the protection is set in the cloud; an update with spec.deletionProtection set to false lifts it, or {how}")).into());
        }
        let mut failed = None;
        for round in 0.. {
            let mut graph = Graph::new();
            inventory.clear(&mut graph, delete.delete_options);
            let changes = graph.plan().changes;
            let has_new_resources = deletion.add(&changes, inventory.kept(delete.delete_options));
            let Some(last) = changes.last().filter(|_| delete.apply) else {
                break;
            };
            // A failed deletion is retried only if there are new resources, since one that a
            // controller has made after the last listing may be what blocked it.
            if let Some(error) = failed.filter(|_| !has_new_resources || round == ROUNDS) {
                return Err(error);
            }
            if round == ROUNDS {
                let failure =
                    Failure::permanent(format!("{} is back each time it is deleted", last.name));
                return Err(failure
                    .help("stop whatever makes it, and delete again")
                    .into());
            }
            failed = match self.run(graph, deadline, AfterFailure::Continue).await {
                Err(error @ Error::Failed(_)) if Instant::now() < deadline => Some(error),
                outcome => outcome.map(|()| None)?,
            };
            inventory = match self.deletion_inventory(cloud).await {
                Ok(inventory) => inventory,
                Err(error @ Error::Failed(_)) => return Err(failed.unwrap_or(error)),
                Err(error) => return Err(error),
            };
        }
        Ok(())
    }

    /// Safe to cancel although it writes to the provider state, since each note is stored atomically.
    async fn deletion_inventory(&self, cloud: &dyn Cloud) -> Result<Box<dyn Inventory>, Error> {
        self.unless_interrupted(async { Ok(cloud.deletion_inventory().await?) })
            .await
    }
}

fn describe(kept: &Kept) -> String {
    let cost = kept.monthly.as_ref().map(|(currency, cents)| {
        format!(", at {}.{:02} {currency} a month", cents / 100, cents % 100)
    });
    format!(
        "{} {} is kept{}: {}",
        kept.kind,
        kept.name,
        cost.unwrap_or_default(),
        kept.reason
    )
}

impl Deletion {
    /// Adds a round, and returns whether it deletes anything that no earlier one did. What an earlier
    /// round kept stays listed: the resource that referred to it may have been deleted since.
    fn add(&mut self, changes: &[Change], kept: Vec<Kept>) -> bool {
        let known = self.plan.changes.len();
        let news = changes
            .iter()
            .filter(|one| !self.plan.changes.contains(one));
        let news: Vec<_> = news.cloned().collect();
        self.plan.changes.extend(news);
        self.kept.retain(|old| {
            let is_old = |kind, name: &str| old.kind == kind && old.name == name;
            !kept.iter().any(|new| is_old(new.kind, &new.name))
                && !changes
                    .iter()
                    .any(|new| is_old(new.name.kind, &new.name.name))
        });
        self.kept.extend(kept);
        self.plan.changes.len() > known
    }
}
