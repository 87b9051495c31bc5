//! Flags to manifests, with the defaults and names that kOps gives.

mod builder;
mod cluster;
mod layout;
mod options;

use serde_json::json;

use builder::Builder;
use layout::{Layout, Slot};
pub use options::Options;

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
    for (path, value, flag) in &options.extra {
        problems.extend(
            cluster
                .put(path, value, flag)
                .err()
                .map(|why| Problem::flag(flag, why)),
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
        .map(|(slot, role)| group(slot, role, options, rules))
        .collect();
    groups.sort_by(|a, b| a.name().cmp(b.name()));

    let key = options
        .ssh_public_key
        .as_ref()
        .map(|source| credential(source, &options.name));
    let key = key.and_then(|key| key.map_err(|problem| problems.push(problem)).ok());

    let manifests = Manifests {
        cluster: cluster.finish(),
        groups,
        ssh_keys: Vec::from_iter(key),
    };
    if let Err(found) = check(&manifests, rules, &rules.defaults) {
        problems.extend(found.0);
    }
    Problems(in_order(problems)).or(manifests)
}

fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}

fn group(slot: &Slot, role: Role, options: &Options, rules: &CloudRules) -> Document {
    let (role, prefix, size, image) = match role {
        Role::ControlPlane => (
            "Master",
            "--control-plane",
            &options.control_plane_size,
            &options.control_plane_image,
        ),
        Role::Node => ("Node", "--node", &options.node_size, &options.node_image),
        // No flag sizes a bastion, so without a default of the cloud's it is like a worker.
        Role::Bastion => {
            let size = match &rules.defaults.machine_type {
                None => &options.node_size,
                usual => usual,
            };
            ("Bastion", "--bastion", size, &options.bastion_image)
        }
    };
    let spec = json!({
        "image": given(image).or(given(&options.image)).or(given(&rules.defaults.image)),
        "machineType": given(size).or(given(&rules.defaults.machine_type)),
        "maxSize": slot.size,
        "minSize": slot.size,
        "nodeLabels": {"kops.k8s.io/instancegroup": slot.name},
        "role": role,
        "subnets": slot.zones,
    });
    let mut group = Builder::new(Kind::InstanceGroup, &slot.name, &options.name, spec);
    let image_flag = given(image).map_or("--image".to_owned(), |_| format!("{prefix}-image"));
    group.blame("", slot.flag);
    group.blame("spec.image", &image_flag);
    let prefix = if role == "Bastion" { "--node" } else { prefix };
    group.blame("spec.machineType", &format!("{prefix}-size"));
    group.blame("spec.maxSize", &format!("{prefix}-count"));
    group.blame("spec.minSize", &format!("{prefix}-count"));
    group.finish()
}

fn credential(source: &Source, cluster: &str) -> Result<Document, Problem> {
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
