//! The upstream Helm charts, and the version of each that goes with a Kubernetes minor.

use semver::Version;

/// A chart as upstream publishes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpstreamChart {
    pub name: &'static str,
    pub repository: &'static str,
    /// The version for the oldest Kubernetes.
    oldest: &'static str,
    /// Each later version, with the first Kubernetes minor that gets it, in order.
    later: &'static [(u64, &'static str)],
    /// Whether versions before the oldest are unsafe, or rely on something that their cloud's API has dropped.
    oldest_is_floor: bool,
}

impl UpstreamChart {
    pub const CALICO: Self = Self {
        name: "tigera-operator",
        repository: "https://docs.tigera.io/calico/charts",
        oldest: "v3.26.5",
        later: &[
            (26, "v3.28.5"),
            (29, "v3.29.7"),
            (32, "v3.31.7"),
            (36, "v3.32.1"),
        ],
        oldest_is_floor: false,
    };
    pub const CILIUM: Self = Self {
        name: "cilium",
        repository: "https://helm.cilium.io",
        oldest: "1.16.19",
        later: &[
            (29, "1.17.18"),
            (30, "1.18.17"),
            (33, "1.19.11"),
            (36, "1.20.5"),
        ],
        oldest_is_floor: false,
    };
    pub const FLANNEL: Self = Self {
        name: "flannel",
        repository: "https://flannel-io.github.io/flannel",
        oldest: "v0.28.9",
        later: &[],
        oldest_is_floor: false,
    };
    pub const METRICS_SERVER: Self = Self {
        name: "metrics-server",
        repository: "https://kubernetes-sigs.github.io/metrics-server",
        oldest: "3.11.0",
        later: &[(27, "3.12.2"), (31, "3.13.1")],
        oldest_is_floor: false,
    };
    /// Earlier versions read a server's `datacenter`, which Hetzner removed in July 2026. The oldest
    /// is only the floor, for clusters that have it: it cannot leave the zone label alone, and
    /// without a cache of servers a few unready nodes use up the project's rate limit.
    pub const HCLOUD_CONTROLLER: Self = Self {
        name: "hcloud-cloud-controller-manager",
        repository: "https://charts.hetzner.cloud",
        oldest: "1.30.1",
        later: &[(24, "1.35.0")],
        oldest_is_floor: true,
    };
    /// It has a floor for the same reason as the controller.
    pub const HCLOUD_CSI: Self = Self {
        name: "hcloud-csi",
        repository: "https://charts.hetzner.cloud",
        oldest: "2.20.2",
        later: &[(33, "2.22.1")],
        oldest_is_floor: true,
    };
    pub const OPENSTACK_CONTROLLER: Self = Self {
        name: "openstack-cloud-controller-manager",
        repository: "https://kubernetes.github.io/cloud-provider-openstack",
        oldest: "2.24.0",
        later: &[
            (25, "2.25.1"),
            (26, "2.26.5"),
            (27, "2.27.6"),
            (28, "2.28.5"),
            (29, "2.29.3"),
            (30, "2.30.5"),
            (31, "2.31.3"),
            (32, "2.32.0"),
            (33, "2.33.1"),
            (34, "2.34.2"),
            (35, "2.35.0"),
            (36, "2.36.0"),
        ],
        oldest_is_floor: false,
    };
    /// Before 2.32, the driver needs the cloud's login on every node.
    pub const CINDER_CSI: Self = Self {
        name: "openstack-cinder-csi",
        repository: Self::OPENSTACK_CONTROLLER.repository,
        oldest: "2.32.2",
        later: &[
            (33, "2.33.1"),
            (34, "2.34.3"),
            (35, "2.35.0"),
            (36, "2.36.0"),
        ],
        oldest_is_floor: true,
    };

    /// One chart serves every version of its program, which [`autoscaler_version`] chooses.
    pub const AUTOSCALER: Self = Self {
        name: "cluster-autoscaler",
        repository: "https://kubernetes.github.io/autoscaler",
        oldest: "9.59.0",
        later: &[],
        oldest_is_floor: false,
    };

