"""A server on loopback that answers as the Hugging Face Hub does, from folders."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse


class LocalHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}
        """By repository and revision: the commit and its folder."""
        self.downloads = []
        self.refusal = lambda token: None
        """Gives the status and the headers with which to refuse a request, or None."""

    def publish(self, name, folder, tag=None):
        commit = hashlib.sha1(str(folder).encode()).hexdigest()
        self.revisions.setdefault(name, {}).update(dict.fromkeys(("main", commit, tag), (commit, folder)))
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._answer(unquote(urlparse(self.path).path))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path):
        if refusal := self.server.refusal(self.headers.get("Authorization", "").removeprefix("Bearer ")):
            return *refusal, b""
        asked = re.fullmatch(r"/(?:api/models/)?([^/]+/[^/]+)(?:/(resolve|tree|revision)/([^/]+)/?(.*))?", path)
        if asked is None or asked[1] not in self.server.revisions:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        name, action, revision, file = asked.groups()
        if (revision or "main") not in self.server.revisions[name]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, folder = self.server.revisions[name][revision or "main"]
        if action in (None, "revision"):
            files = [{"rfilename": path.name} for path in folder.iterdir()]
            return 200, {}, json.dumps({"id": name, "sha": commit, "siblings": files}).encode()
        if action == "tree" and not file:
            files = [{"type": "file", "path": p.name, "size": p.stat().st_size, "oid": "0"} for p in folder.iterdir()]
            return 200, {}, json.dumps(files).encode()
        if not (folder / file).is_file():
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        self.server.downloads += [file] * (self.command == "GET")
        body = (folder / file).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}, body

    def log_message(self, *_):
        pass
