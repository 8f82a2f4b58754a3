import json
import os

import pytest
from click.testing import CliRunner

from mcp_shell.cli.doctor import command
from tests.sandbox import helpers
from tests.support import requires_programs

pytestmark = helpers.linux_only
MINIMAL_POLICY_ARGS = ("--policy", "minimal")  # It has no toolchains to start.


@pytest.fixture
def doctor(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    for name in [name for name in os.environ if name.endswith(("_HOME", "_CONFIG_DIR"))]:
        monkeypatch.delenv(name)

    def run_doctor(*args):
        result = CliRunner().invoke(command, [*map(str, args), "--json"], catch_exceptions=False)
        checks = json.loads(result.stdout)["checks"]
        return result.exit_code, {check["name"]: check for check in checks}

    return run_doctor


@requires_programs("git")
def test_doctor_reports_self_test_secrets_and_missing_root(doctor, tmp_path, home):
    repo = helpers.create_repository(tmp_path / "repo", {"src/a": ""})
    helpers.write_files(repo, {"src/.env": ""})
    code, checks = doctor("--root", repo / "src", *MINIMAL_POLICY_ARGS)
    assert code == 0
    assert {"write to a file", "read a hidden file"} <= set(checks["sandbox"]["items"])
    assert checks["secrets"]["items"] == [f"{repo}/src/.env"]
    assert checks["git"]["summary"].endswith(f"add --root {repo}")
    assert list(home.iterdir()) == []


def test_doctor_reports_broken_interpreters(doctor, tmp_path, monkeypatch):
    programs = {"bin/go": "#!/bin/sh\necho broken >&2; exit 1", ".nodenv/shims/node": ""}
    helpers.write_files(tmp_path, programs | {"app/.node-version": "14"})
    helpers.write_files(tmp_path, {"go.yaml": "extends: minimal\nprograms: [go, node, python]"})
    for name in programs:
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{tmp_path}/.nodenv/shims:{os.environ['PATH']}")
    _, checks = doctor("--root", tmp_path / "app", "--policy", tmp_path / "go.yaml")
    assert [item.split()[0] for item in checks["toolchains"]["items"]] == ["python"]
    assert checks["broken"]["items"] == [
        f"node: no installed version is selected for the shim {tmp_path}/.nodenv/shims/node",
        f"go at {tmp_path}/bin/go: broken",
    ]


@requires_programs("git")
def test_doctor_suggests_history_open_setting(doctor, tmp_path):
    repo = helpers.create_repository(tmp_path / "repo", {"a.csv": ""})
    helpers.write_files(tmp_path, {"mine.yaml": "extends: minimal\nhidden: [a.csv]"})
    _, checks = doctor("--root", repo, "--policy", tmp_path / "mine.yaml")
    assert "history: open" in checks["git"]["summary"]


def test_doctor_names_access_control_tier_and_what_it_lacks(doctor, tmp_path):
    backend = helpers.require_backend("landlock")
    _, checks = doctor("--root", tmp_path, "--sandbox", backend, *MINIMAL_POLICY_ARGS)
    assert (checks["tier"]["status"], checks["tier"]["items"]) == ("warn", ["remove --sandbox"])
    assert checks["tier"]["summary"].startswith("access control: tests and builds fail if")


def test_doctor_warns_when_unconfined(doctor, tmp_path):
    code, checks = doctor("--root", tmp_path, "--unconfined", *MINIMAL_POLICY_ARGS)
    assert (code, checks["sandbox"]["status"], checks["secrets"]["status"]) == (0, "warn", "warn")


def test_doctor_fails_on_invalid_shell_and_trace_directory(doctor, tmp_path):
    (tmp_path / "file").touch()
    code, checks = doctor("--root", tmp_path, "--shell", "/nosuch", "--traces", tmp_path / "file/x")
    assert (code, checks["sandbox"]["status"], checks["traces"]["status"]) == (1, "fail", "fail")


def test_doctor_escapes_control_characters_in_file_names(cli, tmp_path):
    helpers.write_files(tmp_path, {"\x1b[2J\n.pem": ""})
    result = cli("doctor", *MINIMAL_POLICY_ARGS, cwd=tmp_path)
    assert result.returncode == 0
    assert f"{tmp_path}/\\x1b[2J\\n.pem\n" in result.stdout
