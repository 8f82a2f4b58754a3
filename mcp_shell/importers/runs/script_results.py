"""Comparison of a script's predicted result with its measured result."""

from typing import NamedTuple

from mcp_shell.importers.runs.layout import ScriptResult

EXIT_CODE_WEIGHT = 0.6
LAST_LINE_WEIGHT = 0.4


class PredictionMatch(NamedTuple):
    exit_code: bool
    last_line: bool

    @property
    def score(self) -> float:
        return EXIT_CODE_WEIGHT * self.exit_code + LAST_LINE_WEIGHT * self.last_line


def compare_script_results(predicted: ScriptResult | None, actual: ScriptResult) -> PredictionMatch:
    if predicted is None:
        return PredictionMatch(exit_code=False, last_line=False)
    return PredictionMatch(
        exit_code=predicted.exit_code == actual.exit_code,
        last_line=normalize_line(predicted.last_line) == normalize_line(actual.last_line),
    )


def format_script_result(result: ScriptResult) -> str:
    return f"exit {result.exit_code}, {result.last_line!r}"


def normalize_line(line: str) -> str:
    return " ".join(line.split()).casefold()
