//! Where each project publishes its builds, and what their archives hold.

use semver::Version;

use crate::{
    Arch, Component, Download, Image, ImageRole, Origin, Pins, pinned_sum, upstream_version,
    url_path,
};

pub(crate) fn download(
    component: Component,
    kubernetes: &Version,
    pins: &Pins,
    arch: Arch,
) -> Download {
    let version = match (pins.version_of(component), component.product()) {
        (Some(pin), _) => pin.to_owned(),
        (None, Some(_)) => kubernetes.to_string(),
        (None, None) => upstream_version(kubernetes).to_string(),
    };
    component.official(&version, arch)
}

pub(crate) fn image(role: ImageRole, pins: &Pins) -> Image {
    let reference = match role {
        ImageRole::Pause => format!("registry.k8s.io/pause:{}", pins.pause),
        ImageRole::CoreDns => format!("registry.k8s.io/coredns/coredns:v{}", pins.coredns),
        ImageRole::Probe => format!("registry.k8s.io/e2e-test-images/busybox:{}", pins.probe),
    };
    Image {
        reference,
        archive: None,
    }
}

impl Component {
    /// The official file of `version`. Its sum is empty unless it is pinned.
    pub fn official(self, version: &str, arch: Arch) -> Download {
        let path = self.official_path(version, arch);
        Download {
            official_url: Some(self.official_url(version, arch)),
            sha256: pinned_sum(&path).unwrap_or_default().to_owned(),
            origin: Origin::Official,
            members: self.members(version, arch),
            version: version.to_owned(),
            path,
        }
    }

    /// The address at which upstream publishes `version`.
    pub fn official_url(self, version: &str, arch: Arch) -> String {
        let host = if self.is_kubernetes() {
            "dl.k8s.io"
        } else {
            "github.com"
        };
        let path = url_path(&self.official_path(version, arch));
        format!("https://{host}/{path}")
    }

    /// The path, without a host, at which upstream publishes `version`.
    pub fn official_path(self, version: &str, arch: Arch) -> String {
        let (repository, file) = match self {
            Self::Etcd => (
                "etcd-io/etcd",
                format!("etcd-v{version}-linux-{arch}.tar.gz"),
            ),
            Self::Containerd => (
                "containerd/containerd",
                format!("containerd-{version}-linux-{arch}.tar.gz"),
            ),
            Self::Runc => ("opencontainers/runc", format!("runc.{arch}")),
            Self::CniPlugins => (
                "containernetworking/plugins",
                format!("cni-plugins-linux-{arch}-v{version}.tgz"),
            ),
            Self::K3s if arch == Arch::Amd64 => ("k3s-io/k3s", "k3s".to_owned()),
            Self::K3s => ("k3s-io/k3s", format!("k3s-{arch}")),
            Self::Rke2 => ("rancher/rke2", format!("rke2.linux-{arch}.tar.gz")),
            Self::Rke2Images => ("rancher/rke2", format!("rke2-images.linux-{arch}.tar.zst")),
            Self::Crictl => (
                "kubernetes-sigs/cri-tools",
                format!("crictl-v{version}-linux-{arch}.tar.gz"),
            ),
            _ => return format!("release/v{version}/bin/linux/{arch}/{self}"),
        };
        format!("{repository}/releases/download/v{version}/{file}")
    }

    /// The [members](Download::members) that nodes need from the official archive.
    pub fn members(self, version: &str, arch: Arch) -> Vec<String> {
        let (folder, programs): (String, &[&str]) = match self {
            Self::Etcd => (
                format!("etcd-v{version}-linux-{arch}"),
                &["etcd", "etcdctl", "etcdutl"],
            ),
            Self::Containerd => (
                "bin".into(),
                &["containerd", "containerd-shim-runc-v2", "ctr"],
            ),
            Self::CniPlugins => (".".into(), &["bridge", "host-local", "loopback", "portmap"]),
            Self::Rke2 => ("bin".into(), &["rke2"]),
            Self::Crictl => return vec!["crictl".to_owned()],
            _ => return Vec::new(),
        };
        programs
            .iter()
            .map(|program| format!("{folder}/{program}"))
            .collect()
    }

    /// The checksum file that upstream publishes beside `file`, which is a path or an address.
    pub fn checksum_file(self, file: &str, arch: Arch) -> String {
        let folder = file.trim_end_matches(|c| c != '/');
        match self {
            Self::Etcd => format!("{folder}SHA256SUMS"),
            Self::Runc => format!("{folder}runc.sha256sum"),
            Self::Containerd => format!("{file}.sha256sum"),
            Self::K3s | Self::Rke2 | Self::Rke2Images => format!("{folder}sha256sum-{arch}.txt"),
            _ => format!("{file}.sha256"),
        }
    }
}
