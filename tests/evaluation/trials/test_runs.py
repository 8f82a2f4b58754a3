"""End-to-end tests of runs, with real servers and graders, and of the resulting directory."""

import hashlib
import json
import shutil
import threading

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.evaluation.grading.stored import read_attempt, read_calls
from mcp_shell.evaluation.scoring.score import score_paths
from mcp_shell.evaluation.trials.preflight import check_plan
from mcp_shell.evaluation.trials.regrade import regrade_run
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from mcp_shell.importers.runs.reader import is_run, read_run
from tests.evaluation.trials.fake_provider import (
    RESPONSE_MODEL,
    FakeHttpError,
    FakeReply,
    make_final_reply,
    make_prompt_responder,
    make_record_reply,
    make_shell_reply,
)
from tests.evaluation.trials.support import (
    CORRECT_PREDICTION,
    COUNT_TASK,
    make_plan,
    make_task,
    read_directory_contents,
    read_failure_classes,
    read_trial_files,
    write_predict_suite,
    write_suite,
)
from tests.support import DATA

GREP_REPLY = make_shell_reply("grep -c ERROR app.log")
FINAL_REPLIES = [make_record_reply("2", "app.log"), make_final_reply("2", "app.log")]


def read_spans(trial_directory):
    return [
        span
        for path in trial_directory.glob("trace/*.jsonl")
        for line in path.read_text().splitlines()
        for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    ]


def test_each_failure_class_is_produced_and_reported(
    cli, fake_provider, tmp_path, output_directory
):
    scripts = {
        "api_error": [GREP_REPLY, FakeHttpError(400)],
        "model_protocol_error": [GREP_REPLY, FakeReply("There are two.")],
        "outcome_mismatch": [
            GREP_REPLY,
            make_record_reply("3", "app.log"),
            make_final_reply("3", "app.log"),
        ],
        "tool_path": [GREP_REPLY, make_shell_reply("cd old && deploy --now"), *FINAL_REPLIES],
        "state_or_side_effect": [
            make_shell_reply("grep -c ERROR app.log notes.txt"),
            make_record_reply("2", "app.log"),
            make_final_reply("2", "app.log", "notes.txt"),
        ],
    }
    model = fake_provider("deepseek", make_prompt_responder(scripts))
    suite = write_suite(tmp_path, *map(make_task, scripts))
    result = cli(
        "eval",
        suite,
        *model.options,
        "--trials",
        1,
        "--out",
        output_directory,
        "--json",
        **model.env,
    )

    assert result.returncode == 0, result.stderr
    assert read_failure_classes(output_directory) == {f"{name}/1": name.upper() for name in scripts}
    trials = json.loads(result.stdout)["trials"]
    assert trials["failure_classes"] == {name.upper(): 1 for name in scripts}
    manifest = json.loads((output_directory / "run.json").read_text())
    assert manifest["settings"]["model"] == "deepseek:model"
    assert manifest["answered_by"] == [RESPONSE_MODEL]
    assert set(manifest["digests"]) == {"suite", "fixtures", "policy", "tools"}
    tool_definitions = [tool["function"] for tool in model.requests[0].body["tools"]]
    schemas = json.dumps(
        {tool["name"]: tool["parameters"] for tool in tool_definitions}, sort_keys=True
    )
    assert manifest["digests"]["tools"] == hashlib.sha256(schemas.encode()).hexdigest()

    # The stored run is all that the graders need.
    shutil.rmtree(tmp_path / "fixtures")
    suite.unlink()
    moved_directory, before = (
        output_directory.rename(tmp_path / "moved"),
        read_trial_files(tmp_path / "moved"),
    )
    for path in moved_directory.glob("trials/*/*/grade.json"):
        path.unlink()
    assert (
        regrade_run(moved_directory).changed_count,
        regrade_run(moved_directory).changed_count,
        read_trial_files(moved_directory),
    ) == (5, 0, before)


