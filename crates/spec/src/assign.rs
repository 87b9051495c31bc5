//! `--set` and `--unset`: changing one field of a manifest by its path.

use serde_json::{Map, Value, json};

use crate::fields::{self, Shape};
use crate::problem::quoted;
use crate::yaml::{self, MAX_KEY_BYTES};
use crate::{Kind, path};

/// Lists inside blocks that the field table does not look into.
const OWN_LISTS: [&str; 4] = ["k3s.after", "k3s.before", "rke2.after", "rke2.before"];
/// Mappings in which the whole rest of a path is one key, although the field table lists them as `any`.
const OWN_MAPS: [&str; 2] = ["containerd.configAdditions", MIRRORS];
/// Each of its values is a list.
const MIRRORS: &str = "containerd.registryMirrors";
/// kOps' flags take the paths of its internal types, which differ from its manifests' in these.
const INTERNAL: [(&str, &str); 21] = [
    ("api.access", "kubernetesApiAccess"),
    ("api.additionalSANs", "additionalSans"),
    ("api.publicName", "masterPublicName"),
    ("authentication.oidc.clientID", "kubeAPIServer.oidcClientID"),
    (
        "authentication.oidc.groupsClaims",
        "kubeAPIServer.oidcGroupsClaim",
    ),
    (
        "authentication.oidc.groupsPrefix",
        "kubeAPIServer.oidcGroupsPrefix",
    ),
    (
        "authentication.oidc.issuerURL",
        "kubeAPIServer.oidcIssuerURL",
    ),
    (
        "authentication.oidc.usernameClaim",
        "kubeAPIServer.oidcUsernameClaim",
    ),
    (
        "authentication.oidc.usernamePrefix",
        "kubeAPIServer.oidcUsernamePrefix",
    ),
    ("cloudProvider.openstack", "cloudConfig.openstack"),
    ("controlPlaneKubelet", "masterKubelet"),
    ("networking.egressProxy", "egressProxy"),
    ("networking.networkCIDR", "networkCIDR"),
    ("networking.networkID", "networkID"),
    ("networking.nonMasqueradeCIDR", "nonMasqueradeCIDR"),
    ("networking.podCIDR", "podCIDR"),
    ("networking.serviceClusterIPRange", "serviceClusterIPRange"),
    ("networking.subnets", "subnets"),
    ("networking.topology", "topology"),
    ("rootVolume.size", "rootVolumeSize"),
    ("rootVolume.type", "rootVolumeType"),
];
const KINDS: [Kind; 2] = [Kind::Cluster, Kind::InstanceGroup];
const MAX_STEPS: usize = 16;

/// One part of a path.
#[derive(Clone, Copy)]
enum Step<'p> {
    Key(&'p str),
    Item(usize),
    EveryItem,
}

/// Applies `spec.path=value` to a manifest's `spec`, and returns the paths that changed. A list
/// gets the value added. The value is not repeated in errors, since it may be a secret.
pub(crate) fn set(spec: &mut Value, assignment: &str) -> Result<Vec<String>, String> {
    if assignment.contains('\0') {
        return Err("holds a NUL character".to_owned());
    }
    let (path, mut text) = assignment
        .split_once('=')
        .ok_or("must be written spec.path=value")?;
    let mut path = below_spec(path)?;
    if let Some((key, value)) = text.split_once('=').filter(|_| is_map(&path)) {
        (path, text) = (format!("{path}.{key}"), value);
    }
    let is_list = shape(&path) == Some(Shape::Texts)
        || OWN_LISTS.contains(&path.as_str())
        || path.starts_with(&format!("{MIRRORS}."));
    edit(spec, &path, &|slot| {
        if slot.is_null() && is_list {
            *slot = json!([]);
        }
        match slot {
            Value::Array(items) => items.extend(text.split(',').map(Value::from)),
            _ if text == "{}" => *slot = json!({}),
            _ => *slot = yaml::resolve(text),
        }
    })
}

/// Removes what is at `spec.path`. What is not there is no error.
pub(crate) fn unset(spec: &mut Value, path: &str) -> Result<(), String> {
    let path = below_spec(path)?;
    remove(spec, &steps(&path)?);
    Ok(())
}

/// Changes what is at a path below `spec`, making mappings on the way. Returns the paths that changed.
pub(crate) fn edit(
    spec: &mut Value,
    path: &str,
    change: &dyn Fn(&mut Value),
) -> Result<Vec<String>, String> {
    walk(spec, "spec", &steps(path)?, change)
}

fn below_spec(path: &str) -> Result<String, String> {
    let mut kinds = ["cluster.", "instancegroup."].into_iter();
    let path = kinds
        .find_map(|kind| path.strip_prefix(kind))
        .unwrap_or(path);
    let path = path
        .strip_prefix("spec.")
        .ok_or_else(|| format!("the path {} must begin with spec.", quoted(path)))?;
    if path.len() > 2 * MAX_KEY_BYTES {
        return Err(format!("the path {} is too long", quoted(path)));
    }
    let renamed = INTERNAL.iter().find_map(|(internal, own)| {
        let rest = path.strip_prefix(internal)?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then(|| format!("{own}{rest}"))
    });
    Ok(spelt(renamed.as_deref().unwrap_or(path)))
}

/// The path in the manifests' letter case. kOps' flags use a different case in places.
fn spelt(path: &str) -> String {
    let mut done = String::new();
    for part in path.split('.') {
        let (key, index) = part.split_at(part.find('[').unwrap_or(part.len()));
        let holder = pattern(done.trim_end_matches('.'));
        let mut known = KINDS.iter().flat_map(|kind| fields::keys(*kind, &holder));
        let known = known.find(|known| known.eq_ignore_ascii_case(key));
        done += &format!("{}{index}.", known.unwrap_or(&key));
    }
    done.pop();
    done
}

