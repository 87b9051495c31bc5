//! cloud-init, and the stages of the set-up.

use kedger_distro::inspection::{CLOUD_INIT_UNITS, UnitState};
use kedger_node::setup::{Report, StageFailure, State, UNIT, stage};

use super::{Evidence, Finding, Link, MachineFacts, log_tail};
use crate::IMAGE_PULL_FAILED;

const AGAIN: &str = "`kedger update cluster --yes` starts its set-up again";

fn logs(machine: &MachineFacts, unit: &str) -> String {
    format!("`kedger logs {} {unit}`", machine.name)
}

pub(super) fn cloud_init_has_started_it(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let seen = machine
        .seen()
        .filter(|seen| seen.reports.is_empty() && !machine.set_up)?;
    let failed = CLOUD_INIT_UNITS
        .iter()
        .filter_map(|name| seen.units.get(*name))
        .find(|unit| unit.state == "failed");
    let help = format!(
        "read /var/log/cloud-init-output.log with `kedger ssh {}`",
        machine.name
    );
    // cloud-init's last stage starts the set-up, even if earlier stages failed.
    let last = CLOUD_INIT_UNITS
        .last()
        .and_then(|name| seen.units.get(*name));
    if seen.cloud_init.is_none() && last.is_none_or(|unit| unit.state != "failed") {
        let finding = Finding::new(
            Link::CloudInit,
            "cloud-init-unfinished",
            "is still waiting for cloud-init to start its set-up",
        );
        return Some(
            finding
                .showing(["cloud-init has left no result yet"])
                .showing(failed.iter().flat_map(|unit| log_tail(&unit.journal)))
                .help(help),
        );
    }
    let finding = Finding::new(
        Link::CloudInit,
        "cloud-init-failed",
        "did not join: cloud-init did not start its set-up",
    )
    .showing(seen.cloud_init.iter().flatten())
    .showing(failed.iter().flat_map(|unit| log_tail(&unit.journal)));
    Some(finding.help(help).lasting(10))
}

pub(super) fn it_gets_its_downloads_and_packages(
    _: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let report = machine.unfinished()?;
    // A set-up that was killed between two attempts is not going to retry.
    if report.state != State::Failed && stopped_set_up(machine).is_some() {
        return None;
    }
    let (trouble, downloads) = (report.trouble()?, report.stage == stage::DOWNLOAD);
    let mirror = "set spec.assets.fileRepository to a mirror that `kedger mirror` has filled";
    let (cause, words, help) = match trouble {
        StageFailure::Refused => ("download-refused", None, mirror),
        StageFailure::Corrupt => ("download-corrupt", None, mirror),
        StageFailure::Untrusted => ("download-untrusted", None, mirror),
        StageFailure::NoImage => (IMAGE_PULL_FAILED, None, super::pods::PULL_HELP),
        StageFailure::NoDns => (
            "no-dns",
            Some("it cannot resolve names"),
            "its subnet or its image must give it a resolver that it can reach",
        ),
        StageFailure::NoWayOut => (
            "no-way-out",
            Some("it cannot connect to the host of its downloads"),
            "it needs a route out, through a public address or a gateway, and that host must be up",
        ),
        StageFailure::Locked => (
            "package-lock",
            Some("another program holds the lock on its packages"),
            "an image's first update ends by itself; the set-up waits ten minutes for it",
        ),
        _ if downloads => (
            "download-failed",
            Some("it cannot download Kubernetes"),
            mirror,
        ),
        _ => (
            "packages-failed",
            Some("it cannot install the packages that its image lacks"),
            "use an image that has them, or fix its package sources",
        ),
    };
    let failed = report.state == State::Failed;
    let words = words.filter(|_| !failed).unwrap_or(&report.message);
    let cut_off = matches!(trouble, StageFailure::NoDns | StageFailure::NoWayOut);
    let finding = Finding::new(Link::Setup, cause, format!("did not join: {words}"))
        .showing([&report.evidence])
        .showing(machine.asking_address())
        .showing(machine.seen()?.egress_config.iter().filter(|_| cut_off))
        .help(match downloads {
            true => format!("{help}; `kedger update cluster --yes` brings the files over SSH if this computer can get them"),
            false => help.to_owned(),
        });
    let finding = match failed {
        true => finding.lasting(5),
        // The report of a failed attempt stays while the next one succeeds.
        false => finding.lasting_if(cut_off, 20).occurring(report.time),
    };
    Some(finding.repairable_if(downloads || trouble == StageFailure::NoImage))
}

pub(super) fn no_stage_has_failed(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let report = machine.unfinished()?;
    if report.state == State::Failed {
        let unfit = [stage::START, stage::IMAGE].contains(&report.stage.as_str());
        let help = match report.help.as_str() {
            "" => format!("{} tells more, and {AGAIN}", logs(machine, UNIT)),
            help => help.to_owned(),
        };
        let cause = if unfit {
            "image-unfit"
        } else {
            crate::SETUP_FAILED
        };
        let finding = Finding::new(
            Link::Setup,
            cause,
            format!("did not join: {}", report.message),
        );
        return Some(
            finding
                .about(&report.message)
                .showing([&report.evidence])
                .help(help)
                .lasting(10),
        );
    }
    let stopped = stopped_set_up(machine)?;
    let finding = Finding::new(
        Link::Setup,
        crate::SETUP_FAILED,
        "did not join: its set-up has stopped without saying why",
    );
    Some(
        finding
            .showing(log_tail(&stopped.journal))
            .help(AGAIN)
            .lasting(20),
    )
}

