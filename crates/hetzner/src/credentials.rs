//! The token and the endpoint, found as the hcloud CLI finds them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kedger_engine::Failure;
use secrecy::SecretString;
use serde::Deserialize;

pub(crate) const DEFAULT_ENDPOINT: &str = "https://api.hetzner.cloud/v1";

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    pub token: SecretString,
    /// Where the token was found, for messages.
    pub source: String,
    /// Without a trailing slash.
    pub endpoint: String,
}

/// The CLI's `cli.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    active_context: String,
    preferences: Preferences,
    contexts: Vec<Context>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    name: String,
    token: String,
    preferences: Preferences,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preferences {
    endpoint: Option<String>,
}

impl Credentials {
    pub fn from_environment(environment: &kedger_cloud::Environment) -> Result<Self, Failure> {
        Self::find(|name| environment.get(name))
    }

    /// With `HCLOUD_TOKEN` the CLI's file is not read, so nothing in it can redirect that token.
    pub fn find(environment: impl Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        let variable = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let endpoint = variable("HCLOUD_ENDPOINT");
        if let Some(token) = variable("HCLOUD_TOKEN") {
            return Self::new(&token, "HCLOUD_TOKEN".to_owned(), endpoint);
        }
        let usual = || Some(Path::new(&variable("HOME")?).join(".config/hcloud/cli.toml"));
        let path = variable("HCLOUD_CONFIG").map(PathBuf::from).or_else(usual);
        let path = path.ok_or_else(no_token)?;
        let config = read(&path)?;
        let name = variable("HCLOUD_CONTEXT").unwrap_or(config.active_context);
        if name.is_empty() {
            return Err(no_token());
        }
        let context = config.contexts.into_iter().find(|one| one.name == name);
        let context = context.ok_or_else(|| {
            Failure::permanent(format!("{} has no context {name:?}", path.display()))
                .help("choose one from `hcloud context list`, or set HCLOUD_TOKEN")
        })?;
        let endpoint = endpoint
            .or(context.preferences.endpoint)
            .or(config.preferences.endpoint);
        let source = format!("the hcloud context {name:?}");
        Self::new(&context.token, source, endpoint)
    }

    pub fn new(token: &str, source: String, endpoint: Option<String>) -> Result<Self, Failure> {
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::permanent(format!(
                "the token in {source} is empty or has characters that no token has"
            ))
            .help("copy it again, as one word"));
        }
        let endpoint = endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT).trim();
        if !kedger_http::is_plain_url(endpoint) {
            return Err(
                Failure::permanent("Hetzner's endpoint is not a plain URL").help(format!(
                    "unset HCLOUD_ENDPOINT, or write it like {DEFAULT_ENDPOINT}"
                )),
            );
        }
        Ok(Self {
            token: token.into(),
            source,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
        })
    }
}

fn no_token() -> Failure {
    Failure::permanent("there is no token for Hetzner Cloud")
        .help("set HCLOUD_TOKEN to an API token of the project, or run `hcloud context use NAME`")
}

fn read(path: &Path) -> Result<Config, Failure> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Config::default()),
        other => other.map_err(|error| {
            Failure::permanent(format!("cannot read {}: {error}", path.display()))
        })?,
    };
    // The parser's own message quotes the line, which may hold a token.
    toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        Failure::permanent(format!(
            "{}:{line}: this is not an hcloud configuration",
            path.display()
        ))
        .help("fix the file, or set HCLOUD_TOKEN")
    })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const CONFIG: &str = r#"
        active_context = "work"
        [[contexts]]
        name = "work"
        token = "secret-one"
        [[contexts]]
        name = "play"
        token = "secret-two"
        [contexts.preferences]
        endpoint = "http://127.0.0.1:1/v1/"
    "#;

    fn find(config: &str, variables: &[(&str, &str)]) -> Result<Credentials, Failure> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        Credentials::find(|name| match name {
            "HCLOUD_CONFIG" => Some(file.path().display().to_string()),
            _ => Some(variables.iter().find(|one| one.0 == name)?.1.to_owned()),
        })
    }

    #[test]
    fn the_variable_comes_before_the_named_context_and_that_before_the_active_one() {
        let token = |variables| find(CONFIG, variables).unwrap().token;
        let both = [("HCLOUD_CONTEXT", "play"), ("HCLOUD_TOKEN", " mine\r\n")];
        assert_eq!(token(&both).expose_secret(), "mine");
        assert_eq!(token(&both[..1]).expose_secret(), "secret-two");
        assert_eq!(token(&[]).expose_secret(), "secret-one");
    }

    #[test]
    fn a_context_brings_its_endpoint() {
        let found = find(CONFIG, &[("HCLOUD_CONTEXT", "play")]).unwrap();
        assert_eq!(found.endpoint, "http://127.0.0.1:1/v1");
    }

    #[test]
    fn refusals_name_the_cause_and_never_a_secret() {
        let endpoint = [("HCLOUD_ENDPOINT", "http://me:secret@127.0.0.1/v1")];
        for (found, cause) in [
            (find("", &[]), "HCLOUD_TOKEN"),
            (find("\ntoken = secret", &[]), ":2:"),
            (find(CONFIG, &[("HCLOUD_CONTEXT", "gone")]), "\"gone\""),
            (find("", &[("HCLOUD_TOKEN", "sec ret")]), "characters"),
            (find(CONFIG, &endpoint), "HCLOUD_ENDPOINT"),
        ] {
            let text = found.unwrap_err().to_string();
            assert!(text.contains(cause) && !text.contains("secret"), "{text}");
        }
    }
}
