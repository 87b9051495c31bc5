//! A plan for a terminal or a log.

use console::{Style, Term};
use kedger_cluster::Quota;

use super::{Review, Row};
use crate::output::{columns, printable};

/// A narrower column of details is not worth wrapping.
const NARROWEST: usize = 24;

impl Review<'_> {
    pub fn to_text(&self) -> String {
        let rows = self.rows();
        let mut text = String::new();
        if !rows.is_empty() || !self.fields.is_empty() {
            text += &format!("Plan for {}:\n\n", self.cluster);
        }
        for (sign, line) in self.field_lines() {
            let line = format!(
                "{} {}",
                if sign == '!' { '~' } else { sign },
                one_line(&line)
            );
            text += &format!("{}\n", style(&sign.to_string()).apply_to(line));
        }
        text.extend((!self.fields.is_empty()).then_some("\n"));
        text.extend((!rows.is_empty()).then(|| aligned(&rows) + "\n"));
        text += &format!("{}\n", self.summary());
        text += &describe_quotas(&self.outcome.quotas);
        text += &self.describe_outdated();
        text + &String::from_iter(
            self.remarks()
                .iter()
                .map(|it| wrapped(it, 0).join("\n") + "\n"),
        )
    }

    /// The machines that the command leaves to a rolling update.
    pub fn describe_outdated(&self) -> String {
        let rows = Vec::from_iter(self.replacements().filter(|_| !self.replaces));
        match rows.is_empty() {
            true => String::new(),
            false => format!(
                "\nThese machines need replacing, which `kedger rolling-update cluster --yes` does:\n\n{}\n",
                aligned(&rows)
            ),
        }
    }
}

/// Styles apply only on a terminal, and follow `NO_COLOR` and `CLICOLOR_FORCE`.
fn style(verb: &str) -> Style {
    match verb {
        "create" | "+" => Style::new().green(),
        "delete" | "-" => Style::new().red(),
        "update" | "!" => Style::new().yellow(),
        "replace" => Style::new().magenta(),
        _ => Style::new().bold(),
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// On a terminal, the lines of a text that begins in column `indent`.
fn wrapped(text: &str, indent: usize) -> Vec<String> {
    let width = Term::stdout()
        .size_checked()
        .map(|(_, width)| usize::from(width));
    let room = width.map_or(0, |width| width.saturating_sub(indent + 1));
    let options = textwrap::Options::new(if room < NARROWEST { usize::MAX } else { room });
    let options = options
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = printable(&one_line(text));
    textwrap::wrap(&text, options)
        .into_iter()
        .map(Into::into)
        .collect()
}

/// Each clause of a detail has a line of its own.
fn aligned(rows: &[Row]) -> String {
    let widest = |cell: fn(&Row) -> usize| rows.iter().map(cell).max().unwrap_or_default();
    let verbs = widest(|row| row.verb.len());
    let (kinds, names) = (widest(|row| row.kind.len()), widest(|row| row.name.len()));
    let indent = verbs + kinds + names + 8;
    let describe = |row: &Row| {
        let lines = Vec::from_iter(row.detail.split("; ").flat_map(|it| wrapped(it, indent)));
        let verb = style(row.verb).apply_to(format!("{:verbs$}", row.verb));
        let (kind, name) = (row.kind, one_line(row.name));
        let detail = lines.join(&format!("\n{:indent$}", ""));
        format!("  {verb}  {kind:kinds$}  {name:names$}  {detail}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(describe).collect()
}

fn describe_quotas(quotas: &[Quota]) -> String {
    if quotas.is_empty() {
        return String::new();
    }
    let heading = ["  QUOTA", "NEEDED", "FREE"].map(str::to_owned);
    let rows = quotas.iter().map(|quota| {
        let free = quota.free.map(|free| free.to_string());
        [
            format!("  {}", quota.name),
            quota.needed.to_string(),
            free.unwrap_or_else(|| "no limit".to_owned()),
        ]
    });
    format!("\n{}", columns([heading].into_iter().chain(rows)))
}
