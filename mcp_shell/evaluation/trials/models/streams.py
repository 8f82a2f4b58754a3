"""Assembly of each API's stream of events into the body that it would have sent unstreamed.

Each function returns an empty body if the stream ended early, which fails its validation.
"""

from collections.abc import Sequence
from typing import Any

from mcp_shell.core.json_text import try_parse_json

JsonObject = dict[str, Any]

_WHOLE_VALUE_KEYS = ("role", "type", "id", "format")


def assemble_message(events: Sequence[JsonObject]) -> JsonObject:
    """Return the body for the `events` of Anthropic's Messages API."""
    message: JsonObject = {}
    blocks: dict[int, JsonObject] = {}
    for event in events:
        match event["type"]:
            case "message_start":
                message = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key != "type"}
                _merge_delta(blocks[event["index"]], delta)
            case "message_delta":
                usage = _drop_nulls(event.get("usage") or {})
                message |= event["delta"] | {"usage": (message.get("usage") or {}) | usage}
            case "message_stop":
                return message | {"content": [*map(_decode_tool_input, blocks.values())]}
    return {}


def assemble_completion(chunks: Sequence[JsonObject]) -> JsonObject:
    """Return the body for the `chunks` of the Chat Completions API."""
    body: JsonObject = {}
    choice: JsonObject = {}
    message: JsonObject = {}
    tool_calls: dict[int, JsonObject] = {}
    for chunk in chunks:
        body |= _drop_nulls(chunk)
        for chunk_choice in chunk.get("choices") or ():
            choice |= _drop_nulls(chunk_choice)
            delta = dict(chunk_choice.get("delta") or {})
            for fragment in delta.pop("tool_calls", None) or ():
                index = fragment.pop("index", len(tool_calls))
                _merge_delta(tool_calls.setdefault(index, {}), fragment)
            _merge_delta(message, delta)
    if tool_calls:
        message["tool_calls"] = list(tool_calls.values())
    if "finish_reason" not in choice:
        return {}
    # Kimi reports the usage inside the choice.
    return {"usage": choice.get("usage")} | body | {"choices": [choice | {"message": message}]}


def assemble_response(events: Sequence[JsonObject]) -> JsonObject:
    """Return the body for the `events` of the Responses API, whose last event repeats it."""
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    for event in events:
        if event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            return {**event["response"], "output": event["response"].get("output") or items}
    return {}


def _merge_delta(target: JsonObject, delta: JsonObject) -> None:
    for key, value in delta.items():
        if target.get(key) is None:
            target[key] = value
        elif isinstance(value, dict):
            _merge_delta(target[key], value)
        elif isinstance(value, str | list) and key not in _WHOLE_VALUE_KEYS:
            target[key] += value


def _decode_tool_input(block: JsonObject) -> JsonObject:
    # The JSON is incomplete if the reply reached its token cap, in which case no call runs.
    if text := block.pop("partial_json", ""):
        block["input"] = try_parse_json(text) or {}
    return block


def _drop_nulls(fields: JsonObject) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}
