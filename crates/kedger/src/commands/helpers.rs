//! `kedger helpers kubectl-auth`, which kubectl runs.

use std::time::Duration;

use kedger_cluster::{Error, Kedger};
use kedger_engine::Failure;
use serde_json::json;

use crate::arguments;
use crate::context::Context;
use crate::output::Format;

const API: &str = "client.authentication.k8s.io";

#[derive(clap::Subcommand)]
pub enum Helpers {
    /// Print an administrator's credential, as kubectl wants it from a plug-in
    KubectlAuth(KubectlAuth),
}

#[derive(clap::Args)]
pub struct KubectlAuth {
    /// The cluster's name
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// How long the credential lasts
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = arguments::duration)]
    lifetime: Duration,
    /// The version of kubectl's protocol
    #[arg(long, default_value = "v1beta1", value_parser = ["v1", "v1beta1"])]
    api_version: String,
}

/// What a kubeconfig has kubectl run.
pub fn plugin_command(kedger: &Kedger, name: &str) -> Result<Vec<String>, Failure> {
    let program = std::env::current_exe().map_err(Failure::permanent)?;
    Ok(vec![
        program.display().to_string(),
        "helpers".to_owned(),
        "kubectl-auth".to_owned(),
        "--api-version=v1".to_owned(),
        format!("--cluster={name}"),
        format!("--state={}", kedger.store),
    ])
}

impl KubectlAuth {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let end = jiff::Timestamp::now().saturating_add(self.lifetime);
        let end = end.map_err(Failure::permanent)?;
        let access = (context.kedger()?.access(&self.cluster, Some(self.lifetime))).await?;
        let status = access.client.map(|client| {
            json!({
                "clientCertificateData": client.certificate,
                "clientKeyData": client.key.expose(),
                "expirationTimestamp": end.strftime("%FT%TZ").to_string(),
            })
        });
        let credential = json!({
            "apiVersion": format!("{API}/{}", self.api_version),
            "kind": "ExecCredential",
            "status": status,
        });
        Ok(Format::Json.print(&credential, String::new)?)
    }
}
