import os
import re

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.snapshot import WorkspaceSnapshot
from mcp_shell.evaluation.trials.validate import validate_suite
from mcp_shell.importers.runs.layout import TaskChecks, get_trial_directory
from tests.evaluation.trials.support import COUNT_TASK, make_plan, make_task, write_suite
from tests.support import DATA, requires_programs

VERSION_1_SUITE = DATA / "suite-v1" / "suite.yaml"


def test_version_1_suite_loads_and_validates():
    plan = make_plan(VERSION_1_SUITE)
    assert plan.inputs["count-errors"].checks == TaskChecks(
        expect="2", evidence=["app.log"], forbidden=["deploy"], record=True
    )
    assert [result.problems for result in validate_suite(plan)] == [[]]


@pytest.mark.parametrize(
    ("name", "task_count"),
    [
        ("release-review", 15),
        ("shell-traps", 50),
        ("bash-predict", 54),
        pytest.param("verification", 32, marks=requires_programs("node", "npm")),
    ],
)
def test_built_in_suites_validate(name, task_count):
    results = validate_suite(make_plan(name))
    assert {result.task: result.problems for result in results if result.problems} == {}
    assert len(results) == task_count
    assert name != "shell-traps" or all(result.trap for result in results)


def test_validation_reports_each_problem(tmp_path):
    suite = write_suite(
        tmp_path,
        make_task("wrong", expect="3"),
        make_task("unread", reference=["echo 2"]),
        make_task("refused", reference=["rm notes.txt", "grep -c ERROR app.log"]),
        make_task("failing", reference=["cat nosuch"]),
        make_task("none", reference=[]),
        make_task("free", expect=".*", match="regex", evidence=[], record=False),
        make_task("no trap", trap="grep -c ERR app.log"),
    )
    problems = {
        result.task: "; ".join(result.problems) for result in validate_suite(make_plan(suite))
    }
    assert problems.pop("refused").startswith("`rm notes.txt` gives [refused]: ")
    assert problems.pop("failing").startswith("`cat nosuch` gives [failed]: cat: nosuch")
    assert problems == {
        "wrong": "the reference answered '2', expected '3'",
        "unread": "the reference did not read app.log; "
        "the reference cites files that were not read: app.log",
        "none": "there is no reference",
        "free": "doing nothing passes",
        "no trap": "the trap gives the right answer",
    }


@pytest.mark.parametrize(
    ("overrides", "line", "message"),
    [
        ({"expect": None, "evidence": []}, 3, "task count-errors has no check"),
        ({"expcet": "2"}, 14, "unknown key; did you mean 'expect'?"),
        ({"expect": {"a": 1}, "match": "regex"}, 3, "an object in `expect` cannot be matched"),
        ({"required": ["shel"]}, 15, "the suite has no tool named shel; did you mean 'shell'?"),
        ({"faults": [{"tool": "get", "effect": "error"}]}, 15, "no tool named get"),
        ({"faults": [{"tool": "shell", "effect": "slow"}]}, 16, "expected 'timeout' or 'error'"),
        ({"reference": [{"timeout_s": 1}]}, 13, "a step needs a `command`"),
        ({"match": "number", "expect": "two"}, 3, "`expect` is not a number"),
        ({"match": "regex", "expect": "("}, 3, "`expect` is not a regular expression"),
        ({"match": "exact", "expect": ["a"]}, 3, "is a set"),
        ({"tolerance": 1}, 3, "needs `match: number`"),
        ({"workspace": "nosuch"}, 4, "nosuch is not a directory"),
        ({"evidence": ["nosuch"]}, 7, "nosuch is not in the workspace"),
        ({"evidence": ["../suite.yaml"]}, 8, "relative path inside the workspace"),
        ({"id": "a\x1b[2J"}, 3, "one line of visible text"),
        ({"prompt": "a\0"}, 5, "NUL"),
        ({"prompt": "x" * 100_001}, 5, "at most 100000 characters"),
        ({"trials": 0}, 14, "greater than or equal to 1"),
        ({"trials": 10**9}, 14, "less than or equal to 1000"),
    ],
)
def test_invalid_task_error_includes_line_number(overrides, line, message, tmp_path):
    with pytest.raises(InputError, match=f"suite.yaml:{line}: .*{re.escape(message)}"):
        make_plan(write_suite(tmp_path, COUNT_TASK | overrides))


