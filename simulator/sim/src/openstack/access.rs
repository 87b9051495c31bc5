//! What the command is given to reach the cloud.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::description::{Account, Description};
use super::site::Site;
use crate::arguments::OpenStackOptions;
use crate::runner::Environment;

const DOMAIN: &str = "Default";

pub(super) struct Access<'a> {
    pub site: &'a Site,
    pub description: &'a Description,
    /// The gate's.
    pub url: &'a str,
    /// The certificate that vouches for the gate, as PEM.
    pub ca: Option<&'a str>,
}

impl Access<'_> {
    /// Sets the user's variables, and hands over both accounts and the official client.
    pub fn grant(&self, environment: &mut Environment) -> Result<()> {
        let Description {
            region,
            user,
            admin,
            ..
        } = self.description;
        for (name, value) in self.auth(user) {
            environment.set(&format!("OS_{}", name.to_uppercase()), value);
        }
        environment.set("OS_REGION_NAME", region);
        environment.set("OS_IDENTITY_API_VERSION", "3");
        let ca = self.ca.map(|pem| self.site.put("ca.pem", pem));
        let ca = ca.transpose()?;
        if let Some(path) = &ca {
            environment.set("OS_CACERT", path);
        }
        let entry = |account| self.entry(account, ca.as_deref());
        let clouds = json!({"clouds": {"user": entry(user), "admin": entry(admin)}});
        let clouds = serde_saphyr::to_string(&clouds)?;
        environment.set("KEDGER_SIM_CLOUDS", self.site.put("clouds.yaml", &clouds)?);
        environment.set("KEDGER_SIM_LOGS", self.site.path("log"));

        let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let folders = std::env::split_paths(&inherited);
        let path = std::env::join_paths(std::iter::once(self.site.clients()).chain(folders));
        environment.set("PATH", path.context("cannot put the client on PATH")?);
        Ok(())
    }

    fn auth(&self, account: &Account) -> [(&'static str, String); 6] {
        [
            ("auth_url", format!("{}/identity/v3", self.url)),
            ("username", account.name.clone()),
            ("password", account.password.clone()),
            ("project_name", account.project.clone()),
            ("user_domain_name", DOMAIN.to_owned()),
            ("project_domain_name", DOMAIN.to_owned()),
        ]
    }

    fn entry(&self, account: &Account, ca: Option<&Path>) -> Value {
        let mut entry = json!({
            "auth": Value::from_iter(self.auth(account)),
            "region_name": self.description.region,
            "identity_api_version": 3,
        });
        if let Some(path) = ca {
            entry["cacert"] = path.to_string_lossy().into();
        }
        entry
    }
}

/// Writes the file that the services read before each request, and lets the command change it.
pub(super) fn offer_settings(
    site: &Site,
    options: &OpenStackOptions,
    environment: &mut Environment,
) -> Result<()> {
    let settings = json!({
        "page_size": options.page_size,
        "token_lifetime": options.token_lifetime,
    });
    let path = site.put("settings.json", &settings.to_string())?;
    environment.set("KEDGER_SIM_SETTINGS", path);
    Ok(())
}
