//! The faults that are OpenStack's own. The real services are put in that state, and do the rest.

mod wording;

use anyhow::{Result, ensure};

pub(crate) use self::wording::Wording;
use super::site::Site;
use crate::faults::{Fault, Faults};

/// Those that `simulated/faults.py` knows.
const IN_THE_SERVICES: [Fault; 6] = [
    Fault::LimitExceeded,
    Fault::AddressLimit,
    Fault::VolumeLimit,
    Fault::SoldOut,
    Fault::NoOctavia,
    Fault::AmbiguousImage,
];

/// The services must be ready.
pub(super) async fn bring_about(site: &Site, faults: &Faults) -> Result<()> {
    let chosen = IN_THE_SERVICES.into_iter().filter(|it| faults.has(*it));
    let names: Vec<_> = chosen.map(Fault::name).collect();
    if names.is_empty() {
        return Ok(());
    }
    let mut command = site.command(site.python());
    let output = command
        .args(["-m", "simulated.faults"])
        .args(names)
        .output()
        .await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot bring the faults about: {}",
        errors.trim()
    );
    Ok(())
}
