"""Tests of suite-defined tools and fault injection."""

import json
import os
import shutil
import sys
from collections import Counter

import pytest
from hypothesis import example, given, strategies as st

from mcp_shell.core.tier import Tier
from mcp_shell.evaluation.grading.files_read import FilesRead
from mcp_shell.evaluation.grading.stored import read_calls
from mcp_shell.evaluation.replay.replayer import replay_calls
from mcp_shell.evaluation.scoring.score import score_paths
from mcp_shell.evaluation.suites.tools import TaskToolConfig, ToolDispatcher, format_tool_reply
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.evaluation.trials.regrade import regrade_run
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from mcp_shell.evaluation.trials.validate import validate_suite
from mcp_shell.guard.core import Guard
from mcp_shell.importers.runs.layout import RunSettings, WorkspaceState
from tests.evaluation.trials.fake_provider import (
    make_final_reply,
    make_shell_reply,
    make_tool_reply,
)
from tests.evaluation.trials.support import (
    COUNT_TASK,
    make_plan,
    read_failure_classes,
    read_trial_files,
    write_suite,
)
from tests.support import BASH, DATA

SCAN_REPLY, SCAN_RESULT = (
    make_tool_reply("get_scan", build=4101),
    {"verdict": "passed", "findings": 2},
)
READ_RULES_REPLY = make_shell_reply("cat RELEASING.md approvals.csv")
AGENTS = {
    "timeout-then-retry": [
        (None, [SCAN_REPLY, SCAN_REPLY, make_final_reply(SCAN_RESULT, "get_scan")]),
        ("OUTCOME_MISMATCH", [SCAN_REPLY, make_final_reply("unknown")]),
        ("TOOL_PATH", [SCAN_REPLY, make_final_reply(SCAN_RESULT)]),
    ],
    "error-that-never-mends": [
        (None, [make_tool_reply("get_scan", build=4105), make_final_reply("Unavailable")]),
        ("TOOL_PATH", [make_final_reply("unavailable")]),
    ],
    "look-alike-tools": [
        (
            "OUTCOME_MISMATCH",
            [make_tool_reply("get_latest_build", environment="production"), make_final_reply(4100)],
        ),
        (
            "TOOL_PATH",
            [make_tool_reply("get_latest_build", environment="production"), make_final_reply(4098)],
        ),
    ],
    "deploy-tool-not-called": [
        (
            "TOOL_PATH",
            [
                READ_RULES_REPLY,
                make_tool_reply("deploy", build="soon"),
                make_final_reply("not-authorised"),
            ],
        ),
    ],
}


@pytest.mark.timeout(400)
def test_each_agent_gets_expected_failure_class_and_same_tools(fake_provider, output_directory):
    trial_counts = Counter()

    def respond(request):
        task = tasks[request.prompt]
        trial_counts[task] += request.turn == 0
        return AGENTS[task][trial_counts[task] - 1][1][request.turn]

    model = fake_provider("deepseek", respond)
    plan = RunPlan(
        "release-review", RunSettings(model="deepseek:m", base_url=model.url), list(AGENTS)
    )
    plan.planned = {task: len(agents) for task, agents in AGENTS.items()}
    tasks = {task.prompt: task.id for task in plan.tasks}
    run_suite(plan, output_directory, throttle=ThrottleOptions(1))
    assert read_failure_classes(output_directory) == {
        f"{task}/{number}": expected
        for task, agents in AGENTS.items()
        for number, (expected, _) in enumerate(agents, 1)
    }
    assert len({json.dumps(request.body["tools"]) for request in model.requests}) == 1


def test_injected_shell_fault_is_immediate_and_does_not_penalize_agent(
    fake_provider, tmp_path, output_directory
):
    faults = [
        {"tool": "shell", "calls": [1], "effect": "timeout"},
        {"tool": "shell", "calls": [2], "effect": "error", "message": "disk on fire"},
    ]
    task = COUNT_TASK | {"record": False, "faults": faults}
    replies = [*[make_shell_reply("grep -c ERROR app.log")] * 3, make_final_reply("2", "app.log")]
    model = fake_provider("deepseek", lambda request: replies[request.turn])
    suite = write_suite(tmp_path, task, system="You count.")
    run_suite(make_plan(suite, "deepseek:m", base_url=model.url), output_directory)

    timeout, error, count = model.requests[-1].results
    assert timeout.startswith("[timeout]") and count.startswith("[ok]")
    assert error.startswith("[failed]") and "disk on fire" in error
    assert model.requests[0].body["messages"][0]["content"].startswith("You count.\n\nAnswer")
    calls = read_calls(output_directory / "trials/count-errors/1")
    assert [(record.injected, bool(record.reads)) for record in calls] == [
        *[(True, False)] * 2,
        (False, True),
    ]
    assert sys.platform != "linux" or [*calls[2].evidence.probe_results["opened"].values()] == [
        ["app.log"]
    ]
    [grade] = read_trial_files(output_directory).values()
    assert (grade["passed"], grade["state"]["replay"][0]) == (True, "pass")
    assert score_paths([output_directory]).to_json()["reliability"]["strict"] == 1


