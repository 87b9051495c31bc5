//! `kedger apply`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kedger_cluster::{Error, Input, Phase};
use kedger_engine::Failure;

use super::export::Login;
use super::files;
use super::review::{ReviewFlags, describe_result};
use super::rolling_flags::RollingUpdateFlags;
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::Review;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["filename", "plan"]))]
pub struct Apply {
    /// One cluster's manifests: a file, a folder, a URL, or - for standard input
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<String>,
    /// A plan that --out has saved. It is refused if its actions would now differ
    #[arg(long, value_name = "FILE", value_parser = arguments::path, conflicts_with_all = ["prune", "out"])]
    plan: Option<PathBuf>,
    /// Store the manifests, and change the cluster until it is what they say
    #[arg(short, long, switch(false))]
    yes: bool,
    /// Remove the stored instance groups and SSH keys that the files lack
    #[arg(long, switch(false))]
    prune: bool,
    /// Save the plan to this file, for --plan
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    out: Option<PathBuf>,
    /// How far to go: infrastructure, or cluster [else: as far as the saved plan, or cluster]
    #[arg(long, value_parser = super::update::phase)]
    phase: Option<Phase>,
    /// How long all of it may take [else: only each wait is limited]
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    review: ReviewFlags,
    #[command(flatten)]
    login: Login,
    /// Point kubectl at the cluster
    #[arg(long, switch(true))]
    create_kube_config: bool,
    #[command(flatten)]
    rolling: RollingUpdateFlags,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        self.login.check(&[])?;
        if self.yes && self.out.is_some() {
            let failure =
                Failure::permanent("--out saves a preview, so it cannot be used with --yes");
            return Err(failure
                .help("save the plan first, and then give --plan FILE --yes")
                .into());
        }
        let input = self.input(context).await?;
        let name = &input.cluster_name()?.to_owned();
        context.cluster(Some(name))?;
        let kedger = context.kedger()?;
        let apply = kedger_cluster::Apply {
            apply: self.yes,
            phase: self.phase,
            timeout: self.timeout,
            rolling: self.rolling.rolling(false),
            allows_lockout: self.review.allow_lockout,
        };
        let outcome = kedger.apply(&input, apply).await;
        let applied = match self.yes {
            true => context.resumable(outcome, "the same command again")?,
            false => outcome?,
        };
        let review = Review {
            fields: &applied.fields,
            discarded: &applied.discarded,
            unlisted: &applied.unlisted,
            replaces: applied.phase == Phase::Cluster,
            ..Review::of(name, &applied.update, context.is_verbose())
        };
        if self.yes {
            files::note_unlisted(context, &applied.unlisted, "--prune removes them");
            if self.create_kube_config || self.login.is_given() {
                self.login.merge_unless_current(context, name).await?;
            }
            let result = describe_result(&review, applied.phase);
            return Ok(review.print(self.review.output, Some(result))?);
        }
        let mut next = "add --yes.".to_owned();
        if let Some(out) = &self.out {
            save(out, &kedger.save_plan(&applied).await?)?;
            let file = shlex::try_quote(&out.to_string_lossy())
                .unwrap_or_default()
                .into_owned();
            next = format!(
                "run\n  {}",
                context.suggest("apply", name, &format!("--plan {file} --yes"))
            );
        }
        review.print(self.review.output, None)?;
        let has_changes =
            review.has_actions() || !applied.fields.is_empty() || !applied.discarded.is_empty();
        self.review
            .end_preview(context, &review, has_changes, &next)
    }

    async fn input(&self, context: &Context) -> Result<Input, Error> {
        Ok(match &self.plan {
            Some(file) => {
                context
                    .kedger()?
                    .read_plan(arguments::large_source(file)?)
                    .await?
            }
            None => Input::Files {
                documents: files::read(context, &self.filename).await?,
                prune: self.prune,
            },
        })
    }
}

/// Only its owner can read the file, as with the state's.
fn save(path: &Path, text: &str) -> Result<(), Failure> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error: std::io::Error| {
        Failure::permanent(format!("cannot write {}: {error}", path.display()))
    })
}
