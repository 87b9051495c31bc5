//! A client of the API that keeps its connection until the kubeconfig changes.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use kedger_pki::{Access, Keypair, Secret};
use kedger_remote::Kube;
use kedger_remote::kube::Client;
use serde_json::Value;

pub struct Connection {
    kubeconfig: PathBuf,
    /// With the text that it was made from.
    current: Option<(String, Kube)>,
}

impl Connection {
    pub fn new(kubeconfig: PathBuf) -> Self {
        Self {
            kubeconfig,
            current: None,
        }
    }

    pub fn client(&mut self) -> Result<Client, String> {
        let text = fs::read_to_string(&self.kubeconfig).map_err(|error| error.to_string())?;
        if let Some((_, kube)) = self.current.as_ref().filter(|(had, _)| *had == text) {
            return Ok(kube.client());
        }
        let access = access(&text).ok_or("the kubeconfig has no cluster or no certificate")?;
        let kube = Kube::through(&access, None).map_err(|error| error.to_string())?;
        Ok(self.current.insert((text, kube)).1.client())
    }
}

/// Of a kubeconfig with one cluster and one user.
fn access(text: &str) -> Option<Access> {
    let config: Value = serde_saphyr::from_str(text).ok()?;
    let (cluster, user) = (
        &config["clusters"][0]["cluster"],
        &config["users"][0]["user"],
    );
    let pem = |data: &Value| String::from_utf8(BASE64_STANDARD.decode(data.as_str()?).ok()?).ok();
    Some(Access {
        name: "load".to_owned(),
        server: cluster["server"].as_str()?.to_owned(),
        ca: pem(&cluster["certificate-authority-data"])?,
        client: Some(Keypair {
            certificate: pem(&user["client-certificate-data"])?,
            key: Secret::new(pem(&user["client-key-data"])?),
        }),
        ..Access::default()
    })
}
