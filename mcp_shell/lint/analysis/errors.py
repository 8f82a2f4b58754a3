"""Attribution of the error lines in a call's output to individual invocations."""

import re
from collections.abc import Iterable

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import For, Node, Statement
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.program import Trait
from mcp_shell.core import error_kinds
from mcp_shell.lint.analysis.side_effects import is_read_only
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths

_MAX_ARGUMENTS = 200
_SCRIPT_RUNNERS = ("make", "just", "npm", "pnpm", "yarn", "bun")


def get_error_lines(context: LintContext, invocation: Invocation) -> list[str]:
    """Return the error lines that `invocation`, or the shell on its behalf, printed."""
    if context.result is None:
        return []
    stream, has_failed = (
        flow.resolve_redirect_target(invocation.node, "2"),
        context.get_status(invocation),
    )
    if stream == "/dev/null" or (stream == "1" and not flow.is_stdout_visible(invocation.node)):
        return _rerun_for_errors(context, invocation) if has_failed else []
    names = [other.name for other in get_command_invocations(context, invocation)]
    prefix_pattern = _build_prefix_pattern(
        names + [arg.value for arg in get_redirected_inputs(context, invocation.node)]
    )
    lines = (context.result.stdout if stream == "1" else get_error_text(context)).splitlines()
    prefixed_lines = [line for line in lines if re.match(prefix_pattern, line)]
    if len(prefixed_lines) > 1 and _has_other_source(context, invocation):
        return _filter_by_operands(prefixed_lines, invocation) or prefixed_lines
    if prefixed_lines or stream == "1" or not (has_failed and context.result.stderr):
        return prefixed_lines
    # git, rg, Python and shell redirects do not prefix their messages with a program name.
    if not invocation.runs_project_code and any(
        other.runs_project_code and other.node is not invocation.node
        for other in context.command.static_invocations
    ):
        own_prefix = invocation.program.error_prefix or "(?!)"
        return [line for line in lines if re.match(own_prefix, line)]
    other_prefixes = tuple(f"{other.name}: " for other in context.command.static_invocations)
    return [line for line in lines if not line.startswith(other_prefixes)]


def find_failure_evidence(context: LintContext, invocation: Invocation) -> list[str]:
    """Return the lines that prove that `invocation` failed when its exit status is unknown.

    A line counts only if it is an error and no other invocation can have printed it.
    """
    if not flow.discards_stderr(invocation.node):
        lines = get_error_text(context).splitlines()
    else:
        # Bash traces no status for the only command of a `$(...)`, so that command is rerun.
        traverses_directories = (
            Trait.CONTINUES_ON_ERROR | Trait.RECURSIVE in invocation.traits
            and not invocation.unknown_options
        )
        may_differ_on_rerun = (
            traverses_directories or invocation.reads_stdin or invocation.node.find_ancestor(For)
        )
        has_run = context.result and context.command.get_executions(invocation.node)
        lines = (
            _rerun_for_errors(context, invocation) if has_run and not may_differ_on_rerun else []
        )
    prefix = invocation.program.error_prefix
    lines = list(
        filter(re.compile(prefix or _build_prefix_pattern([invocation.name])).match, lines)
    )
    if lines and _has_other_source(context, invocation):
        lines = _filter_by_operands(lines, invocation)
    return [
        line
        for line in lines
        if prefix or error_kinds.matches_error_kind(error_kinds.ANY_ERROR, line)
    ]


def _has_other_source(context: LintContext, invocation: Invocation) -> bool:
    """Return True if another command, or a script that it calls, may run the same program."""
    others = [o for o in context.command.static_invocations if o.node is not invocation.node]
    if any(other.family == invocation.family for other in others):
        return True
    return any(map(_calls_script, others)) and not _is_in_stack_trace(context, invocation)


def _is_in_stack_trace(context: LintContext, invocation: Invocation) -> bool:
    """Return True if the output names the script that the interpreter `invocation` runs."""
    script = invocation.program_file and invocation.program_file.value
    names = (
        [script.rpartition("/")[2]] if script else ['File "<string>"', 'File "<stdin>"', "[eval]"]
    )
    return invocation.runs_project_code and any(name in get_error_text(context) for name in names)


def _filter_by_operands(lines: list[str], invocation: Invocation) -> list[str]:
    operands = _build_alternation(arg.value for arg in invocation.operands)
    return [line for line in lines if re.search(rf"[\s'\u2018](?:{operands})[:'\u2019]", line)]


def _calls_script(invocation: Invocation) -> bool:
    """Return True if `invocation` runs shell commands that are not in the call's text."""
    is_runner = invocation.name in _SCRIPT_RUNNERS or "/" in invocation.argv0.prefix
    return invocation.runs_project_code and (is_runner or invocation.family in ("sh", "source"))


def get_error_text(context: LintContext) -> str:
    """Return the stderr of the call, or its stdout if stderr is empty and nothing was traced.

    A call without executions comes from an agent's log, which may merge the two streams.
    """
    result = context.result
    return (
        (result.stderr or ("" if context.command.executions else result.stdout)) if result else ""
    )


def get_command_invocations(context: LintContext, invocation: Invocation) -> list[Invocation]:
    """Return all invocations in the same simple command as `invocation`, including wrappers."""
    return [
        other for other in context.command.static_invocations if other.node is invocation.node
    ] or [invocation]


def get_redirected_inputs(context: LintContext, node: Node) -> list[Arg]:
    """Return the files that `<` opens for `node` or for an enclosing loop.

    A failure to open one prevents the command from running, even if it never reads the file.
    """
    statements = (
        statement
        for statement in (node, *node.iter_ancestors())
        if isinstance(statement, Statement)
    )
    words = (
        redirect.target
        for statement in statements
        for redirect in statement.redirects
        if redirect.operator == "<"
    )
    return [arg for word in words if word for arg in context.command.expand_argument(word)]


def _build_prefix_pattern(names: Iterable[str | None]) -> str:
    shell_prefix = r"(?:\S*/)?(?:ba|da|k|z)?sh: (?:line \d+: )?"
    return rf"(?:{shell_prefix})?(?:\S*/)?(?:{_build_alternation(names)}): "


def _build_alternation(names: Iterable[str | None]) -> str:
    return "|".join(re.escape(name) for name in names if name) or "(?!)"


def _rerun_for_errors(context: LintContext, invocation: Invocation) -> list[str]:
    """Rerun `invocation`, whose stderr was discarded, and return its error lines."""
    if not all(is_read_only(other) for other in get_command_invocations(context, invocation)):
        return []
    while invocation.wrapper and invocation.is_wrapped:
        invocation = invocation.wrapper
    argv = [arg.value for arg in (invocation.argv0, *invocation.args) if arg.value is not None]
    directory = context.command.get_directory(invocation)
    if directory is None or not len(invocation.args) < len(argv) <= _MAX_ARGUMENTS:
        return []
    return context.run_probe(paths.read_stderr_lines, argv, directory or ".") or []
