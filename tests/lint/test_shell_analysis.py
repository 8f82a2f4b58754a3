"""Differential tests of the static analysis of scripts against bash."""

from hypothesis import given, settings, strategies as st

from mcp_shell.command.bash.tree import ParameterExpansion
from mcp_shell.command.command import Command
from mcp_shell.core.model import Evidence
from mcp_shell.lint.analysis import arithmetic, environment, shell_options
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.globs import expand_glob, find_globstar_matches, find_skipped_dotfiles
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.workspace.roots import Workspace
from tests.support import run_plain_bash

QUICK_SETTINGS = settings(max_examples=60)
COMMAND_TEMPLATES = st.sampled_from(["{}", "{}", "({})", "{{ {}; }}", "{} | cat", ': "$({})"'])


def generate_scripts(*commands):
    statements = st.builds(str.format, COMMAND_TEMPLATES, st.sampled_from(commands))
    return st.lists(statements, max_size=4).map(
        lambda lines: "".join(f"{line}\n" for line in lines)
    )


def make_context(source):
    return LintContext(Command.from_source(source), Evidence(variables=()))


@QUICK_SETTINGS
@given(
    generate_scripts("set -u", "set +u", "set -o nounset", "set +o nounset", "set -fuo pipefail")
    | generate_scripts("shopt -so nounset", "shopt -uo nounset", "set -- -u", "set -f +u")
)
def test_option_state_matches_bash(workspace, lines):
    context = make_context(lines + "shopt -qo nounset")
    expected = run_plain_bash(context.command.source, workspace).returncode == 0
    assert (
        shell_options.is_option_enabled(context, "nounset", context.command.script.statements[-1])
        is expected
    )


@QUICK_SETTINGS
@given(
    generate_scripts("v=a", "v='b c'", "w=d", "v=$w", "v+=e", "export v=f", "v=g true", "unset v")
)
def test_inferred_variable_value_matches_bash(workspace, lines):
    context = make_context(lines + 'printf %s "$v"')
    parameter, stdout = (
        context.command.script.find_nodes(ParameterExpansion)[-1],
        run_plain_bash(context.command.source, workspace).stdout,
    )
    assert context.command.get_value(parameter) in (None, stdout)
    assert not (environment.is_unset(context, "v", parameter) and stdout)


def test_values_propagate_through_variables_and_loops():
    context = make_context('a=src; b="$a/pkg"; for x in 1 2; do echo "$b" "$x"; done')
    *_, b, x = context.command.script.find_nodes(ParameterExpansion)
    assert context.command.get_value(b) == "src/pkg"
    assert context.command.get_variable_values("x", x) == ["1", "2"]


ARITHMETIC_EXPRESSIONS = st.recursive(
    st.integers(1, 50).map(str),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
    max_leaves=5,
)


@QUICK_SETTINGS
@given(ARITHMETIC_EXPRESSIONS)
def test_arithmetic_truncation_matches_bash(workspace, expression):
    context = make_context(f"echo $(( {expression} ))")
    value = arithmetic.evaluate_truncated(
        arithmetic.parse_arithmetic(context, expression, context.command.script)
    )
    assert run_plain_bash(context.command.source, workspace).stdout == (
        "" if value is None else f"{value}\n"
    )


DIRECTORIES = st.sampled_from(["", "src/", "./", "*/", "conf/", "s[pr]c/", "{src,docs}/"])
NAMES = st.sampled_from(["*", "*.py", "*.ini", "?pp.*", "[[:upper:]]*", "*.rs", "*/"])


def expand_glob_in_bash(workspace, pattern, *options):
    command = f"shopt -s nullglob {' '.join(options)}\nprintf '%s\\n' {pattern}"
    return set(filter(None, run_plain_bash(command, workspace).stdout.split("\n")))


@QUICK_SETTINGS
@given(DIRECTORIES, NAMES)
def test_glob_expansion_matches_bash(workspace, directory, name):
    reader = WorkspaceReader(Workspace([workspace]), str(workspace))
    expected = expand_glob_in_bash(workspace, directory + name)
    assert expand_glob(reader, "", directory + name)["count"] == len(expected)


def test_omitted_glob_matches_equal_those_added_by_shell_option(workspace):
    reader = WorkspaceReader(Workspace([workspace]), str(workspace))
    for probe, pattern, option in [
        (find_globstar_matches, "src/**/*.py", "globstar"),
        (find_globstar_matches, "src/**/*.{py,js}", "globstar"),
        (find_globstar_matches, "vendor/**/*.py", "globstar"),
        (find_skipped_dotfiles, "conf/*", "dotglob"),
        (find_skipped_dotfiles, "src/*.py", "dotglob"),
    ]:
        added = expand_glob_in_bash(workspace, pattern, option) - expand_glob_in_bash(
            workspace, pattern
        )
        assert set(probe(reader, "", pattern)["first"]) == added, pattern
