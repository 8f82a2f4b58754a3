import json
import os
import stat
import sys
from functools import partial

import pytest
from click.testing import CliRunner

from mcp_shell import __version__
from mcp_shell.cli import cli as commands
from mcp_shell.cli.options import CLIENT_NAMES, HOOK_CLIENTS
from mcp_shell.clients import settings_file
from mcp_shell.clients.catalog import CLIENTS
from mcp_shell.clients.hook_payloads import HOOK_DIALECTS
from mcp_shell.core.errors import InputError, SandboxError
from tests.support import PROJECT

DESKTOP_CONFIG_DIRECTORY = "Library/Application Support" if sys.platform == "darwin" else ".config"
CONFIG_PATHS = {
    "claude-code": ".claude.json",
    "claude-desktop": f"{DESKTOP_CONFIG_DIRECTORY}/Claude/claude_desktop_config.json",
    "kimi": ".kimi-code/mcp.json",
    "deepseek": ".dsh/cordis.patch.yml",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/mcp.json",
    "opencode": ".config/opencode/opencode.json",
    "copilot": ".copilot/mcp-config.json",
}


@pytest.fixture
def run_install(home, tmp_path, monkeypatch):
    """A function that runs `install` in-process, in `tmp_path`, with an empty home directory."""
    for variable in set(os.environ) - {"PATH"}:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    return partial(invoke_cli, "install")


def invoke_cli(*args):
    return CliRunner().invoke(commands, args, catch_exceptions=False)


def list_files(directory):
    return sorted(
        str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()
    )


def read_serve_args(client_name):
    args = CLIENTS[client_name].read_server_entry()["args"]
    return args[args.index("serve") + 1 :]


def test_cli_choices_match_client_catalog():
    assert CLIENT_NAMES == tuple(CLIENTS) == tuple(CONFIG_PATHS)
    assert (
        set(HOOK_CLIENTS)
        == set(HOOK_DIALECTS)
        == {client_name for client_name in CLIENTS if CLIENTS[client_name].hook_config}
    )


@pytest.mark.parametrize("client_name", CONFIG_PATHS)
def test_print_install_reinstall_and_uninstall(run_install, client_name, home, tmp_path):
    assert "no server to remove" in invoke_cli("uninstall", client_name).stdout
    printed_config = run_install(client_name, "--root", ".", "--print").stdout
    assert list(home.iterdir()) == []

    assert "Registered" in run_install(client_name, "--root", ".").stdout
    path = home / CONFIG_PATHS[client_name]
    assert set(list_files(home)) - {".kimi-code/config.toml"} == {CONFIG_PATHS[client_name]}
    assert path.read_text() == printed_config
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.path.isabs(CLIENTS[client_name].read_server_entry()["command"])
    assert read_serve_args(client_name) == ["--root", str(tmp_path)]

    inode = path.stat().st_ino
    assert "already" in run_install(client_name, "--root", ".").stdout
    assert path.stat().st_ino == inode

    assert "Removed" in invoke_cli("uninstall", client_name).stdout
    assert "mcp-shell" not in path.read_text()


@pytest.mark.parametrize(
    ("args", "variable", "expected_files"),
    [
        (["claude-code"], "CLAUDE_CONFIG_DIR", [".claude.json"]),
        (["claude-code", "--hook"], "CLAUDE_CONFIG_DIR", [".claude.json", "settings.json"]),
        (["kimi"], "KIMI_CODE_HOME", ["config.toml", "mcp.json"]),
        (["deepseek"], "DSH_HOME", ["cordis.patch.yml"]),
        (["codex"], "CODEX_HOME", ["config.toml"]),
    ],
)
def test_config_directory_environment_variable_is_used(
    run_install, monkeypatch, home, tmp_path, args, variable, expected_files
):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    run_install(*args, "--root", ".")
    assert (list_files(tmp_path / "moved"), list_files(home)) == (expected_files, [])


