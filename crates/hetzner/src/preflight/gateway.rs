//! Whether private machines have a way out: through a bastion, or the operator's own gateway.

use std::net::Ipv4Addr;

use kedger_engine::Failure;
use kedger_spec::{Egress, Role};

use super::Review;
use crate::api::{Network, Resource, Server};
use crate::layout;

const FIELD: &str = "spec.subnets[].egress";

impl Review<'_> {
    pub(super) async fn gateway(&mut self) -> Result<(), Failure> {
        let (spec, inventory) = (self.spec, self.inventory);
        let network = inventory.network(spec);
        if !layout::needs_gateway(spec) || network.is_none() && spec.network_id.is_some() {
            return Ok(());
        }
        let name = network.map_or(spec.name.as_str(), Resource::name);
        let has_bastion =
            (spec.groups.iter()).any(|it| it.role == Role::Bastion && it.min_size > 0);
        let note = match (inventory.foreign_gateway(spec), spec.egress) {
            (Some(theirs), Some(Egress::Gateway(ours))) if theirs != ours => {
                let message = format!("{FIELD} is {ours}, but the default route of network {name} leads to {theirs}");
                return Err(Failure::permanent(message).help("set it to External, to keep that route"));
            }
            (Some(theirs), _) => format!("private machines reach the internet by the default route of network {name}, via {theirs}"),
            (None, Some(Egress::Gateway(address))) => {
                if let Some(network) = network {
                    self.require_member(network, address).await?;
                }
                format!("private machines reach the internet via {address}, which must do NAT for {}", spec.network_cidr)
            }
            (None, None) if has_bastion => "the first bastion is the single NAT gateway: while it is down, private machines cannot reach the internet".to_owned(),
            (None, _) if spec.egress_proxy.is_some() => return Ok(()),
            (None, _) => {
                let message = format!("network {name} has no default route, so private machines could not reach the internet");
                return Err(Failure::permanent(message).help(format!(
                    "add a route to 0.0.0.0/0 there, or set {FIELD} to your gateway's address; or remove that field and add an instance group with role Bastion"
                )));
            }
        };
        self.offer.note(note);
        Ok(())
    }

    /// A machine behind a vSwitch is not in the project, so its subnet is all that can be checked.
    async fn require_member(&self, network: &Network, address: Ipv4Addr) -> Result<(), Failure> {
        let mut subnets = network.subnets.iter();
        if network.routes.iter().any(|route| route.gateway == address)
            || subnets.any(|it| it.kind == "vswitch" && it.ip_range.contains(&address))
        {
            return Ok(());
        }
        let servers: Vec<Server> = self.inventory.project.client.list(&[]).await?;
        let mut members = servers.iter().flat_map(|server| &server.private_net);
        let has_address = |it: &crate::api::Membership| {
            it.network == Some(network.id())
                && (it.ip == Some(address) || it.alias_ips.contains(&address))
        };
        if members.any(has_address) {
            return Ok(());
        }
        let message = format!(
            "{FIELD} is {address}, but no server of network {} has that address",
            network.name()
        );
        Err(Failure::permanent(message)
            .help("attach the gateway to the network, or correct the address"))
    }
}
