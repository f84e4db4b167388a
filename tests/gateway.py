"""A server on loopback in front of the store, which shows each request and can hold it up or fail it."""

import http.client
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        self.server.requests.append(self)
        status, headers, content = self.server.hook(self), [("Content-Length", "0")], b""
        with suppress(OSError):  # The client has given up.
            if status is None:
                status, headers, content = self._ask_the_store()
            self.send_response_only(status)
            for name, value in [*headers, ("Connection", "close")]:
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def _ask_the_store(self):
        path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()  # A proxy gets the whole URL.
        with closing(http.client.HTTPConnection(urlsplit(self.server.store).netloc)) as connection:
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            connection.request(self.command, path, self.body, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def gateway_to(store, certificate=None):
    """`hook` sees each request, and may return a status to fail it with. `certificate` is where to put one, for TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.store, server.requests, server.hook = store.url, [], lambda request: None
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        server.socket.listen(64)
        if certificate:
            server.socket = _tls(certificate).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _tls(certificate):
    key = certificate.with_suffix(".key")
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=store -days 1"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *options.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context
