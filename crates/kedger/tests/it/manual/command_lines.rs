//! Command lines. Each gets `--help` at its end, so that it is parsed and never run.

use std::collections::BTreeMap;

use super::page::Page;
use crate::operator::{Operator, Ran};

const PROGRAMS: [&str; 2] = ["kedger", "kedger-sim"];
/// Values for the placeholders that the parser would refuse.
const SAMPLES: [(&str, &str); 3] = [("COMMAND", "version"), ("KEYSET", "all"), ("SHELL", "bash")];
/// The beginnings of inline code that only looks like one of kedger's command lines.
const LOOKALIKES: [&str; 3] = ["kedger cluster ", "scripts/test ", "ssh -"];

/// The commands that a help text lists.
fn commands(help: &str) -> Vec<&str> {
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    lines
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect()
}

/// Each run of one of the programs in a line for the shell, from its name on.
fn runs(line: &str) -> Vec<Vec<String>> {
    if !line.contains("kedger") {
        return Vec::new();
    }
    let words = shlex::split(line).unwrap_or_else(|| panic!("no shell would take: {line}"));
    let words = Vec::from_iter(words.iter().map(|word| plain(word)));
    // No `--` may be left in a run, or `--help` would not count.
    let ends = |word: &&str| ["&&", "|", "--"].contains(word) || word.starts_with('>');
    let runs = words.split(ends).filter_map(|words| {
        let start = words.iter().position(|word| PROGRAMS.contains(word))?;
        Some(Vec::from_iter(
            words[start..].iter().map(|it| it.to_string()),
        ))
    });
    runs.filter(|run| run.len() > 1).collect()
}

/// A word without a synopsis's brackets and placeholders.
fn plain(word: &str) -> &str {
    let word = word.trim_matches(['[', ']']);
    let sample = SAMPLES.iter().find(|sample| sample.0 == word);
    sample.map_or(word, |sample| sample.1)
}

/// The command lines in inline code, where prose often leaves the program's name out.
fn mentions(text: &str, verbs: &[&str]) -> Vec<Vec<String>> {
    let spans = text.split('`').skip(1).step_by(2);
    let spans = spans.filter(|span| !LOOKALIKES.iter().any(|it| span.starts_with(it)));
    let lines = spans.map(|span| match span.split_once(' ') {
        Some((verb, _)) if verbs.contains(&verb) => format!("kedger {span}"),
        _ => span.to_owned(),
    });
    lines.flat_map(|line| runs(&line)).collect()
}

/// What the parser has against a command line, if anything.
fn objection(operator: &Operator, run: &[String]) -> Option<String> {
    let ran = Ran::of(operator.command(&run[0]).args(&run[1..]).arg("--help"));
    if ran.status != Some(0) {
        return Some(ran.stderr);
    }
    // `get` takes a cluster's name too, and so would pass a misspelt command off as one.
    let is_word = |word: &String| word.bytes().all(|it| it.is_ascii_lowercase());
    let is_name = run.get(2).is_some_and(is_word) && !commands(&ran.stdout).is_empty();
    (is_name && run[1] == "get").then(|| format!("{} is no command", run[2]))
}

#[test]
fn every_command_line_is_accepted() {
    let operator = Operator::new();
    let help = operator.kedger("--help").succeeds();
    let verbs = commands(&help);
    let (mut examples, mut mentioned) = (BTreeMap::new(), BTreeMap::new());
    for page in Page::all() {
        let place = |run: Vec<String>| (run, page.path.clone());
        mentioned.extend(mentions(&page.prose, &verbs).into_iter().map(place));
        for block in &page.blocks {
            mentioned.extend(mentions(&block.text, &verbs).into_iter().map(place));
            examples.extend(block.commands().iter().flat_map(|it| runs(it)).map(place));
        }
    }
    assert!(examples.len() >= 50, "only {} examples", examples.len());
    assert!(mentioned.len() >= 100, "only {} mentions", mentioned.len());

    let mut refused = Vec::new();
    for (run, page) in examples.iter().chain(&mentioned) {
        let Some(objection) = objection(&operator, run) else {
            continue;
        };
        // Prose may name a flag without its value, and one page lists what is refused.
        let is_meant = objection.contains("a value is required")
            || (page == "docs/kops.md" && objection.contains("is not supported"));
        if !is_meant || examples.contains_key(run) {
            refused.push(format!("{page}: {}\n{objection}", run.join(" ")));
        }
    }
    assert!(refused.is_empty(), "\n{}", refused.join("\n"));
}

#[test]
fn a_wrong_command_line_would_be_noticed() {
    let operator = Operator::new();
    for line in [
        "kedger update clutser",
        "kedger get clutsers",
        "kedger version && sudo -E kedger update cluster --yse  # a comment",
        "kedger-sim hetzner -- kedger validate cluster --wait soon",
        "kedger-sim hetzner --machines plastic -- true",
    ] {
        let is_refused = |run: &Vec<String>| objection(&operator, run).is_some();
        assert!(runs(line).iter().any(is_refused), "{line}");
    }
}

#[test]
fn the_reference_has_every_command() {
    let help = Operator::new().kedger("--help").succeeds();
    let page = Page::read("docs/commands.md").prose;
    let mut missing = commands(&help);
    assert!(missing.len() >= 20, "{help}");
    missing.retain(|verb| *verb != "help" && !page.contains(&format!("`{verb}")));
    assert_eq!(missing, [""; 0]);
}
