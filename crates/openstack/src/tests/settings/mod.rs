//! Manifests and flags, from their text to the settings.

mod flags;
mod reading;
mod reference;
mod subnets;

use kedger_spec::{Checked, Manifests, Problem, Source, Spec};

use crate::{check, rules};

/// A small valid cluster. Tests refer to its line numbers.
const CLUSTER: &str = include_str!("cluster.yaml");

fn manifests(text: &str) -> Manifests {
    let source = Source {
        name: "c.yaml".into(),
        bytes: text.into(),
    };
    let documents = kedger_spec::read(&[source]).unwrap();
    kedger_spec::gather(documents, |_| None).unwrap().remove(0)
}

/// The general checks and OpenStack's own, as every command runs them.
fn checked(manifests: &Manifests) -> Result<Checked, Vec<Problem>> {
    let own = check::problems(manifests);
    match kedger_spec::check(manifests, &rules(), &rules().defaults) {
        Ok(checked) if own.is_empty() => Ok(checked),
        Ok(_) => Err(own),
        Err(general) => Err([general.0, own].concat()),
    }
}

/// The spec of a text that gets no warning.
#[track_caller]
fn spec(text: &str) -> Spec {
    let checked = checked(&manifests(text)).unwrap();
    assert_problems(&checked.warnings, &[]);
    checked.spec
}

/// `text` with lines added after the first that is `line`.
fn after(text: &str, line: &str, added: &str) -> String {
    let line = format!("{line}\n");
    assert!(text.contains(&line), "{line}");
    text.replacen(&line, &format!("{line}{added}\n"), 1)
}

/// [`CLUSTER`] with more of the cluster's `spec`, from line 6.
fn with(fields: &str) -> String {
    after(CLUSTER, "spec:", &format!("  {fields}"))
}

#[track_caller]
fn assert_refused(text: &str, parts: &[&str]) {
    assert_problems(&checked(&manifests(text)).unwrap_err(), parts);
}

#[track_caller]
fn assert_warned(text: &str, parts: &[&str]) {
    assert_problems(&checked(&manifests(text)).unwrap().warnings, parts);
}

/// There is one problem for each of `parts`, and it holds that part.
#[track_caller]
fn assert_problems(problems: &[Problem], parts: &[&str]) {
    let found: Vec<String> = problems.iter().map(Problem::to_string).collect();
    let same = found.len() == parts.len() && found.iter().zip(parts).all(|(f, p)| f.contains(p));
    assert!(same, "expected {parts:#?}\nfound {found:#?}");
}

fn list(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| (*item).to_owned()).collect()
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}
