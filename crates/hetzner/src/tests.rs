//! The add-ons of clusters that are created by the provider's own rules.

use kedger_cloud::{Addon, Provider};
use kedger_spec::{Effect, Options, Spec, Taint};
use serde_json::{Value, json};

use crate::addons::Account;
use crate::credentials::DEFAULT_ENDPOINT;
use crate::{Hetzner, autoscaler};

fn spec(distribution: &str, set: &[&str]) -> Spec {
    let options = Options {
        name: "a.k8s.local".to_owned(),
        zones: vec!["fsn1".to_owned()],
        distribution: Some(distribution.to_owned()),
        set: set.iter().map(ToString::to_string).collect(),
        ..Options::default()
    };
    let rules = Hetzner.rules();
    let manifests = kedger_spec::new_cluster(&options, &rules).unwrap();
    let checked = kedger_spec::check(&manifests, &rules, &rules.defaults);
    checked.unwrap().spec
}

fn autoscaler_of(spec: &Spec) -> Addon {
    autoscaler::example(spec).unwrap().addon
}

#[test]
fn balancers_hide_their_private_addresses_only_under_ipvs() {
    let hides = |spec: Spec| {
        let values = Account::example().controller(&spec);
        values["env"]["HCLOUD_LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS"]["value"] == "true"
    };
    let mode = |mode| spec("kubernetes", &[&format!("spec.kubeProxy.proxyMode={mode}")]);
    assert!(hides(mode("ipvs")) && !hides(mode("nftables")));
    let mut k3s = spec("k3s", &[]);
    assert!(!hides(k3s.clone()));
    (k3s.distro_config.agent).insert("kube-proxy-arg".to_owned(), json!(["proxy-mode=ipvs"]));
    assert!(hides(k3s));
}

#[test]
fn each_controller_tolerates_the_taints_of_control_planes_and_not_those_of_workers() {
    let mut spec = spec("k3s", &[]);
    let passed = json!("CriticalAddonsOnly=true:NoExecute");
    spec.distro_config
        .server
        .insert("node-taint".to_owned(), passed);
    for group in &mut spec.groups {
        group.taints.push(Taint {
            key: format!("example.org/{}", group.role),
            value: Some("yes".to_owned()),
            effect: Effect::NoSchedule,
        });
    }
    let account = Account::example();
    for tolerations in [
        &account.controller(&spec)["additionalTolerations"],
        &account.driver(&spec)["controller"]["tolerations"],
        &autoscaler_of(&spec).chart.unwrap().values["tolerations"],
    ] {
        let has = |key| {
            let toleration = json!({ "key": key, "operator": "Exists" });
            tolerations.as_array().unwrap().contains(&toleration)
        };
        assert!(has("CriticalAddonsOnly") && has("example.org/ControlPlane"));
        assert!(!has("example.org/Node"), "{tolerations}");
    }
}

#[test]
fn an_empty_pool_fits_pods_that_select_linux() {
    let addon = autoscaler_of(&spec("kubernetes", &[]));
    let config = addon.objects[0]["stringData"]["config.json"].as_str();
    let config: Value = serde_json::from_str(config.unwrap()).unwrap();
    let labels = &config["nodeConfigs"]["example"]["labels"];
    assert_eq!(labels["kubernetes.io/os"], "linux");
}

#[test]
fn only_an_endpoint_that_is_not_hetzners_is_passed_on() {
    let (spec, mut account) = (spec("kubernetes", &[]), Account::example());
    let endpoint = ("HCLOUD_ENDPOINT".to_owned(), account.endpoint.to_owned());
    assert_eq!(account.api_variables(&spec), [endpoint].into());
    account.endpoint = DEFAULT_ENDPOINT;
    assert!(account.api_variables(&spec).is_empty());
}

#[test]
fn the_cloud_controller_restarts_when_the_network_is_another() {
    let (spec, mut account) = (spec("kubernetes", &[]), Account::example());
    let before = account.controller(&spec);
    account.network = "99".to_owned();
    let after = account.controller(&spec);
    assert_ne!(before["podAnnotations"], after["podAnnotations"]);
}

#[test]
fn a_subnet_that_is_created_again_holds_the_address_that_machines_know_the_api_by() {
    let spec = spec("kubernetes", &[]);
    let subnets = |api: &str| crate::layout::subnets(&spec, None, api.parse().ok())[0].to_string();
    assert_eq!(subnets("none"), "10.0.0.0/24");
    assert_eq!(subnets("10.0.0.240"), "10.0.0.0/24");
    assert_eq!(subnets("10.0.255.240"), "10.0.0.0/16");
}
