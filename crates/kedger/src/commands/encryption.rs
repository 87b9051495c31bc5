//! `kedger encrypt state`, `kedger decrypt state`, and the commands on recipients.

use kedger_cluster::Error;
use kedger_state::{Change, Protection, Recipient};
use serde_json::json;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{Format, print};

#[derive(clap::Subcommand)]
pub enum Encrypt {
    /// Encrypt it with age, to your key or passphrase; if it is encrypted, re-encrypt it
    State(EncryptState),
}

#[derive(clap::Args)]
pub struct EncryptState {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Encrypt to exactly these age keys and your own, from KEDGER_STATE_IDENTITY_FILE
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    recipient: Vec<String>,
    /// Encrypt to KEDGER_STATE_PASSPHRASE, or change to KEDGER_STATE_NEW_PASSPHRASE
    #[arg(long, conflicts_with = "recipient")]
    passphrase: bool,
}

impl EncryptState {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let change = match (self.passphrase, &self.recipient[..]) {
            (true, _) => Change::UsePassphrase,
            (false, []) => Change::Encrypt,
            (false, keys) => Change::UseRecipients(recipients(keys)?),
        };
        apply(context, &name, &change).await?;
        context.console.say(
            "note: earlier snapshots of etcd, and a versioned bucket's history, stay as they were",
        );
        Ok(())
    }
}

#[derive(clap::Subcommand)]
pub enum Decrypt {
    /// With --yes, store it in plain text, the cluster's private keys included
    State(DecryptState),
}

#[derive(clap::Args)]
pub struct DecryptState {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Decrypt it
    #[arg(short, long, switch(false))]
    yes: bool,
}

impl DecryptState {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        if self.yes {
            return apply(context, &name, &Change::Decrypt).await;
        }
        let protection = context.store()?.cluster(&name)?.protection().await?;
        print(&describe(&name, protection.as_ref()))?;
        if protection.is_some() {
            context.console.say(format!(
                "\nThis was a preview. To store its private keys in plain text, run\n  {}",
                context.suggest("decrypt state", &name, "--yes")
            ));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct CreateRecipient {
    /// Public keys, as `age-keygen -y` prints them
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
}

impl CreateRecipient {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let change = Change::Add(recipients(&self.keys)?);
        apply(context, &context.explicit(None)?, &change).await
    }
}

#[derive(clap::Args)]
pub struct DeleteRecipient {
    /// Public keys, as `kedger get recipients` prints them
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
}

impl DeleteRecipient {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let change = Change::Remove(recipients(&self.keys)?);
        apply(context, &context.explicit(None)?, &change).await?;
        context.console.say(
            "warning: this takes back nothing that they could read before: the cluster's \
             CAs and SSH key are unchanged, and older copies of the state still open \
             with their keys",
        );
        Ok(())
    }
}

pub async fn get_recipients(context: &Context, format: Format) -> Result<(), Error> {
    let name = context.cluster(None)?;
    let protection = context.store()?.cluster(&name)?.protection().await?;
    let (kind, keys) = match &protection {
        None => ("none", Vec::new()),
        Some(Protection::Passphrase) => ("passphrase", Vec::new()),
        Some(Protection::Recipients(all)) => {
            ("recipients", all.iter().map(ToString::to_string).collect())
        }
    };
    if keys.is_empty() && format == Format::Table {
        context
            .console
            .say(describe(&name, protection.as_ref()).trim_end());
    }
    let document = json!({"encryption": kind, "recipients": keys});
    Ok(format.print(&document, || {
        keys.iter().map(|key| format!("{key}\n")).collect()
    })?)
}

/// Not left to clap, which would quote a secret key that was given by mistake.
fn recipients(keys: &[String]) -> kedger_state::Result<Vec<Recipient>> {
    keys.iter().map(|key| key.parse()).collect()
}

async fn apply(context: &Context, name: &str, change: &Change) -> Result<(), Error> {
    let outcome = context.kedger()?.change_encryption(name, change).await;
    let protection = context.resumable(outcome, "the same command")?;
    Ok(print(&describe(name, protection.as_ref()))?)
}

fn describe(name: &str, protection: Option<&Protection>) -> String {
    match protection {
        Some(protection) => format!("The state of {name} is encrypted with {protection}\n"),
        None => format!("The state of {name} is not encrypted\n"),
    }
}
