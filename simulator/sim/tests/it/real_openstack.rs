//! OpenStack's services with real machines.

use std::process::Command;

use crate::needs;

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn what_the_official_client_orders_takes_effect() {
    let Some(()) = needs::root() else { return };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/real_openstack.sh");
    let status = Command::new(env!("CARGO_BIN_EXE_kedger-sim"))
        .args([
            "openstack",
            "--kubernetes-version=none",
            "--",
            "bash",
            script,
        ])
        .status();
    assert!(status.unwrap().success());
}
