//! Everything that the command prints.

mod console;
mod deletion;
mod errors;
mod plan;
mod prometheus;
mod status;
mod timings;

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use kedger_engine::Failure;
use serde::Serialize;
use tabwriter::TabWriter;

pub use console::Console;
pub use deletion::{deletion_document, describe_kept, describe_removals};
pub use plan::{PlanFormat, Review, amount, describe_cost};
pub use prometheus::to_metrics;
pub use status::{describe_all, describe_status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Yaml,
    Json,
}

impl Format {
    /// Prints `value`, or what `table` makes of it.
    pub fn print(
        self,
        value: &impl Serialize,
        table: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        print(&match self {
            Self::Table => table(),
            Self::Yaml => serde_saphyr::to_string(value).map_err(Failure::permanent)?,
            Self::Json => serde_json::to_string_pretty(value).map_err(Failure::permanent)? + "\n",
        })
    }
}

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Prints the errors as the command's JSON document, unless it has printed one of its own.
pub fn print_errors(error: &kedger_cluster::Error) {
    if !HAS_PRINTED.load(Ordering::Relaxed) {
        // Standard error has them too.
        _ = Format::Json.print(&errors::errors_document(error), String::new);
    }
}

/// Writes a result. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Failure> {
    HAS_PRINTED.fetch_or(!text.is_empty(), Ordering::Relaxed);
    let mut stdout = std::io::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::permanent(format!(
            "cannot write the output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Text from a machine or an API, without control characters that could affect the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

/// Aligned columns under their headings, sorted as kOps sorts them.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort();
    ordered_table(headings, rows)
}

/// The same in the order of `rows`.
pub fn ordered_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    columns([headings.map(str::to_owned)].into_iter().chain(rows))
}

fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let lines = rows.into_iter().map(|row| {
        row.map(|cell| cell.replace(char::is_control, " "))
            .join("\t")
            + "\n"
    });
    let text: String = lines.collect();
    let mut writer = TabWriter::new(Vec::new());
    let aligned = writer
        .write_all(text.as_bytes())
        .ok()
        .and_then(|()| writer.into_inner().ok());
    aligned
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or(text)
}
