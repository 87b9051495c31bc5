//! Which version a channel stands for, and whether a version is still looked after.

use jiff::Zoned;
use jiff::civil::Date;
use kedger_spec::{Distro, Spec};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::error::from_mirror;
use crate::record::Record;
use crate::{Error, Kedger};

/// What a channel said when it was first asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub name: String,
    pub version: Version,
}

/// Gives a spec that names a channel the version which is frozen for it. Until there is one, the
/// version that the cluster runs is the best guess.
pub(crate) fn recall(spec: &mut Spec, record: &Record) {
    let guess = record.version().filter(|_| spec.channel.is_some());
    let is_own = |version: &&Version| Distro::of(version) == Some(spec.distribution);
    if let Some(version) = frozen(spec, record).or(guess.filter(is_own)) {
        spec.kubernetes_version = version.clone();
    }
}

fn frozen<'r>(spec: &Spec, record: &'r Record) -> Option<&'r Version> {
    let channel = record.channel.as_ref()?;
    let is_same = spec.channel.as_ref() == Some(&channel.name)
        && Distro::of(&channel.version) == Some(spec.distribution);
    is_same.then_some(&channel.version)
}

impl Kedger {
    /// Asks the spec's channel, unless that has been done, and freezes its answer in `record`.
    pub(crate) async fn settle_version(
        &self,
        spec: &mut Spec,
        record: &mut Record,
    ) -> Result<(), Error> {
        match spec.channel.clone() {
            None => record.channel = None,
            Some(_) if frozen(spec, record).is_some() => {}
            Some(name) => {
                let version = self.ask_channel(spec, &name).await?;
                self.note(format!(
                    "{}'s channel {name} stands for {version}, which the cluster keeps until `kedger upgrade cluster`",
                    spec.distribution
                ));
                record.channel = Some(Channel { name, version });
            }
        }
        recall(spec, record);
        if let Some(warning) = end_of_life(spec, Zoned::now().date()) {
            self.note(warning);
        }
        Ok(())
    }

    pub(crate) async fn ask_channel(&self, spec: &Spec, name: &str) -> Result<Version, Error> {
        let mirror = self.mirror_of(spec)?;
        let asking = kedger_mirror::channel(mirror.as_ref(), spec.distribution.name(), name);
        self.unless_interrupted(async { Ok(asking.await.map_err(|error| from_mirror(&error))?) })
            .await
    }
}

/// k3s and rke2 are taken much further back than upstream's own builds.
fn end_of_life(spec: &Spec, today: Date) -> Option<String> {
    let (distribution, version) = (spec.distribution, &spec.kubernetes_version);
    let end: Date = kedger_release::end_of_life(version)?.parse().ok()?;
    (distribution != Distro::Kubernetes && end < today).then(|| {
        format!(
            "Kubernetes 1.{} reached its end of life on {end}, so {distribution} {version} gets no security fixes; choose a newer version, or `kedger upgrade cluster`",
            version.minor
        )
    })
}
