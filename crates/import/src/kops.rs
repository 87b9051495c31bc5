//! The files of kOps' state store, which are manifests already.

use kedger_spec::{Kind, Manifests, Problem, Problems, Source};

use crate::Check;
use crate::leave_out::leave_out;

/// A cluster from its `config`, its groups' files and its SSH public keys, and the warnings about it.
///
/// One that is refused for a field that cannot be left out is still returned, since repairing it is
/// the operator's next step.
pub fn kops(
    files: &[Source],
    ssh_public_keys: &[Source],
    check: Check,
) -> Result<(Manifests, Vec<Problem>), Problems> {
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
    let mut warnings = Vec::new();
    for source in ssh_public_keys {
        match manifests.draft_ssh_key(source) {
            Ok(key) => manifests.ssh_keys.push(key),
            Err(problem) => warnings.push(Problem {
                message: format!("{}, so the key is left out", problem.message),
                ..problem
            }),
        }
    }
    warnings.extend(leave_out(&mut manifests, check));
    warnings.extend(check(&manifests).unwrap_or_else(|mut refusals| {
        (refusals.0.iter_mut()).for_each(|one| one.message += ", and will be refused");
        refusals.0
    }));
    Ok((manifests, warnings))
}
