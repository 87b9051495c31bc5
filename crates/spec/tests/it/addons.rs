//! The operator's charts and Kubernetes objects.

use kedger_spec::*;
use serde_json::json;

use crate::{assert_problems, checked, with};

#[test]
fn charts_manifests_and_overrides_reach_the_spec_but_not_its_debug_text() {
    let Checked { spec, warnings } = checked(&with(
        "charts: [{name: db, repository: 'oci://r.test/c', chart: pg, version: v1.2.3, values: {password: hunter2}}]
  addons: [{name: own, inline: 'password: hunter2'}, {name: file, manifest: /etc/a.yaml}]
  addonOverrides: {cilium: {version: 1.18.0, values: {key: hunter2}}, csi: {enabled: no}}
  metricsServer: {enabled: true}
  nodePortAccess: [192.0.2.0/24]",
    ))
    .unwrap();
    assert_problems(&warnings, &[]);
    assert_eq!(spec.charts[0].namespace, "kube-system");
    assert_eq!(spec.charts[0].values, json!({"password": "hunter2"}));
    assert_eq!(
        spec.manifests[1].source,
        ManifestSource::Url("/etc/a.yaml".into())
    );
    assert_eq!(spec.addon_overrides["csi"].enabled, Some(false));
    assert_eq!(spec.addon_overrides["csi"].values, json!({}));
    assert!(spec.metrics_server && spec.kube_proxy);
    assert_eq!(spec.node_port_access, ["192.0.2.0/24".parse().unwrap()]);
    assert!(!format!("{spec:?}").contains("hunter2"));
}

#[test]
fn a_derived_name_outlasts_a_new_version() {
    let name = |url: &str| {
        let spec = checked(&with(&format!("addons: [{{manifest: '{url}'}}]")))
            .unwrap()
            .spec;
        spec.manifests[0].name.clone()
    };
    let first = name("https://a.test/app/v1.2.3/Install.yaml");
    assert!(first.starts_with("install-"), "{first}");
    assert_eq!(first, name("https://a.test/app/v2.0.10/Install.yaml?sig=x"));
    assert_ne!(first, name("https://a.test/other/v1.2.3/Install.yaml"));
}

#[test]
fn wrong_add_ons_are_all_reported() {
    let problems = checked(&with(
        "charts:
  - {name: a, repository: 'https://me:hunter2@r.test', chart: --post-renderer, values: []}
  addons:
  - {name: a, manifest: relative.yaml}
  - {inline: 'a: 1'}
  - {name: b, inline: \"a: 1\\na: 2\"}
  - {name: c}
  addonOverrides: {Big: {version: ^1.2}}",
    ))
    .unwrap_err();
    assert_problems(
        &problems.0,
        &[
            "c.yaml:7: spec.charts[0].repository: must not hold credentials",
            "c.yaml:7: spec.charts[0].chart: \"--post-renderer\" is not a valid",
            "c.yaml:7: spec.charts[0].version: is required",
            "c.yaml:7: spec.charts[0].values: must be a mapping",
            "c.yaml:9: spec.addons[0].manifest: must be an http",
            "c.yaml:9: spec.addons[0].name: another chart or manifest",
            "c.yaml:10: spec.addons[1].name: is required",
            "c.yaml:11: spec.addons[2].inline: in its line 2: the key \"a\" is repeated",
            "c.yaml:12: spec.addons[3]: needs either manifest or inline",
            "c.yaml:13: spec.addonOverrides.Big: \"Big\" is not a valid",
            "c.yaml:13: spec.addonOverrides.Big.version: \"^1.2\" is not an exact",
        ],
    );
    assert!(!problems.to_string().contains("hunter2"));
}

#[test]
fn objects_mean_what_they_do_to_kubectl() {
    let text = "---\n# none\n---\nmode: 0644\nlist: [yes, 'yes', 0.50, 0, -0x10, 1.2.3, 10m, .inf]\nempty:\n---\nb: 1";
    let list = json!([true, "yes", 0.5, 0, -16, "1.2.3", "10m", ".inf"]);
    assert_eq!(
        parse_yaml("m.yaml", text).unwrap(),
        [
            json!({"mode": 420, "list": list, "empty": null}),
            json!({"b": 1})
        ]
    );
    let problems = parse_yaml("m.yaml", "a: 1\n---\nb:\n\tc: 1").unwrap_err();
    assert_problems(&problems.0, &["m.yaml:4: invalid YAML: a tab"]);
}

#[test]
fn aliases_cannot_make_objects_fill_the_memory() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(40_000), "*a,".repeat(1000));
    let problems = parse_yaml("m.yaml", &text).unwrap_err();
    assert_problems(&problems.0, &["m.yaml:1: the text expands to more than"]);
}
