//! Distinguishing a misspelt kind from one whose CRD is not installed yet.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kedger_addons::Reference;
use kedger_engine::{Failure, Progress};
use kedger_remote::kubernetes::{AnyKind, Kube};
use kedger_workloads::from_kube;
use kedger_workloads::health::failing_addons;
use tokio::time::Instant;

use crate::desired::charts::address;

/// How long a running operator may take to create its CRDs.
const GRACE: Duration = Duration::from_secs(15);
/// How long other add-ons may take to run, since they may in turn wait for this one.
const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_secs(1);

/// Counts the installations that are under way and wait for no kind.
#[derive(Default)]
pub(super) struct Installers(AtomicUsize);

/// One of them, until it is dropped.
pub(super) struct Installer<'a>(&'a Installers);

impl Installers {
    pub fn enter(&self) -> Installer<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Installer(self)
    }

    /// Returns once the API has the object's kind, and fails once nothing is left to define it.
    pub async fn await_kind(
        &self,
        object: &Reference,
        (kube, kinds): (&Kube, &AnyKind),
        progress: &Progress,
    ) -> Result<(), Failure> {
        let address = address(object);
        let start = Instant::now();
        let mut busy_at = start;
        while !kinds.knows(address).await.map_err(from_kube)? {
            let known = kinds.kinds_seen_in(address.api_version).await;
            if self.0.load(Ordering::Relaxed) > 0
                || !failing_addons(kube).await.map_err(from_kube)?.is_empty()
            {
                busy_at = Instant::now();
            }
            // A CRD's group must have a dot in it.
            let definable = address.api_version.contains('.');
            if !definable || busy_at.elapsed() > GRACE || start.elapsed() > PATIENCE {
                let message = format!(
                    "cannot apply {object}: the API has no kind {} in {}",
                    address.kind, address.api_version
                );
                return Err(Failure::permanent(message).help(advice(address.kind, &known)));
            }
            progress.status(format!(
                "waiting for another add-on to define {}",
                address.kind
            ));
            progress.pause(POLL).await?;
        }
        Ok(())
    }
}

impl Drop for Installer<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn advice(kind: &str, known: &[String]) -> String {
    let distance =
        |other: &&String| strsim::damerau_levenshtein(&kind.to_lowercase(), &other.to_lowercase());
    match known
        .iter()
        .min_by_key(distance)
        .filter(|nearest| distance(nearest) <= 2)
    {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => {
            "check its kind and apiVersion, or add the chart or manifest that defines it".to_owned()
        }
    }
}
