//! One highly available cluster, through everything that can happen to it.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::production;
use super::site::Site;
use crate::operator::{Operator, Ran};
use crate::support::{eventually, machines};
use crate::{diagnosis, workload};

const NAME: &str = "demo.k8s.local";
const OWN_KUBECONFIG: &str = "apiVersion: v1\nkind: Config\nclusters:\n- name: mine\n  cluster: {server: 'https://mine.invalid'}\n";
const ETCDCTL: &str = "cd /etc/kubernetes/pki; etcdctl --cacert etcd-ca.crt --cert etcd-client.pem --key etcd-client.pem";

struct Demo {
    operator: Operator,
    site: Site,
}

#[test]
fn three_control_planes_and_two_workers_from_nothing_and_back() {
    let Some(_turn) = machines() else { return };
    let demo = Demo::create();
    demo.five_nodes_are_ready_in_their_roles();
    demo.is_valid_and_has_nothing_to_change();
    workload::deploy(&demo.operator, &workload::busybox(&demo.operator), 2);
    workload::works(&demo.operator);
    demo.user_data_holds_no_lasting_secret();
    demo.each_etcd_cluster_is_on_its_volume_and_secrets_are_encrypted();
    let plane = &demo.control_planes()[0];
    production::nodes_are_fit(&demo.operator, &demo.site, plane, demo.worker());
    demo.strangers_and_nodes_get_only_what_they_must();
    demo.the_administrator_lasts_eighteen_hours();
    demo.drift_inside_the_cluster_is_planned_and_repaired();
    demo.diagnosis_names_a_stopped_unit_and_a_dump_keeps_the_states_secrets();
    demo.an_api_server_that_the_service_leaves_out_is_asked_itself();
    demo.delete_leaves_nothing();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn three_control_planes_and_two_workers_through_lost_packets_power_cuts_and_reboots() {
    let Some(_turn) = machines() else { return };
    let demo = Demo::create();
    workload::deploy(&demo.operator, &workload::busybox(&demo.operator), 2);
    workload::works(&demo.operator);
    demo.each_etcd_cluster_is_on_its_volume_and_secrets_are_encrypted();
    demo.validation_sees_lost_packets_and_dead_dns();
    demo.writes_go_on_while_the_etcd_leader_is_powered_off();
    demo.every_role_rejoins_after_a_reboot_with_its_first_certificate_expired();
    demo.update_brings_it_back_after_the_hosts_reboot();
    demo.delete_leaves_nothing();
}

impl Demo {
    fn create() -> Self {
        let operator = Operator::new();
        operator.write(".kube/config", OWN_KUBECONFIG);
        // The shortest join window, so that the first certificates expire within the test.
        let flags = "--cloud local --control-plane-count 3 --node-count 2 --set spec.joinWindow=1m --yes -v 10";
        let created = operator.kedger(&format!("create cluster {NAME} {flags} --timeout 8m"));
        assert!(!created.stderr.contains("PRIVATE KEY"));
        assert_eq!(
            created.succeeds(),
            format!("Your cluster {NAME} is ready\n")
        );
        Self {
            site: Site::of(&operator, NAME),
            operator,
        }
    }

    fn kedger(&self, command: &str) -> Ran {
        self.operator.kedger(&format!("{command} --name {NAME}"))
    }

    fn control_planes(&self) -> &[String] {
        &self.site.machines[..3]
    }

    fn worker(&self) -> &str {
        &self.site.machines[3]
    }

    fn planned(&self) -> Vec<String> {
        let plan = self.kedger("update cluster -o json").json();
        let line = |change: &Value| {
            ["action", "kind", "name"]
                .map(|key| change[key].as_str().unwrap())
                .join(" ")
        };
        plan["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    fn five_nodes_are_ready_in_their_roles(&self) {
        let table = self.operator.kubectl("get nodes --no-headers").succeeds();
        let rows: Vec<Vec<_>> = table
            .lines()
            .map(|line| line.split_whitespace().take(3).collect())
            .collect();
        let roles = [
            "control-plane",
            "control-plane",
            "control-plane",
            "node",
            "node",
        ];
        let expected: Vec<_> = self
            .site
            .machines
            .iter()
            .zip(roles)
            .map(|(name, role)| vec![name, "Ready", role])
            .collect();
        assert_eq!(rows, expected);
        let node = self
            .operator
            .kubectl(&format!("get node {} -o json", self.control_planes()[0]))
            .json();
        assert_eq!(
            node["spec"]["taints"],
            json!([{ "key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule" }])
        );
    }

    fn is_valid_and_has_nothing_to_change(&self) {
        assert!(
            self.kedger("validate cluster")
                .succeeds()
                .ends_with(&format!("Your cluster {NAME} is ready\n"))
        );
        assert_eq!(self.planned(), [""; 0]);
        diagnosis::finds_nothing(&self.operator, NAME);
    }

    fn user_data_holds_no_lasting_secret(&self) {
        let keys = self.operator.record(NAME, "keys");
        let stored = keys.to_string();
        // The first line of a key is mostly the same for all, and the second is all its own.
        let secrets: Vec<_> = stored
            .split("PRIVATE KEY-----\\n")
            .skip(1)
            .step_by(2)
            .filter_map(|key| key.split("\\n").nth(1))
            .collect();
        assert!(
            secrets.len() == 5,
            "three CAs, the service accounts' key and the SSH key"
        );
        for machine in &self.site.machines {
            let user_data = self.site.readable_user_data(machine);
            let mut lines = user_data
                .lines()
                .skip_while(|line| *line != "#cloud-config");
            let config: Value = serde_json::from_str(lines.nth(1).unwrap()).unwrap();
            assert!(
                config["write_files"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|file| file.get("encoding").is_none()),
                "all of it is searched"
            );
            assert!(
                !secrets.iter().any(|secret| user_data.contains(secret)),
                "{machine}"
            );
            assert!(!user_data.contains(keys["secretsKey"].as_str().unwrap()));
            let own_keys = if machine.starts_with("nodes") { 2 } else { 1 };
            assert_eq!(
                user_data.matches("-----BEGIN").count()
                    - user_data.matches("-----BEGIN CERTIFICATE").count(),
                own_keys
            );
            let first_host_key = config["ssh_keys"]["ed25519_public"]
                .as_str()
                .unwrap()
                .split(' ')
                .nth(1)
                .unwrap();
            let shown = self
                .site
                .run(machine, "ssh-keyscan -t ed25519 127.0.0.1")
                .succeeds();
            assert!(
                shown.contains("ssh-ed25519") && !shown.contains(first_host_key),
                "{machine} keeps its first host key"
            );
        }
    }

    fn each_etcd_cluster_is_on_its_volume_and_secrets_are_encrypted(&self) {
        self.operator
            .kubectl("create secret generic word --from-literal=word=swordfish")
            .succeeds();
        let machine = &self.control_planes()[0];
        let get = |port, arguments| {
            self.site
                .run(
                    machine,
                    &format!("{ETCDCTL} --endpoints 127.0.0.1:{port} get {arguments}"),
                )
                .succeeds()
        };
        let stored = get(4001, "/registry/secrets/default/word");
        assert!(stored.contains("k8s:enc:secretbox") && !stored.contains("swordfish"));
        assert_eq!(get(4001, "--prefix --keys-only /registry/events/"), "");
        assert_ne!(get(4002, "--prefix --keys-only /registry/events/"), "");
        let devices = self.site.run(machine, "for name in main events; do findmnt -no SOURCE -T /mnt/etcd-$name/data/member; done").succeeds();
        let devices: std::collections::BTreeSet<_> = devices
            .lines()
            .filter(|device| device.starts_with("/dev/"))
            .collect();
        assert_eq!(devices.len(), 2, "{devices:?}");
    }

    fn strangers_and_nodes_get_only_what_they_must(&self) {
        let machine = &self.control_planes()[0];
        let status = |options: &str| {
            self.site
                .run(
                    machine,
                    &format!("curl -sk -o /dev/null -w '%{{http_code}}' {options} || true"),
                )
                .succeeds()
        };
        assert_eq!(status("https://127.0.0.1/readyz"), "200");
        for url in [
            "https://127.0.0.1/version",
            "https://127.0.0.1/api",
            "https://127.0.0.1:10250/pods",
        ] {
            assert_eq!(status(url), "401", "{url}");
        }
        let as_node = "--cert /var/lib/kubelet/pki/kubelet-client-current.pem";
        assert_eq!(
            status(&format!(
                "{as_node} https://127.0.0.1/api/v1/nodes/{machine}"
            )),
            "200"
        );
        assert_eq!(
            status(&format!(
                "{as_node} https://127.0.0.1/api/v1/namespaces/default/secrets/word"
            )),
            "403"
        );
        assert_eq!(
            status(&format!(
                "{as_node} -X DELETE https://127.0.0.1/api/v1/nodes/{}",
                self.worker()
            )),
            "403"
        );
        assert_eq!(
            status(&format!("{as_node} https://127.0.0.1:4001/version")),
            "000",
            "etcd has a CA of its own"
        );
        assert_eq!(
            status("--cert /etc/kubernetes/pki/etcd-client.pem https://127.0.0.1:4001/version"),
            "200"
        );

        let published = self
            .operator
            .kubectl("-n kube-system get configmap extension-apiserver-authentication -o json")
            .json();
        assert_eq!(
            published["data"]["requestheader-allowed-names"],
            r#"["aggregator"]"#
        );
        assert_ne!(
            published["data"]["requestheader-client-ca-file"],
            published["data"]["client-ca-file"]
        );
        self.site
            .run(
                self.worker(),
                "iptables -t raw -C PREROUTING -d 169.254.169.254 -j DROP",
            )
            .succeeds();
        assert_ne!(
            self.site
                .run(self.worker(), "test -e /etc/kubernetes/pki/ca.pem")
                .status,
            Some(0)
        );
    }

    fn the_administrator_lasts_eighteen_hours(&self) {
        let encoded = self
            .operator
            .kubectl(
                "config view --raw --minify -o jsonpath={.users[0].user.client-certificate-data}",
            )
            .succeeds();
        let certificate = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        let outlasts = |hours: u32| {
            self.site
                .run(
                    self.worker(),
                    &format!(
                        "echo '{certificate}' | openssl x509 -noout -checkend {}",
                        hours * 3600
                    ),
                )
                .status
        };
        assert_eq!((outlasts(17), outlasts(18)), (Some(0), Some(1)));
    }

    fn drift_inside_the_cluster_is_planned_and_repaired(&self) {
        let worker = self.worker();
        self.operator
            .kubectl(&format!(
                "label node {worker} node-role.kubernetes.io/node- mine=yes"
            ))
            .succeeds();
        self.operator
            .kubectl("-n kube-system delete poddisruptionbudget coredns")
            .succeeds();
        assert_eq!(
            self.planned(),
            [
                "update add-on coredns".to_owned(),
                format!("update node {worker}")
            ]
        );
        self.kedger("update cluster --yes").succeeds();
        assert_eq!(self.planned(), [""; 0]);
        assert!(
            self.operator
                .kubectl("get nodes -l mine=yes,node-role.kubernetes.io/node")
                .succeeds()
                .contains(worker)
        );
    }

    fn validation_sees_lost_packets_and_dead_dns(&self) {
        for (rule, kind, cause) in [
            ("-m length --length 1400:65535", "Network", "mtu-too-small"),
            ("-p udp --dport 53", "DNS", "dns-no-answer"),
        ] {
            let iptables = |verb| {
                self.site
                    .run(
                        self.worker(),
                        &format!(
                            "iptables -t raw {verb} PREROUTING -s 100.96.0.0/11 {rule} -j DROP"
                        ),
                    )
                    .succeeds()
            };
            iptables("-A");
            let ran = self.kedger("validate cluster -o json");
            let report: Value = serde_json::from_str(&ran.stdout).unwrap();
            let names_it =
                |failure: &Value| failure["type"] == kind && failure["name"] == self.worker();
            assert!(
                ran.status == Some(1)
                    && report["failures"].as_array().unwrap().iter().any(names_it),
                "{report}"
            );
            assert!(ran.stderr.contains(cause), "{}", ran.stderr);
            iptables("-D");
        }
    }

    fn diagnosis_names_a_stopped_unit_and_a_dump_keeps_the_states_secrets(&self) {
        let stopped = &self.control_planes()[1..];
        let scheduler = |verb| {
            for machine in stopped {
                self.site
                    .run(machine, &format!("systemctl {verb} kube-scheduler"))
                    .succeeds();
            }
        };
        scheduler("stop");
        let finding = diagnosis::finds(&self.operator, NAME, &["unit-stopped"]);
        assert_eq!(
            (&finding["link"], &finding["machines"]),
            (&json!("units"), &json!(stopped))
        );
        let secrets = diagnosis::stored_secrets(&self.operator.record(NAME, "keys"));
        diagnosis::a_dump_has_logs_and_no_secret(&self.operator, NAME, &stopped[0], secrets);
        scheduler("start");
        let console = self
            .kedger(&format!("logs {} --console", self.worker()))
            .succeeds();
        assert!(
            console.contains("| updates | 8 of 8 | complete"),
            "{console}"
        );
    }

    fn an_api_server_that_the_service_leaves_out_is_asked_itself(&self) {
        let one_less = r#"--type json -p '[{"op": "remove", "path": "/endpoints/0"}]'"#;
        let patch = format!("patch endpointslice kubernetes {one_less}");
        self.operator.kubectl(&patch).succeeds();
        self.kedger("validate cluster").succeeds();

        let stopped = &self.control_planes()[2];
        let stop = "systemctl stop kube-apiserver";
        self.site.run(stopped, stop).succeeds();
        eventually("it is missed", || {
            let said = self.kedger("validate cluster").stdout;
            let is_named = said.contains(&format!("{stopped} does not serve the API"));
            is_named.then_some(()).ok_or(said)
        });
    }

    fn writes_go_on_while_the_etcd_leader_is_powered_off(&self) {
        let leads = |machine: &&String| {
            self.site
                .run(machine, "curl -s http://127.0.0.1:8081/metrics")
                .stdout
                .contains("etcd_server_is_leader 1")
        };
        let leader = eventually("a leader", || {
            self.control_planes().iter().find(leads).ok_or("none")
        });
        let write = |name: String| {
            self.operator.kubectl(&format!(
                "label namespace default {name}=written --overwrite --request-timeout 3s"
            ))
        };
        self.site.cut_power(leader);
        eventually("a write after the election", || {
            write("first".to_owned()).result()
        });
        // By now the balancer has missed the machine too, and no write may fail.
        self.kedger("validate cluster")
            .fails_saying(&[leader, "powered off", "machine-off"]);
        eventually("the balancer drop it", || {
            (0..4).try_for_each(|_| write("first".to_owned()).result().map(drop))
        });
        (0..20).for_each(|index| drop(write(format!("write-{index}")).succeeds()));

        assert!(self.planned().contains(&format!("update machine {leader}")));
        self.kedger("update cluster --yes --timeout 8m").succeeds();
        let stored = self.site.run(leader, &format!("{ETCDCTL} --endpoints 127.0.0.1:4001 get --consistency s /registry/namespaces/default")).succeeds();
        assert!(
            (0..20).all(|index| stored.contains(&format!("write-{index}"))),
            "the member has caught up"
        );
    }

    fn every_role_rejoins_after_a_reboot_with_its_first_certificate_expired(&self) {
        for machine in [self.worker(), &self.control_planes()[1]] {
            let expired = "! openssl x509 -noout -checkend 0 -in /var/lib/kubelet/pki/kubelet-client-join.pem";
            eventually("the first certificate expire", || {
                self.site.run(machine, expired).result()
            });
            let expected = format!("{} True", self.site.reboot(machine));
            let status =
                r#"'{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}'"#;
            eventually("it rejoin", || {
                let said = self
                    .operator
                    .kubectl(&format!("get node {machine} -o jsonpath={status}"))
                    .stdout;
                if said == expected { Ok(()) } else { Err(said) }
            });
        }
        self.kedger("validate cluster --wait 4m").succeeds();
        workload::works(&self.operator);
    }

    fn update_brings_it_back_after_the_hosts_reboot(&self) {
        self.site.halt();
        assert_eq!(self.site.traces(), ["folder"]);
        self.kedger("update cluster --yes --timeout 8m").succeeds();
        assert_eq!(
            self.operator
                .kubectl("get secret word -o jsonpath={.data.word}")
                .succeeds(),
            BASE64_STANDARD.encode("swordfish")
        );
        workload::works(&self.operator);
        assert_eq!(self.planned(), [""; 0]);
    }

    fn delete_leaves_nothing(&self) {
        assert_eq!(
            self.site.traces(),
            [
                "process",
                "mount",
                "namespace",
                "loop device",
                "cgroup",
                "folder"
            ]
        );
        let preview = self.kedger("delete cluster").succeeds();
        assert!(
            self.site
                .machines
                .iter()
                .all(|machine| preview.contains(machine)),
            "{preview}"
        );
        self.kedger("delete cluster --yes --delete-backups")
            .succeeds();
        assert_eq!(self.site.traces(), [""; 0]);
        assert!(!self.operator.store().join(NAME).exists());
        let kubeconfig = fs::read_to_string(self.operator.path(".kube/config")).unwrap();
        assert!(
            !kubeconfig.contains(NAME) && kubeconfig.contains("https://mine.invalid"),
            "{kubeconfig}"
        );
    }
}
