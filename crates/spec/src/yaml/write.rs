//! Values as YAML that looks like kOps' own: sorted keys, lists level with their key.

use serde_json::Value;

use super::scalar::is_plain;

/// One document.
pub(crate) fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes `value` from the current column on; its further lines are indented by `indent`.
fn node(out: &mut String, value: &Value, indent: usize) {
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            for (index, (key, value)) in entries.into_iter().enumerate() {
                out.push_str(&margin(index));
                entry(out, key, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(&margin(index));
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::String(text) if suits_a_block(text) => block(out, text, indent),
        Value::String(text) => out.push_str(&format!("{}\n", inline(text))),
        other => out.push_str(&format!("{other}\n")),
    }
}

fn entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    let (own_line, indent) = match value {
        Value::Object(map) => (!map.is_empty(), indent + 2),
        Value::Array(items) => (!items.is_empty(), indent),
        _ => (false, indent + 2),
    };
    let gap = if own_line {
        format!("\n{:indent$}", "")
    } else {
        " ".to_owned()
    };
    out.push_str(&format!("{}:{gap}", inline(key)));
    node(out, value, indent);
}

/// Text of several lines, unless it has white space that a block would hide or lose.
fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.lines().all(|line| !line.ends_with([' ', '\t']))
        && text
            .chars()
            .all(|c| c == '\n' || c == '\t' || !needs_escape(c))
}

fn block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        let indent = if line.is_empty() { 0 } else { indent };
        out.push_str(&format!("{:indent$}{line}\n", ""));
    }
}

fn inline(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' | '\n' | '\t' | '\r' => c.escape_default().to_string(),
        c if needs_escape(c) => format!("\\u{:04X}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}
