"""Records what a project's program writes into a filter such as `tail`, in bounded memory."""

import re
from collections.abc import Iterator, Mapping, Sequence

from mcp_shell.command.bash.tree import Pipeline, Script, SimpleCommand, Statement, Substitution
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.statuses import stops_reading
from mcp_shell.sandbox.bootstrap import COPY_HEADER, format_copy_redirects
from mcp_shell.secrets.masking import MaskFunction

_FILTERS = ("tail", "head", "grep", "rg", "sed", "awk")
_MAX_FILTERS = 20
_RETAINED_BYTES = 64 * 1024
"""The number of bytes that are kept from each end of an input."""
_MAX_ERROR_BYTES = 8 * 1024
"""The number of bytes of error lines that are kept from between the ends."""
_ERROR_KEYWORDS = (b"rror", b"FAIL")
_MAX_HEADER_BYTES = 32
_INCOMPATIBLE_SETTINGS = re.compile(r"posix|POSIXLY|ulimit|\b20[12][<>]")
"""Text with which a script could disable process substitution or use the same descriptors."""
_STAGE_STATUS_READERS = re.compile(r"pipefail|PIPESTATUS")


class _InputSample:
    """The head and tail of a stream, and the first error lines between them."""

    def __init__(self) -> None:
        self._head, self._errors, self._tail = bytearray(), bytearray(), bytearray()

    def append_chunk(self, chunk: bytes) -> None:
        self._tail += chunk
        if len(self._tail) < 3 * _RETAINED_BYTES:
            return
        end = self._tail.rfind(b"\n", _RETAINED_BYTES, -_RETAINED_BYTES) + 1 or -_RETAINED_BYTES
        evicted = self._tail[:end]
        del self._tail[:end]
        if not self._head:
            self._head = evicted
        elif len(self._errors) < _MAX_ERROR_BYTES and any(k in evicted for k in _ERROR_KEYWORDS):
            lines = evicted.splitlines(keepends=True)
            errors = (line for line in lines if any(k in line for k in _ERROR_KEYWORDS))
            self._errors += b"".join(errors)[:_MAX_ERROR_BYTES] + b"\n"

    def decode_text(self) -> str:
        return (self._head + self._errors + self._tail).decode(errors="replace")


class FilterInputRecorder:
    """Adds a redirect to each filter of project output, and receives the copies of its input."""

    def __init__(
        self, script: Script, invocations: Sequence[Invocation], programs: Mapping[str, str]
    ) -> None:
        self._tee = programs.get("tee", "")
        filters = list(_iter_filters(script, invocations))[:_MAX_FILTERS]
        is_supported = filters and self._tee and not _INCOMPATIBLE_SETTINGS.search(script.source)
        self.filters = filters if is_supported else []
        self._samples = {node.start: _InputSample() for node in self.filters}
        self._current_sample: _InputSample | None = None
        self._partial_header = b""

    def add_redirects(self, source: str) -> str:
        """Return `source`, the text of the script, with the redirects that copy each input."""
        for node in sorted(self.filters, key=lambda node: -node.end):
            redirects = format_copy_redirects(self._tee, node.start)
            source = f"{source[: node.end]} {redirects}{source[node.end :]}"
        return source

    def append_chunk(self, chunk: bytes) -> None:
        data, self._partial_header = self._partial_header + chunk, b""
        while b"\0" in data and (header := COPY_HEADER.search(data)):
            self._append_data(data[: header.start()])
            self._current_sample, data = self._samples.get(int(header[1])), data[header.end() :]
        if (start := data.rfind(b"\0", -_MAX_HEADER_BYTES)) >= 0:
            data, self._partial_header = data[:start], data[start:]
        self._append_data(data)

    def collect_inputs(self, mask: MaskFunction) -> dict[int, str]:
        """Return the masked sample of each filter's input, by the filter's offset."""
        self._append_data(self._partial_header)
        return {offset: mask(sample.decode_text())[0] for offset, sample in self._samples.items()}

    def _append_data(self, data: bytes) -> None:
        if self._current_sample:
            self._current_sample.append_chunk(data)


def _iter_filters(script: Script, invocations: Sequence[Invocation]) -> Iterator[SimpleCommand]:
    """Yield the first filter after project code in each pipeline that runs in the foreground."""
    if not (pipelines := script.find_nodes(Pipeline)):
        return
    producers = [invocation.node for invocation in invocations if invocation.runs_project_code]
    if not producers:
        return
    filters = {
        invocation.node
        for invocation in invocations
        if invocation.family in _FILTERS
        and invocation.reads_stdin
        and not invocation.wrapper
        and not any("<" in redirect.operator for redirect in invocation.node.redirects)
    }
    if _STAGE_STATUS_READERS.search(script.source):
        # The copy adds a pipe buffer, in which a program could finish instead of getting SIGPIPE.
        closers = [invocation.node for invocation in invocations if stops_reading(invocation)]
        pipelines = [p for p in pipelines if not any(stage in closers for stage in p.stages[1:])]
    for pipeline in filter(_runs_sequentially, pipelines):
        start = min((node.end for node in producers if pipeline.contains_node(node)), default=None)
        stages = (s for s in pipeline.stages if isinstance(s, SimpleCommand) and s in filters)
        if start and (stage := next((s for s in stages if s.start > start), None)):
            yield stage


def _runs_sequentially(pipeline: Pipeline) -> bool:
    """Return False if `pipeline` can run concurrently with another, whose copy it would corrupt."""
    return not any(
        isinstance(node, Substitution)
        or isinstance(node.parent, Pipeline)
        or (isinstance(node, Statement) and node.background)
        for node in (pipeline, *pipeline.iter_ancestors())
    )