def test_relative_paths_are_made_absolute(run_install, tmp_path):
    (tmp_path / "p.yaml").write_text("extends: minimal\n")
    (tmp_path / "sub").mkdir()
    run_install("codex", "--root", "sub/..", "--root", "sub", "--policy", "p.yaml", "--traces", "t")
    assert read_serve_args("codex") == [
        *("--root", f"{tmp_path}", "--root", f"{tmp_path}/sub"),
        *("--policy", f"{tmp_path}/p.yaml", "--traces", f"{tmp_path}/t"),
    ]


def test_root_is_required_only_for_clients_without_project(run_install):
    run_install("codex")
    assert read_serve_args("codex") == []
    with pytest.raises(InputError, match="requires --root"):
        run_install("claude-desktop")


def test_reinstall_preserves_flags_that_are_not_overridden(run_install, home, tmp_path):
    path = home / CONFIG_PATHS["kimi"]
    run_install("kimi", "--root", ".", "--policy", "minimal", "--traces", "t")
    path.write_text(path.read_text().replace('"serve",', '"serve", "--warnings=off",'))
    stdout = run_install("kimi", "--root", "..", "--policy", "readonly", "--unconfined").stdout
    assert stdout.splitlines()[1:6] == [
        "  kept     --warnings off",
        f"  changed  --root {tmp_path.parent} (was --root {tmp_path})",
        "  dropped  --policy minimal",
        f"  kept     --traces {tmp_path}/t",
        "  added    --unconfined",
    ]
    assert read_serve_args("kimi") == [
        *("--warnings", "off", "--root", str(tmp_path.parent)),
        *("--traces", f"{tmp_path}/t", "--unconfined"),
    ]


@pytest.mark.parametrize("client_name", HOOK_CLIENTS)
def test_hook_flags_persist_and_uninstall_removes_hook(run_install, home, client_name):
    run_install(client_name, "--hook", "--policy", "minimal")
    assert "already" in run_install(client_name, "--hook").stdout
    command = CLIENTS[client_name].read_hook_command(HOOK_DIALECTS[client_name])
    flags = "" if client_name == "claude-code" else f" --client {client_name}"
    assert command.endswith(f" hook{flags} --policy minimal")
    invoke_cli("uninstall", client_name)
    assert not any("mcp-shell" in (home / file).read_text() for file in list_files(home))


def test_new_hook_inherits_server_policy(run_install):
    run_install("gemini", "--policy", "minimal", "--unconfined")
    assert (
        'hook --policy minimal --client gemini"'
        in run_install("gemini", "--hook", "--print").stdout
    )


@pytest.mark.parametrize("client_name", ["claude-code", "codex"])
@pytest.mark.parametrize("steps", [("--hook", "--unconfined"), ("--unconfined", "--hook")])
def test_hook_calls_server_in_either_install_order(run_install, client_name, steps):
    for flag in steps:
        run_install(client_name, flag)
    hooks = json.loads(CLIENTS[client_name].hook_config.get_config_path().read_text())["hooks"]
    ((handler,),) = (group["hooks"] for group in hooks["PostToolUse"])
    assert (handler["type"], handler["server"], "command" in handler) == (
        "mcp_tool",
        "mcp-shell",
        False,
    )


def test_hook_with_its_own_policy_stays_a_process(run_install):
    run_install("codex", "--hook", "--policy", "minimal")
    run_install("codex", "--unconfined")
    assert CLIENTS["codex"].read_hook_command(HOOK_DIALECTS["codex"]).endswith("--policy minimal")


def test_reinstall_adds_the_timeout_to_an_older_deepseek_entry(run_install, home):
    run_install("deepseek", "--unconfined")
    path = home / CONFIG_PATHS["deepseek"]
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "toolCallTimeoutMs" not in line))
    run_install("deepseek")
    assert CLIENTS["deepseek"].read_server_entry()["toolCallTimeoutMs"] == 660_000


def test_kimi_loads_the_description_and_outwaits_the_longest_call(run_install, home, tmp_path):
    (tmp_path / "slow.yaml").write_text("limits: {max_timeout_s: 900}\n")
    settings = home / ".kimi-code" / "config.toml"
    settings.parent.mkdir()
    settings.write_text('# Mine\ndefault_model = "k"\n')
    run_install("kimi", "--policy", "slow.yaml", "--unconfined")
    entry = CLIENTS["kimi"].read_server_entry()
    assert (entry["deferred"], entry["toolTimeoutMs"]) == (False, 960_000)
    assert "startup_wait_ms = 15000" in settings.read_text()
    invoke_cli("uninstall", "kimi")
    assert settings.read_text() == '# Mine\ndefault_model = "k"\n'


