"""A fake provider on loopback that returns scripted replies and enforces the real API's rules."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.evaluation.trials.fake_streams import iter_events

API_KEY = "stand-in-key-0123456789"
KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "kimi": "MOONSHOT_API_KEY",
    "openai": "OPENAI_API_KEY",
}
RESPONSE_MODEL = "model-2026-12"


class FakeReply(NamedTuple):
    """A scripted reply. Each call is a tool name and its arguments, as an object or as raw text."""

    text: str = ""
    calls: tuple = ()
    finish: str | None = None
    keep_alive_s: float = 0
    usage: dict | None = None


class FakeHttpError(NamedTuple):
    status: int
    kind: str = "server_error"
    message: str = "something went wrong"
    retry_after: str | None = "0"
    raw: bytes | None = None


class RecordedRequest(NamedTuple):
    headers: dict
    body: dict
    received_at: float

    @property
    def prompt(self):
        return next(message["content"] for message in self.history if message.get("role") == "user")

    @property
    def history(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def turn(self):
        return sum(
            message.get("role") == "assistant" for message in self.body.get("messages", ())
        ) + sum(item.get("type") == "reasoning" for item in self.body.get("input", ()))

    @property
    def results(self):
        """The text of each tool result in the history."""
        if "input" in self.body:
            return [item["output"] for item in self.history if "output" in item]
        texts = [
            message["content"] for message in self.body["messages"] if message["role"] == "tool"
        ]
        block_lists = [
            message["content"]
            for message in self.body["messages"]
            if isinstance(message["content"], list)
        ]
        return texts + [
            block["content"]
            for blocks in block_lists
            for block in blocks
            if block["type"] == "tool_result"
        ]


def make_shell_reply(*commands):
    return FakeReply(calls=tuple(("shell", {"command": command}) for command in commands))


def make_tool_reply(tool, **arguments):
    return FakeReply(calls=((tool, arguments),))


def make_record_reply(answer, *evidence):
    return FakeReply(calls=(("record", {"answer": answer, "evidence": list(evidence)}),))


def make_final_reply(answer, *evidence):
    return FakeReply(json.dumps({"answer": answer, "evidence": list(evidence)}))


def make_prompt_responder(scripts):
    """Return a responder that replays the replies in `scripts` for a request's prompt."""
    return lambda request: scripts[request.prompt][request.turn]


