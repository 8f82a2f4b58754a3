"""The indexes of a repository's view, with which git reports the state of files it cannot read.

`private-index` marks every hidden file skip-worktree. `status-index` marks only the unmodified
ones, so that git finds the others changed. `diff-index` links to it if git can open those files, as
redacted copies.

If it cannot, `placeholder-index` gives each of them a placeholder object, and `index-tree` names a
tree with the contents of the real index. `git diff` against that tree lists them without opening
them. These objects are stored in the view's `diff-objects`.
"""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from mcp_shell.workspace.repository import Repository, query_git
from mcp_shell.workspace.roots import Workspace
lazy from mcp_shell.secrets.redaction import HIDDEN_NOTICE


def write_indexes(
    workspace: Workspace,
    repository: Repository,
    view: str,
    hidden: Sequence[str],
    modified: Sequence[str],
    *,
    is_diffable: bool,
) -> None:
    """Write the indexes of `view`, given the tracked `hidden` paths and the `modified` ones."""
    writer = _IndexWriter(workspace, repository, view)
    writer.write_index("private-index", hidden)
    if modified:
        writer.write_index("status-index", set(hidden) - set(modified))
    else:
        writer.link_index("status-index", "private-index")
    writer.link_index("diff-index", "status-index" if is_diffable else "private-index")
    has_tree = not is_diffable and writer.write_index_tree()
    writer.write_index("placeholder-index", hidden if has_tree else (), modified)


class _IndexWriter:
    """Edits a draft of each index, and then renames it, because a command may be reading it."""

    def __init__(self, workspace: Workspace, repository: Repository, view: str) -> None:
        self._workspace, self._repository, self._view = workspace, repository, view
        self._real_index, self._draft = f"{repository.git_directory}/index", f"{view}/draft-index"

    def write_index(
        self, name: str, skipped_paths: Collection[str], replaced_paths: Collection[str] = ()
    ) -> None:
        """Write a copy of git's index that marks `skipped_paths`, or remove `name` if none."""
        if skipped_names := self._list_merged_names(skipped_paths):
            with suppress(OSError):
                status = os.stat(shutil.copy2(self._real_index, self._draft))
                self._insert_placeholders(replaced_paths)
                self._update_draft(["--skip-worktree", "--stdin"], skipped_names)
                # Git uses the index's mtime to detect racily clean files, so preserve it.
                os.utime(self._draft, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.chmod(self._draft, 0o600)
                os.replace(self._draft, f"{self._view}/{name}")
                return
        Path(self._view, name).unlink(missing_ok=True)

    def link_index(self, name: str, target: str) -> None:
        os.symlink(target, f"{self._view}/draft-link")
        os.replace(f"{self._view}/draft-link", f"{self._view}/{name}")

    def write_index_tree(self) -> bool:
        """Write `index-tree`, and return True unless the index has a conflict or is missing."""
        with suppress(OSError):
            shutil.copyfile(self._real_index, self._draft)
            if tree := self._run_git("write-tree", "--missing-ok", writes_objects=True):
                Path(self._draft).write_bytes(tree)
                os.replace(self._draft, f"{self._view}/index-tree")
                return True
        return False

    def _insert_placeholders(self, paths: Collection[str]) -> None:
        if not paths:
            return
        blob = self._run_git(
            "hash-object", "-w", "--stdin", stdin=HIDDEN_NOTICE, writes_objects=True
        ).strip()
        entries = [
            b"%o %s\t%s" % (_get_git_mode(path), blob, self._get_name(path)) for path in paths
        ]
        self._update_draft(["--index-info"], entries)

    def _list_merged_names(self, paths: Collection[str]) -> list[bytes]:
        """Return the names in the index of those `paths` that have no conflict."""
        names = set(map(self._get_name, paths))
        tracked = self._workspace.tracked.list_paths(self._repository) if names else b""
        stage_counts = Counter(filter(names.__contains__, tracked.split(b"\0")))
        return [name for name, count in stage_counts.items() if count == 1]

    def _get_name(self, path: str) -> bytes:
        return os.fsencode(path[len(self._repository.top) + 1 :])

    def _update_draft(self, options: Sequence[str], records: Sequence[bytes]) -> None:
        stdin = b"\0".join([*records, b""])
        self._run_git("update-index", "--no-split-index", "-z", *options, stdin=stdin)

    def _run_git(self, *args: str, stdin: bytes = b"", writes_objects: bool = False) -> bytes:
        variables = {"GIT_INDEX_FILE": self._draft, "GIT_CONFIG_NOSYSTEM": "1"}
        if writes_objects:
            variables["GIT_OBJECT_DIRECTORY"] = f"{self._view}/diff-objects"
        # With the real work tree, git would run the repository's filters, unconfined.
        options = (
            *("-C", f"{self._view}/empty", "--work-tree=."),
            *(f"--git-dir={self._repository.git_directory}", "-c", "core.splitIndex=false"),
        )
        roots = self._workspace.roots
        return query_git(roots, *options, *args, stdin=stdin, variables=variables) or b""


def _get_git_mode(path: str) -> int:
    return 0o100755 if os.stat(path).st_mode & 0o100 else 0o100644
