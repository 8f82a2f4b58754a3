import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.sql import COLUMN_PATTERN, find_table_with_row, iter_sql_queries
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_TIMESTAMP = r"(?:'\d{4}-\d\d-\d\d[ T]\d\d[^']*'|datetime\([^()]*\)|current_timestamp)"
_COMPARISON = re.compile(
    rf"{COLUMN_PATTERN}\s*(?P<test>(?:[<>]=?|==?)\s*{_TIMESTAMP}"
    rf"|between\s+{_TIMESTAMP}\s+and\s+{_TIMESTAMP})",
    re.IGNORECASE,
)


@rule(
    invalid_examples=[
        """sqlite3 app.db "select * from events where time < '2027-01-07 16:00'\"""",
        """sqlite3 app.db "select * from events where time > datetime('2027-01-07 15:00')\"""",
    ],
    valid_examples=[
        """sqlite3 app.db "select * from events where time < '2027-01-07T16:00'\"""",
        """sqlite3 app.db "select * from events where time < '2027-01-08 16:00'\"""",
        """sqlite3 app.db "select * from events where datetime(time) < '2027-01-07 16:00'\"""",
    ],
    setup="""sqlite3 app.db "create table events(time);
        insert into events values ('2027-01-07T14:30:00Z')\"""",
)
def sql_timestamp_separator(context: LintContext) -> Iterator[Violation]:
    """A timestamp is compared as text with one that has another separator before the time.

    SQLite has no timestamp type, and `T` sorts after a space. So `2027-01-07T14:30` is later than
    `2027-01-07 16:00`. The rule reports only if that changes the result for a row.
    """
    for query in iter_sql_queries(context):
        for match in islice(_COMPARISON.finditer(query.text), 5):
            column, test = match["column"], match["test"]
            normalized_test = re.sub(r"(?<=\d)T(?=\d)", " ", test)
            condition = (
                f"typeof(t.{column}) = 'text' and "
                f"(t.{column} {test}) is not (replace(t.{column}, 'T', ' ') {normalized_test})"
            )
            if find_table_with_row(context, query, condition):
                yield Violation(
                    get_location_node(query.invocation, query.arg),
                    f"{column} is compared as text, but one side has a T before the time and the "
                    "other a space, which selects the wrong rows. Apply datetime() to both sides.",
                )
