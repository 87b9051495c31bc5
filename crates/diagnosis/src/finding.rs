//! The results of a diagnosis.

use std::time::Duration;

use kedger_engine::Failure;
use serde::Serialize;

/// A link in the chain from a cloud to a cluster that works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Cloud,
    Reachability,
    Ssh,
    /// Its disks, memory and addresses.
    Machine,
    Clock,
    Certificates,
    CloudInit,
    Setup,
    Units,
    Etcd,
    Balancer,
    Api,
    Nodes,
    PodNetwork,
    Dns,
    Addons,
    Backups,
}

/// Whether waiting can resolve a finding. The most severe comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prognosis {
    /// It is persistent, and ends a wait, once it has been seen for this grace period.
    Lasting(Duration),
    /// It may only be slow, so it never ends a wait early, but it explains a timeout.
    Open,
    /// Advisory: the cluster can still work, so it does not explain a failure.
    Advisory,
}

/// One cause, and the machines that have it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub link: Link,
    /// A name that stays the same from release to release.
    pub cause: &'static str,
    pub machines: Vec<String>,
    /// The first machine's set-up stage, unless its set-up is complete.
    pub stage: Option<String>,
    pub message: String,
    pub evidence: String,
    pub help: String,
    #[serde(skip)]
    pub prognosis: Prognosis,
    /// What distinguishes it from other findings with the same cause, such as a unit's name.
    #[serde(skip)]
    pub subject: String,
    /// Identifies the failure, if its evidence remains after recovery: only a new one ends a wait.
    #[serde(skip)]
    pub occurrence: Option<String>,
    /// Whether an update in progress repairs it.
    #[serde(skip)]
    pub repairable: bool,
}

/// All findings, the most severe first. A healthy cluster has none.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
}

impl Finding {
    /// In a rule about one machine, the machine's name is put before `message`.
    pub fn new(link: Link, cause: &'static str, message: impl Into<String>) -> Self {
        Self {
            link,
            cause,
            machines: Vec::new(),
            stage: None,
            message: message.into().replace(char::is_control, " "),
            evidence: String::new(),
            help: String::new(),
            prognosis: Prognosis::Open,
            subject: String::new(),
            occurrence: None,
            repairable: false,
        }
    }

    /// Adds lines of evidence, sanitized because they are untrusted and go to a terminal.
    pub fn showing(mut self, lines: impl IntoIterator<Item = impl ToString>) -> Self {
        const WIDTH: usize = 500;
        let printable = |line: &str| {
            line.chars()
                .filter(|c| !c.is_control())
                .take(WIDTH)
                .collect()
        };
        let texts: Vec<_> = lines.into_iter().map(|line| line.to_string()).collect();
        let lines = self
            .evidence
            .lines()
            .chain(texts.iter().flat_map(|text| text.lines()));
        let lines: Vec<String> = lines
            .filter(|line| !line.trim().is_empty())
            .map(printable)
            .collect();
        self.evidence = lines.join("\n");
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = help.into();
        self
    }

    pub fn about(mut self, subject: &str) -> Self {
        subject.clone_into(&mut self.subject);
        self
    }

    /// Makes it end a wait once it has been seen for that many seconds, if `condition` holds.
    pub fn lasting_if(mut self, condition: bool, seconds: u64) -> Self {
        if condition {
            self.prognosis = Prognosis::Lasting(Duration::from_secs(seconds));
        }
        self
    }

    pub fn lasting(self, seconds: u64) -> Self {
        self.lasting_if(true, seconds)
    }

    pub fn occurring(mut self, mark: impl ToString) -> Self {
        self.occurrence = Some(mark.to_string());
        self
    }

    pub fn advisory_if(mut self, condition: bool) -> Self {
        if condition {
            self.prognosis = Prognosis::Advisory;
        }
        self
    }

    pub fn advisory(self) -> Self {
        self.advisory_if(true)
    }

    pub fn repairable_if(mut self, condition: bool) -> Self {
        self.repairable = condition;
        self
    }

    pub fn is_advisory(&self) -> bool {
        self.prognosis == Prognosis::Advisory
    }

    pub fn to_failure(&self) -> Failure {
        let several = if self.machines.len() > 1 {
            &self.machines[..]
        } else {
            &[]
        };
        let failure = Failure::permanent(&self.message).with_code(self.cause);
        (self.machines.iter().fold(failure, Failure::about))
            .with("machines", several.join(", "))
            .with("cause", self.cause)
            .with("stage", self.stage.as_deref().unwrap_or_default())
            .with("evidence", &self.evidence)
            .help(&self.help)
    }
}

impl Diagnosis {
    /// Merges the findings that have the same cause, keeping the text of the most severe.
    pub fn of(mut single: Vec<Finding>) -> Self {
        // The length of a grace period must not affect the order.
        single.sort_by_key(|finding| finding.prognosis.max(Prognosis::Lasting(Duration::MAX)));
        let mut findings: Vec<Finding> = Vec::new();
        for finding in single {
            let same = |other: &&mut Finding| {
                (other.cause, &other.subject) == (finding.cause, &finding.subject)
            };
            match findings.iter_mut().find(same) {
                None => findings.push(finding),
                Some(first) => {
                    let new = finding
                        .machines
                        .into_iter()
                        .filter(|name| !first.machines.contains(name));
                    first.machines.extend(new.collect::<Vec<_>>());
                }
            }
        }
        Self { findings }
    }

    pub fn failures(&self) -> Vec<Failure> {
        self.findings.iter().map(Finding::to_failure).collect()
    }
}
