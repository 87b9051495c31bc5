//! Labels and their selectors.

use std::collections::BTreeMap;

use super::input::{is_host_name, is_word};
use super::refusal::{Refusal, Result, require};

pub(super) type Labels = BTreeMap<String, String>;

pub(super) fn check(labels: &Labels) -> Result<()> {
    for (key, value) in labels {
        require(is_key(key), "labels", &format!("invalid key {key:?}"))?;
        let reserved = key.starts_with("hetzner.cloud/");
        require(!reserved, "labels", "the prefix hetzner.cloud/ is reserved")?;
        let rule = format!("invalid value {value:?}");
        require(is_value(value), "labels", &rule)?;
    }
    Ok(())
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_host_name(prefix) && is_word(name, "-_.", 63),
        None => is_word(key, "-_.", 63),
    }
}

fn is_value(value: &str) -> bool {
    value.is_empty() || is_word(value, "-_.", 63)
}

/// Terms that must all hold.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Selector {
    pub text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    key: String,
    /// Without them, any value will do.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self> {
        let mut in_list = false;
        let parts = text.split(|letter| {
            in_list = (in_list || letter == '(') && letter != ')';
            letter == ',' && !in_list
        });
        let terms: Option<_> = parts.map(|part| Term::parse(part.trim())).collect();
        match terms {
            Some(terms) => Ok(Self {
                text: text.into(),
                terms,
            }),
            None => Err(Refusal::invalid("label_selector", "cannot be parsed")),
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms.iter().all(|term| term.holds(labels))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, list)) = text.split_once('(') {
            let (key, negated) = match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => (key, false),
                [key, "notin"] => (key, true),
                _ => return None,
            };
            (key, Some(list.strip_suffix(')')?), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Some(value), false)
        } else {
            let absent = text.strip_prefix('!');
            (absent.unwrap_or(text), None, absent.is_some())
        };
        let values: Option<Vec<String>> =
            values.map(|list| list.split(',').map(|it| it.trim().into()).collect());
        let key = key.trim().to_owned();
        let valid = is_key(&key) && values.iter().flatten().all(|value| is_value(value));
        valid.then_some(Self {
            key,
            values,
            negated,
        })
    }

    fn holds(&self, labels: &Labels) -> bool {
        let listed = |value| self.values.as_ref().is_none_or(|all| all.contains(value));
        labels.get(&self.key).is_some_and(listed) != self.negated
    }
}
