use std::time::Duration;

use super::{CLUSTER, after, assert_refused, assert_warned, list, some, spec, with};
use crate::settings::*;

fn config(fields: &str) -> String {
    with(&format!("cloudConfig: {{openstack: {{{fields}}}}}"))
}

/// The group `web` with annotations on line 25, and more of its `spec` on line 30.
fn group(annotations: &str, fields: &str) -> String {
    let annotations = annotations.replace('@', "openstack.kops.io/");
    let text = after(
        CLUSTER,
        "  name: web",
        &format!("  annotations: {{{annotations}}}"),
    );
    after(&text, "  role: Node", &format!("  {fields}"))
}

fn group_settings(text: &str) -> GroupSettings {
    GroupSettings::of(spec(text).group("web").unwrap()).unwrap()
}

#[test]
fn what_is_absent_or_empty_gives_the_defaults() {
    let empty = config("router: {externalNetwork: '', dnsServers: ''}, loadbalancer: null");
    for text in [CLUSTER, &empty] {
        assert_eq!(Settings::of(&spec(text)).unwrap(), Settings::default());
    }
    let empty = group("@serverGroupName: ''", "rootVolumeType: ''");
    assert_eq!(group_settings(&empty), GroupSettings::default());
}

#[test]
fn the_clusters_fields_reach_the_settings() {
    let text = config(
        "router: {externalNetwork: out, externalSubnet: sub, availabilityZoneHints: [z1], \
                  dnsServers: '192.0.2.1, 192.0.2.2,192.0.2.1'}, \
         loadbalancer: {floatingNetwork: a, floatingNetworkID: b, floatingSubnet: c, subnetID: d, \
                        flavorID: e, provider: ovn, useOctavia: true, manageSecurityGroups: no}, \
         blockStorage: {bs-version: v3, ignore-volume-az: 'True', override-volume-az: nova}, \
         monitor: {delay: 1m}, network: {publicNetworkNames: [out]}, metadata: {configDrive: true}, \
         insecureSkipVerify: true, applicationCredential: false",
    );
    let text = after(
        &text,
        "spec:",
        "  sshKeyName: mine\n  cloudLabels: {k8s.io/Team: A b}",
    );
    let expected = Settings {
        router: Router {
            external_network: some("out"),
            external_subnet: some("sub"),
            dns_servers: vec![[192, 0, 2, 1].into(), [192, 0, 2, 2].into()],
            availability_zone_hints: list(&["z1"]),
        },
        balancer: Some(Balancer {
            floating_network: some("a"),
            floating_network_id: some("b"),
            floating_subnet: some("c"),
            subnet_id: some("d"),
            flavor_id: some("e"),
            provider: some("ovn"),
            method: some("SOURCE_IP_PORT"),
            use_octavia: Some(true),
            manage_security_groups: Some(false),
            ..Balancer::default()
        }),
        block_storage: BlockStorage {
            ignore_volume_az: Some(true),
            override_volume_az: some("nova"),
            ..BlockStorage::default()
        },
        monitor: Some(Monitor {
            delay: Duration::from_mins(1),
            ..Monitor::default()
        }),
        network: Network {
            public_network_names: list(&["out"]),
            ..Network::default()
        },
        config_drive: Some(true),
        insecure: true,
        ssh_key_name: some("mine"),
        cloud_labels: [("k8s.io_team".to_owned(), "A b".to_owned())].into(),
        own_credential: false,
    };
    assert_eq!(Settings::of(&spec(&text)).unwrap(), expected);
}

#[test]
fn wrong_settings_are_refused_with_their_line() {
    for (fields, part) in [
        ("router: out", "router: must be a mapping"),
        (
            "router: {dnsServers: '192.0.2.1 192.0.2.2'}",
            "is not an IPv4 address",
        ),
        (
            "router: {dnsServers: '2001:db8::1'}",
            "is not an IPv4 address",
        ),
        ("network: {availabilityZoneHints: z1}", "must be a list"),
        (
            "network: {addressSortOrder: inside}",
            "is not an address range",
        ),
        (
            "loadbalancer: {method: RANDOM}",
            "is not one of ROUND_ROBIN",
        ),
        (
            "loadbalancer: {provider: ovn, method: ROUND_ROBIN}",
            "use SOURCE_IP_PORT",
        ),
        ("monitor: {delay: 15}", "is not a duration"),
        (
            "monitor: {timeout: 1500ms}",
            "is not a whole number of seconds",
        ),
        ("monitor: {maxRetries: 11}", "from 1 to 10"),
        ("insecureSkipVerify: maybe", "is neither true nor false"),
    ] {
        assert_refused(&config(fields), &[part]);
    }
}

