//! The services that kedger uses, and the names that they go by.

use std::fmt;

/// One of OpenStack's APIs. It is shown by its project's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    Identity,
    Compute,
    Network,
    Volume,
    Image,
    Balancer,
}

impl Service {
    pub(crate) const ALL: [Self; 6] = [
        Self::Identity,
        Self::Compute,
        Self::Network,
        Self::Volume,
        Self::Image,
        Self::Balancer,
    ];

    /// Its types in a catalogue, best first.
    pub(crate) fn types(self) -> &'static [&'static str] {
        match self {
            Self::Identity => &["identity"],
            Self::Compute => &["compute"],
            Self::Network => &["network"],
            Self::Volume => &[
                "block-storage",
                "volumev3",
                "volumev2",
                "volume",
                "block-store",
            ],
            Self::Image => &["image"],
            Self::Balancer => &["load-balancer"],
        }
    }

    /// How paths name the version that kedger speaks, with the usual name first.
    pub(crate) fn versions(self) -> &'static [&'static str] {
        match self {
            Self::Identity | Self::Volume => &["v3"],
            Self::Compute => &["v2.1"],
            Self::Network => &["v2.0"],
            Self::Image => &["v2"],
            Self::Balancer => &["v2.0", "v2"],
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Identity => "Keystone",
            Self::Compute => "Nova",
            Self::Network => "Neutron",
            Self::Volume => "Cinder",
            Self::Image => "Glance",
            Self::Balancer => "Octavia",
        })
    }
}
