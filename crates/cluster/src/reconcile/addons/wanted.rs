//! The list of add-ons that a cluster should have.

use std::net::SocketAddr;
use std::path::PathBuf;

use kedger_addons::{PinnedVersions, Setting};
use kedger_cloud::{Addon, Cloud};
use kedger_engine::{Failure, Found};
use kedger_release::UpstreamChart;
use kedger_spec::{ManifestSource, UserManifest};
use tokio::sync::OnceCell;

use crate::Kedger;
use crate::desired::charts::Charts;
use crate::desired::config::{ClusterConfig, any_release};
use crate::reconcile::pools;
use crate::store::writer::StateWriter;

const LARGEST_MANIFEST: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Distribution,
    /// An upstream chart that kedger or the cloud has chosen.
    Chosen,
    UsersChart,
    UsersManifest,
}

pub(super) struct Wanted {
    pub addon: Addon,
    pub origin: Origin,
    pub found: Found<()>,
    /// Whether its release is known to be missing or outdated.
    pub needs_chart: bool,
    archives: OnceCell<Archives>,
}

pub(super) struct Archives {
    pub chart: PathBuf,
    /// See [`UpstreamChart::definitions`].
    pub definitions: Option<PathBuf>,
}

impl Wanted {
    /// The add-on as planned for a cluster that does not exist yet.
    fn new(addon: Addon, origin: Origin) -> Self {
        let summary = match &addon.chart {
            Some(chart) => format!("{} {}: {}", chart.name, chart.version, addon.summary),
            None => addon.summary.clone(),
        };
        Self {
            found: Found::Missing(summary),
            needs_chart: addon.chart.is_some(),
            archives: OnceCell::new(),
            addon,
            origin,
        }
    }

    pub async fn archives(&self, charts: &Charts) -> Result<&Archives, Failure> {
        let fetching = || async {
            let none = || Failure::permanent(format!("{} has no chart", self.addon.name));
            let chart = self.addon.chart.as_ref().ok_or_else(none)?;
            if self.origin == Origin::UsersChart {
                let chart = charts.of_user(chart).await?;
                return Ok(Archives {
                    chart,
                    definitions: None,
                });
            }
            let fetch = |name| charts.of_upstream(&chart.repository, name, &chart.version);
            let upstream = UpstreamChart::named(&chart.name);
            let definitions =
                match upstream.and_then(|upstream| upstream.definitions(&chart.version)) {
                    Some(name) => Some(fetch(name).await?),
                    None => None,
                };
            let chart = fetch(&chart.name).await?;
            Ok(Archives { chart, definitions })
        };
        self.archives.get_or_try_init(fetching).await
    }
}

/// Lists them, and stages their pinned versions and which add-on owns which object from now on.
pub(super) async fn list(
    kedger: &Kedger,
    context @ (config, _, state): (&ClusterConfig, &dyn Cloud, &StateWriter),
    of_cloud: &[Addon],
    apply: bool,
) -> Result<Vec<Wanted>, Failure> {
    let (spec, distribution) = (&config.cluster.spec, config.cluster.distribution);
    refuse_ipsec_without_keys(config)?;
    let record = state.read(Clone::clone);
    // A new cluster's address is not known yet. Installing puts in the real one.
    let example = SocketAddr::from(([192, 0, 2, 1], config.blueprint.api_port));
    let api = record.api.map_or(example, |api| api.internal);
    let autoscaler = pools::autoscaler(context, api)?;
    let offered = [of_cloud, autoscaler.as_slice()].concat();
    let before = setting(config, api, &record.chart_pins);
    let chosen = before.choose(&offered)?;
    let pins = match apply {
        true => kedger.fit_charts_to_mirror(before, &chosen).await?,
        false => before.freeze(&chosen),
    };
    let mut chosen = setting(config, api, &pins).choose(&offered)?;
    chosen.retain(|it| !kedger_addons::only_undoes(it) || record.addons.0.contains_key(&it.name));
    let manifests = futures::future::try_join_all(spec.manifests.iter().map(read)).await?;

    let lists = [
        (
            Origin::Distribution,
            distribution.addons(spec, any_release(&record.releases)?)?,
        ),
        (
            Origin::Distribution,
            (pools::rights(config, &record.id).into_iter())
                .chain(config.cluster.cilium_keys())
                .collect(),
        ),
        (Origin::Chosen, chosen),
        (
            Origin::UsersChart,
            spec.charts.iter().map(kedger_addons::users_chart).collect(),
        ),
        (Origin::UsersManifest, manifests),
    ];
    let wanted: Vec<_> = lists
        .into_iter()
        .flat_map(|(origin, addons)| {
            addons
                .into_iter()
                .map(move |addon| Wanted::new(addon, origin))
        })
        .collect();
    let addons = || wanted.iter().map(|wanted| &wanted.addon);
    kedger_addons::refuse_clashes(addons())?;
    state.stage(|record| {
        record.chart_pins = pins;
        record.addons.hand_over(addons());
        // A manifest that has only been renamed or moved leaves nothing to remove.
        record.addons.0.retain(|name, installed| {
            *installed != Default::default() || addons().any(|addon| addon.name == *name)
        });
    });
    Ok(wanted)
}

/// Cilium's pods would wait for the Secret, and every other pod for them.
fn refuse_ipsec_without_keys(config: &ClusterConfig) -> Result<(), Failure> {
    let values = config.cluster.spec.addon_settings.values.get("cilium");
    let encryption = values.map(|values| &values["encryption"]);
    let has_ipsec = encryption.is_some_and(|it| it["enabled"] == true && it["type"] != "wireguard");
    match has_ipsec && config.cluster.cilium_keys().is_none() {
        true => Err(Failure::permanent(
            "spec.networking.cilium.enableEncryption asks for IPsec, and the cluster has no keys for it",
        )
        .help("store them with `kedger create secret ciliumpassword`, or set encryptionType to wireguard")),
        false => Ok(()),
    }
}

pub(super) fn setting<'a>(
    config: &'a ClusterConfig,
    api: SocketAddr,
    pinned: &'a PinnedVersions,
) -> Setting<'a> {
    Setting {
        spec: &config.cluster.spec,
        mtu: config.preflight.mtu,
        api,
        pinned,
    }
}

async fn read(manifest: &UserManifest) -> Result<Addon, Failure> {
    let name = &manifest.name;
    let unreadable = |cause: String| {
        Failure::permanent(format!("cannot read the manifest {name}"))
            .with("evidence", cause)
            .help("check its address under spec.addons")
    };
    match &manifest.source {
        ManifestSource::Inline(text) => kedger_addons::users_manifest(name, text),
        ManifestSource::Url(address) => {
            let bytes = kedger_mirror::read(address, LARGEST_MANIFEST).await;
            let bytes = bytes.map_err(|error| unreadable(error.to_string()))?;
            let text = String::from_utf8(bytes).map_err(|_| unreadable("it is not text".into()))?;
            kedger_addons::users_manifest(name, &text)
        }
    }
}
