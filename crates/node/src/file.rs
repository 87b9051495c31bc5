//! A file for a machine.

use kedger_pki::{Keypair, Secret};

pub(crate) const MASK: &str = "(secret)\n";

#[derive(Clone, Debug)]
enum Content {
    Plain(String),
    Secret(Secret),
}

/// A file owned by root, with its absolute path.
#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub mode: u32,
    content: Content,
    /// Hashed instead of the content when deciding whether a machine needs the file again.
    essence: Option<String>,
}

impl File {
    pub fn plain(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            mode: 0o644,
            content: Content::Plain(text.into()),
            essence: None,
        }
    }

    pub fn script(path: impl Into<String>, text: &str) -> Self {
        Self {
            mode: 0o755,
            ..Self::plain(path, text)
        }
    }

    /// A file that only root can read. It holds none of kedger's secrets, so it is not masked.
    pub(crate) fn private(path: impl Into<String>, text: &str) -> Self {
        Self::plain(path, text).for_root()
    }

    /// The same file, which only root can read.
    #[must_use]
    pub(crate) fn for_root(self) -> Self {
        Self {
            mode: 0o600,
            ..self
        }
    }

    pub fn json(path: impl Into<String>, value: &serde_json::Value) -> Self {
        Self::plain(path, format!("{value:#}\n"))
    }

    pub fn secret(path: impl Into<String>, secret: Secret) -> Self {
        Self {
            path: path.into(),
            mode: 0o600,
            content: Content::Secret(secret),
            essence: None,
        }
    }

    /// A certificate followed by its key. In one file, the two can never be out of step.
    pub fn keypair(path: impl Into<String>, pair: &Keypair) -> Self {
        let pem = format!("{}\n{}", pair.certificate.trim_end(), pair.key.expose());
        Self::secret(path, Secret::new(pem))
    }

    /// The content, secret or not.
    pub fn expose(&self) -> &str {
        match &self.content {
            Content::Plain(text) => text,
            Content::Secret(secret) => secret.expose(),
        }
    }

    /// The same file, which a machine needs again only when `essence` changes.
    #[must_use]
    pub(crate) fn standing_for(self, essence: impl Into<String>) -> Self {
        Self {
            essence: Some(essence.into()),
            ..self
        }
    }

    pub(crate) fn essence(&self) -> &str {
        self.essence.as_deref().unwrap_or(self.expose())
    }

    /// For a secret that differs each time it is generated: the inputs that it was generated from.
    pub fn origin(&self) -> Option<&str> {
        let is_secret = matches!(self.content, Content::Secret(_));
        self.essence.as_deref().filter(|_| is_secret)
    }

    /// The same file, with secret content masked for display.
    #[must_use]
    pub fn masked(mut self) -> Self {
        if let Content::Secret(_) = self.content {
            self.content = Content::Plain(MASK.to_owned());
        }
        self
    }
}
