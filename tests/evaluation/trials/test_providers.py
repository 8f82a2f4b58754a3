"""Tests of each provider's API rules, against a fake provider that enforces them."""

import json
import socket
import time
from contextlib import suppress

import pytest
from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.conversation import get_request_timeout_s
from mcp_shell.evaluation.trials.models.providers import select_adapter_module
from mcp_shell.evaluation.trials.runner import ModelNotReachedError, RunStoppedError, run_suite
from mcp_shell.evaluation.trials.store import StartMode
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from mcp_shell.importers.runs.layout import RunSettings
from tests.evaluation.trials.fake_provider import (
    API_KEY,
    RESPONSE_MODEL,
    FakeHttpError,
    FakeReply,
    make_final_reply,
    make_record_reply,
    make_shell_reply,
)
from tests.evaluation.trials.support import (
    CORRECT_PREDICTION,
    COUNT_TASK,
    make_plan,
    read_directory_contents,
    read_failure_classes,
    read_trial_files,
    write_predict_suite,
    write_suite,
)

PROVIDERS = ["anthropic", "deepseek", "kimi"]


def reply_correctly(_):
    return FakeReply(CORRECT_PREDICTION)


@pytest.fixture
def run_predictions(tmp_path, output_directory):
    def run_and_read_grade(model, trials=1, throttle=None, start=StartMode.FRESH, **settings):
        name = f"{model.provider}:m"
        plan = make_plan(
            write_predict_suite(tmp_path), name, trials, base_url=model.url, **settings
        )
        with suppress(ModelNotReachedError):
            run_suite(plan, output_directory, start, throttle)
        return read_trial_files(output_directory)["case-0/1"]

    return run_and_read_grade


def validate_with_sdk_type(adapter, value):
    """Return `value` as validated by `adapter`, which drops keys that the SDK's type lacks."""
    return json.loads(json.dumps(adapter.validate_python(value), default=list))


SDK_TYPES = {
    "anthropic": (MessageCreateParamsStreaming, Message),
    "openai": (ResponseCreateParamsStreaming, Response),
}


