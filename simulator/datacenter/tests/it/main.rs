//! A datacenter's whole life on real machines. Needs root.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod fabric;
mod fixture;
mod steps;

use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use fixture::{Fixture, sh};
use kedger_datacenter::{Datacenter, isolated, prepare};

const TEST: &str = "a_datacenter_behaves_like_a_cloud_and_leaves_nothing";
const ROLE: &str = "KEDGER_TEST_ROLE";
const READY: &str = "the neighbour is running";

/// Two simulators run as children, cut off from the real network. One takes the steps and closes its
/// datacenter; its neighbour is killed.
#[tokio::test]
async fn a_datacenter_behaves_like_a_cloud_and_leaves_nothing() {
    let data_dir = env::var_os("KEDGER_LOCAL_DIR").map_or("/var/lib/kedger".into(), PathBuf::from);
    match env::var(ROLE).as_deref() {
        Ok("steps") => return take_steps(&data_dir).await,
        Ok("neighbour") => return wait_to_be_killed(&data_dir).await,
        _ => {}
    }
    if !rustix::process::geteuid().is_root() {
        assert!(env::var_os("CI").is_none(), "real machines need root");
        // Written directly, since the harness hides what a passing test prints.
        return std::io::stderr()
            .write_all(b"skipped: real machines need root\n")
            .unwrap();
    }
    prepare(&data_dir).await.unwrap();

    let mut neighbour = simulator("neighbour", Stdio::piped());
    let mut lines = BufReader::new(neighbour.stdout.as_mut().unwrap()).lines();
    let was_ready = lines.any(|line| line.unwrap().ends_with(READY));
    let mut steps = simulator("steps", Stdio::inherit());
    let status = steps.wait().unwrap();
    let (after_close, while_alive) = (traces(&data_dir, &steps), traces(&data_dir, &neighbour));
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
    prepare(&data_dir).await.unwrap();

    assert!(was_ready && status.success());
    assert_eq!(after_close, "");
    for part in ["machine-server", "proxy-service", "/volumes/"] {
        assert!(while_alive.contains(part), "a live simulator lost {part}");
    }
    // Another simulator on this host may have begun the sweep first.
    fixture::eventually("nothing is left", async || {
        traces(&data_dir, &neighbour).is_empty()
    })
    .await;
}

fn simulator(role: &str, output: Stdio) -> Child {
    let mut command = isolated(env::current_exe().unwrap());
    command
        .args(["--exact", TEST, "--nocapture"])
        .env(ROLE, role);
    command
        .stdin(Stdio::piped())
        .stdout(output)
        .spawn()
        .unwrap()
}

/// Every process, mount, loop device, cgroup and folder of a simulator's. A process in a deleted
/// cgroup is dead, and only waits for the host's init to reap it.
fn traces(data_dir: &Path, simulator: &Child) -> String {
    let everything = sh(&format!(
        "cat /proc/[0-9]*/cgroup /proc/[0-9]*/mountinfo 2>/dev/null | grep -v '^0::.*(deleted)$'
         cat /sys/block/*/loop/backing_file 2>/dev/null || true
         find /sys/fs/cgroup -name 'kedger-*' -prune 2>/dev/null || true
         ls /run/kedger '{}/simulators'",
        data_dir.display()
    ));
    let mark = format!("sim{}x", simulator.id());
    let own = everything.lines().filter(|line| line.contains(&mark));
    own.collect::<Vec<_>>().join("\n")
}

async fn wait_to_be_killed(data_dir: &Path) {
    let mut world = fixture::world();
    world.servers.truncate(1);
    world.servers[0].user_data.clear();
    world.volumes[0].server = Some("gate".into());
    let datacenter = Datacenter::open(data_dir).await.unwrap();
    datacenter.apply(&world).await.unwrap();
    println!("{READY}");
    // This ends only if the parent dies first.
    let _ = std::io::stdin().read(&mut [0]);
    datacenter.close().await.unwrap();
}

async fn take_steps(data_dir: &Path) {
    let datacenter = Datacenter::open(data_dir).await.unwrap();
    fixture::serve_outside();
    let mut it = Fixture {
        datacenter,
        world: fixture::world(),
    };
    it.change(|_| {}).await;

    steps::servers_boot_with_the_interfaces_they_were_given(&it).await;
    steps::each_server_gets_its_own_metadata(&mut it).await;
    steps::the_internet_joins_only_public_addresses(&it).await;
    steps::private_networks_carry_only_what_is_assigned(&mut it).await;
    steps::a_default_route_makes_a_nat_gateway(&mut it).await;
    steps::firewalls_guard_only_the_public_interface(&mut it).await;
    steps::balancers_follow_their_checks(&mut it).await;
    steps::what_is_plugged_in_survives_a_reboot(&mut it).await;
    steps::a_successor_takes_over_name_address_and_volume(&mut it).await;

    fabric::servers_boot_with_their_ports(&mut it).await;
    fabric::only_a_router_joins_subnets_and_the_internet(&mut it).await;
    fabric::a_floating_address_stands_for_its_port_from_both_sides(&mut it).await;
    fabric::a_port_sends_only_from_what_it_is_allowed(&mut it).await;
    fabric::guards_judge_all_of_a_ports_traffic(&mut it).await;
    fabric::a_balancer_serves_on_its_port(&mut it).await;
    fabric::ports_come_and_go_and_survive_a_reboot(&mut it).await;

    let second = Datacenter::open(data_dir).await;
    assert!(matches!(second, Err(kedger_datacenter::Error::NotIsolated)));
    it.datacenter.close().await.unwrap();
    assert!(!sh("ip link").contains("eth0"));
}
