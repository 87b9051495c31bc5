//! A cluster's manifest with its defaults written out.

use serde_json::{Value, json};

use crate::{Document, Spec, assign};

impl Document {
    /// This Cluster manifest, which `spec` was made from, with the defaults of omitted fields filled in.
    #[must_use]
    pub fn with_defaults(mut self, spec: &Spec) -> Self {
        let seconds = |duration: std::time::Duration| json!(format!("{}s", duration.as_secs()));
        let (first_port, last_port) = spec.components.node_ports;
        let mut values = vec![
            ("clusterDNSDomain".to_owned(), json!(spec.dns_domain)),
            (
                "deletionProtection".to_owned(),
                json!(spec.deletion_protection),
            ),
            ("distribution".to_owned(), json!(spec.distribution)),
            ("joinWindow".to_owned(), seconds(spec.join_window)),
            ("kubeProxy.enabled".to_owned(), json!(spec.kube_proxy)),
            (
                "kubernetesVersion".to_owned(),
                json!(spec.kubernetes_version),
            ),
            (
                "metricsServer.enabled".to_owned(),
                json!(spec.metrics_server),
            ),
            ("podCIDR".to_owned(), json!(spec.pod_cidr)),
            ("serviceClusterIPRange".to_owned(), json!(spec.service_cidr)),
            (format!("networking.{}", spec.networking), json!({})),
            (
                "kubeAPIServer.serviceNodePortRange".to_owned(),
                json!(format!("{first_port}-{last_port}")),
            ),
        ];
        if spec.network_id.is_none() {
            values.push(("networkCIDR".to_owned(), json!(spec.network_cidr)));
        }
        for (index, subnet) in spec.subnets.iter().enumerate() {
            values.push((format!("subnets[{index}].zone"), json!(subnet.zone)));
            values.push((format!("subnets[{index}].cidr"), json!(subnet.cidr)));
        }
        let stored = self.value()["spec"]["etcdClusters"].as_array();
        for (index, stored) in stored.into_iter().flatten().enumerate() {
            let Some(etcd) = spec.etcd.iter().find(|etcd| stored["name"] == *etcd.name) else {
                continue;
            };
            let at = |rest: &str| format!("etcdClusters[{index}].{rest}");
            values.push((at("manager.backupInterval"), seconds(spec.backups.interval)));
            let days = json!(spec.backups.retention_days);
            values.push((at("manager.backupRetentionDays"), days));
            let members = stored["etcdMembers"].as_array().into_iter().flatten();
            for (index, stored) in members.enumerate() {
                let member = etcd
                    .members
                    .iter()
                    .find(|it| stored["instanceGroup"] == *it.group);
                let size = json!(member.map(|member| member.volume_size_gb));
                values.push((at(&format!("etcdMembers[{index}].volumeSize")), size));
            }
        }
        for (path, value) in values.into_iter().filter(|(_, value)| !value.is_null()) {
            let fill = |slot: &mut Value| {
                if slot.is_null() || *slot == "" {
                    slot.clone_from(&value);
                }
            };
            // The field's parent is a mapping, or an empty string that counts as absent.
            _ = assign::edit(self.spec_mut(), &path, &fill);
        }
        self
    }
}
