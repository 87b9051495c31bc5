//! The commands, one module for each verb.

mod apply;
mod assets;
mod backups;
mod catalogue;
mod check_addons;
mod completion;
mod create;
mod create_cluster;
mod delete;
mod diagnose;
mod download;
mod dump;
mod edit;
mod editor;
mod encryption;
mod export;
mod files;
mod get;
mod graph;
mod groups;
mod helpers;
mod import;
mod init;
mod instances;
mod keypairs;
mod load;
mod lock;
mod man;
mod mirror;
mod move_cluster;
mod recover;
mod replace;
mod restore;
mod review;
mod rolling_flags;
mod rolling_update;
mod rotate;
mod secrets;
mod ssh;
mod ssh_keys;
mod status;
mod template;
mod terraform;
mod toolbox;
mod update;
mod upgrade;
mod validate;
mod version;

use kedger_cluster::Error;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the manifests of a new cluster, with comments
    Init(init::Init),
    /// Show what manifests would change; with --yes, make the cluster what they say
    Apply(apply::Apply),
    /// Show a cluster's health, versions, machines, backups and cost
    Status(status::Status),
    /// Store a new cluster, from flags or from manifests
    Create(create::Create),
    /// Change what is stored, from manifests
    Replace(replace::Replace),
    /// Change what is stored, in an editor or by flags
    #[command(subcommand)]
    Edit(edit::Edit),
    /// Print the manifests that stand for another tool's configuration
    #[command(subcommand)]
    Import(import::Import),
    /// Show what is stored
    Get(get::Get),
    /// Bring a cluster to what is stored
    #[command(subcommand)]
    Update(update::Update),
    /// Replace or reboot machines in turn, while the cluster keeps serving
    #[command(subcommand)]
    RollingUpdate(rolling_update::RollingUpdate),
    /// Update a cluster, and replace the machines that need it
    #[command(subcommand)]
    Reconcile(rolling_update::Reconcile),
    /// Take a cluster to a newer Kubernetes
    #[command(subcommand)]
    Upgrade(upgrade::Upgrade),
    /// Make a new key the primary, which signs
    #[command(subcommand)]
    Promote(keypairs::Promote),
    /// Stop trusting old keys
    #[command(subcommand)]
    Distrust(keypairs::Distrust),
    /// Trust old keys again
    #[command(subcommand)]
    Trust(keypairs::Trust),
    /// Replace the token with which workers join
    #[command(subcommand)]
    Rotate(rotate::Rotate),
    /// Take a cluster back to a backup
    #[command(subcommand)]
    Restore(restore::Restore),
    /// Check that a cluster works
    #[command(subcommand)]
    Validate(validate::Validate),
    /// Find out why a cluster does not work
    #[command(subcommand)]
    Diagnose(diagnose::Diagnose),
    /// Open a shell on a machine, or run a command there
    Ssh(ssh::Ssh),
    /// Copy files to or from a machine
    Scp(ssh::Scp),
    /// Reach a private Kubernetes API from this computer, over SSH
    Tunnel(ssh::Tunnel),
    /// Show a machine's journal
    Logs(ssh::Logs),
    /// Give kubectl access to a cluster
    #[command(subcommand)]
    Export(export::Export),
    /// Remove a cluster and all that it owns, or a part of it
    Delete(delete::Delete),
    /// Bring back a state that is lost, damaged or old
    #[command(subcommand)]
    Recover(recover::Recover),
    /// Move a cluster's state to another store
    #[command(subcommand)]
    Move(move_cluster::Move),
    /// Encrypt a cluster's state
    #[command(subcommand)]
    Encrypt(encryption::Encrypt),
    /// Stop encrypting a cluster's state
    #[command(subcommand)]
    Decrypt(encryption::Decrypt),
    /// Give a cluster's nodes an image without a registry
    #[command(subcommand)]
    Load(load::Load),
    /// Fill a folder with all that nodes download, Helm and charts, for use without internet
    Mirror(mirror::Mirror),
    /// Tools for debugging and maintenance
    #[command(subcommand)]
    Toolbox(toolbox::Toolbox),
    /// Print a shell's script that completes commands and flags
    Completion(completion::Completion),
    #[command(subcommand, hide = true)]
    Helpers(helpers::Helpers),
    /// Print kedger's version
    Version(version::Version),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        if !matches!(
            self,
            Self::Init(_) | Self::Mirror(_) | Self::Version(_) | Self::Completion(_)
        ) {
            Box::pin(context.catch_up()).await?;
        }
        match self {
            Self::Init(command) => command.run(context),
            Self::Apply(command) => command.run(context).await,
            Self::Status(command) => command.run(context).await,
            Self::Scp(command) => command.run(context).await,
            Self::Tunnel(command) => command.run(context).await,
            Self::Create(command) => command.run(context).await,
            Self::Replace(command) => command.run(context).await,
            Self::Import(command) => command.run(context).await,
            Self::Get(command) => command.run(context).await,
            Self::Update(update::Update::Cluster(command)) => command.run(context).await,
            Self::Rotate(command) => command.run(context).await,
            Self::Restore(restore::Restore::Cluster(command)) => command.run(context).await,
            Self::Validate(validate::Validate::Cluster(command)) => command.run(context).await,
            Self::Diagnose(diagnose::Diagnose::Cluster(command)) => command.run(context).await,
            Self::Ssh(command) => command.run(context).await,
            Self::Logs(command) => command.run(context).await,
            Self::Export(export::Export::Kubeconfig(command)) => command.run(context).await,
            Self::Delete(command) => command.run(context).await,
            Self::Edit(command) => command.run(context).await,
            Self::RollingUpdate(rolling_update::RollingUpdate::Cluster(command)) => {
                command.run(context).await
            }
            Self::Reconcile(rolling_update::Reconcile::Cluster(command)) => {
                command.run(context).await
            }
            Self::Upgrade(upgrade::Upgrade::Cluster(command)) => command.run(context).await,
            Self::Promote(command) => command.run(context).await,
            Self::Distrust(command) => command.run(context).await,
            Self::Trust(command) => command.run(context).await,
            Self::Recover(recover::Recover::State(command)) => command.run(context).await,
            Self::Move(move_cluster::Move::Cluster(command)) => command.run(context).await,
            Self::Encrypt(encryption::Encrypt::State(command)) => command.run(context).await,
            Self::Decrypt(encryption::Decrypt::State(command)) => command.run(context).await,
            Self::Load(load::Load::Image(command)) => command.run(context).await,
            Self::Mirror(command) => command.run(context).await,
            Self::Toolbox(command) => command.run(context).await,
            Self::Completion(command) => command.run(),
            Self::Helpers(helpers::Helpers::KubectlAuth(command)) => command.run(context).await,
            Self::Version(command) => command.run(context).await,
        }
    }
}
