//! Which groups a new cluster has, where they are and what they are called.

use std::collections::BTreeSet;

use crate::check::MAX_MEMBERS;
use crate::problem::quoted;
use crate::{CloudRules, Options, Problem, names};

const CONTROL_PLANE_PREFIX: &str = "control-plane-";

pub(super) struct Layout {
    /// Every zone that is used.
    pub zones: BTreeSet<String>,
    pub control_planes: Vec<Slot>,
    pub workers: Vec<Slot>,
}

/// A group to be.
pub(super) struct Slot {
    pub name: String,
    pub zone: String,
    pub size: u32,
    /// The flag that gave the zone.
    pub flag: &'static str,
}

impl Layout {
    /// What is wrong is reported and replaced, so that the other flags can still be checked.
    pub fn new(options: &Options, rules: &CloudRules, problems: &mut Vec<Problem>) -> Self {
        let mut zones = valid_zones(&options.zones, "--zones", problems);
        let own = valid_zones(
            &options.control_plane_zones,
            "--control-plane-zones",
            problems,
        );
        if zones.is_empty() {
            if rules.default_zone.is_none() && options.zones.iter().all(String::is_empty) {
                let problem = Problem::flag("--zones", "is required");
                problems.push(problem.with_help("name the zones that the machines go in"));
            }
            zones.push(
                rules
                    .default_zone
                    .clone()
                    .unwrap_or_else(|| "zone".to_owned()),
            );
        }
        let count = control_plane_count(options.control_plane_count, own.len(), problems);
        let control_planes = match own.is_empty() {
            true => control_planes(&zones, count, "--zones"),
            false => control_planes(&own, count, "--control-plane-zones"),
        };
        let workers = workers(&zones, options.node_count);
        Self {
            zones: zones.into_iter().chain(own).collect(),
            control_planes,
            workers,
        }
    }

    /// kOps' names for etcd members: those of the groups, without the start that they share.
    pub fn member_names(&self) -> Vec<String> {
        let groups = self.control_planes.iter();
        let mut names: Vec<&str> = groups
            .map(|g| &g.name[CONTROL_PLANE_PREFIX.len()..])
            .collect();
        let mut valid = names.clone();
        while let Some(shared) = names.first().and_then(|name| name.get(..1))
            && names
                .iter()
                .all(|name| name.len() > 1 && name.starts_with(shared))
        {
            names.iter_mut().for_each(|name| *name = &name[1..]);
            if names.iter().all(|name| !name.starts_with('-')) {
                valid.clone_from(&names);
            }
        }
        let name = |name: &str| match name.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("etcd-{name}"),
            false => name.to_owned(),
        };
        valid.into_iter().map(name).collect()
    }
}

fn valid_zones(given: &[String], flag: &str, problems: &mut Vec<Problem>) -> Vec<String> {
    let mut zones = Vec::new();
    for zone in given.iter().filter(|zone| !zone.is_empty()) {
        match names::zone(zone) {
            Err(message) => problems.push(Problem::flag(flag, message)),
            Ok(()) if zones.contains(zone) => {
                problems.push(Problem::flag(
                    flag,
                    format!("{} is given twice", quoted(zone)),
                ));
            }
            Ok(()) => zones.push(zone.clone()),
        }
    }
    zones
}

fn control_plane_count(given: Option<u32>, zones: usize, problems: &mut Vec<Problem>) -> usize {
    let usual = zones.max(1);
    let Some(count) = given.and_then(|count| usize::try_from(count).ok()) else {
        return usual;
    };
    let message = if !(1..=MAX_MEMBERS).contains(&count) {
        format!("{count} is not an odd number from 1 to {MAX_MEMBERS}")
    } else if count < zones {
        format!("{count} is too few for the {zones} zones of --control-plane-zones")
    } else {
        return count;
    };
    problems.push(Problem::flag("--control-plane-count", message));
    1
}

/// One group for each machine, going round the zones.
fn control_planes(zones: &[String], count: usize, flag: &'static str) -> Vec<Slot> {
    let slot = |(index, zone): (usize, &String)| {
        let mut name = group_name(CONTROL_PLANE_PREFIX, zone);
        if count > zones.len() {
            name = format!("{name}-{}", index / zones.len() + 1);
        }
        Slot {
            name,
            zone: zone.clone(),
            size: 1,
            flag,
        }
    };
    zones
        .iter()
        .cycle()
        .take(count)
        .enumerate()
        .map(slot)
        .collect()
}

/// One group for each zone. Earlier zones get what does not divide evenly.
fn workers(zones: &[String], count: Option<u32>) -> Vec<Slot> {
    let groups = u32::try_from(zones.len()).unwrap_or(u32::MAX);
    let count = count.unwrap_or(groups);
    let slot = |(zone, index): (&String, u32)| Slot {
        name: group_name("nodes-", zone),
        zone: zone.clone(),
        size: count / groups + u32::from(index < count % groups),
        flag: "--zones",
    };
    zones.iter().zip(0..).map(slot).collect()
}

/// A zone may have characters that a machine's name may not.
fn group_name(prefix: &str, zone: &str) -> String {
    format!(
        "{prefix}{}",
        zone.to_ascii_lowercase().replace(['_', '.'], "-")
    )
}
