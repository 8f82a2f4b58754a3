"""The policy decisions that depend on the sandbox tier, and the limits of the built-in policies."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from mcp_shell.command.command import Command
from mcp_shell.core.tier import Tier
from mcp_shell.policy.check import find_refusals
from mcp_shell.policy.load import load_policy
from mcp_shell.sandbox.temp_files import get_tmp_directory
from mcp_shell.workspace.system import get_total_memory_mb


def get_codes(source, policy="readonly", **settings):
    refusals = find_refusals(load_policy(policy), Command.from_source(source), **settings)
    return [refusal.rule for refusal in refusals]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("make test > /tmp/log 2>&1", "file-redirect"),
        ("cd /tmp && mkdir a", "writing-form"),
        ("""python -c 'open("/tmp/a", "w")'""", "writing-form"),
        ("python -m py_compile a.py", "writing-form"),
    ],
)
def test_write_is_allowed_only_on_namespace_tier(source, code):
    assert get_codes(source) == []
    assert get_codes(source, tier=Tier.ACCESS_CONTROL) == [code]


def test_minimal_refuses_tmp_and_background_jobs_on_every_tier():
    assert get_codes("ls > /tmp/a; sleep 9 &", "minimal") == ["file-redirect", "background-job"]
    assert get_codes("ls > /tmp/a; sleep 9 &") == []


def test_root_and_host_files_under_tmp_are_not_private(tmp_path):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as parent,
        tempfile.NamedTemporaryFile(dir="/tmp") as host_file,
    ):
        (root := Path(parent, "project")).mkdir()
        workspace = load_policy().create_workspace([root])
        expected_codes = {
            f"echo a > {root}/a": ["file-redirect"],
            f"echo a > /tmp/b/..{parent[4:]}/project/a": ["file-redirect"],
            f"ls {parent}": ["outside-roots"],
            f"cat {host_file.name}": ["outside-roots"],
            f"ls > {host_file.name}; cat {host_file.name}": [],
            "ls /tmp": [],
        }
        codes = {source: get_codes(source, workspace=workspace) for source in expected_codes}
        assert codes == expected_codes
        temp_directory = str(tmp_path / "scratch")
        Path(get_tmp_directory(temp_directory)).mkdir()
        Path(get_tmp_directory(temp_directory), Path(host_file.name).name).touch()
        source = f"cat {host_file.name}"
        assert get_codes(source, workspace=workspace, temp_directory=temp_directory) == []


def test_launcher_resolves_tool_of_another_package(tmp_path):
    workspace = load_policy().create_workspace([tmp_path])
    assert get_codes("pnpm --filter web exec playwright test", workspace=workspace) == []
    assert get_codes("pnpm exec playwright test", workspace=workspace) == ["unlisted-program"]
    assert get_codes("poetry run ssh host", workspace=workspace) == ["unlisted-program"]


def test_digest_of_minimal_changes_only_with_the_hidden_files():
    policy = replace(load_policy("minimal"), hidden=(), visible=())
    assert policy.digest.startswith("dc88e85490f4b3cf73764b4c5f5fb70b")


def test_memory_limit_scales_with_machine_unless_specified(tmp_path):
    (tmp_path / "exact.yaml").write_text("limits: {memory_mb: 64}")

    def get_memory_mb(name):
        policy = load_policy(name)
        return policy.build_confinement(policy.create_workspace([tmp_path])).limits.memory_mb

    assert get_memory_mb("readonly") == max(2048, get_total_memory_mb() // 2)
    assert get_memory_mb(tmp_path / "exact.yaml") == 64
