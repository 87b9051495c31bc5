//! When machines' certificates and the authorities end, and what follows from that.

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kedger_cloud::Blueprint;
use kedger_distro::Shell;
use kedger_distro::inspection::{self, Anatomy};
use kedger_spec::Role;

use crate::cluster::Cluster;
use crate::diagnosis::Link;
use crate::fleet::BRIEF;
use crate::health::Symptom;
use crate::ledger::Ledger;
use crate::maintenance::Concern;
use crate::record::Record;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// An update renews from this many days ahead, so whoever updates monthly never sees the warning.
const RENEWAL_DAYS: i32 = 90;
const WARNING_DAYS: i32 = 60;
const FAILURE_DAYS: i32 = 30;
/// Rotating an authority takes three updates and new kubeconfigs for everybody.
const AUTHORITY_WARNING_DAYS: i32 = 365;

/// Whether certificates that end at `has` should give way to ones that end at `would_have`. Near
/// the end of their authority, new ones would last no longer.
pub(crate) fn needs_renewal(has: Option<Timestamp>, would_have: Option<Timestamp>) -> bool {
    has.zip(would_have).is_some_and(|(has, would_have)| {
        is_within(has, RENEWAL_DAYS) && would_have.duration_since(has) > DAY
    })
}

fn is_within(end: Timestamp, days: i32) -> bool {
    end.duration_since(Timestamp::now()) < DAY * days
}

/// Stages what the control planes themselves say. For one that does not answer, the record stands.
pub(crate) async fn observe(cluster: &Cluster, ledger: &Ledger, control_planes: &[Shell]) {
    let anatomy = Anatomy {
        certificates: cluster.anatomy(Role::ControlPlane, None).certificates,
        ..Anatomy::default()
    };
    let look = async |shell: &Shell| {
        let inspection = inspection::inspect(shell, &anatomy, &[], &[]).await;
        let end = inspection.ok()?.certificates.into_values().min()?;
        ledger.stage(|record| {
            record.machine(shell.machine(), |entry| {
                entry.certificates_expire = Some(end)
            })
        });
        Some(())
    };
    let looks = control_planes
        .iter()
        .map(|shell| tokio::time::timeout(BRIEF, look(shell)));
    join_all(looks).await;
}

/// What has ended, or soon will.
pub(crate) fn concerns(cluster: &Cluster, blueprint: &Blueprint, record: &Record) -> Vec<Concern> {
    let concern = |symptom, end| {
        Concern::new(Link::Certificates, "certificate-expiring", symptom)
            .failing_if(is_within(end, FAILURE_DAYS))
    };
    let when = |end: Timestamp| match end < Timestamp::now() {
        true => format!("expired on {}", end.strftime("%F")),
        false => format!("will expire on {}", end.strftime("%F")),
    };
    let authorities = cluster.keys.authorities().into_iter();
    let authorities = authorities.filter_map(|(name, authority)| {
        let end = authority.primary().expires().ok()?;
        let message = format!(
            "{name} {}; `kedger create keypair {name}` begins its rotation",
            when(end)
        );
        is_within(end, AUTHORITY_WARNING_DAYS)
            .then(|| concern(Symptom::new("Keypair", name, message), end))
    });
    let machines = blueprint.nodes().filter_map(|plan| {
        let end = record.machines.get(&plan.name)?.certificates_expire?;
        let predicate = format!(
            "has certificates that {}; `kedger update cluster --yes` renews them",
            when(end)
        );
        is_within(end, WARNING_DAYS)
            .then(|| concern(Symptom::about("Certificate", plan, &predicate), end))
    });
    authorities.chain(machines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_are_renewed_near_their_end_and_only_if_new_ones_would_last_longer() {
        let in_days = |days| Some(Timestamp::now() + DAY * days);
        assert!(needs_renewal(in_days(-3), in_days(365)));
        assert!(needs_renewal(in_days(89), in_days(365)));
        assert!(!needs_renewal(in_days(91), in_days(365)));
        assert!(!needs_renewal(in_days(30), in_days(30)));
        assert!(!needs_renewal(None, in_days(365)));
    }
}
