//! Routers: one network namespace for the internet, and one for each private network.
//!
//! Each member has a port, a bridge that holds nothing but the wire to that member. Routes and
//! firewalls refer to the port, which stays while the wire comes and goes with the member's boots.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_machines::{Namespace, Site};

use crate::parts::{Number, Router};
use crate::{Result, firewall};

const SET_UP: &str = include_str!("../assets/router.sh");
const RULES: &str = include_str!("../assets/router.nft");
/// Without an address of its own, a bridge would borrow its wire's, which changes at each boot.
pub(crate) const PORT_MAC: &str = "d2:74:7f:00:00:01";

pub(crate) fn name(number: Number) -> String {
    format!("router{number}")
}

pub(crate) async fn build(
    site: &Site,
    number: Number,
    old: Option<&Router>,
    new: &Router,
) -> Result<()> {
    let namespace = site.ensure_namespace(&name(number)).await?;
    if old.is_none() {
        set_up(&namespace, Some(new.gateway)).await?;
    }
    // Before the ports, so that none is ever open by accident.
    if let Some(firewalls) = &new.firewalls
        && old.is_none_or(|old| old.firewalls != new.firewalls)
    {
        load(&namespace, &firewall::rule_set(firewalls)).await?;
    }
    let (ports, routes) = tokio::try_join!(live_ports(&namespace), live_routes(&namespace))?;
    change(&namespace, &changes(new, &ports, &routes)).await
}

/// Makes a namespace forward, and refuse what it has no route for.
pub(crate) async fn set_up(namespace: &Namespace, gateway: Option<Ipv4Addr>) -> Result<()> {
    let gateway = gateway.map(|it| it.to_string()).unwrap_or_default();
    let script = ["sh", "-c", SET_UP, "router", &gateway];
    namespace.run(&script, None, "set up a router").await?;
    load(namespace, RULES).await
}

/// The ports go first: their members must lose the wires now, not when the kernel gets round to it.
pub(crate) async fn remove(site: &Site, number: Number) -> Result<()> {
    let namespace = site.ensure_namespace(&name(number)).await?;
    let removals: Vec<_> = live_ports(&namespace)
        .await?
        .iter()
        .map(remove_port)
        .collect();
    change(&namespace, &removals).await?;
    Ok(site.remove_namespace(&name(number))?)
}

/// A port and its wires are the only links in their group.
pub(crate) fn remove_port(number: &Number) -> String {
    format!("link delete group {number}")
}

fn changes(router: &Router, ports: &BTreeSet<Number>, routes: &BTreeSet<Ipv4Net>) -> Vec<String> {
    let table = table(router);
    let stale = routes.iter().filter(|live| !table.contains_key(live));
    let mut lines: Vec<_> = stale
        .map(|stale| format!("route delete {stale} proto static"))
        .collect();
    lines.extend(
        ports
            .iter()
            .filter(|live| !router.ports.contains_key(live))
            .map(remove_port),
    );
    for (number, port) in &router.ports {
        if !ports.contains(number) {
            lines.push(format!(
                "link add name port{number} group {number} address {PORT_MAC} type bridge"
            ));
        }
        lines.push(format!("link set dev port{number} mtu {} up", router.mtu));
        lines.push(format!(
            "neighbour replace {} lladdr {} dev port{number}",
            port.address, port.mac
        ));
    }
    lines.extend(
        table
            .iter()
            .map(|(to, hop)| format!("route replace {to} {hop} proto static")),
    );
    lines
}

/// Each destination with its next hop.
fn table(router: &Router) -> BTreeMap<Ipv4Net, String> {
    const NOWHERE: &str = "dev nowhere";
    // An unassigned address of the network does not follow a default route.
    let mut table = BTreeMap::from([(router.range, NOWHERE.to_owned())]);
    for (destination, via) in &router.routes {
        let hop = match router.ports.iter().find(|(_, port)| port.address == *via) {
            Some((number, _)) => format!("via {via} dev port{number} onlink"),
            None => NOWHERE.into(),
        };
        table.insert(*destination, hop);
    }
    let members = router.ports.iter();
    table.extend(members.map(|(number, port)| (port.address.into(), format!("dev port{number}"))));
    table
}

async fn live_ports(namespace: &Namespace) -> Result<BTreeSet<Number>> {
    let links = first_words(namespace, &["ip", "-brief", "link", "show"]).await?;
    Ok(links
        .iter()
        .filter_map(|link| link.strip_prefix("port")?.parse().ok())
        .collect())
}

pub(crate) async fn live_routes(namespace: &Namespace) -> Result<BTreeSet<Ipv4Net>> {
    let routes = first_words(namespace, &["ip", "-4", "route", "show", "proto", "static"]).await?;
    let parse = |destination: &String| match destination.as_str() {
        "default" => Some(Ipv4Net::default()),
        network if network.contains('/') => network.parse().ok(),
        address => format!("{address}/32").parse().ok(),
    };
    Ok(routes.iter().filter_map(parse).collect())
}

/// The first word of each line that a program prints.
pub(crate) async fn first_words(namespace: &Namespace, program: &[&str]) -> Result<Vec<String>> {
    let listing = namespace
        .run(program, None, "examine a network namespace")
        .await?;
    let words = listing
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    Ok(words.map(Into::into).collect())
}

pub(crate) async fn change(namespace: &Namespace, lines: &[String]) -> Result<()> {
    let batch = lines.join("\n") + "\n";
    namespace
        .run(
            &["ip", "-batch", "-"],
            Some(&batch),
            "change links and routes",
        )
        .await?;
    Ok(())
}

pub(crate) async fn load(namespace: &Namespace, rules: &str) -> Result<()> {
    namespace
        .run(&["nft", "-f", "-"], Some(rules), "load a router's rules")
        .await?;
    Ok(())
}
