"""Reports where and why git's result in the sandbox differs from that in the user's shell."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.core.paths import is_below
from mcp_shell.guard.diagnostics.call import SandboxedCall, format_names
from mcp_shell.lint.analysis.errors import get_error_lines
from mcp_shell.lint.analysis.hidden_files import reads_discovered_files
from mcp_shell.lint.analysis.statuses import BROKEN_PIPE
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation
from mcp_shell.policy.history import get_closed_history_reason, prints_contents
from mcp_shell.workspace.modified_files import find_modified_files
from mcp_shell.workspace.repository import Repository, find_repository
from mcp_shell.workspace.roots import Workspace

_WORK_TREE_DIFF_SUBCOMMANDS = ("diff", "diff-files", "diff-index")
_CONTENT_FREE_OPTIONS = (
    "--cached",
    "--staged",
    "--no-index",
    "--name-only",
    "--name-status",
    "--raw",
    "--quiet",
)
# The header of a file's diff, or a line that git prints instead of a binary file's contents.
_FILE_HEADER = re.compile(
    r'^diff --(?:git .+ "?b/|cc "?|combined "?)(.+?)"?$'
    r"|^Binary file (?:[^:\n]+:)?(.+) matches$|^-\t-\t(.+)$|^ (\S.*?) +\| +Bin\b",
    re.MULTILINE,
)
_FILTER_ERROR = re.compile(r"external filter '(.{1,80}?)[' ]|subprocess '(.{1,80}?)[' ]")
_HIDDEN_FILE_ERROR = re.compile(r"unable to create temp.*Not a directory", re.IGNORECASE)
_HASH_ERROR = re.compile(r"cannot hash (.+)")  # A conflicted file cannot be flagged as skipped.
_MISSING_OBJECT_ERROR = re.compile(r"promisor|lazy fetch|unable to read|bad object|missing")


def describe_git_omissions(call: SandboxedCall) -> list[str]:
    """Return one sentence for each way in which git's output for `call` omits hidden files."""
    context, workspace, cwd = call.context, call.workspace, call.cwd
    tracked = call.tracked_hidden_files
    modified_paths: list[str] = []
    skipped_paths: list[str] = []
    for git, directory, repository in _iter_git_invocations(context, workspace, cwd):
        if not call.redacted_paths and _omits_work_tree_changes(git):
            for tracked_repository, paths in tracked.items():
                if paths and is_below(tracked_repository.top, repository.top):
                    differing_paths = find_modified_files(
                        workspace.roots, tracked_repository, paths
                    )
                    modified_paths += _filter_by_pathspecs(
                        git, directory, differing_paths, repository.top
                    )
        elif _may_skip_files_silently(context, git):
            start = directory if git.subcommand in ("grep", "archive") else repository.top
            skipped_paths += _filter_by_pathspecs(
                git, directory, tracked.get(repository, ()), start
            )
        for groups in set(_FILE_HEADER.findall(context.result.stdout if context.result else "")):
            candidate_paths = (f"{start}/{max(groups)}" for start in (repository.top, directory))
            skipped_paths += list(filter(workspace.is_hidden_in_history, candidate_paths))[:1]
    paths_by_template = {
        "git left out the contents of {}, hidden as secret.": sorted(skipped_paths),
        "git leaves out the changes to {}, hidden as secret.": [
            path for path in modified_paths if path not in skipped_paths
        ],
    }
    return [
        template.format(format_names(os.path.relpath(path, cwd) for path in paths))
        for template, paths in paths_by_template.items()
        if paths
    ]


def check_git_failure(rule: str, call: SandboxedCall) -> Iterator[Violation]:
    """Report a git command that failed for the cause that `rule` names."""
    context = call.context
    if (
        not any(execution.status for execution in context.command.executions)
        and not call.run.exit.code
    ):
        return
    for git, directory, repository in _iter_git_invocations(context, call.workspace, call.cwd):
        status = context.get_status(git)
        if (
            status
            and status != BROKEN_PIPE
            and not (status == 1 and not get_error_lines(context, git))
        ):
            # A zero exit code of the call hides the failure.
            level = Level.NOTE if call.run.exit.code else Level.WARNING
            for cause, message in _iter_failure_causes(
                context, call.workspace, git, directory, repository
            ):
                if cause == rule:
                    yield call.build_violation(message, level=level)


def check_git_filter_failed(call: SandboxedCall) -> Iterator[Violation]:
    if match := _FILTER_ERROR.search(call.run.stderr.output.text):
        yield call.build_violation(
            f"git's filter `{match[1] or match[2]}` does not work in this sandbox, so unmodified "
            "files that use it may be listed as modified."
        )


