//! Giving a cluster's nodes an image without a registry.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use kedger_cloud::Sighting;
use kedger_engine::{AfterFailure, Failure, Found, Graph, Name, Progress, Work};
use kedger_spec::Role;

use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::{Error, Kedger};

const TIMEOUT: Duration = Duration::from_secs(3600);

impl Kedger {
    /// Imports an OCI or Docker archive on every machine, and gives the names of its images.
    pub async fn load_image(&self, name: &str, archive: &Path) -> Result<BTreeSet<String>, Error> {
        let (cluster, record) = self.open(name).await?;
        cluster.api(&record)?;
        open(archive).await?;
        let bastions: BTreeSet<_> = record
            .machines
            .iter()
            .filter(|(_, entry)| {
                cluster
                    .spec
                    .group(&entry.group)
                    .is_some_and(|group| group.role == Role::Bastion)
            })
            .map(|(name, _)| name.clone())
            .collect();
        let ledger = Ledger::new(record, None);
        let cloud = cluster.cloud(&ledger)?;
        let (doors, machines): (Vec<_>, Vec<_>) = cloud
            .inventory()
            .await?
            .machines()
            .into_iter()
            .partition(|seen| bastions.contains(&seen.name));
        let fleet = &Fleet::new(&*cloud, &cluster.keys.ssh, &ledger);
        if let Some((name, machine)) = doors
            .into_iter()
            .filter(|seen| seen.running)
            .find_map(|seen| Some((seen.name, seen.machine?)))
        {
            fleet.go_through(&name, machine);
        }
        let distribution = cluster.distribution;

        let mut graph = Graph::new();
        let mut imports = Vec::new();
        for Sighting {
            name,
            machine,
            running,
            ..
        } in &machines
        {
            let work = Work::new(move |(), progress: Progress| async move {
                let Some(machine) = machine.as_ref().filter(|_| *running) else {
                    return Err(Failure::permanent(format!("{name} is powered off"))
                        .help("`kedger update cluster --yes` starts it"));
                };
                let shell = fleet.reach(name, machine, &progress).await?;
                distribution
                    .import_images(&shell, &mut open(archive).await?)
                    .await
            });
            imports.push(graph.ensure(
                Name::new("image on", name),
                (),
                Found::Missing(String::new()),
                work,
            ));
        }
        self.run(graph, crate::deadline(TIMEOUT), AfterFailure::CarryOn)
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

async fn open(archive: &Path) -> Result<tokio::fs::File, Failure> {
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
