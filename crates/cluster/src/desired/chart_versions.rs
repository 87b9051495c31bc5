//! The versions of the built-in charts, where they depend on what a repository or a mirror has.

use std::net::SocketAddr;

use kedger_addons::{PinnedVersions, Setting};
use kedger_cloud::Addon;
use kedger_engine::Failure;
use kedger_mirror::Location;
use kedger_release::{UpstreamChart, is_at_least};
use kedger_spec::Spec;

use super::{Desired, Lookup};
use crate::desired::charts::Charts;
use crate::error::from_mirror;
use crate::{Error, Kedger};

impl Lookup<'_> {
    /// Selects the newest patch of each installed chart. Returns the name, the old version and the
    /// new version of those that change.
    pub async fn newest_charts(
        self,
        desired: &mut Desired,
    ) -> Result<Vec<(String, String, String)>, Error> {
        let (kedger, spec) = (self.kedger, &desired.cluster.spec);
        let (mirror, charts) = (kedger.mirror_of(spec)?, kedger.charts(spec)?);
        let (mirror, charts) = (mirror.as_ref(), &charts);
        let pinned = self.state.read(|record| record.chart_pins.clone());
        let setting = Setting {
            spec,
            mtu: None,
            // Only the add-ons' names matter here.
            api: SocketAddr::from(([192, 0, 2, 1], 443)),
            pinned: &pinned,
        };
        let chosen = setting.choose(&self.cloud.addons(spec)?)?;
        let is_same_minor = pinned.is_for(spec);
        let installed = pinned.charts();
        let installed = installed.filter(|(chart, _)| !is_overridden(*chart, spec, &chosen));
        let lookups = installed.map(|(chart, installed)| async move {
            let pin = chart.pin_after(installed, &spec.kubernetes_version);
            let newest = match mirror {
                Some(mirror) => {
                    let fallback = match is_same_minor {
                        true => Some(installed),
                        false => chart.former_pin(&spec.kubernetes_version),
                    };
                    in_mirror(mirror, chart, [Some(pin), fallback]).await?
                }
                None => in_repository(kedger, charts, chart, pin).await,
            };
            let version = match newest {
                Some(newest) if is_at_least(&newest, installed) => newest,
                _ if is_same_minor && mirror.is_some() => installed.to_owned(),
                _ => pin.to_owned(),
            };
            Ok::<_, Error>((chart, installed, version))
        });
        let found = (kedger.unless_interrupted(futures::future::try_join_all(lookups))).await?;
        let mut coming = setting.freeze(&chosen);
        let mut changes = Vec::new();
        for (chart, installed, version) in found {
            coming.set(chart, &version);
            if version != installed {
                changes.push((chart.name.to_owned(), installed.to_owned(), version));
            }
        }
        desired.has_patches |= !changes.is_empty();
        desired.chart_pins = Some(coming);
        Ok(changes)
    }
}

impl Kedger {
    /// Replaces each pin that the cluster is about to get, and that its mirror lacks, by the
    /// nearest version that the mirror has: an earlier kedger may have filled it.
    pub(crate) async fn fit_charts_to_mirror(
        &self,
        setting: Setting<'_>,
        chosen: &[Addon],
    ) -> Result<PinnedVersions, Failure> {
        let (spec, mut pins) = (setting.spec, setting.freeze(chosen));
        let Ok(Some(mirror)) = self.mirror_of(spec) else {
            return Ok(pins);
        };
        let new: Vec<_> = (pins.charts())
            .filter(|pin| !setting.pinned.charts().any(|had| had == *pin))
            .filter(|(chart, _)| !is_overridden(*chart, spec, chosen))
            .map(|(chart, pin)| (chart, pin.to_owned()))
            .collect();
        for (chart, pin) in new {
            let is_there = kedger_mirror::has_chart(&mirror, chart.name, &pin).await;
            // Whatever else is wrong is reported when the chart is fetched.
            if !matches!(is_there, Ok(false)) {
                continue;
            }
            let former = chart.former_pin(&spec.kubernetes_version);
            if let Some(version) = in_mirror(&mirror, chart, [Some(&pin), former]).await? {
                self.note(format!(
                    "the mirror lacks the chart {} {pin}, so the cluster gets {version}; `kedger mirror` adds today's pins",
                    chart.name
                ));
                pins.set(chart, &version);
            }
        }
        Ok(pins)
    }
}

/// Whether the manifest names the chart's version, so that its pin is not in use.
fn is_overridden(chart: UpstreamChart, spec: &Spec, chosen: &[Addon]) -> bool {
    let is_its = |addon: &&Addon| addon.chart.as_ref().is_some_and(|it| it.name == chart.name);
    let name = chosen
        .iter()
        .find(is_its)
        .map_or(chart.name, |addon| &addon.name);
    (spec.addon_overrides.get(name)).is_some_and(|changes| changes.version.is_some())
}

/// The newest patch of the first of `versions` whose minor the mirror has at all.
async fn in_mirror(
    mirror: &Location,
    chart: UpstreamChart,
    versions: [Option<&str>; 2],
) -> Result<Option<String>, Failure> {
    for version in versions.into_iter().flatten() {
        let newest = kedger_mirror::newest_chart(mirror, chart.name, version).await;
        let newest = newest.map_err(|error| from_mirror(&error))?;
        if let Some(newest) = newest.filter(|it| chart.floor_above(it).is_none()) {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}

/// The newest patch in the chart's repository. A repository that is down must not block an upgrade.
async fn in_repository(
    kedger: &Kedger,
    charts: &Charts,
    chart: UpstreamChart,
    pin: &str,
) -> Option<String> {
    let asking = async {
        let helm = charts.helm().await.map_err(|failure| failure.message)?;
        let newest = helm.newest_patch(chart.repository, chart.name, pin).await;
        newest.map_err(|error| error.to_string())
    };
    let note = |cause| {
        kedger.note(format!(
            "cannot ask {} for a later patch of {} than {pin}: {cause}",
            chart.repository, chart.name
        ));
    };
    asking.await.map_err(note).ok()
}
