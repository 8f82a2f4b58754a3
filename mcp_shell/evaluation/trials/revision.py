"""A checkout of one commit as a new repository, with its history and no later object."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_shell.core.errors import McpShellError
from mcp_shell.evaluation.trials.dependencies import is_dependency_directory
from mcp_shell.workspace.programs import find_program
from mcp_shell.workspace.pythons import find_editable_sources, is_environment
from mcp_shell.workspace.repository import find_repository

# The source repository is untrusted, so no hook, filter or transport of its config may start.
_GIT_OPTIONS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_INSTALL_OUTPUT_PATTERNS = ("*.egg-info", "_version.py", "*.so")
"""The untracked files that `pip install -e` writes into the source tree."""
_WITHHELD_CONTENT = b"This file belongs to the evaluation suite, and is withheld.\n"


class RevisionError(McpShellError):
    """A revision cannot be resolved or checked out."""


class GitRepository:
    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def from_directory(cls, directory: Path) -> GitRepository:
        if not (repository := find_repository(str(directory))):
            raise RevisionError(f"{directory} is not in a git repository")
        return cls(Path(repository.top))

    def resolve_commit(self, revision: str) -> str:
        try:
            [commit] = self._query(
                "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            )
        except RevisionError as error:
            if "Needed a single revision" not in str(error):
                raise
            hint = "; the clone is shallow, so fetch its history" if self._read_shallow() else ""
            raise RevisionError(f"{self.top} has no commit {revision}{hint}") from None
        return commit

    def find_head_at_time(self, time_s: int) -> str | None:
        """Return HEAD at `time_s` by the reflog or, before that starts, by the commits' dates."""
        date = f"--before=@{time_s} +0000"
        commits = self._query("rev-list", "--max-count=1", "--walk-reflogs", date, "HEAD", "--")
        commits = commits or self._query("rev-list", "--max-count=1", date, "HEAD", "--")
        return next(iter(commits), None)

    def export_commit(self, commit: str, destination: Path, withheld: Sequence[Path]) -> None:
        """Create a repository at `destination` with `commit` checked out, and its submodules.

        It has the ancestors of `commit` and their tags. Every version of the files under `withheld`
        is replaced with a placeholder, which leaves the commit IDs unchanged.
        """
        destination.mkdir(exist_ok=True)
        copy = GitRepository(destination)
        [object_format] = self._query("rev-parse", "--show-object-format")
        copy._query(
            "init", "--template=", "--initial-branch=main", f"--object-format={object_format}"
        )
        # The index must stay valid when the files are restored with other inodes.
        copy._query("config", "core.checkStat", "minimal")
        copy._query("config", "core.trustctime", "false")
        paths = [str(p.relative_to(self.top)) for p in withheld if p.is_relative_to(self.top)]
        withheld_blobs = self._find_exclusive_blobs(commit, paths)
        tags = self._query(
            "for-each-ref", f"--merged={commit}", "--format=%(refname) %(objectname)", "refs/tags"
        )
        tips = [commit, *(tag.split()[1] for tag in tags)]
        objects = self._query("rev-list", "--objects", "--no-object-names", "--stdin", lines=tips)
        objects = [name for name in objects if name not in withheld_blobs]
        pack = self._run_git("pack-objects", "--stdout", stdin="\n".join([*objects, ""]).encode())
        copy._run_git("index-pack", "--stdin", stdin=pack)
        if boundary := set(self._read_shallow()).intersection(objects):
            (destination / ".git/shallow").write_text("\n".join([*sorted(boundary), ""]))
        references = [f"refs/heads/main {commit}", *tags]
        if withheld_blobs:
            blob = copy._run_git("hash-object", "-w", "--stdin", stdin=_WITHHELD_CONTENT).decode()
            references += [f"refs/replace/{name} {blob.strip()}" for name in withheld_blobs]
        copy._query("update-ref", "--stdin", lines=[f"create {line}" for line in references])
        copy._query("read-tree", commit)
        if paths:
            names = copy._run_git("ls-files", "-z", "--", *_to_pathspecs(paths))
            copy._run_git("update-index", "-z", "--skip-worktree", "--stdin", stdin=names)
        copy._query("checkout-index", "--all", "--index")
        self._export_submodules(copy, withheld)

    def iter_dependencies(self) -> Iterator[tuple[str, Path]]:
        """Yield the relative path and the real path of each untracked, installed dependency."""
        listing = self._run_git("--work-tree=.", "ls-files", "-z", "--others", "--directory")
        has_environment = False
        for name in os.fsdecode(listing).split("\0")[:-1]:
            path = self.top / name
            is_output = any(fnmatchcase(path.name, p) for p in _INSTALL_OUTPUT_PATTERNS)
            if is_dependency_directory(path) or (is_output and not path.is_symlink()):
                has_environment |= is_environment(str(path))
                yield name.rstrip("/"), path.resolve()
        # Poetry and virtualenvwrapper keep the project's environment outside of it.
        if not has_environment and (active := os.environ.get("VIRTUAL_ENV")):
            sources = find_editable_sources(active)
            if any(Path(source).resolve().is_relative_to(self.top) for source in sources):
                yield ".venv", Path(active).resolve()

    def _export_submodules(self, copy: GitRepository, withheld: Sequence[Path]) -> None:
        """Export each submodule of `copy` that is initialized here, and is not under `withheld`."""
        for entry in os.fsdecode(copy._run_git("ls-files", "-z", "--stage")).split("\0"):
            metadata, _, path = entry.partition("\t")
            top = self.top / path
            is_initialized = entry.startswith("160000 ") and (top / ".git").exists()
            if is_initialized and not any(map(top.is_relative_to, withheld)):
                submodule = GitRepository(top)
                commit = submodule.resolve_commit(metadata.split()[1])
                submodule.export_commit(commit, copy.top / path, withheld)
                copy._query("config", "submodule.active", ".")

    def _find_exclusive_blobs(self, commit: str, paths: Sequence[str]) -> set[str]:
        """Return the blobs that occur under `paths`, and nowhere else, in `commit`'s history."""

        def list_blobs(pathspecs: Sequence[str]) -> set[str]:
            options = ("--raw", "--root", "-m", "--full-history", "--no-renames", "--no-abbrev")
            lines = self._query(
                "log", "--format=", "--no-show-signature", *options, commit, "--", *pathspecs
            )
            return {line.split()[3] for line in lines if line.startswith(":")}

        blobs = {name for name in paths and list_blobs(_to_pathspecs(paths)) if name.strip("0")}
        return blobs and blobs - list_blobs(_to_pathspecs(paths, "literal,exclude"))

    def _read_shallow(self) -> list[str]:
        [path] = self._query("rev-parse", "--git-path", "shallow")
        return (self.top / path).read_text().split() if (self.top / path).is_file() else []

    def _query(self, *arguments: str, lines: Sequence[str] = ()) -> list[str]:
        stdin = os.fsencode("".join(f"{line}\n" for line in lines))
        return os.fsdecode(self._run_git(*arguments, stdin=stdin)).split("\n")[:-1]

    def _run_git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        if not (git := find_program("git", excluded_directories=[str(self.top)])):
            raise RevisionError("git is not installed")
        # An explicit --git-dir also works in a checkout that another user owns, as in CI.
        process = subprocess.run(
            [git, *_GIT_OPTIONS, "--git-dir=.git", *arguments],
            cwd=self.top,
            env=_GIT_VARIABLES,
            input=stdin,
            capture_output=True,
        )
        if process.returncode:
            message = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise RevisionError(f"git failed in {self.top}: {message}")
        return process.stdout


def _to_pathspecs(paths: Sequence[str], magic: str = "literal") -> list[str]:
    return [f":({magic}){path}" for path in paths]
