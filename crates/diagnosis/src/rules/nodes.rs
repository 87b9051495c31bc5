//! Rules about a machine that is set up, until it is a node that can run pods.

use kedger_distro::inspection::Part;
use kedger_remote::KubeError;
use kedger_spec::Role;
use kedger_workloads::health::{condition, lacks_pod_network, silence, unreadiness};

use super::{Evidence, Finding, Link, MachineFacts, log_tail};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Adds the end of the log of the kubelet, or of its unit, and the command that shows more.
fn with_agent_log(finding: Finding, machine: &MachineFacts) -> Finding {
    let agent = machine.units().find(|(_, part, _)| part.is(Part::Agent));
    let (name, words) = agent.map_or(("", Vec::new()), |(name, _, unit)| {
        (name, log_tail(&unit.journal))
    });
    let kubelet = machine.seen().and_then(|seen| seen.programs.get("kubelet"));
    let (name, words) = kubelet.map_or((name, words), |it| ("kubelet", log_tail(&it.log)));
    let command = format!("kedger logs {} {name}", machine.name);
    finding
        .showing(words)
        .help(format!("`{}` tells more", command.trim_end()))
}

pub(super) fn its_credential_is_valid(
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let expiry = machine.credential_expired(evidence.now)?;
    let finding = Finding::new(
        Link::Nodes,
        "join-expired",
        "has no valid certificate with which to join",
    )
    .showing([format!("its kubelet's certificate expired at {expiry}")])
    .help("`kedger update cluster --yes` gives it another");
    Some(finding.lasting(10).repairable_if(true))
}

pub(super) fn it_has_registered(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    (evidence.nodes_listed && machine.role != Role::Bastion && machine.node.is_none()).then(|| {
        let finding = Finding::new(
            Link::Nodes,
            "node-not-registered",
            "has not joined the cluster",
        );
        let finding = with_agent_log(finding.showing(["the API has no such node"]), machine);
        let is_refused = ["Unauthorized", "x509:"]
            .iter()
            .any(|word| finding.evidence.contains(word));
        finding.lasting_if(is_refused, 20)
    })
}

pub(super) fn it_reports_and_has_what_it_needs(
    _: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let node = machine.node.as_ref()?;
    if let Some(why) = silence(node) {
        let finding = Finding::new(Link::Nodes, "node-silent", "no longer reports to the API");
        return Some(with_agent_log(finding.showing([why]), machine));
    }
    let pressures = [
        (
            "DiskPressure",
            "disk-full",
            "is short of disk space, and evicts pods",
            "free some, or give it a larger disk",
        ),
        (
            "MemoryPressure",
            "out-of-memory",
            "is short of memory, and evicts pods",
            "give it more memory, or run less on it",
        ),
    ];
    pressures
        .into_iter()
        .find_map(|(kind, cause, message, help)| {
            let pressure = condition(node, kind).filter(|pressure| pressure.status == "True")?;
            Some(
                Finding::new(Link::Machine, cause, message)
                    .showing(&pressure.message)
                    .help(help),
            )
        })
}

pub(super) fn the_api_server_reaches_its_kubelet(
    _: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let error = machine.kubelet_error.as_ref()?;
    let said = error.to_string();
    if said.contains("tls: internal error") {
        let finding = Finding::new(
            Link::Nodes,
            "kubelet-uncertified",
            "has no certificate with which to serve logs and exec",
        );
        return Some(
            finding
                .showing([said])
                .help("`kedger update cluster --yes` approves its request"),
        );
    }
    // The API server answers other requests, so a timeout means that it is waiting for the kubelet.
    let evidence = match error {
        KubeError::Timeout(limit) => {
            format!("a call through the API server got no answer in {limit:?}")
        }
        _ if said.contains("dial tcp") => said,
        _ => return None,
    };
    let finding = Finding::new(
        Link::Nodes,
        "kubelet-unreachable",
        "has a kubelet that the API server cannot reach",
    )
    .showing([evidence])
    .help("a firewall or a security group must let control planes reach port 10250 on every node");
    // If the machine could not be inspected, it may only be rebooting.
    Some(finding.lasting_if(machine.seen().is_some(), 20))
}

