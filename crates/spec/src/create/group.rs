//! The InstanceGroup manifests that the flags describe.

use serde_json::{Value, json};

use super::builder::Builder;
use super::cluster::list_or;
use super::given;
use super::layout::Slot;
use super::own::not_read;
use crate::{Assignment, CloudRules, Document, Kind, Options, Problem, Role};

pub(super) fn build(
    slot: &Slot,
    role: Role,
    options: &Options,
    rules: &CloudRules,
    problems: &mut Vec<Problem>,
) -> Document {
    let chosen = (options.default_machine_types.get(&role)).map_or(&[][..], Vec::as_slice);
    let usual_size = (chosen.first().map(String::as_str)).or(given(&rules.defaults.machine_type));
    let (word, size, image) = match role {
        Role::ControlPlane => (
            "Master",
            given(&options.control_plane_size),
            &options.control_plane_image,
        ),
        Role::Node => ("Node", given(&options.node_size), &options.node_image),
        Role::Bastion => {
            let size = given(&options.bastion_size).or(usual_size);
            (
                "Bastion",
                size.or(given(&options.node_size)),
                &options.bastion_image,
            )
        }
    };
    // Any further machine types are fallbacks.
    let types: Vec<_> = size
        .or(usual_size)
        .into_iter()
        .flat_map(|it| it.split(','))
        .collect();
    let mixed = (types.len() > 1 && role != Role::Bastion).then(|| json!({"instances": types}));
    let spec = json!({
        "image": given(image).or(given(&options.image)).or(given(&rules.defaults.image)),
        "machineType": types.first(),
        "mixedInstancesPolicy": mixed,
        "maxSize": slot.size,
        "minSize": slot.size,
        "nodeLabels": {"kops.k8s.io/instancegroup": slot.name},
        "role": word,
        "subnets": slot.zones,
    });
    let mut group = Builder::new(Kind::InstanceGroup, &slot.name, &options.name, spec);
    let own_size = match role {
        Role::Bastion => given(&options.bastion_size),
        _ => size,
    };
    if own_size.is_none() {
        crate::default_types::annotate(&mut group, chosen);
    }
    let image_flag = given(image).map_or("--image".to_owned(), |_| flag(role, "image"));
    group.blame("", slot.flag);
    group.blame("spec.image", &image_flag);
    let sized_as = if role == Role::Bastion {
        Role::Node
    } else {
        role
    };
    group.blame("spec.machineType", &flag(sized_as, "size"));
    group.blame("spec.mixedInstancesPolicy", &flag(sized_as, "size"));
    group.blame("spec.maxSize", &flag(sized_as, "count"));
    group.blame("spec.minSize", &flag(sized_as, "count"));

    let (read, foreign): (Vec<_>, Vec<_>) = settings(role, options)
        .into_iter()
        .partition(|(path, ..)| rules.group_settings.contains(&path.as_str()));
    group.put_all(&read, problems);
    problems.extend(foreign.iter().map(|(.., flag)| not_read(flag, rules)));
    group.finish()
}

fn flag(role: Role, name: &str) -> String {
    match role {
        Role::ControlPlane => format!("--control-plane-{name}"),
        Role::Node => format!("--node-{name}"),
        Role::Bastion => format!("--bastion-{name}"),
    }
}

/// The fields that only some clouds read, where their flags are given.
fn settings(role: Role, options: &Options) -> Vec<Assignment> {
    let (size, volume_type, security_groups) = match role {
        Role::ControlPlane => (
            options.control_plane_volume_size,
            given(&options.control_plane_volume_type),
            list_or(&options.control_plane_security_groups, &[]),
        ),
        Role::Node => (
            options.node_volume_size,
            given(&options.node_volume_type),
            list_or(&options.node_security_groups, &[]),
        ),
        Role::Bastion => (None, None, Vec::new()),
    };
    let security_groups = Some(security_groups).filter(|groups| !groups.is_empty());
    let all: [(&str, Value, String); 4] = [
        (
            "additionalSecurityGroups",
            json!(security_groups),
            flag(role, "security-groups"),
        ),
        (
            "associatePublicIp",
            json!(options.associate_public_ip),
            "--associate-public-ip".to_owned(),
        ),
        // kOps treats a size of 0 as unset.
        (
            "rootVolumeSize",
            json!(size.filter(|&size| size > 0)),
            flag(role, "volume-size"),
        ),
        (
            "rootVolumeType",
            json!(volume_type),
            flag(role, "volume-type"),
        ),
    ];
    all.into_iter()
        .filter(|(_, value, _)| !value.is_null())
        .map(|(path, value, flag)| (path.to_owned(), value, flag))
        .collect()
}
