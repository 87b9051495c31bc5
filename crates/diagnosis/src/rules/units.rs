//! The distribution's systemd units.

use std::time::Duration;

use kedger_distro::inspection::{Part, UnitState};

use super::{Evidence, Finding, Link, MachineFacts, log_tail};

/// Longer than a unit takes to settle, so that a unit which has recovered does not end a wait.
const PATIENCE: u64 = 15;
const RECENT: Duration = Duration::from_secs(3600);
const MORE_MEMORY: &str =
    "give its instance group a machine type with more memory, or run less on it";

pub(super) fn its_units_stay_up(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let mut units = machine
        .units()
        .filter(|(_, part, _)| has_what_it_needs(evidence, machine, *part));
    units.find_map(|(name, part, unit)| {
        let logs = format!("`kedger logs {} {name}` tells more", machine.name);
        let mut finding =
            if unit.is_crashing() && (was_killed_for_memory(unit) || keeps_being_killed(unit)) {
                Finding::new(
                    Link::Machine,
                    "out-of-memory",
                    format!("has too little memory for {name}"),
                )
                .help(MORE_MEMORY)
            } else if unit.is_crashing() {
                Finding::new(
                    Link::Units,
                    crate::UNIT_CRASHING,
                    format!("cannot keep {name} running"),
                )
                .help(logs)
            } else if unit.is_stopped() && machine.is_complete() {
                let help = "`kedger update cluster --yes` starts it";
                Finding::new(Link::Units, "unit-stopped", format!("does not run {name}")).help(help)
            } else {
                return None;
            };
        if part == Part::Etcd && finding.link == Link::Units {
            finding.help = format!("{}. {}", finding.help, super::etcd::repair());
        }
        let state = format!(
            "{name} is {} ({}) after {} restarts",
            unit.state, unit.detail, unit.restarts
        );
        Some(
            finding
                .about(name)
                .showing([state])
                .showing(log_tail(last_run(&unit.journal)))
                .lasting(PATIENCE),
        )
    })
}

pub(super) fn what_its_units_start_stays_up(
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    // These programs stop with their unit, and take a while to start after it.
    let (.., unit) = machine.units().find(|(_, part, _)| part.is(Part::Agent))?;
    if !matches!(unit.state.as_str(), "active" | "activating") || unit.age.as_secs() < PATIENCE {
        return None;
    }
    machine.unit_layout.programs.iter().find_map(|program| {
        let (name, state) = machine.seen()?.programs.get_key_value(program.name)?;
        (state.is_crashing && has_what_it_needs(evidence, machine, program.part)).then(|| {
            Finding::new(
                Link::Units,
                crate::UNIT_CRASHING,
                format!("cannot keep {name} running"),
            )
            .about(name)
            .showing(log_tail(&state.log))
            .help(format!("`kedger logs {} {name}` tells more", machine.name))
            .lasting(PATIENCE)
        })
    })
}

pub(super) fn no_unit_was_killed_for_memory(
    _: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let (name, _, unit) = machine
        .units()
        .find(|(_, _, unit)| unit.age < RECENT && was_killed_for_memory(unit))?;
    let finding = Finding::new(
        Link::Machine,
        "out-of-memory",
        format!("has lately had too little memory for {name}"),
    );
    let state = format!(
        "{name} was killed for memory, and has run for {}s since",
        unit.age.as_secs()
    );
    Some(
        finding
            .about(name)
            .showing([state])
            .help(MORE_MEMORY)
            .advisory(),
    )
}

/// Whether a unit's dependencies work. If they do not, its failure is only a consequence.
fn has_what_it_needs(evidence: &Evidence, machine: &MachineFacts, part: Part) -> bool {
    let members = || {
        machine
            .seen()
            .into_iter()
            .flat_map(|seen| seen.etcd.values())
    };
    match part {
        Part::Host | Part::Volume | Part::Etcd | Part::Server => true,
        Part::Agent => machine.credential_expired(evidence.now).is_none(),
        Part::Api => {
            members().filter(|member| member.has_leader).count() == machine.unit_layout.etcd.len()
        }
        Part::Client => {
            machine.finds_api_ready() && machine.credential_expired(evidence.now).is_none()
        }
    }
}

/// The lines just before a unit last exited. Older errors did not cause that exit.
fn last_run(journal: &[String]) -> &[String] {
    const LINES: usize = 12;
    let end = journal
        .iter()
        .rposition(|line| line.contains("Failed with result"));
    let end = end.map_or(journal.len(), |end| end + 1);
    &journal[end.saturating_sub(LINES)..end]
}

