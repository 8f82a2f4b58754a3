"""Tests of what the model receives from real agents that were configured by `install`."""

import json
import shlex
import shutil

import pytest

from tests.clients_live import agents
from tests.clients_live.fake_model import GEMINI_MODEL, ScriptedToolCall
from tests.support import DATA, PROJECT, requires_programs

SHELL_TOOL_SUFFIX = "shell__shell"
CURRENT_CODEX_MODEL = "gpt-6.2-sol"
UNQUOTED_GLOB_COMMAND = "find . -name *.py"
AGENTS = {
    "claude-code": (agents.prepare_claude_code, ".claude", "CLAUDE_CONFIG_DIR"),
    "kimi": (agents.prepare_kimi, ".kimi-code", "KIMI_CODE_HOME"),
    "deepseek": (agents.prepare_deepseek, ".dsh", "DSH_HOME"),
    "codex": (agents.prepare_codex, ".codex", "CODEX_HOME"),
    "gemini": (agents.prepare_gemini, ".gemini", "GEMINI_CLI_HOME"),
    "opencode": (agents.prepare_opencode, ".config", "XDG_CONFIG_HOME"),
    "copilot": (agents.prepare_copilot, ".copilot", "COPILOT_HOME"),
}


@pytest.mark.parametrize(
    "uses_custom_directory", [False, True], ids=["default directory", "custom directory"]
)
@pytest.mark.parametrize("client_name", AGENTS)
def test_model_receives_warning_and_refusal(
    client_name, uses_custom_directory, model, run_program, mcp_shell_path, home
):
    prepare_agent, default_directory, variable = AGENTS[client_name]
    directory = home / ("elsewhere" if uses_custom_directory else default_directory)
    agent, directory_env = (
        prepare_agent(model.url, directory),
        {variable: str(directory)} if uses_custom_directory else {},
    )
    model.script = [
        ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": UNQUOTED_GLOB_COMMAND}),
        ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "rm main.py"}),
    ]

    run_program(mcp_shell_path, "install", client_name, **directory_env)
    assert "done" in run_program(*agent.command, **agent.env | directory_env)
    assert "[suspect] exit 0\nwarning unquoted-glob: " in model.get_text_after_call(0)
    assert "[refused]" not in model.get_text_after_call(0)
    # Gemini CLI forwards an error as JSON.
    assert "[refused] not run\nerror " in model.get_text_after_call(1).replace("\\n", "\n")
    calls = json.loads(run_program(mcp_shell_path, "score", "--json"))["calls"]
    assert (calls["total"], calls["suspect"], calls["refused"]) == (2, 1, 1)

    run_program(mcp_shell_path, "uninstall", client_name, **directory_env)
    assert "The tool was not offered." in run_program(*agent.command, **agent.env | directory_env)


@pytest.mark.parametrize("client_name", AGENTS)
def test_agent_waits_for_slow_server_startup(client_name, model, run_program, mcp_shell_path, home):
    prepare_agent, default_directory, _ = AGENTS[client_name]
    agent, slow_launcher = prepare_agent(model.url, home / default_directory), home / "mcp-shell"
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "echo $((6 * 7))"})]
    slow_launcher.symlink_to(mcp_shell_path)
    run_program(slow_launcher, "install", client_name, "--root", ".")
    slow_launcher.unlink()
    slow_launcher.write_text(f'#!/bin/sh\nsleep 6\nexec {shlex.quote(str(mcp_shell_path))} "$@"\n')
    slow_launcher.chmod(0o755)
    assert "done" in run_program(*agent.command, **agent.env)
    assert "--- stdout\n42" in model.get_text_after_call(0)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("client_name", ["claude-code", "codex", "kimi"])
