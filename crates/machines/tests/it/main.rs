//! One site's whole life on real machines. Needs root.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod fixture;
mod world;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use fixture::{Fixture, Session, USER_DATA, address, eventually, network, route, target};
use kedger_machines::{Error, Host, Inventory, MachineSpec, Needs, Stop, device_path};
use tokio::io::AsyncReadExt;

const SITE: &str = "KEDGER_TEST_SITE";
const SCRATCH: &str = "KEDGER_TEST_SCRATCH";
/// How curl exits when it is refused, as opposed to timing out.
const REFUSED: Option<i32> = Some(7);

/// The steps run in a child process, which is cut off from the real network; the parent cleans up
/// however they end.
#[tokio::test]
async fn a_site_works_from_first_boot_to_removal() {
    let host =
        Host::new(env::var_os("KEDGER_LOCAL_DIR").map_or("/var/lib/kedger".into(), PathBuf::from));
    if let (Ok(id), Some(scratch)) = (env::var(SITE), env::var_os(SCRATCH)) {
        return steps(host, &id, scratch.as_ref()).await;
    }
    if !rustix::process::geteuid().is_root() {
        assert!(env::var_os("CI").is_none(), "real machines need root");
        // Written directly, since the harness hides what a passing test prints.
        let note = b"skipped: real machines need root\n";
        return std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    }
    assert_eq!(host.check(Needs { egress: true }), []);
    host.build_image().await.unwrap();

    let (id, scratch) = (
        format!("test{:07}", std::process::id()),
        tempfile::tempdir().unwrap(),
    );
    let mut child = world::isolated("a_site_works_from_first_boot_to_removal");
    let status = child.env(SITE, &id).env(SCRATCH, scratch.path()).status();
    host.site(&id).remove_site().await.unwrap();
    assert!(status.unwrap().success());
}

async fn steps(host: Host, id: &str, scratch: &Path) {
    world::furnish(scratch);
    let links = world::sh("ip address; ip route; nft list ruleset");
    let it = &Fixture {
        site: host.site(id),
        host,
        served: scratch.into(),
    };
    let port = it.ensure_all().await;

    machines_boot_with_their_user_data(it).await;
    clashes_are_refused_and_leave_nothing(it).await;
    routes_carry_traffic(it).await;
    private_files_are_served(it).await;
    the_way_out_opens_and_closes(it).await;
    the_balancer_follows_its_targets_health(it, port).await;
    a_reboot_keeps_only_the_disks(it).await;
    a_volume_moves_on_from_a_machine_that_powered_off(it).await;
    everything_returns_after_a_host_reboot(it, id, port).await;
    assert_eq!(world::sh("ip address; ip route; nft list ruleset"), links);
    removal_leaves_nothing(it, id).await;
}

async fn machines_boot_with_their_user_data(it: &Fixture) {
    assert!(
        it.on("a", "ip address show dev eth0")
            .await
            .contains("10.77.0.11/24")
    );
    assert_eq!(
        it.on("a", "hostname; cat /root/first-boot").await,
        "a\nonce"
    );
    assert_eq!(
        it.on("a", "systemctl --failed --no-legend; cloud-init status")
            .await,
        "status: done"
    );
    assert_eq!(it.site.user_data("a").await.unwrap(), USER_DATA);
    assert!(
        it.site
            .console("a")
            .await
            .unwrap()
            .contains("hello from user data")
    );
    assert_ne!(
        it.on("a", "cat /etc/machine-id").await,
        it.on("b", "cat /etc/machine-id").await
    );
    it.on(
        "a",
        "test ! -w /proc/sys/vm/swappiness; test -w /proc/sys/net/ipv4/ip_forward",
    )
    .await;

    let mut banner = [0; 7];
    let mut ssh = it.site.connect((address("a"), 22).into()).await.unwrap();
    ssh.read_exact(&mut banner).await.unwrap();
    assert_eq!(&banner, b"SSH-2.0");
}

async fn clashes_are_refused_and_leave_nothing(it: &Fixture) {
    let before = it.site.inventory().await.unwrap();
    let twin = MachineSpec {
        name: "twin".into(),
        ..it.machine("a")
    };
    let error = it.site.create_machine(&twin, "").await.unwrap_err();
    assert!(
        error.to_string().contains("belongs to machine a"),
        "{error}"
    );
    assert!(matches!(
        it.site.start_machine("twin").await,
        Err(Error::NotFound { .. })
    ));
    assert_eq!(it.site.inventory().await.unwrap(), before);
}

async fn routes_carry_traffic(it: &Fixture) {
    let reach = "busybox ping -c 1 10.88.0.1";
    it.on("b", "ip address add 10.88.0.1 dev lo").await;
    it.on("a", reach).await;
    for _ in 0..2 {
        it.site.remove_route(route().destination).await.unwrap();
    }
    assert_eq!(it.status("a", "curl 10.88.0.1:22").await, REFUSED);
    it.site.ensure_route(&route()).await.unwrap();
    assert_eq!(it.site.inventory().await.unwrap().routes, [route()]);
}

async fn private_files_are_served(it: &Fixture) {
    let file = it.served.join("file");
    fs::write(&file, "served").unwrap();
    std::os::unix::fs::chown(&file, Some(1234), None).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o400)).unwrap();
    assert_eq!(it.on("a", "curl -fsS 10.77.0.1/file").await, "served");
}

