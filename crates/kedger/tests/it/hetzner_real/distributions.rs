//! k3s and rke2 through their whole lives: the stand-ins, or the real ones if the cache has them.

use kedger_spec::Role;
use serde_json::{Value, json};

use super::Rehearsal;
use crate::day_two::anywhere::{grows_rolls_and_shrinks, rotates_its_ssh_key};
use crate::day_two::narration::Running;
use crate::local::production;
use crate::operator::Ran;
use crate::support::eventually;
use crate::workload;

const NAME: &str = "rancher.k8s.local";

/// A cluster of one of the two, with its state in a folder.
struct Cluster {
    rehearsal: Rehearsal,
    product: &'static str,
}

impl Cluster {
    fn stored(product: &'static str, flags: &str) -> Option<Self> {
        let rehearsal = Rehearsal::with_own_store("1.33.4,1.34.3")?;
        let cluster = Self { rehearsal, product };
        let create =
            format!("create cluster --cloud hetzner --zones fsn1 --distribution {product}");
        cluster.kedger(&format!("{create} {flags}")).succeeds();
        Some(cluster)
    }

    /// With an object and a Secret, which [`Cluster::is_whole`] looks for.
    fn built(product: &'static str, flags: &str) -> Option<Self> {
        let cluster = Self::stored(product, flags)?;
        cluster.update();
        (cluster.kubectl("create secret generic before --from-literal=word=hush")).succeeds();
        Some(cluster)
    }

    fn kedger(&self, command: &str) -> Ran {
        let (verb, rest) = command.split_once(' ').unwrap();
        let command = match verb {
            "ssh" => format!("ssh --name {NAME} {rest}"),
            _ => format!("{command} --name {NAME}"),
        };
        Running::start(&self.rehearsal.operator, &command).wait()
    }

    fn kubectl(&self, command: &str) -> Ran {
        self.rehearsal.operator.kubectl(command)
    }

    #[track_caller]
    fn update(&self) {
        self.kedger("update cluster --yes --admin --timeout 6m")
            .succeeds();
    }

    /// Those whose names begin so, sorted.
    fn servers(&self, start: &str) -> Vec<Value> {
        let mut servers = self.rehearsal.list("servers");
        servers.retain(|server| name(server).starts_with(start));
        servers.sort_by_key(|server| name(server).to_owned());
        servers
    }

    #[track_caller]
    fn on(&self, server: &Value, script: &str) -> String {
        let script = format!("PRODUCT={}; {script}", self.product);
        let command = shlex::try_join(["sudo", "sh", "-ec", &script]).unwrap();
        (self.kedger(&format!("ssh {} -- {command}", name(server)))).succeeds()
    }

    fn destroy(&self, server: &Value, with_volumes: bool) {
        (self.rehearsal).interfere("DELETE", &format!("servers/{}", server["id"]));
        let volumes = server["volumes"].as_array().unwrap().iter();
        for volume in volumes.filter(|_| with_volumes) {
            self.rehearsal.erase(&format!("volumes/{volume}"));
        }
    }

    /// etcd's members, one a line, as that server sees them.
    #[track_caller]
    fn members(&self, server: &Value) -> String {
        let list = "cd /var/lib/rancher/$PRODUCT/server/tls/etcd
            etcdctl --cacert server-ca.crt --cert client.crt --key client.key \
                --endpoints https://127.0.0.1:2379 member list";
        self.on(server, list)
    }

    /// It has its Secret and nothing to change, and all control planes are one etcd cluster.
    #[track_caller]
    fn is_whole(&self) {
        let word = self.kubectl("get secret before -o jsonpath={.data.word}");
        assert_eq!(word.succeeds(), "aHVzaA==");
        self.rehearsal.has_nothing_to_change(NAME);
        let servers = self.servers("control-plane");
        for server in &servers {
            let members = self.members(server);
            assert_eq!(
                members.matches(", false").count(),
                servers.len(),
                "{members}"
            );
            assert_eq!(members.lines().count(), servers.len(), "{members}");
            let config = self.on(server, "cat /etc/rancher/$PRODUCT/config.yaml");
            assert!(
                config.contains("\nserver: ") && !config.contains("cluster-init"),
                "{config}"
            );
        }
    }

