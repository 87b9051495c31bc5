//! Kubelets' serving certificates. Kubernetes approves none by itself, because it cannot know
//! which addresses are a node's own; the inventory does.

use std::net::IpAddr;

use kedger_cloud::Machine;
use kedger_pki::CertificateRequest;
use kedger_remote::k8s_openapi::api::certificates::v1::CertificateSigningRequest as Request;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams, Patch, PatchParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use serde_json::json;

const SIGNER: &str = "kubernetes.io/kubelet-serving";

/// Requests that nobody has approved or denied.
pub(super) async fn pending(kube: &Kube) -> Result<Vec<Request>, KubeError> {
    let selector = ListParams::default().fields(&format!("spec.signerName={SIGNER}"));
    let mut requests = Api::<Request>::all(kube.client())
        .list(&selector)
        .await?
        .items;
    requests.retain(|request| {
        request
            .status
            .iter()
            .all(|status| status.conditions.iter().all(Vec::is_empty))
    });
    Ok(requests)
}

/// Whether that node made the request, and asks for nothing but its own name and addresses.
pub(super) fn is_from(request: &Request, node: &str, machine: &Machine) -> bool {
    let user = format!("system:node:{node}");
    request.spec.username.as_ref() == Some(&user)
        && CertificateRequest::parse(&request.spec.request.0)
            .is_ok_and(|asked| asks_only_for(&asked, node, machine))
}

fn asks_only_for(asked: &CertificateRequest, node: &str, machine: &Machine) -> bool {
    let is_own = |asked: &IpAddr| {
        [Some(machine.address), machine.public]
            .into_iter()
            .flatten()
            .any(|own| own == *asked)
    };
    asked.common_name.strip_prefix("system:node:") == Some(node)
        && asked.organizations == ["system:nodes"]
        && asked.dns_names.iter().all(|name| name == node)
        && asked.addresses.iter().all(is_own)
        && !asked.other_names
}

pub(super) async fn approve(kube: &Kube, request: &Request) -> Result<(), KubeError> {
    let approval = json!({
        // The version makes sure that the request approved is the one that was checked.
        "metadata": { "resourceVersion": request.resource_version() },
        "status": { "conditions": [{
            "type": "Approved",
            "status": "True",
            "reason": "KedgerApproved",
            "message": "The name and the address are this machine's own.",
        }] },
    });
    let requests = Api::<Request>::all(kube.client());
    requests
        .patch_approval(
            &request.name_any(),
            &PatchParams::default(),
            &Patch::Merge(approval),
        )
        .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);

    fn passes(change: impl FnOnce(&mut CertificateRequest)) -> bool {
        let mut asked = CertificateRequest {
            common_name: "system:node:a".to_owned(),
            organizations: vec!["system:nodes".to_owned()],
            dns_names: vec!["a".to_owned()],
            addresses: vec![OWN.into()],
            other_names: false,
        };
        change(&mut asked);
        asks_only_for(
            &asked,
            "a",
            &Machine {
                address: OWN,
                public: None,
                provider_id: None,
                labels: Default::default(),
            },
        )
    }

    #[test]
    fn a_node_may_have_its_own_name_and_address_and_nothing_else() {
        assert!(passes(|_| {}));
        assert!(!passes(|asked| asked.common_name.push('b')));
        assert!(!passes(|asked| asked
            .organizations
            .push("system:masters".to_owned())));
        assert!(!passes(|asked| asked
            .dns_names
            .push("kubernetes".to_owned())));
        assert!(!passes(|asked| asked
            .addresses
            .push(Ipv4Addr::new(192, 0, 2, 2).into())));
        assert!(!passes(|asked| asked.other_names = true));
    }
}
