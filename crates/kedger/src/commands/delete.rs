//! `kedger delete`, and `delete cluster` in particular

use std::time::Duration;

use kedger_cluster::{DeleteOptions, Deletion, Error, External};
use kedger_engine::Failure;
use kedger_pki::kubeconfig;

use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Format, deletion_document, describe_kept, describe_removals};

const DEFAULT_WAIT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Delete {
    /// Manifests of what to delete: a file, a folder, a URL, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<String>,
    /// Delete it
    #[arg(short, long, switch(false))]
    yes: bool,
    #[command(subcommand)]
    what: Option<What>,
}

impl Delete {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        match (self.what, self.filename.is_empty()) {
            (Some(What::Cluster(command)), true) => command.run(context).await,
            (Some(What::Instancegroup(command)), true) => command.run(context).await,
            (Some(What::Instance(command)), true) => command.run(context).await,
            (Some(What::Sshpublickey(command)), true) => command.run(context).await,
            (Some(What::Secret(command)), true) => command.run(context).await,
            (Some(What::Lock(command)), true) => command.run(context).await,
            (Some(What::Recipient(command)), true) => command.run(context).await,
            (None, false) => {
                for name in
                    super::groups::delete_from_files(context, &self.filename, self.yes).await?
                {
                    DeleteCluster::plain(self.yes).run_on(context, name).await?;
                }
                Ok(())
            }
            _ => Err(Failure::permanent("give either what to delete, or `delete -f FILE`").into()),
        }
    }
}

#[derive(clap::Subcommand)]
enum What {
    /// List what a cluster owns; with --yes, remove it, its kubeconfig entries and its state
    Cluster(DeleteCluster),
    /// With --yes, drain and remove an instance group's machines, and its manifest
    #[command(aliases = ["instancegroups", "ig"])]
    Instancegroup(super::groups::DeleteGroup),
    /// With --yes, drain one machine and replace it
    Instance(super::rolling_update::DeleteInstance),
    /// Revoke the operators' SSH keys, or one of them
    #[command(alias = "sshpublickeys")]
    Sshpublickey(super::ssh_keys::DeleteSshKey),
    /// Remove stored secrets
    Secret(super::secrets::DeleteSecret),
    /// Show who holds a cluster's lock; with --yes, break it
    Lock(super::lock::DeleteLock),
    /// Re-encrypt a cluster's state without these age keys
    #[command(alias = "recipients")]
    Recipient(super::encryption::DeleteRecipient),
}

#[derive(clap::Args)]
pub struct DeleteCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Delete it
    #[arg(short, long, switch(false))]
    yes: bool,
    /// Also delete the volumes that hold users' data
    #[arg(long, switch(false))]
    delete_volumes: bool,
    /// Also delete its backups
    #[arg(long, switch(false))]
    delete_backups: bool,
    /// Find the cluster by its labels or tags in the cloud, since its state is lost
    #[arg(long, switch(false))]
    external: bool,
    /// With --external, the cloud to search [else: all]
    #[arg(long)]
    cloud: Option<String>,
    /// With --external, which of several clusters of that name
    #[arg(long, value_parser = arguments::selector)]
    id: Option<String>,
    /// Remove only the state, and leave the cluster in its cloud
    #[arg(long, switch(false))]
    unregister: bool,
    /// How long deleting may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = arguments::duration)]
    wait: Duration,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl DeleteCluster {
    fn plain(yes: bool) -> Self {
        Self {
            cluster: None,
            yes,
            delete_volumes: false,
            delete_backups: false,
            external: false,
            cloud: None,
            id: None,
            unregister: false,
            wait: DEFAULT_WAIT,
            output: Format::Table,
        }
    }

    async fn run(self, context: &Context) -> Result<(), Error> {
        self.refuse_contradictions()?;
        let name = context.explicit(self.cluster.as_deref())?;
        self.run_on(context, name).await
    }

    async fn run_on(self, context: &Context, name: String) -> Result<(), Error> {
        let again = context.suggest("delete cluster", &name, &self.flags());
        let outcome = self.delete(context, &name).await;
        let deletion = if self.yes {
            context.resumable(outcome, &again)?
        } else {
            outcome?
        };
        let document = deletion_document(&name, &deletion, self.yes);
        self.output
            .print(&document, || self.describe(&name, &deletion))?;
        if !self.yes {
            let what = match (self.external, self.unregister) {
                (true, _) => "delete the cluster",
                (_, true) => "remove its state, and leave the cluster running",
                _ => "delete the cluster and its state",
            };
            context
                .console
                .say(format!("\nThis was a preview. To {what}, run\n  {again}"));
        }
        Ok(())
    }

    fn refuse_contradictions(&self) -> Result<(), Failure> {
        if self.unregister && (self.external || self.delete_volumes) {
            let failure = Failure::permanent("--unregister deletes nothing in the cloud");
            return Err(failure.help("leave out either it, or --external and --delete-volumes"));
        }
        if self.delete_backups && (self.external || self.unregister) {
            let failure = Failure::permanent(
                "--delete-backups goes with neither --external nor --unregister",
            );
            return Err(failure.help("leave it out, and remove the backups' folder by hand"));
        }
        if !self.external && (self.cloud.is_some() || self.id.is_some()) {
            let failure = Failure::permanent("--cloud and --id go only with --external");
            return Err(failure.help("a stored cluster's state says where it is: leave them out"));
        }
        Ok(())
    }

    async fn delete(&self, context: &Context, name: &str) -> Result<Deletion, Error> {
        let kedger = context.kedger()?;
        let delete = kedger_cluster::Delete {
            apply: self.yes,
            delete_options: DeleteOptions {
                volumes: self.delete_volumes,
            },
            backups: self.delete_backups,
            // As in kOps, a wait of zero means no timeout.
            timeout: if self.wait.is_zero() {
                Duration::MAX
            } else {
                self.wait
            },
        };
        if self.unregister {
            Ok(Deletion {
                kept: kedger.unregister(name, self.yes).await?,
                ..Deletion::default()
            })
        } else if self.external {
            let external = External {
                cloud: self.cloud.clone(),
                id: self.id.clone(),
            };
            kedger.delete_external(name, &external, delete).await
        } else {
            // Without a home folder there is no kubeconfig.
            let kubeconfigs = kubeconfig::paths().unwrap_or_default();
            kedger.delete(name, &kubeconfigs, delete).await
        }
    }

    /// The flags that apply this same deletion.
    fn flags(&self) -> String {
        let switches = [
            (self.external, "--external "),
            (self.unregister, "--unregister "),
            (self.delete_volumes, "--delete-volumes "),
            (self.delete_backups, "--delete-backups "),
        ];
        let switches = switches
            .iter()
            .filter(|one| one.0)
            .map(|one| one.1.to_owned());
        let values = [("cloud", &self.cloud), ("id", &self.id)];
        let values = values.iter().filter_map(|(flag, value)| {
            Some(format!(
                "--{flag} {} ",
                shlex::try_quote(value.as_ref()?).ok()?
            ))
        });
        switches.chain(values).collect::<String>() + "--yes"
    }

    fn describe(&self, name: &str, deletion: &Deletion) -> String {
        let done = match (self.unregister, self.yes) {
            (true, true) => format!("Unregistered cluster: {name:?}\n"),
            (true, false) => "The cluster's cloud resources would stay as they are\n".to_owned(),
            (false, true) => format!("Deleted cluster: {name:?}\n"),
            (false, false) => describe_removals(&deletion.plan),
        };
        done + &describe_kept(&deletion.kept)
    }
}
