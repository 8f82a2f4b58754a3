"""Tests of the hook on real shell output. tests/cli tests the hook as a subprocess."""

import subprocess
from dataclasses import replace

import pytest

from mcp_shell.clients import hook
from mcp_shell.core.model import Output
from mcp_shell.policy.output_redaction import OutputRedactor
from tests.clients.support import POLICY, analyze_in_hook, run_and_build_event
from tests.support import build_test_environment, requires_programs

SECRET_FILES_SCRIPT = """
git init -q; mkdir config src; ln -s .env link; echo .env > list
echo WORD=CANARY | tee .env > config/secrets.yaml; echo WORD=plain | tee src/a.py > config/a.yaml
git add -f .
"""


@pytest.fixture(scope="module")
def run_and_redact(tmp_path_factory):
    """A function that runs a command, and returns its repr before and after redaction."""
    directory, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    subprocess.run(
        ["bash", "-ec", SECRET_FILES_SCRIPT],
        cwd=directory,
        env=build_test_environment(home),
        check=True,
    )

    def run_and_redact(command):
        event = run_and_build_event(command, directory)
        call = hook.analyze_event(event, POLICY, "5.2")
        return repr(event.call), repr(OutputRedactor(POLICY).redact_call(call, event.call))

    return run_and_redact


@pytest.mark.parametrize(
    "command",
    [
        "cat .env",
        "cat link",
        "cat .*",
        "cd config && head *.yaml | cut -c1-20",
        "echo $(<.env)",
        "source .env; echo $WORD",
        "grep -r WORD . >&2",
        "grep -rh WORD",
        "grep -r WORD config | cut -d= -f2",
        "git grep -h WORD",
        "xargs cat < list",
        "find config -type f -exec cat {} +",
        "tar cf - config | grep -a WORD",
        "diff -N src config",
        pytest.param("rg --heading WORD", marks=requires_programs("rg")),
    ],
)
def test_hidden_file_content_is_not_stored(run_and_redact, command):
    original, redacted = run_and_redact(command)
    assert "CANARY" in original and "CANARY" not in redacted


@pytest.mark.parametrize(
    "command",
    ["cat config/a*", "grep -rn plai. . | head", "grep -rh WORD src", "ls -a; cat src/a.py | sort"],
)
def test_visible_file_content_is_stored(run_and_redact, command):
    assert "WORD=plain" in run_and_redact(command)[1]


def collect_warnings(command, directory, shell, monkeypatch):
    findings = analyze_in_hook(command, directory, shell, monkeypatch)
    return [finding for finding in findings if finding.level == "warning"]


@requires_programs("zsh")
@pytest.mark.parametrize(
    ("command", "bash_rule", "zsh_rule"),
    [
        ("ls src/**/*.py", "globstar-off", None),
        ("n=3; for i in {1..$n}; do echo $i; done", "brace-range-with-variable", None),
        (
            "n=0; ls | while read -r _; do n=$((n+1)); done; echo $n",
            "subshell-loses-variable",
            None,
        ),
        ("bash -c 'ls src/**/*.py'", "globstar-off", "globstar-off"),
        ("find . -name *.py", "unquoted-glob", "unquoted-glob"),
        ("cd nosuch; ls", "cd-failure-ignored", "cd-failure-ignored"),
        ("grep -r TODO src --include=*.py | head", None, "unquoted-glob"),
    ],
)
def test_warnings_depend_on_client_shell(workspace, monkeypatch, command, bash_rule, zsh_rule):
    for shell, rule in {"bash": bash_rule, "zsh": zsh_rule}.items():
        findings = collect_warnings(command, workspace, shell, monkeypatch)
        assert [finding.rule for finding in findings] == [rule] * bool(rule)


@pytest.mark.parametrize(
    ("command", "stdout", "expected_rules"),
    [
        (r"grep -oE 'code=\d+' logs/app.log", "code=507", []),
        (r"command grep -oE 'code=\d+' logs/app.log | head", "", ["perl-syntax-in-posix-regex"]),
        ("grep -rl GENERATED_ID . | head", "", ["grep-skips-ignored"]),
        ("grep -rl GENERATED_ID --include='*.js' . | head", "", []),
        ("grep -rl TODO . | head", "./src/app.py", []),
    ],
)
def test_claude_code_grep_is_linted_as_ugrep(
    workspace, monkeypatch, command, stdout, expected_rules
):
    """Check the findings for `stdout` values that match the output of Claude Code's grep."""
    monkeypatch.setenv("SHELL", "/bin/bash")
    event = run_and_build_event("true", workspace)
    event = event._replace(
        call=replace(
            event.call,
            request=event.call.request._replace(command=command),
            result=event.call.result._replace(stdout=Output.from_text(stdout)),
        )
    )
    findings = hook.analyze_event(event, POLICY, "5.2").findings
    assert [finding.rule for finding in findings if finding.level == "warning"] == expected_rules
