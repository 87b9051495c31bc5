//! The world under test, and ways to look at it from the outside and from its servers.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use kedger_datacenter::{
    Balancer, Datacenter, Health, HealthCheck, Interface, Login, Network, Probe, Public, Server,
    Service, Target, Volume, World,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

pub const LONG_NAME: &str = "a-name-that-is-as-long-as-a-host-name-may-be-0123456789-0123456";
pub const DEVICE: &str = "/dev/disk/by-id/scsi-0HC_Volume_7";
/// Where each server finds its own ID.
pub const OWN_ID: &str = "169.254.169.254/id";
pub const REFUSED: &str = "refused";
pub const DROPPED: &str = "dropped";
/// The outside listens on these too, but they are not on the internet.
pub const UNROUTED: [&str; 2] = ["192.0.2.7", "169.254.7.7"];

/// `gate` is on the internet and, like `inner`, on network `a`. `other` has `inner`'s address on `b`.
pub fn world() -> World {
    let network = |id: &str| Network {
        id: id.into(),
        range: "10.0.0.0/16".parse().unwrap(),
        gateway: Ipv4Addr::new(10, 0, 0, 1),
        mtu: 1450,
        routes: vec![],
    };
    let server = |id: &str, name: &str, interface| Server {
        id: id.into(),
        name: name.into(),
        user_data: include_str!("user-data.yaml").into(),
        ssh_keys: vec![],
        login: Login::Root,
        powered: true,
        boots: 0,
        public: None,
        interfaces: vec![interface],
        metadata: [("/id".into(), id.into())].into(),
    };
    let gate = Server {
        public: Some(Public {
            address: Ipv4Addr::new(203, 0, 113, 2),
            firewall: None,
        }),
        ..server("gate", "gate", interface("a", 2))
    };
    World {
        networks: vec![network("a"), network("b")],
        servers: vec![
            gate,
            server("inner", "inner", interface("a", 3)),
            server("other", LONG_NAME, interface("b", 3)),
        ],
        volumes: vec![Volume {
            id: "7".into(),
            size_gb: 10,
            device: "scsi-0HC_Volume_7".into(),
            server: None,
        }],
        balancers: vec![balancer()],
        ..World::default()
    }
}

pub fn interface(network: &str, host: u8) -> Interface {
    Interface {
        network: network.into(),
        address: Ipv4Addr::new(10, 0, 0, host),
        mac: format!("86:00:00:00:0{network}:{host:02x}"),
    }
}

fn balancer() -> Balancer {
    let service = |listen_port, probe, port| Service {
        listen_port,
        destination_port: 80,
        proxy_protocol: false,
        check: HealthCheck {
            statuses: None,
            probe,
            port,
            interval: Duration::from_millis(400),
            timeout: Duration::from_secs(2),
            retries: 2,
        },
    };
    let path = || "/healthz".to_owned();
    Balancer {
        id: "front".into(),
        public: Some(Ipv4Addr::new(198, 51, 100, 130)),
        private: Some(("a".into(), Ipv4Addr::new(10, 0, 0, 9))),
        services: vec![
            service(1, Probe::Tcp, 80),
            service(2, Probe::Http { path: path() }, 81),
            service(3, Probe::Https { path: path() }, 443),
        ],
        targets: vec![Target {
            server: "inner".into(),
            address: Ipv4Addr::new(10, 0, 0, 3),
        }],
    }
}

pub fn sh(script: &str) -> String {
    let output = std::process::Command::new("sh")
        .args(["-ec", script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Answers on port 8080 of every address of the outside with the client's address.
pub fn serve_outside() {
    for address in UNROUTED {
        sh(&format!("ip address add {address} dev lo"));
    }
    let listener = TcpListener::bind("0.0.0.0:8080").unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let peer = client.peer_addr().unwrap().ip();
            let _ = client.read(&mut [0; 4096]);
            let _ = write!(client, "HTTP/1.0 200 OK\r\n\r\noutside {peer}");
        }
    });
}

/// What the outside gets from `to`: the answer, [`REFUSED`] or [`DROPPED`].
pub async fn ask(from: Ipv4Addr, to: &str) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((from, 0).into()).unwrap();
    let connection = socket.connect(to.parse().unwrap());
    let mut stream = match tokio::time::timeout(Duration::from_millis(500), connection).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(_)) => return REFUSED.into(),
        Err(_) => return DROPPED.into(),
    };
    let mut answer = String::new();
    let _ = stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await;
    let _ = stream.read_to_string(&mut answer).await;
    answer.lines().last().unwrap_or_default().into()
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub struct Fixture {
    pub datacenter: Datacenter,
    pub world: World,
}

impl Fixture {
    pub async fn change(&mut self, change: impl FnOnce(&mut World)) {
        change(&mut self.world);
        self.datacenter.apply(&self.world).await.unwrap();
    }

    pub async fn succeeds(&self, server: &str, script: &str) -> bool {
        let output = self.datacenter.exec(server, &["sh", "-ec", script]).await;
        output.is_ok_and(|output| output.status.success())
    }

    /// Runs a script that must succeed.
    pub async fn on(&self, server: &str, script: &str) -> String {
        let output = self
            .datacenter
            .exec(server, &["sh", "-ec", script])
            .await
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// What curl on a server gets: the answer, [`REFUSED`] or [`DROPPED`].
    pub async fn curl(&self, server: &str, arguments: &str) -> String {
        let outcome = format!("case $? in 7) echo {REFUSED};; 28) echo {DROPPED};; esac");
        self.on(
            server,
            &format!("curl -s --connect-timeout 0.5 {arguments} || {outcome}"),
        )
        .await
    }

    pub async fn wait_for_boot(&self, server: &str) {
        let booted = "systemctl is-system-running --wait || true
            systemctl is-active cloud-init.target; curl -s 127.0.0.1";
        eventually("it has booted", async || {
            self.succeeds(server, booted).await
        })
        .await;
    }

    /// Waits for the verdicts, in the order of services and then targets.
    pub async fn wait_for_health(&self, wanted: &[Health]) {
        eventually(&format!("the targets are {wanted:?}"), async || {
            let all = self.datacenter.health().await.unwrap();
            all.iter().map(|target| &target.health).eq(wanted)
        })
        .await;
    }
}
