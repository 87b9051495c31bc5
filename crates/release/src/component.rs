//! The parts of a node.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A program, or an archive of programs, that is installed on nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Component {
    /// The node agent.
    Kubelet,
    /// The Service proxy.
    KubeProxy,
    /// The command-line client.
    Kubectl,
    /// The API server.
    KubeApiserver,
    /// The controller manager.
    KubeControllerManager,
    /// The scheduler.
    KubeScheduler,
    /// etcd and its tools.
    Etcd,
    /// containerd, its shim and `ctr`.
    Containerd,
    /// The OCI runtime.
    Runc,
    /// The reference CNI plugins.
    CniPlugins,
}

impl Component {
    /// Every component, in order.
    pub const ALL: [Self; 10] = [
        Self::Kubelet,
        Self::KubeProxy,
        Self::Kubectl,
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::KubeScheduler,
        Self::Etcd,
        Self::Containerd,
        Self::Runc,
        Self::CniPlugins,
    ];

    /// Its name, which for a single program is also the program's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Kubectl => "kubectl",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Etcd => "etcd",
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::CniPlugins => "cni-plugins",
        }
    }

    /// Whether it is released with Kubernetes and has its version.
    pub fn is_kubernetes(self) -> bool {
        !matches!(
            self,
            Self::Etcd | Self::Containerd | Self::Runc | Self::CniPlugins
        )
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a cluster needs a container image for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageRole {
    /// Holds each pod's namespaces.
    Pause,
    /// Serves cluster DNS.
    CoreDns,
    /// BusyBox, for checking the pod network and DNS.
    Probe,
}

impl ImageRole {
    /// Every role, in order.
    pub const ALL: [Self; 3] = [Self::Pause, Self::CoreDns, Self::Probe];
}

impl fmt::Display for ImageRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pause => "pause",
            Self::CoreDns => "coredns",
            Self::Probe => "probe",
        })
    }
}
