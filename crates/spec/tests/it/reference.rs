//! Against kOps' own files and operators' manifests, which are kept outside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use kedger_spec::*;

use crate::{assert_problems, checked, manifests, rules, source};

fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared")
        .join(path);
    if !path.exists() {
        assert!(
            std::env::var_os("CI").is_none(),
            "{} is missing",
            path.display()
        );
        // Written past the test harness, which hides what a passing test prints.
        let note = format!("skipped: {} is missing\n", path.display());
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        return None;
    }
    Some(path)
}

pub fn shared_text(path: &str) -> Option<String> {
    shared(path).map(|path| fs::read_to_string(path).unwrap())
}

fn cloud(name: &'static str) -> CloudRules {
    CloudRules {
        name,
        defaults: Defaults {
            image: Some("ubuntu-24.04".into()),
            machine_type: Some("cx23".into()),
            ..Defaults::kops()
        },
        networking: vec![Networking::Cni, Networking::Calico, Networking::Cilium],
        ..rules()
    }
}

#[test]
fn flags_give_the_same_text_as_kops() {
    for (case, name, count) in [
        ("minimal_hetzner", "minimal.k8s.local", None),
        ("ha_hetzner", "ha.example.com", Some(3)),
    ] {
        let path = format!("data/kops/create_cluster/{case}/expected-v1alpha2.yaml");
        let Some(expected) = shared_text(&path) else {
            return;
        };
        let options = Options {
            name: name.into(),
            zones: vec!["fsn1".into()],
            control_plane_count: count,
            kubernetes_version: Some("v1.32.0".into()),
            networking: Some("cni".into()),
            network_cidr: Some("10.0.0.0/16".into()),
            ..Options::default()
        };
        let mut documents = new_cluster(&options, &cloud("hetzner"))
            .unwrap()
            .documents();
        for document in &mut documents {
            document.set_creation_timestamp("2017-01-01T00:00:00Z");
            document.set_config_base(&format!("memfs://tests/{name}"));
        }
        assert_eq!(to_yaml(&documents), expected);
    }
}

#[test]
fn all_of_kops_manifests_are_read_and_survive_writing() {
    let Some(folder) = shared("data/kops/manifests") else {
        return;
    };
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let bytes = fs::read(entry.path()).unwrap();
        let documents = read(&[Source { name, bytes }]).unwrap();
        assert_eq!(read(&[source(to_yaml(&documents))]), Ok(documents));
    }
}

#[test]
fn a_manifest_from_kops_needs_no_warning() {
    let Some(text) = shared_text("cases/1-hetzner/cluster.yaml") else {
        return;
    };
    assert_eq!(to_yaml(&manifests(&text).documents()), text);
    let text = text
        .replace("hetzner", "local")
        .replace("1.26.7", "1.34.3")
        .replace("calico", "kubenet");
    assert_problems(&checked(&text).unwrap().warnings, &[]);
}

#[test]
fn hetzner_manifests_need_no_warning() {
    let mut rules = CloudRules {
        needs_gateway: true,
        ..cloud("hetzner")
    };
    rules.defaults.pods_in_network = true;
    for path in [
        "cases/1-hetzner/cluster.yaml",
        "cases/operators/hetzner-big-pool-labels.yaml",
    ] {
        let Some(text) = shared_text(path) else {
            return;
        };
        let checked = check(&manifests(&text), &rules, &rules.defaults).unwrap();
        assert_problems(&checked.warnings, &[]);
    }
}

#[test]
fn labels_and_taints_reach_the_group() {
    let Some(text) = shared_text("cases/operators/hetzner-big-pool-labels.yaml") else {
        return;
    };
    let spec = check(&manifests(&text), &cloud("hetzner"), &Defaults::kops())
        .unwrap()
        .spec;
    let group = spec.group("batch-arm").unwrap();
    assert_eq!(Vec::from_iter(group.labels.values()), ["batch", ""]);
    assert_eq!(
        group.taints[0].to_string(),
        "example.org/workload=batch:NoSchedule"
    );
}

#[test]
fn a_group_may_name_the_zone_of_a_borrowed_subnet() {
    let Some(text) = shared_text("cases/operators/openstack-existing-network.yaml") else {
        return;
    };
    let spec = check(&manifests(&text), &cloud("openstack"), &Defaults::kops())
        .unwrap()
        .spec;
    assert_eq!(spec.group("nodes").unwrap().subnets, ["dept_subnet"]);
}
