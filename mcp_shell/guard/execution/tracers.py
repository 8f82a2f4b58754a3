"""Selects the cheapest method of tracing a command that cannot change its result."""

import re
from collections.abc import Container, Sequence

from mcp_shell.command.bash.tree import (
    AndOrList,
    Expansion,
    Pipeline,
    Redirect,
    Script,
    SimpleCommand,
    Statement,
)
from mcp_shell.command.expansion import is_constant_word
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.shell import BUILTINS
from mcp_shell.core.model import ExecutedCommand
from mcp_shell.guard.execution.xtrace import TrapTracer, XtraceTracer
from mcp_shell.sandbox.bootstrap import MAX_TRACED_COMMANDS, MIN_XTRACEFD_VERSION, TraceMode

# Names and arguments with which a script could detect or interfere with tracing.
_TRACE_SENSITIVE_NAMES = re.compile(
    r"\$\{?-|SHELLOPTS|PS4|BASH_(?:XTRACEFD|COMMAND)|\$\{!\w*[@*]|__mcp_|200[<>]"
    r"|\b(?:xtrace|functrace|errtrace|allexport|extdebug|promptvars)"
)
_TRACE_SENSITIVE_ARGUMENTS = {
    **dict.fromkeys(("trap", "compgen", "enable"), ""),
    "declare": r"^(?:[-+]\w+(?: |$))*$",
    "set": r"^$|(?:^| )(?:[-+]\w*(?:[xvaTn]|o$)|verbose)",
    "shopt": r"^-\w*[op]",
}


class StaticTracer:
    """A tracer for commands whose arguments are known statically.

    If `commands` is empty, it reports no executions.
    """

    def __init__(
        self,
        source: str,
        mode: TraceMode = TraceMode.PLAIN,
        commands: Sequence[SimpleCommand] = (),
        cd: SimpleCommand | None = None,
    ) -> None:
        self.source, self.mode = source, mode
        self._cd = cd
        self._commands = commands
        self._trace_data = b""

    def append_chunk(self, chunk: bytes) -> None:
        self._trace_data = (self._trace_data + chunk)[-4096:]

    def predict_executions(self) -> list[ExecutedCommand]:
        """Return the executions that result if every command exits with status 0."""
        return self._build_executions([0] * len(self._commands))

    def parse_statuses(self) -> list[int]:
        """Return the status of each stage, or [] unless bash has reported them."""
        statuses = [int(n) for n in re.findall(rb"\d{1,3}", self._trace_data)]
        return statuses if len(statuses) == len(self._commands) else []

    def parse_executions(self, exit_code: int | None) -> tuple[list[ExecutedCommand], bool]:
        """Return the executions with their statuses, and whether the trace is complete."""
        last_status_only = [*[None] * (len(self._commands) - 1), exit_code]
        executions = self._build_executions(self.parse_statuses() or last_status_only)
        return executions, bool(executions)

    def _build_executions(self, statuses: Sequence[int | None]) -> list[ExecutedCommand]:
        command_statuses = [(self._cd, 0), *zip(self._commands, statuses, strict=False)]
        return [
            ExecutedCommand(
                tuple([word.value or "" for word in command.words]), command.start, status
            )
            for command, status in command_statuses
            if command
        ]


def select_tracer(
    script: Script,
    invocations: Sequence[Invocation],
    cwd: str,
    bash_version: tuple[int, int],
    programs: Container[str],
) -> StaticTracer | XtraceTracer:
    """Return the cheapest tracer that cannot change the result of `script`."""
    cd, remainder = _split_noop_cd(script, cwd)
    stages = _get_literal_stages(script, remainder)
    source = script.source
    if len(stages) == 1:
        name = stages[0].words[0]
        if name.start == stages[0].start and name.value in programs and name.value not in BUILTINS:
            # `exec` replaces the shell, as `bash -c` does, which avoids a fork.
            source = f"{source[: name.start]}exec {source[name.start :]}"
        return StaticTracer(source, TraceMode.PLAIN, stages, cd)
    if _has_unterminated_end(script):
        return StaticTracer(source)
    if stages:
        return StaticTracer(source, TraceMode.STATUSES, stages, cd)
    if _is_safe_to_trace(script, invocations):
        if bash_version >= MIN_XTRACEFD_VERSION:
            return XtraceTracer(script, cwd)
        if "PIPESTATUS" not in script.source:  # In old bash versions, a trap overwrites it.
            return TrapTracer(script, cwd)
    return StaticTracer(source, TraceMode.EXIT if "ERR" in source else TraceMode.PLAIN)


def _is_safe_to_trace(script: Script, invocations: Sequence[Invocation]) -> bool:
    is_too_long = len(script.find_nodes(SimpleCommand)) >= MAX_TRACED_COMMANDS
    return not (
        is_too_long
        or _TRACE_SENSITIVE_NAMES.search(script.source)
        or any(map(_may_detect_tracing, invocations))
    )


def _may_detect_tracing(invocation: Invocation) -> bool:
    if invocation.family == "eval" and invocation.inner_script is None:
        return any(name in invocation.node.text for name in _TRACE_SENSITIVE_ARGUMENTS)
    if (pattern := _TRACE_SENSITIVE_ARGUMENTS.get(invocation.family)) is None:
        return False
    return (
        re.search(pattern, " ".join(arg.format_with_placeholder("_") for arg in invocation.args))
        is not None
    )


def _split_noop_cd(script: Script, cwd: str) -> tuple[SimpleCommand | None, Statement | None]:
    """Split `script` into a leading `cd` to `cwd`, or None, and the remaining statement.

    Agents often start with `cd <cwd> &&`, which cannot fail and so needs no tracing. The statement
    is None unless `script` has exactly one.
    """
    statement = script.statements[0] if len(script.statements) == 1 else None
    if (
        isinstance(statement, AndOrList)
        and statement.operators == ["&&"]
        and not statement.background
    ):
        cd, remainder = statement.operands
        if isinstance(cd, SimpleCommand) and cd.text in (f"cd {cwd}", f"cd {cwd}/"):
            is_literal_path = len(cd.words) == 2 and cd.words[1].value == cd.text[3:]
            return (
                (cd, remainder)
                if is_literal_path and is_constant_word(cd.words[1])
                else (None, statement)
            )
    return None, statement


def _get_literal_stages(script: Script, statement: Statement | None) -> list[SimpleCommand]:
    """Return the stages of `statement` if it is one command or pipeline without expansions.

    Otherwise return an empty list.
    """
    if statement is None or any(issubclass(node_type, Expansion) for node_type in script.index):
        return []
    stages = (
        statement.stages
        if isinstance(statement, Pipeline) and not statement.negated
        else [statement]
    )
    literal_stages = [
        stage
        for stage in stages
        if isinstance(stage, SimpleCommand)
        and stage.words
        and all(map(is_constant_word, stage.words))
    ]
    return literal_stages if len(literal_stages) == len(stages) and not statement.background else []


def _has_unterminated_end(script: Script) -> bool:
    """Return True if a line appended to `script` would become part of its last command."""
    return script.source.endswith(("\\", "\\\n")) or any(
        redirect.operator in ("<<", "<<-") and redirect.target and redirect.target.end == script.end
        for redirect in script.find_nodes(Redirect)
    )
