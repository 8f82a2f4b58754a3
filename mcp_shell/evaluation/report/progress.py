"""Progress bars on stderr, which are displayed only on a terminal."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

lazy from tqdm import tqdm

_READ_DISPLAY_DELAY_S = 0.5


def create_progress_bar(title: str, **options: Any) -> tqdm[NoReturn]:
    """Return a bar that erases itself when it is closed. `options` are those of `tqdm`."""
    # By default tqdm starts a thread and creates a semaphore, which a forked worker would inherit.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    # With its default for `ncols`, tqdm prints nothing on a terminal that reports no size.
    columns, lines = shutil.get_terminal_size()
    return tqdm(desc=title, leave=False, disable=None, ncols=columns - 1, nrows=lines, **options)


@contextmanager
def track_read_progress(paths: Sequence[Path]) -> Iterator[Callable[[int], None] | None]:
    """Yield a callback that takes the number of bytes just read, or None if stderr is no TTY."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = create_progress_bar("Reading", unit="B", unit_scale=True, delay=_READ_DISPLAY_DELAY_S)
    display_time = time.monotonic() + _READ_DISPLAY_DELAY_S

    def advance_progress(byte_count: int) -> None:
        if bar.total is None and time.monotonic() > display_time:
            bar.total = _get_total_size(paths)
        bar.update(byte_count)

    with bar:
        yield advance_progress


def _get_total_size(paths: Sequence[Path]) -> int:
    total = 0
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            with suppress(OSError):
                total += file.stat().st_size if file.is_file() else 0
    return total
