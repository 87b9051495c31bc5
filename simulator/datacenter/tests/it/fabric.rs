//! What must hold of a fabric. Each step builds on the ones before.

use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_datacenter::Health::{Healthy, Unhealthy, Unknown};
use kedger_datacenter::fabric::{
    Balancer, Fabric, FloatingIp, Guard, Lan, Listener, Member, Monitor, Owner, Permit, Port,
    Router, Traffic, Uplink,
};
use kedger_datacenter::{Login, OPERATOR, Probe, Route, STRANGER, Server, World};

use crate::fixture::{DROPPED, Fixture, OWN_ID, REFUSED, UNROUTED, ask};
use crate::steps::ROUTES;

const MIRROR: &str = "198.51.100.1:8080";
const EVERYWHERE: &str = "0.0.0.0/0";
const TCP: u8 = 6;

fn route(destination: &str, via: &str) -> Route {
    Route {
        destination: destination.parse().unwrap(),
        via: via.parse().unwrap(),
    }
}

fn permit(traffic: Traffic, peer: &str) -> Permit {
    Permit {
        traffic,
        peers: vec![peer.parse().unwrap()],
    }
}

/// At 10.1.`subnet`.`host`, with 10.1.`subnet`.1 as its gateway.
fn port(owner: Owner, subnet: u8, host: u8) -> Port {
    let is_router = matches!(owner, Owner::Router(_));
    let open = Guard {
        sources: vec![],
        inbound: vec![permit(Traffic::Any, EVERYWHERE)],
        outbound: vec![permit(Traffic::Any, EVERYWHERE)],
    };
    let default = route(EVERYWHERE, &format!("10.1.{subnet}.1"));
    Port {
        id: format!("{subnet}.{host}"),
        lan: "lan".into(),
        owner,
        mac: format!("fa:16:3e:00:{subnet:02x}:{host:02x}"),
        addresses: vec![format!("10.1.{subnet}.{host}/24").parse().unwrap()],
        routes: (!is_router).then_some(default).into_iter().collect(),
        resolvers: vec![Ipv4Addr::new(192, 0, 2, 53), Ipv4Addr::new(192, 0, 2, 54)],
        guard: (!is_router).then_some(open),
    }
}

/// The guard of `left`, `right`, `far` or the balancer, by their order.
fn guard(world: &mut World, index: usize) -> &mut Guard {
    world.fabric.ports[index].guard.as_mut().unwrap()
}

fn uplink(world: &mut World) -> &mut Uplink {
    world.fabric.routers[0].uplink.as_mut().unwrap()
}

fn floating(public: u8, subnet: u8, host: u8) -> FloatingIp {
    FloatingIp {
        public: Ipv4Addr::new(203, 0, 113, public),
        private: Ipv4Addr::new(10, 1, subnet, host),
    }
}

/// `left` and `right` are neighbours. `far` is in another subnet of the same LAN.
fn world() -> World {
    let server = |name: &str| Server {
        id: name.into(),
        name: name.into(),
        user_data: include_str!("user-data.yaml").into(),
        ssh_keys: vec![format!("ssh-ed25519 AAAA {name}")],
        login: Login::DefaultUser,
        powered: true,
        boots: 0,
        public: None,
        interfaces: vec![],
        metadata: [("/id".into(), name.into())].into(),
    };
    let of = |name: &str| Owner::Server(name.into());
    World {
        servers: ["left", "right", "far"].map(server).into(),
        fabric: Fabric {
            lans: vec![Lan {
                id: "lan".into(),
                mtu: 1450,
            }],
            ports: vec![
                port(of("left"), 1, 5),
                port(of("right"), 1, 6),
                port(of("far"), 2, 7),
                port(Owner::Balancer("front".into()), 2, 8),
            ],
            routers: vec![],
            balancers: vec![Balancer {
                id: "front".into(),
                listeners: vec![],
            }],
        },
        ..World::default()
    }
}

pub async fn servers_boot_with_their_ports(it: &mut Fixture) {
    it.change(|old| *old = world()).await;
    for server in ["left", "right", "far"] {
        it.wait_for_boot(server).await;
    }
    let facts = "cat /sys/class/net/ens3/mtu /sys/class/net/ens3/address /etc/resolv.conf
        ip -4 -brief address show ens3 | grep -o '10[0-9./]*/[0-9]*'";
    assert_eq!(
        it.on("left", &format!("({facts}) | xargs")).await,
        "1450 fa:16:3e:00:01:05 nameserver 192.0.2.53 nameserver 192.0.2.54 10.1.1.5/24"
    );
    let routes = it.on("left", ROUTES).await;
    assert!(
        routes.starts_with("default via 10.1.1.1 dev ens3,"),
        "{routes}"
    );
    it.on("left", "grep 'AAAA left' /home/debian/.ssh/authorized_keys")
        .await;
    assert_eq!(it.curl("left", "10.1.1.6").await, "right 10.1.1.5");
    it.on("left", "busybox ping -c1 -s4000 10.1.1.6").await;
}

