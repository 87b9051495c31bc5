//! Long commands, whose progress is shown as it comes, with the time of day that gaps are told in.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;

use crate::operator::{Operator, Ran};

pub fn clock(moment: Timestamp) -> impl Display {
    moment.strftime("%T%.1f")
}

/// Writes past the test runner's capture, so that a drill which is cut off has told how far it got.
pub fn say(line: impl Display) {
    let line = format!("{} {line}\n", clock(Timestamp::now()));
    _ = std::io::stderr().write_all(line.as_bytes());
}

pub struct Running {
    child: Child,
    progress: JoinHandle<String>,
}

impl Running {
    pub fn start(operator: &Operator, arguments: &str) -> Self {
        say(format!("$ kedger {arguments}"));
        let mut command = operator.kedger_command(arguments);
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let progress = thread::spawn(|| {
            let lines = lines.map_while(Result::ok).inspect(|line| say(line));
            lines.map(|line| line + "\n").collect()
        });
        Self { child, progress }
    }

    pub fn wait(self) -> Ran {
        let mut ran = Ran::from(self.child.wait_with_output().unwrap());
        ran.stderr = self.progress.join().unwrap();
        ran
    }

    /// Sends SIGKILL as soon as `is_time` holds, which must be before the command ends.
    #[track_caller]
    pub fn kill_when(mut self, mut is_time: impl FnMut() -> bool) {
        loop {
            let is_time = is_time();
            let status = self.child.try_wait().unwrap();
            assert_eq!(status, None, "it ended before it could be killed");
            if is_time {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        say("killed");
    }
}
