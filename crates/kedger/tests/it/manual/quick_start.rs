//! The quick start for Hetzner, on machines that do not boot.

use super::page::Page;
use crate::hetzner_paper::project::Project;

/// Whether a line of the page stands for one that was printed. `...` stands for any text.
fn shows(shown: &str, printed: &str) -> bool {
    let even = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let printed = even(printed);
    even(shown).split("...").all(|part| printed.contains(part))
}

#[test]
fn the_quick_start_prints_what_it_shows_and_leaves_nothing() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let page = Page::read("docs/hetzner.md");
    let (mut printed, mut servers, mut compared) = (String::new(), Vec::new(), 0);
    for block in page.blocks.iter().filter(|it| it.heading == "Quick start") {
        if block.language == "text" {
            for shown in block.text.lines() {
                let is_printed = printed.lines().any(|line| shows(shown, line));
                assert!(is_printed, "no {shown:?} in:\n{printed}");
                compared += 1;
            }
        }
        for mut line in block.commands() {
            // The simulator has set the token, and no Kubernetes will answer.
            if line.starts_with("export HCLOUD_TOKEN=") || line.starts_with("kubectl ") {
                continue;
            }
            if line.starts_with("kedger update ") {
                line += " --phase infrastructure";
            }
            printed = project.run(&line).succeeds();
            servers.push(project.list("servers").len());
        }
    }
    assert_eq!(servers, [0, 3, 0], "after create, update and delete");
    assert!(compared >= 5, "only {compared} lines are shown");
    project.ends_with(&[]);
}
