#!/usr/bin/python3
"""The backup store, when that is a container in Swift. It logs in with an application credential."""

import io
import json
import ssl
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import quote, urlencode, urlsplit

from remote_store import Refused, RemoteStore, checksum, main


class Container(RemoteStore):
    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__(settings)
        self.token = ""

    def service(self) -> str:
        return self.settings["endpoint" if self.token else "authUrl"]

    def names(self, expected: list[str]) -> set[str]:
        unlisted = {name for name in expected if self.exists(name)}
        return set(self.listed()).difference(expected) | unlisted

    def listed(self) -> Iterator[str]:
        query = {"format": "json", "prefix": self.prefix, "delimiter": "/"}
        while True:
            _, answer = self.request("GET", f"?{urlencode(query)}", (200, 204))
            page = json.loads(answer or "[]")
            names = [entry.get("name") or entry["subdir"] for entry in page]
            if not names or names[-1] == query.get("marker"):
                return
            yield from (name.removeprefix(self.prefix) for name in names)
            query["marker"] = names[-1]

    def exists(self, name: str) -> bool:
        status, _ = self.request("HEAD", self.path(name), (200, 204, 404))
        return status != 404

    def put(self, name: str, body: BinaryIO) -> None:
        self.request("PUT", self.path(name), (201,), body)

    def delete(self, name: str) -> None:
        """A listing that lags still shows what is gone."""
        self.request("DELETE", self.path(name), (200, 204, 404))

    def path(self, name: str) -> str:
        return quote(f"/{self.prefix}{name}")

    def request(
        self,
        method: str,
        rest: str,
        accepted: tuple[int, ...],
        body: "BinaryIO | None" = None,
    ) -> tuple[int, bytes]:
        self.token = self.token or self.log_in()
        url = urlsplit(f"{self.settings['endpoint']}/{self.settings['bucket']}{rest}")
        headers = {"x-auth-token": self.token, "x-newest": "true"}
        if body:
            headers["etag"] = checksum("md5", body).hex()
            headers["content-type"] = "application/octet-stream"
        response, answer = self.send(method, url, headers, body or io.BytesIO())
        if response.status == 401:
            raise Refused("401, so check the application credential's access rules")
        if response.status not in accepted:
            raise Refused(f"{response.status} {response.reason}")
        return response.status, answer

    def log_in(self) -> str:
        method = "application_credential"
        proof = {"id": self.settings["keyId"], "secret": self.settings["secret"]}
        login = {"auth": {"identity": {"methods": [method], method: proof}}}
        response, _ = self.send(
            "POST",
            urlsplit(f"{self.settings['authUrl']}/auth/tokens"),
            {"content-type": "application/json"},
            io.BytesIO(json.dumps(login).encode()),
        )
        if token := response.getheader("x-subject-token"):
            return token
        raise Refused(f"{response.status} for the application credential")

    def tls_context(self) -> ssl.SSLContext:
        context = super().tls_context()
        if self.settings["insecure"]:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


if __name__ == "__main__":
    main(Container)
