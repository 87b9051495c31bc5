//! The parser's events to trees, with anchors and merge keys resolved and limits enforced.
//!
//! No message repeats a value of the text, since any of them may be a secret.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::scalar::resolve_as_kubectl;
use super::tree::{Content, Entry, Node};
use super::{Fault, resolve};
use crate::problem::quoted;

const MAX_DEPTH: usize = 64;
/// More than any label's key, and within YAML's 1,024 characters even when escaped.
pub(crate) const MAX_KEY_BYTES: usize = 400;

/// What differs between kinds of file.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// The value of unquoted text.
    resolve: fn(&str) -> Value,
    /// In one file, with its aliases expanded.
    max_values: usize,
}

impl Dialect {
    pub const KOPS: Self = Self {
        resolve,
        max_values: 100_000,
    };
    pub const KUBERNETES: Self = Self {
        resolve: resolve_as_kubectl,
        max_values: 1_000_000,
    };
    pub const VERBATIM: Self = Self {
        resolve: |text| match text {
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            _ => text.into(),
        },
        ..Self::KOPS
    };
}

/// The documents of `text` up to its first fault of syntax, and all faults up to there.
pub(crate) fn parse(text: &str, dialect: Dialect) -> (Vec<Rc<Node>>, Vec<Fault>) {
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        dialect,
        anchors: HashMap::new(),
        values: 0,
        documents: Vec::new(),
        faults: Vec::new(),
    };
    if let Err(fault) = builder.stream() {
        builder.faults.push(blame_paste(text, fault));
    }
    (builder.documents, builder.faults)
}

struct Builder<'t> {
    parser: Parser<'t, StrInput<'t>>,
    dialect: Dialect,
    anchors: HashMap<usize, Rc<Node>>,
    values: usize,
    documents: Vec<Rc<Node>>,
    /// The errors after which parsing can continue.
    faults: Vec<Fault>,
}

impl<'t> Builder<'t> {
    fn stream(&mut self) -> Result<(), Fault> {
        while let Some((event, _)) = self.next()? {
            if matches!(event, Event::DocumentStart { .. }) {
                let document = self.next_node(0)?;
                self.documents.extend(document);
            }
        }
        Ok(())
    }

