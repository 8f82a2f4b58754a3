"""Mapping of a table's column names to the canonical column names."""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from itertools import dropwhile
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.text import decode_stream
from mcp_shell.importers.rewards import normalize_column_name
from mcp_shell.importers.tables.rows import has_json_prefix, is_preamble

# The normalized aliases of each column, in priority order. `score` is excluded because it often
# measures something other than success.
COLUMN_ALIASES = {
    "task_id": ("taskid", "task", "instanceid", "sampleid", "problemid"),
    "trial": ("trial", "trialid", "trialindex", "trialnumber", "attempt", "epoch"),
    "reward": ("reward", "passed", "pass", "success", "resolved"),
    "domain": ("domain", "dataset", "suite"),
    "model": ("model", "modelname"),
    "agent": ("agent", "agentname"),
    "category": ("category",),
    "run": ("run", "runid"),
    "failure_class": ("failureclass",),
    "error": ("error",),
    "tokens": ("tokens", "totaltokens"),
    "cost_usd": ("costusd",),
    "duration_s": ("durations", "durationseconds", "seconds"),
    "started_at": ("startedat",),
}
# In an Inspect data frame, `sample_id` differs per epoch and `task_id` differs per log.
_INSPECT_SIGNATURE_COLUMNS = {"sampleid", "id", "epoch"}
_INSPECT_ALIASES = {"task_id": ("id",), "run": ("evalid",), "domain": ("taskname",)}
_MAX_CACHED_HEADERS = 64


class ColumnMapping(NamedTuple):
    column_names: Mapping[str, str]
    """The table's column name for each canonical column that it has."""
    reward_columns: tuple[str, ...]
    """All columns that may indicate whether a trial passed, in priority order."""
    domain_columns: tuple[str, ...]


class ColumnResolver:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        """Initialize with `overrides`, which maps canonical names to the table's column names."""
        if unknown := overrides.keys() - COLUMN_ALIASES.keys():
            raise InputError(
                f"--column: `{min(unknown)}` is not one of {', '.join(COLUMN_ALIASES)}"
            )
        self.overrides = overrides
        self._nested_paths = [alias for alias in overrides.values() if "." in alias]
        self._mapping_cache: dict[tuple[str, ...], ColumnMapping] = {}

    def resolve_columns(self, names: Iterable[str]) -> ColumnMapping:
        """Return the column mapping for a header of `names`. The result is cached."""
        header = tuple(names)
        if header not in self._mapping_cache:
            if len(self._mapping_cache) > _MAX_CACHED_HEADERS:
                self._mapping_cache.clear()
            self._mapping_cache[header] = self._build_mapping(header)
        return self._mapping_cache[header]

    def flatten_record(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `record` plus a cell for each nested `--column`, as in `metrics.accuracy`."""
        for path in self._nested_paths:
            with suppress(LookupError, TypeError, ValueError):
                record = {path: reduce(_get_child_value, path.split("."), record), **record}
        return record

    def is_row(self, record: object) -> bool:
        """Return True if `record` has at least two of the columns `task_id`, `trial` and `reward`.

        One may be missing, so that a later error can name it.
        """
        if not isinstance(record, Mapping):
            return False
        mapping = self.resolve_columns(self.flatten_record(record))
        return len(mapping.column_names.keys() & {"task_id", "trial", "reward"}) >= 2

    def has_task_and_reward(self, names: Iterable[str]) -> bool:
        return self.resolve_columns(dict.fromkeys(names)).column_names.keys() >= {
            "task_id",
            "reward",
        }

    def is_table_prefix(self, head: bytes) -> bool:
        """Return True if `head`, a file prefix that may end at any byte, starts a table."""
        lines = list(dropwhile(is_preamble, decode_stream(io.BytesIO(head))))
        text = "".join(lines)
        if has_json_prefix(text):
            return self.has_task_and_reward(re.findall(r'(?<!\\)"([\w -]{1,30})"\s*:', text))
        return any(self.is_row(dict.fromkeys(re.split(r"[,;\t|]", line))) for line in lines[:50])

    def _build_mapping(self, header: tuple[str, ...]) -> ColumnMapping:
        columns_by_normalized_name = {normalize_column_name(key): key for key in reversed(header)}
        aliases: dict[str, tuple[str, ...]] = dict(COLUMN_ALIASES)
        if columns_by_normalized_name.keys() >= _INSPECT_SIGNATURE_COLUMNS:
            scores = tuple(normalize_column_name(key) for key in header if key.startswith("score_"))
            aliases |= _INSPECT_ALIASES | {"reward": COLUMN_ALIASES["reward"] + scores}
        overridden_columns = {
            canonical_name: columns_by_normalized_name.pop(normalize_column_name(alias))
            for canonical_name, alias in self.overrides.items()
            if normalize_column_name(alias) in columns_by_normalized_name
        }
        candidates = {
            canonical_name: (overridden_columns[canonical_name],)
            if canonical_name in overridden_columns
            else tuple(filter(None, map(columns_by_normalized_name.get, alias)))
            for canonical_name, alias in aliases.items()
        }
        column_names = {
            canonical_name: matches[0] for canonical_name, matches in candidates.items() if matches
        }
        return ColumnMapping(column_names, candidates["reward"], candidates["domain"])


def _get_child_value(value: Any, key: str) -> Any:
    return value[int(key)] if isinstance(value, list) else value[key]
