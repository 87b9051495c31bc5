//! Autoscaled pools. `kedger-sim autoscale` makes each server from what kedger put in the cluster.

use serde_json::{Value, json};

use super::Rehearsal;
use crate::day_two::narration::{Running, say};
use crate::local::production;
use crate::operator::Ran;
use crate::support::eventually;
use crate::{diagnosis, workload};

const NAME: &str = "pools.k8s.local";
const GROUP: &str = "nodes-fsn1";

/// A stored cluster whose workers are in one group.
pub(super) struct Pools<'a> {
    rehearsal: &'a Rehearsal,
    name: &'a str,
}

impl<'a> Pools<'a> {
    pub fn of(rehearsal: &'a Rehearsal, name: &'a str) -> Self {
        Self { rehearsal, name }
    }

    fn kedger(&self, command: &str) -> Ran {
        let command = format!("{command} --name {}", self.name);
        Running::start(&self.rehearsal.operator, &command).wait()
    }

    fn kubectl(&self, command: &str) -> Ran {
        self.rehearsal.operator.kubectl(command)
    }

    #[track_caller]
    fn update(&self) {
        let update = "update cluster --yes --admin --timeout 8m";
        self.kedger(update).succeeds();
    }

    #[track_caller]
    fn edit_group(&self, fields: &str) {
        (self.kedger(&format!("edit instancegroup {GROUP} {fields}"))).succeeds();
    }

    #[track_caller]
    fn on(&self, machine: &str, script: &str) -> String {
        let command = shlex::try_join(["sudo", "sh", "-ec", script]).unwrap();
        let ssh = format!("ssh --name {} {machine} -- {command}", self.name);
        self.rehearsal.operator.kedger(&ssh).succeeds()
    }

    pub fn enable(&self) {
        let enable = "edit cluster --set spec.clusterAutoscaler.enabled=true";
        self.kedger(enable).succeeds();
        self.edit_group("--set spec.maxSize=4");
    }

    /// Adds a server, and gives its name once it is a ready node.
    pub fn grow(&self) -> String {
        say("$ kedger-sim autoscale");
        let name = self.rehearsal.sh(&format!("kedger-sim autoscale {GROUP}"));
        let name = name.succeeds().trim().to_owned();
        eventually("the autoscaled node ready", || {
            let wait = format!("wait node/{name} --for condition=Ready --timeout 10s");
            self.kubectl(&wait).result()
        });
        say(format!("{name} is ready"));
        name
    }

    #[track_caller]
    fn is_gone(&self, machine: &str) {
        let servers = self.rehearsal.list("servers");
        assert!(servers.iter().all(|server| server["name"] != machine));
        (self.kubectl(&format!("get node {machine}"))).fails_saying(&["NotFound"]);
    }

    fn instance(&self, machine: &str) -> String {
        let table = self.kedger("get instances").succeeds();
        let row = table.lines().find(|row| row.contains(machine));
        row.unwrap_or_else(|| panic!("{table}")).to_owned()
    }

    /// A name would stop working when somebody renames the resource.
    fn gives_controllers_ids(&self) {
        let id = |kind: &str| self.rehearsal.list(kind)[0]["id"].to_string();
        let network =
            "-n kube-system get secret hcloud -o 'go-template={{base64decode .data.network}}'";
        assert_eq!(self.kubectl(network).succeeds(), id("networks"));
        let values = "-n kube-system get deployments -o 'jsonpath={..env[*].value}'";
        let values = self.kubectl(values).succeeds();
        let firewalls = self.rehearsal.list("firewalls").into_iter();
        let firewalls = firewalls.filter(|one| one["name"] == format!("nodes.{}", self.name));
        let firewalls = firewalls.map(|one| one["id"].to_string());
        for id in firewalls.chain([id("networks"), id("ssh_keys")]) {
            assert!(values.split(' ').any(|value| value == id), "{id}: {values}");
        }
    }

    /// The autoscaler can match its node, its pods serve logs and exec, and kedger lets it be.
    pub fn has_as_its_own(&self, machine: &str) {
        self.gives_controllers_ids();
        let node = self.kubectl(&format!("get node {machine} -o json")).json();
        let id = &self.rehearsal.server(machine)["id"];
        assert_eq!(node["spec"]["providerID"], format!("hcloud://{id}"));
        let ranges = self.kubectl("get nodes -o jsonpath={.items[*].spec.podCIDR}");
        let (ranges, own) = (ranges.succeeds(), node["spec"]["podCIDR"].as_str().unwrap());
        assert_eq!(ranges.matches(own).count(), 1, "{ranges}");

        let certificates = self.on(machine, production::KUBERNETES_CERTIFICATES);
        assert!(production::lasting_certificates(&certificates) >= 2);

        let image = workload::busybox(&self.rehearsal.operator);
        let place = json!({ "spec": { "nodeName": machine, "terminationGracePeriodSeconds": 0 } });
        let script = "echo hello; exec sleep 600";
        let run = format!("run visitor --image {image} --overrides '{place}' --command");
        (self.kubectl(&format!("{run} -- sh -c '{script}'"))).succeeds();
        let logs = eventually("its logs", || {
            let logs = self.kubectl("logs visitor").result()?;
            (!logs.is_empty())
                .then_some(logs)
                .ok_or_else(|| self.kubectl("get pods"))
        });
        assert_eq!(logs, "hello\n");
        eventually("a name resolved across nodes", || {
            let ask = "exec visitor -- nslookup kubernetes.default.svc.cluster.local";
            self.kubectl(ask).result()
        });
        self.kubectl("delete pod visitor --wait=false").succeeds();
        self.rehearsal.has_nothing_to_change(self.name);
        let row = self.instance(machine);
        assert!(
            row.contains("UpToDate") && row.contains(&format!(" {GROUP}")),
            "{row}"
        );
    }

