//! `kedger edit cluster` and `edit instancegroup`

use kedger_cluster::{Edited, Error, Event};
use kedger_engine::Failure;
use kedger_spec::{Document, Manifests, Problems};

use super::editor;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Edit {
    /// Change a cluster's manifest, in an editor or with --set and --unset
    Cluster {
        /// The cluster's name
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        changes: Changes,
    },
    /// Change an instance group's manifest, in an editor or with --set and --unset
    #[command(aliases = ["instancegroups", "ig"])]
    Instancegroup {
        #[arg(value_name = "GROUP")]
        group: String,
        #[command(flatten)]
        changes: Changes,
    },
}

#[derive(clap::Args)]
pub struct Changes {
    /// Sets a field, or adds to a list
    #[arg(long, value_name = "spec.PATH=VALUE")]
    set: Vec<String>,
    /// Removes a field, before any is set
    #[arg(long, value_name = "spec.PATH", value_delimiter = ',')]
    unset: Vec<String>,
}

impl Edit {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (name, group, changes) = match self {
            Self::Cluster { cluster, changes } => {
                (context.cluster(cluster.as_deref())?, None, changes)
            }
            Self::Instancegroup { group, changes } => {
                (context.cluster(None)?, Some(group), changes)
            }
        };
        let (kedger, group) = (context.kedger()?, group.as_deref());
        let edited = if changes.set.is_empty() && changes.unset.is_empty() {
            let mut manifests = kedger.store.cluster(&name)?.manifests().await?;
            let original = find(&mut manifests, group)?.clone();
            let store = async |edited: Document| {
                let replace = |manifests: &mut Manifests| {
                    Ok(take_over(find(manifests, group)?, &original, edited)?)
                };
                kedger.edit(&name, true, replace).await
            };
            editor::edit(context, &original, store).await?
        } else {
            let change =
                |manifests: &mut Manifests| changes.apply(context, find(manifests, group)?);
            kedger.edit(&name, true, change).await?
        };
        let subject = group.map_or_else(
            || format!("cluster/{name}"),
            |group| format!("instancegroup/{group}"),
        );
        Ok(report(
            context,
            &name,
            &format!("Stored {subject}"),
            edited,
        )?)
    }
}

impl Changes {
    fn apply(&self, context: &Context, document: &mut Document) -> Result<(), Error> {
        for path in &self.unset {
            if !document.unset(path).map_err(Problems::from)? {
                context
                    .console
                    .say(format!("warning: --unset: there is no {path}"));
            }
        }
        for assignment in &self.set {
            document.set(assignment, "--set").map_err(Problems::from)?;
        }
        Ok(())
    }
}

/// The cluster's own document, or a group's.
pub fn find<'a>(
    manifests: &'a mut Manifests,
    group: Option<&str>,
) -> Result<&'a mut Document, Failure> {
    let Some(group) = group else {
        return Ok(&mut manifests.cluster);
    };
    let names: Vec<_> = manifests.groups.iter().map(Document::name).collect();
    let unknown = Failure::permanent(format!(
        "{} has no instance group {group:?}",
        manifests.cluster.name()
    ));
    let unknown = unknown.with("it has", names.join(", "));
    manifests
        .groups
        .iter_mut()
        .find(|document| document.name() == group)
        .ok_or(unknown)
}

/// No lock is held while an editor is open, so somebody else may have changed the manifest.
fn take_over(stored: &mut Document, original: &Document, edited: Document) -> Result<(), Failure> {
    if edited == *original {
        return Ok(());
    }
    if stored != original {
        let failure = Failure::permanent(format!(
            "somebody else has changed {} while you were editing it",
            stored.name()
        ));
        return Err(failure.help("edit it again, and make your change in what they stored"));
    }
    *stored = edited;
    Ok(())
}

/// Prints what was stored, and the command that applies it.
pub fn report(context: &Context, cluster: &str, done: &str, edited: Edited) -> Result<(), Failure> {
    if !edited.is_changed {
        context.console.say("Edit cancelled, no changes made.");
        return Ok(());
    }
    for warning in edited.warnings {
        context.console.event(Event::Warning(warning));
    }
    print(&format!("{done}\n"))?;
    for (group, reasons) in &edited.to_replace {
        context.console.say(format!(
            "The machines of {group} must be replaced, for their {}.",
            reasons.join(" and ")
        ));
    }
    let command = match edited.to_replace.is_empty() {
        true => "update cluster",
        false => "rolling-update cluster",
    };
    let goal = if edited.is_built {
        "make the change"
    } else {
        "build it"
    };
    context.console.say(format!(
        "To {goal}, run\n  {}",
        context.suggest(command, cluster, "--yes")
    ));
    Ok(())
}
