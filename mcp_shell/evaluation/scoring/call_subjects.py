"""Index of what each call is about, used to detect if the next call fixed a warning."""

import posixpath
import re
from array import array
from typing import NamedTuple

from mcp_shell.core.model import CallRecord
from mcp_shell.evaluation.scoring.dependencies import find_missing_dependency, installs_dependency
lazy from mcp_shell.command.bash.parse import ParseError
lazy from mcp_shell.command.command import Command
lazy from mcp_shell.command.program import Trait

_MAX_COMMAND_CHARS = 1000
# These prepare or label the other commands of a call.
SETUP_PROGRAMS = frozenset({"cd", "echo", "printf", "export", "source", ".", "set", "true"})
# The arguments of these select a part of the output, and do not identify the call's subject.
_OUTPUT_FILTERS = frozenset({"head", "tail", "grep", "rg", "cut", "sort", "uniq", "wc", "tee"})


class _CallSubject(NamedTuple):
    path_hashes: set[int]
    words: set[str]
    """The words of the operands other than paths, such as a pattern, a subcommand or a script."""


class CallSubjectIndex:
    """Per call, the hashes of the paths that it read, and its command.

    To save memory, the command of a call with recorded reads is kept only if it, or the call before
    it, has a finding. Commands are parsed lazily, because few of them are ever queried.
    """

    def __init__(self) -> None:
        self._path_hashes = array("q")
        self._command_bytes = bytearray()
        self._end_offsets = array("Q", [0, 0])
        self._sessions_after_finding: set[int] = set()
        self._missing_dependencies: dict[int, str] = {}

    def add_call(self, call: CallRecord, session_hash: int) -> None:
        self._path_hashes.extend(map(hash, call.reads))
        if call.findings or not call.reads or session_hash in self._sessions_after_finding:
            text = f"{call.cwd or ''}\0{call.command[:_MAX_COMMAND_CHARS]}"
            self._command_bytes += text.encode(errors="replace")
            self._sessions_after_finding.discard(session_hash)
        if call.findings:
            self._sessions_after_finding.add(session_hash)
            if name := find_missing_dependency(call):
                self._missing_dependencies[len(self._end_offsets) // 2 - 1] = name
        self._end_offsets.fromlist([len(self._path_hashes), len(self._command_bytes)])

    def installs_missing_dependency(self, row: int, next_row: int) -> bool:
        """Return True if the call at `next_row` installs what the call at `row` could not find."""
        name = self._missing_dependencies.get(row)
        return name is not None and installs_dependency(self._get_command(next_row)[1], name)

    def has_same_subject(self, row: int, other_row: int) -> bool:
        """Return True if the calls at `row` and `other_row` are attempts at the same thing.

        They must share a file, unless neither has one, and half of their other operands.
        """
        reads, other_reads = self._get_recorded_reads(row), self._get_recorded_reads(other_row)
        if reads and other_reads and reads.isdisjoint(other_reads):
            return False  # This is the common case in traces, and needs no parsing.
        subject, other = self._get_subject(row), self._get_subject(other_row)
        has_common_file = not subject.path_hashes.isdisjoint(other.path_hashes)
        if not has_common_file and subject.path_hashes != other.path_hashes:
            return False
        if not (subject.words and other.words):
            return has_common_file or subject.words == other.words
        common_count = len(subject.words & other.words)
        min_count, max_count = sorted((len(subject.words), len(other.words)))
        if has_common_file:
            return 2 * common_count >= min_count
        # A long script contains the few words of a short command by chance.
        return 2 * common_count > min_count and 4 * common_count >= max_count

    def _get_command(self, row: int) -> tuple[str, str]:
        """Return the working directory and the command of `row`, or empty strings if not kept."""
        _, start, _, end = self._end_offsets[2 * row : 2 * row + 4]
        cwd, _, source = self._command_bytes[start:end].decode().partition("\0")
        return cwd, source

    def _get_recorded_reads(self, row: int) -> set[int]:
        start, _, end, _ = self._end_offsets[2 * row : 2 * row + 4]
        return set(self._path_hashes[start:end])

    def _get_subject(self, row: int) -> _CallSubject:
        cwd, source = self._get_command(row)
        path_hashes, words = _parse_subject(source, cwd)
        return _CallSubject(self._get_recorded_reads(row) or path_hashes, words)


def _parse_subject(source: str, cwd: str) -> _CallSubject:
    """Return the input paths and the other operand words of the command `source`."""
    try:
        command = Command.from_source(source)
    except ParseError:  # A long command was truncated.
        return _CallSubject(set(), _split_words(source))
    subject = _CallSubject(set(), set())
    invocations = [item for item in command.invocations if item.name not in SETUP_PROGRAMS]
    for invocation in invocations or [item for item in command.invocations if item.name != "cd"]:
        inputs = command.get_inputs(invocation)
        names = [argument.value for argument in inputs if argument.value]
        if (
            not names
            and Trait.CONTINUES_ON_ERROR in invocation.traits
            and not invocation.reads_stdin
        ):
            names = ["."]
        # A recorded directory read ends in a slash, and an argument does not show whether it is a
        # directory, so hash both forms.
        subject.path_hashes.update(
            hash(posixpath.normpath(posixpath.join(cwd, directory, name)) + suffix)
            for directory in command.directories.get_base_directories(invocation) or ("",)
            for name in names
            for suffix in ("", "/")
        )
        if not (invocation.reads_stdin and invocation.name in _OUTPUT_FILTERS):
            operands = (
                argument.value or "" for argument in invocation.args if argument not in inputs
            )
            subject.words.update(*(_split_words(text) for text in operands if text[:1] != "-"))
    if "<<" in source:  # A here-document holds the script.
        subject.words.update(_split_words(source.partition("\n")[2]))
    return subject


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