    fn end(self) {
        self.rehearsal.deletes_everything(NAME);
    }
}

fn name(server: &Value) -> &str {
    server["name"].as_str().unwrap()
}

fn is_upgraded_changed_diagnosed_and_renewed_in_place(product: &'static str) {
    let Some(cluster) = Cluster::built(product, "--kubernetes-version v1.33") else {
        return;
    };
    let (operator, servers) = (&cluster.rehearsal.operator, cluster.servers(""));
    workload::deploy(operator, &workload::busybox(operator), 1);
    cluster
        .kedger("create keypair kubernetes-ca")
        .fails_saying(&["cannot rotate", product]);

    upgrades(&cluster, &servers[0]);
    let nodes = cluster.kubectl("get nodes").succeeds();
    assert_eq!(nodes.matches("v1.34.").count(), 2, "{nodes}");

    let set = |role| format!("--set spec.{product}.{role}.kubelet-arg=max-pods=77");
    cluster
        .kedger(&format!("edit cluster {} {}", set("server"), set("agent")))
        .succeeds();
    // It has no flag, and so goes into a file.
    let grace = "spec.kubelet.shutdownGracePeriod";
    (cluster.kedger(&format!("edit cluster --set {grace}=77s"))).succeeds();
    cluster.update();
    eventually("both kubelets take the setting", || {
        let room = cluster
            .kubectl("get nodes -o jsonpath={.items[*].status.capacity.pods}")
            .succeeds();
        (room == "77 77").then_some(()).ok_or(room)
    });

    let has_grace = || {
        let path = format!("/api/v1/nodes/{}/proxy/configz", name(&servers[1]));
        let config = cluster.kubectl(&format!("get --raw {path}")).succeeds();
        config.contains("1m17s")
    };
    assert!(has_grace());
    (cluster.kedger(&format!("edit cluster --unset {grace}"))).succeeds();
    cluster.update();
    assert!(!has_grace());

    a_stopped_server_is_diagnosed(&cluster, &servers[0]);
    a_bad_flag_is_named_and_taken_back(&cluster, &servers[0]);
    certificates_are_renewed(&cluster, &servers);
    workload::works(operator);
    let ids = |servers: &[Value]| Vec::from_iter(servers.iter().map(|one| one["id"].clone()));
    assert_eq!(ids(&cluster.servers("")), ids(&servers));
    cluster.is_whole();
    cluster.end();
}

fn nodes_are_fit_for_production(product: &'static str) {
    let Some(cluster) = Cluster::built(product, "--kubernetes-version v1.34") else {
        return;
    };
    let servers = cluster.servers("");
    let release = if cluster.product == "k3s" { "1" } else { "r1" };
    let version = format!("v1.34.3+{}{release}", cluster.product);
    for (server, role) in servers.iter().zip([Role::ControlPlane, Role::Node]) {
        production::kubelet_has_limits(&cluster.rehearsal.operator, name(server));
        let certificates = cluster.on(server, production::KUBERNETES_CERTIFICATES);
        assert!(production::lasting_certificates(&certificates) >= 4);
        let listed = production::listed(&version, role);
        let mut unlisted = production::listening(&cluster.on(server, production::SOCKETS));
        // rke2's control plane is pods, and so is its pod network.
        unlisted.retain(|(protocol, port, _)| {
            *port != 8472 && !listed.iter().any(|it| (&it.0, it.1) == (protocol, *port))
        });
        assert_eq!(unlisted, [].into());
    }
    let script = "grep -q '\"name\":\"before\"' /var/lib/rancher/$PRODUCT/server/logs/audit.log
        curl -s 127.0.0.1:2381/metrics | grep ^etcd_server_quota_backend_bytes";
    // An eighth of 20 GiB.
    assert!(
        cluster
            .on(&servers[0], script)
            .ends_with(" 2.68435456e+09\n")
    );
    let operator = &cluster.rehearsal.operator;
    crate::monitoring::scrapes_all_components(operator, NAME, name(&servers[1]), (1, 2));
    let tools = "etcdctl member list; kubectl get nodes";
    let printed = cluster.on(&servers[0], tools);
    assert!(printed.contains(", started, ") && printed.contains(" Ready "));
    the_token_is_not_in_user_data_and_is_rotated(&cluster, &servers);
    cluster.end();
}

