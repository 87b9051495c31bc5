//! The cluster's fields that do not depend on other fields.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::field::Field;
use super::{Context, network};
use crate::problem::{listed, quoted};
use crate::{Api, Distro, Exposure, Networking, names, parse_duration, ssh_key};

const JOIN_WINDOWS: RangeInclusive<Duration> = Duration::from_mins(1)..=Duration::from_hours(1);

pub(super) fn cloud(spec: &Field, cx: &Context) -> Option<String> {
    spec.get("cloudProvider")
        .required()
        .text_that(|cloud| match cloud == cx.rules.name {
            true => Ok(()),
            false => Err(format!(
                "is {}, but the cloud in use is {}",
                quoted(cloud),
                cx.rules.name
            )),
        })
}

pub(super) fn networking(spec: &Field, distro: Distro, cx: &Context) -> Option<Networking> {
    let built_in = distro.built_in_network();
    let field = spec.get("networking");
    let (name, chosen) = match field.entries().as_slice() {
        [] => (
            built_in.unwrap_or(cx.defaults.networking).to_string(),
            field,
        ),
        // kOps' older name for a pod network that the operator brings.
        [("external", chosen)] => (Networking::Cni.to_string(), chosen.clone()),
        [(name, chosen)] => ((*name).to_owned(), chosen.clone()),
        several => {
            let names = listed(several.iter().map(|(name, _)| name));
            field.refuse_with(
                format!("has several kinds of networking: {names}"),
                "keep one",
            );
            return None;
        }
    };
    chosen.open();
    let mut supported = cx.rules.networking.clone();
    supported.extend(built_in.filter(|own| !cx.rules.networking.contains(own)));
    let networking = supported
        .iter()
        .copied()
        .find(|known| known.to_string() == name);
    if networking.is_none() {
        let (shown, cloud) = (quoted(&name), cx.rules.name);
        let message = match name == Networking::Canal.to_string() {
            true => format!("{shown} is not supported on the {cloud} cloud, except with rke2"),
            false => format!("{shown} is not supported on the {cloud} cloud"),
        };
        chosen.refuse_with(message, format!("use one of: {}", listed(&supported)));
    }
    networking
}

pub(super) fn kube_proxy(spec: &Field, networking: Option<Networking>) -> bool {
    let field = spec.at("kubeProxy.enabled");
    let has_bpf = spec.at("networking.calico.bpfEnabled").boolean() == Some(true);
    let enabled = field.boolean().unwrap_or(!has_bpf);
    match networking {
        Some(Networking::Cilium) => {
            let node_port = spec.at("networking.cilium.enableNodePort");
            if node_port.boolean() == Some(enabled) {
                let help = "Cilium serves node ports if, and only if, kubeProxy.enabled is false";
                node_port.warn("is not applied", help);
            }
        }
        Some(Networking::Calico) if has_bpf => {}
        Some(networking) if !enabled && networking != Networking::Cni => field.refuse_with(
            format!("{networking} needs kube-proxy, or no Service would answer"),
            "set it to true, or use cilium or cni",
        ),
        _ => {}
    }
    enabled
}

pub(super) fn dns_domain(spec: &Field, cx: &Context) -> Option<String> {
    let default = cx.defaults.dns_domain.clone();
    spec.get("clusterDNSDomain")
        .or(Some(default), |field| field.text_that(names::dns_name))
}

pub(super) fn join_window(spec: &Field, cx: &Context) -> Option<Duration> {
    let parse = |text: &str| match parse_duration(text)? {
        window if JOIN_WINDOWS.contains(&window) => Ok(window),
        _ => Err(format!("{} is not from 1m to 1h", quoted(text))),
    };
    spec.get("joinWindow")
        .or(Some(cx.defaults.join_window), |field| field.parse(parse))
}

/// The address is never repeated in a message, since it may hold a password.
pub(super) fn file_repository(spec: &Field) -> Option<String> {
    spec.at("assets.fileRepository").text_that(|text| {
        let clean_up = text.contains("://") && text.chars().all(|c| c.is_ascii_graphic());
        let url = Url::parse(text)
            .ok()
            .filter(|u| clean_up && matches!(u.scheme(), "http" | "https"));
        let url = url.ok_or("must be an http:// or https:// address")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not hold credentials, which would end up in user data".into());
        }
        match url.query().or(url.fragment()) {
            Some(_) => Err("must not have a `?` or `#` part, since paths are added to it".into()),
            None => Ok(()),
        }
    })
}

pub(super) fn api(spec: &Field, cx: &Context) -> Api {
    let balancer = spec.at("api.loadBalancer");
    let exposures = [
        ("Public", Some(Exposure::Public)),
        ("Internal", Some(Exposure::Internal)),
        ("None", None),
    ];
    let exposure = balancer
        .get("type")
        .or(Some(Some(Exposure::Public)), |f| f.choice(&exposures));
    let proxy_protocol = cx.rules.proxy_protocol
        && (balancer.get("proxyProtocol").boolean()).unwrap_or(cx.defaults.proxy_protocol);
    let sans = spec.get("additionalSans").items().into_iter();
    Api {
        balancer: exposure.flatten().filter(|_| !balancer.is_absent()),
        declines_balancer: exposure == Some(None),
        proxy_protocol,
        public_name: spec.get("masterPublicName").text_that(names::host),
        additional_sans: sans
            .filter_map(|f| f.required().text_that(names::certificate_name))
            .collect(),
        access: network::access(&spec.get("kubernetesApiAccess")),
    }
}

/// kOps publishes the API's addresses under the cluster's name by default, unless that is local.
/// A `topology.dns.type` gets its own warning.
pub(super) fn warn_about_dns(spec: &Field, name: Option<&str>) {
    let (field, kind) = (spec.at("api.dns"), &spec.value()["topology"]["dns"]["type"]);
    if !field.is_absent() && kind.is_null() && name.is_some_and(|it| !it.ends_with(".k8s.local")) {
        let help = "kedger makes no DNS records for the API; make one yourself, and name it in spec.masterPublicName";
        field.warn("has no meaning here", help);
    }
}

pub(super) fn ssh_public_keys(credentials: &[Field]) -> Vec<String> {
    let keys = |root: &Field| root.at("spec.publicKey").required().parse(ssh_key::parse);
    credentials.iter().filter_map(keys).flatten().collect()
}

/// The fields at those paths that are present, for the cloud to read.
pub(super) fn settings(spec: &Field, paths: &[&'static str]) -> BTreeMap<String, Value> {
    let fields = paths.iter().map(|path| (*path, spec.at(path)));
    let present = fields.filter(|(_, field)| !field.is_absent());
    present
        .map(|(path, field)| (path.to_owned(), field.value().clone()))
        .collect()
}
