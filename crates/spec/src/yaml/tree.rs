//! Parsed YAML, and its conversion to a value with the line of each path.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::Fault;
use crate::document::Places;
use crate::{MAX_FILE_BYTES, Place, path};

/// A value of the text. An alias shares the node of its anchor.
pub(crate) struct Node {
    pub line: usize,
    pub(super) content: Content,
    /// How many values it has once its aliases are expanded, itself included.
    pub(super) size: usize,
    /// Its nesting depth once its aliases are expanded.
    pub(super) height: usize,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Rc<Node>>),
    Mapping(BTreeMap<Rc<str>, Entry>),
}

/// A mapping's value, with the line of its key.
#[derive(Clone)]
pub(super) struct Entry {
    pub line: usize,
    pub node: Rc<Node>,
}

impl Node {
    pub(super) fn new(line: usize, content: Content) -> Rc<Self> {
        let children: Vec<&Rc<Node>> = match &content {
            Content::Scalar(_) => Vec::new(),
            Content::List(items) => items.iter().collect(),
            Content::Mapping(entries) => entries.values().map(|entry| &entry.node).collect(),
        };
        let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        Rc::new(Self {
            line,
            content,
            size,
            height,
        })
    }

    /// Its value, unless its text exceeds `allowance`. The text's size is subtracted from `allowance`.
    pub fn expand(&self, allowance: &mut usize) -> Option<Value> {
        match &self.content {
            Content::Scalar(value) => {
                *allowance = allowance.checked_sub(value.as_str().map_or(0, str::len))?;
                Some(value.clone())
            }
            Content::List(items) => items.iter().map(|item| item.expand(allowance)).collect(),
            Content::Mapping(entries) => {
                let expand = |(key, entry): (&Rc<str>, &Entry)| {
                    *allowance = allowance.checked_sub(key.len())?;
                    Some((key.to_string(), entry.node.expand(allowance)?))
                };
                entries.iter().map(expand).collect()
            }
        }
    }

    /// A list's items, or any other value as a single item.
    pub fn one_or_many(self: &Rc<Self>) -> &[Rc<Self>] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

/// Expands the documents of one file, within one allowance of memory.
pub(crate) struct Flattener<'a> {
    file: &'a str,
    bytes: usize,
    places: Places,
}

impl<'a> Flattener<'a> {
    pub fn new(file: &'a str) -> Self {
        Self {
            file,
            bytes: 0,
            places: Places::new(),
        }
    }

    pub fn document(&mut self, node: &Node) -> Result<(Value, Places), Fault> {
        let value = self.value(node, String::new(), node.line)?;
        Ok((value, std::mem::take(&mut self.places)))
    }

    fn value(&mut self, node: &Node, at: String, line: usize) -> Result<Value, Fault> {
        self.spend(at.len(), line)?;
        let value = match &node.content {
            Content::Scalar(value) => {
                self.spend(value.as_str().map_or(0, str::len), line)?;
                value.clone()
            }
            Content::List(items) => {
                let items = items.iter().enumerate();
                let items = items.map(|(i, item)| self.value(item, path::item(&at, i), item.line));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            Content::Mapping(entries) => {
                let mut map = Map::new();
                for (key, Entry { line, node }) in entries {
                    map.insert(
                        key.to_string(),
                        self.value(node, path::key(&at, key), *line)?,
                    );
                }
                Value::Object(map)
            }
        };
        self.places.insert(
            at,
            Place::Line {
                file: self.file.to_owned(),
                line,
            },
        );
        Ok(value)
    }

    fn spend(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        if self.bytes > MAX_FILE_BYTES {
            let message = format!("the file expands to more than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Fault::new(
                line,
                message,
                "use fewer aliases, or split the file",
            ));
        }
        Ok(())
    }
}