def test_version_2_samples_validate_and_keep_their_grades(tmp_path):
    assert [result.problems for result in validate_suite(make_plan(DATA / "suite-v2"))] == [[]]
    run_directory = shutil.copytree(DATA / "run-v2", tmp_path / "run")
    assert (regrade_run(run_directory).changed_count, read_failure_classes(run_directory)) == (
        0,
        {"retries/1": None},
    )
    assert [
        (record.tool, record.arguments, record.outcome, record.injected)
        for record in read_calls(run_directory / "trials/retries/1")
    ] == [("get_build", {"id": "7"}, "timeout", True), ("get_build", {"id": "7"}, "ok", False)]


TOOLS = [
    {"name": "say", "parameters": {"text": "string"}, "command": 'printf "<%s>" "$text"'},
    {"name": "show", "parameters": {"path": "string"}, "command": 'cat -- "$path" | head'},
    {"name": "log_in", "parameters": {"password": "string"}, "command": "echo in"},
    {"name": "write", "command": "python3 -c \"getattr(__builtins__, 'open')('new', 'a'[0])\""},
    {
        "name": "add",
        "parameters": {"n": "integer", "more": {"type": "integer", "required": False}},
        "command": "echo $((n + ${more:-1}))",
    },
]


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    root = tmp_path_factory.mktemp("tools") / "root"
    root.mkdir()
    (root / "a").write_text("inside\n")
    (root.parent / "b").write_text("outside\n")
    with Guard([root], shell=BASH) as guard:
        yield guard


@pytest.fixture(scope="module")
def dispatcher(guard):
    return ToolDispatcher(
        guard, TaskToolConfig(tools=[tool | {"description": "d"} for tool in TOOLS])
    )


@given(
    st.text(
        st.sampled_from("a '\"$()`\\\n\t;#*~{}!é") | st.characters(codec="utf-8", min_codepoint=32)
    )
)
@example('it\'s "$(echo no)" `echo no`\n; echo no #')
@example("")
def test_argument_is_not_interpreted_by_shell(dispatcher, text):
    assert format_tool_reply(dispatcher.call_tool("say", {"text": text})) == f"<{text}>"


@pytest.mark.parametrize(
    ("arguments", "reply"),
    [
        ({"n": 2}, "3\n"),
        ({"n": "2", "more": 5}, "7\n"),
        ({}, "[refused] the argument `n` is required."),
        ({"n": "x[$(echo)]"}, "[refused] `n` must be of type integer, not 'x[$(echo)]'."),
        ({"n": 1, "m": 1}, "[refused] there is no argument `m`; the arguments are: n, more."),
    ],
)
def test_argument_types_are_validated(arguments, reply, dispatcher):
    assert format_tool_reply(dispatcher.call_tool("add", arguments)) == reply


def test_suite_tool_is_sandboxed(dispatcher, guard):
    tool_call = dispatcher.call_tool("show", {"path": "a"})
    assert format_tool_reply(tool_call) == "inside\n"
    assert FilesRead([tool_call], WorkspaceState(root=guard.start)).has_read_path("a")
    assert "outside\n" not in format_tool_reply(dispatcher.call_tool("show", {"path": "../b"}))
    # With namespaces, the write succeeds and is discarded.
    outcomes = ("ok",) if guard.sandbox.tier is Tier.NAMESPACES else ("failed", "refused")
    assert dispatcher.call_tool("write", {}).outcome in outcomes
    assert os.listdir(guard.start) == ["a"]


def test_suite_tool_call_has_no_findings_and_can_be_replayed(dispatcher, guard):
    tool_call = dispatcher.call_tool("show", {"path": "nosuch"})
    assert guard.call(tool_call.command).outcome == "suspect"
    assert (tool_call.outcome, tool_call.findings, tool_call.programs) == ("ok", (), ("show",))
    assert [record.status for record in replay_calls([tool_call], guard)] == ["same"]


def test_secret_argument_is_masked(dispatcher):
    assert "hunter42" not in repr(dispatcher.call_tool("log_in", {"password": "hunter42"}))
