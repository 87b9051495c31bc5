//! One kubeconfig as an untyped tree, so that fields unknown to us survive.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::dialect;
use crate::{Error, Result, Secret};

const CURRENT_CONTEXT: &str = "current-context";

type Map = IndexMap<String, Node>;

/// A YAML value that keeps the order of its keys. It may hold credentials, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Node {
    Null,
    Bool(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(Map),
}

impl Node {
    /// The field `key`, if it is a string that is not empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.field(key)?.as_text()
    }

    fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    fn field(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(map) => map.get(key),
            _ => None,
        }
    }

    fn into_map(self) -> Map {
        match self {
            Self::Map(map) => map,
            _ => Map::new(),
        }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// A list of named entries.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Clusters,
    Contexts,
    Users,
}

impl Section {
    fn key(self) -> &'static str {
        match self {
            Self::Clusters => "clusters",
            Self::Contexts => "contexts",
            Self::Users => "users",
        }
    }

    /// The field beside `name` that holds an entry's settings.
    fn body_key(self) -> &'static str {
        self.key().trim_end_matches('s')
    }

    fn body(self, entry: &Node) -> &Node {
        entry.field(self.body_key()).unwrap_or(&Node::Null)
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Document(Map);

impl Document {
    pub fn new() -> Self {
        let header = [("apiVersion", "v1"), ("kind", "Config")];
        Self(
            header
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect(),
        )
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let bad = |line, reason| Error::BadKubeconfig {
            path: path.to_owned(),
            line,
            reason,
        };
        let text = decode(bytes).ok_or_else(|| bad(None, "it is not UTF-8 or UTF-16 text"))?;
        let text = dialect::disambiguate(text.trim_start_matches('\u{feff}'));
        // Only the line is taken from the parser's error, whose text quotes the file.
        let mut documents: Vec<Node> = serde_saphyr::from_str_multiple(&text).map_err(|error| {
            bad(
                error.location().map(|at| at.line()),
                "this is not valid YAML",
            )
        })?;
        if documents.len() > 1 {
            return Err(bad(None, "it holds more than one YAML document"));
        }
        match documents.pop() {
            None | Some(Node::Null) => Ok(Self::new()),
            Some(Node::Map(map)) if is_kubeconfig(&map) => Ok(Self(map)),
            Some(_) => Err(bad(None, "this is not a kubeconfig")),
        }
    }

    pub fn to_yaml(&self) -> Secret {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let yaml = serde_saphyr::to_string_with_options(&self.0, options);
        Secret::new(yaml.expect("a tree with string keys always serializes"))
    }

    pub fn current_context(&self) -> Option<&str> {
        self.0.get(CURRENT_CONTEXT)?.as_text()
    }

    pub fn set_current_context(&mut self, name: &str) {
        self.0.insert(CURRENT_CONTEXT.to_owned(), name.into());
    }

    /// The settings of the entry called `name`.
    pub fn get(&self, section: Section, name: &str) -> Option<&Node> {
        let entry = self
            .entries(section)
            .iter()
            .find(|entry| is_named(entry, name))?;
        Some(section.body(entry))
    }

    /// The settings of every entry.
    pub fn bodies(&self, section: Section) -> impl Iterator<Item = &Node> {
        self.entries(section)
            .iter()
            .map(move |entry| section.body(entry))
    }

    /// Sets and unsets some settings of an entry, which is added if it is missing.
    pub fn put(
        &mut self,
        section: Section,
        name: &str,
        set: &[(&str, impl Clone + Into<Node>)],
        unset: &[&str],
    ) {
        let mut entries = self.entries(section).to_vec();
        let found = entries.iter().position(|entry| is_named(entry, name));
        let index = found.unwrap_or(entries.len());
        let old = found.map_or(Node::Null, |index| entries.remove(index));

        let mut body = section.body(&old).clone().into_map();
        body.retain(|key, _| !unset.contains(&key.as_str()));
        body.extend(
            set.iter()
                .map(|(key, value)| ((*key).to_owned(), value.clone().into())),
        );

        let mut entry = old.into_map();
        entry.insert("name".to_owned(), name.into());
        entry.insert(section.body_key().to_owned(), Node::Map(body));
        entries.insert(index, Node::Map(entry));
        self.0.insert(section.key().to_owned(), Node::List(entries));
    }

    /// Removes an entry, and returns whether it was there.
    pub fn remove(&mut self, section: Section, name: &str) -> bool {
        let Some(Node::List(entries)) = self.0.get_mut(section.key()) else {
            return false;
        };
        entries
            .extract_if(.., |entry| is_named(entry, name))
            .count()
            > 0
    }

    fn entries(&self, section: Section) -> &[Node] {
        match self.0.get(section.key()) {
            Some(Node::List(entries)) => entries,
            _ => &[],
        }
    }
}

fn is_named(entry: &Node, name: &str) -> bool {
    entry.text("name") == Some(name)
}

fn is_kubeconfig(map: &Map) -> bool {
    let is_list = |section: Section| {
        matches!(
            map.get(section.key()),
            None | Some(Node::Null | Node::List(_))
        )
    };
    matches!(
        map.get("kind").and_then(Node::as_text),
        None | Some("Config")
    ) && [Section::Clusters, Section::Contexts, Section::Users]
        .into_iter()
        .all(is_list)
}

/// PowerShell's `>` writes UTF-16, which kubectl reads by its byte-order mark.
fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}
