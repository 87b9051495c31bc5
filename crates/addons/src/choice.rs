//! Chooses a cluster's add-ons from kedger's definitions, its pinned versions and its overrides.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use kedger_cloud::Addon;
use kedger_engine::Failure;
use kedger_release::UpstreamChart;
use kedger_spec::{AUTOSCALER, OptionalAddon, Spec};
use serde::{Deserialize, Serialize};

use crate::{built_in, optional, values};

/// A cluster's pinned chart versions, which a newer kedger keeps until the cluster is upgraded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedVersions {
    minor: u64,
    /// By the chart's name.
    versions: BTreeMap<String, String>,
}

impl PinnedVersions {
    /// Whether they were chosen for the spec's minor of Kubernetes.
    pub fn is_for(&self, spec: &Spec) -> bool {
        self.minor == spec.kubernetes_version.minor
    }

    /// Each chart with its version.
    pub fn charts(&self) -> impl Iterator<Item = (UpstreamChart, &str)> {
        let versions = self.versions.iter();
        versions.filter_map(|(name, version)| Some((UpstreamChart::named(name)?, version.as_str())))
    }

    pub fn set(&mut self, chart: UpstreamChart, version: &str) {
        self.versions
            .insert(chart.name.to_owned(), version.to_owned());
    }
}

/// All that the values and versions of a cluster's add-ons depend on.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub spec: &'a Spec,
    /// The MTU of the network between machines. If unset, the pod network detects it from their interfaces.
    pub mtu: Option<u16>,
    /// Where machines reach the API.
    pub api: SocketAddr,
    pub pinned: &'a PinnedVersions,
}

impl Setting<'_> {
    /// The add-ons that kedger defines, the cloud's among them, as the spec wants them.
    pub fn choose(&self, of_cloud: &[Addon]) -> Result<Vec<Addon>, Failure> {
        built_in::check_calico(self)?;
        let mut addons = Vec::from_iter(built_in::network(self));
        addons.extend(built_in::felix(self).filter(|_| self.is_enabled(built_in::CALICO)));
        addons.extend_from_slice(of_cloud);
        addons.push(built_in::metrics_server(self));
        addons.extend(OptionalAddon::ALL.map(|which| optional::addon(which, self.spec)));
        self.refuse_unknown_overrides(&addons)?;
        addons.retain(|addon| self.is_enabled(&addon.name) && self.can_have(addon));
        addons.into_iter().map(|addon| self.adjust(addon)).collect()
    }

    /// The versions to pin for the next run, given the chosen add-ons.
    pub fn freeze(&self, chosen: &[Addon]) -> PinnedVersions {
        let charts = chosen.iter().filter_map(|addon| addon.chart.as_ref());
        let upstream = charts.filter_map(|chart| UpstreamChart::named(&chart.name));
        PinnedVersions {
            minor: self.spec.kubernetes_version.minor,
            versions: upstream
                .map(|upstream| (upstream.name.to_owned(), self.pin(upstream)))
                .collect(),
        }
    }

    pub(crate) fn version(&self, addon: &str, upstream: UpstreamChart) -> String {
        let changes = self.spec.addon_overrides.get(addon);
        let chosen = changes.and_then(|changes| changes.version.clone());
        chosen.unwrap_or_else(|| self.pin(upstream))
    }

    fn pin(&self, upstream: UpstreamChart) -> String {
        let kubernetes = &self.spec.kubernetes_version;
        let pinned = self.pinned.versions.get(upstream.name);
        let pinned = pinned.filter(|version| upstream.floor_above(version).is_none());
        let version = match (pinned, self.pinned.minor.cmp(&kubernetes.minor)) {
            (Some(pinned), Ordering::Equal) => pinned,
            (Some(pinned), Ordering::Less) => upstream.pin_after(pinned, kubernetes),
            _ => upstream.pin(kubernetes),
        };
        version.to_owned()
    }

    fn is_enabled(&self, addon: &str) -> bool {
        if let Some(optional) = OptionalAddon::named(addon) {
            return self.spec.addon_settings.enabled.contains(&optional);
        }
        let changes = self.spec.addon_overrides.get(addon);
        let chosen = changes.and_then(|changes| changes.enabled);
        chosen.unwrap_or(addon != built_in::METRICS_SERVER || self.spec.metrics_server)
    }

    /// Whether the chart supports this Kubernetes version. If not, the add-on's owner warns the operator.
    fn can_have(&self, addon: &Addon) -> bool {
        let chart = addon.chart.as_ref();
        let upstream = chart.and_then(|chart| UpstreamChart::named(&chart.name));
        upstream.is_none_or(|upstream| upstream.serves(&self.spec.kubernetes_version))
    }

    fn adjust(&self, mut addon: Addon) -> Result<Addon, Failure> {
        let Some(chart) = &mut addon.chart else {
            return Ok(addon);
        };
        if let Some(upstream) = UpstreamChart::named(&chart.name) {
            chart.version = self.version(&addon.name, upstream);
            if let Some(floor) = upstream.floor_above(&chart.version) {
                let (name, version) = (&addon.name, &chart.version);
                return Err(Failure::permanent(format!(
                    "{name} {version} is too old to be safe, or to work with its cloud's API"
                ))
                .help(format!(
                    "set spec.addonOverrides.{name}.version to {floor} or later"
                )));
            }
        }
        self.add_fields(&addon.name, &mut chart.values);
        if let Some(changes) = self.spec.addon_overrides.get(&addon.name) {
            values::merge(&mut chart.values, &changes.values);
        }
        Ok(addon)
    }

    /// Lays the values that the manifest's fields stand for over kedger's own.
    pub(crate) fn add_fields(&self, addon: &str, own: &mut serde_json::Value) {
        if let Some(of_fields) = self.spec.addon_settings.values.get(addon) {
            values::merge(own, of_fields);
        }
    }

    fn refuse_unknown_overrides(&self, addons: &[Addon]) -> Result<(), Failure> {
        let mut known: Vec<_> = addons.iter().map(|addon| addon.name.as_str()).collect();
        // The autoscaler is not among the add-ons while no group can grow.
        if self.spec.autoscaler.is_some() && !known.contains(&AUTOSCALER) {
            known.push(AUTOSCALER);
        }
        let mut named = self.spec.addon_overrides.keys();
        match named.find(|name| !known.contains(&name.as_str())) {
            None => Ok(()),
            Some(name) => Err(Failure::permanent(format!(
                "spec.addonOverrides.{name} names no add-on of this cluster"
            ))
            .help(format!("it can have: {}", known.join(", ")))),
        }
    }
}