pub async fn only_a_router_joins_subnets_and_the_internet(it: &mut Fixture) {
    assert_eq!(it.curl("far", "10.1.1.5").await, DROPPED);
    it.on("far", "ip neighbour flush all").await;
    it.change(|world| {
        let router = Router {
            id: "r".into(),
            routes: vec![],
            uplink: None,
        };
        world.fabric.routers.push(router);
        world
            .fabric
            .ports
            .push(port(Owner::Router("r".into()), 1, 1));
    })
    .await;
    assert_eq!(it.curl("left", "10.1.2.7").await, REFUSED);
    it.change(|world| {
        world
            .fabric
            .ports
            .push(port(Owner::Router("r".into()), 2, 1))
    })
    .await;
    assert_eq!(it.curl("left", "10.1.2.7").await, "far 10.1.1.5");
    assert_eq!(it.curl("left", "10.1.2.7:82").await, REFUSED);
    for server in ["left", "far"] {
        assert_eq!(it.curl(server, OWN_ID).await, server);
    }
    assert_eq!(it.curl("left", MIRROR).await, REFUSED);

    it.change(|world| {
        world.fabric.routers[0].uplink = Some(Uplink {
            address: Ipv4Addr::new(203, 0, 113, 10),
            source_nat: false,
            floating: vec![],
        });
    })
    .await;
    assert_eq!(it.curl("left", MIRROR).await, DROPPED);
    it.change(|world| uplink(world).source_nat = true).await;
    assert_eq!(it.curl("left", MIRROR).await, "outside 203.0.113.10");
    for address in UNROUTED {
        assert_eq!(it.curl("left", &format!("{address}:8080")).await, REFUSED);
    }
    // A query that went unanswered would take five seconds.
    it.on("left", "timeout 4 getent hosts name.invalid || [ $? = 2 ]")
        .await;
}

pub async fn a_floating_address_stands_for_its_port_from_both_sides(it: &mut Fixture) {
    assert_eq!(ask(OPERATOR, "203.0.113.11:80").await, REFUSED);
    it.change(|world| uplink(world).floating.push(floating(11, 1, 5)))
        .await;
    assert_eq!(ask(STRANGER, "203.0.113.11:80").await, "left 198.51.100.3");
    assert_eq!(it.curl("left", MIRROR).await, "outside 203.0.113.11");
    assert_eq!(it.curl("left", "203.0.113.11").await, "left 203.0.113.11");
    assert_eq!(it.curl("right", "203.0.113.11").await, "left 203.0.113.10");
    assert_eq!(it.curl("left", "10.1.2.7").await, "far 10.1.1.5");
}

pub async fn a_port_sends_only_from_what_it_is_allowed(it: &mut Fixture) {
    it.on("right", "ip address add 100.96.1.1/32 dev lo").await;
    assert_eq!(it.curl("left", "100.96.1.1").await, REFUSED);
    it.change(|world| {
        let routes = [
            route("100.96.1.0/24", "10.1.1.6"),
            route("100.96.9.0/24", "10.9.9.9"),
        ];
        world.fabric.routers[0].routes.extend(routes);
    })
    .await;
    let from_pod = "--interface 100.96.1.1 10.1.1.5";
    let answers = tokio::join!(it.curl("far", "100.96.1.1"), it.curl("right", from_pod));
    assert_eq!(<[_; 2]>::from(answers), [DROPPED; 2]);

    it.change(|world| {
        guard(world, 1)
            .sources
            .push("100.96.0.0/11".parse().unwrap())
    })
    .await;
    assert_eq!(it.curl("far", "100.96.1.1").await, "right 10.1.2.7");
    // Between neighbours, one way is through the router and the other is direct.
    assert_eq!(it.curl("left", "100.96.1.1").await, "right 10.1.1.5");
    assert_eq!(it.curl("right", from_pod).await, "left 100.96.1.1");
    it.change(|world| world.fabric.routers[0].routes.clear())
        .await;
    assert_eq!(it.curl("far", "100.96.1.1").await, REFUSED);
}

