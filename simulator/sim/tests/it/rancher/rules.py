"""Downloads a stand-in as the makers' installers would, and tries its rules without a machine."""

import hashlib
import importlib
import io
import json
import os
import platform
import ssl
import sys
import tarfile
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

VERSION = sys.argv.pop()
K3S = "k3s" in VERSION
NAME = "k3s" if K3S else "rke2"
SCRATCH = tempfile.TemporaryDirectory()


def fetch(path):
    with urllib.request.urlopen(f"{os.environ['KEDGER_MIRROR']}/{path}") as answer:
        return answer.read()


def download():
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    repository = "k3s-io/k3s" if K3S else "rancher/rke2"
    folder = f"{repository}/releases/download/{VERSION.replace('+', '%2B')}"
    name = f"k3s-{arch}".removesuffix("-amd64") if K3S else f"rke2.linux-{arch}.tar.gz"
    file, sums = fetch(f"{folder}/{name}"), fetch(f"{folder}/sha256sum-{arch}.txt")
    assert f"{hashlib.sha256(file).hexdigest()}  {name}" in sums.decode().splitlines()
    if not K3S:
        with tarfile.open(fileobj=io.BytesIO(file)) as archive:
            file = archive.extractfile("bin/rke2").read()
    if not file.startswith(b"#!"):
        print("skipped: the cache has the real program", file=sys.stderr)
        sys.exit()
    Path(SCRATCH.name, NAME).write_bytes(file)
    return f"{SCRATCH.name}/{NAME}"


sys.path.insert(0, download())
# Before the other modules take them, so that nothing touches this computer's own folders.
product = importlib.import_module("rancher.product")
for constant in ["ETC", "DATA", "SERVER", "AGENT", "TLS", "CRED", "DB", "BIN", "RUN"]:
    setattr(product, constant, Path(SCRATCH.name + str(getattr(product, constant))))
bootstrap, credentials, datastore, server, tokens, settings = (
    importlib.import_module(f"rancher.{name}")
    for name in ["bootstrap", "credentials", "datastore", "server", "tokens", "config"]
)
kubelet, packaged = (
    importlib.import_module(f"rancher.{name}") for name in ["kubelet", "packaged"]
)


def configured(files, *flags):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for name, values in files.items():
        product.write(folder / name, json.dumps(values))
    own = [f"--config={folder}/config.yaml", "--node-ip=10.0.0.2", "--node-name=a"]
    return settings.Config("server", [*own, *flags])


def config(**values):
    return configured(
        {"config.yaml": {key.replace("_", "-"): it for key, it in values.items()}}
    )


