from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Pipeline, Redirect, SimpleCommand, Statement, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, remove_nodes
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_NON_STDIN_PROGRAMS = (
    "ls",
    "du",
    "stat",
    "file",
    "find",
    "basename",
    "dirname",
    "realpath",
    "echo",
)
_STDIN_PATHS = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


@rule(
    invalid_examples=[
        "grep ERROR logs/app.log | wc -l logs/app.log",
        "find src -name '*.js' | grep -r TODO",
        "sort data/fruit.txt | uniq -c < data/fruit.txt",
        "cat logs/old.log | rg ERROR logs/app.log",
        "find docs -name 'g*' | ls -l",
    ],
    valid_examples=[
        "grep ERROR logs/app.log | wc -l",
        "sort data/a.txt | diff - data/b.txt",
        "cat data/a.txt | grep -f - data/b.txt",
        "find src -name '*.js' | xargs grep -r TODO",
        "cat main.py | cat README.md /dev/stdin",
        "bash -c 'ls | head -${1:-5}'",
    ],
    supersedes=["uniq-without-sort", "sort-numbers-as-text"],
)
def file_operand_overrides_pipe(context: LintContext) -> Iterator[Violation]:
    """A pipeline stage ignores its piped input.

    A filter with a file operand, or `grep -r`, reads files instead of the pipe, and programs such
    as ls never read stdin. The output of the earlier stages is discarded. The operand `-` refers to
    the pipe, and xargs converts lines to arguments.
    """
    for invocation in context.command.static_invocations:
        stage, pipeline = invocation.node, invocation.node.parent
        if isinstance(pipeline, Pipeline) and _inherits_stdin(invocation):
            stage_index = pipeline.stages.index(stage)
            if stage_index and (
                violation := _check_ignored_pipe(
                    context, invocation, pipeline.stages[stage_index - 1]
                )
            ):
                yield violation


def _inherits_stdin(invocation: Invocation) -> bool:
    wrapper = invocation.wrapper if invocation.is_wrapped else None
    return not wrapper or (wrapper.family not in ("xargs", "find") and _inherits_stdin(wrapper))


def _check_ignored_pipe(
    context: LintContext, invocation: Invocation, previous: Statement
) -> Violation | None:
    redirects = [r for r in invocation.node.redirects if r.operator == "<" and not r.descriptor]
    ignores_stdin = not invocation.reads_stdin and (
        invocation.reads_contents or invocation.family in _NON_STDIN_PROGRAMS
    )
    if (
        not (ignores_stdin or redirects)
        or invocation.unknown_options
        or invocation.has_option("help", "version")
    ):
        return None
    if invocation.program_file and context.get_status(invocation):
        return None  # In `awk -f: '{...}'`, the apparent file operand is the program.
    is_piped = flow.resolve_redirect_target(previous, "1") == "1"
    if not is_piped or _may_read_pipe(invocation) or invocation.family == "git":
        return None
    consequence = f"so the output of {format_excerpt(previous.text, 50)} was discarded"
    location = get_location_node(invocation)
    if not (invocation.reads_contents or redirects):
        advice = "Use xargs to pass lines as arguments, or ; to run both."
        return Violation(
            location, f"{invocation.name} does not read a pipe, {consequence}. {advice}"
        )
    inputs: list[Word | Redirect] = [*redirects, *(word for _, word in invocation.files if word)]
    if not inputs:
        cause = f"{invocation.name} searches the working directory, not the pipe"
        return Violation(location, f"with -r, {cause}, {consequence}. Remove -r, or use xargs.")
    names = [node.text.lstrip("< ") for node in inputs]
    pipeline = invocation.node.parent
    upstream_words = (
        context.command.source[pipeline.start : previous.end].split() if pipeline else []
    )
    is_repeat = all(name in upstream_words for name in names) and not invocation.recursive
    is_harmless = isinstance(previous, SimpleCommand) and previous.text.split() == ["cat", *names]
    return Violation(
        inputs[0],
        f"{invocation.name} read {format_excerpt(names[0], 60)} and not the pipe, {consequence}. "
        "Give it only one of the two.",
        build_fixed_command(context, remove_nodes(inputs))
        if is_repeat and len(inputs) == 1
        else None,
        Level.NOTE if is_harmless else None,
    )


def _may_read_pipe(invocation: Invocation) -> bool:
    values = [
        *invocation.operands,
        *(a for o in invocation.options for a in (o.value, o.second_value)),
    ]
    text = invocation.node.text
    return (
        any(value and value.value in _STDIN_PATHS for value in values)
        or any(marker in text for marker in ("/dev/stdin", "getline", "$(", "<(", "`"))
        or invocation.has_option("files-from", "files0-from")
        or any(file.value is None and not file.prefix and "$@" in text for file in invocation.files)
    )
