//! A simulated project, and a shell inside the simulator's namespace through which to reach it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::operator::{KEDGER, Operator, Ran};
use crate::support::{has, openapi};

pub const NAME: &str = "a.k8s.local";
/// The operator's folder whose files the simulator's mirror serves ahead of its own.
pub const MIRROR: &str = "mirror";
pub const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

pub struct Project {
    pub operator: Operator,
    simulator: Child,
    statuses: BufReader<ChildStdout>,
}

impl Project {
    pub fn new() -> Option<Self> {
        let program = Path::new(KEDGER).with_file_name("kedger-sim");
        has(program.exists(), "kedger-sim, built beside kedger").then_some(())?;
        let operator = Operator::new();
        let curl = operator.command("curl").arg("--version").output();
        has(curl.is_ok(), "curl").then_some(())?;
        fs::create_dir(operator.path(MIRROR)).unwrap();
        let mut simulator = operator
            .command(program)
            .args(["hetzner", "--machines=paper", "--kubernetes-version=none"])
            .args(["--overlay", MIRROR, "--report=report.json"])
            .args(openapi().map(|file| format!("--openapi={}", file.display())))
            .args(["--", "sh", "-s"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Some(Self {
            operator,
            statuses: BufReader::new(simulator.stdout.take().unwrap()),
            simulator,
        })
    }

    pub fn run(&mut self, command: &str) -> Ran {
        let shell = self.simulator.stdin.as_mut().unwrap();
        writeln!(shell, "({command}) </dev/null >stdout 2>stderr; echo $?").unwrap();
        let mut status = String::new();
        self.statuses.read_line(&mut status).unwrap();
        let read = |name| fs::read_to_string(self.operator.path(name)).unwrap();
        Ran {
            status: status.trim().parse().ok(),
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }

    /// Stores a cluster, if preflight lets it.
    pub fn create(&mut self, name: &str, flags: &str) -> Ran {
        self.run(&format!(
            "kedger create cluster {name} --cloud hetzner --zones fsn1 --kubernetes-version 1.34.3 {flags}"
        ))
    }

    pub fn apply(&mut self, name: &str) -> Ran {
        self.run(&apply(name))
    }

    /// Makes a cluster's resources, and sees that nothing is then left to change.
    #[track_caller]
    pub fn build(&mut self, name: &str, flags: &str) {
        self.create(name, flags).succeeds();
        self.converge(name);
    }

    #[track_caller]
    pub fn converge(&mut self, name: &str) {
        self.apply(name).succeeds();
        assert_eq!(self.changes(name), [""; 0]);
    }

    pub fn preview(&mut self, name: &str) -> Ran {
        self.run(&format!(
            "kedger update cluster {name} --phase infrastructure -o json"
        ))
    }

    /// The plan, as sorted lines such as `create machine`.
    #[track_caller]
    pub fn changes(&mut self, name: &str) -> Vec<String> {
        let plan = self.preview(name).json();
        let changes = plan["changes"].as_array().unwrap().iter();
        let mut lines: Vec<_> = changes
            .map(|one| format!("{} {}", text(&one["action"]), text(&one["kind"])))
            .collect();
        lines.sort();
        lines
    }

    pub fn delete(&mut self, name: &str) -> Ran {
        self.run(&format!("kedger delete cluster {name} --yes"))
    }

    /// Edits a stored cluster's manifests.
    #[track_caller]
    pub fn edit(&mut self, name: &str, from: &str, to: &str) {
        let manifests = self
            .run(&format!("kedger get all --name {name} -o yaml"))
            .succeeds();
        assert!(manifests.contains(from), "no {from:?} in:\n{manifests}");
        self.operator
            .write("edited.yaml", manifests.replace(from, to));
        self.run("kedger replace -f edited.yaml").succeeds();
    }

    /// Stores a change to the `spec` of [`NAME`]'s manifest, such as `cluster` or `ig bastions`.
    #[track_caller]
    pub fn change(&mut self, what: &str, change: impl FnOnce(&mut Value)) -> Ran {
        let mut manifest = self
            .run(&format!("kedger get {what} --name {NAME} -o json"))
            .json();
        change(&mut manifest["spec"]);
        self.operator.write("changed.json", manifest.to_string());
        self.run("kedger replace -f changed.json")
    }

    /// The addresses of the API that a cluster's state holds.
    pub fn api(&self, name: &str) -> Value {
        self.operator.record(name, "cluster")["api"].clone()
    }

    /// A request of someone else's, such as `POST /networks`. Its actions are awaited.
    #[track_caller]
    pub fn ask(&mut self, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        self.operator.write("body.json", body.to_string());
        let data = if body.is_null() {
            ""
        } else {
            "-H 'Content-Type: application/json' -d @body.json"
        };
        let reply = self.run(&format!(
            r#"curl -sS --fail-with-body -X {method} -H "Authorization: Bearer $HCLOUD_TOKEN" {data} "$HCLOUD_ENDPOINT{path}""#
        ));
        let reply: Value = serde_json::from_str(&reply.succeeds()).unwrap_or_default();
        if method != "GET" {
            let more = ["actions", "next_actions"].map(|key| reply[key].as_array());
            let actions = more
                .into_iter()
                .flatten()
                .flatten()
                .chain([&reply["action"]]);
            for id in actions.filter_map(|action| action["id"].as_u64()) {
                while self.ask(&format!("GET /actions/{id}"), Value::Null)["action"]["status"]
                    == "running"
                {}
            }
        }
        reply
    }

    /// The first fifty things of a kind, such as `servers`.
    pub fn list(&mut self, kind: &str) -> Vec<Value> {
        let reply = self.ask(&format!("GET /{kind}?per_page=50"), Value::Null);
        reply[kind].as_array().unwrap().clone()
    }

    /// The first thing of a kind whose name begins so.
    #[track_caller]
    pub fn find(&mut self, kind: &str, start: &str) -> Value {
        let mut all = self.list(kind).into_iter();
        all.find(|one| text(&one["name"]).starts_with(start))
            .unwrap()
    }

    /// Makes a network that is not kedger's, and gives its ID.
    pub fn foreign_network(&mut self, subnets: &[&str], routes: Value) -> u64 {
        let subnet =
            |range| json!({ "type": "cloud", "ip_range": range, "network_zone": "eu-central" });
        let subnets: Vec<_> = subnets.iter().map(subnet).collect();
        let body = json!({ "name": "theirs", "ip_range": "10.0.0.0/16", "subnets": subnets, "routes": routes });
        self.ask("POST /networks", body)["network"]["id"]
            .as_u64()
            .unwrap()
    }

    /// Makes a server that is not kedger's, and gives its ID.
    pub fn foreign_server(&mut self, name: &str, network: u64) -> u64 {
        let body = json!({
            "name": name, "server_type": "cx23", "image": "debian-13", "location": "fsn1", "networks": [network],
        });
        self.ask("POST /servers", body)["server"]["id"]
            .as_u64()
            .unwrap()
    }

    /// Ends the simulation, in which no request may have broken the specification.
    #[track_caller]
    pub fn report(mut self) -> Value {
        assert!(self.simulator.wait().unwrap().success());
        let report = fs::read(self.operator.path("report.json")).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["violations"], json!([]));
        report
    }

    /// Ends the simulation, with just the things of these names left.
    #[track_caller]
    pub fn ends_with(self, names: &[&str]) {
        let report = self.report();
        let left = report["left"].as_array().unwrap().iter();
        let mut left: Vec<_> = left.map(|one| text(&one["name"])).collect();
        left.sort_unstable();
        assert_eq!(left, names);
    }
}

impl Drop for Project {
    /// Waiting closes the shell's input, which ends it.
    fn drop(&mut self) {
        let _ = self.simulator.wait();
    }
}

pub fn apply(name: &str) -> String {
    format!("kedger update cluster {name} --phase infrastructure --yes --timeout 3m")
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
