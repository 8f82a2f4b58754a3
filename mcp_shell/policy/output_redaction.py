"""Redaction of an unconfined command's output if it may expose a hidden file.

File names in the command are insufficient for `cat config/*`, a symlink, or a search that does not
print file names. If the working directory exists locally, the file system is checked too.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.bash.tree import Redirect
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord, Output
from mcp_shell.core.stages import CallRequest, LoggedCall
from mcp_shell.policy.model import Policy
from mcp_shell.policy.secret_reads import reads_hidden_file
from mcp_shell.workspace.repository import find_work_tree
from mcp_shell.workspace.roots import StrPath, Workspace
lazy from mcp_shell.secrets.value_index import ValueIndex
lazy from mcp_shell.workspace.hidden_files import HiddenFileIndex
lazy from mcp_shell.workspace.secret_values import SecretValues

MAX_PATHS = 5_000
"""The limit on a glob's matches or a tree's directories. Above it, a hidden file is assumed."""
_SKIPPED_DIRECTORIES = (".git", "node_modules", "site-packages", "__pycache__")
_LINE_PRESERVING_FILTERS = ("head", "tail", "sort", "uniq", "wc", "grep", "rg")
_REDACTION_NOTICE = "[redacted: the command reads a hidden file]"


class OutputRedactor:
    """A redactor that caches file system state, for use with one hook event or set of logs."""

    def __init__(self, policy: Policy, private_paths: Sequence[StrPath] = ()) -> None:
        self._policy = policy
        self._get_workspace = cache(lambda cwd: policy.create_workspace([cwd], private_paths))
        self._contains_hidden_file = cache(_contains_hidden_file)
        self._load_secret_values = cache(self._read_secret_values)

    def redact_call(self, call: CallRecord, untruncated: LoggedCall | None = None) -> CallRecord:
        """Return `call`, without its output and evidence if they may expose a hidden file.

        `untruncated` is the same call with its full output, so that no file name is missed.
        """
        request = untruncated.request if untruncated else CallRequest(call.command, call.cwd)
        streams = untruncated.result if untruncated else call
        if not self._may_expose_hidden_file(
            request, f"{streams.stdout.text}\n{streams.stderr.text}"
        ):
            return call
        # A finding or the evidence may quote the file.
        findings = tuple(
            f._replace(message=_REDACTION_NOTICE, suggestion=None) for f in call.findings
        )
        notice = Output(_REDACTION_NOTICE)
        return replace(call, stdout=notice, stderr=Output(), findings=findings, evidence=None)

    def _may_expose_hidden_file(self, request: CallRequest, output: str) -> bool:
        if reads_hidden_file(request.command, request.cwd, output, self._policy):
            return True
        if request.cwd and output.strip() and os.path.isdir(request.cwd):
            with suppress(ParseError, InputError):
                if self._shows_secret_value(output, request.cwd):
                    return True
                return self._accesses_hidden_file(Command.from_source(request.command), request.cwd)
        return False

    def _shows_secret_value(self, output: str, cwd: str) -> bool:
        """Return True if `output` has a value of a hidden file at or above `cwd`.

        A program opens such a file by itself, as when a test loads `.env`.
        """
        cwd = os.path.realpath(cwd)
        top = find_work_tree(cwd) or cwd
        directories = (
            str(path) for path in (Path(cwd), *Path(cwd).parents) if path.is_relative_to(top)
        )
        indexes = filter(None, map(self._load_secret_values, directories))
        return any(index.find_spans(output) for index in indexes)

    def _read_secret_values(self, directory: str) -> ValueIndex | None:
        """Return the values of the hidden files directly in `directory`, or None if it has none."""
        workspace = self._get_workspace(directory)
        try:
            _, names = workspace.classify_directory(directory, os.listdir(directory))
        except OSError:
            return None
        paths = (os.path.join(directory, name) for name in names)
        if not (
            files := [path for path in paths if os.path.isfile(path) and workspace.is_hidden(path)]
        ):
            return None
        values = SecretValues(workspace)
        values.load_hidden_files(HiddenFileIndex(secret_files=files))
        return values.index

    def _accesses_hidden_file(self, command: Command, cwd: str) -> bool:
        workspace = self._get_workspace(cwd)
        input_globs = {
            input_glob
            for nested in command.get_nested_commands()
            for input_glob in _iter_input_globs(nested)
        }
        for pattern, is_recursive in input_globs:
            if "\0" in pattern:
                continue
            pattern = os.path.join(glob.escape(cwd), os.path.expanduser(pattern))
            paths = list(islice(glob.iglob(pattern), MAX_PATHS))
            if len(paths) == MAX_PATHS or any(map(workspace.is_hidden, paths)):
                return True
            if is_recursive and any(self._contains_hidden_file(workspace, path) for path in paths):
                return True
        return False


def _iter_input_globs(command: Command) -> Iterator[tuple[str, bool]]:
    """Yield a glob for each input of `command`, and whether to check it recursively.

    The flag is True if files under the path may be printed without their names.
    """
    for redirect in command.script.find_nodes(Redirect):
        if redirect.operator == "<" and redirect.target:
            yield from (
                (arg.format_with_placeholder("*"), False)
                for arg in command.expand_argument(redirect.target)
            )
    for invocation in command.expanded_invocations:
        is_search = invocation.family in ("grep", "rg") or invocation.subcommand == "grep"
        is_recursive = invocation.family in ("tar", "diff") or (is_search and invocation.recursive)
        if not (invocation.reads_contents or is_recursive) or invocation.family == "wc":
            continue
        omits_file_names = is_recursive and not (
            is_search and _prints_file_names(command, invocation)
        )
        inputs = [arg.value for arg in command.get_inputs(invocation)] or ["."] * is_recursive
        for directory in command.directories.get_base_directories(invocation) or [""]:
            for path in inputs:
                # A path that is known only at run time, as with xargs, may be any file here.
                yield os.path.join(directory, path or "."), omits_file_names or path is None


def _prints_file_names(command: Command, search: Invocation) -> bool:
    """Return True if the output of `search` shows whether a hidden file matched."""
    if search.has_option("files-with-matches", "files-without-match", "count", "quiet", "files"):
        return True
    if search.has_option("no-filename", "h", "heading", "pretty", "json", "null"):
        return False
    stage: Invocation | None = search
    while stage := stage and command.get_downstream(stage):
        if stage.family not in _LINE_PRESERVING_FILTERS or stage.has_option(
            "only-matching", "bytes"
        ):
            return False
    return True


def _contains_hidden_file(workspace: Workspace, root: str) -> bool:
    """Return True if `root` contains a hidden file or more than `MAX_PATHS` directories."""
    for directory_count, (directory, directories, files) in enumerate(
        os.walk(os.path.realpath(root)), 1
    ):
        is_secret, possible_exceptions = workspace.classify_directory(
            directory, directories + files
        )
        paths = (os.path.join(directory, name) for name in possible_exceptions)
        if is_secret or directory_count > MAX_PATHS or any(map(workspace.is_hidden, paths)):
            return True
        directories[:] = (name for name in directories if name not in _SKIPPED_DIRECTORIES)
    return False
