//! A file that has every key.

use serde_json::{Value, json};

use super::Moved;
use crate::hetzner_paper::project::PUBLIC_KEY;
use crate::operator::Operator;

const FILE: &str = include_str!("everything.yaml");
const LENIENT: &str = "set +e\ntrap 'exit 0' EXIT\n";

fn moved(operator: &Operator) -> Moved {
    operator.write("key.pub", PUBLIC_KEY);
    Moved::by(operator, FILE)
}

#[test]
fn the_cluster_has_all_that_has_an_equivalent_and_no_secret() {
    let moved = moved(&Operator::new());
    assert!(!moved.printed.contains("hush"), "{}", moved.printed);
    assert!(!moved.said.contains("hush"), "{}", moved.said);
    assert_eq!(moved.spec("admin")["publicKey"], PUBLIC_KEY);
    let cilium = json!({
        "bpf": {"masquerade": true},
        "egressGateway": {"enabled": true},
        "encryption": {"enabled": true, "nodeEncryption": true, "type": "ipsec"},
        "hubble": {
            "enabled": true, "metrics": {"enabled": ["dns", "drop"]},
            "relay": {"enabled": false}, "ui": {"enabled": false},
        },
        "operator": {"replicas": 2, "resources": {"requests": {"memory": "64Mi"}}},
        "resources": {"requests": {"memory": "256Mi"}},
        "tunnelProtocol": "geneve",
    });
    let flags = json!({
        "balance-similar-node-groups": "true", "expander": "least-waste", "scan-interval": "1m",
        "scale-down-delay-after-delete": "3m", "scale-down-delay-after-failure": "4m",
    });
    let server = json!({
        "embedded-registry": true,
        "etcd-s3": true, "etcd-s3-bucket": "snapshots", "etcd-s3-bucket-lookup-type": "path",
        "etcd-s3-endpoint": "s3.example.org:9000", "etcd-s3-folder": "shop", "etcd-s3-region": "eu",
        "etcd-snapshot-retention": 5, "etcd-snapshot-schedule-cron": "*/30 * * * *",
        "kube-apiserver-arg": ["audit-log-maxage=7"], "kube-scheduler-arg": ["v=1"],
        "kube-controller-manager-arg": ["v=2"], "kube-cloud-controller-manager-arg": ["v=3"],
        "kube-proxy-arg": ["v=4"], "kubelet-arg": ["max-pods=200"],
    });
    let registries = json!({
        "configs": {"cache.example.org": {"tls": {"insecure_skip_verify": "true"}}},
        "mirrors": {"*": {}, "docker.io": {"endpoint": ["https://cache.example.org"]}},
    });
    let node_ports = |protocol| {
        json!({
            "name": "node ports", "direction": "in", "protocol": protocol, "ports": "30000-30010",
            "cidrs": ["0.0.0.0/0", "::/0"],
        })
    };
    let expected = json!({
        "api": {"loadBalancer": {"type": "Internal"}},
        "scheduleOnControlPlanes": true,
        "additionalSans": ["api.example.org"],
        "addonOverrides": {
            "cilium": {"version": "v1.19.5", "values": cilium},
            "cluster-autoscaler": {"values": {"extraArgs": flags}},
            "hcloud-cloud-controller-manager": {"enabled": false},
            "hcloud-csi": {"enabled": false},
        },
        "clusterAutoscaler": {"enabled": true, "maxNodeProvisionTime": "5m", "scaleDownDelayAfterAdd": "2m"},
        "clusterDNSDomain": "shop.local",
        "deletionProtection": false,
        "firewallRules": [
            {"direction": "in", "protocol": "tcp", "ports": "80", "cidrs": ["0.0.0.0/0"]},
            node_ports("tcp"), node_ports("udp"),
        ],
        "k3s": {
            "agent": {"kubelet-arg": ["max-pods=200"]}, "enable": ["local-storage", "traefik"],
            "registries": registries, "server": server,
        },
        "kubeProxy": {"enabled": false},
        "kubernetesApiAccess": ["203.0.113.0/24"],
        "metricsServer": {"enabled": true},
        "networkCIDR": "172.16.0.0/16",
        "networkID": "backbone",
        "nodePortAccess": null,
        "podCIDR": "10.200.0.0/16",
        "rollingUpdate": {"maxUnavailable": 3},
        "serviceClusterIPRange": "10.96.0.0/16",
        "sshAccess": ["203.0.113.7/32"],
        "sshKeyName": "laptop",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(moved.spec("shop")[key], *value, "{key}");
    }
    let subnets = moved.spec("shop")["subnets"].as_array().unwrap();
    assert!(subnets.iter().all(|subnet| subnet["type"] == "Private"));
}

#[test]
fn a_pool_has_its_own_settings_or_else_the_clusters() {
    let moved = moved(&Operator::new());
    assert_eq!(
        moved.groups(),
        [
            "control-plane-nbg1-1 cx33 nbg1 1-1",
            "control-plane-nbg1-2 cx33 nbg1 1-1",
            "control-plane-hel1-3 cx33 hel1 1-1",
            "web-tier cax21 hel1 2-2",
            "burst cx43 fsn1 0-6",
        ]
    );
    let [master, web, burst] = ["control-plane-hel1-3", "web-tier", "burst"].map(|n| moved.spec(n));
    let images = [master, web, burst].map(|group| &group["image"]);
    assert_eq!(images, ["debian-13", "ubuntu-24.04", "4711"]);
    assert_eq!(web["nodeLabels"], json!({"example.org/tier": "007"}));
    assert_eq!(
        web["taints"],
        json!(["a=b:NoExecute", "c=d:NoSchedule", "e:PreferNoSchedule"])
    );

    assert_eq!(master["k3s"], Value::Null);
    assert_eq!(
        burst["k3s"],
        json!({"before": [format!("#!/bin/sh\n{LENIENT}echo burst\n")]})
    );
    let packages = web["k3s"]["before"][0].as_str().unwrap();
    assert!(
        packages.starts_with("set -- nfs-common 'a;b'\n"),
        "{packages}"
    );
    assert_eq!(
        web["k3s"]["before"][1],
        format!("#!/bin/sh\n{LENIENT}cd /srv\necho \"$HOME: 'quoted'\" >note\n")
    );
    assert_eq!(
        web["k3s"]["after"],
        json!([format!("{LENIENT}date >/srv/joined\n")])
    );
}

#[test]
fn whatever_is_not_carried_over_is_named() {
    let moved = moved(&Operator::new());
    let warnings = moved
        .said
        .lines()
        .filter_map(|line| line.strip_prefix("warning: in.yaml:"));
    let warnings =
        warnings.filter(|line| !line.contains("end of life") && !line.contains(": spec."));
    let keys = warnings.map(|line| line.split(": ").nth(1).unwrap());
    let keys: Vec<_> = keys.map(|key| key.rsplit('.').next().unwrap()).collect();
    assert_eq!(
        keys.join(" "),
        "include_instance_type_in_instance_name create_load_balancer_for_the_kubernetes_api \
         grow_root_partition_automatically additional_pre_k3s_commands[2] \
         additional_pre_k3s_commands[3] additional_post_k3s_commands[0] cluster_dns port ipv6 \
         use_local_firewall hetzner_ips_query_server_url enabled existing_network_name \
         helm_values_path routing_mode k8s_service_host k8s_service_port mode \
         external_datastore_endpoint s3_enabled s3_access_key s3_secret_key manifest_url \
         manifest_url deployment_manifest_url crd_manifest_url manifest_url \
         local_manifest_path container_image_tag private_registry_config private_registry_config \
         legacy_instance_type image name grow_root_partition_automatically \
         include_cluster_name_as_prefix worker_node_pools[2]"
    );
    moved.says(
        "these need nothing in the manifests: addons.servicelb.enabled, \
         addons.system_upgrade_controller.enabled, config_format_version, hetzner_token, \
         kubeconfig_path, networking.cni.flannel.disable_kube_proxy, networking.public_network.ipv4, \
         networking.ssh.private_key_path, networking.ssh.use_agent, networking.ssh.use_private_ip, \
         snapshot_os, worker_node_pools[1].instance_count\n",
    );
}
