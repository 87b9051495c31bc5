"""Unpacks the programs and images of one release in a mirror, so that kubeadm runs what kedger runs.

usage: bench-kit.py MIRROR VERSION KIT
"""

import json
import platform
import shutil
import sys
import tarfile
from pathlib import Path


def main(mirror: Path, version: str, kit: Path) -> None:
    arch = "arm64" if platform.machine() == "aarch64" else "amd64"
    releases = json.loads((mirror / "kedger-index.json").read_text())["releases"]
    release = next(
        one for one in releases if (one["kubernetes"], one["arch"]) == (version, arch)
    )
    programs = kit / "bin"
    programs.mkdir(parents=True, exist_ok=True)
    for name, file in release["files"].items():
        if not file.get("members"):
            shutil.copyfile(mirror / file["path"], programs / name)
            continue
        with tarfile.open(mirror / file["path"]) as archive:
            for member in file["members"]:
                content = archive.extractfile(member)
                assert content is not None, member
                (programs / Path(member).name).write_bytes(content.read())
    for program in programs.iterdir():
        program.chmod(0o755)
    for role, image in release["images"].items():
        shutil.copyfile(mirror / image["archive"]["path"], kit / f"{role}.tar")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
