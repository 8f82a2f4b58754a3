from dataclasses import replace

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from mcp_shell.guard.reply import render_reply
from mcp_shell.lint.call_analysis import reanalyze_call
from tests.lint.support import analyze_result
from tests.support import BASH, run_plain_bash

OK, FAILED = Outcome.OK, Outcome.FAILED
CASES = [
    ("grep FATAL logs/app.log", OK),
    ("cd logs && grep FATAL app.log", OK),
    ("cat logs/app.log | grep FATAL", OK),
    ("grep -q FATAL logs/app.log && echo found", OK),
    ("diff data/a.txt data/b.txt", OK),
    ("test -f nosuch", OK),
    ("[[ -f nosuch ]]", OK),
    ("! grep -q ERROR logs/app.log", OK),
    ("git grep NOWHERE", OK),
    ("git diff --quiet HEAD", OK),
    ("timeout 5 grep FATAL logs/app.log", OK),
    ("bash -c 'grep FATAL logs/app.log'", OK),
    ("find src -name '*.py' | xargs grep NOWHERE", OK),
    ("find src -name '*.py' -exec grep NOWHERE {} +", OK),
    ("for f in src/*.py; do grep NOWHERE $f; done", OK),
    ("n=$(grep -c FATAL logs/app.log)", OK),
    ("grep x nosuch", FAILED),
    ("grep x < nosuch", FAILED),
    ("cd nosuch && grep x README.md", FAILED),
    ("grep -q ERROR logs/app.log && cat nosuch", FAILED),
    ("grep FATAL logs/app.log; cat nosuch", FAILED),
    ("python -c 'raise SystemExit(1)' && grep x README.md", FAILED),
    ("echo nosuch | xargs grep x", FAILED),
    ("find nosuch -exec grep x {} +", FAILED),
    ("false", FAILED),
]


@pytest.mark.parametrize(("command", "outcome"), CASES)
def test_benign_exit_status_is_distinguished_from_error_live_and_in_logs(
    guard, workspace, command, outcome
):
    assert guard.call(command).outcome is outcome
    bash_result = run_plain_bash(command.replace("python", "python3"), workspace)
    assert (
        analyze_result(
            command, bash_result.returncode, bash_result.stdout + bash_result.stderr
        ).outcome
        is outcome
    )


def test_call_without_exit_code_is_aborted():
    assert analyze_result("ls", None, "").outcome is Outcome.ABORTED


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ({"command": "echo a\0b"}, "invalid-command"),
        ({"command": "echo \ud800"}, "invalid-command"),
        ({"command": " "}, "invalid-command"),
        ({"command": "echo " + "x" * 2_000_000}, "invalid-command"),
        ({"command": "echo 'a"}, "syntax-error"),
        ({"command": "ls", "cwd": ".."}, "invalid-cwd"),
        ({"command": "ls", "cwd": "main.py"}, "invalid-cwd"),
        ({"command": "ls", "cwd": "a\0"}, "invalid-cwd"),
        ({"command": "ls", "timeout_s": 0}, "invalid-argument"),
        ({"command": "ls", "timeout_s": float("nan")}, "invalid-argument"),
    ],
)
def test_invalid_input_is_refused_with_one_line_error(guard, arguments, rule):
    status, reason = render_reply(guard.call(**arguments)).split("\n")
    assert status == "[refused] not run" and reason.startswith(f"error {rule}: ")


def test_reply_lists_status_then_findings_then_streams(guard):
    lines = render_reply(guard.call("head -n -8 logs/app.log; printf x; echo oops >&2")).split("\n")
    assert lines[0] == "[suspect] exit 0"
    assert lines[1].startswith("warning negative-head-count: ")
    assert lines[2].startswith("  try: head -n 8 ")
    assert lines[3:] == [
        *["--- stdout", "INFO start id=1", "ERROR disk full code=507", "x"],
        *["--- stderr", "oops", ""],
    ]


def test_reply_shows_at_most_three_findings_including_truncation(guard):
    call = guard.call(
        "head -n -1 main.py; echo $NOPE; find . -name *.py; cat nosuch | cat; seq 9999"
    )
    finding_lines = [
        line for line in render_reply(call).split("\n") if line.startswith(("warning ", "note "))
    ]
    assert len(call.findings) > 3 and len(finding_lines) == 3 and "output-cut" in finding_lines[-1]


