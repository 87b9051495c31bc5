//! Giving a member its data: from the others, or from a snapshot.

use std::slice;

use kedger_engine::Failure;
use kedger_node::File;
use kedger_node::upstream::{encryption, initial_cluster, member_units, peer_url};
use kedger_spec::EtcdCluster;

use super::DATA;
use crate::etcd::{ControlPlane, Member, Origin};
use crate::etcdctl::{for_all, send_snapshot, unit};
use crate::{Shell, setup};

pub(super) async fn run(
    shell: &Shell,
    command: &str,
    cluster: &str,
    rest: &[&str],
) -> Result<(), Failure> {
    let mut words = vec![command.to_owned(), unit(cluster)];
    words.extend(rest.iter().copied().map(str::to_owned));
    shell.script(DATA, &words).await.map(drop)
}

/// Starts a blank member beside those of `listed`, in a cluster that is `new` or `existing`.
pub(super) async fn start(
    plane: &ControlPlane<'_>,
    name: &str,
    listed: &[Member],
    state: &str,
) -> Result<(), Failure> {
    let mut clusters = plane.node.spec.etcd.iter();
    let cluster = clusters.find(|cluster| cluster.name == name);
    let cluster = cluster.ok_or_else(|| not_a_member(plane, name))?;
    let others = listed
        .iter()
        .filter(|member| member.address != plane.address);
    let others = others.map(|member| (member.name.as_str(), member.address));
    let members = initial_cluster(
        name,
        others.chain([(own_name(plane, cluster)?, plane.address)]),
    );
    let units = current_units(plane, slice::from_ref(cluster))?;
    setup::put(&plane.shell, &units).await?;
    run(&plane.shell, "join", name, &[&members, state]).await
}

pub(super) async fn hold(plane: &ControlPlane<'_>) -> Result<(), Failure> {
    let spec = plane.node.spec;
    let mut files = current_units(plane, &spec.etcd)?;
    files.push(encryption(&plane.node).map_err(Failure::permanent)?);
    setup::put(&plane.shell, &files).await?;
    for_all(&plane.shell, DATA, "hold", spec).await.map(drop)
}

pub(super) async fn unpack(
    plane: &ControlPlane<'_>,
    cluster: &EtcdCluster,
    origin: &Origin,
) -> Result<(), Failure> {
    let name = cluster.name.as_str();
    let lacking = || Failure::permanent(format!("the backup has no snapshot of etcd {name}"));
    let path = origin.snapshots.get(name).ok_or_else(lacking)?;
    let target = format!("/mnt/{}/snapshot", unit(name));
    send_snapshot(&plane.shell, path, &target).await?;

    let members = cluster.members.iter();
    let members =
        members.filter_map(|one| Some((one.name.as_str(), *origin.addresses.get(&one.group)?)));
    let words = [
        own_name(plane, cluster)?,
        &peer_url(name, plane.address),
        &initial_cluster(name, members),
        &format!("{name}.{}", origin.token),
        &origin.revision.to_string(),
    ];
    run(&plane.shell, "unpack", name, &words).await
}

/// Renders the units again, since an old machine's unit may still list the initial members.
fn current_units(plane: &ControlPlane, clusters: &[EtcdCluster]) -> Result<Vec<File>, Failure> {
    member_units(&plane.node, plane.address, clusters).map_err(Failure::permanent)
}

fn own_name<'a>(plane: &ControlPlane, cluster: &'a EtcdCluster) -> Result<&'a str, Failure> {
    let mut members = cluster.members.iter();
    let own = members.find(|member| member.group == plane.node.group.name);
    Ok(&own.ok_or_else(|| not_a_member(plane, &cluster.name))?.name)
}

fn not_a_member(plane: &ControlPlane, cluster: &str) -> Failure {
    Failure::permanent(format!(
        "{} has no member of etcd {cluster}",
        plane.node.name
    ))
}
