"""A model server on loopback that makes an agent call tools from a script."""

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json


def objects(value: object) -> Iterator[Json]:
    """Every object inside a JSON value, in document order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


def is_tool_result(item: Json) -> bool:
    return (
        item.get("role") == "tool"
        or item.get("type") in ("tool_result", "function_call_output")
        or "functionResponse" in item
    )


def anthropic(call: Call | None, name: str) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": name, "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{name}", "role": "assistant", "model": "scripted", "content": []}
    end = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"type": "message", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(call: Call | None, name: str) -> list[Json]:
    text = [{"type": "output_text", "text": "done"}]
    item: Json = {"type": "message", "role": "assistant", "content": text}
    if call:
        item = {"type": "function_call", "call_id": name, "name": call.tool}
        item["arguments"] = json.dumps(call.arguments)
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name}},
    ]


def gemini(call: Call | None) -> Json:
    part: Json | None = (
        {"functionCall": {"name": call.tool, "args": call.arguments}} if call else None
    )
    content = {"role": "model", "parts": [part or {"text": "done"}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def chat(call: Call | None, name: str, is_streamed: bool) -> Json:
    message: Json = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        calls = [{"index": 0, "id": name, "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
    choice = {
        "index": 0,
        "delta" if is_streamed else "message": message,
        "finish_reason": "tool_calls" if call else "stop",
    }
    return {
        "id": name,
        "object": "chat.completion.chunk" if is_streamed else "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [choice],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def stream(events: list[Json]) -> str:
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )


class Model(ThreadingHTTPServer):
    """`results[n]` is what the agent told the model about `script[n]`, as JSON."""

    def __init__(self, script: Sequence[Call]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.results: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path: str, request: Json) -> tuple[str, str]:
        """The content type and the body."""
        results = [json.dumps(item) for item in objects(request) if is_tool_result(item)]
        self.results = max(self.results, results, key=len)
        step, name = len(results), f"call_{len(results)}"
        # A request without tools wants a title or a summary.
        call = self.script[step] if request.get("tools") and step < len(self.script) else None
        if path.endswith("/messages"):
            return "text/event-stream", stream(anthropic(call, name))
        if path.endswith("/responses"):
            return "text/event-stream", stream(responses(call, name))
        if path.endswith(":streamGenerateContent"):
            return "text/event-stream", stream([gemini(call)])
        if path.endswith(":generateContent"):
            return "application/json", json.dumps(gemini(None))
        if request.get("stream"):
            return "text/event-stream", stream([chat(call, name, True)]) + "data: [DONE]\n\n"
        return "application/json", json.dumps(chat(call, name, False))


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        kind, body = self.server.answer(self.path.partition("?")[0], request)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
