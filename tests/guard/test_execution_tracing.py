"""Execution tracing records what bash runs without changing its behavior."""

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from tests.support import BASH, run_plain_bash

SIMPLE_COMMANDS = st.sampled_from(
    [
        *["true", "false", "echo a b", "echo $?", 'echo "$_"', 'echo "${PIPESTATUS[@]}"'],
        *["cat nosuch", "grep -c ERROR logs/app.log", "grep FATAL logs/app.log", "wc -l", "cat"],
        *["echo *.py", "echo $UNSET", "x=1", 'echo "$x $# $0 $LINENO"', "cd src", "pwd", "exit 3"],
        *["[[ a == b ]]", "(( x++ ))", "set -e", "set -u", "set -o pipefail", "IFS=,", "echo $-"],
        *["trap 'echo bye' EXIT", "trap 'echo err' ERR", "trap -p", "echo 'a\nb'", "read -r x"],
        *["echo ${FUNCNAME[0]}", "echo $BASH_SUBSHELL", "echo $((1/0))", "echo ${OLDPWD-none}"],
        *["set -E", "shopt -s inherit_errexit", "shopt -s lastpipe", "x=$(false)", "echo ${U:?}"],
        *["return 2", "break", "exec echo z", "eval 'false; echo $?'", "cat <<< $?", "! true"],
    ]
)
COMPOUND_TEMPLATES = [
    *["{}; {}", "{}\n{}", "{} && {}", "{} || {}", "{{ {}; }} | {{ {}; }}", "( {} ); {}"],
    *['echo "$( {} )"; {}', "y=$( {} ); {}", "if {}; then {}; fi", "! {{ {}; }}; {}"],
    *["for i in 1 2; do {}; done; {}", "f() {{ {}; }}; f; {}", "{{ {}; }} 2>/dev/null; {}"],
    *["cat <( {} ); {}", "case a in a) {};; esac; {}", "g() ( {} ); g || {}", "{}; y=$( {} )"],
]
SCRIPTS = st.recursive(
    SIMPLE_COMMANDS,
    lambda inner: st.builds(str.format, st.sampled_from(COMPOUND_TEMPLATES), inner, inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def old_bash_guard(workspace):
    """A guard that treats its bash as version 3.2, and therefore traces with traps only."""
    with Guard([workspace], shell=BASH, strict=True) as guard:
        guard.session_info = guard.session_info._replace(bash_version="3.2.57")
        yield guard


@settings(max_examples=200)
@given(SCRIPTS, st.booleans())
def test_output_and_exit_code_match_plain_bash(
    guard, old_bash_guard, workspace, script, use_old_bash
):
    # Drain the pipe, so that whether the writer gets SIGPIPE does not depend on timing.
    script = ": start; " + script.replace("} | { ", "} | { cat >/dev/null; ")
    call, bash_result = (
        (old_bash_guard if use_old_bash else guard).call(script),
        run_plain_bash(script, workspace),
    )
    assert (call.stdout.text, call.exit_code) == (bash_result.stdout, bash_result.returncode), (
        call.findings
    )


@pytest.mark.parametrize(
    "script",
    [
        "set -x; echo a; echo b",
        "set -o; shopt -o",
        "case a in a) trap -p;; esac; if ! command trap -p; then :; fi",
        "x=bye; eval \"trap 'echo $x' EXIT\"; trap -p",
        "true; set -eo",
        "declare -F; echo ${!BASH_X*}",
        "trap 'echo debug' DEBUG; true; true",
        "cat nosuch; echo $UNSET >&2; cd nosuch",
        "echo a | cat; echo b\\",
        "echo a | cat <<END\nnever closed",
        "for i in {1..3000}; do : $i; done; echo $_ $?",
        "set -a; x=1; env | grep -c -e ^x= -e ^PS -e ^_.",
        "x=$(seq 100000); echo ${#x}",
    ],
)
def test_tracing_is_transparent_to_introspecting_scripts(guard, workspace, script):
    call, bash_result = guard.call(script), run_plain_bash(script, workspace)
    assert (call.stdout.text, call.exit_code) == (bash_result.stdout, bash_result.returncode)
    assert call.stderr.text.count("\n") == bash_result.stderr.count("\n")


EXECUTION_CASES = {
    "a single command": ("cat nosuch", [(("cat", "nosuch"), 1)]),
    "a glob and a variable": ('echo *.py "$U" $U', [(("echo", "main.py", ""), 0)]),
    "each stage": ("cat nosuch | head -1", [(("cat", "nosuch"), 1), (("head", "-1"), 0)]),
    "a pipeline in a substitution": (
        "x=$(false | true)",
        [(("x=",), 0), (("false",), 1), (("true",), 0)],
    ),
    "the only command of a substitution": (
        "echo $(cat nosuch)",
        [(("echo",), 0), (("cat", "nosuch"), 1)],
    ),
    "arguments that resemble tracing-related commands": (
        "echo verbose 'trap x' $U",
        [(("echo", "verbose", "trap x"), 0)],
    ),
    "special characters": ("echo 说 $'a\\n\\'' $U", [(("echo", "说", "a\n'"), 0)]),
    "a loop": (
        "for f in a b; do [ $f = a ]; done",
        [(("[", "a", "=", "a", "]"), 0), (("[", "b", "=", "a", "]"), 1)],
    ),
    "a skipped command": ("false && echo a", [(("false",), 1)]),
}


@pytest.mark.parametrize(("script", "expected"), EXECUTION_CASES.values(), ids=EXECUTION_CASES)
def test_executions_record_expanded_argv_and_status(guard, script, expected):
    evidence = guard.call(script).evidence
    assert evidence.complete
    assert [(execution.argv, execution.status) for execution in evidence.executions] == expected


def test_executions_record_source_offset_and_cwd(guard, workspace):
    executions = guard.call("false && pwd; cd src; pwd").evidence.executions
    assert [(execution.offset, execution.cwd) for execution in executions] == [
        (0, None),
        (14, None),
        (22, f"{workspace}/src"),
    ]


@pytest.mark.parametrize(
    ("script", "offsets"),
    [
        ("false; for i in 1 2; do false; done", [0, 24, 24]),
        ("for i in 1 2\ndo false; done; false", [16, 16, 29]),
        ("for i in 1; do false; done; for i in 2; do false; done", [15, 43]),
        ("while ((i++ < 1)); do :; done; ((i++ < 1))", [6, 22, 6, 31]),
        ("while :; do break; done; :", [6, 12, 25]),
    ],
)
def test_command_in_a_loop_is_distinguished_from_an_identical_one(guard, script, offsets):
    assert [execution.offset for execution in guard.call(script).evidence.executions] == offsets


@pytest.mark.parametrize(("script", "expected"), EXECUTION_CASES.values(), ids=EXECUTION_CASES)
def test_old_bash_records_same_exit_statuses(old_bash_guard, script, expected):
    evidence = old_bash_guard.call(script).evidence
    assert evidence.complete
    assert [execution.status for execution in evidence.executions] == [
        status for _, status in expected
    ]
    assert all(
        execution.argv in ((), argv)
        for execution, (argv, _) in zip(evidence.executions, expected, strict=True)
    )


@pytest.mark.parametrize(
    "template",
    [
        *["cd . && {}", "{}; echo done", "({})", 'x=$({}); echo "$x"', "if true; then {}; fi"],
        *["for i in 1 2; do {}; done", "ls | while read -r name; do {}; done", "IFS=; {}"],
        "f() {{ {}; echo; }}; f | cat",
    ],
)
def test_old_bash_detects_suppressed_failure_in_compound_commands(old_bash_guard, template):
    call = old_bash_guard.call(template.format("git log nosuch 2>/dev/null | head"))
    assert call.outcome is Outcome.SUSPECT
    assert 128 in [execution.status for execution in call.evidence.executions]
    assert (
        old_bash_guard.call(template.format("git log 2>/dev/null | head -n 1")).outcome
        is Outcome.OK
    )


@pytest.mark.parametrize(
    ("script", "rule"),
    [
        ("wc -l src/*.py | sort -rn | head -n 1", "wc-total-counted-twice"),
        ("for f in docs/*.md; do basename $f; done", "split-file-name"),
        ("exts='{csv,tsv}'; find data -name \"*.$exts\" | wc -l", "quoted-braces-in-glob"),
        ("set -eo pipefail; grep FATAL logs/app.log | wc -l; echo end", "errexit-on-plain-no"),
    ],
)
def test_rules_fall_back_to_source_text_when_old_bash_omits_argv(old_bash_guard, script, rule):
    assert rule in [finding.rule for finding in old_bash_guard.call(script).findings]