class Rules(unittest.TestCase):
    def test_stable_is_a_release_of_this_distribution(self):
        self.assertRegex(
            fetch(f"channels/{NAME}/stable").decode(), rf"^v1\.\d+\.\d+\+{NAME}"
        )

    def test_later_files_win_unless_they_append_and_flags_win_over_all(self):
        files = {
            "config.yaml": {
                "tls-san": "a",
                "node-label": ["a=1"],
                "server": "https://a",
            },
            "config.yaml.d/2.yaml": {"tls-san+": ["c,d"], "node-label": ["c=3"]},
            "config.yaml.d/1.yaml": {"tls-san+": "b", "node-label+": "b=2"},
            "config.yaml.d/3.txt": {"tls-san": "never"},
        }
        merged = configured(files, "--server=")
        self.assertEqual(merged.split("tls-san"), list("abcd"))
        self.assertEqual(merged.each("node-label"), ["c=3"])
        self.assertEqual(merged.text("server"), "")

    def test_an_unknown_key_is_skipped_and_an_unknown_flag_refused(self):
        self.assertEqual(config(cluster_init=True).flag("cluster-init"), K3S)
        self.assertEqual(config(sever="https://a").text("sever"), "")
        self.assertRaisesRegex(
            product.Refusal, "not defined", configured, {}, "--sever=a"
        )

    def test_arguments_replace_a_default_unless_they_add_to_it(self):
        given = config(kubelet_arg=["a=1", "--a=2", "b+=3", "c"])
        flags = given.arguments("kubelet-arg", {"a": 0, "b": 0, "d": False})
        self.assertEqual(
            flags, ["--a=1", "--a=2", "--b=0", "--b=3", "--c=true", "--d=false"]
        )

    def test_a_kubelet_file_outlasts_its_flag_in_newer_releases(self):
        own, is_newer = {"a": {"b": 1, "c": 1}}, product.MINOR >= 32
        file = product.write(Path(SCRATCH.name, "kubelet"), "{a: {b: 2}, d: 2}")
        given = kubelet.settings(config(kubelet_arg=f"config={file}"), own)
        self.assertEqual(given, {"a": {"b": 2 if is_newer else 1, "c": 1}, "d": 2})
        self.assertEqual(kubelet.settings(config(), own), given if is_newer else own)

    def test_a_packaged_chart_is_on_unless_it_is_disabled(self):
        ingress = "traefik" if K3S else "rke2-ingress-nginx"
        self.assertIn(ingress, packaged.charts(config(disable="other")))
        self.assertNotIn(ingress, packaged.charts(config(disable=f"other,{ingress}")))

    def test_a_server_with_nobody_to_join_founds_though_k3s_needs_telling(self):
        self.assertIsNone(server.obtain_shared_files(config(token="t")))
        self.assertEqual(server.uses_etcd(config()), not K3S)
        self.assertTrue(server.uses_etcd(config(cluster_init=True)))

    def test_a_server_that_cannot_reach_the_supervisor_does_not_found(self):
        joiner = config(token="t", server="https://127.0.0.1:9345")
        with self.assertRaisesRegex(product.Refusal, "failed to get CA certs"):
            server.obtain_shared_files(joiner)

    def test_a_token_pins_the_bytes_of_one_certificate_or_the_root_of_a_chain(self):
        credentials.ensure(config(token="t"))
        one, root = credentials.SERVER_CA.read_text(), credentials.CLIENT_CA.read_text()
        pinned = hashlib.sha256(one.encode()).hexdigest()
        self.assertEqual(
            tokens.parse(tokens.secure(one, "node", "a:b")), (pinned, "a:b")
        )
        self.assertEqual(tokens.parse("short"), ("", "short"))
        self.assertNotEqual(tokens.authority_hash(one + "\n"), pinned)
        der = ssl.PEM_cert_to_DER_cert(root)
        self.assertEqual(
            tokens.authority_hash(one + root), hashlib.sha256(der).hexdigest()
        )
        self.assertRaises(product.Refusal, tokens.parse, "K10abc::node:a")

    def test_servers_must_agree_on_what_is_critical(self):
        first = config(cluster_cidr="10.42.0.0/16", tls_san="a").shared()
        bootstrap.compare(config().critical(), first)
        with self.assertRaisesRegex(
            product.Refusal, "critical configuration value mismatch"
        ):
            bootstrap.compare(config(disable_cloud_controller=True).critical(), first)

    def test_shared_files_need_their_token_and_a_newer_one_stops_the_server(self):
        credentials.ensure(config(token="t"))
        held = {}
        store = mock.Mock(below=lambda _: held, put=held.__setitem__)
        bootstrap.save_once(store)
        with self.assertRaisesRegex(product.Conflict, "different token"):
            bootstrap.load(store, "other")
        stored, authority = (
            bootstrap.load(store, "t"),
            credentials.SERVER_CA.read_text(),
        )
        credentials.SERVER_CA.unlink()
        bootstrap.reconcile(stored)
        self.assertEqual(credentials.SERVER_CA.read_text(), authority)
        credentials.ensure(config(token="t", agent_token="changed"))
        os.utime(credentials.PASSWORDS, (0, time.time() + 60))
        with self.assertRaisesRegex(product.Conflict, "passwd newer than datastore"):
            bootstrap.reconcile(stored)

    def test_a_certificate_is_renewed_only_for_a_new_name_or_after_a_rotation(self):
        def after_start(**values):
            credentials.ensure(config(token="t", **values))
            return (product.TLS / "serving-kube-apiserver.crt").read_text()

        first, authority = after_start(), credentials.SERVER_CA.read_text()
        self.assertEqual(after_start(), first)
        named = after_start(tls_san="api.example.org")
        credentials.rotate()
        self.assertEqual(len({first, named, after_start(tls_san="api.example.org")}), 3)
        self.assertEqual(credentials.SERVER_CA.read_text(), authority)

    def test_a_dead_member_of_the_same_name_blocks_a_join(self):
        dead = [{"name": "a-0badc0de", "peerURLs": ["https://10.0.0.9:2380"]}]
        with self.assertRaisesRegex(product.Conflict, "duplicate node name"):
            datastore.Member(config()).join(mock.Mock(get=lambda _: dead))

    def test_embedded_etcd_leaves_its_last_error_to_the_server(self):
        line = b'{"level":"fatal","caller":"etcdmain/etcd.go:204","error":"wal: a"}'
        with mock.patch.object(datastore, "fatal", side_effect=SystemExit) as fatal:
            self.assertRaises(SystemExit, datastore.relay, line)
        fatal.assert_called_once_with("Failed to start etcd: wal: a")

    def test_a_reset_is_refused_with_a_server_to_join_and_a_restore_without_a_token(
        self,
    ):
        with self.assertRaisesRegex(product.Refusal, "while server URL is set"):
            server.check(config(cluster_reset=True, server="https://a"))
        restore = config(
            cluster_reset=True, cluster_reset_restore_path="a", token_file="b"
        )
        self.assertRaisesRegex(
            product.Refusal, "please pass --token", server.check, restore
        )


unittest.main()
