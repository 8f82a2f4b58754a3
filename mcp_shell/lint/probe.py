"""Probes: the queries about files that rules make, and the cache that records their results."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any, Concatenate

lazy from mcp_shell.lint.workspace_reader import WorkspaceReader

MAX_PROBES = 100
MAX_PROBE_SECONDS = 3.0
FINAL_STATE_PREFIX = "final_"
"""The key prefix of probes about the files as a command left them, not as it found them."""


class Probe[**P, T]:
    """A query function, and the `key` under which traces store its results.

    The key, the arguments and the result are part of the trace format. The function's name is not.
    """

    def __init__(self, key: str, function: Callable[Concatenate[WorkspaceReader, P], T]) -> None:
        self.key = key
        self._function = function

    def __call__(self, reader: WorkspaceReader, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._function(reader, *args, **kwargs)

    def format_result_key(self, args: tuple[object, ...]) -> str:
        return self.key + json.dumps(args, ensure_ascii=False, separators=(",", ":"))


class probe:
    """Decorator that declares a function as a `Probe` with the stored `key`."""

    def __init__(self, *, key: str) -> None:
        self._key = key

    def __call__[**P, T](
        self, function: Callable[Concatenate[WorkspaceReader, P], T]
    ) -> Probe[P, T]:
        return Probe(self._key, function)


class ProbeCache:
    """Caches each probe's result, so that a call can be analyzed again without its workspace."""

    def __init__(
        self, reader: WorkspaceReader | None = None, results: Mapping[str, Any] | None = None
    ):
        self._reader = reader
        self._elapsed_s = 0.0
        self.results = dict(results or {})

    def __bool__(self) -> bool:
        """Return True if a probe of the command's inputs can be run, or has a recorded result."""
        if self._reader is not None and self._reader.shows_inputs:
            return True
        return any(not key.startswith(FINAL_STATE_PREFIX) for key in self.results)

    def get_result(self, query: Probe[..., Any], args: tuple[object, ...]) -> Any:
        """Return the result of `query` for `args`, or None if the call's budget is exhausted."""
        key = query.format_result_key(args)
        if key in self.results:
            return self.results[key]
        if not self._reader or len(self.results) >= MAX_PROBES:
            return None
        if not (self._reader.shows_inputs or key.startswith(FINAL_STATE_PREFIX)):
            return None
        if self._elapsed_s > MAX_PROBE_SECONDS + self._reader.extra_timeout_s:
            return None
        started = time.monotonic()
        # The JSON round trip gives a rule exactly the value that it would read from a trace.
        result = self.results[key] = json.loads(json.dumps(query(self._reader, *args)))
        self._elapsed_s += time.monotonic() - started
        return result