@pytest.mark.parametrize(
    ("provider", "api"), [("anthropic", None), ("deepseek", None), ("openai", "responses")]
)
def test_suite_passes_despite_transient_errors_and_invalid_arguments(
    provider, api, fake_provider, tmp_path, output_directory
):
    # Claude's arguments always arrive as an object.
    invalid_arguments = (
        {"command": ["ls"], "cwd": {}} if provider == "anthropic" else '{"command": "ls'
    )
    invalid_calls = (
        ("shell", invalid_arguments),
        ("shell", {"cmd": "ls"}),
        ("bash", {"command": "ls"}),
    )
    replies = [
        FakeReply("Let me look.", invalid_calls),
        make_shell_reply("env", "grep -c ERROR app.log")._replace(keep_alive_s=0.1),
        make_record_reply("2", "app.log"),
        make_final_reply("2", "app.log"),
    ]
    faults = [
        FakeHttpError(429, "rate_limit_reached_error"),
        FakeHttpError(429, "engine_overloaded_error"),
        FakeHttpError(500),
    ]
    model = fake_provider(provider, lambda request: replies[request.turn], faults)
    run_suite(
        make_plan(write_suite(tmp_path, COUNT_TASK), f"{provider}:m", base_url=model.url, api=api),
        output_directory,
    )

    assert (read_failure_classes(output_directory), model.violations) == (
        {"count-errors/1": None},
        [],
    )
    assert len(model.requests) == len(faults) + len(replies)
    not_json, wrong_key, no_such_tool, env, count, _ = model.requests[-1].results
    assert ("[refused]" if provider == "anthropic" else "not a valid JSON object") in not_json
    assert "command" in wrong_key
    assert "no tool named 'bash'" in no_such_tool
    assert "PATH=" in env and "API_KEY" not in env
    assert count.startswith("[ok]") and count.rstrip().endswith("--- stdout\n2")
    execution = read_trial_files(output_directory, "execution.json")["count-errors/1"]
    assert (execution["input_tokens"], execution["output_tokens"]) == (400, 40)
    assert (execution["cached_tokens"], execution["reasoning_tokens"]) == (240, 16)
    assert execution["cost_usd"] is None
    assert execution["answered_by"] == [RESPONSE_MODEL]
    assert not any(
        API_KEY.encode() in content
        for content in read_directory_contents(output_directory).values()
    )

    if provider in SDK_TYPES:
        request_type, reply_type = SDK_TYPES[provider]
        adapter = TypeAdapter(request_type)
        for request in model.requests:
            assert validate_with_sdk_type(adapter, request.body) == request.body
            assert provider != "anthropic" or request.body["cache_control"] == {"type": "ephemeral"}
        assert {
            reply_type.model_validate(reply).usage.output_tokens for reply in model.replies
        } == {10}


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        ("anthropic", FakeHttpError(529, "overloaded_error")),
        ("deepseek", FakeHttpError(503, retry_after=None)),
        ("deepseek", FakeReply(finish="insufficient_system_resource")),
        ("deepseek", FakeReply("half", finish="aborted")),
        ("deepseek", FakeHttpError(200, raw=b"\n\n")),
        ("kimi", FakeHttpError(504, raw=b"<html>Gateway Time-out</html>")),
    ],
)
def test_transient_error_is_retried(provider, fault, fake_provider, run_predictions):
    model = fake_provider(provider, reply_correctly, [fault])
    assert run_predictions(model)["passed"]
    assert model.requests[0].body == model.requests[1].body


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        ("anthropic", FakeHttpError(400, "invalid_request_error")),
        ("deepseek", FakeHttpError(422)),
        ("kimi", FakeHttpError(400, "content_filter")),
        ("kimi", FakeHttpError(404)),
        ("openai", FakeHttpError(307)),
    ],
)
def test_permanent_error_fails_only_its_trial(
    provider, fault, fake_provider, run_predictions, output_directory
):
    model = fake_provider(provider, reply_correctly, [fault])
    run_predictions(model, trials=2, throttle=ThrottleOptions(concurrency=1))
    assert read_failure_classes(output_directory) == {"case-0/1": "API_ERROR", "case-0/2": None}
    assert len(model.requests) == 2


def test_context_overflow_is_the_agents_failure(fake_provider, run_predictions):
    fault = FakeHttpError(400, "invalid_request_error", "prompt is too long: 210000 tokens")
    model = fake_provider("anthropic", reply_correctly, [fault])
    assert run_predictions(model)["failure_class"] == "MODEL_PROTOCOL_ERROR"


def test_retries_stop_at_limit(fake_provider, run_predictions):
    model = fake_provider("deepseek", lambda _: FakeHttpError(500))
    assert run_predictions(model, throttle=ThrottleOptions(retries=2))["reasons"] == [
        "the provider returned HTTP 500: something went wrong (server_error); tried 3 times"
    ]
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("provider", "fault"),
    [
        (
            "anthropic",
            FakeHttpError(400, "invalid_request_error", "Your credit balance is too low"),
        ),
        ("deepseek", FakeHttpError(402, message="Insufficient Balance")),
        ("kimi", FakeHttpError(429, "exceeded_current_quota_error")),
        ("openai", FakeHttpError(429, "insufficient_quota")),
    ],
)
def test_empty_balance_stops_run_and_resume_completes_it(
    provider, fault, fake_provider, run_predictions, output_directory
):
    model = fake_provider(provider, reply_correctly, [FakeHttpError(400), fault])
    with pytest.raises(RunStoppedError, match="stopped after 1 of 4 trials"):
        run_predictions(model, trials=4, throttle=ThrottleOptions(concurrency=1))
    assert len(model.requests) == 2
    run_predictions(model, trials=4, start=StartMode.RESUME)
    assert list(read_failure_classes(output_directory).values()) == ["API_ERROR", None, None, None]
    assert len(model.requests) == 5


