//! `cloudLabels`, as labels of servers.

use serde_json::{Value, json};

use super::project::{NAME, Project};

/// A server's labels, but for kedger's marks.
fn labels(project: &mut Project, server: &str) -> Value {
    let mut labels = project.find("servers", server)["labels"].clone();
    let is_mark = |key: &str| key.starts_with("kedger/") || key.starts_with("kops.k8s.io/");
    labels
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !is_mark(key));
    labels
}

#[test]
fn cloud_labels_change_in_place_and_labels_set_by_hand_stay() {
    let Some(mut project) = Project::new() else {
        return;
    };
    (project.create(NAME, "--cloud-labels kedger/cluster-id=x"))
        .fails_saying(&["--cloud-labels", "reserved for kedger"]);
    project.build(NAME, "--cloud-labels team=a,tier=1");
    assert_eq!(
        labels(&mut project, "nodes"),
        json!({ "team": "a", "tier": "1" })
    );

    let mut server = project.find("servers", "nodes");
    server["labels"]["backup"] = json!("daily");
    let request = format!("PUT /servers/{}", server["id"]);
    project.ask(&request, json!({ "labels": server["labels"] }));
    assert_eq!(project.changes(NAME), [""; 0]);

    project.edit(NAME, "team: a", "owner: b");
    project.edit(
        NAME,
        "  role: Node",
        "  role: Node\n  cloudLabels: {tier: 2}",
    );
    assert_eq!(project.changes(NAME), ["update labels"; 2]);
    project.converge(NAME);
    assert_eq!(project.find("servers", "nodes")["id"], server["id"]);
    assert_eq!(
        [
            labels(&mut project, "control"),
            labels(&mut project, "nodes")
        ],
        [
            json!({ "owner": "b", "tier": "1" }),
            json!({ "owner": "b", "tier": "2", "backup": "daily" })
        ]
    );
    let notes = project.operator.record(NAME, "cluster")["notes"].to_string();
    assert!(
        notes.contains("owner") && !notes.contains("team"),
        "{notes}"
    );
    project.report();
}
