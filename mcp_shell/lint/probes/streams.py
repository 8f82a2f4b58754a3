"""Access to the input lines of a pipeline stage, for the probes that check them."""

import posixpath
from collections.abc import Callable, Iterator
from typing import Literal, NotRequired, TypedDict

from mcp_shell.lint.workspace_reader import SAMPLE_BYTES, WorkspaceReader
from mcp_shell.secrets.masking import mask_secrets

MAX_OUTPUT_BYTES = 250_000
"""The approximate maximum of a command's output that a probe receives."""
MAX_FILES = 12

ContentRelation = Literal["same", "subset", "other"]


class StageInput(TypedDict):
    """The input of a pipeline stage, which `lint.analysis.inputs` derives from the command."""

    paths: list[str]
    """The files that the first stage of the pipeline reads."""
    likeness: ContentRelation
    """Whether the stage gets those files unchanged, a subset of their lines, or other content."""
    command: NotRequired[str]
    """A command that prints exactly the stage's input. Absent if running it costs too much."""
    folder: NotRequired[str]
    listing: NotRequired[str]
    """A command that prints the file names. It replaces `paths` under xargs and find."""


class LineSample(list[str]):
    """The first lines of a stream, or the lines that a prefilter selected."""

    def __init__(self, data: bytes, limit: int = SAMPLE_BYTES) -> None:
        super().__init__(data[:limit].decode(errors="replace").split("\n"))
        self.is_complete = len(data) <= limit
        self.is_prefiltered = False
        if not (self.is_complete and self[-1]):
            self.pop()

    def iter_numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its line number.

        A prefilter must print in the format of `grep -n`.
        """
        if not self.is_prefiltered:
            return enumerate(self, 1)
        parts = (line.partition(":") for line in self)
        return ((int(number), text) for number, _, text in parts if number.isdecimal())


def check_stream[T](
    reader: WorkspaceReader,
    stream: StageInput,
    check: Callable[[LineSample], T | None],
    *,
    precheck: Callable[[LineSample], object] | None = None,
    limit: int = SAMPLE_BYTES,
    prefilter: Callable[[LineSample], str | None] | None = None,
) -> T | None:
    """Return the defect that `check` finds in `stream`, or None.

    If the stream is a filtered subset of its files, the files are checked first, and the stages are
    rerun only if the files have the defect. `precheck` replaces `check` for the files if lines that
    the filter drops can mask the defect.

    Only the start of a long stream is sampled. Given that sample, `prefilter` may return a stage
    that selects the few relevant lines from the whole stream, at about the cost of the command
    itself.
    """
    if stream["likeness"] == "subset":
        file_sample = _sample_files(reader, stream, limit)
        if (
            file_sample is not None
            and not (precheck or check)(file_sample)
            and (file_sample.is_complete or not prefilter)
        ):
            return None
    lines = sample_stream(reader, stream, limit)
    defect = None if lines is None else check(lines)
    prefilter_stage = (
        prefilter(lines) if prefilter and lines and not (defect or lines.is_complete) else None
    )
    if prefilter_stage and (selected_text := pipe_stream(reader, stream, prefilter_stage)):
        lines = LineSample(selected_text.encode(errors="replace"), MAX_OUTPUT_BYTES)
        lines.is_prefiltered = True
        defect = check(lines)
    if lines and defect:
        # A single field or line of a secret is not recognizable as one, so mask before taking an
        # example.
        text, secret_count = mask_secrets("\n".join(lines))
        if secret_count:
            lines[:] = text.split("\n")
            return check(lines)
    return defect


def sample_stream(
    reader: WorkspaceReader, stream: StageInput, limit: int = SAMPLE_BYTES
) -> LineSample | None:
    if stream["likeness"] == "same":
        return _sample_files(reader, stream, limit)
    limit = min(limit, MAX_OUTPUT_BYTES)
    stdout = pipe_stream(reader, stream, f"head -c {limit + 1}")
    if stdout is None and "command" in stream and not reader.run_command("head -c 1"):
        stdout = _run_command(reader, stream, stream["command"])  # head is only an optimization.
    return None if stdout is None else LineSample(stdout.encode(errors="replace"), limit)


def get_stream_paths(reader: WorkspaceReader, stream: StageInput) -> list[str]:
    if "listing" not in stream:
        return stream["paths"]
    names = (
        _run_command(reader, stream, f"{stream['listing']} | tr '\\0' '\\n' | head -n {MAX_FILES}")
        or ""
    )
    return [posixpath.join(stream.get("folder", ""), name) for name in names.splitlines()]


def pipe_stream(reader: WorkspaceReader, stream: StageInput, stages: str) -> str | None:
    """Return the output of piping `stream` through `stages`, or None if it cannot be run."""
    return (
        _run_command(reader, stream, f"{stream['command']} | {stages}")
        if "command" in stream
        else None
    )


def _run_command(reader: WorkspaceReader, stream: StageInput, command: str) -> str | None:
    result = reader.run_command(command, stream.get("folder", ""))
    return result and result.stdout


def format_sample_value(text: str, width: int = 40) -> str:
    """Mask secrets in `text` and truncate it to `width`, so that it can be stored in a trace."""
    # Mask first, because a truncated token would no longer be recognized.
    text = mask_secrets(text[:2000])[0]
    return text if len(text) <= width else text[: width - 1] + "…"


def _sample_files(reader: WorkspaceReader, stream: StageInput, limit: int) -> LineSample | None:
    data = b""
    paths = get_stream_paths(reader, stream)
    for path in paths:
        chunk = reader.read_bytes(path, limit + 1)
        if chunk is None:
            return None
        data += b"\n" * (data[-1:] not in b"\n") + chunk
        if len(data) > limit:
            break
    sample = LineSample(data, limit)
    sample.is_complete &= len(paths) < MAX_FILES
    return sample if paths else None
