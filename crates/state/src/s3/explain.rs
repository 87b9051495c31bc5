//! What a bucket's failures mean, and what to do about them.

use kedger_http::root_cause;
use object_store::path::Path;

use super::bucket::Bucket;
use super::http::{Refusal, causes};
use crate::Error;

impl Bucket {
    pub fn explain(&self, action: &'static str, path: &Path, error: &object_store::Error) -> Error {
        tracing::debug!("state store: cannot {action} {path}");
        let refusal = refusal(error);
        let (reason, help) = match refusal {
            Some(refusal) => self.meaning(action, refusal),
            None => (
                format!(
                    "no usable answer from {}, with the credentials from {}: {}",
                    self.endpoint,
                    self.credentials,
                    root_cause(error)
                ),
                "check the endpoint, the network, HTTPS_PROXY and NO_PROXY; \
                 a private CA's certificate goes in AWS_CA_BUNDLE",
            ),
        };
        Error::Bucket {
            action,
            address: self.address.to_string(),
            reason,
            status: refusal.map(|refusal| refusal.status),
            help,
        }
    }

    fn meaning(&self, action: &str, refusal: &Refusal) -> (String, &'static str) {
        let (endpoint, credentials) = (&self.endpoint, &self.credentials);
        let (reason, help) = match (refusal.status, refusal.code.as_str()) {
            (_, "NoSuchBucket") => (
                format!(
                    "the bucket {} does not exist at {endpoint}",
                    self.address.bucket
                ),
                "create the bucket, or check its name and the endpoint",
            ),
            (_, "InvalidAccessKeyId") => (
                format!("{endpoint} does not know the access key from {credentials}"),
                "check the credentials, and that they are for this endpoint",
            ),
            (_, "SignatureDoesNotMatch") => (
                format!("the secret key from {credentials} is wrong"),
                "check the credentials",
            ),
            (
                _,
                "ExpiredToken"
                | "InvalidToken"
                | "InvalidTokenId"
                | "InvalidIdentityToken"
                | "ExpiredTokenException",
            ) => (
                format!("the token from {credentials} is wrong or has expired"),
                "get fresh credentials",
            ),
            (_, "RequestTimeTooSkewed") => (
                format!("this computer's clock is far from that of {endpoint}"),
                "set the clock",
            ),
            (401 | 403, _) => (
                format!("the credentials from {credentials} are denied access"),
                match action {
                    "read" => "use credentials that may list the bucket and get its objects",
                    _ => {
                        "changes need credentials that may put and delete objects; previews do \
                         not. If the bucket's policy demands encryption, set \
                         KEDGER_S3_SERVER_SIDE_ENCRYPTION"
                    }
                },
            ),
            (408 | 429 | 500.., _) => (
                format!("{endpoint} keeps failing"),
                "run the command again when the store has recovered",
            ),
            _ => (
                format!("{endpoint} refuses the request"),
                "check the endpoint and the region (S3_REGION, or AWS_REGION)",
            ),
        };
        (format!("{reason} ({refusal})"), help)
    }
}

pub fn refusal(error: &object_store::Error) -> Option<&Refusal> {
    causes(error).find_map(|cause| cause.downcast_ref())
}