/// Under cgroup v1, systemd does not learn who sent SIGKILL. If it happens repeatedly, and not
/// because of systemd's own timeouts, it is the kernel's OOM killer.
fn keeps_being_killed(unit: &UnitState) -> bool {
    let count = |words| {
        unit.journal
            .iter()
            .filter(|line| line.contains(words))
            .count()
    };
    unit.restarts >= 2 && count("status=9/KILL") > count("with result 'timeout'")
}

fn was_killed_for_memory(unit: &UnitState) -> bool {
    let last_end = unit
        .journal
        .iter()
        .rfind(|line| line.contains("Failed with result"));
    unit.result == "oom-kill" || last_end.is_some_and(|line| line.contains("'oom-kill'"))
}

#[cfg(test)]
mod tests {
    use kedger_distro::inspection::{Program, ProgramState};

    use super::super::fixture::*;
    use super::*;

    #[test]
    fn a_unit_that_keeps_stopping_is_named_with_its_last_words_even_while_it_runs() {
        let mut cluster = healthy();
        let unit = cluster.unit(WORKER, "kubelet");
        unit.journal = ["E1225 bad flag", "I1225 bye", "Started kubelet."]
            .map(String::from)
            .into();
        unit.restarts = 5;
        assert_eq!(causes(&cluster), [""; 0], "it has recovered");
        cluster.unit(WORKER, "kubelet").age = Duration::from_secs(1);
        let finding = only(&cluster);
        assert_eq!(finding.message, "m3 cannot keep kubelet running");
        assert!(finding.evidence.ends_with("\nE1225 bad flag"));
    }

    #[test]
    fn a_program_that_a_unit_starts_is_named_with_the_end_of_its_own_log() {
        let mut cluster = healthy();
        cluster.machines[0].unit_layout.programs.push(Program {
            name: "scheduler",
            part: Part::Client,
            logs: String::new(),
            manifest: None,
        });
        let log = vec!["Usage:".to_owned(), "Error: unknown flag: --x".to_owned()];
        for (is_crashing, found) in [(false, 0), (true, 1)] {
            let state = ProgramState {
                is_crashing,
                log: log.clone(),
            };
            cluster.seen(0).programs.insert("scheduler".into(), state);
            assert_eq!(causes(&cluster).len(), found);
        }
        let finding = only(&cluster);
        assert_eq!(finding.message, "m0 cannot keep scheduler running");
        assert_eq!(finding.evidence, log[1]);
        cluster.unit(0, "kubelet").state = "inactive".into();
        assert_eq!(only(&cluster).cause, "unit-stopped");
    }

    #[test]
    fn a_stopped_unit_is_a_fault_unless_it_is_about_to_start() {
        let mut cluster = healthy();
        cluster.unit(0, "kube-scheduler").state = "inactive".into();
        assert_eq!(verdict(&cluster), ("unit-stopped", Some(PATIENCE)));
        cluster.unit(0, "kube-scheduler").has_job = true;
        assert_eq!(causes(&cluster), [""; 0]);
    }

    #[test]
    fn an_api_server_is_not_blamed_for_crashing_without_etcd() {
        let mut cluster = healthy();
        cluster.crash(0, "kube-apiserver");
        assert_eq!(only(&cluster).cause, "unit-crashing");
        cluster
            .seen(0)
            .etcd
            .values_mut()
            .for_each(|member| member.has_leader = false);
        assert_eq!(only(&cluster).cause, "etcd-no-quorum");
    }

    #[test]
    fn a_kill_for_memory_is_named_and_ends_a_wait_only_while_it_repeats() {
        let mut cluster = healthy();
        cluster.unit(0, "kube-apiserver").journal =
            vec!["x.service: Failed with result 'oom-kill'.".into()];
        assert_eq!(verdict(&cluster), ("out-of-memory", None));
        cluster.crash(0, "kube-apiserver");
        assert_eq!(verdict(&cluster), ("out-of-memory", Some(PATIENCE)));
    }

    #[test]
    fn repeated_kills_mean_memory_even_where_systemd_does_not_say_so() {
        for (result, cause) in [("signal", "out-of-memory"), ("timeout", "unit-crashing")] {
            let mut cluster = healthy();
            cluster.crash(0, "kube-apiserver");
            let unit = cluster.unit(0, "kube-apiserver");
            unit.restarts = 2;
            unit.journal = vec![
                "x.service: Main process exited, code=killed, status=9/KILL".into(),
                format!("x.service: Failed with result '{result}'."),
            ];
            assert_eq!(verdict(&cluster), (cause, Some(PATIENCE)));
        }
    }
}
