//! The settings that an update cannot apply to existing resources.

use kedger_cloud::{SUBNET_SETTING, Settings as Values};
use kedger_spec::{Group, Spec};
use serde_json::json;

use crate::layout::{subnet_of, wanted_balancer};
use crate::settings::{GroupSettings, Settings};

/// The settings that apply to a server only at creation.
pub(crate) fn of_machine(spec: &Spec, group: &Group, zone: &str) -> Values {
    let GroupSettings {
        volume_boot,
        boot_volume,
        server_group_policy,
        server_group_name,
        cloud_labels,
        // Ports and floating IPs are updated in place.
        address_pairs: _,
        associate_public_ip: _,
        additional_security_groups: _,
    } = GroupSettings::of(group).unwrap_or_default();
    let cluster = Settings::of(spec).unwrap_or_default();
    let mut labels = cluster.cloud_labels;
    labels.extend(cloud_labels);
    // Values derived from a default have their own keys, which machines older than that default
    // have not recorded. They would otherwise count as outdated.
    let volume =
        (volume_boot == Some(true)).then_some((boot_volume.size_gb, &boot_volume.volume_type));
    let implied = volume_boot.is_none().then_some(&boot_volume);
    let values = [
        (
            SUBNET_SETTING,
            json!(subnet_of(spec, group, zone).map(|one| &one.name)),
        ),
        ("root volume", json!(volume)),
        (
            "rootVolumeSize",
            json!(implied.and_then(|volume| volume.size_gb)),
        ),
        (
            "rootVolumeType",
            json!(implied.and_then(|volume| volume.volume_type.as_ref())),
        ),
        (
            "server group",
            json!([server_group_name, server_group_policy]),
        ),
        ("cloudLabels", json!(labels)),
        ("configDrive", json!(cluster.config_drive == Some(true))),
        (
            "configDrive: false",
            json!(cluster.config_drive == Some(false)),
        ),
        ("sshKeyName", json!(cluster.ssh_key_name)),
    ];
    values.map(|(name, value)| (name.to_owned(), value)).into()
}

/// What the network, the volumes and the API's address were created with.
pub(crate) fn of_cluster(spec: &Spec) -> Values {
    let settings = Settings::of(spec).unwrap_or_default();
    // Machines know the API by the load balancer's address, or else by the first control plane's.
    let front = json!(wanted_balancer(spec, &settings));
    let within = |path| format!("spec.cloudConfig.openstack.{path}");
    Values::from([
        ("spec.api.loadBalancer".to_owned(), front),
        (
            within("router.externalSubnet"),
            json!(settings.router.external_subnet),
        ),
        (
            within("router.availabilityZoneHints"),
            json!(settings.router.availability_zone_hints),
        ),
        (
            within("network.availabilityZoneHints"),
            json!(settings.network.availability_zone_hints),
        ),
        (
            within("blockStorage.override-volume-az"),
            json!(settings.block_storage.override_volume_az),
        ),
    ])
}
