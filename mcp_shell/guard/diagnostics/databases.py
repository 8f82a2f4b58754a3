"""Suggests how to read a database that its program can open only with write access."""

import os
import shlex
from urllib.parse import quote

from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.guard.execution.write_access import needs_auxiliary_files
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import format_excerpt

_OPEN_ERRORS = ("unable to open database file", "attempt to write a readonly database")


def diagnose_database_error(call: SandboxedCall) -> Violation | None:
    """Return a violation if a database failed to open for lack of write access, else None."""
    context, workspace, cwd, output = call.context, call.workspace, call.cwd, call.output
    for invocation in context.command.get_invocations("sqlite3", "duckdb"):
        name, word = invocation.files[0] if invocation.files else (None, None)
        path = os.path.join(cwd, context.command.resolve_path(invocation, name) or "")
        if context.get_status(invocation) == 0 or not (name and word):
            continue
        if not (os.path.isfile(path) and workspace.is_readable(path)):
            if name.startswith("file:"):
                continue
            return None
        if invocation.family == "duckdb" and (
            "Permission denied" in output or "Read-only" in output
        ):
            message = "duckdb opens a database for writing unless -readonly is given."
            return call.build_violation(
                message, context.replace_node(word, f"-readonly {word.text}")
            )
        if invocation.family == "sqlite3" and needs_auxiliary_files(path):
            return _build_wal_violation(
                call, invocation, name, word, has_wal_file=_has_wal_file(path)
            )
        if "readonly database" in output:
            return call.build_violation(
                f'{format_excerpt(name, 100)} is read-only in this sandbox. Copy it to "$TMPDIR".'
            )
    if any(error_text in output for error_text in _OPEN_ERRORS) and context.command.get_invocations(
        "python", "sqlite3", "pytest", "node"
    ):
        return call.build_violation(
            "SQLite has no write access here, and WAL mode needs it even for reads. Copy the file, "
            'with any NAME-wal, to "$TMPDIR". If there is no NAME-wal, the URI '
            '"file:NAME?immutable=1" reads it without a copy.'
        )
    return None


def _build_wal_violation(
    call: SandboxedCall, invocation: Invocation, name: str, word: Word, *, has_wal_file: bool
) -> Violation:
    context = call.context
    cause = (
        f"{format_excerpt(name, 100)} is in WAL mode, so SQLite must write to its directory to "
        "read it."
    )
    if not has_wal_file:
        uri = shlex.quote(f"file:{quote(os.fsencode(name))}?immutable=1")
        return call.build_violation(
            f"{cause} It has no WAL file, so the main file is complete.",
            context.replace_node(word, uri),
        )
    copy_path = f'"$db"/{shlex.quote(os.path.basename(name))}'
    path = context.command.resolve_path(invocation, name) or name
    files = shlex.join([path, f"{path}-wal"])
    suggestion = (
        f'db=$(mktemp -d) && cp -- {files} "$db" && {context.replace_node(word, copy_path)}'
    )
    return call.build_violation(
        f"{cause} Its WAL file has newer changes, so read a copy of both.", suggestion
    )


def _has_wal_file(path: str) -> bool:
    return os.path.isfile(wal_path := f"{path}-wal") and os.path.getsize(wal_path) > 0
