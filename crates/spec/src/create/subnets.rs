//! The subnets that the flags describe.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::builder::Builder;
use super::cluster::list_or;
use super::layout::Layout;
use super::own::not_read;
use crate::{Assignment, CloudRules, Options, Problem, Spec};

const OWN_FLAG: &str = "--subnets";
const UTILITY_FLAG: &str = "--utility-subnets";
const RANGE_FLAG: &str = "--network-cidr";

/// One for each zone, and with a private topology its utility subnet.
pub(super) fn list(
    options: &Options,
    rules: &CloudRules,
    layout: &Layout,
    problems: &mut Vec<Problem>,
) -> Vec<Value> {
    let mut ids = |flag, given| {
        ids_by_zone(flag, given, options, rules).unwrap_or_else(|problem| {
            problems.push(problem);
            BTreeMap::new()
        })
    };
    let own = ids(OWN_FLAG, &options.subnets);
    let utility = ids(UTILITY_FLAG, &options.utility_subnets);
    if !utility.is_empty() && (!layout.private || list_or(&options.subnets, &[]).is_empty()) {
        let problem = Problem::flag(UTILITY_FLAG, "goes only with existing private subnets");
        problems.push(problem.with_help("give --topology private and --subnets, or leave it out"));
    }

    let kind = if layout.private { "Private" } else { "Public" };
    let mut kinds = vec![("", kind, &own)];
    // No machine uses a utility subnet, so none is created alongside existing subnets.
    if layout.private && own.is_empty() == utility.is_empty() {
        kinds.push(("utility-", "Utility", &utility));
    }
    let subnets = kinds.into_iter().flat_map(|(prefix, kind, ids)| {
        layout.zones.iter().map(move |zone| {
            let (name, id) = (format!("{prefix}{zone}"), ids.get(zone.as_str()));
            json!({"id": id, "name": name, "type": kind, "zone": zone})
        })
    });
    subnets.collect()
}

/// Such subnets have no zone, so they are paired with zones in the order of the flags.
fn ids_by_zone<'o>(
    flag: &str,
    given: &'o [String],
    options: &'o Options,
    rules: &CloudRules,
) -> Result<BTreeMap<&'o str, &'o str>, Problem> {
    let ids = list_or(given, &[]);
    let mut zones = list_or(&options.zones, &[]);
    zones.extend(list_or(&options.control_plane_zones, &[]));
    let mut seen = BTreeSet::new();
    zones.retain(|zone| seen.insert(*zone));
    if !ids.is_empty() && !rules.separate_subnets {
        return Err(not_read(flag, rules));
    }
    if ids.len() > 1 && ids.len() != zones.len() {
        let message = format!(
            "names {} subnets for the zones {}",
            ids.len(),
            zones.join(", ")
        );
        return Err(Problem::flag(flag, message)
            .with_help("give one for each zone, in that order, or one for all"));
    }
    Ok(zones.into_iter().zip(ids.into_iter().cycle()).collect())
}

pub(super) fn blame_flags(cluster: &mut Builder, subnets: &[Value]) {
    for (index, subnet) in subnets.iter().enumerate() {
        let is_utility = subnet["type"] == "Utility";
        let flag = if is_utility { UTILITY_FLAG } else { OWN_FLAG };
        cluster.blame(&format!("spec.subnets[{index}].id"), flag);
        cluster.blame(&format!("spec.subnets[{index}].cidr"), RANGE_FLAG);
    }
}

/// The CIDRs that validation allocated. They go in the manifest, so adding a subnet moves none.
pub(super) fn ranges(spec: &Spec) -> Vec<Assignment> {
    let network = spec
        .network_id
        .is_none()
        .then(|| ("networkCIDR".to_owned(), spec.network_cidr));
    let subnets = spec.subnets.iter().enumerate();
    subnets
        .filter_map(|(index, subnet)| Some((format!("subnets[{index}].cidr"), subnet.cidr?)))
        .chain(network)
        .map(|(path, cidr)| (path, json!(cidr), RANGE_FLAG.to_owned()))
        .collect()
}
