"""Probes for invisible bytes: line endings, byte order marks and UTF-16."""

import posixpath
import shlex
from fnmatch import fnmatchcase

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.streams import (
    MAX_FILES,
    StageInput,
    check_stream,
    get_stream_paths,
    pipe_stream,
)
from mcp_shell.lint.workspace_reader import MAX_SEARCH_BYTES, SAMPLE_BYTES, WorkspaceReader

NORMALIZING_STAGES = {
    "CRLF": r"tr -d '\r'",
    "BOM": "tail -c +4",
    "UTF-16": "iconv -f UTF-16 -t UTF-8",
    "UTF-16LE": "iconv -f UTF-16LE -t UTF-8",
    "UTF-16BE": "iconv -f UTF-16BE -t UTF-8",
}
"""The pipeline stage that removes each encoding anomaly."""

_MAX_UNFILTERED_PATHS = 4
_WINDOWS_EXTENSIONS = (
    ".txt",
    ".csv",
    ".tsv",
    ".log",
    ".out",
    ".ini",
    ".xml",
    ".reg",
    ".ps1",
    ".sql",
)


@probe(key="quirks")
def detect_encoding_anomalies(reader: WorkspaceReader, path: str) -> list[str]:
    """Return the encoding anomalies of the file at `path`, as keys of `NORMALIZING_STAGES`."""
    head = reader.read_bytes(path) or b""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return ["UTF-16"]
    even_bytes, odd_bytes = head[:64:2], head[1:64:2]
    for encoding, low_bytes, high_bytes in (
        ("UTF-16LE", even_bytes, odd_bytes),
        ("UTF-16BE", odd_bytes, even_bytes),
    ):
        if (
            len(high_bytes) > 3
            and not any(high_bytes)
            and all(8 < byte < 127 for byte in low_bytes)
        ):
            return [encoding]
    anomalies = ["BOM"] if head.startswith(b"\xef\xbb\xbf") else []
    # Line endings may be mixed if several programs wrote to the file, so read past the sample.
    full_content = (
        reader.read_bytes(path, MAX_SEARCH_BYTES)
        if len(head) == SAMPLE_BYTES and b"\0" not in head
        else None
    )
    has_crlf = b"\r" in (data := full_content or head) and b"\r\n" in data
    return [*anomalies, "CRLF"] if has_crlf and b"\0" not in head else anomalies


@probe(key="quirky_files")
def find_files_with_anomalies(
    reader: WorkspaceReader, start_paths: list[str], anomalies: list[str], name_globs: list[str]
) -> list[tuple[str, str]]:
    """Return the path and anomaly of the first few files that have one of `anomalies`.

    Only the shallowest files under `start_paths` are opened, and only those that match
    `name_globs`, if any. Any file may have CRLF. For other anomalies, a large set of files is
    narrowed to the types that Windows programs write.
    """
    paths = []
    for start_path in start_paths:
        is_directory = (
            len(start_paths) <= _MAX_UNFILTERED_PATHS
            and reader.get_file_type(start_path) == "folder"
        )
        descendants = reader.walk_directory(start_path, 300) if is_directory else ()
        paths += (
            [path for path, entry in descendants if entry.is_file()]
            if is_directory
            else [start_path]
        )
    if len(paths) > _MAX_UNFILTERED_PATHS and "CRLF" not in anomalies:
        paths = [path for path in paths if path.endswith(_WINDOWS_EXTENSIONS)]
    if name_globs:
        paths = [p for p in paths if any(fnmatchcase(posixpath.basename(p), n) for n in name_globs)]
    detected = (
        (path, anomaly)
        for path in paths[:40]
        for anomaly in detect_encoding_anomalies(reader, path)
    )
    return [
        (path.removeprefix("./"), anomaly) for path, anomaly in detected if anomaly in anomalies
    ][:4]


@probe(key="quirky_listed")
def find_stream_files_with_anomalies(
    reader: WorkspaceReader, stream: StageInput, anomalies: list[str]
) -> list[tuple[str, str]]:
    return find_files_with_anomalies(reader, get_stream_paths(reader, stream), anomalies, [])


@probe(key="has_marked")
def has_text_next_to_anomaly(
    reader: WorkspaceReader, stream: StageInput, anomaly: str, text: str
) -> bool:
    """Return True if a line has `text` directly next to its carriage return or byte order mark."""
    search_text = f"{text}\r" if anomaly == "CRLF" else f"\ufeff{text}"
    prefilter_stage = f"grep -aF -m 1 -e {shlex.quote(search_text)}"
    return bool(
        check_stream(
            reader,
            stream,
            lambda lines: any(search_text in line for line in lines),
            prefilter=lambda _: prefilter_stage,
        )
    )


@probe(key="quirk_matters")
def anomaly_affects_output(
    reader: WorkspaceReader, stream: StageInput, anomaly: str, stage: str
) -> bool | None:
    """Return True if removing `anomaly` changes the output of `stage`, or None if unknown."""
    # An earlier stage may have removed the BOM already, so it is stripped only if present.
    normalizing_stage = (
        "sed " + shlex.quote("1s/^\ufeff//") if anomaly == "BOM" else NORMALIZING_STAGES[anomaly]
    )
    # The stage runs in a group so that the exit status of `grep -q` is compared too.
    stage = f"{{ {stage}; echo exit $?; }} | head -c 8000"
    actual_output, normalized_output = (
        pipe_stream(reader, stream, stage),
        pipe_stream(reader, stream, f"{normalizing_stage} | {stage}"),
    )
    if actual_output is None or normalized_output is None:
        return None
    # A carriage return that is only passed through at the end of a line is harmless.
    actual_output, normalized_output = (
        actual_output.replace("\r\n", "\n").replace("\ufeff", ""),
        normalized_output.replace("\r\n", "\n"),
    )
    # Compare only complete lines, and sort them because awk's arrays are unordered.
    actual_lines, normalized_lines = (
        sorted(text[:4000].split("\n")[:-1]) for text in (actual_output, normalized_output)
    )
    return actual_lines != normalized_lines


@probe(key="unterminated_file")
def find_unterminated_file(reader: WorkspaceReader, stream: StageInput) -> tuple[str, int] | None:
    """Return the path and size of a file whose last line reaches the stage without a newline."""
    for path in get_stream_paths(reader, stream)[:MAX_FILES]:
        tail = reader.read_bytes(path, 512, tail=True)
        if (
            tail
            and not tail.endswith(b"\n")
            and b"\0" not in tail
            and (file_stat := reader.stat_path(path))
        ):
            is_unfiltered = stream["likeness"] == "same"
            return (
                (path, file_stat.st_size)
                if is_unfiltered or lacks_final_newline(reader, stream)
                else None
            )
    return None


@probe(key="ends_unterminated")
def lacks_final_newline(reader: WorkspaceReader, stream: StageInput) -> bool:
    return pipe_stream(reader, stream, "tail -c 1") not in (None, "", "\n")
