//! What must hold of a datacenter. Each step builds on the ones before.

use std::net::Ipv4Addr;

use kedger_datacenter::Health::{Healthy, Unhealthy};
use kedger_datacenter::{Firewall, OPERATOR, Protocol, Route, Rule, STRANGER, Target, World};

use crate::fixture::{
    DEVICE, DROPPED, Fixture, LONG_NAME, OWN_ID, REFUSED, UNROUTED, ask, interface,
};

const ANY: Ipv4Addr = Ipv4Addr::UNSPECIFIED;
const MIRROR: &str = "198.51.100.1:8080";
const LINKS: &str =
    "cd /sys/class/net; for link in e*; do echo $link $(cat $link/mtu $link/address); done";
/// The routes that came by DHCP.
pub const ROUTES: &str = "ip route show proto dhcp | sed -E 's/ (scope|src) .*/,/' | xargs";

fn route(destination: &str, host: u8) -> Route {
    Route {
        destination: destination.parse().unwrap(),
        via: Ipv4Addr::new(10, 0, 0, host),
    }
}

pub async fn servers_boot_with_the_interfaces_they_were_given(it: &Fixture) {
    for server in ["gate", "inner", "other"] {
        it.wait_for_boot(server).await;
    }
    let console = it.datacenter.console("gate").await.unwrap();
    assert!(console.contains("hello from user data"), "{console}");
    assert_eq!(it.on("other", "hostname").await, LONG_NAME);
    assert_eq!(it.on("inner", LINKS).await, "enp7s0 1450 86:00:00:00:0a:03");
    assert!(
        it.on("gate", LINKS)
            .await
            .starts_with("enp7s0 1450 86:00:00:00:0a:02\neth0 1500")
    );
    assert_eq!(
        it.on("inner", ROUTES).await,
        "10.0.0.0/16 via 10.0.0.1 dev enp7s0, 10.0.0.1 dev enp7s0, \
         169.254.169.254 via 10.0.0.1 dev enp7s0,"
    );
    let routes = it.on("gate", ROUTES).await;
    assert!(
        routes.starts_with("default via 172.31.1.1 dev eth0,"),
        "{routes}"
    );
    it.on(
        "inner",
        "networkctl status enp7s0 | grep 'Network File: .*netplan'",
    )
    .await;
    it.on("gate", "ip address show eth0 | grep 203.0.113.2/32")
        .await;
}

pub async fn each_server_gets_its_own_metadata(it: &mut Fixture) {
    // `inner` and `other` have the same address.
    for server in ["gate", "inner", "other"] {
        assert_eq!(it.curl(server, OWN_ID).await, server);
    }
    let later = "-w %{http_code} 169.254.169.254/later";
    assert_eq!(it.curl("inner", later).await, "404");
    it.change(|world| {
        let metadata = &mut world.servers[1].metadata;
        metadata.insert("/later".into(), "now ".into());
    })
    .await;
    assert_eq!(it.curl("inner", later).await, "now 200");
    assert_eq!(it.curl("other", later).await, "404");
}

pub async fn the_internet_joins_only_public_addresses(it: &Fixture) {
    assert_eq!(ask(ANY, "203.0.113.2:80").await, "gate 198.51.100.2");
    assert_eq!(ask(STRANGER, "203.0.113.2:80").await, "gate 198.51.100.3");
    assert_eq!(ask(ANY, "203.0.113.99:80").await, REFUSED);
    assert_eq!(ask(ANY, "10.0.0.2:80").await, REFUSED);
    assert_eq!(it.curl("gate", MIRROR).await, "outside 203.0.113.2");
    assert_eq!(it.curl("inner", MIRROR).await, REFUSED);
    for address in UNROUTED.into_iter().chain(["127.0.0.1"]) {
        assert_eq!(it.curl("gate", &format!("{address}:8080")).await, REFUSED);
    }
    // A query that went unanswered would take five seconds.
    for server in ["gate", "inner"] {
        it.on(server, "timeout 4 getent hosts name.invalid || [ $? = 2 ]")
            .await;
    }
}

