"""Detection of commits that were made after a recorded call read git's history or status."""

from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.bash.tree import ParseError
from mcp_shell.command.invocation import collect_invocations
from mcp_shell.core.model import CallRecord
from mcp_shell.guard.core import Guard

LATER_COMMITS = "git's history, which has later commits"
_WORK_TREE_SUBCOMMANDS = ("grep", "ls-files", "check-ignore", "check-attr", "config")


def has_later_commits(call: CallRecord, cwd: str | None, guard: Guard) -> bool:
    """Return True if `call` read git's history or status, and HEAD or a commit is newer than it."""
    try:
        invocations = collect_invocations(parse_script(call.command))
    except ParseError:
        return False
    subcommands = {item.subcommand for item in invocations if item.family == "git"}
    if call.started_ns is None or subcommands.issubset(_WORK_TREE_SUBCOMMANDS):
        return False
    # A commit that was pulled or checked out later may be older. The reflog has its arrival time.
    rev_list = f"git rev-list --max-count=1 --max-age={call.started_ns // 10**9}"
    query = f"{rev_list} --all; {rev_list} --walk-reflogs HEAD --"
    directories = dict.fromkeys(filter(None, [cwd, *guard.workspace.roots]))
    return any(guard.call(query, cwd=directory).stdout.text for directory in directories)
