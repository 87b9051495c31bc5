//! The table of fields, against kOps' definitions and the manual.

use std::collections::{BTreeMap, BTreeSet};

use kedger_spec::fields::{Entry, Shape, Support, table};
use kedger_spec::{Kind, parse_yaml};
use serde_json::Value;

use crate::reference::shared_text;
use crate::{assert_problems, checked, with};

const KINDS: [(Kind, &str); 3] = [
    (Kind::Cluster, "clusters"),
    (Kind::InstanceGroup, "instancegroups"),
    (Kind::SshCredential, "sshcredentials"),
];

/// Follows a definition down until the table has decided on all below, and notes the entries met.
fn cover(kind: Kind, path: &str, definition: &Value, met: &mut BTreeSet<String>) {
    let entry = table(kind).get(path);
    if let Some(entry) = entry {
        let fits = match (entry.shape, definition["type"].as_str()) {
            (Shape::Text | Shape::Duration, Some("string"))
            | (Shape::Bool, Some("boolean"))
            | (Shape::Int, Some("integer"))
            | (Shape::Quantity, None)
            | (Shape::Block, Some("object"))
            | (Shape::Any, _) => true,
            (Shape::Texts, Some("array")) => definition["items"]["type"] == "string",
            (Shape::Map, Some("object")) => definition["additionalProperties"]["type"] == "string",
            _ => false,
        };
        assert!(
            fits && entry.support != Support::Own,
            "{kind} {path}: {entry:?}"
        );
        met.insert(path.to_owned());
    }
    if entry.is_some_and(|entry| entry.shape != Shape::Block) {
        return;
    }
    if definition["type"] == "array" {
        return cover(kind, &format!("{path}[]"), &definition["items"], met);
    }
    let inner = definition["properties"].as_object();
    assert!(
        inner.is_some() || entry.is_some(),
        "the table lacks {kind} {path}"
    );
    for (key, definition) in inner.into_iter().flatten() {
        let path = format!("{path}.{key}");
        cover(kind, path.trim_start_matches('.'), definition, met);
    }
}

#[test]
fn the_table_has_every_field_of_kops_and_no_other_but_its_own() {
    for (kind, plural) in KINDS {
        let Some(text) = shared_text(&format!("data/kops/crds/kops.k8s.io_{plural}.yaml")) else {
            return;
        };
        let definition = parse_yaml(plural, &text).unwrap().remove(0);
        let mut versions = definition["spec"]["versions"].as_array().unwrap().iter();
        let version = versions.find(|one| one["name"] == "v1alpha2").unwrap();
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let mut met = BTreeSet::new();
        cover(kind, "", spec, &mut met);
        let strange = table(kind).iter();
        let strange =
            strange.filter(|(path, it)| it.support != Support::Own && !met.contains(*path));
        assert_eq!(Vec::from_iter(strange.map(|(path, _)| path)), [""; 0]);
    }
}

#[test]
fn a_field_sets_the_flag_that_it_sets_in_kops() {
    let Some(text) = shared_text("data/kops/component-flags.tsv") else {
        return;
    };
    let flags: BTreeMap<_, _> = (text.lines())
        .map(|line| {
            let cells: Vec<_> = line.split('\t').collect();
            (format!("{}.{}", cells[0], cells[1]), cells[3])
        })
        .collect();
    for (path, entry) in table(Kind::Cluster) {
        let theirs = match path.split_once(".leaderElection") {
            Some((_, rest)) => format!("*.leaderElection{rest}"),
            None => path.replace("masterKubelet", "kubelet"),
        };
        // kOps puts these two in a file.
        if entry.support == Support::Flag
            && !["kubeScheduler.qps", "kubeScheduler.burst"].contains(&&**path)
        {
            assert_eq!(entry.target(path).unwrap(), flags[&theirs], "{path}");
        }
    }
}

