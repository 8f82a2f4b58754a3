"""Probes for how a repository's history and layout affect the result of a git command."""

import os
import shlex
from typing import TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import WorkspaceReader


class UpstreamDivergence(TypedDict):
    name: str
    commits: int
    """The number of upstream commits that are in the tip but not in the local branch."""


class CommitWalk(TypedDict):
    commits: int
    shows_cut: bool
    """Whether one of the commits is the history boundary of a shallow clone."""


@probe(key="upstream_commits")
def count_upstream_commits(
    reader: WorkspaceReader, directory: str, branch: str, tip: str
) -> UpstreamDivergence | None:
    upstream, revision_range = shlex.quote(branch + "@{upstream}"), shlex.quote(f"{branch}..{tip}")
    count_command = f"git rev-list --count {revision_range}"
    output_lines = run_and_split_lines(
        reader,
        directory,
        f"git rev-parse --abbrev-ref {upstream} && {count_command} && {count_command} ^{upstream}",
    )
    return (
        UpstreamDivergence(
            name=output_lines[0], commits=int(output_lines[1]) - int(output_lines[2])
        )
        if output_lines
        else None
    )


@probe(key="is_shallow")
def is_shallow_clone(reader: WorkspaceReader, directory: str) -> bool:
    work_tree = find_work_tree(reader, directory)
    # Avoids a subprocess in most calls.
    if work_tree is None or reader.get_file_type(f"{work_tree}/.git") == "folder":
        return work_tree is not None and reader.get_file_type(f"{work_tree}/.git/shallow") == "file"
    return run_and_split_lines(reader, directory, "git rev-parse --is-shallow-repository") == [
        "true"
    ]


@probe(key="commits_walked")
def summarize_commit_walk(
    reader: WorkspaceReader, directory: str, arguments: list[str]
) -> CommitWalk | None:
    """Summarize the commits that `git log` visits with `arguments`, or return None if it fails.

    Git reports the boundary commit of a shallow clone as having no parents.
    """
    output_lines = run_and_split_lines(
        reader, directory, shlex.join(["git", "log", "-s", "--format=:%P", *arguments])
    )
    return (
        None
        if output_lines is None
        else CommitWalk(commits=len(output_lines), shows_cut=":" in output_lines)
    )


@probe(key="blames_the_cut")
def blames_boundary_commit(reader: WorkspaceReader, directory: str, arguments: list[str]) -> bool:
    """Return True if `git blame` with `arguments` attributes a line to a boundary commit."""
    output_lines = run_and_split_lines(
        reader, directory, shlex.join(["git", "blame", "-s", *arguments])
    )
    return any(line.startswith("^") for line in output_lines or ())


@probe(key="has_submodules")
def has_submodules(reader: WorkspaceReader, directory: str) -> bool:
    work_tree = find_work_tree(reader, directory)
    return work_tree is not None and reader.get_file_type(f"{work_tree}/.gitmodules") == "file"


@probe(key="submodule_around")
def find_enclosing_submodule(reader: WorkspaceReader, directory: str, path: str) -> str | None:
    """Return the submodule that contains `path`, relative to `directory`, or None."""
    work_tree = find_work_tree(reader, os.path.dirname(os.path.join(directory, path).rstrip("/")))
    real_directory = reader.resolve_path(directory)
    return (
        os.path.relpath(work_tree, real_directory)
        if work_tree and work_tree.startswith(real_directory + "/")
        else None
    )


def find_work_tree(reader: WorkspaceReader, directory: str) -> str | None:
    path = reader.resolve_path(directory)
    while (kind := reader.get_file_type(f"{path}/.git")) == "missing" and path != "/":
        path = os.path.dirname(path)
    return path if kind in ("folder", "file") else None


def run_and_split_lines(reader: WorkspaceReader, directory: str, command: str) -> list[str] | None:
    result = reader.run_command(command, directory)
    return result.stdout.splitlines() if result and not result.exit_code else None
