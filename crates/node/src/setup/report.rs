//! What a machine records about its set-up.

use std::fmt;

/// How a stage is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It cannot succeed without somebody's help, and the set-up has stopped.
    Failed,
    /// The last stage has ended.
    Complete,
}

/// One line of a machine's record: tab-separated, beginning with the time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub stage: String,
    /// Such as `2 of 5`.
    pub position: String,
    pub state: State,
    /// What it waits for, or why it failed.
    pub message: String,
    pub evidence: String,
    pub help: String,
}

impl Report {
    /// Reads a line; one that was cut short by a power cut gives `None`.
    pub fn parse(line: &str) -> Option<Self> {
        // A machine's words reach the operator's terminal.
        let clean = |field: &str| field.replace(char::is_control, " ").trim().to_owned();
        let fields: Vec<_> = line.split('\t').map(clean).collect();
        let [_time, stage, position, state, message, evidence, help] =
            <[String; 7]>::try_from(fields).ok()?;
        let state = match state.as_str() {
            "running" => State::Running,
            "failed" => State::Failed,
            "complete" => State::Complete,
            _ => return None,
        };
        Some(Self {
            stage,
            position,
            state,
            message,
            evidence,
            help,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.stage, self.position)?;
        let mut said = [&self.message, &self.evidence]
            .into_iter()
            .filter(|text| !text.is_empty());
        said.try_for_each(|text| write!(f, ": {text}"))
    }
}
