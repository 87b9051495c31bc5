//! `kedger create backup` and `kedger get backups`

use indicatif::HumanBytes;
use kedger_cluster::{Error, ListedBackup};

use crate::context::Context;
use crate::output::{Format, table};

#[derive(clap::Args)]
pub struct CreateBackup {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl CreateBackup {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let (backup, address) = context.kedger()?.create_backup(&name).await?;
        let describe = || format!("Created backup {} in {address}\n", backup.id);
        Ok(self.output.print(&backup, describe)?)
    }
}

pub async fn get(context: &Context, cluster: Option<&str>, format: Format) -> Result<(), Error> {
    let name = context.cluster(cluster)?;
    let (backups, address) = context.kedger()?.backups(&name).await?;
    context.console.say(match backups.is_empty() {
        true => format!("{name} has no backups in {address}"),
        false => format!("The backups of {name} are in {address}"),
    });
    Ok(format.print(&backups, || backup_table(&backups))?)
}

fn backup_table(backups: &[ListedBackup]) -> String {
    if backups.is_empty() {
        return String::new();
    }
    let rows = backups.iter().map(|ListedBackup { backup, only_on }| {
        [
            backup.id.clone(),
            backup.taken.to_string(),
            backup.kubernetes_version.to_string(),
            HumanBytes(backup.size()).to_string(),
            if backup.encrypted { "yes" } else { "no" }.to_owned(),
            only_on.clone().unwrap_or_default(),
        ]
    });
    table(
        ["ID", "TAKEN", "KUBERNETES", "SIZE", "ENCRYPTED", "ONLY-ON"],
        rows,
    )
}
