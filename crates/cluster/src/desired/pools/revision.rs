//! Whether an autoscaled machine matches its pool's current config.

use kedger_cloud::CloudInstance;
use kedger_pki::{Purpose, StoredSecret};
use kedger_plan::state::ClusterRecord;
use kedger_plan::{NEEDS_UPDATE, PoolMember, PoolStatus};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Pool;
use crate::cluster::Cluster;
use crate::desired::settings::machine_settings;

/// The label with a hash of the version and the keys, which an update brings to every machine.
const MADE_FOR: &str = "kedger/made-for";
/// The label with a hash of the settings, which only a rolling update applies.
const MADE_WITH: &str = "kedger/made-with";

/// A label, and the revision of kedger's own settings for nodes. An update rewrites the files of a
/// machine with another revision in place, so raise it when running machines need new files.
pub(crate) const NODE_DEFAULTS: (&str, &str) = ("kedger/node-defaults", "1");

impl Cluster {
    /// The labels that record which config a pool's nodes were made from.
    pub(super) fn revision(&self, cluster_id: &str, pool: &Pool) -> [(String, String); 2] {
        let (spec, group) = (&self.spec, pool.group);
        let mut keys = self.keys.in_use();
        let known_to_workers = [Purpose::Kubernetes, Purpose::ServiceAccount, Purpose::Ssh];
        keys.retain(|purpose, _| known_to_workers.contains(purpose));
        // A worker accepts every trusted SSH key alike, and holds tokens only from the primary signing key.
        keys.entry(Purpose::Ssh).or_default().primary = None;
        let signers = keys.entry(Purpose::ServiceAccount).or_default();
        signers.trusted.clear();
        let mut made_for = vec![json!(spec.kubernetes_version), json!(keys)];
        made_for.extend(self.keys.agent_token.as_ref().map(|token| json!(token)));
        let made_for = Value::from(made_for);
        let mut made_with = json!([
            machine_settings(self, group, pool.zone),
            [json!(group.labels), json!(group.taints)],
            [json!(group.update_policy), json!(spec.ssh_public_keys)],
            [json!(group.distro_config), json!(spec.distro_config.agent)],
            spec.distro_config.registries,
            [json!(group.customization), json!(spec.components.proxy)],
            [
                json!(spec.egress_proxy),
                json!(self.keys.stored.get(&StoredSecret::DockerConfig))
            ],
        ]);
        if spec.monitoring.is_none() {
            made_with = json!([made_with, "without metrics"]);
        }
        // The ID salts the hash, so that whoever can read Nodes cannot guess a password in the settings.
        let print = |facts: Value| {
            let hash = digest(&SHA256, format!("{cluster_id} {facts}").as_bytes());
            format!("{:.12}", hex::encode(hash))
        };
        [(MADE_FOR, made_for), (MADE_WITH, made_with)]
            .map(|(label, facts)| (label.to_owned(), print(facts)))
    }

    /// `None` for a machine that the autoscaler did not make.
    pub fn pool_member(
        &self,
        record: &ClusterRecord,
        seen: &CloudInstance,
        node: Option<&Node>,
    ) -> Option<PoolMember> {
        let (name, (label, revision)) = (seen.pool.as_ref()?, NODE_DEFAULTS);
        let is_current = |node: &Node| node.labels().get(label).is_some_and(|has| has == revision);
        Some(PoolMember {
            group: (record.pools.get(name).map(|it| it.group.clone())).unwrap_or_default(),
            status: self.pool_status(&record.id, name, node),
            has_defaults: node.is_none_or(is_current),
        })
    }

    fn pool_status(&self, cluster_id: &str, name: &str, node: Option<&Node>) -> PoolStatus {
        let pools = self.pools(cluster_id);
        let Some(pool) = pools.iter().find(|pool| pool.name == name) else {
            return PoolStatus::Obsolete("its pool is no longer wanted");
        };
        let Some(node) = node else {
            return PoolStatus::Current;
        };
        let differs = |(label, print): (String, String)| node.labels().get(&label) != Some(&print);
        match self.revision(cluster_id, pool).map(differs) {
            [true, _] => PoolStatus::Obsolete("it was made for another version or other keys"),
            [_, true] => PoolStatus::Outdated("its group's settings"),
            _ if node.annotations().contains_key(NEEDS_UPDATE) => {
                PoolStatus::Outdated("the annotation kops.k8s.io/needs-update")
            }
            _ => PoolStatus::Current,
        }
    }
}
