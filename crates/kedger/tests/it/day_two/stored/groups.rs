//! `kedger create instancegroup`, `delete instancegroup` and `delete -f`

use serde_json::Value;

use super::{NAME, Stored};

/// The groups that have a member, for each etcd cluster.
fn members(stored: &Stored) -> Vec<Vec<String>> {
    let group = |member: &Value| member["instanceGroup"].as_str().unwrap().to_owned();
    let groups =
        |etcd: &Value| Vec::from_iter(etcd["etcdMembers"].as_array().unwrap().iter().map(group));
    let spec = stored.spec("cluster");
    spec["etcdClusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(groups)
        .collect()
}

#[test]
fn a_group_is_created_once_and_deleted_only_with_yes() {
    let stored = Stored::new();
    let before = stored.manifests();
    let draft = stored.kedger("create ig batch --dry-run -o json").json();
    assert_eq!(stored.manifests(), before);

    let script = r#"sed -i 's/maxSize: .*/maxSize: 7/; s/minSize: .*/minSize: 7/' "$1""#;
    stored.editing("create ig batch", script).succeeds();
    let group = stored.spec("ig batch");
    assert_eq!(
        (&group["role"], group["minSize"].as_u64()),
        (&draft["spec"]["role"], Some(7))
    );
    stored.refuses("create ig batch --edit=false", &["already"]);
    stored.refuses("create ig Not_A_Name --edit=false", &["Not_A_Name"]);
    stored.refuses("create ig far --subnet nowhere --edit=false", &["nowhere"]);

    stored.kedger("delete ig batch").succeeds();
    assert_eq!(stored.spec("ig batch"), group);
    stored.kedger("delete ig batch --yes").succeeds();
    assert_eq!(stored.manifests(), before);
    stored.refuses("delete ig batch --yes", &["batch", "nodes-local"]);
}

#[test]
fn etcd_members_come_and_go_with_control_planes_and_the_last_one_stays() {
    let stored = Stored::new();
    stored.refuses(
        "delete ig control-plane-local --yes",
        &["last control plane"],
    );
    for group in ["b", "c"] {
        (stored.kedger(&format!(
            "create ig {group} --role control-plane --edit=false"
        )))
        .succeeds();
    }
    assert_eq!(members(&stored), [["control-plane-local", "b", "c"]; 2]);
    for group in ["control-plane-local", "c"] {
        stored
            .kedger(&format!("delete ig {group} --yes"))
            .succeeds();
    }
    assert_eq!(members(&stored), [["b"]; 2]);
    stored.refuses("delete ig b --yes", &["last control plane"]);
    stored.refuses("edit ig b --set spec.role=Node", &["last control plane"]);
}

#[test]
fn a_file_deletes_the_groups_or_the_cluster_that_it_describes() {
    let stored = Stored::new();
    let before = stored.manifests();
    let save = |file, what| {
        stored.0.write(
            file,
            stored.kedger(&format!("get {what} -o yaml")).succeeds(),
        )
    };
    save("all-groups.yaml", "ig");
    stored.refuses("delete -f all-groups.yaml --yes", &["last control plane"]);

    stored
        .0
        .write("template.yaml", before.replace(NAME, "${NAME}"));
    stored.refuses(
        "delete -f template.yaml --yes",
        &["the manifests are of ${NAME}"],
    );

    save("nodes.yaml", "ig nodes-local");
    stored.kedger("delete -f nodes.yaml").succeeds();
    stored.kedger("delete -f first.yaml").succeeds();
    assert_eq!(stored.manifests(), before);
    stored.kedger("delete -f nodes.yaml --yes").succeeds();
    assert!(!stored.manifests().contains("nodes-local"));
    stored.kedger("delete -f first.yaml --yes").succeeds();
    assert!(!stored.0.store().join(NAME).exists());
}
