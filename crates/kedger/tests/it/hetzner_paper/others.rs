//! What others make in a project: a cluster's controllers, and its neighbours.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::project::{PUBLIC_KEY, Project, text};

/// Somebody with a token of the project.
pub trait Other {
    /// A request such as `POST /networks`, which must succeed. Its actions are awaited.
    fn request(&mut self, request: &str, body: Value) -> Value;

    fn all(&mut self, kind: &str) -> Vec<Value> {
        let reply = self.request(&format!("GET /{kind}?per_page=50"), Value::Null);
        reply[kind].as_array().unwrap().clone()
    }

    /// Makes a `server`, a `volume` or the like.
    fn make(&mut self, kind: &str, body: Value) -> Value {
        let id = &self.request(&format!("POST /{kind}s"), body)[kind]["id"];
        self.request(&format!("GET /{kind}s/{id}"), Value::Null)[kind].take()
    }

    fn worker_of(&mut self, cluster: &str) -> Value {
        let mut servers = self.all("servers").into_iter();
        let is_worker = |one: &Value| {
            one["labels"]["kedger/cluster-name"] == cluster
                && one["labels"]["kops.k8s.io/instance-role"] == "Node"
                && one["labels"]["kedger/pod-range"].is_string()
        };
        servers.find(is_worker).unwrap()
    }

    fn server_on(&mut self, network: &Value, name: &str, labels: Value) -> Value {
        self.make(
            "server",
            json!({
                "name": name, "server_type": "cx23", "image": "debian-13", "location": "fsn1",
                "networks": [network], "labels": labels,
            }),
        )
    }

    /// As the cloud controller makes it: with no sign of the cluster but its targets.
    fn service_balancer(&mut self, name: &str, network: &Value, servers: &[&Value]) -> Value {
        let balancer = self.make(
            "load_balancer",
            json!({
                "name": name, "load_balancer_type": "lb11", "location": "fsn1", "network": network,
                "labels": { "hcloud-ccm/service-uid": format!("uid-of-{name}") },
            }),
        );
        for server in servers {
            self.request(
                &format!("POST /load_balancers/{}/actions/add_target", balancer["id"]),
                json!({ "type": "server", "server": { "id": server["id"] }, "use_private_ip": true }),
            );
        }
        balancer
    }

    /// As the CSI driver makes it, for the claim `shop/orders`.
    fn claim_volume(
        &mut self,
        name: &str,
        data_of: Option<&Value>,
        holder: Option<&Value>,
    ) -> Value {
        let mut body = json!({
            "name": name, "size": 50,
            "labels": { "managed-by": "csi-driver", "pvc-namespace": "shop", "pvc-name": "orders" },
        });
        if let Some(id) = data_of {
            body["labels"]["kedger/data-of"] = id.clone();
        }
        match holder {
            Some(server) => body["server"] = server["id"].clone(),
            None => body["location"] = json!("fsn1"),
        }
        self.make("volume", body)
    }

    fn route_through(&mut self, server: &Value, destination: &str) {
        let seat = &server["private_net"][0];
        self.request(
            &format!("POST /networks/{}/actions/add_route", seat["network"]),
            json!({ "destination": destination, "gateway": seat["ip"] }),
        );
    }

    /// One of each thing that a cluster's controllers make, each with a name that ends in its own.
    fn act_as_controllers_of(&mut self, cluster: &str) {
        let worker = self.worker_of(cluster);
        let (id, network) = (&worker["labels"]["kedger/cluster-id"], network_of(&worker));
        let labels = json!({ "hcloud/node-group": "pool", "kedger/cluster-id": id });
        let scaled = self.server_on(network, &format!("pool-1f.{cluster}"), labels);
        self.service_balancer(&format!("web.{cluster}"), network, &[&worker, &scaled]);
        self.claim_volume(&format!("pvc-1.{cluster}"), Some(id), None);
        self.claim_volume(&format!("pvc-2.{cluster}"), None, Some(&worker));
        let pods = text(&worker["labels"]["kedger/pod-range"]);
        let [a, b, c, _] = pods
            .split_once('_')
            .unwrap()
            .0
            .parse::<Ipv4Addr>()
            .unwrap()
            .octets();
        self.route_through(&worker, &format!("{a}.{b}.{}.0/24", c + 9));
    }

    /// Things that a careless search would take for those of the cluster of that name.
    fn make_look_alikes(&mut self, cluster: &str) {
        let labels = json!({
            "kedger/cluster-id": "someoneelse", "kedger/cluster-name": cluster,
            "kops.k8s.io/cluster": cluster, "kops.k8s.io/instance-role": "ControlPlane",
        });
        let network = self.make("network", json!({
            "name": "theirs", "ip_range": "10.0.0.0/16",
            "subnets": [{ "type": "cloud", "ip_range": "10.0.1.0/24", "network_zone": "eu-central" }],
        }));
        let server = self.server_on(&network["id"], "nodes-fsn1-0", labels.clone());
        self.route_through(&server, "10.0.64.0/24");
        self.service_balancer(&format!("api.{cluster}.old"), &network["id"], &[&server]);
        self.claim_volume("pvc-0", Some(&json!("someoneelse")), Some(&server));
        let name = format!("nodes.{cluster}.old");
        self.make("firewall", json!({ "name": name, "labels": labels }));
        self.make(
            "placement_group",
            json!({ "name": name, "labels": labels, "type": "spread" }),
        );
        self.make(
            "volume",
            json!({ "name": name, "labels": labels, "size": 10, "location": "fsn1" }),
        );
        self.make(
            "ssh_key",
            json!({ "name": name, "labels": labels, "public_key": PUBLIC_KEY }),
        );
    }

    /// All that is in the project, in full.
    fn snapshot(&mut self) -> Vec<Value> {
        let mut all: Vec<_> = KINDS.iter().flat_map(|kind| self.all(kind)).collect();
        // It rises even in a run that fails.
        for labels in all
            .iter_mut()
            .filter_map(|one| one["labels"].as_object_mut())
        {
            labels.remove("kedger/state-serial");
        }
        all
    }
}

pub const KINDS: [&str; 8] = [
    "servers",
    "primary_ips",
    "volumes",
    "networks",
    "load_balancers",
    "firewalls",
    "placement_groups",
    "ssh_keys",
];

pub fn network_of(server: &Value) -> &Value {
    &server["private_net"][0]["network"]
}

impl Other for Project {
    fn request(&mut self, request: &str, body: Value) -> Value {
        self.ask(request, body)
    }
}
