//! The chain, as a list of rules. Each is a pure function that is named for what should hold.

mod api;
mod cloud;
mod etcd;
#[cfg(test)]
mod fixture;
mod machine;
mod nodes;
mod pods;
mod setup;
mod ssh;
mod units;

use kedger_spec::Role;

use self::Rule::{Own, Shared, Whole};
pub use self::api::needs_target_health;
pub use self::pods::needs_test_pods;
use super::evidence::{Evidence, MachineFacts};
use super::{Finding, Link};

type Check = fn(&Evidence, &MachineFacts) -> Option<Finding>;

#[derive(Clone, Copy)]
enum Rule {
    /// About one machine, whatever the state of the others.
    Own(Check),
    /// About one machine, in something for which it needs the control planes.
    Shared(Check),
    Whole(fn(&Evidence) -> Vec<Finding>),
}

/// Causes come before their consequences.
const RULES: &[Rule] = &[
    Whole(cloud::the_cluster_was_built),
    Whole(cloud::the_cloud_answers),
    Own(cloud::it_exists),
    Own(cloud::it_runs),
    Whole(cloud::the_resources_are_as_planned),
    Own(ssh::its_console_shows_no_failed_boot),
    Own(ssh::its_port_is_open),
    Own(ssh::it_lets_kedger_in),
    Own(machine::its_disks_have_room),
    Own(machine::its_clock_is_right),
    Own(machine::its_certificates_are_valid),
    Own(setup::cloud_init_has_started_it),
    Own(machine::it_has_its_private_address),
    Own(setup::it_gets_its_downloads_and_packages),
    Own(etcd::its_volumes_are_mounted),
    Own(units::its_units_stay_up),
    Own(units::what_its_units_start_stays_up),
    Own(setup::no_stage_has_failed),
    Own(setup::it_has_done_its_own_part),
    Own(etcd::its_members_are_admitted),
    Shared(etcd::it_reaches_its_peers),
    Own(etcd::its_disk_keeps_up),
    Shared(etcd::its_members_have_a_leader),
    Shared(api::its_api_server_is_ready),
    Shared(api::the_balancer_finds_it_healthy),
    Whole(api::this_computer_reaches_the_api),
    Shared(api::it_reaches_the_api),
    Shared(nodes::its_credential_is_valid),
    Shared(setup::its_last_stages_have_ended),
    Shared(nodes::it_has_registered),
    Shared(nodes::it_reports_and_has_what_it_needs),
    Shared(nodes::the_api_server_reaches_its_kubelet),
    Whole(pods::addons_get_their_images),
    Whole(pods::addons_do_not_crash),
    Shared(nodes::it_is_initialized),
    Shared(nodes::it_is_ready),
    Whole(pods::pods_reach_each_other),
    Whole(pods::pods_can_be_created),
    Whole(pods::addons_are_ready),
    Whole(pods::test_pods_run_and_resolve_names),
    Own(units::no_unit_was_killed_for_memory),
];

/// A finding, and the machine whose own rule made it.
struct Held<'a> {
    finding: Finding,
    machine: Option<&'a MachineFacts>,
}

/// The findings that no earlier one explains, one for each machine, in the order of the chain.
pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let mut held: Vec<Held> = Vec::new();
    for rule in RULES {
        let mut new = rule.apply(evidence);
        let shared = !matches!(rule, Own(_));
        new.retain(|later| !held.iter().any(|earlier| earlier.explains(later, shared)));
        held.extend(new);
    }
    let is_bastion = |machine: &MachineFacts| machine.role == Role::Bastion;
    let mut broken = held.iter().filter(|held| !held.finding.is_advisory());
    if broken.any(|held| held.machine.is_some_and(is_bastion)) {
        // Machines without a public address depend on the bastion for both SSH and egress.
        let is_behind = |machine: &MachineFacts| {
            !is_bastion(machine)
                && machine
                    .machine()
                    .is_some_and(|machine| machine.public.is_none())
        };
        held.retain(|held| {
            held.finding.link == Link::Cloud || !held.machine.is_some_and(is_behind)
        });
    }
    held.into_iter().map(|held| held.finding).collect()
}

