#![allow(clippy::unwrap_used)]

mod certificates;
mod kubeconfig;

fn now() -> jiff::Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

fn request(common_name: &str) -> kedger_pki::Request {
    kedger_pki::Request {
        common_name: common_name.into(),
        organizations: vec!["system:masters".into()],
        usage: kedger_pki::Usage::Client,
        names: Vec::new(),
        not_before: now(),
        not_after: now() + jiff::SignedDuration::from_hours(18),
    }
}
