//! Giving a cluster's nodes an image without a registry.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_engine::{AfterFailure, Failure, Found, Graph, Name, Work};

use crate::{Error, Kedger};

const TIMEOUT: Duration = Duration::from_secs(3600);

impl Kedger {
    /// Imports an OCI or Docker archive on every machine, and returns the names of its images.
    pub async fn load_image(&self, name: &str, archive: &Path) -> Result<BTreeSet<String>, Error> {
        let view = &self.view(name).await?;
        view.state.read(|record| view.cluster.api(record))?;
        open(archive).await?;
        let ssh_pool = &view.ssh_pool()?;
        let instances = ssh_pool.instances().await?;
        let exists = |plan: &&MachinePlan| instances.iter().any(|seen| seen.name == plan.name);
        let autoscaled = view.pool_servers(Some(ssh_pool)).await;

        let mut graph = Graph::new();
        let mut imports = Vec::new();
        for plan in view.blueprint.nodes().filter(exists).chain(&autoscaled) {
            let work = Work::new(move |(), _| async move {
                let shell = view.enter(ssh_pool, plan).await?;
                let distribution = view.cluster.distribution;
                distribution
                    .import_images(&shell, &mut open(archive).await?)
                    .await
            });
            let name = Name::new("image on", &plan.name);
            imports.push(graph.ensure(name, (), Found::Missing(String::new()), work));
        }
        self.run(graph, crate::deadline(TIMEOUT), AfterFailure::Continue)
            .await?;
        let images: BTreeSet<String> = imports
            .iter()
            .filter_map(|import| import.known())
            .flatten()
            .cloned()
            .collect();
        if images.is_empty() {
            let failure = Failure::permanent(format!(
                "{} gives none of its images a name, so no pod could use them",
                archive.display()
            ));
            return Err(failure
                .help("save the image by its name and tag, not by its ID")
                .into());
        }
        Ok(images)
    }
}

pub(crate) async fn open(archive: &Path) -> Result<tokio::fs::File, Failure> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::permanent(format!("cannot read {}: {cause}", archive.display()))
    };
    let metadata = tokio::fs::metadata(archive)
        .await
        .map_err(|error| unreadable(&error))?;
    if !metadata.is_file() {
        return Err(unreadable(
            &"it is not a file, and each machine must read it from the start",
        ));
    }
    tokio::fs::File::open(archive)
        .await
        .map_err(|error| unreadable(&error))
}
