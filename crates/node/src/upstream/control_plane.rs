//! The API server, the controller manager and the scheduler.

use std::net::{IpAddr, Ipv4Addr};

use kedger_pki::Usage;
use kedger_spec::Flags;
use serde_json::json;

use super::credentials::{CA_FILE, certificate, kubeconfig, path};
use super::encryption::{ENCRYPTION, encryption};
use super::{API_PORT, Node, authentication, etcd, own_api};
use crate::customization::put;
use crate::defaults::{CERTIFICATE_DAYS, audit};
use crate::quote::{fill, unit_arguments};
use crate::setup::unit;
use crate::{Error, File};

/// The user as which API servers call kubelets.
pub(super) const KUBELET_CLIENT: &str = "kube-apiserver-kubelet-client";
/// The only paths that anonymous requests may use.
pub(super) const HEALTH_PATHS: [&str; 3] = ["/healthz", "/livez", "/readyz"];
/// The first minor version whose API server can itself confine anonymous requests to some paths.
pub(super) const CONFINES_ANONYMOUS: u64 = 32;

const SCHEDULER_CONFIG: &str = "/etc/kubernetes/kube-scheduler.json";

pub(super) fn files(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> Result<Vec<File>, Error> {
    let components = &node.spec.components;
    let mut files = api_server(node, address, api)?;
    files.push(File::keypair(
        path("ca.pem"),
        node.keys.kubernetes.primary(),
    ));
    files.extend(controller(
        node,
        "kube-controller-manager",
        controller_manager_arguments(node),
        &components.controller_manager,
    )?);
    let config = scheduler_config(node);
    let arguments = config.iter().map(|file| format!("--config={}", file.path));
    let flags = &components.scheduler;
    files.extend(controller(
        node,
        "kube-scheduler",
        arguments.collect(),
        flags,
    )?);
    files.extend(config);
    Ok(files)
}

/// With a configuration file, the scheduler ignores the flags for settings that the file can hold.
fn scheduler_config(node: &Node) -> Option<File> {
    let components = &node.spec.components;
    let mut config = components.scheduler_config.clone()?;
    let kubeconfig = json!("/etc/kubernetes/kube-scheduler.kubeconfig");
    put(&mut config, ["clientConnection", "kubeconfig"], &kubeconfig);
    if config["enableProfiling"].is_null() {
        config["enableProfiling"] = false.into();
    }
    for (flag, path) in [
        ("kube-api-qps", "clientConnection.qps"),
        ("kube-api-burst", "clientConnection.burst"),
        ("profiling", "enableProfiling"),
        ("contention-profiling", "enableContentionProfiling"),
    ] {
        if let Some(Ok(value)) = components.scheduler.get(flag).map(str::parse) {
            put(&mut config, path.split('.'), &value);
        }
    }
    Some(File::json(SCHEDULER_CONFIG, &config))
}

fn component(name: &str, after: &str, arguments: &[String]) -> File {
    let values = [
        ("name", name),
        ("after", after),
        ("arguments", &unit_arguments(arguments)),
    ];
    unit(name, fill(include_str!("units/component.service"), &values)).for_root()
}

fn api_server(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> Result<Vec<File>, Error> {
    let keys = node.keys;
    let mut files = vec![
        certificate(
            node,
            "kube-apiserver.pem",
            &keys.kubernetes,
            "kube-apiserver",
            Usage::Server,
            &api_names(node, address, api),
        )?,
        certificate(
            node,
            "kubelet-client.pem",
            &keys.kubernetes,
            KUBELET_CLIENT,
            Usage::Client,
            &[],
        )?,
        certificate(
            node,
            "etcd-client.pem",
            &keys.etcd,
            "kube-apiserver-etcd-client",
            Usage::Client,
            &[],
        )?,
        certificate(
            node,
            "aggregator.pem",
            &keys.aggregator,
            "aggregator",
            Usage::Client,
            &[],
        )?,
        File::plain(path("aggregator-ca.crt"), keys.aggregator.bundle()),
        File::plain(
            path("service-account.pub"),
            keys.service_account.public_pems(),
        ),
        File::secret(
            path("service-account.key"),
            keys.service_account.private_pem().clone(),
        ),
        encryption(node)?,
        audit::policy(),
    ];
    let arguments = api_server_arguments(node, address);
    let mut arguments = node.spec.components.api_server.over(arguments);
    let config = authentication::arrange(node, &mut arguments);
    files.extend(config);
    let members: Vec<_> = node
        .spec
        .etcd
        .iter()
        .map(|cluster| format!("etcd-{}.service", cluster.name))
        .collect();
    files.push(component("kube-apiserver", &members.join(" "), &arguments));
    Ok(files)
}

fn api_names(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> Vec<String> {
    let spec = node.spec;
    let service = [
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "localhost",
    ];
    let mut names = Vec::from(service.map(String::from));
    names.push(format!("kubernetes.default.svc.{}", spec.dns_domain));
    names.extend(
        [Ipv4Addr::LOCALHOST, spec.api_service_address(), address]
            .map(|address| address.to_string()),
    );
    names.extend(api.iter().map(ToString::to_string));
    names.extend(
        spec.api
            .public_name
            .iter()
            .chain(&spec.api.additional_sans)
            .cloned(),
    );
    names.sort();
    names.dedup();
    names
}

fn api_server_arguments(node: &Node, address: Ipv4Addr) -> Vec<String> {
    let file = |flag: &str, name: &str| format!("--{flag}={}", path(name));
    let mut arguments = vec![
        format!("--advertise-address={address}"),
        format!("--secure-port={API_PORT}"),
        file("tls-cert-file", "kube-apiserver.pem"),
        file("tls-private-key-file", "kube-apiserver.pem"),
        format!("--client-ca-file={CA_FILE}"),
        "--authorization-mode=Node,RBAC".to_owned(),
        "--enable-admission-plugins=NodeRestriction".to_owned(),
        "--allow-privileged=true".to_owned(),
        "--profiling=false".to_owned(),
        format!("--service-cluster-ip-range={}", node.spec.service_cidr),
        format!(
            "--service-account-issuer=https://kubernetes.default.svc.{}",
            node.spec.dns_domain
        ),
        file("service-account-key-file", "service-account.pub"),
        file("service-account-signing-key-file", "service-account.key"),
        "--kubelet-preferred-address-types=InternalIP".to_owned(),
        format!("--kubelet-certificate-authority={CA_FILE}"),
        file("kubelet-client-certificate", "kubelet-client.pem"),
        file("kubelet-client-key", "kubelet-client.pem"),
        file("requestheader-client-ca-file", "aggregator-ca.crt"),
        "--requestheader-allowed-names=aggregator".to_owned(),
        "--requestheader-username-headers=X-Remote-User".to_owned(),
        "--requestheader-group-headers=X-Remote-Group".to_owned(),
        "--requestheader-extra-headers-prefix=X-Remote-Extra-".to_owned(),
        file("proxy-client-cert-file", "aggregator.pem"),
        file("proxy-client-key-file", "aggregator.pem"),
        format!("--encryption-provider-config={ENCRYPTION}"),
        format!("--etcd-cafile={}", etcd::CA_FILE),
        file("etcd-certfile", "etcd-client.pem"),
        file("etcd-keyfile", "etcd-client.pem"),
        format!("--etcd-servers={}", etcd::local_url("main")),
        // A stopping server leaves the `kubernetes` Service first, and serves until nodes have noticed.
        "--shutdown-delay-duration=2s".to_owned(),
    ];
    if node.at_least(27) {
        // Otherwise open watches delay the shutdown until the server is killed.
        arguments.push("--shutdown-watch-termination-grace-period=1s".to_owned());
    }
    let overrides = node.spec.etcd.iter().filter_map(|cluster| {
        let resource = match cluster.name.as_str() {
            "events" => "/events",
            "leases" => "coordination.k8s.io/leases",
            _ => return None,
        };
        Some(format!(
            "--etcd-servers-overrides={resource}#{}",
            etcd::local_url(&cluster.name)
        ))
    });
    arguments.extend(overrides);
    arguments.extend(audit::flags(node).iter().map(|flag| format!("--{flag}")));
    arguments
}

fn controller_manager_arguments(node: &Node) -> Vec<String> {
    let mut arguments = vec![
        format!("--cluster-name={}", node.spec.name),
        "--use-service-account-credentials=true".to_owned(),
        format!("--root-ca-file={CA_FILE}"),
        format!("--cluster-signing-cert-file={}", path("ca.pem")),
        format!("--cluster-signing-key-file={}", path("ca.pem")),
        // Nothing would approve a kubelet's next serving certificate. No certificate outlasts the CA.
        format!("--cluster-signing-duration={}h", CERTIFICATE_DAYS * 24),
        format!(
            "--service-account-private-key-file={}",
            path("service-account.key")
        ),
        // At the default of 20, starting its controllers takes seconds. The API server's own
        // priority and fairness keeps it in check.
        "--kube-api-qps=200".to_owned(),
        "--kube-api-burst=300".to_owned(),
    ];
    if node.allocates_ranges {
        arguments.extend([
            "--allocate-node-cidrs=true".to_owned(),
            format!("--cluster-cidr={}", node.spec.pod_cidr),
        ]);
    }
    arguments
}

/// A component that is the API server's client and serves only its own machine.
fn controller(
    node: &Node,
    name: &str,
    own_arguments: Vec<String>,
    flags: &Flags,
) -> Result<[File; 4], Error> {
    let (client, server) = (format!("{name}-client.pem"), format!("{name}.pem"));
    let config = format!("/etc/kubernetes/{name}.kubeconfig");
    let loopback = Ipv4Addr::LOCALHOST.to_string();
    let mut arguments = vec![
        format!("--kubeconfig={config}"),
        format!("--authentication-kubeconfig={config}"),
        format!("--authorization-kubeconfig={config}"),
        format!("--bind-address={loopback}"),
        format!("--tls-cert-file={}", path(&server)),
        format!("--tls-private-key-file={}", path(&server)),
        "--profiling=false".to_owned(),
    ];
    arguments.extend(own_arguments);
    let ca = &node.keys.kubernetes;
    Ok([
        certificate(
            node,
            &client,
            ca,
            &format!("system:{name}"),
            Usage::Client,
            &[],
        )?,
        certificate(node, &server, ca, name, Usage::Server, &[loopback])?,
        kubeconfig(&config, &own_api(), &path(&client)),
        component(name, "kube-apiserver.service", &flags.over(arguments)),
    ])
}
