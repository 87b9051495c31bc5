//! The fields that switch kedger's own add-ons on and configure them.

mod optional;

use std::collections::BTreeMap;

use semver::Version;

use super::field::Field;
use super::network::Ranges;
use crate::{AddonOverride, AddonSettings, Distro, DistroConfig, UserChart, UserManifest};

/// The other parts of a spec that decide whether an add-on can work.
pub(super) struct Surroundings<'s, 'r, 'a> {
    pub distribution: Distro,
    pub distro_config: &'s DistroConfig,
    pub version: Option<&'s Version>,
    pub ranges: &'s Ranges<'r, 'a>,
    pub charts: &'s [UserChart],
    pub manifests: &'s [UserManifest],
    pub overrides: &'s BTreeMap<String, AddonOverride>,
}

pub(super) fn read(spec: &Field, around: &Surroundings) -> AddonSettings {
    let mut settings = AddonSettings::default();
    optional::read(spec, around, &mut settings);
    settings
}
