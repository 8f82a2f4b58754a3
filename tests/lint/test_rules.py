"""Tests that execute every rule's examples and every command that a rule suggests."""

import shutil
from contextlib import ExitStack

import pytest

from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.invocation import collect_invocations
from mcp_shell.core.model import Level
from mcp_shell.guard.checker import Checker, resolve_policy
from mcp_shell.guard.core import Guard
from mcp_shell.lint import rule_help
from mcp_shell.lint.call_analysis import reanalyze_call
from mcp_shell.lint.registry import RULE_NAMES, load_all_rules, load_rule
from tests.clients.support import analyze_in_hook
from tests.lint.support import analyze_result
from tests.support import BASH, PROJECT, run_plain_bash


@pytest.fixture
def get_findings(rule, guard, workspace, tmp_path, request, monkeypatch):
    """Yield a function that lints a command in the environment that `rule` requires."""
    if rule.bash:
        checker = Checker(resolve_policy("readonly"), bash=rule.bash, strict=True)
        yield lambda command: checker.check_command(command).findings
        return
    if rule.busybox:
        guard = request.getfixturevalue("busybox_guard")
    root = workspace
    with ExitStack() as exit_stack:
        if rule.files or rule.setup:
            root = shutil.copytree(workspace, tmp_path / "repo", symlinks=True)
            for name, contents in rule.files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                data = contents if isinstance(contents, bytes) else contents.encode()
                (root / name).write_bytes(data)
            git_identity = "export GIT_{AUTHOR,COMMITTER}_NAME=dev EMAIL=dev@example.invalid"
            setup_result = run_plain_bash(f"set -e; {git_identity}; {rule.setup}", root)
            assert setup_result.returncode == 0, setup_result.stderr
            guard = exit_stack.enter_context(Guard([root], shell=BASH, strict=True))

        if rule.client_shell:
            if not shutil.which(rule.client_shell):
                pytest.skip(f"not installed: {rule.client_shell}")
            yield lambda command: analyze_in_hook(command, root, rule.client_shell, monkeypatch)
            return

        def run_command(command):
            programs = {call.name for call in collect_invocations(parse_script(command))}
            if missing := [name for name in programs & {"rg", "jq"} if not shutil.which(name)]:
                pytest.skip(f"not installed: {missing[0]}")
            call = guard.call(command)
            assert set(reanalyze_call(call).findings) >= {
                finding for finding in call.findings if finding.suggestion
            }
            assert reanalyze_call(call).outcome is call.outcome, command
            return call.findings

        yield run_command


@pytest.fixture(params=sorted(RULE_NAMES))
def rule(request):
    return load_rule(request.param)


def filter_by_rule(rule, findings):
    return [finding for finding in findings if finding.rule == rule.name]


def filter_refusals(findings):
    return [finding for finding in findings if finding.level is Level.ERROR]


def test_only_invalid_examples_are_reported_and_suggestions_fix_them(rule, get_findings):
    for command in rule.valid_examples:
        findings = get_findings(command)
        assert not filter_refusals(findings), command
        assert not filter_by_rule(rule, findings), command
    for command in rule.invalid_examples:
        findings = get_findings(command)
        assert filter_by_rule(rule, findings), f"{command} gave {findings}"
        if suggestion := filter_by_rule(rule, findings)[0].suggestion:
            findings = get_findings(suggestion)
            assert not filter_refusals(findings), suggestion
            assert not filter_by_rule(rule, findings), f"{command} suggested {suggestion}"


def test_remedy_replaces_a_missing_suggestion():
    remedy = load_rule("ere-escaped-alternation").remedy
    (fixable,) = analyze_result(r"grep -E 'ERROR\|WARN' app.log", 1, "").findings
    (unfixable,) = analyze_result(r'grep -E "ERROR\|WARN$(date)" app.log', 1, "").findings
    assert fixable.suggestion and remedy not in fixable.message
    assert not unfixable.suggestion and unfixable.message.endswith(f". {remedy}")


def test_each_rule_matches_module_name_and_has_documentation():
    for name in RULE_NAMES:
        rule = load_rule(name)
        assert rule.name == name
        assert rule.invalid_examples and rule.valid_examples
        assert rule.summary.endswith(".") and len(rule.explanation) > len(rule.summary), name
        assert set(rule.supersedes) <= RULE_NAMES, name


def test_docs_page_is_up_to_date():
    page = (PROJECT / "docs" / "rules.md").read_text()
    assert page == rule_help.format_markdown_page(load_all_rules()) + "\n", "run `make docs`"
