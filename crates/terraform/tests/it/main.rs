//! The provider as a program. Its resources are tested with the command, which has the simulator.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::process::Command;

const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-kedger");

#[test]
fn it_installs_a_copy_that_runs_and_can_install_over_itself() {
    let mirror = tempfile::tempdir().unwrap();
    let install = |program: &str| {
        let mut command = Command::new(program);
        let output = command.args(["install", "--dir"]).arg(mirror.path());
        let output = output.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let copy = install(PROVIDER);
    assert!(Path::new(&copy).starts_with(mirror.path().join("kedger.local/kedger/kedger")));
    assert_eq!(install(&copy), copy);
}

#[test]
fn a_mirror_that_cannot_be_written_is_named() {
    let mut command = Command::new(PROVIDER);
    let output = command.args(["install", "--dir", "/dev/null"]).output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write /dev/null/"));
}
