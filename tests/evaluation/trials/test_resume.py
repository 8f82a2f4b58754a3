import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.runner import RunStoppedError, run_suite
from mcp_shell.evaluation.trials.store import StartMode
from mcp_shell.importers.runs.reader import read_manifest, read_run
from tests.evaluation.trials.fake_provider import (
    FakeHttpError,
    FakeReply,
    make_final_reply,
    make_record_reply,
    make_shell_reply,
)
from tests.evaluation.trials.support import (
    CORRECT_PREDICTION,
    COUNT_TASK,
    make_plan,
    read_directory_contents,
    read_failure_classes,
    write_predict_suite,
    write_suite,
)
from tests.support import DATA, MCP_SHELL, build_test_environment


class StallingResponder:
    """A responder that replays `replies`, but blocks after `finished` trials."""

    def __init__(self, replies, finished):
        self.replies, self.finished, self.started = replies, finished, 0
        self.stalled, self.released = threading.Event(), threading.Event()

    def __call__(self, request):
        self.started += request.turn == 0
        if self.started == self.finished + 1 and request.turn == len(self.replies) - 1:
            self.stalled.set()
            self.released.wait(100)
        return self.replies[request.turn]


@contextmanager
def start_stalled_eval(responder, model, suite, output_directory, home, trials):
    (home / "tmp").mkdir()
    options = [
        "--trials",
        str(trials),
        "--concurrency",
        "1",
        "--out",
        output_directory,
        *model.options,
    ]
    env = build_test_environment(home, TMPDIR=str(home / "tmp"), **model.env)
    command = [*MCP_SHELL, "eval", suite, *options]
    # Start with SIGINT ignored, like a background job of a script.
    wrapped_command = ["sh", "-c", "trap '' INT; exec \"$@\"", "sh", *command]
    with subprocess.Popen(wrapped_command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert responder.stalled.wait(100)
            yield process, ["eval", suite, *options, "--resume"]
        finally:
            process.kill()
            responder.released.set()


def test_resume_after_sigkill_completes_run_without_repeating_trials(
    cli, fake_provider, tmp_path, home, monkeypatch
):
    # Inside the workspace, which it must not change.
    output_directory = tmp_path / "fixtures/logs/runs/first"
    responder = StallingResponder(
        [
            make_shell_reply("cat app.log"),
            make_record_reply("2", "app.log"),
            make_final_reply("2", "app.log"),
        ],
        1,
    )
    model, suite = fake_provider("kimi", responder), write_suite(tmp_path, COUNT_TASK)
    with start_stalled_eval(responder, model, suite, output_directory, home, trials=2) as (
        process,
        resume_arguments,
    ):
        process.kill()
        process.wait()
    assert model.violations == []
    finished = read_directory_contents(output_directory / "trials")
    info = next(read_run(output_directory))
    assert (info.finished, info.planned) == (1, 2)
    assert "stopped after 1 of 2 trials" in info.caveats[0]

    monkeypatch.setattr(tempfile, "tempdir", str(home / "tmp"))
    assert os.listdir(home / "tmp")
    assert cli(*resume_arguments, TMPDIR=str(home / "tmp")).returncode == 0
    assert read_failure_classes(output_directory) == {
        f"count-errors/{number}": None for number in (1, 2)
    }
    assert finished.items() <= read_directory_contents(output_directory / "trials").items()
    assert responder.started == 3
    assert os.listdir(home / "tmp") == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_preserves_finished_trials(
    signal_number, fake_provider, tmp_path, output_directory, home
):
    responder = StallingResponder([FakeReply(CORRECT_PREDICTION)], 2)
    model, suite = fake_provider("openai", responder), write_predict_suite(tmp_path)
    with start_stalled_eval(responder, model, suite, output_directory, home, trials=5) as (
        process,
        _,
    ):
        with pytest.raises(InputError, match="another `mcp-shell eval` is writing"):
            run_suite(make_plan(suite), output_directory, StartMode.RESET)
        process.send_signal(signal_number)
        _, stderr = process.communicate()
    assert process.returncode == 130
    assert (
        stderr == "mcp-shell: interrupted; completed trials are saved, use --resume to continue\n"
    )
    assert read_failure_classes(output_directory) == {"case-0/1": None, "case-0/2": None}
    assert os.listdir(home / "tmp") == []


@pytest.mark.parametrize("truncated_file", ["grade.json", "execution.json", "trace/*.jsonl"])
def test_resume_runs_only_missing_and_truncated_trials(
    truncated_file, fake_provider, tmp_path, output_directory
):
    model = fake_provider("openai", lambda _: FakeReply(CORRECT_PREDICTION))
    plan = make_plan(write_predict_suite(tmp_path), "openai:m", 5, base_url=model.url)
    run_suite(plan, output_directory, StartMode.RESUME)
    for number in "45":
        shutil.rmtree(output_directory / "trials/case-0" / number)
    [path] = (output_directory / "trials/case-0/3").glob(truncated_file)
    os.truncate(path, path.stat().st_size - 20)
    run_suite(plan, output_directory, StartMode.RESUME)
    assert len(model.requests) == 5 + 3
    assert list(read_failure_classes(output_directory).values()) == [None] * 5


@pytest.mark.parametrize(
    ("task_count", "settings", "message"),
    [
        (2, {}, "the suite changed"),
        (1, {"warnings": False}, "warnings was True and is now False"),
        (1, {"model": "scripted"}, "model was 'scripted:careful'"),
    ],
)
def test_resume_rejects_changed_suite_or_settings(
    task_count, settings, message, tmp_path, output_directory
):
    run_suite(make_plan(write_predict_suite(tmp_path)), output_directory)
    before = read_directory_contents(output_directory)
    with pytest.raises(InputError, match=f"cannot resume, since {message}"):
        run_suite(
            make_plan(write_predict_suite(tmp_path, task_count), **settings),
            output_directory,
            StartMode.RESUME,
        )
    assert read_directory_contents(output_directory) == before


def test_resume_can_increase_but_not_decrease_trial_count(tmp_path, output_directory):
    suite = write_predict_suite(tmp_path)
    run_suite(make_plan(suite), output_directory)
    first = read_directory_contents(output_directory / "trials")
    run_suite(make_plan(suite, trials=3), output_directory, StartMode.RESUME)
    assert first.items() <= read_directory_contents(output_directory / "trials").items()
    assert (
        next(read_run(output_directory)).planned,
        len(read_failure_classes(output_directory)),
    ) == (3, 3)
    with pytest.raises(InputError, match="trials was 3 and is now 2"):
        run_suite(make_plan(suite, trials=2), output_directory, StartMode.RESUME)


def test_resume_rejects_format_version_1(output_directory):
    shutil.copytree(DATA / "run-v1", output_directory)
    before = read_directory_contents(output_directory)
    with pytest.raises(InputError, match="cannot resume, since this run has format version 1"):
        run_suite(make_plan(DATA / "suite-v1"), output_directory, StartMode.RESUME)
    assert read_directory_contents(output_directory) == before


def test_resume_finishes_predict_run_of_format_version_2(output_directory):
    shutil.copytree(DATA / "run-v2-unfinished", output_directory)
    finished = read_directory_contents(output_directory / "trials")
    assert [*read_failure_classes(output_directory)] == ["exit-code/1"]
    run_suite(make_plan(DATA / "suite-v2-predict", trials=2), output_directory, StartMode.RESUME)
    assert finished.items() <= read_directory_contents(output_directory / "trials").items()
    assert read_failure_classes(output_directory) == {"exit-code/1": None, "exit-code/2": None}
    assert read_manifest(output_directory).version == 3


def test_resume_rejects_format_version_2_with_other_policy_and_tools(output_directory):
    shutil.copytree(DATA / "run-v2", output_directory)
    before = read_directory_contents(output_directory)
    message = r"the policy changed; the tools changed\. .* and mcp-shell 0\.1\.0"
    with pytest.raises(InputError, match=message):
        run_suite(make_plan(DATA / "suite-v2"), output_directory, StartMode.RESUME)
    assert read_directory_contents(output_directory) == before


def test_reset_deletes_only_files_written_by_eval(tmp_path, output_directory):
    suite = write_predict_suite(tmp_path)
    run_suite(make_plan(suite, trials=3), output_directory)
    shutil.copytree(output_directory / "trials/case-0", output_directory / "trials/kept")
    for name in ("NOTES.md", "trials/case-0/1/why.txt", "trials/case-0/2/trace/mine.jsonl"):
        (output_directory / name).write_text("mine\n")
    user_files = {
        path: text
        for path, text in read_directory_contents(output_directory).items()
        if text == b"mine\n"
    }
    user_files |= read_directory_contents(output_directory / "trials/kept")
    run_suite(make_plan(suite), output_directory, StartMode.RESET)
    assert user_files.items() <= read_directory_contents(output_directory).items()
    assert [trial for trial in read_failure_classes(output_directory) if "case" in trial] == [
        "case-0/1"
    ]
    assert not (output_directory / "trials/case-0/3").exists()


def test_resume_allows_different_port_but_not_different_host(
    fake_provider, tmp_path, output_directory
):
    def resume_run(url):
        plan = make_plan(write_predict_suite(tmp_path), "openai:m", 3, base_url=url)
        run_suite(plan, output_directory, StartMode.RESUME)

    first, second = (
        fake_provider("openai", lambda _: FakeReply(CORRECT_PREDICTION)) for _ in range(2)
    )
    resume_run(first.url)
    shutil.rmtree(output_directory / "trials/case-0/3")
    with pytest.raises(InputError, match="base_url was"):
        resume_run(second.url.replace("127.0.0.1", "localhost"))
    resume_run(second.url)
    assert (len(first.requests), len(second.requests)) == (3, 1)


def test_trials_stopped_by_account_error_are_not_counted_as_finished(
    fake_provider, tmp_path, output_directory
):
    model = fake_provider("deepseek", lambda _: FakeHttpError(402))
    with pytest.raises(RunStoppedError):
        run_suite(
            make_plan(write_predict_suite(tmp_path), "deepseek:m", base_url=model.url),
            output_directory,
        )
    assert "stopped after 0 of 1 trial" in next(read_run(output_directory)).caveats[0]


def test_changed_fixture_changes_only_fixtures_digest(tmp_path):
    suite = write_suite(tmp_path, COUNT_TASK)
    before = make_plan(suite).compute_digests()
    (tmp_path / "fixtures/logs/notes.txt").write_text("more\n")
    after = make_plan(suite).compute_digests()
    assert [name for name in before if before[name] != after[name]] == ["fixtures"]


def test_run_is_replaced_only_by_reset_that_passes_preflight(tmp_path, output_directory):
    suite = write_predict_suite(tmp_path)
    run_suite(make_plan(suite, trials=2), output_directory)
    before = read_directory_contents(output_directory)
    with pytest.raises(InputError, match="add --resume or --reset"):
        run_suite(make_plan(suite), output_directory)
    with pytest.raises(InputError, match="requires an API key"):
        run_suite(make_plan(suite, "openai:m"), output_directory, StartMode.RESET)
    assert read_directory_contents(output_directory) == before
    run_suite(make_plan(suite), output_directory, StartMode.RESET)
    assert read_failure_classes(output_directory) == {"case-0/1": None}


@pytest.mark.parametrize("start_mode", StartMode)
def test_non_run_directory_is_not_modified(start_mode, tmp_path, output_directory):
    (output_directory / "trials").mkdir(parents=True)
    (output_directory / "run.json").write_text('{"format": "another tool"}')
    before = read_directory_contents(output_directory)
    with pytest.raises(InputError, match="not a run and not empty"):
        run_suite(make_plan(write_predict_suite(tmp_path)), output_directory, start_mode)
    assert read_directory_contents(output_directory) == before