    pub const CERT_MANAGER: Self = Self {
        name: "cert-manager",
        repository: "https://charts.jetstack.io",
        oldest: "v1.16.5",
        later: &[(29, "v1.18.6"), (32, "v1.20.3"), (33, "v1.21.1")],
        oldest_is_floor: false,
    };
    pub const EXTERNAL_DNS: Self = Self {
        name: "external-dns",
        repository: "https://kubernetes-sigs.github.io/external-dns",
        oldest: "1.21.1",
        later: &[],
        oldest_is_floor: false,
    };
    /// Kubernetes publishes no chart for this or the next two. These run its official images.
    pub const NODE_LOCAL_DNS: Self = Self {
        name: "node-local-dns",
        repository: "oci://ghcr.io/deliveryhero/helm-charts",
        oldest: "2.9.2",
        later: &[],
        oldest_is_floor: false,
    };
    pub const NODE_PROBLEM_DETECTOR: Self = Self {
        name: "node-problem-detector",
        repository: "oci://ghcr.io/deliveryhero/helm-charts",
        oldest: "2.4.1",
        later: &[],
        oldest_is_floor: false,
    };
    pub const SNAPSHOT_CONTROLLER: Self = Self {
        name: "snapshot-controller",
        repository: "https://piraeus.io/helm-charts",
        oldest: "5.2.0",
        later: &[],
        oldest_is_floor: false,
    };
    pub const TRAEFIK: Self = Self {
        name: "traefik",
        repository: "https://traefik.github.io/charts",
        oldest: "41.3.0",
        later: &[],
        oldest_is_floor: false,
    };

    /// Every chart.
    pub const ALL: [Self; 15] = [
        Self::CALICO,
        Self::CILIUM,
        Self::FLANNEL,
        Self::METRICS_SERVER,
        Self::HCLOUD_CONTROLLER,
        Self::HCLOUD_CSI,
        Self::OPENSTACK_CONTROLLER,
        Self::CINDER_CSI,
        Self::AUTOSCALER,
        Self::CERT_MANAGER,
        Self::EXTERNAL_DNS,
        Self::NODE_LOCAL_DNS,
        Self::NODE_PROBLEM_DETECTOR,
        Self::SNAPSHOT_CONTROLLER,
        Self::TRAEFIK,
    ];

    /// The chart of that name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|chart| chart.name == name)
    }

    /// The version that a new cluster gets.
    pub fn pin(&self, kubernetes: &Version) -> &'static str {
        let mut later = self.later.iter().rev();
        let reached = later.find(|(minor, _)| *minor <= kubernetes.minor);
        reached.map_or(self.oldest, |(_, version)| version)
    }

    /// The version that a cluster which has `installed` gets in an upgrade: never an earlier one,
    /// and for Cilium, which supports nothing else, one minor later at most.
    pub fn pin_after<'a>(&self, installed: &'a str, kubernetes: &Version) -> &'a str {
        let minor = |text: &str| Some(Version::parse(text).ok()?.minor);
        let is_near = |pin: &&str| {
            *self != Self::CILIUM || minor(pin) <= minor(installed).map(|minor| minor + 1)
        };
        let reached = self.later.iter().rev();
        let reached = reached.filter(|(first, _)| *first <= kubernetes.minor);
        let pin = reached.map(|(_, pin)| *pin).find(is_near);
        match pin.unwrap_or(self.oldest) {
            pin if is_at_least(installed, pin) => installed,
            pin => pin,
        }
    }

    /// The version of another minor that a mirror has in the pin's place, if an earlier kedger
    /// filled it.
    pub fn former_pin(&self, kubernetes: &Version) -> Option<&'static str> {
        let had_oldest = match *self {
            Self::CILIUM => kubernetes.minor <= 29,
            Self::HCLOUD_CONTROLLER => kubernetes.minor <= 32,
            _ => false,
        };
        had_oldest.then_some(self.oldest)
    }

    /// Whether any version serves both that Kubernetes and its cloud's API.
    ///
    /// Hetzner's driver sets `seLinuxMount`, which came with Kubernetes 1.25, in every version
    /// from 2.10 on, and so in all above its floor. The other three charts need 1.25 as well.
    pub fn serves(&self, kubernetes: &Version) -> bool {
        let newer = [
            Self::HCLOUD_CSI,
            Self::NODE_PROBLEM_DETECTOR,
            Self::SNAPSHOT_CONTROLLER,
            Self::TRAEFIK,
        ];
        !newer.contains(self) || kubernetes.minor >= 25
    }

    /// The oldest version that still works, if `version` is older than that.
    pub fn floor_above(&self, version: &str) -> Option<&'static str> {
        (self.oldest_is_floor && !is_at_least(version, self.oldest)).then_some(self.oldest)
    }

    /// A chart of the same repository and version whose CRDs must be
    /// applied first. It is too large to be a Helm release.
    pub fn definitions(&self, version: &str) -> Option<&'static str> {
        (*self == Self::CALICO && is_at_least(version, "3.32.0"))
            .then_some("crd.projectcalico.org.v1")
    }

    /// The names of the charts that make up one version.
    pub fn parts(&self, version: &str) -> impl Iterator<Item = &'static str> + use<> {
        self.definitions(version).into_iter().chain([self.name])
    }
}

