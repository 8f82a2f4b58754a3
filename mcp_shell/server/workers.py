"""The thread pool that runs tool calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class WorkerPool[T]:
    """A thread pool that runs sequential calls on the same thread.

    A standard pool rotates through its idle threads, and each fills its own allocator cache. After
    one burst of calls, memory usage would gradually grow by several megabytes.
    """

    def __init__(self, max_workers: int) -> None:
        self._primary_executor = ThreadPoolExecutor(1)
        self._overflow_executor = (
            ThreadPoolExecutor(max_workers - 1) if max_workers > 1 else self._primary_executor
        )
        self._primary_future: Future[T] | None = None
        self._lock = threading.Lock()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Schedule `function` and return its future.

        This method is thread-safe, because the SDK and the fast path call it from different
        threads.
        """
        with self._lock:
            if self._primary_future and not self._primary_future.done():
                return self._overflow_executor.submit(function)
            self._primary_future = self._primary_executor.submit(function)
            return self._primary_future

    def shutdown(self) -> None:
        self._primary_executor.shutdown()
        self._overflow_executor.shutdown()
