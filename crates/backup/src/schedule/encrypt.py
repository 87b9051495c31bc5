#!/usr/bin/python3
"""Encrypts standard input to the public key age1..., in age's format, version 1.

Cloud images lack the age program, and openssl's has no authenticated encryption of
streams. The library used here is on every machine that has cloud-init.
"""

import base64
import hmac
import os
import sys

from cryptography.hazmat.primitives.asymmetric import x25519
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

VERSION = b"age-encryption.org/v1"
CHUNK = 64 * 1024
BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"


def public_key(recipient: str) -> bytes:
    """Its 52 digits of five bits lie between age1 and a checksum, and end in padding."""
    bits = "".join(f"{BECH32.index(digit):05b}" for digit in recipient[4:-6])
    return int(bits[:256], 2).to_bytes(32, "big")


def derive(secret: bytes, salt: bytes, purpose: bytes) -> bytes:
    return bytes(HKDF(SHA256(), 32, salt, purpose).derive(secret))


def encode(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def header(file_key: bytes, theirs: bytes) -> bytes:
    ephemeral = x25519.X25519PrivateKey.generate()
    ours = ephemeral.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    shared = ephemeral.exchange(x25519.X25519PublicKey.from_public_bytes(theirs))
    wrapper = ChaCha20Poly1305(derive(shared, ours + theirs, VERSION + b"/X25519"))
    wrapped = wrapper.encrypt(bytes(12), file_key, None)
    text = b"\n".join([VERSION, b"-> X25519 " + encode(ours), encode(wrapped), b"---"])
    seal = hmac.digest(derive(file_key, b"", b"header"), text, "sha256")
    return text + b" " + encode(seal) + b"\n"


def main() -> None:
    source, target = sys.stdin.buffer, sys.stdout.buffer
    file_key, nonce = os.urandom(16), os.urandom(16)
    target.write(header(file_key, public_key(sys.argv[1])) + nonce)
    cipher = ChaCha20Poly1305(derive(file_key, nonce, b"payload"))
    chunk, count, is_last = source.read(CHUNK), 0, False
    while not is_last:
        following = source.read(CHUNK)
        is_last = not following
        position = count.to_bytes(11, "big") + bytes([is_last])
        target.write(cipher.encrypt(position, chunk, None))
        chunk, count = following, count + 1
    target.flush()


if __name__ == "__main__":
    main()
