"""Tests that common pipelines get no data findings, and failed calls get hints and still fail."""

import json

import pytest

from mcp_shell.core.model import Level, Outcome
from mcp_shell.guard.core import Guard
from tests.lint.support import analyze_result
from tests.support import BASH, requires_programs


@pytest.mark.parametrize(
    "command",
    [
        "cat data/fruit.txt | sort | uniq -c",
        "grep INFO logs/app.log | sort | head",
        "wc -l src/*.py | sort -n",
        "awk '{print $1}' logs/app.log | sort | uniq -c | sort -rn | head",
        "find src -type f | sort | head -n 3",
        "grep -rn TODO src | cut -d: -f1 | sort -u",
        "sed -n 2,4p src/app.py",
    ],
)
def test_common_pipeline_has_no_findings_and_no_rerun(guard, command):
    call = guard.call(command)
    assert (call.outcome, call.findings) == (Outcome.OK, ())
    assert not [query for query in call.evidence.probe_results if '"likeness":"other"' in query]


@pytest.mark.parametrize(
    ("command", "rule", "suggestion"),
    [
        ("cat src/ap.py", "missing-path", "cat src/app.py"),
        ("cd src && cat deep.py", "missing-path", "cd src && cat pkg/deep.py"),
        ("grep --recursively x src", "misspelt-option", "grep --recursive x src"),
        ("grep TODO src", "folder-as-file", "grep -r TODO src"),
        ("tail -r main.py", "bsd-flag-on-gnu", "tac main.py"),
    ],
)
@requires_programs("tac")
def test_failed_call_gets_note_and_keeps_failed_outcome(guard, command, rule, suggestion):
    call = guard.call(command)
    assert call.outcome is Outcome.FAILED
    assert [(finding.rule, finding.level, finding.suggestion) for finding in call.findings] == [
        (rule, Level.NOTE, suggestion)
    ]


@pytest.mark.parametrize(
    ("command", "exit_code", "output", "expected_rules"),
    [
        ("stat -f %z a | cat", 0, "43\n", []),
        ("stat -f %z a", 1, "stat: a: stat: No such file or directory\n", []),
        ("stat -f %z a", 1, "stat: cannot read file system information", ["bsd-flag-on-gnu"]),
        ("sort a", 0, "10\n100\n9\n", ["sort-numbers-as-text"]),
        ("sort a | tail -1", 0, "9\n", []),
        ("uniq -c a", 0, "      1 x\n      1 y\n      2 x\n", ["uniq-without-sort"]),
    ],
)
def test_logged_call_is_linted_from_output_only(command, exit_code, output, expected_rules):
    assert [
        finding.rule for finding in analyze_result(command, exit_code, output).findings
    ] == expected_rules


@pytest.mark.parametrize(
    ("command", "expected_levels"),
    [
        ("tail -n +1 data/people.csv", [Level.WARNING]),
        ("tail -n +1 data/fruit.txt", [Level.NOTE]),
        ("head -n 2 data/nums.txt | wc -l", [Level.NOTE]),
        ("grep 0 data/nums.txt | head -n 1 | sort -n", [Level.WARNING]),
        ("awk -F, 'NF != 3' data/quoted.csv", [Level.NOTE]),
    ],
)
def test_often_intentional_usage_gets_only_note(guard, command, expected_levels):
    assert [finding.level for finding in guard.call(command).findings] == expected_levels


def run_on_file(text, command, root):
    (root / "f").write_text(text)
    with Guard([root], shell=BASH, strict=True) as guard:
        return guard.call(command)


NUMBERS = "".join(f"{number}\n" for number in range(10_000, 40_000))


@requires_programs("jq")
@pytest.mark.parametrize(
    ("text", "command", "rule"),
    [
        (NUMBERS + "10003\n", "uniq -d f", "uniq-without-sort"),
        (NUMBERS + "10003\n", "uniq f", "uniq-without-sort"),
        (NUMBERS + "999\n", "sort f | tail -n 1", "sort-numbers-as-text"),
        (NUMBERS + "end\r\n", "grep -x end f", "crlf-line-endings"),
        (NUMBERS + "\0\0end\n", "grep end f 2>/dev/null | wc -l", "grep-binary-file"),
        ("1,a,2\n" * 20_000 + '1,"a,b",2\n', "cut -d, -f3 f | sort -u", "csv-quoted-comma"),
        (json.dumps([{"id": 1, "pad": "x" * 99}] * 20_000), "jq '.[0].Id' f", "jq-wrong-key"),
    ],
    ids=lambda value: value if len(value) < 50 else "text",
)
def test_error_in_large_file_is_detected(text, command, rule, tmp_path):
    assert run_on_file(text, command, tmp_path).findings[0][:2] == (rule, Level.WARNING)


SECRET = "a1B2c3" * 5


@requires_programs("jq")
@pytest.mark.parametrize(
    ("text", "command"),
    [
        (f"token:   {SECRET}\n", "cut -d' ' -f2 f"),
        (json.dumps({"token": SECRET}), "jq '.token == 1' f"),
    ],
)
def test_secret_separated_from_its_key_is_not_quoted_in_finding(text, command, tmp_path):
    call = run_on_file(text, command, tmp_path)
    assert call.findings
    assert SECRET[:12] not in repr(call)
