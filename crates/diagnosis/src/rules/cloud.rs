//! Rules about the cloud's inventory.

use kedger_engine::{Action, Change};

use super::ssh::console_tail;
use super::{Evidence, Finding, Link, MachineFacts};

const UPDATE: &str = "`kedger update cluster --yes`";

pub(super) fn the_cluster_was_built(evidence: &Evidence) -> Vec<Finding> {
    let unbuilt = Finding::new(
        Link::Cloud,
        "not-built",
        "the cluster has not been built yet",
    )
    .help(format!("{UPDATE} builds it"));
    (!evidence.begun).then_some(unbuilt).into_iter().collect()
}

pub(super) fn the_cloud_answers(evidence: &Evidence) -> Vec<Finding> {
    let findings = evidence.cloud_error.iter().map(|failure| {
        let help = failure.advice().next();
        Finding::new(
            Link::Cloud,
            "cloud-unreachable",
            "the cloud cannot be asked, so no machine was looked at",
        )
        .showing([&failure.message])
        .help(help.unwrap_or("check the cloud's credentials and endpoint"))
        .advisory()
    });
    findings.collect()
}

pub(super) fn it_exists(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let errors = evidence.survey.errors.iter();
    (machine.instance.is_none() && evidence.cloud_error.is_none()).then(|| {
        Finding::new(Link::Cloud, "machine-missing", "does not exist")
            .showing(["the cloud lists no such machine"])
            .showing(errors.map(|failure| &failure.message))
            .help(format!("{UPDATE} makes it"))
            .lasting(15)
    })
}

pub(super) fn it_runs(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let instance = machine.instance.as_ref()?;
    let finding = if let Some(fault) = &instance.fault {
        Finding::new(
            Link::Cloud,
            "machine-faulty",
            "is out of order, says its cloud",
        )
        .showing([fault])
        .help(format!(
            "remove the cause, or delete the machine; then run {UPDATE}"
        ))
    } else if !instance.running {
        Finding::new(Link::Cloud, "machine-off", "is powered off")
            .showing(["the cloud lists it as not running"])
            .showing(console_tail(machine))
            .help(format!("{UPDATE} starts it"))
    } else if instance.machine.is_none() {
        Finding::new(
            Link::Cloud,
            "machine-detached",
            "is not on the cluster's network",
        )
        .showing(["the cloud lists no address for it there"])
        .help(format!("{UPDATE} attaches it"))
    } else {
        return None;
    };
    Some(finding.lasting(15))
}

pub(super) fn the_resources_are_as_planned(evidence: &Evidence) -> Vec<Finding> {
    // Routes, targets and attachments differ whenever a machine does.
    if evidence
        .machines
        .iter()
        .any(|machine| machine.ssh.is_none())
    {
        return Vec::new();
    }
    let kinds = [
        (Action::Create, "resource-missing", "is missing"),
        (
            Action::Update,
            "resource-drifted",
            "differs from the manifests",
        ),
        (Action::Delete, "resource-surplus", "is no longer wanted"),
    ];
    let findings = kinds.into_iter().filter_map(|(action, cause, predicate)| {
        let changes = evidence
            .survey
            .changes
            .iter()
            .filter(|change| change.action == action);
        let line =
            |change: &Change| format!("the plan is to {action} {}: {}", change.name, change.detail);
        let message = format!("the cloud's {} {predicate}", changes.clone().next()?.name);
        let finding = Finding::new(Link::Cloud, cause, message).showing(changes.map(line));
        Some(
            finding
                .help(format!("{UPDATE} carries that out"))
                .advisory_if(action == Action::Delete),
        )
    });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use kedger_engine::{Failure, Name};

    use super::super::fixture::*;
    use super::*;
    use crate::SshFailureKind;

    fn planned(action: Action, kind: &'static str) -> Change {
        Change {
            action,
            name: Name::new(kind, "x"),
            detail: String::new(),
        }
    }

    #[test]
    fn a_cluster_that_is_only_stored_is_said_to_be() {
        assert_eq!(verdict(&Evidence::default()), ("not-built", None));
    }

    #[test]
    fn machines_are_not_missing_when_the_cloud_cannot_be_asked() {
        let mut cluster = healthy();
        cluster.cloud_error = Some(Failure::permanent("no token"));
        cluster
            .machines
            .iter_mut()
            .for_each(|machine| (machine.instance, machine.ssh) = (None, None));
        assert_eq!(verdict(&cluster), ("cloud-unreachable", None));
    }

    #[test]
    fn a_missing_machine_explains_its_missing_route_and_shows_why_it_cannot_be_made() {
        let mut cluster = healthy();
        let machine = &mut cluster.machines[WORKER];
        (machine.instance, machine.ssh, machine.node) = (None, None, None);
        cluster
            .survey
            .changes
            .push(planned(Action::Create, "route"));
        cluster
            .survey
            .errors
            .push(Failure::permanent("its type is sold out"));
        let finding = only(&cluster);
        assert!(finding.cause == "machine-missing" && finding.evidence.contains("sold out"));
    }

    #[test]
    fn the_clouds_own_reason_comes_before_a_machine_being_off() {
        let mut cluster = healthy();
        cluster.machines[0].instance.as_mut().unwrap().running = false;
        assert_eq!(verdict(&cluster), ("machine-off", Some(15)));
        cluster.machines[0].instance.as_mut().unwrap().fault = Some("No valid host".to_owned());
        assert_eq!(only(&cluster).evidence, "No valid host");
    }

    #[test]
    fn an_edited_firewall_explains_the_timeouts_behind_it() {
        let mut cluster = healthy();
        cluster.lose_api();
        (0..5).for_each(|index| cluster.shut_out(index, SshFailureKind::Silence));
        cluster
            .survey
            .changes
            .push(planned(Action::Update, "firewall"));
        assert_eq!(verdict(&cluster), ("resource-drifted", None));
    }
}
