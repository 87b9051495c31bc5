//! The DNS cache on each node: its chart's values and its Corefile.

use std::net::Ipv4Addr;

use kedger_spec::Spec;
use serde_json::{Value, json};

/// The same as in kOps. The chart's 8080 is one that pods on the host's network often want.
const HEALTH_PORT: u16 = 3989;

pub(crate) fn values(spec: &Spec) -> Value {
    let address = spec.addon_settings.node_local_dns.address;
    json!({
        "config": {
            "localDns": address,
            // The chart gives the node this second address too. CoreDNS's own, which it expects,
            // cannot be taken over under IPVS or Cilium, so it gets one that nothing uses.
            "dnsServer": Ipv4Addr::from_bits(address.to_bits() ^ 1),
            "customUpstreamsvc": "kube-dns",
            "healthPort": HEALTH_PORT,
            // The chart renders this text as a template.
            "customConfig": corefile(spec).replace("{{", r#"{{ "{{" }}"#),
        },
        // A larger request in the manifest would exceed the chart's limit.
        "resources": { "limits": null },
    })
}

fn corefile(spec: &Spec) -> String {
    let cache = &spec.addon_settings.node_local_dns;
    if let Some(own) = &cache.corefile {
        return own.clone();
    }
    // Over TCP, a lost packet does not cost the pod a resolver's timeout.
    let coredns = format!("{} {{\n        force_tcp\n    }}", spec.dns_address());
    let outside = match spec.components.upstream_resolvers.as_slice() {
        _ if cache.forwards_all => coredns.clone(),
        [] => "/etc/resolv.conf".to_owned(),
        own => own.join(" "),
    };
    let server = |zones: &str, upstream: &str, more: &str| {
        format!(
            "{zones} {{
    bind {}
    errors
    cache 30 {{
        denial 9984 5
    }}
    forward . {upstream}
    loop
    reload
    prometheus :9253
{more}}}
",
            cache.address
        )
    };
    let inside = format!("{}:53 in-addr.arpa:53 ip6.arpa:53", spec.dns_domain);
    let health = format!("    health :{HEALTH_PORT}\n");
    let more = cache.more_config.as_deref().unwrap_or_default();
    server(&inside, &coredns, "") + &server(".:53", &outside, &health) + more
}
