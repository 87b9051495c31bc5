//! The pins, the official addresses and the stored form of a release.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kedger_release::{
    Arch, Component, Error, EtcdHazard, ImageRole, NamedVersions, PRODUCT_MINORS, Pins, Release,
    SUPPORTED_MINORS, end_of_life, intermediate_release,
};
use semver::Version;
use serde_json::json;

fn outline(version: &str, arch: Arch) -> Result<Release, Error> {
    Release::outline(&version.parse().unwrap(), arch)
}

#[test]
fn every_pin_has_the_security_fixes_of_its_series() {
    let fixed = [
        "1.7.36", "2.0.14", "2.3.7", "1.3.6", "1.4.4", "3.5.34", "3.6.15", "3.7.2",
    ];
    let fixed = fixed.map(|text| Version::parse(text).unwrap());
    for minor in SUPPORTED_MINORS {
        let pins = Pins::of(&Version::new(1, minor, 0)).unwrap();
        for pin in [pins.containerd, pins.runc, pins.etcd] {
            let pin = Version::parse(pin).unwrap();
            let is_met =
                |it: &Version| (it.major, it.minor) == (pin.major, pin.minor) && *it <= pin;
            assert!(fixed.iter().any(is_met), "{pin} for 1.{minor}");
        }
    }
}

#[test]
fn the_default_release_has_pinned_sums_for_all_but_etcd_and_runc() {
    for arch in Arch::ALL {
        for (component, file) in outline("1.36.3", arch).unwrap().files {
            let is_looked_up = [Component::Etcd, Component::Runc].contains(&component);
            assert_eq!(file.sha256.is_empty(), is_looked_up, "{component}");
        }
    }
}

#[test]
fn a_named_version_applies_unless_it_is_older_than_the_pin_or_another_minor_of_etcd() {
    for (component, named, kubernetes, applies) in [
        (Component::Containerd, "2.0.99", "1.34.3", true),
        (Component::Containerd, "2.3.4", "1.34.3", true),
        (Component::Containerd, "2.3.4", "1.36.3", false),
        (Component::Runc, "1.1.15", "1.34.3", false),
        (Component::Etcd, "3.5.99", "1.33.4", true),
        (Component::Etcd, "3.5.99", "1.34.3", false),
        (Component::Etcd, "3.6.99", "1.33.4", false),
        (Component::Etcd, "3.5.99", "1.33.4+k3s1", false),
    ] {
        let versions = NamedVersions([(component, named.parse().unwrap())].into());
        let release = outline(kubernetes, Arch::Amd64).unwrap();
        let applied = versions.applied(component, &release.kubernetes);
        assert_eq!(applied.is_some(), applies, "{named} with {kubernetes}");
        assert_eq!(versions.would_change(&release), applies);
    }
}

#[test]
fn k3s_and_rke2_reach_etcd_3_6_only_from_3_5_26() {
    for (from, to, through) in [
        ("1.33.4+k3s1", "1.34.3+k3s1", Some("1.33.10+k3s1")),
        ("1.33.7+rke2r1", "1.33.11+rke2r1", Some("1.33.10+rke2r1")),
        ("1.32.9+rke2r1", "1.33.13+rke2r2", Some("1.33.10+rke2r1")),
        ("1.33.4+rke2r1", "1.33.10+rke2r3", None),
        ("1.33.7+rke2r3", "1.34.3+rke2r1", None),
        ("1.32.12+k3s1", "1.33.13+k3s1", None),
        ("1.34.1+k3s1", "1.35.0+k3s1", None),
        ("1.33.4", "1.34.3", None),
    ] {
        let found = intermediate_release(&from.parse().unwrap(), &to.parse().unwrap());
        assert_eq!(found.map(|it| it.to_string()).as_deref(), through, "{from}");
    }
}

#[test]
fn an_upgrade_never_takes_etcd_back_or_over_a_minor() {
    let etcd = |minor| Version::parse(Pins::of(&Version::new(1, minor, 0)).unwrap().etcd).unwrap();
    for minor in SUPPORTED_MINORS.skip(1) {
        let (old, new) = (etcd(minor - 1), etcd(minor));
        assert!(old <= new, "1.{minor}");
        assert_eq!(EtcdHazard::between(&old, &new), None, "1.{minor}");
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
fn a_release_candidate_of_rke2_has_its_upstream_address_and_a_finished_kubectl() {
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
            "github.com/etcd-io/etcd/releases/download/v3.6.15/SHA256SUMS",
        ),
        (
            Component::Runc,
            "github.com/opencontainers/runc/releases/download/v1.4.4/runc.sha256sum",
        ),
        (
            Component::Containerd,
            "/v2.3.7/containerd-2.3.7-linux-arm64.tar.gz.sha256sum",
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
    // kOps has no use for Helm or age, and its records end before containerd 2.3.7.
    let lines = include_str!("../src/sums.txt").lines();
    let unknown = ["  helm/", "/age/", "/v2.3.7/"];
    for line in lines.filter(|line| !unknown.iter().any(|part| line.contains(part))) {
        let (sum, path) = line.split_once("  ").unwrap();
        assert_eq!(recorded[path], sum, "{path}");
    }
}
