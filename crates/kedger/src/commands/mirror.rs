//! `kedger mirror`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kedger_cluster::Error;
use kedger_mirror::{Builds, Event, Location};
use kedger_release::{Arch, Release};
use semver::Version;

use crate::arguments;
use crate::context::{Context, variable};
use crate::output::{print, table};

#[derive(clap::Args)]
pub struct Mirror {
    /// The folder to fill [default: the cache that the local cloud uses]
    #[arg(value_name = "DIR", value_parser = arguments::path)]
    folder: Option<PathBuf>,
    /// The versions of Kubernetes [default: that of a new local cluster]
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = version)]
    kubernetes_version: Vec<Version>,
    /// amd64 or arm64 [default: this computer's]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Whose builds: official; packages (Debian's and conda-forge's); or auto, which takes
    /// packages only if the official hosts cannot be reached
    #[arg(long, value_name = "BUILDS", default_value = "auto")]
    from: Builds,
}

fn version(text: &str) -> Result<Version, String> {
    let version = Version::parse(text.trim_start_matches('v'))
        .map_err(|_| "give a full version, such as 1.34.3")?;
    kedger_release::Pins::of(&version).map_err(|error| error.to_string())?;
    Ok(version)
}

impl Mirror {
    pub async fn run(mut self, context: &Context) -> Result<(), Error> {
        let folder = self
            .folder
            .clone()
            .map_or_else(kedger_mirror::cache_folder, Ok)?;
        if self.kubernetes_version.is_empty() {
            self.kubernetes_version = kedger_cluster::default_versions();
        }
        if self.arch.is_empty() {
            self.arch.push(Arch::host().unwrap_or(Arch::Amd64));
        }
        let mut rows = std::collections::BTreeSet::new();
        for version in &self.kubernetes_version {
            for &arch in &self.arch {
                let filling = context
                    .interrupt
                    .run_until_cancelled(self.fill(context, &folder, version, arch));
                let release = context.resumable(
                    filling.await.unwrap_or(Err(Error::Interrupted)),
                    "the same command",
                )?;
                rows.extend(release.downloads().map(|download| {
                    [
                        download.path.clone(),
                        download.version.clone(),
                        download.origin.to_string(),
                    ]
                }));
            }
        }
        print(&table(["FILE", "VERSION", "BUILD"], rows))?;
        context
            .console
            .say(format!("The mirror is in {}.", folder.display()));
        Ok(())
    }

    /// Fills the folder, and fetches again whatever in it is not what it should be.
    async fn fill(
        &self,
        context: &Context,
        folder: &Path,
        version: &Version,
        arch: Arch,
    ) -> Result<Release, Error> {
        let upstream = variable("KEDGER_MIRROR")
            .map(|text| Location::parse(&text))
            .transpose()?;
        let is_other = |upstream: &Location| !matches!(upstream, Location::Folder(other) if std::path::absolute(other).ok() == std::path::absolute(folder).ok());
        let upstream = upstream.filter(is_other);
        let console = context.console.clone();
        let report: kedger_mirror::Report = Arc::new(move |event| match event {
            Event::Fetching(what) => console.say(format!("fetching {what}")),
            Event::Warning(text) => console.say(format!("warning: {text}")),
        });
        let fill = || {
            kedger_mirror::fill(
                folder,
                version,
                arch,
                upstream.as_ref(),
                self.from,
                Arc::clone(&report),
            )
        };
        let release = fill().await?;
        let corrupt = kedger_mirror::verify(folder, &release).await?;
        if corrupt.is_empty() {
            return Ok(release);
        }
        context.console.say(format!(
            "warning: fetching again what was corrupt: {}",
            corrupt.join(", ")
        ));
        Ok(fill().await?)
    }
}
