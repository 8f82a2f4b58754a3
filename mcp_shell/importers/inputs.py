"""Reader for the inputs of `score`: traces, runs, agent logs, harness results and tables."""

import io
import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import parse_line
from mcp_shell.core.model import CallRecord, MissingTrials, Trial
from mcp_shell.core.stages import LoggedCall
from mcp_shell.core.text import decode_stream, format_count
from mcp_shell.importers.format_detection import InputFormat, detect_format, is_event_directory
from mcp_shell.importers.logs.formats import read_log
from mcp_shell.importers.logs.log_parser import LogParser
from mcp_shell.importers.logs.openhands import OpenHandsParser
from mcp_shell.importers.logs.otel import SpanParser
from mcp_shell.importers.logs.spans import iter_recorded_calls
from mcp_shell.importers.results.formats import read_results
from mcp_shell.importers.results.harness import HarnessFormat, TrialDirectory, assign_to_trial
from mcp_shell.importers.results.swe_bench import SWE_BENCH_INSTANCE, is_instance_directory
from mcp_shell.importers.rewards import ImportOptions
from mcp_shell.importers.source import Source
from mcp_shell.importers.tables.columns import ColumnResolver
from mcp_shell.importers.tables.trials import read_table
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.secrets.masking import mask_secrets
from mcp_shell.tracing.directory import is_trace_file_name
from mcp_shell.tracing.reader import parse_calls
lazy from mcp_shell.importers.runs.reader import RunInfo, is_run, read_run

type InputItem = CallRecord | LoggedCall | Trial | MissingTrials | RunInfo

_SKIPPED_DIRECTORIES = {".git", ".venv", "node_modules", "__pycache__"}
# The other files in `artifacts` are the agent's output, which may include unrelated logs.
_TRIAL_LOG_PATHS = ("agent", "steps", "agent-logs", "artifacts/trajectory.json")
_HARNESS_METADATA_FILES = {"config.json", "lock.json", "job.log"}  # Harbor's
_HARNESS_METADATA_FILES |= {"run_metadata.json", "tb.lock", "run.log"}  # Terminal-Bench's
_UNKNOWN_FORMAT_MESSAGE = "not a trace, an agent log, a harness's results or a trial table"


def read_inputs(
    paths: Iterable[str | os.PathLike[str]],
    *,
    logs: Iterable[Path] = (),
    warn: Callable[[str], None],
    progress: Callable[[int], None] | None = None,
    detail: bool = True,
    all_output: bool = True,
    import_options: ImportOptions | None = None,
) -> Iterator[InputItem]:
    """Yield every call, trial and run in `paths`. A call has the same ID in each copy of its file.

    Under `logs`, only agent logs are read, because an agent's directory also contains its tools'
    output. Calls from traces precede calls from logs, which may duplicate them. `progress` receives
    the number of additional bytes read from disk.

    If `detail` is False, calls omit their evidence and trials omit their texts. If `all_output` is
    False, a trace's calls include output only if they failed. Both make reading faster.
    """
    import_options = import_options or ImportOptions()
    reader = _InputReader(
        list(map(Path, paths)), warn, progress, detail, all_output, import_options
    )
    return reader.read_items(logs)


