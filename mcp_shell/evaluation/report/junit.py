"""Writer of JUnit XML reports, which CI systems display as test results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from mcp_shell.core.model import Trial
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.replay.result import ReplayResult, ReplayStatus
from mcp_shell.evaluation.report import formatting
from mcp_shell.evaluation.report.private_file import open_private_file
from mcp_shell.evaluation.scoring.gates import GateResult
from mcp_shell.evaluation.scoring.reliability import OutcomeCounts
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.trials import TaskSummary
from mcp_shell.secrets.excerpts import format_excerpt


def write_junit(path: Path, score: Score, gate_results: Sequence[GateResult] = ()) -> None:
    """Write `score` to `path` with a test case per gate, one per task and one for call metrics.

    An incomplete run has one more case, which fails.
    """
    counts = score.calls.overall
    suites = {
        "run": [_build_incomplete_case(reasons)]
        if (reasons := score.list_incomplete_reasons())
        else [],
        "gates": [_build_gate_case(gate_result) for gate_result in gate_results],
        "tasks": [_build_task_case(task) for task in score.trials.tasks],
        "calls": [_build_reliability_case(counts)] if counts.total else [],
    }
    output_lines = [*map(formatting.format_run_summary, score.runs), *score.notes, *score.warnings]
    _write_suites(path, suites, output_lines)


def write_replay_junit(path: Path, results: Sequence[ReplayResult]) -> None:
    """Write `results` to `path` with a test case per replayed call."""
    cases = []
    for number, result in enumerate(results, start=1):
        cases.append(case := _build_test_case("replay", f"{number}: {result.command}"))
        if result.status is not ReplayStatus.SAME:
            tag = "failure" if result.status is ReplayStatus.CHANGED else "skipped"
            detail = SubElement(case, tag, message=format_excerpt(result.reason or ""))
            detail.text = "\n".join(map(format_excerpt, (result.diff or "").splitlines()))
    _write_suites(path, {"replay": cases})


def _write_suites(
    path: Path, suites: Mapping[str, list[Element]], output_lines: Sequence[str] = ()
) -> None:
    root = Element("testsuites", name="mcp-shell")
    for name, cases in suites.items():
        if cases:
            suite = SubElement(root, "testsuite", name=name)
            suite.extend(cases)
            _set_count_attributes(suite)
            if output_lines:
                SubElement(suite, "system-out").text = "\n".join(map(format_excerpt, output_lines))
    _set_count_attributes(root)
    indent(root)
    with open_private_file(path) as file:
        ElementTree(root).write(file, encoding="unicode", xml_declaration=True)


def _build_test_case(suite: str, name: str) -> Element:
    return Element("testcase", classname=f"mcp-shell.{suite}", name=format_excerpt(name))


def _build_incomplete_case(reasons: Sequence[str]) -> Element:
    """Return a failing case, without which the finished tasks of a partial run could all pass."""
    case = _build_test_case("run", "complete")
    failure = SubElement(
        case, "failure", message=format_excerpt(f"the run is incomplete: {reasons[0]}")
    )
    failure.text = "\n".join(map(format_excerpt, reasons))
    return case


def _build_gate_case(gate_result: GateResult) -> Element:
    case = _build_test_case(
        "gates",
        str(gate_result.gate) + ("" if gate_result.task is None else f" [{gate_result.task}]"),
    )
    if not gate_result.passed:
        SubElement(
            case, "failure", message=format_excerpt(formatting.format_gate_result(gate_result))
        )
    return case


def _build_task_case(task: TaskSummary) -> Element:
    case = _build_test_case("tasks", task.id)
    trials = [entry.trial for entry in task.entries]
    if duration_ns := sum(trial.duration_ns or 0 for trial in trials):
        case.set("time", f"{duration_ns / 1e9:.3f}")
    if not task.scored_count:
        SubElement(case, "skipped", message="no trial was scored")
    elif task.passes < task.scored_count:
        message = f"passed {task.passes} of {format_count(task.scored_count, 'trial')}"
        failure = SubElement(case, "failure", message=message)
        failure.text = "\n".join(
            _format_failure_reasons(trial) for trial in task.scored_trials if not trial.passed
        )
    return case


def _format_failure_reasons(trial: Trial) -> str:
    reasons = [trial.failure_class or "failed", *trial.reasons]
    return format_excerpt(f"trial {trial.trial}: {'; '.join(reasons)}")


def _build_reliability_case(counts: OutcomeCounts) -> Element:
    case = _build_test_case("calls", "reliability")
    if not counts.scored_count:
        SubElement(case, "skipped", message="no call has a known result")
    SubElement(case, "system-out").text = (
        f"{formatting.format_outcome_counts(counts)}\n"
        f"by exit code: {formatting.format_percent(counts.by_exit_code, signed=True)}\n"
        f"strict: {formatting.format_percent(counts.strict, signed=True)}"
    )
    return case


def _set_count_attributes(parent: Element) -> None:
    """Set the test, failure, skip and error counts of `parent` from its descendants."""
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        parent.set(name, str(sum(1 for _ in parent.iter(tag))))
    parent.set("errors", "0")
