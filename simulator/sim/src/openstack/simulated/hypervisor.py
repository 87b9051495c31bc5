"""Nova's back end."""

import socket
from typing import Any

from nova.virt import fake

# Where the simulator's driver listens, while machines are real.
CONSOLES = b"\0kedger-sim-consoles"


class Hypervisor(fake.FakeDriverWithoutFakeNodes):
    """Runs nothing itself, but shows the console of the machine that stands for a server."""

    def get_console_output(self, context: Any, instance: Any) -> bytes:
        with socket.socket(socket.AF_UNIX) as driver:
            try:
                driver.connect(CONSOLES)
            except ConnectionRefusedError:
                return b""
            driver.sendall(instance.uuid.encode())
            driver.shutdown(socket.SHUT_WR)
            return b"".join(iter(lambda: driver.recv(1 << 16), b""))
