"""The in-place edits of a command: `sed -i`, `perl -i` and inline Python scripts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_shell.command.bash.tree import Node
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.lint.analysis.side_effects import get_write_redirects, is_side_effect_free
lazy from mcp_shell.command.languages.python_edits import Replacement, find_python_edits

MAX_FILES = 20
_PERL_SUBSTITUTION = re.compile(
    r"\s*s([/|#!,:])((?:\\.|(?!\1).)*+)\1((?:\\.|(?!\1).)*+)\1[gimsx]*\s*(?:;\s*|$)", re.DOTALL
)
_TEMPLATE_REFERENCE = re.compile(r"\\g<\w+>|\\[xo0-9]\w*|\\\w|[$@]\{?[\w&+]+\}?|&")
_CASE_CONVERSION = re.compile(r"\\[ULul]")
_REWRITING_COMMAND = re.compile(
    r"fmt|format|\bfix|--write|\b(?:prettier|black|isort|biome|generate|pre-commit|patch)\b"
    r"|^git .*\b(?:checkout|restore|stash|reset|apply|switch|merge|rebase|pull|commit)\b"
)
"""Commands that may rewrite a file that they do not name. A commit may run a formatter."""


class InPlaceEdit(NamedTuple):
    invocation: Invocation
    names: Sequence[str]
    """The files, as the command names them."""
    replacements: Sequence[Replacement]
    """Empty if the edit does anything other than replace or insert text."""


def iter_in_place_edits(command: Command) -> Iterator[InPlaceEdit]:
    """Yield the edits whose files are known."""
    for invocation in command.get_invocations("sed", "perl", "python"):
        if invocation.family == "python":
            source = "".join(text.value or "" for text in invocation.text_args)
            for edit in find_python_edits(source) if "write" in source else ():
                yield InPlaceEdit(invocation, [edit.path], edit.replacements)
        elif parsed := (_parse_sed if invocation.family == "sed" else _parse_perl)(invocation):
            files, replacements = parsed
            names = [arg.value for file in files for arg in command.expand_argument(file)]
            if 0 < len(names) <= MAX_FILES and all(names):
                yield InPlaceEdit(invocation, [name for name in names if name], replacements)


def get_inserted_fragments(replacement: Replacement) -> list[str]:
    """Return the literal parts of single lines that a match of `replacement` puts in the file."""
    text = replacement.template
    if replacement.is_regex:
        text = "" if _CASE_CONVERSION.search(text) else _TEMPLATE_REFERENCE.sub("\n", text)
        text = text.replace("\\", "\n")
    return [fragment for line in text.splitlines() if (fragment := line.strip())]


def find_other_writers(command: Command, edit: InPlaceEdit) -> list[Node]:
    """Return the other commands and redirects that may change the files of `edit`."""
    base_names = {posixpath.basename(name) for name in edit.names}

    def may_name_file(node: Node) -> bool:
        return "$" in node.text or any(name in node.text for name in base_names)

    writers: list[Node] = [
        redirect for redirect in get_write_redirects(command.script) if may_name_file(redirect)
    ]
    for other in command.static_invocations:
        if other.node is edit.invocation.node or is_side_effect_free(other):
            continue
        text = " ".join(arg.format_with_placeholder("") for arg in (other.argv0, *other.args))
        source = "".join(arg.format_with_placeholder("") for arg in other.text_args)
        is_editor = other.family in ("cp", "mv", "rm", "tee", "sed", "perl", "rsync", "tar", "ln")
        if (
            (is_editor and may_name_file(other.node))
            or (
                other.family in ("cp", "mv", "rsync", "tar")
                and other.node.start > edit.invocation.node.start
            )
            or any(name in source for name in base_names)
            or (other.family == "node" and "write" in text)
            or _REWRITING_COMMAND.search(text)
        ):
            writers.append(other.node)
    return writers


def _parse_sed(sed: Invocation) -> tuple[Sequence[Arg], list[Replacement]] | None:
    if not sed.has_option("in-place") or sed.program_file:
        return None
    texts, files = list(sed.text_args), list(sed.files)
    # BSD sed takes the backup suffix as a separate argument: `sed -i '' SCRIPT FILE`.
    if files and [text.value for text in texts] == [""]:
        texts = [files.pop(0)]
    files = [file for file in files if file.value != ""]
    commands, error = parse_sed("\n".join(text.value or "?" for text in texts))
    if error or sed.has_option("quiet") or any(item.name not in "saic{}" for item in commands):
        return files, []
    return files, [
        Replacement(
            item.regex or "".join(address.text for address in item.addresses),
            item.replacement if item.replacement is not None else item.argument,
            is_regex=True,
        )
        for item in commands
        if item.name in "saic"
    ]


def _parse_perl(perl: Invocation) -> tuple[Sequence[Arg], list[Replacement]] | None:
    flags = [arg.value or "" for arg in perl.args]
    index = next((i for i, flag in enumerate(flags) if re.fullmatch(r"-[0-9plw]*[eE]", flag)), None)
    if index is None or not any(re.match(r"-[0-9plw]*i", flag) for flag in flags[:index]):
        return None
    script = "".join(flags[index + 1 : index + 2])
    matches = list(_PERL_SUBSTITUTION.finditer(script[:2000]))
    is_complete = "".join(match[0] for match in matches) == script
    replacements = [Replacement(match[2], match[3], is_regex=True) for match in matches]
    return perl.args[index + 2 :], replacements if is_complete else []
