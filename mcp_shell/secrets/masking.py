"""Replaces passwords and keys with placeholders, so that no reply or trace contains them."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from mcp_shell.core.model import CallRecord, ExecutedCommand, Finding
from mcp_shell.secrets.detection import HINTS, SecretSpan, detect_secrets

MASK = "[masked]"
"""The placeholder of the first secret. Later ones are numbered, as in `[masked-2]`."""
MASK_PATTERN = re.compile(r"\[masked(?:-\d+)?\]")
_MAX_PLACEHOLDERS = 100_000

type MaskFunction = Callable[[str], tuple[str, int]]
"""A function that returns its argument with secrets masked, and the number of masked spans."""


class Placeholders:
    """Assigns each distinct secret its own placeholder, in order of first use. Thread-safe."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._count = 0
        self._lock = threading.Lock()

    def replace_spans(self, text: str, spans: Iterable[SecretSpan]) -> tuple[str, int]:
        """Return `text` with `spans` replaced, and their number after overlapping ones merge."""
        segments: list[str] = []
        previous_end = 0
        for start, end, value, _ in _merge_spans(spans):
            # Each line is replaced separately to preserve the line numbers after a private key.
            placeholder = self._get_placeholder(value)
            segments += text[previous_end:start], re.sub(r"[^\r\n]+", placeholder, text[start:end])
            previous_end = end
        return "".join(segments) + text[previous_end:], len(segments) // 2

    def _get_placeholder(self, value: str) -> str:
        with self._lock:
            if (number := self._numbers.get(hash(value))) is None:
                if len(self._numbers) == _MAX_PLACEHOLDERS:
                    self._numbers.clear()
                number = self._numbers[hash(value)] = self._count = self._count + 1
        return MASK if number == 1 else f"[masked-{number}]"


def mask_secrets(text: str) -> tuple[str, int]:
    """Return `text`, which is of unknown origin, with its secrets masked, and their number."""
    spans = detect_secrets(text)
    return Placeholders().replace_spans(text, spans) if spans else (text, 0)


def mask_call(
    call: CallRecord,
    mask: MaskFunction = mask_secrets,
    has_known_value: Callable[[str], object] = lambda _: False,
) -> CallRecord:
    """Return `call` with `mask` applied, except to its output, which is masked on capture.

    `has_known_value` tests text for the secrets that `mask` knows by value.
    """
    evidence = call.evidence
    evidence_values = evidence and (evidence.executions, evidence.probe_results)
    # Most calls contain no hint, so one combined search avoids searching each string.
    searchable_text = repr(
        (call.command, call.cwd, call.findings, call.programs, call.reads, evidence_values)
    )
    lowered_text = searchable_text.lower()
    hints = [hint for hint in HINTS if hint in lowered_text]
    if has_known_value(searchable_text):
        hints = [""]
    if not hints:
        return call

    def mask_text(text: str) -> str:
        return mask(text)[0] if any(map(text.lower().__contains__, hints)) else text

    evidence = evidence and evidence._replace(
        executions=tuple(_mask_execution(item, mask_text) for item in evidence.executions),
        probe_results=_mask_json(dict(evidence.probe_results), mask_text),
    )
    return replace(
        call,
        command=mask_text(call.command),
        cwd=call.cwd and mask_text(call.cwd),
        findings=tuple(_mask_finding(finding, mask_text) for finding in call.findings),
        evidence=evidence,
        programs=tuple(map(mask_text, call.programs)),
        reads={mask_text(path): digest for path, digest in call.reads.items()},
    )


def _merge_spans(spans: Iterable[SecretSpan]) -> Iterator[SecretSpan]:
    """Yield the unions of overlapping `spans`, in order, each with the value of its longest."""
    merged = None
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged.end:
            longest = max(merged, span, key=lambda span: span.end - span.start)
            merged = SecretSpan(merged.start, max(merged.end, span.end), longest.value)
            continue
        if merged:
            yield merged
        merged = span
    if merged:
        yield merged


def _mask_execution(execution: ExecutedCommand, mask_text: Callable[[str], str]) -> ExecutedCommand:
    return execution._replace(
        argv=tuple(map(mask_text, execution.argv)), cwd=execution.cwd and mask_text(execution.cwd)
    )


def _mask_finding(finding: Finding, mask_text: Callable[[str], str]) -> Finding:
    """Mask the message of `finding`, and drop its suggestion if masking would break it."""
    suggestion = finding.suggestion
    return finding._replace(
        message=mask_text(finding.message),
        suggestion=None if suggestion and mask_text(suggestion) != suggestion else suggestion,
    )


def _mask_json(value: Any, mask_text: Callable[[str], str]) -> Any:
    """Mask every string in the JSON `value`, including keys."""
    if isinstance(value, str):
        return mask_text(value)
    if isinstance(value, list):
        return [_mask_json(item, mask_text) for item in value]
    if isinstance(value, dict):
        return {mask_text(key): _mask_json(item, mask_text) for key, item in value.items()}
    return value
