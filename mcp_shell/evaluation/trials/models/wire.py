"""HTTP handling shared by both SDKs: the request header allowlist and error classification."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from types import ModuleType
from typing import Any

import httpx2
from pydantic import AliasPath, BaseModel, Field

from mcp_shell.evaluation.trials.api_keys import redact_api_keys
from mcp_shell.evaluation.trials.models.chat import AccountError, ProviderError, TransientError
from mcp_shell.evaluation.trials.models.streams import JsonObject
from mcp_shell.secrets.excerpts import format_excerpt

_TRANSPORT_HEADERS = (
    "accept",
    "accept-encoding",
    "content-length",
    "content-type",
    "user-agent",
    "x-stainless-raw-response",  # The SDKs read this header back from the sent request.
)
_ACCOUNT_STATUSES = (401, 402, 403)
# Kimi and OpenAI report an empty balance or a spend limit as a 429, and Anthropic also as a 400.
_ACCOUNT_ERROR_SUBSTRINGS = (
    "exceeded_current_quota_error",
    "insufficient_quota",
    "billing_error",
    "credit balance is too low",
    "credit_balance_exhausted",
    "API usage limits",
    "spend_limit_reached",
    "_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
)
_TRANSIENT_STATUSES = (408, 409, 429)
_MAX_EXCERPT_CHARS = 300


def make_nested_field(first_key: str, *nested_keys: str | int) -> Any:
    """Return a pydantic field for a nested value, which is None if any key is missing."""
    return Field(None, validation_alias=AliasPath(first_key, *nested_keys))


def parse_cost_usd(cost: object) -> float | None:
    """Return `cost` in USD, or None if it is not a plausible number.

    Routers such as OpenRouter report the cost of each request. Other formats are ignored.
    """
    return float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e9 else None


def create_http_client(sdk: ModuleType, headers: Mapping[str, str]) -> Any:
    """Create the HTTP client of `sdk`, with its keep-alive, sending only `headers` of its own.

    The SDKs add organization ids, tokens and custom headers from the environment, whatever the base
    URL. Redirects are disabled, because the API key would be sent to the new URL.
    """

    async def filter_headers(request: httpx2.Request) -> None:
        for name in set(request.headers).difference(_TRANSPORT_HEADERS):
            del request.headers[name]
        request.headers.update({"host": request.url.netloc.decode(), **headers})

    return sdk.DefaultAsyncHttpxClient(
        event_hooks={"request": [filter_headers]}, follow_redirects=False
    )


async def send_request[Body: BaseModel](
    sdk: ModuleType,
    request: Awaitable[Any],
    assemble_body: Callable[[Sequence[JsonObject]], JsonObject],
    body_type: type[Body],
) -> Body:
    """Await the streaming raw-response `request` of `sdk`, and validate its body as `body_type`."""
    try:
        async with aclosing((await request).http_response) as response:
            await response.aread()
    except sdk.APIStatusError as error:
        raise _classify_http_error(error.response) from None
    except (sdk.APIConnectionError, httpx2.RequestError) as error:
        cause = str(error.__cause__ or "") or error
        raise TransientError(f"could not reach the provider: {cause}") from None
    try:
        # JSON can escape a lone surrogate, which could not be encoded in the next request.
        text = json.dumps(_parse_body(response, assemble_body), ensure_ascii=False)
        return body_type.model_validate(json.loads(text.encode(errors="replace")))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx2.SSEError:
        # A provider that sent keep-alive lines has already returned status 200 when it fails.
        message = (
            f"the provider's response is not a valid message: {_format_error_body(response.text)}"
        )
        raise TransientError(message) from None


def _parse_body(
    response: httpx2.Response, assemble_body: Callable[[Sequence[JsonObject]], JsonObject]
) -> Any:
    if "text/event-stream" not in response.headers.get("content-type", ""):
        return json.loads(response.content)  # Some compatible endpoints ignore `stream`.
    events = []
    for server_event in httpx2.EventSource(response, max_event_size=None):
        if server_event.data in ("", "[DONE]"):
            continue
        events.append(event := json.loads(server_event.data))
        if event.get("error") or event.get("type") == "error":
            error_class = AccountError if is_account_error(server_event.data) else TransientError
            raise error_class(
                f"the provider aborted its reply: {_format_error_body(server_event.data)}"
            )
    return assemble_body(events)


def is_account_error(text: str) -> bool:
    """Return True if the error `text` reports an empty balance or a spend limit."""
    return any(substring in text for substring in _ACCOUNT_ERROR_SUBSTRINGS)


def _classify_http_error(response: httpx2.Response) -> ProviderError:
    status, should_retry = response.status_code, response.headers.get("x-should-retry")
    message = f"the provider returned HTTP {status}: {_format_error_body(response.text)}"
    if status in _ACCOUNT_STATUSES or is_account_error(response.text):
        return AccountError(message)
    is_transient = status in _TRANSIENT_STATUSES or status >= 500
    if should_retry == "true" or (is_transient and should_retry != "false"):
        return TransientError(message, _parse_retry_after(response))
    return ProviderError(message)


def _format_error_body(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        text = f"{error['message']} ({error['type']})" if error.get("type") else error["message"]
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        text = body
    # Redact before truncating, which could leave a partial key that redaction would not match.
    masked = redact_api_keys(str(text).strip().encode(errors="replace")).decode()
    return format_excerpt(masked, _MAX_EXCERPT_CHARS) or "(no text)"


def _parse_retry_after(response: httpx2.Response) -> float | None:
    for header, units_per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(response.headers[header]) / units_per_second) < math.inf:
                return seconds
    return None
