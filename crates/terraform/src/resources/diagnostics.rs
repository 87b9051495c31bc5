//! Reporting kedger's errors and warnings as Terraform diagnostics.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use kedger_cluster::{Error, Event, Kept, Redactor};
use kedger_engine::Failure;
use kedger_spec::{Place, Problem};
use kedger_state::terraform::CREDENTIALS;
use serde_json::Value;

use crate::plugin::{Call, Diagnostic, Object};

pub const MANIFESTS: &str = "manifests";
pub const ALIASES: &str = "aliases";

/// The warnings already given, since Terraform plans again just before it applies, in the same process.
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Diagnostics about one resource, with its secrets redacted and its module's aliases applied.
pub struct Diagnostics {
    pub call: Call,
    redactor: Redactor,
    aliases: Vec<(String, String)>,
}

impl Diagnostics {
    pub fn new(call: &Call, resource: &Object) -> Self {
        let secrets = [CREDENTIALS, MANIFESTS].map(|name| Value::from_iter(resource.map(name)));
        let aliases = resource.map(ALIASES).filter(|(word, _)| !word.is_empty());
        Self {
            call: call.clone(),
            redactor: Redactor::of_values(&secrets),
            aliases: Vec::from_iter(aliases.map(|(word, alias)| (word.into(), alias.into()))),
        }
    }

    /// Gives the value, or fails the call.
    pub fn check<T>(&self, outcome: Result<T, Error>) -> Option<T> {
        outcome.inspect_err(|error| self.fail(error)).ok()
    }

    pub fn fail(&self, error: &Error) {
        let texts = match error {
            Error::Input(problems) => problems.0.iter().map(Problem::to_string).collect(),
            Error::Failed(failures) => failures.iter().map(Failure::to_string).collect(),
            Error::Interrupted => vec!["interrupted\nThe next run continues.".to_owned()],
        };
        for text in texts {
            let (summary, detail) = self.words(&text);
            self.call.tell(Diagnostic::error(summary, detail));
        }
    }

    /// The first line is the summary.
    pub fn warn(&self, text: impl ToString) {
        let text = text.to_string();
        let mut warned = WARNED.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.insert(text.clone()) {
            let (summary, detail) = self.words(&text);
            self.call.tell(Diagnostic::warning(summary, detail));
        }
    }

    pub fn list_kept(&self, kept: &[Kept]) {
        for one in kept {
            self.warn(format!("{} {} is kept: {}", one.kind, one.name, one.reason));
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            // These were given when the manifests were declared, with the lines of the configuration.
            Event::Warning(Problem {
                place: Some(Place::Line { .. }),
                ..
            }) => {}
            Event::Warning(problem) => self.warn(problem),
            Event::Note(text) => self.warn(text),
            Event::Step(kedger_engine::Event::Started { action, name, .. }) => {
                // Terraform shows this under TF_LOG, and has no other way to show progress.
                _ = writeln!(io::stderr(), "[INFO] {action} {name}");
            }
            Event::Step(_) => {}
        }
    }

    fn words(&self, text: &str) -> (String, String) {
        let mut text = self.redactor.clean(text);
        // The longest goes first, since one word can be a part of another.
        let mut aliases = Vec::from_iter(&self.aliases);
        aliases.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
        for (word, alias) in aliases {
            text = text.replace(word, alias);
        }
        let (summary, detail) = text.split_once('\n').unwrap_or((&text, ""));
        (summary.to_owned(), detail.to_owned())
    }
}
