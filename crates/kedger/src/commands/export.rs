//! `kedger export kubeconfig`

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{Error, Kedger, Route, User};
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
    /// Export every stored cluster that has been built
    #[arg(long, switch(false))]
    all: bool,
    #[command(flatten)]
    login: Login,
    /// Add no secret, and have kubectl ask kedger for a credential whenever it needs one
    #[arg(long, switch(false))]
    auth_plugin: bool,
    /// Add a certificate for this user, who has only the rights that bindings give
    #[arg(long = "as", value_name = "USER", conflicts_with = "admin")]
    subject: Option<String>,
    /// That user's groups
    #[arg(
        long = "as-group",
        value_name = "GROUP",
        value_delimiter = ',',
        requires = "subject"
    )]
    groups: Vec<String>,
    /// How long that certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = arguments::duration, requires = "subject")]
    lifetime: Duration,
    /// Add no secret, and log in at the cluster's identity provider with kubelogin
    #[arg(long, switch(false))]
    oidc: bool,
    /// The file to change [else: KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    kubeconfig: Option<PathBuf>,
}

/// The flags of every command that changes the kubeconfig.
#[derive(Clone, Default, clap::Args)]
pub struct Login {
    /// Give kubectl an administrator's credential, for 18h or this long
    #[arg(long, value_name = "DURATION", value_optional(ADMIN_LIFETIME), value_parser = arguments::duration)]
    pub admin: Option<Duration>,
    /// Have kubectl use this user of your kubeconfig
    #[arg(long, value_name = "USER")]
    pub user: Option<String>,
    /// Have kubectl use the API's address on the cluster's own network
    #[arg(long, switch(false))]
    pub internal: bool,
}

const ADMIN_LIFETIME: &str = "18h";

impl Login {
    /// The flags that ask for this same login, each after a space.
    pub fn flags(&self) -> String {
        let admin =
            self.admin.map(
                |lifetime| match arguments::duration(ADMIN_LIFETIME) == Ok(lifetime) {
                    true => " --admin".to_owned(),
                    false => format!(" --admin={}s", lifetime.as_secs()),
                },
            );
        let user = self.user.iter().flat_map(|user| shlex::try_quote(user));
        let user = user.map(|user| format!(" --user {user}"));
        let internal = self.internal.then(|| " --internal".to_owned());
        admin.into_iter().chain(user).chain(internal).collect()
    }

    /// As in kOps, a lifetime of zero asks for no credential.
    fn lifetime(&self) -> Option<Duration> {
        self.admin.filter(|lifetime| !lifetime.is_zero())
    }

    fn route(&self) -> Route {
        Route {
            internal: self.internal,
            user: self.user.clone().filter(|user| !user.is_empty()),
        }
    }

    pub fn is_given(&self) -> bool {
        self.admin.is_some() || self.route().user.is_some()
    }

    /// Refuses more than one way to log in, among its own and `others`.
    pub fn check(&self, others: &[(&str, bool)]) -> Result<(), Failure> {
        let own = [
            ("--admin", self.lifetime().is_some()),
            ("--user", self.route().user.is_some()),
        ];
        let mut given = own.iter().chain(others).filter(|(_, is_given)| *is_given);
        match (given.next(), given.next()) {
            (Some((one, _)), Some((other, _))) => Err(Failure::permanent(format!(
                "{one} cannot be used with {other}"
            ))),
            _ => Ok(()),
        }
    }

    /// The same as [`Login::merge`], but silent if kubectl needs nothing new.
    pub async fn merge_unless_current(&self, context: &Context, name: &str) -> Result<(), Error> {
        if !self.is_given() {
            let kedger = context.kedger()?;
            let access = kedger
                .reroute(kedger.access(name, None).await?, &self.route())
                .await?;
            let is_current =
                kubeconfig::paths().and_then(|it| kubeconfig::is_current(&it, &access));
            if is_current.unwrap_or(false) {
                return Ok(());
            }
        }
        self.merge(context, name, None).await
    }

    /// Points kubectl at the cluster.
    pub async fn merge(
        &self,
        context: &Context,
        name: &str,
        file: Option<PathBuf>,
    ) -> Result<(), Error> {
        let kedger = context.kedger()?;
        let access = kedger.access(name, self.lifetime()).await?;
        let access = kedger.reroute(access, &self.route()).await?;
        let again = context.suggest("export kubeconfig", name, "--admin");
        let how = match (self.lifetime(), &access.user) {
            (Some(lifetime), _) => format!(
                "as its administrator for {}",
                humantime::format_duration(lifetime)
            ),
            (None, Some(user)) => format!("as its user {user}"),
            (None, None) => format!("with no new credential; `{again}` adds one"),
        };
        Ok(write(context, &access, file, &how)?)
    }
}

/// Updates the kubeconfig with the cluster's current address and CAs.
pub async fn renew(context: &Context, name: &str) -> Result<(), Error> {
    Login::default().merge_unless_current(context, name).await
}

impl ExportKubeconfig {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        self.login.check(&[
            ("--as", self.subject.is_some()),
            ("--oidc", self.oidc),
            ("--auth-plugin", self.auth_plugin),
        ])?;
        if !self.all {
            let name = context.cluster(self.cluster.as_deref())?;
            return self.export(context, &context.kedger()?, &name).await;
        }
        let kedger = context.kedger()?;
        if self.cluster.is_some() || kedger.api_server.is_some() {
            return Err(Failure::permanent("--all takes neither a name nor --api-server").into());
        }
        for name in kedger.store.clusters().await? {
            match kedger.summary(&name).await?.has_api {
                true => self.export(context, &kedger, &name).await?,
                false => context
                    .console
                    .say(format!("note: {name} has not been built yet")),
            }
        }
        Ok(())
    }

    async fn export(&self, context: &Context, kedger: &Kedger, name: &str) -> Result<(), Error> {
        let file = self.kubeconfig.clone();
        let (access, how) = match &self.subject {
            Some(subject) => {
                let lifetime = humantime::format_duration(self.lifetime);
                let user = User {
                    name: subject.clone(),
                    groups: self.groups.clone(),
                    lifetime: self.lifetime,
                };
                let access = kedger.access_as(name, &user).await?;
                (access, format!("as {subject} for {lifetime}"))
            }
            None if self.oidc => (
                kedger.access_by_oidc(name).await?,
                "through its identity provider".to_owned(),
            ),
            None if self.auth_plugin => {
                let access = Access {
                    plugin: Some(super::helpers::plugin_command(kedger, name)?),
                    ..kedger.access(name, None).await?
                };
                (access, "as its administrator, by asking kedger".to_owned())
            }
            None => return self.login.merge(context, name, file).await,
        };
        let access = kedger.reroute(access, &self.login.route()).await?;
        Ok(write(context, &access, file, &how)?)
    }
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
                "the cluster is not affected; fix that, and run `{again}`"
            ))
        })?;
    context.console.say(format!(
        "kubectl now uses {} ({}), {how}.",
        access.name,
        path.display()
    ));
    Ok(())
}