pub(super) fn it_is_initialized(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let taints = machine.node.as_ref()?.spec.as_ref()?.taints.as_ref()?;
    taints.iter().any(|taint| taint.key == UNINITIALIZED).then(|| {
        Finding::new(Link::Nodes, "node-uninitialized", "takes no pods until it is initialized")
            .showing([format!("its node has the taint {UNINITIALIZED}")])
            .help("`kedger update cluster --yes` lifts it; if it comes back, read the log of the cloud controller")
            .lasting(20)
    })
}

pub(super) fn it_is_ready(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let node = machine.node.as_ref()?;
    let why = unreadiness(node)?;
    Some(match lacks_pod_network(node) {
        true => Finding::new(Link::PodNetwork, "no-pod-network", "has no pod network")
            .showing([why])
            .help("its network plug-in has not started; with `cni` networking, install one"),
        false => with_agent_log(
            Finding::new(Link::Nodes, "node-not-ready", "is not ready").showing([why]),
            machine,
        ),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::SignedDuration;

    use super::super::fixture::*;
    use super::*;

    #[test]
    fn a_missed_join_window_is_the_cause_of_the_kubelet_crashing() {
        let mut cluster = healthy();
        cluster
            .seen(WORKER)
            .certificates
            .insert(CREDENTIAL.into(), NOW - SignedDuration::from_mins(1));
        cluster.crash(WORKER, "kubelet");
        let finding = only(&cluster);
        assert!(finding.cause == "join-expired" && finding.repairable);
    }

    #[test]
    fn a_node_that_has_not_registered_is_only_slow_unless_it_is_refused() {
        let mut cluster = healthy();
        cluster.machines[WORKER].node = None;
        assert_eq!(verdict(&cluster), ("node-not-registered", None));
        cluster.unit(WORKER, "kubelet").journal =
            vec!["E1225 Unable to register: Unauthorized".into()];
        assert_eq!(verdict(&cluster), ("node-not-registered", Some(20)));
    }

    #[test]
    fn a_nodes_conditions_have_a_cause_each() {
        for (kind, status, message, cause) in [
            ("Ready", "Unknown", "Kubelet stopped posting", "node-silent"),
            ("DiskPressure", "True", "", "disk-full"),
            ("MemoryPressure", "True", "", "out-of-memory"),
            (
                "Ready",
                "False",
                "reason:NetworkPluginNotReady",
                "no-pod-network",
            ),
            ("Ready", "False", "PLEG is not healthy", "node-not-ready"),
        ] {
            let mut cluster = healthy();
            cluster.condition(WORKER, kind, status, message);
            assert_eq!(verdict(&cluster), (cause, None));
        }
    }

    #[test]
    fn a_blocked_kubelet_is_told_from_one_that_waits_for_its_certificate() {
        let mut cluster = healthy();
        cluster.machines[WORKER].kubelet_error = Some(KubeError::Timeout(Duration::from_secs(2)));
        assert_eq!(verdict(&cluster), ("kubelet-unreachable", Some(20)));
        let message = "remote error: tls: internal error".to_owned();
        cluster.machines[WORKER].kubelet_error = Some(KubeError::Api {
            status: 503,
            message,
        });
        assert_eq!(verdict(&cluster), ("kubelet-uncertified", None));
    }

    #[test]
    fn a_node_that_keeps_its_first_taint_is_named() {
        let mut cluster = healthy();
        let spec =
            serde_json::json!({ "taints": [{ "key": UNINITIALIZED, "effect": "NoSchedule" }] });
        cluster.machines[WORKER].node.as_mut().unwrap().spec =
            serde_json::from_value(spec).unwrap();
        assert_eq!(verdict(&cluster), ("node-uninitialized", Some(20)));
    }
}
