//! Other programs' settings, in which `007` and `1e3` may be passwords and so stay as written.

use serde_json::Value;

use crate::document::Places;
use crate::yaml::{self, Dialect, Fault, Flattener};
use crate::{Place, Problem, path};

/// A YAML or JSON document whose scalars are all text or null.
#[derive(Default)]
pub struct Verbatim {
    pub value: Value,
    pub(crate) places: Places,
}

impl Verbatim {
    /// Reads a file of at most one document. No problem quotes a value.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Problem> {
        Self::parse_lines(file, bytes).map_err(|fault| {
            let (file, line) = (file.to_owned(), fault.line);
            Problem::new(Some(Place::Line { file, line }), fault.message).with_help(fault.help)
        })
    }

    fn parse_lines(file: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let text = yaml::decode(bytes)?;
        let (nodes, faults) = yaml::parse(&text, Dialect::VERBATIM);
        if let Some(fault) = faults.into_iter().next() {
            return Err(fault);
        }
        let (mut flattener, mut found) = (Flattener::new(file), Self::default());
        for node in nodes {
            let (value, places) = flattener.document(&node)?;
            if found.value.is_null() {
                found = Self { value, places };
            } else if !value.is_null() {
                let help = "join the two, and remove the `---` between them";
                return Err(Fault::new(node.line, "a second document begins", help));
            }
        }
        Ok(found)
    }

    /// Where the value under these keys is, or else the nearest one above it.
    pub fn place(&self, keys: &[&str]) -> Option<&Place> {
        (0..=keys.len()).rev().find_map(|depth| {
            let keys = keys[..depth].iter();
            let at = keys.fold(String::new(), |at, key| path::key(&at, key));
            self.places.get(&at)
        })
    }
}
