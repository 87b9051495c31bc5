//! The site under test: two machines, a volume, a route, a balancer and a file server.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use kedger_machines::{BalancerSpec, Host, MachineSpec, NetworkSpec, Route, Site, Target};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub const USER_DATA: &str = include_str!("user-data.yaml");

pub struct Fixture {
    pub host: Host,
    pub site: Site,
    pub served: PathBuf,
}

pub fn network(egress: bool) -> NetworkSpec {
    NetworkSpec {
        cidr: "10.77.0.0/24".parse().unwrap(),
        egress,
    }
}

pub fn address(machine: &str) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 0, if machine == "a" { 11 } else { 12 })
}

pub fn target(machine: &str) -> Target {
    Target {
        name: machine.into(),
        address: address(machine),
        port: 8443,
    }
}

pub fn route() -> Route {
    Route {
        destination: "10.88.0.0/24".parse().unwrap(),
        via: address("b"),
    }
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(
            start.elapsed() < Duration::from_secs(90),
            "gave up waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Fixture {
    pub fn machine(&self, name: &str) -> MachineSpec {
        let labels = [("role".into(), "test".into())].into();
        MachineSpec {
            shared: Default::default(),
            name: name.into(),
            address: address(name),
            image: self.host.image(),
            labels,
        }
    }

    /// Makes or restores everything, and returns the balancer's port on the host.
    pub async fn ensure_all(&self) -> u16 {
        let site = &self.site;
        site.ensure_network(&network(false)).await.unwrap();
        let (a, b, route) = (self.machine("a"), self.machine("b"), route());
        let balancer = BalancerSpec {
            name: "api".into(),
            address: Ipv4Addr::new(10, 77, 0, 2),
            port: 443,
            health_path: Some("/healthz".into()),
            second_port: Some(9345),
        };
        let (port, ..) = tokio::try_join!(
            site.ensure_balancer(&balancer),
            site.create_machine(&a, USER_DATA),
            site.create_machine(&b, USER_DATA),
            site.ensure_volume("data", 1),
            site.ensure_route(&route),
            site.ensure_file_server(&self.served),
        )
        .unwrap();
        self.wait_for_boot("a").await;
        self.wait_for_boot("b").await;
        port
    }

    pub async fn wait_for_boot(&self, machine: &str) {
        let booted = "systemctl is-system-running --wait; systemctl is-active cloud-init.target";
        eventually("it has booted", async || {
            self.status(machine, booted).await == Some(0)
        })
        .await;
    }

    pub async fn status(&self, machine: &str, script: &str) -> Option<i32> {
        self.site
            .exec(machine, &["sh", "-c", script])
            .await
            .ok()?
            .status
            .code()
    }

    /// Runs a script that must succeed.
    pub async fn on(&self, machine: &str, script: &str) -> String {
        let output = self
            .site
            .exec(machine, &["sh", "-ec", script])
            .await
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub async fn is_running(&self, machine: &str) -> bool {
        let machines = self.site.inventory().await.unwrap().machines;
        machines
            .iter()
            .any(|found| found.spec.name == machine && found.running)
    }
}

/// A connection from the host through the balancer.
pub struct Session(BufReader<TcpStream>);

impl Session {
    pub async fn open(port: u16) -> Self {
        Self(BufReader::new(
            TcpStream::connect((Ipv4Addr::LOCALHOST, port))
                .await
                .unwrap(),
        ))
    }

    /// Opens sessions until one lands on the machine.
    pub async fn to(machine: &str, port: u16) -> Self {
        let found = std::cell::Cell::new(None);
        eventually("the target is used", async || {
            let mut session = Self::open(port).await;
            let arrived = session.peer().await == machine;
            found.set(Some(session));
            arrived
        })
        .await;
        found.take().unwrap()
    }

    /// The name of the machine that answers, or nothing if the session was cut.
    pub async fn peer(&mut self) -> String {
        let mut line = String::new();
        let _ = self.0.write_all(b"who\n").await;
        let answer = tokio::time::timeout(Duration::from_secs(30), self.0.read_line(&mut line));
        let _ = answer
            .await
            .expect("the session was neither answered nor cut");
        line.trim().into()
    }
}
