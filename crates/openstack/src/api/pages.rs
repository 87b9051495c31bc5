//! Lists, page by page, in each service's way.
//!
//! A link to the next page is never followed; only its marker is taken. Behind a proxy its host or
//! scheme is often wrong, and Octavia leaves the filters out of it.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use kedger_engine::Failure;
use reqwest::Method;
use serde_json::Value;

use super::error::unreadable;
use super::{Client, Error, Service};

/// Nova silently truncates this list at its limit, and paginates it by offset.
const BY_OFFSET: &str = "os-server-groups";
/// Nova's lists that have that same limit.
const LIMITED: [&str; 5] = [
    BY_OFFSET,
    "servers",
    "servers/detail",
    "flavors",
    "flavors/detail",
];
/// Glance gives 25 images unless it is asked for more.
const IMAGE_PAGE: (&str, &str) = ("limit", "1000");
const RESTARTS: u32 = 3;

/// The parameter that asks for a page.
type Position = (&'static str, String);

/// What has been read of one list.
#[derive(Default)]
struct Progress {
    items: Vec<Value>,
    ids: HashSet<String>,
    /// How many items came, those that came twice included.
    received: usize,
    asked: HashSet<Position>,
    position: Option<Position>,
}

impl Progress {
    /// A resource created between two pages can make an item appear on both. Returns whether any is new.
    fn add(&mut self, page: &[Value]) -> bool {
        let before = self.items.len();
        let id = |item: &Value| item["id"].as_str().map(str::to_owned);
        let new = page
            .iter()
            .filter(|item| id(item).is_none_or(|id| !self.ids.contains(&id)));
        self.items.extend(new.cloned());
        self.ids.extend(page.iter().filter_map(id));
        self.received += page.len();
        self.items.len() > before
    }
}

impl Client {
    pub(super) async fn all_pages(
        &self,
        service: Service,
        path: &str,
        key: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<Value>, Error> {
        let has_limit = filter.iter().any(|(name, _)| *name == "limit");
        let (mut progress, mut restarts) = (Progress::default(), 0);
        loop {
            let mut query = filter.to_vec();
            query.extend((service == Service::Image && !has_limit).then_some(IMAGE_PAGE));
            query.extend(
                progress
                    .position
                    .iter()
                    .map(|(name, at)| (*name, at.as_str())),
            );
            let reply = match self.call(Method::GET, service, path, &query, None).await {
                // The item that the marker names has been deleted since.
                Err(error)
                    if progress.position.is_some() && matches!(error.status, Some(400 | 404)) =>
                {
                    if restarts == RESTARTS {
                        let failure =
                            Failure::transient(format!("{service}'s {key} keep changing"));
                        return Err(failure.with("cause", error).into());
                    }
                    (progress, restarts) = (Progress::default(), restarts + 1);
                    continue;
                }
                reply => reply?,
            };
            let page = reply[key].as_array();
            let page = page.ok_or_else(|| unreadable(service, path, key, "it is not a list"))?;
            let has_news = progress.add(page);
            let is_short = self.is_short(service, path, page.len()) && !has_limit;
            let next = if path == BY_OFFSET {
                (has_news && !is_short).then(|| ("offset", progress.received.to_string()))
            } else {
                next_position(service, key, &reply)?
            };
            match next {
                None => return Ok(progress.items),
                Some(next) if progress.asked.insert(next.clone()) => progress.position = Some(next),
                Some(_) => return Err(incomplete(service, key, "its pages go round in a circle")),
            }
        }
    }

    /// Whether Nova has returned a longer page before, so that this one cannot have been truncated.
    fn is_short(&self, service: Service, path: &str, length: usize) -> bool {
        service == Service::Compute
            && LIMITED.contains(&path)
            && length < self.nova_page.fetch_max(length, Ordering::Relaxed)
    }
}

fn next_position(service: Service, key: &str, reply: &Value) -> Result<Option<Position>, Error> {
    let Some(link) = next_link(reply) else {
        if reply["truncated"] == true {
            return Err(incomplete(
                service,
                key,
                "it cuts the list at its list_limit",
            ));
        }
        return Ok(None);
    };
    let query = link.split_once('?').unwrap_or_default().1;
    let parameter = |name: &'static str| {
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        pairs.find_map(|(key, value)| (key == name).then(|| (name, value.into_owned())))
    };
    // With no limit set, Octavia gives everything and still links onward.
    if parameter("limit").is_some_and(|(_, limit)| limit == "None") {
        return Ok(None);
    }
    match parameter("marker").or_else(|| parameter("offset")) {
        None => Err(incomplete(
            service,
            key,
            "its link to the next page has no marker",
        )),
        position => Ok(position),
    }
}

/// The key of the links is not always the list's: Cinder has `volume_type_links`.
fn next_link(reply: &Value) -> Option<&str> {
    let fields = reply.as_object()?.iter();
    let lists = fields.filter(|(key, _)| key.ends_with("links"));
    let mut links = lists.filter_map(|(_, links)| links.as_array()).flatten();
    let linked = links
        .find(|link| link["rel"] == "next")
        .map(|link| &link["href"]);
    let places = linked
        .into_iter()
        .chain([&reply["next"], &reply["links"]["next"]]);
    places
        .filter_map(Value::as_str)
        .find(|link| !link.is_empty())
}

fn incomplete(service: Service, key: &str, cause: &str) -> Error {
    Failure::permanent(format!("cannot list all of {service}'s {key}: {cause}"))
        .help("tell the cloud's operators")
        .into()
}
