//! What a pool's machines are and run: type, image, labels, taints, packages and commands.

use std::cell::Cell;

use kedger_spec::Field;
use serde_json::Map;

use super::input::{Input, NO_EQUIVALENT, filled, lacks, texts};
use crate::sheet::Sheet;

const IMAGE: &str = "ubuntu-24.04";
const EARLY_IMAGE: &str = "ubuntu-22.04";
/// How Hetzner's other images are named.
const OTHER_SYSTEMS: [&str; 5] = ["alma", "centos", "fedora", "opensuse", "rocky"];
const NAMES: &str = "a machine is named after its group, with five characters added";
const GROWS: &str = "the root partition always fills the disk";

/// The defaults for pools that have no settings of their own.
pub(super) struct ClusterWide {
    image: String,
    autoscaling_image: Option<String>,
    /// Whether snapshots hold a system that kedger can set up.
    takes_snapshots: bool,
    is_private: bool,
    scripts: Scripts,
    has_autoscaled: Cell<bool>,
}

/// Each is `None` where its list is not given.
struct Scripts {
    packages: Option<Vec<String>>,
    before: Option<Vec<String>>,
    after: Option<Vec<String>>,
}

impl ClusterWide {
    pub fn read(input: &Input, is_private: bool) -> Self {
        let system = input.at("snapshot_os");
        let takes_snapshots = system.text().is_none_or(|name| name == "default");
        match takes_snapshots {
            true => input.pass_over(&system),
            false => system.warn(NO_EQUIVALENT, "machines run Debian or Ubuntu"),
        }
        input.only(
            &input.at("include_instance_type_in_instance_name"),
            false,
            NAMES,
        );
        input.only(&input.at("grow_root_partition_automatically"), true, GROWS);

        let usual = if input.is_early { EARLY_IMAGE } else { IMAGE };
        let own = image(&input.at("image"), takes_snapshots, usual);
        let own = own.unwrap_or_else(|| usual.to_owned());
        Self {
            autoscaling_image: image(&input.at("autoscaling_image"), takes_snapshots, &own),
            image: own,
            takes_snapshots,
            is_private,
            scripts: Scripts::read(input, &input.root, is_private),
            has_autoscaled: Cell::default(),
        }
    }

    /// The group of a pool, without its role, size and place.
    pub fn group<'r, 'a>(
        &self,
        input: &Input<'r, 'a>,
        pool: &Field<'r, 'a>,
        is_autoscaled: bool,
    ) -> Sheet {
        self.has_autoscaled.update(|has| has || is_autoscaled);
        let mut group = Sheet::default();
        group.attribute("", pool);
        let machine_type = pool.get("instance_type").required();
        if let Some(name) = filled(&machine_type, "kedger's default") {
            group.put("machineType", name, &machine_type);
        }
        let usual = self.autoscaling_image.as_ref().filter(|_| is_autoscaled);
        let usual = usual.unwrap_or(&self.image);
        let own = image(&pool.get("image"), self.takes_snapshots, usual);
        group.put("image", own.as_deref().unwrap_or(usual), &pool.get("image"));

        labels(&pool.get("labels"), &mut group);
        taints(&pool.get("taints"), &mut group);
        Scripts::read(input, pool, self.is_private).write(&self.scripts, pool, &mut group);

        lacks(&pool.get("legacy_instance_type"), NAMES);
        let prefix = pool.get("include_cluster_name_as_prefix");
        input.only(&prefix, true, "a pool's name always includes the cluster's");
        input.only(&pool.get("grow_root_partition_automatically"), true, GROWS);
        if !pool.get("external").is_absent() {
            (pool.get("external"))
                .refuse("is only for a pool of workers whose instance_type is external");
        }
        group
    }

    pub fn pass_over_unused(&self, input: &Input) {
        if !self.has_autoscaled.get() {
            input.pass_over(&input.at("autoscaling_image"));
        }
    }
}

