//! Having the operator change a manifest in an editor, without ever losing what they wrote.

use std::io::IsTerminal;
use std::path::Path;

use kedger_cluster::{Edited, Error};
use kedger_engine::Failure;
use kedger_spec::{Document, Problems};

use crate::arguments;
use crate::context::{Context, variable};

/// Begins the lines that kedger puts above the manifest, and takes away again.
const REMARK: &str = "#| ";

/// Whether an editor can be used: one is configured, or there is a terminal.
pub fn is_at_hand() -> bool {
    chosen().is_some() || std::io::stdin().is_terminal()
}

fn chosen() -> Option<String> {
    ["KOPS_EDITOR", "EDITOR"].into_iter().find_map(variable)
}

/// Lets the operator edit `document`, and passes the result to `store`. On a terminal, an invalid
/// manifest is opened again, until it is valid or left unchanged.
pub async fn edit(
    context: &Context,
    document: &Document,
    store: impl AsyncFn(Document) -> Result<Edited, Error>,
) -> Result<Edited, Error> {
    if !is_at_hand() {
        let failure = Failure::permanent("there is no terminal for an editor");
        return Err(failure
            .help("use --set, or `kedger replace -f`; or name a program in EDITOR")
            .into());
    }
    let unwritable = |error| Failure::permanent(format!("cannot write a file to edit: {error}"));
    let file = tempfile::Builder::new()
        .prefix("kedger-edit-")
        .suffix(".yaml")
        .tempfile()
        .map_err(unwritable)?;
    let mut text = document.to_yaml().into_bytes();
    let mut refused: Option<Error> = None;
    let error = loop {
        let remarks = refused.iter().flat_map(|error| {
            error
                .to_string()
                .lines()
                .map(|line| format!("{REMARK}{line}\n"))
                .collect::<Vec<_>>()
        });
        std::fs::write(
            &file,
            [remarks.collect::<String>().as_bytes(), &text].concat(),
        )
        .map_err(unwritable)?;
        if let Err(failure) = open(file.path()).await {
            break failure.into();
        }
        let mut source = arguments::source(file.path())?;
        let lines = source.bytes.split_inclusive(|byte| *byte == b'\n');
        source.bytes = lines
            .filter(|line| !line.starts_with(REMARK.as_bytes()))
            .flatten()
            .copied()
            .collect();
        if let Some(error) = refused.take().filter(|_| source.bytes == text) {
            break error;
        }
        text.clone_from(&source.bytes);
        let outcome = match kedger_spec::read(&[source])
            .map_err(Error::from)
            .and_then(|read| only(read, document))
        {
            Ok(edited) => store(edited).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(edited) => return Ok(edited),
            Err(error @ Error::Input(_)) if std::io::stdin().is_terminal() => refused = Some(error),
            Err(error) => break error,
        }
    };
    if let Ok((_, path)) = file.keep() {
        context.console.say(format!(
            "Nothing was changed. Your text is kept in {}",
            path.display()
        ));
    }
    Err(error)
}

/// The one document that must come back: of the same kind and name.
fn only(mut read: Vec<Document>, like: &Document) -> Result<Document, Error> {
    let Some(edited) = read.pop().filter(|_| read.is_empty()) else {
        let message = format!("the file must hold one {} and nothing else", like.kind());
        return Err(Problems::from(kedger_spec::Problem::new(None, message)).into());
    };
    let identity = |document: &Document| {
        (
            document.kind(),
            document.name().to_owned(),
            document.cluster_name().map(str::to_owned),
        )
    };
    if identity(&edited) != identity(like) {
        let problem = edited.problem(
            "metadata.name",
            "a manifest's kind, name and cluster cannot change",
        );
        return Err(Problems::from(problem.with_help("put them back")).into());
    }
    Ok(edited)
}

async fn open(file: &Path) -> Result<(), Failure> {
    let editor = chosen().unwrap_or_else(|| "vi".to_owned());
    // As for git, the variable is a line for the shell.
    let mut command = tokio::process::Command::new("sh");
    let status = command
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .arg(file)
        .status()
        .await;
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(
            Failure::permanent(format!("the editor, {editor}, ended with {status}"))
                .help("EDITOR chooses another"),
        ),
        Err(error) => Err(Failure::permanent(format!(
            "cannot start {editor}: {error}"
        ))),
    }
}
