use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::Checkout;
use crate::hetzner_paper::project::NAME;

fn grow(checkout: &Checkout) {
    checkout.edit("git/web.yaml", "maxSize: 1", "maxSize: 2");
    checkout.edit("git/web.yaml", "minSize: 1", "minSize: 2");
}

#[test]
fn a_saved_plan_makes_the_machines_that_it_names_and_only_once() {
    let Some(mut checkout) = Checkout::new() else {
        return;
    };
    let plan = checkout.apply("-f git --out plan -o json").json();
    let mode = fs::metadata(checkout.project.operator.path("plan"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    grow(&checkout);
    checkout
        .project
        .run("kedger apply --plan plan --yes")
        .succeeds();
    let machines = plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == "machine");
    let names = |all: Vec<&Value>| {
        std::collections::BTreeSet::from_iter(all.iter().map(|it| it["name"].to_string()))
    };
    assert_eq!(
        names(checkout.project.list("servers").iter().collect()),
        names(machines.collect())
    );
    checkout.refuses("--plan plan --yes", &["applied already"]);
}

#[test]
fn a_stale_an_edited_and_a_foreign_plan_are_refused() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    grow(&checkout);
    checkout.apply("-f git --out plan").succeeds();
    checkout.apply("--plan plan").succeeds();

    checkout
        .project
        .run("sed 's/minSize: 2/minSize: 1/' plan >edited; head -c 300 plan >cut")
        .succeeds();
    checkout.refuses("--plan edited --yes", &["has been edited"]);
    checkout.refuses("--plan cut --yes", &["not a whole plan"]);
    checkout.refuses("--plan plan --yes --name b.k8s.local", &["two clusters"]);
    checkout.refuses("--plan plan --yes --state elsewhere", &["not at"]);
    checkout
        .project
        .run("kedger create -f git --state elsewhere")
        .succeeds();
    checkout.refuses("--plan plan --yes --state elsewhere", &["another cluster"]);
    checkout
        .project
        .run("kedger apply --plan plan --yes --phase cluster")
        .fails_saying(&["covers only"]);

    let id = checkout.project.find("servers", "web")["id"].clone();
    checkout
        .project
        .ask(&format!("DELETE /servers/{id}"), Value::Null);
    checkout.refuses(
        "--plan plan --yes",
        &["actions now differ", "create machine web-"],
    );

    checkout.apply("-f git --out plan").succeeds();
    let edit = format!("kedger edit cluster {NAME} --set spec.joinWindow=5m");
    checkout.project.run(&edit).succeeds();
    checkout.refuses("--plan plan --yes", &["stored manifests"]);
}

#[test]
fn a_plan_is_encrypted_like_the_state_even_before_there_is_one() {
    let Some(mut checkout) = Checkout::new() else {
        return;
    };
    checkout.add("  fileAssets: [{path: /etc/word, content: swordfish}]");
    checkout.project.run("age-keygen -o key").succeeds();
    let with_key = "KEDGER_STATE_IDENTITY_FILE=key kedger apply --phase infrastructure";
    for servers in [2, 3] {
        checkout
            .project
            .run(&format!("{with_key} -f git --out plan"))
            .succeeds();
        let text = fs::read_to_string(checkout.project.operator.path("plan")).unwrap();
        assert!(text.contains("AGE ENCRYPTED") && !text.contains("swordfish"));
        checkout
            .apply("--plan plan --yes")
            .fails_saying(&["no identity"]);
        checkout
            .project
            .run(&format!("{with_key} --plan plan --yes"))
            .succeeds();
        assert_eq!(checkout.project.list("servers").len(), servers);
        if servers == 2 {
            grow(&checkout);
        }
    }
}
