use std::fmt;

use object_store::path::Path;

/// `s3://bucket/prefix`, or the same with `hos://` or `swift://`.
#[derive(Clone, Debug)]
pub struct Address {
    pub scheme: String,
    /// In Swift, the container.
    pub bucket: String,
    pub prefix: Path,
}

impl Address {
    /// `kind` is the service's word for a bucket. The error quotes nothing, since a URL can hold
    /// a password.
    pub fn parse(scheme: &str, rest: &str, kind: &str) -> Result<Self, String> {
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain)
        {
            return Err(format!(
                "it must start with a {kind}'s name, and hold no host or credential"
            ));
        }
        let prefix = Path::parse(prefix)
            .ok()
            .filter(|_| !prefix.contains(['?', '#']));
        Ok(Self {
            scheme: scheme.to_owned(),
            bucket: bucket.to_owned(),
            prefix: prefix
                .ok_or_else(|| format!("what follows the {kind}'s name must be a plain path"))?,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.bucket)?;
        self.prefix
            .parts()
            .try_for_each(|part| write!(f, "/{}", part.as_ref()))
    }
}