def test_agent_finishes_long_call_and_uses_overlay(
    client_name, model, run_program, mcp_shell_path, home, workspace
):
    prepare_agent, default_directory, _ = AGENTS[client_name]
    agent = prepare_agent(model.url, home / default_directory)
    calls = [
        {"command": "sleep 90; echo $((6 * 7))", "timeout_s": 120},
        {"command": "echo patched > fix.txt", "overlay": "fix"},
        {"command": "cat fix.txt", "overlay": "fix"},
    ]
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, arguments) for arguments in calls]
    run_program(mcp_shell_path, "install", client_name)
    run_program(*agent.command, **agent.env)
    assert "timeout_s" in json.dumps(model.requests[0]["tools"])
    assert "--- stdout\n42" in model.get_text_after_call(0)
    assert "--- stdout\npatched" in model.get_text_after_call(2)
    assert not (workspace / "fix.txt").exists()


def test_claude_code_added_directory_is_served(model, run_program, mcp_shell_path, home, tmp_path):
    agent, library = agents.prepare_claude_code(model.url, home), tmp_path / "library"
    library.mkdir()
    (library / "NAME").write_text("the library")
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": f"cat {library}/NAME"})]
    run_program(mcp_shell_path, "install", "claude-code")
    run_program(*agent.command, "--add-dir", library, **agent.env)
    assert "--- stdout\nthe library" in model.get_text_after_call(0)


@pytest.mark.parametrize(
    ("client_name", "tool_name"), [("kimi", "Bash"), ("opencode", "bash"), ("copilot", "bash")]
)
def test_agent_appends_hook_warning(
    client_name, tool_name, model, run_program, mcp_shell_path, home
):
    prepare_agent, default_directory, _ = AGENTS[client_name]
    agent = prepare_agent(model.url, home / default_directory)
    model.script = [
        ScriptedToolCall(tool_name, {"command": command, "description": "Look around"})
        for command in ("cat nosuch", UNQUOTED_GLOB_COMMAND)
    ]
    run_program(mcp_shell_path, "install", client_name, "--hook")
    run_program(*agent.command, **agent.env)
    assert "mcp-shell: that command" not in model.get_text_after_call(0)
    assert "warning unquoted-glob: " in model.get_text_after_call(1)
    calls = json.loads(run_program(mcp_shell_path, "score", "--json"))["calls"]
    assert (calls["total"], calls["failed"], calls["suspect"]) == (2, 1, 1)


def test_claude_code_accepts_suggested_permission_rule(model, run_program, mcp_shell_path, home):
    (claude, *_), env = agents.prepare_claude_code(model.url, home)
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "echo $((6 * 7))"})]
    rule = run_program(mcp_shell_path, "install", "claude-code", "--root", ".").split('"')[1]
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text(json.dumps({"permissions": {"allow": [rule]}}))
    run_program(claude, "-p", "go", "--permission-mode", "dontAsk", **env)
    assert "--- stdout\n42" in model.get_text_after_call(0)


def test_gemini_accepts_suggested_trust_setting(model, run_program, mcp_shell_path, home):
    (gemini, *_), env = agents.prepare_gemini(model.url, home / ".gemini")
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "echo $((6 * 7))"})]
    assert '"trust": true' in run_program(mcp_shell_path, "install", "gemini")
    path = home / ".gemini" / "settings.json"
    path.write_text(path.read_text().replace('"command"', '"trust": true, "command"'))
    run_program(gemini, "--model", GEMINI_MODEL, "-p", "go", **env)
    assert "--- stdout\n42" in model.get_text_after_call(0)


@pytest.mark.parametrize("client_name", ["claude-code", "codex"])
def test_single_install_works_in_multiple_projects(
    client_name, model, run_program, mcp_shell_path, home, tmp_path
):
    prepare_agent, default_directory, _ = AGENTS[client_name]
    agent = prepare_agent(model.url, home / default_directory)
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "pwd; cat ../NAME"})]
    run_program(mcp_shell_path, "install", client_name)
    for project in (tmp_path / "shop", tmp_path / "blog"):
        (project / "src").mkdir(parents=True)
        (project / "NAME").write_text(f"the {project.name}")
        run_program("git", "init", "-q", project)
        model.requests.clear()
        run_program(*agent.command, cwd=project / "src", **agent.env)
        assert (
            f"[ok] exit 0\n--- stdout\n{project}/src\nthe {project.name}"
            in model.get_text_after_call(0)
        )


