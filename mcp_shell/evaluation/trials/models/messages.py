"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any, cast

import anthropic
from pydantic import BaseModel

from mcp_shell.evaluation.trials.models import streams, wire
from mcp_shell.evaluation.trials.models.chat import (
    ChatPrompt,
    Endpoint,
    ModelReply,
    ModelToolCall,
    ModelToolResult,
    TokenUsage,
)
from mcp_shell.evaluation.trials.models.wire import make_nested_field

API_VERSION = "2023-06-01"
# The API requires a token cap. Thinking counts towards it, and this many tokens can still be
# generated within one request's timeout.
MAX_TOKENS = 32_000
_TRUNCATED_STOP_REASONS = (
    "max_tokens",
    "refusal",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
)


class _ContentBlock(BaseModel):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _AnthropicMessage(BaseModel):
    id: str | None = None
    model: str | None = None
    content: list[_ContentBlock]
    whole_content: Any = make_nested_field("content")
    stop_reason: str | None = None
    uncached: int | None = make_nested_field("usage", "input_tokens")
    output: int | None = make_nested_field("usage", "output_tokens")
    cache_read: int | None = make_nested_field("usage", "cache_read_input_tokens")
    cache_write: int | None = make_nested_field("usage", "cache_creation_input_tokens")
    reasoning: int | None = make_nested_field("usage", "output_tokens_details", "thinking_tokens")


class MessagesChat:
    """A Messages API conversation.

    It sends no sampling, thinking or tool-choice parameter, because current models reject them with
    status 400.
    """

    def __init__(self, endpoint: Endpoint, prompt: ChatPrompt) -> None:
        self.messages: list[dict[str, Any]] = [{"role": "user", "content": prompt.user}]
        self._instructions = prompt.system
        self._tools: list[Any] = [
            {"name": name, "description": description, "input_schema": schema}
            for name, description, schema in prompt.tools
        ]
        self._endpoint = endpoint
        headers = {"x-api-key": endpoint.key, "anthropic-version": API_VERSION}
        self._client = anthropic.AsyncAnthropic(
            api_key=endpoint.key,
            # This SDK appends /v1 itself, whereas OpenAI's expects it in the base URL.
            base_url=endpoint.base_url.rstrip("/").removesuffix("/v1"),
            max_retries=0,
            # With its default timeout, the SDK rejects a high token cap. `Conversation` enforces
            # the timeout.
            timeout=None,
            open_telemetry=False,
            http_client=wire.create_http_client(anthropic, headers),
        )

    async def request_reply(self) -> ModelReply:
        request = self._client.messages.with_raw_response.create(
            model=self._endpoint.model,
            max_tokens=MAX_TOKENS,
            cache_control={"type": "ephemeral"},
            system=self._instructions,
            messages=cast(Any, self.messages),
            tools=self._tools or anthropic.omit,
            stream=True,
            extra_body=self._endpoint.request,
        )
        message = await wire.send_request(
            anthropic, request, streams.assemble_message, _AnthropicMessage
        )
        # Append the complete content, because thinking blocks are signed and must be sent back
        # unchanged.
        self.messages.append({"role": "assistant", "content": message.whole_content})
        cached_tokens = (message.cache_read or 0) + (message.cache_write or 0)
        input_tokens = None if message.uncached is None else message.uncached + cached_tokens
        return ModelReply(
            text="".join(block.text for block in message.content if block.type == "text"),
            tool_calls=[
                ModelToolCall(block.id, block.name, block.input)
                for block in message.content
                if block.type == "tool_use"
            ],
            finish_reason=message.stop_reason,
            is_truncated=message.stop_reason in _TRUNCATED_STOP_REASONS,
            token_cap_field="max_tokens" if message.stop_reason == "max_tokens" else None,
            is_paused=message.stop_reason == "pause_turn",
            id=message.id,
            model=message.model,
            usage=TokenUsage(
                input_tokens,
                message.output,
                message.cache_read,
                message.cache_write,
                message.reasoning,
            ),
        )

    def add_tool_results(self, results: Sequence[ModelToolResult]) -> None:
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}
            for id, text, is_error in results
        ]
        self.messages.append({"role": "user", "content": blocks})

    async def aclose(self) -> None:
        await self._client.close()
