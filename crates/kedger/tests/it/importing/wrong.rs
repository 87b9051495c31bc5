//! Files that are wrong, or only look it.

use std::fs::File;

use serde_json::json;

use super::{Moved, SMALL, import};
use crate::operator::{Operator, Ran};

#[test]
fn a_file_means_the_same_however_it_was_saved_or_is_given() {
    let operator = Operator::new();
    let expected = import(&operator, SMALL).succeeds();
    let windows = format!("\u{feff}{}", SMALL.replace('\n', "\r\n"));
    let forms = [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("---\n{}...\n", SMALL.replace(": 2", ": '2' # two")).into_bytes(),
    ];
    for form in forms {
        assert_eq!(import(&operator, form).succeeds(), expected);
    }
    let mut piped = operator.kedger_command("import hetzner-k3s -");
    operator.write("in.yaml", format!("{SMALL}colour: blue\n"));
    let ran = Ran::of(piped.stdin(File::open(operator.path("in.yaml")).unwrap()));
    assert!(ran.stderr.contains("standard input:"), "{ran:?}");
    assert_eq!(ran.succeeds(), expected);
}

#[test]
fn an_unknown_key_is_named_with_the_one_that_was_meant() {
    let moved = Moved::of(&(SMALL.replace("instance_count", "instance_cuont") + "colour: blue\n"));
    moved.says("in.yaml:8: worker_node_pools[0].instance_cuont: is not a setting of hetzner-k3s");
    moved.says("did you mean instance_count?");
    moved.says("in.yaml:9: colour: is not a setting");
}

#[test]
fn a_value_that_kedger_refuses_is_left_out_with_a_warning() {
    let moved = Moved::of(&format!(
        "{}  labels: [{{key: a, value: b}}, {{key: c, value: not a label}}, {{value: d}}]
  taints: [{{key: a, value: 'b:Never'}}, {{key: c, value: d}}, {{key: e, value: 'f:Never'}}]
  autoscaling: {{enabled: true, max_instances: 2}}
api_server_hostname: https://api.example.org
cluster_autoscaler_args: [--expander least-waste, verbose]
addons: {{cluster_autoscaler: {{max_node_provision_time: soon}}}}
networking: {{allowed_networks: {{ssh: [office, 203.0.113.7/32]}}}}
",
        SMALL.replace("1.36.3", "1.21.3")
    ));
    let (cluster, web) = (moved.spec("shop"), moved.spec("web"));
    assert_eq!(web["nodeLabels"], json!({"a": "b"}));
    assert_eq!(cluster["sshAccess"], json!(["203.0.113.7/32"]));
    assert_eq!(web["taints"], json!(["c=d:NoSchedule"]));
    assert_eq!(cluster["clusterAutoscaler"], json!({"enabled": true}));
    let flags = &cluster["addonOverrides"]["cluster-autoscaler"]["values"]["extraArgs"];
    assert_eq!(*flags, json!({"expander": "least-waste"}));
    let left_out = moved
        .warnings()
        .into_iter()
        .filter(|it| it.contains("is left out"));
    let lines = Vec::from_iter(left_out.map(|it| it.split(':').nth(1).unwrap()));
    assert_eq!(lines.join(" "), "2 9 9 10 10 12 13 14 15", "{}", moved.said);
}

#[test]
fn a_wrong_file_prints_no_manifest_and_every_cause_with_its_line() {
    let operator = Operator::new();
    let with = |more: &str| format!("{SMALL}{more}\n");
    let masters = |more: &str| SMALL.replace("cx23", &format!("cx23\n  {more}"));
    #[rustfmt::skip]
    let files: [(String, &[&str]); 13] = [
        (String::new(), &["in.yaml:1: this is not a configuration of hetzner-k3s"]),
        ("apiVersion: v1".into(), &["this is a manifest"]),
        (with("image: [a"), &["invalid YAML"]),
        (with("cluster_name: b"), &["in.yaml:9: the key \"cluster_name\" is repeated"]),
        (with("---\na: b"), &["in.yaml:10: a second document"]),
        ("cluster_nmae: a".into(), &["cluster_name: is required", "k3s_version: is required", "masters_pool: is required", "did you mean cluster_name?"]),
        (
            SMALL.replace(": 2", ": two") + "networking: [a]\nkubelet_args: a\nprotect_against_deletion: maybe",
            &["in.yaml:8: worker_node_pools[0].instance_count: \"two\"", "in.yaml:9: networking: must be a mapping", "in.yaml:10: kubelet_args: must be a list", "in.yaml:11: protect_against_deletion: \"maybe\""],
        ),
        (with("  autoscaling: {enabled: true, min_instances: 3, max_instances: 2}"), &["in.yaml:9", "3 is more than max_instances, 2"]),
        (masters("instance_count: 2"), &["in.yaml:5", "odd number"]),
        (masters("instance_count: 3\n  locations: [fsn1, hel1]"), &["in.yaml:6", "has 2 locations, and instance_count is 3"]),
        (with("  location: ash"), &["in.yaml:9", "different network zones"]),
        (with("- {name: WEB, instance_type: cx23}"), &["in.yaml:9", "another group is named \"web\""]),
        (with("networking:\n  cluster_cidr: 10.0.0.0/8"), &["in.yaml:", "overlaps"]),
    ];
    for (file, words) in files {
        let ran = import(&operator, &file);
        assert_eq!(ran.stdout, "", "{file}");
        ran.fails_saying(words);
    }
    import(&operator, b"\x1f\x8b\x08\0").fails_saying(&["not UTF-8 or UTF-16 text"]);
    (operator.kedger("import hetzner-k3s none.yaml")).fails_saying(&["cannot read none.yaml"]);
}

#[test]
fn a_secret_in_the_wrong_place_is_not_printed_either() {
    let (operator, token) = (Operator::new(), "Hush".repeat(16));
    operator.write(
        "key",
        format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{token}\n"),
    );
    for (more, status) in [
        (format!("hetzner_tokn: {token}"), 0),
        (format!("{token}: a"), 0),
        ("networking: {ssh: {public_key_path: key}}".to_owned(), 0),
        (format!("hetzner_token: \"{token}"), 1),
        (format!("hetzner_token:{token}\nimage: a"), 1),
        (format!("k3s_upgrade_concurrency: {token}"), 1),
        (
            format!("k3s_upgrade_concurrency: a line that is long enough to be cut\n  {token}"),
            1,
        ),
        (
            "hetzner_token: &t HushHush-HushHush\nimage: *t".to_owned(),
            1,
        ),
    ] {
        let ran = import(&operator, format!("{SMALL}{more}\n"));
        assert_eq!(ran.status, Some(status), "{more}: {ran:?}");
        assert!(!format!("{ran:?}").contains("Hush"), "{ran:?}");
    }
}