pub async fn guards_judge_all_of_a_ports_traffic(it: &mut Fixture) {
    it.change(|world| {
        let left = guard(world, 0);
        left.inbound = vec![
            permit(Traffic::Ports(TCP, 80..=80), "198.51.100.2/32"),
            permit(Traffic::Ports(TCP, 81..=90), "10.1.1.6/32"),
            permit(Traffic::Icmp(8, Some(0)), "10.1.2.0/24"),
            Permit {
                traffic: Traffic::Any,
                peers: vec![],
            },
        ];
        left.outbound = vec![permit(Traffic::Protocol(TCP), "10.1.0.0/16")];
    })
    .await;
    assert_eq!(ask(OPERATOR, "203.0.113.11:80").await, "left 198.51.100.2");
    assert_eq!(it.curl("right", "10.1.1.5:81").await, "left 10.1.1.6");
    assert_eq!(it.curl("left", "10.1.2.7").await, "far 10.1.1.5");
    assert_eq!(it.curl("left", "10.1.2.7:82").await, REFUSED);
    it.on("far", "busybox ping -c1 10.1.1.5").await;
    let answers = tokio::join!(
        ask(STRANGER, "203.0.113.11:80"),
        ask(OPERATOR, "203.0.113.11:81"),
        it.curl("right", "10.1.1.5:80"),
        it.curl("far", "10.1.1.5:81"),
        it.curl("left", MIRROR),
    );
    assert_eq!(<[_; 5]>::from(answers), [DROPPED; 5]);
    let pings = tokio::join!(
        it.succeeds("right", "busybox ping -c1 -W1 10.1.1.5"),
        it.succeeds("left", "busybox ping -c1 -W1 10.1.1.6"),
    );
    assert_eq!(pings, (false, false));

    it.change(|world| world.fabric.ports[0].guard = None).await;
    assert_eq!(ask(STRANGER, "203.0.113.11:81").await, "left 198.51.100.3");
}

fn listener(port: u16, member_port: u16, check: Option<(Probe, &str)>) -> Listener {
    Listener {
        port,
        idle_timeout: Duration::from_secs(50),
        monitor: check.map(|(probe, statuses)| Monitor {
            probe,
            port: None,
            statuses: Some(statuses.into()),
            interval: Duration::from_millis(300),
            timeout: Duration::from_secs(2),
            rise: 1,
            fall: 2,
        }),
        members: vec![Member {
            id: "member".into(),
            address: format!("10.1.1.6:{member_port}").parse().unwrap(),
        }],
    }
}

pub async fn a_balancer_serves_on_its_port(it: &mut Fixture) {
    let path = || "/healthz".to_owned();
    it.change(|world| {
        world.fabric.ports[3]
            .addresses
            .push("10.1.2.9/24".parse().unwrap());
        guard(world, 3).inbound = vec![
            permit(Traffic::Ports(TCP, 1..=5), "198.51.100.2/32"),
            permit(Traffic::Ports(TCP, 1..=5), "203.0.113.10/32"),
        ];
        uplink(world).floating.push(floating(12, 2, 9));
        world.fabric.balancers[0].listeners = vec![
            listener(1, 80, None),
            listener(2, 443, Some((Probe::Https { path: path() }, "200"))),
            listener(3, 81, Some((Probe::Http { path: path() }, "201-204"))),
            listener(4, 443, Some((Probe::Tls, "200"))),
            listener(5, 80, Some((Probe::Tls, "200"))),
        ];
    })
    .await;
    it.wait_for_health(&[Unknown, Healthy, Unhealthy, Healthy, Unhealthy])
        .await;
    assert_eq!(ask(OPERATOR, "203.0.113.12:1").await, "right 10.1.2.8");
    assert_eq!(ask(STRANGER, "203.0.113.12:1").await, DROPPED);
    assert_eq!(
        it.curl("right", "-k https://203.0.113.12:2").await,
        "right 10.1.2.8"
    );
}

pub async fn ports_come_and_go_and_survive_a_reboot(it: &mut Fixture) {
    it.change(|world| {
        let second = port(Owner::Server("left".into()), 1, 6);
        world.fabric.ports[1] = Port {
            mac: "fa:16:3e:ff:ff:ff".into(),
            ..second
        };
        world.servers[2].boots += 1;
    })
    .await;
    assert_eq!(
        it.on("right", "ls /sys/class/net | grep -c ens || true")
            .await,
        "0"
    );
    assert_eq!(
        it.on("left", "cat /sys/class/net/ens4/address").await,
        "fa:16:3e:ff:ff:ff"
    );
    it.wait_for_boot("far").await;
    assert_eq!(it.curl("far", MIRROR).await, "outside 203.0.113.10");

    it.change(|world| {
        world.fabric.routers.clear();
        world.fabric.ports.truncate(4);
    })
    .await;
    assert_eq!(ask(OPERATOR, "203.0.113.12:1").await, REFUSED);
    assert_eq!(it.curl("far", MIRROR).await, DROPPED);
}
