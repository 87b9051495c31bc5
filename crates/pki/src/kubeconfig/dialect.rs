//! Unquoted YAML scalars that our parser and kubectl's read differently.

use std::num::IntErrorKind::PosOverflow;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const BOOLEANS: [&str; 8] = ["true", "false", "yes", "no", "y", "n", "on", "off"];

/// Rewrites such scalars so that both parsers read them as kubectl does. Line numbers are kept.
pub(super) fn disambiguate(yaml: &str) -> String {
    let mut rewritten = yaml.to_owned();
    let words: Vec<_> = Parser::new_from_str(yaml)
        .map_while(Result::ok)
        .filter_map(|(event, span)| match event {
            Event::Scalar {
                value,
                style: ScalarStyle::Plain { .. },
                tag: None,
                ..
            } => Some((span.byte_range()?, value)),
            _ => None,
        })
        .filter(|(range, word)| yaml.get(range.clone()) == Some(word))
        .filter_map(|(range, word)| match is_mistaken(&word) {
            true => Some((range, format!("'{word}'"))),
            false => Some((range, octal(&word)?.to_string())),
        })
        .collect();
    for (range, word) in words.into_iter().rev() {
        rewritten.replace_range(range, &word);
    }
    rewritten
}

/// To Go, `0644` is 420.
fn octal(word: &str) -> Option<u64> {
    let digits = word.strip_prefix('0').filter(|it| !it.starts_with('+'))?;
    u64::from_str_radix(digits, 8).ok()
}

/// Go knows a keyword in three spellings only, and a number only if it fits. So kubectl writes an
/// ID such as `12e45678` without quotes.
fn is_mistaken(word: &str) -> bool {
    let lower = word.to_ascii_lowercase();
    if BOOLEANS.contains(&lower.as_str()) || lower == "null" {
        let is_capitalized = word[1..] == lower[1..];
        return !is_capitalized && word != word.to_ascii_uppercase();
    }
    if let Some(digits) = lower.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).is_err_and(|error| *error.kind() == PosOverflow);
    }
    word.parse().is_ok_and(|number: f64| !number.is_finite())
}
