//! Delete removes all that is the cluster's, and nothing else.

use serde_json::{Value, json};

use super::project::{NAME, PUBLIC_KEY, Project, apply, text};

#[test]
fn a_borrowed_network_and_key_survive_as_they_were() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let network = project.foreign_network(
        &[],
        json!([{ "destination": "10.0.0.0/24", "gateway": "10.0.1.9" }]),
    );
    project.ask(
        "POST /ssh_keys",
        json!({ "name": "mine", "public_key": format!("{PUBLIC_KEY} here") }),
    );
    project
        .operator
        .write(".ssh/id_ed25519.pub", format!("{PUBLIC_KEY} there"));
    let before = project.list("networks");
    project.build(
        NAME,
        &format!("--network-id {network} --networking kubenet --topology private"),
    );
    let during = project.find("networks", "theirs");
    assert_eq!(
        ["subnets", "routes"].map(|key| during[key].as_array().unwrap().len()),
        [1, 4]
    );
    project.delete(NAME).succeeds();
    assert_eq!(project.list("networks"), before);
    project.ends_with(&["mine", "theirs"]);
}

#[test]
fn deleting_a_cluster_leaves_another_of_a_similar_name_on_the_same_network_whole() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let network = project.foreign_network(&["10.0.1.0/24"], json!([]));
    let names = ["shop.k8s.local", "shop.k8s.local.k8s.local"];
    for name in names {
        project.build(name, &format!("--network-id {network}"));
    }
    project.delete(names[0]).succeeds();
    assert_eq!(
        (
            project.changes(names[1]).len(),
            project.list("servers").len()
        ),
        (0, 2)
    );
    project.delete(names[1]).succeeds();
    project.ends_with(&["theirs"]);
}

#[test]
fn a_stranger_on_the_network_is_named_and_keeps_it_while_all_else_goes() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let network = project.find("networks", NAME);
    let stranger = project.foreign_server("stranger", network["id"].as_u64().unwrap());
    let mut labels = network["labels"].clone();
    labels["managed-by"] = json!("csi-driver");
    project.ask(
        "POST /volumes",
        json!({ "name": "pvc-1", "size": 10, "location": "fsn1", "labels": labels }),
    );

    project.delete(NAME).fails_saying(&["server stranger"]);
    let servers = project.list("servers");
    assert_eq!(
        (servers.len(), &servers[0]["private_net"][0]["network"]),
        (1, &network["id"])
    );
    assert!(project.list("load_balancers").is_empty() && project.list("firewalls").is_empty());
    project.ask(&format!("DELETE /servers/{stranger}"), Value::Null);
    project.delete(NAME).succeeds();
    project.ends_with(&["pvc-1"]);
}

#[test]
fn another_projects_token_neither_forgets_the_cluster_nor_builds_it_again() {
    let (Some(mut project), Some(mut other)) = (Project::new(), Project::new()) else {
        return;
    };
    project.build(NAME, "");
    let store = format!("--state '{}'", project.operator.store().display());
    for command in [format!("kedger delete cluster {NAME} --yes"), apply(NAME)] {
        other
            .run(&format!("{command} {store}"))
            .fails_saying(&["another project"]);
    }
    other.ends_with(&[]);
    // A second token of the right project is known by what it finds.
    let second = format!("HCLOUD_TOKEN=$KEDGER_SIM_READ_ONLY_TOKEN kedger delete cluster {NAME}");
    let server = project.find("servers", "nodes");
    assert!(
        project
            .run(&second)
            .succeeds()
            .contains(text(&server["name"]))
    );
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}
