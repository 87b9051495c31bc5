//! The add-ons that are off unless a field turns them on.

use std::net::{IpAddr, Ipv4Addr};

use serde_json::Value;

use super::Surroundings;
use crate::check::chart_values::{self, set, set_image, typed};
use crate::check::field::Field;
use crate::check::packaged;
use crate::fields::Shape;
use crate::problem::quoted;
use crate::{AddonSettings, NodeLocalDns, OptionalAddon, names};

const METADATA_SERVICE: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
/// The first Kubernetes minor on which all their charts install.
const FIRST_MINOR: u64 = 25;

pub(super) fn read(spec: &Field, around: &Surroundings, settings: &mut AddonSettings) {
    for addon in OptionalAddon::ALL {
        let block = spec.at(addon.section());
        let is_enabled = is_enabled(addon, &block, around);
        let mut values = chart_values::read(spec, addon.section());
        match addon {
            OptionalAddon::CertManager => cert_manager(&block, &mut values),
            OptionalAddon::ExternalDns => external_dns(&block, is_enabled, around, &mut values),
            OptionalAddon::NodeLocalDns => {
                set_image(&mut values, &block);
                settings.node_local_dns = node_local_dns(&block, around);
            }
            OptionalAddon::NodeProblemDetector => set_image(&mut values, &block),
            OptionalAddon::SnapshotController | OptionalAddon::Traefik => {}
        }
        if is_enabled {
            refuse_obstacles(addon, &block.get("enabled"), around);
            settings.enabled.insert(addon);
            settings.values.insert(addon.name(), values);
        }
    }
}

fn is_enabled(addon: OptionalAddon, block: &Field, around: &Surroundings) -> bool {
    let is_on = block.get("enabled").boolean() == Some(true);
    // With this, the operator tells kOps that cert-manager is installed by other means.
    let is_unmanaged =
        addon == OptionalAddon::CertManager && block.get("managed").boolean() == Some(false);
    let changes = around.overrides.get(addon.name());
    (changes.and_then(|changes| changes.enabled)).unwrap_or(is_on && !is_unmanaged)
}

fn refuse_obstacles(addon: OptionalAddon, switch: &Field, around: &Surroundings) {
    let (name, distro) = (addon.name(), around.distribution);
    let mut charts = around.charts.iter();
    if let Some(chart) = charts.find(|chart| chart.name == name || chart.chart == name) {
        switch.refuse_with(
            format!("would install {name} beside the chart {}", chart.name),
            format!(
                "turn this off, or remove that from spec.charts and move its values to spec.addonOverrides.{name}"
            ),
        );
    } else if around.manifests.iter().any(|it| it.name == name) {
        switch.refuse_with(
            format!("would install {name} beside the manifest {name}"),
            "turn this off, or remove or rename that in spec.addons",
        );
    }
    if let Some(twin) = packaged::installed_twin(name, distro, around.distro_config) {
        switch.refuse_with(
            format!("would install {name} beside {distro}'s own {twin}"),
            format!(
                "turn this off, or take {twin} out of spec.{distro}.enable and name it in server.disable"
            ),
        );
    }
    let needs_newer = matches!(
        addon,
        OptionalAddon::NodeProblemDetector
            | OptionalAddon::SnapshotController
            | OptionalAddon::Traefik
    );
    if needs_newer && around.version.is_some_and(|it| it.minor < FIRST_MINOR) {
        switch.refuse_with(
            format!("the chart {name} needs Kubernetes 1.{FIRST_MINOR} or later"),
            "upgrade the cluster first, or list an older chart in spec.charts",
        );
    }
}

fn cert_manager(block: &Field, values: &mut Value) {
    set_image(values, block);
    if let Some(issuer) = block.get("defaultIssuer").plain() {
        set(values, "ingressShim.defaultIssuerName", Some(issuer));
        set(
            values,
            "ingressShim.defaultIssuerKind",
            Some("ClusterIssuer"),
        );
    }
    let is_address = |text: &str| match text.parse::<IpAddr>() {
        Ok(_) => Ok(()),
        Err(_) => Err(format!("{} is not an address", quoted(text))),
    };
    let servers = block.get("nameservers").items().into_iter();
    let servers = Vec::from_iter(servers.filter_map(|it| it.required().text_that(is_address)));
    if !servers.is_empty() {
        set(values, "podDnsPolicy", Some("None"));
        set(values, "podDnsConfig.nameservers", Some(servers));
    }
    let gates = block.get("featureGates").entries().into_iter();
    let gates = gates.filter_map(|(gate, on)| Some(format!("{gate}={}", on.required().boolean()?)));
    let gates = Vec::from_iter(gates).join(",");
    set(values, "featureGates", (!gates.is_empty()).then_some(gates));
}

fn external_dns(block: &Field, is_enabled: bool, around: &Surroundings, values: &mut Value) {
    let provider = block.get("dnsProvider");
    let changes = around.overrides.get(OptionalAddon::ExternalDns.name());
    let is_overridden = changes.is_some_and(|changes| !changes.values["provider"].is_null());
    if is_enabled && provider.is_absent() && !is_overridden {
        provider.refuse_with(
            "is required",
            "name one of external-dns's providers, such as cloudflare, rfc2136 or webhook",
        );
    }
    set(
        values,
        "provider.name",
        provider.text_that(names::dns_label),
    );
    let domains = typed(&block.get("domainFilters"), Shape::Texts);
    set(values, "domainFilters", domains);
    if block.get("watchIngress").boolean() == Some(false) {
        set(values, "sources", Some(vec!["service"]));
    }
    let namespace = block.get("watchNamespace").text_that(names::dns_label);
    set(values, "extraArgs.namespace", namespace);
    let class = block.get("priorityClassName").text_that(names::dns_name);
    set(values, "priorityClassName", class);
    for key in ["priorityClassName", "watchIngress", "watchNamespace"] {
        let field = block.get(key);
        if !is_enabled && !field.is_absent() && *field.value() != false {
            field.warn(
                "has no effect, since external-dns is not installed",
                "set spec.externalDns.enabled and dnsProvider",
            );
        }
    }
}

fn node_local_dns(block: &Field, around: &Surroundings) -> NodeLocalDns {
    let address = block.get("localIP").parse(|text| {
        let address = text.parse::<Ipv4Addr>();
        let address = address.map_err(|_| format!("{} is not an IPv4 address", quoted(text)))?;
        let ranges = around.ranges;
        for range in [&ranges.network, &ranges.pods, &ranges.services] {
            if let Some(cidr) = range.cidr.filter(|cidr| cidr.contains(&address)) {
                return Err(format!("{address} is in the {} {cidr}", range.what));
            }
        }
        // The cache takes the address's neighbour too.
        let is_metadata = address.to_bits() | 1 == METADATA_SERVICE.to_bits() | 1;
        let is_special =
            address.is_loopback() || address.is_unspecified() || address.is_multicast();
        match is_metadata || is_special {
            true => Err(format!("{address} is reserved; use one in 169.254.20.0/24")),
            false => Ok(address),
        }
    });
    NodeLocalDns {
        address: address.unwrap_or(NodeLocalDns::default().address),
        forwards_all: block.get("forwardToKubeDNS").boolean() == Some(true),
        corefile: block.get("externalCoreFile").plain(),
        more_config: block.get("additionalConfig").plain(),
    }
}
