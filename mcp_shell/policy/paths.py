"""Refuses paths outside the roots, and secret files that a command names as input.

The sandbox makes their contents unreadable regardless. However, it cannot hide names and sizes, and
its "Permission denied" gives no reason.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Conditional, For, Node, Redirect, Script, Word
from mcp_shell.command.command import Command
from mcp_shell.command.directories import Directories
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.command.roles.utilities import get_tested_files
from mcp_shell.command.writes import get_written_paths
from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.policy.model import Policy
from mcp_shell.policy.refusal import Code, PolicyRefusal, format_argument, format_inline_code
from mcp_shell.policy.writes import has_copy_in_temp_directory, is_shared_tmp
from mcp_shell.sandbox.temp_files import get_tmp_directory
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.roots import Workspace

# The sandbox exposes these for name resolution by programs, not for the agent to read.
_NAME_SERVICE_FILES = ("/etc/passwd", "/etc/group", "/etc/hosts")
_DEREFERENCE_OPTIONS = ("L", "H", "dereference", "dereference-args", "dereference-command-line")


class _PathAccess(NamedTuple):
    path: Arg
    reads_contents: bool = False
    follows_symlink: bool = True
    """Whether a symlink in the last path component is followed."""


class PathChecker:
    def __init__(
        self, policy: Policy, workspace: Workspace, cwd: str, command: Command, tier: Tier
    ) -> None:
        self.policy, self.tier = policy, tier
        self.workspace, self.cwd, self.command = workspace, cwd, command

    def iter_refusals(self, invocations: Sequence[Invocation]) -> Iterator[PolicyRefusal]:
        command = self.command
        for invocation in invocations:
            if (
                invocation.name == "cd"
                and not invocation.args
                and command.home
                and "HOME" not in command.variables.definitions_by_name
                and not self.workspace.contains_path(command.home)
            ):
                yield self._build_outside_roots_refusal(
                    "`cd` with no operand changes to the home directory, which", invocation.node
                )
            directories = command.directories.get_directories(invocation)
            for target in invocation.get_option_values("chdir"):
                yield from self._check_access(_PathAccess(target), directories)
                directories = command.directories.resolve_chdir(directories, target)
            for access in _iter_program_accesses(invocation):
                yield from self._check_access(access, directories)
        for node, access in _iter_shell_accesses(command.script):
            for path in command.expand_argument(access.path):
                yield from self._check_access(
                    access._replace(path=path), command.directories.get_directories(node)
                )

    def _check_access(
        self, access: _PathAccess, directories: Directories
    ) -> Iterator[PolicyRefusal]:
        """Yield a refusal if `access` is disallowed from all of the possible `directories`."""
        path, is_complete = self.command.paths.resolve_path_prefix(access.path)
        if not path or (directories is None and not os.path.isabs(path)):
            return
        candidate_paths = [
            os.path.join(self.cwd, directory, path) for directory in directories or ("",)
        ]
        if is_complete and self._is_host_tmp_file(path):
            message = (
                f"{format_argument(access.path)} is in the host's /tmp, which is outside the "
                "roots; this shell has its own /tmp. Ask the user to add it with --root."
            )
            yield PolicyRefusal(Code.OUTSIDE_ROOTS, message, access.path.word)
            return
        is_accessible = any(
            self._is_accessible(candidate, access.follows_symlink or not is_complete)
            for candidate in candidate_paths
        )
        if is_accessible and not (
            access.reads_contents
            and is_complete
            and all(map(self._is_existing_hidden_file, candidate_paths))
        ):
            return
        if self.command.paths.is_in_temp_directory(access.path, directories):
            return
        working_directories = (os.path.join(self.cwd, directory) for directory in directories or ())
        if not (
            os.path.isabs(path)
            or any(
                self._is_accessible(working_directory, True)
                for working_directory in working_directories
            )
        ):
            return  # The directory change is already refused, which is sufficient.
        word = access.path.word
        name = (
            format_argument(access.path) if access.path.value or word else format_inline_code(path)
        )
        if is_accessible:
            message = (
                f"{name} is hidden because it may contain secrets. Read an example file, or the "
                "code that loads it, instead."
            )
            yield PolicyRefusal(Code.HIDDEN_FILE, message, word)
        elif symlink := find_escaping_symlink(self.workspace, candidate_paths[0]):
            yield self._build_symlink_refusal(name, symlink, candidate_paths[0], word)
        elif is_shared_tmp(path) and self.command.temp_directory:
            message = (
                f'{self._build_outside_roots_refusal(name, word).message} Use "$TMPDIR" for '
                "temporary files."
            )
            relocatable_targets = (
                [access.path] if has_copy_in_temp_directory(self.command, path) else []
            )
            yield PolicyRefusal(Code.OUTSIDE_ROOTS, message, word, targets=relocatable_targets)
        else:
            yield self._build_outside_roots_refusal(name, word)

    def _is_host_tmp_file(self, path: str) -> bool:
        """Return True if `path` exists only in the host's /tmp, and the command cannot create it.

        "No such file" from the private /tmp would mislead.
        """
        command = self.command
        if not command.is_private_path(path) or is_below(path, command.temp_directory or "/"):
            return False
        tmp_directory = get_tmp_directory(command.temp_directory or "")
        entry_name = "".join(path.split("/")[2:3])
        return (
            command.source.count(entry_name) == 1
            and not any(
                Trait.RUNS_PROJECT in invocation.traits or get_written_paths(invocation)
                for invocation in command.invocations
            )
            and os.path.lexists(path)
            and not os.path.lexists(tmp_directory + path.removeprefix("/tmp"))
            and not is_in_dependency(self.policy, self.workspace, path)
            and not self.workspace.is_system_path(path)
        )

    def _is_existing_hidden_file(self, path: str) -> bool:
        """Return True if `path` is hidden, exists, and has no redacted copy.

        A missing secret file is not refused, because the resulting error is more informative.
        """
        return (
            self.workspace.is_hidden(path)
            and os.path.exists(path)
            and not (self.tier is Tier.NAMESPACES and self.workspace.is_redactable(path))
        )

    def _is_accessible(self, path: str, follows_symlink: bool) -> bool:
        workspace = self.workspace
        if workspace.contains_path(path) or self.command.paths.is_temp_path(path):
            return True
        if workspace.is_system_path(path):
            return not os.path.realpath(path).endswith(_NAME_SERVICE_FILES)
        if (
            not follows_symlink
            and os.path.islink(path)
            and workspace.contains_path(os.path.dirname(path))
        ):
            return True
        return is_in_dependency(self.policy, workspace, path)

    def _build_symlink_refusal(
        self, name: str, symlink: str, path: str, node: Node | None
    ) -> PolicyRefusal:
        symlink_name = format_inline_code(os.path.relpath(symlink, self.cwd))
        subject = (
            f"{name} is"
            if symlink == path.rstrip("/")
            else f"{name} resolves through {symlink_name},"
        )
        message = (
            f"{subject} a symlink to {format_inline_code(os.path.realpath(symlink))}, which is "
            "outside the roots. "
            "Ask the user to add it with --root."
        )
        return PolicyRefusal(Code.OUTSIDE_ROOTS, message, node)

    def _build_outside_roots_refusal(self, subject: str, node: Node | None) -> PolicyRefusal:
        roots = format_excerpt(", ".join(self.workspace.roots), 300)
        message = f"{subject} is outside the roots. Use a path under {roots}."
        return PolicyRefusal(Code.OUTSIDE_ROOTS, message, node)


def _iter_program_accesses(invocation: Invocation) -> Iterator[_PathAccess]:
    files = invocation.files
    if invocation.unknown_options and invocation.text_args:
        files = ()  # The option may take a value, so a pattern may be misparsed as a file.
    elif invocation.text_args and _may_be_options(invocation.text_args[0]):
        files = [f for f in files[:1] if os.path.lexists(f.value or "")] + list(files[1:])
    follows_symlink = invocation.reads_contents or _follows_symlinks(invocation)
    for file in files:
        yield _PathAccess(file, invocation.reads_contents, follows_symlink)
    if invocation.program_file:
        yield _PathAccess(invocation.program_file, reads_contents=True)
    path_options = invocation.grammar.path_options
    for option in invocation.options:
        path = option.second_value or option.value
        if path and option.name in path_options and option.name != "chdir":
            yield _PathAccess(path, reads_contents=path_options[option.name])
    if invocation.name in ("echo", "printf"):
        yield from (
            _PathAccess(arg)
            for arg in invocation.operands
            if arg.word and _is_directory_glob(arg.word)
        )


def _may_be_options(pattern: Arg) -> bool:
    """Return True if `pattern` may expand to options.

    In `grep $flags /api/ file`, the first file operand is actually the pattern.
    """
    text = pattern.word.text if pattern.word and pattern.value is None else ""
    return text.startswith("$") or "@" in text


def _follows_symlinks(invocation: Invocation) -> bool:
    if invocation.name in ("cd", "pushd", "tree") or invocation.has_option(*_DEREFERENCE_OPTIONS):
        return True
    return invocation.name == "ls" and not invocation.has_option("l", "directory", "classify")


def _is_directory_glob(word: Word) -> bool:
    return word.is_glob and "/" in (word.value or "")


def _iter_shell_accesses(script: Script) -> Iterator[tuple[Node, _PathAccess]]:
    for redirect in script.find_nodes(Redirect):
        if redirect.operator == "<" and (word := redirect.target):
            yield (
                redirect.parent or redirect,
                _PathAccess(Arg(word.value, word), reads_contents=True),
            )
    for loop in script.find_nodes(For):
        yield from (
            (loop, _PathAccess(Arg(word.value, word)))
            for word in loop.words
            if _is_directory_glob(word)
        )
    for test in script.find_nodes(Conditional):
        files = get_tested_files([Arg(word.value, word) for word in test.words])
        yield from ((test, _PathAccess(file, follows_symlink=False)) for file in files)


def is_in_dependency(policy: Policy, workspace: Workspace, path: str) -> bool:
    """Return True if `path` is inside one of the project's package dependencies."""
    directories = workspace.toolchains.list_package_directories(
        policy.programs, include_project=policy.runs_scripts
    )
    real_path = workspace.resolve_path(path)
    return any(is_below(real_path, directory) for directory in directories)


def find_escaping_symlink(workspace: Workspace, path: str) -> str | None:
    """Return the symlink in a root through which `path` leaves the roots, or None."""
    while (directory := os.path.dirname(path)) != path:
        if (
            os.path.islink(path)
            and workspace.contains_path(directory)
            and not workspace.contains_path(path)
        ):
            return path
        path = directory
    return None
