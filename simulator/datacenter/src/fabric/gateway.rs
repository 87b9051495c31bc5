//! The fabric's routers. Each is a network namespace that is plugged into LANs and the internet, as
//! a server is.

use kedger_machines::Site;

use super::FloatingIp;
use crate::parts::{Gateway, Number};
use crate::wiring::Wiring;
use crate::{Result, router};

const BASE: &str = include_str!("../../assets/gateway.nft");

pub(crate) async fn build(
    site: &Site,
    wiring: &Wiring,
    number: Number,
    is_new: bool,
    gateway: &Gateway,
) -> Result<()> {
    let namespace = site.ensure_namespace(&router::name(number)).await?;
    if is_new {
        router::set_up(&namespace, None).await?;
    }
    router::load(&namespace, &rule_set(gateway)).await?;
    wiring.connect(number, &namespace).await?;
    let live = router::live_routes(&namespace).await?;
    let stale = live.iter().filter(|to| !gateway.routes.contains_key(to));
    let stale = stale.map(|to| format!("route delete {to} proto static"));
    let wanted = gateway.routes.iter();
    let wanted = wanted.map(|(to, via)| format!("route replace {to} via {via} proto static"));
    router::change(&namespace, &stale.chain(wanted).collect::<Vec<_>>()).await
}

/// The commands that replace all translations in one step.
fn rule_set(gateway: &Gateway) -> String {
    const RULE: &str = "add rule ip translation";
    let mut lines = vec![BASE.to_owned()];
    if let Some(uplink) = &gateway.uplink {
        for FloatingIp { public, private } in &uplink.floating {
            lines.push(format!(
                "{RULE} destinations ip daddr {public} dnat to {private}"
            ));
            lines.push(format!(
                "{RULE} sources ip saddr {private} snat to {public}"
            ));
        }
        let (subnets, own) = (gateway.subnets.iter(), uplink.address);
        let subnets = subnets.filter(|_| uplink.source_nat);
        lines.extend(subnets.map(|from| format!("{RULE} sources ip saddr {from} snat to {own}")));
    }
    lines.join("\n") + "\n"
}
