"""Fuzz tests that no rule raises, for any command and any amount of evidence."""

import re

from hypothesis import given, settings, strategies as st

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.core.stages import ExecutionResult
from mcp_shell.guard.checker import Checker, build_workspace, resolve_policy
from mcp_shell.lint.call_analysis import reanalyze_call
from mcp_shell.lint.context import LintContext, ProcessOutput
from mcp_shell.lint.engine import lint_command
from mcp_shell.lint.outcome import decide_outcome
from mcp_shell.lint.registry import load_all_rules

EXAMPLES = sorted(
    {
        command
        for rule in load_all_rules()
        for command in (*rule.invalid_examples, *rule.valid_examples)
    }
)
EDGE_CASE_WORDS = r"""'' "" - -- -0 0 08 . / * ** [ {} {1..3} $x "$x" $1 "${a[@]}" $((1/0)) $(true)
    `ls`
    <(ls) '\' '(' '[' '{' '$' é nosuch src 2>/dev/null <nosuch -e -n -f -k -d -F -name""".split()  # noqa: SIM905
SCRIPT_TEMPLATES = [
    "{}",
    "set -euo pipefail; {}",
    "cd src; {}",
    "x=$({}); echo $x",
    "{{ {}; }} 2>/dev/null | head || echo none",
    "trap 'echo $?' ERR; f() {{ {}; true; }}; if f; then f; fi",
    "for x in a 010; do {}; done < main.py",
    "ls | xargs {}",
]


@st.composite
def generate_commands(draw):
    """Generate a script around a rule's example, with some words deleted, replaced or inserted."""
    words, other_words = (
        re.findall(r"(?:'[^']*'|\S)+", draw(st.sampled_from(EXAMPLES))) for _ in "ab"
    )
    for _ in range(draw(st.integers(0, 3))):
        index = draw(st.integers(1, len(words)))
        words[index : index + draw(st.integers(0, 1))] = draw(
            st.lists(st.sampled_from(EDGE_CASE_WORDS + other_words), max_size=1)
        )
    return draw(st.sampled_from(SCRIPT_TEMPLATES)).format(" ".join(words))


def assert_well_formed(findings, command):
    for finding in findings:
        assert finding.message and "\n" not in finding.message
        assert finding.span is None or 0 <= finding.span[0] <= finding.span[1] <= len(command)


@settings(max_examples=200)
@given(
    generate_commands(), st.sampled_from([(3, 2), (4, 4), (5, 2)]), st.sampled_from([0, 1, 2, 123])
)
def test_findings_are_well_formed_for_static_and_logged_calls(command, bash, exit_code):
    try:
        parsed = Command.from_source(command)
    except ParseError:
        return
    for result in (
        None,
        ProcessOutput(exit_code, "0\n0\n", "grep: nosuch: No such file or directory\n"),
    ):
        context = LintContext(parsed, bash=bash, result=result)
        findings = lint_command(context, {})
        assert_well_formed(findings, command)
        decide_outcome(ExecutionResult(exit_code), findings, context)


@settings(max_examples=80)
@given(generate_commands())
def test_findings_are_well_formed_with_workspace_and_after_execution(guard, workspace, command):
    policy = resolve_policy("readonly")
    checker = Checker(policy, build_workspace([workspace], policy), strict=True)
    assert_well_formed(checker.check_command(command).findings, command)
    call = guard.call(command, timeout_s=1)
    assert_well_formed(call.findings, command)
    assert reanalyze_call(call).outcome is call.outcome
