"""Refuses git commands that would print a hidden file from the index, history or a stash.

Diffs, searches and archives omit such files (see `sandbox.git_views`). This module covers the
commands that name a hidden file, and those that bypass that view.
"""

import os
import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.arguments import Arg
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.model import Policy
from mcp_shell.policy.refusal import Code, CommandEdit, PolicyRefusal, format_inline_code
from mcp_shell.workspace.repository import Repository, find_repository, query_git
from mcp_shell.workspace.roots import StrPath, Workspace

# fmt: off
_SUBCOMMANDS_WITHOUT_OBJECTS = (
    None, "ls-files", "rev-parse", "config", "remote", "check-ignore", "check-attr", "symbolic-ref",
    "check-ref-format", "hash-object", "help", "version", "var", "stripspace", "patch-id",
)
_CONTENT_SUBCOMMANDS = ("show", "diff", "range-diff", "format-patch", "grep", "archive")
_OPTIONAL_DIFF_SUBCOMMANDS = ("log", "whatchanged", "reflog", "stash", "diff-tree", "diff-index")
_DIFF_OPTIONS = (
    "patch", "unified", "c", "cc", "diff-merges", "patch-with-stat", "patch-with-raw", "binary",
)
# fmt: on
_OPEN_HISTORY_ADVICE = (
    "Set `history: open` in the policy to allow git; hidden files are still omitted from the "
    "output of ordinary git commands."
)


def check_git_history(
    workspace: Workspace, cwd: str, command: Command, invocations: Sequence[Invocation]
) -> Iterator[PolicyRefusal]:
    for git in (
        invocation
        for invocation in invocations
        if invocation.family == "git" and not invocation.has_option("no-index")
    ):
        for base in command.directories.get_base_directories(git) or ("",):
            directory = workspace.resolve_path(os.path.normpath(os.path.join(cwd, base)))
            if workspace.contains_path(directory) and (repository := find_repository(directory)):
                yield from _check_git_invocation(workspace, repository, directory, git)


def get_history_notice(policy: Policy, roots: Sequence[StrPath]) -> str | None:
    """Return a notice for the user if `policy` blocks git in one of `roots`, or None.

    If `roots` is empty, return a notice if it may block git.
    """
    if not policy.user_hidden or policy.history == "open":
        return None
    if not roots:
        return (
            "git is refused in a repository that tracks a file matching the policy's `hidden`. "
            f"{_OPEN_HISTORY_ADVICE}"
        )
    workspace = policy.create_workspace(roots)
    repositories = filter(None, map(find_repository, workspace.roots))
    return next(
        filter(
            None, (get_closed_history_reason(workspace, repository) for repository in repositories)
        ),
        None,
    )


def get_closed_history_reason(workspace: Workspace, repository: Repository) -> str | None:
    """Return the reason that git objects are unreadable in `repository`, or None if readable."""
    if path := workspace.find_history_blocker(repository):
        name = format_inline_code(os.path.relpath(path, repository.top))
        return (
            f"git tracks {name}, which the policy hides, so git objects are unreadable. "
            f"{_OPEN_HISTORY_ADVICE}"
        )
    return None


def iter_named_files(git: Invocation) -> Iterator[tuple[str, Arg]]:
    """Yield the files that `git` would print regardless of their attributes, with their arguments.

    The prefix `:/` denotes the top of the work tree.
    """
    if git.subcommand in ("blame", "annotate"):
        yield from ((arg.value, arg) for arg in git.operands if arg.value)
    elif git.subcommand in ("log", "show"):
        yield from (
            (arg.value.rpartition(":")[2], arg) for arg in git.get_option_values("L") if arg.value
        )
    objects = git.get_option_values("blob")
    if git.subcommand == "show" or (
        git.subcommand == "cat-file" and not git.has_option("e", "s", "t")
    ):
        objects += git.operands[: git.double_dash_index]
    for arg in objects:
        if match := re.fullmatch(
            r"(?::[0-3]:|:(?!/)|(?:\{.*?\}|[^:])+:)(.+)", arg.format_with_placeholder("_")
        ):
            yield (match[1] if match[1].startswith(("./", "../")) else f":/{match[1]}"), arg


def _check_git_invocation(
    workspace: Workspace, repository: Repository, directory: str, git: Invocation
) -> Iterator[PolicyRefusal]:
    if git.subcommand not in _SUBCOMMANDS_WITHOUT_OBJECTS and (
        reason := get_closed_history_reason(workspace, repository)
    ):
        yield PolicyRefusal(Code.HIDDEN_FILE, f"{reason} Report this to the user.", git.node)
        return
    for name, arg in iter_named_files(git):
        if workspace.is_hidden_in_history(_resolve_git_path(name, repository, directory)):
            message = (
                f"{format_inline_code(name.removeprefix(':/'))} is hidden in every revision "
                "because it may contain secrets. `git log --stat` shows when it changed."
            )
            yield PolicyRefusal(Code.HIDDEN_FILE, message, arg.word)
    if (bypass := _find_view_bypass(git)) and (
        history_description := _describe_hidden_history(workspace, repository)
    ):
        cause, advice, edit = bypass
        message = f"{cause} could print hidden files, and history {history_description}. {advice}"
        yield PolicyRefusal(Code.HIDDEN_FILE, message, git.node, edit)


def prints_contents(git: Invocation) -> bool:
    return git.subcommand in _CONTENT_SUBCOMMANDS or (
        git.subcommand in _OPTIONAL_DIFF_SUBCOMMANDS and git.has_option(*_DIFF_OPTIONS)
    )


def _find_view_bypass(git: Invocation) -> tuple[str, str, CommandEdit | None] | None:
    """Return how `git` bypasses the view that omits hidden files, or None if it does not.

    The result is the cause, the advice, and an optional edit that applies the advice.
    """
    if git.subcommand == "cat-file" and git.has_option("batch", "batch-command"):
        return "`git cat-file --batch`", "Use `git show REV:PATH` for each file.", None
    if any(
        arg.format_with_placeholder("").lower().startswith("diff.external=")
        for arg in git.get_option_values("config")
    ):
        return "An external diff", "Remove the setting.", None
    name, wrapper = git.argv0, git.wrapper
    bypasses_path = "/" in (name.value or "") or (
        wrapper and wrapper.has_option("ignore-environment")
    )
    if bypasses_path and prints_contents(git):
        edit = (
            CommandEdit(*name.word.span, "git") if name.word and "/" in (name.value or "") else None
        )
        return "git, if not resolved through this PATH,", "Call `git` by name.", edit
    return None


def _describe_hidden_history(workspace: Workspace, repository: Repository) -> str | None:
    """Return a message fragment that names a hidden file in the history, or None if there is none.

    If the history cannot be listed, the fragment reports that instead.
    """
    rev_list_args = ("rev-list", "--objects", "--all", "--reflog", "--indexed-objects")
    git_dir_option = f"--git-dir={repository.git_directory}"
    listing = query_git(workspace.roots, git_dir_option, *rev_list_args, "--missing=allow-any")
    if listing is None:
        return "could not be searched for them"
    for name in sorted({line.partition(" ")[2] for line in os.fsdecode(listing).split("\n")}):
        if name and workspace.is_hidden_in_history(f"{repository.top}/{name}"):
            return f"contains {format_inline_code(name)}"
    return None


def _resolve_git_path(name: str, repository: Repository, directory: str) -> str:
    base_directory = repository.top if name.startswith(":/") else directory
    return os.path.normpath(os.path.join(base_directory, name.removeprefix(":/")))
