//! Request options that some buckets require: virtual-hosted addressing, or server-side encryption.

use object_store::aws::AmazonS3Builder;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, Result, Variables};

const STYLE: &str = "KEDGER_S3_ADDRESSING_STYLE";
const ENCRYPTION: &str = "KEDGER_S3_SERVER_SIDE_ENCRYPTION";
const KMS_KEY: &str = "KEDGER_S3_KMS_KEY_ID";

/// How requests to a bucket are made, by kedger and by control planes alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RequestOptions {
    /// Whether the bucket's name goes in the host, and not in the path.
    pub virtual_hosted: bool,
    /// `AES256` or `aws:kms`.
    pub server_side_encryption: Option<String>,
    pub kms_key_id: Option<String>,
}

impl RequestOptions {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn read(variables: &Variables) -> Result<Self> {
        let refuse = |name, help| Err(Error::refused(format!("{name} is not valid"), help));
        let virtual_hosted = match variables.word(STYLE).as_deref() {
            None | Some("path") => false,
            Some("virtual") => true,
            Some(_) => return refuse(STYLE, "set it to path or virtual"),
        };
        let (encryption, key) = (variables.word(ENCRYPTION), variables.word(KMS_KEY));
        match (encryption.as_deref(), &key) {
            (None | Some("AES256" | "aws:kms"), None) => {}
            (Some("aws:kms"), Some(key)) if key.chars().all(|c| c.is_ascii_graphic()) => {}
            (None | Some("AES256" | "aws:kms"), Some(_)) => {
                let help =
                    "set it to a key's ID or ARN, and KEDGER_S3_SERVER_SIDE_ENCRYPTION to aws:kms";
                return refuse(KMS_KEY, help);
            }
            (Some(_), _) => return refuse(ENCRYPTION, "set it to AES256 or aws:kms"),
        }
        Ok(Self {
            virtual_hosted,
            server_side_encryption: encryption,
            kms_key_id: key,
        })
    }

    /// Points a client at the bucket. Without an endpoint, that is at AWS.
    pub(super) fn apply(
        &self,
        mut builder: AmazonS3Builder,
        endpoint: Option<&str>,
        bucket: &str,
    ) -> Result<AmazonS3Builder> {
        // The type of this key is private to `object_store`.
        if let (Some(kind), Ok(key)) = (
            &self.server_side_encryption,
            "server_side_encryption".parse(),
        ) {
            builder = builder.with_config(key, kind);
        }
        if let Some(key) = &self.kms_key_id {
            builder = builder.with_sse_kms_encryption(key);
        }
        builder = builder.with_virtual_hosted_style_request(self.virtual_hosted);
        match endpoint {
            None => Ok(builder),
            Some(endpoint) if !self.virtual_hosted => Ok(builder.with_endpoint(endpoint)),
            Some(endpoint) if Url::parse(endpoint).is_ok_and(|url| url.domain().is_some()) => {
                Ok(builder.with_endpoint(endpoint.replacen("://", &format!("://{bucket}."), 1)))
            }
            Some(endpoint) => Err(Error::refused(
                format!("{STYLE} is virtual, but {endpoint} has no host name"),
                "give the endpoint by name, or use the path style",
            )),
        }
    }
}
