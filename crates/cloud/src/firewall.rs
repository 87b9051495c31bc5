//! How a plan describes a change of firewall rules.

use std::collections::BTreeSet;

/// The rules that are added and removed, each given as text such as `tcp 22 from 192.0.2.0/24`.
pub fn describe_rule_changes(old: &BTreeSet<String>, new: &BTreeSet<String>) -> String {
    let added = new.difference(old).map(|rule| format!("add {rule}"));
    let removed = old.difference(new).map(|rule| format!("remove {rule}"));
    Vec::from_iter(added.chain(removed)).join("; ")
}