impl Rule {
    fn apply(self, evidence: &Evidence) -> Vec<Held<'_>> {
        match self {
            Whole(check) => check(evidence)
                .into_iter()
                .map(|finding| Held {
                    finding,
                    machine: None,
                })
                .collect(),
            Own(check) | Shared(check) => {
                let held = evidence.machines.iter().filter_map(|machine| {
                    let mut finding = check(evidence, machine)?;
                    finding.message = format!("{} {}", machine.name, finding.message);
                    finding.machines = vec![machine.name.clone()];
                    finding.stage = machine.stage();
                    Some(Held {
                        finding,
                        machine: Some(machine),
                    })
                });
                held.collect()
            }
        }
    }
}

impl Held<'_> {
    /// Whether a finding from a later rule may be only a consequence of this one.
    fn explains(&self, later: &Self, shared: bool) -> bool {
        let link = later.finding.link;
        if self.finding.is_advisory() {
            return false;
        }
        let Some(machine) = self.machine else {
            return shared || (self.finding.link == Link::Cloud && link == Link::Reachability);
        };
        match machine.role {
            _ if later
                .machine
                .is_some_and(|other| other.name == machine.name) =>
            {
                true
            }
            Role::ControlPlane | Role::Bastion => shared,
            Role::Node => shared && link > Link::Nodes,
        }
    }
}

/// The end of a journal, limited to the unit's own errors if there are any.
fn log_tail(journal: &[String]) -> Vec<&str> {
    const SHOWN: usize = 3;
    // klog begins errors with E and fatal ones with F, and then the date.
    let is_klog_error = |line: &str| {
        line.strip_prefix(['E', 'F'])
            .is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    let is_complaint = |line: &&str| {
        let lower = line.to_lowercase();
        is_klog_error(line)
            || lower.starts_with("error")
            || ["fatal", "panic"].iter().any(|word| lower.contains(word))
    };
    let lines = journal.iter().map(String::as_str);
    let complaints: Vec<_> = lines.clone().filter(is_complaint).collect();
    let (mut lines, shown) = match complaints.is_empty() {
        true => (lines.collect(), 2 * SHOWN),
        false => (complaints, SHOWN),
    };
    lines.dedup();
    lines.split_off(lines.len().saturating_sub(shown))
}

#[cfg(test)]
mod tests {
    use super::fixture::*;
    use crate::{Diagnosis, SshFailureKind};

    #[test]
    fn a_healthy_cluster_yields_no_finding() {
        assert_eq!(causes(&healthy()), [""; 0]);
    }

    #[test]
    fn machines_with_one_cause_share_one_finding_and_another_cause_is_not_hidden() {
        let mut cluster = healthy();
        cluster.crash(WORKER, "kubelet");
        cluster.crash(WORKER + 1, "kubelet");
        cluster.crash(0, "containerd");
        let findings = Diagnosis::of(super::judge(&cluster)).findings;
        let machines: Vec<_> = findings
            .iter()
            .map(|finding| finding.machines.join(" "))
            .collect();
        assert_eq!(machines, ["m0", "m3 m4"]);
    }

    #[test]
    fn the_first_broken_link_is_reported_and_its_consequences_are_not() {
        let mut cluster = healthy();
        cluster.kill_api();
        cluster.crash(0, "etcd-main");
        cluster.crash(0, "kube-apiserver");
        cluster
            .seen(0)
            .folders
            .values_mut()
            .for_each(|room| room.bytes = 0);
        assert_eq!(causes(&cluster), ["disk-full"]);
    }

    #[test]
    fn what_breaks_nothing_hides_nothing_and_comes_last() {
        let mut cluster = healthy();
        cluster.shut_out(0, SshFailureKind::Silence);
        cluster.machines[WORKER].node = None;
        assert_eq!(causes(&cluster), ["node-not-registered", "ssh-timeout"]);
    }

    #[test]
    fn a_bastion_that_is_still_being_set_up_explains_why_others_have_no_way_out() {
        let mut cluster = healthy();
        cluster.machines[0].role = kedger_spec::Role::Bastion;
        cluster.report(0, "packages", "running", "", "");
        cluster.report(
            WORKER,
            "download",
            "running",
            "trying again",
            "curl: (6) Could not resolve host",
        );
        assert_eq!(verdict(&cluster), ("setup-unfinished", None));
    }
}
