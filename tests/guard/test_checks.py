"""Tests of live checks: what a filter dropped, and checks that read nothing or other code."""

import os
import sys

import pytest
from hypothesis import given, strategies as st

from mcp_shell.command.command import Command
from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.filter_inputs import FilterInputRecorder
from mcp_shell.lint.call_analysis import reanalyze_call
from tests.support import BASH, requires_programs, run_plain_bash

PASSWORD = "plum-Vx83-kettle-Qr17"
FILES = {
    ".env": f"DB_PASSWORD={PASSWORD}\n",
    ".prettierignore": "web\n",
    "crash.py": 'print("a\\nb")\nraise SystemExit(3)\n',
    "endless.py": "for index in range(10**7): print(index)\n",
    "burst.py": "import os, signal\nsignal.signal(signal.SIGPIPE, signal.SIG_DFL)\n"
    'os.write(1, b"a\\n" * 55_000)\n',
    "check.py": 'print("1 failed in 0.02s")\nexit(1)\n',
    "slow.py": "import time\nfor delay in (0.5, 60): print(flush=True); time.sleep(delay)\n",
    "flood.py": 'for index in range(200_000): print("KeyError: 7" if index == 99_999 else index)\n'
    "raise SystemExit(1)\n",
    "once.py": 'import os\nopen(os.environ["TMPDIR"] + "/runs", "a").write("x")\nprint("done")\n',
    "leak.py": 'print("ValueError:", "x" * 275, "plum-Vx83-" + "kettle-Qr17")\nexit(1)\n',
    "noisy.py": 'import sys\nprint("using dumb terminal", file=sys.stderr)\nexit(1)\n',
    "write.py": 'open("o" + "ut", "w")\n',
    "noisy.sh": "echo 'using dumb terminal' >&2\n",
    "test_cart.py": "import unittest\nclass Cart(unittest.TestCase):\n"
    "    def test_discount(self): self.assertEqual(9, 10)\n",
    "list.js": 'for (let i = 0; i < 2e5; i++) process.stdout.write(i + "\\n")\n',
    "build.sh": "",
    "suite.sh": "echo '1 failed in 0.02s'; echo 'Errors while running CTest' >&2; exit 8\n",
    "broken.c": "int x = y;\n",
    "valid.js": "let a = 1\n",
    "web/app.js": "let   a=1\n",
    "tsconfig.json": '{"files": [], // "include": ["src"]\n"references": [{"path": "web"}]}',
    "web/tsconfig.json": '{"files": [], "include": ["."], "references": []}',
    # These rules read only the project's files, so the tools need not be installed.
    "node_modules/.bin/tsc": "#!/bin/sh\n",
    "node_modules/.bin/prettier": "#!/bin/sh\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("checks")
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    return root


@pytest.fixture(scope="module")
def guard(project):
    with Guard([project], shell=BASH, strict=True) as guard:
        yield guard


def get_messages(call):
    return {finding.rule: finding.message for finding in call.findings}


@pytest.mark.parametrize(
    "command",
    [
        "python3 crash.py | tail -1 # comment",
        'python3 crash.py | grep a | head; echo "$? ${PIPESTATUS[*]} $!"',
        "set -euo pipefail; python3 crash.py | tail -1; echo unreachable",
        "for i in 1 2; do python3 crash.py | sed 1d >&2; done; wait",
        "python3 - <<END | tail -1\nprint(1)\nEND\necho $?",
        "python3 -c 'import os; os.write(1, bytes(range(256)) * 999)' | tail -c 70000 | cksum",
        "set -o posix; python3 crash.py | tail -1",
        # 110 KB fit in two pipe buffers, but not in one.
        "set -o pipefail; for i in {1..8}; do python3 burst.py | head -1; echo $?; done",
        # head must close the pipe at once, or the program would sleep for a minute.
        "python3 slow.py 2>/dev/null | head -1",
        'python3 slow.py 2>/dev/null | head -1; echo "${PIPESTATUS[1]}"',
    ],
)
def test_recording_changes_neither_output_nor_status(guard, project, command):
    call, expected = guard.call(command), run_plain_bash(command, project)
    actual = call.exit_code, call.stdout.text, call.stderr.text
    assert actual == (expected.returncode, expected.stdout, expected.stderr)


@pytest.mark.parametrize(
    "command",
    [
        "python3 -m unittest 2>&1 | tail -1",
        "set -o pipefail; python3 -m unittest 2>&1 | grep -c passed",
        'python3 -m unittest > "$TMPDIR/run.log" 2>&1; echo done',
    ],
)
def test_dropped_failure_is_quoted_and_stored(guard, command):
    call = guard.call(command)
    message = get_messages(call)["filter-drops-output"]
    assert "test_discount" in message and "AssertionError: 9 != 10" in message
    assert get_messages(reanalyze_call(call))["filter-drops-output"] == message


def test_error_in_the_middle_of_long_output_is_quoted(guard):
    call = guard.call("python3 flood.py | tail -1")
    assert "KeyError: 7" in get_messages(call)["filter-drops-output"]


def test_program_runs_once(guard):
    call = guard.call("python3 once.py | grep passed")
    assert 'Last line: "done"' in get_messages(call)["filter-drops-output"]
    assert guard.call('cat "$TMPDIR/runs"').stdout.text == "x"


@pytest.mark.parametrize("ending", ["| grep passed", '> "$TMPDIR/leak.log"; ls'])
def test_secret_is_masked_before_its_line_is_truncated(guard, ending):
    call = guard.call(f"python3 leak.py {ending}")
    assert "ValueError" in get_messages(call)["filter-drops-output"]
    assert PASSWORD[:7] not in repr(call)


@pytest.mark.parametrize(
    "command", ["python3 noisy.py | tail -1", "bash noisy.sh; git log nosuch | head -1"]
)
def test_unrelated_stderr_is_not_quoted(guard, command):
    assert "dumb" not in get_messages(guard.call(command))["pipe-hides-failure"]


@pytest.mark.parametrize(
    ("command", "rule", "text"),
    [
        ("python3 check.py | tail -1 || true", "pipe-hides-failure", "`||` tested"),
        ("out=$(python3 check.py); ls", "substitution-hides-failure", "whatever it had printed"),
        ("python3 check.py || echo 'no tests'", "fallback-hides-error", "1 failed"),
        ("git log a | cat; git show b | cat", "pipe-hides-failure", "git log failed (exit 128)"),
        ("python3 check.py & wait", "status-not-read", "`wait` without an operand"),
        ("run() { python3 check.py; }; run; ls", "status-not-read", "1 failed"),
        ("timeout 0.01 python3 slow.py | tail -1", "pipe-hides-failure", "`timeout` stopped it"),
        ("python3 check.py | sed 1d | sort", "filter-drops-output", "sed | sort dropped"),
    ],
)
def test_message_names_what_hid_the_failure(guard, command, rule, text):
    assert text in get_messages(guard.call(command))[rule]


@pytest.mark.parametrize(
    "command",
    [
        "python3 check.py | tail -1 || true",
        "for i in 1 2; do python3 check.py | tail -1; done",
        "run() { python3 check.py | tail -1; }; run || ls",
    ],
)
def test_pipefail_is_not_suggested_where_the_status_would_still_be_lost(guard, command):
    suggestions = {finding.rule: finding.suggestion for finding in guard.call(command).findings}
    assert suggestions["pipe-hides-failure"] is None


@pytest.mark.parametrize(
    "command",
    [
        "python3 check.py | grep -q failed && echo reproduced",
        "run() { python3 check.py; }; run || echo broken; ls",
        "python3 check.py || echo broken",
        "python3 check.py & wait $! || echo broken",
    ],
)
def test_failure_that_the_script_tests_for_is_not_reported(guard, command):
    assert guard.call(command).outcome is Outcome.OK


def test_summary_on_stderr_belongs_to_the_check_that_failed(guard):
    messages = get_messages(guard.call("bash build.sh; bash suite.sh | tail -1"))
    assert "pipe-hides-failure" in messages and "exit-zero-hides-failure" not in messages


@requires_programs("gcc")
def test_compiler_is_a_check(guard):
    call = guard.call("gcc -fsyntax-only broken.c; echo built")
    assert "broken.c:1" in get_messages(call)["status-not-read"]


def test_discarded_stderr_of_a_program_is_not_called_an_empty_result(guard):
    assert guard.call("python3 check.py 2>/dev/null").findings == ()
    assert get_messages(guard.call("python3 crash.py 2>/dev/null"))["stderr-hides-error"] == (
        "`python3 crash.py` failed (exit 3); with its error discarded, the cause may be missing. "
        "Run it again with its errors shown."
    )


@requires_programs("node")
@pytest.mark.parametrize(
    "command",
    [
        "node list.js | head -1",
        "node list.js 2>&1 | head -1",
        "set -o pipefail; node list.js 2>&1 | head -1; ls",
        "python3 endless.py 2>/dev/null | grep 1 | head -1",
    ],
)
def test_closed_pipe_is_not_a_failure(guard, command):
    call = guard.call(command)
    assert call.outcome is Outcome.OK and "filter-drops-output" not in get_messages(call)


@requires_programs("node")
@pytest.mark.parametrize(
    ("command", "counterpart"),
    [
        ("tsc --noEmit", "tsc -p web"),
        ("prettier --check web/app.js", "prettier --check web/app.js valid.js"),
        ("node --check *.js", "node --check valid.js"),
    ],
)
def test_check_that_reads_no_file_is_reported(guard, command, counterpart):
    assert "check-ran-nothing" in get_messages(guard.call(command))
    assert guard.call(counterpart).findings == ()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Landlock")
def test_denial_that_a_filter_dropped_is_explained(project):
    command = "python3 write.py 2>&1 | grep passed"
    with Guard([project], shell=BASH, backend="landlock", strict=True) as guard:
        assert "a write to out" in get_messages(guard.call(command))["sandbox-denied"]


def test_worktree_that_imports_the_main_checkout_is_reported(tmp_path, monkeypatch):
    setup = f"""set -e; git init -q; mkdir -p src/shop; echo 'RATE = 1' > src/shop/__init__.py
        printf 'import unittest, shop\\nclass T(unittest.TestCase):\\n def test(s): 0' > test_a.py
        git add .; git -c user.name=dev -c user.email=dev@example.invalid commit -qm one
        {os.path.realpath(sys.executable)} -m venv --without-pip .venv; git worktree add -q task
        echo "$PWD/src" > $(echo .venv/lib/python3*/site-packages)/shop.pth"""
    assert run_plain_bash(setup, tmp_path).returncode == 0
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / ".venv"))
    with Guard([tmp_path / "task"], shell=BASH, strict=True) as guard:
        assert "other-checkout" not in get_messages(guard.call("python -m unittest"))
        (tmp_path / "task/src/shop/__init__.py").write_text("RATE = 22\n")
        assert "src/shop" in get_messages(guard.call("python -m unittest"))["other-checkout"]
        assert guard.call("PYTHONPATH=src python -m unittest").outcome is Outcome.OK


@given(st.text("ab\0\n", max_size=60), st.text("ab\0\n", max_size=60), st.integers(1, 40))
def test_copies_are_separated_for_any_chunk_size(first, second, chunk_size):
    command = Command.from_source("make | tail; make | tail")
    recorder = FilterInputRecorder(command.script, command.invocations, {"tee": "/bin/tee"})
    stream = f"\0__mcp_copy 7\n{first}\0__mcp_copy 20\n{second}".encode()
    for start in range(0, len(stream), chunk_size):
        recorder.append_chunk(stream[start : start + chunk_size])
    assert recorder.collect_inputs(lambda text: (text, 0)) == {7: first, 20: second}
