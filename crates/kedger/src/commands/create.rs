//! `kedger create -f`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kedger_cluster::{Error, Event};
use kedger_engine::Failure;

use super::create_cluster::CreateCluster;
use crate::arguments;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Create {
    /// Manifests to check and store: a file, a folder, or - for standard input
    #[arg(short, long, value_name = "FILE", value_delimiter = ',', value_parser = arguments::path)]
    filename: Vec<PathBuf>,
    #[command(subcommand)]
    what: Option<What>,
}

#[derive(clap::Subcommand)]
enum What {
    /// Store a new cluster and show its plan; with --yes, build it
    Cluster(Box<CreateCluster>),
}

impl Create {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        match (self.what, self.filename.is_empty()) {
            (Some(What::Cluster(command)), true) => command.run(context).await,
            (None, false) => from_files(context, &self.filename).await,
            _ => Err(Failure::permanent("give either `create cluster` or `create -f FILE`").into()),
        }
    }
}

async fn from_files(context: &Context, paths: &[PathBuf]) -> Result<(), Error> {
    let mut sources = Vec::new();
    for path in paths {
        for file in files_at(path)? {
            sources.push(arguments::source(&file)?);
        }
    }
    let documents = kedger_spec::read(&sources)?;
    let created: String = documents
        .iter()
        .map(|document| {
            format!(
                "Created {}/{}\n",
                document.kind().to_string().to_lowercase(),
                document.name()
            )
        })
        .collect();
    let clusters: BTreeSet<_> = kedger_spec::cluster_names(&documents);
    for warning in context.kedger()?.create(documents).await? {
        context.console.event(Event::Warning(warning));
    }
    print(&created)?;
    for name in clusters {
        context.console.say(format!(
            "To build it, run\n  {}",
            context.suggest("update cluster", &name, "--yes --admin")
        ));
    }
    Ok(())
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
