//! `cloud.conf`, which both add-ons read with Go's gcfg, and the files that it names.

use std::collections::BTreeMap;
use std::time::Duration;

use kedger_engine::Failure;
use secrecy::ExposeSecret;

use super::{Account, FOLDER, Login};
use crate::api::Service;
use crate::credentials::{Domain, Method, Named, Scope};
use crate::settings::Balancer;
use crate::settings::cluster::OVN_METHOD;

/// The keys for an ID, a name, and the ID and the name of that name's domain.
pub(super) const USER: [&str; 4] = ["user-id", "username", "user-domain-id", "user-domain-name"];
pub(super) const PROJECT: [&str; 4] = [
    "tenant-id",
    "tenant-name",
    "tenant-domain-id",
    "tenant-domain-name",
];

/// By their names in the Secret.
pub(super) fn files(account: &Account<'_>) -> Result<BTreeMap<&'static str, String>, Failure> {
    let own = account.client_certificate;
    let roots = account.credentials.ca_pem.as_deref();
    let named = [
        ("ca-file", "ca.crt", roots.or(account.private_roots)),
        ("cert-file", "client.crt", own.map(|own| &*own.chain_pem)),
        (
            "key-file",
            "client.key",
            own.map(|own| own.key_pem.expose_secret()),
        ),
    ];
    let (mut files, mut global) = (BTreeMap::new(), global(account)?);
    for (key, name, text) in named {
        if let Some(text) = text {
            global.set(key, format!("{FOLDER}/{name}"));
            files.insert(name, text.to_owned());
        }
    }
    let sections = [
        global,
        networking(account),
        balancers(account),
        storage(account),
    ];
    let text: Result<_, _> = sections.iter().map(Section::text).collect();
    files.insert("cloud.conf", text?);
    Ok(files)
}

fn global(account: &Account<'_>) -> Result<Section, Failure> {
    let credentials = account.credentials;
    let mut section = Section::new("Global");
    section.set("auth-url", &credentials.auth_url);
    section.set_each("region", account.region);
    section.set("os-endpoint-type", credentials.interface(Service::Compute));
    let insecure = credentials.insecure || account.settings.insecure;
    section.set_each("tls-insecure", insecure.then_some(true));
    match account.login {
        Login::Own {
            user_id,
            name,
            secret,
        } => {
            section.set("user-id", user_id);
            section.set("application-credential-name", name);
            section.set("application-credential-secret", secret);
        }
        Login::Operators => {
            let (method, scope) = (&credentials.method, credentials.scope.as_ref());
            set_login(&mut section, method, scope).map_err(|failure| {
                (failure.with("source", &credentials.source))
                    .help("log in with a password or an application credential")
            })?;
        }
        Login::Given(method, scope) => set_login(&mut section, method, scope)?,
    }
    Ok(section)
}

fn set_login(section: &mut Section, method: &Method, scope: Option<&Scope>) -> Result<(), Failure> {
    match method {
        Method::Password { user, password } => {
            section.set_named(USER, user);
            section.set("password", password.expose_secret());
        }
        Method::ApplicationId { id, secret } => {
            section.set("application-credential-id", id);
            section.set("application-credential-secret", secret.expose_secret());
        }
        Method::ApplicationName { name, user, secret } => {
            section.set_named(USER, user);
            section.set("application-credential-name", name);
            section.set("application-credential-secret", secret.expose_secret());
        }
        Method::Token(_) => {
            return Err(Failure::permanent(
                "the cloud controller and the volume driver need a long-lived login, and a token expires",
            ));
        }
    }
    match scope {
        Some(Scope::Project(project)) => section.set_named(PROJECT, project),
        Some(Scope::Trust(id)) => section.set("trust-id", id),
        None => {}
    }
    Ok(())
}

fn networking(account: &Account<'_>) -> Section {
    let network = &account.settings.network;
    let mut section = Section::new("Networking");
    section.set_each("internal-network-name", &network.internal_network_names);
    section.set_each("public-network-name", &network.public_network_names);
    section.set_each("address-sort-order", &network.address_sort_order);
    section.set_each("ipv6-support-disabled", network.ipv6_support_disabled);
    section
}

fn balancers(account: &Account<'_>) -> Section {
    let mut section = Section::new("LoadBalancer");
    if !account.has_balancers {
        // Otherwise the controller exits when it finds no Octavia.
        section.set("enabled", false);
        return section;
    }
    let none = Balancer::default();
    let balancer = account.settings.balancer.as_ref().unwrap_or(&none);
    let provider = account.balancer_provider.or(balancer.provider.as_deref());
    let forced = (provider == Some("ovn")).then_some(OVN_METHOD);
    section.set_each("lb-provider", provider);
    section.set_each("lb-method", forced.or(balancer.method.as_deref()));
    let network = account
        .floating_network_id
        .or(balancer.floating_network_id.as_deref());
    section.set_each("floating-network-id", network);
    match account.floating_subnet_id {
        Some(id) => section.set("floating-subnet-id", id),
        None => section.set_each("floating-subnet", &balancer.floating_subnet),
    }
    section.set_each("subnet-id", &balancer.subnet_id);
    section.set_each("flavor-id", &balancer.flavor_id);
    // OVN keeps a client's address, so no fixed rule can admit a Service's traffic. The controller
    // also enforces `loadBalancerSourceRanges` there only with groups of its own.
    let needs_groups = provider == Some("ovn") || account.shares_network;
    section.set_each(
        "manage-security-groups",
        balancer
            .manage_security_groups
            .or(needs_groups.then_some(true)),
    );
    section.set_each("enable-ingress-hostname", balancer.enable_ingress_hostname);
    section.set_each("ingress-hostname-suffix", &balancer.ingress_hostname_suffix);
    if let Some(monitor) = &account.settings.monitor {
        let seconds = |time: Duration| format!("{}s", time.as_secs());
        section.set("create-monitor", true);
        section.set("monitor-delay", seconds(monitor.delay));
        section.set("monitor-timeout", seconds(monitor.timeout));
        section.set("monitor-max-retries", monitor.max_retries);
    }
    section
}

fn storage(account: &Account<'_>) -> Section {
    let storage = &account.settings.block_storage;
    let mut section = Section::new("BlockStorage");
    section.set(
        "ignore-volume-az",
        storage.ignore_volume_az.unwrap_or(account.zones_differ),
    );
    section.set_each(
        "ignore-volume-microversion",
        storage.ignore_volume_microversion,
    );
    section
}

struct Section {
    name: &'static str,
    entries: Vec<(&'static str, String)>,
}

impl Section {
    fn new(name: &'static str) -> Self {
        Self {
            name,
            entries: Vec::new(),
        }
    }

    fn set(&mut self, key: &'static str, value: impl ToString) {
        self.entries.push((key, value.to_string()));
    }

    /// A list is a key that is repeated.
    fn set_each(&mut self, key: &'static str, values: impl IntoIterator<Item: ToString>) {
        for value in values {
            self.set(key, value);
        }
    }

    fn set_named(&mut self, [id, name, domain_id, domain_name]: [&'static str; 4], named: &Named) {
        match named {
            Named::Id(value) => self.set(id, value),
            Named::Name(value, domain) => {
                self.set(name, value);
                match domain {
                    Domain::Id(value) => self.set(domain_id, value),
                    Domain::Name(value) => self.set(domain_name, value),
                }
            }
        }
    }

    fn text(&self) -> Result<String, Failure> {
        let line = |(key, value): &(&str, String)| {
            let value = quoted(value).ok_or_else(|| {
                Failure::permanent(format!("the add-ons' {key} has a carriage return or a NUL"))
                    .help("their cloud.conf cannot hold either: choose a value without")
            })?;
            Ok(format!("{key} = {value}\n"))
        };
        let lines: Result<String, Failure> = self.entries.iter().map(line).collect();
        Ok(format!("[{}]\n{}", self.name, lines?))
    }
}

/// gcfg has four escapes and takes all else as it is, but drops a carriage return and refuses NUL.
fn quoted(value: &str) -> Option<String> {
    let escapes = [('\\', r"\\"), ('"', r#"\""#), ('\n', r"\n"), ('\t', r"\t")];
    let escape = |text: String, (plain, escaped)| text.replace::<char>(plain, escaped);
    let escaped = escapes.into_iter().fold(value.to_owned(), escape);
    (!value.contains(['\r', '\0'])).then(|| format!("\"{escaped}\""))
}
