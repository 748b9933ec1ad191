"""A real S3 server behind a proxy that counts and spoils requests, and a hub that takes uploads. All on loopback."""

import base64
import hashlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import pytest

KEY = "key-for-tests-only"
SECRET = "secret-for-tests-only"


@contextmanager
def minio(folder):
    """Yield the port of a MinIO server that has the bucket `bucket`."""
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "bucket").mkdir()
    variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    line = ["minio", "server", "--quiet", "--certs-dir", folder / ".certs", "--address", f"127.0.0.1:{port}", folder]
    with subprocess.Popen(
        line, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        try:
            while not _is_ready(port):
                assert run.poll() is None
                time.sleep(0.05)
            yield port
        finally:
            run.kill()


def _is_ready(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with suppress(OSError):
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


def s3_environment(endpoint):
    """What makes the S3 client know only this server. It then retries nothing itself, so that a test is quick."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "no_proxy": "127.0.0.1",
    }


def copy_in(environment, **keywords):
    """`api.copy` for a forked process, which lacks the test's environment."""
    from probestore import api

    os.environ.update(environment)
    api.copy(**keywords)


class _Server:
    """Records requests. `fail` takes one's number, method and path, and gives a status, "cut" or None."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.requests, self.bytes_down, self.fail = [], 0, lambda number, method, path: None

    def paths(self, method):
        return [path for used, path in self.requests if used == method]

    def handler(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                server.requests.append((self.command, self.path))
                failure = server.fail(len(server.requests), self.command, self.path)
                if isinstance(failure, int):
                    status, headers, answer = failure, {}, b""
                else:
                    status, headers, answer = server.answer(self.command, self.path, self.headers, body)
                answer = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                server.bytes_down += len(answer)
                if failure == "cut" and not answer:
                    return
                with suppress(OSError):  # The client may have been killed.
                    self.send_response_only(status)
                    for name, text in ({"Content-Length": len(answer)} | headers).items():
                        self.send_header(name, text)
                    self.end_headers()
                    self.wfile.write(answer[: len(answer) // 2] if failure == "cut" else answer)

            do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

            def parse_request(self):
                is_parsed = super().parse_request()
                if is_parsed and self.headers.get("Expect"):
                    self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                return is_parsed

            def log_message(self, *_):
                pass

        return Handler


class Proxy(_Server):
    def __init__(self, port):
        super().__init__()
        self.port = port

    def answer(self, method, path, headers, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body, {name: text for name, text in headers.items() if name != "Expect"})
        with connection.getresponse() as response:
            kept = {name: text for name, text in response.getheaders() if name != "Transfer-Encoding"}
            return response.status, kept, response.read()


class WritableHub(_Server):
    """One data set's repository, as the hub's routes show it. Every file goes through Git LFS, and it is private."""

    name = "owner/study"
    token = "hf_token_for_tests_only"

    def __init__(self):
        super().__init__()
        self.created, self.files, self.blobs, self.commits = None, {}, {}, []

    def answer(self, method, path, headers, body):
        path = unquote(urlsplit(path).path)
        if path.startswith("/blobs/"):
            self.blobs[path.removeprefix("/blobs/")] = body
            return 200, {}, b""
        if headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {"X-Error-Message": f"Invalid credentials in {headers.get('Authorization')}"}, b""
        if path == "/api/repos/create":
            self.created = json.loads(body)
            self.files[".gitattributes"] = b"*.bin filter=lfs"
            return 200, {}, {"url": f"http://{headers['Host']}/datasets/{self.name}"}
        asked = re.fullmatch(rf"(?:/api)?/datasets/{self.name}(?:\.git/info/lfs)?(?:/([\w-]+)/\w+/?(.*))?", path)
        if not asked or not self.created:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        route, file = asked.groups()
        if method == "POST" and route != "paths-info":
            return 200, {}, getattr(self, f"_{route}")(body, headers["Host"])
        return self._read(route, file, headers, body)

    def _read(self, route, file, headers, body):
        if route == "tree":
            return self._list(file, is_recursive="recursive=true" in self.requests[-1][1].lower())
        if route == "paths-info":
            return 200, {}, [self._describe(name) for name in self.files if name in unquote(body.decode())]
        if route != "resolve":
            return 200, {}, {"id": self.name}
        if file not in self.files:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))
        if not wanted:
            return 200, {}, self.files[file]
        return 206, {}, self.files[file][int(wanted[1]) : int(wanted[2]) + 1]

    def _describe(self, name):
        if name in self.files:
            return {"type": "file", "path": name, "size": len(self.files[name]), "oid": "0"}
        return {"type": "directory", "path": name, "oid": "0"}

    def _list(self, folder, is_recursive):
        prefix = f"{folder}/".lstrip("/")
        below = [name.removeprefix(prefix).split("/") for name in self.files if name.startswith(prefix)]
        if not below:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        names = {
            "/".join(parts[:depth]) for parts in below for depth in range(1, len(parts) + 1 if is_recursive else 2)
        }
        return 200, {}, [self._describe(prefix + name) for name in sorted(names)]

    def _preupload(self, body, host):
        files = json.loads(body)["files"]
        return {"files": [{"path": file["path"], "uploadMode": "lfs", "shouldIgnore": False} for file in files]}

    def _objects(self, body, host):
        objects = json.loads(body)["objects"]
        return {"objects": [o | {"actions": {"upload": {"href": f"http://{host}/blobs/{o['oid']}"}}} for o in objects]}

    def _commit(self, body, host):
        added = {}
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "lfsFile":
                added[line["value"]["path"]] = self.blobs[line["value"]["oid"]]
            elif line["key"] == "file":
                added[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        self.files |= added
        self.commits.append(sorted(added))
        commit = hashlib.sha1(body).hexdigest()
        return {"commitUrl": f"http://{host}/datasets/{self.name}/commit/{commit}", "commitOid": commit}
