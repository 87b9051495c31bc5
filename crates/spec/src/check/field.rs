//! Reads fields so that every problem is collected and every unread field is noticed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::Value;

use crate::problem::{UNKNOWN_FIELD, listed, nearest, quoted};
use crate::{Document, Problem, path};

/// The errors and warnings found so far.
#[derive(Default)]
pub(super) struct Findings {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// Warnings about keys that look misspelt.
    pub slips: Vec<Problem>,
}

/// One document while it is being read.
pub(super) struct Reader<'a> {
    document: &'a Document,
    findings: &'a RefCell<Findings>,
    /// For each mapping that was opened, the keys that were asked for.
    asked: RefCell<BTreeMap<String, BTreeSet<&'a str>>>,
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a Document, findings: &'a RefCell<Findings>) -> Self {
        Self {
            document,
            findings,
            asked: RefCell::default(),
        }
    }
}

/// A place in a document, with or without a value.
///
/// Reading it returns `None` if it is absent or invalid. An invalid value has then been reported,
/// so rules that depend on the field are skipped instead of adding more errors.
#[derive(Clone)]
pub struct Field<'r, 'a> {
    reader: &'r Reader<'a>,
    path: String,
    value: &'a Value,
    /// Its parent is not a mapping, and that has been reported.
    orphaned: bool,
}

impl<'r, 'a> Field<'r, 'a> {
    pub(super) fn root(reader: &'r Reader<'a>) -> Self {
        Self {
            reader,
            path: String::new(),
            value: reader.document.value(),
            orphaned: false,
        }
    }

