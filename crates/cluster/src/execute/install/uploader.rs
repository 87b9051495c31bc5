//! Following a machine's set-up to its end, and uploading over SSH what the machine cannot download.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::SignedDuration;
use kedger_cloud::{Machine, MachinePlan};
use kedger_diagnosis::SETUP_FAILED;
use kedger_distro::{Shell, setup};
use kedger_engine::{Failure, Progress};
use kedger_mirror::{ImageName, Location};
use kedger_node::setup::{Report, StageFailure, State, stage};
use kedger_release::{Arch, Download};
use kedger_spec::Role;
use tempfile::TempDir;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::Installer;
use crate::Kedger;

/// How long a machine may keep trying by itself, since its own connection is much faster.
const PATIENCE: SignedDuration = SignedDuration::from_secs(8);
/// Concurrent uploads, which all share this computer's bandwidth.
const AT_ONCE: usize = 4;

/// Fetches each file once for all machines, and keeps it until the update ends.
pub(crate) struct Uploader {
    pub(super) kedger: Kedger,
    source: Option<Location>,
    file_cache: Mutex<FileCache>,
    turns: Semaphore,
}

#[derive(Default)]
struct FileCache {
    folder: Option<TempDir>,
    /// By checksum, or by an image's name and architecture.
    files: BTreeMap<String, Result<PathBuf, String>>,
}

impl Uploader {
    pub fn new(kedger: &Kedger, source: Option<Location>) -> Self {
        Self {
            kedger: kedger.clone(),
            source,
            file_cache: Mutex::default(),
            turns: Semaphore::new(AT_ONCE),
        }
    }

    async fn fetch(&self, download: &Download) -> Result<PathBuf, String> {
        let source = self.source.as_ref();
        let fetch =
            |to: PathBuf| async move { kedger_mirror::fetch_download(source, download, &to).await };
        self.once(&download.sha256, fetch).await
    }

    /// An image's archive, from the mirror if that has it, and else from its registry.
    pub async fn fetch_image(&self, name: &ImageName, arch: Arch) -> Result<PathBuf, String> {
        let fetch = |to: PathBuf| async move {
            if let Some(mirror) = &self.source {
                match kedger_mirror::find_image(mirror, name, arch, &[]).await {
                    // No registry serves the images that are made from packages.
                    Err(kedger_mirror::Error::NoImage { .. })
                        if !name.host().ends_with(".invalid") => {}
                    found => {
                        return kedger_mirror::fetch_download(Some(mirror), &found?, &to).await;
                    }
                }
            }
            kedger_mirror::pull_image(name, arch, &to).await
        };
        self.once(&format!("{name} {arch}"), fetch).await
    }

    async fn once<F>(&self, key: &str, fetch: impl FnOnce(PathBuf) -> F) -> Result<PathBuf, String>
    where
        F: Future<Output = Result<(), kedger_mirror::Error>>,
    {
        let mut file_cache = self.file_cache.lock().await;
        if let Some(known) = file_cache.files.get(key) {
            return known.clone();
        }
        let folder = match file_cache.folder.take() {
            Some(folder) => folder,
            None => tempfile::tempdir()
                .map_err(|error| format!("cannot make a temporary folder: {error}"))?,
        };
        let number = file_cache.files.len().to_string();
        let path = file_cache.folder.insert(folder).path().join(number);
        let fetched = fetch(path.clone()).await;
        let outcome = fetched.map(|()| path).map_err(|error| error.to_string());
        file_cache.files.insert(key.to_owned(), outcome.clone());
        outcome
    }

    /// Waits for a free upload slot.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    async fn deliver(
        &self,
        shell: &Shell,
        files: Vec<(&Download, PathBuf)>,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let _turn = self.turn().await;
        for (download, path) in files {
            let name = download.path.rsplit('/').next().unwrap_or_default();
            progress.status(format!("sending it {name} over SSH"));
            let unreadable =
                |error| Failure::permanent(format!("cannot read {}: {error}", path.display()));
            let file = tokio::fs::File::open(&path).await.map_err(unreadable)?;
            setup::bring(shell, &download.sha256, file).await?;
        }
        setup::stop_downloading(shell).await
    }
}

