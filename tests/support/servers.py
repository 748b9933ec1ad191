"""Servers on loopback."""

import json
import threading
import zlib
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


@contextmanager
def serving(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def mirroring(folder, cache, monkeypatch):
    """Downloads come from `folder` and go to `cache`. On leaving, the mirror stays chosen but no longer answers."""
    monkeypatch.setenv("PROBESTORE_DATA", str(cache))
    with serving(partial(SimpleHTTPRequestHandler, directory=folder)) as address:
        monkeypatch.setenv("PROBESTORE_MIRROR", address)
        yield


def embedding(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=8).round(2)


class Service:
    """An OpenAI-compatible service. `fail` gives a status, or None, for each request by its number.

    `answer` may be replaced by one that gives bytes, or a status with its answer.
    """

    def __init__(self):
        self.requests, self.fail, self.continuation = [], lambda number: None, lambda prompt, sample: prompt

    def answer(self, path, request):
        if path.endswith("/embeddings"):
            assert all(request["input"])
            data = [{"index": at, "embedding": embedding(text).tolist()} for at, text in enumerate(request["input"])]
            return {"data": data[::-1]}
        return {
            "choices": [{"index": at, "text": self.continuation(request["prompt"], at)} for at in range(request["n"])]
        }

    def handler(self):
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                service.requests.append(request)
                status = service.fail(len(service.requests))
                refusal = {"error": {"message": f"refused {self.headers['Authorization']}"}}
                answer = refusal if status else service.answer(self.path, request)
                status, answer = answer if isinstance(answer, tuple) else (status, answer)
                body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                self.send_response(status or 200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler
