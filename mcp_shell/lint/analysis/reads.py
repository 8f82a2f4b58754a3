"""Detection of the files that a call read, for change detection in replay and for graders.

These are the expanded operands and `<` inputs of programs that read contents, all files under a
recursive search, and the literal paths in interpreter code.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.bash.tree import Node, Redirect, SimpleCommand, Substitution
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Arg, Invocation, collect_invocations
from mcp_shell.command.program import Trait
from mcp_shell.command.programs.catalog import get_program
from mcp_shell.core.model import ExecutedCommand
from mcp_shell.lint.workspace_reader import WorkspaceReader

_KNOWN_INPUT_TRAITS = Trait.REPEATABLE | Trait.IGNORES_STDIN | Trait.PURE
MAX_PATHS = 1_000
MAX_DIGEST_BYTES = 512 * 1024
"""The total for all files of one call."""
MAX_DIGEST_ENTRIES = 100

_MIN_FILE_COST_BYTES = 2048
"""The minimum number of bytes charged for a file."""
_STRING_LITERAL = re.compile(r"""(?=["']([^"'\n]{1,300})["'])""")


class FileAccess(NamedTuple):
    """One file access by a command, as inferred from its source and its executions."""

    command: Command
    node: Node
    reader: Invocation | None
    path: str
    is_glob: bool
    recursive: bool = False
    """Whether the path is searched recursively if it is a directory."""
    name_patterns: tuple[str, ...] = ()
    """The name patterns by which find selected files under the path, if any."""
    in_code: bool = False
    """Whether the path is only a string literal in interpreter code."""

    def matches_name(self, name: str) -> bool:
        return _compile_globs(self.name_patterns).match(name) is not None


@lru_cache(maxsize=16)
def _compile_globs(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)", re.IGNORECASE)


class _ReadTarget(NamedTuple):
    arg: Arg
    recursive: bool = False
    name_patterns: tuple[str, ...] = ()
    in_code: bool = False


def digest_files_read(
    command: Command, executions: Sequence[ExecutedCommand], complete: bool, reader: WorkspaceReader
) -> dict[str, str | None]:
    """Return a map from each path that `command` read to its content digest, or to None.

    `executions` must hold all observed executions; a `LintContext` may hold only some loop
    iterations.
    """
    if not command.script.find_nodes(Redirect) and all(
        Trait.IGNORES_STDIN in item.traits for item in command.invocations
    ):
        return {}
    paths = (
        path
        for item in iter_file_accesses(command, executions, complete)
        for path in _iter_accessed_paths(item, reader)
    )
    calculator = _DigestCalculator(reader)
    digests_by_path: dict[str, str | None] = {}
    for path, recursive in islice(dict.fromkeys(paths), MAX_PATHS):
        kind = reader.get_file_type(path)
        if kind == "file":
            digests_by_path[reader.resolve_path(path)] = calculator.digest_files([path])
        elif kind == "folder" and recursive:
            directory = reader.resolve_path(path).rstrip("/") + "/"
            digests_by_path[directory] = calculator.digest_directory(path)
    return digests_by_path


def reads_unknown_files(invocation: Invocation) -> bool:
    """Return True if `invocation` may read files that its arguments do not name."""
    if invocation.reads_contents:
        has_literal_arguments = all(arg.value is not None for arg in invocation.args)
        if invocation.wrapper or not has_literal_arguments:
            return True
    return Trait.OPENS_ANY_FILE in invocation.traits or not invocation.traits & _KNOWN_INPUT_TRAITS


def iter_file_accesses(
    command: Command, executions: Sequence[ExecutedCommand], complete: bool
) -> Iterator[FileAccess]:
    traced_command = Command(
        command.script, command.invocations, executions=executions, is_trace_complete=complete
    )
    for nested_command in traced_command.get_nested_commands():
        for node, reader, directory, target in _iter_command_targets(nested_command):
            if value := target.arg.value:
                path = posixpath.join(directory, value)
                yield FileAccess(
                    nested_command,
                    node,
                    reader,
                    path,
                    isinstance(value, UnexpandedGlob),
                    *target[1:],
                )


def _iter_accessed_paths(access: FileAccess, reader: WorkspaceReader) -> Iterator[tuple[str, bool]]:
    for root in reader.expand_glob(access.path) if access.is_glob else [access.path]:
        yield root, access.recursive
        if access.name_patterns:
            entries = (
                entry for entry in reader.walk_directory(root) if access.matches_name(entry[1].name)
            )
            yield from ((path, False) for path in reader.collect_paths(entries))


def _iter_command_targets(
    command: Command,
) -> Iterator[tuple[Node, Invocation | None, str, _ReadTarget]]:
    for invocation in command.expanded_invocations:
        for directory in command.directories.get_base_directories(invocation) or ():
            for target in _iter_invocation_targets(command, invocation):
                yield invocation.node, invocation, directory, target
    for redirect in command.script.find_nodes(Redirect):
        if redirect.operator == "<" and redirect.target and _is_redirect_read(command, redirect):
            owner = redirect.parent or redirect
            reader = next(
                (
                    invocation
                    for invocation in command.get_invocations()
                    if invocation.node is owner
                ),
                None,
            )
            for directory in command.directories.get_directories(redirect) or ():
                for arg in command.expand_argument(redirect.target):
                    yield owner, reader, directory, _ReadTarget(arg)


def _is_redirect_read(command: Command, redirect: Redirect) -> bool:
    owner = redirect.parent
    if not isinstance(owner, SimpleCommand):
        return command.may_have_run(redirect)
    if not owner.words:  # Bash reads the file in `$(<file)` itself, and traces no execution.
        return (
            substitution := owner.find_ancestor(Substitution)
        ) is not None and command.may_have_run(substitution)
    return Trait.IGNORES_STDIN not in get_program(owner.name or "").traits and command.may_have_run(
        owner
    )


def _iter_invocation_targets(command: Command, invocation: Invocation) -> Iterator[_ReadTarget]:
    if invocation.family == "git":
        yield from _iter_git_targets(invocation)
    if invocation.family in ("python", "awk"):
        code = " ".join(text.format_with_placeholder("") for text in invocation.text_args)
        yield from (
            _ReadTarget(Arg(name, None), in_code=True)
            for name in _STRING_LITERAL.findall(code)[:100]
        )
    operands = invocation.files if invocation.reads_contents else ()
    if invocation.family == "python":
        operands = invocation.operands
    path_options = invocation.grammar.path_options.keys() - {"chdir"}
    options = [
        option.second_value or option.value
        for option in invocation.options
        if option.name in path_options
    ]
    args = [
        expanded_arg
        for arg in (*operands, *options)
        if arg
        for expanded_arg in command.expand_argument(arg)
    ]
    yield from (_ReadTarget(arg, invocation.recursive) for arg in args)
    is_supplied = any(arg.value is None for arg in args) or _reads_placeholder(invocation)
    if invocation.wrapper and is_supplied:
        yield from _iter_supplied_targets(command, invocation)
    if invocation.reads_contents and invocation.recursive and not invocation.files:
        yield _ReadTarget(Arg(".", None), True)


def _reads_placeholder(shell: Invocation) -> bool:
    """Return True if the code of `shell` reads files and is complete only at run time.

    An example is `xargs -I{} sh -c 'cat {}'`.
    """
    if shell.inner_script or not shell.runs_shell_code:
        return False
    try:
        invocations = collect_invocations(
            parse_script(shell.text_args[0].format_with_placeholder("_"))
        )
    except ParseError:
        return False
    return any(invocation.reads_contents and invocation.files for invocation in invocations)


def _iter_git_targets(git: Invocation) -> Iterator[_ReadTarget]:
    names = [arg.value for arg in git.operands if arg.value and arg not in git.text_args]
    if git.subcommand == "grep":
        yield from (_ReadTarget(Arg(name, None), True) for name in names or ["."])
    elif git.subcommand in ("show", "cat-file", "diff") or git.has_option("patch"):
        yield from (_ReadTarget(Arg(name.rpartition(":")[2], None)) for name in names)


def _iter_supplied_targets(command: Command, lister: Invocation) -> Iterator[_ReadTarget]:
    """Infer the untraced paths that xargs or find supplied from the command that listed them."""
    while command.outer:
        command = command.outer
    while lister.wrapper:
        lister = lister.wrapper
    while lister.family != "find" and (upstream := command.get_upstream(lister)):
        lister = upstream
    if lister.family == "xargs":
        return
    start_paths = [
        expanded_arg
        for arg in lister.files or lister.operands
        for expanded_arg in command.expand_argument(arg)
    ]
    start_paths = start_paths or [Arg(".", None)]
    patterns = [
        arg.value
        for name in ("name", "iname")
        for arg in lister.get_option_values(name)
        if arg.value
    ]
    if not (lister.find_command and patterns) or any(
        arg.value in ("!", "-not") for arg in lister.args
    ):
        yield from (_ReadTarget(arg, recursive=True) for arg in start_paths)
    else:
        yield from (_ReadTarget(arg, name_patterns=tuple(patterns)) for arg in start_paths)


class _DigestCalculator:
    """A calculator of content digests, which are None when they exceed the budget.

    A digest depends only on contents, so a copy at another location has the same digest.
    """

    def __init__(self, reader: WorkspaceReader) -> None:
        self._reader = reader
        self._remaining_bytes = MAX_DIGEST_BYTES

    def digest_directory(self, directory: str) -> str | None:
        entries = list(self._reader.walk_directory(directory, MAX_DIGEST_ENTRIES))
        if len(entries) == MAX_DIGEST_ENTRIES:
            return None
        paths = self._reader.collect_paths(
            entry for entry in entries if entry[1].is_file(follow_symlinks=False)
        )
        return self.digest_files(paths, prefix_length=len(posixpath.join(directory, "")))

    def digest_files(self, paths: Sequence[str], prefix_length: int | None = None) -> str | None:
        if self._remaining_bytes <= 0:
            return None
        digest = hashlib.sha256()
        for path in paths:
            contents = self._reader.read_bytes(path, self._remaining_bytes + 1)
            self._remaining_bytes -= max(len(contents or b""), _MIN_FILE_COST_BYTES)
            if self._remaining_bytes <= 0:
                return None
            name = "" if prefix_length is None else path[prefix_length:]
            digest.update(
                b"%s\0%d\0%s" % (os.fsencode(name), len(contents or b""), contents or b"")
            )
        return digest.hexdigest()[:16]
