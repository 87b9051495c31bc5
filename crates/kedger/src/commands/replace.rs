//! `kedger replace -f`

use kedger_cluster::Error;

use super::files;
use crate::arguments::Flag;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Replace {
    /// Manifests to check and store: a file, a folder, a URL, or - for standard input
    #[arg(short, long, required = true, value_name = "FILE")]
    filename: Vec<String>,
    /// Also create what is not stored yet
    #[arg(long, switch(false))]
    force: bool,
}

impl Replace {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let documents = files::read(context, &self.filename).await?;
        context.agrees_with(&documents, false)?;
        let warnings = context
            .kedger()?
            .replace(documents.clone(), self.force)
            .await?;
        files::report(context, "Stored", &documents, warnings)?;
        for name in kedger_spec::cluster_names(&documents) {
            if files::has_folder(&self.filename) {
                let mut stored = context.store()?.cluster(&name)?.manifests().await?;
                let mut unlisted = stored.prune(&documents);
                unlisted.retain(|it| it.kind() == kedger_spec::Kind::InstanceGroup);
                files::note_unlisted(
                    context,
                    &unlisted,
                    "`kedger apply -f FOLDER --prune` removes them",
                );
            }
            context.console.say(format!(
                "To make the change, run\n  {}",
                context.suggest("update cluster", &name, "--yes")
            ));
        }
        Ok(())
    }
}
