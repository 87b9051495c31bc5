//! Giving the operator access.

use std::time::Duration;

use kedger_pki::Access;

use crate::{Error, Kedger};

/// How long an exported administrator's certificate lasts, as in kOps.
pub const ADMIN_LIFETIME: Duration = Duration::from_secs(18 * 3600);

impl Kedger {
    /// How to reach a cluster's API, with a credential that has every right if `admin` gives its
    /// lifetime. It needs only the store.
    pub async fn access(&self, name: &str, admin: Option<Duration>) -> Result<Access, Error> {
        let quiet = Self {
            report: std::sync::Arc::new(|_| {}),
            ..self.clone()
        };
        let (cluster, record) = quiet.open(name).await?;
        Ok(cluster.access(
            &cluster.api(&record)?,
            admin.map(|lifetime| ("admin", lifetime)),
        )?)
    }
}
