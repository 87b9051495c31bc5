//! What the commands that take `-f` share.

use std::path::{Path, PathBuf};

use kedger_cluster::{Error, Event};
use kedger_engine::Failure;
use kedger_spec::{Document, Place, Problem, Source};

use super::download;
use crate::arguments;
use crate::context::Context;
use crate::output::print;

/// The manifests in files, folders, URLs and standard input, with the text of the files that they include.
pub async fn read(context: &Context, given: &[String]) -> Result<Vec<Document>, Error> {
    let (mut sources, mut downloaded) = (Vec::new(), Vec::new());
    for location in given.iter().flat_map(|list| split(list)) {
        if download::is_url(&location) {
            let source = source(context, &location).await?;
            downloaded.push(source.name.clone());
            sources.push(source);
            continue;
        }
        for file in files_at(&path(&location)?)? {
            sources.push(arguments::source(&file)?);
        }
    }
    // A folder may also hold the Kubernetes objects that its Cluster includes.
    let mut documents =
        kedger_spec::read(&sources).or_else(|_| kedger_spec::read(&without_included(sources)))?;
    for document in &mut documents {
        if matches!(document.place("kind"), Some(Place::Line { file, .. }) if downloaded.contains(&file))
        {
            download::refuse_paths(document)?;
        }
        document
            .include_files(|file| arguments::source(file).map_err(|failure| failure.message))?;
    }
    Ok(documents)
}

/// One file, URL or standard input.
pub async fn source(context: &Context, location: &str) -> Result<Source, Error> {
    match download::is_url(location) {
        true => context.unless_interrupted(download::source(location)).await,
        false => Ok(arguments::source(&path(location)?)?),
    }
}

pub fn has_folder(given: &[String]) -> bool {
    let mut locations = given.iter().flat_map(|list| split(list));
    locations.any(|location| path(&location).is_ok_and(|path| path.is_dir()))
}

fn path(location: &str) -> Result<PathBuf, Failure> {
    arguments::path(location).map_err(Failure::permanent)
}

/// Splits a list at its commas. One in a URL's password or query is part of that URL.
fn split(list: &str) -> Vec<String> {
    let is_open = |url: &str| url.contains('?') || url.matches('/').count() == 2;
    let mut locations: Vec<String> = Vec::new();
    for part in list.split(',') {
        match locations.last_mut() {
            Some(url) if download::is_url(url) && is_open(url) && !download::is_url(part) => {
                *url = format!("{url},{part}");
            }
            _ => locations.push(part.to_owned()),
        }
    }
    locations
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
