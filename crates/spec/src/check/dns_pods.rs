//! The fields of `spec.kubeDNS` that are about CoreDNS's pods and its Service.

use ipnet::Ipv4Net;
use serde_json::Value;

use super::chart_values::{amount, quantity, typed};
use super::field::Field;
use crate::fields::Shape;
use crate::{DnsPods, names};

pub(super) fn read(block: &Field) -> DnsPods {
    let tolerations = block.get("tolerations").items().into_iter();
    let toleration = ["effect", "key", "operator", "tolerationSeconds", "value"];
    let affinity = ["nodeAffinity", "podAffinity", "podAntiAffinity"];
    check_memory(block);
    DnsPods {
        image: block.get("coreDNSImage").text_that(names::cloud_name),
        cpu_request: block.get("cpuRequest").text_that(quantity),
        memory_request: block.get("memoryRequest").text_that(quantity),
        memory_limit: block.get("memoryLimit").text_that(quantity),
        annotations: typed(&block.get("podAnnotations"), Shape::Map),
        tolerations: (tolerations.filter_map(|it| mapping(&it.required(), &toleration))).collect(),
        affinity: mapping(&block.get("affinity"), &affinity),
    }
}

/// The API server would refuse the Deployment, and only once the machines exist.
fn check_memory(block: &Field) {
    let (request, limit) = (block.get("memoryRequest"), block.get("memoryLimit"));
    let bytes = |field: &Field, default| field.or(amount(default).ok(), |it| it.parse(amount));
    let wanted = bytes(&request, DnsPods::MEMORY_REQUEST);
    if (wanted.zip(bytes(&limit, DnsPods::MEMORY_LIMIT)))
        .is_some_and(|(wanted, most)| wanted > most)
    {
        let field = if request.is_absent() { limit } else { request };
        field.refuse_with(
            "leaves CoreDNS with a request above its limit",
            format!(
                "set both memoryRequest and memoryLimit, which are {} and {} by default",
                DnsPods::MEMORY_REQUEST,
                DnsPods::MEMORY_LIMIT
            ),
        );
    }
}

/// A mapping with no other keys than these. The API server checks the rest.
fn mapping(field: &Field, keys: &[&'static str]) -> Option<Value> {
    keys.iter().for_each(|key| drop(field.get(key)));
    field.refuse_unread();
    field.value().is_object().then(|| field.value().clone())
}

/// Kubelets and certificates take both from other fields, so these can only repeat them.
pub(super) fn check_addresses(spec: &Field, domain: Option<&str>, services: Option<Ipv4Net>) {
    let address = services.and_then(|range| range.hosts().nth(9));
    for (key, expected, source) in [
        ("domain", domain.map(str::to_owned), "clusterDNSDomain"),
        (
            "serverIP",
            address.map(|it| it.to_string()),
            "serviceClusterIPRange",
        ),
    ] {
        let field = spec.get("kubeDNS").get(key);
        if let (Some(given), Some(expected)) = (field.text(), expected)
            && given != expected
        {
            let help = format!("it follows from spec.{source}; remove it, or change that");
            field.refuse_with(format!("can only be {expected}"), help);
        }
    }
}
