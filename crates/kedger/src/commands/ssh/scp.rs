//! `kedger scp`

use std::path::Path;

use kedger_cluster::Error;
use kedger_engine::Failure;

use crate::arguments::Flag;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Scp {
    /// The sources and then the target. One side is on a machine, written MACHINE:PATH
    #[arg(required = true, num_args = 2.., value_name = "PATH")]
    paths: Vec<String>,
    /// Copy folders too
    #[arg(short, long, switch(false))]
    recursive: bool,
    /// Read and write as root on the machine
    #[arg(long, switch(false))]
    sudo: bool,
}

/// As in scp, a colon after a slash is part of a local path, and a machine's paths start at its home folder.
fn on_machine(path: &str) -> Option<(&str, &str)> {
    let (machine, path) = path
        .split_once(':')
        .filter(|it| !it.0.is_empty() && !it.0.contains('/'))?;
    let path = path.strip_prefix("~/").unwrap_or(path);
    Some((machine, if matches!(path, "" | "~") { "." } else { path }))
}

impl Scp {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let both_sides = || {
            Failure::permanent("either all the sources or the target must be on a machine")
                .help("write a machine's path as MACHINE:PATH")
        };
        let (target, sources) = self.paths.split_last().ok_or_else(both_sides)?;
        let remote = Vec::from_iter(sources.iter().filter_map(|it| on_machine(it)));
        if remote.len()
            != if on_machine(target).is_some() {
                0
            } else {
                sources.len()
            }
        {
            return Err(both_sides().into());
        }
        let (name, kedger) = (context.cluster(None)?, context.kedger()?);
        let copying = async {
            if let Some((machine, path)) = on_machine(target) {
                let session = kedger.ssh_session(&name, machine).await?;
                self.check_target(target, session.has_folder(path, self.sudo).await)?;
                for source in sources {
                    self.check_source(source, Path::new(source).is_dir())?;
                    session.upload(Path::new(source), path, self.sudo).await?;
                }
                return Ok(());
            }
            self.check_target(target, Path::new(target).is_dir())?;
            for (machine, path) in remote {
                let session = kedger.ssh_session(&name, machine).await?;
                self.check_source(path, session.has_folder(path, self.sudo).await)?;
                session.download(path, Path::new(target), self.sudo).await?;
            }
            Ok::<_, Error>(())
        };
        context.unless_interrupted(copying).await
    }

    fn check_source(&self, path: &str, is_folder: bool) -> Result<(), Failure> {
        match is_folder && !self.recursive {
            true => {
                Err(Failure::permanent(format!("{path} is a folder")).help("-r copies folders"))
            }
            false => Ok(()),
        }
    }

    fn check_target(&self, path: &str, is_folder: bool) -> Result<(), Failure> {
        match !is_folder && (self.paths.len() > 2 || path.ends_with('/')) {
            true => Err(Failure::permanent(format!("{path} is not a folder"))),
            false => Ok(()),
        }
    }
}