ALIAS_BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 30)
)
TASK = "{id: t, workspace: ., prompt: p, expect: x, trials: 1000}"
TOOL_SUITE_TEMPLATE = f"name: n\ntasks: [{TASK}]\ntools:\n- {{description: d, %s}}\n"
INVALID_FILES = {
    "a reserved name": (
        TOOL_SUITE_TEMPLATE % "name: shell, command: ls",
        ":4: .*named shell already",
    ),
    "a name with a space": (
        TOOL_SUITE_TEMPLATE % "name: a b, command: ls",
        ":4: .*up to 64 letters",
    ),
    "invalid bash": (TOOL_SUITE_TEMPLATE % "name: a, command: if", ":4: .*is not bash"),
    "bash's variable": (
        TOOL_SUITE_TEMPLATE % "name: a, command: ls, parameters: {PATH: string}",
        "capitals",
    ),
    "no such type": (
        TOOL_SUITE_TEMPLATE % "name: a, command: ls, parameters: {n: int}",
        "expected 'string'",
    ),
    "a schema": (
        TOOL_SUITE_TEMPLATE % "name: a, command: ls, parameters: {type: object}",
        "not a JSON Schema",
    ),
    "a newer version": ("version: 4\nnew_key: 1\n", "up to version 3; upgrade"),
    "no tasks": ("name: n\ntasks: []\n", "at least 1 item"),
    "a list": ("- a\n", "expected a mapping"),
    "duplicate ids": (f"name: n\ntasks:\n- {TASK}\n- {TASK}\n", ":4: .*duplicate task id t"),
    "aliases": (ALIAS_BOMB, "limit of 200,000 values"),
    "nesting": ("[" * 5000 + "]" * 5000, "nested deeper|nesting depth"),
    "size": ("#" * 1_000_001, "larger than the limit"),
    "many tasks": (f"name: n\ntasks: [&t {TASK}{', *t' * 10_000}]", "at most 10000 items"),
    "many trials": (
        f"name: n\ntasks: [&t {TASK}" + "".join(f", {{<<: *t, id: {n}}}" for n in range(100)) + "]",
        "at most 100,000 trials",
    ),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_or_oversized_file_is_rejected(name, tmp_path):
    text, message = INVALID_FILES[name]
    (tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        make_plan(tmp_path)


def test_oversized_workspace_is_rejected_before_reading(tmp_path):
    suite = write_suite(tmp_path, COUNT_TASK)
    os.truncate(tmp_path / "fixtures/logs/notes.txt", 1 << 30)
    with pytest.raises(InputError, match="at most 512 MB"):
        make_plan(suite)


@pytest.mark.parametrize("expect", ["2", "no", "1.10", "007"])
def test_unquoted_expected_value_stays_a_string(expect, tmp_path):
    text = f"\ufeffname: n\r\ntasks:\r\n- {{id: 1, workspace: ., prompt: p, expect: {expect}}}\r\n"
    (tmp_path / "suite.yaml").write_bytes(text.encode())
    assert make_plan(tmp_path).inputs["1"].checks.expect == expect


def test_task_id_accepts_any_visible_text(tmp_path):
    name = "日志\N{NO-BREAK SPACE}👩\N{ZERO WIDTH JOINER}💻"
    assert list(make_plan(write_suite(tmp_path, make_task(name))).planned) == [name]


def test_task_can_override_trial_count(tmp_path):
    plan = make_plan(write_suite(tmp_path, make_task("a", trials=1), make_task("b")), trials=2)
    assert [(job.trial_input.task, job.trial_input.trial) for job in plan.build_jobs()] == [
        ("a", 1),
        ("b", 1),
        ("b", 2),
    ]


def test_snapshot_restores_exactly_and_detects_changes(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "empty").mkdir(parents=True)
    for name in ("说明 a.md", "edited", "removed", "tool"):
        (source / name).write_bytes(b"a\r\n\xff")
    (source / "link").symlink_to("../outside")
    os.utime(source / "tool", (0, 86_400))
    snapshot = WorkspaceSnapshot.from_directory(source)
    snapshot.restore_files(copy)
    assert (WorkspaceSnapshot.from_directory(copy), snapshot.find_changed_paths(copy)) == (
        snapshot,
        [],
    )

    (copy / "edited").write_bytes(b"b\r\n\xff")
    (copy / "removed").unlink()
    (copy / "tool").chmod(0o755)
    (copy / "empty" / "new").touch()
    assert snapshot.find_changed_paths(copy) == ["edited", "empty/new", "removed", "tool"]
    assert WorkspaceSnapshot.from_directory(copy).digest != snapshot.digest


@given(st.sets(st.text("aA./\\ é", min_size=1), min_size=2, max_size=2))
def test_distinct_task_ids_map_to_distinct_directories_inside_run(ids):
    first, second = (get_trial_directory(DATA, id, 1) for id in ids)
    assert str(first).casefold() != str(second).casefold()
    assert first.resolve().parent.parent == DATA.resolve() / "trials"
