//! Every fault of the simulator, and what kedger must make of it.

mod drill;

use std::collections::BTreeSet;

use self::drill::Outcome::{Error, Finding, Slow, Works};
use self::drill::Setting::{Booting, Bucket, OpenStack, Paper, Running};
use self::drill::Shape::{One, ThreeControlPlanes, Two};
use crate::operator::{Operator, Ran};

/// Makes a test of each row, in a module that is named after the group.
macro_rules! drills {
    ($($group:ident: #[$when:meta] { $($fault:ident: $setting:expr => $outcome:expr,)* })*) => {
        const DRILLED: &[&str] = &[$($(stringify!($fault),)*)*];
        $(mod $group {
            use super::*;
            $(
                #[test]
                #[$when]
                fn $fault() {
                    drill::run(&stringify!($fault).replace('_', "-"), $setting, $outcome);
                }
            )*
        })*
    };
}

drills! {
    is_survived_or_named: #[cfg(test)] {
        flaky_api: Paper => Works,
        lost_reply: Paper => Works,
        slow_api: Paper => Works,
        api_outage: Paper => Works,
        api_down: Paper => Error(&["Hetzner", "unavailable"]),
        bad_credentials: Paper => Error(&["does not accept the token in HCLOUD_TOKEN"]),
        read_only_credentials: Paper => Error(&["HCLOUD_TOKEN is read-only"]),
        sold_out: Paper => Works,
        type_retired: Paper => Error(&["server type is deprecated", "cx23", "help"]),
        image_retired: Paper => Error(&["image is no longer available", "help"]),
        location_disabled: Paper => Error(&["location disabled", "fsn1"]),
        limit_exceeded: Paper => Error(&["server_limit", "raise this limit"]),
        address_limit: Paper => Error(&["primary_ip_limit", "raise this limit"]),
        volume_limit: Paper => Error(&["volume_limit", "raise this limit"]),
        placement_fails: Paper => Error(&["placement_error", "no room"]),
        server_fails: Paper => Works,
        balancer_fails: Paper => Error(&["balancer", "create_load_balancer", "3 times"]),
        attach_fails: Paper => Works,
        duplicate_key: Paper => Works,
        name_taken: Paper => Error(&["a network named", "not this cluster's"]),
        controller_balancer: Paper => Works,
        address_reused: Paper => Works,
        delete_locked: Paper => Works,
        api_changed: Paper => Works,
        mirror_down: Paper => Error(&["http://198.51.100.1/", "503"]),
        store_denied: Bucket => Error(&["S3_SECRET_ACCESS_KEY is wrong"]),
        store_down: Bucket => Error(&["cannot read s3://", "Connection refused"]),
        download_403: Running(One) => Works,
        server_stopped: Booting => Finding("machine-off"),
        volume_missing: Booting => Finding("etcd-volume-missing"),
        download_missing: Booting => Finding("download-refused"),
        disk_full: Booting => Finding("disk-full"),
        ssh_key_rejected: Booting => Finding("ssh-key-rejected"),
        wrong_image: Booting => Finding("image-unfit"),
    }
    is_slowly_survived_or_named: #[ignore = "slow: scripts/drills runs it"] {
        rate_limit: Paper => Works,
        power_cut: Running(One) => Works,
        download_corrupt: Running(One) => Works,
        download_flaky: Running(One) => Works,
        download_untrusted: Running(One) => Works,
        dns_broken: Running(One) => Works,
        no_egress: Running(One) => Works,
        ssh_blocked: Booting => Finding("ssh-timeout"),
        api_blocked: Running(One) => Finding("api-blocked"),
        balancer_cut_off: Running(One) => Finding("balancer-unhealthy"),
        etcd_peers_blocked: Running(ThreeControlPlanes) => Finding("etcd-peers-blocked"),
        kubelet_blocked: Running(Two) => Finding("kubelet-unreachable"),
        pod_traffic_blocked: Running(Two) => Finding("pod-traffic-dropped"),
        mtu_too_small: Running(Two) => Finding("mtu-too-small"),
        private_nic_down: Booting => Finding("private-address-missing"),
        low_memory: Running(One) => Finding("out-of-memory"),
        ssh_refused: Booting => Finding("ssh-refused"),
        user_data_lost: Booting => Finding("ssh-host-key-wrong"),
        cloud_init_fails: Running(One) => Works,
        package_lock: Booting => Slow("package-lock"),
        port_taken: Running(One) => Finding("unit-crashing"),
    }
    on_openstack_is_survived_or_named: #[ignore = "slow: scripts/drills runs it"] {
        flaky_api: OpenStack => Works,
        lost_reply: OpenStack => Works,
        rate_limit: OpenStack => Works,
        sold_out: OpenStack => Error(&["No valid host"]),
        limit_exceeded: OpenStack => Error(&["quota"]),
        no_octavia: OpenStack => Error(&["no Octavia"]),
        ambiguous_image: OpenStack => Error(&["2 images are named"]),
        unknown_ca: OpenStack => Error(&["certificate", "OS_CACERT"]),
    }
}

fn listed() -> BTreeSet<String> {
    let listing = Ran::of(Operator::new().command("kedger-sim").arg("faults")).succeeds();
    let names = listing.lines().filter_map(|line| line.split(' ').next());
    names.map(str::to_owned).collect()
}

#[test]
fn every_fault_has_a_drill() {
    let drilled = DRILLED.iter().map(|name| name.replace('_', "-"));
    assert_eq!(listed(), drilled.collect());
}

#[test]
fn every_fault_is_in_the_table_of_failures() {
    let page = include_str!("../../../../../docs/failures.md");
    let mut missing = listed();
    missing.retain(|name| !page.contains(&format!("`{name}`")));
    assert_eq!(missing, BTreeSet::new());
}
