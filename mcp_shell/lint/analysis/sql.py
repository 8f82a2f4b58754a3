"""The queries that a command passes to sqlite3, and tests of the data that they read."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.command.bash.stdin import get_inline_stdin
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import get_first_output_line

COLUMN_PATTERN = r'(?<![\w."])(?:\w+\.)?(?P<column>[A-Za-z_]\w*+|"\w+")'
"""A column, which a table or an alias may qualify."""
_TABLE = re.compile(r'\b(?:from|join)\s+(\w+|"\w+")', re.IGNORECASE)
_MAX_TABLES = 4


class SqlQuery(NamedTuple):
    invocation: Invocation
    arg: Arg
    text: str


def iter_sql_queries(context: LintContext) -> Iterator[SqlQuery]:
    """Yield the SQL in the operands and the inline stdin of each sqlite3 invocation."""
    for sqlite in context.command.get_invocations("sqlite3"):
        word = get_inline_stdin(sqlite.node)
        for arg in [*sqlite.operands[1:], *([Arg(word.value, word)] if word else [])]:
            if arg.value and sqlite.operands and not context.get_status(sqlite):
                yield SqlQuery(sqlite, arg, arg.value)


def find_table_with_row(context: LintContext, query: SqlQuery, condition: str) -> str | None:
    """Return a table of `query` in which a row satisfies `condition`, or None.

    `condition` refers to the table as `t`. It is false for a table that lacks one of its columns.
    """
    database = query.invocation.operands[0].value
    directory = context.command.get_directory(query.invocation)
    if not database or directory is None:
        return None
    tables: list[str] = _TABLE.findall(query.text)
    for table in list(dict.fromkeys(tables))[:_MAX_TABLES]:
        statement = f"select 1 from {table} as t where {condition} limit 1"
        command = shlex.join(["sqlite3", "-readonly", "-safe", database, statement])
        if context.run_probe(get_first_output_line, directory, command):
            return table
    return None
