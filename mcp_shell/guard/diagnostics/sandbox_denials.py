"""Reports resource limits that a call exceeded and operations that the sandbox denied."""

import re
from collections.abc import Iterator

from mcp_shell.core import error_kinds
from mcp_shell.core.tier import Tier
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.guard.diagnostics.connections import describe_connection_failure
from mcp_shell.guard.diagnostics.databases import diagnose_database_error
from mcp_shell.guard.diagnostics.denial_causes import describe_denials
from mcp_shell.guard.diagnostics.workarounds import find_workaround
from mcp_shell.lint.rule import Violation

# Maps the stderr text of a denied operation to its explanation. The first match is reported.
_EXPLANATIONS_BY_ERROR = {
    "Warning: cannot read table of mounted file systems": (
        "the mount table is not readable here, so df shows no device names. Its sizes are correct."
    ),
    "cannot read table of mounted file systems": (
        "the mount table is not readable here. GNU df works with a path, as in `df -h .`; for "
        "other programs, ask the user for `--sandbox bubblewrap`."
    ),
    "failed to exec 'man'": "man pages are not available here. Use -h, as in `git log -h`.",
    "/etc/profile: Permission denied": "a login shell cannot read its profile here. Omit -l.",
    "/git/%config: ": "git's global config is read-only here. Omit --global, or use `git -c`.",
    ": Read-only file system": "only $TMPDIR and, in an overlay, the roots keep what is written.",
}
_OVERLAY_ERRORS = {
    re.compile(r"(?i)invalid cross-device link|\bEXDEV\b"): (
        "the project is a copy-on-write view here, so rename() cannot move one of its existing "
        "directories, or move a file between it and $TMPDIR. `mv` can."
    ),
    re.compile(r"(?i)value too large for defined data type|\bEOVERFLOW\b"): (
        "the project is a copy-on-write view here, in which only files that have the user's own "
        "owner and primary group can be changed. This is not a bug in the project."
    ),
}
_GENERIC_EXPLANATIONS = {
    Tier.NAMESPACES: (
        "this shell can run only the listed programs, and cannot read secret files or files "
        "outside its roots."
    ),
    Tier.ACCESS_CONTROL: (
        "this shell can write only to $TMPDIR and run only the listed programs. It cannot open "
        "network connections, read secret files or read outside its roots."
    ),
}


def check_resource_limit(call: SandboxedCall) -> Iterator[Violation]:
    if call.run.exit.limit:
        yield call.build_violation(call.run.exit.limit)


def check_sandbox_denied(call: SandboxedCall) -> Iterator[Violation]:
    """Report the most specific explanation for an error that the sandbox caused in `call`."""
    stderr = call.run.stderr.output.text
    is_isolated = call.tier is Tier.NAMESPACES
    if violation := (None if is_isolated else diagnose_database_error(call)) or find_workaround(
        call
    ):
        yield violation
    elif messages := [*filter(None, _iter_explanations(call))]:
        yield call.build_violation(" Also, ".join(messages))
    elif error := next((error for error in _EXPLANATIONS_BY_ERROR if error in stderr), None):
        yield call.build_violation(_EXPLANATIONS_BY_ERROR[error])
    elif error_kinds.matches_error_kind(error_kinds.PERMISSION_DENIED, stderr):
        yield call.build_violation(_GENERIC_EXPLANATIONS[call.tier])


def _iter_explanations(call: SandboxedCall) -> Iterator[str | None]:
    yield describe_denials(call)
    if call.tier is Tier.NAMESPACES:
        yield describe_connection_failure(call)
        if call.run.exit.code:
            yield from (
                text for error, text in _OVERLAY_ERRORS.items() if error.search(call.output)
            )