class FakeProvider(ThreadingHTTPServer):
    def __init__(self, provider, respond, faults=()):
        super().__init__(("127.0.0.1", 0), _ProviderRequestHandler)
        self.provider, self.respond, self.faults = provider, respond, list(faults)
        self.requests, self.violations = [], []
        self.issued_messages, self.replies = [], []
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}{'/v1' if provider == 'kimi' else ''}"
        self.options = ["--model", f"{provider}:model", "--base-url", self.url]
        self.env = {KEY_VARIABLES[provider]: API_KEY}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore errors, such as the broken pipe from a client that a test killed."""

    def handle_model_request(self, path, request):
        is_anthropic = self.provider == "anthropic"
        key = request.headers.get("x-api-key" if is_anthropic else "authorization", "")
        with self.lock:
            self.requests.append(request)
            if key != (API_KEY if is_anthropic else f"Bearer {API_KEY}"):
                return FakeHttpError(401, "authentication_error", f"incorrect key: {key}")
            iter_violations = _iter_anthropic_violations if is_anthropic else _iter_chat_violations
            iter_violations = (
                _iter_responses_violations if path == "/responses" else iter_violations
            )
            if violations := [
                *iter_violations(self.provider, path, request),
                *self._iter_history_violations(request),
            ]:
                self.violations += violations
                return FakeHttpError(400, "invalid_request_error", violations[0])
            if self.faults:
                return self.faults.pop(0)
        return self.respond(request)

    def _iter_history_violations(self, request):
        for message in request.body.get("messages", ()):
            if message["role"] == "assistant" and message not in self.issued_messages:
                yield (
                    "an assistant message was modified or fabricated, or its reasoning was dropped"
                )
        items = [item for item in request.body.get("input", ())[1:] if "output" not in item]
        turns = [
            turn for turn in self.issued_messages if isinstance(turn, list) and turn[-1] in items
        ]
        if items != [item for turn in turns for item in turn]:
            yield "an output item was modified, or was sent back without its reasoning"

    def build_response_body(self, path, reply):
        with self.lock:
            build_body = _build_anthropic_body if self.provider == "anthropic" else _build_chat_body
            build_body = _build_responses_body if path == "/responses" else build_body
            message, body = build_body(reply, len(self.issued_messages))
            body["usage"] |= reply.usage or {}
            self.issued_messages.append(message)
        body = {"id": f"reply-{len(self.issued_messages)}", "model": RESPONSE_MODEL, **body}
        self.replies.append(body)
        return body


def _iter_chat_violations(provider, path, request):
    body = request.body
    thinking = body.get("thinking") != {"type": "disabled"}
    if path != ("/v1" if provider == "kimi" else "") + "/chat/completions":
        yield f"no such path: {path}"
    if body.get("tools") == []:
        yield "tools may not be empty"
    if body.get("tool_choice", "auto") not in ("auto", "none") and thinking:
        yield "a tool call may not be forced while thinking"
    if provider == "kimi":
        for name, fixed_value in {
            "temperature": 1,
            "top_p": 0.95,
            "n": 1,
            "thinking": None,
        }.items():
            if body.get(name, fixed_value) != fixed_value:
                yield f"{name} is fixed"
    call_ids = [
        call["id"] for message in body["messages"] for call in message.get("tool_calls", ())
    ]
    if call_ids != [
        message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"
    ]:
        yield "every call id needs a tool message"


def _iter_responses_violations(_, __, request):
    body = request.body
    if body.get("store") is False and "reasoning.encrypted_content" not in body.get("include", ()):
        yield "`include` must request reasoning.encrypted_content when `store` is false"
    for tool in body.get("tools", ()):
        schema = tool["parameters"]
        if tool.get("strict", True) and set(schema["required"]) != set(schema["properties"]):
            yield "in strict mode every property is required"
    ids = {"function_call": [], "function_call_output": []}
    for item in body["input"]:
        ids.get(item.get("type"), []).append(item.get("call_id"))
    if ids["function_call"] != ids["function_call_output"]:
        yield "every function call needs an output"


def _iter_anthropic_violations(_, path, request):
    body = request.body
    if path != "/v1/messages" or request.headers.get("anthropic-version") != "2023-06-01":
        yield "wrong path or version"
    if "max_tokens" not in body:
        yield "max_tokens is required"
    for name in {"temperature", "top_p", "top_k", "thinking"} & set(body):
        yield f"{name} is not supported"
    if body.get("tool_choice", {"type": "auto"})["type"] != "auto":
        yield "a tool call may not be forced"
    if any(set(tool) != {"name", "description", "input_schema"} for tool in body.get("tools", ())):
        yield "a tool must have exactly a name, a description and an input_schema"
    for message, next_message in zip(body["messages"], [*body["messages"][1:], None], strict=True):
        if message["role"] not in ("user", "assistant"):
            yield f"no such role: {message['role']}"
        call_ids = _get_block_ids(message, "tool_use", "id")
        if call_ids and (
            not next_message
            or call_ids != _get_block_ids(next_message, "tool_result", "tool_use_id")
        ):
            yield "each tool_use needs a tool_result in the next message"


def _get_block_ids(message, kind, key):
    blocks = message["content"] if isinstance(message["content"], list) else []
    return [block[key] for block in blocks if block["type"] == kind]


def _build_chat_body(reply, reply_index):
    message = {
        "role": "assistant",
        "content": reply.text or None,
        "reasoning_content": f"hm {reply_index}",
    }
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": f"call-{reply_index}-{index}", "type": "function"}
        message.setdefault("tool_calls", []).append(
            {**call, "function": {"name": name, "arguments": text}}
        )
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    return message, {
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {**usage, "prompt_tokens_details": {"cached_tokens": 60}},
    }


def _build_responses_body(reply, reply_index):
    items = [
        {"type": "reasoning", "id": f"rs_{reply_index}", "summary": [], "encrypted_content": "x"}
    ]
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "role": "assistant", "status": "completed"}
        items.append({**message, "id": f"msg_{reply_index}", "content": [text]})
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call_id = f"call-{reply_index}-{index}"
        items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": text})
    status_fields = {"status": "completed"}
    if reply.finish == "server_error":
        status_fields = {"status": "failed", "error": {"code": reply.finish, "message": "it broke"}}
    elif reply.finish:
        status_fields = {"status": "incomplete", "incomplete_details": {"reason": reply.finish}}
    return items, {
        **status_fields,
        "object": "response",
        "created_at": 0,
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
            "output_tokens": 10,
            "output_tokens_details": {"reasoning_tokens": 4},
            "total_tokens": 110,
        },
    }


def _build_anthropic_body(reply, reply_index):
    content = [
        {"type": "thinking", "thinking": f"hm {reply_index}", "signature": f"signed-{reply_index}"}
    ]
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"toolu-{reply_index}-{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": content}
    return message, {
        **message,
        "type": "message",
        "stop_reason": reply.finish or ("tool_use" if reply.calls else "end_turn"),
        "usage": {
            "input_tokens": 40,
            "cache_read_input_tokens": 60,
            "output_tokens": 10,
            "output_tokens_details": {"thinking_tokens": 4},
        },
    }


class _ProviderRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.handle_model_request(
            self.path, RecordedRequest(headers, body, time.monotonic())
        )
        failed = isinstance(reply, FakeHttpError)
        self.send_response(reply.status if failed else 200)
        error_type = "text/html" if failed and reply.raw else "application/json"
        self.send_header("content-type", error_type if failed else "text/event-stream")
        if failed and reply.retry_after:
            self.send_header("retry-after", reply.retry_after)
        self.end_headers()
        if failed:
            error = {"error": {"type": reply.kind, "message": reply.message}}
            self.wfile.write(reply.raw or json.dumps(error).encode())
            return
        for _ in range(round(reply.keep_alive_s / 0.05)):
            self.wfile.write(b"\n")
            time.sleep(0.05)
        assert body["stream"]
        for event in iter_events(self.server.build_response_body(self.path, reply)):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
