//! Whether the autoscaler can make the servers that the groups ask for.

use std::collections::{BTreeMap, BTreeSet};

use kedger_engine::Failure;
use kedger_release::{autoscaler_version, is_at_least};

use super::Review;
use crate::pools::exposures;

/// The first autoscaler that takes an image for each pool.
const OWN_IMAGES: &str = "1.34.0";
const OPT_OUT: &str = "set autoscale: false in";

impl Review<'_> {
    pub(super) fn pools(&mut self) {
        let exposures: BTreeSet<_> = exposures(self.spec).collect();
        if exposures.len() > 1 {
            let message = "the autoscaler gives public addresses to all of its servers or to none";
            self.object(Failure::permanent(message).help(format!(
                "{OPT_OUT} the groups on private subnets, or in those on public ones"
            )));
        }
        let groups = self.spec.groups.iter();
        for group in groups.filter(|it| !it.volumes.is_empty() && !it.pool_sizes().is_empty()) {
            let message = format!(
                "spec.volumes of {}: the autoscaler creates servers without volumes",
                group.name
            );
            self.object(Failure::permanent(message).help(format!(
                "{OPT_OUT} that group, or use PersistentVolumeClaims"
            )));
        }
        self.pools_images();
    }

    fn pools_images(&mut self) {
        let spec = self.spec;
        let version = autoscaler_version(&spec.kubernetes_version);
        if is_at_least(version, OWN_IMAGES) {
            return;
        }
        let mut first_of = BTreeMap::new();
        for group in spec.groups.iter().filter(|group| group.autoscale) {
            let arch = self.offer.architectures.get(&group.name).copied();
            let first = *first_of.entry(arch).or_insert(group);
            if first.image != group.image {
                let message = format!(
                    "autoscaler {version} has one image for each architecture, but {} has {} and {} has {}",
                    first.name, first.image, group.name, group.image
                );
                let help = format!("give them the same image, or {OPT_OUT} one of them");
                self.object(Failure::permanent(message).help(help));
            }
        }
    }
}
