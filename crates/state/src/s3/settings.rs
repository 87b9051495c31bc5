//! The settings of a bucket's client, from kOps' variables or from AWS' sources.

use object_store::aws::AmazonS3Builder;
use url::Url;

use super::Address;
use super::credentials::{Credentials, aws_credentials, keys};
use super::options::RequestOptions;
use super::profile::Profile;
use crate::objects::network::is_remote_http;
use crate::{Entry, Error, Result, Variables};

/// The endpoint, in words, when none is set.
pub const AWS: &str = "AWS";
pub const ALLOW_HTTP: &str = "AWS_ALLOW_HTTP";
const DEFAULT_REGION: &str = "us-east-1";

pub struct Settings {
    pub builder: AmazonS3Builder,
    /// This field and the next are descriptions for error messages.
    pub endpoint: String,
    pub credentials: String,
    pub region: String,
    /// Whether requests cross a network without TLS, and the operator has not allowed that.
    pub is_cleartext: bool,
    options: RequestOptions,
}

impl Settings {
    pub fn read(address: &Address, variables: &Variables) -> Result<Self> {
        if let Some(endpoint) = variables.word("S3_ENDPOINT") {
            let keys = keys(variables, "S3_ACCESS_KEY_ID", "S3_SECRET_ACCESS_KEY", None)?;
            let keys = keys.ok_or_else(|| {
                Error::refused(
                    format!("S3_ENDPOINT is set, but there are no credentials for {address}"),
                    "set S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY",
                )
            })?;
            let region = variables.word("S3_REGION");
            return Self::new(address, variables, Some(endpoint), region, keys);
        }
        if address.scheme == "hos" {
            return Err(Error::refused(
                format!("{address} needs an endpoint"),
                "set S3_ENDPOINT, such as https://fsn1.your-objectstorage.com",
            ));
        }
        let profile = Profile::read(variables)?;
        let first = |names: [&str; 2], key| {
            let variable = names.into_iter().find_map(|name| variables.word(name));
            variable.or_else(|| profile.get(key))
        };
        Self::new(
            address,
            variables,
            first(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url"),
            first(["AWS_REGION", "AWS_DEFAULT_REGION"], "region"),
            aws_credentials(address, variables, &profile)?,
        )
    }

    pub fn entry(self, variables: &Variables) -> Result<Entry> {
        let ca_bundle = variables.path("AWS_CA_BUNDLE").map(|path| {
            std::fs::read_to_string(&path)
                .map_err(|cause| Error::io("read AWS_CA_BUNDLE,", &path, cause))
        });
        Ok(Entry {
            endpoint: Some(self.endpoint).filter(|endpoint| endpoint != AWS),
            region: self.region,
            is_reachable: false,
            options: self.options,
            ca_bundle: ca_bundle.transpose()?,
            keystone: None,
            operators_key_id: None,
        })
    }

    fn new(
        address: &Address,
        variables: &Variables,
        endpoint: Option<String>,
        region: Option<String>,
        credentials: Credentials,
    ) -> Result<Self> {
        let region = region.unwrap_or_else(|| DEFAULT_REGION.to_owned());
        if !region
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            let help = "set S3_REGION or AWS_REGION to a name such as fsn1 or eu-central-1";
            return Err(Error::refused("the S3 region is not a plain name", help));
        }
        let mut builder = AmazonS3Builder::new().with_region(&region);
        let (source, settings) = credentials;
        for (key, value) in settings {
            let Some(value) = value else { continue };
            // `object_store` panics on what cannot go into a header.
            if value.contains(char::is_control) {
                return Err(Error::refused(
                    format!("the credentials from {source} hold a control character"),
                    "look for a stray line break",
                ));
            }
            builder = builder.with_config(key, value);
        }
        let endpoint = endpoint.as_deref().map(checked_endpoint).transpose()?;
        let options = RequestOptions::read(variables)?;
        let allows_http = variables.word(ALLOW_HTTP).as_deref() == Some("true");
        Ok(Self {
            builder: options.apply(builder, endpoint.as_deref(), &address.bucket)?,
            is_cleartext: !allows_http && endpoint.as_deref().is_some_and(is_remote_http),
            region,
            options,
            endpoint: endpoint.unwrap_or_else(|| AWS.to_owned()),
            credentials: source,
        })
    }
}

/// An S3 endpoint as a plain URL. The error quotes nothing, since a URL can hold a password.
pub fn checked_endpoint(text: &str) -> Result<String> {
    let url = match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("https://{text}")),
    };
    let is_plain = |url: &Url| {
        let is_path = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
        let is_host = |c: char| is_path(c) || "[:]".contains(c);
        ["http", "https"].contains(&url.scheme())
            && url.authority().chars().all(is_host)
            && url[url::Position::BeforePath..].chars().all(is_path)
    };
    match url {
        Ok(url) if is_plain(&url) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err(Error::refused(
            "the endpoint of the state store is not a plain HTTP or HTTPS address",
            "set S3_ENDPOINT or AWS_ENDPOINT_URL to one such as https://fsn1.your-objectstorage.com",
        )),
    }
}

