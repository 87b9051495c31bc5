//! `kedger toolbox`

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kedger_cluster::Error;
use kedger_engine::Failure;

use crate::arguments;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Toolbox {
    /// Describe a cluster; with --dir, collect its logs in a bundle without secrets
    Dump(super::dump::Dump),
    /// Write what each machine would get, with secrets masked
    Render(Render),
    /// For maintainers: hold kedger's values against the makers' charts
    CheckAddons(super::check_addons::CheckAddons),
}

#[derive(clap::Args)]
pub struct Render {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The folder to write to, as DIR/<machine>/<path on the machine>
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    out: PathBuf,
}

impl Render {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        for rendered in context.kedger()?.render(&name).await? {
            let folder = self.out.join(&rendered.machine);
            for file in &rendered.files {
                let path = folder.join(file.path.trim_start_matches('/'));
                write(&path, file.expose(), file.mode).map_err(|error| {
                    Failure::permanent(format!("cannot write {}: {error}", path.display()))
                })?;
            }
            print(&format!("{}\n", folder.display()))?;
        }
        Ok(())
    }
}

fn write(path: &Path, content: &str, mode: u32) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, content)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}
