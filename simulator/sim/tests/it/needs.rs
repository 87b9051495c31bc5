//! What some tests cannot run without.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Passes `found` on. Where there is nothing it says so, or fails in CI.
fn need<T>(found: Option<T>, what: &str) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {what}");
        // Written directly, since the harness hides what a passing test prints.
        let note = format!("skipped: needs {what}\n");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    found
}

fn in_workspace(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path);
    path.exists().then_some(path)
}

pub fn openapi() -> Option<PathBuf> {
    let named = std::env::var_os("KEDGER_SIM_OPENAPI").map(PathBuf::from);
    let found = named.or_else(|| in_workspace("../shared/data/hetzner/openapi.json"));
    need(found, "Hetzner's OpenAPI document to check against")
}

pub fn python() -> Option<PathBuf> {
    let python = in_workspace("target/tools/venv/bin/python");
    need(python, "the package hcloud in target/tools/venv")
}

pub fn minio() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("minio"));
    let found = candidates.find(|candidate| candidate.exists());
    need(
        found.or_else(|| in_workspace("target/tools/bin/minio")),
        "minio",
    )
}

pub fn root() -> Option<()> {
    need(rustix::process::geteuid().is_root().then_some(()), "root")
}

/// A Python with the libraries that cloud-init brings to every machine.
pub fn python_of_machines() -> Option<PathBuf> {
    let python = PathBuf::from("/usr/bin/python3");
    let mut check = std::process::Command::new(&python);
    let checked = check.args(["-c", "import cryptography, yaml"]).output();
    let found = checked.is_ok_and(|output| output.status.success());
    need(
        found.then_some(python),
        "python3-cryptography and python3-yaml",
    )
}