/// The cluster autoscaler for a version of Kubernetes, whose scheduler it imitates.
///
/// Before 1.33 it cannot read its pools from a file. That one also runs on every Kubernetes back to
/// 1.24: it is the last that needs no API for dynamic resource allocation.
pub fn autoscaler_version(kubernetes: &Version) -> &'static str {
    match kubernetes.minor {
        ..=33 => "1.33.6",
        34 => "1.34.5",
        35 => "1.35.2",
        36.. => "1.36.1",
    }
}

/// Compares two versions of a chart, either of which may begin with `v`.
pub fn is_at_least(version: &str, least: &str) -> bool {
    let parse = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
    parse(version) >= parse(least)
}

/// Where a mirror keeps a chart. Its sum is beside it, with `.sha256` appended.
pub fn chart_path(name: &str, version: &str) -> String {
    format!("charts/{name}-{version}.tgz")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PRODUCT_MINORS;

    #[test]
    fn a_newer_kubernetes_never_gets_an_older_chart_nor_one_below_its_floor() {
        for chart in UpstreamChart::ALL {
            let pin = |minor| chart.pin(&Version::new(1, minor, 0));
            let pins: Vec<_> = PRODUCT_MINORS.map(pin).collect();
            assert!(pins.is_sorted_by(|a, b| is_at_least(b, a)), "{pins:?}");
            assert!(pins.iter().all(|pin| is_at_least(pin, "0.0.1")));
            assert!(pins.iter().all(|pin| chart.floor_above(pin).is_none()));
        }
    }

    #[test]
    fn cilium_never_skips_a_minor_and_no_chart_goes_back() {
        let minor = |text| Version::parse(text).unwrap().minor;
        let kubernetes = |minor| Version::new(1, minor, 0);
        let cilium = UpstreamChart::CILIUM;
        let pins = Vec::from_iter(PRODUCT_MINORS.map(|it| minor(cilium.pin(&kubernetes(it)))));
        assert!(pins.windows(2).all(|two| two[1] <= two[0] + 1), "{pins:?}");
        assert_eq!(minor(cilium.pin_after("1.16.19", &kubernetes(30))), 17);
        assert_eq!(minor(cilium.pin_after("1.17.0", &kubernetes(30))), 18);
        assert_eq!(cilium.pin_after("1.19.99", &kubernetes(34)), "1.19.99");
        let calico = UpstreamChart::CALICO;
        let pin = calico.pin(&kubernetes(32));
        assert_eq!(calico.pin_after("v3.29.7", &kubernetes(32)), pin);
    }

    #[test]
    fn a_build_suffix_changes_no_pin() {
        for (plain, built) in [("1.24.8", "1.24.8+rke2r1"), ("1.36.0", "1.36.0-rc1+k3s1")] {
            let [plain, built] = [plain, built].map(|text| Version::parse(text).unwrap());
            for chart in UpstreamChart::ALL {
                assert_eq!(chart.pin(&plain), chart.pin(&built));
            }
        }
    }

    #[test]
    fn calico_needs_its_definitions_apart_from_3_32_on() {
        assert_eq!(UpstreamChart::CALICO.parts("v3.31.7").count(), 1);
        assert_eq!(UpstreamChart::CALICO.parts("v3.32.0").count(), 2);
    }
}
