//! What the cloud offers, and looking up a resource by name or ID.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use kedger_engine::Failure;
use kedger_spec::Spec;
use serde_json::Value;

use crate::api::{Client, Service};
use crate::listing::{list, list_if_allowed};
use crate::model::{BalancerFlavor, Flavor, Image, Provider, Resource, VolumeType, read};
use crate::settings::Settings;

/// The most names that a message lists.
const MOST_OFFERED: usize = 30;

pub(crate) struct Catalogue {
    pub flavors: Vec<Flavor>,
    /// By the spec's names.
    pub images: BTreeMap<String, Result<Image, Failure>>,
    pub zones: Vec<String>,
    /// Empty without Cinder.
    pub storage_zones: Vec<String>,
    pub volume_types: Vec<VolumeType>,
    /// Whether Cinder is listed under the type `volumev3`.
    pub has_volumev3: bool,
    /// Whether Octavia is listed, whatever it lets this login see.
    pub has_octavia: bool,
    /// `None` without Octavia, or without the role for it.
    pub providers: Option<Vec<Provider>>,
    /// Listed only if the spec names one.
    pub balancer_flavors: Option<Vec<BalancerFlavor>>,
}

impl Catalogue {
    pub async fn fetch(client: &Client, spec: &Spec) -> Result<Self, Failure> {
        let names: BTreeSet<_> = spec.groups.iter().map(|group| &group.image).collect();
        let images = names
            .into_iter()
            .map(|name| async move { Ok((name.clone(), image(client, name).await?)) });
        let cinder = async {
            match client.has(Service::Volume).await? {
                true => tokio::try_join!(zones(client, Service::Volume), list(client, &[])),
                false => Ok((Vec::new(), Vec::new())),
            }
        };
        let providers = list_if_allowed(client, Provider::PATH, &[]);
        let balancer_flavors = async {
            match Settings::of(spec)?.balancer.and_then(|one| one.flavor_id) {
                Some(_) => list_if_allowed(client, BalancerFlavor::PATH, &[]).await,
                None => Ok(None),
            }
        };
        let (flavors, images, zones, (storage_zones, volume_types), providers, balancer_flavors) =
            tokio::try_join!(
                list(client, &[]),
                try_join_all(images),
                zones(client, Service::Compute),
                cinder,
                providers,
                balancer_flavors,
            )?;
        Ok(Self {
            flavors,
            images: images.into_iter().collect(),
            zones,
            storage_zones,
            volume_types,
            has_volumev3: client.has_type("volumev3").await?,
            has_octavia: client.has(Service::Balancer).await?,
            providers,
            balancer_flavors,
        })
    }
}

/// The inner failure means that the name is wrong, and the outer one that the request failed.
pub(crate) async fn image(client: &Client, name: &str) -> Result<Result<Image, Failure>, Failure> {
    // No list shows hidden images or the community's, though Nova boots both.
    let path = format!("{}/{name}", Image::PATH);
    if is_uuid(name)
        && let Some(image) = client.get(Image::SERVICE, &path, "").await?
    {
        return Ok(read(image));
    }
    // A cloud can have thousands, so all are listed only to suggest alternatives.
    let mut images = list(client, &[("name", name)]).await?;
    if images.is_empty() {
        images = list(client, &[]).await?;
    }
    Ok(exactly(&images, Image::KIND, name).cloned())
}

pub(crate) async fn zones(client: &Client, service: Service) -> Result<Vec<String>, Failure> {
    let zones: Option<Vec<Value>> = client
        .get(service, "os-availability-zone", "availabilityZoneInfo")
        .await?;
    let available = zones
        .iter()
        .flatten()
        .filter(|zone| zone["zoneState"]["available"] != false);
    Ok(available
        .filter_map(|zone| Some(zone["zoneName"].as_str()?.to_owned()))
        .collect())
}

pub(crate) fn is_uuid(text: &str) -> bool {
    let lengths = text.split('-').map(str::len);
    lengths.eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// The resource with that ID, or else the only one with that name.
pub(crate) fn exactly<'a, T: Resource>(
    things: impl IntoIterator<Item = &'a T>,
    kind: &str,
    wanted: &str,
) -> Result<&'a T, Failure> {
    let things: Vec<_> = things.into_iter().collect();
    if let Some(thing) = things.iter().find(|thing| thing.id() == wanted) {
        return Ok(thing);
    }
    let named: Vec<_> = things
        .iter()
        .filter(|thing| thing.name() == wanted)
        .collect();
    match named[..] {
        [one] => Ok(one),
        [] => Err(unknown(
            kind,
            wanted,
            things.iter().map(|thing| thing.name()),
        )),
        _ => {
            let ids: Vec<_> = named.iter().map(|thing| thing.id()).collect();
            Err(
                Failure::permanent(format!("{} {kind}s are named {wanted:?}", ids.len()))
                    .with("IDs", ids.join("\n"))
                    .help("give one's ID in place of the name"),
            )
        }
    }
}

pub(crate) fn unknown<'a>(
    kind: &str,
    wanted: &str,
    offered: impl IntoIterator<Item = &'a str>,
) -> Failure {
    Failure::permanent(format!("the cloud has no {kind} {wanted:?}"))
        .with("it has", offer(wanted, offered))
}

/// Names, with those most like `wanted` first.
pub(crate) fn offer<'a>(wanted: &str, offered: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(offered.into_iter().collect::<BTreeSet<_>>());
    names.sort_by_cached_key(|name| strsim::levenshtein(wanted, name));
    let more = names.len().saturating_sub(MOST_OFFERED);
    names.truncate(MOST_OFFERED);
    match (names.join(", "), more) {
        (none, _) if none.is_empty() => "none".to_owned(),
        (all, 0) => all,
        (some, more) => format!("{some}, and {more} more"),
    }
}

impl Flavor {
    /// Whether a server of this flavor can boot the image from its own disk.
    pub fn holds(&self, image: Option<&Image>) -> bool {
        self.disk > 0
            && image
                .is_none_or(|image| self.disk >= image.least_disk_gb() && self.ram >= image.min_ram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flavors() -> [Flavor; 4] {
        let flavors = [("1", "node-10"), ("2", "twin"), ("3", "twin"), ("4", "2")];
        flavors.map(|(id, name)| Flavor {
            id: id.to_owned(),
            name: name.to_owned(),
            ..Flavor::default()
        })
    }

    #[test]
    fn a_name_matches_whole_and_an_id_comes_before_any_name() {
        let flavors = flavors();
        let find = |wanted| {
            exactly(&flavors, "flavor", wanted)
                .map(Resource::id)
                .map_err(|failure| failure.to_string())
        };
        assert_eq!([find("node-10"), find("2")], [Ok("1"), Ok("2")]);
        assert_eq!(
            find("node-1").unwrap_err(),
            "the cloud has no flavor \"node-1\"\n  it has    node-10, 2, twin"
        );
        assert!(
            find("twin")
                .unwrap_err()
                .starts_with("2 flavors are named \"twin\"\n  IDs       2\n            3")
        );
    }
}
