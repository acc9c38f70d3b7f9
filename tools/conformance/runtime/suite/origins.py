"""The mock origins: one server that the adapter's environment names as its HTTP proxy, and that forwards nothing.

It answers for every name itself, so no check needs a resolver, a route or root.
"""

import datetime
import http.client
import json
import secrets
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

DOMAIN = "kit-tck.test"
NOT_HTTP = "SSH-2.0-probe"


@dataclass(frozen=True)
class Request:
    host: str
    line: str  # "METHOD PATH", or NOT_HTTP
    headers: dict[str, str]


def make_identity(folder: Path) -> ssl.SSLContext:
    """Writes ca.pem, and returns a context for any name in DOMAIN."""
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def issue(name: str, holder: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> bytes:
        subject, issuer = (x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, each)]) for each in (name, "Suite"))
        builder = x509.CertificateBuilder(issuer, subject, holder.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - day).not_valid_after(now + day).add_extension(extension, True)
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    (folder / "ca.pem").write_bytes(issue("Suite", ca_key, x509.BasicConstraints(True, 0)))
    assert isinstance(key, ec.EllipticCurvePrivateKeyWithSerialization)
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                serialization.NoEncryption())
    names = x509.SubjectAlternativeName([x509.DNSName(f"*.{DOMAIN}")])
    (folder / "origin.pem").write_bytes(issue("Origin", key, names) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "origin.pem")
    return context


class Origins(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: str, folder: Path):
        super().__init__((address, 0), socketserver.BaseRequestHandler)
        self.authority = f"{address}:{self.server_address[1]}"
        self.tls = make_identity(folder)
        self.requests: list[Request] = []
        self.token = "real-" + secrets.token_hex(12)  # every answer is an OAuth token response that holds it
        proxies = {"http_proxy": f"http://{self.authority}", "https_proxy": f"http://{self.authority}",
                   "all_proxy": "", "no_proxy": "localhost,127.0.0.1"}
        self.environment = proxies | {name.upper(): value for name, value in proxies.items()} | {
            "SSL_CERT_FILE": str(folder / "ca.pem")}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up at any point."""

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.settimeout(30)
        self._answer(request, "")

    def _answer(self, connection: socket.socket, tunnel: str) -> None:
        with connection.makefile("rb") as stream:
            line = stream.readline(8192).decode("latin-1").strip()
            if line == NOT_HTTP:
                self.requests.append(Request(tunnel, line, {}))
                connection.sendall(b"SSH-2.0-origin\r\n")
                return
            method, target, _ = line.split(" ")
            headers = {name.lower(): value for name, value in http.client.parse_headers(stream).items()}
            stream.read(min(int(headers.get("content-length", 0)), 1 << 20))
        if method == "CONNECT" and not tunnel:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = self.tls.wrap_socket(connection, server_side=True)
            with connection:
                return self._answer(connection, target.rpartition(":")[0])
        url = urlsplit(target)
        host = tunnel or url.hostname or headers.get("host", "").partition(":")[0]
        self.requests.append(Request(host, f"{method} {url.path}", headers))
        body = json.dumps({"access_token": self.token, "refresh_token": self.token + "-refresh",
                           "token_type": "Bearer", "expires_in": 3600})
        connection.sendall(f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
                           f"Connection: close\r\n\r\n{body}".encode())

    def seen(self, host: str) -> set[str]:
        return {request.line for request in self.requests if request.host == host}

    def header(self, host: str, path: str, name: str) -> str | None:
        """Its value in the first GET of this path: "" without the header, and None without such a request."""
        return next((request.headers.get(name, "") for request in self.requests
                     if (request.host, request.line) == (host, f"GET {path}")), None)
