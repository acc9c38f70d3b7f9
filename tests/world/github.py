"""A mock of GitHub's API, and the example mixin that grants access to it."""

from world import places
from world.web import Request, Response

API = "api.github.com"
TOKEN = "made-up-token-3f9c1e7ab2d04856"
MIXIN = places.SOURCE / "examples/gh/gh.yaml"


def api(request: Request) -> Response:
    if request.headers.get_all("Authorization") != [f"Bearer {TOKEN}"]:
        return Response.json({"message": "Bad credentials"}, 401)
    if request.method == "DELETE":
        return Response.json({"deleted": request.path})
    return Response.json({"login": "demo"})
