"""Finds symlinks to outside the roots that a call would have followed in the user's shell."""

import glob
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import accumulate, chain, islice

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.lint.analysis.errors import get_error_lines
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.roots import Workspace

_MAX_DIRECTORIES = 5_000
_MAX_MATCHES = 2_000
_FOLLOW_OPTIONS = {
    "grep": ("dereference-recursive",),
    "rg": ("follow",),
    "find": ("L", "follow"),
    "du": ("dereference",),
    "ls": ("dereference",),
    "tree": ("l",),
    "diff": ("recursive",),
}
"""The options that make each program follow symlinks during directory traversal."""


def check_link_outside_roots(call: SandboxedCall) -> Iterator[Violation]:
    context, workspace, cwd = call.context, call.workspace, call.cwd
    for invocation in filter(_may_follow_symlinks, context.command.static_invocations):
        if (
            base := context.command.resolve_path(invocation, "")
        ) is None or not context.command.may_have_run(invocation.node):
            continue
        directory = os.path.join(cwd, base)
        symlinks = chain(
            _iter_glob_symlinks(context, invocation, workspace, directory),
            _iter_traversal_symlinks(call, invocation, directory),
            _iter_find_symlinks(context, invocation, workspace, directory),
        )
        if link := next(
            (link for link in symlinks if _is_target_inaccessible(workspace, link)), None
        ):
            message = (
                f"{format_excerpt(os.path.relpath(link, directory), 100)} is a symlink to "
                f"{format_excerpt(os.path.realpath(link), 200)}, which is outside the roots, so "
                f"{invocation.name} could not read it. Ask the user to add the target with --root."
            )
            yield Violation(invocation.node, message)


def _may_follow_symlinks(invocation: Invocation) -> bool:
    """Return True if `invocation` may follow symlinks other than its literal arguments.

    The policy already checks the literal arguments.
    """
    has_literal_words = all(
        word.value is not None and not word.is_glob for word in invocation.node.words
    )
    is_simple = has_literal_words and not (invocation.wrapper or invocation.node.redirects)
    return not is_simple or invocation.has_option(*_FOLLOW_OPTIONS.get(invocation.family, ()))


def _iter_glob_symlinks(
    context: LintContext, invocation: Invocation, workspace: Workspace, directory: str
) -> Iterator[str]:
    """Yield the symlinks that the glob arguments of `invocation` traverse.

    Glob expansion silently skips a directory that it cannot list.
    """
    for arg in context.command.get_inputs(invocation):
        if arg.value and (isinstance(arg.value, UnexpandedGlob) or (arg.word and arg.word.is_glob)):
            pattern_prefixes = list(
                accumulate(arg.value.split("/"), lambda prefix, component: f"{prefix}/{component}")
            )
            for pattern in pattern_prefixes if invocation.reads_contents else pattern_prefixes[:-1]:
                matches = islice(glob.iglob(pattern, root_dir=directory), _MAX_MATCHES)
                paths = (os.path.join(directory, match) for match in matches)
                traversed_paths = paths if pattern == arg.value else filter(os.path.isdir, paths)
                links = filter(os.path.islink, traversed_paths)
                yield from (
                    link for link in links if workspace.contains_path(os.path.dirname(link))
                )


def _iter_traversal_symlinks(
    call: SandboxedCall, invocation: Invocation, directory: str
) -> Iterator[str]:
    """Yield the symlinks that a recursive `invocation` may have failed to follow."""
    context, workspace = call.context, call.workspace
    if not invocation.has_option(*_FOLLOW_OPTIONS.get(invocation.family, ())):
        return
    executed_invocations = [
        executed
        for executed in context.command.get_invocations(invocation.family)
        if executed.node is invocation.node
    ]
    # A traversal that was denied any access exits with an error status. With namespaces the link
    # is dangling instead, which these programs do not report.
    is_silent = (
        call.tier is Tier.NAMESPACES
        and invocation.family in ("find", "tree")
        and not invocation.has_option("maxdepth", "prune")
    )
    if not is_silent and all(
        context.get_status(executed) in (0, int(executed.has_benign_exit_status))
        for executed in executed_invocations
    ):
        return
    errors = "\n".join(
        line for executed in executed_invocations for line in get_error_lines(context, executed)
    )
    excluded_patterns = [arg.value or "" for arg in invocation.get_option_values("exclude-dir")]
    start_paths = [
        arg.value for executed in executed_invocations for arg in executed.files if arg.value
    ] or ["."]
    links = _iter_symlinks_under(workspace, directory, start_paths, excluded_patterns)
    if is_silent and not invocation.has_option("type"):
        links = filter(os.path.isdir, links)
    yield from (link for link in links if not errors or os.path.basename(link) in errors)


def _iter_find_symlinks(
    context: LintContext, invocation: Invocation, workspace: Workspace, directory: str
) -> Iterator[str]:
    """Yield the symlinks to files that `find` passes to `invocation`.

    `find` lists a symlink like any file, and the program that receives it then follows it.
    """
    wrapper = invocation.wrapper if invocation.is_wrapped and invocation.reads_contents else None
    if wrapper is None:
        return
    executed_wrapper = next(
        (
            executed
            for executed in context.command.get_invocations(wrapper.family)
            if executed.node is wrapper.node
        ),
        wrapper,
    )
    find_invocation = (
        executed_wrapper
        if executed_wrapper.find_command
        else context.command.get_upstream(executed_wrapper)
    )
    if (
        not (find_invocation and find_invocation.find_command)
        or context.get_status(executed_wrapper) == 0
    ):
        return
    if find_invocation.has_option("type", "path", "ipath", "regex", "maxdepth", "prune"):
        return
    name_patterns = [
        (arg.value or "").lower()
        for test in ("name", "iname")
        for arg in find_invocation.get_option_values(test)
    ]
    start_paths = [arg.value for arg in find_invocation.files if arg.value] or ["."]
    for link in filter(os.path.isfile, _iter_symlinks_under(workspace, directory, start_paths, ())):
        if any(fnmatchcase(os.path.basename(link).lower(), name) for name in name_patterns or "*"):
            yield link


def _iter_symlinks_under(
    workspace: Workspace,
    directory: str,
    start_paths: Sequence[str],
    excluded_patterns: Sequence[str],
) -> Iterator[str]:
    queue = deque(
        filter(workspace.contains_path, (os.path.join(directory, name) for name in start_paths))
    )
    for _ in range(_MAX_DIRECTORIES):
        with suppress(OSError, IndexError), os.scandir(queue.popleft()) as entries:
            for entry in entries:
                if entry.name == ".git" or any(
                    fnmatchcase(entry.name, name) for name in excluded_patterns
                ):
                    continue
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir(follow_symlinks=False):
                    queue.append(entry.path)
        if not queue:
            return


def _is_target_inaccessible(workspace: Workspace, link: str) -> bool:
    """Return True if the target of `link` exists and is not readable in the sandbox."""
    if workspace.contains_path(link) or workspace.is_system_path(link) or not os.path.exists(link):
        return False
    toolchains, target = workspace.toolchains, os.path.realpath(link)
    readable_directories = [
        *toolchains.list_package_directories(("python", "pnpm"), include_project=True),
        *toolchains.list_interpreters(include_project=True),
    ]
    return not any(is_below(target, directory) for directory in readable_directories)
