//! What a change of each setting requires: only an update, new machines, or a new cluster.

use kedger_plan::state::{MachineRecord, Settings};
use kedger_spec::{Group, Role, Spec};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::cluster::Cluster;

const ZONE: &str = "zone";

/// The settings that machines must agree on, so that a built cluster cannot take new values.
pub(crate) fn cluster_settings(cluster: &Cluster) -> Settings {
    // Every field is named, so that a new one cannot be added without a decision.
    let Spec {
        distribution,
        distro_config,
        networking,
        kube_proxy,
        network_id,
        network_cidr,
        pod_cidr,
        service_cidr,
        dns_domain,
        components,
        subnets,
        etcd,
        groups,
        // These name the cluster.
        name: _,
        cloud: _,
        // An update brings these into effect.
        kubernetes_version: _,
        channel: _,
        program_versions: _,
        api: _,
        ssh_access: _,
        node_port_access: _,
        firewall_rules: _,
        egress: _,
        ssh_public_keys: _,
        metrics_server: _,
        monitoring: _,
        autoscaler: _,
        charts: _,
        manifests: _,
        addon_overrides: _,
        addon_settings: _,
        file_repository: _,
        join_window: _,
        deletion_protection: _,
        backups: _,
        oidc: _,
        egress_proxy: _,
        schedule_on_control_planes: _,
        // The provider decides which of these can change.
        settings: _,
    } = &cluster.spec;
    let mut names: Vec<_> = etcd.iter().map(|etcd| &etcd.name).collect();
    names.sort();
    let mut all = settings([
        ("spec.networking", json!(networking)),
        ("spec.kubeProxy.enabled", json!(kube_proxy)),
        ("spec.networkID", json!(network_id)),
        ("spec.networkCIDR", json!(network_cidr)),
        ("spec.podCIDR", json!(pod_cidr)),
        ("spec.serviceClusterIPRange", json!(service_cidr)),
        ("spec.clusterDNSDomain", json!(dns_domain)),
        // What was written under one configuration cannot be read under the other.
        ("spec.encryptionConfig", json!(components.own_encryption)),
        ("spec.etcdClusters[*].name", json!(names)),
    ]);
    all.insert("spec.distribution".to_owned(), json!(distribution));
    if distribution.has_distro_config() {
        all.insert(
            format!("spec.{distribution}.server"),
            json!(distro_config.critical()),
        );
    }
    // Each has a path of its own, so that more can be added.
    all.extend(
        subnets
            .iter()
            .map(|subnet| (subnet_path(&subnet.name), json!(subnet))),
    );
    for group in groups
        .iter()
        .filter(|group| group.role == Role::ControlPlane)
    {
        // Its volumes and its address stay where they are.
        let zone = group.zones.first();
        let own = || {
            group
                .subnets
                .iter()
                .filter_map(|name| subnets.iter().find(|subnet| subnet.name == *name))
        };
        let subnet = own()
            .find(|subnet| Some(&subnet.zone) == zone)
            .or(own().next());
        let place = json!({ "zone": zone, "subnet": subnet.map(|subnet| &subnet.name) });
        all.insert(
            format!("the place of the control plane {}", group.name),
            place,
        );
    }
    all.extend(cluster.provider.fixed_settings(&cluster.spec));
    all
}

pub(crate) fn subnet_path(name: &str) -> String {
    format!("spec.subnets[{name}]")
}

/// The settings that are fixed when a machine is created.
pub(crate) fn machine_settings(cluster: &Cluster, group: &Group, zone: &str) -> Settings {
    let Group {
        image,
        machine_type,
        distro_config,
        customization,
        // These name the group, and `outdated` looks at its zones.
        name: _,
        role: _,
        zones: _,
        // An update brings these into effect, or they concern only machines to come.
        min_size: _,
        max_size: _,
        autoscale: _,
        alternative_types: _,
        labels: _,
        taints: _,
        volumes: _,
        firewall_rules: _,
        rolling_update: _,
        update_policy: _,
        // The provider decides which of these can change.
        subnets: _,
        settings: _,
        annotations: _,
    } = group;
    // Scripts are hashed, since they may contain passwords and settings are shown to the user.
    let sum = |value: Value| json!(hex::encode(digest(&SHA256, value.to_string().as_bytes())));
    let mut all = settings([
        ("additionalUserData", sum(json!(customization.user_data))),
        ("image", json!(image)),
        ("machineType", json!(machine_type)),
    ]);
    let distribution = cluster.spec.distribution;
    if distribution.has_distro_config() {
        for (key, scripts) in [
            ("before", &distro_config.before),
            ("after", &distro_config.after),
        ] {
            all.insert(format!("{distribution}.{key}"), sum(json!(scripts)));
        }
    }
    all.extend(
        cluster
            .provider
            .machine_settings(&cluster.spec, group, zone),
    );
    all
}

/// The settings for which a machine must be replaced. One that was never made has none.
pub(crate) fn outdated(cluster: &Cluster, group: &Group, entry: &MachineRecord) -> Vec<String> {
    let now = machine_settings(cluster, group, &entry.zone);
    let mut reasons: Vec<_> = changed(&entry.built_with, &now)
        .map(str::to_owned)
        .collect();
    if !entry.built_with.is_empty() && !group.zones.contains(&entry.zone) {
        reasons.push(ZONE.to_owned());
    }
    reasons
}

/// The `reasons` for replacing a machine, each with its old and new value unless those are digests.
pub(crate) fn describe(cluster: &Cluster, entry: &MachineRecord, reasons: &[String]) -> String {
    let group = cluster.spec.group(&entry.group);
    let now = group.map(|group| machine_settings(cluster, group, &entry.zone));
    let is_digest = |value: &Value| value.as_str().is_some_and(|text| text.len() == 64);
    let with_values = |reason: &String| {
        let (old, new) = (entry.built_with.get(reason)?, now.as_ref()?.get(reason)?);
        (!is_digest(new)).then(|| format!("{reason}: {old} -> {new}").replace('"', ""))
    };
    let mut parts = Vec::from_iter(
        reasons
            .iter()
            .map(|it| with_values(it).unwrap_or(it.clone())),
    );
    if group.is_some_and(|it| !it.rolling_update.drain_and_terminate) {
        parts.push("it is only tainted, since drainAndTerminate is false".to_owned());
    }
    parts.join("; ")
}

/// Whether a machine's setting of that name decides which addresses it can have.
pub(crate) fn is_placement(setting: &str) -> bool {
    [ZONE, kedger_cloud::SUBNET_SETTING].contains(&setting)
}

/// The settings whose values have changed. One that only one side has counts as unchanged, since
/// the other side was written by another version of kedger.
pub(crate) fn changed<'a>(
    built_with: &'a Settings,
    now: &'a Settings,
) -> impl Iterator<Item = &'a str> {
    let differing = built_with
        .iter()
        .filter(|(path, value)| now.get(*path).is_some_and(|now| now != *value));
    differing.map(|(path, _)| path.as_str())
}

fn settings<const N: usize>(values: [(&str, Value); N]) -> Settings {
    values.map(|(path, value)| (path.to_owned(), value)).into()
}
