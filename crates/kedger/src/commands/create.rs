//! `kedger create -f`

use kedger_cluster::Error;
use kedger_engine::Failure;

use super::create_cluster::CreateCluster;
use super::files;
use crate::context::Context;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Create {
    /// Manifests to check and store: a file, a folder, a URL, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<String>,
    #[command(subcommand)]
    what: Option<What>,
}

#[derive(clap::Subcommand)]
enum What {
    /// Store a new cluster and show its plan; with --yes, build it
    Cluster(Box<CreateCluster>),
    /// Store a new instance group
    #[command(aliases = ["instancegroups", "ig"])]
    Instancegroup(super::groups::CreateGroup),
    /// Add a key to a keyset, which begins its rotation
    #[command(alias = "keypairs")]
    Keypair(super::keypairs::CreateKeypair),
    /// Authorize an operator's SSH key on the machines
    #[command(alias = "sshpublickeys")]
    Sshpublickey(super::ssh_keys::CreateSshKey),
    /// Store a secret with a cluster
    #[command(subcommand)]
    Secret(super::secrets::CreateSecret),
    /// Take a snapshot of etcd, and keep it in the backup store
    Backup(super::backups::CreateBackup),
    /// Let more age keys read a cluster's encrypted state
    #[command(alias = "recipients")]
    Recipient(super::encryption::CreateRecipient),
}

impl Create {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        match (self.what, self.filename.is_empty()) {
            (Some(What::Cluster(command)), true) => command.run(context).await,
            (Some(What::Backup(command)), true) => command.run(context).await,
            (Some(What::Recipient(command)), true) => command.run(context).await,
            (Some(What::Instancegroup(command)), true) => command.run(context).await,
            (Some(What::Keypair(command)), true) => command.run(context).await,
            (Some(What::Sshpublickey(command)), true) => command.run(context).await,
            (Some(What::Secret(command)), true) => command.run(context).await,
            (None, false) => from_files(context, &self.filename).await,
            _ => Err(Failure::permanent("give either `create cluster` or `create -f FILE`").into()),
        }
    }
}

async fn from_files(context: &Context, given: &[String]) -> Result<(), Error> {
    let documents = files::read(context, given).await?;
    context.agrees_with(&documents, false)?;
    let warnings = context.kedger()?.create(documents.clone()).await?;
    files::report(context, "Created", &documents, warnings)?;
    for name in kedger_spec::cluster_names(&documents) {
        context.console.say(format!(
            "To build it, run\n  {}",
            context.suggest("update cluster", &name, "--yes --admin")
        ));
    }
    Ok(())
}