def test_install_reports_policy_that_blocks_git_history(run_install, tmp_path):
    (tmp_path / "team.yaml").write_text("hidden: [customers/]\n")
    assert "history: open" in run_install("codex", "--policy", "team.yaml").stdout


def test_sandbox_self_test_failure_aborts_install(run_install, home, tmp_path):
    (tmp_path / "bash").write_text("#!/bin/sh\necho 'GNU bash, version 5.2'\n")
    (tmp_path / "bash").chmod(0o755)
    with pytest.raises(SandboxError, match="Nothing was written"):
        run_install("codex", "--shell", "./bash")
    assert list_files(home) == []


def test_user_value_overrides_entry_default(run_install, home):
    path = home / ".claude.json"
    run_install("claude-code", "--root", ".")
    assert CLIENTS["claude-code"].read_server_entry()["alwaysLoad"] is True
    path.write_text(path.read_text().replace("true", "false"))
    run_install("claude-code", "--root", ".", "--policy", "minimal")
    assert CLIENTS["claude-code"].read_server_entry()["alwaysLoad"] is False


def test_xdg_state_home_adds_explicit_traces_flag(run_install, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    run_install("codex", "--root", ".")
    assert read_serve_args("codex")[2:] == ["--traces", f"{tmp_path}/mcp-shell/traces"]


def test_symlink_mode_bom_and_line_endings_are_preserved(run_install, home, tmp_path):
    target, original = tmp_path / "dotfiles.json", b'\xef\xbb\xbf{\r\n  "mcpServers": {}\r\n}\r\n'
    target.write_bytes(original)
    target.chmod(0o664)
    (home / ".claude.json").symlink_to(target)
    run_install("claude-code", "--root", ".")
    assert target.read_bytes().count(b"\n") == target.read_bytes().count(b"\r\n") > 3
    invoke_cli("uninstall", "claude-code")
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (original, 0o664)
    assert (home / ".claude.json").is_symlink()
    assert list_files(tmp_path) == ["dotfiles.json"]


@pytest.mark.parametrize(
    ("data", "mode", "error_pattern"),
    [
        (b'{\n"a": }', 0o600, r"\.claude\.json:2: not valid JSON"),
        (b"\xff\xfe{\0}\0", 0o600, "not UTF-8"),
        (b"[" * 100_000, 0o600, "nested too deeply"),
        (
            b'{"mcpServers": {"mcp-shell": {"command": "theirs"}}}',
            0o600,
            "not created by `install`",
        ),
        (b"{}", 0o400, "read-only"),
    ],
    ids=["invalid JSON", "UTF-16", "deep nesting", "server name conflict", "read-only"],
)
def test_uneditable_config_is_not_modified(run_install, home, data, mode, error_pattern):
    (home / ".claude.json").write_bytes(data)
    (home / ".claude.json").chmod(mode)
    with pytest.raises(InputError, match=error_pattern):
        run_install("claude-code", "--root", ".", "--hook")
    assert (list_files(home), (home / ".claude.json").read_bytes()) == ([".claude.json"], data)


def test_gemini_config_comments_are_preserved(run_install, home):
    path = home / CONFIG_PATHS["gemini"]
    path.parent.mkdir()
    path.write_text(original := '// mine\n{\n  /* "a" */ "url": "http://x" // last\n}\n')
    run_install("gemini", "--hook")
    run_install("gemini", "--unconfined")
    assert read_serve_args("gemini") == ["--unconfined"] and "AfterTool" in path.read_text()
    invoke_cli("uninstall", "gemini")
    assert path.read_text().replace(',\n  "mcpServers": {}', "") == original
    path.write_text('{"mcpServers": { /* none yet */ }}')
    with pytest.raises(InputError, match="comment"):
        run_install("gemini", "--unconfined")


def test_invalid_hook_config_prevents_server_registration(run_install, home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text("{")
    with pytest.raises(InputError):
        run_install("claude-code", "--root", ".", "--hook")
    assert list_files(home) == [".claude/settings.json"]


def test_concurrent_write_is_preserved(tmp_path):
    path = tmp_path / "settings"

    def append_with_concurrent_write(text):
        if not text:
            path.write_text("theirs ")
        return text + "ours"

    assert settings_file.edit_config(path, append_with_concurrent_write)
    assert (path.read_text(), list_files(tmp_path)) == ("theirs ours", ["settings"])


@pytest.mark.parametrize("flags", [["--root", "nosuch"], ["--root", ".", "--policy", "nosuch"]])
def test_invalid_server_flags_abort_install(run_install, home, flags):
    with pytest.raises(InputError, match="nosuch"):
        run_install("kimi", *flags)
    assert list_files(home) == []


@pytest.mark.parametrize(
    "args",
    ["cursor --hook", "claude-code --hook --unconfined", "vim"],
)
def test_usage_error_exits_with_code_2(run_install, args):
    assert run_install(*args.split()).exit_code == 2


def test_hook_and_server_are_removed_independently(run_install, home):
    run_install("claude-code", "--hook")
    assert list_files(home) == [".claude/settings.json"]
    run_install("claude-code", "--root", ".")
    invoke_cli("uninstall", "claude-code", "--hook")
    assert json.loads((home / ".claude" / "settings.json").read_text()) == {}
    assert CLIENTS["claude-code"].read_server_entry()


def test_plugin_matches_package_version_and_installed_hook(run_install):
    plugin = PROJECT / "plugin"
    assert json.loads((plugin / ".claude-plugin/plugin.json").read_text())["version"] == __version__
    hook_config = run_install("claude-code", "--hook", "--print").stdout
    hook_config = hook_config.replace(f"{sys.executable} -P -m mcp_shell", "mcp-shell")
    assert json.loads((plugin / "hooks/hooks.json").read_text()) == json.loads(hook_config)


def run_doctor(cli):
    process = cli("doctor", "--json")
    return process.returncode, {
        check["name"]: check for check in json.loads(process.stdout)["checks"]
    }


def test_doctor_checks_registrations_and_reports_their_roots(run_install, cli, tmp_path):
    run_install("claude-code", "--root", ".", "--hook", "--policy", "minimal")
    exit_code, checks = run_doctor(cli)
    assert (exit_code, checks["claude-code"]["status"], checks["hook"]["status"]) == (0, "ok", "ok")
    assert checks["claude-code"]["summary"].endswith(f"responded from {tmp_path}")
    assert checks["roots"]["summary"] == str(tmp_path)
    assert "minimal" in checks["programs"]["summary"]


def test_doctor_warns_of_an_entry_that_ends_long_calls(run_install, cli, home):
    run_install("kimi", "--root", ".")
    entry = CLIENTS["kimi"].read_server_entry() | {"toolTimeoutMs": 60_000}
    del entry["deferred"]
    (home / CONFIG_PATHS["kimi"]).write_text(json.dumps({"mcpServers": {"mcp-shell": entry}}))
    exit_code, checks = run_doctor(cli)
    assert (exit_code, checks["kimi"]["status"]) == (0, "warn")
    assert 'lacks "deferred": false, "toolTimeoutMs": ' in checks["kimi"]["summary"]


def test_doctor_reports_cause_of_each_failure(run_install, cli, home, tmp_path):
    (tmp_path / "gone").mkdir()
    run_install("codex", "--root", "gone")
    (tmp_path / "gone").rmdir()
    run_install("claude-code", "--root", ".")
    run_install("claude-code", "--hook", "--policy", "minimal")
    for path in (home / ".claude.json", home / ".claude" / "settings.json"):
        path.write_text(path.read_text().replace(sys.executable, "/moved/python"))
    (home / ".cursor").mkdir()
    (home / ".cursor" / "mcp.json").write_text("{")
    exit_code, checks = run_doctor(cli)
    assert (exit_code, checks["cursor"]["status"]) == (1, "warn")
    for check_name, cause in {"codex": "gone", "claude-code": "/moved", "hook": "/moved"}.items():
        assert checks[check_name]["status"] == "fail"
        assert cause in checks[check_name]["summary"]
