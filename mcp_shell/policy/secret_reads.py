"""Detects whether an externally run command read a hidden file, so that its output is dropped."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.command.program import Trait
from mcp_shell.core.paths import is_below
from mcp_shell.policy.history import iter_named_files
from mcp_shell.policy.model import Policy
from mcp_shell.secrets.file_classifier import SecretFileClassifier
from mcp_shell.workspace.repository import find_work_tree

_PATH_TOKEN = re.compile(r"[\w.~/@+*?#$-]+")
_QUOTED_NAME = re.compile(r"""(?=["']([^"'\n]{1,300})["'])""")
# The file name headers that diff and head print, and the file name prefix of a search match.
_FILE_HEADER = re.compile(r"^(?:\+\+\+ b/|--- a/|==> )(\S+)", re.MULTILINE)
_SEARCH_MATCH_PREFIX = re.compile(
    r"^(?:HEAD[~^\d]*:|[0-9a-f]{7,40}:)?([^\s:]{1,300}?)(?::|-\d+-)", re.MULTILINE
)
_SEARCH_PROGRAM = re.compile(r"grep\b|\b(?:rg|ag|ack)\b")
_METADATA_ONLY_PROGRAMS = (
    "ls",
    "stat",
    "test",
    "[",
    "find",
    "du",
    "cd",
    "rm",
    "touch",
    "chmod",
    "mkdir",
)
_MAX_FILE_HEADERS = 2_000


def reads_hidden_file(command: str, cwd: str | None, output: str, policy: Policy) -> bool:
    """Return True if `command`, or a search or diff header in `output`, names a hidden file.

    Only names are checked, so the files need not exist on this machine.
    """
    cwd = cwd if cwd and os.path.isabs(cwd) else "/project"
    header_paths = _FILE_HEADER.findall(output)
    if _SEARCH_PROGRAM.search(command):
        header_paths += _SEARCH_MATCH_PREFIX.findall(output)
    for name in [
        *_iter_referenced_paths(command),
        *islice(dict.fromkeys(header_paths), _MAX_FILE_HEADERS),
    ]:
        name = re.sub(r"\A\$\{?HOME\}?", "~", name).replace("\0", "")
        # A glob such as `.env*` or `*.pem` is treated as the simplest name that it matches.
        name = re.sub(r"\*+\Z", "", name).replace("*", "x") if name[-2:] != "/*" else name
        path = os.path.normpath(os.path.join(cwd, os.path.expanduser(name)))
        root = cwd if is_below(path, cwd) else "/"
        classifier = _get_classifier(root, policy.hidden, policy.visible, policy.user_hidden)
        if classifier.is_secret(path, is_directory=name.endswith("/") or os.path.isdir(path)):
            return True
    return False


def _iter_referenced_paths(source: str) -> Iterator[str]:
    try:
        command = Command.from_source(source)
    except ParseError:
        yield from _PATH_TOKEN.findall(source)
        return
    command = Command(command.script, command.invocations, home=os.path.expanduser("~"))
    for nested_command in command.get_nested_commands():
        for invocation in nested_command.expanded_invocations:
            names = [
                arg.format_with_placeholder("x") for arg in nested_command.get_inputs(invocation)
            ]
            if invocation.family == "find" and len(nested_command.invocations) > 1:
                names = [
                    arg.format_with_placeholder("x")
                    for option_name in ("name", "iname")
                    for arg in invocation.get_option_values(option_name)
                ]
            elif invocation.name in _METADATA_ONLY_PROGRAMS:
                continue
            elif invocation.family == "git":
                names += (name.removeprefix(":/") for name, _ in iter_named_files(invocation))
            elif Trait.CONTINUES_ON_ERROR not in invocation.traits and invocation.name not in (
                "echo",
                "printf",
            ):
                # It may be an unknown program, or code that opens a file.
                for arg in invocation.args:
                    names += (
                        []
                        if arg in invocation.text_args
                        else [arg.format_with_placeholder("x").rpartition("=")[2]]
                    )
                is_code = invocation.family not in ("sed", "jq", "tr")
                code = (
                    " ".join(arg.format_with_placeholder("x") for arg in invocation.args)
                    if is_code
                    else ""
                )
                names += _QUOTED_NAME.findall(
                    f"{code} {_get_heredoc_source(invocation.node.text, source)}"
                )
            for directory in nested_command.directories.get_base_directories(invocation) or ("",):
                yield from (os.path.join(directory, name) for name in names if name)


def _get_heredoc_source(text: str, source: str) -> str:
    return source if "<<" in text and text.startswith(("python", "node")) else ""


@lru_cache(maxsize=64)
def _get_classifier(
    root: str, hidden: tuple[str, ...], visible: tuple[str, ...], user_hidden: tuple[str, ...]
) -> SecretFileClassifier:
    return SecretFileClassifier([root], hidden, visible, user_hidden, find_work_tree)
