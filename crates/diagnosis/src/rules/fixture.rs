//! The evidence of a healthy cluster, and ways to break it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kedger_cloud::{Api, CloudInstance, Machine, TargetHealth};
use kedger_distro::inspection::{
    EtcdMember, FreeSpace, Inspection, Member, Part, Readiness, UnitLayout, UnitState,
};
use kedger_node::setup::Report;
use kedger_remote::KubeError;
use kedger_spec::Role;
use serde_json::json;

use crate::evidence::{Evidence, MachineFacts};
use crate::finding::Prognosis;
use crate::{Diagnosis, Finding, SshFailure, SshFailureKind};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// The index of the first of two workers, after three control planes.
pub const WORKER: usize = 3;
pub const CREDENTIAL: &str = "/credential.pem";

pub fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, 10 + u8::try_from(index).unwrap())
}

pub fn healthy() -> Evidence {
    let balancer = "192.0.2.2:443".parse().unwrap();
    let api = Api {
        internal: balancer,
        external: balancer,
        alternatives: Vec::new(),
    };
    let target = |index| TargetHealth {
        address: address(index),
        healthy: Some(true),
    };
    let mut cluster = Evidence {
        now: NOW,
        begun: true,
        machines: (0..WORKER + 2).map(machine_facts).collect(),
        balancer: (0..WORKER).map(target).collect(),
        api: Some((api, Ok(()))),
        nodes_listed: true,
        ..Evidence::default()
    };
    for index in 0..cluster.machines.len() {
        cluster.report(index, "join", "complete", "", "");
        cluster.condition(index, "Ready", "True", "");
    }
    cluster
}

fn machine_facts(index: usize) -> MachineFacts {
    let name = format!("m{index}");
    let machine = Machine {
        address: address(index),
        public: None,
        other_public: Vec::new(),
        provider_id: None,
        labels: BTreeMap::new(),
    };
    let role = if index < WORKER {
        Role::ControlPlane
    } else {
        Role::Node
    };
    let unit_layout = unit_layout(role);
    MachineFacts {
        instance: Some(CloudInstance {
            id: String::new(),
            machine_type: None,
            name: name.clone(),
            machine: Some(machine),
            running: true,
            fault: None,
            pool: None,
        }),
        ssh: Some(Ok(inspection(index, &unit_layout))),
        name,
        role,
        met: true,
        set_up: true,
        unit_layout,
        console: String::new(),
        node: None,
        kubelet_error: None,
    }
}

fn unit_layout(role: Role) -> UnitLayout {
    let mut units = vec![("containerd", Part::Host), ("kubelet", Part::Agent)];
    let mut etcd = Vec::new();
    if role == Role::ControlPlane {
        units.extend([
            ("etcd-main-volume", Part::Volume),
            ("etcd-main", Part::Etcd),
            ("kube-apiserver", Part::Api),
            ("kube-scheduler", Part::Client),
        ]);
        etcd.push(EtcdMember {
            name: "etcd-main".to_owned(),
            metrics_url: String::new(),
            peer_port: 2380,
        });
    }
    let units = units
        .into_iter()
        .map(|(name, part)| (name.to_owned(), part));
    UnitLayout {
        units: units.collect(),
        etcd,
        credential: Some(CREDENTIAL),
        ..UnitLayout::default()
    }
}

fn inspection(index: usize, unit_layout: &UnitLayout) -> Inspection {
    let running = UnitState {
        state: "active".to_owned(),
        age: Duration::from_secs(600),
        ..UnitState::default()
    };
    let member = Member {
        has_leader: true,
        syncs: 1000.0,
        sync_seconds: 2.0,
    };
    let room = FreeSpace {
        bytes: 1 << 33,
        inodes: Some(100_000),
    };
    let expiry = NOW + SignedDuration::from_hours(300 * 24);
    Inspection {
        time: NOW,
        addresses: vec![format!("eth0 UP {}/24", address(index))],
        listening: [22, 2380].into(),
        cloud_init: Some(Vec::new()),
        units: unit_layout
            .units
            .iter()
            .map(|(name, _)| (name.clone(), running.clone()))
            .collect(),
        folders: [("/".to_owned(), room)].into(),
        certificates: ["/server.pem", CREDENTIAL]
            .map(|path| (path.to_owned(), expiry))
            .into(),
        etcd: unit_layout
            .etcd
            .iter()
            .map(|etcd| (etcd.name.clone(), member))
            .collect(),
        api: Some(Readiness {
            status: Some(200),
            words: Vec::new(),
        }),
        ..Inspection::default()
    }
}

impl Evidence {
    pub fn seen(&mut self, index: usize) -> &mut Inspection {
        self.machines[index].ssh.as_mut().unwrap().as_mut().unwrap()
    }

    pub fn unit(&mut self, index: usize, name: &str) -> &mut UnitState {
        self.seen(index).units.entry(name.to_owned()).or_default()
    }

    pub fn crash(&mut self, index: usize, name: &str) {
        let unit = self.unit(index, name);
        (unit.state, unit.detail) = ("activating".to_owned(), "auto-restart".to_owned());
    }

    /// Makes this the only line of a machine's record, written just now.
    pub fn report(
        &mut self,
        index: usize,
        stage: &str,
        state: &str,
        message: &str,
        evidence: &str,
    ) {
        let line = format!("{NOW}\t{stage}\t4 of 6\t{state}\t{message}\t{evidence}\t");
        self.seen(index).reports = vec![Report::parse(&line).unwrap()];
    }

    pub fn condition(&mut self, index: usize, kind: &str, status: &str, message: &str) {
        let conditions = json!([{ "type": kind, "status": status, "message": message }, { "type": "Ready", "status": "True" }]);
        let node = json!({ "status": { "conditions": conditions } });
        self.machines[index].node = Some(serde_json::from_value(node).unwrap());
    }

    pub fn shut_out(&mut self, index: usize, kind: SshFailureKind) {
        self.machines[index].ssh = Some(Err(SshFailure::new(kind, "it says no")));
    }

    /// Makes the API unreachable from this computer.
    pub fn lose_api(&mut self) {
        self.api.as_mut().unwrap().1 = Err(KubeError::Timeout(Duration::from_secs(3)));
        self.nodes_listed = false;
        self.machines
            .iter_mut()
            .for_each(|machine| machine.node = None);
    }

    /// Makes the API unreachable from everywhere.
    pub fn kill_api(&mut self) {
        self.lose_api();
        self.balancer
            .iter_mut()
            .for_each(|target| target.healthy = Some(false));
        (0..self.machines.len())
            .for_each(|index| self.seen(index).api = Some(Readiness::default()));
    }
}

pub fn causes(cluster: &Evidence) -> Vec<&'static str> {
    let findings = Diagnosis::of(super::judge(cluster)).findings;
    findings.iter().map(|finding| finding.cause).collect()
}

/// The only finding.
#[track_caller]
pub fn only(cluster: &Evidence) -> Finding {
    let mut findings = Diagnosis::of(super::judge(cluster)).findings;
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert!(!findings[0].help.is_empty(), "{findings:#?}");
    findings.remove(0)
}

/// Its cause, and after how many seconds it ends a wait, if ever.
#[track_caller]
pub fn verdict(cluster: &Evidence) -> (&'static str, Option<u64>) {
    let finding = only(cluster);
    match finding.prognosis {
        Prognosis::Lasting(patience) => (finding.cause, Some(patience.as_secs())),
        _ => (finding.cause, None),
    }
}
