import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.sql import COLUMN_PATTERN, find_table_with_row, iter_sql_queries
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_COMPARISON = re.compile(
    rf"""{COLUMN_PATTERN}\s*(?:[=!]?=|<>|(?:not\s+)?(?:like|in\s*\((?:\s*["'][^"']*["']\s*,)*?))"""
    r'\s*"(?P<name>\w+)"(?!\.)',
    re.IGNORECASE,
)


@rule(
    invalid_examples=[
        """sqlite3 app.db 'select count(*) from users where role = "admin"'""",
        """sqlite3 app.db 'select name from users u where u.role in ("admin")'""",
    ],
    valid_examples=[
        """sqlite3 app.db "select count(*) from users where role = 'admin'\"""",
        """sqlite3 app.db 'select count(*) from users where role = "name"'""",
    ],
    setup="""sqlite3 app.db "create table users(name, role, admin);
        insert into users values ('kim', 'admin', 1)\"""",
    remedy="Put a string in single quotes.",
)
def sql_double_quoted_string(context: LintContext) -> Iterator[Violation]:
    """A string in double quotes is the name of a column, so SQLite compares with that column.

    SQL strings take single quotes. SQLite accepts double quotes too, unless a column has that name.
    The rule reports only if a row has the string as its value.
    """
    for query in iter_sql_queries(context):
        for match in islice(_COMPARISON.finditer(query.text), 5):
            column, name = match["column"], match["name"]
            condition = f"t.{column} = '{name}' and t.{column} is not t.\"{name}\""
            if table := find_table_with_row(context, query, condition):
                start, end = match.span("name")
                text = f"{query.text[: start - 1]}'{name}'{query.text[end + 1 :]}"
                yield Violation(
                    get_location_node(query.invocation, query.arg),
                    f'"{name}" is a column of {table}, so {column} was compared with that column '
                    f"and not with the string '{name}'.",
                    build_fixed_command(context, replace_value(query.invocation, query.arg, text)),
                )
