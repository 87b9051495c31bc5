//! Add-ons, the pod network and DNS.

use kedger_workloads::health::{PodFailure, PodState, Symptom, SymptomKind};

use super::{Evidence, Finding, Link, MachineFacts};
use crate::IMAGE_PULL_FAILED;

const ADDON_NOT_READY: &str = "addon-not-ready";
pub(super) const PULL_HELP: &str = "check the image's name, and that nodes can reach its registry; if that refuses their addresses, set spec.containerd.registryMirrors or use a mirror that `kedger mirror` has filled; `kedger update cluster --yes` brings the image over SSH if this computer can get it";
/// The kubelet's errors for an image that is missing or forbidden, or whose registry is unreachable.
const HOPELESS: [&str; 9] = [
    "not found",
    "Unauthorized",
    "unauthorized",
    "denied",
    "Forbidden",
    "no such host",
    "network is unreachable",
    "InvalidImageName",
    "ErrImageNeverPull",
];

/// Whether test pods could still reveal a cause that is earlier in the chain than this finding.
pub fn needs_test_pods(finding: &Finding) -> bool {
    finding.is_advisory() || finding.cause == ADDON_NOT_READY
}

fn failing(evidence: &Evidence) -> impl Iterator<Item = (&Symptom, &PodFailure)> {
    evidence
        .symptoms
        .iter()
        .filter_map(|symptom| Some((symptom, symptom.pod_failure()?)))
}

fn on(machine: Option<&String>, mut finding: Finding) -> Finding {
    finding.machines.extend(machine.cloned());
    finding
}

fn link(pod: &PodFailure) -> Link {
    if pod.serves_dns {
        Link::Dns
    } else {
        Link::Addons
    }
}

pub(super) fn addons_get_their_images(evidence: &Evidence) -> Vec<Finding> {
    let findings = failing(evidence).filter_map(|(symptom, pod)| {
        let PodState::NoImage { image } = &pod.state else {
            return None;
        };
        let message = format!("{}/{} cannot get its image {image}", pod.namespace, pod.pod);
        let node = (evidence.machines.iter()).find(|it| Some(&it.name) == pod.node.as_ref());
        let finding = Finding::new(link(pod), IMAGE_PULL_FAILED, message)
            .about(image)
            .showing([&symptom.message])
            .showing(node.and_then(MachineFacts::asking_address))
            .help(PULL_HELP);
        let is_hopeless = HOPELESS.iter().any(|words| symptom.message.contains(words));
        Some(on(
            pod.node.as_ref(),
            finding.lasting(if is_hopeless { 20 } else { 120 }),
        ))
    });
    findings.collect()
}

pub(super) fn addons_do_not_crash(evidence: &Evidence) -> Vec<Finding> {
    let others_are_starting =
        failing(evidence).any(|(symptom, pod)| pod.state == PodState::Pending && !symptom.by_probe);
    let findings = failing(evidence).filter_map(|(symptom, pod)| {
        let PodState::Crashing {
            container,
            exit_code,
            reason,
            started,
            restarts,
        } = &pod.state
        else {
            return None;
        };
        let (namespace, name) = (&pod.namespace, &pod.pod);
        let cause = if pod.serves_dns {
            "dns-pods-failing"
        } else {
            "addon-crashing"
        };
        let finding = Finding::new(
            link(pod),
            cause,
            format!("{namespace}/{name} keeps crashing"),
        )
        .about(container)
        .showing([format!(
            "{container} ended with status {exit_code} ({reason})"
        )])
        .showing([evidence.pod_logs.get(name).unwrap_or(&symptom.message)])
        .help(format!(
            "`kubectl -n {namespace} logs {name} -c {container} --previous` tells more"
        ));
        // Many add-ons crash until their dependencies are up, and the restart backoff then delays them.
        let had_its_chance = started.is_some_and(|started| started >= evidence.last_change)
            && (pod.uses_host_network || pod.serves_dns || !others_are_starting);
        let finding = finding.lasting_if(had_its_chance, 20);
        // After a crash or two it may have recovered, and only not be ready yet.
        let finding = if *restarts < 3 {
            finding.occurring(format!("{started:?}"))
        } else {
            finding
        };
        Some(on(pod.node.as_ref(), finding))
    });
    findings.collect()
}

pub(super) fn pods_reach_each_other(evidence: &Evidence) -> Vec<Finding> {
    // The CNI plug-in's own pods may be among those that are starting.
    let patience = if evidence.symptoms.iter().all(|symptom| symptom.by_probe) {
        15
    } else {
        90
    };
    let findings = evidence.symptoms.iter().filter_map(|symptom| {
        let (cause, message, help) = match symptom.sign {
            SymptomKind::NoPackets => ("pod-traffic-dropped", "pods cannot reach pods on another node", "the cloud must route the pod ranges, or let the network's tunnels through; check routes, firewalls and security groups"),
            SymptomKind::NoLargePackets => ("mtu-too-small", "small packets pass between pods, and full-size ones are lost", "the pods' MTU must fit the network's, less what a tunnel adds"),
            _ => return None,
        };
        let finding = Finding::new(Link::PodNetwork, cause, message).showing([&symptom.message]).help(help);
        Some(on(Some(&symptom.name), finding.lasting(patience).occurring(evidence.examination)))
    });
    findings.collect()
}

