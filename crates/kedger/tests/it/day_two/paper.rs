//! Changes to a cluster that is built, on Hetzner's paper machines.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::stored::kept_text;
use crate::hetzner_paper::project::{NAME, Project, text};
use crate::operator::Ran;

fn built() -> Option<Project> {
    let mut project = Project::new()?;
    project.build(NAME, "--networking kubenet");
    Some(project)
}

fn kedger(project: &mut Project, arguments: &str) -> Ran {
    project.run(&format!("kedger {arguments} --name {NAME}"))
}

fn ids(project: &mut Project, kind: &str) -> Vec<u64> {
    let all = project.list(kind).into_iter();
    all.map(|one| one["id"].as_u64().unwrap()).collect()
}

#[test]
fn each_edit_of_a_built_cluster_is_refused_or_planned_and_access_is_exported() {
    let Some(mut project) = built() else { return };
    another_network_range_is_refused(&mut project);
    a_machine_of_another_type_needs_replacing(&mut project);
    a_named_user_gets_a_short_certificate(&mut project);
    oidc_needs_a_provider_and_no_secret(&mut project);
    project.report();
}

fn another_network_range_is_refused(project: &mut Project) {
    let before = kedger(project, "get all -o yaml").succeeds();
    let script = r#"sed -i '/^spec:/a\  serviceClusterIPRange: 172.31.0.0/16' "$1""#;
    project.operator.write("editor.sh", script);
    let edited = project.run(&format!("EDITOR='sh editor.sh' kedger edit cluster {NAME}"));
    let said = edited.fails_saying(&["spec.serviceClusterIPRange cannot change"]);
    assert!(kept_text(&said).contains("172.31.0.0/16"));
    kedger(project, "edit cluster --set spec.networkCIDR=10.0.0.0/15")
        .fails_saying(&["spec.networkCIDR cannot change"]);
    assert_eq!(kedger(project, "get all -o yaml").succeeds(), before);
}

fn a_machine_of_another_type_needs_replacing(project: &mut Project) {
    let worker = project.find("servers", "nodes");
    let edited = kedger(project, "edit ig nodes-fsn1 --set spec.machineType=cx33");
    assert!(
        edited.stderr.contains("rolling-update cluster"),
        "{edited:?}"
    );
    let plan = project.preview(NAME).json();
    let outdated = json!([{
        "machine": worker["name"],
        "reasons": ["machineType"],
        "detail": "machineType: cx23 -> cx33",
    }]);
    assert_eq!(
        (&plan["changes"], &plan["needsReplacing"]),
        (&json!([]), &outdated)
    );
    let plan = kedger(project, "update cluster --phase infrastructure").succeeds();
    assert!(
        plan.contains("need replacing") && plan.contains(text(&worker["name"])),
        "{plan}"
    );

    let instances = kedger(project, "get instances -o json").json();
    let row = |one: &Value| {
        json!([
            one["id"],
            one["status"],
            one["machineType"],
            one["externalIP"]
        ])
    };
    let mut rows: Vec<_> = instances.as_array().unwrap().iter().map(row).collect();
    rows.sort_by_key(|row| row[1].to_string());
    let plane = project.find("servers", "control-plane");
    let expected = [(worker, "NeedsUpdate"), (plane, "UpToDate")].map(|(server, status)| {
        json!([
            server["id"].to_string(),
            status,
            "cx23",
            server["public_net"]["ipv4"]["ip"]
        ])
    });
    assert_eq!(rows, expected);

    kedger(project, "edit ig nodes-fsn1 --set spec.machineType=cx23").succeeds();
    assert!(project.preview(NAME).json()["needsReplacing"][0].is_null());
}

/// The user that `export kubeconfig` writes with these flags, over what it wrote before.
fn exported(project: &mut Project, flags: &str) -> Value {
    kedger(
        project,
        &format!("export kubeconfig --kubeconfig config {flags}"),
    )
    .succeeds();
    let config = fs::read_to_string(project.operator.path("config")).unwrap();
    serde_saphyr::from_str::<Value>(&config).unwrap()["users"][0]["user"].take()
}

