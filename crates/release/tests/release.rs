//! The pins, the official addresses and the stored form of a release.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kedger_release::{
    Arch, Component, Error, ImageRole, PRODUCT_MINORS, Pins, Release, SUPPORTED_MINORS, end_of_life,
};
use semver::Version;
use serde_json::json;

fn outline(version: &str, arch: Arch) -> Result<Release, Error> {
    Release::outline(&version.parse().unwrap(), arch)
}

#[test]
fn every_supported_minor_has_pinned_sums_for_its_runtime() {
    for minor in SUPPORTED_MINORS {
        for arch in Arch::ALL {
            let release = Release::outline(&Version::new(1, minor, 0), arch).unwrap();
            for component in [
                Component::Containerd,
                Component::Runc,
                Component::CniPlugins,
            ] {
                assert_eq!(
                    release.files[&component].sha256.len(),
                    64,
                    "{component} for 1.{minor}"
                );
            }
        }
    }
}

#[test]
fn only_etcd_lacks_a_sum_in_a_pinned_kubernetes_version() {
    for version in ["1.33.4", "1.34.3", "1.36.3"] {
        for arch in Arch::ALL {
            for (component, file) in outline(version, arch).unwrap().files {
                assert_eq!(file.sha256.is_empty(), component == Component::Etcd);
            }
        }
    }
}

#[test]
fn an_upgrade_never_takes_etcd_back_or_over_a_minor() {
    let etcd = |minor| Version::parse(Pins::of(&Version::new(1, minor, 0)).unwrap().etcd).unwrap();
    for minor in SUPPORTED_MINORS.skip(1) {
        let (old, new) = (etcd(minor - 1), etcd(minor));
        assert!(old <= new && new.minor <= old.minor + 1, "1.{minor}");
    }
}

#[test]
fn versions_without_an_official_release_are_refused() {
    for version in ["1.25.16", "1.38.0", "2.30.0"] {
        let error = outline(version, Arch::Amd64).unwrap_err().to_string();
        assert!(error.contains("from 1.26 to 1.37"), "{error}");
    }
    assert!(matches!(
        outline("1.34.3+eks1", Arch::Amd64),
        Err(Error::BuildSuffix(_))
    ));
    assert!(outline("1.37.0-rc.0", Arch::Amd64).is_ok());
}

#[test]
fn k3s_and_rke2_reach_back_to_1_24_and_every_minor_has_an_end() {
    let mut ends = Vec::new();
    for minor in PRODUCT_MINORS {
        for suffix in ["k3s1", "rke2r12"] {
            let release = outline(&format!("1.{minor}.1+{suffix}"), Arch::Amd64).unwrap();
            assert_eq!(release.files.len(), 4);
            ends.push(end_of_life(&release.kubernetes).unwrap());
        }
    }
    assert!(ends.is_sorted() && ends[0] == "2023-07-28");
    let error = outline("1.23.17+k3s1", Arch::Amd64).unwrap_err();
    assert!(error.to_string().contains("from 1.24 to 1.37"), "{error}");
    for version in ["1.33.4+k3s", "1.33.4+rke21", "1.33.4+k3s1.x"] {
        assert!(outline(version, Arch::Amd64).is_err(), "{version}");
    }
}

#[test]
fn a_release_candidate_of_rke2_has_its_makers_address_and_a_finished_kubectl() {
    let files = outline("1.36.4-rc1+rke2r1", Arch::Arm64).unwrap().files;
    let rke2 = &files[&Component::Rke2];
    assert_eq!(
        rke2.official_url.as_deref().unwrap(),
        "https://github.com/rancher/rke2/releases/download/v1.36.4-rc1%2Brke2r1/rke2.linux-arm64.tar.gz"
    );
    assert!(rke2.path.contains("/v1.36.4-rc1+rke2r1/"));
    assert_eq!(rke2.members, ["bin/rke2"]);
    assert_eq!(files[&Component::Kubectl].version, "1.36.4");
}

#[test]
fn checksum_files_are_where_each_project_puts_them() {
    let release = outline("1.36.3", Arch::Arm64).unwrap();
    let expected = [
        (
            Component::KubeProxy,
            "dl.k8s.io/release/v1.36.3/bin/linux/arm64/kube-proxy.sha256",
        ),
        (
            Component::Etcd,
            "github.com/etcd-io/etcd/releases/download/v3.6.14/SHA256SUMS",
        ),
        (
            Component::Runc,
            "github.com/opencontainers/runc/releases/download/v1.4.3/runc.sha256sum",
        ),
        (
            Component::Containerd,
            "/v2.3.4/containerd-2.3.4-linux-arm64.tar.gz.sha256sum",
        ),
        (
            Component::CniPlugins,
            "/v1.9.1/cni-plugins-linux-arm64-v1.9.1.tgz.sha256",
        ),
    ];
    for (component, end) in expected {
        let url = component.checksum_file(
            release.files[&component].official_url.as_ref().unwrap(),
            release.arch,
        );
        assert!(url.ends_with(end), "{url}");
    }
}

#[test]
fn the_stored_form_is_stable_and_reads_back() {
    let release = outline("1.29.4", Arch::Amd64).unwrap();
    let stored = serde_json::to_value(&release).unwrap();
    assert_eq!(
        stored["files"]["kube-proxy"],
        json!({
            "version": "1.29.4",
            "path": "release/v1.29.4/bin/linux/amd64/kube-proxy",
            "officialUrl": "https://dl.k8s.io/release/v1.29.4/bin/linux/amd64/kube-proxy",
            "sha256": "",
            "origin": "official",
        })
    );
    assert_eq!(
        stored["images"][ImageRole::CoreDns.to_string()],
        json!({"reference": "registry.k8s.io/coredns/coredns:v1.11.1"})
    );
    assert_eq!(serde_json::from_value::<Release>(stored).unwrap(), release);
}

#[test]
fn pinned_sums_agree_with_those_that_kops_records() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/kops/checksums");
    let Ok(files) = fs::read_dir(&folder) else {
        assert!(
            std::env::var_os("CI").is_none(),
            "{} is missing",
            folder.display()
        );
        eprintln!("skipped: {} is missing", folder.display());
        return;
    };
    let mut recorded = BTreeMap::new();
    for file in files {
        let (mut base, mut name) = ("", "");
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            match line.split_once(": ") {
                Some(("- base", url)) => base = url.splitn(4, '/').last().unwrap(),
                Some(("- name", value)) => name = value,
                Some(("  sha256", sum)) => {
                    recorded.insert(format!("{base}{name}"), sum.to_owned());
                }
                _ => {}
            }
        }
    }
    // kOps has no use for Helm.
    let lines = include_str!("../src/sums.txt").lines();
    for line in lines.filter(|line| !line.contains("  helm/")) {
        let (sum, path) = line.split_once("  ").unwrap();
        assert_eq!(recorded[path], sum, "{path}");
    }
}
