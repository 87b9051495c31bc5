//! The sources of a bucket's credentials, in order of precedence.

use object_store::aws::AmazonS3ConfigKey as Key;

use super::Address;
use super::profile::Profile;
use super::settings::checked_endpoint;
use crate::{Error, Result, Variables};

type Values = Vec<(Key, Option<String>)>;
/// A description of the credentials' source, and the client settings for it.
pub type Credentials = (String, Values);

pub fn keys(
    variables: &Variables,
    id: &str,
    secret: &str,
    token: Option<&str>,
) -> Result<Option<Credentials>> {
    let source = format!("{id} and {secret}");
    match (variables.word(id), variables.word(secret)) {
        (None, None) => Ok(None),
        (id @ Some(_), secret @ Some(_)) => {
            let token = token.and_then(|name| variables.word(name));
            Ok(Some((source, key_settings(id, secret, token))))
        }
        _ => Err(Error::refused(
            format!("only one of {source} is set"),
            "set both",
        )),
    }
}

fn key_settings(id: Option<String>, secret: Option<String>, token: Option<String>) -> Values {
    vec![
        (Key::AccessKeyId, id),
        (Key::SecretAccessKey, secret),
        (Key::Token, token),
    ]
}

/// Without credentials, `object_store` would ask the instance metadata service. So each source here
/// is either complete or skipped. Only the last, which is opt-in, is empty.
pub fn aws_credentials(
    address: &Address,
    variables: &Variables,
    profile: &Profile,
) -> Result<Credentials> {
    let token = Some("AWS_SESSION_TOKEN");
    if let Some(keys) = keys(
        variables,
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        token,
    )? {
        return Ok(keys);
    }
    let from_variables = |key: &str| variables.word(&format!("AWS_{}", key.to_uppercase()));
    if let Some(settings) = web_identity(variables, from_variables)? {
        return Ok(("AWS_WEB_IDENTITY_TOKEN_FILE".to_owned(), settings));
    }
    if let Some(credentials) = from_profile(variables, profile)? {
        return Ok(credentials);
    }
    let disabled = variables.word("AWS_EC2_METADATA_DISABLED");
    if disabled.is_some_and(|value| value.eq_ignore_ascii_case("false")) {
        return Ok(("the instance metadata service".to_owned(), Vec::new()));
    }
    Err(Error::refused(
        format!("there are no credentials for {address}"),
        "set S3_ENDPOINT, S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY; for AWS, set \
         AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or on EC2 \
         AWS_EC2_METADATA_DISABLED=false to use the instance's role",
    ))
}

fn web_identity(
    variables: &Variables,
    get: impl Fn(&str) -> Option<String>,
) -> Result<Option<Values>> {
    let (Some(file), Some(role)) = (get("web_identity_token_file"), get("role_arn")) else {
        return Ok(None);
    };
    let endpoint = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"];
    let endpoint = endpoint.into_iter().find_map(|name| variables.word(name));
    Ok(Some(vec![
        (Key::WebIdentityTokenFile, Some(file)),
        (Key::RoleArn, Some(role)),
        (Key::RoleSessionName, get("role_session_name")),
        (
            Key::StsEndpoint,
            endpoint.as_deref().map(checked_endpoint).transpose()?,
        ),
    ]))
}

fn from_profile(variables: &Variables, profile: &Profile) -> Result<Option<Credentials>> {
    let source = format!("the AWS profile {}", profile.name);
    if let Some(settings) = web_identity(variables, |key| profile.get(key))? {
        return Ok(Some((source, settings)));
    }
    let unsupported = [
        "role_arn",
        "sso_session",
        "sso_start_url",
        "credential_process",
    ];
    if let Some(key) = unsupported
        .into_iter()
        .find(|key| profile.get(key).is_some())
    {
        return Err(Error::refused(
            format!("{source} uses {key}, which kedger does not follow"),
            "run `eval \"$(aws configure export-credentials --format env)\"` first",
        ));
    }
    match (
        profile.get("aws_access_key_id"),
        profile.get("aws_secret_access_key"),
    ) {
        (None, None) => Ok(None),
        (id @ Some(_), secret @ Some(_)) => {
            let token = profile.get("aws_session_token");
            Ok(Some((source, key_settings(id, secret, token))))
        }
        _ => Err(Error::refused(
            format!("{source} has only half of a key"),
            "give it both aws_access_key_id and aws_secret_access_key",
        )),
    }
}
