//! The cluster autoscaler, as values for its chart and a Secret with all that its provider reads.

use std::collections::BTreeMap;

use kedger_cloud::{Addon, Chart, Example, POOL_LABEL, PoolPlan};
use kedger_release::{Arch, UpstreamChart, autoscaler_version};
use kedger_spec::{AUTOSCALER, Priorities, Role, Spec};
use ring::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::addons::Account;
use crate::labels::{CLUSTER, GROUP, OWNER_LABEL, POOL, ROLE};
use crate::{cloud_labels, layout};

const NAMESPACE: &str = "kube-system";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// A file, since an environment variable could hold the user data of only three pools.
const FOLDER: &str = "/etc/cluster-autoscaler";
const CONFIG: &str = "config.json";

/// The autoscaler of one cluster.
pub(crate) struct Autoscaler<'a> {
    pub account: &'a Account<'a>,
    pub spec: &'a Spec,
    pub pools: &'a [PoolPlan<'a>],
}

impl Autoscaler<'_> {
    pub fn addon(&self) -> Addon {
        let config = self.config().to_string();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": AUTOSCALER, "namespace": NAMESPACE },
            "stringData": { "token": self.account.token.expose_secret(), CONFIG: config },
        });
        let sizes = (self.pools.iter())
            .map(|pool| format!("{} to {} in {}", pool.size, pool.group.name, pool.zone));
        let sizes: Vec<_> = sizes.collect();
        let (upstream, values) = (UpstreamChart::AUTOSCALER, self.values(&config));
        Addon {
            name: AUTOSCALER.to_owned(),
            summary: format!("adds up to {}; it holds the token", sizes.join(", ")),
            objects: vec![secret],
            chart: Some(Chart::pinned(upstream, self.spec, NAMESPACE, values)),
        }
    }

    /// Older autoscalers skip a pool's own images and its servers' labels.
    fn config(&self) -> Value {
        let image = |pool: &PoolPlan| (architecture(pool.arch), json!(pool.group.image));
        let pools = self.pools.iter().map(|pool| {
            // An empty pool's template node has only these, and not all that a kubelet adds.
            let mut labels = pool.labels.clone();
            labels.insert("kubernetes.io/os".to_owned(), "linux".to_owned());
            let config = json!({
                "cloudInit": pool.user_data.expose_secret(),
                "labels": labels,
                "taints": pool.taints,
                "imagesForArch": Map::from_iter([image(pool)]),
                "serverLabels": self.server_labels(pool),
            });
            (pool.name.clone(), config)
        });
        json!({
            "imagesForArch": Map::from_iter(self.pools.iter().map(image)),
            "nodeConfigs": Map::from_iter(pools),
        })
    }

    fn server_labels(&self, pool: &PoolPlan) -> cloud_labels::Labels {
        let marks = [
            (OWNER_LABEL, self.account.cluster_id.to_owned()),
            (CLUSTER, self.account.cluster_name.to_owned()),
            (GROUP, pool.group.name.clone()),
            (ROLE, Role::Node.to_string()),
        ];
        let mut labels = cloud_labels::of(self.spec, &pool.group.name);
        labels.extend(marks.map(|(key, value)| (key.to_owned(), value)));
        labels
    }

    fn values(&self, config: &str) -> Value {
        let own = self.spec.autoscaler.clone().unwrap_or_default();
        // The first `minSize` machines are kedger's, and the autoscaler does not count them.
        let groups = self.pools.iter().map(|pool| {
            json!({
                "name": pool.name,
                "minSize": 0,
                "maxSize": pool.size,
                "instanceType": pool.group.machine_type,
                "region": pool.zone,
            })
        });
        let mut flags = own.flags;
        // Pools that differ only in these are alike. The chart cuts a flag's name at the underscore.
        for (index, label) in [POOL, POOL_LABEL, "csi.hetzner.cloud/location"]
            .into_iter()
            .enumerate()
        {
            flags.insert(format!("balancing-ignore-label_{index}"), label.to_owned());
        }
        let mut annotations = own.pod_annotations;
        // It reads the Secret only at startup.
        let hash = digest(
            &SHA256,
            format!("{} {config}", self.account.token.expose_secret()).as_bytes(),
        );
        let hash = format!("{:.16}", hex::encode(hash));
        annotations.insert("kedger/secret-digest".to_owned(), hash);
        let version = autoscaler_version(&self.spec.kubernetes_version);
        let image = match own.image {
            Some((repository, tag)) => json!({ "repository": repository, "tag": tag }),
            None => json!({ "tag": format!("v{version}") }),
        };
        let mut values = json!({
            "cloudProvider": "hetzner",
            "fullnameOverride": AUTOSCALER,
            "image": image,
            "autoscalingGroups": Vec::from_iter(groups),
            "extraArgs": flags,
            "extraEnv": self.variables(),
            "extraEnvSecrets": { "HCLOUD_TOKEN": { "name": AUTOSCALER, "key": "token" } },
            "extraVolumeSecrets": { "pools": { "name": AUTOSCALER, "mountPath": FOLDER } },
            "podAnnotations": annotations,
            "resources": { "requests": own.requests },
            "nodeSelector": { CONTROL_PLANE: self.spec.distribution.control_plane_label() },
            "tolerations": self.spec.control_plane_tolerations(),
            // A pod with the old pools must not keep creating servers while its replacement runs.
            "updateStrategy": { "type": "Recreate" },
        });
        if let Some(priorities) = own.priorities {
            values["expanderPriorities"] = json!(self.patterns(priorities));
        }
        values
    }

    /// For each priority, regular expressions for the names of its pools.
    fn patterns(&self, priorities: Priorities) -> BTreeMap<u32, Vec<String>> {
        let of_groups = match priorities {
            Priorities::Patterns(patterns) => return patterns,
            Priorities::OfGroups(of_groups) => of_groups,
        };
        let mut patterns = BTreeMap::<_, Vec<_>>::new();
        for pool in self.pools {
            let priority = of_groups.get(&pool.group.name).copied().unwrap_or(0);
            let exactly = format!("^{}$", pool.name);
            patterns.entry(priority).or_default().push(exactly);
        }
        patterns
    }

    fn variables(&self) -> Value {
        let (spec, account) = (self.spec, self.account);
        let mut pools = self.pools.iter();
        let is_public = pools.any(|pool| layout::is_public_in(spec, pool.group, pool.zone));
        let mut variables = json!({
            "HCLOUD_CLUSTER_CONFIG_FILE": format!("{FOLDER}/{CONFIG}"),
            "HCLOUD_NETWORK": account.network,
            // A server without a key gets an expired root password.
            "HCLOUD_SSH_KEY": account.ssh_key,
            "HCLOUD_PUBLIC_IPV4": is_public.to_string(),
            "HCLOUD_PUBLIC_IPV6": "false",
        });
        for (name, value) in account.api_variables(spec) {
            variables[name] = value.into();
        }
        if is_public {
            variables["HCLOUD_FIREWALL"] = json!(account.node_firewall);
        }
        variables
    }
}

