#!/usr/bin/python3
"""The backup store, when that is a bucket.

It signs its own requests: curl 7.81 cannot sign an upload, and openssl takes the key
of a signature only on its command line.
"""

import base64
import hashlib
import hmac
import io
import re
import time
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import SplitResult, quote, urlsplit
from xml.etree import ElementTree

from remote_store import Answer, Refused, RemoteStore, checksum, main


class Bucket(RemoteStore):
    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__(settings)
        self.region = settings["region"]

    def service(self) -> str:
        return self.endpoint().geturl()

    def endpoint(self) -> SplitResult:
        aws = f"https://s3.{self.region}.amazonaws.com"
        return urlsplit(self.settings["endpoint"] or aws)

    def url(self) -> SplitResult:
        """The bucket's own address."""
        endpoint, name = self.endpoint(), self.settings["bucket"]
        if self.settings["addressingStyle"] == "virtual":
            return endpoint._replace(netloc=f"{name}.{endpoint.netloc}")
        return endpoint._replace(path=f"{endpoint.path}/{name}")

    def names(self, expected: list[str]) -> Iterator[str]:
        query = {"list-type": "2", "prefix": self.prefix, "delimiter": "/"}
        while True:
            page = ElementTree.fromstring(self.request("GET", "", query, io.BytesIO()))
            for key in page.iterfind("{*}Contents/{*}Key"):
                yield (key.text or "").removeprefix(self.prefix)
            token = page.findtext("{*}NextContinuationToken")
            if not token:
                return
            query["continuation-token"] = token

    def put(self, name: str, body: BinaryIO) -> None:
        self.request("PUT", f"/{self.prefix}{name}", {}, body)

    def delete(self, name: str) -> None:
        self.request("DELETE", f"/{self.prefix}{name}", {}, io.BytesIO())

    def request(
        self, method: str, key: str, query: dict[str, str], body: BinaryIO
    ) -> bytes:
        response, answer = self.exchange(method, key, query, body)
        # Swift names the region only in the body.
        named = re.search(rb"<Region>([\w-]+)</Region>", answer)
        region = response.getheader(
            "x-amz-bucket-region", named[1].decode() if named else ""
        )
        if response.status in (301, 307, 400) and re.fullmatch(r"[\w-]+", region):
            self.region = region
            response, answer = self.exchange(method, key, query, body)
        if response.status // 100 != 2:
            code = re.search(rb"<Code>(\w+)</Code>", answer)
            raise Refused(f"{response.status} {code[1].decode() if code else ''}")
        return answer

    def exchange(
        self, method: str, key: str, query: dict[str, str], body: BinaryIO
    ) -> Answer:
        url = self.url()
        path = quote(f"{url.path}{key}") or "/"
        pairs = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(query.items()))
        extra = self.upload_headers(body) if method == "PUT" else {}
        headers = self.sign(method, path, pairs, checksum("sha256", body).hex(), extra)
        return self.send(method, url._replace(path=path, query=pairs), headers, body)

    def upload_headers(self, body: BinaryIO) -> dict[str, str]:
        """A bucket with Object Lock refuses an upload that has no Content-MD5."""
        headers = {
            "content-md5": base64.b64encode(checksum("md5", body)).decode(),
            "x-amz-server-side-encryption": self.settings["encryption"],
            "x-amz-server-side-encryption-aws-kms-key-id": self.settings["kmsKeyId"],
        }
        return {name: value for name, value in headers.items() if value}

    def sign(
        self, method: str, path: str, query: str, digest: str, extra: dict[str, str]
    ) -> dict[str, str]:
        """The headers of AWS' Signature Version 4, with the extra ones that it covers."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {
            "host": self.url().netloc,
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        headers = dict(sorted((headers | extra).items()))
        names = ";".join(headers)
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join([method, path, query, *lines, "", names, digest])
        scope = f"{now[:8]}/{self.region}/s3/aws4_request"
        summary = hashlib.sha256(request.encode()).hexdigest()
        signature = f"AWS4{self.settings['secret']}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{summary}"]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.settings['keyId']}/{scope}, "
            f"SignedHeaders={names}, Signature={signature.hex()}"
        )
        return headers


if __name__ == "__main__":
    main(Bucket)
