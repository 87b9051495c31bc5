//! `kedger edit`

use serde_json::{Value, json};

use super::{Stored, kept_text};

const GROUP: &str = "ig nodes-local";
const EDIT_GROUP: &str = "edit ig nodes-local";
const ENLARGE: &str = r#"sed -i 's/Size: 1/Size: 4/' "$1""#;

#[test]
fn set_and_unset_change_only_what_they_name() {
    let stored = Stored::new();
    let (cluster, mut group) = (stored.spec("cluster"), stored.spec(GROUP));
    let sizes = "--set spec.minSize=3 --set spec.maxSize=3";
    (stored.kedger(&format!("{EDIT_GROUP} {sizes} --unset spec.nodeLabels"))).succeeds();
    (group["minSize"], group["maxSize"]) = (json!(3), json!(3));
    group.as_object_mut().unwrap().remove("nodeLabels").unwrap();
    assert_eq!(stored.spec(GROUP), group);

    (stored.kedger("edit cluster --set spec.updatePolicy=external")).succeeds();
    assert_eq!(stored.spec("cluster")["updatePolicy"], "external");
    (stored.kedger("edit cluster --unset spec.updatePolicy")).succeeds();
    assert_eq!(stored.spec("cluster"), cluster);
}

#[test]
fn one_wrong_assignment_stores_none() {
    let stored = Stored::new();
    for (flags, words) in [
        ("--set spec.maxSize=2 --set spec.minSize=many", "minSize"),
        ("--set spec.minSize=2", "maxSize"),
        ("--set spec.minSize", "--set"),
        ("--set metadata.name=other", "metadata.name"),
    ] {
        stored.refuses(&format!("{EDIT_GROUP} {flags}"), &[words]);
    }
    stored.refuses("edit ig nodes --set spec.minSize=1", &["nodes-local"]);
    stored.refuses("edit cluster --set spec.updatePolicy=never", &["external"]);
}

#[test]
fn an_editors_change_is_stored_and_no_change_stores_nothing() {
    let stored = Stored::new();
    let before = stored.manifests();
    let untouched = stored.editing("edit cluster", "true");
    assert!(untouched.stderr.contains("no changes"), "{untouched:?}");
    untouched.succeeds();
    assert_eq!(stored.manifests(), before);

    stored.editing(EDIT_GROUP, ENLARGE).succeeds();
    assert_eq!(stored.spec(GROUP)["minSize"], 4);
}

#[test]
fn an_edit_that_is_refused_changes_nothing_and_its_text_is_kept() {
    let stored = Stored::new();
    let before = stored.manifests();
    for (mistake, words) in [
        (r#"echo '  taints: [' >>"$1""#, ".yaml:"),
        (r#"sed -i 's/role: Node/role: Boss/' "$1""#, "spec.role"),
        (r#"sed -i 's/name: nodes-local/name: b/' "$1""#, "name"),
        ("exit 1", "editor"),
    ] {
        let script = format!("{ENLARGE}; {mistake}");
        let said = stored.editing(EDIT_GROUP, &script).fails_saying(&[words]);
        assert!(kept_text(&said).contains("minSize: 4"), "{mistake}");
        assert_eq!(stored.manifests(), before, "{mistake}");
    }
}

#[test]
fn an_edit_is_refused_if_another_of_the_same_manifest_overtakes_it() {
    let stored = Stored::new();
    let overtaken = format!("{ENLARGE}; kedger {EDIT_GROUP} --set spec.machineType=theirs");
    let said = (stored.editing(EDIT_GROUP, &overtaken)).fails_saying(&["somebody else"]);
    assert!(kept_text(&said).contains("minSize: 4"));
    let group = stored.spec(GROUP);
    assert_eq!(
        [&group["minSize"], &group["machineType"]],
        [&json!(1), &json!("theirs")]
    );

    let elsewhere = format!("{ENLARGE}; kedger edit cluster --set spec.updatePolicy=external");
    stored.editing(EDIT_GROUP, &elsewhere).succeeds();
    assert_eq!(stored.spec(GROUP)["minSize"], 4);
    assert_ne!(stored.spec("cluster")["updatePolicy"], Value::Null);
}