/// As the autoscaler's configuration has it.
fn architecture(arch: Arch) -> String {
    match arch {
        Arch::Amd64 => "amd64",
        Arch::Arm64 => "arm64",
    }
    .to_owned()
}

pub(crate) fn example(spec: &Spec) -> Option<Example> {
    let account = &Account::example();
    let group = spec.groups.first()?;
    let pool = PoolPlan {
        name: "example".to_owned(),
        group,
        zone: "fsn1",
        size: 3,
        arch: Arch::Amd64,
        labels: Default::default(),
        taints: Vec::new(),
        user_data: "#cloud-config".into(),
    };
    let autoscaler = Autoscaler {
        account,
        spec,
        pools: &[pool],
    };
    let version = autoscaler_version(&spec.kubernetes_version);
    let expected = [
        json!("--cloud-provider=hetzner"),
        json!(format!("--nodes=0:3:{}:fsn1:example", group.machine_type)),
        json!(format!("--balancing-ignore-label={POOL_LABEL}")),
        json!(format!("cluster-autoscaler:v{version}")),
        json!({ "secretKeyRef": { "name": AUTOSCALER, "key": "token" } }),
        json!({ "name": "HCLOUD_CLUSTER_CONFIG_FILE", "value": format!("{FOLDER}/{CONFIG}") }),
        json!({ "name": "HCLOUD_NETWORK", "value": account.network }),
        json!({ "name": "HCLOUD_ENDPOINT", "value": account.endpoint }),
        json!({ "mountPath": FOLDER }),
        json!({ "secretName": AUTOSCALER }),
        json!({ "type": "Recreate" }),
    ];
    Some(Example {
        addon: autoscaler.addon(),
        expected: expected.map(|part| ("Deployment", part)).into(),
    })
}

#[cfg(test)]
mod tests {
    use kedger_cloud::Provider;

    use super::*;

    /// A cluster with these assignments to its `spec`.
    fn spec(set: &[&str]) -> Spec {
        let options = kedger_spec::Options {
            name: "a.k8s.local".to_owned(),
            zones: vec!["fsn1".to_owned()],
            set: set.iter().map(|it| format!("spec.{it}")).collect(),
            ..Default::default()
        };
        let rules = crate::Hetzner.rules();
        let manifests = kedger_spec::new_cluster(&options, &rules).unwrap();
        let checked = kedger_spec::check(&manifests, &rules, &rules.defaults);
        checked.unwrap().spec
    }

    #[test]
    fn a_groups_priority_goes_to_its_pools() {
        let mut spec = spec(&["clusterAutoscaler.enabled=true"]);
        let values = |spec: &Spec| example(spec).unwrap().addon.chart.unwrap().values;
        assert_eq!(values(&spec).get("expanderPriorities"), None);
        let of_groups = [(spec.groups[0].name.clone(), 20)].into();
        spec.autoscaler.as_mut().unwrap().priorities = Some(Priorities::OfGroups(of_groups));
        assert_eq!(
            values(&spec)["expanderPriorities"],
            json!({ "20": ["^example$"] })
        );
    }
}
