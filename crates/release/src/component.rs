//! The parts of a node.

use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::Product;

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
    /// All of k3s.
    K3s,
    /// rke2's program, which takes the rest from images.
    Rke2,
    /// Those images, Canal's included. Only a release from a mirror has them.
    Rke2Images,
    /// The client of the container runtime. Only official releases of upstream Kubernetes may have it.
    Crictl,
}

impl Component {
    /// Those of upstream Kubernetes, in order.
    pub const UPSTREAM: [Self; 10] = [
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

    /// Those that every release of a version has.
    pub fn needed_by(version: &Version) -> Vec<Self> {
        match Product::of(version) {
            // etcd is there for its tools alone.
            Some(product) => vec![
                Self::Kubectl,
                Self::Etcd,
                Self::CniPlugins,
                product.program(),
            ],
            None => Self::UPSTREAM.to_vec(),
        }
    }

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
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
            Self::Rke2Images => "rke2-images",
            Self::Crictl => "crictl",
        }
    }

    /// Whether it is released with Kubernetes and has its version.
    pub fn is_kubernetes(self) -> bool {
        matches!(
            self,
            Self::Kubelet
                | Self::KubeProxy
                | Self::Kubectl
                | Self::KubeApiserver
                | Self::KubeControllerManager
                | Self::KubeScheduler
        )
    }

    /// The product that it is released with, and whose version it has.
    pub fn product(self) -> Option<Product> {
        match self {
            Self::K3s => Some(Product::K3s),
            Self::Rke2 | Self::Rke2Images => Some(Product::Rke2),
            _ => None,
        }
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
