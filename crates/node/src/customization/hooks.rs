//! The units of the operator's hooks.

use std::slice;

use kedger_spec::{Hook, HookAction};

use crate::File;
use crate::quote::{fill, unit_arguments};

const RUNTIME: &str = "containerd.service";

pub(super) fn unit(name: &str, hook: &Hook) -> Option<File> {
    let text = match hook {
        Hook::Disabled => return None,
        Hook::Raw(text) => text.clone(),
        Hook::Service {
            requires,
            before,
            action,
        } => {
            let (service, runtime) = match action {
                HookAction::Section(lines) => (lines.clone(), ""),
                HookAction::Container {
                    image,
                    command,
                    environment,
                } => {
                    let variables = environment.iter();
                    let variables = variables.map(|(name, value)| format!("--env={name}={value}"));
                    let id = name.replace(|c: char| !c.is_ascii_alphanumeric(), "x");
                    let words = variables.chain([image.clone(), format!("{id:.70}")]);
                    let words: Vec<_> = words.chain(command.clone()).collect();
                    let values = [
                        ("image", &*unit_arguments(slice::from_ref(image))),
                        ("arguments", &*unit_arguments(&words)),
                    ];
                    (fill(include_str!("container.conf"), &values), RUNTIME)
                }
            };
            let requires = format!("{} {runtime}", requires.join(" "));
            let values = [
                ("requires", requires.trim()),
                ("after", runtime),
                ("before", &before.join(" ")),
                ("service", service.trim_end()),
            ];
            fill(include_str!("hook.service"), &values)
        }
    };
    Some(File::plain(format!("/etc/systemd/system/{name}"), text))
}
