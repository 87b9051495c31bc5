//! kOps' commands and flags that kedger refuses, or has no need of. Each says why.

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use kedger_engine::Failure;

use crate::arguments::Flag;

#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    Value,
}

#[derive(Clone, Copy)]
enum Verdict {
    /// What it asks for happens anyway, or makes no difference.
    Needless,
    /// It is refused unless it is empty, false, or this value.
    Refused(&'static str),
}

use Takes::{Nothing, Value};
use Verdict::{Needless, Refused};

const AWS: &str = "it is for AWS";
const GOOGLE: &str = "it is for Google's cloud";
const LOGS: &str = "progress always goes to standard error, and -v adds to it";
const OWN_KEY: &str = "kedger logs in with the cluster's own key";
const FORMAT: &str =
    "no version of kedger bars an older one, unless the state's format has changed";
const ROUNDS: &str = "kedger tries again as soon as that can help, until --wait is over";

/// The command, the flag, and the reason. A flag with an empty command is global.
#[rustfmt::skip]
const FLAGS: &[(&str, &str, Takes, Verdict, &str)] = &[
    ("", "add_dir_header", Nothing, Needless, LOGS),
    ("", "alsologtostderr", Nothing, Needless, LOGS),
    ("", "logtostderr", Nothing, Needless, LOGS),
    ("", "one_output", Nothing, Needless, LOGS),
    ("", "skip_headers", Nothing, Needless, LOGS),
    ("", "skip_log_headers", Nothing, Needless, LOGS),
    ("", "stderrthreshold", Value, Needless, LOGS),
    ("", "vmodule", Value, Needless, LOGS),
    ("", "log_dir", Value, Refused(""), LOGS),
    ("", "log_file", Value, Refused(""), LOGS),
    ("create cluster", "api-ssl-certificate", Value, Refused(""), AWS),
    ("create cluster", "container-runtime", Value, Refused("containerd"), "the runtime is containerd"),
    ("create cluster", "control-plane-tenancy", Value, Refused("default"), AWS),
    ("create cluster", "disable-subnet-tags", Nothing, Refused(""), AWS),
    ("create cluster", "discovery-store", Value, Refused(""), "it is for the identity services of AWS and Azure"),
    ("create cluster", "encrypt-etcd-storage", Nothing, Refused(""), "it is for AWS; on OpenStack, name an encrypted type with --etcd-storage-type"),
    ("create cluster", "gce-service-account", Value, Refused(""), GOOGLE),
    ("create cluster", "instance-manager", Value, Refused("cloudgroups"), "Karpenter is for AWS"),
    ("create cluster", "ipv6", Nothing, Refused(""), "a cluster has one IPv4 network"),
    ("create cluster", "master-tenancy", Value, Refused("default"), AWS),
    ("create cluster", "node-tenancy", Value, Refused("default"), AWS),
    ("create cluster", "project", Value, Refused(""), GOOGLE),
    ("delete cluster", "count", Value, Needless, ROUNDS),
    ("delete cluster", "interval", Value, Needless, ROUNDS),
    ("delete cluster", "region", Value, Refused(""), "it is for AWS; on OpenStack, set OS_REGION_NAME"),
    ("reconcile cluster", "allow-kops-downgrade", Nothing, Needless, FORMAT),
    ("toolbox dump", "private-key", Value, Needless, OWN_KEY),
    ("toolbox dump", "ssh-user", Value, Needless, OWN_KEY),
    ("toolbox template", "channel", Value, Refused("stable"), "channels are kOps' own lists of versions; the Channel functions give kedger's defaults"),
    ("update cluster", "allow-kops-downgrade", Nothing, Needless, FORMAT),
    ("update cluster", "ignore-kubelet-version-skew", Nothing, Needless, "an update gives a new version to control planes first"),
    ("update cluster", "lifecycle-overrides", Value, Refused(""), "it names kOps' internal tasks; spec.networkID and subnets' ids borrow what exists"),
    ("update cluster", "prune", Nothing, Needless, "an update removes what the stored manifests lack; `kedger apply -f FOLDER --prune` removes what the files lack"),
    ("upgrade cluster", "channel", Value, Refused("stable"), "channels are kOps' own lists of versions; give --kubernetes-version"),
];

/// The command that each is under, its name, and why it is refused.
#[rustfmt::skip]
const COMMANDS: &[(&str, &str, &str)] = &[
    ("toolbox", "clusterapi", "kedger makes machines itself, without Cluster API"),
    ("toolbox", "enroll", "a cluster has only the machines that kedger has made"),
    ("toolbox", "instance-selector", AWS),
    ("toolbox addons", "apply", "channels are kOps' internal format; list the manifests under spec.addons, and update the cluster"),
];

/// Registers all these commands and flags with clap, as hidden.
pub fn admit(mut root: Command) -> Command {
    for (path, name, takes, ..) in FLAGS {
        let flag = Arg::new(name).long(name).hide(true).global(path.is_empty());
        let flag = match takes {
            Nothing => flag.optional_switch(),
            Value => flag.action(ArgAction::Set),
        };
        root = change(root, path, |command| command.arg(flag));
    }
    for (path, name, _) in COMMANDS {
        let refused = Command::new(name).hide(true);
        root = change(root, path, |command| command.subcommand(refused));
    }
    root
}

fn change(command: Command, path: &str, edit: impl FnOnce(Command) -> Command) -> Command {
    match path.split_once(' ').unwrap_or((path, "")) {
        ("", _) => edit(command),
        (first, rest) => command.mut_subcommand(first, |inner| change(inner, rest, edit)),
    }
}

/// Refuses a command by the words that begin the line, whatever follows them.
pub fn refuse_command(words: &[std::ffi::OsString]) -> Result<(), Failure> {
    for (path, name, reason) in COMMANDS {
        let own: Vec<_> = path.split(' ').chain([*name]).collect();
        if words.get(1..=own.len()).is_some_and(|words| words == own) {
            let failure = Failure::permanent(format!("`{path} {name}` is not supported"));
            return Err(failure.with("reason", reason));
        }
    }
    Ok(())
}

/// Refuses a flag, or gives a note for each one that is needless.
pub fn review(mut matches: &ArgMatches) -> Result<Vec<String>, Failure> {
    let (mut words, mut notes) = (Vec::new(), Vec::new());
    while let Some((word, inner)) = matches.subcommand() {
        words.push(word);
        matches = inner;
    }
    let own = words.join(" ");
    for (path, name, takes, verdict, reason) in FLAGS {
        let is_here = path.is_empty() || *path == own;
        if !is_here || matches.value_source(name) != Some(ValueSource::CommandLine) {
            continue;
        }
        let asks_for_something = |harmless: &str| match takes {
            Nothing => matches.get_one(name) == Some(&true),
            Value => (matches.get_one::<String>(name))
                .is_some_and(|value| !value.is_empty() && !value.eq_ignore_ascii_case(harmless)),
        };
        match verdict {
            Needless => notes.push(format!("--{name} changes nothing: {reason}")),
            Refused(harmless) if asks_for_something(harmless) => {
                let failure = Failure::permanent(format!("--{name} is not supported"));
                return Err(failure.with("reason", reason));
            }
            Refused(_) => {}
        }
    }
    Ok(notes)
}
