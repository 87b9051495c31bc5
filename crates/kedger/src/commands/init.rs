//! `kedger init`

use kedger_cluster::Error;
use kedger_spec::{Options, Starter};

use crate::arguments::Flag;
use crate::context::{Context, dependencies};
use crate::output::print;

#[derive(clap::Args)]
pub struct Init {
    /// The cluster's name, such as demo.k8s.local
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// hetzner, openstack or local
    #[arg(long)]
    cloud: Option<String>,
    /// Where the machines go; `kedger get locations` lists them
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<String>,
    /// Three control planes, private machines, access lists and backups
    #[arg(long, switch(false))]
    production: bool,
    /// Who may reach the API and SSH [else: everybody; with --production, an example to replace]
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    admin_access: Vec<String>,
    /// The type of all machines
    #[arg(long, value_name = "TYPE")]
    machine_type: Option<String>,
    /// The image of all machines
    #[arg(long)]
    image: Option<String>,
    /// kubernetes, k3s or rke2
    #[arg(long)]
    distribution: Option<String>,
    /// Such as 1.34.3
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<(), Error> {
        let options = Options {
            name: context.explicit(self.cluster.as_deref())?,
            zones: self.zones,
            admin_access: self.admin_access,
            control_plane_size: self.machine_type.clone(),
            node_size: self.machine_type,
            image: self.image,
            distribution: self.distribution,
            kubernetes_version: self.kubernetes_version,
            ..Options::default()
        };
        let starter = Starter {
            options,
            is_production: self.production,
        };
        Ok(print(
            &dependencies().starter(self.cloud.as_deref(), starter)?,
        )?)
    }
}
