"""Tests of reading a check's result from output alone, as in the hook and in logs."""

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.model import Level, Outcome
from mcp_shell.lint.checks.commands import summarize_call
from mcp_shell.lint.checks.summary import MAX_LINE_CHARS, summarize_output
from tests.lint.support import analyze_result
from tests.support import DATA, read_jsonl

# Each row is the output of the real tool on a tiny project, without stack frames.
RECORDED_RUNS = read_jsonl(DATA / "check-outputs.jsonl")
TYPE_ERROR = "src/a.ts(4,7): error TS2322: Type mismatch.\n"
CARGO_SUMMARY = "test result: ok. {} passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\n"


def get_warnings(command, output, exit_code=0):
    findings = analyze_result(command, exit_code, output).findings
    return {finding.rule: finding.message for finding in findings if finding.level is Level.WARNING}


@pytest.mark.parametrize("run", RECORDED_RUNS, ids=lambda run: run["command"])
def test_real_output_is_classified(run):
    command, output = run["command"], run["output"]
    if run["expected"] == "empty":
        assert "check-ran-nothing" in get_warnings(command, output, run["exit_code"])
        return
    assert get_warnings(command, output, run["exit_code"]) == {}
    expected = ["pipe-hides-failure"] if run["expected"] == "failed" else []
    for piped in (command, "./check.sh"):
        assert list(get_warnings(f"{piped} 2>&1 | tail -99", output)) == expected


@pytest.mark.parametrize(
    ("command", "output", "rule", "text"),
    [
        ('npx tsc | tail; echo "tsc=$?"', TYPE_ERROR + "tsc=0", "pipe-hides-failure", "`$?` is"),
        ("npx tsc | tail && echo OK", TYPE_ERROR + "OK", "pipe-hides-failure", "`&&` tested"),
        ('tsc | tail; echo "rc=${PIPESTATUS[0]}"', TYPE_ERROR + "rc=\n", "pipe-hides-failure", ""),
        ("pnpm -r build | tail", f"apps/web build: {TYPE_ERROR}", "pipe-hides-failure", "TS2322"),
        ("turbo run build | tail", f"web:build: {TYPE_ERROR}", "pipe-hides-failure", "TS2322"),
        ("pnpm test | tail; tsc | tail", TYPE_ERROR, "pipe-hides-failure", "`tsc` failed"),
        ("make a | tail; make b | tail", TYPE_ERROR, "pipe-hides-failure", "`make a` or `make b`"),
        (
            "echo '== a'; make a | tail; echo '== b'; make b | tail",
            f"== a\n== b\n{TYPE_ERROR}",
            "pipe-hides-failure",
            "`make b` failed",
        ),
        ("python -m pytest | head", "python: No module named pytest", "pipe-hides-failure", ""),
        ("npx cspell . 2>&1 | head", "npm error code E404", "pipe-hides-failure", "E404"),
        ("tsc\ngit status", TYPE_ERROR, "status-not-read", "nothing read its status"),
        ("tsc >t.log 2>&1; tail t.log", TYPE_ERROR, "status-not-read", "TS2322"),
        ("mvn test | tail -3", "[ERROR] [Help 1] http://cwiki", "pipe-hides-failure", "Help 1"),
        ("mvn test", "[INFO] Tests are skipped.", "check-ran-nothing", "skipped"),
        ("gofmt -l . && echo OK", "cart.go\nOK", "exit-zero-hides-failure", "unformatted"),
        ("tsc || true", TYPE_ERROR, "fallback-hides-error", "discarded its status"),
        ("cd web && npm test", "Tests:  1 failed, 1 total", "exit-zero-hides-failure", "exited 0"),
    ],
)
def test_hidden_failure_is_reported(command, output, rule, text):
    assert text in get_warnings(command, output)[rule]


@pytest.mark.parametrize(
    ("command", "output", "exit_code"),
    [
        ("cat old.log | tail", TYPE_ERROR, 0),
        ("npm test | tail -1; cat old.log", TYPE_ERROR, 0),
        ("pytest | tail -1; grep -h error src/fixture", TYPE_ERROR, 0),
        ('tsc; echo "exit $?"', TYPE_ERROR + "exit 2", 0),
        ('tsc | tail; echo "rc=${PIPESTATUS[0]}"', TYPE_ERROR + "rc=2\n", 0),
        ("set -o pipefail; tsc | tail", TYPE_ERROR, 2),
        ("make a | tail; make b", TYPE_ERROR, 2),
        ("tsc || echo 'tsc failed'", TYPE_ERROR + "tsc failed", 0),
        ("npm view shop@9 | head", "npm error code E404", 0),
        ("pnpm lint | tail; actionlint", "bash: line 1: actionlint: command not found", 127),
        ("eslint . | tail", "✖ 3 problems (0 errors, 3 warnings)", 0),
        ("pytest -s", "1 failed in 0.01s\n=== 4 passed in 0.52s ===", 0),
        ("cargo test", CARGO_SUMMARY.format(7) + CARGO_SUMMARY.format(0), 0),
        ("cargo test | tail -1", CARGO_SUMMARY.format(0), 0),
        ("mvn test -DskipTests", "[INFO] Tests are skipped.", 0),
        ("pytest --setup-plan", "no tests ran in 0.79s", 0),
        ("gofmt -l .", "cart.go", 0),
        ("gofmt -l . && echo OK", "OK", 0),
        ("gofmt -l -w . && echo OK", "cart.go\nOK", 0),
        ("mvn package", "[INFO] No tests to run.", 0),
        ("./gradlew build", "> Task :test NO-SOURCE", 0),
        ("go test -run '^$' ./...", "ok  \tcart\t0.004s [no tests to run]", 0),
        # The errors of a called script are not those of the caller's commands.
        ("./deploy.sh; cat notes.txt | head", "cat: app.conf: No such file or directory", 0),
        ("bash deploy.sh; jq . a.json | head", "deploy.sh: line 3: jq: error: invalid", 0),
        ("./deploy.sh; cd src; ls", "./deploy.sh: line 4: cd: dist: No such file or directory", 0),
        ("./deploy.sh; python3 report.py | tail", "TypeError: x is not a function", 0),
    ],
)
def test_visible_or_foreign_failure_is_not_reported(command, output, exit_code):
    assert get_warnings(command, output, exit_code) == {}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git commit -q -m fix", Outcome.FAILED),
        ("git merge --quiet topic", Outcome.FAILED),
        ("git rev-parse -q --verify topic", Outcome.OK),
        ("git show --exit-code", Outcome.OK),
    ],
)
def test_quiet_git_exits_1_without_an_error_only_in_a_query(command, expected):
    assert analyze_result(command, 1, "").outcome is expected


def test_empty_summary_is_attributed_to_the_test_command():
    warnings = get_warnings("go vet . && go test .", "?   \tcart\t[no test files]")
    assert warnings["check-ran-nothing"].startswith("`go test .` checked nothing")


def test_only_a_check_has_a_summary():
    assert summarize_call("npm test", "  0 passing (1ms)").ran_nothing
    assert summarize_call("cat test.log", "  0 passing (1ms)") is None


@given(st.lists(st.sampled_from(RECORDED_RUNS), min_size=1, max_size=4), st.integers(0, 10**5))
def test_one_failed_run_fails_the_combined_output(runs, line_length):
    output = "x" * line_length + "\n" + "".join(run["output"] for run in runs)
    summary = summarize_output(output)
    assert bool(summary and summary.failed) == any(run["expected"] == "failed" for run in runs)
    assert not summary or len(summary.line) <= 3 * MAX_LINE_CHARS
