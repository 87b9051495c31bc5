//! The files of kOps' state store, which are manifests already.

use kedger_spec::{Kind, Manifests, Problem, Problems, Source};

/// A cluster from its `config`, its groups' files and its SSH public keys.
pub fn kops(files: &[Source], ssh_public_keys: &[Source]) -> Result<Manifests, Problems> {
    let (clusters, groups): (Vec<_>, Vec<_>) = kedger_spec::read(files)?
        .into_iter()
        .partition(|document| document.kind() == Kind::Cluster);
    let Ok([cluster]) = <[_; 1]>::try_from(clusters) else {
        return Err(Problem::new(None, "kOps' files do not describe exactly one cluster").into());
    };
    let mut manifests = Manifests {
        cluster,
        groups,
        ssh_keys: Vec::new(),
    };
    // In kOps' store, a group's folder determines its cluster.
    for group in &mut manifests.groups {
        group.set_cluster_name(manifests.cluster.name());
    }
    for source in ssh_public_keys {
        let key = manifests.draft_ssh_key(source)?;
        manifests.ssh_keys.push(key);
    }
    Ok(manifests)
}
