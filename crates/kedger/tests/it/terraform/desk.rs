//! A computer with Terraform or OpenTofu, the provider, and a folder with a configuration.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::day_two::narration::say;
use crate::operator::{KEDGER, Ran};
use crate::simulation::Simulation;
use crate::support::{has, machines, openapi_flag, shared, workspace};

pub const TOFU: &str = "tofu";
pub const TERRAFORM: &str = "terraform";
const PROVIDER: &str = "terraform-provider-kedger";
const REPORTED: &str = "cases/2-terraform/main.tf";

pub struct Desk {
    pub simulation: Simulation,
    program: &'static str,
    /// The home folder of the computer in use, which is also where commands run.
    home: PathBuf,
    turn: Option<File>,
}

impl Desk {
    pub fn paper(program: &'static str) -> Option<Self> {
        Self::on_hetzner(program, "--machines paper --kubernetes-version none", None)
    }

    pub fn real(program: &'static str) -> Option<Self> {
        let flags = "--kubernetes-version 1.33.4,1.34.3";
        Self::on_hetzner(program, flags, Some(machines()?))
    }

    fn on_hetzner(program: &'static str, flags: &str, turn: Option<File>) -> Option<Self> {
        shared(REPORTED)?;
        let openapi = openapi_flag();
        let arguments = format!("hetzner {flags} {openapi}");
        Self::start(program, &arguments, turn)
    }

    /// With these arguments for the simulator.
    pub fn start(program: &'static str, arguments: &str, turn: Option<File>) -> Option<Self> {
        has(rustix::process::geteuid().is_root(), "root").then_some(())?;
        let provider = Path::new(KEDGER).with_file_name(PROVIDER);
        has(provider.exists(), "the provider, built beside kedger").then_some(())?;
        let tool = workspace().join("target/tools/bin").join(program);
        has(tool.exists(), program).then_some(())?;
        let mut desk = Self {
            home: PathBuf::new(),
            simulation: Simulation::start(arguments),
            program,
            turn,
        };
        desk.settle_in(desk.simulation.operator.path("computer"));
        Some(desk)
    }

    fn settle_in(&mut self, home: PathBuf) {
        fs::create_dir(&home).unwrap();
        self.home = home;
        Ran::of(self.command(PROVIDER).arg("install")).succeeds();
    }

    /// Goes on at a computer that has only the configuration and Terraform's state.
    pub fn move_on(&mut self) {
        let old = self.home.clone();
        self.settle_in(old.with_added_extension("next"));
        for file in ["main.tf", "terraform.tfvars", "terraform.tfstate"] {
            if old.join(file).exists() {
                fs::copy(old.join(file), self.home.join(file)).unwrap();
            }
        }
        fs::remove_dir_all(old).unwrap();
        self.run("init").succeeds();
    }

    /// Only the configuration has the token, as `var.hcloud_token`.
    fn command(&self, program: &str) -> Command {
        let mut command = self.simulation.operator.command(program);
        command.current_dir(&self.home).env("HOME", &self.home);
        command.env_remove("HCLOUD_TOKEN").envs([
            ("TF_VAR_hcloud_token", self.token()),
            ("CHECKPOINT_DISABLE", "1"),
            ("TF_CLI_ARGS", "-no-color"),
            ("TF_INPUT", "0"),
        ]);
        command
    }

    /// The cloud's secret.
    fn token(&self) -> &str {
        let mut variables = self.simulation.operator.variables.iter();
        let found = variables.find(|one| one.0 == "HCLOUD_TOKEN" || one.0 == "OS_PASSWORD");
        &found.unwrap().1
    }

    /// Its errors are on one line, however it has wrapped them. It must not print the token.
    pub fn run(&self, arguments: &str) -> Ran {
        let (mut command, start) = (self.command(self.program), Instant::now());
        if self.home.join("kubernetes.tf").exists() {
            command.env("HCLOUD_TOKEN", self.token());
        }
        let mut ran = Ran::of(command.args(shlex::split(arguments).unwrap()));
        if self.turn.is_some() {
            say(format!(
                "{} {arguments}: {:.1?}",
                self.program,
                start.elapsed()
            ));
        }
        assert!(!format!("{ran:?}").contains(self.token()), "{ran:?}");
        ran.stderr = Vec::from_iter(ran.stderr.split_whitespace()).join(" ");
        ran
    }

    #[track_caller]
    pub fn apply(&self) -> String {
        self.run("apply -auto-approve").succeeds()
    }

    #[track_caller]
    pub fn has_nothing_to_change(&self) {
        let plan = self.run("plan -detailed-exitcode").succeeds();
        assert!(!plan.contains("Warning"), "{plan}");
    }

    /// Applies, and signals the program and its provider as soon as `is_time` holds.
    #[track_caller]
    pub fn cut_apply(&self, signal: Signal, is_time: impl Fn() -> bool) {
        let mut command = self.command(self.program);
        command.args(["apply", "-auto-approve"]).process_group(0);
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        while !is_time() {
            assert_eq!(child.try_wait().unwrap(), None, "it ended too early");
            std::thread::sleep(Duration::from_millis(100));
        }
        kill_process_group(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success());
    }

    /// With the token in its environment.
    pub fn kedger(&self, arguments: &str) -> Ran {
        let mut command = self.command(KEDGER);
        command.env("HCLOUD_TOKEN", self.token());
        Ran::of(command.args(shlex::split(arguments).unwrap()))
    }

