"""Tests of which files count as read, using commands that actually ran."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from mcp_shell.evaluation.grading.files_read import FilesRead
from mcp_shell.evaluation.grading.trial import Attempt
from mcp_shell.evaluation.trials.open_tracker import OpenTracker
from mcp_shell.evaluation.trials.snapshot import WorkspaceSnapshot
from mcp_shell.guard.core import Guard
from mcp_shell.importers.runs.layout import AgentExecution, StopReason, TaskChecks, TrialInput
from tests.support import BASH, build_test_environment

APP_FILE, HIDDEN_FILE, IGNORED_FILE = FILES = ("conf/app.yml", ".ci/run.yml", "built/out.yml")
needs_rg = pytest.mark.skipif(not shutil.which("rg"), reason="rg is not installed")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("reading").resolve()
    for name in (*FILES, "README.md"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("retries: 2\n")
    (root / ".ignore").write_text("built/\n")
    (root / "list").write_text(f"{APP_FILE}\n")
    (root / "show.py").write_text(f"print(open({APP_FILE!r}).read())\n")
    git_script = (
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
    )
    subprocess.run(git_script, shell=True, cwd=root, env=build_test_environment(root), check=True)
    os.utime(root / APP_FILE, (5, 5))  # A changed mtime forces `git status` to open it.
    return root


@pytest.fixture(scope="module")
def get_files_read(root):
    """Yield a function that runs commands and returns the files that count as read.

    Unless `needs_kernel` is set, it asserts that the result is the same without kernel events.
    """
    snapshot = WorkspaceSnapshot.from_directory(root)
    trial_input = TrialInput(
        task="t", trial=1, instructions="", prompt="", checks=TaskChecks(evidence=FILES)
    )

    def filter_read_files(calls):
        state = snapshot.capture_state(
            root, Attempt(trial_input, AgentExecution(stop=StopReason.ANSWERED), calls)
        )
        return list(filter(FilesRead(calls, state).has_read_path, FILES))

    def run_commands(*commands, needs_kernel=False):
        calls = list(map(guard.call, commands))
        assert "refused" not in [call.outcome for call in calls], calls
        calls_without_events = [
            replace(call, evidence=call.evidence._replace(probe_results={})) for call in calls
        ]
        assert needs_kernel or filter_read_files(calls_without_events) == filter_read_files(calls)
        return filter_read_files(calls)

    with (
        closing(OpenTracker(root)) as tracker,
        Guard([root], shell=BASH, observer=tracker.observe_call) as guard,
    ):
        yield run_commands


@pytest.mark.parametrize(
    "command",
    [
        f"cat {APP_FILE} 2>/dev/null",
        f"cat {APP_FILE} >&2",
        f"cat {APP_FILE} nosuch",
        f"cat {APP_FILE} >/dev/null; head -1 {APP_FILE}",
        f"grep absent {APP_FILE}",
        f"grep -q retries {APP_FILE} && echo yes",
        f"if cat {APP_FILE} | grep retries >/dev/null; then echo yes; fi",
        f"grep -q retries {APP_FILE}; echo $?",
        f"grep -q retries {APP_FILE}",
        f'n=$(cut -d" " -f2 {APP_FILE}); echo "$n"',
        f'[ "$(wc -l < {APP_FILE})" = 1 ] && echo one',
        f'read -r line < {APP_FILE}; echo "$line"',
        f'while read -r line; do echo "$line"; done < {APP_FILE}',
        f"set -e; grep -q retries {APP_FILE}; echo there",
        f'show() {{ cat "$1"; }}; show {APP_FILE} | head',
        f"{{ text=$(cat {APP_FILE}); }} >/dev/null; echo $text",
        f"(exec >/dev/null); cat {APP_FILE}",
        f'copy=$(mktemp); sort {APP_FILE} > "$copy"; cat "$copy"',
        f'cat {APP_FILE} | tee "$TMPDIR/a" >/dev/null; cat "$TMPDIR/a"',
        f'cat {APP_FILE} | tee "$TMPDIR/a"',
        f"git show HEAD:{APP_FILE} | grep absent",
        "cd conf && cat *.yml",
        "grep -r retries --include='*.yml' --exclude-dir=.ci --exclude-dir=built .",
        "find . -name 'app.*' | xargs cat",
        f"python3 -c \"print(open('{APP_FILE}').read()); 1 / 0\"",
        f"awk '/retries/ {{exit 1}}' {APP_FILE} || echo found",
        pytest.param("rg retries", marks=needs_rg),
        pytest.param("rg -t yaml retries", marks=needs_rg),
        pytest.param("rg -g '*.{yml,md}' -g '!built' retries", marks=needs_rg),
    ],
)
def test_file_counts_as_read(command, get_files_read):
    assert get_files_read(command) == [APP_FILE]


@pytest.mark.parametrize(
    "command",
    [
        f"cat {APP_FILE} >/dev/null; echo 2",
        f"cat {APP_FILE} &>/dev/null && echo 2",
        f"{{ cat {APP_FILE}; }} >/dev/null",
        f"cat {APP_FILE} | sort >/dev/null",
        f"cat {APP_FILE} | true",
        f"cat < {APP_FILE} >/dev/null",
        f"sh -c 'cat {APP_FILE}' >/dev/null",
        f"unused=$(cat {APP_FILE}); echo 2",
        f"grep -q retries {APP_FILE}; echo 2",
        f"head -n 0 {APP_FILE}",
        f"exec >/dev/null; cat {APP_FILE}",
        f"nowhere=/dev/null; cat {APP_FILE} >$nowhere",
        f"show() {{ cat {APP_FILE}; }}; show >/dev/null",
        f'cat {APP_FILE} > "$TMPDIR/a"; echo 2',
        f'cp {APP_FILE} "$TMPDIR/a"; echo 2',
        f"read -r unused < {APP_FILE}; echo 2",
        f"sed d {APP_FILE}",
        f"git diff {APP_FILE}",
        f"git show --stat HEAD -- {APP_FILE}",
        "git status; cat README.md; awk 1 README.md",
        "python3 show.py >/dev/null",
        f"cat {APP_FILE} >/dev/null; python3 -c 'print(2)'",
        f"cat {APP_FILE} >/dev/null; grep -r retries --include='*.md' .",
        f"cat {APP_FILE} | head -0",
        f': "$(cat {APP_FILE})"',
        f"awk 1 {APP_FILE} >/dev/null",
        f"grep '[' {APP_FILE}; echo 2",
        f"sed 's/a' {APP_FILE}",
        f"python3 -c \"import os; print(os.path.exists('{APP_FILE}'))\"",
        "grep -r retries --include='*.md' .",
        "grep -r retries --exclude='*.yml'",
        "grep -r retries . >/dev/null; cat README.md",
        "find . -name '*.yml' -exec cat {} + >/dev/null",
        pytest.param("rg -t md retries", marks=needs_rg),
        pytest.param("rg -g '*.md' retries", marks=needs_rg),
        pytest.param("rg -g '!*.yml' retries", marks=needs_rg),
        pytest.param("rg --max-depth 1 retries", marks=needs_rg),
        pytest.param("rg --files", marks=needs_rg),
    ],
)
def test_file_does_not_count_as_read(command, get_files_read):
    assert get_files_read(command) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify reports opened files")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python3 show.py", [APP_FILE]),
        ("python3 -c \"import glob; print(open(*glob.glob('conf/*')).read())\"", [APP_FILE]),
        (
            "python3 -c \"import pathlib; print(pathlib.Path('conf', 'app.yml').read_text())\"",
            [APP_FILE],
        ),
        ("xargs cat < list", [APP_FILE]),
        ("git ls-files 'conf/*.yml' | xargs head", [APP_FILE]),
        ("git grep retries -- 'c*.yml'", [APP_FILE]),
        ("find . -maxdepth 1 -type f | xargs cat", []),
        ("find . -type f | grep README | xargs cat", []),
        (f"awk 'BEGIN {{print 2}}' {APP_FILE}", []),
        (f"cat --version {APP_FILE}", []),
        (f"python3 -c \"print('{APP_FILE}', open('README.md').read())\"", []),
    ],
)
def test_kernel_events_resolve_reads_that_command_analysis_cannot(
    command, expected, get_files_read
):
    assert get_files_read(command, needs_kernel=True) == expected


def test_temp_file_copy_counts_as_read_only_if_later_call_uses_it(get_files_read):
    assert get_files_read(f'cat {APP_FILE} > "$TMPDIR/a"', 'cat "$TMPDIR/a"') == [APP_FILE]
    assert get_files_read(f'cat {APP_FILE} > "$TMPDIR/a"', "cat README.md") == []


@needs_rg
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--hidden",
        "--no-ignore",
        "-u",
        "-uu",
        "-T yaml",
        "-g '*.yml'",
        "-g 'conf/**'",
        "-t yaml",
    ],
)
def test_files_read_by_rg_match_rg_files_output(options, get_files_read, root):
    listing = subprocess.run(f"rg --files {options}", shell=True, cwd=root, capture_output=True)
    listed = listing.stdout.decode().split()
    assert get_files_read(f"rg {options} retries") == [name for name in FILES if name in listed]
