//! Kubelets' serving certificates. Kubernetes approves none by itself, because it cannot know
//! which addresses are a node's own; the inventory does.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use kedger_cloud::Machine;
use kedger_pki::CertificateRequest;
use kedger_remote::k8s_openapi::api::certificates::v1::CertificateSigningRequest as Request;
use kedger_remote::k8s_openapi::api::core::v1::{Node, NodeAddress};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams, Patch, PatchParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use serde_json::json;

const SIGNER: &str = "kubernetes.io/kubelet-serving";
const CONFLICT: u16 = 409;

/// Those of `nodes` that have a pending CSR.
pub(super) async fn uncertified(
    kube: &Kube,
    nodes: &BTreeMap<String, Machine>,
) -> Result<Vec<String>, KubeError> {
    let mut requests = list(kube).await?;
    requests.retain(is_pending);
    let waiting = nodes.iter().filter(|(node, machine)| {
        (requests.iter()).any(|request| addresses(request, node, machine).is_some())
    });
    Ok(waiting.map(|(node, _)| node.clone()).collect())
}

/// Approves a node's CSRs, and returns whether the newest has the machine's public address.
pub(super) async fn certify(kube: &Kube, node: &str, machine: &Machine) -> Result<bool, KubeError> {
    let mut asked = Vec::new();
    for request in list(kube).await? {
        let Some(addresses) = addresses(&request, node, machine) else {
            continue;
        };
        if is_pending(&request) {
            approve(kube, &request).await?;
        }
        let has_public = machine
            .public
            .is_none_or(|it| addresses.contains(&it.into()));
        asked.push((request.creation_timestamp(), has_public));
    }
    // Kubernetes deletes old CSRs, so a node that has its certificate may have none.
    Ok(asked.iter().max().is_none_or(|(_, has_public)| *has_public))
}

/// A kubelet sends a new CSR whenever its Node's addresses change, and a cloud controller adds the
/// public one up to five minutes after the node has joined. kedger adds it first, so that the
/// second CSR comes while kedger is still running to approve it.
pub(super) async fn add_external_ip(
    kube: &Kube,
    name: &str,
    public: Ipv4Addr,
) -> Result<(), KubeError> {
    let nodes = Api::<Node>::all(kube.client());
    let Some(node) = nodes.get_opt(name).await? else {
        return Ok(());
    };
    let (version, status) = (node.resource_version(), node.status.unwrap_or_default());
    let mut addresses = status.addresses.unwrap_or_default();
    let address = public.to_string();
    let is_there = addresses.iter().any(|one| one.address == address);
    // A kubelet that finds any address there leaves its own out.
    if addresses.is_empty() || (is_there && status.images.is_none()) {
        return Ok(());
    }
    let type_ = "ExternalIP".to_owned();
    addresses.extend((!is_there).then_some(NodeAddress { address, type_ }));
    // An older kubelet reads the addresses only when it writes its status. Clearing its list of
    // images makes it write within ten seconds, which also covers an address from the controller.
    let patch = json!({
        "metadata": { "resourceVersion": version },
        "status": { "addresses": addresses, "images": null },
    });
    let (options, patch) = (PatchParams::default(), Patch::Merge(patch));
    match (nodes.patch_status(name, &options, &patch).await).map_err(KubeError::from) {
        // Another client has written first, and the caller retries.
        Err(error) if error.status() == Some(CONFLICT) => Ok(()),
        outcome => outcome.map(drop),
    }
}

async fn list(kube: &Kube) -> Result<Vec<Request>, KubeError> {
    let selector = ListParams::default().fields(&format!("spec.signerName={SIGNER}"));
    let requests = Api::<Request>::all(kube.client());
    Ok(requests.list(&selector).await?.items)
}

fn is_pending(request: &Request) -> bool {
    let mut statuses = request.status.iter();
    statuses.all(|status| status.conditions.iter().all(Vec::is_empty))
}

/// The addresses in a CSR, if that node sent it and it has only the node's own names and addresses.
fn addresses(request: &Request, node: &str, machine: &Machine) -> Option<Vec<IpAddr>> {
    let user = request.spec.username.as_ref()?;
    if user.strip_prefix("system:node:") != Some(node) {
        return None;
    }
    let asked = CertificateRequest::parse(&request.spec.request.0).ok()?;
    asks_only_for(&asked, node, machine).then_some(asked.addresses)
}

fn asks_only_for(asked: &CertificateRequest, node: &str, machine: &Machine) -> bool {
    let is_own = |asked: &IpAddr| {
        let public = machine.public.iter().chain(&machine.other_public);
        public.chain([&machine.address]).any(|own| own == asked)
    };
    asked.common_name.strip_prefix("system:node:") == Some(node)
        && asked.organizations == ["system:nodes"]
        && asked.dns_names.iter().all(|name| name == node)
        && asked.addresses.iter().all(is_own)
        && !asked.other_names
}

async fn approve(kube: &Kube, request: &Request) -> Result<(), KubeError> {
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
    use super::*;

    const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
    const FLOATING: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);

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
                other_public: vec![FLOATING],
                provider_id: None,
                labels: Default::default(),
            },
        )
    }

    #[test]
    fn a_node_may_have_its_own_name_and_address_and_nothing_else() {
        assert!(passes(|_| {}));
        assert!(passes(|asked| asked.addresses.push(FLOATING.into())));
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