def test_reply_omits_findings_when_warnings_are_disabled(guard):
    assert render_reply(guard.call("echo $NOPE"), warnings=False) == "[ok] exit 0\n--- stdout\n\n"


@pytest.mark.parametrize(
    ("level", "outcome"),
    [("off", OK), ("note", OK), ("warning", Outcome.SUSPECT), ("error", Outcome.REFUSED)],
)
def test_policy_overrides_rule_level(workspace, tmp_path, level, outcome):
    policy = tmp_path / "policy.yaml"
    policy.write_text(f"extends: readonly\nrules:\n  negative-head-count: {level}\n")
    with Guard([workspace], policy, shell=BASH) as guard:
        # The second count is known to be negative only at run time.
        for command in ("head -n -1 main.py", "head -n $((0 - 1)) main.py"):
            call = guard.call(command)
            assert (call.outcome, bool(call.findings)) == (outcome, level != "off")
            assert bool(call.stdout.text) == (level != "error")


def test_call_is_refused_when_trace_is_unwritable(workspace, tmp_path):
    (tmp_path / "file").touch()
    with Guard([workspace], traces=tmp_path / "file" / "traces", shell=BASH) as guard:
        call = guard.call("echo hi")
    assert (call.outcome, call.findings[0].rule) == (Outcome.REFUSED, "trace-unwritable")


def test_git_in_subdirectory_reports_missing_root(workspace):
    with Guard([workspace / "src"], shell=BASH) as guard:
        assert f"--root {workspace}" in render_reply(guard.call("git status"))


def test_rule_exception_does_not_affect_other_rules(guard):
    call = guard.call(
        "head -n -1 main.py; grep 'ERROR|WARN' logs/app.log | uniq; sort data/nums.txt"
    )
    corrupted_results = dict.fromkeys(call.evidence.probe_results, 7)  # Invalid for every probe.
    corrupted_call = replace(call, evidence=call.evidence._replace(probe_results=corrupted_results))
    assert corrupted_results and "negative-head-count" in [
        finding.rule for finding in reanalyze_call(corrupted_call).findings
    ]


@pytest.mark.parametrize("stdout", ["", "found"])
def test_large_stderr_does_not_truncate_short_stdout(guard, stdout):
    call = guard.call(f"yes | head -50000 >&2; printf '{stdout}'")
    assert (call.stdout.text, call.stdout.truncated, call.stderr.truncated) == (stdout, False, True)


def test_df_works_or_suggests_alternative(guard):
    call = guard.call("df -h")
    if guard.sandbox.tier == "namespaces":
        assert (call.outcome, call.findings) == (Outcome.OK, ())
    else:
        assert [note.rule for note in call.findings if "df -h ." in note.message] == [
            "sandbox-denied"
        ]


@pytest.mark.parametrize(
    ("prefix", "repeated_text", "suffix"),
    [("", "cd src; cd ..; ", ""), ("grep", " -e a", " /dev/null"), ("echo $x", "\n", "true")],
)
def test_command_at_size_limit_runs_without_linting(guard, prefix, repeated_text, suffix):
    call = guard.call(prefix + repeated_text * (99_000 // len(repeated_text)) + suffix)
    assert (call.outcome, [finding.rule for finding in call.findings]) == (OK, ["too-long-to-lint"])


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("sed -n '50,60p' short.txt", "window-past-the-end"),
        ("sed -n 2,3p short.txt | grep -n c", "slice-line-numbers"),
        ("grep 'ok$' late.txt", "crlf-line-endings"),
    ],
)
def test_successful_call_is_linted_against_output_and_entire_file(tmp_path, command, rule):
    (tmp_path / "short.txt").write_text("a\nb\nc\n")
    (tmp_path / "late.txt").write_bytes(b"ok\n" + b"filler\n" * 200_000 + b"ok\r\n")
    with Guard([tmp_path], shell=BASH, strict=True) as guard:
        call = guard.call(command)
    assert call.exit_code == 0
    assert rule in [finding.rule for finding in call.findings]


def test_title_of_passed_test_is_not_a_connection_failure(guard):
    call = guard.call("""python -c 'print("  ✓ cannot connect to a closed port"); exit(1)'""")
    assert (call.outcome, call.findings) == ("failed", ())
