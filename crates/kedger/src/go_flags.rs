//! Rewriting the flag syntax that Go programs accept into the syntax that clap expects.

use std::ffi::OsString;

use clap::{Arg, Command};

/// kOps' flags for which an empty value means unset, though clap would reject it.
const MAY_BE_EMPTY: [&str; 16] = [
    "cert",
    "cloud",
    "config",
    "dir",
    "filename",
    "key",
    "kubeconfig",
    "out",
    "output",
    "private-key",
    "role",
    "set",
    "ssh-public-key",
    "subnet",
    "target",
    "unset",
];

/// Puts the words that name the command before any flag, joins `-v 10` and `-v10` into `-v=10`, and
/// leaves out flags with empty values.
pub fn normalize(root: &Command, arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let is_level = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut arguments = arguments.into_iter().peekable();
    let (mut words, mut rest) = (Vec::from_iter(arguments.next()), Vec::new());
    let (mut command, mut is_named) = (root, false);
    while let Some(argument) = arguments.next_if(|argument| argument != "--") {
        let text = argument.to_str().unwrap_or_default();
        if let Some(level) = text.strip_prefix("-v").filter(|level| is_level(level)) {
            rest.push(format!("-v={level}").into());
        } else if text == "-v" || text == "--v" {
            let level = arguments.next_if(|next| next.to_str().is_some_and(is_level));
            rest.push(format!("-v={}", level.unwrap_or("1".into()).display()).into());
        } else if text.len() > 1 && text.starts_with('-') {
            let (name, joined) = text
                .split_once('=')
                .map_or((text, None), |(a, b)| (a, Some(b)));
            let flag = find(command, name).or_else(|| own(root, name));
            let takes_next = joined.is_none() && flag.is_some_and(takes_next);
            let value = arguments.next_if(|_| takes_next);
            let is_empty = joined == Some("") || value.as_ref().is_some_and(|it| it.is_empty());
            let long = flag.and_then(Arg::get_long).unwrap_or_default();
            // Without its key, `delete sshpublickey` deletes them all.
            let is_needed = long == "ssh-public-key" && command.get_name() == "sshpublickey";
            if is_needed || !(is_empty && MAY_BE_EMPTY.contains(&long)) {
                rest.extend([argument].into_iter().chain(value));
            }
        } else if let Some(inner) = command.find_subcommand(text).filter(|_| !is_named) {
            command = inner;
            words.push(argument);
        } else if text == "help" && !is_named && command.has_subcommands() {
            words.push(argument);
        } else {
            is_named = true;
            rest.push(argument);
        }
    }
    // What follows `--` is another program's.
    words.into_iter().chain(rest).chain(arguments).collect()
}

/// A flag of this command, or of one that it may turn out to be.
fn find<'c>(command: &'c Command, name: &str) -> Option<&'c Arg> {
    let mut inner = command.get_subcommands();
    own(command, name).or_else(|| inner.find_map(|inner| find(inner, name)))
}

fn own<'c>(command: &'c Command, name: &str) -> Option<&'c Arg> {
    command
        .get_arguments()
        .find(|flag| match name.strip_prefix("--") {
            Some(long) => {
                let aliases = flag.get_all_aliases().unwrap_or_default();
                flag.get_long() == Some(long) || aliases.contains(&long)
            }
            None => flag.get_short().is_some_and(|it| name == format!("-{it}")),
        })
}

fn takes_next(flag: &Arg) -> bool {
    flag.get_action().takes_values() && !flag.is_require_equals_set()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(line: &str) -> String {
        let words = shlex::split(&format!("kedger {line}")).unwrap_or_default();
        let words = normalize(&crate::command(), words.into_iter().map(OsString::from));
        words[1..].join(" ".as_ref()).display().to_string()
    }

    #[test]
    fn a_level_joins_its_flag_and_a_name_does_not() {
        assert_eq!(
            normal("get -v 10 a -v3 -v 1a.b"),
            "get -v=10 a -v=3 -v=1 1a.b"
        );
        assert_eq!(normal("ssh a -- grep -v 1"), "ssh a -- grep -v 1");
    }

    #[test]
    fn flags_go_anywhere_and_their_values_are_never_taken_for_commands() {
        assert_eq!(
            normal("--name cluster -y update --target '' cluster --out="),
            "update cluster --name cluster -y"
        );
        assert_eq!(normal("get ig cluster"), "get ig cluster");
        assert_eq!(
            normal("restore cluster --backup="),
            "restore cluster --backup="
        );
    }
}
