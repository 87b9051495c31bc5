//! Giving etcd its free space back, one member at a time.

use kedger_cloud::MachinePlan;
use kedger_distro::etcd::{Database, Maintenance};
use kedger_engine::{Action, Failure, Progress};

use crate::Error;
use crate::update::Up;
use crate::update::campaign::Campaign;

impl Campaign<'_> {
    /// Does it to each etcd cluster that needed it when the operation began.
    pub(in crate::update) async fn defragment(&self) -> Result<(), Error> {
        let due = self.notes().to_defragment.clone();
        if due.is_empty() {
            return Ok(());
        }
        let view = self.glance().await?;
        let up = &view.up();
        for database in &due {
            let work = |_, progress| up.defragment(database, progress);
            self.each((Action::Update, "etcd"), [&database.cluster], work)
                .await?;
        }
        Ok(())
    }

    /// An etcd that was full fills up again at once if its data does not fit. A larger quota takes
    /// effect only when its members have restarted, so the alarm is cleared once more after that.
    pub(in crate::update) async fn disarm(&self) -> Result<(), Error> {
        self.notes()
            .to_defragment
            .retain(|database| database.is_full);
        self.defragment().await
    }
}

impl Up<'_> {
    async fn defragment(&self, database: &Database, progress: Progress) -> Result<(), Failure> {
        let (etcd, name) = (self.recipe.cluster.distribution.etcd(), &database.cluster);
        let via = self.healthy_peer(None).await?;
        // API servers compact by themselves, unless they cannot write.
        if database.is_full {
            etcd.maintain(&via, name, Maintenance::Compact).await?;
        }
        let is_running = |plan: &&MachinePlan| plan.is_set_up && self.seen.is_running(&plan.name);
        for plan in self.tended.control_planes().filter(is_running) {
            progress.status(format!("defragmenting its member on {}", plan.name));
            let shell = self.shell(&plan.name, &progress).await?;
            etcd.maintain(&shell, name, Maintenance::Defragment).await?;
        }
        match database.is_full {
            true => etcd.maintain(&via, name, Maintenance::Disarm).await,
            false => Ok(()),
        }
    }
}
