//! The cluster autoscaler's settings.

use super::input::{Input, lacks};
use crate::sheet::Sheet;

const FLAGS: &str = "addonOverrides.cluster-autoscaler.values.extraArgs";

/// Each key, and the field of `spec.clusterAutoscaler` if there is one. The others are flags.
const SETTINGS: [(&str, Option<&str>); 5] = [
    ("max_node_provision_time", Some("maxNodeProvisionTime")),
    ("scale_down_delay_after_add", Some("scaleDownDelayAfterAdd")),
    ("scale_down_delay_after_delete", None),
    ("scale_down_delay_after_failure", None),
    ("scan_interval", None),
];

/// `has_pools` is whether any pool is to grow and shrink.
pub(super) fn convert(input: &Input, has_pools: bool, cluster: &mut Sheet) {
    let (block, former) = (
        input.at("addons.cluster_autoscaler"),
        input.at("cluster_autoscaler"),
    );
    let switch = block.get("enabled");
    let is_on = switch.boolean().unwrap_or(true) && has_pools;
    match has_pools {
        true => cluster.put("clusterAutoscaler.enabled", is_on, &switch),
        false => input.pass_over(&switch),
    }
    if has_pools && !is_on {
        switch.warn(
            "false leaves the autoscaled pools at min_instances",
            "kedger makes those machines itself",
        );
    }
    for (key, own) in SETTINGS {
        let field = input.either(block.get(key), former.get(key));
        match own {
            _ if !is_on => input.pass_over(&field),
            Some(own) => cluster.copy(&format!("clusterAutoscaler.{own}"), &field),
            None => cluster.copy(&format!("{FLAGS}.{}", key.replace('_', "-")), &field),
        }
    }
    let former_tag = input.at("manifests.cluster_autoscaler_container_image_tag");
    for tag in [block.get("container_image_tag"), former_tag] {
        lacks(
            &tag,
            "kedger picks a version; spec.clusterAutoscaler.image names another",
        );
    }
    let arguments = input.at("cluster_autoscaler_args");
    match is_on {
        true => flags(input, cluster),
        false => input.pass_over(&arguments),
    }
}

fn flags(input: &Input, cluster: &mut Sheet) {
    let help = format!("add it under spec.{FLAGS}");
    for (text, item) in input.lines(&input.at("cluster_autoscaler_args"), &help) {
        let (flag, value) = text.split_once(['=', ' ']).unwrap_or((&text, "true"));
        let is_word = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let name = flag
            .strip_prefix('-')
            .map(|name| name.trim_start_matches('-'));
        match name.filter(is_word) {
            Some(name) => cluster.put(&format!("{FLAGS}.{name}"), value, &item),
            None => item.warn(
                "is left out, since it is not written --flag or --flag=value",
                &help,
            ),
        }
    }
}
