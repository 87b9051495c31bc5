//! The order in which running machines get new files and programs.

use std::collections::BTreeSet;

use kedger_engine::Action;
use kedger_node::Aspect;
use kedger_spec::Role;

use super::Tolerance;
use super::vacate::Purpose;
use crate::diagnosis::AT_ONCE;
use crate::record::Record;
use crate::update::Up;
use crate::update::campaign::Campaign;
use crate::update::pending::{Due, all_due};
use crate::{Error, drain};

impl Campaign<'_> {
    /// Gives every machine what it lacks: control planes one at a time, then the workers.
    pub(in crate::update) async fn refresh_all(&self) -> Result<(), Error> {
        let view = self.glance().await?;
        let up = view.up();
        let (quiet, rest): (Vec<_>, Vec<_>) = up.all_due()?.into_iter().partition(Due::is_quiet);
        for batch in quiet.chunks(AT_ONCE) {
            let work = |due, progress| up.renew_quietly(due, progress);
            self.each((Action::Update, "machine"), batch, work).await?;
        }
        if rest.is_empty() {
            return Ok(());
        }
        let tolerance = up.tolerance(&[]).await?;
        self.refresh_control_planes(&up, rest, &tolerance).await?;
        self.disarm().await?;

        let due = up.all_due()?;
        for group in &self.cluster.spec.groups {
            let own = due.iter().filter(|due| due.plan.group == group.name);
            let own: Vec<_> = own.filter(|due| !due.aspects.is_empty()).cloned().collect();
            let at_once = group
                .rolling_update
                .limits(group.min_size)
                .unavailable
                .max(1);
            for batch in canary_first(&own, at_once as usize) {
                self.refresh(&up, batch, &tolerance).await?;
            }
        }
        self.restart_pods(&up, &due, &tolerance).await
    }

    /// Until the last of them is done, any control plane may sign with an old authority or tell
    /// pods of too few. So what depends on that waits, and is then due on every machine.
    async fn refresh_control_planes(
        &self,
        up: &Up<'_>,
        mut due: Vec<Due>,
        tolerance: &Tolerance,
    ) -> Result<(), Error> {
        let credentials = due
            .iter()
            .any(|due| due.aspects.contains(&Aspect::Credential));
        let primary = self.cluster.keys.kubernetes.primary_id();
        let pods = due.iter().any(|due| due.pods).then_some(primary);
        due.retain(|due| due.plan.role == Role::ControlPlane && due.restarts_api());
        if !due.is_empty() {
            self.ledger
                .store(|record| record.doubt(credentials, pods))
                .await?;
        }
        for mut due in due {
            due.aspects.remove(&Aspect::Credential);
            self.refresh(up, &[due], tolerance).await?;
        }
        Ok(())
    }

    async fn refresh(
        &self,
        up: &Up<'_>,
        batch: &[Due],
        tolerance: &Tolerance,
    ) -> Result<(), Error> {
        let plans = |wanted: fn(&Due) -> bool| -> Vec<_> {
            batch
                .iter()
                .filter(|due| wanted(due))
                .map(|due| &due.plan)
                .collect()
        };
        let changing = async {
            let lacking = batch
                .iter()
                .filter(|due| due.aspects.contains(&Aspect::Programs));
            let work = |due, progress| up.download(due, progress);
            self.each((Action::Wait, "downloads of"), lacking, work)
                .await?;
            self.vacate(up, &plans(Due::needs_drain), Purpose::Restart)
                .await?;
            self.stand_by(up, &plans(Due::restarts_api)).await?;
            let work = |due, progress| up.restart(due, progress);
            self.each((Action::Update, "machine"), batch, work).await?;
            let work = |due, progress| up.welcome_back(due, progress);
            self.each((Action::Wait, "return of"), batch, work).await
        };
        up.explained(changing.await).await?;
        self.gate(up, tolerance, &[]).await
    }

    /// Pods read the authorities once, so they must start again before a new one signs.
    async fn restart_pods(
        &self,
        up: &Up<'_>,
        due: &[Due],
        tolerance: &Tolerance,
    ) -> Result<(), Error> {
        if !due.iter().any(|due| due.pods) {
            return Ok(());
        }
        let (kube, authority) = (&up.kube()?, &self.cluster.keys.kubernetes);
        let old = &tokio::sync::SetOnce::<BTreeSet<String>>::new();
        let work = |_, progress| async move {
            drain::await_published(kube, &authority.bundle(), &progress).await?;
            _ = old.set(drain::pods_with_authority(kube).await?);
            Ok(())
        };
        let name = [self.cluster.spec.name.clone()];
        self.each((Action::Wait, "authorities in"), &name, work)
            .await?;
        for due in due.iter().filter(|due| due.pods) {
            let work = |due: &Due, progress| {
                let name = due.plan.name.clone();
                async move {
                    let eviction = drain::Eviction {
                        timeout: self.care.drain_timeout,
                        spares_homeless: false,
                        only: Some(old.wait().await),
                    };
                    drain::evict(kube, &name, eviction, &progress).await?;
                    let trusting = |record: &mut Record| {
                        record.machine(&name, |entry| entry.trusts = authority.trusted_ids());
                    };
                    self.ledger.store(trusting).await
                }
            };
            self.each_until(self.deadline, (Action::Update, "pods of"), [due], work)
                .await?;
            self.gate(up, tolerance, &[]).await?;
        }
        Ok(())
    }
}

impl Up<'_> {
    pub(super) fn all_due(&self) -> Result<Vec<Due>, Error> {
        let mut due = all_due(self.recipe, &self.ledger.read(Record::clone), self.seen)?;
        due.retain(|due| {
            self.tended
                .machines
                .iter()
                .any(|plan| plan.name == due.plan.name)
        });
        Ok(due)
    }
}

/// One alone, so that a change that breaks machines breaks only one, and then `at_once` at a time.
fn canary_first<T>(all: &[T], at_once: usize) -> impl Iterator<Item = &[T]> {
    let (first, rest) = all.split_at(all.len().min(1));
    first.chunks(1).chain(rest.chunks(at_once))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_machine_goes_first_and_none_is_left_out() {
        let batches = |all: &'static [u8]| canary_first(all, 2).collect::<Vec<_>>();
        assert_eq!(batches(&[1, 2, 3, 4]), [&[1][..], &[2, 3], &[4]]);
        assert!(batches(&[]).is_empty());
    }
}
