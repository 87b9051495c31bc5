//! Whether an autoscaled machine is what its pool would make now.

use kedger_cloud::Sighting;
use kedger_pki::{Purpose, StoredSecret};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Pool;
use crate::cluster::Cluster;
use crate::settings::{NEEDS_UPDATE, machine_settings};

/// Stands for the version and the keys, which an update brings to every machine.
const MADE_FOR: &str = "kedger/made-for";
/// Stands for the settings, which wait for a roll.
const MADE_WITH: &str = "kedger/made-with";

/// A label, and the revision of kedger's own settings for nodes. An update gives a machine with
/// another revision today's files in place, so raise it when running machines need a change of them.
pub(crate) const NODE_DEFAULTS: (&str, &str) = ("kedger/node-defaults", "1");

/// What is to become of an autoscaled machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// As far as can be told: a machine without a Node has not said what it was made from.
    Current,
    /// A roll removes it, for this reason.
    Stale(&'static str),
    /// An update removes it, for this reason.
    Due(&'static str),
}

impl Cluster {
    /// The labels by which a pool's nodes say what they were made from.
    pub(super) fn edition(&self, cluster_id: &str, pool: &Pool) -> [(String, String); 2] {
        let (spec, group) = (&self.spec, pool.group);
        let mut keys = self.keys.in_use();
        let known_to_workers = [Purpose::Kubernetes, Purpose::ServiceAccount, Purpose::Ssh];
        keys.retain(|purpose, _| known_to_workers.contains(purpose));
        // A worker lets in every trusted SSH key alike, and holds tokens of the primary signer alone.
        keys.entry(Purpose::Ssh).or_default().primary = None;
        let signers = keys.entry(Purpose::ServiceAccount).or_default();
        signers.trusted.clear();
        let mut made_for = vec![json!(spec.kubernetes_version), json!(keys)];
        made_for.extend(self.keys.agent_token.as_ref().map(|token| json!(token)));
        let made_for = Value::from(made_for);
        let made_with = json!([
            machine_settings(self, group, pool.zone),
            [json!(group.labels), json!(group.taints)],
            [json!(group.update_policy), json!(spec.ssh_public_keys)],
            [json!(group.tuning), json!(spec.tuning.agent)],
            spec.tuning.registries,
            [json!(group.fittings), json!(spec.components.proxy)],
            [
                json!(spec.egress_proxy),
                json!(self.keys.stored.get(&StoredSecret::DockerConfig))
            ],
        ]);
        // The ID keeps whoever can read Nodes from guessing at a password in the settings.
        let print = |facts: Value| {
            let hash = digest(&SHA256, format!("{cluster_id} {facts}").as_bytes());
            format!("{:.12}", hex::encode(hash))
        };
        [(MADE_FOR, made_for), (MADE_WITH, made_with)]
            .map(|(label, facts)| (label.to_owned(), print(facts)))
    }

    /// `None` for a machine that the autoscaler did not make.
    pub fn standing(
        &self,
        cluster_id: &str,
        seen: &Sighting,
        node: Option<&Node>,
    ) -> Option<Standing> {
        let (name, pools) = (seen.pool.as_ref()?, self.pools(cluster_id));
        let Some(pool) = pools.iter().find(|pool| pool.name == *name) else {
            return Some(Standing::Due("its pool is no longer wanted"));
        };
        let Some(node) = node else {
            return Some(Standing::Current);
        };
        let differs = |(label, print): (String, String)| node.labels().get(&label) != Some(&print);
        Some(match self.edition(cluster_id, pool).map(differs) {
            [true, _] => Standing::Due("it was made for another version or other keys"),
            [_, true] => Standing::Stale("its group's settings"),
            _ if node.annotations().contains_key(NEEDS_UPDATE) => {
                Standing::Stale("the annotation kops.k8s.io/needs-update")
            }
            _ => Standing::Current,
        })
    }
}
