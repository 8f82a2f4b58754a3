"""Parses the trace output of bash (see `bootstrap`) into the executed commands of a call."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mcp_shell.command.bash.quoting import split_xtrace_line
from mcp_shell.command.bash.tree import (
    AndOrList,
    ArithmeticCommand,
    Conditional,
    For,
    Function,
    Pipeline,
    Script,
    SimpleCommand,
    Statement,
    While,
)
from mcp_shell.command.bash.words import ASSIGNMENT
from mcp_shell.command.expansion import is_constant_word
from mcp_shell.core.model import ExecutedCommand
from mcp_shell.sandbox.bootstrap import MAX_TRACED_COMMANDS, TraceMode

MAX_TRACE_BYTES = 512 * 1024

_RECORD_HEADER = re.compile(r"(\d+) (\d+) (\d+) ([^\x1f]*)\x1f([^\x1f]*)\x1f([^\x1f]*)\x1f")
_XTRACE_LINE = re.compile(r"(?>(?:\$'(?>(?:[^'\\]|\\.)*)'|'[^']*+'|\\.|[^'\n\\])*)\n", re.DOTALL)
_REFORMATTED_CHARACTERS = re.compile(r"""[\s'"\\;]+""")


@dataclass(slots=True)
class _DebugTrapEvent:
    """One invocation of the DEBUG trap, which precedes the execution of a command."""

    text: str
    previous: _DebugTrapEvent | None
    statuses_before: list[int]
    cwd: str
    node: Statement | None = None
    lines: list[str] = field(default_factory=list)
    ends_shell: bool = False
    """Whether the command that is about to run is only one of the tracer's traps."""
    status: int | None = None


class XtraceTracer:
    """A tracer that parses xtrace output and DEBUG trap records."""

    mode = TraceMode.TRACE

    def __init__(self, script: Script, cwd: str) -> None:
        self.source = script.source
        self._script = script
        self._cwd = cwd
        self._function_names = {function.name for function in script.find_nodes(Function)}
        self._trace_data = bytearray()
        self._overflowed = False

    def append_chunk(self, chunk: bytes) -> None:
        self._overflowed = self._overflowed or len(self._trace_data) > MAX_TRACE_BYTES
        if not self._overflowed:
            self._trace_data += chunk

    def parse_executions(self, exit_code: int | None) -> tuple[list[ExecutedCommand], bool]:
        """Return the executions in start order, and whether the trace is complete."""
        events = self._parse_events()
        locator = _NodeLocator(self._script)
        for event in events:
            if not event.ends_shell:
                event.node = locator.find_node(event)
            _assign_previous_statuses(event, self._function_names)
        executions = [
            ExecutedCommand(
                self._get_argv(event),
                event.node.start,
                event.status,
                None if event.cwd == self._cwd else event.cwd,
            )
            for event in events
            if event.node
            and not (
                event.previous
                and event.previous.node is event.node
                and self._is_duplicate_event(event)
            )
        ]
        return executions, bool(events) and not self._overflowed and not locator.has_unmatched_event

    def _parse_events(self) -> list[_DebugTrapEvent]:
        events: dict[tuple[str, int], _DebugTrapEvent] = {}
        for header, line in _iter_records(self._trace_data.decode(errors="replace")):
            pid, counter_pid, count, statuses, cwd, text = header.groups()
            event = events.get((counter_pid, int(count)))
            if line.startswith("(( ++__mcp_n"):
                statuses_before = [int(status) for status in re.findall(r"\d{1,3}", statuses)]
                events[pid, int(count) + 1] = _DebugTrapEvent(text, event, statuses_before, cwd)
                self._overflowed = self._overflowed or int(count) + 1 >= MAX_TRACED_COMMANDS
            elif event and line.startswith("(( __mcp_end"):
                event.ends_shell = True
            elif event and "__mcp_" not in line:
                event.lines.append(line)
        return list(events.values())

    def _is_duplicate_event(self, event: _DebugTrapEvent) -> bool:
        """Return True if `event` is a second trap for one execution, as on entering a function."""
        return not event.lines

    def _get_argv(self, event: _DebugTrapEvent) -> tuple[str, ...]:
        """Return the argv of `event`, or () if it is unknown or not that of a simple command."""
        if not isinstance(event.node, SimpleCommand):
            return ()
        if not event.node.words:
            assignment_lines = (line for line in event.lines if ASSIGNMENT.match(line))
            return tuple(" ".join(split_xtrace_line(line)) for line in assignment_lines)
        line = next((line for line in event.lines if not ASSIGNMENT.match(line)), "")
        return tuple(split_xtrace_line(line))


class TrapTracer(XtraceTracer):
    """A tracer for bash versions that cannot write xtrace to a separate file descriptor.

    It reports arguments only where they are literal in the source.
    """

    mode = TraceMode.TRAPS

    def _parse_events(self) -> list[_DebugTrapEvent]:
        events: list[_DebugTrapEvent] = []
        # These versions also lack BASHPID, so an execution is identified by its sequence number in
        # its shell and by its text.
        events_by_name: dict[str, _DebugTrapEvent] = {}
        for record in self._trace_data.decode(errors="replace").split("\x1e")[1:]:
            match record.split("\x1f"):
                case [name, previous, statuses, cwd, ""]:
                    statuses_before = [int(status) for status in re.findall(r"\d{1,3}", statuses)]
                    count, _, text = name.partition(" ")
                    events_by_name[name] = _DebugTrapEvent(
                        text, events_by_name.get(previous), statuses_before, cwd
                    )
                    events.append(events_by_name[name])
                    self._overflowed = self._overflowed or count == str(MAX_TRACED_COMMANDS)
                case [name, ""] if name in events_by_name:
                    events_by_name[name].ends_shell = True
                case _:
                    self._overflowed = True
        return events

    def _is_duplicate_event(self, event: _DebugTrapEvent) -> bool:
        return isinstance(event.node, SimpleCommand) and event.node.name in self._function_names

    def _get_argv(self, event: _DebugTrapEvent) -> tuple[str, ...]:
        words = event.node.words if isinstance(event.node, SimpleCommand) else ()
        return (
            tuple(word.value or "" for word in words) if all(map(is_constant_word, words)) else ()
        )


def _iter_records(trace_text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield the header and xtrace line of each record in `trace_text`.

    Bash writes one line at a time, so one stage's record may appear inside a multi-line quoted
    string of another's.
    """
    partial_records: list[tuple[re.Match[str], str]] = []
    for chunk in trace_text.split("\x1e"):
        header = _RECORD_HEADER.match(chunk) if chunk else None
        if header is None:
            continue
        remainder = chunk[header.end() :]
        while line := _XTRACE_LINE.match(remainder):
            yield header, line[0][:-1]
            remainder = remainder[line.end() :]
            if not (remainder and partial_records):
                break
            header, partial_line = partial_records.pop()
            remainder = partial_line + remainder
        else:
            partial_records.append((header, remainder))
    for header, _ in partial_records:
        yield header, ""


class _NodeLocator:
    """Maps a traced command to its node in the script by its first line, as bash prints it."""

    def __init__(self, script: Script) -> None:
        nodes = [
            *script.find_nodes(SimpleCommand),
            *script.find_nodes(Conditional),
            *script.find_nodes(ArithmeticCommand),
        ]
        self._nodes_by_key: dict[str, list[Statement]] = {}
        for node in sorted(nodes, key=lambda node: node.start):
            for key in _build_lookup_keys(node):
                self._nodes_by_key.setdefault(key, []).append(node)
        self._key_lengths = sorted(set(map(len, self._nodes_by_key)), reverse=True)
        self._operator_before = {
            link: operator
            for chain in script.find_nodes(AndOrList)
            for link, operator in zip(chain.operands[1:], chain.operators, strict=True)
        }
        self._functions = {function.name: function for function in script.find_nodes(Function)}
        self._uses_eval = "eval" in script.source
        self.has_unmatched_event = False

    def find_node(self, event: _DebugTrapEvent) -> Statement | None:
        if event.text.startswith(("for ", "case ", "select ", "builtin exit", ': "$BASH"')):
            return None
        normalized_text = _REFORMATTED_CHARACTERS.sub("", event.text)
        prefixes = (normalized_text[:length] for length in self._key_lengths)
        matches = next(filter(None, map(self._nodes_by_key.get, prefixes)), None)
        if not matches:
            self.has_unmatched_event = self.has_unmatched_event or not (
                self._uses_eval or event.text.startswith("((")
            )
            return None
        return matches[0] if len(matches) == 1 else self._select_candidate(matches, event)

    def _select_candidate(self, candidates: list[Statement], event: _DebugTrapEvent) -> Statement:
        """Return the next of `candidates` in source order that could have run at `event`.

        The search wraps around to the first candidate, as a repeated function call does.
        """
        previous_event, headers = event.previous, []
        while previous_event and previous_event.node is None:
            headers.append(_REFORMATTED_CHARACTERS.sub("", previous_event.text))
            previous_event = previous_event.previous
        previous_node = previous_event.node if previous_event else None
        if isinstance(previous_node, SimpleCommand) and previous_node.name in self._functions:
            # Entering a function triggers the trap for its call again.
            if previous_node in candidates:
                return previous_node
            previous_node = self._functions[previous_node.name]
        skipping_operator = "&&" if any(event.statuses_before[-1:]) else "||"
        offset = previous_node.start if previous_node else -1
        if previous_node and (loop := _find_repeating_loop(previous_node, headers)):
            candidates = list(filter(loop.contains_node, candidates)) or candidates
            offset = loop.start if isinstance(loop, For) else offset
        next_index = bisect_right(candidates, offset, key=lambda node: node.start)
        ordered_candidates = candidates[next_index:] + candidates[:next_index]
        reachable = (
            node
            for node in ordered_candidates
            if self._operator_before.get(node) != skipping_operator
        )
        return next(reachable, ordered_candidates[0])


def _find_repeating_loop(node: Statement, headers: Sequence[str]) -> For | While | None:
    """Return the loop around `node` that contains the next command, or None if none is known to.

    Bash reports the header of a `for` loop before each iteration; `headers` are the normalized
    reports since `node`. The body of a `while` loop is followed by its condition.
    """
    is_exit = isinstance(node, SimpleCommand) and node.name in ("break", "return", "exit")
    for loop in () if is_exit else node.iter_ancestors():
        if isinstance(loop, While) and loop.body.contains_node(node):
            return loop
        if isinstance(loop, For):
            header = node.script.source[loop.start : loop.body.start]
            if _REFORMATTED_CHARACTERS.sub("", header).removesuffix("do") in headers:
                return loop
    return None


def _build_lookup_keys(node: Statement) -> set[str]:
    """Return the normalized prefixes of the text of `node` by which to look it up.

    Prefixes are needed because bash reformats redirects, `$'...'` and `$(...)`.
    """
    if isinstance(node, SimpleCommand):
        text = " ".join(word.text for word in (*node.assignments, *node.words))
        redirects = "".join(redirect.text for redirect in node.redirects)
    else:
        text, redirects = node.text, ""
    first_line = text.replace("\\\n", "").partition("\n")[0]
    stable_prefix = re.split(r"""\$['"(]|[<>]\(""", first_line, maxsplit=1)[0]
    return {
        _REFORMATTED_CHARACTERS.sub("", key)
        for key in (first_line + redirects, first_line, stable_prefix)
    } - {""}


def _assign_previous_statuses(event: _DebugTrapEvent, function_names: set[str]) -> None:
    """Assign the statuses recorded in `event` to the preceding command or pipeline."""
    previous_event = event.previous
    if previous_event is None or previous_event.node is None or previous_event.status is not None:
        return
    pipeline = (
        previous_event.node.parent if isinstance(previous_event.node.parent, Pipeline) else None
    )
    statement = pipeline or previous_event.node
    stages = pipeline.stages if pipeline else [previous_event.node]
    # The statuses are stale until the last stage has started, and inside a substitution.
    is_nested = (
        event.node
        and statement.contains_node(event.node)
        and event.node.start > previous_event.node.start
    )
    enters_function = (
        not pipeline
        and isinstance(statement, SimpleCommand)
        and statement.name in {"eval", *function_names}
    )
    if (
        is_nested
        or enters_function
        or statement.background
        or len(stages) != len(event.statuses_before)
    ):
        return
    while previous_event and previous_event.node in stages and previous_event.status is None:
        previous_event.status = event.statuses_before[stages.index(previous_event.node)]
        previous_event = previous_event.previous