/// These make no client, so none of them can send anything.
#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3ConfigKey as Key;

    use super::*;

    fn read(scheme: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let address = Address::parse(scheme, "bucket", "bucket").unwrap();
        Settings::read(&address, &variables.iter().copied().collect())
    }

    fn refusal(scheme: &str, variables: &[(&str, &str)]) -> String {
        read(scheme, variables).err().unwrap().to_string()
    }

    #[test]
    fn the_metadata_service_is_a_source_only_when_asked_for_and_nothing_else_is_set() {
        for variables in [
            &[][..],
            &[("AWS_EC2_METADATA_DISABLED", "true")],
            &[("AWS_ROLE_ARN", "role")],
            &[("AWS_WEB_IDENTITY_TOKEN_FILE", "file")],
            &[
                ("S3_ENDPOINT", "localhost"),
                ("AWS_EC2_METADATA_DISABLED", "false"),
            ],
        ] {
            assert!(refusal("s3", variables).contains("no credentials for s3://bucket"));
        }
        let all = [
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_EC2_METADATA_DISABLED", "false"),
        ];
        assert!(
            read("s3", &all)
                .unwrap()
                .credentials
                .starts_with("AWS_ACCESS_KEY_ID")
        );
        assert!(refusal("s3", &all[1..]).contains("only one of"));
        assert!(
            read("s3", &all[2..])
                .unwrap()
                .credentials
                .contains("metadata")
        );
    }

    #[test]
    fn bad_settings_are_refused_without_being_quoted() {
        assert!(refusal("hos", &[]).contains("needs an endpoint"));
        for bad in [
            ("S3_ENDPOINT", "https://me:hunter2@localhost"),
            ("S3_ENDPOINT", "ftp://hunter2"),
            ("S3_ENDPOINT", "localhost/?hunter2"),
            ("S3_ACCESS_KEY_ID", "hunter2\nx"),
            ("S3_REGION", "hunter2 x"),
            ("KEDGER_S3_ADDRESSING_STYLE", "hunter2"),
            ("KEDGER_S3_SERVER_SIDE_ENCRYPTION", "hunter2"),
            ("KEDGER_S3_KMS_KEY_ID", "hunter2"),
        ] {
            let variables = [
                ("S3_ENDPOINT", "localhost"),
                ("S3_ACCESS_KEY_ID", "id"),
                ("S3_SECRET_ACCESS_KEY", "secret"),
                bad,
            ];
            assert_eq!(
                read("hos", &variables[..3]).unwrap().endpoint,
                "https://localhost"
            );
            assert!(!refusal("hos", &variables).contains("hunter2"));
        }
    }

    fn at(endpoint: &str, more: (&str, &str)) -> Result<Settings> {
        let (id, secret) = (
            ("S3_ACCESS_KEY_ID", "id"),
            ("S3_SECRET_ACCESS_KEY", "secret"),
        );
        read("s3", &[("S3_ENDPOINT", endpoint), id, secret, more])
    }

    #[test]
    fn the_virtual_style_puts_the_bucket_before_the_endpoints_name() {
        let style = ("KEDGER_S3_ADDRESSING_STYLE", "virtual");
        let builder = at("s3.example:8443", style).unwrap().builder;
        let endpoint = builder.get_config_value(&Key::Endpoint).unwrap();
        assert_eq!(endpoint, "https://bucket.s3.example:8443");
        let refusal = at("192.0.2.1", style).err().unwrap().to_string();
        assert!(refusal.contains("has no host name"));
    }

    #[test]
    fn plain_http_counts_as_cleartext_off_loopback_unless_it_is_allowed() {
        for (endpoint, allow, is_cleartext) in [
            ("http://s3.example", "", true),
            ("http://192.0.2.1:9000", "false", true),
            ("http://s3.example", "true", false),
            ("https://s3.example", "", false),
            ("http://localhost:9000", "", false),
            ("http://[::1]:9000", "", false),
        ] {
            let settings = at(endpoint, ("AWS_ALLOW_HTTP", allow)).unwrap();
            assert_eq!(settings.is_cleartext, is_cleartext, "{endpoint}");
        }
    }

    #[test]
    fn a_profile_joins_both_files_and_skips_nested_settings() {
        let home = tempfile::tempdir().unwrap();
        let write = |file, text| std::fs::write(home.path().join(".aws").join(file), text).unwrap();
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        write(
            "config",
            "[default]\nregion = a\n[profile  work] # mine\nregion=b\ns3 =\n  region = c\n\
             ; region = d\naws_access_key_id = old\n[profile sso]\nsso_session = x\n",
        );
        write(
            "credentials",
            "[work]\naws_access_key_id = id\naws_secret_access_key = s=\n",
        );
        let with = |name| {
            [
                ("HOME", home.path().to_str().unwrap()),
                ("AWS_PROFILE", name),
            ]
        };
        let builder = read("s3", &with("work")).unwrap().builder;
        let values = [Key::Region, Key::AccessKeyId, Key::SecretAccessKey];
        assert_eq!(
            values.map(|key| builder.get_config_value(&key).unwrap()),
            ["b", "id", "s="]
        );
        assert!(refusal("s3", &with("sso")).contains("uses sso_session"));
        assert!(refusal("s3", &with("typo")).contains("no such profile"));
        assert!(refusal("s3", &with("")).contains("no credentials"));
    }
}
