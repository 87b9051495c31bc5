//! The distributions of Kubernetes, and what a manifest passes through to k3s and rke2.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Networking;

/// Whose build of Kubernetes a cluster runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distro {
    /// The upstream Kubernetes binaries.
    #[default]
    Kubernetes,
    K3s,
    Rke2,
}

impl Distro {
    pub const ALL: [Self; 3] = [Self::Kubernetes, Self::K3s, Self::Rke2];

    /// As in `spec.distribution`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        }
    }

    /// The distribution that a version belongs to, judged by the build suffix after its `+`.
    pub fn of(version: &Version) -> Option<Self> {
        Self::ALL.into_iter().find(|one| {
            let revision = version.build.strip_prefix(one.build_prefix());
            revision.is_some_and(|revision| match one {
                Self::Kubernetes => revision.is_empty(),
                _ => is_number(revision),
            })
        })
    }

    /// The pod network that the distribution bundles.
    pub fn built_in_network(self) -> Option<Networking> {
        match self {
            Self::Kubernetes => None,
            Self::K3s => Some(Networking::Flannel),
            Self::Rke2 => Some(Networking::Canal),
        }
    }

    /// Whether manifests have a block of its name, such as `spec.k3s`.
    pub fn has_distro_config(self) -> bool {
        self != Self::Kubernetes
    }

    /// Much older versions are supported for k3s and rke2 than for upstream Kubernetes.
    pub fn warns_of_end_of_life(self) -> bool {
        self != Self::Kubernetes
    }

    /// The name of the channel that a text stands for, such as `stable` or `v1.34`, if it is one.
    pub fn channel(self, text: &str) -> Option<String> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let is_minor = bare
            .split_once('.')
            .is_some_and(|(major, minor)| is_number(major) && is_number(minor));
        match self {
            Self::Kubernetes => None,
            _ if is_minor => Some(format!("v{bare}")),
            _ => ["stable", "latest"]
                .contains(&text)
                .then(|| text.to_owned()),
        }
    }

    /// The megabytes that a control plane needs, where that is more than small machines have.
    /// rke2's pods ask for 2 GB by themselves.
    pub fn control_plane_memory(self) -> Option<u32> {
        (self == Self::Rke2).then_some(3500)
    }

    /// The vCPUs that a control plane needs, where that is more than one. rke2's pods and Canal
    /// request 1.25 together.
    pub fn control_plane_cpus(self) -> Option<u32> {
        (self == Self::Rke2).then_some(2)
    }

    /// The value of `node-role.kubernetes.io/control-plane` on control plane nodes. k3s and rke2
    /// restore their own value whenever they start.
    pub fn control_plane_label(self) -> &'static str {
        match self {
            Self::Kubernetes => "",
            Self::K3s | Self::Rke2 => "true",
        }
    }

    /// Whether a single program configures and starts etcd, containerd and the components.
    pub(crate) fn is_all_in_one(self) -> bool {
        self != Self::Kubernetes
    }

    /// The supported minor versions of Kubernetes 1.
    pub(crate) fn minors(self) -> RangeInclusive<u64> {
        match self {
            Self::Kubernetes => 26..=37,
            Self::K3s | Self::Rke2 => 24..=37,
        }
    }

    /// The channel that a new cluster takes its version from, if it has channels.
    pub(crate) fn default_channel(self) -> Option<String> {
        self.channel("stable")
    }

    /// The etcd clusters of a new cluster.
    pub(crate) fn default_etcd(self) -> &'static [&'static str] {
        match self {
            Self::Kubernetes => &["main", "events"],
            Self::K3s | Self::Rke2 => &["main"],
        }
    }

    /// Its first build of a Kubernetes version.
    pub(crate) fn first_build(self, kubernetes: &Version) -> Version {
        let build = match self {
            Self::Kubernetes => String::new(),
            _ => format!("{}1", self.build_prefix()),
        };
        Version {
            build: build.parse().unwrap_or_default(),
            ..kubernetes.clone()
        }
    }

    fn build_prefix(self) -> &'static str {
        match self {
            Self::Kubernetes => "",
            Self::K3s => "k3s",
            Self::Rke2 => "rke2r",
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl fmt::Display for Distro {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Entries of k3s's or rke2's `config.yaml`. Each is a single value or a list of strings.
pub type Config = BTreeMap<String, Value>;

/// A cluster's `spec.k3s` or `spec.rke2`. It may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct DistroConfig {
    /// For control planes.
    pub server: Config,
    /// For workers.
    pub agent: Config,
    /// The packaged manifests that stay off, besides those in the `disable` of `server`.
    pub disabled: Vec<&'static str>,
    /// The content of `registries.yaml`.
    pub registries: Option<Value>,
}

/// A group's `spec.k3s` or `spec.rke2`. It may hold passwords.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupDistroConfig {
    /// Overrides the cluster's configuration.
    pub config: Config,
    pub environment: BTreeMap<String, String>,
    /// Shell scripts that a new machine runs before it downloads anything.
    pub before: Vec<String>,
    /// Shell scripts that it runs after it has joined.
    pub after: Vec<String>,
}

impl DistroConfig {
    /// The entries on which all servers must agree, so that a built cluster cannot change them.
    pub fn critical(&self) -> Config {
        let entries = self.server.clone().into_iter();
        entries
            .filter(|(key, _)| crate::check::CRITICAL_KEYS.contains(&key.as_str()))
            .collect()
    }
}

impl GroupDistroConfig {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Debug for DistroConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistroConfig").finish_non_exhaustive()
    }
}

impl fmt::Debug for GroupDistroConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupTuning").finish_non_exhaustive()
    }
}