/// Whether downloads are failing in a way that an upload would fix.
fn lacks_downloads(report: &Report) -> bool {
    report.stage == stage::DOWNLOAD
        && report
            .trouble()
            .is_some_and(|trouble| trouble != StageFailure::NoRoom)
}

async fn follow_to_its_end(shell: &Shell, progress: &Progress) -> Result<Report, Failure> {
    let show = |report: &Report| {
        progress.status(report.to_string());
        true
    };
    setup::follow(shell, show).await
}

/// Adds to a failed pull why this computer could not upload the image instead.
pub(crate) fn with_own_attempt(failure: Failure, cause: &Failure) -> Failure {
    failure.with(
        "here",
        format!("this computer cannot upload the image: {}", cause.message),
    )
}

impl Installer<'_> {
    pub async fn follow_setup(
        &self,
        plan: &MachinePlan,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let shell = self.ssh_pool.reach(&plan.name, machine, progress).await?;
        let mut failing_since = None;
        let mut report = setup::follow(&shell, |report| {
            progress.status(report.to_string());
            let is_failing = lacks_downloads(report) && self.has_its_gateway(machine);
            !is_failing
                || report
                    .time
                    .duration_since(*failing_since.get_or_insert(report.time))
                    < PATIENCE
        })
        .await?;
        if lacks_downloads(&report) {
            self.upload_downloads(plan, &shell, &report, progress)
                .await?;
            report = follow_to_its_end(&shell, progress).await?;
        }
        if report.trouble() == Some(StageFailure::NoImage) {
            progress.status("fetching its images on this computer");
            let bringing = self.bring_release_images(plan, &shell, &report).await;
            bringing
                .map_err(|cause| with_own_attempt(setup::failure(&plan.name, &report), &cause))?;
            report = follow_to_its_end(&shell, progress).await?;
        }
        match report.state {
            State::Complete => Ok(()),
            _ => Err(setup::failure(&plan.name, &report).with_code(SETUP_FAILED)),
        }
    }

    fn has_its_gateway(&self, machine: &Machine) -> bool {
        let mut bastions = self
            .config
            .blueprint
            .machines
            .iter()
            .filter(|plan| plan.role == Role::Bastion);
        let is_set_up = |name| {
            self.state.read(|record| {
                record
                    .machines
                    .get(name)
                    .is_some_and(|entry| entry.is_set_up())
            })
        };
        machine.public.is_some() || bastions.all(|bastion| is_set_up(&bastion.name))
    }

    /// Fails if neither the machine nor this computer can get the files, and a retry would not help.
    async fn upload_downloads(
        &self,
        plan: &MachinePlan,
        shell: &Shell,
        report: &Report,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let name = &plan.name;
        progress.status("fetching its downloads on this computer");
        let cause = match self.fetch_for(plan, shell).await {
            Ok(files) => {
                let note = format!(
                    "{name} gets its downloads over SSH, since it cannot get them itself: {}",
                    report.evidence
                );
                self.uploader.kedger.note(note);
                return self.uploader.deliver(shell, files, progress).await;
            }
            Err(cause) => cause,
        };
        let failure = match (report.state, report.trouble()) {
            (State::Failed, _) => setup::failure(name, report).with_code(SETUP_FAILED),
            // A download server that is overloaded for both may still recover.
            (_, Some(StageFailure::Other)) => return Ok(()),
            _ => Failure::permanent(format!("{name} cannot be given its downloads"))
                .with("evidence", &report.evidence),
        };
        Err(failure.with(
            "here",
            format!("this computer cannot get the file either: {cause}"),
        ))
    }

    async fn fetch_for(
        &self,
        plan: &MachinePlan,
        shell: &Shell,
    ) -> Result<Vec<(&Download, PathBuf)>, String> {
        let sums = setup::lacking(shell)
            .await
            .map_err(|failure| failure.message)?;
        let mut files = Vec::new();
        for sum in sums {
            let mut downloads = self.config.downloads();
            let download = downloads.find(|download| download.sha256 == sum);
            let download = download.ok_or_else(|| {
                format!(
                    "{} was made for builds that the cluster no longer uses",
                    plan.name
                )
            })?;
            files.push((download, self.uploader.fetch(download).await?));
        }
        Ok(files)
    }
}
