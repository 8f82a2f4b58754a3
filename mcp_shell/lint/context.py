"""The input of every rule: a parsed command, and all the evidence about one call of it."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import wraps
from typing import Any, NamedTuple

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Node, Script
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.core.model import Evidence
from mcp_shell.lint.probe import FINAL_STATE_PREFIX, Probe, ProbeCache
from mcp_shell.lint.probes import paths
lazy from mcp_shell.lint.workspace_reader import WorkspaceReader

CURRENT_BASH = (5, 2)
_MAX_INVOCATIONS = 20


class ProcessOutput(NamedTuple):
    """The exit code and output of the whole call. In agent logs, stdout often includes stderr."""

    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether stdout is blank, or is a count of zero."""
        return self.stdout.strip() in ("", "0")


class LintContext:
    """A command with whatever is known of its result, its files and its traced executions.

    An unknown value is None, and a rule that needs it reports nothing.
    """

    def __init__(
        self,
        command: Command,
        evidence: Evidence | None = None,
        *,
        bash: tuple[int, int] = CURRENT_BASH,
        result: ProcessOutput | None = None,
        reader: WorkspaceReader | None = None,
        client: str | None = None,
        shell: str | None = None,
    ) -> None:
        self.evidence = evidence = evidence or Evidence()
        self.command = Command(
            command.script,
            command.invocations,
            executions=evidence.executions,
            is_trace_complete=evidence.complete,
            environment=evidence.variables,
            is_directory=lambda path: self.run_probe(paths.get_path_kind, path) != "missing",
            max_invocations=_MAX_INVOCATIONS,
        )
        """The parsed command, with its values and directories narrowed by `evidence`."""
        self.bash = bash
        self.result = result
        self.probes = ProbeCache(reader, evidence.probe_results)
        self.client, self.shell = client, shell
        """The client and the name of its shell, if the command ran in the client's own shell."""
        self.outer: LintContext | None = None
        """For the script of `sh -c` or `eval`, the context of the script that contains it."""
        self.cache: dict[object, Any] = {}

    def create_inner_context(self, launcher: Invocation, script: Script) -> LintContext:
        """Return the context of `script`, the inner script that `launcher` runs."""
        inner = copy(self)
        inner.command = self.command.create_inner_command(launcher, script)
        inner.outer, inner.client, inner.cache = self, None, {}
        inner.shell = None if launcher.family == "sh" else self.shell
        return inner

    def iter_nested_contexts(self) -> Iterator[LintContext]:
        """Yield this context and, recursively, that of each inner script that may have run."""
        yield self
        for launcher in self.command.static_invocations:
            if (script := launcher.inner_script) and self.command.may_have_run(launcher.node):
                yield from self.create_inner_context(launcher, script).iter_nested_contexts()

    def get_status(self, invocation: Invocation) -> int | None:
        """Return the exit status of the simple command of `invocation`, or None if it is unknown.

        Under xargs, that is the status of xargs.
        """
        if execution := self.command.execution_by_invocation.get(invocation):
            return execution.status
        if executions := self.command.get_executions(invocation.node):
            return executions[-1].status
        if self.result and not self.outer and _get_status_sources(self) == [invocation.node]:
            return self.result.exit_code
        return None

    def get_output(self, invocation: Invocation) -> str | None:
        """Return the stdout of `invocation`, or None unless only literal echoes print beside it."""
        command = self.command
        if not self.result or self.outer or len(command.get_executions(invocation.node)) > 1:
            return None
        printers = _get_printers(self)
        prefix, suffix = "", ""
        for other in (other for other in printers if other.node is not invocation.node):
            if (text := self._get_echo_text(other)) is None:
                return None
            if other.node.start < invocation.node.start:
                prefix += text
            else:
                suffix += text
        stdout = self.result.stdout
        is_enclosed = stdout.startswith(prefix) and stdout[len(prefix) :].endswith(suffix)
        is_printed = any(other.node is invocation.node for other in printers)
        return (
            stdout[len(prefix) : len(stdout) - len(suffix)] if is_enclosed and is_printed else None
        )

    def _get_echo_text(self, echo: Invocation) -> str | None:
        words = [arg.value for arg in echo.args if arg.value is not None]
        is_literal = echo.name == "echo" and not echo.wrapper and len(words) == len(echo.args)
        ran_once = len(self.command.get_executions(echo.node)) == 1
        return " ".join(words) + "\n" if is_literal and ran_once else None

    def run_probe[**P, T](self, query: Probe[P, T], *args: P.args, **_: P.kwargs) -> T | None:
        """Return the result of `query` for `args`, or None if it cannot be run or was not recorded.

        The trace stores both as JSON, so a probe returns a few facts and never a file's text.
        """
        is_available = self.probes or query.key.startswith(FINAL_STATE_PREFIX)
        result: T | None = self.probes.get_result(query, args) if is_available else None
        return result

    def replace_node(self, node: Node, text: str) -> str:
        """Return the command's source with `node` replaced by `text`."""
        return self.apply_edits((node.span, text))

    def apply_edits(self, *edits: tuple[tuple[int, int], str]) -> str:
        """Return the command's source with each span replaced. An empty span inserts its text."""
        source = self.command.source
        for (start, end), text in sorted(edits, reverse=True):
            source = source[:start] + text + source[end:]
        return source


def cache_per_context[T](analysis: Callable[[LintContext], T]) -> Callable[[LintContext], T]:
    """Decorate `analysis` so that it runs once for each context, however many rules call it."""

    @wraps(analysis)
    def get_cached_result(context: LintContext) -> T:
        if analysis not in context.cache:
            context.cache[analysis] = analysis(context)
        result: T = context.cache[analysis]
        return result

    return get_cached_result


@cache_per_context
def _get_status_sources(context: LintContext) -> list[Node]:
    return list(flow.iter_exit_status_sources(context.command.script))


@cache_per_context
def _get_printers(context: LintContext) -> list[Invocation]:
    """Return the invocations that may have written to the call's stdout."""
    return [
        invocation
        for invocation in context.command.static_invocations
        if Trait.SILENT not in invocation.traits
        and flow.is_stdout_visible(invocation.node)
        and context.command.may_have_run(invocation.node)
    ]
