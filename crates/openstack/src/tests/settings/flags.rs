use kedger_spec::{Checked, CloudRules, Options, Problem, new_cluster};

use super::{assert_problems, checked, list, some};
use crate::rules;
use crate::settings::{GroupSettings, Settings};

pub(super) fn options(cloud_flags: &[(&str, &str)]) -> Options {
    let owned = |(flag, value): &(&str, &str)| ((*flag).to_owned(), (*value).to_owned());
    Options {
        name: "demo.test".to_owned(),
        zones: list(&["z1"]),
        image: some("debian"),
        control_plane_size: some("large"),
        node_size: some("small"),
        cloud_flags: cloud_flags.iter().map(owned).collect(),
        ..Options::default()
    }
}

fn created(options: &Options) -> Result<Checked, Vec<Problem>> {
    checked(&new_cluster(options, &rules()).map_err(|problems| problems.0)?)
}

#[test]
fn only_a_balancer_type_writes_the_balancer_block() {
    let balancer = |kind, flags| {
        let options = Options {
            api_loadbalancer_type: some(kind),
            ..options(flags)
        };
        let settings = Settings::of(&created(&options).unwrap().spec).unwrap();
        settings
            .balancer
            .map(|block| (block.provider, block.method.unwrap()))
    };
    let ovn = [("--os-octavia", "true"), ("--os-octavia-provider", "ovn")];
    assert_eq!(balancer("", &ovn), None);
    assert_eq!(
        balancer("internal", &ovn),
        Some((some("ovn"), "SOURCE_IP_PORT".into()))
    );
    assert_eq!(balancer("public", &[]), Some((None, "ROUND_ROBIN".into())));
}

#[test]
fn control_planes_that_one_zone_can_take_down_get_a_warning() {
    let cases: [(u32, &[&str], &[&str]); 4] = [
        (1, &["z1"], &[]),
        (3, &["z1"], &["all 3 control planes share one zone, z1"]),
        (
            3,
            &["z1", "z2"],
            &["2 of the 3 control planes share one zone, z1"],
        ),
        (5, &["z1", "z2", "z3"], &[]),
    ];
    for (count, zones, parts) in cases {
        let options = Options {
            control_plane_count: Some(count),
            zones: list(zones),
            ..options(&[])
        };
        assert_problems(&created(&options).unwrap().warnings, parts);
    }
}

#[test]
fn a_bastion_is_like_a_worker_unless_it_is_sized() {
    for (bastion_size, expected) in [(None, "small"), (some("tiny"), "tiny")] {
        let options = Options {
            topology: some("private"),
            bastion: true,
            bastion_size,
            ..options(&[])
        };
        let spec = created(&options).unwrap().spec;
        assert_eq!(spec.group("bastions").unwrap().machine_type, expected);
    }
}

#[test]
fn existing_subnets_go_to_the_zones_in_order() {
    let ids = |subnets, utility| {
        let options = Options {
            zones: list(&["z2", "z1"]),
            topology: some("private"),
            subnets: list(subnets),
            utility_subnets: list(utility),
            ..options(&[("--os-network", "n")])
        };
        let spec = created(&options).unwrap().spec;
        assert_eq!(spec.network_id, some("n"));
        Vec::from_iter(
            spec.subnets
                .iter()
                .map(|s| format!("{}={}", s.name, s.id.as_ref().unwrap())),
        )
    };
    assert_eq!(
        ids(&["a", "b"], &["u"]),
        ["z1=b", "z2=a", "utility-z1=u", "utility-z2=u"]
    );
    assert_eq!(ids(&["a"], &[]), ["z1=a", "z2=a"]);
}

fn machine_flags() -> Options {
    Options {
        associate_public_ip: Some(false),
        node_security_groups: list(&["web"]),
        control_plane_volume_size: Some(40),
        cloud_labels: some("Owner=A team, rule=\"a=b\""),
        ..options(&[("--os-kubelet-ignore-az", "true")])
    }
}

#[test]
fn machine_flags_reach_their_groups() {
    let Checked { spec, warnings } = created(&machine_flags()).unwrap();
    assert_problems(&warnings, &[]);
    let [control_plane, workers] =
        [0, 1].map(|index| GroupSettings::of(&spec.groups[index]).unwrap());
    assert_eq!(control_plane.boot_volume.size_gb, Some(40));
    assert_eq!(control_plane.associate_public_ip, Some(false));
    assert!(control_plane.additional_security_groups.is_empty());
    assert_eq!(workers.additional_security_groups, ["web"]);
    let settings = Settings::of(&spec).unwrap();
    assert_eq!(
        Vec::from_iter(settings.cloud_labels.values()),
        ["A team", "a=b"]
    );
    assert_eq!(settings.block_storage.ignore_volume_az, Some(true));
}

#[test]
fn a_cloud_that_does_not_read_a_flag_refuses_it() {
    let other = CloudRules {
        defaults: rules().defaults,
        networking: rules().networking,
        ..CloudRules::basic("other")
    };
    let options = Options {
        subnets: list(&["a"]),
        ..machine_flags()
    };
    assert_problems(
        &new_cluster(&options, &other).unwrap_err().0,
        &[
            "--associate-public-ip: the other cloud has no such setting",
            "--cloud-labels",
            "--control-plane-volume-size",
            "--node-security-groups",
            "--os-kubelet-ignore-az",
            "--subnets",
        ],
    );
}

#[test]
fn wrong_flags_are_named() {
    let borrowed = || options(&[("--os-network", "n")]);
    for (options, part) in [
        (
            options(&[("--os-dns-servers", "dns.test")]),
            "--os-dns-servers: \"dns.test\" is not",
        ),
        (borrowed(), "--network-cidr: is required"),
        (
            Options {
                subnets: list(&["a"]),
                ..options(&[])
            },
            "--network-id: is required",
        ),
        (
            Options {
                subnets: list(&["a", "b"]),
                ..options(&[])
            },
            "--subnets: names 2 subnets",
        ),
        (
            Options {
                utility_subnets: list(&["a"]),
                ..options(&[])
            },
            "--utility-subnets: goes only",
        ),
        (
            Options {
                cloud_labels: some("owner"),
                ..options(&[])
            },
            "--cloud-labels: \"owner\" is not",
        ),
        (
            Options {
                image: None,
                ..options(&[])
            },
            "--image: is required",
        ),
    ] {
        assert_problems(&created(&options).unwrap_err(), &[part]);
    }
}
