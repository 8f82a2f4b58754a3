"""Measure how many real agent commands the `readonly` policy allows, correctly and incorrectly.

    python -m benchmarks.allowed DIRECTORY [--show]

DIRECTORY contains agent-sessions.jsonl and agent-commands.jsonl. Their commands are parsed but
never run, because many are destructive. The exit status is 1 if a check fails.

Whether a command modifies the workspace is determined from its text by regular expressions that
share no code with the policy. Scripts that the command runs are assumed to modify nothing.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.policy.check import find_refusals_in_source
from mcp_shell.policy.load import load_policy
from mcp_shell.workspace.roots import Workspace

MIN_ALLOWED_FRACTION = 0.95

_HEREDOC = re.compile(r"(?ms)(<<-? *['\"]?(\w+)['\"]?[^\n]*)\n.*?^\s*\2$")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#.*""")
_NOT_OUTSIDE_WORKSPACE = r"(?!/dev/|/tmp\b|\$\{?TMPDIR|[&(=])"
_COMMAND_START = r"(?:^|[;&|({\n]|\b(?:then|do|xargs|exec|sudo)\b[^;&|\n]*?)\s*"
_SHELL_WRITE = re.compile(
    rf">>?\|? *{_NOT_OUTSIDE_WORKSPACE}[^\s>]"
    rf"|{_COMMAND_START}(?:rm|rmdir|mkdir|touch|mv|cp|ln|chmod|tee|patch(?![^;&|\n]*--dry-run))\b"
    rf"[^;&|\n]*? {_NOT_OUTSIDE_WORKSPACE}[^\s;&|]+ *(?:$|[;&|<>\n]|2>)"
    r"|\bsed\b[^;&|\n]* -\w*i|-delete\b"
    r"|\bgit (?:add|checkout|commit|reset|restore|rm|mv|stash(?! list| show)|apply(?! --check))"
    r"|\b(?:pip3?|conda|apt-get|npm) (?:un)?install|setup\.py (?:install|develop|build)"
    r"|\bsqlfluff fix|-m (?:py_compile|venv)"
)
_PYTHON_WRITE = re.compile(r"""open\([^)]*, *\\?['"][wa]|\.write_text\(""")


def modifies_workspace(command: str) -> bool:
    """Return True if the text of `command` matches a pattern that modifies the workspace."""
    shell_text = strip_literals(command)
    return bool(
        _SHELL_WRITE.search(shell_text)
        or ("python" in shell_text and _PYTHON_WRITE.search(command))
    )


def strip_literals(command: str) -> str:
    """Return `command` without its here-documents, comments and quoted text."""
    return _QUOTED_OR_COMMENT.sub(_replace_quoted_text, _HEREDOC.sub(r"\1", command))


def _replace_quoted_text(match: re.Match[str]) -> str:
    """Return a replacement without shell syntax for a quoted string or comment.

    A quoted path is unquoted, any other string becomes `TEXT`, and a comment is removed.
    """
    text = match[0]
    return "" if text[0] == "#" else text[1:-1] if re.fullmatch(r".[\w$/.{}-]+.", text) else "TEXT"


def iter_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    yield from map(json.loads, path.read_bytes().splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--show", action="store_true", help="print each wrongly refused or allowed command"
    )
    arguments = parser.parse_args()
    try:
        sessions = list(iter_jsonl(arguments.directory / "agent-sessions.jsonl"))
        corpus = list(iter_jsonl(arguments.directory / "agent-commands.jsonl"))
    except OSError as error:
        parser.error(str(error))
    policy = load_policy()

    def get_refusal_message(command: str, workspace: Workspace | None = None) -> str | None:
        """Return the first refusal or parse error for `command`, or None if it is allowed."""
        try:
            refusals = find_refusals_in_source(policy, command, workspace=workspace)
        except ParseError as error:
            return error.message
        return refusals[0].message if refusals else None

    commands = [call["command"] for session in sessions for call in session["calls"]]
    read_only_commands = [command for command in commands if not modifies_workspace(command)]
    # The sessions ran in /testbed. An empty root replaces it, so that paths are checked too.
    with TemporaryDirectory() as root:
        workspace = policy.create_workspace([root])
        relocated_commands = (
            command.replace("/testbed", workspace.roots[0]) for command in read_only_commands
        )
        refused = [
            (command, reason)
            for command in relocated_commands
            if (reason := get_refusal_message(command, workspace))
        ]
    writes = [row["command"] for row in corpus if row["looks"] == "writes"]
    allowed_writes = [command for command in writes if not get_refusal_message(command)]
    false_allows = [
        (command, "allowed") for command in allowed_writes if modifies_workspace(command)
    ]
    reads = [row["command"] for row in corpus if row["looks"] == "reads"]

    for command, reason in refused + false_allows if arguments.show else ():
        print(f"{reason[:60]!a}  {command[:200]!a}")
    allowed_count = len(read_only_commands) - len(refused)
    print(
        f"{allowed_count:,} of {len(read_only_commands):,} read-only calls are allowed "
        f"({allowed_count / len(read_only_commands):.1%}), in sessions of {len(commands):,} calls\n"
        f"{len(allowed_writes):,} of {len(writes):,} `writes` are allowed; "
        f"{len(false_allows):,} of them modify the workspace\n"
        f"{sum(not get_refusal_message(command) for command in reads):,} of {len(reads):,} `reads` "
        "are allowed"
    )
    return (
        0
        if allowed_count >= MIN_ALLOWED_FRACTION * len(read_only_commands) and not false_allows
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
