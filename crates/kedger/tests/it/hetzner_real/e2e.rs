//! The script for people who have a real account.

use super::Rehearsal;
use crate::operator::{Operator, Ran};
use crate::simulation::Simulation;
use crate::support::workspace;

fn e2e(operator: &Operator, flags: &str, skipped: &str) -> Ran {
    let mut script = operator.command(workspace().join("scripts/e2e"));
    Ran::of(script.args(flags.split(' ')).env("E2E_SKIP", skipped))
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn e2e_passes_and_leaves_nothing() {
    let Some(mut rehearsal) = Rehearsal::serving("1.33.4,1.34.3") else {
        return;
    };
    let flags = "--yes --cloud hetzner --zones fsn1 --networking kubenet";
    let ran = e2e(&rehearsal.operator, flags, "serves_a_claim_and_a_balancer");
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert!(ran.stderr.ends_with("passed, and nothing is left\n"));
    assert_eq!(rehearsal.end(), [""; 0]);
}

#[test]
fn e2e_needs_consent_and_cleans_up_after_a_failure() {
    let mut simulation = Simulation::start("hetzner --machines paper --kubernetes-version 1.33.4");
    let flags = "--cloud hetzner --zones fsn1 --networking cni --timeout 3s";
    let refused = e2e(&simulation.operator, flags, "");
    assert_eq!(refused.status, Some(1));
    assert!(refused.stderr.contains("billed"), "{}", refused.stderr);

    let failed = e2e(&simulation.operator, &format!("--yes {flags}"), "");
    assert_eq!(failed.status, Some(1));
    assert!(failed.stdout.contains("Deleted cluster"), "{failed:?}");
    assert!(!failed.stderr.contains("may be left"), "{failed:?}");
    assert_eq!(simulation.end(), [""; 0]);
}
