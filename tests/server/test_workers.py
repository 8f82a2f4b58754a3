import threading
from concurrent.futures import ThreadPoolExecutor

from mcp_shell.server.workers import WorkerPool


def test_calls_submitted_from_two_threads_run_concurrently():
    for _ in range(50):
        workers, start_barrier, run_barrier = (
            WorkerPool(2),
            threading.Barrier(2),
            threading.Barrier(2),
        )

        def submit_call(_, workers=workers, start_barrier=start_barrier, run_barrier=run_barrier):
            start_barrier.wait(10)
            return workers.submit(lambda: run_barrier.wait(10))

        with ThreadPoolExecutor(2) as clients:
            assert {call.result() for call in list(clients.map(submit_call, range(2)))} == {
                0,
                1,
            }
        workers.shutdown()
