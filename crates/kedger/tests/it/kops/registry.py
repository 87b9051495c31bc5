"""A proxy that answers as a registry would, to those who know its password.

Whatever image is asked for, it serves the BusyBox that this machine's containerd holds.
"""

import base64
import json
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BLOBS = Path("/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256")
LOGIN = "Basic " + base64.b64encode(b"me:hunter22").decode()


def busybox():
    images = subprocess.check_output(["ctr", "-n", "k8s.io", "images", "ls"], text=True)
    return next(line.split()[2] for line in images.splitlines() if "/probe:" in line)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("http://mirror.example.test/v2/"):
            return self.send_error(502)
        if self.headers["Authorization"] != LOGIN:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            return self.end_headers()
        name = self.path.split("?")[0].rsplit("/", 1)[1]
        digest = name if name.startswith("sha256:") else busybox()
        body = (BLOBS / digest.removeprefix("sha256:")).read_bytes()
        self.send_response(200)
        if "/manifests/" in self.path:
            self.send_header("Content-Type", json.loads(body)["mediaType"])
        self.send_header("Docker-Content-Digest", digest)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


ThreadingHTTPServer(("127.0.0.1", 3128), Handler).serve_forever()
