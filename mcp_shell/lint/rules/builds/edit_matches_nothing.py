import posixpath
import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import AndOrList, Body, Group, Node, SimpleCommand
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.in_place_edits import (
    InPlaceEdit,
    find_other_writers,
    get_inserted_fragments,
    iter_in_place_edits,
)
from mcp_shell.lint.analysis.searches import format_name_list, format_quoted
from mcp_shell.lint.client_shell import get_combined_output
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import edited_files
from mcp_shell.lint.rule import Violation, rule
lazy from mcp_shell.command.languages.python_edits import Replacement

_EDITOR_ERROR = re.compile(r"^(?:sed: |Traceback |Can't open )", re.MULTILINE)
_MAX_FRAGMENTS = 20


@rule(
    invalid_examples=[
        """cp src/util.py "$TMPDIR"; sed -i 's/TIMEOUT=30/TIMEOUT=60/' "$TMPDIR/util.py\"""",
        """cp main.py "$TMPDIR/a.py"; cd "$TMPDIR"; sed -i '/import sys/d' a.py""",
    ],
    valid_examples=[
        """cp src/util.py "$TMPDIR"; sed -i 's/TIMEOUT = 30/TIMEOUT = 60/' "$TMPDIR/util.py\"""",
        """cp main.py "$TMPDIR/a.py"; cd "$TMPDIR"; sed -i '/import os/d' a.py""",
        "sed 's/TIMEOUT=30/TIMEOUT=60/' src/util.py",
    ],
    priority=75,
)
def edit_matches_nothing(context: LintContext) -> Iterator[Violation]:
    """An in-place edit succeeds, but its pattern matches nothing.

    `sed -i`, `perl -i` and Python's `replace` and `re.sub` do not fail if there is no match, so the
    tests that follow run the old code. The rule reports only if the file lacks the replacement
    afterwards, or is identical to its earlier contents.
    """
    edits = list(iter_in_place_edits(context.command)) if context.result else []
    for edit in edits:
        paths = [context.command.resolve_path(edit.invocation, name) or "" for name in edit.names]
        if not (all(paths) and _has_succeeded(context, edit.invocation)):
            continue
        node, writers = edit.invocation.node, find_other_writers(context.command, edit)
        later_writers = {writer for writer in writers if writer.start > node.start}
        later_edits = [
            other
            for other in edits
            if other.invocation.node in later_writers and other.replacements
        ]
        if later_writers - {other.invocation.node for other in later_edits}:
            continue
        names = format_name_list([posixpath.basename(path) for path in paths])
        if replacement := _find_unmatched_replacement(context, edit, paths, later_edits):
            line = context.run_probe(edited_files.find_similar_line, paths[0], replacement.pattern)
            yield Violation(
                node,
                f"{format_quoted(replacement.pattern)} matched nothing in {names}, so that edit "
                f"was not made. Compare it with {f'line {line}' if line else 'the file'}.",
            )
        elif not later_writers and all(
            _is_unchanged(context, path, writers, edits) for path in paths
        ):
            yield Violation(
                node, f"this edit left {names} unchanged. Compare its pattern with the file."
            )


def _has_succeeded(context: LintContext, editor: Invocation) -> bool:
    """Return True if `editor` is known to have run once, without an error."""
    ancestors = list(editor.node.iter_ancestors())
    if not all(isinstance(node, Body | AndOrList | Group) for node in ancestors):
        return False
    if (status := context.get_status(editor)) is not None:
        return status == 0
    if _EDITOR_ERROR.search(get_combined_output(context)):
        return False
    if (
        context.result
        and context.result.exit_code == 0
        and editor.node in flow.iter_exit_status_sources(context.command.script)
    ):
        return True
    # Without a status, it must not depend on a command that is likely to fail.
    return all(
        isinstance(operand, SimpleCommand)
        and operand.name in ("cd", "cp", "sed")
        and operator == "&&"
        for node in ancestors
        if isinstance(node, AndOrList)
        for operand, operator in zip(node.operands, node.operators, strict=False)
        if operand.end <= editor.node.start
    )


def _find_unmatched_replacement(
    context: LintContext, edit: InPlaceEdit, paths: list[str], later_edits: list[InPlaceEdit]
) -> Replacement | None:
    """Return the first replacement of `edit` whose text is in none of `paths`, or None."""
    sequence = [item for other in (edit, *later_edits) for item in other.replacements]
    for index, replacement in enumerate(edit.replacements):
        fragments = [
            fragment[:200]
            for fragment in get_inserted_fragments(replacement)[:_MAX_FRAGMENTS]
            if not any(_may_rewrite(later, fragment) for later in sequence[index + 1 :])
        ]
        if fragments and all(
            context.run_probe(edited_files.contains_fragments, path, fragments) is False
            for path in paths
        ):
            return replacement
    return None


def _may_rewrite(replacement: Replacement, fragment: str) -> bool:
    if not replacement.is_regex:
        lines = filter(None, map(str.strip, replacement.pattern.splitlines()))
        return (
            fragment in replacement.pattern
            or any(line in fragment for line in lines)
            or not replacement.pattern.strip()
        )
    words = re.findall(r"[^\W\d]{2,}", re.sub(r"\\.|\[[^][]*\]", " ", replacement.pattern))
    return not words or any(word in fragment for word in words)


def _is_unchanged(
    context: LintContext, path: str, earlier_writers: Sequence[Node], edits: list[InPlaceEdit]
) -> bool:
    """Return True if `path` is as it was before the call, or as `cp` created it."""
    if not earlier_writers:
        original = context.run_probe(edited_files.get_initial_checksum, posixpath.normpath(path))
    else:
        last_writer = max(earlier_writers, key=lambda node: node.start)
        # Another edit may have changed the source of the copy.
        source = _find_copy_source(context, last_writer, path) if len(edits) == 1 else None
        original = context.run_probe(edited_files.compute_checksum, source) if source else None
    return original is not None and original == context.run_probe(
        edited_files.compute_checksum, path
    )


def _find_copy_source(context: LintContext, writer: Node, path: str) -> str | None:
    """Return the file that `writer` copied to `path`, or None if it is no such `cp`."""
    for cp in context.command.get_invocations("cp"):
        operands = [context.command.resolve_path(cp, arg.value) or "" for arg in cp.operands]
        for source in operands[:-1] if cp.node is writer and all(operands) else ():
            targets = (operands[-1], posixpath.join(operands[-1], posixpath.basename(source)))
            if posixpath.normpath(path) in map(posixpath.normpath, targets):
                return source
    return None
