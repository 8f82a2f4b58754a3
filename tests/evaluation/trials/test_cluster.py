"""Tests with two Dask worker processes on loopback, each with its own environment and TMPDIR."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from tests.evaluation.trials.fake_provider import (
    API_KEY,
    make_final_reply,
    make_prompt_responder,
    make_record_reply,
    make_shell_reply,
)
from tests.evaluation.trials.support import (
    make_fix_task,
    make_plan,
    make_task,
    read_failure_classes,
    read_trial_files,
    write_fix_suite,
    write_suite,
)
from tests.support import build_test_environment

distributed = pytest.importorskip("distributed")

SCRIPTS = {
    "right": [
        make_shell_reply("grep -c ERROR app.log"),
        make_record_reply("2", "app.log"),
        make_final_reply("2", "app.log"),
    ],
    "wrong": [
        make_shell_reply("grep -c ERROR old/app.log"),
        make_record_reply("1"),
        make_final_reply("1"),
    ],
}
WORKER_SCRIPT = """
import gc; gc.disable()
import asyncio, sys, distributed
async def main():
    async with distributed.Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard=False,
                                  dashboard_address="127.0.0.1:0") as worker:
        await worker.finished()
asyncio.run(main())
"""


@pytest.fixture
def cluster(tmp_path_factory):
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback)
        )
        workers = []
        for _ in range(2):
            home = tmp_path_factory.mktemp("worker")
            env = build_test_environment(home, TMPDIR=str(home), DEEPSEEK_API_KEY=API_KEY)
            command = [sys.executable, "-c", WORKER_SCRIPT, scheduler.scheduler_address]
            worker = subprocess.Popen(command, env=env, cwd=home, stderr=subprocess.DEVNULL)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            workers.append(worker)
        scheduler.wait_for_workers(2, timeout=100)
        yield ThrottleOptions(scheduler=scheduler.scheduler_address), workers


@pytest.mark.timeout(300)
def test_cluster_grades_match_local_grades_when_worker_is_killed(cluster, fake_provider, tmp_path):
    throttle, workers = cluster
    kill_barrier = threading.Barrier(2, action=workers[0].kill, timeout=100)
    should_kill_worker = False

    def respond(request):
        if should_kill_worker and request.turn == 1 and workers[0].poll() is None:
            kill_barrier.wait()
            workers[0].wait()
        return make_prompt_responder(SCRIPTS)(request)

    model = fake_provider("deepseek", respond)
    policy = tmp_path / "policy.yaml"
    policy.write_text("extends: readonly\n")
    suite = write_suite(tmp_path, *map(make_task, SCRIPTS))
    plan = make_plan(suite, "deepseek:m", base_url=model.url, policy=str(policy))
    run_suite(plan, tmp_path / "local")
    assert read_failure_classes(tmp_path / "local") == {
        "right/1": None,
        "wrong/1": "OUTCOME_MISMATCH",
    }

    # From here on, only the workers have an API key, and the fixtures are not on disk.
    del os.environ["DEEPSEEK_API_KEY"]
    shutil.rmtree(tmp_path / "fixtures")
    with pytest.raises(
        InputError, match=r"on the worker .*requires an API key in MOONSHOT_API_KEY"
    ):
        plan.settings = plan.settings.model_copy(update={"model": "kimi:m"})
        run_suite(plan, tmp_path / "keyless", throttle=throttle)
    plan.settings = plan.settings.model_copy(update={"model": "deepseek:m"})

    should_kill_worker = True
    model.requests.clear()
    run_suite(plan, tmp_path / "cluster", throttle=throttle)
    assert read_trial_files(tmp_path / "cluster") == read_trial_files(tmp_path / "local")
    assert sum(request.turn == 0 for request in model.requests) == 3

    # The remaining worker also gets a verifier's hidden files and the project's dependencies.
    project = tmp_path / "project"
    (project / "node_modules").mkdir(parents=True)
    (project / "node_modules/rate").write_text("RATE = 7\n")
    tasks = (
        make_fix_task("fixed", reference=["cat node_modules/rate > tax.py"]),
        make_fix_task("unfixed", reference=["true"]),
    )
    plan = make_plan(write_fix_suite(project, *tasks))
    shutil.rmtree(project / "hidden")
    run_suite(plan, tmp_path / "verified", throttle=throttle)
    assert read_failure_classes(tmp_path / "verified") == {
        "fixed/1": None,
        "unfixed/1": "OUTCOME_MISMATCH",
    }
