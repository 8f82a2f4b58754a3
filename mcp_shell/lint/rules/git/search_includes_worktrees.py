import posixpath
import shlex
from collections.abc import Iterator
from itertools import takewhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.filters import is_count
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.unparse import format_pipeline
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import get_first_output_line
from mcp_shell.lint.probes.work_tree import list_nested_worktrees
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -rl helper --include='*.py' . | wc -l",
        "grep -rn 'def helper'",
        "find . -name util.py | wc -l",
    ],
    valid_examples=[
        "grep -rl helper --exclude-dir=worktrees . | wc -l",
        "grep -rl helper src | wc -l",
        "grep -rl brand_new . | wc -l",
        "grep -rl helper .claude/worktrees/task",
        "grep -rl helper . | grep -v worktrees | wc -l",
    ],
    setup="git worktree add .claude/worktrees/task",
)
def search_includes_worktrees(context: LintContext) -> Iterator[Violation]:
    """A recursive search includes a git worktree that is nested in the project.

    Agents create these under `.claude/worktrees` and similar directories. Each is another copy of
    the project, often at an older commit, so a count is multiplied and deleted code is found. If
    the output shows the paths, the finding is a note.
    """
    for search in context.command.get_invocations("grep", "rg", "find"):
        if not search.recursive or search.wrapper:
            continue
        for start in [file.value for file in search.files[:3]] or ["."]:
            directory = context.command.resolve_path(search, start)
            # A search that starts in the worktrees' own directory selects them deliberately.
            if start and directory and "worktrees" not in start:
                worktrees = context.run_probe(list_nested_worktrees, directory)
                yield from _check_results(context, search, start, worktrees) if worktrees else ()


def _check_results(
    context: LintContext, search: Invocation, start: str, worktrees: list[str]
) -> Iterator[Violation]:
    paths = [posixpath.normpath(posixpath.join(start, worktree)) + "/" for worktree in worktrees]
    downstream = stages.get_downstream_stages(context, search)
    if any(map(is_count, downstream)):
        last_stage = [search, *takewhile(_keeps_paths, downstream)][-1]
        source, directory = (
            format_pipeline(context, last_stage),
            context.command.get_directory(search),
        )
        if not source or directory is None:
            return
        patterns = shlex.join(argument for path in paths for argument in ("-e", path))
        line = context.run_probe(
            get_first_output_line, directory, f"{source} | grep -oF {patterns}"
        )
        included_path, level = line, Level.WARNING
    else:
        lines = stages.get_visible_lines(context, search) or ()
        names = {line.removeprefix("./") for line in lines}
        matches = (path for path in paths if any(name.startswith(path) for name in names))
        included_path, level = next(matches, None), Level.NOTE
    if included_path:
        yield Violation(
            search.node,
            f"this result includes {format_quoted(included_path)}, a git worktree with another "
            "copy of the project. Exclude it, or use git grep or git ls-files.",
            level=level,
        )


def _keeps_paths(stage: Invocation) -> bool:
    """Return True if the output of `stage` still shows which file each line comes from."""
    return not (is_count(stage) or (stage.family == "xargs" and "grep" not in stage.node.text))
