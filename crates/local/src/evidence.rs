//! What this computer knows about a cluster's health.

use kedger_cloud::TargetHealth;
use kedger_engine::Failure;
use kedger_machines::{Site, Verdict};

use crate::error::failure;

pub(crate) async fn balancer_health(site: &Site) -> Result<Vec<TargetHealth>, Failure> {
    let verdicts = site.balancer_verdicts().await.map_err(failure)?;
    let health = verdicts.into_iter().map(|(target, verdict)| TargetHealth {
        address: *target.ip(),
        healthy: (verdict != Verdict::Unchecked).then_some(verdict == Verdict::Up),
    });
    Ok(TargetHealth::combine(health))
}
