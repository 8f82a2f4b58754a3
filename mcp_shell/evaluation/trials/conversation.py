"""The agent loop: call the model and run its tool calls until it answers or reaches a limit."""

import itertools
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import anyio

from mcp_shell.core.text import format_count
from mcp_shell.evaluation.trials.models.chat import (
    AccountError,
    Chat,
    ModelReply,
    ModelToolCall,
    ModelToolResult,
    PriceFunction,
    ProviderError,
    TokenUsage,
    TransientError,
)
from mcp_shell.evaluation.trials.spans import TrialSpanFactory, record_failure, record_reply
from mcp_shell.evaluation.trials.throttle import RateLimiter, compute_backoff_s
from mcp_shell.importers.runs.layout import AgentExecution, RunSettings, StopReason
from mcp_shell.importers.trial_errors import is_agent_failure

# Keep-alive lines reset the SDKs' timeout, so each request needs a separate deadline.
_REQUEST_TIMEOUT_S = 600

ToolRunner = Callable[[ModelToolCall], Awaitable[ModelToolResult]]


def get_request_timeout_s(settings: RunSettings) -> float:
    """Return the timeout of one request, in seconds.

    It grows with `settings.max_seconds`, because a local model may be slow.
    """
    return max(_REQUEST_TIMEOUT_S, settings.max_seconds * 2 / 3)


