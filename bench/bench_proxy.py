"""An intercepted request with injection, beside nginx doing the same TLS-to-TLS header rewrite.

Both stand before one nginx origin, verify its certificate and keep connections to it open. The key exchange and cipher
are the same on every leg. kitbox's CPU time includes its supervisor's, which writes the log; nginx logs nothing.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from figures import Figure, alternate
from world import github, pki, places, processes
from world.kitbox import Kitbox, Result, Sandbox
from world.origins import Origins
from world.web import Request, Response

ROUNDS = 5
SMALL_REQUESTS = 30_000
LARGE_BYTES = 256 << 20
UPLOAD_BYTES = 2 << 30
CIPHER = "TLS_AES_128_GCM_SHA256"

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{}}
http {{
    access_log off; keepalive_requests 1000000;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    scgi_temp_path {folder}; uwsgi_temp_path {folder};
    ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; ssl_conf_command Ciphersuites {cipher};
    ssl_certificate {identity.certificate}; ssl_certificate_key {identity.key};
    {server}
}}
"""
ORIGIN = """
server {{
    listen {address}:443 ssl; root {files};
    if ($http_authorization != "Bearer {token}") {{ return 401; }}
}}
"""
PEER = """
upstream origin {{ server {address}:443; keepalive 32; keepalive_requests 1000000; }}
server {{
    listen 127.0.0.1:8443 ssl http2;
    http2_chunk_size 16k;
    location / {{
        proxy_pass https://origin; proxy_http_version 1.1; proxy_buffering off; proxy_buffer_size 64k;
        proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca}; proxy_ssl_name {name};
        proxy_set_header Connection ""; proxy_set_header Authorization "Bearer {token}";
    }}
}}
"""


@dataclass(frozen=True)
class Route:
    run: Callable[..., Result]
    url: str
    pids: list[int]

    def load(self, path: str, requests: int, *options: str) -> float:
        """Returns the seconds that the client took."""
        report = self.run("h2load", f"--tls13-ciphers={CIPHER}", f"-n{requests}", *options, self.url + path).out
        took = re.search(r"finished in ([\d.]+)(m?)s", report)
        assert took and f"status codes: {requests} 2xx" in report and " 0 failed" in report, report
        return float(took[1]) / (1000 if took[2] else 1)

    def cpu_microseconds(self, *options: str) -> float:
        before = sum(map(processes.cpu_seconds, self.pids))
        self.load("/small", SMALL_REQUESTS, "-c8", *options)
        return (sum(map(processes.cpu_seconds, self.pids)) - before) / SMALL_REQUESTS * 1e6

    def megabytes_per_second(self) -> float:
        return LARGE_BYTES / self.load("/large", 1, "--h1") / 1e6


def start_nginx(origins: Origins, name: str, port: int, server: str) -> int:
    folder = Path(origins.enter_context(tempfile.TemporaryDirectory()))
    settings = NGINX.format(folder=folder, cipher=CIPHER, identity=pki.issue(github.API), server=server)
    (folder / "nginx.conf").write_text(settings)
    return origins.process(name, port, ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]).pid


def sparse_file(kitbox: Kitbox, name: str, size: int) -> Path:
    file = kitbox.write(name, b"")
    os.truncate(file, size)
    return file


def start_sandbox(kitbox: Kitbox) -> Sandbox:
    kitbox.set_secret("github", github.TOKEN)
    kitbox("run", "-d", "--name", "bench", *kitbox.options([str(github.MIXIN.parent)]), "host", ".")
    return Sandbox(kitbox, "bench")


def speed(kitbox: Kitbox, origins: Origins) -> Iterator[Figure]:
    sparse_file(kitbox, "small", 1024)
    sparse_file(kitbox, "large", LARGE_BYTES)
    facts = {"address": origins.host(github.API), "token": github.TOKEN, "name": github.API}
    start_nginx(origins, github.API, 443, ORIGIN.format(files=kitbox.workspace, **facts))
    peer = start_nginx(origins, "127.0.0.1", 8443, PEER.format(ca=places.CA_CERTIFICATE, **facts))
    sandbox = start_sandbox(kitbox)
    routes = [
        Route(sandbox.exec, f"https://{github.API}",
              processes.running("kitbox-proxy") + processes.running("kitbox-supervisor")),
        Route(kitbox.host, "https://127.0.0.1:8443", [peer]),
    ]

    ours, theirs = alternate(ROUNDS, *(partial(route.cpu_microseconds, "--h1") for route in routes))
    yield Figure("CPU per intercepted 1 KiB request", "µs", ours, "nginx", theirs, at_most=1)
    ours, theirs = alternate(ROUNDS, *(route.cpu_microseconds for route in routes))
    yield Figure("The same from an HTTP/2 client", "µs", ours, "nginx", theirs)
    ours, theirs = alternate(ROUNDS, *(route.megabytes_per_second for route in routes))
    yield Figure("Intercepted 256 MiB download", "MB/s", ours, "nginx", theirs, at_least=1)


def count_body(request: Request) -> Response:
    return Response(str(sum(map(len, request.pieces))))


def memory(kitbox: Kitbox, origins: Origins) -> Iterator[Figure]:
    origins.http(github.API, count_body)
    upload = sparse_file(kitbox, "upload", UPLOAD_BYTES)
    received = start_sandbox(kitbox).exec("curl", "-fsS", "-T", upload, f"https://{github.API}/", timeout=300).out
    assert received == str(UPLOAD_BYTES), received
    peaks = [processes.peak_mebibytes(pid) for pid in processes.running("kitbox-proxy")]
    yield Figure("The proxy's peak memory in a 2 GiB upload", "MiB", peaks, at_most=16)


def measure() -> Iterator[Figure]:
    for part in (speed, memory):
        with Origins() as origins, Kitbox() as kitbox:
            yield from part(kitbox, origins)