def check_git_history_closed(call: SandboxedCall) -> Iterator[Violation]:
    repository = "/objects/" in call.run.stderr.output.text and find_repository(call.cwd)
    if repository and (reason := get_closed_history_reason(call.workspace, repository)):
        yield call.build_violation(reason)


def _iter_failure_causes(
    context: LintContext,
    workspace: Workspace,
    git: Invocation,
    directory: str,
    repository: Repository,
) -> Iterator[tuple[str, str]]:
    """Yield the rule name and message that explain why `git` failed, if the cause is known."""
    advice_template = "Ask the user to add --root {} to the server's arguments."
    alternates = (
        path for path in repository.iter_alternates() if not workspace.contains_path(path)
    )
    errors = "\n".join(get_error_lines(context, git))
    if _HIDDEN_FILE_ERROR.search(errors):
        message = (
            "git failed on a hidden file, which -a, --text and --binary would print. Omit these "
            "options (for format-patch, pass --no-binary), or list the paths that you need after "
            "`--`."
        )
        yield "git-hidden-file", message
    elif (match := _HASH_ERROR.search(errors)) and workspace.is_hidden(
        f"{repository.top}/{match[1]}"
    ):
        exclusion = shlex.quote(f":/!{match[1]}")
        message = f"git cannot compare {match[1]}, hidden as secret. Add `-- {exclusion}`."
        yield "git-hidden-file", message
    elif missing_root := workspace.find_missing_git_root(directory):
        cause = "this root is a subdirectory of a repository, and git needs the whole repository."
        yield "git-root-missing", f"{cause} {advice_template.format(missing_root)}"
    elif alternate := next(alternates, None):
        cause = "this clone uses an alternate object store outside the roots."
        alternate = alternate.removesuffix("/objects").removesuffix("/.git")
        yield "git-root-missing", f"{cause} {advice_template.format(alternate)}"
    elif repository.is_partial_clone() and _MISSING_OBJECT_ERROR.search(errors):
        message = (
            "this is a partial clone: git needs objects that were never downloaded, and cannot "
            "fetch them here, so its output is incomplete. To fetch them, the user can run the "
            "same command once."
        )
        yield "git-partial-clone", message


def _iter_git_invocations(
    context: LintContext, workspace: Workspace, cwd: str
) -> Iterator[tuple[Invocation, str, Repository]]:
    """Yield each git invocation inside the roots, with its working directory and repository."""
    for script, git in (
        (command, git)
        for command in context.command.get_nested_commands()
        for git in command.get_invocations("git")
    ):
        base = script.resolve_path(git, ".") or "."
        directory = workspace.resolve_path(os.path.normpath(os.path.join(cwd, base)))
        if workspace.contains_path(directory) and (repository := find_repository(directory)):
            yield git, directory, repository


def _omits_work_tree_changes(git: Invocation) -> bool:
    """Return True if `git` would have to read a changed file, and so skips a denied one."""
    if git.subcommand == "status":
        return sum(option.name == "verbose" for option in git.options) > 1
    between_commits = any(".." in (arg.value or "").replace("../", "") for arg in git.operands)
    return git.subcommand in _WORK_TREE_DIFF_SUBCOMMANDS and not (
        between_commits or any(arg.value in _CONTENT_FREE_OPTIONS for arg in git.args)
    )


def _may_skip_files_silently(context: LintContext, git: Invocation) -> bool:
    """Return True if `git` could skip a file without any indication in the output."""
    downstream = context.command.get_downstream(git)
    is_filtered = (
        downstream is not None and reads_discovered_files(downstream) and prints_contents(git)
    )
    return git.subcommand in ("grep", "archive") or git.has_option("G") or is_filtered


def _filter_by_pathspecs(
    git: Invocation, directory: str, paths: Iterable[str], start: str
) -> list[str]:
    """Return the `paths` that match the path operands of `git`.

    If it has no path operand, return all `paths` under `start`.
    """
    pathspecs = [
        os.path.normpath(os.path.join(directory, arg.value))
        for arg in git.operands
        if arg.value and arg not in git.text_args
    ]
    pathspecs = [
        pathspec for pathspec in pathspecs if "*" in pathspec or os.path.lexists(pathspec)
    ] or [start]
    return [
        path
        for path in paths
        if any(is_below(path, pathspec) or fnmatch(path, pathspec) for pathspec in pathspecs)
    ]
