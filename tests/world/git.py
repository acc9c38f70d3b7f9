"""Git's smart HTTP server as an origin's handler."""

import http.client
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE

from world.web import PIECE, Handler, Request, Response


def http_backend(root: Path) -> Handler:
    """Serves the bare repositories in `root` through `git http-backend`, streaming both ways."""
    def handle(request: Request) -> Response:
        cgi = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        backend = subprocess.Popen(["git", "http-backend"], stdin=PIPE, stdout=PIPE, env=os.environ | cgi)
        assert backend.stdin and backend.stdout
        output = backend.stdout
        with backend.stdin:
            backend.stdin.writelines(request.pieces)
        headers = dict(http.client.parse_headers(output).items())  # type: ignore[arg-type]
        headers.pop("Content-Length", None)  # the body is sent in chunks

        def body() -> Iterator[bytes]:
            with backend:
                yield from iter(lambda: output.read(PIECE), b"")

        return Response(body(), int(headers.pop("Status", "200").split()[0]), headers)

    return handle
