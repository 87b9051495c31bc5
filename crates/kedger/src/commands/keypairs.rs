//! `kedger get`, `create`, `promote`, `distrust` and `trust keypair`

use std::path::PathBuf;

use kedger_cluster::{Error, KeypairInfo, Rotation};
use kedger_engine::Failure;
use kedger_pki::{Keypair, Purpose, Secret};

use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Format, print, table};

#[derive(clap::Subcommand)]
pub enum Promote {
    /// Have a keyset's newest key, or the one given, sign from now on
    #[command(alias = "keypairs")]
    Keypair {
        #[arg(value_name = "KEYSET", value_parser = keysets)]
        keysets: Keysets,
        id: Option<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum Distrust {
    /// Stop trusting a keyset's former keys, or those given
    #[command(alias = "keypairs")]
    Keypair {
        #[arg(value_name = "KEYSET", value_parser = keysets)]
        keysets: Keysets,
        #[arg(value_name = "ID")]
        ids: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum Trust {
    /// Trust distrusted keys again
    #[command(alias = "keypairs")]
    Keypair {
        #[arg(value_name = "KEYSET", value_parser = keysets)]
        keysets: Keysets,
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct CreateKeypair {
    /// A keyset that `get keypairs` lists, or all
    #[arg(value_name = "KEYSET", value_parser = keysets)]
    keysets: Keysets,
    /// The certificate of your own CA
    #[arg(long, value_name = "FILE", requires = "key", value_parser = arguments::path)]
    cert: Option<PathBuf>,
    /// Its key, in PKCS #8
    #[arg(long, value_name = "FILE", requires = "cert", value_parser = arguments::path)]
    key: Option<PathBuf>,
    /// Make it the signing key at once: before the cluster is built, or when the CA has expired
    #[arg(long, switch(false))]
    primary: bool,
}

#[derive(clap::Args)]
pub struct GetKeypairs {
    /// Only these keysets
    #[arg(value_name = "KEYSET")]
    names: Vec<String>,
    /// Show distrusted keys too
    #[arg(long, switch(false))]
    distrusted: bool,
}

#[derive(Clone)]
pub struct Keysets(Vec<Purpose>);

fn keysets(name: &str) -> Result<Keysets, String> {
    let all = (name == "all").then(|| Purpose::ALL.to_vec());
    let known = all.or_else(|| Some(vec![Purpose::named(name)?]));
    known.map(Keysets).ok_or_else(|| {
        format!(
            "choose all, or one of {}",
            Purpose::ALL.map(Purpose::name).join(", ")
        )
    })
}

impl Promote {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let Self::Keypair { keysets, id } = self;
        take(
            context,
            keysets,
            id.is_some(),
            Rotation::Promote(id),
            "Promoted",
        )
        .await
    }
}

impl Distrust {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let Self::Keypair { keysets, ids } = self;
        take(
            context,
            keysets,
            !ids.is_empty(),
            Rotation::Distrust(ids),
            "Distrusted",
        )
        .await
    }
}

impl Trust {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let Self::Keypair { keysets, ids } = self;
        take(context, keysets, true, Rotation::Trust(ids), "Trusted").await
    }
}

impl CreateKeypair {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let read = |path: &PathBuf| {
            Ok::<_, Failure>(String::from_utf8_lossy(&arguments::source(path)?.bytes).into_owned())
        };
        let own = match self.cert.as_ref().zip(self.key.as_ref()) {
            Some((certificate, key)) => Some(Keypair {
                certificate: read(certificate)?,
                key: Secret::new(read(key)?),
            }),
            None => None,
        };
        let (is_particular, primary) = (own.is_some(), self.primary);
        take(
            context,
            self.keysets,
            is_particular,
            Rotation::Create { own, primary },
            "Created",
        )
        .await
    }
}

async fn take(
    context: &Context,
    keysets: Keysets,
    is_particular: bool,
    step: Rotation,
    verb: &str,
) -> Result<(), Error> {
    if is_particular && keysets.0.len() > 1 {
        return Err(
            Failure::permanent("a particular key belongs to one keyset, not to all")
                .help("name that keyset")
                .into(),
        );
    }
    let name = context.cluster(None)?;
    let changed = context.kedger()?.rotate(&name, &keysets.0, &step).await?;
    if changed.is_empty() {
        return Ok(print("There is no such key to change.\n")?);
    }
    let lines = changed
        .iter()
        .map(|(keyset, id)| format!("{verb} {keyset} {id}\n"));
    print(&lines.collect::<String>())?;
    let next = context.suggest("update cluster", &name, "--yes --admin");
    context
        .console
        .say(format!("To take it to the cluster, run\n  {next}"));
    Ok(())
}

impl GetKeypairs {
    pub async fn run(self, context: &Context, format: Format) -> Result<(), Error> {
        let mut keypairs = context.kedger()?.keypairs(&context.cluster(None)?).await?;
        let names: Vec<_> = self
            .names
            .iter()
            .map(|name| Purpose::named(name).map_or(name.as_str(), |one| one.name()))
            .collect();
        if let Some(unknown) = names
            .iter()
            .find(|name| keypairs.iter().all(|one| one.name != **name))
        {
            let failure = Failure::permanent(format!("there is no keyset {unknown:?}"));
            return Err(failure
                .with("there are", Purpose::ALL.map(Purpose::name).join(", "))
                .into());
        }
        keypairs.retain(|one| {
            (self.distrusted || !one.is_distrusted)
                && (names.is_empty() || names.contains(&one.name.as_str()))
        });
        Ok(format.print(&keypairs, || describe(&keypairs, self.distrusted))?)
    }
}

fn describe(keypairs: &[KeypairInfo], distrusted: bool) -> String {
    let mark = |is_so| if is_so { "*" } else { "" }.to_owned();
    let rows = keypairs.iter().map(|one| {
        let [issued, expires] = [one.not_before, one.not_after].map(|time| {
            time.map(|time| time.strftime("%F").to_string())
                .unwrap_or_default()
        });
        [
            one.name.clone(),
            one.id.clone(),
            issued,
            expires,
            mark(one.is_primary),
            mark(one.has_private_key),
            mark(one.is_distrusted),
        ]
    });
    match distrusted {
        true => table(
            [
                "NAME",
                "ID",
                "ISSUED",
                "EXPIRES",
                "PRIMARY",
                "HASPRIVATE",
                "DISTRUSTED",
            ],
            rows,
        ),
        false => table(
            ["NAME", "ID", "ISSUED", "EXPIRES", "PRIMARY", "HASPRIVATE"],
            rows.map(|[cells @ .., _]| cells),
        ),
    }
}
