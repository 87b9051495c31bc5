//! Reading a file whose keys have moved from one release to the next.

use std::cell::RefCell;
use std::collections::BTreeSet;

use kedger_spec::Field;
use serde_json::Value;

use crate::secrets::Secrets;

pub(super) const NO_EQUIVALENT: &str = "has no equivalent";

/// Before 2.0, every file had one of these.
const EARLY_KEYS: [&str; 3] = [
    "public_ssh_key_path",
    "ssh_key_path",
    "ssh_allowed_networks",
];

pub(super) struct Input<'r, 'a> {
    pub root: Field<'r, 'a>,
    /// Whether the file is for a release before 2.0, whose defaults differ.
    pub is_early: bool,
    secrets: &'r Secrets,
    needless: RefCell<BTreeSet<String>>,
}

impl<'r, 'a> Input<'r, 'a> {
    pub fn new(root: &Field<'r, 'a>, secrets: &'r Secrets) -> Self {
        let has = |key| root.value().get(key).is_some();
        Self {
            root: root.clone(),
            is_early: !has("networking") && EARLY_KEYS.into_iter().any(has),
            secrets,
            needless: RefCell::default(),
        }
    }

    pub fn at(&self, keys: &'a str) -> Field<'r, 'a> {
        self.root.at(keys)
    }

    /// The field at `keys`, or at `former` if only that is given.
    pub fn moved(&self, keys: &'a str, former: &'a str) -> Field<'r, 'a> {
        self.either(self.at(keys), self.at(former))
    }

    /// The same as it is written, for a field that is read elsewhere.
    pub fn moved_value(&self, key: &str, former: &str) -> &'a Value {
        let root = self.root.value();
        root.get(key).unwrap_or(&root[former])
    }

    pub fn either(&self, present: Field<'r, 'a>, former: Field<'r, 'a>) -> Field<'r, 'a> {
        let path = present.path();
        if former.is_absent() {
            return present;
        } else if !present.is_absent() {
            former.warn(format!("is left out for {path}"), "remove one of the two");
            return present;
        } else if !self.is_early {
            former.warn(
                format!("is taken for {path}, although the newest hetzner-k3s ignores it"),
                "remove it if your cluster was made without it",
            );
        }
        former
    }

    /// Lists a field, if it is given, among those that need no equivalent in the manifests.
    pub fn pass_over(&self, field: &Field) {
        if !field.is_absent() {
            self.needless.borrow_mut().insert(field.path().to_owned());
        }
    }

    /// For a boolean setting that in kedger is always `ours`.
    pub fn only(&self, field: &Field, ours: bool, help: &str) {
        match field.boolean() {
            Some(theirs) if theirs != ours => field.warn(format!("{theirs} {NO_EQUIVALENT}"), help),
            _ => self.pass_over(field),
        }
    }

    /// The commands or arguments of a list, without those that may hold a secret.
    pub fn lines(&self, list: &Field<'r, 'a>, help: &str) -> Vec<(String, Field<'r, 'a>)> {
        let mut lines = filled_items(list);
        lines.retain(|(text, item)| {
            let is_secret = self.secrets.may_be_in(text);
            if is_secret {
                item.warn("is left out, since it may hold a secret", help);
            }
            !is_secret
        });
        lines
    }

    pub fn needless(&self) -> Vec<String> {
        self.needless.take().into_iter().collect()
    }
}

/// Warns about a single value, if it is given, without repeating it.
pub(super) fn lacks(field: &Field, help: &str) {
    if field.text().is_some() {
        field.warn(NO_EQUIVALENT, help);
    }
}

pub(super) fn texts<'r, 'a>(list: &Field<'r, 'a>) -> Vec<(String, Field<'r, 'a>)> {
    let items = list.items().into_iter().map(Field::required);
    items
        .filter_map(|item| Some((item.text()?, item)))
        .collect()
}

/// The same for a list in which an empty item does nothing.
pub(super) fn filled_items<'r, 'a>(list: &Field<'r, 'a>) -> Vec<(String, Field<'r, 'a>)> {
    let items = list.items().into_iter();
    items
        .filter_map(|item| Some((item.text()?, item)))
        .collect()
}

/// A field's text, unless it is a template's `$VARIABLE`, for which the caller takes `instead`.
pub(super) fn filled(field: &Field, instead: &str) -> Option<String> {
    let text = field.text()?;
    let is_word = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let name = text.strip_prefix('$');
    if !name.is_some_and(|name| is_word(name.trim_matches(['{', '}']))) {
        return Some(text);
    }
    field.warn(
        format!("{text} has not been filled in, so {instead} is used"),
        "fill the template in: envsubst <FILE | kedger import hetzner-k3s -",
    );
    None
}
