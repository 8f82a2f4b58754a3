import json
import re
import sys

import pytest
from click.testing import CliRunner

from mcp_shell.cli.eval import command
from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials import models
from tests.evaluation.trials.fake_provider import FakeHttpError, FakeReply
from tests.evaluation.trials.support import COUNT_TASK, write_predict_suite, write_suite
from tests.support import DATA

SUITE = DATA / "suite-v1" / "suite.yaml"


def invoke_eval(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def test_scripted_agent_runs_suite_and_is_labeled_in_report(cli, output_directory):
    options = [
        "--model",
        "scripted:careful",
        "--trials",
        1,
        "--out",
        output_directory,
        "--min",
        "pass^1=1",
    ]
    result = cli("eval", SUITE, *options)
    assert (result.returncode, result.stderr) == (0, "")
    report = " ".join(result.stdout.split())
    assert "scripted, not a model" in report
    assert "constant answer" in report


def test_invalid_api_key_reports_single_error(cli, fake_provider, tmp_path, output_directory):
    model = fake_provider("deepseek", lambda _: FakeReply())
    options = [*model.options, "--out", output_directory, "--concurrency", 1, "--json"]
    result = cli("eval", write_predict_suite(tmp_path), *options, DEEPSEEK_API_KEY="a-wrong-key")
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("mcp-shell: stopped after 0 of 3 trials: ")
    assert json.loads(result.stdout)["trials"]["failure_classes"]["API_ERROR"] == 1


def test_run_that_never_reaches_model_exits_with_error(
    cli, fake_provider, tmp_path, output_directory
):
    model = fake_provider("deepseek", lambda _: FakeHttpError(404, message="no such model"))
    options = [*model.options, "--out", output_directory, "--trials", 1, "--json"]
    result = cli("eval", write_predict_suite(tmp_path), *options, **model.env)
    assert (result.returncode, json.loads(result.stdout)["trials"]["total"]) == (2, 1)
    assert "no trial reached the model: the provider returned HTTP 404" in result.stderr


def test_validate_sets_exit_status(tmp_path):
    valid_result = invoke_eval(SUITE, "--validate")
    assert valid_result.exit_code == 0
    assert "count-errors  the reference passes, a no-op agent fails" in valid_result.stdout
    assert "The best constant answer scores 100%: 2" in valid_result.stdout
    invalid_result = invoke_eval(
        write_suite(tmp_path, COUNT_TASK | {"expect": "3"}), "--validate", "--json"
    )
    assert (invalid_result.exit_code, json.loads(invalid_result.stdout)["valid"]) == (1, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "specify a model"),
        (["--model", "gpt"], "takes PROVIDER:NAME"),
        (["--model", "kimi:k", "--request", "{"], "--request is not JSON"),
        (["--model", "kimi:k", "--request", "[]"], "must be a JSON object"),
        (["--model", "kimi:k", "--request", '{"stream": true}'], "may not set 'stream'"),
        (["--model", "kimi:k", "--base-url", "localhost"], "must be an http"),
        (
            ["--model", "kimi:k", "--base-url", "http://a:b@localhost"],
            "must not contain credentials",
        ),
        (["--model", "scripted", "--trials", "0"], "--trials must be a number above 0"),
        (["--model", "scripted", "--max-seconds", "nan"], "must be a number above 0"),
        (["--model", "scripted", "--task", "count-error"], "did you mean 'count-errors'"),
        (["--model", "scripted", "--truth", "5"], "--truth is for"),
        (["--model", "scripted", "--resume", "--reset"], "cannot be used together"),
        (["--model", "scripted", "--scheduler", "nosuch://x"], "cannot reach a Dask scheduler"),
        (["--agent-command", "true {prompt}"], "must have {mcp_config}"),
        (["--agent-command", "true '{prompt}"], "No closing quotation"),
        (["--agent-command", "nosuch {prompt} {mcp_config}"], "nosuch is not a program"),
        (["--agent-command", "true {prompt} {mcp_config} my-own-key"], "contains an API key"),
        (["--measure", "bash"], "requires a suite of `kind: predict`"),
        (["--regrade"], "not a run"),
    ],
)
def test_usage_error_is_raised_before_creating_output(
    options, message, output_directory, monkeypatch
):
    monkeypatch.setenv("AGENT_API_KEY", "my-own-key")
    with pytest.raises(InputError, match=re.escape(message)):
        invoke_eval(SUITE, "--out", output_directory, *options)
    assert not output_directory.exists()


def test_task_passed_by_noop_agent_is_rejected(tmp_path, output_directory):
    suite = write_suite(tmp_path, COUNT_TASK | {"expect": "", "evidence": [], "record": False})
    with pytest.raises(InputError, match="an agent that does nothing would pass"):
        invoke_eval(suite, "--model", "scripted", "--out", output_directory)


def test_policy_that_exposes_expected_answers_is_rejected(tmp_path, output_directory):
    (tmp_path / "policy.yaml").write_text(f"extends: readonly\nroots: [{tmp_path}]\n")
    options = [
        "--model",
        "scripted",
        "--out",
        output_directory,
        "--policy",
        tmp_path / "policy.yaml",
    ]
    with pytest.raises(InputError, match="would let the agent read the expected answers"):
        invoke_eval(write_suite(tmp_path, COUNT_TASK), *options)


@pytest.fixture
def missing_sdks(monkeypatch):
    for name in ("anthropic", "openai"):
        monkeypatch.setitem(sys.modules, name, None)
    for name in ("messages", "completions"):
        monkeypatch.delitem(sys.modules, f"{models.__name__}.{name}", raising=False)


@pytest.mark.parametrize("provider", ["anthropic", "deepseek"])
def test_missing_sdk_error_includes_install_command(
    missing_sdks, fake_provider, provider, output_directory
):
    model = fake_provider(provider, lambda _: FakeReply())
    with pytest.raises(InputError, match=r"pip install .*'mcp-guarded-shell\[models\]'$"):
        invoke_eval(SUITE, *model.options, "--out", output_directory)
    assert not output_directory.exists()


def test_scripted_agent_runs_without_optional_dependencies(
    missing_sdks, tmp_path, output_directory
):
    options = ["--model", "scripted:careful", "--out", output_directory, "--min", "pass^1=1"]
    assert invoke_eval(write_predict_suite(tmp_path), *options).exit_code == 0