/// An image that kedger can use. The caller takes `instead` for any other.
fn image(field: &Field, takes_snapshots: bool, instead: &str) -> Option<String> {
    let name = filled(field, instead)?;
    let is_snapshot = name.bytes().all(|byte| byte.is_ascii_digit());
    let is_other = OTHER_SYSTEMS.iter().any(|system| name.starts_with(system));
    if is_other || is_snapshot && !takes_snapshots {
        let message = format!("{NO_EQUIVALENT}, so {instead} is used");
        field.warn(message, "machines run Debian or Ubuntu");
        return None;
    }
    Some(name)
}

/// A list of `key` and `value`, or the mapping of the earliest releases.
fn pairs<'r, 'a>(field: &Field<'r, 'a>) -> Vec<(String, String, Field<'r, 'a>)> {
    if field.value().is_object() {
        let entries = field.entries().into_iter();
        let pair = |(key, one): (&str, Field<'r, 'a>)| {
            (key.to_owned(), one.text().unwrap_or_default(), one)
        };
        return entries.map(pair).collect();
    }
    let pair = |item: Field<'r, 'a>| {
        let value = item.get("value").text().unwrap_or_default();
        Some((item.get("key").required().text()?, value, item))
    };
    field.items().into_iter().filter_map(pair).collect()
}

fn labels(field: &Field, group: &mut Sheet) {
    let mut labels = Map::new();
    for (key, value, item) in pairs(field) {
        if let Err(why) = kedger_spec::check_label(&key, &value) {
            item.refuse(why);
        }
        if labels.insert(key, value.into()).is_some() {
            item.warn(
                "replaces an earlier label of that key",
                "remove one of the two",
            );
        }
    }
    if !labels.is_empty() {
        group.put("nodeLabels", labels, field);
    }
}

fn taints(field: &Field, group: &mut Sheet) {
    for (key, text, item) in pairs(field) {
        let taint = match text.split_once(':').unwrap_or((&text, "NoSchedule")) {
            ("", effect) => format!("{key}:{effect}"),
            (value, effect) => format!("{key}={value}:{effect}"),
        };
        group.push("taints", taint, &item);
    }
}

impl Scripts {
    fn read<'r, 'a>(input: &Input<'r, 'a>, holder: &Field<'r, 'a>, is_private: bool) -> Self {
        let packages = holder.get("additional_packages");
        let names = texts(&packages).into_iter().filter_map(|(name, item)| {
            let quoted = shlex::try_quote(&name).map_err(|why| item.refuse(why));
            quoted.ok().map(String::from)
        });
        // Despite their name, these ran before k3s was installed.
        let former = holder.get("post_create_commands");
        let before = input.either(holder.get("additional_pre_k3s_commands"), former);
        Self {
            packages: (!packages.is_absent()).then(|| names.collect()),
            before: commands(input, &before, "before", is_private),
            after: commands(
                input,
                &holder.get("additional_post_k3s_commands"),
                "after",
                is_private,
            ),
        }
    }

    /// Commands share one script, as they shared one shell.
    fn write(&self, usual: &Self, pool: &Field, group: &mut Sheet) {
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
            group.push("k3s.before", script + "\n", pool);
        }
        if let Some(script) = chosen(|all| &all.after, "\n") {
            group.push("k3s.after", script + "\n", pool);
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
        let mut words = text
            .split_whitespace()
            .filter(|word| !["sudo", "systemctl"].contains(word));
        if matches!(words.next(), Some("reboot" | "shutdown")) {
            item.warn(
                "is left out, since a machine must not reboot while it is set up",
                "use `kedger rolling-update cluster --reboot`",
            );
            return None;
        }
        if is_private && is_default_route(&text) {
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

/// Whether a command does nothing but add the default route, with `ip` or with `route`.
fn is_default_route(command: &str) -> bool {
    let words = Vec::from_iter(
        command
            .split_whitespace()
            .filter(|word| !["sudo", "-4"].contains(word)),
    );
    let rest = match words[..] {
        ["ip", "r" | "ro" | "route", ref rest @ ..] | ["route", ref rest @ ..] => rest,
        _ => return false,
    };
    matches!(rest, ["a" | "add", "default" | "0.0.0.0/0", ..])
        && !command.trim().contains(['\n', ';', '&', '|'])
}
