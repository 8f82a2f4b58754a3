"""The provider-independent interface between the agent loop and a model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol


class Endpoint(NamedTuple):
    base_url: str
    key: str
    model: str
    request: dict[str, Any]


class ModelToolDefinition(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class ChatPrompt(NamedTuple):
    """The initial input of a conversation."""

    system: str
    user: str
    tools: Sequence[ModelToolDefinition] = ()


class ModelToolCall(NamedTuple):
    """A tool call requested by a model. It is recorded as a call only if it reaches the server."""

    id: str
    name: str
    arguments: Any
    """The arguments as the model sent them, which may not be a JSON object."""


class ModelToolResult(NamedTuple):
    id: str
    text: str
    is_error: bool


class TokenUsage(NamedTuple):
    """Token counts. `input` includes tokens read from or written to a cache."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None


class ModelReply(NamedTuple):
    text: str = ""
    tool_calls: Sequence[ModelToolCall] = ()
    finish_reason: str | None = None
    is_truncated: bool = False
    """True if the provider ended the reply early, in which case its tool calls must not run."""
    token_cap_field: str | None = None
    """The request field that sets the token cap, if the reply was truncated at that cap."""
    is_paused: bool = False
    """True if the model must be called again with no new input."""
    id: str | None = None
    model: str | None = None
    usage: TokenUsage = TokenUsage()
    cost_usd: float | None = None
    """The cost reported by the provider."""


PriceFunction = Callable[[ModelReply], float | None]
"""A function that returns the cost of a reply in USD, or None if it is unknown."""


class ProviderError(Exception):
    """A request failure that a retry would not fix."""


class TransientError(ProviderError):
    """A request failure that can be retried."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class AccountError(ProviderError):
    """An invalid API key or an exhausted balance, which would also fail every other request."""


class Chat(Protocol):
    """One conversation. Its history is append-only, because providers reject an edited history."""

    messages: list[dict[str, Any]]

    async def request_reply(self) -> ModelReply:
        """Send the history once and append the reply. On failure, leave the history unchanged."""

    def add_tool_results(self, results: Sequence[ModelToolResult]) -> None: ...

    async def aclose(self) -> None: ...
