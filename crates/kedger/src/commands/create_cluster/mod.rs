//! `kedger create cluster`

mod openstack;
mod shape;

use std::time::Duration;

use kedger_cluster::{ADMIN_LIFETIME, Error, Event, Intent, Phase};
use kedger_engine::Failure;

use self::openstack::OpenStack;
use self::shape::Shape;
use super::get::print_documents;
use super::update::{DEFAULT_TIMEOUT, UpdateCluster};
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::Format;

#[derive(clap::Args)]
pub struct CreateCluster {
    /// The cluster's name, such as demo.k8s.local
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Build the cluster, and give kubectl access to it for 18 hours
    #[arg(short, long, switch(false))]
    yes: bool,
    /// Print the manifests and store nothing; needs -o
    #[arg(long, switch(false))]
    dry_run: bool,
    /// The format of the manifests, or of the plan
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// How long building may take
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = arguments::duration)]
    timeout: Duration,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    openstack: OpenStack,
}

impl CreateCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let cloud = self.shape.cloud.clone();
        let options = self.shape.options(name.clone(), self.openstack)?;
        let kedger = context.kedger()?;
        let mut manifests = kedger.draft(cloud.as_deref(), options).await?;
        if self.dry_run {
            let format = self.output.filter(|&format| format != Format::Table);
            let format =
                format.ok_or_else(|| Failure::permanent("--dry-run needs -o yaml or -o json"))?;
            kedger_cluster::warnings(&manifests)?
                .into_iter()
                .for_each(|warning| context.console.event(Event::Warning(warning)));
            manifests
                .cluster
                .set_config_base(&kedger.store.cluster(&name)?.address());
            return Ok(print_documents(format, &manifests.documents(), false)?);
        }
        kedger
            .preflight(
                &manifests,
                if self.yes {
                    Intent::Apply
                } else {
                    Intent::Preview
                },
            )
            .await?;
        // The update reads the stored manifests, and gives these warnings with their lines.
        kedger.create(manifests.documents()).await?;
        let update = UpdateCluster {
            cluster: None,
            yes: self.yes,
            admin: Some(ADMIN_LIFETIME),
            create_kube_config: true,
            phase: Phase::Cluster,
            detailed_exitcode: false,
            target: super::update::Target::Direct,
            out: None,
            timeout: self.timeout,
            output: self.output.unwrap_or(Format::Table),
        };
        update.run_on(context, &kedger, &name).await
    }
}
