//! kOps' own manifests, and every field that kedger says it applies.

use std::fs;
use std::path::Path;

use kedger_spec::fields::{Shape, Support, table};
use kedger_spec::{Kind, Manifests, Source};
use serde_json::{Value, json};

use super::{NAME, with_cluster};
use crate::operator::{Operator, Ran};
use crate::support::shared;

fn documents(bytes: impl Into<Vec<u8>>) -> Vec<kedger_spec::Document> {
    let (name, bytes) = (String::new(), bytes.into());
    kedger_spec::read(&[Source { name, bytes }]).unwrap()
}

#[test]
fn kops_manifests_fit_the_schema_and_are_stored_whole_or_refused_by_their_cloud() {
    let Some(folder) = shared("data/kops/manifests") else {
        return;
    };
    let operator = Operator::new();
    let schema = jsonschema::validator_for(&operator.kedger("toolbox schema").json()).unwrap();
    let (mut stored, mut strange) = (Vec::new(), Vec::new());
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        // An older kOps wrote this into manifests, and kedger refuses it.
        let text = fs::read_to_string(&path)
            .unwrap()
            .replace("alwaysAllow", "rbac");
        let (given, stem) = (documents(text.as_str()), path.file_stem().unwrap());
        if !given.iter().all(|it| schema.is_valid(it.value())) {
            strange.push(stem.to_owned());
        }
        let operator = Operator::new();
        operator.write("given.yaml", &text);
        let ran = operator.kedger("create -f given.yaml");
        let cloud = given[0].value()["spec"]["cloudProvider"].as_str().unwrap();
        if !["hetzner", "openstack"].contains(&cloud) {
            ran.fails_saying(&[&format!("the cloud {cloud:?} is not supported")]);
            continue;
        }
        ran.succeeds();
        let printed = operator.kedger(&format!("get all {} -o yaml", given[0].name()));
        let mut printed = documents(printed.succeeds());
        printed[0].set_config_base(given[0].value()["spec"]["configBase"].as_str().unwrap());
        assert_eq!(printed, given);
        stored.push(stem.to_owned());
    }
    stored.sort();
    assert_eq!(
        stored,
        [
            "minimal_hetzner",
            "minimal_openstack",
            "openstack_floatingip"
        ]
    );
    // They have fields that kOps' own definitions lack.
    strange.sort();
    assert_eq!(
        strange,
        [
            "complex",
            "minimal_gce_plb",
            "minimal_gce_plb_apiserver",
            "minimal_openstack",
            "openstack_floatingip"
        ]
    );
}

#[test]
fn an_unknown_field_is_kept_with_a_warning_and_is_an_error_when_strict() {
    let operator = with_cluster("");
    let words = ["spec.kubelet.unheard", "is not a known field"];
    let mut cluster = operator.kedger("get cluster -o json").json();
    cluster["spec"]["kubelet"]["unheard"] = json!(9);
    operator.write("again.json", cluster.to_string());
    let replaced = operator.kedger("replace -f again.json");
    assert!(replaced.stderr.contains(words[1]), "{replaced:?}");
    let stored = operator.kedger("get cluster -o json").json();
    assert_eq!(stored["spec"]["kubelet"]["unheard"], 9);
    for line in [
        "replace -f again.json",
        "update cluster",
        "create cluster --cloud local --dry-run -o yaml --set spec.kubelet.unheard=9",
    ] {
        operator
            .kedger(&format!("{line} --strict"))
            .fails_saying(&words);
    }
}

#[test]
fn a_misspelt_flag_is_refused_with_the_right_one() {
    let Some(file) = shared("cases/operators/openstack-misspelt-flag.args") else {
        return;
    };
    let operator = Operator::new();
    let ran = operator.kedger(&fs::read_to_string(file).unwrap());
    ran.fails_saying(&["'--os-ext-network'", "'--os-ext-net'"]);
    assert!(!operator.store().exists());
}

/// Puts a value at a path of the table's, in the first item of each list.
fn put(document: &mut Value, path: &str, value: Value) {
    let slot = path.split('.').fold(&mut document["spec"], |holder, key| {
        let Some(key) = key.strip_suffix("[]") else {
            return &mut holder[key];
        };
        if holder[key].is_null() {
            holder[key] = json!([{}]);
        }
        &mut holder[key][0]
    });
    *slot = value;
}

fn gathered(values: &Value) -> Manifests {
    let clusters = kedger_spec::gather(documents(values.to_string()), |_| None);
    clusters.unwrap().remove(0)
}