    pub fn document(&self) -> &'a Document {
        self.reader.document
    }

    /// Such as `spec.subnets[0].zone`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its value, unchecked. That of an absent field is null.
    pub fn value(&self) -> &'a Value {
        self.value
    }

    /// As in kOps, a null or an empty text is the same as no field.
    pub fn is_absent(&self) -> bool {
        self.value.is_null() || self.value == ""
    }

    /// The field under `key`, which from now on counts as read.
    pub fn get(&self, key: &'a str) -> Self {
        let orphaned = !self.open();
        self.reader
            .asked
            .borrow_mut()
            .entry(self.path.clone())
            .or_default()
            .insert(key);
        Self {
            orphaned,
            ..self.child(key)
        }
    }

    /// The field at a path of keys joined by dots.
    pub fn at(&self, keys: &'a str) -> Self {
        keys.split('.')
            .fold(self.clone(), |field, key| field.get(key))
    }

    /// Expects a mapping, whose keys get a warning unless they are read.
    pub fn open(&self) -> bool {
        self.reader
            .asked
            .borrow_mut()
            .entry(self.path.clone())
            .or_default();
        let fits = self.value.is_object() || self.is_absent();
        if !fits {
            self.mismatch("a mapping");
        }
        fits && !self.orphaned
    }

    /// Every field of a mapping.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.open();
        self.keys().map(|key| (key, self.get(key))).collect()
    }

    /// Every item of a list.
    pub fn items(&self) -> Vec<Self> {
        if !self.value.is_array() && !self.is_absent() {
            self.mismatch("a list");
        }
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items
            .map(|(i, value)| Self {
                path: path::item(&self.path, i),
                value,
                ..*self
            })
            .collect()
    }

    /// Every item of a list that must have some.
    pub fn required_items(&self) -> Vec<Self> {
        if self.value.as_array().is_some_and(Vec::is_empty) {
            self.refuse("must not be empty");
        }
        self.clone().required().items()
    }

    /// Reports the field if it is absent.
    pub fn required(self) -> Self {
        if self.is_absent() && !self.orphaned {
            self.refuse("is required");
        }
        self
    }

    /// Any scalar, as it was written.
    pub fn text(&self) -> Option<String> {
        match self.value {
            _ if self.is_absent() => None,
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(self.value.to_string()),
            _ => {
                self.mismatch("a single value");
                None
            }
        }
    }

    /// Text that is safe to pass to a program. No message repeats it.
    pub fn plain(&self) -> Option<String> {
        self.text_that(|text| match text.contains('\0') {
            true => Err("holds a NUL character".to_owned()),
            false => Ok(()),
        })
    }

    /// Text, turned into something else by `parse`.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        parse(&self.text()?)
            .map_err(|message| self.refuse(message))
            .ok()
    }

    /// Text that passes `rule`.
    pub fn text_that(&self, rule: impl FnOnce(&str) -> Result<(), String>) -> Option<String> {
        self.parse(|text| rule(text).map(|()| text.to_owned()))
    }

    /// The result of `read`, or the default if the field is absent. Without a default, it is required.
    pub fn or<T>(&self, default: Option<T>, read: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        match default {
            Some(default) if self.is_absent() => Some(default),
            _ => read(&self.clone().required()),
        }
    }

    /// A whole number within bounds, quoted or not.
    pub fn number(&self, least: u32, most: u32) -> Option<u32> {
        self.parse(|text| match text.parse::<u32>() {
            Ok(_) if text.len() > 1 && text.starts_with('0') => Err(format!(
                "{} could be octal; leave out the leading zero",
                quoted(text)
            )),
            Ok(number) if (least..=most).contains(&number) => Ok(number),
            _ => Err(format!(
                "{} is not a whole number from {least} to {most}",
                quoted(text)
            )),
        })
    }

    /// A boolean, in any of the spellings of YAML 1.1.
    pub fn boolean(&self) -> Option<bool> {
        self.parse(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" => Ok(false),
            _ => Err(format!("{} is neither true nor false", quoted(text))),
        })
    }

    /// One of several words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.parse(|text| choose(text, choices))
    }

    /// Reports an error here.
    pub fn refuse(&self, message: impl Display) {
        self.reader
            .findings
            .borrow_mut()
            .errors
            .push(self.problem(message));
    }

    /// Reports an error here, with advice.
    pub fn refuse_with(&self, message: impl Display, help: impl Into<String>) {
        self.reader
            .findings
            .borrow_mut()
            .errors
            .push(self.problem(message).with_help(help));
    }

    /// Reports a warning here, with advice.
    pub fn warn(&self, message: impl Display, help: impl Into<String>) {
        self.reader
            .findings
            .borrow_mut()
            .warnings
            .push(self.problem(message).with_help(help));
    }

    /// Reports a key that looks misspelt: a warning, which is also shown along with errors.
    pub(super) fn slip(&self, message: impl Display, help: String) {
        let problem = self.problem(message).with_help(help);
        self.reader.findings.borrow_mut().slips.push(problem);
    }

    /// Every field of a mapping, and whether it has been read. This does not mark any as read.
    pub(super) fn unseen_entries(&self) -> Vec<(&'a str, Self, bool)> {
        self.open();
        let asked = &self.reader.asked.borrow()[&self.path];
        let entry = |key| (key, self.child(key), asked.contains(key));
        self.keys().map(entry).collect()
    }

    /// Refuses each key of this mapping that has not been read.
    pub fn refuse_unread(&self) {
        let asked = self.reader.asked.borrow().get(&self.path).cloned();
        let asked = asked.unwrap_or_default();
        for key in self.keys().filter(|key| !asked.contains(key)) {
            let help = match nearest(key, asked.iter().copied()) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("the fields here are: {}", listed(&asked)),
            };
            self.get(key).refuse_with(UNKNOWN_FIELD, help);
        }
    }

    /// Warns about each key under this field that has not been read.
    pub(super) fn warn_about_unread(&self, message: &str) {
        if self.value.is_array() {
            return (self.items().iter()).for_each(|item| item.warn_about_unread(message));
        }
        let Some(asked) = self.reader.asked.borrow().get(&self.path).cloned() else {
            return;
        };
        for key in self.keys() {
            let child = self.child(key);
            if asked.contains(key) {
                child.warn_about_unread(message);
            } else if !child.is_absent() {
                let unused = asked
                    .iter()
                    .copied()
                    .filter(|known| self.value.get(known).is_none());
                let problem = child.problem(message);
                let mut findings = self.reader.findings.borrow_mut();
                match nearest(key, unused) {
                    Some(near) => findings
                        .slips
                        .push(problem.with_help(format!("did you mean {near}?"))),
                    None => findings.warnings.push(problem),
                }
            }
        }
    }

    fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value
            .as_object()
            .into_iter()
            .flat_map(|map| map.keys())
            .map(String::as_str)
    }

    fn child(&self, key: &str) -> Self {
        Self {
            path: path::key(&self.path, key),
            value: &self.value[key],
            ..*self
        }
    }

    fn problem(&self, message: impl Display) -> Problem {
        self.reader.document.problem(&self.path, message)
    }

    fn mismatch(&self, expected: &str) {
        let found = match self.value {
            Value::Object(_) => "a mapping",
            Value::Array(_) => "a list",
            _ => "a single value",
        };
        self.refuse(format!("must be {expected}, not {found}"));
    }
}

/// The meaning of one of several words, in any letter case.
pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(text));
    chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
        format!(
            "{} is not one of {}",
            quoted(text),
            listed(choices.iter().map(|(word, _)| word))
        )
    })
}
