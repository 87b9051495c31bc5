//! `spec.clusterAutoscaler`, and which groups it scales.

use std::collections::BTreeMap;

use semver::Version;

use super::Context;
use super::chart_values::{image, quantity};
use super::field::Field;
use super::groups::Draft;
use crate::problem::quoted;
use crate::{
    AUTOSCALER, AddonOverride, Autoscaler, Distro, Group, Networking, Priorities, Role,
    is_own_to_set, parse_duration,
};

/// The first minor version with admission policies, which confine a pool's credential.
pub const CONFINES_POOLS: u64 = 30;
/// Every group that kOps or kedger writes has it, so a warning would be noise.
const GROUP_LABEL: &str = "kops.k8s.io/instancegroup";
const BY_HAND: &str = "change minSize to scale a group";
const EXPANDERS: [&str; 5] = [
    "random",
    "least-waste",
    "least-nodes",
    "most-pods",
    "priority",
];

type Read = fn(&Field) -> Option<String>;

/// kOps' fields, and the flags that they stand for.
#[rustfmt::skip]
const FLAGS: [(&str, &str, Read); 14] = [
    ("expander", "expander", expander),
    ("balanceSimilarNodeGroups", "balance-similar-node-groups", switch),
    ("cordonNodeBeforeTerminating", "cordon-node-before-terminating", switch),
    ("emitPerNodegroupMetrics", "emit-per-nodegroup-metrics", only_on),
    ("ignoreDaemonSetsUtilization", "ignore-daemonsets-utilization", switch),
    ("skipNodesWithCustomControllerPods", "skip-nodes-with-custom-controller-pods", switch),
    ("skipNodesWithLocalStorage", "skip-nodes-with-local-storage", switch),
    ("skipNodesWithSystemPods", "skip-nodes-with-system-pods", switch),
    ("scaleDownUtilizationThreshold", "scale-down-utilization-threshold", fraction),
    ("maxNodeProvisionTime", "max-node-provision-time", duration),
    ("newPodScaleUpDelay", "new-pod-scale-up-delay", duration),
    ("scaleDownDelayAfterAdd", "scale-down-delay-after-add", duration),
    ("scaleDownUnneededTime", "scale-down-unneeded-time", duration),
    ("scaleDownUnreadyTime", "scale-down-unready-time", duration),
];

/// The other parts of a spec that decide whether the autoscaler can work.
pub(super) struct Setting<'a> {
    pub distribution: Distro,
    pub version: Option<&'a Version>,
    pub networking: Option<Networking>,
    pub overrides: &'a BTreeMap<String, AddonOverride>,
}

/// The autoscaler, if it is enabled and the cloud has one. It marks the groups that it scales.
pub(super) fn read(
    spec: &Field,
    groups: &mut [Draft],
    setting: &Setting,
    cx: &Context,
) -> Option<Autoscaler> {
    let field = spec.get("clusterAutoscaler");
    let (enabled, mut autoscaler) = (field.get("enabled"), settings(&field));
    autoscaler.priorities = priorities(&field, &autoscaler, groups);
    let is_enabled = enabled.boolean() == Some(true);
    let obstacle = obstacle(setting, cx);
    let mut has_pools = false;
    for draft in groups {
        let max = draft.root.at("spec.maxSize");
        let Some(group) = wanting_to_grow(draft) else {
            continue;
        };
        let stays = format!("{} stays at its minSize, {}", group.name, group.min_size);
        match &obstacle {
            _ if group.role != Role::Node => max.warn(stays, "only workers are autoscaled"),
            Some(obstacle) => max.warn(format!("{stays}: {obstacle}"), BY_HAND),
            None if !is_enabled => max.warn(
                format!("{stays}: no autoscaler is enabled"),
                "set spec.clusterAutoscaler.enabled to true, or change minSize to scale it",
            ),
            None => {
                (group.autoscale, has_pools) = (true, true);
                check_labels(draft);
            }
        }
    }
    let is_unconfined = !setting.distribution.is_all_in_one()
        && (setting.version).is_some_and(|version| version.minor < CONFINES_POOLS);
    match obstacle {
        _ if !is_enabled => {}
        Some(obstacle) => enabled.warn(format!("no autoscaler is installed: {obstacle}"), BY_HAND),
        None if !has_pools && !cx.partial => enabled.warn(
            "no autoscaler is installed: no group can grow",
            "give a group of workers a maxSize above its minSize",
        ),
        None if has_pools && is_unconfined => enabled.warn(
            "whoever reads an autoscaled server's user data can join under any node's name",
            format!("from Kubernetes 1.{CONFINES_POOLS} on, only under its pool's names"),
        ),
        None => {}
    }
    (is_enabled && cx.rules.autoscaler).then_some(autoscaler)
}

