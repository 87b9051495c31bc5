//! What every program on a machine depends on.

use jiff::SignedDuration;
use kedger_distro::inspection::FreeSpace;
use kedger_node::setup::{StageFailure, stage};

use super::{Evidence, Finding, Link, MachineFacts};

/// The space that etcd preallocates for its next WAL file.
const LEAST_BYTES: u64 = 64 << 20;
const LEAST_INODES: u64 = 100;
const NOTABLE_SKEW: SignedDuration = SignedDuration::from_secs(30);
/// Certificates are backdated by an hour.
const FATAL_SKEW: SignedDuration = SignedDuration::from_mins(55);
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// By then the network stage has tried three times to configure the interface itself.
const ADDRESS_PATIENCE: SignedDuration = SignedDuration::from_secs(90);

pub(super) fn its_disks_have_room(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let is_full = |room: &FreeSpace| {
        room.bytes < LEAST_BYTES || room.inodes.is_some_and(|left| left < LEAST_INODES)
    };
    let full = machine
        .seen()?
        .folders
        .iter()
        .filter(|(_, room)| is_full(room));
    let mut lines: Vec<_> = full
        .map(|(path, room)| match room.bytes < LEAST_BYTES {
            true => format!("{path} has {} MiB left", room.bytes >> 20),
            false => format!("{path} has no inodes left"),
        })
        .collect();
    // A download that did not fit may have been cleared away since.
    let report = machine
        .unfinished()
        .filter(|report| report.trouble() == Some(StageFailure::NoRoom));
    lines.extend(report.map(|report| format!("{}: {}", report.message, report.evidence)));
    (!lines.is_empty()).then(|| {
        Finding::new(Link::Machine, "disk-full", "has run out of disk space")
            .showing(lines)
            .help("free some, or give it a larger disk; then run `kedger update cluster --yes`")
            .lasting(10)
    })
}

pub(super) fn its_clock_is_right(evidence: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let seen = machine
        .seen()
        .filter(|seen| seen.skew.abs() > NOTABLE_SKEW)?;
    let side = if seen.skew.is_negative() {
        "behind"
    } else {
        "ahead of"
    };
    let amount = SignedDuration::from_secs(seen.skew.abs().as_secs());
    let finding = Finding::new(Link::Clock, "clock-skew", format!("has a clock that is {amount:#} {side} this computer's"))
        .showing([format!("it says {}, and this computer {:.0}", seen.time, evidence.now)])
        .help("certificates are judged by the clock: let the machine reach a time server, or set this computer's if all machines agree");
    Some(
        finding
            .lasting(20)
            .advisory_if(amount < FATAL_SKEW || evidence.is_confirmed_working(machine)),
    )
}

pub(super) fn its_certificates_are_valid(
    evidence: &Evidence,
    machine: &MachineFacts,
) -> Option<Finding> {
    let certificates = machine.seen()?.certificates.iter();
    let own =
        certificates.filter(|(path, _)| Some(path.as_str()) != machine.unit_layout.credential);
    let ending = |by| own.clone().filter(move |(_, expiry)| **expiry < by);
    let lines = |by| ending(by).map(|(path, expiry)| format!("{path} is valid until {expiry}"));
    let help = "`kedger update cluster --yes` renews them; a CA needs `kedger create keypair`";
    let soon = evidence.now.checked_add(EXPIRY_NOTICE).ok()?;
    if ending(evidence.now).next().is_some() {
        let finding = Finding::new(
            Link::Certificates,
            "certificate-expired",
            "has a certificate that has expired",
        );
        return Some(
            finding
                .showing(lines(evidence.now))
                .help(help)
                .lasting(5)
                .repairable_if(true),
        );
    }
    ending(soon).next()?;
    let finding = Finding::new(
        Link::Certificates,
        "certificate-expiring",
        "has a certificate that expires within 30 days",
    );
    Some(finding.showing(lines(soon)).help(help).advisory())
}

pub(super) fn it_has_its_private_address(_: &Evidence, machine: &MachineFacts) -> Option<Finding> {
    let (address, interfaces) = (machine.address()?, &machine.seen()?.addresses);
    let has_it = |line: &String| line.contains(&format!(" {address}/")) && !line.contains("DOWN ");
    if interfaces.is_empty() || interfaces.iter().any(has_it) {
        return None;
    }
    let finding = Finding::new(Link::Machine, "private-address-missing", "has no working interface on the cluster's network")
        .showing([format!("the cloud has attached it as {address}, and it has:")])
        .showing(interfaces)
        .help("its interface is down or got no address by DHCP; reboot the machine, or delete it to have it recreated");
    let (report, age) = machine.latest_report()?;
    Some(match report.stage.as_str() {
        stage::START | stage::IMAGE => finding,
        stage::NETWORK => finding.lasting_if(age > ADDRESS_PATIENCE, 3),
        // Every boot waits for the address as that stage does.
        _ => finding.lasting(ADDRESS_PATIENCE.unsigned_abs().as_secs()),
    })
}

#[cfg(test)]
mod tests {
    use super::super::fixture::*;
    use super::*;

    #[test]
    fn a_disk_is_full_when_it_has_no_bytes_or_no_inodes_left() {
        for (bytes, inodes) in [(1 << 20, None), (1 << 40, Some(0))] {
            let mut cluster = healthy();
            cluster
                .seen(WORKER)
                .folders
                .insert("/var".into(), FreeSpace { bytes, inodes });
            assert_eq!(verdict(&cluster), ("disk-full", Some(10)));
        }
    }

    #[test]
    fn a_wrong_clock_ends_a_wait_only_if_certificates_cannot_bear_it() {
        let mut cluster = healthy();
        cluster.seen(WORKER).skew = SignedDuration::from_mins(-5);
        assert!(only(&cluster).is_advisory() && only(&cluster).message.contains("5m behind"));
        cluster.seen(WORKER).skew = SignedDuration::from_hours(-3);
        cluster.machines[WORKER].node = None;
        assert_eq!(verdict(&cluster), ("clock-skew", Some(20)));
    }

    #[test]
    fn a_certificate_is_named_a_month_before_it_expires_and_explains_a_dead_api_after() {
        let mut cluster = healthy();
        let day = SignedDuration::from_hours(24);
        cluster
            .seen(0)
            .certificates
            .insert("/api.pem".into(), NOW + day);
        assert_eq!(verdict(&cluster), ("certificate-expiring", None));
        cluster
            .seen(0)
            .certificates
            .insert("/api.pem".into(), NOW - day);
        cluster.kill_api();
        assert_eq!(verdict(&cluster), ("certificate-expired", Some(5)));
    }

    #[test]
    fn a_private_interface_may_come_late_but_not_stay_down() {
        let mut cluster = healthy();
        cluster.seen(WORKER).addresses = vec![format!("eth1 DOWN {}/32", address(WORKER))];
        cluster.report(WORKER, "network", "running", "waiting for an address", "");
        assert_eq!(verdict(&cluster), ("private-address-missing", None));
        cluster.seen(WORKER).time += SignedDuration::from_secs(80);
        assert_eq!(verdict(&cluster), ("private-address-missing", None));
        cluster.seen(WORKER).time += SignedDuration::from_secs(15);
        assert_eq!(verdict(&cluster), ("private-address-missing", Some(3)));
    }
}
