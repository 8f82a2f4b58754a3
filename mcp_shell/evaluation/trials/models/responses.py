"""OpenAI's Responses API, which its current models require for tool calls with reasoning."""

from collections.abc import Sequence
from typing import Any, cast

import openai
from pydantic import BaseModel, Field

from mcp_shell.evaluation.trials.models import streams, wire
from mcp_shell.evaluation.trials.models.chat import (
    AccountError,
    ChatPrompt,
    Endpoint,
    ModelReply,
    ModelToolCall,
    ModelToolResult,
    ProviderError,
    TokenUsage,
    TransientError,
)
from mcp_shell.evaluation.trials.models.completions import create_client, decode_arguments
from mcp_shell.evaluation.trials.models.wire import make_nested_field
from mcp_shell.secrets.excerpts import format_excerpt

_TRANSIENT_CODES = (None, "server_error", "rate_limit_exceeded")


class _OutputItem(BaseModel):
    type: str
    content: list[dict[str, Any]] | None = None
    call_id: str = ""
    name: str = ""
    arguments: Any = None


class _ResponseBody(BaseModel):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    items: list[_OutputItem] = Field(validation_alias="output")
    whole_items: Any = make_nested_field("output")
    unfinished: str | None = make_nested_field("incomplete_details", "reason")
    error_code: str | None = make_nested_field("error", "code")
    error_message: str | None = make_nested_field("error", "message")
    input_tokens: int | None = make_nested_field("usage", "input_tokens")
    output_tokens: int | None = make_nested_field("usage", "output_tokens")
    cache_read: int | None = make_nested_field("usage", "input_tokens_details", "cached_tokens")
    cache_write: int | None = make_nested_field(
        "usage", "input_tokens_details", "cache_write_tokens"
    )
    reasoning: int | None = make_nested_field("usage", "output_tokens_details", "reasoning_tokens")
    cost: Any = make_nested_field("usage", "cost")


class ResponsesChat:
    """A Responses API conversation that stores nothing with the provider.

    The reasoning is received encrypted and sent back on each turn.
    """

    def __init__(self, endpoint: Endpoint, prompt: ChatPrompt) -> None:
        self.messages: list[dict[str, Any]] = [{"role": "user", "content": prompt.user}]
        self._instructions = prompt.system
        # Strict mode, the default here, would make every optional argument required.
        self._tools: list[Any] = [
            {
                "type": "function",
                "name": name,
                "description": description,
                "parameters": schema,
                "strict": False,
            }
            for name, description, schema in prompt.tools
        ]
        self._endpoint = endpoint
        self._client = create_client(endpoint)

    async def request_reply(self) -> ModelReply:
        request = self._client.responses.with_raw_response.create(
            model=self._endpoint.model,
            instructions=self._instructions,
            input=cast(Any, self.messages),
            tools=self._tools or openai.omit,
            store=False,
            include=["reasoning.encrypted_content"],
            stream=True,
            extra_body=self._endpoint.request,
        )
        body = await wire.send_request(openai, request, streams.assemble_response, _ResponseBody)
        if body.status not in (None, "completed", "incomplete"):
            error_class = TransientError if body.error_code in _TRANSIENT_CODES else ProviderError
            if wire.is_account_error(body.error_code or ""):
                error_class = AccountError
            reason = format_excerpt(body.error_message or str(body.status), 300)
            raise error_class(f"the provider aborted its reply: {reason}")
        self.messages += body.whole_items
        parts = [
            part for item in body.items if item.type == "message" for part in item.content or ()
        ]
        tokens = (body.input_tokens, body.output_tokens)
        return ModelReply(
            text="".join(str(part.get("text") or part.get("refusal") or "") for part in parts),
            tool_calls=[
                ModelToolCall(item.call_id, item.name, decode_arguments(item.arguments))
                for item in body.items
                if item.type == "function_call"
            ],
            finish_reason=body.unfinished or body.status,
            is_truncated=body.status == "incomplete",
            token_cap_field="max_output_tokens" if body.unfinished == "max_output_tokens" else None,
            id=body.id,
            model=body.model,
            usage=TokenUsage(*tokens, body.cache_read, body.cache_write, body.reasoning),
            cost_usd=wire.parse_cost_usd(body.cost),
        )

    def add_tool_results(self, results: Sequence[ModelToolResult]) -> None:
        self.messages += [
            {"type": "function_call_output", "call_id": result.id, "output": result.text}
            for result in results
        ]

    async def aclose(self) -> None:
        await self._client.close()
