"""A hand-written cluster of three servers and an agent: first the mistakes, then what works."""

import json
from concurrent.futures import ThreadPoolExecutor

from machines import DATA, K3S, NAME, VERSION, Machine, build, eventually, say, service

machines, balancer = build(["one", "two", "three", "worker"])
one, two, three, worker = machines
front = balancer.private_net[0].ip
URL = f"https://{front}:{6443 if K3S else 9345}"
SERVER = {"token": "servers", "agent-token": "agents", "tls-san": [front]}
FOUNDER = SERVER | ({"cluster-init": True} if K3S else {})
JOINER = SERVER | {"server": URL}
AGENT = {
    "server": URL,
    "token": "agents",
    "node-label": ["pool=a"],
    "node-taint": ["a=b:PreferNoSchedule"],
}


def supervisor(machine, path):
    return machine.run(f"curl -fsSk https://127.0.0.1:{6443 if K3S else 9345}/{path}")


def a_second_founder_makes_a_second_cluster():
    """On rke2 that is any server without `server`."""
    for machine in one, two:
        machine.start("server", FOUNDER)
    for machine in one, two:
        eventually(machine.is_ready)
        assert machine.voters() == [machine.name]
    assert supervisor(one, "cacerts") != supervisor(two, "cacerts")
    two.wipe()


def rke2_cannot_be_joined_without_9345():
    three.start("server", JOINER)
    three.fails_with("failed to get CA certs")
    three.start("server", JOINER | {"server": f"https://{front}:6443"})
    three.fails_with("401 Unauthorized")
    balancer.add_service(service(9345)).wait_until_finished()


def k3s_without_etcd_cannot_be_joined():
    three.start("server", SERVER)
    eventually(lambda: supervisor(three, "ping") == "pong")
    two.start("server", JOINER | {"server": f"https://{three.address}:6443"})
    two.fails_with("400 Bad Request")
    three.wipe()


def a_wrong_setting_or_token_keeps_a_machine_out():
    three.start("server", JOINER | {"cluster-domain": "other.local"})
    worker.start("agent", AGENT | {"token": f"K10{'0' * 64}::node:agents"})
    three.fails_with("critical configuration value mismatch")
    worker.fails_with("token CA hash does not match")
    three.start("server", JOINER | {"token": "agents"})
    three.fails_with("401 Unauthorized")


def the_right_configuration_gives_one_cluster():
    two.start("server", JOINER)
    three.start("server", JOINER)
    worker.start(
        "agent", AGENT | {"token": one.run(f"cat {DATA}/server/agent-token").strip()}
    )
    eventually(
        lambda: len(one.ready_nodes()) == 4 and all(it.is_ready() for it in machines)
    )
    assert one.voters() == ["one", "three", "two"]
    assert (
        one.run(
            f"curl -sk -o /dev/null -w '%{{http_code}}' https://{front}:6443/readyz"
        )
        == "401"
    )
    node = json.loads(one.kubectl("get node worker -o json"))
    assert node["metadata"]["labels"]["pool"] == "a"
    assert "a" in [taint["key"] for taint in node["spec"]["taints"]]
    assert node["spec"]["providerID"] == f"{NAME}://worker"
    if not VERSION.startswith("v1.24"):
        eventually(
            lambda: one.kubectl("get nodes -o json").count("MemberNotLearner") == 3
        )


def pods_reach_each_other_and_outlive_a_restart():
    image = one.run("cat /root/probe").strip()
    for name in "two", "worker":
        placed = json.dumps({"spec": {"nodeName": name}})
        one.kubectl(f"run {name} --image {image} --overrides '{placed}' -- sleep 9999")
    one.kubectl("wait pod --all --for condition=Ready --timeout 90s")
    address = one.kubectl("get pod two -o jsonpath={.status.podIP}")
    ping = f"exec worker -- ping -c 1 -W 2 -s 1300 {address}"
    eventually(lambda: one.kubectl(ping))
    sleeper = two.run("pgrep -x sleep")
    two.run("systemctl stop node")
    assert bool(two.run("pgrep -x kube-apiserver", check=False)) != K3S
    two.run(f"{NAME} certificate rotate")
    two.start("server", JOINER)
    eventually(two.is_ready)
    assert two.run("pgrep -x sleep") == sleeper


def a_name_is_taken_until_its_node_is_deleted():
    three.wipe()
    three.start("server", JOINER)
    worker.run("rm /etc/rancher/node/password")
    worker.start("agent", AGENT)
    three.fails_with("duplicate node name found")
    worker.fails_with("Node password rejected")
    three.wipe()
    one.kubectl("delete node three worker")
    assert one.voters() == ["one", "two"]
    eventually(lambda: "worker" in one.ready_nodes())


def a_snapshot_and_its_token_bring_the_cluster_back():
    one.kubectl("create secret generic kept --from-literal a=b")
    one.etcdctl("snapshot save /root/snapshot")
    authority = supervisor(one, "cacerts")
    for machine in one, two:
        machine.wipe()
    reset = f"{NAME} server --cluster-reset --cluster-reset-restore-path /root/snapshot"
    assert "different token" in one.run(f"{reset} --token wrong", check=False)
    one.wipe()
    one.run(reset)
    assert "successfully performed" in one.run(
        f"{NAME} server --cluster-reset", check=False
    )
    # With no more than its data, and something in each of these folders.
    one.run(
        f"cd {DATA}/server; rm -r tls cred; mkdir -p tls/etcd cred; touch tls/etcd/a cred/a"
    )
    one.start("server", JOINER)
    eventually(one.is_ready)
    assert supervisor(one, "cacerts") == authority and one.voters() == ["one"]
    assert one.kubectl("get secret kept -o jsonpath={.data.a}") == "Yg=="


try:
    list(ThreadPoolExecutor().map(Machine.install, machines))
    for step in (
        a_second_founder_makes_a_second_cluster,
        k3s_without_etcd_cannot_be_joined
        if K3S
        else rke2_cannot_be_joined_without_9345,
        a_wrong_setting_or_token_keeps_a_machine_out,
        the_right_configuration_gives_one_cluster,
        pods_reach_each_other_and_outlive_a_restart,
        a_name_is_taken_until_its_node_is_deleted,
        a_snapshot_and_its_token_bring_the_cluster_back,
    ):
        say(step.__name__)
        step()
except Exception:
    for machine in machines:
        journal = machine.run(
            "journalctl -u node -o cat -n 2000 | grep -v '^[IW][0-9]' | tail -n 25 | cut -c -300",
            check=False,
        )
        say(f"{machine.name}:\n{journal}")
    raise
