use kedger_addons::{InstalledAddons, Reference, refuse_clashes, users_manifest, values};
use kedger_cloud::Addon;
use serde_json::json;

/// A manifest of ConfigMaps, each given as `name` or `name, more: metadata`.
fn manifest(name: &str, maps: &[&str]) -> Addon {
    let map =
        |map| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {map}}}}}\n");
    users_manifest(name, &maps.iter().map(map).collect::<String>()).unwrap()
}

fn installed(addon: &Addon) -> InstalledAddons {
    let mut installed_addons = InstalledAddons::default();
    for object in &addon.objects {
        installed_addons.claim(&addon.name, &Reference::to(object).unwrap());
    }
    installed_addons
}

fn names(references: Vec<Reference>) -> Vec<String> {
    references.into_iter().map(|object| object.name).collect()
}

#[test]
fn only_what_no_manifest_has_any_more_is_dropped() {
    let mut installed_addons = installed(&manifest("old", &["stays", "moves", "goes"]));
    let wanted = [
        manifest("old", &["stays, namespace: default"]),
        manifest("new", &["moves", "found"]),
    ];
    installed_addons.hand_over(&wanted);
    assert_eq!(
        names(installed_addons.of("old").dropped(Some(&wanted[0]))),
        ["goes"]
    );
    assert_eq!(names(installed_addons.of("new").dropped(None)), ["moves"]);
}

#[test]
fn definitions_are_applied_first_and_deleted_last() {
    let text = "kind: List\nitems:
- {apiVersion: a.test/v1, kind: Thing, metadata: {name: thing}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things}}";
    let addon = users_manifest("m", text).unwrap();
    assert_eq!(addon.objects[0]["metadata"]["name"], "things");
    assert_eq!(
        names(installed(&addon).of("m").dropped(None)),
        ["thing", "things"]
    );
}

#[test]
fn a_manifest_that_cannot_be_applied_is_refused_with_the_reason() {
    for (text, reason) in [
        ("# nothing", "holds no objects"),
        ("<html>Not found</html>", "lacks apiVersion"),
        ("kind: Addons\nspec: {}", "kOps channel"),
        (
            "{apiVersion: v1, kind: Pod, metadata: {generateName: a}}",
            "lacks metadata.name",
        ),
        (
            "{apiVersion: v1, kind: Pod, metadata: {name: a/../b}}",
            "not a valid name",
        ),
    ] {
        let refusal = users_manifest("m", text).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn add_ons_may_share_an_object_only_if_they_agree_on_it() {
    let first = manifest("first", &["a"]);
    assert!(refuse_clashes([&first, &manifest("second", &["a"])]).is_ok());
    assert!(refuse_clashes([&first, &manifest("second", &["a, labels: {b: c}"])]).is_err());
    assert!(refuse_clashes([&first, &manifest("first", &["b"])]).is_err());
}

#[test]
fn differences_are_named_by_path_and_a_number_is_the_same_however_written() {
    let old = json!({"a": {"same": [1.0], "changed": 1, "gone": null}, "list": [1]});
    let new = json!({"a": {"same": [1], "changed": 2}, "list": [1, 2], "new": {}});
    let mut paths = values::differences(&old, &new);
    paths.sort();
    assert_eq!(paths, ["a.changed", "a.gone", "list", "new"]);
}

#[test]
fn each_leaf_is_varied_alone() {
    let given = json!({"a/b": [true, "text"], "n": 1});
    let varied: Vec<_> = values::variations(&given)
        .into_iter()
        .map(|(_, varied)| varied)
        .collect();
    let expected = [
        json!({"a/b": [false, "text"], "n": 1}),
        json!({"a/b": [true, "textx"], "n": 1}),
        json!({"a/b": [true, "text"], "n": 2}),
    ];
    assert_eq!(varied, expected);
}
