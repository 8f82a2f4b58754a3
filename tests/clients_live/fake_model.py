"""A scripted fake model on loopback that streams in the four API formats that the agents use."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

GEMINI_MODEL = "stand-in"


class ScriptedToolCall(NamedTuple):
    """A scripted call of the offered tool whose name ends with `tool_suffix`."""

    tool_suffix: str
    arguments: dict | str
    """The tool arguments, or as a string, the JavaScript that current Codex models send."""


class FakeModelServer(ThreadingHTTPServer):
    """A model API server that makes one call from `script` per turn, then sends `final_message`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ModelRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.final_message = [], "done"
        self.requests = []
        """The requests that offered the script's tools, unlike those that generate a title."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def get_text_after_call(self, turn):
        """Return all text that the agent sent after the scripted call at index `turn` returned."""
        request = self.requests[turn + 1]
        return "\n".join(
            _iter_strings([request.get(key) for key in ("messages", "input", "contents")])
        )

    def build_next_response(self, request):
        """Return the response to `request`: either text or a tool call.

        A tool call is a dict with its ID, the tool's name and namespace, and the arguments.
        """
        offered_tools = list(_iter_tools([*request.get("tools", ()), *request.get("input", ())]))
        if not any(
            _get_qualified_name(tool).endswith(self.script[0].tool_suffix) for tool in offered_tools
        ):
            return "The tool was not offered."
        self.requests.append(request)
        turn = len(self.requests) - 1
        if turn >= len(self.script):
            return self.final_message
        scripted_call = self.script[turn]
        tool = next(
            tool
            for tool in offered_tools
            if _get_qualified_name(tool).endswith(scripted_call.tool_suffix)
        )
        if isinstance(scripted_call.arguments, str):
            return {
                "id": f"call_{turn}",
                **tool,
                "type": "custom_tool_call",
                "input": scripted_call.arguments,
            }
        return {"id": f"call_{turn}", **tool, "arguments": json.dumps(scripted_call.arguments)}


def _iter_tools(tools):
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from (
                {"name": member["name"], "namespace": tool["name"]} for member in tool["tools"]
            )
        elif nested_tools := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _iter_tools(nested_tools)
        elif "call_id" not in tool and (name := tool.get("function", tool).get("name")):
            yield {"name": name}


def _get_qualified_name(tool):
    """Return the name of `tool`, with its namespace and a double underscore as the separator.

    Some clients join the server name and the tool name with one underscore or a hyphen.
    """
    name = "__".join(filter(None, [tool.get("namespace"), tool["name"]]))
    return re.sub("-shell[_-]shell$", "-shell__shell", name)


def _iter_strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def _iter_messages_events(response):
    usage = {"input_tokens": 10, "output_tokens": 10}
    if isinstance(response, str):
        block, stop_reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": response}
    else:
        block = {"type": "tool_use", "id": response["id"], "name": response["name"], "input": {}}
        delta, stop_reason = (
            {"type": "input_json_delta", "partial_json": response["arguments"]},
            "tool_use",
        )
    message_id = "msg_" + block.get("id", "text")
    message = {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": "x",
        "content": [],
    }
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def _iter_completions_events(response):
    delta, finish_reason = {"content": response}, "stop"
    if not isinstance(response, str):
        function = {"name": response["name"], "arguments": response["arguments"]}
        call = {"index": 0, "id": response["id"], "type": "function", "function": function}
        delta, finish_reason = {"tool_calls": [call]}, "tool_calls"
    chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "x"}
    yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}
    yield "[DONE]"


def _iter_responses_events(response):
    if isinstance(response, str):
        content = [{"type": "output_text", "text": response}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": response["id"], **response}
    yield {"type": "response.created", "response": {"id": "reply"}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": "reply"}}


def _iter_gemini_events(response):
    part = {"text": response}
    if not isinstance(response, str):
        part = {
            "functionCall": {"name": response["name"], "args": json.loads(response["arguments"])}
        }
    content = {"role": "model", "parts": [part]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}]}


_EVENT_GENERATORS = {
    f"/v1beta/models/{GEMINI_MODEL}:streamGenerateContent": _iter_gemini_events,
    "/v1/messages": _iter_messages_events,
    "/v1/chat/completions": _iter_completions_events,
    "/v1/responses": _iter_responses_events,
}


class _ModelRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (iter_events := _EVENT_GENERATORS.get(self.path.partition("?")[0])):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in iter_events(self.server.build_next_response(request)):
            event_line = f"event: {event['type']}\n" if "type" in event else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write(f"{event_line}data: {data}\n\n".encode())
        return None

    def log_message(self, *_):
        pass