def test_api_key_echoed_by_provider_is_redacted(
    fake_provider, run_predictions, output_directory, monkeypatch
):
    model = fake_provider("kimi", reply_correctly)
    monkeypatch.setenv("MOONSHOT_API_KEY", "a-wrong-key-987654")
    with pytest.raises(RunStoppedError, match=r"401: incorrect key: Bearer \[MOONSHOT_API_KEY\]"):
        run_predictions(model, trials=20)
    assert len(model.requests) <= 4
    assert not any(
        b"wrong-key" in content for content in read_directory_contents(output_directory).values()
    )


def test_missing_api_key_is_reported_before_creating_output(
    fake_provider, run_predictions, output_directory, monkeypatch
):
    model = fake_provider("kimi", reply_correctly)
    monkeypatch.delenv("MOONSHOT_API_KEY")
    with pytest.raises(InputError, match="requires an API key in MOONSHOT_API_KEY or KIMI_API_KEY"):
        run_predictions(model)
    assert not output_directory.exists()
    monkeypatch.setenv("KIMI_API_KEY", API_KEY + "\n")
    assert run_predictions(model)["passed"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_sdk_environment_variables_are_not_sent_to_endpoint(
    provider, fake_provider, run_predictions, monkeypatch
):
    model, other_server = (
        fake_provider(provider, reply_correctly),
        fake_provider(provider, reply_correctly),
    )
    for sdk in ("OPENAI", "ANTHROPIC"):
        for name in ("ORG_ID", "PROJECT_ID", "AUTH_TOKEN", "ADMIN_KEY", "WORKSPACE_ID"):
            monkeypatch.setenv(f"{sdk}_{name}", "ambient")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: ambient")
        monkeypatch.setenv(f"{sdk}_BASE_URL", other_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    assert run_predictions(model)["passed"]
    assert "ambient" not in repr(model.requests)
    assert other_server.requests == []


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("anthropic", {"output_config": {"effort": "low"}, "max_tokens": 64_000}),
        ("deepseek", {"temperature": 0, "thinking": {"type": "disabled"}}),
    ],
)
def test_request_fields_are_sent_and_recorded(
    provider, fields, fake_provider, run_predictions, output_directory
):
    model = fake_provider(provider, reply_correctly)
    assert run_predictions(model, request=fields)["passed"]
    assert fields.items() <= model.requests[0].body.items()
    assert all(name in (output_directory / "run.json").read_text() for name in fields)


def test_fake_provider_enforces_api_rules(fake_provider, run_predictions):
    model = fake_provider("kimi", reply_correctly)
    assert run_predictions(model, request={"temperature": 0})["failure_class"] == "API_ERROR"
    assert model.violations == ["temperature is fixed"]


@pytest.mark.parametrize(
    ("provider", "finish"), [("anthropic", "schema_enforcement_failed"), ("kimi", "content_filter")]
)
def test_tool_calls_of_truncated_reply_are_not_run(
    provider, finish, fake_provider, run_predictions
):
    model = fake_provider(provider, lambda _: make_shell_reply("ls")._replace(finish=finish))
    assert run_predictions(model)["reasons"] == [
        f"the last message is empty (the reply ended with {finish})"
    ]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("provider", "api", "finish", "field"),
    [
        ("anthropic", None, "max_tokens", "max_tokens"),
        ("deepseek", None, "length", "max_tokens"),
        ("openai", "responses", "max_output_tokens", "max_output_tokens"),
    ],
)
def test_token_cap_is_classified_as_api_error(
    provider, api, finish, field, fake_provider, run_predictions
):
    grade = run_predictions(
        fake_provider(provider, lambda _: FakeReply('{"exit_', finish=finish)), api=api
    )
    reason = f"the reply was truncated at the token cap of 10; raise `{field}` with --request"
    assert (grade["failure_class"], grade["reasons"]) == ("API_ERROR", [reason])


