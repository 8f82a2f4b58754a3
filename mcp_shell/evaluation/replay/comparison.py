"""Comparison of a recorded call with its replay: whether the result changed, and why."""

import difflib
import os
from collections.abc import Iterator

from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.bash.tree import Conditional, ParseError, Word
from mcp_shell.command.invocation import Invocation, collect_invocations
from mcp_shell.command.program import NondeterminismSource, Trait
from mcp_shell.core.model import CallRecord, Outcome
from mcp_shell.evaluation.replay.nondeterminism import analyze_nondeterminism, uses_temp_directory
from mcp_shell.evaluation.replay.outputs import OutputPair
from mcp_shell.evaluation.replay.relocation import Relocation
from mcp_shell.evaluation.replay.result import ChangeCause, ReplayResult, ReplayStatus

_ROOT_NAME_SOURCE = "the name of the root"
_EARLIER_CALL_SOURCE = "what an earlier call left in scratch"


class CallComparison:
    def __init__(
        self,
        recorded: CallRecord,
        replayed: CallRecord,
        relocation: Relocation,
        is_temp_directory_unstable: bool = False,
    ) -> None:
        """Prepare to compare the `recorded` call with the `replayed` one.

        `is_temp_directory_unstable` means that an earlier call may have left different files in the
        temp directory than it did during the recording.
        """
        self._recorded, self._replayed = recorded, replayed
        self._nondeterminism = analyze_nondeterminism(
            recorded.command, is_temp_directory_known=bool(recorded.session_info.temp_directory)
        )
        self._uses_unstable_temp_directory = is_temp_directory_unstable and uses_temp_directory(
            recorded
        )
        if recorded.outcome is Outcome.TIMEOUT:
            self._nondeterminism = self._nondeterminism._replace(
                depends_on=NondeterminismSource.CLOCK
            )
        roots = (recorded.session_info.roots, replayed.session_info.roots)
        self._stdout = OutputPair(recorded.stdout, replayed.stdout, *roots, relocation)
        self._stderr = OutputPair(recorded.stderr, replayed.stderr, *roots, relocation)
        self._recorded_digests = {
            relocation.relocate_text(path): digest for path, digest in recorded.reads.items()
        }
        self._modified_paths = [
            path for path in self._recorded_digests if self._is_path_modified(path)
        ]
        if temp_directory := replayed.session_info.temp_directory:
            self._modified_paths = [
                path for path in self._modified_paths if not path.startswith(f"{temp_directory}/")
            ]

    def build_result(self) -> ReplayResult:
        """Return whether the call is the same, changed or skipped, with the reason and a diff."""
        recorded, replayed = self._recorded, self._replayed
        base_result = ReplayResult.from_call(recorded, ReplayStatus.SAME)._replace(
            depends_on=self._nondeterminism.depends_on
        )
        # Even rg preserves the line order within a single file.
        is_single_file = len(self._recorded_digests) == 1 and any(
            not path.endswith("/") for path in self._modified_paths
        )
        ignore_order = self._nondeterminism.is_unordered and not is_single_file
        stream_matches = [
            pair.is_equivalent(ignore_order=ignore_order) for pair in (self._stdout, self._stderr)
        ]
        is_same_status = (recorded.outcome, recorded.exit_code) == (
            replayed.outcome,
            replayed.exit_code,
        )
        if is_same_status and all(stream_matches):
            return base_result
        if is_same_status and False not in stream_matches:
            return base_result._replace(
                status=ReplayStatus.SKIPPED, reason="its output is too large to compare"
            )
        if nondeterminism_source := self._find_nondeterminism_source(is_same_status):
            return base_result._replace(
                status=ReplayStatus.SKIPPED,
                reason=f"it depends on {nondeterminism_source}",
                depends_on=nondeterminism_source,
            )
        cause, reason = self._diagnose_change(is_same_output=all(stream_matches))
        diff = "\n".join(self._iter_diff_lines(stream_matches, ignore_order))
        return base_result._replace(
            status=ReplayStatus.CHANGED, reason=reason, cause=cause, diff=diff
        )

    def _is_path_modified(self, path: str) -> bool:
        recorded_digest, replayed_digest = (
            self._recorded_digests[path],
            self._replayed.reads.get(path),
        )
        return recorded_digest is not None and (
            recorded_digest != replayed_digest if replayed_digest else not os.path.lexists(path)
        )

    def _find_nondeterminism_source(self, is_same_status: bool) -> str | None:
        """Return the nondeterminism source that explains the difference.

        Return None if there is no such source, or if there is evidence of a real change.
        """
        nondeterminism, stdout = self._nondeterminism, self._stdout
        if is_same_status and stdout.differs_only_in_diff_times():
            return NondeterminismSource.FILE_TIMES
        if self._modified_paths or self._has_refusal_changed():
            return None
        if self._uses_unstable_temp_directory:
            return _EARLIER_CALL_SOURCE
        if is_same_status and stdout.differs_only_in_root_names():
            return _ROOT_NAME_SOURCE
        if is_same_status and nondeterminism.is_unordered and stdout.differs_only_in_word_order():
            return NondeterminismSource.ORDER
        if nondeterminism.depends_on:
            has_error_state_changed = (
                bool(self._recorded.stderr.size) != bool(self._replayed.stderr.size)
                and not is_same_status
            )
            has_change_evidence = has_error_state_changed or stdout.lists_different_files(
                is_complete=nondeterminism.is_listing_only
            )
            return None if has_change_evidence else nondeterminism.depends_on
        line_count = min(len(text.splitlines()) for text in stdout.relocated_texts)
        return (
            NondeterminismSource.ORDER
            if is_same_status
            and line_count >= (nondeterminism.sampled_line_count or line_count + 1)
            else None
        )

    def _has_refusal_changed(self) -> bool:
        return (self._recorded.outcome is Outcome.REFUSED) != (
            self._replayed.outcome is Outcome.REFUSED
        )

    def _diagnose_change(self, is_same_output: bool) -> tuple[ChangeCause, str]:
        recorded_session, replayed_session = (
            self._recorded.session_info,
            self._replayed.session_info,
        )
        if self._modified_paths:
            names = ", ".join(
                _format_path(path, replayed_session.roots[0]) for path in self._modified_paths[:5]
            )
            overflow_suffix = (
                f" and {len(self._modified_paths) - 5:,} more"
                if len(self._modified_paths) > 5
                else ""
            )
            return ChangeCause.WORKSPACE, f"the workspace changed: {names}{overflow_suffix}"
        if self._has_refusal_changed():
            cause = (
                ChangeCause.UNKNOWN
                if recorded_session.policy_digest == replayed_session.policy_digest
                else ChangeCause.GUARD
            )
            if self._replayed.outcome is not Outcome.REFUSED:
                return cause, "it was refused, and now it runs"
            detail = "".join(f": {finding.message}" for finding in self._replayed.findings[:1])
            return cause, f"it is now refused{detail}"
        if is_same_output and self._recorded.exit_code == self._replayed.exit_code:
            return ChangeCause.GUARD, "the output is identical, but is now classified differently"
        if not self._has_complete_digests():
            return ChangeCause.UNKNOWN, "the trace does not show whether the workspace changed"
        if recorded_session.bash_version != replayed_session.bash_version:
            return (
                ChangeCause.GUARD,
                f"bash was {recorded_session.bash_version} and is {replayed_session.bash_version}",
            )
        return ChangeCause.RESULT, "the same workspace produced a different result"

    def _has_complete_digests(self) -> bool:
        """Return True if the recorded digests cover all workspace content that the call read."""
        if uses_temp_directory(self._recorded):
            return False
        if (
            self._recorded_digests != dict(self._replayed.reads)
            or None in self._recorded_digests.values()
        ):
            return False
        try:
            script = parse_script(self._recorded.command)
        except ParseError:
            return False
        if script.find_nodes(Conditional) or any(word.is_glob for word in script.find_nodes(Word)):
            return False
        return all(map(_reads_only_known_inputs, collect_invocations(script)))

    def _iter_diff_lines(
        self, stream_matches: list[bool | None], ignore_order: bool
    ) -> Iterator[str]:
        if (recorded_outcome := _format_outcome(self._recorded)) != _format_outcome(self._replayed):
            yield from (f"-{recorded_outcome}", f"+{_format_outcome(self._replayed)}")
        streams = (("stdout", self._stdout), ("stderr", self._stderr))
        for (name, pair), is_same in zip(streams, stream_matches, strict=True):
            if is_same:
                continue
            recorded_lines, replayed_lines = (text.splitlines() for text in pair.relocated_texts)
            if ignore_order:
                recorded_lines, replayed_lines = sorted(recorded_lines), sorted(replayed_lines)
            labels = (f"recorded {name}", f"replayed {name}")
            lines = list(
                difflib.unified_diff(recorded_lines, replayed_lines, *labels, n=2, lineterm="")
            )
            yield from lines
            if not lines or pair.is_truncated:
                sizes = f"{pair.recorded.size:,} bytes recorded, {pair.replayed.size:,} replayed"
                yield f"{name} has a different hash, and the diff is incomplete ({sizes})"


def _reads_only_known_inputs(invocation: Invocation) -> bool:
    reads_input = invocation.reads_contents or invocation.reads_stdin
    return Trait.PURE in invocation.traits or (
        reads_input and Trait.OPENS_ANY_FILE not in invocation.traits
    )


def _format_path(path: str, root: str) -> str:
    name = os.path.relpath(path, root)
    return f"a file under {name}/" if path.endswith("/") else name


def _format_outcome(call: CallRecord) -> str:
    return f"[{call.outcome}]" + ("" if call.exit_code is None else f" exit {call.exit_code}")