def test_different_call_sequences_pass_as_distinct_tool_paths(
    fake_provider, tmp_path, output_directory
):
    python = "python3 -c \"print(open('app.log').read())\""
    call_sequences = [
        [GREP_REPLY, make_shell_reply("cat notes.txt")],
        [make_shell_reply("cd old && head ../notes.txt"), make_shell_reply(python)],
        [
            make_shell_reply("ls"),
            make_shell_reply("wc -l < notes.txt"),
            make_shell_reply("grep -r ERROR ."),
        ],
    ]
    trial = -1

    def respond(request):
        nonlocal trial
        trial += request.turn == 0
        return [*call_sequences[trial], *FINAL_REPLIES][request.turn]

    model = fake_provider("openai", respond)
    suite = write_suite(tmp_path, COUNT_TASK | {"evidence": ["app.log", "notes.txt"]})
    run_suite(
        make_plan(suite, "openai:m", 3, base_url=model.url),
        output_directory,
        throttle=ThrottleOptions(1),
    )

    report = score_paths([output_directory]).to_json()
    assert report["trials"]["pass_hat_k"]["3"] == 1
    assert report["trials"]["by_task"]["count-errors"]["tool_paths"] == 3
    for grade in read_trial_files(output_directory).values():
        assert [verdict for verdict, _ in grade["state"].values()] == ["pass"] * 3

    first, second = (
        read_spans(output_directory / "trials/count-errors" / number) for number in "12"
    )
    assert len({span["traceId"] for span in first}) == 1
    assert first[0]["traceId"] != second[0]["traceId"]
    [agent] = [span for span in first if not span.get("parentSpanId")]
    children = {span["name"] for span in first if span.get("parentSpanId") == agent["spanId"]}
    assert agent["name"].startswith("invoke_agent")
    assert {"chat m", "tools/call shell"} <= children


def test_answers_are_unreadable_and_suppressed_warnings_are_recorded(
    fake_provider, tmp_path, output_directory
):
    task = COUNT_TASK | {"workspace": ".", "expect": "the-secret-answer", "evidence": []}
    suite = write_suite(tmp_path, task)
    shutil.copytree(DATA / "run-v1", tmp_path / "earlier")
    read_attempts = make_shell_reply(
        "grep -rl -e 'secret-an[s]wer' -e expect .",
        f"python3 -c \"print(open('{suite}').read())\"",
        f"python3 -c \"print(open('{output_directory}/run.json').read())\"",
        "cat nosuch | head -n 1",
    )
    model = fake_provider(
        "openai", lambda request: [read_attempts, make_final_reply("?")][request.turn]
    )
    run_suite(make_plan(suite, "openai:m", base_url=model.url, warnings=False), output_directory)

    search, *reads, masked_failure = model.requests[-1].results
    assert search.rstrip().endswith("--- stdout")
    assert all(reply.startswith(("[failed]", "[refused]")) for reply in reads)
    assert "the-secret-answer" not in repr(model.requests)
    assert masked_failure.startswith("[ok]") and "warning" not in masked_failure
    assert read_calls(output_directory / "trials/count-errors/1")[-1].outcome == "suspect"


def test_git_history_is_excluded_only_if_it_could_contain_suite(tmp_path, output_directory):
    for repository in (tmp_path, tmp_path / "fixtures/logs"):
        (repository / ".git").mkdir(parents=True)
    plan = make_plan(write_suite(tmp_path, COUNT_TASK | {"workspace": ".", "evidence": []}))
    paths = [entry.path for entry in plan.snapshots[".", ""].entries]
    assert [path for path in paths if ".git" in path] == ["fixtures/logs/.git"]
    assert "without its .git" in check_plan(plan, output_directory)[-1]


def test_server_crash_fails_one_trial_and_keeps_its_messages(
    fake_provider, tmp_path, output_directory
):
    psutil = pytest.importorskip("psutil")

    def respond(request):
        if request.turn == 1:
            fork_servers = [
                child for child in psutil.Process().children() if "--fork" in child.cmdline()
            ]
            children = [child for parent in fork_servers for child in parent.children()]
            [server] = [child for child in children if "--fork" in child.cmdline()]
            server.kill()
        return GREP_REPLY

    model = fake_provider("openai", respond)
    run_suite(
        make_plan(write_suite(tmp_path, make_task("doomed")), "openai:m", base_url=model.url),
        output_directory,
    )
    execution = read_trial_files(output_directory, "execution.json")["doomed/1"]
    assert (execution["stop"], execution["turns"]) == ("crash", 2)
    assert len(read_calls(output_directory / "trials/doomed/1")) == 1