fn stopped_set_up(machine: &MachineFacts) -> Option<&UnitState> {
    let unit = machine.seen()?.units.get(UNIT);
    unit.filter(|unit| ["failed", "inactive"].contains(&unit.state.as_str()) && !unit.has_job)
}

/// Checks the stages that do not depend on other machines.
pub(super) fn it_has_done_its_own_part(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let report = machine.unfinished()?;
    if report.stage == stage::SECRETS {
        let finding = Finding::new(
            Link::Setup,
            "secrets-missing",
            "waits for its certificates and keys",
        );
        return Some(
            finding
                .showing(time_in_stage(machine))
                .help("`kedger update cluster --yes` brings them over SSH"),
        );
    }
    // A stage that waits for other machines reports a message.
    report
        .message
        .is_empty()
        .then(|| unfinished(machine, report))
}

pub(super) fn its_last_stages_have_ended(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    Some(unfinished(machine, machine.unfinished()?))
}

fn unfinished(machine: &MachineFacts, report: &Report) -> Finding {
    Finding::new(Link::Setup, "setup-unfinished", "is still being set up")
        .showing(time_in_stage(machine))
        .showing([&report.message, &report.evidence])
        .help(format!(
            "give it time; {} follows it",
            logs(machine, "kedger-setup --follow")
        ))
}

fn time_in_stage(machine: &MachineFacts) -> Option<String> {
    Some(format!(
        "in this stage for {}s",
        machine.latest_report()?.1.as_secs()
    ))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::*;
    use super::*;

    fn reporting(stage: &str, state: &str, message: &str, evidence: &str) -> Evidence {
        let mut cluster = healthy();
        cluster.report(WORKER, stage, state, message, evidence);
        (
            cluster.machines[WORKER].set_up,
            cluster.machines[WORKER].node,
        ) = (false, None);
        cluster
    }

    #[test]
    fn cloud_init_is_slow_until_it_has_ended_without_starting_the_set_up() {
        let mut cluster = reporting("start", "running", "", "");
        (
            cluster.seen(WORKER).reports,
            cluster.seen(WORKER).cloud_init,
        ) = (Vec::new(), None);
        assert_eq!(verdict(&cluster), ("cloud-init-unfinished", None));
        cluster.unit(WORKER, "cloud-config").state = "failed".into();
        assert_eq!(verdict(&cluster), ("cloud-init-unfinished", None));
        cluster.seen(WORKER).cloud_init = Some(vec!["write_files failed".into()]);
        assert_eq!(verdict(&cluster), ("cloud-init-failed", Some(10)));
    }

    #[test]
    fn a_refused_download_is_named_with_its_stage_host_status_and_address() {
        let mut cluster = reporting(
            "download",
            "failed",
            "its download of kubelet was refused",
            "GET https://dl.k8s.io/kubelet -> 403",
        );
        let instance = cluster.machines[WORKER].instance.as_mut().unwrap();
        instance.machine.as_mut().unwrap().public = Some([203, 0, 113, 9].into());
        let finding = only(&cluster);
        assert!(finding.cause == "download-refused" && finding.repairable);
        assert_eq!(
            finding.message,
            "m3 did not join: its download of kubelet was refused"
        );
        assert_eq!(finding.stage.unwrap(), "download (4 of 6)");
        assert_eq!(
            finding.evidence,
            "GET https://dl.k8s.io/kubelet -> 403\nit asked as 203.0.113.9"
        );
    }

    #[test]
    fn names_routes_and_locks_are_told_apart_and_only_the_hopeless_ends_a_wait() {
        for (stage, evidence, expected) in [
            (
                "download",
                "curl: (6) Could not resolve host: x",
                ("no-dns", Some(20)),
            ),
            (
                "download",
                "curl: (28) Resolving timed out after 10000 milliseconds",
                ("no-dns", Some(20)),
            ),
            (
                "download",
                "curl: (28) Connection timed out after 10001 milliseconds",
                ("no-way-out", Some(20)),
            ),
            (
                "download",
                "curl: (22) The requested URL returned error: 503",
                ("download-failed", None),
            ),
            (
                "packages",
                "E: Could not get lock /var/lib/apt/lists/lock",
                ("package-lock", None),
            ),
        ] {
            assert_eq!(
                verdict(&reporting(stage, "running", "trying again", evidence)),
                expected
            );
        }
    }

    #[test]
    fn a_set_up_that_failed_or_was_killed_ends_a_wait() {
        assert_eq!(
            verdict(&reporting("image", "failed", "too old", "")),
            ("image-unfit", Some(10))
        );
        assert_eq!(
            verdict(&reporting("runtime", "failed", "a command failed", "")),
            ("setup-failed", Some(10))
        );
        let between_tries = reporting("download", "running", "trying again", "curl: (22) 503");
        for mut cluster in [reporting("runtime", "running", "", ""), between_tries] {
            cluster.unit(WORKER, UNIT).state = "failed".into();
            assert_eq!(verdict(&cluster), ("setup-failed", Some(20)));
        }
    }

    #[test]
    fn a_control_plane_that_is_slow_explains_why_the_others_wait() {
        for (stage, cause) in [
            ("download", "setup-unfinished"),
            ("secrets", "secrets-missing"),
        ] {
            let mut cluster = reporting("join", "running", "waiting for the API", "");
            cluster.kill_api();
            cluster.report(1, stage, "running", "", "");
            assert_eq!(
                (verdict(&cluster), only(&cluster).machines),
                ((cause, None), vec!["m1".to_owned()])
            );
        }
    }

    #[test]
    fn a_last_stage_that_nothing_holds_up_is_only_slow() {
        let cluster = reporting("join", "running", "waiting for the kubelet", "");
        assert_eq!(verdict(&cluster), ("setup-unfinished", None));
    }
}
