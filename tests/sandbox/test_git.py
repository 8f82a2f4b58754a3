"""Tests that sandboxed git gives normal output, modifies nothing and runs no repository helpers."""

import os

import pytest

from mcp_shell.workspace.roots import Workspace
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only, run_command, run_git
from tests.support import requires_programs

pytestmark = [linux_only, requires_programs("git")]
READ_COMMANDS = [
    "status --short",
    "diff",
    "log --stat",
    "blame -s a.txt",
    "grep one",
    "show HEAD:a.txt",
]


@pytest.fixture
def repo(tmp_path):
    return helpers.create_repository(tmp_path / "repo", {"a.txt": "one\n", "src/b.txt": "two\n"})


def assert_git_output_matches(root, *, unchanged_directory):
    helpers.write_files(root, {"a.txt": "one\nmore\n", ".env": "KEY=1\n"})
    os.utime(root / "src/b.txt", (1, 1))  # Plain git would now rewrite the index.
    before = helpers.snapshot_ctimes(unchanged_directory)
    with helpers.create_sandbox(root) as sandbox:
        results = [run_command(sandbox, f"git {args}") for args in READ_COMMANDS]
    assert helpers.snapshot_ctimes(unchanged_directory) == before
    assert results == [(0, run_git(root, *args.split()), "", None) for args in READ_COMMANDS]


def test_git_reads_repository(repo):
    assert_git_output_matches(repo, unchanged_directory=repo)


def test_git_reads_linked_work_tree(repo, tmp_path):
    run_git(repo, "worktree", "add", "../tree")
    assert_git_output_matches(tmp_path / "tree", unchanged_directory=repo)
    with helpers.create_sandbox(tmp_path / "tree") as sandbox:
        assert run_command(sandbox, f"cat {repo}/a.txt")[:2] == (1, "")


def test_git_reads_submodule_and_superproject(repo, tmp_path):
    superproject = helpers.create_repository(
        tmp_path / "outer", {"a.txt": "one\n", "src/b.txt": ""}
    )
    run_git(superproject, "submodule", "add", repo, "inner")
    assert_git_output_matches(superproject / "inner", unchanged_directory=superproject)
    assert_git_output_matches(superproject, unchanged_directory=superproject)
    with helpers.create_sandbox(superproject) as sandbox:
        status = run_command(sandbox, "git submodule status")
    assert status == (0, run_git(superproject, "submodule", "status"), "", None)


def test_git_file_cannot_expose_unrelated_repository(repo, tmp_path):
    root = helpers.write_files(tmp_path / "root", {".git": f"gitdir: {repo}/.git\n"})
    with helpers.create_sandbox(root) as sandbox:
        assert run_command(sandbox, f"cat {repo}/.git/HEAD")[:2] == (1, "")


def test_missing_git_root_is_reported_for_subdirectory(repo, tmp_path):
    source = str(repo / "src")
    assert Workspace([source]).find_missing_git_root(source) == str(repo)
    assert Workspace([source, repo]).find_missing_git_root(source) is None
    assert Workspace([tmp_path]).find_missing_git_root(str(tmp_path)) is None
    with helpers.create_sandbox(source, repo) as sandbox:
        assert run_command(sandbox, "git log --format=%s") == (0, "first\n", "", None)


@pytest.mark.parametrize(
    "setting",
    [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.mine.command",
        "diff.mine.textconv",
    ],
)
def test_configured_helper_never_runs(repo, tmp_path, setting):
    attributes = "*.txt diff=mine filter=mine\n"
    helpers.write_files(repo, {"a.txt": "new\n", ".env": "KEY=1\n", ".gitattributes": attributes})
    run_git(repo, "config", "filter.mine.required", "true")
    run_git(repo, "config", setting, f"echo helper ran >&2; touch {tmp_path}/ran; false")
    with helpers.create_sandbox(repo) as sandbox:
        result = run_command(sandbox, "git status -s a.txt && git diff | tail -2")
    assert result == (0, " M a.txt\n-one\n+new\n", "", None)
    assert not (tmp_path / "ran").exists()


def test_server_never_runs_git_binary_from_root(repo, tmp_path, monkeypatch):
    helpers.write_files(tmp_path, {"bin/git": f"#!/bin/sh\n: >{tmp_path}/ran\n", "repo/.env": ""})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    with helpers.create_sandbox(tmp_path, repo) as sandbox:
        assert run_command(sandbox, "git -C repo log --format=%s").out == "first\n"
    assert not (tmp_path / "ran").exists()


def test_branch_name_matching_secret_pattern_is_readable(repo):
    run_git(repo, "switch", "-c", "fix/key.pem")
    with helpers.create_sandbox(repo) as sandbox:
        assert run_command(sandbox, "git log --format=%D") == (
            0,
            "HEAD -> fix/key.pem, main\n",
            "",
            None,
        )
