"""The tool description and server instructions that a model reads.

Each is self-contained: some clients forward only the description, and others show only the
instructions until the model requests more.
"""

import os
from collections.abc import Sequence

from mcp_shell.guard.checker import make_checker
from mcp_shell.guard.core import Guard
from mcp_shell.lint.analysis.flavors import describe_flavors
from mcp_shell.policy.load import load_policy
from mcp_shell.policy.model import ExecutionScope

MAX_CHARS = 1_499

NO_PROJECT_DESCRIPTION = (
    "This server was started outside any project, so its read-only `shell` refuses each call. "
    "The user must start the agent in a project's directory, or give the server --root."
)
_INSTRUCTIONS = """\
The `shell` tool runs bash on the user's files. {safety}Prefer it to any other shell for all that \
changes nothing: reading and searching files, git history, logs, data{tests}. Call it with \
{{command}}. Its reply warns when a command silently did something other than you meant."""
_SANDBOX_NOTICE = "The kernel keeps it read-only, so it needs no approval. "
_DESCRIPTION = """\
Run a {kind}bash {version} command. {location} Pipes, &&, cd, globs, loops, $(...) and heredocs \
work; variables and cd do not carry over. {code}{scratch}{overlays} The network, secret files and \
paths outside {roots} are refused. stdin is empty. Timeout {timeout:g} s. Output past {chars:,} \
characters loses its middle; the reply says how to get it.
The reply starts with [ok], [suspect], [failed], [refused] or [timeout]. [suspect] means the \
command probably did not do what you meant: read the warning and retry.
{flavors}Programs: bash builtins, """
_OVERLAY_DESCRIPTION = (
    " To edit, check out, stash or bisect, pass `overlay` (any name): a private, writable view "
    "that lasts as $TMPDIR does. The user's files stay unchanged; `git diff` gives the patch."
)
_DEFAULT_OVERLAY_DESCRIPTION = " The workspace is writable too, and edits last between calls."
_EXECUTION_DESCRIPTIONS = {
    ExecutionScope.LISTED: "",
    ExecutionScope.SCRIPTS: "The project's scripts, tests and linters run, in its own "
    "environment. ",
    ExecutionScope.EXECUTABLES: "The project's builds, programs and tests run, offline, in its own "
    "environment. ",
}
# The programs of the `minimal` policy whose availability a model would not assume.
_NOTABLE_PROGRAMS = (
    "cat",
    "diff",
    "find",
    "git",
    "grep",
    "jq",
    "ls",
    "pdftotext",
    "rg",
    "xargs",
    "zstd",
)
_STANDARD_PROGRAMS_SUFFIX = ", and the usual file and text tools"


def build_instructions(guard: Guard) -> str:
    return _INSTRUCTIONS.format(
        safety=_SANDBOX_NOTICE if guard.sandbox.confined else "",
        tests="" if guard.policy.runs is ExecutionScope.LISTED else ", and running tests",
    )


def build_tool_description(
    guard: Guard, roots: Sequence[str], *, persistent_temp_directory: bool
) -> str:
    """Return the `shell` tool's description, which contains no paths if `roots` is empty.

    The sandbox of `guard` must have started, but its self-test need not have finished.
    """
    policy, lifetime = guard.policy, "between calls" if persistent_temp_directory else "one call"
    temp_directory = f"Write temporary files to $TMPDIR, which lasts {lifetime}."
    text = _DESCRIPTION.format(
        version=make_checker(policy=policy, shell=guard.sandbox.shell).bash,
        location=_describe_roots(guard, roots),
        code=_EXECUTION_DESCRIPTIONS[policy.runs],
        scratch=temp_directory if policy.writes_temp_directory else "Nothing can be written.",
        roots="the roots" if roots else "the workspace",
        kind="" if guard.default_overlay else "read-only ",
        overlays=_describe_overlays(guard),
        timeout=policy.limits.timeout_s,
        chars=policy.limits.output_chars,
        flavors=describe_flavors(guard.sandbox.programs),
    )
    return text + _format_programs(guard, MAX_CHARS - len(text))


def _describe_overlays(guard: Guard) -> str:
    if guard.default_overlay:
        return _DEFAULT_OVERLAY_DESCRIPTION
    return _OVERLAY_DESCRIPTION if guard.policy.allows_overlays and guard.sandbox.confined else ""


def _describe_roots(guard: Guard, roots: Sequence[str]) -> str:
    if not roots:
        return "Calls start in the workspace."
    if guard.workspace.start is None:
        return f"Roots: {_join_truncated(roots, ', ', 250)}. Calls start in the first."
    # Do not list the work trees: they change, and a client reads the description only once.
    relative_start = os.path.relpath(guard.start, roots[0])
    start = (
        "there"
        if relative_start == "."
        else f"in its directory {_join_truncated([relative_start], '', 80)}"
    )
    return (
        f"Roots: {_join_truncated(roots[:1], '', 150)} and its git worktrees. Calls start {start}."
    )


def _format_programs(guard: Guard, max_chars: int) -> str:
    """List the installed programs in at most `max_chars` characters, non-standard ones first."""
    standard_programs = load_policy("minimal").programs.keys()
    names = sorted(
        guard.sandbox.programs,
        key=lambda n: (n in standard_programs and n not in _NOTABLE_PROGRAMS, n),
    )
    if not standard_programs <= guard.policy.programs.keys():
        return _join_truncated(names, " ", max_chars)
    listed_names = [
        name for name in names if name in _NOTABLE_PROGRAMS or name not in standard_programs
    ]
    return (
        _join_truncated(listed_names, " ", max_chars - len(_STANDARD_PROGRAMS_SUFFIX))
        + _STANDARD_PROGRAMS_SUFFIX
    )


def _join_truncated(names: Sequence[str], separator: str, max_chars: int) -> str:
    """Join as many `names` as fit in `max_chars` characters, and append the omitted count."""
    for count in range(len(names), 0, -1):
        suffix = f" and {len(names) - count} more" if count < len(names) else ""
        if len(text := separator.join(names[:count]) + suffix) <= max_chars:
            return text
    return "..." + names[0][3 - max_chars :] if names else ""
