//! OpenStack's services. Starting them is costly, so one start answers every question.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::needs;

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_official_client_uses_every_service_and_the_report_shows_it() {
    let Some(()) = needs::root() else { return };
    let (work, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let status = Command::new(env!("CARGO_BIN_EXE_kedger-sim"))
        .args(["openstack", "--machines=paper", "--kubernetes-version=none"])
        .args(["--tls", "--page-size=2", "--report=report", "--", "bash"])
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/it/openstack.sh"
        ))
        .current_dir(&work)
        .env("TMPDIR", scratch.path())
        .status();
    assert!(status.unwrap().success());
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);

    let report = fs::read(work.path().join("report")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    let left = report["left"].as_array().unwrap().iter();
    let (mine, others): (Vec<_>, Vec<_>) = left.partition(|it| it["name"] == "mine");
    assert_eq!(kinds(&mine), "load_balancer network server subnet volume");
    assert_eq!(kinds(&others), "port volume");
    assert_eq!(
        report["violations"].as_array().unwrap(),
        &["POST /network/v2.0/routers: 400 Attribute 'tags' not allowed in POST"]
    );
    assert!(report["requests"].as_u64().unwrap() > 30);
}

fn kinds(left: &[&Value]) -> String {
    let kinds: BTreeSet<_> = left.iter().map(|it| it["kind"].as_str().unwrap()).collect();
    Vec::from_iter(kinds).join(" ")
}
