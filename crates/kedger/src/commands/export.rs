//! `kedger export kubeconfig`

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{Error, Kedger, User};
use kedger_engine::Failure;
use kedger_pki::{Access, kubeconfig};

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
    /// Add a certificate for this user, who has only the rights that bindings give
    #[arg(long = "as", value_name = "USER", conflicts_with = "admin")]
    user: Option<String>,
    /// That user's groups
    #[arg(
        long = "as-group",
        value_name = "GROUP",
        value_delimiter = ',',
        requires = "user"
    )]
    groups: Vec<String>,
    /// How long that certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = arguments::duration, requires = "user")]
    lifetime: Duration,
    /// Add no secret, and log in at the cluster's identity provider with kubelogin
    #[arg(long, switch(false), conflicts_with_all = ["admin", "user"])]
    oidc: bool,
    /// The file to change [else: KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    kubeconfig: Option<PathBuf>,
}

impl ExportKubeconfig {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let kedger = context.kedger()?;
        let (access, how) = match self.user {
            Some(user) => {
                let how = format!(
                    "as {user} for {}",
                    humantime::format_duration(self.lifetime)
                );
                let user = User {
                    name: user,
                    groups: self.groups,
                    lifetime: self.lifetime,
                };
                (kedger.access_as(&name, &user).await?, how)
            }
            None if self.oidc => (
                kedger.access_by_oidc(&name).await?,
                "through its identity provider".to_owned(),
            ),
            None => return merge(context, &kedger, &name, self.admin, self.kubeconfig).await,
        };
        Ok(write(context, &access, self.kubeconfig, &how)?)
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
    let credential = match admin {
        Some(lifetime) => format!(
            "as its administrator for {}",
            humantime::format_duration(lifetime)
        ),
        None => format!("with no new credential; `{again}` adds one"),
    };
    Ok(write(context, &access, file, &credential)?)
}

fn write(
    context: &Context,
    access: &Access,
    file: Option<PathBuf>,
    how: &str,
) -> Result<(), Failure> {
    let paths = file.map_or_else(kubeconfig::paths, |file| Ok(vec![file]));
    let path = paths
        .and_then(|paths| kubeconfig::merge(&paths, access))
        .map_err(|error| {
            let again = context.suggest("export kubeconfig", &access.name, "--admin");
            Failure::permanent(error).help(format!(
                "the cluster is not affected; mend that, and run `{again}`"
            ))
        })?;
    context.console.say(format!(
        "kubectl now uses {} ({}), {how}.",
        access.name,
        path.display()
    ));
    Ok(())
}
