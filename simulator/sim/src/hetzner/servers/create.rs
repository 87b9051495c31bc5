//! Creating a server.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::hetzner::actions::Job;
use crate::hetzner::catalogue::{Image, Location, ServerType};
use crate::hetzner::firewalls::Scope;
use crate::hetzner::input::IdOrName;
use crate::hetzner::labels::Labels;
use crate::hetzner::networks::{Join, Seat};
use crate::hetzner::primary_ips::{Family, Grant};
use crate::hetzner::project::Project;
use crate::hetzner::refusal::{Refusal, Result, at_most, require};
use crate::hetzner::table::{Id, Kind};
use crate::hetzner::{timing, volumes};
use crate::secret;

const MOST_USER_DATA: usize = 32 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct Create {
    name: String,
    server_type: IdOrName,
    image: IdOrName,
    location: Option<IdOrName>,
    start_after_create: Option<bool>,
    placement_group: Option<Id>,
    #[serde(default)]
    ssh_keys: Vec<IdOrName>,
    #[serde(default)]
    volumes: Vec<Id>,
    #[serde(default)]
    networks: Vec<Id>,
    #[serde(default)]
    firewalls: Vec<FirewallOrder>,
    #[serde(default)]
    user_data: String,
    #[serde(default)]
    labels: Labels,
    #[serde(default, rename = "automount")]
    _automount: bool,
    #[serde(default)]
    public_net: PublicNet,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FirewallOrder {
    firewall: Id,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicNet {
    enable_ipv4: Option<bool>,
    enable_ipv6: Option<bool>,
    ipv4: Option<Id>,
    ipv6: Option<Id>,
}

/// What a new server is to have, all of it checked.
struct Fittings {
    addresses: Vec<Grant>,
    seats: Vec<Seat>,
    volumes: Vec<Id>,
    firewalls: Vec<Id>,
    power: bool,
}

impl Project {
    pub fn create_server(&mut self, order: Create) -> Result<Value> {
        require_fitting(&order.user_data)?;
        self.servers.admit(&order.name, &order.labels)?;
        let server = self.plan_server(&order)?;
        let fittings = self.plan_fittings(&order, server.location)?;

        let id = self.new_id();
        let root_password = server.public_keys.is_empty().then(|| secret::random(20));
        self.servers.insert(id, order.name, order.labels, server);
        let job = Job::new("create_server", Kind::Server.at(id), timing::SERVER);
        let action = self.start(job, |_| {});
        let next_actions = self.fit(id, fittings);
        Ok(json!({
            "server": self.show_server(id)?,
            "action": action,
            "next_actions": next_actions,
            "root_password": root_password,
        }))
    }

    fn plan_server(&self, order: &Create) -> Result<Server> {
        let r#type = ServerType::find(&order.server_type)?;
        let location = match &order.location {
            Some(location) => Location::find(location)?,
            None => r#type.usual_location(),
        };
        r#type.require_on_sale(location)?;
        let image = Image::find(&order.image, r#type.architecture())?;
        if let Some(group) = order.placement_group {
            self.require_place_in(group)?;
        }
        let public_key = |wanted: &IdOrName| {
            let key = self
                .ssh_keys
                .iter()
                .find(|it| wanted.means(it.id, &it.name));
            let key = key.ok_or_else(|| Refusal::unusable("ssh_keys", "SSH key not found"))?;
            Ok(key.public_key.clone())
        };
        Ok(Server {
            location,
            placement_group: order.placement_group,
            user_data: order.user_data.clone(),
            public_keys: order
                .ssh_keys
                .iter()
                .map(public_key)
                .collect::<Result<_>>()?,
            powered: false,
            boots: 0,
            labels_seen: order.labels.clone(),
            r#type,
            image,
        })
    }

    fn plan_fittings(&self, order: &Create, location: &'static Location) -> Result<Fittings> {
        let addresses = self.plan_addresses(&order.public_net, location)?;
        let power = order.start_after_create.unwrap_or(true);
        let connected = !addresses.is_empty() || !order.networks.is_empty();
        let rule = "a server needs a public or a private interface to start";
        require(connected || !power, "public_net", rule)?;

        let firewalls: Vec<_> = order.firewalls.iter().map(|it| it.firewall).collect();
        require_distinct(&firewalls, "firewalls")?;
        self.admit_firewalls(&firewalls, &order.labels, !addresses.is_empty())?;

        let volumes = order.volumes.clone();
        require_distinct(&volumes, "volumes")?;
        at_most(
            volumes::MOST_PER_SERVER,
            volumes.len(),
            "volumes_per_server",
        )?;
        for volume in &volumes {
            self.require_free_volume(*volume, location)?;
        }

        let mut seats = Vec::new();
        for (index, network) in order.networks.iter().enumerate() {
            let join = Join::anywhere_in(*network);
            seats.push(self.find_seat(join, location, &order.networks[..index])?);
        }
        Ok(Fittings {
            addresses,
            seats,
            volumes,
            firewalls,
            power,
        })
    }

    fn plan_addresses(&self, net: &PublicNet, location: &'static Location) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for (enabled, wanted, family) in [
            (net.enable_ipv4, net.ipv4, Family::Ipv4),
            (net.enable_ipv6, net.ipv6, Family::Ipv6),
        ] {
            if enabled.unwrap_or(true) {
                grants.push(self.plan_grant(wanted, family, location)?);
            } else {
                let rule = "names a Primary IP of a disabled version";
                require(wanted.is_none(), "public_net", rule)?;
            }
        }
        Ok(grants)
    }

    /// Starts the `next_actions`, which run alongside the creation and end with it.
    fn fit(&mut self, id: Id, fittings: Fittings) -> Vec<Value> {
        let this = Kind::Server.at(id);
        for grant in fittings.addresses {
            self.grant(grant, this);
        }
        for firewall in fittings.firewalls {
            let firewalls = &mut self.firewalls;
            firewalls.change(firewall, |it| it.applied_to.push(Scope::Server(id)));
        }
        let mut actions = Vec::new();
        for seat in fittings.seats {
            actions.push(self.attach(seat, this, timing::SERVER));
        }
        for volume in fittings.volumes {
            actions.push(self.start_attaching(volume, id, timing::SERVER));
        }
        if fittings.power {
            actions.push(self.start_powering(id, timing::SERVER));
        }
        actions
    }
}

pub(super) fn require_fitting(user_data: &str) -> Result<()> {
    let fits = user_data.len() <= MOST_USER_DATA;
    require(fits, "user_data", "must be at most 32 KiB")
}

fn require_distinct(ids: &[Id], field: &str) -> Result<()> {
    let distinct: std::collections::BTreeSet<_> = ids.iter().collect();
    require(distinct.len() == ids.len(), field, "names one twice")
}
