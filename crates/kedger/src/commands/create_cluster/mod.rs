//! `kedger create cluster`

mod openstack;
mod shape;

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{ADMIN_LIFETIME, Error, Event, Intent, Phase};
use kedger_engine::Failure;

use self::openstack::OpenStack;
use self::shape::Shape;
use super::export::Login;
use super::get::print_documents;
use super::update::{DEFAULT_TIMEOUT, Target, UpdateCluster};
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
    /// Afterwards, show the steps on the critical path and their durations
    #[arg(long, switch(false))]
    timings: bool,
    /// How long building may take
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = arguments::duration)]
    timeout: Duration,
    /// Who builds the cluster: kedger itself, or Terraform from a configuration that this writes
    #[arg(long, default_value = "direct")]
    target: Target,
    /// The folder for that configuration [else: out/terraform]
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    out: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    openstack: OpenStack,
}

impl CreateCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        self.target.check(self.out.as_deref())?;
        let cloud = self.shape.cloud.clone();
        let options = self.shape.options(name.clone(), self.openstack)?;
        let kedger = context.kedger()?;
        // A bad name is reported below, with all else that is wrong.
        if !self.dry_run && kedger_spec::check_cluster_name(&name).is_ok() {
            kedger.require_new(&name).await?;
        }
        let cloud = cloud.or_else(|| kedger.implied_cloud().map(str::to_owned));
        let mut manifests = kedger.draft(cloud.as_deref(), options).await?;
        if self.dry_run {
            let format = self.output.filter(|&format| format != Format::Table);
            let format =
                format.ok_or_else(|| Failure::permanent("--dry-run needs -o yaml or -o json"))?;
            (kedger.judge(kedger.dependencies.warnings(&manifests)?)?)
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
                if self.yes && self.target == Target::Direct {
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
            login: Login {
                admin: Some(ADMIN_LIFETIME),
                ..Login::default()
            },
            instance_group: Vec::new(),
            instance_group_roles: Vec::new(),
            ssh_public_key: None,
            create_kube_config: true,
            phase: Phase::Cluster,
            timings: self.timings,
            review: super::review::ReviewFlags {
                detailed_exitcode: false,
                output: self.output.unwrap_or(Format::Table).into(),
                allow_lockout: false,
            },
            target: self.target,
            out: self.out,
            timeout: self.timeout,
        };
        update.run_on(context, &name).await
    }
}
