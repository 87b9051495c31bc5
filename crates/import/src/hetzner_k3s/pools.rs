//! Pools, as instance groups with their subnets and etcd members.

use std::collections::BTreeSet;

use kedger_spec::Field;
use serde_json::json;

use super::input::{Input, NO_EQUIVALENT, filled};
use super::network::Topology;
use super::{autoscaler, machines};
use crate::sheet::Sheet;

const DEFAULT_LOCATION: &str = "fsn1";
const MAX_MASTERS: u32 = 9;
const MAX_WORKERS: u32 = 5000;

struct Layout<'s> {
    cluster: &'s mut Sheet,
    is_private: bool,
    locations: Vec<String>,
    groups: Vec<(String, Sheet)>,
}

/// Each group's name and manifest.
pub(super) fn convert(
    input: &Input,
    topology: Topology,
    cluster: &mut Sheet,
) -> Vec<(String, Sheet)> {
    let is_private = topology != Topology::Public;
    let mut layout = Layout {
        cluster,
        is_private,
        locations: Vec::new(),
        groups: Vec::new(),
    };
    let cluster_wide = machines::ClusterWide::read(input, is_private);
    masters(input, &cluster_wide, &mut layout);
    let pools = input.at("worker_node_pools").items().into_iter();
    let sizes: Vec<_> = pools
        .filter_map(|pool| workers(input, &pool.required(), &cluster_wide, &mut layout))
        .collect();
    cluster_wide.pass_over_unused(input);
    if topology == Topology::Bastion {
        bastion(&mut layout);
    }

    autoscaler::convert(
        input,
        sizes.iter().any(|(min, max)| max > min),
        layout.cluster,
    );
    let has_workers = sizes.iter().any(|(min, _)| *min > 0);
    let schedule = input.at("schedule_workloads_on_masters");
    match schedule.boolean() {
        Some(true) => (layout.cluster).put("scheduleOnControlPlanes", true, &schedule),
        given if !has_workers && (given.is_some() || !sizes.is_empty()) => schedule.warn(
            "masters will run pods, since the cluster starts without a worker",
            "add a worker, or set spec.scheduleOnControlPlanes to false",
        ),
        _ => input.pass_over(&schedule),
    }
    let concurrency = input.at("k3s_upgrade_concurrency");
    if let Some(count) = concurrency.number(1, MAX_WORKERS) {
        (layout.cluster).put("rollingUpdate.maxUnavailable", count, &concurrency);
    }
    layout.groups
}

impl Layout<'_> {
    fn add(&mut self, name: String, mut group: Sheet, location: &str, from: &Field) {
        if !self.locations.iter().any(|known| known == location) {
            let kind = if self.is_private { "Private" } else { "Public" };
            let subnet = json!({"name": location, "type": kind, "zone": location});
            self.cluster.push("subnets", subnet, from);
            self.locations.push(location.to_owned());
        }
        group.push("subnets", location, from);
        self.groups.push((name, group));
    }
}

fn masters(input: &Input, cluster_wide: &machines::ClusterWide, layout: &mut Layout) {
    let pool = input.moved("masters_pool", "masters").required();
    let mut group = cluster_wide.group(input, &pool, false);
    group.set("role", "Master");
    group.set("minSize", 1);
    group.set("maxSize", 1);
    // hetzner-k3s takes these for any pool, and uses them for workers.
    for key in ["name", "autoscaling"] {
        input.pass_over(&pool.get(key));
    }

    let places = masters_locations(input, &pool);
    let distinct: BTreeSet<_> = places.iter().map(|(location, _)| location).collect();
    let mut members = Vec::new();
    for (index, (location, from)) in places.iter().enumerate() {
        let member = match distinct.len() == places.len() {
            true => location.clone(),
            false => format!("{location}-{}", index + 1),
        };
        let name = format!("control-plane-{member}");
        members.push(json!({"instanceGroup": name, "name": member}));
        layout.add(name, group.clone(), location, from);
    }
    let etcd = json!([{"etcdMembers": members, "name": "main"}]);
    (layout.cluster).put("etcdClusters", etcd, &pool.get("instance_count"));
}

