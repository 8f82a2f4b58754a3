"""Classification of trials as passed or failed by reward, for tables and harness results."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import FailureClass, MissingTrials
from mcp_shell.core.text import format_count
from mcp_shell.importers.trial_errors import is_agent_failure
from mcp_shell.secrets.excerpts import format_excerpt

REWARD_TOLERANCE = 1e-6
_MAX_MAGNITUDE = 1e15  # Larger values could overflow a sum.
MISSING_VALUES = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
# Spreadsheets localize TRUE and FALSE.
_PASS_VALUES = {
    "true",
    "pass",
    "passed",
    "success",
    "yes",
    "y",
    "wahr",
    "vrai",
    "verdadero",
    "vero",
}
_FAIL_VALUES = {"false", "fail", "failed", "failure", "no", "n", "falsch", "faux", "falso"}
# On a scale above 100, this may be a thousands separator.
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
_LETTER_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0}  # Inspect's correct, partial and incorrect.


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """Options that cannot be inferred from a file: `--pass-at` and `--column`."""

    pass_at: float | None = None
    columns: Mapping[str, str] = frozendict()


class InvalidRewardError(ValueError):
    """A value in a reward field cannot be parsed as a reward."""


class TrialVerdict(NamedTuple):
    passed: bool
    reward: float | None = None
    failure_class: FailureClass | None = None
    is_scored: bool = True


def classify_missing_reward(error: str) -> TrialVerdict:
    """Return the verdict for a trial without a reward. It is unscored unless `error` ended it."""
    if not error:
        return TrialVerdict(passed=False, is_scored=False)
    return TrialVerdict(
        passed=False,
        failure_class=FailureClass.MODEL_PROTOCOL_ERROR
        if is_agent_failure(error)
        else FailureClass.API_ERROR,
    )


class RewardClassifier:
    """Classifier for the trials of one file. It collects warnings and reports them at the end."""

    def __init__(self, options: ImportOptions, warn: Callable[[str], None]) -> None:
        self.missing_trials: list[MissingTrials] = []
        self._pass_at = options.pass_at
        self._reward_column = options.columns.get("reward")
        self._warn = warn
        self._pending_warnings: dict[str, tuple[str, int]] = {}
        self._max_reward: tuple[float, str] | None = None

    def classify_rewards(
        self, rewards: Mapping[str, object], location: str, error: str = ""
    ) -> TrialVerdict:
        """Return the verdict for a trial, based on the first of `rewards` or the `--column` one.

        `error` is the error that ended the trial, which matters only if the reward is missing.
        """
        if not rewards:
            return classify_missing_reward(error)
        name = next(iter(rewards))
        if self._reward_column:
            requested_name = normalize_column_name(self._reward_column)
            name = next(
                (
                    other_name
                    for other_name in rewards
                    if normalize_column_name(other_name) == requested_name
                ),
                name,
            )
        reward = parse_reward(rewards[name])
        if (self._pass_at or 1) > 100 and _AMBIGUOUS_COMMA_PATTERN.fullmatch(
            text := get_cell_text(rewards[name])
        ):
            message = f"`{text}` may be {text.replace(',', '')} or {text.replace(',', '.')}"
            raise InputError(f"{message}; save the rewards without a comma", location)
        passed = reward is not None and self._is_passing_reward(reward)
        if len(rewards) > 1 and not (
            self._reward_column and normalize_column_name(name) == requested_name
        ):
            self._check_agreement(rewards, name, passed, location)
        if reward is None:
            states_error = get_cell_text(rewards[name]).lower() == "error"
            return classify_missing_reward(error or ("error" if states_error else ""))
        if not isinstance(reward, bool):
            self._check_scale(reward, name, location)
        return TrialVerdict(passed, None if isinstance(reward, bool) else reward)

    def classify_scores(
        self, scores: Mapping[str, object], location: str, error: str = "", primary_name: str = ""
    ) -> TrialVerdict:
        """Return the verdict for a harness's named `scores`.

        If `primary_name` is present, the other scores are ignored unless `--column` selects one.
        """
        has_requested_score = self._reward_column and normalize_column_name(
            self._reward_column
        ) in map(normalize_column_name, scores)
        if scores and self._reward_column and not has_requested_score:
            self.add_warning(
                f"--column specifies `{self._reward_column}`, but found only {', '.join(scores)}",
                location,
            )
        return self.classify_rewards(
            {primary_name: scores[primary_name]}
            if primary_name in scores and not has_requested_score
            else scores,
            location,
            error,
        )

    @property
    def has_user_criterion(self) -> bool:
        """Whether the user set the pass criterion with `--pass-at` or `--column reward=NAME`."""
        return self._pass_at is not None or self._reward_column is not None

    def add_warning(self, message: str, location: str) -> None:
        first_location, count = self._pending_warnings.get(message, (location, 0))
        self._pending_warnings[message] = first_location, count + 1

    def report_missing_trials(
        self, reason: str, run: str | None = None, planned_count: int | None = None
    ) -> None:
        """Warn with `reason` that the file lacks trials, and add it to `missing_trials`."""
        self._warn(reason)
        self.missing_trials.append(MissingTrials(reason, run, planned_count))

    def flush_warnings(self) -> None:
        for message, (first_location, count) in self._pending_warnings.items():
            self._warn(f"{first_location}: {message} ({format_count(count, 'trial')} in all)")
        if self._max_reward and self._max_reward[0] <= 1 < (self._pass_at or 1):
            self._warn(f"{self._max_reward[1]}: no reward is above 1, so none reaches --pass-at")

    def _is_passing_reward(self, reward: float) -> bool:
        if isinstance(reward, bool):
            return reward
        return reward >= (1 if self._pass_at is None else self._pass_at) - REWARD_TOLERANCE

    def _check_scale(self, reward: float, name: str, location: str) -> None:
        if self._pass_at is None and reward > 1 + REWARD_TOLERANCE:
            raise InputError(
                f"`{format_excerpt(name, 40)}` is {reward:g}, and rewards above 1 require a pass "
                "threshold; set the minimum passing reward with --pass-at N",
                location,
            )
        if not self._max_reward or reward > self._max_reward[0]:
            self._max_reward = reward, location

    def _check_agreement(
        self, rewards: Mapping[str, object], name: str, passed: bool, location: str
    ) -> None:
        """Warn of each of `rewards` whose verdict differs from that of the reward `name`."""
        for other_name, cell in rewards.items():
            try:
                reward = parse_reward(cell)
            except InvalidRewardError:
                continue
            if reward is None or other_name == name:
                continue
            # Treat 0 and 1 as a boolean verdict, even if the other rewards use a different scale.
            if passed != (bool(reward) if reward in (0, 1) else self._is_passing_reward(reward)):
                self.add_warning(
                    f"`{name}` and `{other_name}` disagree on passing, and `{name}` counts; "
                    f"choose with --column reward={other_name}",
                    location,
                )


def parse_reward(cell: object) -> float | None:
    """Parse `cell` as a number, a bool for a pass or fail value, or None if it is missing."""
    text = get_cell_text(cell).lower()
    if text in _PASS_VALUES or text in _FAIL_VALUES:
        return text in _PASS_VALUES
    if text in MISSING_VALUES or text == "error":
        return None
    if isinstance(cell, dict) and cell:
        raise InvalidRewardError(
            f"the reward is an object with {format_excerpt(', '.join(cell), 80)}; select one of "
            "these keys with --column reward=COLUMN.KEY"
        )
    reward = _LETTER_GRADES.get(text, parse_decimal(text.removesuffix("%")))
    if reward is None:
        raise InvalidRewardError(
            f"`{format_excerpt(get_cell_text(cell), 40)}` is not a valid reward: use a number, "
            "true or false, or PASS or FAIL, and leave it empty for a trial that has no result"
        )
    return reward / 100 if text.endswith("%") else reward


def get_cell_text(cell: object) -> str:
    """Return `cell` as stripped NFC text, or "" if it is None. macOS stores accents decomposed."""
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip("\0").strip()


def parse_decimal(text: str) -> float | None:
    """Parse `text` as a number with a decimal point or comma.

    Return None if invalid or too large.
    """
    try:
        normalized = unicodedata.normalize("NFKC", text)
        number = float(normalized.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if abs(number) < _MAX_MAGNITUDE else None


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Return the column `name` in lowercase, without punctuation or whitespace."""
    return re.sub(r"[\W_]", "", get_cell_text(name)).lower()