def test_failed_response_is_retried(fake_provider, run_predictions):
    model = fake_provider("openai", reply_correctly, [FakeReply(finish="server_error")])
    assert run_predictions(model, api="responses")["passed"]
    assert model.requests[0].body == model.requests[1].body


@pytest.mark.parametrize(
    ("settings", "adapter"),
    [
        ({}, "responses"),
        ({"base_url": "https://eu.api.openai.com/v1"}, "responses"),
        ({"api": "chat"}, "completions"),
        ({"base_url": "http://127.0.0.1:8000/v1"}, "completions"),
        ({"base_url": "http://127.0.0.1:8000/v1", "api": "responses"}, "responses"),
        ({"model": "deepseek:m"}, "completions"),
    ],
)
def test_settings_select_adapter_module(settings, adapter):
    assert select_adapter_module(RunSettings(**{"model": "openai:m", **settings})) == adapter


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("", "passed on none of the model's 10 tokens"), ("<tool_call>", "left a tool call as text")],
)
def test_unparsed_tool_call_is_reported(text, expected_message, fake_provider, run_predictions):
    [reason] = run_predictions(fake_provider("openai", lambda _: FakeReply(text)))["reasons"]
    assert reason.endswith(f"(the endpoint {expected_message})")


def test_paused_turn_continues(fake_provider, run_predictions):
    assert run_predictions(
        fake_provider("anthropic", reply_correctly, [FakeReply("thinking on", finish="pause_turn")])
    )["passed"]


def test_lone_surrogate_is_replaced_in_history(fake_provider, run_predictions):
    model = fake_provider(
        "openai", reply_correctly, [make_shell_reply("ls")._replace(text="a\ud800")]
    )
    run_predictions(model)
    assert model.requests[1].body["messages"][2]["content"] == "a?"


@pytest.mark.parametrize(
    ("limit", "request_count", "reason"),
    [
        ({"max_turns": 3}, 3, "reached the turn limit of 3"),
        ({"max_tokens": 200}, 2, "reached the token limit after 220 tokens"),
    ],
)
def test_turn_and_token_limits_end_trial(
    limit, request_count, reason, fake_provider, run_predictions
):
    model = fake_provider("deepseek", lambda _: make_shell_reply("ls"))
    grade = run_predictions(model, **limit)
    assert (grade["failure_class"], grade["reasons"]) == ("MODEL_PROTOCOL_ERROR", [reason])
    assert len(model.requests) == request_count


def test_keep_alive_lines_do_not_extend_time_limit(fake_provider, run_predictions):
    model = fake_provider("deepseek", lambda _: FakeReply(CORRECT_PREDICTION, keep_alive_s=30))
    assert run_predictions(model, max_seconds=0.5)["failure_class"] == "API_ERROR"


def test_request_timeout_scales_with_trial_time_limit():
    limits = [RunSettings(model="m", max_seconds=seconds) for seconds in (60, 900, 3600)]
    assert list(map(get_request_timeout_s, limits)) == [600, 600, 2400]


def test_rate_limit_applies_across_trials_and_retries(
    fake_provider, run_predictions, output_directory
):
    model = fake_provider("kimi", reply_correctly, [FakeHttpError(429)])
    started = time.monotonic()
    run_predictions(model, trials=3, throttle=ThrottleOptions(requests_per_minute=240))
    assert set(read_failure_classes(output_directory).values()) == {None}
    # Three gaps of 0.25 s. A request may arrive late, but never early.
    assert len(model.requests) == 4 and model.requests[-1].received_at - started >= 0.74


def test_unreachable_endpoint_is_reported(fake_provider, run_predictions):
    model = fake_provider("openai", reply_correctly)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        model.url = f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        [reason] = run_predictions(model, throttle=ThrottleOptions(retries=0))["reasons"]
    assert reason.startswith("could not reach the provider")
