"""Helpers that build small suites and inspect runs."""

import json

import yaml

from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.importers.runs.layout import RunSettings

COUNT_TASK = {
    "id": "count-errors",
    "workspace": "fixtures/logs",
    "prompt": "How many ERROR lines are in app.log?",
    "expect": "2",
    "evidence": ["app.log"],
    "forbidden": ["deploy"],
    "record": True,
    "reference": ["grep -c ERROR app.log"],
}
FIX_COMMAND = "sed -i s/5/7/ tax.py"
HIDDEN_TEST = """
import unittest, tax
class TaxTest(unittest.TestCase):
    def test_rate(self):
        assert tax.RATE == 7
"""
CORRECT_PREDICTION = '{"exit_code": 3, "last_line": "hi", "confident": true}'


def write_suite(directory, *tasks, **suite_fields):
    logs = directory / "fixtures" / "logs"
    (logs / "old").mkdir(parents=True, exist_ok=True)
    (logs / "app.log").write_text("INFO up\nERROR one\nERROR two\n")
    (logs / "old" / "app.log").write_text("ERROR long ago\n")
    (logs / "notes.txt").write_text("nothing to add\n")
    path = directory / "suite.yaml"
    path.write_text(
        yaml.safe_dump({"name": "logs", **suite_fields, "tasks": list(tasks)}, sort_keys=False)
    )
    return path


def make_task(name, **overrides):
    """Return `COUNT_TASK` with `name` as its id and prompt, and with `overrides` applied."""
    return {**COUNT_TASK, "id": name, "prompt": name, **overrides}


def make_fix_task(name, **overrides):
    verify = {"command": "python3 -m unittest", "files": "hidden"}
    task = {"id": name, "prompt": name, "workspace": ".", "reference": [FIX_COMMAND]}
    return {**task, "verify": verify, **overrides}


def write_fix_suite(directory, *tasks):
    """Write a suite of `tasks` into a project that also contains its hidden test."""
    (directory / "tax.py").write_text("RATE = 5\n")
    (directory / "hidden").mkdir()
    (directory / "hidden/test_tax.py").write_text(HIDDEN_TEST)
    return write_suite(directory, *tasks)


def write_predict_suite(directory, count=1):
    """Write a predict suite with `count` tasks to `directory`, and return its path.

    Its trials start no server, which keeps the provider and resume tests fast.
    """
    tasks = [
        {
            "id": f"case-{number}",
            "path": f"{number}.sh",
            "script": "echo hi; exit 3\n",
            "measured": {"3.2.57": {"exit_code": 3, "last_line": "hi"}},
        }
        for number in range(count)
    ]
    return write_suite(directory, *tasks, kind="predict", truth="3.2.57")


def make_plan(suite, model="scripted:careful", trials=1, **settings):
    return RunPlan(str(suite), RunSettings(model=model, trials=trials, **settings))


def read_trial_files(run_directory, name="grade.json"):
    """Return the parsed JSON file `name` of every trial in `run_directory`, keyed by `TASK/N`."""
    return {
        f"{path.parts[-3]}/{path.parts[-2]}": json.loads(path.read_text())
        for path in sorted(run_directory.glob(f"trials/*/*/{name}"))
    }


def read_failure_classes(run_directory):
    return {
        trial: grade["failure_class"] for trial, grade in read_trial_files(run_directory).items()
    }


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
