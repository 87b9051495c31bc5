//! Why a step did not succeed, and whether trying again can help.

use std::fmt;

const HELP: &str = "help";

/// What another attempt would achieve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// It would fail the same way.
    Permanent,
    /// Nothing happened, or repeating it is harmless.
    Transient,
    /// It may have taken effect, so check that before retrying.
    Ambiguous,
}

/// A cause, the evidence for it, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// Names the cause for programs, and stays the same from release to release.
    pub code: &'static str,
    /// The names of what it is about, such as machines.
    pub subjects: Vec<String>,
    pub message: String,
    /// Labelled lines below the message, such as `stage`, `evidence` and `help`.
    pub details: Vec<(&'static str, String)>,
}

impl Failure {
    /// The code of a failure that has been given none.
    pub const UNCLASSIFIED: &str = "failed";

    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            code: Self::UNCLASSIFIED,
            subjects: Vec::new(),
            message: message.to_string(),
            details: Vec::new(),
        }
    }

    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Permanent, message)
    }

    /// A permanent failure from a library's error, and its advice if it has any.
    pub fn advised(error: impl fmt::Display, help: Option<impl fmt::Display>) -> Self {
        help.into_iter().fold(Self::permanent(error), Self::help)
    }

    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    pub fn ambiguous(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Ambiguous, message)
    }

    #[must_use]
    pub fn with_code(self, code: &'static str) -> Self {
        Self { code, ..self }
    }

    /// Adds a subject.
    #[must_use]
    pub fn about(mut self, subject: impl Into<String>) -> Self {
        let subject = subject.into();
        if !self.subjects.contains(&subject) {
            self.subjects.push(subject);
        }
        self
    }

    /// The text of its `help` lines.
    pub fn advice(&self) -> impl Iterator<Item = &str> {
        let lines = self.details.iter().filter(|(label, _)| *label == HELP);
        lines.map(|(_, text)| text.as_str())
    }

    /// Adds a labelled line, unless the text is empty.
    #[must_use]
    pub fn with(mut self, label: &'static str, text: impl fmt::Display) -> Self {
        let text = text.to_string();
        if !text.trim().is_empty() {
            self.details.push((label, text.trim().to_owned()));
        }
        self
    }

    #[must_use]
    pub fn help(self, text: impl fmt::Display) -> Self {
        self.with(HELP, text)
    }

    /// Replaces the help, for a caller that has more specific advice.
    #[must_use]
    pub fn with_other_help(mut self, text: impl fmt::Display) -> Self {
        self.details.retain(|(label, _)| *label != HELP);
        self.help(text)
    }

    /// For a failure after something was created: a retry looks it up first, to avoid a duplicate.
    #[must_use]
    pub fn in_doubt(mut self) -> Self {
        if self.kind == FailureKind::Transient {
            self.kind = FailureKind::Ambiguous;
        }
        self
    }

    /// For a failure of an idempotent action, which can be retried without a lookup.
    #[must_use]
    pub fn repeatable(mut self) -> Self {
        if self.kind == FailureKind::Ambiguous {
            self.kind = FailureKind::Transient;
        }
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for (label, text) in &self.details {
            for (index, line) in text.lines().enumerate() {
                let label = if index == 0 { label } else { "" };
                write!(f, "\n  {label:<8}  {line}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Failure {}
