//! A local cluster, and what its operator can find out about it.

use std::collections::BTreeMap;
use std::fs::File;

use serde_json::{Value, json};

use super::narration::Running;
use crate::local::site::Site;
use crate::operator::{Operator, Ran};
use crate::support::{eventually, machines};

pub const NAME: &str = "day-two.k8s.local";
pub const WORKERS: &str = "nodes-local";
const MARK: &str = "/var/lib/was-here";
const SSH_OPTIONS: [&str; 5] = [
    "BatchMode=yes",
    "ConnectTimeout=20",
    "IdentitiesOnly=yes",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
];

pub struct Cluster {
    pub operator: Operator,
    pub site: Site,
    _turn: File,
}

impl Cluster {
    pub fn create(control_planes: u32, workers: u32, version: &str) -> Option<Self> {
        let (turn, operator) = (machines()?, Operator::new());
        let shape = format!("--control-plane-count {control_planes} --node-count {workers}");
        let flags = format!("--cloud local {shape} --kubernetes-version {version} --timeout 4m");
        let created = Running::start(&operator, &format!("create cluster {NAME} {flags} --yes"));
        created.wait().succeeds();
        Some(Self {
            site: Site::of(&operator, NAME),
            operator,
            _turn: turn,
        })
    }

    pub fn start(&self, command: &str) -> Running {
        Running::start(&self.operator, &format!("{command} --name {NAME}"))
    }

    pub fn kedger(&self, command: &str) -> Ran {
        self.start(command).wait()
    }

    pub fn kubectl(&self, command: &str) -> Ran {
        self.operator.kubectl(command)
    }

    #[track_caller]
    pub fn update(&self) {
        let update = "update cluster --yes --admin --timeout 4m";
        self.kedger(update).succeeds();
    }

    #[track_caller]
    pub fn edit_workers(&self, flags: &str) {
        let edit = format!("edit instancegroup {WORKERS} {flags}");
        self.kedger(&edit).succeeds();
    }

    /// The names of the machines that exist, sorted.
    pub fn machines(&self) -> Vec<String> {
        let machines = self.site.inventory().machines.into_iter();
        let mut names: Vec<_> = machines.map(|machine| machine.spec.name).collect();
        names.sort();
        names
    }

    pub fn workers(&self) -> Vec<String> {
        let machines = self.machines().into_iter();
        machines.filter(|name| name.starts_with(WORKERS)).collect()
    }

    pub fn control_planes(&self) -> Vec<String> {
        let machines = self.machines().into_iter();
        machines.filter(|name| !name.starts_with(WORKERS)).collect()
    }

    /// Leaves a file on each machine's own disk, which a successor of the same name lacks.
    pub fn mark_machines(&self) {
        for machine in self.machines() {
            self.site.run(&machine, &format!("touch {MARK}")).succeeds();
        }
    }

    pub fn marked(&self) -> Vec<String> {
        let look = format!("test ! -e {MARK} || echo marked");
        let is_marked = |machine: &String| !self.site.run(machine, &look).succeeds().is_empty();
        self.machines().into_iter().filter(is_marked).collect()
    }

    /// What a JSON pointer gives for each node, by name.
    pub fn of_nodes(&self, pointer: &str) -> BTreeMap<String, Value> {
        let list = self.kubectl("get nodes -o json").json();
        let entry = |node: &Value| {
            let name = node["metadata"]["name"].as_str().unwrap().to_owned();
            (name, node.pointer(pointer).cloned().unwrap_or_default())
        };
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(entry)
            .collect()
    }

    pub fn boots(&self) -> BTreeMap<String, Value> {
        self.of_nodes("/status/nodeInfo/bootID")
    }

    /// Runs `id -un` on a machine over SSH, from the cluster's router, with the key in a file.
    pub fn log_in(&self, user: &str, machine: &str, key: &str) -> Ran {
        let mut machines = self.site.inventory().machines.into_iter();
        let machine = machines.find(|one| one.spec.name == machine).unwrap();
        let router = self.site.inner().router_namespace().unwrap();
        let mut ssh = self.operator.command("nsenter");
        ssh.arg(format!("--net={}", router.display()));
        ssh.args(["ssh", "-F", "/dev/null", "-i", key]);
        ssh.args(SSH_OPTIONS.map(|option| format!("-o{option}")));
        Ran::of(ssh.args([&format!("{user}@{}", machine.spec.address), "id -un"]))
    }

    #[track_caller]
    pub fn runs(&self, version: &str) {
        let version = format!("v{version}");
        for (node, has) in self.of_nodes("/status/nodeInfo/kubeletVersion") {
            assert_eq!(has, version, "the kubelet of {node}");
        }
        for machine in self.control_planes() {
            let ask = "/proc/$(systemctl show -P MainPID kube-apiserver)/exe --version";
            let has = self.site.run(&machine, ask).succeeds();
            assert!(has.contains(&version), "{machine} serves {has}");
        }
    }

    #[track_caller]
    pub fn has_no_cordon(&self) {
        for (node, cordon) in self.of_nodes("/spec/unschedulable") {
            assert_eq!(cordon, Value::Null, "{node} is cordoned");
        }
    }

    /// It has these many machines, each with a Ready node, and no trace of work under way.
    #[track_caller]
    pub fn is_at_rest(&self, control_planes: usize, workers: usize) {
        let shape = (self.control_planes().len(), self.workers().len());
        assert_eq!(shape, (control_planes, workers), "{:?}", self.machines());
        self.has_no_cordon();
        let taints = self.of_nodes("/spec/taints");
        assert_eq!(Vec::from_iter(taints.keys().cloned()), self.machines());
        for worker in self.workers() {
            assert_eq!(taints[&worker], Value::Null, "{worker} is tainted");
        }
        eventually("every node Ready", || {
            let wait = "wait nodes --all --for condition=Ready --timeout 5s";
            self.kubectl(wait).result()
        });
        let plan = self.kedger("update cluster -o json").json();
        assert_eq!(plan["changes"], json!([]));
        let table = self.kedger("get instances").succeeds();
        assert_eq!(table.matches("UpToDate").count(), taints.len(), "{table}");
    }
}
