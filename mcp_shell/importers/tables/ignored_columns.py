"""Detection of an ignored column that divides the rows of every task into different conditions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from mcp_shell.importers.rewards import get_cell_text

_MAX_VALUES, _MAX_VALUE_CHARS = 32, 200


class IgnoredColumnTracker:
    """The values that each ignored column takes within each task.

    A column with many or long values holds measurements or text, and is no longer tracked.
    """

    def __init__(self) -> None:
        self._row_count = 0
        self._tasks: set[Hashable] = set()
        self._value_bits: dict[str, dict[str, int]] = defaultdict(dict)
        self._task_masks: dict[str, dict[Hashable, int]] = defaultdict(dict)
        self._untracked_columns = {""}

    def add_row(
        self, task: Hashable, cells: Mapping[str, Any], used_columns: Iterable[str]
    ) -> None:
        """Record the `cells` of a row of `task`, except those in `used_columns`."""
        self._row_count += 1
        self._tasks.add(task)
        for column in cells.keys() - used_columns - self._untracked_columns:
            cell, bits = cells[column], self._value_bits[column]
            is_scalar = not isinstance(cell, list | dict)
            if is_scalar and not (value := get_cell_text(cell)):
                continue
            if is_scalar and len(value) <= _MAX_VALUE_CHARS and len(bits) <= _MAX_VALUES:
                masks = self._task_masks[column]
                masks[task] = masks.get(task, 0) | bits.setdefault(value, 1 << len(bits))
            else:
                self._untracked_columns.add(column)
                self._task_masks.pop(column, None)

    def find_splitting_columns(self) -> dict[str, list[str]]:
        """Return each column in which every task has several values, with those values.

        Some task must have all of the values, and some value must repeat. Otherwise the column is
        a measurement or a row ID.
        """
        return {
            column: list(values)
            for column, masks in sorted(self._task_masks.items())
            if len(values := self._value_bits[column]) < self._row_count
            and len(masks) == len(self._tasks)
            and min(map(int.bit_count, masks.values())) > 1
            and max(map(int.bit_count, masks.values())) == len(values)
        }