/// Why the cluster can have no autoscaler, even if it is enabled.
fn obstacle(setting: &Setting, cx: &Context) -> Option<String> {
    let changes = setting.overrides.get(AUTOSCALER);
    if !cx.rules.autoscaler {
        Some(format!("the {} cloud has no autoscaler", cx.rules.name))
    } else if setting.networking == Some(Networking::Kubenet) {
        Some("with kubenet, nobody would make an autoscaled machine's route".to_owned())
    } else if changes.is_some_and(|changes| changes.enabled == Some(false)) {
        Some(format!("spec.addonOverrides turns {AUTOSCALER} off"))
    } else {
        None
    }
}

fn wanting_to_grow<'d>(draft: &'d mut Draft) -> Option<&'d mut Group> {
    let is_willing = draft.root.at("spec.autoscale").boolean() != Some(false);
    let group = draft.group.as_mut();
    // A wrong size of a control plane group has been reported already.
    group.filter(|one| is_willing && one.max_size > one.min_size && one.role != Role::ControlPlane)
}

fn check_labels(draft: &Draft) {
    for (key, field) in draft.root.at("spec.nodeLabels").entries() {
        if !is_own_to_set(key) && key != GROUP_LABEL {
            field.warn(
                "autoscaled machines cannot give themselves this label",
                "select them by a label outside kubernetes.io and k8s.io",
            );
        }
    }
}

fn settings(field: &Field) -> Autoscaler {
    let flags = FLAGS
        .iter()
        .filter_map(|(key, flag, read)| Some(((*flag).to_owned(), read(&field.get(key))?)));
    let requests = [("cpu", "cpuRequest"), ("memory", "memoryRequest")]
        .into_iter()
        .filter_map(|(name, key)| Some((name.to_owned(), field.get(key).text_that(quantity)?)));
    let annotations = field.get("podAnnotations").entries().into_iter();
    let annotations = annotations.filter_map(|(key, value)| Some((key.to_owned(), value.text()?)));
    Autoscaler {
        flags: flags.collect(),
        image: field.get("image").parse(image),
        requests: requests.collect(),
        pod_annotations: BTreeMap::from_iter(annotations),
        priorities: None,
    }
}

fn priorities(field: &Field, autoscaler: &Autoscaler, groups: &[Draft]) -> Option<Priorities> {
    let is_chosen = autoscaler
        .flags
        .get("expander")
        .is_some_and(|it| it == "priority");
    let is_created = field.get("createPriorityExpanderConfig").boolean() != Some(false);
    let note_unused = |field: &Field| {
        if !(is_chosen && is_created || field.is_absent()) {
            let help =
                "it needs clusterAutoscaler.expander: priority, and createPriorityExpanderConfig";
            field.warn("has no effect", help);
        }
    };
    let of_groups = groups.iter().filter_map(|draft| {
        let field = draft.root.at("spec.autoscalePriority");
        note_unused(&field);
        Some((draft.name.to_owned(), field.number(0, 32_767)?))
    });
    let of_groups = of_groups.collect();
    let custom = field.get("customPriorityExpanderConfig");
    note_unused(&custom);
    let patterns = custom.entries().into_iter().filter_map(|(key, list)| {
        let number = key
            .parse()
            .map_err(|_| list.refuse("its key must be a whole number"));
        Some((number.ok()?, super::flags::words(&list)))
    });
    let patterns = BTreeMap::from_iter(patterns);
    (is_chosen && is_created).then_some(match patterns.is_empty() {
        true => Priorities::OfGroups(of_groups),
        false => Priorities::Patterns(patterns),
    })
}

fn switch(field: &Field) -> Option<String> {
    field.boolean().map(|value| value.to_string())
}

/// For a flag that is off by default.
fn only_on(field: &Field) -> Option<String> {
    switch(field).filter(|value| value == "true")
}

fn duration(field: &Field) -> Option<String> {
    field.text_that(|text| parse_duration(text).map(drop))
}

fn fraction(field: &Field) -> Option<String> {
    field.text_that(|text| match text.parse::<f64>() {
        Ok(value) if (0.0..=1.0).contains(&value) => Ok(()),
        _ => Err(format!("{} is not a number from 0 to 1", quoted(text))),
    })
}

fn expander(field: &Field) -> Option<String> {
    field
        .choice(&EXPANDERS.map(|name| (name, name)))
        .map(str::to_owned)
}
