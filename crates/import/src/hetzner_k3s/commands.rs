//! Packages and commands, as the scripts that a group runs before and after k3s.

use kedger_spec::Field;

use super::input::{Input, filled_items};
use crate::sheet::Sheet;

/// hetzner-k3s runs a list of commands in one shell, and goes on whatever they return.
const LENIENT: &str = "set +e\ntrap 'exit 0' EXIT\n";
/// cloud-init's runcmd uses this shell, whose `echo` differs from bash's.
const RUNCMD: &str = "#!/bin/sh\n";

/// Each is `None` where its list is not given.
pub(super) struct Scripts {
    packages: Option<Vec<String>>,
    before: Option<Vec<String>>,
    after: Option<Vec<String>>,
}

impl Scripts {
    pub fn read<'r, 'a>(input: &Input<'r, 'a>, holder: &Field<'r, 'a>, is_private: bool) -> Self {
        let packages = holder.get("additional_packages");
        let names = filled_items(&packages)
            .into_iter()
            .filter_map(|(name, item)| {
                let quoted = shlex::try_quote(&name).map_err(|why| item.refuse(why));
                quoted.ok().map(String::from)
            });
        // Despite their name, these ran before k3s was installed.
        let former = holder.get("post_create_commands");
        let before = input.either(holder.get("additional_pre_k3s_commands"), former);
        let after = holder.get("additional_post_k3s_commands");
        Self {
            packages: (!packages.is_absent()).then(|| names.collect()),
            before: commands(input, &before, "before", is_private),
            after: commands(input, &after, "after", is_private),
        }
    }

    pub fn write(&self, usual: &Self, pool: &Field, group: &mut Sheet) {
        let chosen = |list: fn(&Self) -> &Option<Vec<String>>, joint| {
            let lines = list(self).as_ref().or(list(usual).as_ref());
            lines
                .filter(|all| !all.is_empty())
                .map(|all| all.join(joint))
        };
        if let Some(names) = chosen(|all| &all.packages, " ") {
            let script = format!("set -- {names}\n{}", include_str!("install.sh"));
            group.push("k3s.before", script, pool);
        }
        if let Some(script) = chosen(|all| &all.before, "\n") {
            group.push("k3s.before", format!("{RUNCMD}{LENIENT}{script}\n"), pool);
        }
        if let Some(script) = chosen(|all| &all.after, "\n") {
            group.push("k3s.after", format!("{LENIENT}{script}\n"), pool);
        }
    }
}

fn commands<'r, 'a>(
    input: &Input<'r, 'a>,
    list: &Field<'r, 'a>,
    key: &str,
    is_private: bool,
) -> Option<Vec<String>> {
    let lines = input.lines(list, &format!("add it to the groups' spec.k3s.{key}"));
    let lines = lines.into_iter().filter_map(|(text, item)| {
        let parts = simple_commands(&text);
        if parts.iter().any(|words| is_reboot(words)) {
            item.warn(
                "is left out, since a machine must not reboot while it is set up",
                format!("use `kedger rolling-update cluster --reboot`, and add anything else that it does to the groups' spec.k3s.{key}"),
            );
            return None;
        }
        if is_private && matches!(&parts[..], [words] if sets_default_route(words)) {
            item.warn(
                "is left out, since kedger sets a private machine's default route",
                "it keeps that route in place, and Hetzner's resolvers too",
            );
            return None;
        }
        Some(text.trim_end().to_owned())
    });
    (!list.is_absent()).then(|| lines.collect())
}

/// The words of each command in a text, from the program's name on. Quoted text is one word.
fn simple_commands(text: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in text.lines() {
        let mut words = Vec::new();
        for word in shlex::Shlex::new(line) {
            let bare = word.trim_end_matches([';', '&', '|']);
            let is_prefix = ["sudo", "then", "else", "do", "nohup"].contains(&bare);
            if !(bare.is_empty() || words.is_empty() && is_prefix) {
                let program = bare.rsplit('/').next().filter(|_| words.is_empty());
                words.push(program.unwrap_or(bare).to_owned());
            }
            if bare != word {
                commands.push(std::mem::take(&mut words));
            }
        }
        commands.push(words);
    }
    commands.retain(|words| !words.is_empty());
    commands
}

fn is_reboot(words: &[String]) -> bool {
    let mut words = words.iter().map(String::as_str);
    let program = words.find(|word| *word != "systemctl");
    matches!(program, Some("reboot" | "shutdown"))
}

/// With `ip` or with `route`, in the main table.
fn sets_default_route(words: &[String]) -> bool {
    let words = Vec::from_iter(
        words
            .iter()
            .map(String::as_str)
            .filter(|word| *word != "-4"),
    );
    let (["ip", "r" | "ro" | "route", rest @ ..] | ["route", rest @ ..]) = &words[..] else {
        return false;
    };
    matches!(rest, ["a" | "add" | "replace", "default" | "0.0.0.0/0", ..])
        && !rest.contains(&"table")
}
