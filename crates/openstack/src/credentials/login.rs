//! Who logs in, with which authentication method, and to which project.

use std::fmt;

use kedger_engine::Failure;
use secrecy::{ExposeSecret, SecretString};

use super::options::Options;

/// An authentication method.
#[derive(Clone, Debug)]
pub enum Method {
    Password {
        user: Named,
        password: SecretString,
    },
    ApplicationId {
        id: String,
        secret: SecretString,
    },
    /// An application credential's name is unique only to its user.
    ApplicationName {
        name: String,
        user: Named,
        secret: SecretString,
    },
    Token(SecretString),
}

/// What a token is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Project(Named),
    /// By its ID.
    Trust(String),
}

/// A user or a project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Named {
    Id(String),
    Name(String, Domain),
}

/// The domain within which a name is unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    Id(String),
    Name(String),
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "with ID {id:?}"),
            Self::Name(name, Domain::Id(id)) => write!(f, "{name:?} in the domain with ID {id:?}"),
            Self::Name(name, Domain::Name(domain)) => write!(f, "{name:?} in domain {domain:?}"),
        }
    }
}

pub(super) fn method(options: &Options) -> Result<Method, Failure> {
    let written = options.text("auth_type")?;
    match written.as_deref().unwrap_or_else(|| implied_type(options)) {
        "password" | "v3password" => Ok(Method::Password {
            user: user(options)?,
            password: options.secret("password")?,
        }),
        "v3applicationcredential" | "applicationcredential" => application(options),
        "token" | "v3token" => token(options),
        other => Err(options
            .fault("auth_type", &format!("is {other:?}, which kedger cannot use"))
            .with("types", "password, v3applicationcredential, token")
            .help("log in with the openstack client, and use what `openstack application credential create --unrestricted kedger` gives; with a restricted one, the cluster could not get a credential of its own")),
    }
}

fn implied_type(options: &Options) -> &'static str {
    let application = ["id", "name", "secret"].map(|end| format!("application_credential_{end}"));
    if options.has("password") && (options.has("username") || options.has("user_id")) {
        "password"
    } else if application.iter().any(|key| options.has(key)) {
        "v3applicationcredential"
    } else if options.has("token") {
        "token"
    } else {
        "password"
    }
}

fn application(options: &Options) -> Result<Method, Failure> {
    let secret = options.secret("application_credential_secret")?;
    match options.text("application_credential_name")? {
        Some(name) if !options.has("application_credential_id") => Ok(Method::ApplicationName {
            name,
            user: user(options)?,
            secret,
        }),
        _ => Ok(Method::ApplicationId {
            id: options.required("application_credential_id")?,
            secret,
        }),
    }
}

fn token(options: &Options) -> Result<Method, Failure> {
    let token = options.secret("token")?;
    let token = token.expose_secret().trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let failure = options.fault("token", "has characters that no token has");
        return Err(failure.help("copy it again, as one word"));
    }
    Ok(Method::Token(token.into()))
}

/// An application credential is bound to its project, and Keystone rejects any scope with it.
pub(super) fn scope(options: &Options, method: &Method) -> Result<Option<Scope>, Failure> {
    if let Method::ApplicationId { .. } | Method::ApplicationName { .. } = method {
        return Ok(None);
    }
    if let Some(trust) = options.text("trust_id")? {
        return Ok(Some(Scope::Trust(trust)));
    }
    Ok(named(options, "project", "project_name")?.map(Scope::Project))
}

fn user(options: &Options) -> Result<Named, Failure> {
    named(options, "user", "username")?.ok_or_else(|| options.missing("username"))
}

fn named(options: &Options, kind: &str, name_key: &str) -> Result<Option<Named>, Failure> {
    if let Some(id) = options.text(&format!("{kind}_id"))? {
        return Ok(Some(Named::Id(id)));
    }
    let name = options.text(name_key)?;
    name.map(|name| Ok(Named::Name(name, domain(options, kind)?)))
        .transpose()
}

fn domain(options: &Options, kind: &str) -> Result<Domain, Failure> {
    for prefix in [&format!("{kind}_"), "", "default_"] {
        if let Some(id) = options.text(&format!("{prefix}domain_id"))? {
            return Ok(Domain::Id(id));
        }
        if let Some(name) = options.text(&format!("{prefix}domain_name"))? {
            return Ok(Domain::Name(name));
        }
    }
    let id = options.text("default_domain")?;
    Ok(Domain::Id(id.unwrap_or_else(|| "default".to_owned())))
}