/// One for each master.
fn masters_locations<'r, 'a>(
    input: &Input<'r, 'a>,
    pool: &Field<'r, 'a>,
) -> Vec<(String, Field<'r, 'a>)> {
    let count = pool.get("instance_count");
    let count = count.or(Some(1), |count| count.number(1, MAX_MASTERS));
    let single = input.either(pool.get("location"), input.at("location"));
    let field = input.either(pool.get("locations"), single);
    let items = match field.path().ends_with("locations") && !field.is_absent() {
        true => field.required_items(),
        false => vec![field.clone()],
    };
    let count = count.map_or(items.len(), |count| count as usize);
    if items.len() > 1 && items.len() != count {
        field.refuse_with(
            format!(
                "has {} locations, and instance_count is {count}",
                items.len()
            ),
            "give one for each master, or one for all",
        );
    }
    let places = items
        .into_iter()
        .map(|item| (location(&item, DEFAULT_LOCATION), item));
    let places: Vec<_> = places.collect();
    places.into_iter().cycle().take(count).collect()
}

fn location(field: &Field, default: &str) -> String {
    filled(field, default).unwrap_or_else(|| default.to_owned())
}

/// Adds a pool's group, and returns its minimum and maximum size.
fn workers<'r, 'a>(
    input: &Input<'r, 'a>,
    pool: &Field<'r, 'a>,
    cluster_wide: &machines::ClusterWide,
    layout: &mut Layout,
) -> Option<(u32, u32)> {
    if pool.value()["instance_type"] == "external" {
        pool.warn(
            format!("a pool of external nodes {NO_EQUIVALENT}, and is left out"),
            "every node is a server of the Hetzner Cloud project",
        );
        return None;
    }
    let (min, max, is_autoscaled) = size(input, pool);
    let mut group = cluster_wide.group(input, pool, is_autoscaled);
    group.set("role", "Node");
    group.set("minSize", min);
    group.set("maxSize", max);

    let field = pool.get("name").required();
    let written = field.text().unwrap_or_default();
    let name = written.to_ascii_lowercase().replace('_', "-");
    if name != written {
        let help = "a group's name is part of its machines' host names";
        field.warn("is written in lower case, and with dashes", help);
    }
    group.attribute("metadata.name", &field);

    // The earliest releases had one location for all.
    let masters = layout.locations.first().filter(|_| input.is_early);
    let field = pool.get("location");
    let place = location(&field, masters.map_or(DEFAULT_LOCATION, String::as_str));
    layout.add(name, group, &place, &field);
    Some((min, max))
}

fn size(input: &Input, pool: &Field) -> (u32, u32, bool) {
    let number = |field: &Field, default| field.number(0, MAX_WORKERS).unwrap_or(default);
    let (count, scaling) = (pool.get("instance_count"), pool.get("autoscaling"));
    let (least, most) = (scaling.get("min_instances"), scaling.get("max_instances"));
    let (fixed, min, max) = (number(&count, 1), number(&least, 0), number(&most, 0));
    if scaling.get("enabled").boolean() != Some(true) {
        input.pass_over(&scaling);
        return (fixed, fixed, false);
    }
    input.pass_over(&count);
    if most.required().number(0, MAX_WORKERS).is_some() && min > max {
        least.refuse(format!("{min} is more than max_instances, {max}"));
    }
    (min, max, true)
}

fn bastion(layout: &mut Layout) {
    let mut group = Sheet::default();
    group.set("role", "Bastion");
    group.set("minSize", 1);
    group.set("maxSize", 1);
    group.set("subnets", json!([layout.locations.first()]));
    layout.groups.push(("bastions".to_owned(), group));
}
