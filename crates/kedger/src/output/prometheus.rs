//! The status of clusters, in Prometheus' text format.

use std::collections::BTreeMap;

use kedger_cluster::{Condition, Status};

/// The samples of each gauge, by its name and its help.
#[derive(Default)]
struct Gauges(BTreeMap<(&'static str, &'static str), String>);

/// A value that is not known has no sample.
pub fn to_metrics(all: &[Status]) -> String {
    let mut gauges = Gauges::default();
    all.iter().for_each(|status| gauges.add_cluster(status));
    let families = gauges.0.iter().map(|((name, help), samples)| {
        format!("# HELP kedger_{name} {help}\n# TYPE kedger_{name} gauge\n{samples}")
    });
    families.collect()
}

impl Gauges {
    #[rustfmt::skip]
    fn add_cluster(&mut self, status: &Status) {
        let mut add = |name, help, labels: &[(&str, &str)], value: Option<f64>| {
            let labels = [&[("cluster", status.name.as_str())], labels].concat();
            let labels = Vec::from_iter(labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escaped(text))));
            if let Some(value) = value {
                *self.0.entry((name, help)).or_default() += &format!("kedger_{name}{{{}}} {value}\n", labels.join(","));
            }
        };
        let count = |number: usize| Some(number as f64);
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let (health, version) = (format!("{:?}", status.health), status.kubernetes_version.as_ref().map(ToString::to_string));
        let info = [("cloud", &*text(&status.cloud)), ("distribution", &text(&status.distribution)), ("health", &health), ("version", &text(&version))];
        add("cluster_info", "What the cluster is.", &info, Some(1.0));
        add("cluster_healthy", "Whether the cluster has no problem.", &[], count((status.health == Condition::Healthy).into()));
        if status.health == Condition::Error {
            return;
        }
        add("cluster_warnings", "Problems that do not yet keep it from working.", &[], count(status.warnings.len()));
        let upgrade = status.newest_version.as_ref().and(count(super::status::upgrade(status).is_some().into()));
        add("upgrade_available", "Whether there is a newer version of Kubernetes.", &[], upgrade);
        add("waiting_fields", "Fields that are stored and not applied.", &[], count(status.waiting.fields.len()));
        add("outdated_machines", "Machines that a rolling update would replace.", &[], count(status.waiting.machines_to_replace.len()));
        add("last_backup_timestamp_seconds", "When the newest backup was stored.", &[], status.last_backup.map(|it| it.as_second() as f64));
        add("next_expiry_timestamp_seconds", "When the first certificate or CA expires.", &[], status.next_expiry.as_ref().map(|it| it.time.as_second() as f64));
        if let Some(price) = &status.monthly_cost {
            add("monthly_cost", "The monthly price, before tax and traffic.", &[("currency", &price.currency)], Some(price.cents as f64 / 100.0));
        }
        for group in &status.groups {
            let labels = [("group", group.name.as_str()), ("role", &group.role)];
            add("group_min_size", "The instance group's minSize.", &labels, Some(group.min.into()));
            add("group_machines", "The instance group's machines.", &labels, count(group.machines));
            add("group_ready_machines", "Its Ready nodes, or running bastions.", &labels, count(group.ready));
        }
        for etcd in &status.etcd {
            let labels = [("etcd", etcd.name.as_str())];
            add("etcd_members", "The etcd cluster's members.", &labels, count(etcd.members.len()));
            add("etcd_healthy_members", "Its healthy members.", &labels, count(etcd.members.iter().filter(|it| it.is_healthy).count()));
            add("etcd_size_bytes", "The size of its database.", &labels, etcd.size_bytes.map(|it| it as f64));
        }
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}
