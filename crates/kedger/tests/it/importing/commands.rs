//! The commands that machines run before and after k3s.

use super::{Moved, SMALL, report};
use crate::operator::{Operator, Ran};

/// What a group's first script of that stage prints under `bash -e`, where it must succeed.
#[track_caller]
fn output(moved: &Moved, group: &str, stage: &str) -> String {
    let operator = Operator::new();
    operator.write("hook", moved.spec(group)["k3s"][stage][0].as_str().unwrap());
    Ran::of(operator.command("bash").args(["-e", "hook"])).succeeds()
}

#[test]
fn a_private_machines_default_route_is_left_to_kedger() {
    let Some(moved) = report("default-route-command") else {
        return;
    };
    moved.says("in.yaml:13: additional_pre_k3s_commands[0]: is left out");
    assert!(!moved.printed.contains("ip route"), "{}", moved.printed);
    assert_eq!(output(&moved, "control-plane-fsn1", "before"), "reached\n");
}

#[test]
fn a_command_that_fails_ends_neither_the_list_nor_the_setup() {
    let commands = "['false', no-such-program, '', mkdir ., WORD=reached, echo $WORD";
    for ending in [
        "grep -q a hook/none",
        "exit 3",
        "set -e; false",
        "'if then'",
    ] {
        let moved = Moved::of(&format!(
            "{SMALL}additional_pre_k3s_commands: &list {commands}, {ending}]\nadditional_post_k3s_commands: *list\n"
        ));
        for stage in ["before", "after"] {
            assert_eq!(output(&moved, "web", stage), "reached\n", "{ending}");
        }
    }
}

#[test]
fn a_reboot_is_left_out_wherever_it_is_a_command() {
    let moved = Moved::of(&format!(
        "{SMALL}additional_pre_k3s_commands:
- apt upgrade -y && sudo /sbin/reboot
- if [ -f /run/reboot-required ]; then systemctl reboot; fi
- echo 'first; reboot'
- echo reboot
"
    ));
    assert_eq!(moved.warnings().len(), 2, "{}", moved.said);
    assert!(
        !moved.printed.contains("apt") && !moved.printed.contains("systemctl"),
        "{}",
        moved.printed
    );
    assert_eq!(output(&moved, "web", "before"), "first; reboot\nreboot\n");
}
