"""The Chat Completions API, used by DeepSeek, Kimi and other OpenAI-compatible providers."""

import json
from collections.abc import Sequence
from typing import Any, cast

import openai
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from mcp_shell.evaluation.trials.models import streams, wire
from mcp_shell.evaluation.trials.models.chat import (
    ChatPrompt,
    Endpoint,
    ModelReply,
    ModelToolCall,
    ModelToolResult,
    TokenUsage,
    TransientError,
)
from mcp_shell.evaluation.trials.models.wire import make_nested_field

_TRANSIENT_FINISH_REASONS = ("insufficient_system_resource", "aborted")
_TRUNCATED_FINISH_REASONS = ("length", "content_filter")


class _CompletionToolCall(BaseModel):
    id: str
    name: str = Field(validation_alias=AliasPath("function", "name"))
    arguments: Any = make_nested_field("function", "arguments")


class _Completion(BaseModel):
    id: str | None = None
    model: str | None = None
    message: dict[str, Any] = Field(validation_alias=AliasPath("choices", 0, "message"))
    content: str | list[dict[str, Any]] | None = make_nested_field(
        "choices", 0, "message", "content"
    )
    requests: list[_CompletionToolCall] | None = make_nested_field(
        "choices", 0, "message", "tool_calls"
    )
    finish_reason: str | None = make_nested_field("choices", 0, "finish_reason")
    input: int | None = make_nested_field("usage", "prompt_tokens")
    output: int | None = make_nested_field("usage", "completion_tokens")
    cache_read: int | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("usage", "prompt_tokens_details", "cached_tokens"),
            AliasPath("usage", "prompt_cache_hit_tokens"),  # DeepSeek's field name.
            AliasPath("usage", "cached_tokens"),  # Kimi's field name.
        ),
    )
    cache_write: int | None = make_nested_field(
        "usage", "prompt_tokens_details", "cache_write_tokens"
    )
    reasoning: int | None = make_nested_field(
        "usage", "completion_tokens_details", "reasoning_tokens"
    )
    cost: Any = make_nested_field("usage", "cost")


class CompletionsChat:
    """A Chat Completions conversation.

    It sends no sampling parameter and forces no tool, because Kimi and DeepSeek in thinking mode
    reject both.
    """

    def __init__(self, endpoint: Endpoint, prompt: ChatPrompt) -> None:
        self.messages: list[dict[str, Any]] = [
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": prompt.user},
        ]
        self._tools: list[Any] = [
            {
                "type": "function",
                "function": {"name": name, "description": description, "parameters": schema},
            }
            for name, description, schema in prompt.tools
        ]
        self._endpoint = endpoint
        uses_new_cap_field = "max_completion_tokens" in endpoint.request or "kimi" in endpoint.model
        self._token_cap_field = "max_completion_tokens" if uses_new_cap_field else "max_tokens"
        self._client = create_client(endpoint)

    async def request_reply(self) -> ModelReply:
        request = self._client.chat.completions.with_raw_response.create(
            model=self._endpoint.model,
            messages=cast(Any, self.messages),
            tools=self._tools or openai.omit,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=self._endpoint.request,
        )
        body = await wire.send_request(openai, request, streams.assemble_completion, _Completion)
        if body.finish_reason in _TRANSIENT_FINISH_REASONS:
            raise TransientError(f"the provider aborted its reply: {body.finish_reason}")
        # Append the complete message, because DeepSeek and Kimi return 400 if `reasoning_content`
        # is not sent back.
        self.messages.append({"role": "assistant", **body.message})
        parts = body.content if isinstance(body.content, list) else [{"text": body.content or ""}]
        return ModelReply(
            text="".join(str(part.get("text", "")) for part in parts),
            tool_calls=[
                ModelToolCall(tool_call.id, tool_call.name, decode_arguments(tool_call.arguments))
                for tool_call in body.requests or ()
            ],
            finish_reason=body.finish_reason,
            is_truncated=body.finish_reason in _TRUNCATED_FINISH_REASONS,
            token_cap_field=self._token_cap_field if body.finish_reason == "length" else None,
            id=body.id,
            model=body.model,
            usage=TokenUsage(
                body.input, body.output, body.cache_read, body.cache_write, body.reasoning
            ),
            cost_usd=wire.parse_cost_usd(body.cost),
        )

    def add_tool_results(self, results: Sequence[ModelToolResult]) -> None:
        self.messages += [
            {"role": "tool", "tool_call_id": result.id, "content": result.text}
            for result in results
        ]

    async def aclose(self) -> None:
        await self._client.close()


def create_client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        api_key=endpoint.key,
        base_url=endpoint.base_url,
        max_retries=0,
        timeout=None,  # `Conversation` enforces the timeout.
        http_client=wire.create_http_client(openai, {"authorization": f"Bearer {endpoint.key}"}),
    )


def decode_arguments(arguments: Any) -> Any:
    """Parse `arguments` as JSON, or return them unchanged so that the model gets an error."""
    try:
        return json.loads(arguments or "{}")
    except ValueError, TypeError, RecursionError:
        return arguments
