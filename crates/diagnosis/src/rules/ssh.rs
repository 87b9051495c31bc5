//! Why kedger cannot log in.

use kedger_node::setup::Report;
use kedger_workloads::health::silence;

use super::{Evidence, Finding, Link, MachineFacts};
use crate::SshFailureKind;

/// How many seconds the SSH port may stay closed: when the machine is known to be up, when others
/// of its role answer, and when a firewall cannot be told apart from a slow boot.
const IF_BOOTED: u64 = 10;
const IF_OTHERS_ANSWER: u64 = 90;
const IF_UNKNOWN: u64 = 120;
/// A machine that refuses connections may be waiting for an interface, as systemd does for two minutes.
const IF_REFUSING: u64 = 180;

/// How cloud-init and systemd say on a console that a machine got no user data, or failed on it.
const FAILED_BOOT: [&str; 5] = [
    "Used fallback datasource",
    "Failed to start cloud-init",
    "Failed to start Initial cloud-init",
    "Failed loading yaml blob",
    "Kernel panic",
];

/// A console's lines, without the sequences that colour them.
fn console_lines(machine: &MachineFacts) -> impl Iterator<Item = String> {
    let plain = |line: &str| {
        let mut parts = line.split('\x1b');
        let first = parts.next().unwrap_or_default();
        let rest = parts.map(|part| {
            part.split_once(char::is_alphabetic)
                .map_or("", |(_, rest)| rest)
        });
        std::iter::once(first).chain(rest).collect::<String>()
    };
    machine
        .console
        .lines()
        .map(plain)
        .filter(|line| !line.trim().is_empty())
}

pub(super) fn console_tail(machine: &MachineFacts) -> Vec<String> {
    let mut lines: Vec<_> = console_lines(machine)
        .map(|line| format!("console: {line}"))
        .collect();
    lines.split_off(lines.len().saturating_sub(5))
}

pub(super) fn its_console_shows_no_failed_boot(
    _: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    machine
        .ssh_failure()
        .filter(|_| !machine.met && Report::on_console(&machine.console).is_empty())?;
    let line =
        console_lines(machine).find(|line| FAILED_BOOT.iter().any(|words| line.contains(words)))?;
    let finding = Finding::new(Link::CloudInit, "cloud-init-failed", "did not get through its first boot")
        .showing([format!("console: {line}")])
        .help("its image must run cloud-init, and the cloud must give it its user data; delete the machine to have it recreated");
    Some(finding.lasting(15))
}

pub(super) fn its_port_is_open(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let ssh_failure = machine.ssh_failure()?;
    let (cause, message, help) = match ssh_failure.kind {
        SshFailureKind::Silence => (
            "ssh-timeout",
            "does not answer on its SSH port",
            "unless it is still booting, packets are being dropped: spec.sshAccess and any firewall on the way must admit this computer",
        ),
        SshFailureKind::Refusal => (
            "ssh-refused",
            "refuses connections to its SSH port",
            "unless it is still booting, sshd is not running or a firewall rejects this computer",
        ),
        SshFailureKind::NoGreeting => (
            "ssh-no-greeting",
            "takes connections to its SSH port, and does not speak SSH",
            "it may be overloaded, or have banned this computer for a while after failed logins",
        ),
        _ => return None,
    };
    let sign_of_life = sign_of_life(evidence, machine);
    let patience = match sign_of_life {
        // A machine that was set up may be rebooting, and a wait for its node needs no SSH.
        _ if machine.set_up => None,
        Some(_) => Some(IF_BOOTED),
        // Its console shows a boot that has not ended.
        None if !machine.console.trim().is_empty() => None,
        None if ssh_failure.kind != SshFailureKind::Silence => Some(IF_REFUSING),
        None if evidence
            .machines
            .iter()
            .any(|other| other.seen().is_some() && other.role == machine.role) =>
        {
            Some(IF_OTHERS_ANSWER)
        }
        None => Some(IF_UNKNOWN),
    };
    let finding = Finding::new(Link::Reachability, cause, message)
        .showing([ssh_failure.words.as_str()].into_iter().chain(sign_of_life))
        .showing(console_tail(machine))
        .help(help);
    Some(weighed(finding, patience, evidence, machine))
}

/// What shows that a machine has booted.
fn sign_of_life(evidence: &Evidence, machine: &MachineFacts) -> Option<&'static str> {
    let finished = |line: String| line.contains("Cloud-init v.") && line.contains(" finished at ");
    if machine
        .node
        .as_ref()
        .is_some_and(|node| silence(node).is_none())
    {
        Some("its node reports to the API")
    } else if machine
        .address()
        .is_some_and(|address| evidence.was_reached((address, 22).into()))
    {
        Some("other machines reach that port over the cluster's network")
    } else if !Report::on_console(&machine.console).is_empty()
        || console_lines(machine).any(finished)
    {
        Some("its console shows that it has booted")
    } else {
        None
    }
}

