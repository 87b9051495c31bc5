//! Where each service is, from Keystone's catalogue and the operator's overrides.

use std::collections::{BTreeMap, BTreeSet};

use kedger_engine::Failure;
use serde::Deserialize;

use super::{Service, Session};
use crate::credentials::{Credentials, OBJECT_STORE};

/// How an override may stand for the project's ID.
const PLACEHOLDERS: [&str; 4] = [
    "%(project_id)s",
    "%(tenant_id)s",
    "$(project_id)s",
    "$(tenant_id)s",
];

#[derive(Default, Deserialize)]
pub(super) struct Catalogue(Vec<Entry>);

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    region: Option<String>,
    url: String,
}

impl Endpoint {
    fn region(&self) -> Option<&str> {
        self.region_id.as_deref().or(self.region.as_deref())
    }

    fn is_in(&self, region: &str) -> bool {
        self.region() == Some(region) || self.region.as_deref() == Some(region)
    }
}

/// What the first login returns, which later logins do not change.
pub(super) struct Directory {
    pub session: Session,
    /// The types of the services that have an endpoint.
    pub types: BTreeSet<String>,
    roots: BTreeMap<Service, Result<String, Failure>>,
}

impl Directory {
    /// Fails without Nova, which shows that the region or the interface is wrong.
    pub fn new(
        credentials: &Credentials,
        catalogue: &Catalogue,
        mut session: Session,
    ) -> Result<Self, Failure> {
        session.region = catalogue.region(credentials, Service::Compute.types())?;
        let root = |service| {
            let address = catalogue.address(credentials, session.region.as_deref(), service)?;
            Ok(versioned(service, address, &session.project_id))
        };
        let roots = Service::ALL.map(|service| (service, root(service))).into();
        let served = catalogue.0.iter().filter(|one| !one.endpoints.is_empty());
        let directory = Self {
            session,
            types: served.map(|entry| entry.kind.clone()).collect(),
            roots,
        };
        directory.root(Service::Compute)?;
        Ok(directory)
    }

    /// The base URL of a service, without a trailing slash.
    pub fn root(&self, service: Service) -> Result<&str, Failure> {
        self.roots[&service].as_deref().map_err(Failure::clone)
    }
}

impl Catalogue {
    /// Best first.
    fn endpoints(&self, types: &'static [&str]) -> impl Iterator<Item = &Endpoint> {
        let of_type = |kind| self.0.iter().filter(move |entry| entry.kind == kind);
        let entries = types.iter().copied().flat_map(of_type);
        entries.flat_map(|entry| &entry.endpoints)
    }

    /// A catalogue's order can change, so taking its first region could lose a cluster.
    fn region(
        &self,
        credentials: &Credentials,
        types: &'static [&str],
    ) -> Result<Option<String>, Failure> {
        if credentials.region.is_some() {
            return Ok(credentials.region.clone());
        }
        let regions: BTreeSet<_> = self.endpoints(types).filter_map(Endpoint::region).collect();
        if regions.len() > 1 {
            return Err(
                Failure::permanent("the cloud has several regions, and none is chosen")
                    .with("regions", listed(regions))
                    .with("source", &credentials.source)
                    .help("set OS_REGION_NAME, or region_name in clouds.yaml"),
            );
        }
        Ok(regions.first().map(|&region| region.to_owned()))
    }

