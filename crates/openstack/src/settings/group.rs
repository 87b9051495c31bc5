//! Reads an InstanceGroup manifest's settings and annotations.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use kedger_spec::{Field, nearest, quoted};

use super::values::{labels, name, names, word};
use super::{AddressPair, BootVolume, GroupSettings};

/// The paths under `spec` that are read here.
pub(crate) const PATHS: [&str; 5] = [
    "additionalSecurityGroups",
    "associatePublicIp",
    "cloudLabels",
    "rootVolumeSize",
    "rootVolumeType",
];

pub(crate) const PREFIX: &str = "openstack.kops.io/";

pub(crate) const POLICY: &str = "openstack.kops.io/serverGroupAffinity";
const SERVER_GROUP: &str = "openstack.kops.io/serverGroupName";
const BOOT: &str = "openstack.kops.io/osVolumeBoot";
const BOOT_SIZE: &str = "openstack.kops.io/osVolumeSize";
/// Each pair has a key of its own: this prefix, a slash and a number.
const PAIR: &str = "openstack.kops.io/allowedAddressPair";
const ANNOTATIONS: [&str; 5] = [BOOT, BOOT_SIZE, POLICY, SERVER_GROUP, PAIR];

const POLICIES: [&str; 4] = [
    "affinity",
    "anti-affinity",
    "soft-affinity",
    "soft-anti-affinity",
];

const SWITCH: [(&str, bool); 4] = [
    ("true", true),
    ("enabled", true),
    ("false", false),
    ("disabled", false),
];

const MAX_VOLUME_GB: u32 = 65_536;

pub(crate) fn read(root: &Field) -> GroupSettings {
    let (spec, annotations) = (root.get("spec"), root.at("metadata.annotations"));
    let mut address_pairs = BTreeSet::new();
    for (key, field) in annotations.entries() {
        if key
            .strip_prefix(PAIR)
            .is_some_and(|rest| rest.starts_with('/'))
        {
            address_pairs.extend(field.parse(address_pair));
        } else if key == PAIR || !ANNOTATIONS.contains(&key) {
            refuse_if_meant_for_us(key, &field);
        }
    }
    let volume_boot = annotations.get(BOOT).choice(&SWITCH);
    GroupSettings {
        volume_boot,
        boot_volume: boot_volume(&spec, &annotations, volume_boot),
        server_group_policy: word(&annotations.get(POLICY), &POLICIES),
        server_group_name: name(&annotations.get(SERVER_GROUP)),
        address_pairs: address_pairs.into_iter().collect(),
        associate_public_ip: spec.get("associatePublicIp").boolean(),
        additional_security_groups: names(&spec.get("additionalSecurityGroups")),
        cloud_labels: labels(&spec.get("cloudLabels")),
    }
}

/// Other tools' annotations are ignored, unless they end like one of ours.
fn refuse_if_meant_for_us(key: &str, field: &Field) {
    let known = ANNOTATIONS.map(|known| known.trim_start_matches(PREFIX));
    let (domain, rest) = key.split_once('/').unwrap_or(("", key));
    let near = nearest(rest.split('/').next().unwrap_or(rest), known);
    let like_ours = domain.is_empty()
        || domain.contains("kops")
        || nearest(domain, [PREFIX.trim_end_matches('/')]).is_some();
    let help = match near {
        Some(near) if like_ours && PAIR.ends_with(near) => format!("did you mean {PAIR}/0?"),
        Some(near) if like_ours => format!("did you mean {PREFIX}{near}?"),
        _ if key.starts_with(PREFIX) => format!("the annotations are: {}", known.join(", ")),
        _ => return,
    };
    field.refuse_with("is not a known annotation", help);
}

fn boot_volume<'r, 'a>(
    spec: &Field<'r, 'a>,
    annotations: &Field<'r, 'a>,
    volume_boot: Option<bool>,
) -> BootVolume {
    let (size, root_size) = (annotations.get(BOOT_SIZE), spec.get("rootVolumeSize"));
    let root_type = spec.get("rootVolumeType");
    let [own_gb, root_gb] = [&size, &root_size].map(|field| field.number(1, MAX_VOLUME_GB));
    let volume_type = name(&root_type);
    if volume_boot == Some(false) {
        for field in [&size, &root_size, &root_type]
            .into_iter()
            .filter(|f| !f.is_absent())
        {
            field.warn(
                "has no effect, since the servers boot from their flavor's disk",
                format!("to boot from a volume, remove the annotation {BOOT}"),
            );
        }
        return BootVolume::default();
    }
    if own_gb.zip(root_gb).is_some_and(|(own, root)| own != root) {
        root_size.warn(
            format!("has no effect, since {BOOT_SIZE} differs"),
            "remove one of them",
        );
    }
    BootVolume {
        size_gb: own_gb.or(root_gb),
        volume_type,
    }
}

/// Parses `ip` or `ip,mac`.
fn address_pair(text: &str) -> Result<AddressPair, String> {
    let (ip, mac) = text.split_once(',').unwrap_or((text, ""));
    let (ip, mac) = (ip.trim(), mac.trim());
    let range = ip.parse::<IpNet>().map(|range| range.to_string());
    let ip = range
        .or_else(|_| ip.parse::<IpAddr>().map(|address| address.to_string()))
        .map_err(|_| format!("{} is neither an address nor a range", quoted(ip)))?;
    let is_byte = |part: &str| part.len() == 2 && part.bytes().all(|b| b.is_ascii_hexdigit());
    let bytes: Vec<&str> = mac.split([':', '-']).collect();
    let is_mac = bytes.len() == 6 && bytes.iter().copied().all(is_byte);
    if !is_mac && !mac.is_empty() {
        return Err(format!(
            "{} is not a MAC address such as fa:16:3e:00:00:01",
            quoted(mac)
        ));
    }
    let mac = is_mac.then(|| bytes.join(":").to_ascii_lowercase());
    Ok(AddressPair { ip, mac })
}
