//! Orders that are refused: for a limit, or for something that is no longer to be had.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Mishaps;
use crate::faults::Fault;
use crate::hetzner::catalogue::{Image, Location, ServerType, deprecation};
use crate::hetzner::input::IdOrName;
use crate::hetzner::refusal::{Refusal, Result};
use crate::hetzner::table::Kind;

/// What was withdrawn just as it was first ordered, by name. From then on the catalogue says so.
#[derive(Default)]
pub(super) struct Withdrawn {
    sold_out: Option<Value>,
    retired_type: Option<Value>,
    retired_image: Option<Value>,
    disabled_location: Option<Value>,
}

/// The part of a server's order that the catalogue has a say in.
#[derive(Deserialize)]
struct Choice {
    server_type: IdOrName,
    image: IdOrName,
    location: Option<IdOrName>,
}

impl Mishaps {
    pub(super) fn refuse_order(&mut self, kind: Kind, order: &Value) -> Result<()> {
        let has = |fault| self.faults.has(fault);
        let net = &order["public_net"];
        let takes_address = match kind {
            Kind::Server => net["enable_ipv4"] != false && net["ipv4"].is_null(),
            _ => kind == Kind::PrimaryIp,
        };
        match kind {
            Kind::Server if has(Fault::LimitExceeded) => Err(limit_reached(kind)),
            Kind::Volume if has(Fault::VolumeLimit) => Err(limit_reached(kind)),
            _ if takes_address && has(Fault::AddressLimit) => Err(limit_reached(Kind::PrimaryIp)),
            Kind::Server if has(Fault::PlacementFails) => Err(Refusal::unprocessable(
                "placement_error",
                "error during placement",
            )),
            // An order that cannot be read is for the operation to refuse.
            Kind::Server => Choice::deserialize(order).map_or(Ok(()), |it| self.withdraw(&it)),
            _ => Ok(()),
        }
    }

    fn withdraw(&mut self, choice: &Choice) -> Result<()> {
        let r#type = ServerType::find(&choice.server_type)?;
        let image = Image::find(&choice.image, r#type.architecture())?;
        let location = choice.location.as_ref().map(Location::find);
        let location = location.unwrap_or(Ok(r#type.usual_location()))?;
        let (r#type, image, location) = (r#type.show(), image.show(), json!(location));

        let is_gone = |fault, gone: &mut Option<Value>, ordered: &Value| {
            let name = &ordered["name"];
            self.faults.has(fault) && gone.get_or_insert_with(|| name.clone()) == name
        };
        let unavailable = |why| Err(Refusal::new(412, "resource_unavailable", why));
        let gone = &mut self.withdrawn;
        if is_gone(Fault::TypeRetired, &mut gone.retired_type, &r#type) {
            Err(Refusal::unusable(
                "server_type",
                "server type is deprecated",
            ))
        } else if is_gone(Fault::ImageRetired, &mut gone.retired_image, &image) {
            let why = "the image is no longer available";
            Err(Refusal::unusable("image", why))
        } else if is_gone(
            Fault::LocationDisabled,
            &mut gone.disabled_location,
            &location,
        ) {
            unavailable("server location disabled")
        } else if is_gone(Fault::SoldOut, &mut gone.sold_out, &r#type) {
            unavailable("server type is unavailable")
        } else {
            Ok(())
        }
    }
}

impl Withdrawn {
    /// Brings a reply from the catalogue up to date.
    pub fn mark(&self, reply: &mut Value) {
        let ended = || deprecation("2026-09-24", "2026-12-24");
        let is = |gone: &Option<Value>, item: &Value| gone.as_ref() == Some(&item["name"]);
        for image in entries(reply, "image").filter(|it| is(&self.retired_image, it)) {
            image["deprecation"] = ended();
        }
        for r#type in entries(reply, "server_type") {
            let (sold_out, retired) = (is(&self.sold_out, r#type), is(&self.retired_type, r#type));
            for offer in r#type["locations"].as_array_mut().into_iter().flatten() {
                if sold_out || retired || is(&self.disabled_location, offer) {
                    (offer["available"], offer["recommended"]) = (json!(false), json!(false));
                }
                if retired {
                    offer["deprecation"] = ended();
                }
            }
        }
    }
}

/// The things of one kind in a reply, be it a list or a single one.
fn entries<'a>(reply: &'a mut Value, kind: &str) -> impl Iterator<Item = &'a mut Value> {
    let fields = reply.as_object_mut().into_iter().flatten();
    let found = fields.filter(move |(name, _)| name.trim_end_matches('s') == kind);
    found.flat_map(|(_, found)| match found {
        Value::Array(all) => all.as_mut_slice(),
        one => std::slice::from_mut(one),
    })
}

fn limit_reached(kind: Kind) -> Refusal {
    let message = format!("{} limit reached", kind.name().replace('_', " "));
    Refusal::new(403, "resource_limit_exceeded", message)
        .with(json!({"limits": [{"name": format!("{}_limit", kind.name())}]}))
}
