//! `spec.clusterAutoscaler`, and the groups that it scales.

use kedger_spec::*;

use crate::{assert_problems, edited, manifests, rules};

const ENABLED: &str = "clusterAutoscaler: {enabled: true}";

/// The usual cluster with more of its `spec` on line 6, and room for `web` to grow from 3 to 5.
fn growing(fields: &str) -> String {
    let text = edited("maxSize: 3", "maxSize: 5");
    text.replacen("spec:\n", &format!("spec:\n  {fields}\n"), 1)
}

fn on_a_cloud(text: &str, autoscaler: bool) -> Result<Checked, Problems> {
    let mut rules = CloudRules {
        autoscaler,
        ..rules()
    };
    rules.defaults.networking = Networking::Cni;
    check(&manifests(text), &rules, &rules.defaults)
}

#[test]
fn a_pool_has_what_lies_between_the_two_sizes_and_zones_stay_even() {
    let Checked { spec, warnings } = on_a_cloud(&growing(ENABLED), true).unwrap();
    assert_problems(&warnings, &[]);
    assert_eq!(spec.group("cp").unwrap().pool_sizes(), []);
    let mut web = spec.group("web").unwrap().clone();
    assert_eq!(web.pool_sizes(), [("z1", 2)]);
    web.zones = ["a", "b", "c"].map(String::from).into();
    (web.min_size, web.max_size) = (1, 3);
    assert_eq!(web.pool_sizes(), [("b", 1), ("c", 1)]);
    (web.min_size, web.max_size) = (2, 7);
    assert_eq!(web.pool_sizes(), [("a", 2), ("b", 1), ("c", 2)]);
}

#[test]
fn a_group_that_cannot_grow_says_why() {
    let off = "addonOverrides: {cluster-autoscaler: {enabled: false}}";
    let kubenet = "networking: {kubenet: {}}";
    for (fields, has_autoscaler, why) in [
        ("clusterAutoscaler: {}", true, "no autoscaler is enabled"),
        (
            "clusterAutoscaler: {}",
            false,
            "the local cloud has no autoscaler",
        ),
        (ENABLED, false, "the local cloud has no autoscaler"),
        (&format!("{ENABLED}\n  {kubenet}"), true, "with kubenet"),
        (&format!("{ENABLED}\n  {off}"), true, "spec.addonOverrides"),
    ] {
        let Checked { spec, warnings } = on_a_cloud(&growing(fields), has_autoscaler).unwrap();
        assert_eq!(spec.group("web").unwrap().pool_sizes(), []);
        let says = |words: String| warnings.iter().any(|one| one.to_string().contains(&words));
        assert!(
            says(format!("maxSize: web stays at its minSize, 3: {why}")),
            "{warnings:#?}"
        );
        assert_eq!(
            says(format!("no autoscaler is installed: {why}")),
            fields.starts_with(ENABLED)
        );
    }
}

#[test]
fn what_an_enabled_autoscaler_will_not_do_gets_one_warning() {
    let label = "nodeLabels: {node-role.kubernetes.io/web: '', node.kubernetes.io/a: b, a: b}";
    for (from, to, words) in [
        ("minSize: 3", "minSize: 5", "no group can grow"),
        (
            "minSize: 3",
            "minSize: 3\n  autoscale: false",
            "no group can grow",
        ),
        (
            "minSize: 3",
            &format!("minSize: 3\n  {label}"),
            "cannot give themselves",
        ),
        ("1.34.3", "1.29.3", "can join under any node's name"),
    ] {
        let checked = on_a_cloud(&growing(ENABLED).replace(from, to), true).unwrap();
        let warnings = checked.warnings.iter().map(Problem::to_string);
        let fitting = warnings.filter(|text| text.contains(words));
        assert_eq!(fitting.count(), 1, "{:#?}", checked.warnings);
    }
}

#[test]
fn settings_become_flags_and_bad_ones_are_refused() {
    let with = |fields: &str| {
        let text = growing(&format!("clusterAutoscaler: {{enabled: true, {fields}}}"));
        on_a_cloud(&text, true)
    };
    let good = "expander: most-pods, scaleDownUnneededTime: 5m, image: 'example.org:5000/a:v1'";
    let autoscaler = with(good).unwrap().spec.autoscaler.unwrap();
    assert_eq!(autoscaler.flags["expander"], "most-pods");
    assert_eq!(autoscaler.flags["scale-down-unneeded-time"], "5m");
    assert_eq!(
        autoscaler.image,
        Some(("example.org:5000/a".into(), "v1".into()))
    );
    for bad in [
        "expander: price",
        "scaleDownUtilizationThreshold: '2'",
        "newPodScaleUpDelay: soon",
        "memoryRequest: lots",
        "image: 'example.org:5000/a'",
    ] {
        let (field, problems) = (bad.split(':').next().unwrap(), with(bad).unwrap_err());
        assert!(problems.to_string().contains(field), "{problems}");
    }
}

#[test]
fn priorities_come_from_the_groups_unless_patterns_are_given() {
    let priorities = |fields: &str| {
        let text = growing(&format!("clusterAutoscaler: {{enabled: true, {fields}}}"));
        let text = text.replace("minSize: 3", "minSize: 3\n  autoscalePriority: 7");
        let Checked { spec, warnings } = on_a_cloud(&text, true).unwrap();
        (spec.autoscaler.unwrap().priorities, warnings.len())
    };
    let of_groups = Priorities::OfGroups([("web".to_owned(), 7)].into());
    assert_eq!(priorities("expander: priority"), (Some(of_groups), 0));
    let patterns = Priorities::Patterns([(100, vec!["web.*".to_owned()])].into());
    let custom = "expander: priority, customPriorityExpanderConfig: {100: [web.*]}";
    assert_eq!(priorities(custom), (Some(patterns), 0));
    assert_eq!(priorities("expander: random"), (None, 1));
}