/// The path as it is written in the field table.
fn pattern(path: &str) -> String {
    let parts = path.split('.').map(|part| match part.split_once('[') {
        Some((key, _)) => format!("{key}[]"),
        None => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join(".")
}

fn shape(path: &str) -> Option<Shape> {
    let pattern = pattern(path);
    let mut entries = KINDS
        .iter()
        .filter_map(|it| fields::table(*it).get(&pattern));
    entries.next().map(|entry| entry.shape)
}

/// Whether its keys may hold dots.
fn is_map(path: &str) -> bool {
    shape(path) == Some(Shape::Map) || OWN_MAPS.contains(&path)
}

fn steps(path: &str) -> Result<Vec<Step<'_>>, String> {
    parse(path).ok_or_else(|| {
        let path = quoted(&format!("spec.{path}"));
        format!("{path} is not a path such as spec.subnets[0].cidr")
    })
}

fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    let dots = path.match_indices('.').take(MAX_STEPS - 1);
    let mut splits = dots.map(|(at, _)| (&path[..at], &path[at + 1..]));
    if let Some((map, key)) = splits.find(|(holder, _)| is_map(holder)) {
        let is_key = !key.is_empty() && key.len() <= MAX_KEY_BYTES;
        let mut steps = parse(map).filter(|_| is_key && !key.contains(char::is_control))?;
        steps.push(Step::Key(key));
        return Some(steps);
    }
    let mut steps = Vec::new();
    for part in path.split('.') {
        let (key, index) = match part.split_once('[') {
            Some((key, index)) => (key, Some(index.strip_suffix(']')?)),
            None => (part, None),
        };
        let plain = key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
        if key.is_empty() || key.len() > MAX_KEY_BYTES || !plain {
            return None;
        }
        steps.push(Step::Key(key));
        match index {
            Some("*") => steps.push(Step::EveryItem),
            Some(index) => steps.push(Step::Item(index.parse().ok()?)),
            None => {}
        }
    }
    (steps.len() <= MAX_STEPS).then_some(steps)
}

/// Changes the value that `steps` lead to, creating mappings on the way. Returns the changed paths.
fn walk(
    value: &mut Value,
    at: &str,
    steps: &[Step],
    change: &dyn Fn(&mut Value),
) -> Result<Vec<String>, String> {
    let Some((step, rest)) = steps.split_first() else {
        change(value);
        return Ok(vec![at.to_owned()]);
    };
    if let Step::Key(key) = step {
        // A mapping that is created here is attributed to the flag too.
        let made = value.is_null();
        if made {
            *value = Map::new().into();
        }
        let map = value
            .as_object_mut()
            .ok_or_else(|| format!("{at} is not a mapping"))?;
        let changed = walk(
            map.entry(*key).or_insert(Value::Null),
            &path::key(at, key),
            rest,
            change,
        )?;
        return Ok(if made { vec![at.to_owned()] } else { changed });
    }
    if value.is_null() && matches!(step, Step::Item(0)) {
        *value = json!([]);
    }
    let items = value
        .as_array_mut()
        .ok_or_else(|| format!("{at} is not a list"))?;
    let indices = match *step {
        Step::Item(index) if index < items.len() => index..index + 1,
        Step::Item(index) if index == items.len() => {
            items.push(Value::Null);
            index..index + 1
        }
        Step::Item(index) => return Err(format!("{at} has no item {index}")),
        _ => 0..items.len(),
    };
    let mut changed = Vec::new();
    for index in indices {
        changed.extend(walk(
            &mut items[index],
            &path::item(at, index),
            rest,
            change,
        )?);
    }
    Ok(changed)
}

fn remove(value: &mut Value, steps: &[Step]) {
    match (steps, value) {
        ([Step::Key(key)], Value::Object(map)) => drop(map.remove(*key)),
        ([Step::Item(index)], Value::Array(items)) if *index < items.len() => {
            drop(items.remove(*index))
        }
        ([Step::EveryItem], Value::Array(items)) => items.clear(),
        ([Step::Key(key), rest @ ..], Value::Object(map)) => map
            .get_mut(*key)
            .into_iter()
            .for_each(|inner| remove(inner, rest)),
        ([Step::Item(index), rest @ ..], Value::Array(items)) => items
            .get_mut(*index)
            .into_iter()
            .for_each(|inner| remove(inner, rest)),
        ([Step::EveryItem, rest @ ..], Value::Array(items)) => {
            items.iter_mut().for_each(|inner| remove(inner, rest))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_set_can_be_unset_by_either_spelling_of_its_path() {
        let before = json!({ "nodeLabels": {}, "etcd": [{ "name": "a" }, { "name": "b" }] });
        let cases = [
            (
                "cluster.spec.api.publicName=x",
                "spec.masterPublicName",
                "/masterPublicName",
                json!("x"),
            ),
            (
                "spec.nodeLabels=example.org/a=b",
                "spec.nodeLabels.example.org/a",
                "/nodeLabels/example.org~1a",
                json!("b"),
            ),
            (
                "spec.etcd[*].size=3",
                "spec.etcd[*].size",
                "/etcd/1/size",
                json!(3),
            ),
            (
                "spec.taints=a=b:NoSchedule,c:NoExecute",
                "spec.taints",
                "/taints",
                json!(["a=b:NoSchedule", "c:NoExecute"]),
            ),
        ];
        for (assignment, path, pointer, value) in cases {
            let mut spec = before.clone();
            set(&mut spec, assignment).unwrap();
            assert_eq!(spec.pointer(pointer), Some(&value), "{assignment}");
            unset(&mut spec, path).unwrap();
            assert_eq!(spec, before, "{path}");
        }
    }
}
