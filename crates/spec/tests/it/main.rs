//! The crate through its public interface.
#![allow(clippy::unwrap_used)]

mod addon_settings;
mod addons;
mod autoscaling;
mod checking;
mod creating;
mod customization;
mod distributions;
mod durations;
mod fields;
mod gathering;
mod properties;
mod public_clouds;
mod reading;
mod reference;
mod replacing;
mod round_trip;

use kedger_spec::*;
use proptest::test_runner::{Config, RngSeed};

/// A small valid cluster. Tests refer to its line numbers.
const CLUSTER: &str = include_str!("cluster.yaml");

/// Well-formed, with a public half of all zeros.
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA me";

fn rules() -> CloudRules {
    CloudRules {
        defaults: Defaults {
            networking: Networking::Kubenet,
            image: Some("debian-13".into()),
            machine_type: Some("small".into()),
            network_cidr: "10.77.0.0/16".parse().ok(),
            ..Defaults::kops()
        },
        default_zone: Some("local".into()),
        networking: vec![Networking::Kubenet, Networking::Cni],
        roles: vec![Role::ControlPlane, Role::Node],
        needs_gateway: false,
        settings: vec!["cloudConfig.local.egress"],
        ..CloudRules::basic("local")
    }
}

fn source(bytes: impl Into<Vec<u8>>) -> Source {
    Source {
        name: "c.yaml".into(),
        bytes: bytes.into(),
    }
}

fn manifests(text: &str) -> Manifests {
    gather(read(&[source(text)]).unwrap(), |_| None)
        .unwrap()
        .remove(0)
}

fn checked(text: &str) -> Result<Checked, Problems> {
    check(&manifests(text), &rules(), &rules().defaults)
}

/// [`CLUSTER`] with the first `from` replaced.
fn edited(from: &str, to: &str) -> String {
    assert!(CLUSTER.contains(from), "{from}");
    CLUSTER.replacen(from, to, 1)
}

/// [`CLUSTER`] with more of the cluster's `spec`, from line 6.
fn with(fields: &str) -> String {
    edited("spec:\n", &format!("spec:\n  {fields}\n"))
}

#[track_caller]
fn assert_problems(problems: &[Problem], starts: &[&str]) {
    let found: Vec<String> = problems.iter().map(Problem::to_string).collect();
    let same =
        found.len() == starts.len() && found.iter().zip(starts).all(|(f, s)| f.starts_with(s));
    assert!(same, "expected {starts:#?}\nfound {found:#?}");
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
