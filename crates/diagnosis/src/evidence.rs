//! Everything that rules may know, as plain data.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use jiff::{SignedDuration, Timestamp};
use kedger_cloud::{Api, CloudInstance, Machine, TargetHealth};
use kedger_distro::inspection::{Inspection, Part, UnitLayout, UnitState};
use kedger_engine::{Change, Failure};
use kedger_node::setup::{Report, State};
use kedger_remote::KubeError;
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_spec::Role;
use kedger_workloads::health::{Symptom, unreadiness};

use crate::SshFailure;

/// A cluster at one moment.
#[derive(Clone, Default)]
pub struct Evidence {
    pub now: Timestamp,
    /// Whether any of the cluster's resources was ever created.
    pub begun: bool,
    /// Why the cloud could not be asked, if it could not.
    pub cloud_error: Option<Failure>,
    pub survey: Survey,
    pub machines: Vec<MachineFacts>,
    pub balancer: Vec<TargetHealth>,
    /// The API's addresses, and the result of a readiness check from this computer.
    pub api: Option<(Api, Result<(), KubeError>)>,
    /// Whether the API listed its nodes.
    pub nodes_listed: bool,
    /// What is wrong with add-ons and test pods.
    pub symptoms: Vec<Symptom>,
    /// The number of the health check, within one wait, that produced the test pods' symptoms.
    pub examination: u64,
    /// The last output of the first few pods that crash, by their names.
    pub pod_logs: BTreeMap<String, String>,
    /// When a node or a DNS pod last became ready, or ceased to be.
    pub last_change: Timestamp,
}

/// What an update would say about the cloud's resources.
#[derive(Clone, Default)]
pub struct Survey {
    pub changes: Vec<Change>,
    pub errors: Vec<Failure>,
}

/// A machine of the blueprint, and all that is known of it.
#[derive(Clone)]
pub struct MachineFacts {
    pub name: String,
    pub role: Role,
    /// Whether kedger has ever logged in, and whether it has seen the set-up end.
    pub met: bool,
    pub set_up: bool,
    pub unit_layout: UnitLayout,
    pub instance: Option<CloudInstance>,
    /// `None` if no login could be attempted.
    pub ssh: Option<Result<Inspection, SshFailure>>,
    /// The end of its console log, if SSH failed and its cloud keeps one.
    pub console: String,
    pub node: Option<Node>,
    /// Why the API server could not call its kubelet.
    pub kubelet_error: Option<KubeError>,
}

impl Evidence {
    pub fn api_is_ready(&self) -> bool {
        matches!(self.api, Some((_, Ok(()))))
    }

    /// The result of the load balancer's health check of a machine.
    pub fn is_healthy_target(&self, machine: &MachineFacts) -> Option<bool> {
        let address = machine.address()?;
        self.balancer
            .iter()
            .find(|target| target.address == address)?
            .healthy
    }

    /// Whether the API or the load balancer shows that a machine works, even if SSH to it fails.
    pub fn is_confirmed_working(&self, machine: &MachineFacts) -> bool {
        match (machine.role, &machine.node) {
            (Role::Bastion, _) => self.api_is_ready(),
            (_, Some(node)) => unreadiness(node).is_none(),
            (_, None) => self.is_healthy_target(machine) == Some(true),
        }
    }

    /// The first of these machines, if the autoscaler made them all.
    pub fn only_autoscaled<'a>(&self, names: &'a [String]) -> Option<&'a String> {
        let instances = self.machines.iter().flat_map(|machine| &machine.instance);
        let autoscaled = instances.filter(|seen| seen.pool.is_some());
        let is_autoscaled = |name: &String| autoscaled.clone().any(|seen| seen.name == *name);
        names.first().filter(|_| names.iter().all(is_autoscaled))
    }

    /// Whether any machine could connect to that address.
    pub fn was_reached(&self, address: SocketAddr) -> bool {
        let mut seen = self.machines.iter().filter_map(MachineFacts::seen);
        seen.any(|seen| seen.port_checks.get(&address) == Some(&Ok(())))
    }
}

impl MachineFacts {
    /// A line of evidence with the address that a host on the internet may have refused.
    pub fn asking_address(&self) -> Option<String> {
        Some(format!("it asked as {}", self.machine()?.public?))
    }

    pub fn machine(&self) -> Option<&Machine> {
        self.instance.as_ref()?.machine.as_ref()
    }

    /// The machine, if its cloud reports it as running.
    pub fn running(&self) -> Option<&Machine> {
        self.instance
            .as_ref()
            .filter(|seen| seen.running)?
            .machine
            .as_ref()
    }

    pub fn address(&self) -> Option<Ipv4Addr> {
        Some(self.machine()?.address)
    }

    pub fn seen(&self) -> Option<&Inspection> {
        self.ssh.as_ref()?.as_ref().ok()
    }

    pub fn ssh_failure(&self) -> Option<&SshFailure> {
        self.ssh.as_ref()?.as_ref().err()
    }

    /// The latest report of its set-up, and how long it has been in that stage.
    pub fn latest_report(&self) -> Option<(&Report, SignedDuration)> {
        let seen = self.seen()?;
        let (report, since) = Report::latest_report(&seen.reports)?;
        Some((
            report,
            seen.time.duration_since(since).max(SignedDuration::ZERO),
        ))
    }

    /// The latest report, unless the set-up is complete.
    pub fn unfinished(&self) -> Option<&Report> {
        Some(self.latest_report()?.0).filter(|report| report.state != State::Complete)
    }

    pub fn is_complete(&self) -> bool {
        self.latest_report()
            .is_some_and(|(report, _)| report.state == State::Complete)
    }

    /// The set-up stage that it has not finished, from its reports or else from its console log.
    pub fn stage(&self) -> Option<String> {
        let on_console = Report::on_console(&self.console);
        let report = match self.latest_report() {
            Some((report, _)) => report,
            None => Report::latest_report(&on_console)?.0,
        };
        (report.state != State::Complete).then(|| format!("{} ({})", report.stage, report.position))
    }

    /// Its distribution's units, each before those that need it.
    pub fn units(&self) -> impl Iterator<Item = (&str, Part, &UnitState)> {
        let units = self.unit_layout.units.iter();
        units.filter_map(|(name, part)| Some((name.as_str(), *part, self.seen()?.units.get(name)?)))
    }

    /// Whether the API that it talks to, its own if it has one, says that it is ready.
    pub fn finds_api_ready(&self) -> bool {
        self.seen()
            .and_then(|seen| seen.api.as_ref())
            .is_some_and(|api| api.is_ready())
    }

    /// When the certificate with which it joins expired, if it has.
    pub fn credential_expired(&self, now: Timestamp) -> Option<Timestamp> {
        let expiry = *self
            .seen()?
            .certificates
            .get(self.unit_layout.credential?)?;
        (expiry < now).then_some(expiry)
    }
}
