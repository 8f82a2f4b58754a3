"""Tests of how a stage's input is resolved for each syntax, and of which commands that runs."""

import subprocess

import pytest

from mcp_shell.command.command import Command
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.streams import LineSample, format_sample_value, sample_stream
from mcp_shell.lint.workspace_reader import RerunOutput, WorkspaceReader
from mcp_shell.workspace.roots import Workspace
from tests.support import BASH, build_test_environment

NUMBERS = ["10", "9", "100", "2"]


def read_uniq_input(workspace, command, *, may_run=True, **options):
    """Return the lines of each input stream of uniq, and the commands that were run to get them."""
    executed_commands = []

    def run_command(text, _timeout_s):
        executed_commands.append(text)
        process = subprocess.run(
            [BASH, "-c", text],
            cwd=workspace,
            env=build_test_environment(workspace.parent),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return RerunOutput(process.returncode, process.stdout, process.stderr)

    reader = WorkspaceReader(
        Workspace([workspace]), str(workspace), run_command if may_run else None
    )
    context = LintContext(Command.from_source(command), reader=reader)
    (uniq,) = context.command.get_invocations("uniq")
    return [
        sample_stream(reader, stream) for stream in get_input_streams(context, uniq, **options)
    ], executed_commands


@pytest.mark.parametrize(
    "command",
    [
        "uniq data/nums.txt",
        "uniq < data/nums.txt",
        "cat data/nums.txt | cat | uniq",
        "cat data/num?.txt | uniq",
        "cd data && uniq nums.txt",
        'dir=data; uniq < "$dir/nums.txt"',
        'for f in data/num*; do cat "$f" | uniq; done',
        "uniq <(cat data/nums.txt)",
    ],
)
def test_whole_file_is_read_without_rerun(workspace, command):
    assert read_uniq_input(workspace, command) == ([NUMBERS], [])


@pytest.mark.parametrize(
    ("command", "expected_lines"),
    [
        ("cut -c1 data/nums.txt | uniq", ["1", "9", "1", "2"]),
        ("cd data; tr 0 x < nums.txt | head -n 1 | uniq", ["1x"]),
        ("for n in 1 2; do echo $n; done | uniq", ["1", "2"]),
        ("uniq <<< 'a b'", ["a b"]),
        ("find data -name 'nums*' -exec uniq {} +", NUMBERS),
        ("ls data/nums.txt | xargs uniq", NUMBERS),
    ],
)
def test_derived_input_is_read_only_with_allow_rerun(workspace, command, expected_lines):
    assert read_uniq_input(workspace, command) == ([], [])
    assert read_uniq_input(workspace, command, allow_rerun=True)[0] == [expected_lines]


def test_filtered_lines_are_unknown_when_reruns_are_disabled(workspace):
    command = "grep 1 data/nums.txt | uniq"
    assert read_uniq_input(workspace, command)[0] == [["10", "100"]]
    assert read_uniq_input(workspace, command, may_run=False)[0] == [None]


@pytest.mark.parametrize(
    "command",
    ['echo "$unknown" | uniq', "ls() { echo x; }; ls | uniq", 'cd "$x"; uniq a.txt', "uniq"],
)
def test_stage_that_depends_on_script_state_is_not_rerun(workspace, command):
    assert read_uniq_input(workspace, command, allow_rerun=True) == ([], [])


def test_truncated_sample_ends_at_last_complete_line():
    truncated, complete = LineSample(b"one\ntwo\nthree", limit=10), LineSample(b"one\ntwo\nthree")
    assert (truncated, truncated.is_complete) == (["one", "two"], False)
    assert (complete, complete.is_complete) == (["one", "two", "three"], True)


def test_sample_value_contains_no_secret_prefix():
    token = "ghp_" + "a1B2c3" * 6
    assert token[:10] not in format_sample_value(f"some words in front of {token}")


@pytest.mark.parametrize(
    "command",
    ["deploy | uniq", "tail -f log | uniq", "for n in 1 2; do curl $n; done | uniq"],
)
def test_program_with_possible_side_effects_is_not_rerun(workspace, command):
    assert read_uniq_input(workspace, command, allow_rerun=True)[1] == []