class _InputReader:
    def __init__(
        self,
        paths: list[Path],
        warn: Callable[[str], None],
        progress: Callable[[int], None] | None,
        detail: bool,
        all_output: bool,
        import_options: ImportOptions,
    ) -> None:
        self._paths = paths
        self._warn = warn
        self._progress = progress
        self._detail = detail
        self._all_output = all_output
        self._import_options = import_options
        self._column_resolver = ColumnResolver(import_options.columns)
        self._logs: list[tuple[Source, type[LogParser]]] = []
        self._deferred_readers: list[Iterator[InputItem]] = []
        self._trial_directories: set[Path] = set()
        self._logs_without_calls: list[str] = []
        self._traces_with_calls: set[str] = set()

    def read_items(self, logs: Iterable[Path]) -> Iterator[InputItem]:
        with ExitStack() as exit_stack:
            try:
                for path in self._paths:
                    yield from (
                        self._read_directory(path)
                        if path.is_dir()
                        else self._read_explicit_file(path, exit_stack)
                    )
                for path in logs:
                    self._paths.append(path)
                    self._find_logs(path)
                for items in self._deferred_readers:
                    yield from items
                yield from self._read_queued_logs()
            except OSError as error:
                raise InputError(error.strerror or str(error), error.filename) from None

    def _read_explicit_file(self, path: Path, exit_stack: ExitStack) -> Iterator[InputItem]:
        source = self._create_source(path)
        if path.is_fifo():  # Format detection needs an extra pass, and a pipe cannot be reread.
            temp_path = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()), "input")
            with path.open("rb") as pipe, temp_path.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            source = replace(source, path=temp_path)
        if (input_format := detect_format(source, self._column_resolver)) is None:
            first_line = mask_secrets(
                decode_stream(io.BytesIO(source.copy_without_reporting().read_head()))
                .readline()
                .strip()
            )[0]
            raise InputError(
                f"{_UNKNOWN_FORMAT_MESSAGE}. It starts with `{format_excerpt(first_line, 100)}`. A "
                "table requires a task column and a reward column: specify them with "
                "--column task_id=NAME --column reward=NAME",
                path,
            )
        return self._read_file(source, input_format)

    def _find_logs(self, path: Path) -> None:
        for source, input_format in self._iter_sources(path, strict=False):
            if isinstance(input_format, type):
                self._logs.append((source, input_format))
            elif input_format is None and ".jsonl" in source.path.suffixes:
                self._warn(f"{source.name}: skipped, because its log format is not recognized")

    def _read_directory(self, root: Path) -> Iterator[InputItem]:
        unrecognized_paths = []
        for source, input_format in self._iter_sources(root):
            if input_format == "run":
                yield from self._read_run(source.path)
            elif input_format:
                yield from self._read_file(source, input_format)
            elif source.path.name not in _HARNESS_METADATA_FILES:
                unrecognized_paths.append(source.path)
        if unrecognized_paths:
            # List every file that looks like a log, because its format may be unsupported.
            listed_paths = [
                path for path in unrecognized_paths if ".jsonl" in path.suffixes
            ] or unrecognized_paths[:1]
            ellipsis = ", ..." if len(listed_paths) < len(unrecognized_paths) else ""
            self._warn(
                f"{root}: skipped {format_count(len(unrecognized_paths), 'file')}, "
                f"{_UNKNOWN_FORMAT_MESSAGE}: {', '.join(map(str, listed_paths))}{ellipsis}"
            )

    def _iter_sources(
        self, root: Path, *, strict: bool = True
    ) -> Iterator[tuple[Source, InputFormat | Literal["run"] | None]]:
        if root.is_file():
            yield (source := self._create_source(root)), self._try_detect_format(source, strict)
            return
        for name, directories, files in os.walk(root, onerror=_raise_error):
            directory = Path(name)
            directories[:] = sorted(set(directories) - _SKIPPED_DIRECTORIES)
            if directory in self._trial_directories:
                directories.clear()
            elif any(name.endswith(".json") for name in files) and is_run(directory):
                directories.clear()
                yield self._create_source(directory), "run"
            elif is_event_directory(directory):
                yield self._create_source(directory), OpenHandsParser
            elif strict and is_instance_directory(directory, files):
                yield self._create_source(directory), SWE_BENCH_INSTANCE
            else:
                # Read harness results first, because they identify the trial that the other files
                # belong to.
                for file in sorted(files, key=lambda file: (not file.startswith("result"), file)):
                    if (
                        path := directory / file
                    ).is_file() and directory not in self._trial_directories:
                        source = self._create_source(path)
                        yield source, self._try_detect_format(source, strict)
                if directory in self._trial_directories:
                    directories.clear()

    def _try_detect_format(self, source: Source, strict: bool) -> InputFormat | None:
        """Return the format of `source`, a file found in a directory, or None if it is unknown.

        A directory may contain anything, so a malformed file is an error only if `strict` is set
        and it has a `.jsonl` or `.eval` suffix.
        """
        try:
            return detect_format(source, self._column_resolver)
        except (InputError, PermissionError) as error:
            if strict and {".jsonl", ".eval"} & set(source.path.suffixes):
                raise
            if {".json", ".jsonl"} & set(source.path.suffixes):
                self._warn(str(error))
            return None

    def _read_run(self, directory: Path) -> Iterator[InputItem]:
        run_id = None
        for item in read_run(directory):
            if isinstance(item, Path):
                yield from (
                    replace(call, run=run_id)
                    for call in self._read_trace(self._create_source(item))
                )
            else:
                run_id = item.id if isinstance(item, RunInfo) else run_id
                yield item

    def _read_file(self, source: Source, input_format: InputFormat) -> Iterator[InputItem]:
        if input_format in ("trace", "spans"):
            return self._read_spans(source, is_otlp=input_format == "trace")
        if input_format == "table":
            data = source.open_stream()
            return read_table(data, source.name, self._warn, self._import_options, source.identity)
        if isinstance(input_format, HarnessFormat):
            if input_format.has_directories:
                return self._read_harness_results(source, input_format)
            self._deferred_readers.append(self._read_harness_results(source, input_format))
        elif input_format != "empty":
            self._logs.append((source, input_format))
        return iter(())

    def _read_spans(self, source: Source, *, is_otlp: bool) -> Iterator[CallRecord]:
        """Yield the calls that mcp-shell recorded, and queue other spans as a log."""
        has_calls, has_foreign_spans = False, not is_otlp

        def note_foreign_spans() -> None:
            nonlocal has_foreign_spans
            has_foreign_spans = True

        for call in self._read_trace(source, is_otlp, note_foreign_spans):
            has_calls = True
            yield call
        if has_calls:
            self._traces_with_calls.add(source.name)
        # One of a trial's own trace files has only model spans.
        if has_foreign_spans or not (has_calls or is_trace_file_name(source.path.name)):
            self._logs.append((replace(source, progress=None), SpanParser))

    def _read_trace(
        self,
        source: Source,
        is_otlp: bool = True,
        on_foreign_spans: Callable[[], None] | None = None,
    ) -> Iterator[CallRecord]:
        lines = source.iter_lines()
        if not is_otlp:
            lines = iter_recorded_calls(source)
        elif source.copy_without_reporting().is_indented():
            lines = (
                (line_number, json.dumps(record).encode())
                for line_number, record in source.iter_records()
            )
        for line_number, line in lines:
            try:
                for call in parse_calls(
                    line,
                    include_evidence=self._detail,
                    include_all_output=self._all_output,
                    on_foreign_spans=on_foreign_spans,
                ):
                    # The call is new and unshared, and `replace` would make scoring 10% slower.
                    object.__setattr__(call, "source", source.name)
                    yield call
            except (ValueError, RecursionError) as error:
                # Report invalid JSON as for any other file, with its column.
                if parse_line(line_number, line, lines, source.name, source.warn) is not None:
                    raise InputError(str(error), source.name, line_number) from None

    def _read_harness_results(self, source: Source, harness: HarnessFormat) -> Iterator[InputItem]:
        for record in read_results(source, harness, self._import_options, detail=self._detail):
            if not isinstance(record, TrialDirectory):
                yield record
            elif record.path not in self._trial_directories:
                self._trial_directories.add(record.path)
                if record.trial:
                    self._deferred_readers.append(self._read_trial_calls(record.trial, record.path))

    def _read_trial_calls(self, trial: Trial, directory: Path) -> Iterator[InputItem]:
        """Yield the calls of `trial`, whose files are in `directory`.

        A harness stores one session in several formats, so only the most informative log is used.
        """
        calls: dict[type[LogParser], dict[str | None, LoggedCall]] = defaultdict(dict)
        warnings: dict[type[LogParser], list[str]] = defaultdict(list)
        log_names = []
        for root in filter(Path.exists, (directory / name for name in _TRIAL_LOG_PATHS)):
            for source, input_format in self._iter_sources(root, strict=False):
                if isinstance(input_format, type) or (
                    not input_format and ".jsonl" in source.path.suffixes
                ):
                    log_names.append(source.name)
                if input_format == "trace":
                    yield from (assign_to_trial(call, trial) for call in self._read_trace(source))
                elif isinstance(input_format, type):
                    log = self._read_log(
                        replace(source, warn=warnings[input_format].append), input_format
                    )
                    try:
                        calls[input_format].update((call.id, call) for call in log)
                    except InputError as error:  # The trial's result is valid without this log.
                        warnings[input_format].append(str(error))

        def rank_format(input_format: type[LogParser]) -> tuple[int, ...]:
            status_count = sum(call.result.has_status for call in calls[input_format].values())
            return status_count, len(calls[input_format]), not input_format.is_secondary_log

        if best_format := max(calls, key=rank_format, default=None):
            for warning in warnings[best_format]:
                self._warn(warning)
            yield from (assign_to_trial(call, trial) for call in calls[best_format].values())
        if not any(calls.values()):
            self._logs_without_calls += log_names

    def _read_queued_logs(self) -> Iterator[LoggedCall]:
        sessions: set[str | None] = set()
        for source, input_format in sorted(self._logs, key=lambda log: log[1].is_secondary_log):
            has_calls = source.name in self._traces_with_calls
            for call in self._read_log(source, input_format):
                has_calls = True
                if not input_format.is_secondary_log:
                    sessions.add(call.session)
                elif call.session in sessions:
                    self._warn(
                        f"{source.name}: skipped a session whose primary log is also in the input"
                    )
                    continue
                yield call
            if not has_calls:
                self._logs_without_calls.append(source.name)
        if logs_without_calls := self._logs_without_calls:
            self._warn(
                f"found no shell call in {format_count(len(logs_without_calls), 'log')}: "
                f"{', '.join(logs_without_calls)}"
            )

    def _read_log(self, source: Source, input_format: type[LogParser]) -> Iterator[LoggedCall]:
        return read_log(
            source,
            input_format(
                cache(
                    self._get_fingerprint_source(source)
                    .copy_without_reporting()
                    .compute_fingerprint
                )
            ),
        )

    def _get_fingerprint_source(self, source: Source) -> Source:
        """Return the `wire.jsonl` of a Kimi `context.jsonl` if it is an input, or else `source`.

        Kimi logs each session twice. With a shared fingerprint, its calls count once.
        """
        wire_path = source.path.parent / source.path.name.replace("context.jsonl", "wire.jsonl")
        is_input = wire_path != source.path and any(
            wire_path.is_relative_to(path) for path in self._paths
        )
        return self._create_source(wire_path) if is_input and wire_path.is_file() else source

    def _create_source(self, path: Path) -> Source:
        return Source(path, str(path), self._warn, self._progress)


def _raise_error(error: OSError) -> None:
    raise error
