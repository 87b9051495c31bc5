//! Packages from conda-forge, through micromamba.

use std::collections::BTreeSet;
use std::path::Path;

use kedger_release::{Arch, Origin, Pins};
use semver::Version;
use serde::Deserialize;
use tokio::process::Command;

use super::tool::Tool;
use super::{Package, file_names};
use crate::fill::Filling;
use crate::{Error, Result};

const MICROMAMBA: Tool = Tool {
    program: "micromamba",
    if_missing: "install micromamba (https://mamba.readthedocs.io), or set KEDGER_MIRROR to a mirror filled on another machine",
    if_failing: "check that `micromamba search -c conda-forge kubernetes-server` works",
};

pub(super) async fn unpack(filling: &Filling<'_>, names: &[&'static str]) -> Result<Vec<Package>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let pinned = |name: &&str| match name.starts_with("kubernetes-") {
        true => format!("{name}=={}", filling.order.version),
        false => (*name).to_owned(),
    };
    let wanted: Vec<String> = names.iter().map(pinned).collect();
    filling.announce(format!(
        "{} from conda-forge",
        wanted.join(", ").replace("==", " ")
    ));

    let (home, root) = (filling.folder.scratch_path(), filling.folder.scratch_path());
    let mut create = micromamba(filling, &home, "create")?;
    // The programs need nothing from their environment.
    create
        .args(["--yes", "--quiet", "--no-deps", "--prefix"])
        .arg(&root)
        .args(wanted);
    if let Err(error) = MICROMAMBA.run(create).await {
        return Err(absent_version(filling, &home).await.unwrap_or(error));
    }
    let records = file_names(&root.join("conda-meta"))?;
    Ok(records
        .iter()
        .filter_map(|record| package(record, names, &root))
        .collect())
}

/// A command that keeps its downloads in `home`, rather than in the user's package cache.
fn micromamba(filling: &Filling<'_>, home: &Path, verb: &str) -> Result<Command> {
    let platform = match filling.order.arch {
        Arch::Amd64 => "linux-64",
        Arch::Arm64 => "linux-aarch64",
    };
    let mut command = MICROMAMBA.command(filling)?;
    command
        .args([
            verb,
            "--override-channels",
            "-c",
            "conda-forge",
            "--platform",
            platform,
        ])
        .env("MAMBA_ROOT_PREFIX", home)
        .env("CONDA_PKGS_DIRS", home.join("pkgs"))
        // The oldest glibc of a node, rather than this host's.
        .env("CONDA_OVERRIDE_GLIBC", "2.35");
    Ok(command)
}

/// Reads the name of a record in `conda-meta`: `NAME-VERSION-BUILD.json`.
fn package(record: &str, names: &[&'static str], root: &Path) -> Option<Package> {
    let (rest, build) = record.strip_suffix(".json")?.rsplit_once('-')?;
    let (name, version) = rest.rsplit_once('-')?;
    Some(Package {
        name: (
            Origin::CondaForge,
            names.iter().find(|wanted| **wanted == name)?,
        ),
        version: version.to_owned(),
        build: format!("{version}-{build}"),
        root: root.to_owned(),
    })
}

#[derive(Deserialize)]
struct Search {
    result: Found,
}

#[derive(Deserialize)]
struct Found {
    pkgs: Vec<Build>,
}

#[derive(Deserialize)]
struct Build {
    version: String,
}

/// A better error than the solver's, if conda-forge answers and lacks the Kubernetes version.
async fn absent_version(filling: &Filling<'_>, home: &Path) -> Option<Error> {
    // For Helm, the version is not a Kubernetes version.
    Pins::of(filling.order.version).ok()?;
    let mut search = micromamba(filling, home, "search").ok()?;
    search.args(["--json", "kubernetes-server"]);
    let search: Search = serde_json::from_slice(&MICROMAMBA.run(search).await.ok()?).ok()?;
    let versions = search
        .result
        .pkgs
        .iter()
        .filter_map(|build| build.version.parse().ok());
    let present: BTreeSet<Version> = versions
        .filter(|version| Pins::of(version).is_ok())
        .collect();
    let version = filling.order.version;
    (!present.contains(version)).then(|| Error::NotPackaged {
        version: version.clone(),
        arch: filling.order.arch,
        present: present.iter().map(Version::to_string).collect(),
    })
}
