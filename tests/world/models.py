"""Mocks of the model APIs that the built-in agents talk to. Each knows one made-up key."""

import json
from collections.abc import Iterable

from world import oci
from world.web import Request, Response

KEY = "made-up-key-7d1c40b2e95a"
ACCESS_TOKEN = "made-up-access-token-52c8e1f0"
REFRESH_TOKEN = "made-up-refresh-token-0b97a3d4"
ANSWER = "It holds one note."


def events(*values: oci.Json) -> Response:
    """Server-sent events, each named after its type if it has one."""
    lines: Iterable[str] = ((f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
                            for each in values)
    return Response((line.encode() for line in lines), headers={"Content-Type": "text/event-stream"})


def _unauthorized() -> Response:
    return Response.json({"type": "error", "error": {"type": "authentication_error", "message": "unknown key"}}, 401)


def anthropic(request: Request, command: str | None = None) -> Response:
    """With a `command`, the model has the Bash tool run it before it answers."""
    if request.path == "/api/hello":
        return Response.json({})
    if request.headers["x-api-key"] != KEY and request.headers["Authorization"] != f"Bearer {ACCESS_TOKEN}":
        return _unauthorized()
    if request.path == "/api/oauth/profile":
        return Response.json({"account": {"uuid": "1", "email": "user@example.test"},
                              "organization": {"uuid": "2", "organization_type": "claude_max"}})
    if request.path != "/v1/messages":
        return Response.json({}, 404)

    asked = json.loads(request.body)
    block: oci.Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": ANSWER}
    if command and asked.get("tools") and b'"tool_use_id"' not in request.body:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": asked["model"], "content": []}
    return events({"type": "message_start", "message": message | {"usage": usage}},
                  {"type": "content_block_start", "index": 0, "content_block": block},
                  {"type": "content_block_delta", "index": 0, "delta": delta},
                  {"type": "content_block_stop", "index": 0},
                  {"type": "message_delta", "usage": usage,
                   "delta": {"stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn"}},
                  {"type": "message_stop"})


def anthropic_login(request: Request) -> Response:
    if request.path != "/v1/oauth/token":
        return Response.json({})
    return Response.json({"token_type": "Bearer", "access_token": ACCESS_TOKEN, "refresh_token": REFRESH_TOKEN,
                          "expires_in": 28800, "scope": "user:inference user:profile"})


def openai(request: Request) -> Response:
    if request.headers["Authorization"] != f"Bearer {KEY}":
        return _unauthorized()
    if request.headers["Upgrade"]:
        return Response(status=426)  # tells Codex to do without WebSockets
    if request.path != "/v1/responses":
        return Response.json({}, 404)
    item = {"type": "message", "role": "assistant", "id": "msg_1", "content": [{"type": "output_text", "text": ANSWER}]}
    return events({"type": "response.created", "response": {"id": "resp_1"}},
                  {"type": "response.output_item.done", "item": item},
                  {"type": "response.completed", "response": {"id": "resp_1"}})


def gemini(request: Request) -> Response:
    if request.headers["x-goog-api-key"] != KEY:
        return _unauthorized()

    def candidate(text: str) -> oci.Json:
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}

    if request.path.endswith(":streamGenerateContent"):
        return events(candidate(ANSWER))
    # The CLI first asks which model should answer.
    choice = {"reasoning": "simple", "model_choice": "flash", "complexity_reasoning": "simple", "complexity_score": 1}
    return Response.json(candidate(json.dumps(choice)))
