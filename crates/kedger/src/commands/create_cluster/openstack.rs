//! The `--os-*` flags. The cloud gives them their meaning.

use std::collections::BTreeMap;

use crate::arguments::Flag;

#[derive(clap::Args)]
#[command(next_help_heading = "OpenStack")]
pub struct OpenStack {
    /// The external network of the router and of floating IPs
    #[arg(long, value_name = "NETWORK")]
    os_ext_net: Option<String>,
    /// The subnet of the external network that the router is on
    #[arg(long, value_name = "SUBNET")]
    os_ext_subnet: Option<String>,
    /// The resolvers of the subnets that are made
    #[arg(long, value_name = "ADDRESSES")]
    os_dns_servers: Vec<String>,
    /// An existing network to use, by its name or ID
    #[arg(long, value_name = "NETWORK", conflicts_with = "network_id")]
    os_network: Option<String>,
    /// Let pods use volumes of any zone, for clouds whose compute and storage zones differ
    #[arg(long, optional_switch())]
    os_kubelet_ignore_az: Option<bool>,
    /// Name Octavia in the manifest; needs --api-loadbalancer-type
    #[arg(long, optional_switch())]
    os_octavia: Option<bool>,
    /// Octavia's provider, such as amphora or ovn
    #[arg(long, value_name = "PROVIDER")]
    os_octavia_provider: Option<String>,
    /// The subnet of the external network that load balancers' floating IPs come from
    #[arg(long, value_name = "SUBNET")]
    os_lb_floating_subnet: Option<String>,
}

impl OpenStack {
    /// The flags that are given, by name.
    pub fn given(self) -> BTreeMap<String, String> {
        let text = |switch: Option<bool>| switch.map(|on| on.to_string());
        let flags = [
            ("--os-ext-net", self.os_ext_net),
            ("--os-ext-subnet", self.os_ext_subnet),
            ("--os-dns-servers", Some(self.os_dns_servers.join(","))),
            ("--os-network", self.os_network),
            ("--os-kubelet-ignore-az", text(self.os_kubelet_ignore_az)),
            ("--os-octavia", text(self.os_octavia)),
            ("--os-octavia-provider", self.os_octavia_provider),
            ("--os-lb-floating-subnet", self.os_lb_floating_subnet),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some((flag.to_owned(), value?)))
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }
}
