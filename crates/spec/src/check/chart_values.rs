//! The fields that the table turns into a chart's values, and the forms that charts take.

use serde_json::{Map, Value, json};

use super::field::Field;
use super::flags;
use crate::fields::{self, Shape, Support};
use crate::problem::quoted;

/// The values that the block at `section` sets, as a mapping.
pub(super) fn read(spec: &Field, section: &'static str) -> Value {
    let (block, mut values) = (spec.at(section), json!({}));
    for (path, entry) in fields::below(spec.document().kind(), section) {
        if let Some(target) = entry.target(path)
            && entry.support == Support::Value
        {
            set(&mut values, &target, typed(&block.at(path), entry.shape));
        }
    }
    values
}

/// Puts a value, if there is one, at a path of keys joined by dots.
pub(super) fn set(values: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        *path.split('.').fold(values, |holder, key| &mut holder[key]) = value.into();
    }
}

/// Sets `image.repository` and `image.tag` from the block's `image`. Without a tag it has the chart's.
pub(super) fn set_image(values: &mut Value, block: &Field) {
    let Some(text) = block.get("image").text_that(crate::names::cloud_name) else {
        return;
    };
    let (repository, tag) = image(&text).ok().unzip();
    set(values, "image.repository", repository.or(Some(text)));
    set(values, "image.tag", tag);
}

pub(super) fn typed(field: &Field, shape: Shape) -> Option<Value> {
    match shape {
        Shape::Bool => field.boolean().map(Value::from),
        // To kOps a zero is the same as no field.
        Shape::Int => (field.number(0, u32::MAX).filter(|number| *number > 0)).map(Value::from),
        Shape::Quantity => field.text_that(quantity).map(Value::from),
        Shape::Texts => {
            let words = flags::words(field);
            (!words.is_empty()).then(|| words.into())
        }
        Shape::Map => {
            let pair = |(key, value): (&str, Field)| {
                (key.to_owned(), value.plain().unwrap_or_default().into())
            };
            let pairs = Map::from_iter(field.entries().into_iter().map(pair));
            (!pairs.is_empty()).then(|| pairs.into())
        }
        _ => field.plain().map(Value::from),
    }
}

pub(super) fn quantity(text: &str) -> Result<(), String> {
    amount(text).map(drop)
}

/// The number that a quantity stands for.
pub(super) fn amount(text: &str) -> Result<f64, String> {
    #[rustfmt::skip]
    const UNITS: [(&str, f64); 8] = [
        ("", 1.0), ("m", 1e-3), ("k", 1e3), ("M", 1e6), ("G", 1e9),
        ("Ki", 1024.0), ("Mi", 1_048_576.0), ("Gi", 1_073_741_824.0),
    ];
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - unit.len()].parse::<f64>().ok();
    let factor = UNITS.iter().find(|(known, _)| *known == unit);
    let amount = number
        .zip(factor)
        .map(|(number, (_, factor))| number * factor);
    amount.ok_or_else(|| format!("{} is not a quantity such as 100m or 300Mi", quoted(text)))
}

/// A digest stays with the tag, since the chart only joins the two parts with a colon.
pub(super) fn image(text: &str) -> Result<(String, String), String> {
    let name = text.split('@').next().unwrap_or_default();
    match name.rsplit_once(':') {
        Some((repository, tag))
            if !repository.is_empty() && !tag.is_empty() && !tag.contains('/') =>
        {
            let tag = &text[repository.len() + 1..];
            Ok((repository.to_owned(), tag.to_owned()))
        }
        _ => Err(format!("{} is not an image with a tag", quoted(text))),
    }
}

/// A registry's host, with a path or without, and with no slash at its end.
pub(super) fn registry(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:/".contains(c);
    match text.chars().all(is_allowed) && !text.contains("://") {
        true => Ok(text.trim_end_matches('/').to_owned()),
        false => Err("must be a registry such as registry.example.org/mirror".to_owned()),
    }
}

/// One of several words, in the spelling that is given here.
pub(super) fn word(field: &Field, words: &[&'static str]) -> Option<&'static str> {
    field.choice(&Vec::from_iter(words.iter().map(|word| (*word, *word))))
}