pub async fn private_networks_carry_only_what_is_assigned(it: &mut Fixture) {
    assert_eq!(it.curl("gate", "10.0.0.3").await, "inner 10.0.0.2");
    assert_eq!(it.curl("other", "10.0.0.2").await, REFUSED);

    it.on("inner", "ip address add 10.0.5.1/32 dev enp7s0")
        .await;
    let from_alias = "--interface 10.0.5.1 10.0.0.2";
    assert_eq!(it.curl("gate", "10.0.5.1").await, REFUSED);
    let arrivals = "iptables -vxnL INPUT | awk '/10.0.5.1/ { print $1 }'";
    it.on("gate", "iptables -A INPUT -s 10.0.5.1").await;
    assert_eq!(it.curl("inner", from_alias).await, DROPPED);
    assert_eq!(it.on("gate", arrivals).await, "0");
    it.change(|world| world.networks[0].routes.push(route("10.0.5.0/24", 3)))
        .await;
    assert_eq!(it.curl("gate", "10.0.5.1").await, "inner 10.0.0.2");
    assert_eq!(it.curl("inner", from_alias).await, "gate 10.0.5.1");
    it.change(|world| world.networks[0].routes.clear()).await;
    assert_eq!(it.curl("gate", "10.0.5.1").await, REFUSED);

    it.on(
        "inner",
        "ip link set enp7s0 mtu 1500; busybox ping -c1 -s1422 10.0.0.2",
    )
    .await;
    assert!(
        !it.succeeds("inner", "busybox ping -c1 -W1 -s1472 10.0.0.2")
            .await
    );
    it.on("inner", "ip link set enp7s0 mtu 1450").await;
}

pub async fn a_default_route_makes_a_nat_gateway(it: &mut Fixture) {
    it.on("inner", "ip route add default via 10.0.0.1").await;
    assert_eq!(it.curl("inner", MIRROR).await, REFUSED);
    it.change(|world| world.networks[0].routes.push(route("0.0.0.0/0", 2)))
        .await;
    it.on(
        "gate",
        "iptables -t nat -A POSTROUTING -o eth0 -j MASQUERADE",
    )
    .await;
    assert_eq!(it.curl("inner", MIRROR).await, DROPPED);
    it.on("gate", "sysctl net.ipv4.ip_forward=1").await;
    assert_eq!(it.curl("inner", MIRROR).await, "outside 203.0.113.2");
    for address in UNROUTED {
        assert_eq!(it.curl("inner", &format!("{address}:8080")).await, REFUSED);
    }
}

pub async fn firewalls_guard_only_the_public_interface(it: &mut Fixture) {
    let allow = |protocol, ports, from: Ipv4Addr| Rule {
        protocol,
        ports,
        cidrs: vec![from.into()],
    };
    let set = |firewall| {
        |world: &mut World| world.servers[0].public.as_mut().unwrap().firewall = firewall
    };
    let mut firewall = Firewall {
        inbound: vec![allow(Protocol::Tcp, Some(80..=80), OPERATOR)],
        outbound: vec![],
    };
    it.change(set(Some(firewall.clone()))).await;
    let answers = tokio::join!(
        ask(OPERATOR, "203.0.113.2:80"),
        ask(OPERATOR, "203.0.113.2:81"),
        ask(STRANGER, "203.0.113.2:80"),
    );
    assert_eq!(
        <[_; 3]>::from(answers),
        ["gate 198.51.100.2", DROPPED, DROPPED]
    );
    assert_eq!(it.curl("gate", MIRROR).await, "outside 203.0.113.2");

    firewall
        .outbound
        .push(allow(Protocol::Icmp, None, STRANGER));
    it.change(set(Some(firewall))).await;
    assert_eq!(it.curl("gate", MIRROR).await, DROPPED);
    it.on("gate", "busybox ping -c1 198.51.100.3").await;
    assert_eq!(ask(OPERATOR, "203.0.113.2:80").await, "gate 198.51.100.2");
    assert_eq!(it.curl("inner", "10.0.0.2:81").await, "gate 10.0.0.3");

    it.change(set(None)).await;
    assert_eq!(ask(STRANGER, "203.0.113.2:81").await, "gate 198.51.100.3");
}

