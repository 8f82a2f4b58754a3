"""The Python API: equivalents of the `check`, `run` and `score` commands. See docs/library.md."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from mcp_shell.core.errors import InputError, McpShellError as McpShellError
from mcp_shell.core.model import Finding as Finding, Level as Level, Outcome as Outcome
from mcp_shell.guard.checker import Checked as Checked, make_checker
lazy from mcp_shell.evaluation.scoring.score import score_paths
lazy from mcp_shell.guard.reloading import ReloadingGuard
lazy from mcp_shell.guard.reply import render_reply

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


class Result(NamedTuple):
    """The result of one guarded call, with output truncated and masked as it is for an agent."""

    outcome: Outcome
    exit_code: int | None
    stdout: str
    stderr: str
    findings: tuple[Finding, ...]
    reply: str
    """The text that the MCP tool would return."""


class Shell:
    """A thread-safe guarded shell for multiple calls, used as a context manager.

    `$TMPDIR` persists until the `with` block exits. Calls are recorded only if `traces` is set to a
    directory.
    """

    def __init__(
        self, root: Paths, *, policy: StrPath = "readonly", traces: StrPath | None = None
    ) -> None:
        self._guard = ReloadingGuard(_to_path_list(root), policy, traces)

    def __enter__(self) -> Self:
        self._guard.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._guard.__exit__(*exception)

    def run(
        self,
        command: str,
        *,
        cwd: str | None = None,
        timeout_s: float | None = None,
        max_chars: int | None = None,
        overlay: str | None = None,
    ) -> Result:
        """Run `command` and return its result. A refusal or a failure does not raise.

        `overlay` names a private, writable view of the roots, which lasts as `$TMPDIR` does.
        """
        if max_chars is not None and max_chars < 1:
            raise InputError("max_chars must be greater than 0")
        call = self._guard.call(
            command, cwd=cwd, timeout_s=timeout_s, max_chars=max_chars, overlay=overlay
        )
        streams = call.stdout.text, call.stderr.text
        return Result(call.outcome, call.exit_code, *streams, call.findings, render_reply(call))


def check(
    command: str,
    *,
    root: Paths = (),
    policy: StrPath = "readonly",
    target_bash: str | None = None,
) -> Checked:
    """Check `command` without running it. If `root` is empty, analyze only its source text."""
    return make_checker(_to_path_list(root), policy, target_bash=target_bash).check_command(command)


def run(
    command: str,
    *,
    root: Paths,
    policy: StrPath = "readonly",
    traces: StrPath | None = None,
    cwd: str | None = None,
    timeout_s: float | None = None,
    max_chars: int | None = None,
    overlay: str | None = None,
) -> Result:
    """Run `command` in a new sandbox. Use `Shell` to reuse one sandbox for multiple calls."""
    with Shell(root, policy=policy, traces=traces) as shell:
        return shell.run(
            command, cwd=cwd, timeout_s=timeout_s, max_chars=max_chars, overlay=overlay
        )


def score(
    paths: Paths,
    *,
    rejudge: bool = False,
    pass_at: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Score the traces, runs, agent logs and trial tables at `paths`.

    The result has the same keys as the output of `score --json`.
    """
    return score_paths(
        _to_path_list(paths), rejudge=rejudge, pass_at=pass_at, columns=columns
    ).to_json()


def _to_path_list(paths: Paths) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)