class Conversation:
    def __init__(
        self,
        chat: Chat,
        run_tool: ToolRunner,
        settings: RunSettings,
        limiter: RateLimiter,
        spans: TrialSpanFactory,
        compute_price: PriceFunction | None,
    ) -> None:
        self._chat = chat
        self._run_tool = run_tool
        self._settings = settings
        self._limiter = limiter
        self._spans = spans
        self._compute_price = compute_price
        self._replies: list[ModelReply] = []
        self._timeout_scope = anyio.CancelScope()
        self._request_start_time: float | None = None

    async def run_agent(self) -> AgentExecution:
        """Run the agent loop and return its record.

        Provider and tool errors are recorded instead of raised, so that the message history is
        kept.
        """
        self._timeout_scope.deadline = anyio.current_time() + self._settings.max_seconds
        try:
            with self._timeout_scope:
                return await self._run_turns()
            return self._build_timeout_execution()
        except AccountError as error:
            return self._build_execution(StopReason.ACCOUNT, str(error))
        except ProviderError as error:
            stop = StopReason.LIMIT if is_agent_failure(str(error)) else StopReason.PROVIDER
            return self._build_execution(stop, str(error))
        except Exception as error:
            return self._build_execution(StopReason.CRASH, describe_crash(error))
        finally:
            await self._chat.aclose()

    async def _run_turns(self) -> AgentExecution:
        for _ in range(self._settings.max_turns):
            token_count = (self._count_tokens("input") or 0) + (self._count_tokens("output") or 0)
            if token_count >= self._settings.max_tokens:
                return self._build_execution(
                    StopReason.LIMIT, f"reached the token limit after {token_count:,} tokens"
                )
            reply = await self._request_with_retries()
            if reply.token_cap_field:
                return self._build_execution(
                    StopReason.CAP, _format_token_cap_error(reply), reply.text
                )
            if reply.is_truncated:
                message = f"the reply ended with {reply.finish_reason}"
                return self._build_execution(StopReason.ANSWERED, message, reply.text)
            if reply.tool_calls:
                self._chat.add_tool_results(
                    [await self._run_tool(request) for request in reply.tool_calls]
                )
            elif not reply.is_paused:
                return self._build_execution(
                    StopReason.ANSWERED, _diagnose_unparsed_call(reply), reply.text
                )
        return self._build_execution(
            StopReason.LIMIT, f"reached the turn limit of {self._settings.max_turns}"
        )

    async def _request_with_retries(self) -> ModelReply:
        for attempt in itertools.count():
            with self._suspend_timeout():
                await self._limiter.acquire_slot()
            try:
                return await self._send_request()
            except TransientError as error:
                if attempt >= self._limiter.retries:
                    raise ProviderError(
                        f"{error}; tried {format_count(attempt + 1, 'time')}"
                    ) from None
                with self._suspend_timeout():
                    await anyio.sleep(compute_backoff_s(error, attempt))
        raise AssertionError("unreachable")

    async def _send_request(self) -> ModelReply:
        self._request_start_time = anyio.current_time()
        timeout_s = get_request_timeout_s(self._settings)
        with self._spans.start_chat_span() as span:
            try:
                with anyio.fail_after(timeout_s):
                    reply = await self._chat.request_reply()
            except TimeoutError:
                record_failure(span, "timeout")
                raise TransientError(f"the request timed out after {timeout_s:.0f} s") from None
            except ProviderError as error:
                record_failure(span, type(error).__name__)
                raise
            record_reply(span, reply)
        self._request_start_time = None
        self._replies.append(reply)
        return reply

    @contextmanager
    def _suspend_timeout(self) -> Iterator[None]:
        """Suspend the trial's timeout, so that rate-limit waits do not count as agent time."""
        remaining_s = self._timeout_scope.deadline - anyio.current_time()
        self._timeout_scope.deadline = math.inf
        yield
        self._timeout_scope.deadline = anyio.current_time() + remaining_s

    def _count_tokens(self, usage_field: str) -> int | None:
        counts = [
            n for reply in self._replies if (n := getattr(reply.usage, usage_field)) is not None
        ]
        return sum(counts) if counts else None

    def _build_timeout_execution(self) -> AgentExecution:
        limit_s = self._settings.max_seconds
        elapsed_s = (
            0
            if self._request_start_time is None
            else anyio.current_time() - self._request_start_time
        )
        # If one request took most of the time, attribute the timeout to the provider, not to the
        # agent.
        if elapsed_s > limit_s / 2:
            return self._build_execution(
                StopReason.PROVIDER, f"the request timed out after {elapsed_s:.0f} s"
            )
        return self._build_execution(StopReason.LIMIT, f"reached the time limit of {limit_s:g} s")

    def _build_execution(
        self, stop: StopReason, error: str | None, last_message: str | None = None
    ) -> AgentExecution:
        return AgentExecution(
            stop=stop,
            error=error,
            last_message=last_message,
            messages=self._chat.messages,
            answered_by=tuple(sorted({reply.model for reply in self._replies if reply.model})),
            turns=len(self._replies),
            input_tokens=self._count_tokens("input"),
            output_tokens=self._count_tokens("output"),
            cached_tokens=self._count_tokens("cache_read"),
            reasoning_tokens=self._count_tokens("reasoning"),
            cost_usd=self._compute_cost(),
        )

    def _compute_cost(self) -> float | None:
        """Return the total cost in USD, or None if the cost of any reply is unknown.

        With no replies, the cost is 0 if the model has a known price, and None otherwise.
        """
        replies = self._replies or [ModelReply(usage=TokenUsage(0, 0))]
        costs = [
            cost
            for reply in replies
            if self._compute_price and (cost := self._compute_price(reply)) is not None
        ]
        return math.fsum(costs) if len(costs) == len(replies) else None


def _format_token_cap_error(reply: ModelReply) -> str:
    size = f" of {reply.usage.output:,}" if reply.usage.output else ""
    return (
        f"the reply was truncated at the token cap{size}; raise `{reply.token_cap_field}` with "
        "--request"
    )


def _diagnose_unparsed_call(reply: ModelReply) -> str | None:
    """Return an error message if the endpoint failed to parse a tool call, or None.

    A local server either leaves such a call in the text of `reply` or drops it.
    """
    if "<tool_call>" in reply.text:
        return "the endpoint left a tool call as text"
    if not reply.text.strip() and (output_tokens := reply.usage.output):
        return f"the endpoint passed on none of the model's {format_count(output_tokens, 'token')}"
    return None


def describe_crash(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"the trial crashed: {type(error).__name__}: {error}"