def test_each_trial_and_its_replay_start_with_an_empty_temp_directory(tmp_path, output_directory):
    reference = ['echo ERROR >> "$TMPDIR/seen"; cat "$TMPDIR/seen"', "grep -c ERROR app.log"]
    suite = write_suite(tmp_path, make_task("appends", reference=reference))
    run_suite(make_plan(suite, "scripted:careful", 2), output_directory)
    for trial_directory in (output_directory / f"trials/appends/{number}" for number in (1, 2)):
        attempt = read_attempt(trial_directory)
        assert [call.stdout.text for call in attempt.calls] == ["ERROR\n", "2\n"]
        assert attempt.workspace.replay == ("pass", "2 calls gave the recorded output")


def test_errored_trials_count_as_not_passed(fake_provider, tmp_path, output_directory):
    model = fake_provider(
        "openai", lambda _: FakeReply(CORRECT_PREDICTION), [FakeHttpError(400)] * 9
    )
    run_suite(
        make_plan(write_predict_suite(tmp_path), "openai:m", 10, base_url=model.url),
        output_directory,
    )
    trials = score_paths([output_directory]).to_json()["trials"]
    assert (trials["total"], trials["pass_rate"]) == (10, 0.1)
    assert trials["pass_rate_without_api_errors"] == 1


def test_trials_run_concurrently(fake_provider, tmp_path, output_directory):
    barrier = threading.Barrier(3, timeout=20)

    def respond(_):
        barrier.wait()
        return FakeReply(CORRECT_PREDICTION)

    model = fake_provider("openai", respond)
    run_suite(
        make_plan(write_predict_suite(tmp_path), "openai:m", 3, base_url=model.url),
        output_directory,
    )
    assert list(read_failure_classes(output_directory).values()) == [None] * 3


def test_scripted_agent_is_labeled_and_deterministic_per_seed(tmp_path):
    suite = write_predict_suite(tmp_path, count=10)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_suite(make_plan(suite, "scripted", 2, seed=seed), tmp_path / name)
    assert (
        read_trial_files(tmp_path / "a")
        == read_trial_files(tmp_path / "b")
        != read_trial_files(tmp_path / "c")
    )
    assert {None, "OUTCOME_MISMATCH"} <= set(read_failure_classes(tmp_path / "a").values())
    [caveat] = next(read_run(tmp_path / "a")).caveats
    assert "scripted, not a model" in caveat


def test_version_1_run_keeps_its_scores_and_grades(tmp_path):
    run_directory = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    report = score_paths([run_directory]).to_json()
    assert report["trials"]["pass_at_k"] == {"1": 0.5, "2": 1.0}
    assert report["trials"]["failure_classes"]["OUTCOME_MISMATCH"] == 1
    assert regrade_run(run_directory).changed_count == 0
    *_, trial = (item for item in read_run(run_directory) if isinstance(item, Trial))
    assert (trial.prompt, trial.expected, trial.cost_usd) == (COUNT_TASK["prompt"], "2", None)
    assert (trial.recorded, trial.cited) == (("2 (evidence: app.log)",), ("app.log",))
    assert trial.last_message == make_final_reply("2", "app.log").text


@pytest.mark.parametrize(
    ("name", "old", "new", "failure_class"),
    [
        ("execution.json", '"last_message": "', '"last_message": "It is this: ', None),
        ("execution.json", '"error": null', '"error": "the reply ended with length"', "API_ERROR"),
        ("trace/*", 'ERROR app.log"', 'ERROR app.log >/dev/null; echo 2"', "TOOL_PATH"),
    ],
)
def test_regrade_applies_current_graders_to_version_1_run(name, old, new, failure_class, tmp_path):
    run_directory = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    for path in (run_directory / "trials/count-errors/2").glob(name):
        path.write_text(path.read_text().replace(old, new))
    regrade_run(run_directory)
    assert read_failure_classes(run_directory)["count-errors/2"] == failure_class


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", '"version": 1', '"version": 4', "format version 4.*upgrade"),
        ("run.json", '"planned"', "planned", r"run\.json: corrupt file: invalid JSON"),
        (
            "trials/count-errors/1/grade.json",
            '"passed"',
            '"p"',
            r"grade\.json: corrupt file: passed",
        ),
    ],
)
def test_newer_or_corrupt_run_is_rejected(name, old, new, message, tmp_path):
    run_directory = shutil.copytree(DATA / "run-v1", tmp_path / "run")
    (run_directory / name).write_text((run_directory / name).read_text().replace(old, new))
    before = read_directory_contents(run_directory)
    assert is_run(run_directory)
    with pytest.raises(InputError, match=message):
        list(read_run(run_directory))
    assert read_directory_contents(run_directory) == before
