"""The kubelet's configuration: the program's own settings, and a file named in `kubelet-arg`."""

from pathlib import Path
from typing import Any

import yaml

from .config import Config
from .product import AGENT, MINOR, write

DROP_INS = AGENT / "etc/kubelet.conf.d"


def merged(base: Any, over: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(over, dict):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def settings(config: Config, own: dict[str, Any]) -> Any:
    """Since 1.32 the named file is copied among the drop-ins, and that copy is never removed.

    Before, the program's own settings were flags, and so won over the file.
    """
    flags = (it.lstrip("-").partition("=") for it in config.each("kubelet-arg"))
    named = [Path(value).read_text() for key, _, value in flags if key == "config"]
    if MINOR < 32:
        return merged(yaml.safe_load(named[-1]), own) if named else own
    if named:
        write(DROP_INS / "10-cli-config.conf", named[-1])
    for path in sorted(DROP_INS.rglob("*.conf")):
        own = merged(own, yaml.safe_load(path.read_text()))
    return own
