"""State consistency: three grades that are counted separately and never merged."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mcp_shell.core.model import CallRecord, Grade, Verdict
from mcp_shell.evaluation.scoring.call_table import CallTable
from mcp_shell.evaluation.scoring.trial_index import TrialWithCalls

GRADE_DESCRIPTIONS = {
    "workspace": "the workspace is unchanged",
    "replay": "a replay gives the recorded output",
    "answer": "the answer is as recorded, and cites only what was read",
}

_UNTRACED_GRADE = Grade(Verdict.UNSCORED, "the input has no evidence for it")
# A trace can prove that a file changed, but not that the workspace is unchanged.
_DEFAULT_TRACE_GRADES = {
    "workspace": Grade(Verdict.UNSCORED, "no change was detected, but a trace records only reads"),
    "replay": Grade(Verdict.UNSCORED, "not replayed; run `mcp-shell replay`"),
    "answer": Grade(Verdict.UNSCORED, "a trace has no final answer"),
}
_MAX_CACHED_DIGESTS = 100_000


class FileChangeDetector:
    """Detector of files that two calls of one session read with different contents."""

    def __init__(self) -> None:
        self.changed_path_by_session: dict[int, str] = {}
        self._digest_hashes: dict[int, int] = {}

    def record_reads(self, call: CallRecord, session_hash: int) -> None:
        # Clearing bounds memory use. At worst, it leaves a grade unscored.
        if len(self._digest_hashes) > _MAX_CACHED_DIGESTS:
            self._digest_hashes.clear()
        for path, digest in call.reads.items():
            key, digest_hash = hash((session_hash, path)), hash(digest)
            if digest and self._digest_hashes.setdefault(key, digest_hash) != digest_hash:
                self.changed_path_by_session.setdefault(session_hash, path)


class StateConsistency:
    """The state grades of each trial, or of each session if the input has no trials."""

    def __init__(
        self, entries: Sequence[TrialWithCalls], table: CallTable, changes: FileChangeDetector
    ) -> None:
        self.unit = "trial" if entries else "session"
        self.grades: Mapping[str, Counter[Grade]] = {name: Counter() for name in GRADE_DESCRIPTIONS}
        self._session_hashes = table.session_hashes
        self._changed_path_by_session = changes.changed_path_by_session
        if entries:
            for entry in entries:
                self._add_grades(self.get_trial_grades(entry))
        else:
            for session_hash in self._changed_path_by_session:
                self._add_grades(self._get_session_grades([session_hash]))
            self._add_grades(
                _DEFAULT_TRACE_GRADES,
                len(set(table.session_hashes)) - len(self._changed_path_by_session),
            )

    def get_trial_grades(self, entry: TrialWithCalls) -> Mapping[str, Grade]:
        if entry.rows:
            grades = self._get_session_grades(self._session_hashes[row] for row in entry.rows)
        else:
            grades = dict.fromkeys(GRADE_DESCRIPTIONS, _UNTRACED_GRADE)
        return {name: entry.trial.state.get(name, grades[name]) for name in GRADE_DESCRIPTIONS}

    def count_verdicts(self, name: str, verdict: Verdict) -> int:
        return sum(self.count_reasons(name, verdict).values())

    def count_reasons(self, name: str, verdict: Verdict) -> dict[str, int]:
        """Count the reasons for `verdict` on the grade `name`, most frequent first."""
        grades = sorted(self.grades[name].items(), key=lambda entry: (-entry[1], entry[0]))
        return {grade.reason: count for grade, count in grades if grade.verdict == verdict}

    def to_json(self) -> dict[str, Any]:
        verdicts_with_reasons = (Verdict.FAIL, Verdict.UNSCORED)
        return {"unit": self.unit} | {
            name: {verdict.value: self.count_verdicts(name, verdict) for verdict in Verdict}
            | {
                "reasons": {
                    verdict.value: self.count_reasons(name, verdict)
                    for verdict in verdicts_with_reasons
                }
            }
            for name in GRADE_DESCRIPTIONS
        }

    def _get_session_grades(self, session_hashes: Iterable[int]) -> Mapping[str, Grade]:
        for session_hash in session_hashes:
            if path := self._changed_path_by_session.get(session_hash):
                failed_grade = Grade(Verdict.FAIL, f"{path} changed between two reads")
                return _DEFAULT_TRACE_GRADES | {"workspace": failed_grade}
        return _DEFAULT_TRACE_GRADES

    def _add_grades(self, grades: Mapping[str, Grade], count: int = 1) -> None:
        if count:
            for name, grade in grades.items():
                self.grades[name][grade] += count
