//! System images. Those that were retired long ago, such as ubuntu-20.04, are simply not here.

use serde_json::{Value, json};

use super::deprecation;
use crate::hetzner::input::IdOrName;
use crate::hetzner::listing::Listing;
use crate::hetzner::refusal::{Refusal, Result};
use crate::hetzner::table::Id;

pub(super) const LISTING: Listing = Listing {
    filters: &[
        ("name", &[]),
        ("label_selector", &[]),
        ("bound_to", &[]),
        ("type", &["system", "app", "snapshot", "backup"]),
        ("status", &["available", "creating", "unavailable"]),
        ("architecture", &["x86", "arm"]),
        ("include_deprecated", &["true", "false"]),
    ],
    ..Listing::LABELLED
};

const RETIRED: &str = "debian-11";
/// Each with the day on which it came.
const NAMES: [(&str, &str); 8] = [
    (RETIRED, "2021-08-16"),
    ("ubuntu-22.04", "2022-04-21"),
    ("rocky-9", "2022-08-11"),
    ("alma-9", "2023-04-12"),
    ("debian-12", "2023-06-13"),
    ("ubuntu-24.04", "2024-04-25"),
    ("debian-13", "2025-08-18"),
    ("ubuntu-26.04", "2026-05-18"),
];
const FIRST_ID: Id = 100_000_001;

#[derive(Clone, Copy)]
pub(in crate::hetzner) struct Image {
    id: Id,
    name: &'static str,
    added: &'static str,
    architecture: &'static str,
}

impl Image {
    /// Arm comes first, to catch a client that takes the first of a name.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let builds = NAMES.into_iter().flat_map(|it| [(it, "arm"), (it, "x86")]);
        let numbered = builds.zip(FIRST_ID..);
        numbered.map(|(((name, added), architecture), id)| Self {
            id,
            name,
            added,
            architecture,
        })
    }

    pub fn find(wanted: &IdOrName, architecture: &str) -> Result<Self> {
        let meant: Vec<_> = Self::all()
            .filter(|it| wanted.means(it.id, it.name))
            .collect();
        let why = match meant.iter().find(|it| it.architecture == architecture) {
            Some(image) if image.is_retired() => "the image is no longer available",
            Some(image) => return Ok(*image),
            None if meant.is_empty() => "unknown image",
            None => "the image is for another architecture than the server type",
        };
        Err(Refusal::unusable("image", why))
    }

    pub(super) fn is_retired(self) -> bool {
        self.name == RETIRED
    }

    pub fn show(self) -> Value {
        let (flavor, version) = self.name.split_once('-').unwrap_or_default();
        json!({
            "id": self.id,
            "name": self.name,
            "description": format!("{flavor} {version}"),
            "type": "system",
            "status": "available",
            "os_flavor": flavor,
            "os_version": version,
            "architecture": self.architecture,
            "deprecation": self.is_retired().then(|| deprecation("2026-08-31", "2026-11-30")),
            "created": format!("{}T00:00:00Z", self.added),
            "image_size": null,
            "disk_size": 5,
            "created_from": null,
            "bound_to": null,
            "rapid_deploy": true,
            "protection": {"delete": false},
            "deleted": null,
            "labels": {},
        })
    }
}
