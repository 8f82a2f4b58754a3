"""Types and helpers shared by the readers of harness results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mcp_shell.core.json_text import SCHEMA_ERRORS
from mcp_shell.core.model import CallRecord, Trial
from mcp_shell.core.stages import LoggedCall
from mcp_shell.importers.logs.log_parser import parse_timestamp_ns
from mcp_shell.importers.rewards import InvalidRewardError, RewardClassifier
from mcp_shell.importers.source import Source


class TrialDirectory(NamedTuple):
    """A directory that contains only one trial's files, which may include the agent's logs."""

    trial: Trial | None
    """The trial, or None if its result is unreadable, in which case the directory is skipped."""
    path: Path


class MalformedRow(NamedTuple):
    """A trial's record that does not match its file's format."""

    location: str
    error: Exception


HarnessRecord = Trial | LoggedCall | TrialDirectory | MalformedRow


class HarnessFormat(NamedTuple):
    title: str
    matches_format: Callable[[dict[str, Any]], bool]
    """Predicate that returns True if a file's first record is in this format."""
    read_records: Callable[[Source, RewardClassifier], Iterator[HarnessRecord]]
    """The reader. It may index records without validation; the caller reports schema errors."""
    has_directories: bool = False


def read_each_row(
    rows: Iterable[Any], read_row: Callable[[Any], Iterable[HarnessRecord]], location: str
) -> Iterator[HarnessRecord]:
    """Yield the records that `read_row` gives for each of `rows`, in the file at `location`.

    A row that does not match the format gives a `MalformedRow`, and does not affect other rows.
    """
    for row_number, row in enumerate(rows, 1):
        try:
            yield from list(read_row(row))
        except InvalidRewardError:
            raise
        except SCHEMA_ERRORS as error:
            yield MalformedRow(f"{location}, row {row_number}", error)


def assign_to_trial[C: (CallRecord, LoggedCall)](call: C, trial: Trial) -> C:
    """Return a copy of `call` that belongs to `trial`, with an ID scoped to that trial.

    A cached model reply repeats its call IDs in other trials, where they identify different calls.
    """
    return replace(
        call,
        id=f"{trial.run}/{trial.task}/{trial.trial}/{call.id}",
        task=trial.task,
        trial=trial.trial,
        run=trial.run,
        model=trial.model or call.model,
    )


def compute_duration_ns(start: object, end: object) -> int | None:
    start_ns, end_ns = parse_timestamp_ns(start), parse_timestamp_ns(end)
    return end_ns - start_ns if start_ns and end_ns and end_ns >= start_ns else None


def sum_known_amounts(amounts: Iterable[Any]) -> Any:
    """Return the sum of the valid positive `amounts`, or None if there are none.

    Harnesses write 0 for token counts and prices that are unknown.
    """
    return sum(amount for amount in amounts if amount and 0 < amount < 1e15) or None


def collect_nonempty_strings(*parts: object) -> tuple[str, ...]:
    """Return the truthy items of `parts` as strings."""
    return tuple(str(part) for part in parts if part)


def to_optional_string(value: object) -> str | None:
    return str(value) if value else None
