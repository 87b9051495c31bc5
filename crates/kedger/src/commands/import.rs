//! `kedger import`

use std::path::PathBuf;

use kedger_cluster::{Error, Event};
use kedger_import::{Imported, Setting};
use kedger_spec::{Problem, Problems, Source};

use super::get::print_documents;
use crate::arguments;
use crate::context::Context;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Import {
    /// Convert a configuration file of hetzner-k3s, and list what has no equivalent
    HetznerK3s(HetznerK3s),
}

#[derive(clap::Args)]
pub struct HetznerK3s {
    /// The configuration file, or - for standard input
    #[arg(value_name = "FILE", value_parser = arguments::path)]
    file: PathBuf,
}

impl Import {
    pub fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.named(None)?;
        if let Some(Err(why)) = name.as_deref().map(kedger_spec::check_cluster_name) {
            return Err(Problems::from(Problem::flag("--name", why)).into());
        }
        let setting = Setting {
            name: name.as_deref(),
            read: &named_file,
            check: &kedger_cluster::warnings,
        };
        let imported = match self {
            Self::HetznerK3s(command) => {
                kedger_import::hetzner_k3s(&arguments::source(&command.file)?, setting)?
            }
        };
        report(context, imported)
    }
}

/// Only a plain file, so that no input makes the command wait for a terminal or a pipe.
fn named_file(path: &str) -> Option<Source> {
    let path = PathBuf::from(".").join(arguments::path(path).ok()?);
    path.is_file().then(|| arguments::source(&path).ok())?
}

fn report(context: &Context, imported: Imported) -> Result<(), Error> {
    print_documents(Format::Yaml, &imported.manifests.documents(), false)?;
    for warning in imported.warnings {
        context.console.event(Event::Warning(warning));
    }
    if !imported.needless.is_empty() {
        let keys = imported.needless.join(", ");
        let note = format!("these need nothing in the manifests: {keys}");
        context.console.event(Event::Note(note));
    }
    context.console.say(format!(
        "The manifests describe a new cluster, {}, and take nothing over. To store them, run\n  kedger create -f FILE",
        imported.manifests.cluster.name()
    ));
    Ok(())
}
