//! Standard error: a live line for each running step on a terminal, and plain lines in a pipe.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use kedger_cluster::{Error, Event};
use kedger_engine::{Action, Event as StepEvent, StepId, StepTiming};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// In a pipe, a step prints its status only after this long, and then at most this often.
const PIPE_QUIET: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Console(Arc<Inner>);

struct Inner {
    /// `None` unless there is a terminal that can be drawn on.
    live: Option<MultiProgress>,
    verbose: bool,
    start: Instant,
    steps: Mutex<BTreeMap<StepId, Step>>,
    /// The critical paths of all runs so far.
    path: Mutex<Vec<StepTiming>>,
}

struct Step {
    action: Action,
    name: String,
    spoke: Instant,
    /// A status that came too soon after the last to be printed in a pipe.
    unsaid: Option<String>,
    bar: Option<ProgressBar>,
}

impl Console {
    pub fn new(verbose: bool) -> Self {
        let drawable = io::stderr().is_terminal() && !ProgressDrawTarget::stderr().is_hidden();
        let console = Self(Arc::new(Inner {
            live: drawable.then(MultiProgress::new),
            verbose,
            start: Instant::now(),
            steps: Mutex::default(),
            path: Mutex::default(),
        }));
        if verbose {
            let writer = console.clone();
            let lines = tracing_subscriber::fmt::layer()
                .without_time()
                .with_level(false)
                .with_target(false)
                .with_writer(move || writer.clone());
            // Other crates' logs may hold keys and tokens.
            tracing_subscriber::registry()
                .with(lines)
                .with(Targets::new().with_target("kedger", tracing::Level::DEBUG))
                .init();
        }
        console
    }

    pub fn say(&self, text: impl AsRef<str>) {
        // A run must not fail because nobody reads about its progress.
        let write = || {
            drop(writeln!(
                io::stderr(),
                "{}",
                super::printable(text.as_ref())
            ))
        };
        match &self.0.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }

    /// Asks for confirmation. Anything but yes declines.
    pub fn agrees(&self, question: &str) -> bool {
        self.say(format!("{question} [y/N]"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).is_ok()
            && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    }

    pub fn error(&self, error: &Error) {
        match error {
            Error::Input(problems) => problems
                .0
                .iter()
                .for_each(|problem| self.say(format!("error: {problem}"))),
            Error::Failed(failures) => failures
                .iter()
                .for_each(|failure| self.say(format!("error: {failure}"))),
            Error::Interrupted => self.say("interrupted"),
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            Event::Warning(problem) => self.say(format!("warning: {problem}")),
            Event::Note(text) => self.say(format!("note: {text}")),
            Event::Step(event) => self.step(event),
        }
    }

    /// Prints the command's critical path.
    pub fn timings(&self) {
        let path = self.0.path.lock().unwrap_or_else(PoisonError::into_inner);
        self.say(super::timings::describe(
            &path,
            self.0.start,
            Instant::now(),
        ));
    }

    fn stamped(&self, text: &str) {
        self.say(format!(
            "{:6.1}s  {text}",
            self.0.start.elapsed().as_secs_f32()
        ));
    }

    fn step(&self, event: StepEvent) {
        let mut steps = self.0.steps.lock().unwrap_or_else(PoisonError::into_inner);
        let (step, word) = match event {
            StepEvent::Started { step, action, name } => {
                steps.insert(step, self.start(action, name.to_string()));
                return;
            }
            StepEvent::Status { step, text } => {
                steps
                    .get_mut(&step)
                    .into_iter()
                    .for_each(|step| self.status(step, &text));
                return;
            }
            StepEvent::CriticalPath(timings) => {
                let path = self.0.path.lock();
                return path.unwrap_or_else(PoisonError::into_inner).extend(timings);
            }
            StepEvent::Finished { step, .. } => (step, None),
            StepEvent::Failed { step, .. } => (step, Some("failed")),
            StepEvent::Abandoned { step } => (step, Some("left")),
        };
        let Some(step) = steps.remove(&step) else {
            return;
        };
        if let (Some(bar), Some(live)) = (&step.bar, &self.0.live) {
            bar.finish_and_clear();
            live.remove(bar);
        }
        if word != Some("left") || self.0.verbose {
            self.stamped(&format!(
                "{:8} {}",
                word.unwrap_or(past(step.action)),
                step.name
            ));
        }
    }

    fn start(&self, action: Action, name: String) -> Step {
        let label = format!("{action:8} {name}");
        if self.0.verbose {
            self.stamped(&label);
        }
        let bar = self.0.live.as_ref().map(|live| {
            let style =
                ProgressStyle::with_template("{elapsed:>5} {spinner}  {prefix}  {wide_msg:.dim}");
            let bar = live.add(ProgressBar::new_spinner());
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            bar.set_prefix(label);
            bar
        });
        Step {
            action,
            name,
            spoke: Instant::now(),
            unsaid: None,
            bar,
        }
    }

    fn status(&self, step: &mut Step, text: &str) {
        let text = text.replace(char::is_control, " ");
        if let Some(bar) = &step.bar {
            bar.set_message(text.clone());
        }
        step.unsaid = Some(text);
        self.speak(step);
    }

    fn speak(&self, step: &mut Step) {
        let is_due = self.0.verbose || (step.bar.is_none() && step.spoke.elapsed() >= PIPE_QUIET);
        if let Some(text) = step.unsaid.take_if(|_| is_due) {
            self.stamped(&format!("{:8} {}: {text}", step.action, step.name));
            step.spoke = Instant::now();
        }
    }

    /// Animates the spinners, and in a pipe prints the statuses that were held back. One task serves
    /// all steps, where each spinner would otherwise need a thread.
    pub async fn animate(self) {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut steps = self.0.steps.lock().unwrap_or_else(PoisonError::into_inner);
            for step in steps.values_mut() {
                step.bar.iter().for_each(ProgressBar::tick);
                self.speak(step);
            }
        }
    }
}

fn past(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Update => "updated",
        Action::Delete => "deleted",
        Action::Wait => "ok",
    }
}

/// Receives the libraries' tracing output, a line at a time.
impl Write for Console {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.stamped(&format!(
            "{:8} {}",
            "",
            String::from_utf8_lossy(line).trim()
        ));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