    /// With upstream Kubernetes, what a pool's user data holds is good for the pool's names alone.
    pub fn confines(&self, machine: &str) {
        let pool = machine.rsplit_once('-').unwrap().0;
        let operator = &self.rehearsal.operator;
        for file in ["pool-client.pem", "pool-authority.pem"] {
            operator.write(
                file,
                self.on(machine, &format!("cat /var/lib/kubelet/pki/{file}")),
            );
        }
        let config = self.kubectl("config view --minify -o json").json();
        let api = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
        let with = |credential: &str, command: &str| {
            let login = format!("--client-certificate {credential} --client-key {credential}");
            let server = format!("--kubeconfig /dev/null -s {api} --insecure-skip-tls-verify");
            self.kubectl(&format!("{server} {login} {command}"))
        };
        // Like Go, it must write names as printable strings, and of more than 64 characters.
        let limits = "openssl_conf = a\n[a]\nstbl_section = b\n[b]\nCN = min:1,max:99";
        operator.write(
            "req.cnf",
            format!("{limits}\n[req]\nstring_mask = nombstr\n"),
        );
        let new =
            "OPENSSL_CONF=req.cnf openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let asks_for = |node: &str| {
            let request = format!("{new} -subj /O=system:nodes/CN=system:node:{node}");
            let request = self
                .rehearsal
                .sh(&format!("{request} -keyout key | base64 -w0"));
            let object = json!({
                "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest",
                "metadata": { "name": "asking" },
                "spec": {
                    "request": request.succeeds(), "usages": ["digital signature", "client auth"],
                    "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
                },
            });
            operator.write("request.json", object.to_string());
            with(
                "pool-client.pem",
                "create --validate=false --dry-run=server -f request.json",
            )
        };
        eventually("one of its own names let through", || {
            asks_for(&format!("{pool}-0123456789abcdef")).result()
        });
        let control_plane = self.rehearsal.server("control-plane")["name"].clone();
        let look_alike = format!("x{}-0123456789abcdef", &pool[1..]);
        for other in [control_plane.as_str().unwrap(), &look_alike] {
            asks_for(other).fails_saying(&["only a kubelet named"]);
        }
        with("pool-client.pem", "get nodes").fails_saying(&["Forbidden"]);
        let client = format!(
            "{new} -x509 -CA pool-authority.pem -subj /O=system:masters/CN=a \
             -addext extendedKeyUsage=clientAuth -keyout key -out certificate
             openssl x509 -in pool-authority.pem | cat certificate - key >client.pem"
        );
        self.rehearsal.sh(&client).succeeds();
        with("client.pem", "get --raw /api/v1/nodes").fails_saying(&["logged in"]);
    }

    fn diagnoses(&self, machine: &str, unit: &str) {
        let operator = &self.rehearsal.operator;
        let table = self.kedger("validate cluster --wait 2m").succeeds();
        assert!(table.contains(machine), "{table}");
        diagnosis::finds_nothing(operator, self.name);
        diagnosis::ssh_and_logs_work(operator, self.name, machine);
        self.on(machine, &format!("systemctl stop {unit}"));
        let found = self.kedger("diagnose cluster");
        let expected = format!("{machine} does not run {unit}");
        assert!(found.stdout.contains(&expected), "{found:#?}");
        self.on(machine, &format!("systemctl start {unit}"));
    }

    /// The machine is made to look like one from before there were node defaults.
    fn gives_node_defaults_in_place(&self, machine: &str) {
        let file = "/usr/local/lib/kedger/limits";
        let boot = self.on(
            machine,
            &format!("rm {file}; cat /proc/sys/kernel/random/boot_id"),
        );
        (self.kubectl(&format!("label node {machine} kedger/node-defaults-"))).succeeds();
        let plan = self.kedger("update cluster -o json").json();
        let changes = plan["changes"].as_array().unwrap().iter();
        let changes = changes.map(|one| json!([one["action"], one["name"]]));
        assert_eq!(Vec::from_iter(changes), [json!(["update", machine])]);
        self.update();
        let after = format!("test -s {file}; cat /proc/sys/kernel/random/boot_id");
        assert_eq!(self.on(machine, &after), boot);
    }

    /// A change of its group waits for a roll, which spares the machine that has the change.
    fn rolls(&self, machine: &str) -> String {
        self.edit_group("--set spec.nodeLabels=tier=web");
        self.update();
        assert!(self.instance(machine).contains("NeedsUpdate"));
        let successor = self.grow();
        self.kedger("rolling-update cluster --yes").succeeds();
        self.is_gone(machine);
        let labelled = self.kubectl("get nodes -l tier=web -o name").succeeds();
        assert!(labelled.contains(&successor), "{labelled}");
        successor
    }

    fn upgrades(&self, machine: &str, version: &str) -> String {
        let upgrade = format!("upgrade cluster --yes --kubernetes-version {version}");
        self.kedger(&upgrade).succeeds();
        self.is_gone(machine);
        let successor = self.grow();
        let row = self.kubectl(&format!("get node {successor}")).succeeds();
        assert!(row.contains("v1.34."), "{row}");
        successor
    }

    /// An update does not wait for a machine that is off, and `delete instance` removes it.
    fn loses(&self, machine: &str) {
        self.power_off(&self.rehearsal.server(machine));
        let invalid = self.kedger("validate cluster");
        assert!(
            invalid.status != Some(0) && invalid.stdout.contains("is not running"),
            "{invalid:#?}"
        );
        let found = self.kedger("diagnose cluster").stdout;
        assert!(
            found.contains(&format!("delete instance {machine}")),
            "{found}"
        );
        self.update();
        (self.kedger(&format!("delete instance {machine} --yes"))).succeeds();
        self.is_gone(machine);
    }

    /// The autoscaler removes only the server.
    fn shrinks(&self, machine: &str) {
        let id = &self.rehearsal.server(machine)["id"];
        self.rehearsal.interfere("DELETE", &format!("servers/{id}"));
        self.update();
        self.is_gone(machine);
    }

    fn ends_its_pool(&self, machine: &str) {
        self.edit_group("--set spec.autoscale=false");
        let plan = self.kedger("update cluster").succeeds();
        assert!(plan.contains("its pool is no longer wanted"), "{plan}");
        self.update();
        self.is_gone(machine);
        let left = "get deployments,secrets,clusterrolebindings -n kube-system -o name";
        let left = self.kubectl(left).succeeds();
        assert!(
            !left.contains("/cluster-autoscaler") && !left.contains("kedger:pool"),
            "{left}"
        );
        self.rehearsal.has_nothing_to_change(self.name);
    }

    fn power_off(&self, server: &Value) {
        let path = format!("servers/{}/actions/poweroff", server["id"]);
        self.rehearsal.interfere("POST", &path);
    }
}

