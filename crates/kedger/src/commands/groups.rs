//! `kedger create instancegroup`, `delete instancegroup` and `delete -f`

use std::time::Duration;

use kedger_cluster::{Error, Event, Phase, Removal, Update};
use kedger_engine::Failure;
use kedger_spec::{Document, Kind, Manifests, NewGroup, Role};

use super::get::print_documents;
use super::{edit, editor, files};
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Format, print};

#[derive(clap::Args)]
pub struct CreateGroup {
    #[arg(value_name = "GROUP")]
    group: String,
    /// node, control-plane or bastion; a control plane gets its etcd members too
    #[arg(long, default_value = "node", value_parser = arguments::role)]
    role: Role,
    /// Its subnets [else: those of a group like it]
    #[arg(long, value_name = "SUBNET", value_delimiter = ',')]
    subnet: Vec<String>,
    /// Its zones [else: those of its subnets]
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    zone: Vec<String>,
    /// Open it in an editor first, if there is a terminal or EDITOR is set
    #[arg(long, switch(true))]
    edit: bool,
    /// Only print its manifest
    #[arg(long, switch(false))]
    dry_run: bool,
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[derive(clap::Args)]
pub struct DeleteGroup {
    #[arg(value_name = "GROUP")]
    group: String,
    /// Delete it
    #[arg(short, long, switch(false))]
    yes: bool,
}

impl CreateGroup {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (kedger, name) = (context.kedger()?, context.cluster(None)?);
        let new = NewGroup {
            name: self.group,
            role: self.role,
            subnets: self.subnet,
            zones: self.zone,
        };
        let draft = kedger.draft_group(&name, &new).await?;
        let add = async |group: Document, apply| {
            let change = |manifests: &mut Manifests| {
                if edit::find(manifests, Some(&new.name)).is_ok() {
                    let failure = Failure::permanent(format!(
                        "{name} has an instance group {} already",
                        new.name
                    ));
                    return Err(failure
                        .help("`kedger edit instancegroup` changes it")
                        .into());
                }
                manifests.groups.push(group);
                manifests.add_members();
                Ok(())
            };
            kedger.edit(&name, apply, change).await
        };
        if self.dry_run {
            add(draft.clone(), false).await?;
            return Ok(print_documents(self.output, &[draft], true)?);
        }
        let edited = match self.edit && editor::is_at_hand() {
            true => editor::edit(context, &draft, async |group| add(group, true).await).await?,
            false => add(draft, true).await?,
        };
        Ok(edit::report(
            context,
            &name,
            &format!("Created instancegroup/{}", new.name),
            edited,
        )?)
    }
}

impl DeleteGroup {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        delete(
            context,
            &context.named_cluster(None)?,
            &[&self.group],
            &[],
            self.yes,
        )
        .await
    }
}

/// Deletes what the manifests describe, except whole clusters, whose names it returns to the caller.
pub async fn delete_from_files(
    context: &Context,
    given: &[String],
    yes: bool,
) -> Result<Vec<String>, Error> {
    let documents = files::read(context, given).await?;
    context.agrees_with(&documents, true)?;
    if let Some(orphan) = documents
        .iter()
        .find(|document| document.cluster_name().is_none())
    {
        return Err(Failure::permanent(format!(
            "{} {} does not say which cluster it belongs to",
            orphan.kind(),
            orphan.name()
        ))
        .into());
    }
    for name in documents.iter().filter_map(Document::cluster_name) {
        kedger_spec::check_cluster_name(name).map_err(|cause| {
            Failure::permanent(format!("{name:?} cannot be a cluster's name: {cause}"))
        })?;
    }
    let mut whole = Vec::new();
    for name in kedger_spec::cluster_names(&documents) {
        let own = documents
            .iter()
            .filter(|document| document.cluster_name() == Some(&name));
        let of = |kind| own.clone().filter(move |document| document.kind() == kind);
        if of(Kind::Cluster).next().is_some() {
            whole.push(name.clone());
            continue;
        }
        let groups: Vec<_> = of(Kind::InstanceGroup).map(Document::name).collect();
        delete(
            context,
            &name,
            &groups,
            &Vec::from_iter(of(Kind::SshCredential)),
            yes,
        )
        .await?;
    }
    Ok(whole)
}

/// As in kOps, a group's machines are deleted immediately, not by the next update.
async fn delete(
    context: &Context,
    name: &str,
    groups: &[&str],
    keys: &[&Document],
    yes: bool,
) -> Result<(), Error> {
    let kedger = context.kedger()?;
    let remove = |manifests: &mut Manifests| {
        for group in groups {
            edit::find(manifests, Some(group))?;
            manifests.remove_group(group);
        }
        match keys.iter().all(|key| manifests.remove_ssh_keys(key)) {
            true => Ok(()),
            false => Err(super::ssh_keys::unknown(name).into()),
        }
    };
    let removal = Removal {
        groups,
        ssh_keys: keys,
    };
    if kedger.edit(name, false, remove).await?.is_built {
        kedger.check_removal(name, removal).await?;
    }
    let edited = kedger.edit(name, yes, remove).await?;
    let subjects = groups.iter().map(|group| format!("instancegroup/{group}"));
    let subjects = subjects.chain(
        keys.iter()
            .map(|key| format!("sshcredential/{}", key.name())),
    );
    let verb = if yes { "Deleted" } else { "To delete:" };
    let lines: String = subjects
        .map(|subject| format!("{verb} {subject}\n"))
        .collect();
    if !yes || !edited.is_built {
        edited
            .warnings
            .into_iter()
            .for_each(|warning| context.console.event(Event::Warning(warning)));
    }
    if !yes {
        print(&lines)?;
        context.console.say("\nThis was a preview. With --yes, machines are drained and removed, and a control plane's volumes with it.");
        return Ok(());
    }
    if edited.is_built {
        let again = context.suggest("update cluster", name, "--yes");
        // A cluster that has only its infrastructure stays in that phase.
        let phase = if edited.has_run {
            Phase::Cluster
        } else {
            Phase::Infrastructure
        };
        let update = Update {
            apply: true,
            phase,
            timeout: Duration::MAX,
        };
        let outcome = context.resumable(kedger.remove(name, removal, update).await, &again);
        if matches!(outcome, Err(Error::Failed(_))) {
            context
                .console
                .say(format!("The change is stored. To continue, run\n  {again}"));
        }
        outcome?;
    }
    Ok(print(&lines)?)
}