async fn the_way_out_opens_and_closes(it: &Fixture) {
    it.site.ensure_network(&network(true)).await.unwrap();
    assert!(it.site.inventory().await.unwrap().network.unwrap().up);
    assert_eq!(it.on("a", "curl -4fsS outside.test:8080").await, "outside");
    // The second is slirp4netns' name for the host's loopback.
    for barred in ["169.254.7.7", "192.0.0.2"] {
        assert_eq!(
            it.status("a", &format!("curl -m 20 {barred}:8080")).await,
            REFUSED
        );
    }

    it.site.ensure_network(&network(false)).await.unwrap();
    assert_eq!(it.status("a", "curl -m 20 203.0.113.1:8080").await, REFUSED);
    let unresolved = Some(6);
    assert_eq!(
        it.status("a", "RES_OPTIONS=timeout:30 curl -m 20 outside.test:8080")
            .await,
        unresolved
    );
}

async fn the_balancer_follows_its_targets_health(it: &Fixture, port: u16) {
    it.site.set_targets("api", &[target("a")]).await.unwrap();
    assert_eq!(
        Session::open(port).await.peer().await,
        "",
        "a has never been healthy"
    );
    eventually(
        "the second port, which asks for no health, leads to a",
        async || it.on("b", "echo who | busybox nc 10.77.0.2 9345").await == "a",
    )
    .await;
    it.on("a", "touch /run/healthy").await;
    let mut kept = Session::to("a", port).await;
    assert_eq!(it.on("b", "echo who | busybox nc 10.77.0.2 443").await, "a");

    it.on("b", "touch /run/healthy").await;
    let both = [target("a"), target("b")];
    it.site.set_targets("api", &both).await.unwrap();
    let mut dropped = Session::to("b", port).await;
    it.site.set_targets("api", &both[..1]).await.unwrap();
    assert_eq!(dropped.peer().await, "");

    it.site.set_targets("api", &both).await.unwrap();
    let mut vanished = Session::to("b", port).await;
    it.on("a", "systemctl kill --signal STOP target").await;
    it.on("b", "ip link set eth0 down").await;
    assert_eq!(vanished.peer().await, "");
    tokio::time::sleep(Duration::from_secs(2)).await;
    it.on("a", "systemctl kill --signal CONT target").await;
    assert_eq!(kept.peer().await, "a", "a was only slow");
}

async fn a_reboot_keeps_only_the_disks(it: &Fixture) {
    let device = it.site.attach_volume("data", "a").await.unwrap();
    assert_eq!(device, device_path("data"));
    it.on(
        "a",
        &format!("mkfs.ext4 -q {device}; mount {device} /mnt; echo kept >/mnt/file"),
    )
    .await;
    it.on("a", "ip link add extra type bridge").await;
    let first = it.on("a", "cat /proc/sys/kernel/random/boot_id").await;

    it.status("a", "reboot").await;
    let changed = format!("grep -v {first} /proc/sys/kernel/random/boot_id");
    eventually("it reboots", async || {
        it.status("a", &changed).await == Some(0)
    })
    .await;
    it.wait_for_boot("a").await;
    it.on(
        "a",
        "test ! -e /sys/class/net/extra; test ! -e /run/healthy",
    )
    .await;
    assert_eq!(disks(it, "a").await, "once\nkept");
}

async fn disks(it: &Fixture, machine: &str) -> String {
    it.on(
        machine,
        &format!(
            "mount {} /mnt; cat /root/first-boot /mnt/file",
            device_path("data")
        ),
    )
    .await
}

async fn a_volume_moves_on_from_a_machine_that_powered_off(it: &Fixture) {
    it.status("a", "poweroff").await;
    eventually("it is off", async || !it.is_running("a").await).await;
    assert!(matches!(
        it.site.attach_volume("data", "b").await,
        Err(Error::Conflict { .. })
    ));
    it.site.detach_volume("data").await.unwrap();
    it.site.attach_volume("data", "b").await.unwrap();
    assert_eq!(disks(it, "b").await, "once\nkept");

    it.site.stop_machine("b", Stop::Graceful).await.unwrap();
    assert!(
        it.site
            .console("b")
            .await
            .unwrap()
            .ends_with("powered off (status 130)")
    );
    it.site.start_machine("b").await.unwrap();
    assert!(it.is_running("b").await && !it.is_running("a").await);
}

async fn everything_returns_after_a_host_reboot(it: &Fixture, id: &str, port: u16) {
    assert_ne!(world::traces(id), "");
    it.site.halt().await.unwrap();
    assert_eq!(world::traces(id), "");
    let down = it.site.inventory().await.unwrap();
    assert!(!down.network.unwrap().up && down.routes.is_empty());
    assert!(!down.balancers[0].running && !down.file_server.unwrap().running);
    assert!(down.machines.iter().all(|machine| !machine.running));
    assert_eq!(down.volumes[0].attached_to.as_deref(), Some("b"));

    assert_eq!(it.ensure_all().await, port);
    assert_eq!(disks(it, "b").await, "once\nkept");
    assert_eq!(
        it.on("b", "touch /run/healthy; curl -fsS 10.77.0.1/file")
            .await,
        "served"
    );
    let mut session = Session::to("b", port).await;
    it.ensure_all().await;
    assert_eq!(session.peer().await, "b", "ensuring again restarts nothing");
}

async fn removal_leaves_nothing(it: &Fixture, id: &str) {
    let site = &it.site;
    for _ in 0..2 {
        tokio::try_join!(
            site.remove_machine("a"),
            site.remove_machine("b"),
            site.remove_volume("data"),
            site.remove_balancer("api"),
            site.remove_file_server(),
            site.remove_network(),
        )
        .unwrap();
        assert_eq!(site.inventory().await.unwrap(), Inventory::default());
    }
    let folder = it.host.data_dir().join("sites").join(id);
    fs::create_dir(folder.join("machines/half-made")).unwrap();
    site.remove_site().await.unwrap();
    assert_eq!(world::traces(id), "");
    assert!(!folder.exists());
}
