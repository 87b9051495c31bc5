//! Parses YAML into values with line numbers, and writes values back as text.
//!
//! The syntax is left to `granit-parser`. Serde is not used on top of it, because it stops at the
//! first error, forgets lines, and reads the version `1.30` as 1.3.

mod parse;
mod scalar;
mod text;
mod tree;
mod write;

pub(crate) use parse::{Dialect, MAX_KEY_BYTES, parse};
pub(crate) use scalar::resolve;
pub(crate) use text::decode;
pub(crate) use tree::Flattener;
pub(crate) use write::write;

/// Something wrong at a line of the text being read.
#[derive(Debug)]
pub(crate) struct Fault {
    pub line: usize,
    pub message: String,
    pub help: &'static str,
}

impl Fault {
    pub fn new(line: usize, message: impl Into<String>, help: &'static str) -> Self {
        Self {
            line,
            message: message.into(),
            help,
        }
    }
}
