from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import ACTIONS
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    add_option,
    build_fixed_command,
    insert_after,
    merge_edits,
    prepend_stage,
)
from mcp_shell.lint.analysis.find_expression import get_negated_primaries
from mcp_shell.lint.analysis.flavors import supports_option
from mcp_shell.lint.analysis.inputs import get_operand_kind, get_start_paths
from mcp_shell.lint.analysis.rerun import rerun_pipeline
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.unparse import format_cat_command
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns, shell
from mcp_shell.lint.rule import Violation, rule

# These programs do not fail on a partial file name, so their exit status is not evidence.
_NON_VALIDATING_PROGRAMS = (
    "echo",
    "printf",
    "basename",
    "dirname",
    "realpath",
    "file",
    "sh",
    "git",
)


@rule(
    invalid_examples=[
        "find docs -name '*.md' | xargs cat 2>/dev/null | wc -l",
        "grep -rl install docs | sort | xargs wc -l",
        "cd docs && ls | xargs -n1 basename",
        "ls docs | xargs -n1 echo | wc -l",
    ],
    valid_examples=[
        "find docs -name '*.md' -print0 | xargs -0 cat | wc -l",
        "find src -name '*.py' | xargs grep -n FATAL",
        "find docs -type f | xargs -I{} wc -l {}",
        "echo main.py README.md | xargs wc -l",
    ],
    priority=70,
    supersedes=["pipe-hides-failure", "stderr-hides-error", "missing-path"],
    remedy="Separate the names with NUL, and use xargs -0.",
)
def xargs_splits_on_spaces(context: LintContext) -> Iterator[Violation]:
    """xargs splits a file name at a space or a quote.

    The program receives the fragments, and the file is skipped. `find | xargs` is correct for
    ordinary names, so the rule reports only if such a name actually passed through the pipe.
    """
    for xargs in context.command.get_invocations("xargs"):
        if xargs.has_option("null", "delimiter"):
            continue
        child = next(
            (other for other in context.command.get_invocations() if other.wrapper is xargs), None
        )
        if child is None and not xargs.has_option("max-args"):
            continue  # Without a command, xargs only joins lines.
        if (
            context.get_status(xargs) == 0
            and child
            and child.family not in _NON_VALIDATING_PROGRAMS
        ):
            continue
        source = next(stages.iter_upstream_stages(context, xargs), None)
        name = _find_split_name(context, xargs, source)
        has_quote = name and ("'" in name or '"' in name)
        if name and (has_quote or not xargs.has_option("replace")):
            if source and _uses_implicit_print(source):
                correction = merge_edits(
                    insert_after(source.args[-1], "-print0"), add_option(xargs, "-0")
                )
            elif source and source.family == "echo":
                correction = None
            elif supports_option(context, xargs, "delimiter"):
                correction = add_option(xargs, "-d '\\n'")
            else:
                tr_edits = prepend_stage(xargs, "tr '\\n' '\\0'")
                correction = merge_edits(tr_edits, add_option(xargs, "-0"))
            yield Violation(
                xargs.node,
                f"xargs split {format_quoted(name)} at its {'quote' if has_quote else 'space'}, so "
                f"{child.name if child else 'echo'} never received that name.",
                build_fixed_command(context, correction),
            )


def _find_split_name(
    context: LintContext, xargs: Invocation, source: Invocation | None
) -> str | None:
    """Return a file name in the input of `xargs` that it splits, or None if there is none."""
    if source and source.family == "echo":
        names_with_spaces = (arg.value for arg in source.operands if arg.value and " " in arg.value)
        return next(
            (
                name
                for name in names_with_spaces
                if get_operand_kind(context, xargs, name) == "file"
            ),
            None,
        )
    if source and context.result is None:
        return _predict_split_name(context, source)
    probe, directory = reruns.find_path_split_by_xargs, context.command.get_directory(xargs)
    for list_file in (xargs.get_option_values("arg-file") or context.command.get_inputs(xargs))[
        -1:
    ]:
        if list_file.value and directory is not None:
            return context.run_probe(probe, directory, format_cat_command(list_file.value), "")
    # ls prints names without their directory operand.
    operands = [file.value for file in source.files] if source and source.family == "ls" else []
    parent_directory = operands[0] or "" if len(operands) == 1 else ""
    return rerun_pipeline(context, probe, source, (), parent_directory) if source else None


def _predict_split_name(context: LintContext, source: Invocation) -> str | None:
    """Return a name with a space that `source` would list, or None if none is known.

    Before execution, only the output of a simple find can be predicted.
    """
    tests = {option.name for option in source.options}
    if (
        not _uses_implicit_print(source)
        or not tests <= {"name", "type"}
        or get_negated_primaries(source)
    ):
        return None
    if any(kind.value != "f" for kind in source.get_option_values("type")):
        return None
    pattern, start_paths = (
        stages.get_option_text(source, "name", "*"),
        get_start_paths(context, source),
    )
    names = (
        context.run_probe(shell.find_path_with_space, start, pattern, True)
        for start in start_paths[:20]
        if start
    )
    return next(filter(None, names), None)


def _uses_implicit_print(source: Invocation) -> bool:
    """Return True if `source` is a find that lists the same files with `-print0` appended."""
    words = {arg.value for arg in source.args}
    return source.family == "find" and bool(words) and words.isdisjoint({*ACTIONS, "-o", "-or"})
