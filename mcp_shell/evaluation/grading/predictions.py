"""Scoring of predicted script results, and of the baselines that they are compared with."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from mcp_shell.importers.runs.layout import ConstantBaseline, ScriptResult
from mcp_shell.importers.runs.reader import PredictedCase
from mcp_shell.importers.runs.script_results import (
    compare_script_results,
    format_script_result,
    normalize_line,
)


class Accuracy(NamedTuple):
    """Mean scores over `trials` predictions."""

    trials: int
    mean_score: float
    exit_code: float
    last_line: float
    pass_rate: float


class PredictionTable(NamedTuple):
    """A table whose cells are text, counts (int), fractions (float), or None for missing data."""

    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str | int | float | None, ...]]


class PredictionSummary(NamedTuple):
    overall: Accuracy
    confident: Accuracy | None
    """The accuracy of the predictions marked confident, or None if there are none."""
    best_constant: Accuracy
    constant_answer: ScriptResult
    coin_toss: Accuracy
    categories: dict[str, PredictionSummary]

    def to_json(self) -> dict[str, Any]:
        summary = {
            **self.overall._asdict(),
            "confident": self.confident and self.confident._asdict(),
            "best_constant": {
                **self.best_constant._asdict(),
                "answer": self.constant_answer.model_dump(),
            },
            "coin_toss": self.coin_toss._asdict(),
        }
        by_category = {
            name: category_summary.to_json() for name, category_summary in self.categories.items()
        }
        return {**summary, "by_category": by_category} if by_category else summary

    def build_tables(self) -> list[PredictionTable]:
        columns = ("trials", "score", "exit code", "last line", "both")
        return [
            PredictionTable(
                "Predictions",
                ("", *columns),
                [
                    ("all", *self.overall),
                    ("when confident", *(self.confident or (0, None, None, None, None))),
                    (f"always {format_script_result(self.constant_answer)}", *self.best_constant),
                    ("a coin toss", *self.coin_toss),
                ],
            ),
            PredictionTable(
                "Predictions by category",
                ("category", *columns, "constant", "coin"),
                [
                    (
                        name,
                        *category_summary.overall,
                        category_summary.best_constant.mean_score,
                        category_summary.coin_toss.mean_score,
                    )
                    for name, category_summary in self.categories.items()
                ],
            ),
        ]


def find_best_constant_result(actual_results: Sequence[ScriptResult]) -> ScriptResult:
    """Return the constant prediction with the highest score against `actual_results`.

    The score is a sum over the two fields, so the most frequent value of each is optimal.
    """
    [(exit_code, _)] = Counter(actual.exit_code for actual in actual_results).most_common(1)
    [(last_line, _)] = Counter(
        normalize_line(actual.last_line) for actual in actual_results
    ).most_common(1)
    return ScriptResult(exit_code=exit_code, last_line=last_line)


def compute_baseline(actual_results: Sequence[ScriptResult]) -> ConstantBaseline:
    constant = find_best_constant_result(actual_results)
    accuracy = _compute_accuracy((constant, actual) for actual in actual_results)
    return ConstantBaseline(answer=format_script_result(constant), score=accuracy.mean_score)


def summarize_predictions(cases: Sequence[PredictedCase]) -> PredictionSummary | None:
    """Summarize the accuracy of the model and the baselines, or return None if `cases` is empty.

    All are scored on the same cases, so the comparison is also valid for an incomplete run.
    """
    if not cases:
        return None
    actual_results = [case.truth for case in cases]
    constant, coin_predictions = (
        find_best_constant_result(actual_results),
        _build_coin_predictions(actual_results),
    )
    cases_by_category = defaultdict(list)
    for case in cases:
        cases_by_category[case.category].append(case)
    categories = {
        name: _summarize_cases(cases_by_category[name], constant, coin_predictions)
        for name in sorted(cases_by_category)
    }
    return _summarize_cases(cases, constant, coin_predictions)._replace(categories=categories)


def _summarize_cases(
    cases: Sequence[PredictedCase], constant: ScriptResult, coin_predictions: Sequence[ScriptResult]
) -> PredictionSummary:
    confident_cases = [case for case in cases if case.prediction and case.prediction.confident]
    # Scoring both coin outcomes on every case gives the exact expected value without random
    # sampling.
    coin_accuracy = _compute_accuracy(
        (prediction, case.truth) for case in cases for prediction in coin_predictions
    )
    return PredictionSummary(
        overall=_compute_accuracy((case.prediction, case.truth) for case in cases),
        confident=_compute_accuracy((case.prediction, case.truth) for case in confident_cases)
        if confident_cases
        else None,
        best_constant=_compute_accuracy((constant, case.truth) for case in cases),
        constant_answer=constant,
        coin_toss=coin_accuracy._replace(trials=len(cases)),
        categories={},
    )


def _build_coin_predictions(actual_results: Sequence[ScriptResult]) -> list[ScriptResult]:
    """Return the coin-toss baseline's two predictions: exit code 0 and exit code 1.

    Their last lines are the most frequent among successful and failed scripts, respectively.
    """
    predictions = []
    for exit_code in (0, 1):
        matching_results = [
            actual for actual in actual_results if bool(actual.exit_code) == bool(exit_code)
        ]
        line = find_best_constant_result(matching_results or actual_results).last_line
        predictions.append(ScriptResult(exit_code=exit_code, last_line=line))
    return predictions


def _compute_accuracy(pairs: Iterable[tuple[ScriptResult | None, ScriptResult]]) -> Accuracy:
    matches = [compare_script_results(predicted, actual) for predicted, actual in pairs]
    return Accuracy(
        trials=len(matches),
        mean_score=fmean(match.score for match in matches),
        exit_code=fmean(match.exit_code for match in matches),
        last_line=fmean(match.last_line for match in matches),
        pass_rate=fmean(all(match) for match in matches),
    )
