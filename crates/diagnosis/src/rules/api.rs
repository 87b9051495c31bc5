//! The API servers, their load balancer, and connectivity to it.

use std::time::Duration;

use kedger_distro::inspection::Part;
use kedger_remote::KubeError;
use kedger_spec::Role;

use super::{Evidence, Finding, Link, MachineFacts, log_tail};

/// By this age, every load balancer has run a health check on a new API server.
const NOTICED: Duration = Duration::from_secs(60);

fn with_role(evidence: &Evidence, role: Role) -> impl Iterator<Item = &MachineFacts> {
    evidence
        .machines
        .iter()
        .filter(move |machine| machine.role == role)
}

/// Whether an API server may be ready while a client cannot reach it, which only the load
/// balancer's health checks can explain.
pub fn needs_target_health(evidence: &Evidence) -> bool {
    let may_serve = |machine: &MachineFacts| {
        machine.finds_api_ready() || (machine.set_up && machine.ssh_failure().is_some())
    };
    is_missed(evidence) && with_role(evidence, Role::ControlPlane).any(may_serve)
}

fn is_missed(evidence: &Evidence) -> bool {
    !evidence.api_is_ready()
        || with_role(evidence, Role::Node).any(|worker| misses_api(evidence, worker))
}

fn misses_api(evidence: &Evidence, worker: &MachineFacts) -> bool {
    let asked = worker.seen().is_some_and(|seen| seen.api.is_some());
    asked && !worker.finds_api_ready() && !evidence.is_confirmed_working(worker)
}

pub(super) fn its_api_server_is_ready(
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let api = machine
        .seen()?
        .api
        .as_ref()
        .filter(|api| machine.role == Role::ControlPlane && !api.is_ready())?;
    // A busy API server may miss the inspection's short time limit.
    if api.status.is_none()
        && evidence.api_is_ready()
        && evidence.is_healthy_target(machine) != Some(false)
    {
        return None;
    }
    let (unit, part, state) = machine.units().find(|(_, part, _)| part.is(Part::Api))?;
    // A k3s or rke2 server may block forever on something else before it starts its API.
    let is_waiting = part == Part::Server && api.status.is_none();
    let finding = Finding::new(
        Link::Api,
        "api-not-ready",
        "has an API server that is not ready",
    )
    .showing(api.words.iter().take(5))
    .showing(log_tail(&state.journal).into_iter().filter(|_| is_waiting))
    .help(format!(
        "unless it has only just started, `kedger logs {} {unit}` tells why",
        machine.name
    ));
    Some(finding)
}

pub(super) fn the_balancer_finds_it_healthy(
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    if !machine.finds_api_ready() || evidence.is_healthy_target(machine)? {
        return None;
    }
    let is_only_one = evidence
        .balancer
        .iter()
        .any(|target| target.healthy == Some(true));
    let harmless = is_only_one || !is_missed(evidence);
    if harmless
        && machine
            .units()
            .any(|(_, part, unit)| part.is(Part::Api) && unit.age < NOTICED)
    {
        return None;
    }
    let finding = Finding::new(Link::Balancer, "balancer-unhealthy", "serves the API, and the load balancer cannot reach it")
        .showing([format!("its API server says that it is ready, and the load balancer calls {} unhealthy", machine.address()?)])
        .help("a firewall or a security group must let the load balancer reach the control planes on every port that it forwards");
    Some(finding.lasting(20).advisory_if(harmless))
}

pub(super) fn this_computer_reaches_the_api(evidence: &Evidence) -> Vec<Finding> {
    let Some((api, Err(error))) = &evidence.api else {
        return Vec::new();
    };
    let address = api.external;
    let serving = with_role(evidence, Role::ControlPlane).find(|machine| {
        machine.finds_api_ready() || evidence.is_healthy_target(machine) == Some(true)
    });
    let finding = match (error, serving) {
        (KubeError::Untrusted(_), _) => {
            Finding::new(Link::Api, "api-untrusted", format!("what answers at {address} has no valid certificate from this cluster"))
                .help("check this computer's clock, and that no proxy on the way intercepts TLS")
                .lasting(10)
        }
        (KubeError::Connection(_) | KubeError::Timeout(_) | KubeError::Proxy(_), Some(machine)) => {
            Finding::new(Link::Api, "api-blocked", format!("the API works, and this computer cannot reach it at {address}"))
                .showing([format!("the API server on {} is ready", machine.name)])
                .help("spec.kubernetesApiAccess, and any firewall or proxy on the way to the load balancer, must admit this computer")
                .lasting(20)
        }
        _ => Finding::new(Link::Api, "api-not-ready", format!("the API at {address} is not ready"))
            .help("unless it has only just started, `kedger logs` on a control plane tells why"),
    };
    vec![finding.showing([error])]
}

pub(super) fn it_reaches_the_api(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let (api, _) = evidence
        .api
        .as_ref()
        .filter(|_| machine.role == Role::Node && misses_api(evidence, machine))?;
    let answer = machine.seen()?.api.as_ref()?;
    let finding = Finding::new(Link::Api, "api-unreachable", format!("cannot reach the API at {}, which works", api.internal))
        .showing(answer.words.iter().take(5))
        .help("routes, firewalls and security groups must let it reach the load balancer over the cluster's network");
    Some(finding.lasting_if(answer.status.is_none(), 20))
}

#[cfg(test)]
mod tests {
    use kedger_distro::inspection::Readiness;

    use super::super::fixture::*;
    use super::*;
    use crate::SshFailureKind;

    #[test]
    fn api_servers_that_are_starting_are_only_slow_and_cost_the_cloud_no_question() {
        let mut cluster = healthy();
        cluster.kill_api();
        assert_eq!(verdict(&cluster), ("api-not-ready", None));
        assert!(!needs_target_health(&cluster) && !needs_target_health(&healthy()));
    }

    #[test]
    fn one_unhealthy_target_is_noted_and_all_of_them_are_the_cause() {
        let mut cluster = healthy();
        cluster.balancer[0].healthy = Some(false);
        assert_eq!(verdict(&cluster), ("balancer-unhealthy", None));
        cluster.unit(0, "kube-apiserver").age = Duration::from_secs(5);
        assert_eq!(causes(&cluster), [""; 0], "the balancer is yet to notice");
        cluster.lose_api();
        cluster
            .balancer
            .iter_mut()
            .for_each(|target| target.healthy = Some(false));
        assert_eq!(verdict(&cluster), ("balancer-unhealthy", Some(20)));
    }

    #[test]
    fn an_operator_who_is_shut_out_is_told_so_even_without_ssh() {
        let mut cluster = healthy();
        cluster.lose_api();
        assert_eq!(verdict(&cluster), ("api-blocked", Some(20)));
        (0..5).for_each(|index| cluster.shut_out(index, SshFailureKind::Silence));
        assert_eq!(causes(&cluster), ["api-blocked", "ssh-timeout"]);
    }

    #[test]
    fn a_worker_that_cannot_reach_a_working_api_is_named() {
        let mut cluster = healthy();
        cluster.seen(WORKER).api = Some(Readiness::default());
        assert_eq!(causes(&cluster), [""; 0], "its node is Ready");
        cluster.machines[WORKER].node = None;
        assert_eq!(verdict(&cluster), ("api-unreachable", Some(20)));
    }
}
