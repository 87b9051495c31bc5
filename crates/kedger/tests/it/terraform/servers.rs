//! The module with the inputs of cktf's current release, on paper machines.

use kedger_spec::{Distro, config_keys};
use serde_json::{Value, json};

use super::desk::{Desk, TERRAFORM, TOFU};
use super::paper::plan_with;
use crate::support::{shared, workspace};

const EVERYTHING: &str = include_str!("servers.tf");
/// No machine boots, and nothing waits for Terraform to save its state.
const OVERRIDE: &str = r#"
resource "kedger_checkpoint" "this" { count = 0 }
resource "kedger_cluster" "this" {
  identity = kedger_identity.this.state
  phase    = "infrastructure"
}
"#;

#[test]
fn a_configuration_of_the_current_release_plans_and_its_bad_input_is_named() {
    let report = shared("cases/reports/cktf-current-inputs.tf");
    let Some((report, desk)) = report.zip(Desk::paper(TERRAFORM)) else {
        return;
    };
    desk.borrow_network("10.0.0.0/16", &["10.0.1.0/24"]);
    desk.write("main.tf", &std::fs::read_to_string(report).unwrap());
    desk.edit("KEDGER", workspace().to_str().unwrap());
    for (theirs, ours) in [("tok", "hcloud_token"), ("net", "network_id")] {
        desk.edit(&format!("\"{theirs}\""), &format!("\"{ours}\""));
        desk.edit(&format!("var.{theirs}"), &format!("var.{ours}"));
    }
    desk.run("init").succeeds();
    let plan = desk.run("plan").succeeds();
    for words in ["3 to add", "\"master-a\"", "\"agent-b\"", "\"pool-c\""] {
        assert!(plan.contains(words), "no {words} in:\n{plan}");
    }
    assert!(!plan.contains("not a known field"), "{plan}");

    let (agents, agent) = ("agents  =", "b = {");
    #[rustfmt::skip]
    let refusals: [(_, _, &[&str]); 6] = [
        (
            agents,
            r#"ssh_keys = ["a", "b"]
            hcloud_bastion = { host = "jump", private_key = lower("NOT-TO-BE-SHOWN") }
            registries = { "docker.io" = { url = "a" } }
            agents ="#,
            &["Only one of ssh_keys", "KEDGER_SSH_PROXY", "an endpoint for each host"],
        ),
        (
            "agents  = { b = {",
            r#"masters = { m = { type = "cx23", location = "nbg1" } }
            network_id = "other"
            registries = { mirrors = { "a.io" = { endpoint = ["https://a"] } } }
            agents = { b = { channel = "latest", registries = { mirrors = { "a.io" = {} } },"#,
            &["either masters or servers", "one of network_id and hcloud_network", "stable, latest", "differ for: a.io"],
        ),
        (agent, "b = { configs = { debgu = true },", &[r#"agents["b"]"#, "did you mean debug?"]),
        (agents, "hcloud_gateway = \"10.0.0.1\"\nagents =", &["0.0.0.0/0"]),
        (agents, "ssh_keys = [\"nobody\"]\nagents =", &["nobody", "set ssh_keys"]),
        ("var.network_id", "404", &["no network 404", "set hcloud_network"]),
    ];
    for (from, to, words) in refusals {
        let said = plan_with(&desk, from, to).fails_saying(words);
        assert!(!said.contains("not-to-be-shown"), "{said}");
    }
    assert_eq!(desk.end(), ["network theirs"]);
}

#[test]
fn every_current_input_reaches_the_manifests_and_the_certificate_lasts() {
    let Some(desk) = Desk::paper(TOFU) else {
        return;
    };
    desk.borrow_network("10.0.0.0/16", &["10.0.1.0/24"]);
    let module = workspace().join("terraform/modules/hcloud");
    let module = shlex::try_quote(module.to_str().unwrap()).unwrap();
    desk.write("override.tf", OVERRIDE);
    (desk.sh(&format!("cp -r {module} module; mv override.tf module"))).succeeds();
    desk.write("main.tf", EVERYTHING);
    desk.run("init").succeeds();
    let applied = desk.apply();
    assert!(!applied.contains("not-to-be-shown"), "{applied}");
    desk.has_nothing_to_change();

    let manifests = desk.kedger_on_state("get -o json").json();
    let spec = |name: &str| {
        let mut all = manifests.as_array().unwrap().iter();
        &all.find(|it| it["metadata"]["name"] == name).unwrap()["spec"]
    };
    let (cluster, pool) = (spec("harbour"), spec("pool-big-ones"));
    let before = "set +e\ntrap 'exit 0' EXIT\necho not-to-be-shown\n";
    #[rustfmt::skip]
    let expectations = [
        (&cluster["kubernetesVersion"], json!("v1.34.3+k3s1")),
        (&cluster["serviceClusterIPRange"], json!("10.245.0.0/16")),
        (&cluster["scheduleOnControlPlanes"], json!(true)),
        (&cluster["clusterAutoscaler"]["enabled"], json!(true)),
        (&cluster["addons"][0]["name"], json!("my-team")),
        (&cluster["k3s"]["server"], json!({"debug": true, "etcd-expose-metrics": true, "kubelet-arg": ["v=2"]})),
        (&cluster["k3s"]["registries"]["mirrors"], json!({"docker.io": {"endpoint": ["https://a.example"]}, "quay.io": {"endpoint": ["https://b.example"]}})),
        (&cluster["k3s"]["registries"]["configs"]["a.example"]["auth"]["username"], json!("u")),
        (&spec("agent-1")["k3s"]["config"], json!({"debug": true, "kubelet-arg": ["max-pods=50"]})),
        (&spec("agent-1")["k3s"]["before"], json!([before])),
        (&pool["k3s"]["config"], json!({"debug": true, "kubelet-arg": ["v=2"]})),
        (&pool["maxSize"], json!(2)),
    ];
    for (found, expected) in expectations {
        assert_eq!(*found, expected);
    }
    assert_eq!(desk.servers("").len(), 2);

    let outputs = || desk.run("output -json").json();
    let first = outputs();
    for name in ["ca_crt", "client_crt", "client_key"] {
        desk.write(name, first["all"]["value"][name].as_str().unwrap());
    }
    let verify = "openssl verify -purpose sslclient -CAfile ca_crt client_crt
        test \"$(openssl x509 -in client_crt -noout -pubkey)\" = \"$(openssl pkey -in client_key -pubout)\"
        openssl x509 -in client_crt -noout -subject";
    assert!(desk.sh(verify).succeeds().contains("system:masters"));
    desk.edit("max_size = 2", "max_size = 3");
    assert!(desk.apply().contains("1 changed"));
    assert_eq!(outputs(), first);
    desk.run("destroy -auto-approve").succeeds();
    assert_eq!(desk.end(), ["network theirs"]);
}

#[test]
fn the_module_knows_the_keys_of_an_agent() {
    let file = workspace().join("terraform/modules/hcloud/agent_keys.json");
    let listed: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for distro in [Distro::K3s, Distro::Rke2] {
        let mut keys = Vec::from_iter(config_keys(distro, false));
        keys.sort_unstable();
        assert_eq!(listed[distro.name()], json!(keys));
    }
}
