//! The kinds of value that flags take.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Arg, ArgAction};
use kedger_engine::Failure;
use kedger_spec::{MAX_FILE_BYTES, Role, Source};

/// More ways to declare a flag.
pub trait Flag {
    /// `--flag`, `--flag=true` or `--flag=false`.
    fn switch(self, default: bool) -> Self;
    /// A switch that has no value unless it is given.
    fn optional_switch(self) -> Self;
    /// `--flag`, which stands for `implied`, or `--flag=VALUE`.
    fn value_optional(self, implied: &'static str) -> Self;
}

impl Flag for Arg {
    fn switch(self, default: bool) -> Self {
        self.optional_switch()
            .default_value(if default { "true" } else { "false" })
            .hide_default_value(!default)
    }

    fn optional_switch(self) -> Self {
        let flag = self
            .action(ArgAction::Set)
            .value_optional("true")
            .value_name("BOOL")
            .required(false);
        flag.value_parser(clap::builder::BoolishValueParser::new())
            .hide_possible_values(true)
    }

    fn value_optional(self, implied: &'static str) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value(implied)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    kedger_spec::parse_duration(text)
}

/// An empty selector would select everything, and is most often a variable that is not set.
pub fn selector(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty())
        .then(|| text.to_owned())
        .ok_or("it is empty; is a variable unset?")
}

pub fn role(text: &str) -> Result<Role, &'static str> {
    Role::named(text).ok_or("the roles are control-plane, node and bastion")
}

/// For selecting existing groups. kOps' `apiserver` role maps to control planes, which run the API.
pub fn role_among(text: &str) -> Result<Role, &'static str> {
    match text.eq_ignore_ascii_case("apiserver") {
        true => Ok(Role::ControlPlane),
        false => role(text),
    }
}

/// A path in which `~` is the home folder, since a shell leaves `--flag=~/file` as it is.
pub fn path(text: &str) -> Result<PathBuf, String> {
    let text = text.strip_prefix("file://").unwrap_or(text);
    match Path::new(text).strip_prefix("~") {
        Ok(rest) => Ok(std::env::home_dir()
            .ok_or("there is no home folder for ~")?
            .join(rest)),
        Err(_) => Ok(text.into()),
    }
}

/// A file, or standard input for `-`. One byte past the limit is read, so that the parser refuses it.
pub fn source(path: &Path) -> Result<Source, Failure> {
    read(path, MAX_FILE_BYTES as u64 + 1)
}

/// The same for a file that holds manifests and more, such as a saved plan.
pub fn large_source(path: &Path) -> Result<Source, Failure> {
    read(path, MAX_FILE_BYTES as u64 * 16)
}

fn read(path: &Path, limit: u64) -> Result<Source, Failure> {
    if !path.exists() && path.to_string_lossy().contains("://") {
        // The URL is left out of the message, since it can hold a password.
        let failure = Failure::permanent("an address is given where a file is needed");
        return Err(failure.help("download it first, or pipe it in and give -"));
    }
    let name = if path == "-" {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    };
    let read = || {
        let file: Box<dyn Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(path)?)
        };
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    };
    match read() {
        Ok(bytes) => Ok(Source { name, bytes }),
        Err(error) => Err(Failure::permanent(format!("cannot read {name}: {error}"))),
    }
}
