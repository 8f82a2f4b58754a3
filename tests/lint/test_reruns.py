"""Tests that a rerun uses the command's directory, and yields no evidence if it cannot start."""

import subprocess

import pytest

from mcp_shell.command.command import Command
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.probe_runner import run_probe_command
from mcp_shell.lint.analysis.side_effects import is_read_only
from mcp_shell.lint.call_analysis import analyze_logged_call
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.workspace.roots import Workspace
from tests.support import BASH, requires_programs

FILES = {
    "t.csv": "a,1\r\nb,2\r\n",
    "quoted.csv": '1,"Doe, Ann",30\n2,Bob,9\n',
    "sub/rows.txt": "a+b\n",
    "sub/left.txt": "b\na\nb\n",
    "left.txt": "a\nb\n",
}
VALID_COMMANDS = [
    "awk -F, '{print $1}' t.csv",
    "awk -F, '$1 == 2 {print $3}' quoted.csv",
    "find . -name t.csv | xargs wc -l | awk '{s+=$1} END{print s}'",
    "cut -c1 left.txt | sed -n 1,50p | sort -r",
    "find . -name t.csv -exec awk -F, '{print $1}' {} +",
    "grep '^a' t.csv",
]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root" / "sub").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "root" / name).write_bytes(text.encode())
    return tmp_path / "root"


def make_guard_without_program(program, root):
    policy = root.parent / "policy.yaml"
    policy.write_text(f"remove: [{program}]")
    return Guard([root], policy, shell=BASH, strict=True)


@pytest.mark.parametrize("program", ["tr", "cat", "head", "tail", "sed", "sort", "xargs", "grep"])
def test_restrictive_policy_causes_no_false_findings(root, program):
    with make_guard_without_program(program, root) as guard:
        findings_by_command = {
            command: guard.call(command).findings
            for command in VALID_COMMANDS
            if program not in command.split()
        }
    assert findings_by_command == dict.fromkeys(findings_by_command, ())


def test_rerun_returns_none_if_any_stage_cannot_start(root):
    with make_guard_without_program("tr", root) as guard:
        for command in ("tr a b | wc -l", "ls | xargs tr 2>/dev/null; true", "echo $(absent)"):
            assert run_probe_command(guard.sandbox, command, str(root), None) is None
        assert run_probe_command(
            guard.sandbox, "cd sub && ls | xargs echo", str(root), None
        ).stdout == ("left.txt rows.txt\n")


@requires_programs("env")
@pytest.mark.parametrize(
    ("command", "expected_rules"),
    [
        ("env -C sub grep -cE 'a+b' rows.txt | head", ["literal-text-read-as-regex"]),
        ("env -C sub uniq left.txt | wc -l", ["uniq-without-sort"]),
        ("env -C sub cut -c1 left.txt | uniq | wc -l", ["uniq-without-sort"]),
        ("env -C sub uniq < left.txt | wc -l", []),
    ],
)
def test_rerun_uses_original_working_directory(root, command, expected_rules):
    with Guard([root], shell=BASH, strict=True) as guard:
        assert [finding.rule for finding in guard.call(command).findings] == expected_rules


@requires_programs("git")
def test_git_rerun_respects_chdir_option(guard):
    findings = guard.call("git -C src grep -n brand_new").findings
    assert [finding.rule for finding in findings] == ["git-omits-staged-or-untracked"]


@requires_programs("zstdcat", "zstd")
def test_program_declaration_is_sufficient_for_rerun(root):
    subprocess.run(["zstd", "-q", root / "sub" / "left.txt"], check=True)
    with Guard([root], shell=BASH, strict=True) as guard:
        (finding,) = guard.call("zstdcat sub/left.txt.zst | uniq | wc -l").findings
    assert finding.rule == "uniq-without-sort"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sed -n '/new/p' a", True),
        ("awk '$1 > 2 { print ($1 > 3) }' a", True),
        ("/usr/bin/sort a", True),
        ("sed -n 'w out' a", False),
        ("sed 's/a/b/w out' a", False),
        ("sed -f script a", False),
        ("""awk '{ print $1 > "out" }' a""", False),
        ("""awk '{ system("make") }' a""", False),
        ("uniq a out", False),
        ("find . -fprint out", False),
        ("git diff --output=out", False),
        ("scripts/sort a", False),
    ],
)
def test_is_read_only_detects_side_effects(command, expected):
    assert is_read_only(Command.from_source(command).invocations[0]) is expected


@pytest.mark.parametrize(
    "writer_command", ["echo x > src/utils.py", "./generate", "cp README.md src/utils.py", "make"]
)
def test_path_that_command_may_create_is_not_reported_missing(workspace, writer_command):
    def get_reported_rules(command):
        reader = WorkspaceReader(Workspace([workspace]), str(workspace))
        call = LoggedCall(CallRequest(command), ExecutionResult(None, refused=True))
        return [finding.rule for finding in analyze_logged_call(call, reader=reader).findings]

    assert get_reported_rules("cat src/utils.py | wc -l") == ["pipe-hides-failure"]
    assert get_reported_rules(f"{writer_command}; cat src/utils.py | wc -l") == []
