//! Takes the values that kedger refuses out of imported manifests, with a warning for each.

use std::collections::BTreeSet;

use kedger_spec::{Manifests, Problem};

use crate::Check;

/// Without one of these the cluster would have another shape, or be less protected than it was.
const ESSENTIAL: [&str; 19] = [
    "spec.api.loadBalancer.type",
    "spec.associatePublicIp",
    "spec.authorization",
    "spec.cloudProvider",
    "spec.egressProxy",
    "spec.encryptionConfig",
    "spec.etcdClusters",
    "spec.kubernetesApiAccess",
    "spec.maxSize",
    "spec.minSize",
    "spec.networkCIDR",
    "spec.networkID",
    "spec.nonMasqueradeCIDR",
    "spec.podCIDR",
    "spec.role",
    "spec.serviceClusterIPRange",
    "spec.sshAccess",
    "spec.subnets",
    "spec.zones",
];
/// An etcd cluster's settings can go, but not its members.
const ETCD_SETTINGS: [&str; 4] = ["].manager", "].image", "].version", "].provider"];

/// Returns the warnings. A refusal that no removal ends is left for the caller to report.
pub(crate) fn leave_out(manifests: &mut Manifests, check: Check) -> Vec<Problem> {
    let mut warnings: Vec<Problem> = Vec::new();
    loop {
        let refusals = refusals(manifests, check);
        // From the end, so that the items still to be removed keep their indexes and their lines.
        let mut attempts = refusals.iter().rev();
        let Some((smaller, warning)) =
            attempts.find_map(|it| without(manifests, it, &refusals, check))
        else {
            warnings.reverse();
            return warnings;
        };
        *manifests = smaller;
        // Several groups can come from one line of the input.
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

fn refusals(manifests: &Manifests, check: Check) -> Vec<Problem> {
    check(manifests).err().unwrap_or_default().0
}

/// The manifests without the refused field, or else without the list item that it is in.
fn without(
    manifests: &Manifests,
    refusal: &Problem,
    known: &[Problem],
    check: Check,
) -> Option<(Manifests, Problem)> {
    let path = path_of(refusal)?;
    let item = path.rfind("].").map(|end| &path[..=end]);
    let candidates = BTreeSet::from_iter([path].into_iter().chain(item));
    candidates
        .into_iter()
        .rev()
        .filter(|it| !is_essential(it) || is_one_of_several_ranges(it, manifests))
        .find_map(|removed| {
            let mut smaller = manifests.clone();
            let mut documents = Vec::from_iter(
                [&mut smaller.cluster]
                    .into_iter()
                    .chain(&mut smaller.groups),
            );
            documents.retain(|document| document.place(path) == refusal.place);
            let mut is_changed = false;
            for document in documents {
                is_changed |= document.unset(&as_flag(removed)).unwrap_or(false);
            }
            let is_consequence = |it: &Problem| {
                let is_near = path_of(it)
                    .is_none_or(|other| is_within(other, removed) || is_within(removed, other));
                it == refusal || is_near && !known.contains(it)
            };
            let helps = is_changed && !refusals(&smaller, check).iter().any(is_consequence);
            let what = if removed == path { "it" } else { removed };
            let message = format!("{}, so {what} is left out", refusal.message);
            helps.then(|| {
                (
                    smaller,
                    Problem {
                        message,
                        ..refusal.clone()
                    },
                )
            })
        })
}

fn path_of(problem: &Problem) -> Option<&str> {
    let (path, _) = problem.message.split_once(": ")?;
    path.starts_with("spec.").then_some(path)
}

/// `--unset` takes a key that has dots without the quotes that messages give it.
fn as_flag(path: &str) -> String {
    path.replace("[\"", ".").replace("\"]", "")
}

fn is_within(path: &str, holder: &str) -> bool {
    (path.strip_prefix(holder)).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn is_essential(path: &str) -> bool {
    let is_setting = ETCD_SETTINGS.iter().any(|key| path.contains(key));
    !is_setting
        && ESSENTIAL
            .iter()
            .any(|it| is_within(path, it) || is_within(it, path))
}

/// Without it an allow-list is only stricter, as long as it does not become empty.
fn is_one_of_several_ranges(path: &str, manifests: &Manifests) -> bool {
    ["kubernetesApiAccess", "sshAccess"].into_iter().any(|key| {
        let ranges = manifests.cluster.value()["spec"][key].as_array();
        path.starts_with(&format!("spec.{key}[")) && ranges.is_some_and(|all| all.len() > 1)
    })
}
