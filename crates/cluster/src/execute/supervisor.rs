//! Runs steps with diagnosis in parallel, so that a wait which cannot succeed ends with its cause.

use std::pin::pin;

use kedger_diagnosis::IMAGE_PULL_FAILED;
use kedger_engine::{AfterFailure, Failure, Graph};
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::install::{UploadedImages, with_own_attempt};
use super::{Installer, Uploader};
use crate::diagnosis::Watch;
use crate::observe::Snapshot;
use crate::{Error, Kedger};

pub(crate) struct Supervisor<'a> {
    pub watch: Watch<'a>,
    installer: Installer<'a>,
    resources_exist: SetOnce<()>,
}

impl<'a> Supervisor<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, uploader: &'a Uploader) -> Self {
        Self {
            watch: snapshot.watch(),
            installer: Installer::new(snapshot, uploader),
            resources_exist: SetOnce::new(),
        }
    }

    /// Call it once the cloud's steps have ended. Until then, a missing or stopped resource is not a fault.
    pub fn start_diagnosing(&self) {
        _ = self.resources_exist.set(());
    }

    /// Runs the steps until they end, or until a fault shows that they will not.
    pub async fn run(
        &self,
        kedger: &Kedger,
        graph: Graph<'_>,
        deadline: Instant,
    ) -> Result<(), Error> {
        let steps = Kedger {
            interrupt: kedger.interrupt.child_token(),
            ..kedger.clone()
        };
        let mut running = pin!(steps.run(graph, deadline, AfterFailure::Stop));
        let watching = async {
            self.resources_exist.wait().await;
            Box::pin(self.until_persistent_fault()).await
        };
        tokio::select! {
            biased;
            outcome = &mut running => match outcome {
                Err(Error::Failed(failures)) => kedger.unless_interrupted(Box::pin(self.explain(failures, deadline))).await,
                outcome => outcome,
            },
            failures = watching => {
                steps.interrupt.cancel();
                running.await.map_err(|_| Error::Failed(failures))
            }
        }
    }

    /// A failed pull ends the wait only if uploading the image over SSH fails too, or does not help.
    async fn until_persistent_fault(&self) -> Vec<Failure> {
        let mut brought = UploadedImages::new();
        loop {
            let diagnosis = self.watch.until_fault(|_| {}).await;
            let mut failures = diagnosis.failures();
            let mut findings = diagnosis.findings.iter();
            let Some(pull) = findings.position(|it| it.cause == IMAGE_PULL_FAILED) else {
                return failures;
            };
            match self.installer.bring_addon_images(&mut brought).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(cause) => failures[pull] = with_own_attempt(failures[pull].clone(), &cause),
            }
            return failures;
        }
    }

    async fn explain(&self, failures: Vec<Failure>, deadline: Instant) -> Result<(), Error> {
        let resources_exist = self.resources_exist.initialized();
        Err(Error::Failed(
            match resources_exist && Instant::now() >= deadline {
                true => [self.watch.conclude().await.failures(), failures].concat(),
                false => self.watch.explain(failures, resources_exist).await,
            },
        ))
    }
}

/// Adds what diagnosis finds on the machines that an action's failures are about.
pub(super) async fn explain(
    kedger: &Kedger,
    snapshot: &Snapshot<'_>,
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    let Err(Error::Failed(failures)) = outcome else {
        return outcome;
    };
    let explaining = async {
        Err(Error::Failed(
            snapshot.watch().explain(failures, true).await,
        ))
    };
    kedger.unless_interrupted(Box::pin(explaining)).await
}
