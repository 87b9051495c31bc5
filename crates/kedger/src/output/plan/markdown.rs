//! A plan for a pull request's comment.

use super::{Review, Row};

/// For each of the two blocks. GitHub refuses a comment of more than 65,536 characters.
const LONGEST_BLOCK: usize = 28_000;

impl Review<'_> {
    pub(super) fn to_markdown(&self, applied: bool) -> String {
        let title = if applied { "Applied to" } else { "Plan for" };
        let mut text = format!(
            "### {title} `{}`\n\n{}\n\n",
            self.cluster,
            escaped(&self.summary())
        );
        text += &block("Manifests", self.field_lines());
        text += &block("Actions", action_lines(&self.rows()));
        let outdated = Vec::from_iter(self.replacements().filter(|_| !self.replaces));
        text += &block("Left to a rolling update", action_lines(&outdated));
        text + &String::from_iter(
            self.remarks()
                .iter()
                .map(|it| format!("- {}\n", escaped(it))),
        )
    }
}

fn action_lines(rows: &[Row]) -> Vec<(char, String)> {
    let lines = rows.iter().flat_map(|row| {
        let sign = match row.verb {
            "create" => '+',
            "delete" => '-',
            _ => '!',
        };
        let clauses = row.detail.split("; ").filter(|it| !it.is_empty());
        let head = format!("{} {} {}", row.verb, row.kind, row.name);
        let lines = [head]
            .into_iter()
            .chain(clauses.map(|it| format!("    {it}")));
        lines.map(move |line| (sign, line))
    });
    lines.collect()
}

/// No line can close the fence, since each is a single line that begins with a sign or with a kind.
fn block(title: &str, lines: Vec<(char, String)>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut body = String::new();
    for (index, (sign, line)) in lines.iter().enumerate() {
        if body.len() + line.len() > LONGEST_BLOCK {
            body += &format!("# and {} more lines\n", lines.len() - index);
            break;
        }
        body += &format!("{sign} {}\n", line.replace(char::is_control, " "));
    }
    format!("**{title}**\n\n```diff\n{body}```\n\n")
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '@' | '~' => format!("\\{c}"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
