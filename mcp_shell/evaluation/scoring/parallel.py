"""An order-preserving `map` that moves to worker processes if its input is large."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain, islice
lazy import multiprocessing
lazy from concurrent.futures import ProcessPoolExecutor

MIN_PARALLEL_ITEMS = 1_000
"""Starting a worker takes as long as linting several hundred calls."""
MAX_WORKERS = 8
"""The parent process cannot read calls fast enough to supply more."""
_BATCH_SIZE = 50
_PENDING_BATCHES_PER_WORKER = 4


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], worker_count: int
) -> Iterator[R]:
    """Yield `function(item)` for each of `items` in order, in up to `worker_count` processes.

    No process starts for fewer than `MIN_PARALLEL_ITEMS` items. Only a bounded number of items is
    read ahead. Workers import the `__main__` module.
    """
    remaining_items = iter(items)
    first_items = list(islice(remaining_items, MIN_PARALLEL_ITEMS if worker_count > 1 else 0))
    worker_count = min(worker_count, MAX_WORKERS)
    executor = _create_executor(worker_count) if len(first_items) == MIN_PARALLEL_ITEMS else None
    items = chain(first_items, remaining_items)
    if executor is None:
        yield from map(function, items)
        return
    with executor:
        for results in executor.map(
            partial(_map_batch, function),
            batched(items, _BATCH_SIZE, strict=False),
            buffersize=_PENDING_BATCHES_PER_WORKER * worker_count,
        ):
            yield from results


def _create_executor(worker_count: int) -> ProcessPoolExecutor | None:
    """Return a process pool, or None if the system has no usable POSIX semaphores."""
    # A worker starts as `python -c`, which would import modules from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        # `fork` is unsafe beside the progress bar's thread, and `forkserver` needs a Unix socket.
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(worker_count, context, _initialize_worker)
    except OSError, NotImplementedError:
        return None


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles it, and stops the workers.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _map_batch[T, R](function: Callable[[T], R], batch: Sequence[T]) -> list[R]:
    # Syntax trees are cyclic. Collecting between batches visits each once, when it is garbage.
    gc.collect(0)
    return list(map(function, batch))
