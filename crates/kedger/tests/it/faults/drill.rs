//! One drill: a cluster is made under a fault, judged, and deleted.

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};
use crate::simulation::Simulation;
use crate::support::{has, machines, openapi_flag};

const NAME: &str = "drill.k8s.local";
const TIMED_OUT: &str = "the time ran out";

/// Where a drill takes place.
#[derive(Clone, Copy)]
pub enum Setting {
    /// Hetzner, with paper machines.
    Paper,
    /// The same, with the state in a bucket.
    Bucket,
    /// Hetzner, with one real machine that does not get as far as Kubernetes.
    Booting,
    /// Hetzner, with real machines that may.
    Running(Shape),
    /// OpenStack, with paper machines.
    OpenStack,
}

#[derive(Clone, Copy)]
pub enum Shape {
    One,
    Two,
    ThreeControlPlanes,
}

/// What must come of it.
pub enum Outcome {
    /// The cluster is ready, and diagnosis finds nothing; on paper, its resources exist.
    Works,
    /// kedger gives up by itself, and its first error holds these words.
    Error(&'static [&'static str]),
    /// kedger gives up by itself with this cause, which is also the first that `diagnose` finds.
    Finding(&'static str),
    /// The same for what may yet pass, so that only `--timeout` ends the wait.
    Slow(&'static str),
}

impl Setting {
    fn is_real(self) -> bool {
        matches!(self, Self::Booting | Self::Running(_))
    }

    fn simulator(self) -> Option<String> {
        let machines = match self.is_real() {
            true => "--kubernetes-version 1.34.3",
            false => "--kubernetes-version none --machines paper",
        };
        if let Self::OpenStack = self {
            return Some(format!("openstack {machines}"));
        }
        let openapi = openapi_flag();
        let bucket = if let Self::Bucket = self { "--s3" } else { "" };
        Some(format!("hetzner {machines} {bucket} {openapi}"))
    }

    fn cluster(self) -> String {
        let cloud = match self {
            Self::OpenStack => {
                "--cloud openstack --zones zone-1 --image debian-10-260520-devops \
                 --control-plane-size m1.medium --node-size m1.medium --api-loadbalancer-type public"
            }
            _ => "--cloud hetzner --zones fsn1",
        };
        let shape = match self {
            Self::Booting | Self::Running(Shape::One) => "--node-count 0",
            Self::Running(Shape::ThreeControlPlanes) => "--node-count 0 --control-plane-count 3",
            _ => "--node-count 1",
        };
        format!(
            "{cloud} {shape} --networking kubenet --etcd-clusters main --kubernetes-version 1.34.3"
        )
    }
}

pub fn run(fault: &str, setting: Setting, outcome: Outcome) {
    if !has(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    let Some(simulator) = setting.simulator() else {
        return;
    };
    let _turn = matches!(setting, Setting::Running(_) | Setting::OpenStack).then(machines);
    let mut simulation = Simulation::start(&format!("{simulator} --fault {fault}"));
    let operator = &simulation.operator;

    let created = operator.kedger(&format!("create cluster {NAME} {}", setting.cluster()));
    let is_stored = created.status == Some(0);
    let ran = match is_stored {
        true => update(operator, setting, &outcome),
        false => created,
    };
    judge(operator, setting, outcome, ran);
    if is_stored {
        let deleted = operator.kedger(&format!("delete cluster {NAME} --yes"));
        deleted.succeeds();
    }
    assert_eq!(simulation.end(), [""; 0]);
}

fn update(operator: &Operator, setting: Setting, outcome: &Outcome) -> Ran {
    let phase = match setting.is_real() {
        true => "",
        false => "--phase infrastructure",
    };
    let timeout = match outcome {
        Outcome::Slow(_) => "40s",
        _ => "5m",
    };
    operator.kedger(&format!(
        "update cluster {NAME} --yes {phase} --timeout {timeout}"
    ))
}

fn judge(operator: &Operator, setting: Setting, outcome: Outcome, ran: Ran) {
    if let Outcome::Works = outcome {
        ran.succeeds();
        if setting.is_real() {
            assert_eq!(diagnose(operator).json()["findings"], json!([]));
        }
        return;
    }
    let said = ran.fails_saying(&[]);
    let is_slow = matches!(outcome, Outcome::Slow(_));
    assert_eq!(said.contains(TIMED_OUT), is_slow, "{said}");
    let first = first_error(&said);
    match outcome {
        Outcome::Works => {}
        Outcome::Error(words) => assert!(words.iter().all(|it| first.contains(it)), "{said}"),
        Outcome::Finding(cause) | Outcome::Slow(cause) => {
            assert!(first.contains(&format!("cause     {cause}")), "{said}");
            let diagnosed = diagnose(operator);
            assert_eq!(diagnosed.status, Some(1), "{diagnosed:?}");
            let diagnosis: Value = serde_json::from_str(&diagnosed.stdout).unwrap();
            assert_eq!(diagnosis["findings"][0]["cause"], cause, "{diagnosis:#}");
        }
    }
}

fn diagnose(operator: &Operator) -> Ran {
    operator.kedger(&format!("diagnose cluster {NAME} -o json"))
}

/// With the indented lines that belong to it.
fn first_error(said: &str) -> String {
    let mut lines = said.lines().skip_while(|line| !line.starts_with("error: "));
    let head = lines.next().into_iter();
    let details = lines.take_while(|line| line.starts_with(' '));
    head.chain(details).collect::<Vec<_>>().join("\n")
}
