use std::fs;

use serde_json::json;

use super::Checkout;
use crate::hetzner_paper::project::NAME;

#[test]
fn a_new_cluster_is_previewed_without_a_trace_and_then_created() {
    let Some(mut checkout) = Checkout::new() else {
        return;
    };
    let preview = checkout
        .project
        .run("kedger apply -f git --detailed-exitcode");
    assert_eq!(preview.status, Some(2), "{preview:?}");
    assert!(preview.stdout.contains("create  machine") && !preview.stdout.contains("host key"));
    assert!(
        checkout
            .project
            .run("kedger apply -f git -v")
            .succeeds()
            .contains("host key")
    );
    assert!(!checkout.project.operator.store().exists());

    checkout.edit("git/web.yaml", "cx23", "cx99");
    checkout.apply("-f git --yes").fails_saying(&["cx99"]);
    checkout
        .project
        .run("kedger get clusters")
        .succeeds_saying(&["no clusters"]);
    checkout.edit("git/web.yaml", "cx99", "cx23");
    checkout.apply("-f git --yes").succeeds();
    assert_eq!(checkout.project.list("servers").len(), 2);
    checkout.apply("-f git --detailed-exitcode").succeeds();
}

#[test]
fn a_preview_has_values_rules_replacements_and_the_price_and_needs_only_a_read_only_token() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    checkout.edit("git/web.yaml", "machineType: cx23", "machineType: cx33");
    checkout.add("  nodePortAccess: [192.0.2.0/24]");
    checkout.add("  charts: [{name: db, repository: 'oci://example.org/c', chart: db, version: 1.0.0, values: {dsn: swordfish, replicas: 3}}]");
    checkout.add("  fileAssets: [{path: /etc/word, content: swordfish}]");
    let before = checkout.everything();

    let plan = checkout.apply("-f git -o json").json();
    let field = json!({ "kind": "InstanceGroup", "name": "web", "path": "spec.machineType", "old": "cx23", "new": "cx33" });
    assert!(
        plan["fields"].as_array().unwrap().contains(&field),
        "{plan:#}"
    );
    assert_eq!(
        plan["needsReplacing"][0]["detail"],
        "machineType: cx23 -> cx33"
    );
    let cost = |key: &str| plan["monthlyCost"][key].as_u64().unwrap();
    assert!(cost("plannedCents") > cost("nowCents"));
    let read_only = "HCLOUD_TOKEN=$KEDGER_SIM_READ_ONLY_TOKEN kedger apply -f git --phase infrastructure -o json";
    assert_eq!(checkout.project.run(read_only).json(), plan);

    for format in ["table", "markdown", "json"] {
        let ran = checkout.apply(&format!("-f git -o {format} --detailed-exitcode"));
        assert_eq!(ran.status, Some(2));
        for words in [
            "add tcp 30000-32767 from 192.0.2.0/24",
            "cx23 -> cx33",
            "values.replicas",
            "(secret)",
        ] {
            assert!(ran.stdout.contains(words), "no {words} in:\n{}", ran.stdout);
        }
        assert!(!format!("{ran:?}").contains("swordfish") && !ran.stdout.contains('\x1b'));
    }
    let coloured = "CLICOLOR_FORCE=1 kedger apply -f git --phase infrastructure";
    assert!(
        checkout
            .project
            .run(coloured)
            .succeeds()
            .contains("\x1b[33mupdate")
    );
    assert_eq!(checkout.everything(), before);

    checkout.project.run("kedger replace -f git").succeeds();
    let update = format!("kedger update cluster {NAME} --phase infrastructure -o json");
    let same = checkout.project.run(&update).json();
    for key in ["fields", "changes", "needsReplacing", "monthlyCost"] {
        assert_eq!(same[key], plan[key], "{key}");
    }
}

#[test]
fn a_group_that_the_files_lack_is_listed_and_goes_only_with_prune() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    fs::remove_file(checkout.project.operator.path("git/web.yaml")).unwrap();
    let listed = checkout.apply("-f git --detailed-exitcode").succeeds();
    assert!(listed.contains("InstanceGroup web") && listed.contains("--prune"));
    checkout
        .project
        .run("kedger replace -f git")
        .succeeds_saying(&["InstanceGroup web"]);
    checkout
        .apply("-f git --yes")
        .succeeds_saying(&["InstanceGroup web"]);
    assert_eq!(checkout.project.list("servers").len(), 2);
    assert!(
        checkout
            .apply("-f git --prune")
            .succeeds()
            .contains("delete  machine")
    );
    checkout.apply("-f git --prune --yes").succeeds();
    assert_eq!(checkout.project.list("servers").len(), 1);
}

#[test]
fn an_edit_that_is_stored_and_not_applied_is_not_overwritten_unseen() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    let edit = format!("kedger edit ig web --name {NAME} --set spec.machineType=cx99");
    checkout
        .project
        .run(&edit)
        .succeeds_saying(&["no machine type \"cx99\""]);
    let ran = checkout.apply("-f git --detailed-exitcode");
    assert!(
        ran.status == Some(2)
            && ran
                .stdout
                .contains("overwrite them: spec.machineType of web")
    );
}

#[test]
fn a_relative_manifest_is_the_same_in_any_checkout() {
    let Some(mut checkout) = Checkout::new() else {
        return;
    };
    checkout.add("  addons: [{manifest: team.yaml}]");
    checkout
        .apply("-f git")
        .fails_saying(&["cluster.yaml:", "git/team.yaml"]);
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n";
    checkout.project.operator.write("git/team.yaml", namespace);
    checkout.apply("-f git --yes").succeeds();
    checkout
        .project
        .run("mkdir far; mv git far/away")
        .succeeds();
    checkout.project.operator.write(
        "far/away/team.yaml",
        format!("\u{feff}{}", namespace.replace('\n', "\r\n")),
    );
    checkout
        .apply("-f \"$PWD/far/away\" --detailed-exitcode")
        .succeeds();
    checkout.edit("far/away/team.yaml", "name: team", "name: other");
    assert_eq!(
        checkout.apply("-f far/away --detailed-exitcode").status,
        Some(2)
    );
}

#[test]
fn bad_input_is_refused_with_nothing_changed() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    let copy = format!(
        "mkdir empty two; cp git/* two; sed s/{NAME}/b.k8s.local/ git/cluster.yaml >two/b.yaml"
    );
    checkout.project.run(&copy).succeeds();
    checkout.refuses("-f two --yes", &["2 clusters", "b.k8s.local"]);
    checkout.refuses("-f empty --prune --yes", &["holds no"]);
    checkout.refuses("-f git/web.yaml --prune --yes", &["needs the Cluster"]);
    checkout.refuses(
        "-f git --name b.k8s.local --yes",
        &["two clusters are named"],
    );
    checkout.refuses("-f git --out plan --yes", &["--out"]);
    for field in ["deletionProtecton=true", "unheardOf=1"] {
        let edit = format!("kedger edit cluster {NAME} --set spec.{field}");
        checkout
            .project
            .run(&edit)
            .fails_saying(&["not a known field"]);
    }
    checkout.edit("git/web.yaml", "machineType: cx23", "machineType: cx99");
    checkout.refuses("-f git --yes", &["cx99"]);
    checkout.edit("git/web.yaml", "cx99", "cx23");
    checkout.add("  deletionProtecton: true");
    checkout.refuses("-f git --yes", &["deletionProtection"]);
}
