"""Captures the head and tail of a stream of any size in bounded memory."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from mcp_shell.core.model import Output
from mcp_shell.guard.execution.saved_output import MAX_FILE_BYTES, SavedOutput
from mcp_shell.guard.execution.truncation import OmittedRange, truncate_output
from mcp_shell.secrets.masking import MaskFunction, mask_secrets

MIN_RETAINED_BYTES = 128 * 1024
MAX_PORTABLE_BYTES = 32 * 1024 * 1024


class CapturedStream(NamedTuple):
    """The masked and possibly truncated contents of one stream."""

    output: Output
    line_count: int
    masked_count: int
    has_invalid_utf8: bool
    """Whether invalid UTF-8 bytes were replaced."""
    omitted_range: OmittedRange | None = None
    saved: SavedOutput | None = None


class StreamCapture:
    def __init__(self, roots: Sequence[str], max_chars: int) -> None:
        self._roots = roots
        self._retained_bytes = max(MIN_RETAINED_BYTES, 2 * max_chars)
        self._head = bytearray()
        self._tail = bytearray()
        self._hash = hashlib.sha256()
        self._portable_digests: _PortableDigests | None = None
        self._newline_count = 0
        self.size = 0
        self.leading_bytes = bytearray()
        """The start of the stream, up to about `MAX_FILE_BYTES`, in case it is saved."""

    def append_chunk(self, chunk: bytes) -> None:
        if self.size < MAX_FILE_BYTES:
            self.leading_bytes += chunk
        self.size += len(chunk)
        self._newline_count += chunk.count(b"\n")
        self._hash.update(chunk)
        if self._portable_digests is None and self.size <= 2 * self._retained_bytes:
            self._head += chunk
            return
        if self._portable_digests is None:
            self._portable_digests = _PortableDigests(self._roots)
            chunk = bytes(self._head) + chunk
            self._head = bytearray(chunk[: self._retained_bytes])
        self._portable_digests.append_chunk(chunk)
        self._tail += chunk
        del self._tail[: -self._retained_bytes]

    def build_result(self, max_chars: int, mask: MaskFunction = mask_secrets) -> CapturedStream:
        """Return the stream with secrets masked, truncated to `max_chars`."""
        # Mask before truncating, because a partly truncated key would no longer match its pattern.
        head, head_masked_count = mask(self._head.decode(errors="replace"))
        tail, tail_masked_count = mask(self._tail.decode(errors="replace"))
        is_unterminated = self.size > 0 and not (self._tail or self._head).endswith(b"\n")
        line_count = self._newline_count + is_unterminated
        output = Output(head, self.size, sha256=self._hash.hexdigest())
        omitted_range = None
        if tail or len(head) > max_chars:
            if self._portable_digests is None:
                self._portable_digests = _PortableDigests(self._roots)
                self._portable_digests.append_chunk(bytes(self._head))
            text, omitted_range = truncate_output(head, tail or None, line_count, max_chars)
            output = Output(
                text, self.size, True, output.sha256, *self._portable_digests.finalize_digests()
            )
        replacement_count = output.text.count("\ufffd")
        has_invalid_utf8 = replacement_count > 0 and replacement_count > (
            self._head + self._tail
        ).count("\ufffd".encode())
        return CapturedStream(
            output,
            line_count,
            head_masked_count + tail_masked_count,
            has_invalid_utf8,
            omitted_range,
        )


class _PortableDigests:
    """Root-independent digests that let a replay compare truncated output. See `model.Output`."""

    def __init__(self, roots: Sequence[str]) -> None:
        placeholders = [(os.fsencode(root), b"\0%d" % index) for index, root in enumerate(roots)]
        self._root_placeholders = sorted(placeholders, key=lambda pair: -len(pair[0]))
        self._ordered_hash = hashlib.sha256()
        self._crc_sum = self._size = 0
        self._partial_line = bytearray()

    def append_chunk(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= MAX_PORTABLE_BYTES:
            complete_lines, newline, remainder = chunk.rpartition(b"\n")
            # An overlong line is hashed in pieces, so a root path that spans two is not replaced.
            if newline or len(self._partial_line) > 8 * MIN_RETAINED_BYTES:
                self._hash_lines(bytes(self._partial_line) + complete_lines + newline)
                self._partial_line.clear()
            self._partial_line += remainder

    def finalize_digests(self) -> tuple[str | None, str | None]:
        """Return the ordered and unordered digests, or two Nones above `MAX_PORTABLE_BYTES`."""
        if self._size > MAX_PORTABLE_BYTES:
            return None, None
        self._hash_lines(bytes(self._partial_line))
        return self._ordered_hash.hexdigest(), f"{self._crc_sum:x}"

    def _hash_lines(self, lines: bytes) -> None:
        for root, placeholder in self._root_placeholders:
            lines = lines.replace(root, placeholder) if len(root) > 1 else lines
        self._ordered_hash.update(lines)
        self._crc_sum += sum(map(zlib.crc32, lines.split(b"\n")))