fn a_named_user_gets_a_short_certificate(project: &mut Project) {
    let user = exported(
        project,
        "--as ann --as-group dev --as-group ops --lifetime 2h",
    );
    let pem = BASE64_STANDARD
        .decode(text(&user["client-certificate-data"]))
        .unwrap();
    project.operator.write("ann.crt", &pem);
    let subject = project
        .run("openssl x509 -noout -subject -nameopt RFC2253 -in ann.crt")
        .succeeds();
    let mut parts: Vec<_> = subject
        .trim()
        .trim_start_matches("subject=")
        .split([',', '+'])
        .collect();
    parts.sort_unstable();
    assert_eq!(parts, ["CN=ann", "O=dev", "O=ops"]);
    let end = kedger_pki::expiry(str::from_utf8(&pem).unwrap()).unwrap();
    let left = end.duration_since(Timestamp::now());
    assert!(left > SignedDuration::from_hours(1) && left <= SignedDuration::from_hours(2));
    kedger(
        project,
        "export kubeconfig --as ann --as-group system:masters",
    )
    .fails_saying(&["--admin"]);
}

fn oidc_needs_a_provider_and_no_secret(project: &mut Project) {
    kedger(project, "export kubeconfig --oidc").fails_saying(&["oidcIssuerURL"]);
    let issuer = "--set spec.kubeAPIServer.oidcIssuerURL=https://id.example.test";
    kedger(
        project,
        &format!("edit cluster {issuer} --set spec.kubeAPIServer.oidcClientID=k8s"),
    )
    .succeeds();
    let user = exported(project, "--oidc");
    assert_eq!(Vec::from_iter(user.as_object().unwrap().keys()), ["exec"]);
    let arguments = user["exec"]["args"].as_array().unwrap();
    for wanted in [
        "--oidc-issuer-url=https://id.example.test",
        "--oidc-client-id=k8s",
    ] {
        assert!(arguments.contains(&json!(wanted)), "{user}");
    }
}

#[test]
fn control_planes_that_come_and_go_leave_no_volume_behind() {
    let Some(mut project) = built() else { return };
    let held = |project: &mut Project| ["servers", "volumes"].map(|kind| ids(project, kind));
    let before = held(&mut project);
    for group in ["b", "c"] {
        kedger(
            &mut project,
            &format!("create ig {group} --role control-plane --edit=false"),
        )
        .succeeds();
    }
    project.converge(NAME);
    assert_eq!(held(&mut project).map(|ids| ids.len()), [4, 6]);
    for group in ["b", "c"] {
        kedger(&mut project, &format!("delete ig {group} --yes")).succeeds();
    }
    assert_eq!(held(&mut project), before);
    assert_eq!(project.changes(NAME), [""; 0]);
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_promoted_ssh_key_replaces_the_projects() {
    let Some(mut project) = built() else { return };
    let keys = |project: &mut Project| -> Vec<_> {
        let all = project.list("ssh_keys").into_iter();
        all.map(|key| key["public_key"].clone()).collect()
    };
    let (old, servers) = (keys(&mut project), ids(&mut project, "servers"));
    let created = kedger(&mut project, "create keypair ssh").succeeds();
    project.converge(NAME);
    assert_eq!(keys(&mut project), old);
    kedger(&mut project, "promote keypair ssh").fails_saying(&["update cluster --yes"]);

    // Paper machines cannot be given a key, so this notes what an update of real ones would.
    let mut record = project.operator.record(NAME, "cluster");
    let trusted = record["keysInUse"]["ssh"]["trusted"]
        .as_array_mut()
        .unwrap();
    trusted.push(json!(created.split_whitespace().last()));
    let file = project
        .operator
        .store()
        .join(NAME)
        .join("cluster.record.json");
    fs::write(file, record.to_string()).unwrap();

    kedger(&mut project, "promote keypair ssh").succeeds();
    project.converge(NAME);
    let new = project.operator.record(NAME, "keys")["ssh"]["primary"]["public"].take();
    assert!(!old.contains(&new));
    assert_eq!(
        (keys(&mut project), ids(&mut project, "servers")),
        (vec![new], servers)
    );
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}
