//! `kedger create`, `get` and `delete sshpublickey`

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kedger_cluster::{Edited, Error};
use kedger_engine::Failure;
use kedger_spec::{Document, Manifests, Problems};
use md5::{Digest, Md5};
use serde_json::json;

use super::edit::report;
use crate::arguments;
use crate::context::Context;
use crate::output::{Format, table};

#[derive(clap::Args)]
pub struct CreateSshKey {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The file with the public key
    #[arg(short = 'i', long, alias = "pubkey", value_name = "FILE", value_parser = arguments::path)]
    ssh_public_key: PathBuf,
}

#[derive(Default, clap::Args)]
pub struct DeleteSshKey {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Only the key in this file [else: all]
    #[arg(short = 'i', long, value_name = "FILE", value_parser = key_file)]
    ssh_public_key: Option<PathBuf>,
}

fn key_file(text: &str) -> Result<PathBuf, String> {
    match text {
        "" => Err("the file's name is empty; leave the flag out to delete every key".to_owned()),
        _ => arguments::path(text),
    }
}

impl CreateSshKey {
    /// For the old form, in which the argument is the key's name, which is always `admin`.
    pub fn of_admin(self) -> Self {
        Self {
            cluster: self.cluster.filter(|word| word != "admin"),
            ..self
        }
    }

    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let edited = add(context, &name, &self.ssh_public_key).await?;
        Ok(report(
            context,
            &name,
            "Created sshcredential/admin",
            edited,
        )?)
    }
}

/// Stores the key in that file, unless the cluster has it.
pub async fn add(context: &Context, name: &str, file: &Path) -> Result<Edited, Error> {
    let source = arguments::source(file)?;
    let add = |manifests: &mut Manifests| {
        let key = manifests.draft_ssh_key(&source).map_err(Problems::from)?;
        if (manifests.ssh_keys.iter()).all(|stored| blobs(stored) != blobs(&key)) {
            manifests.ssh_keys.push(key);
        }
        Ok(())
    };
    context.kedger()?.edit(name, true, add).await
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

pub async fn get(context: &Context, cluster: Option<&str>, format: Format) -> Result<(), Error> {
    let store = context.store()?.cluster(&context.cluster(cluster)?)?;
    let documents = store.manifests().await?.ssh_keys;
    let lines: Vec<_> = documents.iter().flat_map(Document::ssh_keys).collect();
    if lines.is_empty() && format == Format::Table {
        return Err(Failure::permanent("no SSH public key found").into());
    }
    let item = |line: &&str| json!({ "id": fingerprint(line), "publicKey": line });
    let items: Vec<_> = lines.iter().map(item).collect();
    let rows = lines.iter().map(|line| [fingerprint(line)]);
    Ok(format.print(&items, || table(["ID"], rows))?)
}

/// As `ssh-keygen -l -E md5` and both clouds give it.
fn fingerprint(line: &str) -> String {
    let blob = line.split_whitespace().nth(1).unwrap_or_default();
    let sum = Md5::digest(BASE64_STANDARD.decode(blob).unwrap_or_default());
    let bytes: Vec<_> = sum.iter().map(|byte| hex::encode([*byte])).collect();
    bytes.join(":")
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
