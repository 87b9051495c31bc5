//! Whether the firewall rules fit Hetzner's firewalls.

use kedger_engine::Failure;
use kedger_spec::Role;

use super::Review;
use crate::api::Rule;
use crate::{layout, rules};

const MOST_RULES: usize = 50;
/// Each range of each rule counts.
const MOST_EFFECTIVE_RULES: usize = 500;

impl Review<'_> {
    pub(super) fn firewalls(&mut self) {
        let (spec, listeners) = (self.spec, self.listeners);
        for role in layout::roles(spec, true) {
            let field = "spec.firewallRules and the access lists";
            self.fits(field, &rules::of_role(spec, role, listeners));
        }
        for group in &spec.groups {
            let field = format!("spec.firewallRules of {}", group.name);
            self.fits(&field, &rules::of_group(group, listeners));
            let is_private = |zone: &String| !layout::is_public_in(spec, group, zone);
            if !group.firewall_rules.is_empty() && group.zones.iter().any(is_private) {
                let message = format!(
                    "{field} cannot take effect, since Hetzner's firewalls filter only public addresses"
                );
                self.object(Failure::permanent(message).help(
                    "remove them, or give them to the bastions, through which private machines reach the internet",
                ));
            }
            let port = listeners.api_port;
            let opens_api = (spec.firewall_rules_of(group))
                .any(|rule| !rule.is_outbound() && rule.has_tcp_port(port));
            if opens_api && group.role != Role::Node && spec.serves_node_ports(group.role) {
                self.offer.note(format!(
                    "firewallRules do not open port {port} of {}: it is the API's, which kubernetesApiAccess controls",
                    group.name
                ));
            }
        }
    }

    fn fits(&mut self, field: &str, rules: &[Rule]) {
        let (count, ranges) = (rules.len(), rules.iter().flat_map(Rule::peers).count());
        if count > MOST_RULES || ranges > MOST_EFFECTIVE_RULES {
            let message = format!(
                "{field} come to {count} rules with {ranges} ranges, and a Hetzner firewall takes {MOST_RULES} rules with {MOST_EFFECTIVE_RULES} ranges"
            );
            self.object(
                Failure::permanent(message)
                    .help("merge ports or ranges, or move rules to the groups that need them"),
            );
        }
    }
}