fn stored<'a>(rehearsal: &'a Rehearsal, flags: &str) -> Pools<'a> {
    let pools = Pools::of(rehearsal, NAME);
    let create = format!("create cluster --cloud hetzner --zones fsn1 {flags}");
    pools.kedger(&create).succeeds();
    pools
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn an_upstream_cluster_gains_a_pool_and_looks_after_its_servers() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.33.4,1.34.3") else {
        return;
    };
    let pools = stored(
        &rehearsal,
        "--kubernetes-version 1.33.4 --networking flannel",
    );
    pools.update();
    // The new worker comes before any control plane hands out pod ranges.
    pools.enable();
    pools.edit_group("--set spec.minSize=2");
    pools.update();
    let machine = pools.grow();
    pools.gives_node_defaults_in_place(&machine);
    pools.has_as_its_own(&machine);
    pools.confines(&machine);
    pools.diagnoses(&machine, "kubelet");
    let machine = pools.rolls(&machine);
    let machine = pools.upgrades(&machine, "1.34.3");
    pools.loses(&machine);
    pools.shrinks(&pools.grow());
    pools.ends_its_pool(&pools.grow());
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn k3s_has_a_private_pool_that_is_restored_rolled_and_upgraded() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.33.4,1.34.3") else {
        return;
    };
    let flags = "--distribution k3s --kubernetes-version v1.33 --topology private";
    let pools = stored(&rehearsal, flags);
    pools.enable();
    pools.update();
    let backup = pools.kedger("create backup -o json").json();
    let machine = pools.grow();
    assert_eq!(
        rehearsal.server(&machine)["public_net"]["ipv4"],
        Value::Null
    );
    pools.gives_node_defaults_in_place(&machine);
    pools.has_as_its_own(&machine);
    pools.diagnoses(&machine, "k3s-agent");
    pools
        .kedger(&format!(
            "restore cluster --yes --timeout 6m --backup {}",
            backup["id"]
        ))
        .succeeds();
    let table = pools.kedger("validate cluster --wait 3m").succeeds();
    assert!(table.contains(&machine), "{table}");
    pools.upgrades(&pools.rolls(&machine), "v1.34.3+k3s1");
    rehearsal.deletes_everything(NAME);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn rke2_gains_a_pool_and_is_deleted_with_its_control_plane_off() {
    let Some(rehearsal) = Rehearsal::with_own_store("1.34.3") else {
        return;
    };
    let pools = stored(&rehearsal, "--kubernetes-version v1.24.8+rke2r1");
    pools.update();
    pools.enable();
    pools.update();
    pools.has_as_its_own(&pools.grow());
    pools.power_off(&rehearsal.server("control-plane"));
    rehearsal.deletes_everything(NAME);
}
