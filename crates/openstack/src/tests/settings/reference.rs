//! Against kOps' own files and operators' manifests, which are kept outside the repository.

use std::io::Write;
use std::path::Path;

use kedger_spec::{Options, new_cluster, to_yaml};
use serde_json::{Value, json};

use super::flags::options;
use super::{assert_problems, checked, list, manifests, some, spec, with};
use crate::{check, rules};

fn shared(path: &str) -> Option<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared")
        .join(path);
    let text = std::fs::read_to_string(&path).ok();
    if text.is_none() {
        let note = format!("skipped: {} is missing\n", path.display());
        assert!(std::env::var_os("CI").is_none(), "{note}");
        // Written past the test harness, which hides what a passing test prints.
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    text
}

/// The options of one of kOps' cases, which has them under its internal names.
fn options_of(case: &Value) -> Options {
    let text = |key: &str| {
        case[key]
            .as_str()
            .or(case[key][0].as_str())
            .unwrap_or_default()
    };
    // Without a flag, the sizes are those of kOps' mock cloud.
    let size = |key: &str| some(case[key][0].as_str().unwrap_or("n1-standard-1"));
    let octavia = (case["OpenstackLBOctavia"] == true).to_string();
    Options {
        name: text("ClusterName").to_owned(),
        zones: list(&[text("Zones")]),
        image: some(text("Image")),
        kubernetes_version: some(text("KubernetesVersion")),
        control_plane_count: serde_json::from_value(case["ControlPlaneCount"].clone()).unwrap(),
        control_plane_size: size("ControlPlaneSizes"),
        node_size: size("NodeSizes"),
        network_cidr: some(text("NetworkCIDRs")),
        networking: some(text("Networking")),
        api_loadbalancer_type: some(text("APILoadBalancerType")),
        topology: some(text("Topology")),
        dns: some(text("DNSType")),
        ..options(&[
            ("--os-octavia", &octavia),
            ("--os-ext-net", text("OpenstackExternalNet")),
            ("--os-ext-subnet", text("OpenstackExternalSubnet")),
            ("--os-lb-floating-subnet", text("OpenstackLBSubnet")),
            ("--os-dns-servers", text("OpenstackDNSServers")),
        ])
    }
}

#[test]
fn flags_give_the_same_text_as_kops() {
    for case in ["ha_openstack", "ha_openstack_nodns", "ha_openstack_octavia"] {
        let file = |name| shared(&format!("data/kops/create_cluster/{case}/{name}.yaml"));
        let Some((given, expected)) = file("options").zip(file("expected-v1alpha2")) else {
            return;
        };
        let options = options_of(&serde_saphyr::from_str(&given).unwrap());
        let manifests = new_cluster(&options, &rules()).unwrap();
        assert_problems(&checked(&manifests).unwrap().warnings, &["share one zone"]);
        let mut documents = manifests.documents();
        for document in &mut documents {
            document.set_creation_timestamp("2017-01-01T00:00:00Z");
            document.set_config_base(&format!("memfs://tests/{}", options.name));
        }
        assert_eq!(to_yaml(&documents), expected, "{case}");
    }
}

#[test]
fn kops_manifests_with_subnets_in_no_zone_check() {
    for case in ["minimal_openstack", "openstack_floatingip"] {
        let Some(text) = shared(&format!("data/kops/manifests/{case}.yaml")) else {
            return;
        };
        let spec = checked(&manifests(&text.replace("alwaysAllow", "rbac")))
            .unwrap()
            .spec;
        assert_eq!(spec.subnets[0].cidr, Some(spec.network_cidr));
        assert_eq!(spec.group("nodes").unwrap().zones, ["us-test1-a"]);
    }
}

#[test]
fn a_manifest_for_an_existing_network_needs_no_warning() {
    let Some(text) = shared("cases/operators/openstack-existing-network.yaml") else {
        return;
    };
    assert_eq!(spec(&text).subnets[0].cidr, "10.55.36.0/22".parse().ok());
}

/// A mapping with every field of a schema, all null.
fn skeleton(schema: &Value) -> Value {
    match schema["properties"].as_object() {
        Some(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), skeleton(field)))
            .collect(),
        None => Value::Null,
    }
}

#[test]
fn every_field_of_kops_definition_is_known() {
    let Some(text) = shared("data/kops/crds/kops.k8s.io_clusters.yaml") else {
        return;
    };
    let definition: Value = serde_saphyr::from_str(&text).unwrap();
    let root = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let fields = &skeleton(root)["spec"]["cloudConfig"]["openstack"];
    assert!(fields["router"].is_object());
    let text = with(&format!("cloudConfig: {}", json!({"openstack": fields})));
    assert_problems(&check::problems(&manifests(&text)), &[]);
}
