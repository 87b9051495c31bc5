//! The datastore, and k3s's own snapshots of it.

use kedger_spec::Field;

use super::input::{Input, NO_EQUIVALENT, lacks};
use crate::sheet::Sheet;

const RETENTION: u32 = 24;
const HOURLY: &str = "0 * * * *";
const BUCKET_KEYS: [&str; 7] = [
    "s3_access_key",
    "s3_bucket",
    "s3_endpoint",
    "s3_folder",
    "s3_force_path_style",
    "s3_region",
    "s3_secret_key",
];

pub(super) fn convert(input: &Input, cluster: &mut Sheet) {
    let mode = input.at("datastore.mode");
    let endpoint = input.at("datastore.external_datastore_endpoint");
    if mode.choice(&[("etcd", false), ("external", true)]) == Some(true) {
        let help = "the control planes run etcd, on volumes of their own";
        mode.warn(format!("external {NO_EQUIVALENT}"), help);
        lacks(&endpoint, help);
    } else {
        input.pass_over(&mode);
        input.pass_over(&endpoint);
    }

    let etcd = input.at("datastore.etcd");
    let retention = etcd.get("snapshot_retention");
    // Before 2.0, k3s's own defaults applied.
    let usual = (!input.is_early).then_some(RETENTION);
    match retention.number(0, u32::MAX).or(usual) {
        Some(0) | None => input.pass_over(&retention),
        Some(count) => cluster.put("k3s.server.etcd-snapshot-retention", count, &retention),
    }
    let schedule = etcd.get("snapshot_schedule_cron");
    let is_usual = !input.is_early && schedule.value().is_null();
    if let Some(cron) = schedule.text().or(is_usual.then(|| HOURLY.to_owned())) {
        cluster.put("k3s.server.etcd-snapshot-schedule-cron", cron, &schedule);
    }

    let switch = etcd.get("s3_enabled");
    if switch.boolean() == Some(true) {
        return bucket(input, &etcd, cluster);
    }
    input.pass_over(&switch);
    for key in BUCKET_KEYS {
        input.pass_over(&etcd.get(key));
    }
}

fn bucket(input: &Input, etcd: &Field, cluster: &mut Sheet) {
    cluster.set("k3s.server.etcd-s3", true);
    etcd.get("s3_enabled").warn(
        "no snapshot reaches the bucket until spec.k3s.server has its keys",
        "while the old cluster runs, also choose another etcd-s3-folder",
    );
    for name in ["s3_access_key", "s3_secret_key"] {
        if etcd.get(name).text().is_some() {
            let help = format!("add it as spec.k3s.server.etcd-{}", name.replace('_', "-"));
            etcd.get(name)
                .warn("is left out, since it is a secret", help);
        }
    }
    for name in ["s3_bucket", "s3_folder", "s3_region"] {
        let key = format!("k3s.server.etcd-{}", name.replace('_', "-"));
        cluster.copy(&key, &etcd.get(name));
    }
    let endpoint = etcd.get("s3_endpoint");
    if let Some(address) = endpoint.text() {
        cluster.put("k3s.server.etcd-s3-endpoint", host(&address), &endpoint);
    }
    let style = etcd.get("s3_force_path_style");
    match style.boolean() {
        Some(true) => cluster.set("k3s.server.etcd-s3-bucket-lookup-type", "path"),
        _ => input.pass_over(&style),
    }
}

/// k3s takes a host and a port, without a scheme.
fn host(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let rest = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest);
    rest.split_once('/').map_or(rest, |(host, _)| host)
}
