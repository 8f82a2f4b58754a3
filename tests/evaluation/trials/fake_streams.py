"""The events in which each provider's API streams a response body, in small fragments."""

import json
from itertools import batched


def iter_events(body):
    if "choices" in body:
        return _iter_completion_chunks(body)
    if "output" in body:
        return [{"type": f"response.{body['status']}", "response": body}]
    return _iter_message_events(body)


def _split_text(text):
    return ["".join(chars) for chars in batched(text, 7, strict=False)] or [""]


def _iter_completion_chunks(body):
    (choice,) = body["choices"]
    message = dict(choice["message"])
    tool_calls, deltas = message.pop("tool_calls", ()), []
    for key, value in message.items():
        is_text = isinstance(value, str) and key != "role"
        deltas += [{key: part} for part in (_split_text(value) if is_text else [value])]
    for index, call in enumerate(tool_calls):
        first, *rest = _split_text(call["function"]["arguments"])
        fragments = [call | {"function": call["function"] | {"arguments": first}}]
        fragments += [{"function": {"arguments": part}} for part in rest]
        deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
    for delta in deltas:
        yield body | {"usage": None, "choices": [{"delta": delta, "finish_reason": None}]}
    yield {"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield body | {"choices": []}


def _iter_message_events(body):
    usage = body["usage"] | {"output_tokens": 1}
    yield {
        "type": "message_start",
        "message": body | {"content": [], "stop_reason": None, "usage": usage},
    }
    for index, block in enumerate(body["content"]):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        start = block | dict.fromkeys(texts, "")
        if "input" in block:
            start["input"], texts["partial_json"] = {}, json.dumps(block["input"])
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for key, text in texts.items():
            for part in _split_text(text):
                delta = {"type": f"{key}_delta", key: part}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": body["stop_reason"]},
        "usage": body["usage"],
    }
    yield {"type": "message_stop"}
