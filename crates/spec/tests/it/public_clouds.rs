//! Routed pod ranges, bastions and gateways.

use kedger_spec::*;

use crate::{CLUSTER, assert_problems, edited, manifests, rules, with};

fn cloud() -> CloudRules {
    let mut rules = rules();
    rules.defaults.pods_in_network = true;
    rules.networking.push(Networking::Cilium);
    rules.roles.push(Role::Bastion);
    rules.needs_gateway = true;
    rules
}

fn checked(text: &str) -> Result<Checked, Problems> {
    check(&manifests(text), &cloud(), &cloud().defaults)
}

fn options() -> Options {
    Options {
        name: "a.test".into(),
        ..Options::default()
    }
}

#[test]
fn only_kubenet_takes_its_pod_range_from_the_network() {
    let pods = |text: &str| checked(text).unwrap().spec.pod_cidr.to_string();
    assert_eq!(pods(CLUSTER), "10.1.128.0/17");
    assert_eq!(pods(&with("podCIDR: 10.1.16.0/20")), "10.1.16.0/20");
    assert_eq!(pods(&with("networking: {cni: {}}")), "100.96.0.0/11");
}

#[test]
fn what_the_cloud_cannot_run_is_refused() {
    for (text, start) in [
        (
            with("podCIDR: 10.2.0.0/16"),
            "c.yaml:6: spec.podCIDR: 10.2.0.0/16 must be a part",
        ),
        (
            with("podCIDR: 10.1.0.0/16"),
            "c.yaml:6: spec.podCIDR: 10.1.0.0/16 must be a part",
        ),
        (
            edited("z1}", "z1, cidr: 10.1.200.0/24}"),
            "c.yaml:14: spec.subnets[0].cidr: 10.1.200.0/24 overlaps the pod range",
        ),
        (
            edited("0.0/16", "0.0/22"),
            "c.yaml:12: spec.networkCIDR: the pod range 10.1.2.0/23 has room for 2",
        ),
        (
            edited("Public", "Private"),
            "c.yaml:13: spec.subnets: cp is on a private subnet",
        ),
        (
            with("kubeProxy: {enabled: false}"),
            "c.yaml:6: spec.kubeProxy.enabled: kubenet needs",
        ),
    ] {
        assert_problems(&checked(&text).unwrap_err().0, &[start]);
    }
}

#[test]
fn defaults_stored_without_the_pod_rule_keep_their_pod_range() {
    let mut stored = serde_json::to_value(cloud().defaults).unwrap();
    stored
        .as_object_mut()
        .unwrap()
        .remove("podsInNetwork")
        .unwrap();
    assert_eq!(
        serde_json::from_value::<Defaults>(stored).unwrap(),
        rules().defaults
    );
}

#[test]
fn a_private_cluster_over_several_zones_gets_its_gateway() {
    let zones = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    let options = Options {
        topology: Some("private".into()),
        networking: Some("cilium".into()),
        network_id: Some("4711".into()),
        bastion_image: Some("own".into()),
        zones: zones(&["fsn1", "nbg1"]),
        control_plane_zones: zones(&["fsn1", "nbg1", "hel1"]),
        ..options()
    };
    let manifests = new_cluster(&options, &cloud()).unwrap();
    let Checked { spec, warnings } = check(&manifests, &cloud(), &cloud().defaults).unwrap();
    assert_problems(&warnings, &[]);
    let bastions = spec.group("bastions").unwrap();
    assert_eq!((bastions.role, bastions.min_size), (Role::Bastion, 1));
    assert_eq!(bastions.subnets, ["fsn1", "hel1", "nbg1"]);
    assert_eq!(bastions.image, "own");
    assert_eq!(spec.groups.len(), 6);
    assert_eq!(spec.network_id.as_deref(), Some("4711"));
    assert!(!spec.kube_proxy);
}

#[test]
fn a_bastion_needs_a_private_topology_and_a_cloud_that_has_them() {
    let options = Options {
        bastion: true,
        ..options()
    };
    let problems = |rules| new_cluster(&options, &rules).unwrap_err().0;
    assert_problems(&problems(cloud()), &["--bastion: a bastion is for private"]);
    assert_problems(&problems(rules()), &["--bastion: the local cloud has no"]);
}

#[test]
fn further_machine_types_need_a_cloud_that_can_fall_back() {
    let policy = "role: Node\n  mixedInstancesPolicy: {instances: [large, small, huge, large]}";
    let manifests = manifests(&edited("role: Node", policy));
    let able = CloudRules {
        alternative_types: true,
        ..cloud()
    };
    let Checked { spec, warnings } = check(&manifests, &able, &able.defaults).unwrap();
    assert_problems(&warnings, &[]);
    assert_eq!(
        spec.group("web").unwrap().alternative_types,
        ["large", "huge"]
    );
    assert_problems(
        &check(&manifests, &cloud(), &able.defaults).unwrap_err().0,
        &["c.yaml:33: spec.mixedInstancesPolicy.instances: the local cloud cannot fall back"],
    );
}
