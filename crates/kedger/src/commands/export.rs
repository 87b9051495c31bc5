//! `kedger export kubeconfig`

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{Error, Kedger};
use kedger_engine::Failure;
use kedger_pki::kubeconfig;

use crate::arguments::{self, Flag};
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Export {
    /// Add a cluster to your kubeconfig, and make it the current context
    #[command(alias = "kubecfg")]
    Kubeconfig(ExportKubeconfig),
}

#[derive(clap::Args)]
pub struct ExportKubeconfig {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Add an administrator's credential, for 18h or this long
    #[arg(long, value_name = "DURATION", value_optional("18h"), value_parser = arguments::duration)]
    admin: Option<Duration>,
    /// The file to change [else: KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    kubeconfig: Option<PathBuf>,
}

impl ExportKubeconfig {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        merge(
            context,
            &context.kedger()?,
            &name,
            self.admin,
            self.kubeconfig,
        )
        .await
    }
}

pub async fn merge(
    context: &Context,
    kedger: &Kedger,
    name: &str,
    admin: Option<Duration>,
    file: Option<PathBuf>,
) -> Result<(), Error> {
    // As in kOps, a lifetime of zero asks for no credential.
    let admin = admin.filter(|lifetime| !lifetime.is_zero());
    let access = kedger.access(name, admin).await?;
    let again = context.suggest("export kubeconfig", name, "--admin");
    let merged = file
        .map_or_else(kubeconfig::paths, |file| Ok(vec![file]))
        .and_then(|paths| kubeconfig::merge(&paths, &access));
    let path = merged.map_err(|error| {
        Failure::permanent(error).help(format!(
            "the cluster is not affected; mend that, and run `{again}`"
        ))
    })?;
    let credential = match admin {
        Some(lifetime) => format!(
            "as its administrator for {}",
            humantime::format_duration(lifetime)
        ),
        None => format!("with no new credential; `{again}` adds one"),
    };
    context.console.say(format!(
        "kubectl now uses {name} ({}), {credential}.",
        path.display()
    ));
    Ok(())
}
