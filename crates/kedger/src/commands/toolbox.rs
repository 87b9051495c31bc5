//! `kedger toolbox`

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kedger_cluster::Error;
use kedger_engine::Failure;
use kedger_spec::fields::json_schema;

use crate::arguments;
use crate::context::Context;
use crate::output::{Format, print, table};

#[derive(clap::Subcommand)]
pub enum Toolbox {
    /// Describe a cluster; with --dir, collect its logs in a bundle without secrets
    Dump(super::dump::Dump),
    /// Write what each machine would get, with secrets masked
    Render(Render),
    /// Render kOps' templates with their values files
    Template(super::template::Template),
    /// Draw the plan, with what each step waits for
    Graph(super::graph::Graph),
    /// Write a man page for each command
    Man(super::man::Man),
    /// Print a JSON Schema of the manifests, for editors
    Schema,
    /// Look at a cluster's add-ons
    #[command(subcommand)]
    Addons(Addons),
    /// For maintainers: check kedger's Helm values against the upstream charts
    CheckAddons(super::check_addons::CheckAddons),
}

#[derive(clap::Subcommand)]
pub enum Addons {
    /// List those that kedger has installed
    List {
        /// The cluster's name
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
        #[arg(short, long, value_name = "FORMAT", default_value = "table")]
        output: Format,
    },
}

impl Toolbox {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        match self {
            Self::Dump(command) => command.run(context).await,
            Self::Render(command) => command.run(context).await,
            Self::CheckAddons(command) => command.run(context).await,
            Self::Template(command) => command.run(context).await,
            Self::Graph(command) => command.run(context).await,
            Self::Man(command) => command.run(),
            Self::Schema => Ok(Format::Json.print(&json_schema(), String::new)?),
            Self::Addons(Addons::List { cluster, output }) => {
                let name = context.cluster(cluster.as_deref())?;
                let addons = context.kedger()?.installed_addons(&name).await?;
                let rows = addons.iter().map(|addon| {
                    let namespace = addon.namespace.clone().unwrap_or_default();
                    let version = addon.version.clone().unwrap_or_default();
                    let (health, objects) = (addon.health.to_owned(), addon.objects.to_string());
                    [addon.name.clone(), namespace, objects, version, health]
                });
                Ok(output.print(&addons, || {
                    table(["NAME", "NAMESPACE", "OBJECTS", "VERSION", "HEALTH"], rows)
                })?)
            }
        }
    }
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
    // What an earlier run has left may be read-only.
    _ = fs::remove_file(path);
    fs::write(path, content)?;
    // A file asset may be set-user-ID on its machine, and must not be here.
    fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o777))
}
