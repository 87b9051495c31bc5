//! Routes in a site's router. The router is their only record.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::command::run;
use crate::{Error, Result, Site};

/// Sends a range of addresses to one machine, as a cloud network's route does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The range.
    pub destination: Ipv4Net,
    /// The machine's address.
    pub via: Ipv4Addr,
}

impl Site {
    /// Adds the route, replacing any other to the same destination.
    pub async fn ensure_route(&self, route: &Route) -> Result<()> {
        self.live_router()?;
        let (destination, via) = (route.destination.to_string(), route.via.to_string());
        let mut ip = self.in_router("ip")?;
        ip.args([
            "route",
            "replace",
            &destination,
            "via",
            &via,
            "dev",
            "lan",
            "proto",
            "static",
        ]);
        run(&mut ip, &format!("route {destination} to {via}"))
            .await
            .map(drop)
    }

    /// Removes the route to `destination`, if there is one.
    pub async fn remove_route(&self, destination: Ipv4Net) -> Result<()> {
        let mut ip = self.in_router("ip")?;
        ip.args([
            "route",
            "delete",
            &destination.to_string(),
            "proto",
            "static",
        ]);
        let Err(error) = run(&mut ip, &format!("remove the route to {destination}")).await else {
            return Ok(());
        };
        let remains = self
            .routes()
            .await?
            .iter()
            .any(|route| route.destination == destination);
        if remains { Err(error) } else { Ok(()) }
    }

    pub(crate) async fn routes(&self) -> Result<Vec<Route>> {
        match self.show_routes(["proto", "static"]).await {
            Err(_) if !self.router_is_up()? => Ok(Vec::new()),
            routes => routes,
        }
    }

    pub(crate) async fn has_uplink(&self) -> Result<bool> {
        Ok(!self.show_routes(["dev", "uplink"]).await?.is_empty())
    }

    async fn show_routes(&self, filter: [&str; 2]) -> Result<Vec<Route>> {
        const ACTION: &str = "list the router's routes";
        self.live_router()?;
        let mut ip = self.in_router("ip")?;
        let json = run(ip.args(["-json", "route", "show"]).args(filter), ACTION).await?;
        parse(&json).map_err(|error| Error::Command {
            action: ACTION.into(),
            output: error.to_string(),
        })
    }
}

/// The routes that go by way of some address.
fn parse(json: &str) -> serde_json::Result<Vec<Route>> {
    #[derive(Deserialize)]
    struct Entry {
        dst: String,
        gateway: Option<Ipv4Addr>,
    }
    let route = |entry: Entry| {
        let destination = match entry.dst.as_str() {
            "default" => Ipv4Net::default(),
            range if range.contains('/') => range.parse().ok()?,
            address => address.parse::<Ipv4Addr>().ok()?.into(),
        };
        Some(Route {
            destination,
            via: entry.gateway?,
        })
    };
    Ok(serde_json::from_str::<Vec<Entry>>(json)?
        .into_iter()
        .filter_map(route)
        .collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_that_ip_writes_a_destination_is_read() {
        let json = r#"[{"dst":"default","gateway":"10.0.0.2"},{"dst":"10.1.0.0/24","gateway":"10.0.0.3"},
            {"dst":"10.2.0.1","gateway":"10.0.0.4"},{"dst":"10.0.0.0/24"}]"#;
        let routes = super::parse(json).unwrap();
        let destinations: Vec<_> = routes
            .iter()
            .map(|route| route.destination.to_string())
            .collect();
        assert_eq!(destinations, ["0.0.0.0/0", "10.1.0.0/24", "10.2.0.1/32"]);
    }
}
