//! What is wrong with a datacenter on purpose.

use kedger_machines::Site;

use crate::parts::Number;
use crate::{Result, router};

const BASE: &str = include_str!("../assets/flaws.nft");

/// Flaws that are built into every network and server. They leave no trace but their effects.
#[derive(Clone, Debug, Default)]
pub struct Flaws {
    /// The packets that the internet drops, as nftables expressions such as `tcp dport 22`.
    pub internet_drops: Vec<String>,
    /// The same for every private network.
    pub private_drops: Vec<String>,
    /// Shell commands that run before each boot, in the server's root and on its network.
    pub before_boot: String,
    /// How much a server can write to its root disk. That is then kept in memory, for one boot.
    pub free_disk_mib: Option<u32>,
}

/// Has a router or a switch drop these packets.
pub(crate) async fn drop_packets(site: &Site, number: Number, drops: &[String]) -> Result<()> {
    if drops.is_empty() {
        return Ok(());
    }
    let rule = |packets| format!("add rule ip flaws arriving {packets} drop\n");
    let rules: String = drops.iter().map(rule).collect();
    let namespace = site.namespace(&router::name(number))?;
    router::load(&namespace, &format!("{BASE}{rules}")).await
}
