//! What a pool's machines are: type, image, labels and taints.

use std::cell::Cell;

use kedger_spec::Field;
use serde_json::Map;

use super::commands::Scripts;
use super::input::{Input, NO_EQUIVALENT, filled, lacks};
use crate::sheet::Sheet;

const IMAGE: &str = "ubuntu-24.04";
const EARLY_IMAGE: &str = "ubuntu-22.04";
/// How Hetzner's other images are named.
const OTHER_SYSTEMS: [&str; 5] = ["alma", "centos", "fedora", "opensuse", "rocky"];
const NAMES: &str = "a machine is named after its group, with five characters added";
const GROWS: &str = "the root partition always fills the disk";

/// The defaults for pools that have no settings of their own.
pub(super) struct ClusterWide {
    image: String,
    autoscaling_image: Option<String>,
    /// Whether snapshots hold a system that kedger can set up.
    takes_snapshots: bool,
    is_private: bool,
    scripts: Scripts,
    has_autoscaled: Cell<bool>,
}

impl ClusterWide {
    pub fn read(input: &Input, is_private: bool) -> Self {
        let system = input.at("snapshot_os");
        let takes_snapshots = system.text().is_none_or(|name| name == "default");
        match takes_snapshots {
            true => input.pass_over(&system),
            false => system.warn(NO_EQUIVALENT, "machines run Debian or Ubuntu"),
        }
        input.only(
            &input.at("include_instance_type_in_instance_name"),
            false,
            NAMES,
        );
        input.only(&input.at("grow_root_partition_automatically"), true, GROWS);

        let usual = if input.is_early { EARLY_IMAGE } else { IMAGE };
        let own = image(&input.at("image"), takes_snapshots, usual);
        let own = own.unwrap_or_else(|| usual.to_owned());
        Self {
            autoscaling_image: image(&input.at("autoscaling_image"), takes_snapshots, &own),
            image: own,
            takes_snapshots,
            is_private,
            scripts: Scripts::read(input, &input.root, is_private),
            has_autoscaled: Cell::default(),
        }
    }

    /// The group of a pool, without its role, size and place.
    pub fn group<'r, 'a>(
        &self,
        input: &Input<'r, 'a>,
        pool: &Field<'r, 'a>,
        is_autoscaled: bool,
    ) -> Sheet {
        self.has_autoscaled.update(|has| has || is_autoscaled);
        let mut group = Sheet::default();
        group.attribute("", pool);
        let machine_type = pool.get("instance_type").required();
        if let Some(name) = filled(&machine_type, "kedger's default") {
            group.put("machineType", name, &machine_type);
        }
        let usual = self.autoscaling_image.as_ref().filter(|_| is_autoscaled);
        let usual = usual.unwrap_or(&self.image);
        let own = image(&pool.get("image"), self.takes_snapshots, usual);
        group.put("image", own.as_deref().unwrap_or(usual), &pool.get("image"));

        labels(&pool.get("labels"), &mut group);
        taints(&pool.get("taints"), &mut group);
        Scripts::read(input, pool, self.is_private).write(&self.scripts, pool, &mut group);

        lacks(&pool.get("legacy_instance_type"), NAMES);
        let prefix = pool.get("include_cluster_name_as_prefix");
        input.only(&prefix, true, "a pool's name always includes the cluster's");
        input.only(&pool.get("grow_root_partition_automatically"), true, GROWS);
        if !pool.get("external").is_absent() {
            let help = "it is only for a pool whose instance_type is external";
            pool.get("external").warn("is left out", help);
        }
        group
    }

    pub fn pass_over_unused(&self, input: &Input) {
        if !self.has_autoscaled.get() {
            input.pass_over(&input.at("autoscaling_image"));
        }
    }
}

/// An image that kedger can use. The caller takes `instead` for any other.
fn image(field: &Field, takes_snapshots: bool, instead: &str) -> Option<String> {
    let name = filled(field, instead)?;
    let is_snapshot = name.bytes().all(|byte| byte.is_ascii_digit());
    let is_other = OTHER_SYSTEMS.iter().any(|system| name.starts_with(system));
    if is_other || is_snapshot && !takes_snapshots {
        let message = format!("{NO_EQUIVALENT}, so {instead} is used");
        field.warn(message, "machines run Debian or Ubuntu");
        return None;
    }
    Some(name)
}

/// A list of `key` and `value`, or the mapping of the earliest releases.
fn pairs<'r, 'a>(field: &Field<'r, 'a>) -> Vec<(String, String, Field<'r, 'a>)> {
    if field.value().is_object() {
        let entries = field.entries().into_iter();
        let pair = |(key, one): (&str, Field<'r, 'a>)| {
            (key.to_owned(), one.text().unwrap_or_default(), one)
        };
        return entries.map(pair).collect();
    }
    let pair = |item: Field<'r, 'a>| {
        let value = item.get("value").text().unwrap_or_default();
        let key = item.get("key").text();
        if key.is_none() {
            item.warn(
                "is left out, since it has no key",
                "give it a key, or remove it",
            );
        }
        Some((key?, value, item))
    };
    field.items().into_iter().filter_map(pair).collect()
}

fn labels(field: &Field, group: &mut Sheet) {
    let mut labels = Map::new();
    for (key, value, item) in pairs(field) {
        if let Err(why) = kedger_spec::check_label(&key, &value) {
            item.warn(
                format!("is left out: {why}"),
                "add a valid one to the group's spec.nodeLabels",
            );
        } else if labels.insert(key, value.into()).is_some() {
            item.warn(
                "replaces an earlier label of that key",
                "remove one of the two",
            );
        }
    }
    if !labels.is_empty() {
        group.put("nodeLabels", labels, field);
    }
}

fn taints(field: &Field, group: &mut Sheet) {
    for (key, text, item) in pairs(field) {
        let taint = match text.split_once(':').unwrap_or((&text, "NoSchedule")) {
            ("", effect) => format!("{key}:{effect}"),
            (value, effect) => format!("{key}={value}:{effect}"),
        };
        group.push("taints", taint, &item);
    }
}
