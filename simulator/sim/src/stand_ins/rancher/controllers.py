"""What servers do about Nodes and etcd's members. Each step can be taken by several at once."""

import contextlib
import time
from typing import Any

from . import kube, processes, static_pods
from .config import Config
from .datastore import Member
from .etcd import Client
from .kube import Api, Nodes
from .product import K3S, MINOR, NAME, Refusal, log
from .supervisor import SECRETS, password_secret

ROLE = "node-role.kubernetes.io/"
MEMBER_NAME, MEMBER_ADDRESS, REMOVE, REMOVED = (
    f"etcd.{NAME}.cattle.io/{key}"
    for key in ("node-name", "node-address", "remove", "removed-node-name")
)
FINALIZERS = ["wrangler.cattle.io/node", "wrangler.cattle.io/managed-etcd-controller"]
LONGEST_STALL = 300


class Learners:
    """Only the leader promotes. The real ones look every 15 seconds."""

    def __init__(self, store: Client) -> None:
        self.store = store
        self.first_seen: dict[str, float] = {}
        self.members: list[Any] = []
        processes.repeat("Failed to manage learners", self.manage, 0.5)

    def manage(self) -> None:
        self.members, status = [], self.store.status()
        if status["header"]["member_id"] != status.get("leader"):
            return
        self.members = self.store.members()
        for learner in (it["ID"] for it in self.members if it.get("isLearner")):
            since = self.first_seen.setdefault(learner, time.monotonic())
            stalled = time.monotonic() - since > LONGEST_STALL
            with contextlib.suppress(Refusal):
                self.store.call(
                    f"cluster/member/{'remove' if stalled else 'promote'}", ID=learner
                )
                log(f"{'Removed' if stalled else 'Promoted'} learner {learner}")


class Controllers:
    def __init__(
        self, config: Config, api: Api, member: Member | None, learners: Learners | None
    ) -> None:
        self.api, self.member, self.learners = api, member, learners
        self.name = config.name()
        self.is_cloud = not config.critical()["disable-cloud-controller"]
        self.finalizers = FINALIZERS if member else FINALIZERS[:1]
        self.nodes = Nodes(api)
        processes.repeat("Failed to sync nodes", self.sync, 0.3)
        if not K3S:
            processes.background(self.leave_with_node)

    def sync(self) -> None:
        failure = None
        for node in self.nodes.by_name.values():
            try:
                self.sync_node(node)
            except Refusal as error:
                failure = error
        if failure:
            raise failure

    def sync_node(self, node: Any) -> None:
        metadata = node["metadata"]
        if "deletionTimestamp" in metadata:
            self.finalize(node)
            return
        if not set(self.finalizers) <= set(metadata.get("finalizers", [])):
            self.patch(node, {"finalizers": self.finalizers})
        if metadata["name"] == self.name:
            self.describe(node)
        if self.is_cloud and kube.is_uninitialized(node):
            self.initialize(node)
        if self.learners and ROLE + "etcd" in metadata.get("labels", {}):
            self.remove_if_asked(node)
            self.report_vote(node, self.learners.members)

    def patch(self, node: Any, metadata: Any) -> None:
        self.api.patch_node(node["metadata"]["name"], {"metadata": metadata})

    def describe(self, node: Any) -> None:
        roles = (
            ["control-plane"] + ["master"] * (MINOR < 34) + ["etcd"] * bool(self.member)
        )
        wanted = {"labels": {ROLE + role: "true" for role in roles}, "annotations": {}}
        if self.member and annotations(node).get(REMOVED) != self.member.name:
            wanted["annotations"] = {
                MEMBER_NAME: self.member.name,
                MEMBER_ADDRESS: self.member.address,
            }
        if not all(
            it.items() <= node["metadata"].get(key, {}).items()
            for key, it in wanted.items()
        ):
            self.patch(node, wanted)

    def initialize(self, node: Any) -> None:
        """The built-in cloud controller."""
        name, spec = node["metadata"]["name"], node["spec"]
        metadata = {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "labels": {"node.kubernetes.io/instance-type": NAME},
        }
        changes = {
            "providerID": spec.get("providerID") or f"{NAME}://{name}",
            "taints": [it for it in spec["taints"] if it["key"] != kube.UNINITIALIZED],
        }
        self.api.patch_node(name, {"metadata": metadata, "spec": changes})

    def finalize(self, node: Any) -> None:
        metadata = node["metadata"]
        if not set(FINALIZERS) & set(metadata.get("finalizers", [])):
            return
        if ROLE + "etcd" in metadata.get("labels", {}) and not annotations(node).get(
            REMOVED
        ):
            self.remove_member(node)
        self.api.call("DELETE", f"{SECRETS}/{password_secret(metadata['name'])}")
        self.patch(node, {"$deleteFromPrimitiveList/finalizers": FINALIZERS})

    def remove_if_asked(self, node: Any) -> None:
        notes = annotations(node)
        if REMOVE not in notes or MEMBER_NAME not in notes:
            return
        if REMOVED in notes:
            if notes[REMOVED] != notes[MEMBER_NAME]:
                self.patch(node, {"annotations": {REMOVE: None, REMOVED: None}})
        elif notes[REMOVE].lower() == "true":
            self.remove_member(node)
            done = {
                REMOVED: notes[MEMBER_NAME],
                MEMBER_NAME: None,
                MEMBER_ADDRESS: None,
            }
            self.patch(node, {"annotations": done})

    def remove_member(self, node: Any) -> None:
        """Both its name and its address must be those that the Node gives."""
        notes = annotations(node)
        if not self.learners or MEMBER_NAME not in notes or MEMBER_ADDRESS not in notes:
            raise Refusal(
                f"node name annotation for node {node['metadata']['name']} not found"
            )
        wanted = notes[MEMBER_NAME], [f"https://{notes[MEMBER_ADDRESS]}:2380"]
        for member in self.learners.store.members():
            if (member.get("name"), member["peerURLs"]) == wanted:
                log(f"Removing name={member['name']} from etcd")
                self.learners.store.call("cluster/member/remove", ID=member["ID"])

    def report_vote(self, node: Any, members: list[Any]) -> None:
        name = annotations(node).get(MEMBER_NAME)
        # Releases had no such condition before late 2023.
        if MINOR == 24 or not members or not name:
            return
        own = next((it for it in members if it.get("name") == name), None)
        reason = "NotAMember"
        if own:
            reason = "MemberIsLearner" if own.get("isLearner") else "MemberNotLearner"
        condition = {
            "type": "EtcdIsVoter",
            "reason": reason,
            "status": str(reason == "MemberNotLearner"),
        }
        if not any(
            condition.items() <= it.items() for it in node["status"]["conditions"]
        ):
            patch = {"status": {"conditions": [condition]}}
            self.api.patch_node(node["metadata"]["name"], patch, "/status")

    def leave_with_node(self) -> None:
        """rke2 ends its control plane when its own Node is deleted, or asked to leave etcd."""
        seen = False
        while True:
            node = self.nodes.by_name.get(self.name)
            if node is None and seen:
                break
            seen = node is not None
            if node and (
                "deletionTimestamp" in node["metadata"]
                or annotations(node).get(REMOVE) == "true"
            ):
                break
            time.sleep(0.2)
        log(
            "Local Node deleted or removed from etcd cluster, cleaning up server static pods"
        )
        # The real controllers do not poll, and so have removed the member by now.
        time.sleep(2)
        static_pods.remove()


def annotations(node: Any) -> dict[str, str]:
    return dict(node["metadata"].get("annotations", {}))
