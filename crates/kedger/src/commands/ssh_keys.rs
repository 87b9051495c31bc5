//! `kedger create`, `get` and `delete sshpublickey`

use std::path::PathBuf;

use kedger_cluster::Error;
use kedger_engine::Failure;
use kedger_spec::{Document, Manifests, Problems};

use super::edit::report;
use super::get::print_documents;
use crate::arguments;
use crate::context::Context;
use crate::output::{Format, print, table};

#[derive(clap::Args)]
pub struct CreateSshKey {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The file with the public key
    #[arg(short = 'i', long, alias = "pubkey", value_name = "FILE", value_parser = arguments::path)]
    ssh_public_key: PathBuf,
}

#[derive(clap::Args)]
pub struct DeleteSshKey {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Only the key in this file [else: all]
    #[arg(short = 'i', long, value_name = "FILE", value_parser = arguments::path)]
    ssh_public_key: Option<PathBuf>,
}

impl CreateSshKey {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let source = arguments::source(&self.ssh_public_key)?;
        let add = |manifests: &mut Manifests| {
            let key = manifests.draft_ssh_key(&source).map_err(Problems::from)?;
            if manifests
                .ssh_keys
                .iter()
                .all(|stored| blobs(stored) != blobs(&key))
            {
                manifests.ssh_keys.push(key);
            }
            Ok(())
        };
        let edited = context.kedger()?.edit(&name, true, add).await?;
        Ok(report(
            context,
            &name,
            "Created sshcredential/admin",
            edited,
        )?)
    }
}

impl DeleteSshKey {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let source = self
            .ssh_public_key
            .as_deref()
            .map(arguments::source)
            .transpose()?;
        let remove = |manifests: &mut Manifests| {
            let keys = match &source {
                Some(source) => vec![manifests.draft_ssh_key(source).map_err(Problems::from)?],
                None => manifests.ssh_keys.clone(),
            };
            let found = keys
                .iter()
                .filter(|key| manifests.remove_ssh_keys(key))
                .count();
            if found == 0 {
                Err(unknown(&name).into())
            } else {
                Ok(())
            }
        };
        let edited = context.kedger()?.edit(&name, true, remove).await?;
        Ok(report(
            context,
            &name,
            "Deleted sshcredential/admin",
            edited,
        )?)
    }
}

pub async fn get(context: &Context, format: Format) -> Result<(), Error> {
    let store = context.store()?.cluster(&context.cluster(None)?)?;
    let keys = store.manifests().await?.ssh_keys;
    if format != Format::Table {
        return Ok(print_documents(format, &keys, false)?);
    }
    let rows = keys.iter().flat_map(|key| {
        key.ssh_keys()
            .map(|line| [key.name().to_owned(), line.to_owned()])
    });
    Ok(print(&table(["NAME", "PUBLICKEY"], rows))?)
}

pub fn unknown(cluster: &str) -> Failure {
    Failure::permanent(format!("{cluster} has no such SSH key"))
        .help("`kedger get sshpublickeys` lists them")
}

/// Keys are the same whatever their comments.
fn blobs(key: &Document) -> Vec<&str> {
    key.ssh_keys()
        .filter_map(|line| line.split_whitespace().nth(1))
        .collect()
}
