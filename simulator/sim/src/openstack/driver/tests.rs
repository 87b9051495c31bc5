//! A small cluster's rows, and the world that they make.

use std::io::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use ipnet::Ipv4Net;
use kedger_datacenter::fabric::{Owner, Permit, Port, Traffic};
use kedger_datacenter::{Health, Probe, Route, TargetHealth};

use super::snapshot::Snapshot;

fn example() -> Snapshot {
    serde_json::from_str(include_str!("example.json")).unwrap()
}

fn port(id: &str) -> Port {
    let mut ports = example().world().fabric.ports.into_iter();
    ports.find(|port| port.id == id).unwrap()
}

fn ranges(text: &str) -> Vec<Ipv4Net> {
    text.split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect()
}

fn permit(traffic: Traffic, peers: &str) -> Permit {
    Permit {
        traffic,
        peers: ranges(peers),
    }
}

fn route(destination: &str, via: &str) -> Route {
    Route {
        destination: destination.parse().unwrap(),
        via: via.parse().unwrap(),
    }
}

/// The changes, given verdicts on the first and the second member.
fn statuses(snapshot: &Snapshot, health: [Health; 2]) -> String {
    let verdicts = ["first", "second"]
        .into_iter()
        .zip(health)
        .map(|(member, health)| TargetHealth {
            balancer: "api".into(),
            listen_port: 443,
            server: member.into(),
            health,
        });
    let changes = snapshot.status_changes(&verdicts.collect::<Vec<_>>());
    let changes: Vec<_> = changes
        .iter()
        .map(|it| format!("{}={}", it.id, it.status))
        .collect();
    changes.join(" ")
}

#[test]
fn every_server_but_an_amphora_is_a_machine_and_an_active_one_has_power() {
    let servers = example().world().servers;
    let states: Vec<_> = servers
        .iter()
        .map(|it| (&*it.name, it.powered, it.boots))
        .collect();
    assert_eq!(states, [("node", true, 0), ("bastion", false, 2)]);
    assert_eq!(servers[0].user_data, "#cloud-config\n");
    assert_eq!(servers[0].ssh_keys, ["ssh-ed25519 AAAA"]);
}

#[test]
fn compressed_user_data_is_unpacked() {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(b"#!/bin/sh\n").unwrap();
    let mut snapshot = example();
    snapshot.servers[0].user_data = Some(BASE64_STANDARD.encode(packer.finish().unwrap()));
    assert_eq!(snapshot.world().servers[0].user_data, "#!/bin/sh\n");
}

#[test]
fn a_volume_is_a_device_unless_it_is_booted_from_or_its_server_is_not_there_yet() {
    let volumes = example().world().volumes;
    let holders: Vec<_> = volumes.iter().map(|it| it.server.as_deref()).collect();
    assert_eq!(holders, [None, Some("node"), None]);
    assert_eq!(volumes[1].device, "virtio-01234567-89ab-cdef-0");
}

#[test]
fn only_ports_that_something_uses_are_plugged_in() {
    let ports = example().world().fabric.ports;
    let owners: Vec<_> = ports.into_iter().map(|port| port.owner).collect();
    assert_eq!(
        owners,
        [
            Owner::Server("node".into()),
            Owner::Server("bastion".into()),
            Owner::Router("router".into()),
            Owner::Balancer("api".into()),
        ]
    );
}

#[test]
fn a_server_gets_what_dhcp_would_give_it() {
    let node = port("node");
    assert_eq!(node.addresses, ranges("10.1.32.5/19"));
    assert_eq!(
        node.routes,
        [
            route("10.9.0.0/16", "10.1.32.9"),
            route("0.0.0.0/0", "10.1.32.1")
        ]
    );
    assert_eq!(node.resolvers[0].to_string(), "192.0.2.53");
    assert_eq!(port("bastion").resolvers[0].to_string(), "10.1.0.1");
    assert_eq!(port("interface").routes, []);
}