fn the_token_is_not_in_user_data_and_is_rotated(cluster: &Cluster, servers: &[Value]) {
    let token = || {
        let token = cluster.on(&servers[1], "cat /etc/rancher/$PRODUCT/*token");
        token.trim().rsplit(':').next().unwrap().to_owned()
    };
    let joins_with = |token: &str| {
        let port = if cluster.product == "k3s" { 6443 } else { 9345 };
        let ask = format!(
            "curl -sk -o /dev/null -w %{{http_code}} -u node:{token} https://127.0.0.1:{port}/v1-$PRODUCT/config"
        );
        cluster.on(&servers[0], &ask) == "200"
    };
    let old = token();
    let search = format!("grep -rlF {old} /var/lib/cloud /etc/rancher");
    let holders = cluster.on(&servers[1], &search);
    assert!(
        holders.lines().all(|file| file.starts_with("/etc/rancher")),
        "{holders}"
    );
    assert!(joins_with(&old));
    cluster.kedger("rotate token").succeeds();
    cluster.update();
    assert_eq!(
        [&old, &token()].map(|token| joins_with(token)),
        [false, true]
    );
    cluster.is_whole();
}

/// rke2's old API must serve until the new version has pulled its programs, and linked to them.
fn upgrades(cluster: &Cluster, server: &Value) {
    let is_rke2 = cluster.product == "rke2";
    let watch = r#"systemd-run -q sh -c 'cd /var/lib/rancher/rke2; old=$(readlink bin) api=$(pidof kube-apiserver)
        while [ "$(readlink bin)" = "$old" ]; do sleep 0.1; done; kill -0 $api && touch /run/served'"#;
    if is_rke2 {
        cluster.on(server, &watch.replace('$', "$$"));
    }
    cluster.kedger("upgrade cluster --yes").succeeds();
    if is_rke2 {
        cluster.on(server, "test -e /run/served");
    }
}

fn a_stopped_server_is_diagnosed(cluster: &Cluster, server: &Value) {
    let unit = if cluster.product == "k3s" {
        "k3s"
    } else {
        "rke2-server"
    };
    cluster.on(server, &format!("systemctl stop {unit}"));
    let diagnosis = cluster.kedger("diagnose cluster");
    let expected = format!("{} does not run {unit}", name(server));
    assert!(diagnosis.stdout.contains(&expected), "{diagnosis:#?}");
    cluster.on(server, &format!("systemctl start {unit}"));
    cluster.kedger("validate cluster --wait 3m").succeeds();
}

fn a_bad_flag_is_named_and_taken_back(cluster: &Cluster, server: &Value) {
    let key = format!("spec.{}.server.kube-apiserver-arg", cluster.product);
    (cluster.kedger(&format!("edit cluster --set {key}=no-such=1"))).succeeds();
    (cluster.kedger("update cluster --yes --timeout 6m"))
        .fails_saying(&[name(server), "unknown flag: --no-such"]);
    let program = if cluster.product == "k3s" {
        "k3s"
    } else {
        "kube-apiserver"
    };
    let log = cluster.kedger(&format!("logs {} {program}", name(server)));
    assert!(log.succeeds().contains("unknown flag: --no-such"));
    (cluster.kedger(&format!("edit cluster --unset {key}"))).succeeds();
    cluster.update();
}

