"""Streaming reader of JSON records from one input file, with size and expansion limits."""

import codecs
import gzip
import hashlib
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any
lazy from compression import zstd

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import (
    MAX_RECORD_BYTES,
    RECORD_TOO_LONG_MESSAGE,
    MalformedRecordError,
    build_malformed_record_error,
    is_too_long,
    iter_numbered_lines,
    parse_json,
    parse_line,
    try_parse_json,
)

MAX_EXPANSION = 500  # gzip ratios are about 20 for traces and 1,000 for a decompression bomb.
_EXPANSION_GRACE_BYTES = 8 << 20
# A decompressor reads 128 KiB ahead, which hides a ratio of 1,000 for the first 125 MB.
_BOMB_SCAN_BYTES = 128 << 20
_CHUNK_BYTES = 1 << 18
_HEAD_BYTES = 1 << 16
_COMPRESSION_MAGICS = _GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_WHITESPACE_PATTERN = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class Source:
    """A re-readable input file, optionally compressed with gzip or zstd, with an optional BOM."""

    path: Path
    name: str
    """The file name as the user specified it."""
    warn: Callable[[str], None]
    progress: Callable[[int], None] | None = None
    """Callback that receives the number of file bytes read since its last call."""
    on_malformed_line: Callable[[str], None] | None = None
    """Callback that receives the error for each malformed line. If None, the error is raised."""
    allows_truncation: bool = False
    """Whether truncated compressed data causes a warning instead of an error."""

    @property
    def identity(self) -> str:
        """The resolved path, which is the same for every symlink or relative path to the file."""
        return str(self.path.resolve())

    def copy_with_path(self, path: Path) -> Source:
        """Return a source for `path` with the same warning and progress callbacks."""
        return Source(path, str(path), self.warn, self.progress)

    def copy_without_reporting(self) -> Source:
        """Return a copy without warnings or progress, for a pass other than the main one.

        The main pass reports any errors.
        """
        return replace(self, warn=lambda _: None, progress=None, allows_truncation=True)

    def read_magic_bytes(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(16)

    def open_stream(self) -> IO[bytes]:
        return io.BufferedReader(_ChunkStream(self._iter_chunks()), _CHUNK_BYTES)

    def read_head(self) -> bytes:
        """Return up to `_HEAD_BYTES` of the content, starting at the first non-whitespace byte."""
        # Decompression is much faster than parsing, so detect a decompression bomb here.
        min_scan_bytes = (
            _BOMB_SCAN_BYTES if self.read_magic_bytes().startswith(_COMPRESSION_MAGICS) else 0
        )
        head, size = b"", 0
        for chunk in self._iter_chunks():
            head = (head + chunk).lstrip()[:_HEAD_BYTES]
            size += len(chunk)
            if len(head) == _HEAD_BYTES and size > min_scan_bytes:
                break
        return head

    def compute_fingerprint(self) -> str:
        """Return a content hash that is independent of file name, compression and line endings."""
        if self.path.is_dir() or self.read_magic_bytes().startswith(b"SQLite"):
            return hashlib.sha256(os.fsencode(self.identity)).hexdigest()[:16]
        digest = hashlib.sha256()
        for chunk in self._iter_chunks():
            digest.update(chunk.replace(b"\r", b""))
        return digest.hexdigest()[:16]

    def iter_records(self) -> Iterator[tuple[int, Any]]:
        """Yield the starting line number and the value of each JSON record."""
        if self.copy_without_reporting().is_indented():
            yield from self._iter_documents()
            return
        for line_number, line in (lines := self.iter_lines()):
            if not self.on_malformed_line:
                record = parse_line(line_number, line, lines, self.name, self.warn)
            else:
                try:
                    record = parse_json(line.rstrip(), self.name, line_number)
                except MalformedRecordError as error:
                    self.on_malformed_line(str(error))
                    continue
            if record is not None:
                yield line_number, record

    def is_indented(self) -> bool:
        """Return True if JSON values span multiple lines rather than one line each."""
        lines = [line for _, line in islice(self.iter_lines(), 2)]
        if len(lines) < 2 or not lines[0].lstrip().startswith((b"{", b"[")):
            return False
        first_line, second_line = lines
        if first_line.strip() in (b"{", b"["):
            return True
        return try_parse_json(first_line) is None and not (
            second_line[:1] == b"{" and try_parse_json(second_line)
        )

    def iter_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each non-blank line with its number.

        A BOM is stripped from every line, because concatenated files contain one in the middle.
        """
        for line_number, line in iter_numbered_lines(self.open_stream(), self.name):
            if not line.isspace():
                yield line_number, line.removeprefix(codecs.BOM_UTF8)

    def _iter_documents(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and value of each indented JSON document, as `jq .` prints them."""
        decode, file = json.JSONDecoder().raw_decode, self.open_stream()
        text, offset, line_number = "", 0, 1
        while True:
            start = match.end() if (match := _WHITESPACE_PATTERN.match(text, offset)) else offset
            line_number += text.count("\n", offset, start)
            try:
                record, offset = decode(text, start)
            except (ValueError, RecursionError) as error:
                # The value may be incomplete. Doubling the buffer keeps the total retry time
                # linear.
                size = len(text) - start
                if size > MAX_RECORD_BYTES:
                    raise InputError(RECORD_TOO_LONG_MESSAGE, self.name, line_number) from None
                next_bytes = file.read(min(size + _CHUNK_BYTES, MAX_RECORD_BYTES - size))
                if next_bytes := next_bytes + file.readline(MAX_RECORD_BYTES):
                    text, offset = self._append_decoded(text[start:], next_bytes, line_number), 0
                    continue
                if not size:
                    return
                preceding_line_count = text.count("\n", 0, start) if hasattr(error, "lineno") else 0
                raise build_malformed_record_error(
                    error, self.name, line_number - preceding_line_count
                ) from None
            yield line_number, record
            line_number += text.count("\n", start, offset)

    def _append_decoded(self, text: str, next_bytes: bytes, line_number: int) -> str:
        try:
            text += next_bytes.decode()
        except UnicodeDecodeError as error:
            raise build_malformed_record_error(
                error, self.name, line_number + text.count("\n")
            ) from None
        if is_too_long(text[:MAX_RECORD_BYTES]):  # The remainder may belong to the next document.
            raise InputError(RECORD_TOO_LONG_MESSAGE, self.name, line_number)
        return text

    def _iter_chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            compression, read, error_types = _open_decompressor(file)
            size, reported_offset, line_number = 0, 0, 1
            try:
                while chunk := read(_CHUNK_BYTES):
                    yield chunk if size else chunk.removeprefix(codecs.BOM_UTF8)
                    size += len(chunk)
                    if compression:
                        line_number += chunk.count(b"\n")
                        if exceeds_expansion_limit(size, file.tell()):
                            raise InputError(
                                format_expansion_error(compression), self.name, line_number
                            )
                    if self.progress:
                        self.progress(file.tell() - reported_offset)
                        reported_offset = file.tell()
            except error_types as error:
                input_error = InputError(
                    f"the {compression} data is damaged: {error}", self.name, line_number
                )
                if not (self.allows_truncation and size):
                    raise input_error from None
                self.warn(f"{input_error}; skipped the rest")


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._pending = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._pending.readinto(buffer):
            return size
        self._pending = io.BytesIO(next(self._chunks, b""))
        return self._pending.readinto(buffer)


def exceeds_expansion_limit(size: int, compressed_size: int) -> bool:
    return size > max(_EXPANSION_GRACE_BYTES, MAX_EXPANSION * compressed_size)


def format_expansion_error(compression: str) -> str:
    return f"a {compression} file may expand at most {MAX_EXPANSION} times"


def _open_decompressor(
    file: io.BufferedReader,
) -> tuple[str | None, Callable[[int], bytes], tuple[type[Exception], ...]]:
    """Return the compression name of `file`, its read function and its corruption exceptions."""
    magic = file.peek(4)
    if magic.startswith(_GZIP_MAGIC):
        return "gzip", gzip.GzipFile(fileobj=file).read1, (EOFError, gzip.BadGzipFile, zlib.error)
    if not magic.startswith(_ZSTD_MAGIC):
        return None, file.read1, ()
    return "zstd", zstd.ZstdFile(file).read1, (EOFError, zstd.ZstdError)
