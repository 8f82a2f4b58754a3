import json
import re
import subprocess

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.grading.predictions import summarize_predictions
from mcp_shell.evaluation.trials.measure import measure_scripts
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.importers.runs.layout import Prediction, ScriptResult
from mcp_shell.importers.runs.reader import PredictedCase, read_run
from mcp_shell.importers.runs.script_results import compare_script_results
from tests.evaluation.trials.fake_provider import FakeReply
from tests.evaluation.trials.support import make_plan, write_predict_suite, write_suite
from tests.support import BASH


def make_script_result(exit_code, last_line):
    return ScriptResult(exit_code=exit_code, last_line=last_line)


def make_predicted_case(category, truth, *prediction):
    fields = dict(zip(Prediction.model_fields, prediction, strict=False))
    return PredictedCase(
        "t", category, make_script_result(*truth), Prediction(**fields) if fields else None
    )


@pytest.mark.parametrize(
    ("predicted", "score"),
    [((1, " HAS   elements"), 1.0), ((1, "haselements"), 0.6), ((0, "has elements"), 0.4)],
)
def test_score_weights_exit_code_and_last_line(predicted, score):
    assert (
        compare_script_results(
            make_script_result(*predicted), make_script_result(1, "has elements")
        ).score
        == score
    )


def test_summary_matches_precomputed_values():
    summary = summarize_predictions(
        [
            make_predicted_case("a", (0, "end"), 0, "end", True),
            make_predicted_case("a", (1, "start"), 1, "end", True),
            make_predicted_case("b", (1, "start"), 0, "start", False),
            make_predicted_case("b", (1, "trapped")),
        ]
    )
    assert summary.overall == pytest.approx((4, 0.5, 0.5, 0.5, 0.25))
    assert summary.confident == pytest.approx((2, 0.8, 1.0, 0.5, 0.5))
    assert summary.constant_answer == make_script_result(1, "start")
    assert summary.best_constant == pytest.approx((4, 0.65, 0.75, 0.5, 0.5))
    assert summary.coin_toss == pytest.approx((4, 0.45, 0.5, 0.375, 0.375))
    assert summary.categories["b"].overall == pytest.approx((2, 0.2, 0, 0.5, 0))
    assert summary.categories["b"].confident is None
    assert summarize_predictions([]) is None


def test_jobs_interleave_categories_and_are_ordered_by_trial():
    jobs = make_plan("bash-predict", trials=2).build_jobs()
    categories = {job.trial_input.category for job in jobs}
    assert {job.trial_input.category for job in jobs[: len(categories)]} == categories
    assert [job.trial_input.trial for job in jobs] == [1] * 54 + [2] * 54


def test_truth_defaults_to_bash_3_2_and_can_be_overridden():
    default_plan, overridden_plan = (
        make_plan("bash-predict", truth=truth) for truth in (None, "5.2.15")
    )
    assert default_plan.inputs["if_condition-03"].truth == make_script_result(0, "end")
    assert overridden_plan.inputs["if_condition-03"].truth == make_script_result(1, "start")
    with pytest.raises(
        InputError, match=r"not measured with bash 9 \(available: 3.2.57, 4.4.18, 5"
    ):
        make_plan("bash-predict", truth="9")


def test_model_receives_script_and_no_tools(fake_provider, tmp_path, output_directory):
    model = fake_provider(
        "openai", lambda _: FakeReply('{"exit_code": 3, "last_line": "", "confident": true}')
    )
    run_suite(
        make_plan(write_predict_suite(tmp_path), "openai:m", base_url=model.url), output_directory
    )
    [request] = model.requests
    assert "tools" not in request.body
    assert request.prompt == (
        "Interpreter: GNU bash 3.2.57\nInvocation: env -i PATH=/usr/bin:/bin bash 0.sh\n"
        "Path: 0.sh\nScript:\n```bash\necho hi; exit 3\n```"
    )
    info, trial, _ = read_run(output_directory)
    assert trial.failure_class == "OUTCOME_MISMATCH"
    assert summarize_predictions(info.predictions).overall.mean_score == 0.6


def test_measured_results_match_recorded_results():
    tasks = make_plan("bash-predict").tasks
    version, results = measure_scripts(tasks, BASH, "readonly")
    # Patch releases of bash give the same results for these scripts.
    matching_versions = [
        measured_version
        for measured_version in tasks[0].measured
        if measured_version[:4] == version[:4]
    ]
    if not matching_versions:
        pytest.skip(f"the suite has no measured results for bash {version}")
    assert results == {
        task.id: ScriptResult(**task.measured[matching_versions[0]].model_dump()) for task in tasks
    }


def test_measure_is_sandboxed_and_writes_valid_suite(cli, tmp_path):
    outside_file = tmp_path / "victim"
    script = (
        f"echo start\nif echo x > {outside_file}; then echo wrote; else echo denied; fi\nexit 4\n"
    )
    task = {"id": "write", "path": "a/b.sh", "script": script}
    suite = write_suite(tmp_path, task, kind="predict", truth="3.2.57")
    result = cli("eval", suite, "--measure", BASH, "--out", tmp_path / "new.yaml", "--json")
    version_output = subprocess.run([BASH, "--version"], capture_output=True, text=True).stdout
    assert (
        json.loads(result.stdout)["bash_version"] == re.search(r"\d+\.\d+\.\d+", version_output)[0]
    )
    assert make_plan(tmp_path / "new.yaml").inputs["write"].truth == make_script_result(4, "denied")
    assert not outside_file.exists()