/// A server's own certificate is near its end, and the state says that of the agent's.
fn certificates_are_renewed(cluster: &Cluster, servers: &[Value]) {
    let operator = &cluster.rehearsal.operator;
    let own = "/var/lib/rancher/$PRODUCT/server/tls/client-scheduler.crt";
    let ca = "/var/lib/rancher/$PRODUCT/server/tls/client-ca";
    let shorten = format!("openssl x509 -in {own} -CA {ca}.crt -CAkey {ca}.key -days 7");
    cluster.on(
        &servers[0],
        &format!("{shorten} >/run/short; cp /run/short {own}"),
    );
    let mut record = operator.record(NAME, "cluster");
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    record["machines"][name(&servers[1])]["certificatesExpire"] = json!(soon);
    let path = operator.store().join(NAME).join("cluster.record.json");
    std::fs::write(path, record.to_string()).unwrap();
    let agents = || {
        cluster.on(
            &servers[1],
            "cat /var/lib/rancher/$PRODUCT/agent/client-kubelet.crt",
        )
    };
    let warnings = || {
        let ran = cluster.kedger("validate cluster --wait 1m");
        let count = ran.stdout.matches("will expire").count();
        assert_eq!(ran.status == Some(0), count == 0, "{ran:?}");
        count
    };
    let before = agents();
    assert_eq!(warnings(), 2);
    cluster.update();
    cluster.on(
        &servers[0],
        &format!("openssl x509 -noout -checkend {} -in {own}", 300 * 86400),
    );
    assert_ne!(agents(), before);
    assert_eq!(warnings(), 0);
}

fn its_only_server_is_replaced_and_all_is_restored(product: &'static str) {
    let Some(cluster) = Cluster::built(product, "--networking kubenet") else {
        return;
    };
    cluster
        .kedger("rolling-update cluster --yes --force --validation-timeout 4m")
        .succeeds();
    cluster.is_whole();

    cluster.kedger("create backup").succeeds();
    cluster.kubectl("create configmap after").succeeds();
    for server in cluster.servers("") {
        cluster.destroy(&server, true);
    }
    cluster
        .kedger("update cluster --yes")
        .fails_saying(&["kedger restore cluster"]);
    cluster
        .kedger("restore cluster --yes --timeout 5m")
        .succeeds();
    cluster
        .kubectl("get configmap after")
        .fails_saying(&["NotFound"]);
    cluster.is_whole();
    cluster.end();
}

fn three_servers_lose_their_founder_and_then_their_quorum(product: &'static str) {
    let Some(cluster) = Cluster::built(product, "--control-plane-count 3") else {
        return;
    };
    cluster.is_whole();
    let taints = cluster
        .kubectl("get nodes -o jsonpath={.items[*].spec.taints[*].key}")
        .succeeds();
    assert_eq!(
        taints,
        ["node-role.kubernetes.io/control-plane"; 3].join(" ")
    );

    cluster.destroy(&cluster.servers("control-plane")[0], true);
    cluster.update();
    cluster.is_whole();

    cluster.kedger("create backup").succeeds();
    for server in &cluster.servers("control-plane")[..2] {
        cluster.destroy(server, true);
    }
    cluster
        .kedger("restore cluster --yes --timeout 6m")
        .succeeds();
    cluster.is_whole();
    cluster.end();
}

