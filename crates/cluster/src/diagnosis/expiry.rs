//! Checks when the machines' certificates and the CAs expire.

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kedger_cloud::Blueprint;
use kedger_diagnosis::Link;
use kedger_distro::Shell;
use kedger_distro::inspection::{self, Inspection, UnitLayout};
use kedger_plan::state::ClusterRecord;
use kedger_spec::Role;
use kedger_workloads::health::Symptom;

use crate::access::ssh_pool::BRIEF;
use crate::cluster::Cluster;
use crate::diagnosis::maintenance::Concern;
use crate::store::writer::StateWriter;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// An update renews them a month earlier.
const WARNING_DAYS: i32 = 60;
const FAILURE_DAYS: i32 = 30;
/// Rotating a CA takes three updates and new kubeconfigs for everybody.
const CA_WARNING_DAYS: i32 = 365;

fn is_within(end: Timestamp, days: i32) -> bool {
    end.duration_since(Timestamp::now()) < DAY * days
}

/// Stages the expiry times read from the control planes. One that does not answer keeps its recorded time.
pub(crate) async fn observe(cluster: &Cluster, state: &StateWriter, control_planes: &[Shell]) {
    let unit_layout = UnitLayout {
        certificates: cluster.unit_layout(Role::ControlPlane, None).certificates,
        ..UnitLayout::default()
    };
    let look = async |shell: &Shell| {
        let inspection = inspection::inspect(shell, &unit_layout, &[], &[]).await;
        note(state, shell.machine(), &inspection.ok()?);
        Some(())
    };
    let looks = control_planes
        .iter()
        .map(|shell| tokio::time::timeout(BRIEF, look(shell)));
    join_all(looks).await;
}

/// Stages the earliest expiry time of the certificates that an inspection has read.
pub(crate) fn note(state: &StateWriter, machine: &str, inspection: &Inspection) {
    if let Some(end) = inspection.certificates.values().min() {
        state.stage(|record| record.machine(machine, |it| it.certificates_expire = Some(*end)));
    }
}

/// The certificates and CAs that have expired, or soon will.
pub(crate) fn concerns(
    cluster: &Cluster,
    blueprint: &Blueprint,
    record: &ClusterRecord,
) -> Vec<Concern> {
    let concern = |symptom, end| {
        Concern::new(Link::Certificates, "certificate-expiring", symptom)
            .failing_if(is_within(end, FAILURE_DAYS))
    };
    let when = |end: Timestamp| match end < Timestamp::now() {
        true => format!("expired on {}", end.strftime("%F")),
        false => format!("will expire on {}", end.strftime("%F")),
    };
    let cas = cluster.keys.cas().into_iter();
    let cas = cas.filter_map(|(name, ca)| {
        let end = ca.primary().expires().ok()?;
        let message = format!(
            "{name} {}; `kedger create keypair {name}` begins its rotation",
            when(end)
        );
        is_within(end, CA_WARNING_DAYS)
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
    cas.chain(machines).collect()
}