def test_current_codex_model_receives_instructions_and_calls_tool(
    model, run_program, mcp_shell_path, home
):
    agent = agents.prepare_codex(model.url, home / ".codex", CURRENT_CODEX_MODEL)
    arguments = json.dumps({"command": UNQUOTED_GLOB_COMMAND})
    model.script = [
        ScriptedToolCall("exec", f"text(await tools.mcp__mcp_shell__shell({arguments}))")
    ]
    run_program(mcp_shell_path, "install", "codex")
    run_program(*agent.command, **agent.env)
    assert "Prefer it to any other shell" in json.dumps(model.requests[0])
    assert "warning unquoted-glob: " in model.get_text_after_call(0)


@pytest.mark.parametrize(
    ("command", "event"),
    [
        (UNQUOTED_GLOB_COMMAND, "PostToolUse"),
        (f"{UNQUOTED_GLOB_COMMAND}; ls nosuch", "PostToolUseFailure"),
    ],
)
@pytest.mark.parametrize("has_server", [False, True], ids=["process", "server"])
def test_claude_code_forwards_hook_warning(
    command, event, has_server, model, run_program, mcp_shell_path, home
):
    (claude, *_), env = agents.prepare_claude_code(model.url, home)
    model.script = [
        ScriptedToolCall("Bash", {"command": "ls"}),
        ScriptedToolCall("Bash", {"command": command}),
    ]
    run_program(mcp_shell_path, "install", "claude-code", "--hook")
    if has_server:
        run_program(mcp_shell_path, "install", "claude-code")
    assert ("mcp_tool" in (home / ".claude" / "settings.json").read_text()) == has_server
    run_program(claude, "-p", "go", "--allowedTools", "Bash", "--permission-mode", "dontAsk", **env)
    assert "mcp-shell:" not in model.get_text_after_call(0)
    assert f"{event}:Bash hook" in model.get_text_after_call(1)
    assert "warning unquoted-glob: " in model.get_text_after_call(1)
    assert json.loads(run_program(mcp_shell_path, "score", "--json"))["calls"]["total"] == 2


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=requires_programs("zsh"))])
def test_hook_lints_for_claude_code_shell_and_grep(shell, model, run_program, mcp_shell_path, home):
    (claude, *_), env = agents.prepare_claude_code(model.url, home)
    commands = [r"grep -oE 'code=\d+' logs/app.log", "ls src/**/*.py", "grep -rl GENERATED_ID ."]
    model.script = [ScriptedToolCall("Bash", {"command": command}) for command in commands]
    run_program(mcp_shell_path, "install", "claude-code", "--hook")
    flags = ["--allowedTools", "Bash", "--permission-mode", "dontAsk"]
    run_program(claude, "-p", "go", *flags, **env, SHELL=shutil.which(shell))
    assert "code=507" in model.get_text_after_call(
        0
    ) and "mcp-shell:" not in model.get_text_after_call(0)
    assert ("src/pkg/deep.py\nsrc/util.py" in model.get_text_after_call(1)) == (shell == "zsh")
    assert ("warning globstar-off: " in model.get_text_after_call(1)) == (shell == "bash")
    assert "and so missed build/gen.py" in model.get_text_after_call(2)
    (log,) = home.glob(".claude/projects/*/*.jsonl")
    calls = json.loads(run_program(mcp_shell_path, "score", log, "--json"))["calls"]
    # The log is analyzed in the same way as the hook events, but without file access.
    assert calls["ok"] >= (3 if shell == "zsh" else 2)