/// The cloud controller deletes a Node whose server is gone, and that would remove its member.
fn three_servers_keep_their_members_unless_their_data_is_damaged(product: &'static str) {
    // No node admits the Job of a packaged chart.
    let chart = if product == "k3s" {
        "traefik"
    } else {
        "rke2-snapshot-controller"
    };
    let flags = format!(
        "--control-plane-count 3 --node-count 0 --set spec.{product}.enable={chart} \
         --set spec.{product}.server.node-taint=CriticalAddonsOnly=true:NoExecute"
    );
    let Some(cluster) = Cluster::built(product, &flags) else {
        return;
    };
    let jobs = "get pods -n kube-system --no-headers -l helmcharts.helm.cattle.io/chart";
    let jobs = cluster.kubectl(jobs).succeeds();
    let is_enabled_and_pending = |job: &str| job.contains(chart) && job.contains("Pending");
    assert!(
        !jobs.is_empty() && jobs.lines().all(is_enabled_and_pending),
        "{jobs}"
    );

    let servers = cluster.servers("control-plane");
    let members = cluster.members(&servers[2]);
    (cluster.kedger(&format!("delete instance {} --yes", name(&servers[0])))).succeeds();
    assert_eq!(cluster.members(&servers[2]), members);
    cluster.destroy(&servers[1], false);
    cluster.update();
    assert_eq!(cluster.members(&servers[2]), members);
    cluster.is_whole();

    let damage = "/usr/local/lib/kedger/service halt
        for log in /var/lib/rancher/$PRODUCT/server/db/etcd/member/wal/*.wal; do
            dd if=/dev/urandom of=$log bs=512 seek=1 count=8 conv=notrunc
        done
        . /etc/kedger/settings; systemctl start --no-block $UNIT";
    cluster.on(&cluster.servers("control-plane")[1], damage);
    eventually("the damage diagnosed", || {
        let said = cluster.kedger("diagnose cluster").stdout;
        said.contains("cannot keep").then_some(()).ok_or(said)
    });
    cluster.update();
    cluster.is_whole();
    assert_ne!(cluster.members(&servers[2]), members);
    cluster.end();
}

fn grows_and_shrinks(product: &'static str) {
    let Some(cluster) = Cluster::stored(product, "") else {
        return;
    };
    let rehearsal = &cluster.rehearsal;
    grows_rolls_and_shrinks(&rehearsal.operator, NAME, || {
        rehearsal.list("volumes").len()
    });
    rotates_its_ssh_key(&rehearsal.operator, NAME);
    cluster.end();
}

/// The local cloud's way out leads only to the simulator's mirror, which the stand-ins need.
fn runs_on_the_local_cloud(product: &'static str) {
    let Some(mut rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    // The user's own cache must not take a stand-in for the real thing.
    let cache = rehearsal.operator.path("cache").display().to_string();
    (rehearsal.operator.variables).push(("XDG_CACHE_HOME".to_owned(), cache));
    let cluster = Cluster { rehearsal, product };
    let created = cluster.kedger(&format!(
        "create cluster --cloud local --local-egress --distribution {product} \
         --kubernetes-version latest --yes --timeout 6m"
    ));
    let nodes = cluster.kubectl("get nodes");
    let plan = cluster.kedger("update cluster -o json");
    // Nothing may fail before this, or the cluster would outlast the test.
    cluster.end();
    created.succeeds();
    assert_eq!(nodes.succeeds().matches(&format!("+{product}")).count(), 2);
    assert_eq!(plan.json()["changes"], json!([]));
}

macro_rules! drills {
    ($($drill:ident),*) => {$(
        mod $drill {
            #[test]
            #[ignore = "slow: scripts/drills runs it"]
            fn k3s() {
                super::$drill("k3s");
            }

            #[test]
            #[ignore = "slow: scripts/drills runs it"]
            fn rke2() {
                super::$drill("rke2");
            }
        }
    )*};
}

drills!(
    is_upgraded_changed_diagnosed_and_renewed_in_place,
    its_only_server_is_replaced_and_all_is_restored,
    three_servers_lose_their_founder_and_then_their_quorum,
    three_servers_keep_their_members_unless_their_data_is_damaged,
    grows_and_shrinks,
    nodes_are_fit_for_production,
    runs_on_the_local_cloud
);
