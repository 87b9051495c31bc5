//! The serial of the latest state, as a label on one of etcd's volumes. Every cluster has those, and
//! they outlive its servers.

use kedger_cloud::Serial;
use kedger_engine::Failure;

use crate::api::{Resource, Volume};
use crate::project::Project;

const LABEL: &str = "kedger/state-serial";

fn value(volume: &Volume) -> Option<u64> {
    volume.label(LABEL)?.parse().ok()
}

/// The volume that has the label, or else the one that is to get it.
fn carrier(volumes: &[Volume]) -> Option<&Volume> {
    volumes.iter().max_by_key(|volume| value(volume))
}

pub(crate) fn of(volumes: &[Volume]) -> Option<Serial> {
    let volume = carrier(volumes)?;
    Some(Serial {
        value: value(volume)?,
        removal: format!("run `hcloud volume remove-label {} {LABEL}`", volume.id()),
    })
}

pub(crate) async fn set(project: &Project, serial: u64) -> Result<(), Failure> {
    let volumes: Vec<Volume> = project.owned().await?;
    let Some(volume) = carrier(&volumes) else {
        return Ok(());
    };
    let mut labels = volume.labels().clone();
    labels.insert(LABEL.to_owned(), serial.to_string());
    let relabelling = project.client.relabel::<Volume>(volume.id(), &labels);
    relabelling.await.map_err(Failure::repeatable)
}
