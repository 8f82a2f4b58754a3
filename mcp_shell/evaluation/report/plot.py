"""Layout of the pass@k and pass^k plot, which the HTML report renders as SVG."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from mcp_shell.evaluation.scoring.intervals import Estimate
from mcp_shell.evaluation.scoring.passk import PassRatesAtK

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 420, 12, 222
_MAX_POINTS, _MAX_TICKS = 200, 10
_LABEL_HEIGHT = 24


class Point(NamedTuple):
    k: int
    x: float
    y: float
    low: float
    high: float
    estimate: Estimate


class Curve(NamedTuple):
    name: str
    style: str
    points: list[Point]
    label_y: float


class Plot(NamedTuple):
    curves: list[Curve]
    x_ticks: list[Point]
    y_ticks: list[tuple[float, float]]
    """Pairs of a rate and its y coordinate."""


def build_plot(curve: Sequence[PassRatesAtK]) -> Plot | None:
    """Compute the plot of `curve`, or return None if it has fewer than two values of k.

    With only k = 1, both metrics equal the pass rate.
    """
    if len(curve) < 2:
        return None
    sampled_rates = [*curve[: -1 : ceil(len(curve) / _MAX_POINTS)], curve[-1]]
    pass_at_points = [_build_point(rates.k, len(curve), rates.pass_at_k) for rates in sampled_rates]
    pass_hat_points = [
        _build_point(rates.k, len(curve), rates.pass_hat_k) for rates in sampled_rates
    ]
    label_offset = max(0, _LABEL_HEIGHT - (pass_hat_points[-1].y - pass_at_points[-1].y)) / 2
    return Plot(
        curves=[
            Curve("pass@k", "any", pass_at_points, pass_at_points[-1].y - label_offset),
            Curve("pass^k", "all", pass_hat_points, pass_hat_points[-1].y + label_offset),
        ],
        x_ticks=pass_at_points[:: ceil(len(pass_at_points) / _MAX_TICKS)],
        y_ticks=[(rate, _compute_y_coordinate(rate)) for rate in (0, 0.25, 0.5, 0.75, 1)],
    )


def _build_point(k: int, last_k: int, estimate: Estimate) -> Point:
    x = round(_LEFT + (_RIGHT - _LEFT) * (k - 1) / (last_k - 1), 1)
    return Point(
        k,
        x,
        _compute_y_coordinate(estimate.value),
        _compute_y_coordinate(estimate.low),
        _compute_y_coordinate(estimate.high),
        estimate,
    )


def _compute_y_coordinate(rate: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * rate, 1)
