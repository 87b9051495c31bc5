//! What the command says and renders for k3s and rke2, without a cloud.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};

const NAME: &str = "a.k8s.local";

fn draft(operator: &Operator, flags: &str) -> Ran {
    operator.kedger(&format!(
        "create cluster {NAME} --cloud hetzner --zones fsn1 --dry-run -o yaml {flags}"
    ))
}

/// Stores what the flags stand for, with `more` in the cluster's `spec`.
fn store(operator: &Operator, flags: &str, more: &str) -> Ran {
    let manifests = draft(operator, flags).succeeds();
    operator.write(
        "a.yaml",
        manifests.replacen("spec:\n", &format!("spec:\n{more}"), 1),
    );
    operator.kedger("create -f a.yaml")
}

fn warnings(ran: &Ran) -> String {
    let lines = ran
        .stderr
        .lines()
        .filter(|line| line.starts_with("warning: "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_flag_or_the_version_chooses_the_distribution() {
    let operator = Operator::new();
    for (flags, expected) in [
        ("--distribution k3s", json!(["k3s", "stable"])),
        (
            "--distribution rke2 --kubernetes-version v1.33",
            json!(["rke2", "v1.33"]),
        ),
        (
            "--kubernetes-version v1.24.8+rke2r1",
            json!(["rke2", "v1.24.8+rke2r1"]),
        ),
        (
            "--kubernetes-version 1.33.4+k3s1",
            json!(["k3s", "1.33.4+k3s1"]),
        ),
        ("--kubernetes-version 1.33.4", json!([null, "1.33.4"])),
    ] {
        let manifests = kedger_spec::parse_yaml("", &draft(&operator, flags).succeeds()).unwrap();
        let spec = &manifests[0]["spec"];
        assert_eq!(
            json!([spec["distribution"], spec["kubernetesVersion"]]),
            expected
        );
    }
    draft(
        &operator,
        "--distribution rke2 --kubernetes-version v1.24.3+k3s1",
    )
    .fails_saying(&[
        "--kubernetes-version: \"v1.24.3+k3s1\" is a version of k3s",
        "v1.24.3+rke2r1",
    ]);
    draft(&operator, "--distribution k0s").fails_saying(&["--distribution", "k3s, rke2"]);
}

#[test]
fn an_old_version_is_stored_with_warnings_of_its_age_and_of_what_it_lacks() {
    const AGE: &str = "Kubernetes 1.24 reached its end of life on 2023-07-28";
    const LOSS: &str = "hcloud-csi is left out";
    for flags in [
        "--kubernetes-version v1.24.8+rke2r1",
        "--distribution k3s --kubernetes-version v1.24",
    ] {
        let operator = Operator::new();
        for ran in [draft(&operator, flags), store(&operator, flags, "")] {
            let said = warnings(&ran);
            for words in [AGE, LOSS, "PersistentVolumeClaims get no volumes"] {
                assert_eq!(said.matches(words).count(), 1, "{ran:?}");
            }
            ran.succeeds();
        }
    }
    let said = |flags| warnings(&draft(&Operator::new(), flags));
    let next = said("--kubernetes-version v1.25.3+k3s1");
    assert!(
        next.contains("end of life") && !next.contains(LOSS),
        "{next}"
    );
    let unwanted = said(
        "--kubernetes-version v1.24.3+k3s1 --set spec.addonOverrides.hcloud-csi.enabled=false",
    );
    assert!(
        unwanted.contains(AGE) && !unwanted.contains(LOSS),
        "{unwanted}"
    );
    // What it stands for is not known yet.
    assert_eq!(said("--distribution k3s"), "");
}

#[test]
fn an_unknown_configuration_key_stores_nothing() {
    let operator = Operator::new();
    let more =
        "  k3s:\n    server: {tls-sans: [a], cni: calico}\n    agent: {disable: [traefik]}\n";
    store(&operator, "--distribution k3s", more).fails_saying(&[
        "a.yaml:8: spec.k3s.server.tls-sans: is not a setting of `k3s server`",
        "did you mean tls-san?",
        "a.yaml:8: spec.k3s.server.cni",
        "a.yaml:9: spec.k3s.agent.disable",
    ]);
    assert!(!operator.store().exists());
    draft(
        &operator,
        "--distribution rke2 --set spec.rke2.server.cluster-init=true",
    )
    .fails_saying(&["--set: spec.rke2.server.cluster-init: is not a setting of `rke2 server`"]);
}

fn all_text(folder: &Path) -> String {
    let text = |path: &Path| match path.is_dir() {
        true => all_text(path),
        false => fs::read_to_string(path).unwrap(),
    };
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| text(&entry.unwrap().path())).collect()
}

#[test]
fn rendering_shows_each_machines_configuration_and_no_secret() {
    for (product, port) in [("k3s", 6443), ("rke2", 9345)] {
        let mut operator = Operator::new();
        // The cache is no mirror for a cloud, and rendering asks no other.
        operator.variables = vec![("KEDGER_MIRROR".to_owned(), String::new())];
        let more = format!(
            "  {product}:\n    server: {{etcd-s3-secret-key: hush-bucket, etcd-s3-bucket: shown}}\n    \
             registries: {{configs: {{a.example: {{auth: {{username: me, password: hush-registry}}}}}}}}\n"
        );
        let flags = format!("--distribution {product} --control-plane-count 3");
        store(&operator, &flags, &more).succeeds();
        let own = format!("spec.{product}");
        let edit =
            format!("--set {own}.environment.KEY=hush-variable --set {own}.before=hush-script");
        (operator.kedger(&format!(
            "edit instancegroup nodes-fsn1 --name {NAME} {edit}"
        )))
        .succeeds();
        let ran = operator.kedger(&format!("toolbox render {NAME} --out out"));
        assert!(ran.stderr.contains("is a guess"), "{ran:?}");
        let folders = ran.succeeds();

        let config = |folder: &str| {
            let path = operator.path(&format!("{folder}/etc/rancher/{product}/config.yaml"));
            let mut config =
                kedger_spec::parse_yaml("", &fs::read_to_string(path).unwrap()).unwrap();
            config.remove(0)
        };
        let configs: Vec<Value> = folders.lines().map(config).collect();
        let count = |key, value: Value| configs.iter().filter(|one| one[key] == value).count();
        assert_eq!(count("server", Value::Null), 1);
        assert_eq!(
            count("server", json!(format!("https://192.0.2.2:{port}"))),
            3
        );
        assert_eq!(count("etcd-s3-bucket", json!("shown")), 3);

        let text = all_text(&operator.path("out"));
        for secret in ["hush-", "PRIVATE KEY-----", "::server:", "::node:"] {
            assert!(!text.contains(secret), "{product} shows {secret}");
        }
        let servers = folders
            .lines()
            .filter(|folder| folder.contains("control-plane"));
        let password = |folder| all_text(&operator.path(&format!("{folder}/etc/rancher/node")));
        let token = |folder| {
            fs::read_to_string(
                operator.path(&format!("{folder}/etc/rancher/{product}/agent-token")),
            )
        };
        for folder in servers {
            assert_eq!(password(folder).trim(), "(secret)");
            assert_eq!(token(folder).unwrap().trim(), "(secret)");
        }
    }
}