/// Only what reads a field can object to a value of the wrong shape in it.
#[test]
fn every_field_that_the_table_calls_applied_is_read() {
    let operator = Operator::new();
    let clusters = [
        "--cloud hetzner --zones fsn1",
        "--cloud openstack --zones a --image a --node-size a --control-plane-size a",
        "--cloud local",
        "--cloud local --distribution k3s",
        "--cloud local --distribution rke2",
    ]
    .map(|flags| {
        let line = format!("create cluster {NAME} {flags} --dry-run -o json");
        operator.kedger(&line).json()
    });
    let mut unread = Vec::new();
    for (kind, index) in [(Kind::Cluster, 0), (Kind::InstanceGroup, 2)] {
        for (path, entry) in table(kind).iter().filter(|(_, it)| it.support.is_applied()) {
            let is_read = |values: &Value| {
                let mut values = values.clone();
                if path.starts_with("networking.") && entry.shape == Shape::Block {
                    values[0]["spec"]["networking"] = json!({});
                }
                put(&mut values[index], path, json!([[{}]]));
                let found = kedger_cluster::Dependencies::new(kedger_providers::ALL)
                    .warnings(&gathered(&values))
                    .err();
                let start = format!("spec.{}", path.replace("[]", "[0]"));
                found.is_some_and(|all| all.0.iter().any(|it| it.message.starts_with(&start)))
            };
            if path != "cloudProvider" && !clusters.iter().any(is_read) {
                unread.push(format!("{kind} {path}"));
            }
        }
    }
    assert_eq!(unread, [""; 0]);
}

/// The words after `ExecStart=` in a rendered unit, but for those that systemd fills in.
fn arguments(unit: &Path) -> Vec<String> {
    let text = fs::read_to_string(unit).unwrap();
    let lines = text
        .lines()
        .filter(|line| line.starts_with("  ") && !line.contains('$'));
    lines
        .map(|line| line.trim_matches([' ', '\\', '"']).to_owned())
        .collect()
}

#[test]
fn kubernetes_programs_take_every_flag_that_a_field_can_set() {
    let operator = with_cluster("");
    let mut values = operator.kedger("get all -o json").json();
    let flags = table(Kind::Cluster)
        .iter()
        .filter(|(_, it)| it.support == Support::Flag);
    for (path, entry) in flags.clone() {
        let sample = match (path.rsplit('.').next().unwrap(), entry.shape) {
            ("authenticationConfigFile", _) => continue,
            ("authorizationMode", _) => json!("Node,RBAC"),
            ("serviceNodePortRange", _) => json!("1-2"),
            ("proxyMode", _) => json!("nftables"),
            ("bindAddress" | "metricsBindAddress", _) => json!("127.0.0.1"),
            ("featureGates", _) => json!({ "AllAlpha": false }),
            ("minResyncPeriod", _) | (_, Shape::Duration) => json!("1m"),
            (_, Shape::Bool) => json!(true),
            (_, Shape::Texts) => json!(["1"]),
            (_, Shape::Map) => json!({ "cpu": "1" }),
            ("evictionHard" | "evictionSoft", _) => json!("a<1"),
            ("evictionSoftGracePeriod" | "evictionMinimumReclaim", _) => json!("a=1"),
            _ => json!(1),
        };
        put(&mut values[0], path, sample);
    }
    operator.write("all.json", values.to_string());
    operator.kedger("replace -f all.json").succeeds();
    let machines = operator.kedger("toolbox render --out out").succeeds();
    let units = operator
        .path(machines.lines().next().unwrap())
        .join("etc/systemd/system");
    let assets = operator.kedger("get assets -o json").json();
    for (section, program) in [
        ("kubelet", "kubelet"),
        ("kubeProxy", "kube-proxy"),
        ("kubeAPIServer", "kube-apiserver"),
        ("kubeControllerManager", "kube-controller-manager"),
        ("kubeScheduler", "kube-scheduler"),
    ] {
        let arguments = arguments(&units.join(format!("{program}.service")));
        for (path, entry) in flags
            .clone()
            .filter(|it| it.0.starts_with(&format!("{section}.")))
        {
            let start = format!("--{}=", entry.target(path).unwrap());
            assert!(arguments.iter().any(|it| it.starts_with(&start)), "{path}");
        }
        let files = assets["files"].as_array().unwrap().iter();
        let mut files = files.filter_map(|file| file["download"].as_str());
        let file = files
            .find(|it| it.ends_with(&format!("/{program}")))
            .unwrap();
        let install = ["-m", "755", file, program];
        Ran::of(operator.command("install").args(install)).succeeds();
        // It parses all its flags, and then only prints its version.
        let run = |more: &[&str]| {
            let mut command = operator.command(operator.path(program));
            Ran::of(command.args(&arguments).args(more).arg("--version"))
        };
        run(&[]).succeeds();
        run(&["--unheard-of"]).fails_saying(&["unknown flag"]);
        fs::remove_file(operator.path(program)).unwrap();
    }
}
