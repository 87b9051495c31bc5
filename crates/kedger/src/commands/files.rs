//! What the commands that take `-f` share.

use std::path::{Path, PathBuf};

use kedger_cluster::{Error, Event};
use kedger_engine::Failure;
use kedger_spec::{Document, Problem, Source};

use crate::arguments;
use crate::context::Context;
use crate::output::print;

/// The manifests in files, folders and standard input, with the text of the files that they include.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    let mut sources = Vec::new();
    for path in paths {
        for file in files_at(path)? {
            sources.push(arguments::source(&file)?);
        }
    }
    // A folder may also hold the Kubernetes objects that its Cluster includes.
    let mut documents =
        kedger_spec::read(&sources).or_else(|_| kedger_spec::read(&without_included(sources)))?;
    for document in &mut documents {
        document
            .include_files(|file| arguments::source(file).map_err(|failure| failure.message))?;
    }
    Ok(documents)
}

fn without_included(mut sources: Vec<Source>) -> Vec<Source> {
    let documents = sources.chunks(1).flat_map(kedger_spec::read).flatten();
    let included = documents.flat_map(|it| it.included_files());
    let included = Vec::from_iter(included.flat_map(std::fs::canonicalize));
    sources
        .retain(|it| !std::fs::canonicalize(&it.name).is_ok_and(|file| included.contains(&file)));
    sources
}

/// Names the stored groups and keys that the files lack.
pub fn note_unlisted(context: &Context, unlisted: &[Document], help: &str) {
    let names = Vec::from_iter(
        unlisted
            .iter()
            .map(|it| format!("{} {}", it.kind(), it.name())),
    );
    if !names.is_empty() {
        let names = names.join(", ");
        (context.console).say(format!(
            "note: these are stored but not in the files, and stay: {names}; {help}"
        ));
    }
}

/// Gives the warnings, and then a line for each document that was stored.
pub fn report(
    context: &Context,
    verb: &str,
    documents: &[Document],
    warnings: Vec<Problem>,
) -> Result<(), Failure> {
    for warning in warnings {
        context.console.event(Event::Warning(warning));
    }
    let line = |document: &Document| {
        let kind = document.kind().as_str().to_lowercase();
        format!("{verb} {kind}/{}\n", document.name())
    };
    print(&documents.iter().map(line).collect::<String>())
}

/// The path itself, or the manifests in it if it is a folder.
fn files_at(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let listed = path.read_dir().and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>, _>>()
    });
    let mut files = listed
        .map_err(|error| Failure::permanent(format!("cannot read {}: {error}", path.display())))?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| {
            ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        })
    });
    files.sort();
    if files.is_empty() {
        return Err(Failure::permanent(format!(
            "{} holds no .yaml, .yml or .json file",
            path.display()
        )));
    }
    Ok(files)
}
