//! The field table, which says how kedger supports each field under a manifest's `spec`.
//!
//! In `fields.txt`, `[Kind path, …]` says whose fields follow, and a line at the margin gives their
//! [`Support`] and a note. An indented line names fields, after their [`Shape`] if they are applied.
//! `=` gives a flag, a key or a value's path that does not follow from the name, or the values that are
//! harmless, with commas between them.

mod schema;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::LazyLock;

pub use schema::json_schema;

use crate::Kind;

/// How kedger supports a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Applied,
    /// Applied, and unknown to kOps.
    Own,
    /// Applied as a flag of its component.
    Flag,
    /// Applied as a key of its component's configuration file.
    Config,
    /// Applied as a value of its add-on's chart.
    Value,
    /// Has no effect, and is ignored silently because nothing is lost.
    Needless,
    /// Has no effect, and causes a warning.
    Moot,
    Refused,
}

/// The type of a field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    Bool,
    Int,
    Duration,
    /// A number, or a text such as `100m`.
    Quantity,
    Texts,
    /// A map of strings.
    Map,
    /// A mapping that means something even when it is empty. Its fields have entries of their own.
    Block,
    /// The table does not look inside.
    Any,
}

/// One line of the reference.
#[derive(Clone, Debug)]
pub struct Entry {
    pub shape: Shape,
    pub support: Support,
    pub note: &'static str,
    /// What follows its `=`.
    pub operand: Option<&'static str>,
}

/// By path below `spec`, in which `[]` stands for every item of a list.
pub type Table = BTreeMap<String, Entry>;

static TABLES: LazyLock<BTreeMap<Kind, Table>> =
    LazyLock::new(|| parse(include_str!("fields.txt")));

/// The fields of one kind of manifest.
pub fn table(kind: Kind) -> &'static Table {
    &TABLES[&kind]
}

/// The entries inside the field at `path`, each with the rest of its own path.
pub(crate) fn below(kind: Kind, path: &str) -> Vec<(&'static str, &'static Entry)> {
    let later = table(kind).range::<str, _>((Bound::Excluded(path), Bound::Unbounded));
    let rests = later.map_while(|(other, entry)| Some((other.strip_prefix(path)?, entry)));
    let inside = rests.filter_map(|(rest, entry)| Some((rest.strip_prefix('.')?, entry)));
    inside.collect()
}

/// The keys that the mapping at `path` can have.
pub(crate) fn keys(kind: Kind, path: &str) -> &'static [&'static str] {
    static KEYS: LazyLock<BTreeMap<Kind, Keys>> =
        LazyLock::new(|| Kind::ALL.map(|kind| (kind, all_keys(table(kind)))).into());
    KEYS[&kind].get(path).map_or(&[], Vec::as_slice)
}

type Keys = BTreeMap<&'static str, Vec<&'static str>>;

fn all_keys(table: &'static Table) -> Keys {
    let mut all = Keys::new();
    for path in table.keys() {
        let mut start = 0_usize;
        for part in path.split('.') {
            let keys = all.entry(&path[..start.saturating_sub(1)]).or_default();
            let key = part.trim_end_matches("[]");
            if !keys.contains(&key) {
                keys.push(key);
            }
            start += part.len() + 1;
        }
    }
    all
}

pub(crate) fn join(path: &str, key: &str) -> String {
    match path {
        "" => key.to_owned(),
        _ => format!("{path}.{key}"),
    }
}

impl Support {
    pub fn is_applied(self) -> bool {
        !matches!(self, Self::Needless | Self::Moot | Self::Refused)
    }
}

impl Entry {
    /// The flag that the field at `path` is named after, whether or not kedger passes it on.
    pub(crate) fn flag(&self, path: &str) -> String {
        let target = self.target(path).filter(|_| self.support == Support::Flag);
        target.unwrap_or_else(|| kebab(path.rsplit('.').next().unwrap_or(path)))
    }

    /// The flag, the configuration key or the chart value that the field at `path` sets.
    pub fn target(&self, path: &str) -> Option<String> {
        let name = path.rsplit('.').next().unwrap_or(path);
        match (self.support, self.operand) {
            (Support::Flag | Support::Config | Support::Value, Some(target)) => {
                Some(target.to_owned())
            }
            (Support::Flag, None) => Some(kebab(name)),
            (Support::Config | Support::Value, None) => Some(name.to_owned()),
            _ => None,
        }
    }
}

/// `cpuCFSQuota` becomes `cpu-cfs-quota`.
fn kebab(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut flag = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let begins_word = index > 0
            && letter.is_uppercase()
            && (!letters[index - 1].is_uppercase()
                || letters
                    .get(index + 1)
                    .is_some_and(|next| next.is_lowercase()));
        flag.extend(begins_word.then_some('-'));
        flag.push(letter.to_ascii_lowercase());
    }
    flag
}

fn parse(text: &'static str) -> BTreeMap<Kind, Table> {
    let mut tables: BTreeMap<Kind, Table> = Kind::ALL.map(|kind| (kind, Table::new())).into();
    let (mut owners, mut support, mut note) = (Vec::new(), Support::Refused, "");
    for line in text
        .lines()
        .filter(|l| !l.is_empty() && !l.starts_with('#'))
    {
        if let Some(list) = line.strip_prefix('[').and_then(|l| l.strip_suffix(']')) {
            owners = list.split(", ").map(owner).collect();
        } else if !line.starts_with(' ') {
            let word;
            (word, note) = line.split_once(": ").unwrap_or((line, ""));
            support = named_fate(word);
        } else {
            let mut words = line.split_whitespace();
            let shape = support.is_applied().then(|| words.next()).flatten();
            let shape = shape.map_or(Shape::Any, named_shape);
            for word in words {
                let (name, operand) = match word.split_once('=') {
                    Some((name, operand)) => (name, Some(operand)),
                    None => (word, None),
                };
                for (kind, prefix) in &owners {
                    let entry = Entry {
                        shape,
                        support,
                        note,
                        operand,
                    };
                    let table = tables.entry(*kind).or_default();
                    let earlier = table.insert(join(prefix, name), entry);
                    debug_assert!(earlier.is_none(), "fields.txt has {prefix} {name} twice");
                }
            }
        }
    }
    tables
}

fn owner(text: &str) -> (Kind, &str) {
    let (name, prefix) = text.split_once(' ').unwrap_or((text, ""));
    match Kind::ALL.into_iter().find(|kind| kind.as_str() == name) {
        Some(kind) => (kind, prefix),
        None => unreachable!("fields.txt has the kind {name}"),
    }
}

fn named_fate(word: &str) -> Support {
    match word {
        "applied" => Support::Applied,
        "own" => Support::Own,
        "flag" => Support::Flag,
        "config" => Support::Config,
        "value" => Support::Value,
        "needless" => Support::Needless,
        "moot" => Support::Moot,
        "refused" => Support::Refused,
        _ => unreachable!("fields.txt has the support level {word}"),
    }
}

fn named_shape(word: &str) -> Shape {
    match word {
        "text" => Shape::Text,
        "bool" => Shape::Bool,
        "int" => Shape::Int,
        "duration" => Shape::Duration,
        "quantity" => Shape::Quantity,
        "texts" => Shape::Texts,
        "map" => Shape::Map,
        "block" => Shape::Block,
        "any" => Shape::Any,
        _ => unreachable!("fields.txt has the shape {word}"),
    }
}