#[test]
fn each_field_is_applied_said_to_mean_nothing_or_refused_with_its_path() {
    let warnings = |fields| checked(&with(fields)).unwrap().warnings;
    for quiet in [
        "kubelet: {maxPods: 50, authorizationMode: webhook, anonymousAuth: false}",
        "iam: {legacy: false}",
        "channel: stable",
        "api: {dns: {}}\n  topology: {dns: {type: None}}",
        "kubelet: {cloudProvider: external}",
        "certManager: {enabled: false, image: x}",
        "warmPool: {enabled: false}",
        "kubeDNS: {provider: CoreDNS, replicas: 2}",
    ] {
        assert_problems(&warnings(quiet), &[]);
    }
    for (fields, warning) in [
        (
            "isolateMasters: true",
            "spec.isolateMasters: has no meaning here",
        ),
        ("api: {dns: {}}", "spec.api.dns: has no meaning here"),
        ("keyStore: s3://keys", "spec.keyStore: has no meaning here"),
        ("channel: alpha", "spec.channel: has no meaning here"),
        (
            "kubeProxy: {cpuRequest: 1}",
            "spec.kubeProxy.cpuRequest: has no meaning here",
        ),
        ("project: x", "spec.project: has no meaning here"),
        (
            "sshKeyName: x",
            "spec.sshKeyName: has no meaning on the local cloud",
        ),
        (
            "kubelet: {maxPod: 5}",
            "spec.kubelet.maxPod: is not a known field\n  help  did you mean maxPods?",
        ),
        (
            "hooks: [{manifest: x, befor: [a]}]",
            "spec.hooks[0].befor: is not a known field",
        ),
    ] {
        let found = warnings(fields);
        assert_problems(&found, &[&format!("c.yaml:6: {warning}")]);
        assert_eq!(found[0].is_unknown_field(), warning.contains("known"));
    }
    for (fields, error) in [
        (
            "authentication: {kopeio: {}}",
            "spec.authentication.kopeio: is not supported",
        ),
        (
            "kubelet: {registerNode: false}",
            "spec.kubelet.registerNode: can only be true",
        ),
        (
            "kubeAPIServer: {securePort: 6443}",
            "spec.kubeAPIServer.securePort: can only be 443",
        ),
        ("topology: private", "spec.topology: must be a mapping"),
    ] {
        let found = checked(&with(fields)).unwrap_err();
        assert_problems(&found.0, &[&format!("c.yaml:6: {error}")]);
    }
}

#[test]
fn only_the_requests_that_kops_writes_for_etcd_are_dropped_in_silence() {
    for (request, warnings) in [("100m", 0), ("200m", 0), ("2", 1)] {
        let text = crate::edited(
            "    name: main",
            &format!("    name: main\n    cpuRequest: {request}"),
        );
        assert_eq!(
            checked(&text).unwrap().warnings.len(),
            warnings,
            "{request}"
        );
    }
}

/// The heading under which the manual has a field, and what is left of its path.
fn split(path: &str) -> (&str, &str) {
    const APART: [&str; 15] = [
        "certManager",
        "cloudConfig",
        "cloudControllerManager",
        "clusterAutoscaler",
        "containerd",
        "etcdClusters[]",
        "externalDns",
        "kubeAPIServer",
        "kubeControllerManager",
        "kubeDNS",
        "kubeProxy",
        "kubeScheduler",
        "kubelet",
        "nodeProblemDetector",
        "snapshotController",
    ];
    let parts = path.split_once('.');
    parts
        .filter(|(first, _)| APART.contains(first) || *first == "networking")
        .unwrap_or(("", path))
}

fn outcome(entry: &Entry) -> (u8, &'static str) {
    match entry.support {
        Support::Applied | Support::Config => (0, "Applied"),
        Support::Flag => (1, "Applied as a flag"),
        Support::Value => (1, "Applied as a chart value"),
        Support::Own => (2, "Applied, and not kOps'"),
        Support::Needless => (3, "Without meaning"),
        Support::Moot => (4, "Without meaning, and warned of"),
        Support::Refused => (5, "Refused"),
    }
}

fn reference() -> String {
    let mut text = include_str!("fields-preface.md").to_owned();
    for (kind, _) in KINDS {
        let mut sections: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
        for (path, entry) in table(kind) {
            let (section, rest) = split(path);
            let is_repeat =
                path.starts_with("masterKubelet.") || kind != Kind::Cluster && !section.is_empty();
            let name = match entry.operand {
                Some(value) if !entry.support.is_applied() => format!("`{rest}` (but `{value}`)"),
                Some(flag) if entry.support == Support::Flag => format!("`{rest}` (`--{flag}`)"),
                Some(value) if entry.support == Support::Value => format!("`{rest}` (`{value}`)"),
                _ => format!("`{rest}`"),
            };
            if !is_repeat {
                let rows = sections.entry(section).or_default();
                rows.entry((outcome(entry), entry.note))
                    .or_default()
                    .push(name);
            }
        }
        for (section, rows) in sections {
            let holder = format!("spec.{section}");
            let holder = holder.trim_end_matches('.');
            text += &format!("\n## {kind}: `{holder}`\n\n| Outcome | Fields |\n|---|---|\n");
            for (((_, outcome), note), names) in rows {
                let colon = if note.is_empty() { "" } else { ": " };
                text += &format!("| {outcome}{colon}{note} | {} |\n", names.join(", "));
            }
        }
    }
    text
}

#[test]
fn the_manuals_reference_is_what_the_table_says() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/fields.md");
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(path, reference()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == reference();
    assert!(is_current, "run this test with INSTA_UPDATE=always");
}
