"""Selection and execution of the recorded calls that can be replayed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcp_shell.core.model import CallRecord, Grade, Outcome
from mcp_shell.core.stages import LoggedCall
from mcp_shell.evaluation.replay.comparison import CallComparison
from mcp_shell.evaluation.replay.git_history import LATER_COMMITS, has_later_commits
from mcp_shell.evaluation.replay.nondeterminism import uses_temp_directory
from mcp_shell.evaluation.replay.relocation import Relocation
from mcp_shell.evaluation.replay.result import (
    ChangeCause,
    ReplayResult,
    ReplayStatus,
    ReplaySummary,
)
from mcp_shell.evaluation.suites.tools import to_tool_call
from mcp_shell.guard.core import Guard
from mcp_shell.lint.call_analysis import copy_labels
from mcp_shell.sandbox import temp_files
from mcp_shell.secrets.masking import MASK_PATTERN, mask_secrets

_EXTERNAL_CALL_REASON = (
    "it comes from an agent's log or built-in shell, and such calls are never replayed"
)


def replay_calls(calls: Iterable[CallRecord | LoggedCall], guard: Guard) -> list[ReplayResult]:
    """Replay `calls` through `guard`, and return one result per distinct call in input order.

    Calls run one session at a time in their recorded order, which a collector may not have
    preserved.
    """
    unique_calls: dict[object, CallRecord] = {}
    for index, call in enumerate(map(_to_record, calls)):
        key = index if call.id is None else (call.id, call.command, call.started_ns)
        unique_calls.setdefault(key, call)
    sessions = defaultdict(list)
    for call in sorted(unique_calls.values(), key=lambda call: call.started_ns or 0):
        sessions[call.session].append(call)
    results = {
        id(call): result
        for session in sessions.values()
        for call, result in zip(session, _replay_session(session, guard), strict=True)
    }
    return [results[id(call)] for call in unique_calls.values()]


def _to_record(call: CallRecord | LoggedCall) -> CallRecord:
    """Return `call` as a record. A logged call becomes one without output, which a replay skips."""
    if isinstance(call, CallRecord):
        return call
    return copy_labels(call, CallRecord(mask_secrets(call.request.command)[0], Outcome.ABORTED))


def clear_temp_directory(guard: Guard) -> None:
    """Delete the contents of `$TMPDIR`, and the overlays, which have the same lifetime."""
    guard.discard_overlays()
    if guard.session_info.temp_directory:
        temp_files.reset_directory(guard.session_info.temp_directory)


def grade_replay(calls: Iterable[CallRecord], guard: Guard) -> Grade:
    """Return the state consistency grade: whether replaying `calls` gives the recorded output."""
    summary = ReplaySummary()
    for result in replay_calls((call for call in calls if not call.injected), guard):
        summary.add_result(result)
    return summary.grade


def _replay_session(calls: list[CallRecord], guard: Guard) -> Iterator[ReplayResult]:
    is_temp_directory_unstable = False
    incomplete_overlays: set[str] = set()
    for call in calls:
        if call is calls[0] or call.session_info.temp_directory is None:
            clear_temp_directory(guard)
        if call.overlay in incomplete_overlays:
            reason = "an earlier call in its overlay was not replayed, so its files may differ"
            result = ReplayResult.from_call(call, ReplayStatus.SKIPPED, reason)
        else:
            result = _replay_call(call, guard, is_temp_directory_unstable)
        has_run = call.outcome is not Outcome.REFUSED and not call.injected
        is_persistent = call.session_info.temp_directory is not None
        if call.overlay and is_persistent and has_run and result.status is ReplayStatus.SKIPPED:
            incomplete_overlays.add(call.overlay)
        if call.session_info.temp_directory and uses_temp_directory(call) and not call.injected:
            is_temp_directory_unstable |= result.status is ReplayStatus.SKIPPED or bool(
                result.depends_on
            )
        yield result


def _replay_call(call: CallRecord, guard: Guard, is_temp_directory_unstable: bool) -> ReplayResult:
    def build_skipped_result(reason: str) -> ReplayResult:
        return ReplayResult.from_call(call, ReplayStatus.SKIPPED, reason)

    if call.session_info.confined is None:
        return build_skipped_result(_EXTERNAL_CALL_REASON)
    if call.injected:
        return build_skipped_result("its failure was a fault that the suite injected")
    if call.outcome is Outcome.ABORTED:
        return build_skipped_result("it was cancelled, so there is no result to compare")
    if call.outcome is Outcome.REFUSED and not _has_reached_policy_check(call):
        return build_skipped_result("it was rejected before the policy check")
    if MASK_PATTERN.search(call.command):
        return build_skipped_result(
            "a secret in the command was masked, so the original command is unknown"
        )
    temp_directories = (call.session_info.temp_directory, guard.session_info.temp_directory)
    relocation = Relocation(call.session_info.roots, guard.workspace.roots, temp_directories)
    if root := relocation.find_unpaired_root(call.command, call.cwd or "", *call.reads):
        return build_skipped_result(f"it used the root {root}; pass an additional --root")
    if (command := relocation.relocate_command(call.command)) is None:
        return build_skipped_result(
            "it quotes the root's path, and the new path requires different quoting"
        )
    cwd = call.cwd and relocation.relocate_text(call.cwd)
    replayed_call = guard.call(
        command, cwd=cwd, timeout_s=call.timeout_s, max_chars=call.max_chars, overlay=call.overlay
    )
    if call.arguments is not None:
        replayed_call = to_tool_call(replayed_call, call.tool, call.arguments)
    result = CallComparison(
        call, replayed_call, relocation, is_temp_directory_unstable
    ).build_result()
    if result.cause is ChangeCause.UNKNOWN and has_later_commits(call, cwd, guard):
        result = build_skipped_result(f"it depends on {LATER_COMMITS}")._replace(
            depends_on=LATER_COMMITS
        )
    return result._replace(new_record=replace(replayed_call, session=call.session))


def _has_reached_policy_check(call: CallRecord) -> bool:
    """Return True if `call` reached the policy check.

    Otherwise the trace may lack its actual cwd or command, and a replay would run something else.
    """
    return call.cwd is not None and all(
        finding.rule != "invalid-command" for finding in call.findings
    )
