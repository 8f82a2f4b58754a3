"""Allows writes to the temp directory, and rewrites commands that would write elsewhere."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Assignment, Script, Substitution, Word
from mcp_shell.command.command import Command
from mcp_shell.command.directories import Directories
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.writes import CURRENT_DIRECTORY, get_written_paths
from mcp_shell.core.paths import is_below
from mcp_shell.policy.refusal import CommandEdit, is_stream_path
from mcp_shell.workspace.roots import Workspace

_SHARED_TMP = re.compile(r"(?:/private)?(?:/var)?/tmp(?![\w.-])")
_TMP_PATH = re.compile(r"(?<![\w.}-])/tmp/[\w./-]*")
_SIMPLE_RELATIVE_PATH = re.compile(r"(?:\./)?(\w[\w.+-]*)(/[\w./+-]*)?")
# These programs act on an existing file, so the same name in the temp directory is not equivalent.
_EXISTING_FILE_PROGRAMS = (
    "chmod",
    "find",
    "mv",
    "patch",
    "rm",
    "rmdir",
    "sed",
    "truncate",
    "unlink",
)


def is_shared_tmp(path: str) -> bool:
    return _SHARED_TMP.match(path) is not None


def is_private_tmp(path: str, workspace: Workspace | None) -> bool:
    """Return True if the normalized `path` is in the namespace tier's private /tmp.

    An entry of /tmp that contains a root is excluded: it stands for the host's directory.
    """
    if not is_below(path, "/tmp"):
        return False
    entry = "/".join(path.split("/")[:3])
    return not any(
        is_below(entry, root) or (entry != "/tmp" and is_below(root, entry))
        for root in (workspace.roots if workspace else ())
    )


def has_copy_in_temp_directory(command: Command, path: str) -> bool:
    """Return True if an earlier call wrote the /tmp file `path` to the temp directory instead."""
    relative_path = _SHARED_TMP.sub("", path, count=1).strip("/")
    return bool(relative_path) and os.path.lexists(f"{command.temp_directory}/{relative_path}")


def is_allowed_write(command: Command, target: Arg, directories: Directories) -> bool:
    """Return True if writing to `target` changes nothing outside the temp directory."""
    if target.value is None and target.word:
        first_part, *other_parts = target.word.parts
        if (
            isinstance(first_part, Substitution)
            and first_part.opener in ("<(", ">(")
            and not other_parts
        ):
            return True
    if target.value is None and not command.paths.resolve_path_prefix(target)[0]:
        # In the temp directory, the kernel checks a name that is not yet known.
        target = CURRENT_DIRECTORY
    return is_stream_path(target.value) or command.paths.is_writable(target, directories)


def get_write_advice(command: Command, target: Arg) -> str | None:
    """Return advice on where to write `target`, or None if no directory is writable."""
    if command.temp_directory is None:
        return None
    if command.is_overlay_path:
        return 'Only the roots and "$TMPDIR" are writable in an overlay.'
    if any(expansion.value is None for expansion in command.expand_argument(target)):
        return 'Only "$TMPDIR" is writable, so start the path with it.'
    return 'Only "$TMPDIR" is writable: create files there.'


def find_disallowed_writes(command: Command, invocation: Invocation) -> list[Arg]:
    """Return the paths outside the temp directory that `invocation` would write."""
    directories = command.directories.get_base_directories(invocation)
    # Most programs treat `-` as standard output.
    treats_dash_as_stdout = invocation.reads_contents or invocation.family == "tar"
    return [
        target
        for target in get_written_paths(invocation)
        if not (target.value == "-" and treats_dash_as_stdout)
        and not is_allowed_write(command, target, directories)
        and not (target.value is None and _has_operands_from_temp_directory(command, invocation))
    ]


def may_write_temp_directory(command: Command, invocation: Invocation) -> bool:
    """Return True if the interpreter `invocation` runs in or refers to the temp directory.

    The kernel then checks the paths that it writes.
    """
    args = (*invocation.args, *invocation.text_args)
    argument_text = " ".join(f"{arg.value} {arg.word and arg.word.text}" for arg in args)
    return command.temp_directory is not None and (
        "$TMPDIR" in argument_text
        or command.temp_directory in argument_text
        or any(map(command.paths.is_temp_path, _TMP_PATH.findall(argument_text)))
        or command.paths.is_writable(
            CURRENT_DIRECTORY, command.directories.get_directories(invocation)
        )
    )


def works_in_temp_directory(command: Command, invocation: Invocation) -> bool:
    """Return True if the cwd or last operand of `invocation` is in the temp directory.

    This is for formatters and build tools, whose writes cannot be derived from their arguments.
    """
    paths = [CURRENT_DIRECTORY, *invocation.operands[-1:]]
    return any(
        command.paths.is_writable(path, command.directories.get_base_directories(invocation))
        for path in paths
    )


def _has_operands_from_temp_directory(command: Command, invocation: Invocation) -> bool:
    """Return True if `invocation` gets its operands from a find in the temp directory.

    Examples are `find "$TMPDIR" -exec rm {} +` and `find "$TMPDIR" | xargs rm`.
    """
    wrapper = invocation.wrapper if invocation.is_wrapped else None
    producer = command.get_upstream(wrapper) if wrapper and wrapper.family == "xargs" else wrapper
    if not (producer and producer.find_command):
        return False
    start_paths = producer.files or [CURRENT_DIRECTORY]
    return all(
        command.paths.is_writable(start_path, command.directories.get_directories(producer))
        for start_path in start_paths
    )


def build_temp_directory_edit(
    command: Command, targets: Sequence[Arg], workspace: Workspace | None, cwd: str | None
) -> CommandEdit | None:
    """Return an edit that moves the refused `targets` of `command` to the temp directory.

    Return None if that could change the meaning of the command.
    """
    script, source = command.script, command.source

    def should_relocate(path: str) -> bool:
        is_in_workspace = workspace is not None and workspace.contains_path(path)
        return is_shared_tmp(path) and not is_in_workspace and not command.paths.is_temp_path(path)

    edits = list(_iter_shared_tmp_edits(script, should_relocate))
    for name in _find_created_names(command, targets, cwd, should_relocate):
        edits += _build_relocation_edits(command, name)
    if not edits:
        return None
    for edit in sorted(set(edits), reverse=True):
        source = source[: edit.start] + edit.text + source[edit.end :]
    # Any remaining /tmp path is inside code or data, which cannot be rewritten reliably.
    return (
        None
        if any(map(should_relocate, _TMP_PATH.findall(source)))
        else CommandEdit(0, len(script.source), source)
    )


def _iter_shared_tmp_edits(
    script: Script, should_relocate: Callable[[str], bool]
) -> Iterator[CommandEdit]:
    for word in _collect_words(script):
        match = re.match(rf"""(-[\w-]+=|-\w)?(['"]?)({_SHARED_TMP.pattern})[\w./-]*""", word.text)
        if match and should_relocate(word.text[match.start(3) : match.end()]):
            text = '"$TMPDIR' if match[2] == '"' else f'"$TMPDIR"{match[2]}'
            yield CommandEdit(word.start + match.start(2), word.start + match.end(3), text)


def _find_created_names(
    command: Command,
    targets: Iterable[Arg],
    cwd: str | None,
    should_relocate: Callable[[str], bool],
) -> set[str]:
    """Return the names among `targets` that `command` creates in its cwd for its own use."""
    created_names, required_names = set(), set()
    for value, word in targets:
        match = _SIMPLE_RELATIVE_PATH.fullmatch(value or "")
        if not (match and word and word.script is command.script):
            continue
        writer_families = {
            invocation.family
            for invocation in command.static_invocations
            if word in invocation.node.words
        }
        directory = command.get_directory(word)
        if directory is None or should_relocate(directory):
            continue
        if cwd and os.path.lexists(posixpath.join(cwd, directory, match[1])):
            continue
        if writer_families.intersection(_EXISTING_FILE_PROGRAMS) or (
            match[2] and "mkdir" not in writer_families
        ):
            required_names.add(match[1])
        else:
            created_names.add(match[1])
    return created_names if required_names <= created_names else set()


def _build_relocation_edits(command: Command, name: str) -> list[CommandEdit]:
    """Return the edits that move `name` to the temp directory.

    The list is empty unless every occurrence of `name` is a complete path, which can be rewritten.
    """
    edits = []
    for word in _collect_words(command.script):
        match = _SIMPLE_RELATIVE_PATH.fullmatch(word.text.strip("'\""))
        if match and match[1] == name:
            edits.append(CommandEdit(*word.span, f'"$TMPDIR"/{name}{match[2] or ""}'))
    occurrences = re.findall(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", command.source)
    if len(occurrences) != len(edits):
        return []
    for invocation in command.static_invocations:
        script = invocation.program_file
        if script and script.word and any(edit.start == script.word.start for edit in edits):
            if invocation.family == "node":  # node resolves packages from the script's directory.
                return []
            if invocation.family == "python":
                edits.append(
                    CommandEdit(invocation.node.start, invocation.node.start, "PYTHONPATH=. ")
                )
    return edits


def _collect_words(script: Script) -> set[Word]:
    return {
        *script.find_nodes(Word),
        *(assignment.value for assignment in script.find_nodes(Assignment) if assignment.value),
    }
