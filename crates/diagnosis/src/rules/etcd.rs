//! etcd: its volumes, its peers and its quorum.

use kedger_distro::inspection::{Member, Part};

use super::{Evidence, Finding, Link, MachineFacts, log_tail};

/// The mean fsync time, in seconds, at which leader elections begin to fail. etcd recommends 0.01.
const SLOW_SYNC: f64 = 0.25;
const ENOUGH_SYNCS: f64 = 10.0;
const RESTORE: &str = "`kedger restore cluster` brings back a backup";

/// The help for a member that may have lost its data.
pub(super) fn repair() -> String {
    format!(
        "`kedger update cluster --yes` has a member without data join the others; if they have no quorum, {RESTORE}"
    )
}

pub(super) fn its_volumes_are_mounted(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let mut volumes = machine.units().filter(|(_, part, _)| *part == Part::Volume);
    volumes.find_map(|(name, _, unit)| {
        let finding = match unit.state.as_str() {
            // A unit that is formatting its volume logs nothing.
            "activating" if unit.journal.last().is_some_and(|line| line.ends_with("is not attached")) => {
                Finding::new(Link::Etcd, "etcd-volume-missing", "does not see a volume of etcd")
                    .help("`kedger update cluster --yes` attaches it; if the cloud says that it is attached, detach it there first")
            }
            "failed" => Finding::new(Link::Etcd, "etcd-volume-failed", "cannot mount a volume of etcd")
                .help(format!("`kedger logs {} {name}` tells more; kedger formats no volume that holds anything", machine.name)),
            _ => return None,
        };
        Some(finding.showing(log_tail(&unit.journal)).lasting(20))
    })
}

pub(super) fn its_members_are_admitted(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let report = machine.unfinished()?;
    let name = report
        .message
        .strip_prefix("waiting for its admission to ")?;
    let message = format!("is no voting member of {name} yet");
    Some(Finding::new(Link::Etcd, "etcd-not-admitted", message).help(repair()))
}

/// A machine tests the connections to its peers only while its member has no leader.
pub(super) fn it_reaches_its_peers(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let ports: Vec<_> = machine
        .unit_layout
        .etcd
        .iter()
        .map(|member| member.peer_port)
        .collect();
    let blocked = machine
        .seen()?
        .port_checks
        .iter()
        .filter_map(|(to, outcome)| {
            let why = outcome
                .as_ref()
                .err()
                .filter(|_| ports.contains(&to.port()))?;
            let peer = evidence
                .machines
                .iter()
                .find(|peer| peer.address().is_some_and(|address| address == to.ip()))?;
            let listens = peer.seen()?.listening.contains(&to.port());
            listens.then(|| {
                format!(
                    "{} listens at {to}, and from {}: {why}",
                    peer.name, machine.name
                )
            })
        });
    let lines: Vec<_> = blocked.collect();
    (!lines.is_empty()).then(|| {
        Finding::new(Link::Etcd, "etcd-peers-blocked", "cannot reach the other members of etcd")
            .showing(lines)
            .help("a firewall or a security group, in the cloud or on the machines, must let control planes reach each other on those ports")
            .lasting(12)
    })
}

pub(super) fn its_disk_keeps_up(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let mean = |member: &Member| member.sync_seconds / member.syncs;
    let mut members = machine.seen()?.etcd.iter();
    let (name, member) =
        members.find(|(_, member)| member.syncs >= ENOUGH_SYNCS && mean(member) >= SLOW_SYNC)?;
    let finding = Finding::new(
        Link::Etcd,
        "slow-disk",
        "has a disk that is too slow for etcd",
    )
    .showing([format!(
        "{name} takes {:.0} ms to sync its log, on average; it needs about 10",
        mean(member) * 1000.0
    )])
    .help("use a faster volume type for spec.etcdClusters");
    Some(finding.advisory_if(member.has_leader && machine.finds_api_ready()))
}

pub(super) fn its_members_have_a_leader(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let (name, _) = machine
        .seen()?
        .etcd
        .iter()
        .find(|(_, member)| !member.has_leader)?;
    let finding = Finding::new(
        Link::Etcd,
        "etcd-no-quorum",
        format!("has no leader in {name}"),
    )
    .showing([format!("{name} says etcd_server_has_leader 0")])
    .help(format!(
        "most of its members must run and agree; `kedger logs {} {name}` tells more. If most have lost their data, {RESTORE}",
        machine.name
    ));
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::super::fixture::*;
    use super::*;

    fn leaderless() -> Evidence {
        let mut cluster = healthy();
        cluster.kill_api();
        for index in 0..WORKER {
            cluster
                .seen(index)
                .etcd
                .values_mut()
                .for_each(|member| member.has_leader = false);
        }
        cluster
    }

    #[test]
    fn a_volume_that_is_absent_is_told_from_one_that_is_being_formatted_or_is_broken() {
        let mut cluster = healthy();
        cluster.unit(0, "etcd-main-volume").state = "activating".into();
        assert_eq!(causes(&cluster), [""; 0]);
        cluster.unit(0, "etcd-main-volume").journal = vec!["/dev/sdb is not attached".into()];
        assert_eq!(verdict(&cluster), ("etcd-volume-missing", Some(20)));
        cluster.unit(0, "etcd-main-volume").state = "failed".into();
        assert_eq!(verdict(&cluster), ("etcd-volume-failed", Some(20)));
    }

    #[test]
    fn a_peer_is_blocked_only_if_it_listens() {
        let mut cluster = leaderless();
        cluster
            .seen(0)
            .port_checks
            .insert((address(1), 2380).into(), Err("no answer".into()));
        assert_eq!(verdict(&cluster), ("etcd-peers-blocked", Some(12)));
        cluster.seen(1).listening.clear();
        assert_eq!(only(&cluster).cause, "etcd-no-quorum");
    }

    #[test]
    fn a_slow_disk_explains_a_lost_quorum() {
        let mut cluster = leaderless();
        cluster
            .seen(0)
            .etcd
            .values_mut()
            .for_each(|member: &mut Member| member.sync_seconds = 900.0);
        let finding = only(&cluster);
        assert!(finding.cause == "slow-disk" && finding.evidence.contains("900 ms"));
    }

    #[test]
    fn a_member_without_data_is_pointed_at_an_update_and_a_restore() {
        let mut cluster = leaderless();
        cluster.report(
            0,
            "etcd",
            "running",
            "waiting for its admission to etcd-main",
            "",
        );
        assert_eq!(verdict(&cluster), ("etcd-not-admitted", None));
        assert!(only(&cluster).help.contains("kedger restore cluster"));
    }

    #[test]
    fn an_election_is_only_slow() {
        assert_eq!(verdict(&leaderless()), ("etcd-no-quorum", None));
    }
}
