//! Who logs in and where, found as the `openstack` client finds it.

mod files;
mod login;
mod options;
mod pem;
mod profiles;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kedger_engine::Failure;
use secrecy::SecretString;

pub use self::login::{Domain, Method, Named, Scope};
use self::options::Options;
use crate::service::Service;

/// kOps' switch for a cloud whose certificates cannot be checked.
const KOPS_INSECURE: &str = "KOPS_OS_TLS_INSECURE_SKIP_VERIFY";
/// Swift's type in a catalogue.
pub(crate) const OBJECT_STORE: &str = "object-store";

/// Everything that is needed to reach a cloud and log in.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// Where they were found, for messages: `OS_* variables` or `cloud X in FILE`.
    pub source: String,
    /// Keystone's address, which ends in `/v3`.
    pub auth_url: String,
    pub method: Method,
    /// Without one, the login itself decides the project.
    pub scope: Option<Scope>,
    pub region: Option<String>,
    /// The only CAs to trust, as PEM. Without them, the system's are trusted.
    pub ca_pem: Option<String>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
    pub client_certificate: Option<ClientCertificate>,
    /// By each service's usual type in the catalogue.
    pub(crate) endpoints: BTreeMap<&'static str, EndpointChoice>,
}

/// The certificate for a cloud that requires mutual TLS.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub chain_pem: String,
    pub key_pem: SecretString,
}

/// How one service's address is found.
#[derive(Clone, Debug)]
pub(crate) struct EndpointChoice {
    /// `public`, `internal` or `admin`.
    pub interface: String,
    /// Overrides the catalogue's URL.
    pub url: Option<String>,
    /// Only Swift may be in another region than the rest.
    pub region: Option<String>,
}

/// The process's variables, and the folders that do not depend on them.
struct Environment {
    /// Empty variables are left out.
    variables: BTreeMap<String, String>,
    current: PathBuf,
    system: PathBuf,
}

impl Environment {
    fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let set = |(_, value): &(String, String)| !value.trim().is_empty();
        Self {
            variables: variables.into_iter().filter(set).collect(),
            current: std::env::current_dir().unwrap_or_default(),
            system: PathBuf::from("/etc"),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim())
    }

    /// Expands a path as a shell would.
    fn path(&self, written: &str) -> PathBuf {
        match (written.strip_prefix("~/"), self.get("HOME")) {
            (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
            _ => self.current.join(written),
        }
    }
}

impl Credentials {
    /// From the `OS_*` variables and from `clouds.yaml`.
    pub fn from_environment(environment: &kedger_cloud::Environment) -> Result<Self, Failure> {
        Self::from_variables(environment.variables())
    }

    /// As if these were the process's variables.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Failure> {
        Self::find(&Environment::new(variables))
    }

    /// The interface on which a service is reached: `public`, `internal` or `admin`.
    pub fn interface(&self, service: Service) -> &str {
        self.interface_of(service.types()[0])
    }

    pub(crate) fn interface_of(&self, kind: &str) -> &str {
        let choice = self.endpoints.get(kind);
        choice.map_or("public", |choice| &choice.interface)
    }

    /// With `OS_AUTH_URL` and no `OS_CLOUD` no file is read, so none can redirect the password.
    fn find(environment: &Environment) -> Result<Self, Failure> {
        let alone = environment.get("OS_AUTH_URL").is_some();
        let options = match environment.get("OS_CLOUD") {
            None if alone => Options::of_variables(environment),
            name => files::cloud(environment, name)?,
        };
        let region = options.region()?;
        let method = login::method(&options)?;
        let mut endpoints = BTreeMap::new();
        for types in Service::ALL.map(Service::types) {
            endpoints.insert(types[0], endpoint(&options, types)?);
        }
        let swift = EndpointChoice {
            region: options.text("object_store_region_name")?,
            ..endpoint(&options, &[OBJECT_STORE])?
        };
        endpoints.insert(OBJECT_STORE, swift);
        Ok(Self {
            auth_url: auth_url(&options, region.as_deref())?,
            scope: login::scope(&options, &method)?,
            method,
            region,
            ca_pem: pem::cas(environment, &options)?,
            insecure: options.flag("insecure")? == Some(true)
                || options.flag("verify")? == Some(false)
                || environment.get(KOPS_INSECURE).and_then(options::truth) == Some(true),
            client_certificate: pem::client_certificate(environment, &options)?,
            endpoints,
            source: options.source,
        })
    }
}

fn auth_url(options: &Options, region: Option<&str>) -> Result<String, Failure> {
    let mut url = options.required("auth_url")?;
    if url.contains("{region_name}") {
        let region = region.ok_or_else(|| options.missing("region_name"))?;
        url = url.replace("{region_name}", region);
    }
    let url = plain_url(options, "auth_url", &url)?;
    let versions = ["/v3/auth/tokens", "/v3", "/v3.0", "/v2.0"];
    let bare = versions.iter().find_map(|end| url.strip_suffix(end));
    Ok(format!("{}/v3", bare.unwrap_or(&url)))
}

fn plain_url(options: &Options, key: &str, url: &str) -> Result<String, Failure> {
    if !kedger_http::is_plain_url(url) {
        let failure = options.fault(key, "is not a plain URL");
        return Err(failure.help("write it like https://cloud.example:5000/v3"));
    }
    Ok(url.trim_end_matches('/').to_owned())
}

fn endpoint(options: &Options, types: &[&str]) -> Result<EndpointChoice, Failure> {
    let own = |suffix: &str| {
        let mut keys = types
            .iter()
            .map(|kind| format!("{}_{suffix}", kind.replace('-', "_")));
        keys.find(|key| options.has(key))
    };
    let key = own("interface").unwrap_or_else(|| "interface".to_owned());
    let interface = options.text(&key)?.unwrap_or_else(|| "public".to_owned());
    let url = own("endpoint_override").or_else(|| own("endpoint"));
    let url = url.map(|key| plain_url(options, &key, &options.required(&key)?));
    Ok(EndpointChoice {
        interface: interface.trim_end_matches("URL").to_lowercase(),
        url: url.transpose()?,
        region: None,
    })
}
