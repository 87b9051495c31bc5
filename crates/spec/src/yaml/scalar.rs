//! What unquoted text means, and when text needs quotes.

use serde_json::{Number, Value};

/// The value of unquoted text.
///
/// It is a number only if that number prints as the same text. So `1.30` and `007` stay as they
/// were written, and the field that they are given to decides what they mean.
pub(crate) fn resolve(text: &str) -> Value {
    match text {
        "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

/// The value of unquoted text in YAML 1.1, which Kubernetes' tools read.
pub(super) fn resolve_as_kubectl(text: &str) -> Value {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => any_number(text).map_or_else(|| resolve(text), Value::Number),
    }
}

fn any_number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, unsigned.strip_prefix(prefix)?)))
        .filter(|(_, digits)| digits.starts_with(|c: char| c.is_ascii_hexdigit()))
        .unwrap_or((10, unsigned));
    let whole = i128::from_str_radix(&format!("{sign}{digits}"), radix).ok();
    let whole = whole.and_then(Number::from_i128);
    whole.or_else(|| Number::from_f64(text.parse().ok()?))
}

fn number(text: &str) -> Option<Number> {
    let whole = text.parse::<i128>().ok().and_then(Number::from_i128);
    let number = whole.or_else(|| Number::from_f64(text.parse().ok()?))?;
    (number.to_string() == text).then_some(number)
}

/// Whether every YAML parser reads `text` as the same string when it is unquoted.
pub(super) fn is_plain(text: &str) -> bool {
    let starts_well = match text.as_bytes() {
        [] | [b'-'] | [b'-', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => false,
        [first, ..] => !b" ?,[]{}#&*!|>'\"%@`".contains(first),
    };
    starts_well
        && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !looks_typed(text)
}

/// kOps reads YAML 1.1, which sees booleans, numbers and dates in more places than 1.2 does.
fn looks_typed(text: &str) -> bool {
    const WORDS: [&str; 14] = [
        "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off", ".inf", ".nan", "<<", "=",
    ];
    let text = text
        .trim_start_matches(['+', '-'])
        .to_ascii_lowercase()
        .replace('_', "");
    let digit = |c: char| c.is_ascii_digit();
    let date = text.split_once('-').is_some_and(|(year, rest)| {
        year.len() == 4 && year.chars().all(digit) && rest.starts_with(digit)
    });
    let base_60 = text.contains(':') && text.chars().all(|c| digit(c) || ":.".contains(c));
    let radix = ["0x", "0o", "0b"]
        .iter()
        .any(|prefix| text.starts_with(prefix));
    WORDS.contains(&text.as_str()) || text.parse::<f64>().is_ok() || date || base_60 || radix
}
