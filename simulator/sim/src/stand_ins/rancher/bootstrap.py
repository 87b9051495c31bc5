"""The files that all servers share, which the datastore keeps under the token."""

import hashlib
import json
import os
import secrets
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import credentials
from .etcd import Client
from .product import CRED, SERVER, TLS, Conflict, Refusal, log, write

# Content and time of change, by path below the server's folder.
Files = dict[str, Any]

SHARED = [
    *(
        f"tls/{name}.{end}"
        for name in credentials.AUTHORITIES
        for end in ("crt", "key")
    ),
    "tls/service.key",
    "cred/passwd",
    "cred/encryption-config.json",
]
CLOCK_SKEW = 3


def on_disk() -> Files:
    paths = {name: SERVER / name for name in SHARED}
    return {
        name: (path.read_text(), int(path.stat().st_mtime))
        for name, path in paths.items()
        if path.exists()
    }


def has_folders() -> bool:
    """Unless all three hold something, the real ones never look into their own datastore."""
    return all(any(folder.glob("*")) for folder in (CRED, TLS, TLS / "etcd"))


def reconcile(files: Files, overwrite: bool = False) -> None:
    newer = [
        str(SERVER / name)
        for name, (content, changed) in on_disk().items()
        if name in files
        and content != files[name][0]
        and changed - files[name][1] >= CLOCK_SKEW
    ]
    if newer and has_folders() and not overwrite:
        raise Conflict(
            f"{', '.join(newer)} newer than datastore and could cause a cluster outage."
        )
    for name in SHARED:
        if name in files:
            content, changed = files[name]
            os.utime(write(SERVER / name, content), (changed, changed))


def key_of(password: str) -> str:
    return "/bootstrap/" + hashlib.sha256(password.encode()).hexdigest()[:12]


def cipher(password: str, salt: bytes) -> Any:
    return AESGCM(hashlib.pbkdf2_hmac("sha1", password.encode(), salt, 4096, 32))


def load(store: Client, password: str) -> Files:
    found = store.below("/bootstrap/")
    if not found:
        return {}
    if key_of(password) not in found:
        raise Conflict(
            "bootstrap data already found and encrypted with different token"
        )
    sealed = found[key_of(password)]
    nonce = sealed[:12]
    return dict(json.loads(cipher(password, nonce).decrypt(nonce, sealed[12:], None)))


def save_once(store: Client) -> None:
    password, nonce = credentials.passwords()["server"], secrets.token_bytes(12)
    if not load(store, password):
        log("Saving cluster bootstrap data to datastore")
        plain = json.dumps(on_disk()).encode()
        store.put(
            key_of(password),
            nonce + cipher(password, nonce).encrypt(nonce, plain, None),
        )


def compare(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    differing = [key for key in ours if ours[key] != theirs[key]]
    for key in differing:
        log(f"critical configuration mismatched: {key}", "warning")
    if differing:
        raise Refusal("critical configuration value mismatch between servers")
