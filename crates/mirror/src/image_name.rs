//! The names of container images, and their places in a mirror.

use std::fmt;
use std::str::FromStr;

use kedger_release::Arch;

use crate::{Error, Result, checksum};

const DOCKER_HUB: &str = "docker.io";

/// An image reference, normalized as containerd does: `busybox` is
/// `docker.io/library/busybox:latest`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageName {
    host: String,
    repository: String,
    /// There is none only beside a digest.
    tag: Option<String>,
    /// The SHA-256 sum of its index or manifest.
    digest: Option<String>,
}

impl FromStr for ImageName {
    type Err = Error;

    /// An accepted name is safe in a path and in an address.
    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::unusable(format!("the image {text:?}"), cause);
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => {
                let sum = checksum::of_digest(digest);
                (
                    name,
                    Some(sum.ok_or_else(|| invalid("its digest is not SHA-256"))?),
                )
            }
            None => (text, None),
        };
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (name, digest.is_none().then_some("latest")),
        };
        let (host, repository) = match name.split_once('/') {
            Some(("index.docker.io", rest)) => (DOCKER_HUB, rest),
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => (DOCKER_HUB, name),
        };
        let is_valid = is_word(host, ".-:")
            && repository.split('/').all(|part| is_word(part, "._-"))
            && !repository.contains(|c: char| c.is_ascii_uppercase())
            && tag.is_none_or(|tag| is_word(tag, "._-"));
        if !is_valid {
            return Err(invalid("it is not of the form HOST/REPOSITORY:TAG"));
        }
        let is_library = host == DOCKER_HUB && !repository.contains('/');
        Ok(Self {
            host: host.to_owned(),
            repository: format!("{}{repository}", if is_library { "library/" } else { "" }),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl ImageName {
    /// Its registry, as the reference names it.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Where a mirror keeps its archive. The sum is beside it, with `.sha256` appended.
    pub fn path(&self, arch: Arch) -> String {
        let (host, repository, version) = (&self.host, &self.repository, self.version());
        format!("images/{host}/{repository}/{version}/linux-{arch}.tar")
    }

    /// The name under which containerd looks for it. A digest makes it ignore the tag.
    pub fn in_containerd(&self) -> String {
        match &self.digest {
            Some(sum) => format!("{}/{}@sha256:{sum}", self.host, self.repository),
            None => self.to_string(),
        }
    }

    /// Its tag, or else its digest in the form of one.
    pub(crate) fn version(&self) -> String {
        let of_digest = || format!("sha256-{}", self.digest().unwrap_or_default());
        self.tag.clone().unwrap_or_else(of_digest)
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// The address of its repository in the registry's API.
    pub(crate) fn repository_url(&self) -> String {
        let host = match self.host.as_str() {
            DOCKER_HUB => "registry-1.docker.io",
            host => host,
        };
        format!("https://{host}/v2/{}", self.repository)
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        (self.digest.iter()).try_for_each(|sum| write!(f, "@sha256:{sum}"))
    }
}