    fn address<'a>(
        &'a self,
        credentials: &'a Credentials,
        region: Option<&str>,
        service: Service,
    ) -> Result<&'a str, Failure> {
        let choice = credentials.endpoints.get(service.types()[0]);
        if let Some(url) = choice.and_then(|choice| choice.url.as_deref()) {
            return Ok(url);
        }
        // This URL is known to be reachable, which the catalogue's often is not.
        if service == Service::Identity {
            return Ok(&credentials.auth_url);
        }
        let types = service.types();
        // A region that was only inferred from Nova does not bind a service that it lacks.
        let is_served = |region: &&str| self.endpoints(types).any(|one| one.is_in(region));
        let region = region.filter(|region| credentials.region.is_some() || is_served(region));
        let setting = "OS_REGION_NAME, or region_name";
        self.find(
            credentials,
            (&service.to_string(), types),
            (region, setting),
        )
    }

    /// It needs no Nova, since a cluster on any cloud may keep its state there.
    pub fn swift_account(
        &self,
        credentials: &Credentials,
        project: &str,
    ) -> Result<String, Failure> {
        let choice = credentials.endpoints.get(OBJECT_STORE);
        if let Some(url) = choice.and_then(|choice| choice.url.as_deref()) {
            return Ok(with_project(url, project));
        }
        let region = match choice.and_then(|choice| choice.region.clone()) {
            None => self.region(credentials, &[OBJECT_STORE])?,
            own => own,
        };
        let setting = "OS_OBJECT_STORE_REGION_NAME, or object_store_region_name";
        let url = self.find(
            credentials,
            ("Swift", &[OBJECT_STORE]),
            (region.as_deref(), setting),
        )?;
        Ok(with_project(url, project))
    }

    /// The endpoint of a service with one of `types`. `setting` is what chooses its region.
    fn find(
        &self,
        credentials: &Credentials,
        (service, types): (&str, &'static [&str]),
        (region, setting): (Option<&str>, &str),
    ) -> Result<&str, Failure> {
        let all: Vec<_> = self.endpoints(types).collect();
        let mut near = all.clone();
        near.retain(|one| region.is_none_or(|region| one.is_in(region)));
        let interface = credentials.interface_of(types[0]);
        if let Some(found) = near.iter().find(|one| one.interface == interface) {
            return Ok(&found.url);
        }
        let failure = if all.is_empty() {
            Failure::permanent(format!("the cloud's catalogue has no {service}"))
                .with("services", listed(self.0.iter().map(|entry| &*entry.kind)))
        } else if near.is_empty() {
            let region = region.unwrap_or_default();
            Failure::permanent(format!("the cloud has no {service} in region {region:?}"))
                .with("regions", listed(all.iter().filter_map(|one| one.region())))
                .help(format!("set {setting} in clouds.yaml, to one of these"))
        } else {
            Failure::permanent(format!(
                "the cloud's {service} has no interface {interface:?}"
            ))
            .with("offered", listed(near.iter().map(|one| &*one.interface)))
            .help("set OS_INTERFACE, or interface in clouds.yaml, to one of these")
        };
        Err(failure.with("source", &credentials.source))
    }
}

fn listed<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(words)).join(", ")
}

/// An address as what comes before its version, the version, and what comes after it.
pub(super) fn split_version(address: &str) -> Option<(&str, &str, &str)> {
    let path = address.find("://")? + "://".len();
    let mut starts = address.rmatch_indices("/v").filter(|(at, _)| *at >= path);
    starts.find_map(|(at, _)| {
        let version = address[at + 1..].split('/').next()?;
        let mut numbers = version[1..].split('.');
        let is_version = numbers.all(|number| number.parse::<u8>().is_ok());
        is_version.then(|| (&address[..at], version, &address[at + 1 + version.len()..]))
    })
}

fn with_project(address: &str, project: &str) -> String {
    let address = address.trim().trim_end_matches('/').to_owned();
    let fill = |address: String, placeholder| address.replace(placeholder, project);
    PLACEHOLDERS.into_iter().fold(address, fill)
}

/// Every release since 2016 has these versions at these paths, so none needs to be asked.
pub(super) fn versioned(service: Service, address: &str, project: &str) -> String {
    let address = with_project(address, project);
    let (base, version, rest) = split_version(&address).unwrap_or((&address, "", ""));
    let known = service.versions();
    let version = if known.contains(&version) {
        version
    } else {
        known[0]
    };
    // Before Yoga, Cinder needs the project in its paths. Since then it allows one in hexadecimal.
    let is_allowed = project.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if service == Service::Volume && rest.is_empty() && is_allowed {
        return format!("{base}/{version}/{project}");
    }
    format!("{base}/{version}{rest}")
}
