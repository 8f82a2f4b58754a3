"""Tests of the content that every report format must include for an `eval` run."""

import json
import shutil

import pytest

from tests.evaluation.scoring.support import invoke_cli, run_score_json


def test_every_report_has_the_caveats_and_the_best_constant_answer(run_directories, tmp_path):
    page, junit = tmp_path / "page.html", tmp_path / "junit.xml"
    stdout = invoke_cli("score", run_directories[0], "--html", page, "--junit", junit).stdout
    for report in (stdout, page.read_text(), junit.read_text()):
        assert "scripted, not a model" in report
        assert "The best constant answer" in report
    for report in (stdout, page.read_text()):
        assert "Predictions by category" in report
    [run] = run_score_json(run_directories[0])["runs"]
    assert run["best_constant"]["score"] == pytest.approx(
        run["predictions"]["best_constant"]["mean_score"], abs=1e-3
    )
    assert "scripted, not a model" in run["caveats"][0]
    notes = json.loads(invoke_cli("compare", "--json", *run_directories).stdout)["notes"]
    assert sum("scripted, not a model" in note for note in notes) == 2


def test_copied_run_is_deduplicated_and_distinct_run_is_counted(run_directories, tmp_path):
    trials_per_run = run_score_json(run_directories[0])["trials"]["total"]
    score = run_score_json(*run_directories, shutil.copytree(run_directories[0], tmp_path / "copy"))
    assert (score["trials"]["total"], len(score["runs"])) == (2 * trials_per_run, 2)
    assert score["warnings"] == [
        f"ignored {trials_per_run} duplicate trials: each trial counts once"
    ]
