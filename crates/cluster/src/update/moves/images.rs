//! Importing the add-ons' images on machines that are in use, which restarts nothing.

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};
use kedger_node::Aspect;

use crate::Error;
use crate::diagnosis::AT_ONCE;
use crate::record::Record;
use crate::update::campaign::Campaign;
use crate::update::pending::Due;
use crate::update::{Depth, Up};

impl Campaign<'_> {
    /// Comes before the charts that name them are installed. A machine that is unwell gets its
    /// images with whatever else it lacks, once a pass has repaired it.
    pub(in crate::update) async fn import_images(&self) -> Result<(), Error> {
        if self.ledger.read(|record| record.images.files().count()) == 0 {
            return Ok(());
        }
        let view = self.glance().await?;
        let up = &view.up();
        let mut due = Vec::new();
        for one in up.all_due()? {
            let entry = up.entry(&one.plan);
            let is_in_use = entry.set_up && !entry.restarting && !entry.removing;
            if one.aspects.contains(&Aspect::Images) && is_in_use && up.is_well(&one.plan).await {
                let aspects = [Aspect::Images].into();
                due.push(Due { aspects, ..one });
            }
        }
        for batch in due.chunks(AT_ONCE) {
            let work = |due, progress| up.renew_quietly(due, progress);
            self.each((Action::Update, "images on"), batch, work)
                .await?;
        }
        if self.pool_servers_lack_images() {
            self.import_on_pool_servers().await?;
        }
        Ok(())
    }

    pub(in crate::update) fn pool_servers_lack_images(&self) -> bool {
        let version = &self.cluster.spec.kubernetes_version;
        (self.ledger).read(|record| !record.images.are_on_pool_servers(version))
    }

    /// Until the autoscaler is told, it makes machines whose user data lacks the images. So those
    /// that exist get them before the charts change, and again afterwards.
    pub(super) async fn complete_pool_images(&self) -> Result<(), Error> {
        if !self.pool_servers_lack_images() {
            return Ok(());
        }
        self.import_on_pool_servers().await?;
        self.pass(Depth::Installed).await?;
        let missed = self.import_on_pool_servers().await?;
        if !missed.is_empty() {
            self.kedger.note(format!(
                "{} could not be reached, and may lack the add-ons' images until the next update",
                missed.join(", ")
            ));
            return Ok(());
        }
        let version = &self.cluster.spec.kubernetes_version;
        let done = |record: &mut Record| {
            record.images.on_pool_servers = record.images.references(version);
        };
        Ok(self.ledger.store(done).await?)
    }

    /// It gives the names of those that it had to leave out.
    async fn import_on_pool_servers(&self) -> Result<Vec<String>, Error> {
        let view = self.glance().await?;
        let (up, mut servers, mut missed) = (&view.up(), Vec::new(), Vec::new());
        for (plan, _) in self.pool_servers(&view.seen) {
            // The machines of a group that is gone are about to go too.
            if up.recipe.cluster.group(&plan).is_err() {
                continue;
            }
            match up.is_well(&plan).await {
                true => servers.push(plan),
                false => missed.push(plan.name),
            }
        }
        for batch in servers.chunks(AT_ONCE) {
            let work = |plan, progress| up.import_on_pool_server(plan, progress);
            self.each((Action::Update, "images on"), batch, work)
                .await?;
        }
        Ok(missed)
    }
}

impl Up<'_> {
    async fn is_well(&self, plan: &MachinePlan) -> bool {
        let reports = self.seen.api_answers() && !self.seen.is_silent(&plan.name);
        reports && self.knock(&plan.name).await.is_some()
    }

    async fn import_on_pool_server(
        &self,
        plan: &MachinePlan,
        progress: Progress,
    ) -> Result<(), Failure> {
        let files = self.pool_server_outfit(plan)?.for_importing();
        let files = files.map_err(Failure::permanent)?;
        (self.run_on_pool_server(plan, &files, &progress).await).map(drop)
    }
}
