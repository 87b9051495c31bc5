//! The stand-in for k3s and rke2, by itself: nothing of kedger's set-up takes part.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::needs;

/// Runs a script of `rancher/` in the simulator, with the user's own download cache.
fn passes(machines: &str, python: Option<PathBuf>, script: &str, version: &str) {
    let (Some(()), Some(python)) = (needs::root(), python) else {
        return;
    };
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/rancher");
    let output = Command::new(env!("CARGO_BIN_EXE_kedger-sim"))
        .args(["hetzner", "--machines", machines, "--"])
        .args([python, "-B".into(), scripts.join(script), version.into()])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}

#[test]
fn the_stand_ins_are_served_as_the_makers_serve_theirs_and_keep_their_rules() {
    for version in ["v1.33.4+k3s1", "v1.24.8+rke2r1"] {
        passes("paper", needs::python_of_machines(), "rules.py", version);
    }
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn k3s_forms_a_cluster_only_when_it_is_rightly_configured() {
    passes("real", needs::python(), "cluster.py", "v1.34.3+k3s1");
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn rke2_forms_a_cluster_only_when_it_is_rightly_configured() {
    passes("real", needs::python(), "cluster.py", "v1.24.8+rke2r1");
}
