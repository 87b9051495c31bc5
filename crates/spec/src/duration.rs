//! Durations as Go writes them.

use std::time::Duration;

use crate::problem::quoted;

/// Parses a duration such as `90s`, `1h30m`, `1.5h` or `0`. Negative ones are refused.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let nanoseconds = total(text.strip_prefix('+').unwrap_or(text)).ok_or_else(|| {
        format!(
            "{} is not a duration such as 90s, 10m or 1h30m",
            quoted(text)
        )
    })?;
    // Go's own limit, which also keeps the sum with any date from overflowing.
    match i64::try_from(nanoseconds) {
        Ok(nanoseconds) => Ok(Duration::from_nanos(nanoseconds.unsigned_abs())),
        Err(_) => Err(format!("{} is longer than 292 years", quoted(text))),
    }
}

fn total(text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut sum) = (text, 0_u128);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        sum = sum.saturating_add(scaled(number, nanoseconds_in(unit)?)?);
        if tail.is_empty() {
            return Some(sum);
        }
        rest = tail;
    }
}

fn nanoseconds_in(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

/// `number` times `unit`, without the rounding of floating point.
fn scaled(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let whole: u128 = format!("0{whole}").parse().ok()?;
    let part = fraction.chars().try_rfold(0, |below, digit| {
        Some((u128::from(digit.to_digit(10)?) * unit + below) / 10)
    })?;
    Some(whole.saturating_mul(unit).saturating_add(part))
}
