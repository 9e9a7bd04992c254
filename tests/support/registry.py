"""Enough of a Schema Registry's HTTP interface for Confluent's serialisers and client."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class MockRegistry(ThreadingHTTPServer):
    """A context manager. Set `failure` to an HTTP status, or `credentials` to `user:password`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.requests = 0
        self.failure = None
        self.credentials = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, body):
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == body["schema"]:
                return known
        place = {"id": len(self.schemas) + 1, "subject": subject, "version": len(versions) + 1}
        self.schemas.append(body | place | {"guid": str(uuid.UUID(int=place["id"]))})
        return self.schemas[-1]

    def find(self, path):
        match path:
            case ["schemas", "ids" | "guids" as kind, key]:
                return [s for s in self.schemas if str(s[kind[:-1]]) == key]
            case ["subjects", subject, "versions", version]:
                wanted = (subject, int(version))
                return [s for s in self.schemas if (s["subject"], s["version"]) == wanted]
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        self._answer(200, self.server.register(subject, body))

    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        registry.requests += 1
        given = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1]).decode()
        found = registry.find([unquote(part) for part in url.path.split("/")[1:]])
        if registry.failure:
            self._answer(registry.failure, {"error_code": registry.failure, "message": "away"})
        elif registry.credentials and given != registry.credentials:
            self._answer(401, {"error_code": 401, "message": f"refused {given}"})
        elif not found:
            self._answer(404, {"error_code": 404 if found is None else 40403, "message": "none"})
        elif found[0].get("schemaType") == "PROTOBUF" and "format" not in parse_qs(url.query):
            # A registry gives .proto text unless it is asked for the descriptor.
            self._answer(200, found[0] | {"schema": 'syntax = "proto3";'})
        else:
            self._answer(200, found[0])

    def _answer(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