/// This never ends a wait early, since a webhook's own pods may be starting.
pub(super) fn pods_can_be_created(evidence: &Evidence) -> Vec<Finding> {
    let refused = evidence
        .symptoms
        .iter()
        .filter(|symptom| symptom.sign == SymptomKind::Refused);
    let finding = |symptom: &Symptom| {
        Finding::new(
            Link::Api,
            "pod-creation-refused",
            "the API refuses to create pods",
        )
        .showing([&symptom.message])
        .help("repair or remove the webhook, the PodSecurity label or the quota that it names")
    };
    refused.map(finding).collect()
}

pub(super) fn addons_are_ready(evidence: &Evidence) -> Vec<Finding> {
    let findings = evidence
        .symptoms
        .iter()
        .filter(|symptom| !symptom.by_probe)
        .map(|symptom| {
            let pod = symptom.pod_failure();
            let finding = Finding::new(
                pod.map_or(Link::Addons, link),
                ADDON_NOT_READY,
                format!("{} is not ready", symptom.name),
            )
            .showing(
                evidence
                    .symptoms
                    .iter()
                    .map(|symptom| &symptom.message)
                    .take(5),
            )
            .help("give it time to pull its images; `kubectl describe` shows its events");
            on(pod.and_then(|pod| pod.node.as_ref()), finding)
        });
    findings.collect()
}

pub(super) fn test_pods_run_and_resolve_names(evidence: &Evidence) -> Vec<Finding> {
    let findings = evidence.symptoms.iter().filter(|symptom| symptom.by_probe).map(|symptom| {
        let finding = match symptom.sign {
            SymptomKind::NoDns => Finding::new(Link::Dns, "dns-no-answer", "pods get no answer from the cluster's DNS")
                .help("CoreDNS must have pods, and kube-proxy or the network must lead its Service's address to them")
                .lasting(15).occurring(evidence.examination),
            SymptomKind::Unexplained => Finding::new(Link::Api, "check-failed", "a check failed, or could not be made")
                .help("`kedger validate cluster` runs the checks with longer timeouts"),
            _ => Finding::new(Link::PodNetwork, "test-pod-failed", "a test pod does not run")
                .help("`kubectl -n kube-system get events` tells more"),
        };
        let machine = symptom.instance_group.as_ref().map(|_| &symptom.name);
        on(machine, finding.showing([&symptom.message]))
    });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::super::fixture::*;
    use super::*;

    fn pod(state: PodState, message: &str) -> Symptom {
        Symptom::new("Pod", "ns/p", message.to_owned()).with(SymptomKind::Pod(PodFailure {
            state,
            ..PodFailure::default()
        }))
    }

    fn probed(sign: SymptomKind) -> Symptom {
        Symptom {
            by_probe: true,
            ..Symptom::new("Network", "m3", String::new()).with(sign)
        }
    }

    fn with(symptoms: impl Into<Vec<Symptom>>) -> Evidence {
        Evidence {
            symptoms: symptoms.into(),
            ..healthy()
        }
    }

    #[test]
    fn an_image_that_cannot_be_pulled_explains_nodes_without_a_network_and_a_busy_registry_gets_time()
     {
        let no_image = |message| {
            pod(
                PodState::NoImage {
                    image: "cni:1".into(),
                },
                message,
            )
        };
        let mut cluster = with([no_image("not found")]);
        cluster.condition(0, "Ready", "False", "NetworkPluginNotReady");
        assert_eq!(verdict(&cluster), ("image-pull-failed", Some(20)));
        assert_eq!(
            verdict(&with([no_image("toomanyrequests")])),
            ("image-pull-failed", Some(120))
        );
    }

    #[test]
    fn a_crash_ends_a_wait_only_once_the_rest_of_the_cluster_was_there_for_it() {
        let state = PodState::Crashing {
            container: "c".into(),
            exit_code: 1,
            reason: "Error".into(),
            started: Some(NOW),
            restarts: 3,
        };
        let crash = pod(state, "");
        let mut cluster = with([crash.clone()]);
        assert_eq!(verdict(&cluster), ("addon-crashing", Some(20)));
        cluster.last_change = NOW + SignedDuration::from_secs(1);
        assert_eq!(verdict(&cluster), ("addon-crashing", None));
        assert_eq!(
            verdict(&with([crash, pod(PodState::Pending, "")])),
            ("addon-crashing", None)
        );
    }

    #[test]
    fn lost_packets_are_told_by_their_size_and_explain_silent_dns() {
        assert_eq!(
            verdict(&with([probed(SymptomKind::NoLargePackets)])),
            ("mtu-too-small", Some(15))
        );
        let cluster = with([probed(SymptomKind::NoDns), probed(SymptomKind::NoPackets)]);
        assert_eq!(verdict(&cluster), ("pod-traffic-dropped", Some(15)));
    }

    #[test]
    fn an_addon_that_is_starting_is_only_slow_and_explains_silent_dns() {
        let cluster = with([
            pod(PodState::Pending, "ContainerCreating"),
            probed(SymptomKind::NoDns),
        ]);
        assert_eq!(verdict(&cluster), (ADDON_NOT_READY, None));
    }

    #[test]
    fn silent_dns_and_a_test_pod_that_does_not_run_are_named() {
        assert_eq!(
            verdict(&with([probed(SymptomKind::NoDns)])),
            ("dns-no-answer", Some(15))
        );
        assert_eq!(
            verdict(&with([probed(SymptomKind::NoExec)])),
            ("test-pod-failed", None)
        );
    }
}