pub(super) fn it_lets_kedger_in(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let ssh_failure = machine.ssh_failure()?;
    let (cause, message, help) = match ssh_failure.kind {
        SshFailureKind::Forbidden => (
            "ssh-forbidden",
            "is behind something that does not let SSH through",
            "fix the proxy or its setting, or allow forwarding on the bastion",
        ),
        SshFailureKind::KeyRejected => (
            "ssh-key-rejected",
            "rejects the cluster's SSH key",
            "the account `kedger` or its authorized_keys was changed, or sshd does not admit it; restore it, or delete the machine to have it recreated",
        ),
        SshFailureKind::WrongHostKey if machine.met => (
            "ssh-host-key-changed",
            "shows another SSH host key than before",
            "it was rebuilt, or something else answers at its address; delete the machine to have it recreated",
        ),
        SshFailureKind::WrongHostKey => (
            "ssh-host-key-wrong",
            "does not show the SSH host key from its user data",
            "cloud-init has not applied its user data, or something else answers at its address",
        ),
        SshFailureKind::NoCommand => (
            "inspection-failed",
            "lets kedger log in, and does not run its commands",
            "it may be overloaded or shutting down; the account `kedger` must be allowed sudo without a password",
        ),
        _ => return None,
    };
    let finding = Finding::new(Link::Ssh, cause, message)
        .showing([&ssh_failure.words])
        .showing(console_tail(machine))
        .help(help);
    let patience = (!machine.set_up && ssh_failure.kind != SshFailureKind::NoCommand).then_some(20);
    Some(weighed(finding, patience, evidence, machine))
}

/// Without a grace period the finding may be only advisory, since a running cluster needs no SSH.
fn weighed(
    finding: Finding,
    patience: Option<u64>,
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Finding {
    match patience {
        Some(seconds) => finding.lasting(seconds),
        None => finding.advisory_if(machine.set_up && evidence.is_confirmed_working(machine)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::*;
    use super::*;

    fn new_worker(kind: SshFailureKind) -> Evidence {
        let mut cluster = healthy();
        cluster.shut_out(WORKER, kind);
        let machine = &mut cluster.machines[WORKER];
        (machine.met, machine.set_up, machine.node) = (false, false, None);
        cluster
    }

    #[test]
    fn a_timeout_a_refusal_a_rejected_key_and_another_host_key_are_told_apart() {
        for (kind, cause) in [
            (SshFailureKind::Silence, "ssh-timeout"),
            (SshFailureKind::Refusal, "ssh-refused"),
            (SshFailureKind::NoGreeting, "ssh-no-greeting"),
            (SshFailureKind::KeyRejected, "ssh-key-rejected"),
            (SshFailureKind::WrongHostKey, "ssh-host-key-wrong"),
            (SshFailureKind::Forbidden, "ssh-forbidden"),
            (SshFailureKind::NoCommand, "inspection-failed"),
        ] {
            assert_eq!(only(&new_worker(kind)).cause, cause);
        }
        let mut cluster = healthy();
        cluster.shut_out(WORKER, SshFailureKind::WrongHostKey);
        assert_eq!(verdict(&cluster), ("ssh-host-key-changed", None));
    }

    #[test]
    fn a_shut_port_ends_a_wait_soon_only_if_the_machine_is_known_to_have_booted() {
        let patience = |change: fn(&mut Evidence)| {
            let mut cluster = new_worker(SshFailureKind::Silence);
            change(&mut cluster);
            verdict(&cluster).1
        };
        assert_eq!(patience(|_| {}), Some(IF_OTHERS_ANSWER));
        assert_eq!(
            verdict(&new_worker(SshFailureKind::Refusal)).1,
            Some(IF_REFUSING)
        );
        assert_eq!(
            patience(|cluster| drop(cluster.machines.pop())),
            Some(IF_UNKNOWN)
        );
        assert_eq!(
            patience(|cluster| cluster.machines[WORKER].console = "Starting ssh".into()),
            None
        );
        let booted: [fn(&mut Evidence); 3] = [
            |cluster| cluster.condition(WORKER, "Ready", "True", ""),
            |cluster| {
                cluster
                    .seen(0)
                    .port_checks
                    .extend([((address(WORKER), 22).into(), Ok(()))])
            },
            |cluster| {
                cluster.machines[WORKER].console = "Cloud-init v. 25.1 finished at Fri".into()
            },
        ];
        assert_eq!(booted.map(patience), [Some(IF_BOOTED); 3]);
    }

    #[test]
    fn without_ssh_the_console_tells_the_stage_or_that_cloud_init_failed() {
        let mut cluster = new_worker(SshFailureKind::Refusal);
        cluster.machines[WORKER].console =
            format!("kedger: {NOW} | join | 6 of 6 | running |  |  | ");
        assert_eq!(only(&cluster).stage.unwrap(), "join (6 of 6)");
        cluster.machines[WORKER].console =
            "[\x1b[0;1;31mFAILED\x1b[0m] Failed to start \x1b[0;1;39mcloud-init-network.service"
                .into();
        assert_eq!(verdict(&cluster), ("cloud-init-failed", Some(15)));
    }
}
