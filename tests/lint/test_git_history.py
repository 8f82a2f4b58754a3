"""Tests that the suggestion for a merged branch shows that branch's own changes."""

import pytest

from mcp_shell.guard.core import Guard
from tests.support import BASH, run_plain_bash

HISTORY_SCRIPT = """set -e; export GIT_{AUTHOR,COMMITTER}_NAME=dev EMAIL=dev@example.invalid
commit() { echo "$1" > "$1"; git add .; git commit -qm "$1"; }
git init -qb main; commit base; git branch behind; git switch -qc topic; commit feature
git switch -q main; commit before; git merge -q --no-edit topic; commit after"""


@pytest.fixture(scope="module")
def merged_guard(tmp_path_factory):
    root = tmp_path_factory.mktemp("merged")
    assert run_plain_bash(HISTORY_SCRIPT, root).returncode == 0
    with Guard([root], shell=BASH, strict=True) as guard:
        yield guard


@pytest.mark.parametrize(
    "command",
    [
        "git diff --name-only main...topic",
        "git diff --name-only main..topic",
        "git log --format=%s main..topic",
    ],
)
def test_suggestion_shows_changes_of_merged_branch(merged_guard, command):
    [finding] = merged_guard.call(command).findings
    assert merged_guard.call(finding.suggestion).stdout.text == "feature\n"


def test_branch_without_own_commits_gets_no_suggestion(merged_guard):
    [finding] = merged_guard.call("git diff main...behind").findings
    assert (finding.level, finding.suggestion) == ("note", None)
