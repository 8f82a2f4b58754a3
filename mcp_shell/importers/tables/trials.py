"""Reader for trial tables: one row per trial, with `task_id`, `trial` and `reward` columns."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import IO, Any

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import TRUNCATED_LINE_WARNING
from mcp_shell.core.model import FailureClass, MissingTrials, Trial
from mcp_shell.importers.rewards import (
    MISSING_VALUES,
    ImportOptions,
    RewardClassifier,
    get_cell_text,
    normalize_column_name,
    parse_decimal,
)
from mcp_shell.importers.tables.columns import ColumnResolver
from mcp_shell.importers.tables.ignored_columns import IgnoredColumnTracker
from mcp_shell.importers.tables.rows import TableRow, read_rows
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.secrets.masking import mask_secrets

# Localized labels that spreadsheets and data frames use for a summary row.
_SUMMARY_LABEL_PATTERN = re.compile(
    r"(?i)\W*(?:(?P<total>(?:grand |sub)?total(?:s|e|es| général| general)?|gesamt\w*"
    r"|[合总總][计計])"
    r"|summe|sum|mean|average|avg|overall|all|mittelwert|moyenne|平均值?)\W*(?:\(.*\)\W*)?"
)


def read_table(
    data: IO[bytes],
    path: str,
    warn: Callable[[str], None],
    options: ImportOptions,
    identity: str,
) -> Iterator[Trial | MissingTrials]:
    """Yield the trials of the CSV, JSON or JSON Lines table in `data`.

    A table without a `trial` column is treated as a separate run whose ID is `identity`.
    """
    return _TrialTableReader(warn, options, identity).read_trials(data, path)


class _MissingIdError(ValueError):
    """A row has no task ID or no trial ID."""


class _TrialTableReader:
    def __init__(self, warn: Callable[[str], None], options: ImportOptions, run: str) -> None:
        self._warn = warn
        self._default_run = run
        self._columns = ColumnResolver(options.columns)
        self._classifier = RewardClassifier(options, warn)
        self._has_trial_column: bool | None = None
        self._trial_counts: Counter[tuple[str | None, ...]] = Counter()
        self._trial_ids: set[str] = set()
        self._tasks_with_summary_names: set[str] = set()
        self._trial_count, self._reward_sum = 0, 0.0
        self._parse_warnings: dict[str, str] = {}
        self._domains: dict[str, str] = {}
        self._ignored_columns = IgnoredColumnTracker()

    def read_trials(self, data: IO[bytes], path: str) -> Iterator[Trial | MissingTrials]:
        trials = list(self._parse_rows(data, path))
        self._report_splitting_columns(trials, path)
        yield from trials
        yield from self._classifier.missing_trials

    def _parse_rows(self, data: IO[bytes], path: str) -> Iterator[Trial]:
        column_names: dict[str, str] = {}
        first_row = None
        skipped_rows: list[tuple[str, str]] = []
        report_missing_trials = self._classifier.report_missing_trials
        for row in read_rows(data, path, self._columns.is_row, report_missing_trials):
            if self._columns.overrides:
                row = row._replace(cells=self._columns.flatten_record(row.cells))
            first_row = first_row or row
            row_columns = self._columns.resolve_columns(row.cells).column_names
            column_names.update(row_columns)
            cells = {name: row.cells[key] for name, key in row_columns.items()}
            if self._is_summary_row(cells, row.location):
                self._warn(f"{row.location}: skipped a summary row")
                continue
            try:
                trial = self._parse_trial(cells, row)
            except ValueError as error:
                if row.may_be_truncated:
                    report_missing_trials(f"{row.location}: {TRUNCATED_LINE_WARNING}")
                elif isinstance(error, _MissingIdError):
                    skipped_rows.append((str(error), row.location))
                else:
                    raise InputError(str(error), row.location) from None
                continue
            self._trial_ids.add(trial.trial)
            self._trial_count, self._reward_sum = (
                self._trial_count + 1,
                self._reward_sum + trial.credit,
            )
            yield trial
        # If half of the rows lack an ID, the table has another layout, such as merged cells.
        if len(skipped_rows) >= (max(2, self._trial_count) if self._trial_count else 1):
            raise InputError(*skipped_rows[0])
        for message, location in skipped_rows:
            report_missing_trials(f"{location}: skipped a row: {message}")
        if first_row:
            self._validate_and_flush_warnings(column_names, first_row)

    def _report_splitting_columns(self, trials: list[Trial], path: str) -> None:
        """Warn about each ignored column that splits every task's rows.

        Raise InputError if the trial IDs repeat, because rows would be dropped as duplicates.
        """
        for column, values in self._ignored_columns.find_splitting_columns().items():
            name = format_excerpt(column, 40)
            message = (
                f"the ignored column `{name}` splits the rows of every task "
                f"({format_excerpt(', '.join(values), 60)}); if these are not repeats of one "
                f"experiment, separate them with --column agent={name}"
            )
            if len({(_get_task_key(trial), trial.trial) for trial in trials}) < len(trials):
                raise InputError(f"trial ids repeat, and {message}", path)
            self._warn(f"{path}: {message}")

    def _validate_and_flush_warnings(
        self, column_names: Mapping[str, str], first_row: TableRow
    ) -> None:
        if "reward" not in column_names:
            raise InputError(_format_missing_column_error("reward", first_row), first_row.location)
        for canonical_name, column_name in self._columns.overrides.items():
            if normalize_column_name(column_names.get(canonical_name, "")) != normalize_column_name(
                column_name
            ):
                self._warn(
                    f"{first_row.location}: --column specifies `{column_name}`, which this table "
                    "lacks"
                )
        self._classifier.flush_warnings()
        for warning in self._parse_warnings.values():
            self._warn(warning)

    def _is_summary_row(self, cells: Mapping[str, Any], location: str) -> bool:
        """Return True if `cells` is a summary row, such as a total or an average.

        A task may also be named `sum`, but then its trial and reward resemble those of other rows.
        """
        task = get_cell_text(cells.get("task_id"))
        if task in self._tasks_with_summary_names or not (
            label_match := _SUMMARY_LABEL_PATTERN.fullmatch(task)
        ):
            return False
        trial = get_cell_text(cells.get("trial"))
        reward = parse_decimal(get_cell_text(cells.get("reward")).removesuffix("%"))
        is_unknown_trial = "trial" not in cells or trial not in self._trial_ids
        matches_aggregate = reward is not None and any(
            math.isclose(reward * scale, self._reward_sum) for scale in (1, self._trial_count)
        )
        if ("trial" in cells and trial.lower() in MISSING_VALUES) or (
            is_unknown_trial
            and (reward not in (0, 1, None) or (label_match["total"] and matches_aggregate))
        ):
            return True
        self._tasks_with_summary_names.add(task)
        self._warn(f"{location}: `{task}` counts as a task; delete the row if it is a summary row")
        return False

    def _parse_trial(self, cells: Mapping[str, Any], row: TableRow) -> Trial:
        if "task_id" not in cells:
            raise _MissingIdError(_format_missing_column_error("task_id", row))
        if self._has_trial_column is None:
            self._has_trial_column = "trial" in cells
        mapping = self._columns.resolve_columns(row.cells)
        task, trial = (
            _parse_id(cells, "task_id"),
            _parse_id(cells, "trial") if self._has_trial_column else None,
        )
        error = get_cell_text(cells.get("error"))
        error = "" if error.lower() in MISSING_VALUES else error
        rewards = {key: row.cells[key] for key in mapping.reward_columns}
        verdict = self._classifier.classify_rewards(rewards, row.location, error)
        failure_class = (
            _parse_failure_class(cells["failure_class"]) if "failure_class" in cells else None
        )
        is_scored = verdict.is_scored or failure_class is not None
        if not is_scored and row.has_missing_cells:
            raise ValueError("`reward` is missing")
        if verdict.failure_class and not failure_class:
            self._classifier.add_warning(
                "a trial with an error and no reward counts as not passed", row.location
            )
        model, agent, run, category = (
            get_cell_text(cells.get(name)) or None for name in ("model", "agent", "run", "category")
        )
        domain = "/".join(
            filter(None, (get_cell_text(row.cells[key]) for key in mapping.domain_columns))
        )
        domain = self._domains.setdefault(domain.casefold(), domain)
        if trial is None:
            key, run = (domain, task, model, agent, run), run or self._default_run
            trial = str(self._trial_counts[key])
            self._trial_counts[key] += 1
        parsed_trial = Trial(
            task=task,
            trial=trial,
            passed=verdict.passed,
            reward=verdict.reward,
            failure_class=None if verdict.passed else failure_class or verdict.failure_class,
            reasons=(mask_secrets(error)[0],) if error and not verdict.passed else (),
            is_scored=is_scored,
            model=model,
            agent=agent,
            category=category,
            tokens=self._parse_optional_cell(cells, "tokens", _parse_token_count, "1200", row),
            cost_usd=self._parse_optional_cell(cells, "cost_usd", _parse_dollars, "0.25", row),
            started_ns=self._parse_optional_cell(
                cells, "started_at", _parse_timestamp_ns, "2026-03-14T09:30:00Z", row
            ),
            duration_ns=self._parse_optional_cell(
                cells, "duration_s", _parse_duration_ns, "1.5", row
            ),
            run=run,
            domain=domain or None,
            origin=row.location,
        )
        used_columns = (*mapping.column_names.values(), *rewards, *mapping.domain_columns)
        self._ignored_columns.add_row(_get_task_key(parsed_trial), row.cells, used_columns)
        return parsed_trial

    def _parse_optional_cell[Value](
        self,
        cells: Mapping[str, Any],
        column: str,
        parse: Callable[[str], Value | None],
        example: str,
        row: TableRow,
    ) -> Value | None:
        """Parse the optional `column` with `parse`, or return None if it is missing or invalid.

        No rate depends on a trial's usage or timing, so an invalid value only causes a warning.
        """
        if column not in cells or (text := get_cell_text(cells[column])).lower() in MISSING_VALUES:
            return None
        if (value := parse(text)) is None:
            message = (
                f"`{format_excerpt(text, 40)}` is not in the format {example}, so such `{column}` "
                "values are treated as unknown"
            )
            self._parse_warnings.setdefault(column, f"{row.location}: {message}")
        return value


def _get_task_key(trial: Trial) -> tuple[str | None, ...]:
    """Return the fields that `trial` shares with its repeats."""
    return trial.domain, trial.task, trial.model, trial.agent, trial.run


def _format_missing_column_error(column: str, row: TableRow) -> str:
    present_columns = format_excerpt(", ".join(row.cells), 120)
    return (
        f"a trial table needs `{column}`, and this row has only: {present_columns}. Specify it "
        f"with --column {column}=NAME"
    )


def _parse_id(cells: Mapping[str, Any], column: str) -> str:
    cell = cells.get(column)
    if isinstance(cell, list | dict):
        raise ValueError(f"`{column}` must be a number or a string")
    if not (text := get_cell_text(cell)):
        raise _MissingIdError(f"`{column}` is missing")
    # Data frames may write integers as floats, such as 3.0.
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _parse_token_count(text: str) -> int | None:
    # Token counts are integers, so a separator before three digits is a thousands separator.
    has_separators = re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", text)
    return _parse_scaled_integer(re.sub(r"\D", "", text) if has_separators else text, 1)


def _parse_dollars(text: str) -> float | None:
    amount = parse_decimal(text.strip("$ \N{NO-BREAK SPACE}"))
    return amount if amount is not None and amount >= 0 else None


def _parse_duration_ns(text: str) -> int | None:
    return _parse_scaled_integer(text.removesuffix("s"), 10**9)


def _parse_scaled_integer(text: str, scale: int) -> int | None:
    amount = parse_decimal(text)
    return round(amount * scale) if amount is not None and amount >= 0 else None


def _parse_timestamp_ns(text: str) -> int | None:
    """Parse the ISO timestamp `text` as epoch nanoseconds, or return None if it is invalid.

    The year must come first, because a date such as 03/04 depends on the locale.
    """
    try:
        timestamp = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
    return round(timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp() * 1e6) * 1000


def _parse_failure_class(cell: object) -> FailureClass | None:
    """Return the failure class named in `cell`, or None for another harness's class names."""
    return FailureClass.__members__.get(re.sub(r"[ -]", "_", get_cell_text(cell)).upper())
