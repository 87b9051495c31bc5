//! Which groups a new cluster has, where they are and what they are called.

use std::collections::BTreeSet;

use super::cluster::one_of;
use super::given;
use crate::check::MAX_MEMBERS;
use crate::problem::quoted;
use crate::{CloudRules, Options, Problem, Role, names};

const CONTROL_PLANE_PREFIX: &str = "control-plane-";

pub(super) struct Layout {
    /// Every zone that is used.
    pub zones: BTreeSet<String>,
    pub control_planes: Vec<Slot>,
    pub workers: Vec<Slot>,
    pub bastion: Option<Slot>,
    /// Whether the machines' subnets are private.
    pub private: bool,
}

/// A planned instance group.
pub(super) struct Slot {
    pub name: String,
    pub zones: Vec<String>,
    pub size: u32,
    /// The flag that gave the zones.
    pub flag: &'static str,
}

impl Layout {
    /// Invalid values are reported and replaced, so that the other flags can still be checked.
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
                problems.push(problem.with_help(format!("name the zones that the machines go in; `kedger get locations --cloud {}` lists them", rules.name)));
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
        let zones: BTreeSet<String> = zones.into_iter().chain(own).collect();
        let topology = given(&options.topology);
        let private = one_of("--topology", topology, &["Public", "Private"], problems) == "Private";
        let bastion = has_bastion(options, rules, private, problems).then(|| Slot {
            name: "bastions".to_owned(),
            zones: zones.iter().cloned().collect(),
            size: 1,
            flag: "--bastion",
        });
        Self {
            zones,
            bastion,
            private,
            control_planes,
            workers,
        }
    }

    /// kOps' names for etcd members: the group names without their common prefix.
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

fn has_bastion(
    options: &Options,
    rules: &CloudRules,
    private: bool,
    problems: &mut Vec<Problem>,
) -> bool {
    let wanted = options.bastion || (private && rules.needs_gateway);
    let problem = if !wanted && given(&options.bastion_image).is_some() {
        Problem::flag("--bastion-image", "the cluster has no bastion").with_help("add --bastion")
    } else if wanted && !rules.roles.contains(&Role::Bastion) {
        Problem::flag(
            "--bastion",
            format!("the {} cloud has no bastions", rules.name),
        )
    } else if wanted && !private {
        Problem::flag("--bastion", "a bastion is for private machines")
            .with_help("add --topology private")
    } else {
        return wanted;
    };
    problems.push(problem);
    false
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

/// One group for each machine, assigned to the zones round-robin.
fn control_planes(zones: &[String], count: usize, flag: &'static str) -> Vec<Slot> {
    let slot = |(index, zone): (usize, &String)| {
        let mut name = group_name(CONTROL_PLANE_PREFIX, zone);
        if count > zones.len() {
            name = format!("{name}-{}", index / zones.len() + 1);
        }
        Slot {
            name,
            zones: vec![zone.clone()],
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
        zones: vec![zone.clone()],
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
