//! Somebody with a home folder of their own, who runs commands.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{real_drill, workspace};

pub const KEDGER: &str = env!("CARGO_BIN_EXE_kedger");

pub struct Operator {
    home: TempDir,
    /// The network namespace that commands run in, if not the test's own.
    pub network: Option<PathBuf>,
    /// More variables for commands.
    pub variables: Vec<(String, String)>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Operator {
    pub fn new() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            network: None,
            variables: Vec::new(),
        }
    }

    /// A path below the home folder, where commands run.
    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    /// The default state store.
    pub fn store(&self) -> PathBuf {
        self.path(".local/state/kedger")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// One of a stored cluster's records, such as `cluster` or `keys`.
    pub fn record(&self, cluster: &str, record: &str) -> Value {
        serde_json::from_slice(
            &fs::read(
                self.store()
                    .join(cluster)
                    .join(format!("{record}.record.json")),
            )
            .unwrap(),
        )
        .unwrap()
    }

    /// A program in this operator's environment, which holds no credentials and no proxy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let own = [
            Path::new(KEDGER).parent().unwrap().to_owned(),
            workspace().join("target/tools/bin"),
        ];
        let path = std::env::join_paths(
            own.into_iter()
                .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
        );
        let cache = kedger_mirror::cache_folder().unwrap();
        let mut command = Command::new(if self.network.is_some() {
            "nsenter".as_ref()
        } else {
            program.as_ref()
        });
        if let Some(network) = &self.network {
            command
                .arg(format!("--net={}", network.display()))
                .arg(program);
        }
        command
            .current_dir(&self.home)
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", path.unwrap());
        command.env("XDG_CACHE_HOME", cache.ancestors().nth(2).unwrap());
        // With the cache as its mirror, kedger asks no other host for what is missing there.
        command.env("KEDGER_MIRROR", cache);
        command
            .envs(std::env::var_os("KEDGER_LOCAL_DIR").map(|folder| ("KEDGER_LOCAL_DIR", folder)));
        if real_drill().is_none() {
            command.env("KEDGER_SIM_STAND_IN_ADD_ONS", "true");
        }
        command.envs(self.variables.clone());
        command
    }

    /// `kedger` with arguments that are split as a shell would.
    pub fn kedger_command(&self, arguments: &str) -> Command {
        let mut command = self.command(KEDGER);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn kedger(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.kedger_command(arguments))
    }

    /// Runs `kedger -v`, and sends it SIGKILL as soon as it says `words`.
    #[track_caller]
    pub fn kill_at(&self, arguments: &str, words: &str) {
        let mut command = self.kedger_command(&format!("{arguments} -v"));
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut said = String::new();
        let was_said = lines.any(|line| {
            said += &(line.unwrap() + "\n");
            said.contains(words)
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(was_said, "no {words:?} in:\n{said}");
    }

    pub fn kubectl(&self, arguments: &str) -> Ran {
        Ran::of(
            self.command("kubectl")
                .args(shlex::split(arguments).unwrap()),
        )
    }
}

impl Drop for Operator {
    /// A test that fails leaves no local cluster behind.
    fn drop(&mut self) {
        for entry in fs::read_dir(self.store()).into_iter().flatten().flatten() {
            let record = fs::read(entry.path().join("cluster.record.json")).unwrap_or_default();
            if serde_json::from_slice::<Value>(&record)
                .is_ok_and(|record| record["cloud"] == "local")
            {
                self.kedger(&format!(
                    "delete cluster {} --yes",
                    entry.file_name().display()
                ));
            }
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Its standard output if it succeeded, for [`crate::support::eventually`].
    pub fn result(self) -> Result<String, Self> {
        if self.status == Some(0) {
            Ok(self.stdout)
        } else {
            Err(self)
        }
    }

    /// Its standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.status, Some(0), "\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    /// Its standard error, which must hold each of `words`.
    #[track_caller]
    pub fn fails_saying(self, words: &[&str]) -> String {
        self.ends_saying(1, words)
    }

    #[track_caller]
    pub fn succeeds_saying(self, words: &[&str]) -> String {
        self.ends_saying(0, words)
    }

    #[track_caller]
    fn ends_saying(self, status: i32, words: &[&str]) -> String {
        assert_eq!(
            self.status,
            Some(status),
            "\n{}\n{}",
            self.stdout,
            self.stderr
        );
        for word in words {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in:\n{}",
                self.stderr
            );
        }
        self.stderr
    }
}
