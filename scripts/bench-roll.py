"""bench-roll.py MACHINES COMMAND...: the part of scripts/bench that watches a roll of three workers.

It looks from outside: at the API through kubectl, and at the folder MACHINES, in which the local
cloud keeps a folder for each machine. It prints a line of a label and seconds for each figure.

kedger's own waiting for a worker is the sum of two spans in which the cluster waits for kedger:
from the last evicted pod having ended to the machine being gone, and from the replacement's Node
being Ready to the next worker's cordon. The last worker has no next one, and gives no figure.
"""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable

POLL = 0.02
NODE = (
    "{.object.metadata.name}",
    "{.object.spec.unschedulable}",
    '{.object.status.conditions[?(@.type=="Ready")].status}',
)
POD = (
    "{.type}",
    "{.object.spec.nodeName}",
    "{.object.metadata.uid}",
    "{.object.status.phase}",
)


class Log:
    """When each thing was first seen of each machine, and when each of its pods went."""

    def __init__(self) -> None:
        self.made: dict[str, float] = {}
        self.ready: dict[str, float] = {}
        self.cordoned: dict[str, float] = {}
        self.gone: dict[str, float] = {}
        self.pods_gone: defaultdict[str, dict[str, float]] = defaultdict(dict)

    def note_node(self, name: str, unschedulable: str, ready: str) -> None:
        if unschedulable == "true":
            self.cordoned.setdefault(name, time.monotonic())
        if ready == "True":
            self.ready.setdefault(name, time.monotonic())

    def note_pod(self, event: str, node: str, uid: str, phase: str) -> None:
        # Nothing need wait for a pod whose containers have ended, though its object stays a while.
        if event == "DELETED" or phase in ("Succeeded", "Failed"):
            self.pods_gone[node].setdefault(uid, time.monotonic())

    def note_machines(self, names: list[str]) -> None:
        for name in names:
            self.made.setdefault(name, time.monotonic())
        for name in self.made.keys() - names:
            self.gone.setdefault(name, time.monotonic())

    def drained(self, name: str) -> float:
        moments = [
            at
            for at in self.pods_gone[name].values()
            if self.cordoned[name] < at < self.gone[name]
        ]
        if not moments:
            sys.exit(f"no pod was seen to leave {name}")
        return max(moments)


def watch(
    kind: str, fields: tuple[str, ...], note: Callable[..., None]
) -> subprocess.Popen[str]:
    template = ",".join(fields) + '{"\\n"}'
    command = [
        "kubectl",
        "get",
        kind,
        "--all-namespaces",
        "--watch",
        "--output-watch-events",
    ]
    kubectl = subprocess.Popen(
        [*command, f"-ojsonpath={template}"], stdout=subprocess.PIPE, text=True
    )

    def follow() -> None:
        for line in kubectl.stdout or ():
            note(*line.rstrip("\n").split(","))

    threading.Thread(target=follow, daemon=True).start()
    return kubectl


def observe(folder: str, command: list[str]) -> Log:
    log = Log()

    def look() -> None:
        log.note_machines([one.name for one in os.scandir(folder) if one.is_dir()])
        time.sleep(POLL)

    watches = [watch("nodes", NODE, log.note_node), watch("pods", POD, log.note_pod)]
    try:
        while not log.ready and all(kubectl.poll() is None for kubectl in watches):
            look()
        with subprocess.Popen(command, stdout=sys.stderr) as roll:
            while roll.poll() is None:
                look()
        if roll.returncode or any(kubectl.poll() is not None for kubectl in watches):
            sys.exit("the roll failed, or a watch ended before it")
    finally:
        for kubectl in watches:
            kubectl.terminate()
            kubectl.wait()
    return log


def report(log: Log) -> None:
    old = sorted(log.cordoned, key=log.cordoned.__getitem__)
    new = [
        name for name, made in log.made.items() if old and made > log.cordoned[old[0]]
    ]
    if len(old) != 3 or len(new) != 3:
        sys.exit(
            f"expected three workers to be replaced, and saw {old} go and {new} come"
        )
    for index, which in enumerate(["first worker", "next worker"]):
        worker, successor = old[index], new[index]
        removal = log.gone[worker] - log.drained(worker)
        going_on = log.cordoned[old[index + 1]] - log.ready[successor]
        if going_on < 0:
            sys.exit(f"{old[index + 1]} was cordoned before {successor} was Ready")
        figures = {
            "own waiting": removal + going_on,
            "own waiting, from drained to gone": removal,
            "own waiting, from Ready to the next cordon": going_on,
            # Not counted above, so that nothing of kedger's hides in the replacement's boot.
            "from gone to its replacement made": log.made[successor] - log.gone[worker],
        }
        for label, seconds in figures.items():
            print(f"{which}, {label}\t{seconds:.2f}")


if __name__ == "__main__":
    report(observe(sys.argv[1], sys.argv[2:]))
