//! Helm's errors, in terms of the user's files.
//!
//! Helm quotes the whole program, with the environment in it, so only the cause at the end is shown.

use kedger_spec::{Place, Problem};

use super::{FOLDER, path};

const MISSING: &str = "no value has the key";

/// `origins` are the files that the chart's templates were translated from.
pub(super) fn explain(error: &str, origins: &[String]) -> Problem {
    let error = error.split_once("Error: ").map_or(error, |(_, it)| it);
    let error = error
        .split("\n\nUse --debug")
        .next()
        .unwrap_or_default()
        .trim_end();
    for flag in ["--set", "--set-string"] {
        if let Some(cause) = error.strip_prefix(&format!("failed parsing {flag} data: ")) {
            return Problem::flag(flag, cause)
                .with_help("write key=value, with commas between several");
        }
    }
    let Some((place, rest)) = locate(error, origins) else {
        let cause = error.rsplit(": ").next().unwrap_or_default();
        return Problem::new(None, format!("Helm cannot render {}: {cause}", origins[0]));
    };
    let cause = match rest.rsplit_once(">: ") {
        Some((_, cause)) if error.starts_with("template: ") => cause,
        _ => rest.trim_start_matches([')', ':', ' ']),
    };
    let named = origins.iter().enumerate();
    let cause = named.fold(cause.to_owned(), |text, (index, name)| {
        text.replace(&path(index), name)
    });

    if let Some((_, rest)) = cause.split_once("no template ") {
        let name = rest.split(" associated with").next().unwrap_or_default();
        return Problem::new(Some(place), format!("there is no snippet {name}")).with_help(
            "give its folder with --snippets; a snippet's name is its file's, with the extension",
        );
    }
    match cause.contains(MISSING) {
        true => Problem::new(Some(place), cause).with_help(
            "give it with --values or --set, or allow missing values with --fail-on-missing=false",
        ),
        false => Problem::new(Some(place), cause),
    }
}

/// The innermost place in a user's file, and the text after it.
fn locate<'e>(error: &'e str, origins: &[String]) -> Option<(Place, &'e str)> {
    let marker = format!("{FOLDER}_");
    let mut places = error.match_indices(&marker).filter_map(|(at, _)| {
        let (index, rest) = error[at + marker.len()..].split_once(".tpl:")?;
        let (line, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let file = origins.get(index.parse::<usize>().ok()?)?.clone();
        let line = line.parse().ok()?;
        Some((Place::Line { file, line }, rest))
    });
    match error.starts_with("parse error") {
        true => places.next(),
        false => places.last(),
    }
}
