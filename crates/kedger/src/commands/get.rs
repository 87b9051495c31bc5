//! `kedger get`

use kedger_cluster::{Error, Kedger};
use kedger_engine::Failure;
use kedger_spec::{Document, Group, Manifests};

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{Format, print, table};

#[derive(clap::Args)]
pub struct Get {
    /// A cluster, to show all of it
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// table, yaml or json
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "table",
        value_parser = format
    )]
    output: Format,
    #[command(subcommand)]
    what: Option<What>,
}

#[derive(clap::Subcommand)]
enum What {
    /// A cluster with its instance groups
    All {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
    /// The stored clusters, or those named
    #[command(alias = "cluster")]
    Clusters {
        names: Vec<String>,
        /// Write out the defaults too
        #[arg(long, switch(false))]
        full: bool,
    },
    /// The files and images that a cluster's machines fetch
    Assets(super::assets::GetAssets),
    /// The names of a cluster's stored secrets
    #[command(alias = "secret")]
    Secrets(super::secrets::GetSecrets),
    /// A cluster's instance groups, or those named
    #[command(aliases = ["instancegroup", "ig"])]
    Instancegroups { names: Vec<String> },
    /// A cluster's machines
    #[command(alias = "instance")]
    Instances {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
    /// A cluster's CAs and other long-lived keys, and when its certificates expire
    #[command(alias = "keypair")]
    Keypairs(super::keypairs::GetKeypairs),
    /// The operators' SSH keys
    #[command(aliases = ["sshpublickey", "ssh"])]
    Sshpublickeys {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
    /// A cluster's backups, oldest first
    #[command(alias = "backup")]
    Backups {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
    /// A cloud's machine types, with their sizes, stock and prices
    #[command(aliases = ["machine-type", "machinetypes", "server-types", "flavors"])]
    MachineTypes(super::catalogue::GetMachineTypes),
    /// A cloud's locations or availability zones, as --zones takes them
    #[command(aliases = ["location", "zones"])]
    Locations(super::catalogue::GetLocations),
    /// Who can read a cluster's encrypted state
    #[command(alias = "recipient")]
    Recipients,
}

fn format(text: &str) -> Result<Format, &'static str> {
    match text {
        "plaintext" => Err("kedger prints no secret"),
        _ => clap::ValueEnum::from_str(text, true)
            .map_err(|_| "the formats are table, yaml and json"),
    }
}

impl Get {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let kedger = context.kedger()?;
        match self.what.unwrap_or(What::All {
            cluster: self.cluster,
        }) {
            What::All { cluster } => {
                all(&kedger, &context.cluster(cluster.as_deref())?, self.output).await
            }
            What::Clusters { mut names, full } => {
                if names.is_empty() {
                    names.extend(context.named(None)?);
                }
                clusters(&kedger, names, full, self.output).await
            }
            What::Instances { cluster } => {
                super::instances::get(context, cluster.as_deref(), self.output).await
            }
            What::Keypairs(command) => command.run(context, self.output).await,
            What::Sshpublickeys { cluster } => {
                super::ssh_keys::get(context, cluster.as_deref(), self.output).await
            }
            What::Assets(command) => command.run(context, self.output).await,
            What::Secrets(command) => command.run(context, self.output).await,
            What::Backups { cluster } => {
                super::backups::get(context, cluster.as_deref(), self.output).await
            }
            What::MachineTypes(command) => command.run(context, self.output).await,
            What::Locations(command) => command.run(context, self.output).await,
            What::Recipients => super::encryption::get_recipients(context, self.output).await,
            What::Instancegroups { names } => {
                groups(&kedger, &context.cluster(None)?, &names, self.output).await
            }
        }
    }
}

async fn all(kedger: &Kedger, name: &str, format: Format) -> Result<(), Error> {
    let manifests = kedger.store.cluster(name)?.manifests().await?;
    if format != Format::Table {
        return Ok(print_documents(format, &manifests.documents(), false)?);
    }
    let groups = group_table(&groups_of(kedger, &manifests).await?);
    Ok(print(&format!(
        "Cluster\n{}\nInstance Groups\n{groups}",
        cluster_table(&[manifests.cluster])
    ))?)
}

async fn clusters(
    kedger: &Kedger,
    named: Vec<String>,
    full: bool,
    format: Format,
) -> Result<(), Error> {
    let (single, all) = (named.len() == 1, named.is_empty());
    let names = if all {
        kedger.store.clusters().await?
    } else {
        named
    };
    if names.is_empty() {
        let note = format!("no clusters found in {}", kedger.store);
        (kedger.report)(kedger_cluster::Event::Note(note));
    }
    let mut documents = Vec::new();
    for name in names {
        match kedger.store.cluster(&name)?.manifests().await {
            // A damaged cluster, or somebody else's encrypted one, does not hide the others.
            Err(
                error @ (kedger_state::Error::NoKey { .. } | kedger_state::Error::Damaged { .. }),
            ) if all => {
                (kedger.report)(kedger_cluster::Event::Note(format!("not shown: {error}")));
            }
            Ok(_) if full => documents.push(kedger.completed(&name).await?),
            manifests => documents.push(manifests?.cluster),
        }
    }
    Ok(if format == Format::Table {
        print(&cluster_table(&documents))
    } else {
        print_documents(format, &documents, single)
    }?)
}

async fn groups(
    kedger: &Kedger,
    cluster: &str,
    named: &[String],
    format: Format,
) -> Result<(), Error> {
    let manifests = kedger.store.cluster(cluster)?.manifests().await?;
    let stored: Vec<_> = manifests.groups.iter().map(Document::name).collect();
    if let Some(unknown) = named.iter().find(|name| !stored.contains(&name.as_str())) {
        return Err(
            Failure::permanent(format!("{cluster} has no instance group {unknown:?}"))
                .with("it has", stored.join(", "))
                .into(),
        );
    }
    let is_wanted = |name: &str| named.is_empty() || named.iter().any(|wanted| wanted == name);
    if format == Format::Table {
        let mut groups = groups_of(kedger, &manifests).await?;
        groups.retain(|group| is_wanted(&group.name));
        return Ok(print(&group_table(&groups))?);
    }
    let documents: Vec<_> = manifests
        .groups
        .iter()
        .filter(|group| is_wanted(group.name()))
        .cloned()
        .collect();
    Ok(print_documents(format, &documents, documents.len() == 1)?)
}

/// Tables show groups with their defaults filled in.
async fn groups_of(kedger: &Kedger, manifests: &Manifests) -> Result<Vec<Group>, Error> {
    if manifests.groups.is_empty() {
        return Ok(Vec::new());
    }
    kedger.groups(manifests.cluster.name()).await
}

fn cluster_table(clusters: &[Document]) -> String {
    let rows = clusters.iter().map(|cluster| {
        let spec = &cluster.value()["spec"];
        let subnets = spec["subnets"].as_array().into_iter().flatten();
        let zones: std::collections::BTreeSet<_> = subnets
            .filter_map(|subnet| subnet["zone"].as_str())
            .collect();
        [
            cluster.name().to_owned(),
            spec["cloudProvider"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            Vec::from_iter(zones).join(","),
        ]
    });
    table(["NAME", "CLOUD", "ZONES"], rows)
}

fn group_table(groups: &[Group]) -> String {
    let rows = groups.iter().map(|group| {
        [
            group.name.clone(),
            group.role.to_string(),
            group.machine_type.clone(),
            group.min_size.to_string(),
            group.max_size.to_string(),
            group.zones.join(","),
        ]
    });
    table(["NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "ZONES"], rows)
}

/// Manifests as YAML, or as a JSON array unless a `single` one was asked for.
pub fn print_documents(
    format: Format,
    documents: &[Document],
    single: bool,
) -> Result<(), Failure> {
    let values: Vec<_> = documents.iter().map(Document::value).collect();
    match (format, values.as_slice()) {
        (Format::Json, [value]) if single => format.print(value, String::new),
        (Format::Json, _) => format.print(&values, String::new),
        _ => print(&kedger_spec::to_yaml(documents)),
    }
}
