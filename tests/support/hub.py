"""As much of the Hugging Face hub as loading one model needs, on loopback."""

import hashlib
import json
import os
import re
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit


def environment(address, home):
    """For a process that knows only the hub at `address`. The library reads these as it is imported."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))}
    variables = {
        "HF_ENDPOINT": address,
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
    }
    return kept | variables | {"no_proxy": "127.0.0.1"}


class Hub:
    """One model's repository. Every commit stays available, and each branch is its latest."""

    def __init__(self, name):
        self.name, self.commits, self.branches = name, {}, {}

    def push(self, folder, branch="main"):
        """Commit a folder's files, and give the commit's hash."""
        files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
        commit = self.branches[branch] = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.commits[commit] = files
        return commit

    def answer(self, path):
        """The status, headers and body for a file, a listing or the repository's description."""
        name = re.escape(self.name)
        route = rf"(?:/api/models)?/{name}(?:/(resolve|tree|revision)/([^/]+)/?(.*))?"
        if not (asked := re.fullmatch(route, path)):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        kind, revision, file = asked.groups()
        commit = self.branches.get(revision or "main", revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files, headers = self.commits[commit], {"X-Repo-Commit": commit}
        if file and file not in files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if kind == "resolve":
            return 200, headers | {"ETag": f'"{tags[file]}"'}, files[file]
        if kind == "tree":
            body = [{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files]
        else:
            body = {"id": self.name, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        return 200, headers, json.dumps(body).encode()

    def handler(self):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = hub.answer(unquote(urlsplit(self.path).path))
                self.send_response(status)
                for name, text in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, text)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        return Handler
