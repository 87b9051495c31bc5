//! Flags that only some clouds read.

use serde_json::{Map, Value};

use super::given;
use crate::problem::quoted;
use crate::{Assignment, CloudRules, Options, Problem};

const LABELS_FLAG: &str = "--cloud-labels";
const LABELS: &str = "cloudLabels";

pub(super) fn not_read(flag: &str, rules: &CloudRules) -> Problem {
    let message = format!("the {} cloud has no such setting", rules.name);
    Problem::flag(flag, message).with_help("leave the flag out")
}

/// The fields that these flags add to the Cluster manifest.
pub(super) fn assignments(
    options: &Options,
    rules: &CloudRules,
    problems: &mut Vec<Problem>,
) -> Vec<Assignment> {
    let foreign = options
        .cloud_flags
        .keys()
        .filter(|flag| options.cloud_flag(flag).is_some() && !rules.flags.contains(&flag.as_str()));
    problems.extend(foreign.map(|flag| not_read(flag, rules)));

    let mut assignments = (rules.assignments)(options);
    match given(&options.cloud_labels).map(|text| labels(text, rules)) {
        Some(Ok(labels)) => assignments.push((LABELS.to_owned(), labels, LABELS_FLAG.to_owned())),
        Some(Err(problem)) => problems.push(problem),
        None => {}
    }
    assignments.extend(feature_gates(options, problems));
    assignments.extend(options.extra.iter().cloned());
    assignments
}

/// Every component gets all the feature gates.
fn feature_gates(options: &Options, problems: &mut Vec<Problem>) -> Vec<Assignment> {
    const FLAG: &str = "--kubernetes-feature-gates";
    let mut gates = Map::new();
    for gate in super::cluster::list_or(&options.feature_gates, &[]) {
        let name = gate.trim().trim_start_matches(['+', '-']).trim();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric()) {
            let message = format!("{} is not a name, with + or - before it", quoted(gate));
            problems.push(Problem::flag(FLAG, message));
        }
        let is_on = !gate.trim().starts_with('-');
        gates.insert(name.to_owned(), is_on.to_string().into());
    }
    let components = "kubeAPIServer kubeControllerManager kubeProxy kubeScheduler kubelet";
    let paths = components.split(' ').filter(|_| !gates.is_empty());
    let assign = |path| {
        (
            format!("{path}.featureGates"),
            gates.clone().into(),
            FLAG.to_owned(),
        )
    };
    paths.map(assign).collect()
}

/// As in kOps, a value may be in double quotes, and cannot hold a comma.
fn labels(text: &str, rules: &CloudRules) -> Result<Value, Problem> {
    if !rules.settings.contains(&LABELS) {
        return Err(not_read(LABELS_FLAG, rules));
    }
    let mut labels = Map::new();
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let wrong = |what| Problem::flag(LABELS_FLAG, format!("{} {what}", quoted(pair)));
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| wrong("is not key=value"))?;
        if labels
            .insert(unquoted(key).to_owned(), unquoted(value).into())
            .is_some()
        {
            return Err(wrong("repeats a key"));
        }
    }
    Ok(labels.into())
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner = text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(text)
}
