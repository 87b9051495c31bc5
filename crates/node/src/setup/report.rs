//! What a machine records about its set-up.

use std::fmt;

use jiff::Timestamp;

/// How a report begins on a machine's console, where ` | ` stands for each tab.
const ON_CONSOLE: &str = "kedger: ";

/// How a stage is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// The stage cannot succeed without intervention, and the set-up has stopped.
    Failed,
    /// The last stage has ended.
    Complete,
}

/// One line of a machine's record: tab-separated, beginning with the time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// By the machine's own clock.
    pub time: Timestamp,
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
    /// Parses a line. Returns `None` for one that a power loss has truncated.
    pub fn parse(line: &str) -> Option<Self> {
        // This text comes from the machine and is printed on the operator's terminal.
        let clean = |field: &str| field.replace(char::is_control, " ").trim().to_owned();
        let fields: Vec<_> = line.split('\t').map(clean).collect();
        let [time, stage, position, state, message, evidence, help] =
            <[String; 7]>::try_from(fields).ok()?;
        let state = match state.as_str() {
            "running" => State::Running,
            "failed" => State::Failed,
            "complete" => State::Complete,
            _ => return None,
        };
        Some(Self {
            time: time.parse().ok()?,
            stage,
            position,
            state,
            message,
            evidence,
            help,
        })
    }

    /// The reports among the lines of a machine's console.
    pub fn on_console(console: &str) -> Vec<Self> {
        let report = |line: &str| {
            let fields: Vec<_> = line.split_once(ON_CONSOLE)?.1.splitn(7, " | ").collect();
            Self::parse(&fields.join("\t"))
        };
        console.lines().filter_map(report).collect()
    }

    /// The status of the latest set-up, and since when it has been in that stage. A failure counts
    /// even if parallel jobs have reported since.
    pub fn latest_report(reports: &[Self]) -> Option<(&Self, Timestamp)> {
        let last = reports.last()?;
        let in_stage = reports.rsplit(|report| report.stage != last.stage).next()?;
        // Before the first stage, no jobs run in parallel.
        let failed = (in_stage.iter())
            .rfind(|report| report.state == State::Failed && report.stage != super::stage::START);
        Some((failed.unwrap_or(last), in_stage.first()?.time))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_on_the_console_stands_until_the_set_up_starts_again() {
        let mut console = "[  OK  ] Started ssh.\r\n\
            kedger: 2026-01-01T00:00:01.000Z | download | 4 of 6 | running |  |  | \r\n\
            login: kedger: 2026-01-01T00:00:02.000Z | download | 4 of 6 | failed | refused | 403 | ask\r\n\
            kedger: 2026-01-01T00:00:03.000Z | download | 4 of 6 | running | trying again |  | \r\n"
            .to_owned();
        let reports = Report::on_console(&console);
        let (report, since) = Report::latest_report(&reports).unwrap();
        assert_eq!(report.to_string(), "download (4 of 6): refused: 403");
        assert_eq!(since, reports[0].time);

        console +=
            "kedger: 2026-01-01T00:00:09.000Z | start | before the first | running |  |  | \n";
        let reports = Report::on_console(&console);
        assert_eq!(
            Report::latest_report(&reports).unwrap().0.state,
            State::Running
        );
    }
}
