"""Classification of a provider's errors, and of a stream that ends early."""

import httpx2
import pytest

from mcp_shell.evaluation.trials.models import streams, wire
from mcp_shell.evaluation.trials.models.chat import AccountError, ProviderError, TransientError
from tests.evaluation.trials.fake_streams import iter_events


@pytest.mark.parametrize(
    ("status", "error", "headers", "expected_class"),
    [
        (
            400,
            {"message": "You have reached your specified workspace API usage limits."},
            {},
            AccountError,
        ),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, {}, AccountError),
        (429, {"code": "project_spend_limit_exceeded"}, {}, AccountError),
        (429, {"code": "rate_limit_exceeded"}, {}, TransientError),
        (500, {}, {"x-should-retry": "false"}, ProviderError),
        (400, {}, {"x-should-retry": "true"}, TransientError),
    ],
)
def test_http_error_is_classified(status, error, headers, expected_class):
    response = httpx2.Response(status, json={"error": error}, headers=headers)
    assert type(wire._classify_http_error(response)) is expected_class


def test_retry_delay_in_milliseconds_is_preferred():
    response = httpx2.Response(429, headers={"retry-after-ms": "250", "retry-after": "1"})
    assert wire._classify_http_error(response).retry_after_s == 0.25


def test_only_a_complete_stream_is_a_message():
    block = {"type": "tool_use", "id": "a", "name": "shell", "input": {"command": "ls -l src"}}
    body = {"content": [block], "stop_reason": "tool_use", "usage": {"output_tokens": 9}}
    assert streams.assemble_message(list(iter_events(body))) == body
    assert streams.assemble_message(list(iter_events(body))[:-1]) == {}