#[test]
fn a_router_has_its_routes_and_goes_out_only_through_a_gateway() {
    let mut snapshot = example();
    let router = snapshot.world().fabric.routers.remove(0);
    assert_eq!(router.routes, [route("100.96.1.0/24", "10.1.32.5")]);
    let uplink = router.uplink.unwrap();
    assert_eq!(uplink.address.to_string(), "203.0.113.10");
    assert_eq!(uplink.floating[0].private.to_string(), "10.1.0.9");
    snapshot.routers[0].gateway_port = None;
    assert_eq!(snapshot.world().fabric.routers[0].uplink, None);
}

#[test]
fn a_remote_group_stands_for_its_members_addresses_and_pairs() {
    let guard = port("node").guard.unwrap();
    assert_eq!(guard.sources, ranges("10.1.32.5/32 100.96.1.0/24"));
    assert_eq!(guard.outbound, [permit(Traffic::Any, "0.0.0.0/0")]);
    assert_eq!(
        guard.inbound,
        [
            permit(
                Traffic::Protocol(4),
                "10.1.32.5/32 100.96.1.0/24 10.1.32.6/32"
            ),
            permit(Traffic::Ports(17, 30000..=32767), "198.51.100.2/32"),
            permit(Traffic::Icmp(3, Some(4)), "10.1.0.0/16"),
            permit(Traffic::Protocol(6), ""),
        ]
    );
}

#[test]
fn a_routers_port_and_one_without_port_security_have_no_guard() {
    assert_eq!(
        [port("interface").guard, port("bastion").guard],
        [None, None]
    );
}

#[test]
fn a_balancer_sends_from_its_amphoras_address_and_has_the_vip_too() {
    let front = port("vrrp");
    assert_eq!(front.addresses, ranges("10.1.0.8/22 10.1.0.9/22"));
    assert_eq!(front.routes, [route("0.0.0.0/0", "10.1.0.1")]);
    let allowed = permit(Traffic::Ports(6, 443..=443), "198.51.100.2/32");
    assert_eq!(front.guard.unwrap().inbound, [allowed]);
}

#[test]
fn a_listener_serves_its_enabled_members_while_it_is_enabled() {
    let mut snapshot = example();
    let listener = snapshot.world().fabric.balancers[0].listeners.remove(0);
    let members: Vec<_> = listener
        .members
        .iter()
        .map(|it| it.address.to_string())
        .collect();
    assert_eq!(members, ["10.1.32.5:6443", "10.1.32.6:6443"]);
    assert_eq!(listener.idle_timeout, Duration::from_secs(50));
    let monitor = listener.monitor.unwrap();
    assert_eq!(
        monitor.probe,
        Probe::Https {
            path: "/readyz".into()
        }
    );
    assert_eq!(
        (monitor.statuses.as_deref(), monitor.rise, monitor.fall),
        (Some("200,202"), 1, 3)
    );
    snapshot.listeners[0].enabled = false;
    assert_eq!(snapshot.world().fabric.balancers[0].listeners, []);
}

#[test]
fn members_verdicts_add_up_to_the_pools_and_the_balancers_status() {
    use Health::{Healthy, Unhealthy, Unknown};
    let mut snapshot = example();
    for (health, wanted) in [
        ([Healthy, Unknown], "first=ONLINE pool=ONLINE api=ONLINE"),
        (
            [Healthy, Unhealthy],
            "first=ONLINE second=ERROR pool=DEGRADED api=DEGRADED",
        ),
        (
            [Unhealthy; 2],
            "first=ERROR second=ERROR pool=ERROR api=ERROR",
        ),
    ] {
        assert_eq!(statuses(&snapshot, health), wanted);
    }
    snapshot.monitors.clear();
    assert_eq!(
        statuses(&snapshot, [Unknown; 2]),
        "first=NO_MONITOR second=NO_MONITOR pool=ONLINE api=ONLINE"
    );
    snapshot.balancers[0].provisioning_status = "PENDING_UPDATE".into();
    assert_eq!(statuses(&snapshot, [Unknown; 2]), "");
}
