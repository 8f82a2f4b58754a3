"""The adjacent stages of a pipeline stage, and their effect on lines."""

import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.stdin import get_stdin_source
from mcp_shell.command.bash.tree import (
    Expansion,
    Literal,
    Node,
    Pipeline,
    Redirect,
    SimpleCommand,
    Substitution,
    Word,
)
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.program import Trait
from mcp_shell.lint.context import LintContext

_GREP_REWRITING_OPTIONS = (
    *("only-matching", "count", "count-matches", "line-number", "byte-offset", "with-filename"),
    *("files-with-matches", "files-without-match", "quiet", "replace", "json", "files"),
)
_SOURCE_FILE_PATTERN = (
    r"\.(?:py|[jt]sx?|go|rs|java|kt|[ch](?:pp)?|cc|cs|rb|php|swift|sh|sql|css|html"
    r"|md|rst|toml|ya?ml|ini|cfg|json|xml)$"
)
_SED_SELECTION_PATTERN = r"(?:(?:[\d$,+~ !]|/[^/]*/)*[pdq];? *)+"


def get_downstream_stages(context: LintContext, invocation: Invocation) -> list[Invocation]:
    """Return the stages downstream of `invocation`, nearest first, ending at a loop's `read`."""
    downstream: list[Invocation] = []
    while stage := flow.get_next_stage(invocation.node):
        if not isinstance(stage, SimpleCommand):
            return (
                downstream
                + [
                    read
                    for read in context.command.get_invocations("read")
                    if stage.contains_node(read.node)
                ][:1]
            )
        if not (programs := get_stage_invocations(context, stage)):
            break
        downstream.append(invocation := programs[0])
    return downstream


def iter_upstream_stages(context: LintContext, invocation: Invocation) -> Iterator[Invocation]:
    """Yield the programs upstream of `invocation`, nearest first. For `xargs wc`, that is wc."""
    while invocation.reads_stdin:
        source: Node | None = get_stdin_source(invocation.node)
        if isinstance(source, Redirect):
            substitution = get_sole_substitution(source.target)
            # A command inside the substitution does not read from the redirect that contains it.
            source = (
                get_last_stage(substitution)
                if substitution and not substitution.contains_node(invocation.node)
                else None
            )
        if not (invocations := get_stage_invocations(context, source)):
            return
        invocation = invocations[-1]
        yield invocation


def get_stage_invocations(context: LintContext, stage: Node | None) -> list[Invocation]:
    return (
        [invocation for invocation in context.command.get_invocations() if invocation.node is stage]
        if stage
        else []
    )


def reads_source_code(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` reads source code or prose files, whose lines are not records."""
    pipeline = [invocation, *iter_upstream_stages(context, invocation)]
    names = [
        arg.format_with_placeholder("") for arg in context.command.get_inputs(pipeline[-1])[:10]
    ]
    reads_whole_files = all(stage.family == "cat" for stage in pipeline[1:])
    return (
        reads_whole_files
        and bool(names)
        and all(re.search(_SOURCE_FILE_PATTERN, name) for name in names)
    )


def get_sole_expansion(word: Word | None) -> Expansion | None:
    """Return the expansion that constitutes all of `word`, or None if there is none."""
    parts = (
        [part for part in word.parts if not isinstance(part, Literal) or part.value] if word else []
    )
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Expansion) else None


def get_sole_substitution(word: Word | None) -> Substitution | None:
    part = get_sole_expansion(word)
    return part if isinstance(part, Substitution) else None


def get_last_stage(substitution: Substitution) -> Node | None:
    statements = substitution.body.statements
    statement = statements[0] if len(statements) == 1 else None
    return statement.stages[-1] if isinstance(statement, Pipeline) else statement


def find_producer(context: LintContext, invocation: Invocation) -> Invocation | None:
    """Return the nearest upstream stage that generates or modifies lines, or None."""
    return next(
        (
            stage
            for stage in iter_upstream_stages(context, invocation)
            if not preserves_lines(stage)
        ),
        None,
    )


def is_search(invocation: Invocation) -> bool:
    return invocation.family in ("grep", "rg") or invocation.subcommand == "grep"


def preserves_lines(invocation: Invocation) -> bool:
    """Return True if every output line of `invocation` is an unmodified input line."""
    match invocation.family:
        case "cat":
            return not invocation.options
        case "head" | "tail":
            return not invocation.has_option("bytes") and len(invocation.files) < 2
        case "uniq":
            return not invocation.has_option("count")
        case "grep" | "rg":
            prints_file_names = len(invocation.files) > 1 or (
                invocation.recursive and invocation.family == "grep"
            )
            return not invocation.has_option(*_GREP_REWRITING_OPTIONS) and (
                invocation.has_option("no-filename") or not prints_file_names
            )
        case "sed":
            return re.fullmatch(_SED_SELECTION_PATTERN, get_program_text(invocation)) is not None
        case "awk":
            return get_program_text(invocation) != "" and "{" not in get_program_text(invocation)
    return Trait.REORDERS in invocation.traits


def counts_lines(invocation: Invocation) -> bool:
    if invocation.family == "grep":
        matches_any_line = get_program_text(invocation) in ("", "^", ".", "^.")
        return (
            matches_any_line
            and invocation.has_option("count")
            and not invocation.has_option("invert-match")
        )
    if invocation.family == "awk":
        return (
            re.fullmatch(r"\s*END\s*\{\s*print NR;?\s*\}\s*", get_program_text(invocation))
            is not None
        )
    if invocation.family == "sed":
        return invocation.has_option("quiet") and get_program_text(invocation) == "$="
    return invocation.family == "wc" and invocation.has_option("lines")


def get_line_limit(stage: Invocation) -> int | None:
    """Return N if `stage` keeps only the first N lines, -N for the last N, or else None."""
    text, pattern = get_program_text(stage), r"([0-9]{1,18})"
    match stage.family:
        case "head" | "tail" if not stage.has_option("bytes", "follow", "F"):
            text, pattern = get_option_text(stage, "lines", "10"), r"([0-9]{1,18})[0-9]*"
        case "grep" | "rg" if preserves_lines(stage):
            text = get_option_text(stage, "max-count", "")
        case "sed":
            pattern = rf"(?:1,{pattern}|1|\$)p" if stage.has_option("quiet") else f"{pattern}q"
        case "awk":
            pattern = rf"NR *(?:<= *{pattern}|== *1(?: *\{{.*\}})?)"
        case _:
            return None
    count = re.fullmatch(pattern, text)
    return count and int(count[1] or 1) * (-1 if stage.family == "tail" or text == "$p" else 1)


def get_visible_lines(context: LintContext, invocation: Invocation) -> list[str] | None:
    """Return the lines of `invocation` that reached the caller unchanged, or None if unknown."""
    downstream = get_downstream_stages(context, invocation) if context.result else []
    text = (
        context.get_output([invocation, *downstream][-1])
        if all(map(preserves_lines, downstream))
        else None
    )
    return None if text is None else text.splitlines()


def get_program_text(invocation: Invocation) -> str:
    """Return the patterns or the script of `invocation`, with a NUL for each unknown part."""
    return "\n".join(text.format_with_placeholder("\0") for text in invocation.text_args)


def get_option_text(invocation: Invocation, name: str, default: str) -> str:
    """Return the value of the option `name`, with a NUL for each unknown part, or `default`."""
    value: Arg | None = invocation.get_option_value(name)
    return value.format_with_placeholder("\0") if value else default
