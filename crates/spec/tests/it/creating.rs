use kedger_spec::*;
use serde_json::json;

use crate::{KEY, assert_problems, rules, source};

fn options() -> Options {
    Options {
        name: "demo.test".into(),
        ..Options::default()
    }
}

fn list(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| (*item).to_owned()).collect()
}

fn spec(options: &Options) -> Spec {
    let manifests = new_cluster(options, &rules()).unwrap();
    let checked = check(&manifests, &rules(), &rules().defaults).unwrap();
    assert_problems(&checked.warnings, &[]);
    checked.spec
}

#[test]
fn machines_are_spread_over_the_zones() {
    let zones = list(&["z2", "z1"]);
    let spec = spec(&Options {
        zones,
        control_plane_count: Some(3),
        node_count: Some(5),
        ..options()
    });
    assert_eq!(
        Vec::from_iter(
            spec.groups
                .iter()
                .map(|group| (group.name.as_str(), group.min_size))
        ),
        [
            ("control-plane-z1-1", 1),
            ("control-plane-z2-1", 1),
            ("control-plane-z2-2", 1),
            ("nodes-z1", 2),
            ("nodes-z2", 3),
        ]
    );
}

#[test]
fn etcd_members_are_named_as_in_kops() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["nova"], &["a"]),
        (&["fsn1", "nbg1", "hel1"], &["fsn1", "nbg1", "hel1"]),
        (&["AZ_1", "AZ_2", "AZ_3"], &["etcd-1", "etcd-2", "etcd-3"]),
        (&["ab-1", "abc", "abd"], &["b-1", "bc", "bd"]),
    ];
    for (zones, names) in cases {
        let spec = spec(&Options {
            control_plane_zones: list(zones),
            ..options()
        });
        assert_eq!(
            Vec::from_iter(spec.etcd[0].members.iter().map(|member| &member.name)),
            names
        );
    }
}

#[test]
fn a_cluster_may_have_no_workers() {
    assert!(
        !spec(&Options {
            node_count: Some(0),
            ..options()
        })
        .has_workers()
    );
}

#[test]
fn flags_reach_the_spec() {
    let spec = spec(&Options {
        topology: Some("private".into()),
        api_loadbalancer_type: Some("internal".into()),
        image: Some("all".into()),
        node_image: Some("own".into()),
        networking: Some(String::new()),
        admin_access: list(&["192.0.2.0/24"]),
        ssh_public_key: Some(source(format!("\u{feff} {KEY} \r\n"))),
        extra: vec![(
            "cloudConfig.local.egress".into(),
            json!(true),
            "--egress".into(),
        )],
        set: list(&[
            "cluster.spec.additionalSans=a.test,b.test",
            "spec.additionalSans=c.test",
            "spec.etcdClusters[*].etcdMembers[0].volumeSize=3",
        ]),
        ..options()
    });
    assert_eq!(
        Vec::from_iter(spec.subnets.iter().map(|s| &s.name)),
        ["local", "utility-local"]
    );
    assert_eq!(spec.api.balancer, Some(Exposure::Internal));
    assert_eq!(
        Vec::from_iter(spec.groups.iter().map(|group| &group.image)),
        ["all", "own"]
    );
    assert_eq!(spec.ssh_access, ["192.0.2.0/24".parse().unwrap()]);
    assert_eq!(spec.ssh_public_keys, [KEY]);
    assert_eq!(spec.settings["cloudConfig.local.egress"], true);
    assert_eq!(spec.api.additional_sans, ["a.test", "b.test", "c.test"]);
    assert!(
        spec.etcd
            .iter()
            .all(|etcd| etcd.members[0].volume_size_gb == 3)
    );
}

#[test]
fn every_bad_flag_is_named_once() {
    let options = Options {
        name: "Demo".into(),
        zones: list(&["a b"]),
        control_plane_count: Some(2),
        node_count: Some(u32::MAX),
        etcd_clusters: list(&["main", "logs"]),
        network_cidr: Some("100.64.0.0/16".into()),
        topology: Some("open".into()),
        set: list(&["spec.subnets[4].zone=x", "x=1", "spec.joinWindow=soon"]),
        ..options()
    };
    assert_problems(
        &new_cluster(&options, &rules()).unwrap_err().0,
        &[
            "--control-plane-count: etcd needs an odd number of members, not 2",
            "--etcd-clusters: \"logs\" is not one of main, events, leases, cilium",
            "--name: \"Demo\" is not a valid DNS name",
            "--network-cidr: the network 100.64.0.0/16 overlaps the service range",
            "--node-count: \"4294967295\" is not a whole number from 0 to 5000",
            "--set: spec.subnets has no item 4",
            "--set: the path \"x\" must begin with spec.",
            "--set: spec.joinWindow: \"soon\" is not a duration",
            "--topology: \"open\" is not one of",
            "--zones: \"a b\" is not a valid zone",
        ],
    );
}

#[test]
fn what_the_cloud_has_no_default_for_is_required() {
    let defaults = Defaults {
        networking: Networking::Cni,
        ..Defaults::kops()
    };
    let rules = CloudRules {
        defaults,
        default_zone: None,
        ..rules()
    };
    let flags = [
        "--control-plane-size",
        "--image",
        "--network-cidr",
        "--node-size",
        "--zones",
    ];
    let expected = flags.map(|flag| format!("{flag}: is required"));
    let problems = new_cluster(&options(), &rules).unwrap_err();
    assert_problems(&problems.0, &expected.each_ref().map(String::as_str));
}

#[test]
fn a_bad_key_is_refused_without_being_shown() {
    for (key, cause) in [
        (
            "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAAsecret\n",
            "this is a private key",
        ),
        ("AAAAsecret", "this is not an OpenSSH public key"),
        (&KEY[..60], "this SSH public key is cut short"),
        (
            &KEY.replace("ssh-ed25519", "ssh-rsa"),
            "this SSH public key is cut short",
        ),
    ] {
        let options = Options {
            ssh_public_key: Some(source(key)),
            ..options()
        };
        let problems = new_cluster(&options, &rules()).unwrap_err();
        assert_problems(
            &problems.0,
            &[&format!("--ssh-public-key: c.yaml: {cause}")],
        );
        assert!(!problems.to_string().contains("AAAA"));
    }
}