    /// With nothing but Terraform's state.
    pub fn kedger_on_state(&self, arguments: &str) -> Ran {
        let mut command = self.command(KEDGER);
        command.args(["--state", "terraform.tfstate", "--name", "harbour"]);
        Ran::of(command.args(shlex::split(arguments).unwrap()))
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-ec", script]))
    }

    pub fn outputs(&self) -> [String; 3] {
        let state: Value = serde_json::from_str(&self.read("terraform.tfstate")).unwrap();
        let value = |name| state["outputs"][name]["value"].as_str().unwrap().to_owned();
        ["host", "ca_crt", "token"].map(value)
    }

    /// As the outputs say.
    pub fn kubectl(&self, arguments: &str) -> Ran {
        self.kubectl_with(&self.outputs(), arguments)
    }

    pub fn kubectl_with(&self, [host, ca_crt, token]: &[String; 3], arguments: &str) -> Ran {
        self.write("ca.crt", ca_crt);
        let mut command = self.command("kubectl");
        command.args(["--server", host, "--token", token]);
        command.args(["--certificate-authority", "ca.crt"]);
        Ran::of(command.args(shlex::split(arguments).unwrap()))
    }

    /// Adds a server to the first pool, as its autoscaler would.
    pub fn autoscale(&self) {
        self.kedger_on_state("export kubeconfig --admin").succeeds();
        let mut command = self.command("kedger-sim");
        Ran::of(command.arg("autoscale").env("HCLOUD_TOKEN", self.token())).succeeds();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.home.join(file), text).unwrap();
    }

    /// The configuration of a user of `cktf/rke/hcloud`, with only its source changed.
    pub fn configure_as_reported(&self) {
        self.write(
            "main.tf",
            &fs::read_to_string(shared(REPORTED).unwrap()).unwrap(),
        );
        let module = workspace().join("terraform/modules/hcloud");
        self.edit("cktf/rke/hcloud", module.to_str().unwrap());
        self.run("init").succeeds();
    }

    /// The same with one k3s master, one worker and no version.
    pub fn configure_small(&self) {
        self.configure_as_reported();
        let text = self.read("main.tf");
        let is_kept = |line: &&str| {
            let starts = ["version_", "type         =", "2 =", "3 ="];
            !starts.iter().any(|it| line.trim().starts_with(it))
        };
        self.write(
            "main.tf",
            &Vec::from_iter(text.lines().filter(is_kept)).join("\n"),
        );
        self.edit("min_size = 2", "min_size = 1");
    }

    /// For the configuration that the command writes, on paper machines.
    pub fn stop_at_infrastructure(&self) {
        let phase = r#"resource "kedger_cluster" "this" { phase = "infrastructure" }"#;
        self.write("override.tf", &format!("{phase}\n"));
    }

    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        let text = self.read("main.tf");
        assert!(text.contains(from), "no {from:?} in:\n{text}");
        self.write("main.tf", &text.replacen(from, to, 1));
    }

    /// Makes a network that is not kedger's, and has `var.network_id` name it.
    pub fn borrow_network(&self, range: &str, subnets: &[&str]) {
        let subnet = |it| json!({ "type": "cloud", "ip_range": it, "network_zone": "eu-central" });
        let subnets = Vec::from_iter(subnets.iter().map(subnet));
        let body = json!({ "name": "theirs", "ip_range": range, "subnets": subnets });
        let request = format!("POST networks -H 'Content-Type: application/json' -d '{body}'");
        let id = &self.ask(&request)["network"]["id"];
        self.write("terraform.tfvars", &format!("network_id = \"{id}\"\n"));
    }

    /// A method, a path, and any more for curl.
    pub fn ask(&self, request: &str) -> Value {
        let (method, rest) = request.split_once(' ').unwrap();
        let curl = r#"curl -fsS -H "Authorization: Bearer $HCLOUD_TOKEN""#;
        let reply = (self.simulation).sh(&format!("{curl} -X {method} $HCLOUD_ENDPOINT/{rest}"));
        serde_json::from_str(&reply.succeeds()).unwrap_or_default()
    }

    /// Those whose names begin so.
    pub fn servers(&self, start: &str) -> Vec<Value> {
        let mut servers = self.ask("GET servers")["servers"]
            .as_array()
            .unwrap()
            .clone();
        servers.retain(|server| server["name"].as_str().unwrap().starts_with(start));
        servers
    }

    pub fn server_ids(&self) -> BTreeSet<u64> {
        let servers = self.servers("").into_iter();
        servers.map(|one| one["id"].as_u64().unwrap()).collect()
    }

    /// Those of the first network.
    pub fn subnets(&self) -> Vec<Value> {
        let networks = self.ask("GET networks");
        let subnets = networks["networks"][0]["subnets"].as_array().unwrap();
        subnets.iter().map(|one| one["ip_range"].clone()).collect()
    }

    pub fn requests_of(&self, work: impl FnOnce()) -> Vec<String> {
        let log = self.simulation.variable("KEDGER_SIM_REQUESTS");
        fs::write(log, "").unwrap();
        work();
        Vec::from_iter(fs::read_to_string(log).unwrap().lines().map(str::to_owned))
    }

    /// Gives what is left in the project.
    pub fn end(mut self) -> Vec<String> {
        self.simulation.end()
    }
}
