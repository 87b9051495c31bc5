//! An operator inside a simulator.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};

pub struct Simulation {
    pub operator: Operator,
    simulator: Child,
}

impl Simulation {
    /// Starts `kedger-sim` with these arguments, which are split as a shell would.
    pub fn start(arguments: &str) -> Self {
        let mut operator = Operator::new();
        let mut simulator = operator
            .command("kedger-sim")
            .args(shlex::split(arguments).unwrap())
            .args(["--report=report.json", "--", "sh", "-c"])
            .arg("env -0 >variables; echo $$; exec cat")
            .env_remove("KEDGER_MIRROR")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(simulator.stdout.take().unwrap()).lines();
        let shell = output.next().expect("the simulator starts").unwrap();
        operator.network = Some(format!("/proc/{shell}/ns/net").into());
        let variables = fs::read_to_string(operator.path("variables")).unwrap();
        let variables = variables.split('\0').filter_map(|one| one.split_once('='));
        operator.variables = variables
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Self {
            operator,
            simulator,
        }
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.operator.command("sh").args(["-ec", script]))
    }

    /// One of the variables that the simulator has set.
    pub fn variable(&self, name: &str) -> &str {
        &self
            .operator
            .variables
            .iter()
            .find(|one| one.0 == name)
            .unwrap()
            .1
    }

    /// Ends the simulation, in which no request may have broken the rules, and gives what is left
    /// as sorted lines such as `network theirs`.
    #[track_caller]
    pub fn end(&mut self) -> Vec<String> {
        assert!(self.simulator.wait().unwrap().success());
        let report = fs::read(self.operator.path("report.json")).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["violations"], json!([]));
        let line = |one: &Value| {
            ["kind", "name"]
                .map(|key| one[key].as_str().unwrap())
                .join(" ")
        };
        let mut left: Vec<_> = report["left"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect();
        left.sort();
        left
    }
}

impl Drop for Simulation {
    /// Waiting closes the shell's input, which ends it.
    fn drop(&mut self) {
        _ = self.simulator.wait();
    }
}