@pytest.mark.parametrize(
    ("client_name", "has_server"), [("codex", False), ("codex", True), ("gemini", False)]
)
def test_codex_and_gemini_forward_hook_warning(
    client_name, has_server, model, run_program, mcp_shell_path, home, workspace
):
    prepare_agent, default_directory, _ = AGENTS[client_name]
    (*command, prompt), env = prepare_agent(model.url, home / default_directory)
    if has_server:
        run_program(mcp_shell_path, "install", client_name)
    run_program(mcp_shell_path, "install", client_name, "--hook")
    commands = ["cat nosuch", UNQUOTED_GLOB_COMMAND]
    if client_name == "codex":
        agents.trust_codex_hooks(home / default_directory, workspace)
        command += ["--model", CURRENT_CODEX_MODEL]
        code = "text((await tools.exec_command({{cmd: {!r}}})).output)"
        model.script = [
            ScriptedToolCall("exec", code.format(shell_command)) for shell_command in commands
        ]
    else:
        model.script = [
            ScriptedToolCall("run_shell_command", {"command": shell_command})
            for shell_command in commands
        ]
    run_program(*command, prompt, **env)
    assert "mcp-shell: that command" not in model.get_text_after_call(0)
    assert "warning unquoted-glob: " in model.get_text_after_call(1)
    calls = json.loads(run_program(mcp_shell_path, "score", "--json"))["calls"]
    assert (calls["total"], calls["ok"], calls["failed"]) == (2, 0, int(client_name != "codex"))


def test_plugin_provides_server_hook_and_reviewer_agent(model, run_program, mcp_shell_path, home):
    (claude, *_), env = agents.prepare_claude_code(model.url, home)
    (home / "bin").mkdir()
    (home / "bin" / "mcp-shell").symlink_to(mcp_shell_path)
    env |= {"PATH": f"{home}/bin:{agents.PATH}"}
    for directory in (PROJECT, PROJECT / "plugin"):
        assert "Validation passed" in run_program(claude, "plugin", "validate", directory, **env)
    run_program(claude, "plugin", "marketplace", "add", PROJECT, **env)
    run_program(claude, "plugin", "install", "mcp-shell@mcp-shell", **env)
    tool = "mcp__plugin_mcp-shell_mcp-shell__shell"
    command = [claude, "-p", "go", "--allowedTools", "Bash", tool, "--permission-mode", "dontAsk"]

    model.script = [ScriptedToolCall("Bash", {"command": UNQUOTED_GLOB_COMMAND})]
    run_program(*command, **env)
    assert "warning unquoted-glob: " in model.get_text_after_call(0)

    model.requests.clear()
    model.script = [ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "rm main.py"})]
    run_program(*command, "--agent", "mcp-shell:reviewer", **env)
    offered_tools = {definition["name"] for definition in model.requests[0]["tools"]}
    assert offered_tools - {"DeferredToolPlaceholder"} == {tool}
    assert "[refused] not run\nerror writing-form: " in model.get_text_after_call(0)


def test_claude_code_completes_trial(model, run_program, mcp_shell_path, home):
    (claude, *_), env = agents.prepare_claude_code(model.url, home)
    result = {"answer": "2", "evidence": ["app.log"]}
    model.script = [
        ScriptedToolCall(SHELL_TOOL_SUFFIX, {"command": "grep -c ERROR app.log"}),
        ScriptedToolCall("__record", result),
    ]
    model.final_message = json.dumps(result)
    template = (
        f"{shlex.quote(str(claude))} -p {{prompt}} --mcp-config {{mcp_config}} "
        '--allowedTools mcp__mcp-shell --tools ""'
    )
    flags = ["--model", "claude-code", "--trials", "1", "--out", home / "run", "--json"]
    stdout = run_program(
        mcp_shell_path, "eval", DATA / "suite-v1", "--agent-command", template, *flags, **env
    )
    score = json.loads(stdout)
    assert (score["trials"]["total"], score["trials"]["pass_rate"]) == (1, 1)
    assert score["calls"]["ok"] == 1
