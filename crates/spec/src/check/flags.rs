//! The fields that the table turns into a component's flags and configuration.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::Field;
use crate::fields::{self, Shape, Support};
use crate::problem::quoted;
use crate::{FlagValue, Flags, parse_duration};

/// The flags that the block `section` of a `spec` sets.
pub(super) fn read(spec: &Field, section: &'static str) -> Flags {
    let values = targets(spec, section, Support::Flag)
        .filter_map(|(flag, field, shape)| Some((flag, value(&field, shape)?)));
    let extra = super::extra_args::read(spec, section);
    Flags(values.chain(extra.0).collect())
}

/// The same for keys of a configuration file.
pub(super) fn config(spec: &Field, section: &'static str) -> BTreeMap<String, Value> {
    let values = targets(spec, section, Support::Config).filter_map(|(key, field, shape)| {
        let text = single(&field, shape)?;
        let number = text.parse::<i64>().ok().filter(|_| shape == Shape::Int);
        Some((key, number.map_or(text.into(), Value::from)))
    });
    values.collect()
}

fn targets<'r, 'a>(
    spec: &Field<'r, 'a>,
    section: &'static str,
    support: Support,
) -> impl Iterator<Item = (String, Field<'r, 'a>, Shape)> {
    let block = spec.get(section);
    let entries = match block.is_absent() {
        true => Vec::new(),
        false => fields::below(spec.document().kind(), section),
    };
    let (entries, given) = (entries.into_iter(), block.value());
    entries
        .filter(move |(_, entry)| entry.support == support)
        .filter(move |(path, _)| path.split('.').take(1).all(|key| !given[key].is_null()))
        .filter_map(move |(path, entry)| Some((entry.target(path)?, block.at(path), entry.shape)))
}

fn value(field: &Field, shape: Shape) -> Option<FlagValue> {
    match shape {
        Shape::Texts => {
            let items = words(field);
            (!items.is_empty()).then(|| FlagValue::One(items.join(",")))
        }
        Shape::Map => {
            let are_switches = field.path().ends_with("featureGates");
            let pairs = field.entries().into_iter().filter_map(|(key, field)| {
                if key.contains([',', '=']) {
                    field.refuse("its key cannot hold `,` or `=`");
                }
                let field = field.required();
                let value = match are_switches {
                    true => single(&field, Shape::Bool),
                    false => field.text_that(is_one_item),
                };
                Some((key.to_owned(), value?))
            });
            let pairs: BTreeMap<_, _> = pairs.collect();
            (!pairs.is_empty()).then_some(FlagValue::Pairs(pairs))
        }
        _ => single(field, shape).map(FlagValue::One),
    }
}

/// The items of a list of strings.
pub(super) fn words(list: &Field) -> Vec<String> {
    let items = list.items().into_iter();
    items.filter_map(|item| item.required().plain()).collect()
}

fn single(field: &Field, shape: Shape) -> Option<String> {
    match shape {
        Shape::Bool => field.boolean().map(|value| value.to_string()),
        Shape::Int => field.parse(|text| match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => Ok(text.to_owned()),
            _ => Err(format!("{} is not a plain whole number", quoted(text))),
        }),
        Shape::Duration => field.text_that(|text| parse_duration(text).map(drop)),
        Shape::Quantity => field.parse(decimal),
        _ => field.plain(),
    }
}

fn is_one_item(text: &str) -> Result<(), String> {
    match text.contains([',', '\0']) {
        true => Err("cannot hold a comma or a NUL character".to_owned()),
        false => Ok(()),
    }
}

/// kOps stores 0.1 as `100m`, and the flags take plain numbers.
fn decimal(text: &str) -> Result<String, String> {
    let (digits, divisor, factor) = match (text.strip_suffix('m'), text.strip_suffix('k')) {
        (Some(digits), _) => (digits, 1000.0, 1.0),
        (_, Some(digits)) => (digits, 1.0, 1000.0),
        _ => (text, 1.0, 1.0),
    };
    let number = digits.parse::<f64>().ok().filter(|it| it.is_finite());
    let number = number.ok_or_else(|| format!("{} is not a number", quoted(text)))?;
    Ok((number * factor / divisor).to_string())
}
