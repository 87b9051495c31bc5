use serde::{Deserialize, Serialize};

/// One key that signs, and others that are only trusted.
///
/// Rotation adds a secondary, swaps it with the primary, and drops the old one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Keyset<T> {
    pub primary: T,
    #[serde(default = "Vec::new")]
    secondaries: Vec<T>,
}

impl<T> Keyset<T> {
    pub fn new(primary: T) -> Self {
        Self {
            primary,
            secondaries: Vec::new(),
        }
    }

    /// Every key, the primary first.
    pub fn trusted(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.primary).chain(&self.secondaries)
    }
}