pub async fn balancers_follow_their_checks(it: &mut Fixture) {
    it.wait_for_health(&[Healthy; 3]).await;
    assert_eq!(ask(STRANGER, "198.51.100.130:3").await, "inner 10.0.0.9");

    it.on("inner", "touch /run/sick").await;
    let gate = Target {
        server: "gate".into(),
        address: Ipv4Addr::new(203, 0, 113, 2),
    };
    it.change(|world| world.balancers[0].targets.push(gate))
        .await;
    it.wait_for_health(&[Healthy, Healthy, Unhealthy, Healthy, Unhealthy, Healthy])
        .await;
    for _ in 0..2 {
        assert_eq!(ask(ANY, "198.51.100.130:2").await, "gate 198.51.100.130");
    }

    it.on("inner", "rm /run/sick").await;
    it.change(|world| {
        world.balancers[0].public = None;
        world.balancers[0].targets.pop();
        world.balancers[0].services.remove(0);
    })
    .await;
    it.wait_for_health(&[Healthy; 2]).await;
    assert_eq!(ask(ANY, "198.51.100.130:2").await, REFUSED);
    assert_eq!(it.curl("gate", "10.0.0.9:2").await, "inner 10.0.0.9");
    assert_eq!(it.curl("gate", "10.0.0.9:1").await, REFUSED);
}

pub async fn what_is_plugged_in_survives_a_reboot(it: &mut Fixture) {
    it.change(|world| {
        world.servers[2].interfaces.push(interface("a", 4));
        world.volumes[0].server = Some("inner".into());
    })
    .await;
    it.change(|world| drop(world.servers[2].interfaces.remove(0)))
        .await;
    it.on(
        "other",
        "/usr/lib/systemd/systemd-networkd-wait-online -i enp8s0",
    )
    .await;
    assert_eq!(it.curl("other", "10.0.0.3").await, "inner 10.0.0.4");
    it.on(
        "inner",
        &format!(
            "mkfs.ext4 -q {DEVICE}; mount {DEVICE} /mnt; echo kept >/mnt/file; sync /mnt/file"
        ),
    )
    .await;

    it.on("other", "touch /run/old; systemctl --no-block reboot")
        .await;
    it.change(|world| world.servers[1].boots += 1).await;
    crate::fixture::eventually("it has rebooted", async || {
        it.succeeds("other", "[ ! -e /run/old ]").await
    })
    .await;
    it.wait_for_boot("inner").await;
    it.wait_for_boot("other").await;
    assert_eq!(it.on("other", LINKS).await, "enp8s0 1450 86:00:00:00:0a:04");
    assert_eq!(it.curl("other", "10.0.0.3").await, "inner 10.0.0.4");
    assert_eq!(
        it.on("inner", "ip route show default; cat /root/first-boot")
            .await,
        "once"
    );
    assert_eq!(
        it.on("inner", &format!("mount {DEVICE} /mnt; cat /mnt/file"))
            .await,
        "kept"
    );
}

pub async fn a_successor_takes_over_name_address_and_volume(it: &mut Fixture) {
    let key = it
        .on(
            "gate",
            "ssh-keygen -q -t ed25519 -N '' -f /root/key; cat /root/key.pub",
        )
        .await;
    it.change(|world| {
        let successor = &mut world.servers[1];
        successor.id = "successor".into();
        successor.ssh_keys = vec![key];
        successor.interfaces[0].mac = "86:00:00:00:00:ff".into();
        successor.powered = false;
        world.volumes[0].server = Some("successor".into());
        world.balancers[0].targets[0].server = "successor".into();
    })
    .await;
    assert!(it.datacenter.console("inner").await.is_err());
    assert_eq!(it.curl("gate", "10.0.0.3").await, DROPPED);
    it.wait_for_health(&[Unhealthy; 2]).await;

    it.change(|world| {
        world.servers[1].powered = true;
        world.servers[2].powered = false;
    })
    .await;
    assert!(!it.succeeds("other", "true").await);
    it.wait_for_health(&[Healthy; 2]).await;
    let ssh = "ssh -i /root/key -o StrictHostKeyChecking=accept-new root@10.0.0.3";
    let script = format!("{ssh} 'hostname; mount {DEVICE} /mnt; cat /mnt/file'");
    assert_eq!(it.on("gate", &script).await, "inner\nkept");
}
