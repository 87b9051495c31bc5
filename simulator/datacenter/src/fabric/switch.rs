//! Switches: one network namespace for each LAN, with a bridge in it.
//!
//! As in a router, each member has a port: a bridge of its own, which holds the wire to that member.
//! A patch cable joins it to the LAN's bridge. A packet thus crosses the sender's port and then the
//! receiver's, and each guard judges it alone, with its own record of connections.

use kedger_machines::Site;

use super::guard;
use crate::Result;
use crate::parts::{Number, Switch};
use crate::router::{self, PORT_MAC};

const SET_UP: &str = include_str!("../../assets/switch.sh");

pub(crate) async fn build(
    site: &Site,
    number: Number,
    is_new: bool,
    switch: &Switch,
) -> Result<()> {
    let namespace = site.ensure_namespace(&router::name(number)).await?;
    if is_new {
        let script = ["sh", "-c", SET_UP];
        namespace.run(&script, None, "set up a switch").await?;
    }
    let links = router::first_words(&namespace, &["ip", "-brief", "link", "show"]).await?;
    // Old ports go before their rules, and new ones come after theirs, so that none is ever open.
    let live = links
        .iter()
        .filter_map(|link| link.strip_prefix("port")?.parse().ok());
    let stale = live.filter(|live| !switch.ports.contains_key(live));
    let removals: Vec<_> = stale.map(|stale| router::remove_port(&stale)).collect();
    router::change(&namespace, &removals).await?;
    router::load(&namespace, &guard::rule_set(&switch.ports)).await?;
    router::change(&namespace, &ports(switch, &links)).await
}

fn ports(switch: &Switch, links: &[String]) -> Vec<String> {
    let exists = |name: &str| {
        links
            .iter()
            .any(|link| link.split('@').next() == Some(name))
    };
    let (mut lines, mtu) = (Vec::new(), switch.mtu);
    for (number, port) in &switch.ports {
        let [bridge, near, far] = ["port", "patch", "lan"].map(|kind| format!("{kind}{number}"));
        if !exists(&bridge) {
            lines.push(format!(
                "link add name {bridge} group {number} address {PORT_MAC} type bridge"
            ));
        }
        if !exists(&near) {
            lines.push(format!(
                "link add name {near} group {number} type veth peer name {far}"
            ));
        }
        let filters = u8::from(port.guard.is_some());
        lines.extend([
            format!(
                "link set dev {bridge} type bridge mcast_snooping 0 nf_call_iptables {filters}"
            ),
            format!("link set dev {bridge} up"),
            format!("link set dev {near} mtu {mtu} master {bridge} up"),
            format!("link set dev {far} mtu {mtu} master lan up"),
        ]);
    }
    lines
}
