//! Flags to manifests, with the defaults and names that kOps gives.

mod builder;
mod cluster;
mod group;
mod layout;
mod options;
mod own;
mod subnets;

use serde_json::json;

pub use builder::Builder;
use layout::Layout;
pub use options::{Assignment, Options};

use crate::check::in_order;
use crate::{
    CloudRules, Document, Kind, Manifests, Problem, Problems, Role, Source, check, ssh_key,
};

/// The manifests of a new cluster. They pass [`check`](crate::check()) with the cloud's defaults,
/// which also gives their warnings; otherwise the error has every problem, each with its flag.
pub fn new_cluster(options: &Options, rules: &CloudRules) -> Result<Manifests, Problems> {
    let mut problems = Vec::new();
    let layout = Layout::new(options, rules, &mut problems);

    let mut cluster = cluster::build(options, rules, &layout, &mut problems);
    cluster.put_all(
        &own::assignments(options, rules, &mut problems),
        &mut problems,
    );
    for path in &options.unset {
        problems.extend(
            cluster
                .unset(path)
                .err()
                .map(|why| Problem::flag("--unset", why)),
        );
    }
    for assignment in &options.set {
        problems.extend(
            cluster
                .set(assignment)
                .err()
                .map(|why| Problem::flag("--set", why)),
        );
    }

    let control_planes = layout
        .control_planes
        .iter()
        .map(|slot| (slot, Role::ControlPlane));
    let slots = control_planes.chain(layout.workers.iter().map(|slot| (slot, Role::Node)));
    let mut groups: Vec<Document> = slots
        .chain(layout.bastion.iter().map(|slot| (slot, Role::Bastion)))
        .map(|(slot, role)| group::build(slot, role, options, rules, &mut problems))
        .collect();
    groups.sort_by(|a, b| a.name().cmp(b.name()));

    let key = options
        .ssh_public_key
        .as_ref()
        .map(|source| credential(source, &options.name));
    let key = key.and_then(|key| key.map_err(|problem| problems.push(problem)).ok());

    let mut manifests = Manifests {
        cluster: cluster.clone().finish(),
        groups,
        ssh_keys: Vec::from_iter(key),
    };
    match check(&manifests, rules, &rules.defaults) {
        Ok(checked) if rules.separate_subnets => {
            cluster.put_all(&subnets::ranges(&checked.spec), &mut problems);
            manifests.cluster = cluster.finish();
        }
        Ok(_) => {}
        Err(found) => problems.extend(found.0),
    }
    Problems(in_order(problems)).or(manifests)
}

fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}

pub(crate) fn credential(source: &Source, cluster: &str) -> Result<Document, Problem> {
    const FLAG: &str = "--ssh-public-key";
    let text = source.text().map_err(|problem| problem.message);
    let keys = text
        .and_then(|text| ssh_key::parse(&text))
        .map_err(|why| Problem::flag(FLAG, format!("{}: {why}", source.name)))?;
    let spec = json!({"publicKey": keys.join("\n")});
    let mut credential = Builder::new(Kind::SshCredential, "admin", cluster, spec);
    credential.blame("", FLAG);
    Ok(credential.finish())
}
