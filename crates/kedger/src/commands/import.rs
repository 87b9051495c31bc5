//! `kedger import`

use std::path::PathBuf;

use kedger_cluster::{Error, Event};
use kedger_engine::Failure;
use kedger_import::{Imported, Setting};
use kedger_spec::{Manifests, Problem, Problems, Source};

use super::get::print_documents;
use crate::arguments;
use crate::context::Context;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Import {
    /// Convert a configuration file of hetzner-k3s, and list what has no equivalent
    HetznerK3s(HetznerK3s),
    /// Print the manifests of kOps' clusters in the state store, without the fields that kedger refuses
    Kops {
        /// One cluster [else: all]
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct HetznerK3s {
    /// The configuration file, or - for standard input
    #[arg(value_name = "FILE", value_parser = arguments::path)]
    file: PathBuf,
}

impl Import {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        match self {
            Self::HetznerK3s(command) => command.run(context),
            Self::Kops { cluster } => kops(context, context.named(cluster.as_deref())?).await,
        }
    }
}

async fn kops(context: &Context, named: Option<String>) -> Result<(), Error> {
    let store = context.store()?;
    let names = match named {
        Some(name) => vec![name],
        None => store.kops_clusters().await?,
    };
    let absent = |name: &str| Failure::permanent(format!("kOps has no cluster {name}in {store}"));
    let mut documents = Vec::new();
    for name in &names {
        let files = store.kops_cluster(name).await?;
        let files = files.ok_or_else(|| absent(&format!("{name} ")))?;
        let (manifests, found) =
            kedger_import::kops(&files.manifests, &files.ssh_public_keys, &check)?;
        (found.into_iter()).for_each(|problem| context.console.event(Event::Warning(problem)));
        documents.extend(manifests.documents());
    }
    if names.is_empty() {
        return Err(absent("").into());
    }
    print_documents(Format::Yaml, &documents, false)?;
    context.console.say(
        "The manifests take nothing over. To build a cluster beside kOps' own, give it another name, and run\n  kedger create -f FILE",
    );
    Ok(())
}

impl HetznerK3s {
    fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.named(None)?;
        if let Some(Err(why)) = name.as_deref().map(kedger_spec::check_cluster_name) {
            return Err(Problems::from(Problem::flag("--name", why)).into());
        }
        let setting = Setting {
            name: name.as_deref(),
            read: &named_file,
            check: &check,
        };
        let imported = kedger_import::hetzner_k3s(&arguments::source(&self.file)?, setting)?;
        report(context, imported)
    }
}

fn check(manifests: &Manifests) -> Result<Vec<Problem>, Problems> {
    crate::context::dependencies().warnings(manifests)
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
    if !imported.lost_defaults.is_empty() {
        let lost = imported.lost_defaults.join(", ");
        let note = format!("the new cluster will not have these defaults of hetzner-k3s: {lost}");
        context.console.event(Event::Note(note));
    }
    context.console.say(format!(
        "The manifests describe a new cluster, {}, and take nothing over. To store them, run\n  kedger create -f FILE",
        imported.manifests.cluster.name()
    ));
    Ok(())
}
