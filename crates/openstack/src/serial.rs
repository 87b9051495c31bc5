//! The serial of the latest state, in the metadata of one of etcd's volumes. Every cluster has those,
//! and they outlive its servers.

use kedger_cloud::Serial;
use kedger_engine::Failure;
use serde_json::{Value, json};

use crate::layout::BOOT;
use crate::marks::OwnershipMarks;
use crate::model::{Resource, Volume};
use crate::project::Project;

const KEY: &str = "kedger-state-serial";

/// The cluster's etcd volumes among these, each with its purpose.
pub(crate) fn etcd_volumes<'a>(
    marks: &'a OwnershipMarks,
    volumes: &'a [Volume],
) -> impl Iterator<Item = (&'a str, &'a Volume)> {
    let own = volumes
        .iter()
        .filter_map(|volume| Some((marks.purpose(volume)?, volume)));
    own.filter(|(purpose, _)| !purpose.ends_with(BOOT))
}

fn value(volume: &Volume) -> Option<u64> {
    volume.metadata.get(KEY)?.parse().ok()
}

/// The volume that has the serial, or else the one that is to get it.
fn carrier<'a>(marks: &'a OwnershipMarks, volumes: &'a [Volume]) -> Option<&'a Volume> {
    let own = etcd_volumes(marks, volumes).map(|(_, volume)| volume);
    own.max_by_key(|volume| value(volume))
}

pub(crate) fn of(marks: &OwnershipMarks, volumes: &[Volume]) -> Option<Serial> {
    let volume = carrier(marks, volumes)?;
    Some(Serial {
        value: value(volume)?,
        removal: format!(
            "run `openstack volume unset --property {KEY} {}`",
            volume.id
        ),
    })
}

pub(crate) async fn set(project: &Project, serial: u64) -> Result<(), Failure> {
    let volumes = project.list_if_served().await?;
    let Some(volume) = carrier(&project.marks, &volumes) else {
        return Ok(());
    };
    let path = format!("{}/{}/metadata", Volume::PATH, volume.id);
    let body = json!({ "metadata": { KEY: serial.to_string() } });
    match project
        .client
        .post::<Value>(Volume::SERVICE, &path, "", &body)
        .await
    {
        // It has been deleted since it was listed. Another volume is chosen at the end of the operation.
        Err(error) if error.status != Some(404) => Err(Failure::from(error).repeatable()),
        _ => Ok(()),
    }
}