#[test]
fn what_openstack_cannot_do_is_refused() {
    for (text, part) in [
        (
            with("clusterAutoscaler: {enabled: true}"),
            "c.yaml:6: spec.clusterAutoscaler.enabled",
        ),
        (
            with("cloudLabels: {a/b: x, a_b: y}"),
            "also becomes the metadata key \"a_b\"",
        ),
        (
            with(&format!("cloudLabels: {{a: {}}}", "x".repeat(256))),
            "at most 255",
        ),
        (
            CLUSTER.replace("192.0.2.0/24", "'::/0'"),
            "c.yaml:9: spec.sshAccess: allows no IPv4",
        ),
        (
            group("@serverGroupName: cp, @serverGroupAffinity: affinity", ""),
            "differs from that of \"cp\"",
        ),
    ] {
        assert_refused(&text, &[part]);
    }
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    let misplaced = "  annotations: {openstack.kops.io/osVolumeBoot: true}";
    for (text, part) in [
        (
            config("blockStorage: {bs-version: v2}"),
            "bs-version: has no effect",
        ),
        (
            config("blockStorage: {clusterName: other}"),
            "clusterName: has no effect",
        ),
        (
            config("loadbalancer: {useOctavia: false}"),
            "with Octavia all the same",
        ),
        (
            group("@osVolumeBoot: false", "rootVolumeSize: 40"),
            "c.yaml:30: spec.rootVolumeSize: has no effect",
        ),
        (
            group("@osVolumeBoot: true, @osVolumeSize: 9", "rootVolumeSize: 8"),
            "differs",
        ),
        (after(CLUSTER, "metadata:", misplaced), "has no effect here"),
    ] {
        assert_warned(&text, &[part]);
    }
}

#[test]
fn a_groups_fields_and_annotations_reach_its_settings() {
    let text = group(
        "@osVolumeBoot: enabled, @osVolumeSize: '15', @serverGroupAffinity: soft-anti-affinity, \
         @serverGroupName: all, @allowedAddressPair/0: 192.0.2.0/24, example.org/osVolumeSize: x, \
         @allowedAddressPair/1: '10.9.0.1,FA:16:3E:00:00:01'",
        "rootVolumeType: fast\n  associatePublicIp: false\n  additionalSecurityGroups: [audit]\n  \
         cloudLabels: {tier: 1}",
    );
    let pair = |ip: &str, mac| AddressPair {
        ip: ip.to_owned(),
        mac,
    };
    let expected = GroupSettings {
        volume_boot: Some(true),
        boot_volume: BootVolume {
            size_gb: Some(15),
            volume_type: some("fast"),
        },
        server_group_policy: some("soft-anti-affinity"),
        server_group_name: some("all"),
        address_pairs: vec![
            pair("10.9.0.1", some("fa:16:3e:00:00:01")),
            pair("192.0.2.0/24", None),
        ],
        associate_public_ip: Some(false),
        additional_security_groups: list(&["audit"]),
        cloud_labels: [("tier".to_owned(), "1".to_owned())].into(),
    };
    assert_eq!(group_settings(&text), expected);
    let sized = group_settings(&group("", "rootVolumeSize: 30"));
    assert_eq!(sized.boot_volume.size_gb, Some(30));
}

#[test]
fn wrong_annotations_are_refused_with_their_line() {
    let boot = "did you mean openstack.kops.io/osVolumeBoot?";
    for (annotations, part) in [
        ("@osVolumeboot: true", boot),
        ("openstack.kops.k8s.io/osVolumeBoot: true", boot),
        ("osVolumeBoot: true", boot),
        (
            "@flavor: large",
            "c.yaml:25: metadata.annotations[\"openstack.kops.io/flavor\"]: is not a known",
        ),
        ("@allowedAddressPair: 10.9.0.1", "allowedAddressPair/0?"),
        ("@allowedAddressPairs/0: 10.9.0.1", "allowedAddressPair/0?"),
        (
            "@allowedAddressPair/0: 10.9.0",
            "is neither an address nor a range",
        ),
        (
            "@allowedAddressPair/0: '10.9.0.1,10.9.0.2'",
            "is not a MAC address",
        ),
        ("@osVolumeBoot: sure", "is not one of true, enabled"),
        (
            "@osVolumeBoot: true, @osVolumeSize: 15GB",
            "is not a whole number",
        ),
        ("@serverGroupAffinity: apart", "is not one of affinity"),
    ] {
        assert_refused(&group(annotations, ""), &[part]);
    }
}