    /// The next event and its line, or nothing at the end of a collection or of the text.
    fn next(&mut self) -> Result<Option<(Event<'t>, usize)>, Fault> {
        for result in &mut self.parser {
            let (event, span) = result.map_err(syntax)?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::DocumentStart { .. } => return Ok(Some((event, span.start.line()))),
                _ if event.is_node() => return Ok(Some((event, span.start.line()))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn next_node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, Fault> {
        let Some((event, line)) = self.next()? else {
            return Ok(None);
        };
        if let Some(id) = event.alias_id() {
            return self.alias(id, line, depth).map(Some);
        }
        self.count(1, depth + 1, line)?;
        let is_text = self.tagged_as_text(event.tag(), line);
        let content = match event.scalar() {
            Some((text, ScalarStyle::Plain { .. })) if !is_text => {
                Content::Scalar((self.dialect.resolve)(text))
            }
            Some((text, _)) => Content::Scalar(text.into()),
            None if matches!(event, Event::SequenceStart { .. }) => self.list(depth + 1)?,
            None => self.mapping(depth + 1)?,
        };
        let node = Node::new(line, content);
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, Rc::clone(&node));
        }
        Ok(Some(node))
    }

    fn alias(&mut self, id: usize, line: usize, depth: usize) -> Result<Rc<Node>, Fault> {
        let node = self.anchors.get(&id).cloned().ok_or_else(|| {
            Fault::new(
                line,
                "an alias is inside its own anchor",
                "write the value out",
            )
        })?;
        self.count(node.size, depth + node.height, line)?;
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut items = Vec::new();
        while let Some(item) = self.next_node(depth)? {
            items.push(item);
        }
        Ok(Content::List(items))
    }

    fn mapping(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut entries: BTreeMap<Rc<str>, Entry> = BTreeMap::new();
        let mut merged = Vec::new();
        while let Some((event, line)) = self.next()? {
            let (key, is_merge) = self.key(&event, line)?;
            let Some(node) = self.next_node(depth)? else {
                break;
            };
            if is_merge {
                if !merged.is_empty() {
                    let help = "merge several mappings with `<<: [*first, *second]`";
                    self.faults
                        .push(Fault::new(line, "the key \"<<\" is repeated", help));
                }
                merged.push(Entry { line, node });
            } else if let Some(first) = entries.get(&key) {
                let message = format!(
                    "the key {} is repeated from line {}",
                    quoted(&key),
                    first.line
                );
                let help = "keep one of them; if a new manifest begins here, put `---` before it";
                self.faults.push(Fault::new(line, message, help));
            } else {
                entries.insert(key, Entry { line, node });
            }
        }
        for merge in &merged {
            self.merge(merge, &mut entries);
        }
        Ok(Content::Mapping(entries))
    }

    /// A key as it is written, and whether it is the merge key.
    fn key(&mut self, event: &Event<'_>, line: usize) -> Result<(Rc<str>, bool), Fault> {
        let Some((key, style)) = event.scalar() else {
            let help =
                "quote values that begin with `{` or `[`; if this is a template, render it first";
            return Err(Fault::new(line, "a key is not plain text", help));
        };
        if key.len() > MAX_KEY_BYTES || key.contains(char::is_control) {
            let message = format!("a key has control characters or over {MAX_KEY_BYTES} bytes");
            return Err(Fault::new(
                line,
                message,
                "look for a missing quote or line break",
            ));
        }
        if let Some(id) = event.anchor_id() {
            self.anchors
                .insert(id, Node::new(line, Content::Scalar(key.into())));
        }
        Ok((
            key.into(),
            key == "<<" && matches!(style, ScalarStyle::Plain { .. }),
        ))
    }

    /// A mapping's own keys win over merged ones, and earlier merged ones over later.
    fn merge(&mut self, merge: &Entry, into: &mut BTreeMap<Rc<str>, Entry>) {
        for source in merge.node.one_or_many() {
            let Content::Mapping(entries) = &source.content else {
                let help = "write `<<: *anchor`, where the anchor is on a mapping";
                self.faults
                    .push(Fault::new(merge.line, "only mappings can be merged", help));
                return;
            };
            for (key, entry) in entries {
                into.entry(Rc::clone(key)).or_insert_with(|| entry.clone());
            }
        }
    }

    fn tagged_as_text(&mut self, tag: Option<&Tag>, line: usize) -> bool {
        let Some(tag) = tag else { return false };
        if tag.core_suffix().is_none() {
            let help = "quote a value that begins with `!`";
            self.faults
                .push(Fault::new(line, "this YAML tag has no meaning here", help));
        }
        tag.core_suffix() == Some("str")
    }

    fn count(&mut self, values: usize, depth: usize, line: usize) -> Result<(), Fault> {
        self.values += values;
        if depth > MAX_DEPTH {
            let message = format!("values are nested more than {MAX_DEPTH} deep");
            return Err(Fault::new(
                line,
                message,
                "check that this file is a manifest",
            ));
        }
        let most = self.dialect.max_values;
        if self.values > most {
            let message = format!("the file expands to more than {most} values");
            return Err(Fault::new(
                line,
                message,
                "use fewer aliases, or split the file",
            ));
        }
        Ok(())
    }
}

fn syntax(error: ScanError) -> Fault {
    let help = "check the indentation, quotes and brackets on this line and the one before";
    Fault::new(
        error.marker().line(),
        format!("invalid YAML: {}", error.info()),
        help,
    )
}

/// The parser's errors do not mention what editors and web pages add to a text, such as a tab.
fn blame_paste(text: &str, mut fault: Fault) -> Fault {
    if text.contains('\u{a0}') {
        fault.help = "the file has no-break spaces, as copied from a web page; use plain ones";
    } else if text.trim_start().starts_with("```") {
        fault.help = "remove the lines with ```, which belong to Markdown";
    }
    let line = text
        .lines()
        .nth(fault.line.saturating_sub(1))
        .unwrap_or_default();
    let is_json = text.trim_start().starts_with(['{', '[']);
    if !is_json && line.trim_start_matches(' ').starts_with('\t') {
        return Fault::new(
            fault.line,
            "invalid YAML: a tab indents this line",
            "indent with spaces",
        );
    }
    fault
}
