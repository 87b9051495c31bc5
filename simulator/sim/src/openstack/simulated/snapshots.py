"""Copies of `state`, kept with the software, that spare later runs the work of making it."""

import fcntl
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import STATE

HOME = Path("software/snapshots")


class Snapshot:
    """The state as certain files make it. When they change, it is another snapshot."""

    def __init__(self, name: str, *sources: str) -> None:
        digest = hashlib.sha256()
        for source in sources:
            digest.update(Path(source).read_bytes())
        self.folder = HOME / f"{name}-{digest.hexdigest()[:16]}"

    @contextmanager
    def restore_or_lock(self) -> Iterator[bool]:
        """Says whether it was restored. If not, other runs wait while this one makes it."""
        HOME.mkdir(exist_ok=True)
        with self.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.folder.exists():
                yield False
                return
        shutil.copytree(self.folder, STATE, dirs_exist_ok=True)
        yield True

    def save(self) -> None:
        """MariaDB must not be running."""
        partial = self.folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(STATE, partial)
        partial.rename(self.folder)
