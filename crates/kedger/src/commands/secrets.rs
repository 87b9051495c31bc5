//! `kedger create`, `get` and `delete secret`

use kedger_cluster::Error;
use kedger_engine::Failure;
use kedger_pki::StoredSecret;
use serde_json::json;

use super::ssh_keys::{CreateSshKey, DeleteSshKey};
use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{Format, print, table};

#[derive(clap::Subcommand)]
pub enum CreateSecret {
    /// Registries' credentials for every kubelet, as `docker login` writes them
    Dockerconfig(FromFile),
    /// The API servers' EncryptionConfiguration, for spec.encryptionConfig
    Encryptionconfig(FromFile),
    /// Cilium's IPsec keys
    Ciliumpassword(FromFile),
    /// The old form of `create sshpublickey`
    #[command(hide = true)]
    Sshpublickey(CreateSshKey),
}

#[derive(clap::Args)]
pub struct FromFile {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The file with the secret: a path, a URL, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: String,
    /// Replace one that is stored
    #[arg(long, switch(false))]
    force: bool,
}

#[derive(clap::Args)]
pub struct GetSecrets {
    /// Only these
    #[arg(value_name = "SECRET")]
    names: Vec<String>,
    #[arg(long = "type", hide = true)]
    kind: Option<String>,
}

#[derive(clap::Args)]
pub struct DeleteSecret {
    #[arg(value_name = "SECRET", required = true)]
    names: Vec<String>,
}

impl CreateSecret {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (which, flags) = match self {
            Self::Dockerconfig(flags) => (StoredSecret::DockerConfig, flags),
            Self::Encryptionconfig(flags) => (StoredSecret::EncryptionConfig, flags),
            Self::Ciliumpassword(flags) => (StoredSecret::CiliumPassword, flags),
            Self::Sshpublickey(command) => return command.of_admin().run(context).await,
        };
        let name = context.cluster(flags.cluster.as_deref())?;
        let source = super::files::source(context, &flags.filename).await?;
        let kedger = context.kedger()?;
        (kedger.create_secret(&name, (which, &source), flags.force)).await?;
        report(context, &name, "Created", &[which])
    }
}

impl GetSecrets {
    pub async fn run(self, context: &Context, format: Format) -> Result<(), Error> {
        if let Some(kind) = self
            .kind
            .filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("secret"))
        {
            let failure = Failure::permanent(format!("there are no secrets of the type {kind:?}"));
            return Err(failure
                .help("use `get keypairs` or `get sshpublickeys`")
                .into());
        }
        let name = context.cluster(None)?;
        let mut secrets = context.kedger()?.secrets(&name).await?;
        secrets.retain(|one| self.names.is_empty() || self.names.iter().any(|it| it == one.name()));
        if secrets.is_empty() {
            return Err(Failure::permanent("no secrets found").into());
        }
        let names: Vec<_> = secrets.iter().map(|one| json!({ "name": one })).collect();
        let rows = secrets.iter().map(|one| [one.to_string()]);
        Ok(format.print(&names, || table(["NAME"], rows))?)
    }
}

impl DeleteSecret {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        if self.names == ["sshpublickey", "admin"] {
            return DeleteSshKey::default().run(context).await;
        }
        let named = |word: &String| {
            let known = StoredSecret::ALL.into_iter().find(|one| one.name() == word);
            known.ok_or_else(|| {
                Failure::permanent(format!("there is no secret {word:?}"))
                    .help("`kedger get secrets` lists them")
            })
        };
        let secrets: Vec<_> = self.names.iter().map(named).collect::<Result<_, _>>()?;
        let name = context.cluster(None)?;
        context.kedger()?.delete_secrets(&name, &secrets).await?;
        report(context, &name, "Deleted", &secrets)
    }
}

fn report(context: &Context, name: &str, verb: &str, all: &[StoredSecret]) -> Result<(), Error> {
    for secret in all {
        print(&format!("{verb} secret/{secret}\n"))?;
    }
    let next = context.suggest("update cluster", name, "--yes");
    (context.console).say(format!("To make the change, run\n  {next}"));
    Ok(())
}
