//! What kedger has installed in a cluster, and so may remove.

use std::collections::BTreeMap;

use kedger_cloud::Addon;
use serde::{Deserialize, Serialize};

use crate::Reference;

/// By add-on. Each resource is recorded here before it is created.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstalledAddons(pub BTreeMap<String, AddonResources>);

/// The resources that one add-on has installed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddonResources {
    /// The namespace of its Helm release.
    pub release_in: Option<String>,
    /// The objects that kedger created, in order. Existing objects that it only changed are not listed.
    pub objects: Vec<Reference>,
}

impl InstalledAddons {
    /// An add-on's entry, which is made if necessary.
    pub fn of(&mut self, addon: &str) -> &mut AddonResources {
        self.0.entry(addon.to_owned()).or_default()
    }

    /// Records an object that an add-on is about to create, unless it is recorded already.
    pub fn claim(&mut self, addon: &str, object: &Reference) {
        let mut held = self.0.values().flat_map(|holding| &holding.objects);
        if !held.any(|held| held.is(object)) {
            self.of(addon).objects.push(object.clone());
        }
    }

    /// Transfers each object that is still wanted to an add-on that wants it, so that an object
    /// which has moved between manifests is never deleted in between.
    pub fn hand_over<'a>(&mut self, wanted: impl IntoIterator<Item = &'a Addon>) {
        for addon in wanted {
            for object in addon.objects.iter().flat_map(Reference::to) {
                let mut was_held = false;
                for holding in self.0.values_mut() {
                    was_held |= holding.objects.iter().any(|held| held.is(&object));
                    holding.objects.retain(|held| !held.is(&object));
                }
                if was_held {
                    self.of(&addon.name).objects.push(object);
                }
            }
        }
    }
}

impl AddonResources {
    /// The objects that the add-on no longer has, in the order in which to delete them.
    pub fn dropped(&self, addon: Option<&Addon>) -> Vec<Reference> {
        let objects = addon.into_iter().flat_map(|addon| &addon.objects);
        let wanted: Vec<_> = objects.flat_map(Reference::to).collect();
        let mut dropped: Vec<_> = self.objects.iter().rev().cloned().collect();
        dropped.retain(|held| !wanted.iter().any(|wanted| wanted.is(held)));
        dropped.sort_by_key(Reference::is_foundation);
        dropped
    }
}
