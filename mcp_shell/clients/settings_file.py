"""Safe reading and editing of a configuration file that the user and a client also write."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from operator import eq
from pathlib import Path

from mcp_shell.core.errors import InputError

_BOM = "\ufeff"
_MAX_ATTEMPTS = 5
_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|(//[^\n]*|/\*.*?\*/)', re.DOTALL)


class ConfigEditError(Exception):
    """The text cannot be parsed, or cannot be edited without corrupting its other content."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def read_config[T](path: Path, parse: Callable[[str], T], *, jsonc: bool = False) -> T:
    """Return the result of `parse` on the text of `path`, treating a missing file as empty.

    If `jsonc` is True, JSON comments are masked first.
    """
    with _convert_errors(path):
        text = _NormalizedText(_read_bytes(path)).normalized
        return parse(_mask_comments(text) if jsonc else text)


def edit_config(
    path: Path, transform: Callable[[str], str], *, jsonc: bool = False, dry_run: bool = False
) -> bool:
    """Apply `transform` to the text of `path` and return True if the text changed.

    The write is atomic: a reader sees either the old file or the new one. If `dry_run` is True,
    nothing is written.
    """
    with _convert_errors(path):
        # A running client can rewrite its file at any time. Retry so that its write is not lost.
        for _ in range(_MAX_ATTEMPTS):
            original_bytes = _read_bytes(path)
            text = _NormalizedText(original_bytes)
            new_text = (
                _transform_preserving_comments(text.normalized, transform)
                if jsonc
                else transform(text.normalized)
            )
            if new_text == text.normalized or dry_run:
                return new_text != text.normalized
            if _replace_atomically(
                Path(os.path.realpath(path)), original_bytes, text.encode_text(new_text)
            ):
                return True
        raise ConfigEditError("another process is repeatedly modifying the file")


class _NormalizedText:
    """Decoded text without its BOM and CRLF line endings, which `encode_text` restores."""

    def __init__(self, data: bytes) -> None:
        text = data.decode()
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        self.normalized = text.removeprefix(_BOM).replace(self._newline, "\n")

    def encode_text(self, normalized: str) -> bytes:
        return (self._bom + normalized.replace("\n", self._newline)).encode()


def _mask_comments(text: str) -> str:
    """Replace each character of the comments in `text` with CR, preserving all offsets.

    CR is whitespace in JSON, and the format editors do not treat it as indentation.
    """
    return _STRING_OR_COMMENT.sub(
        lambda match: re.sub(".", "\r", match[1]) if match[1] else match[0], text
    )


def _transform_preserving_comments(text: str, transform: Callable[[str], str]) -> str:
    """Apply `transform` to `text` with comments masked, and splice the change into `text`."""
    masked_before = _mask_comments(text)
    masked_after = transform(masked_before)
    prefix_length = _get_common_prefix_length(masked_before, masked_after)
    suffix_length = _get_common_prefix_length(
        masked_before[prefix_length:][::-1], masked_after[prefix_length:][::-1]
    )
    new_text = (
        text[:prefix_length]
        + masked_after[prefix_length : len(masked_after) - suffix_length]
        + text[len(text) - suffix_length :]
    )
    comments = [
        [*filter(None, _STRING_OR_COMMENT.findall(version))] for version in (text, new_text)
    ]
    if _mask_comments(new_text) != masked_after or comments[0] != comments[1]:
        raise ConfigEditError(
            "the edit would delete a comment in the section that must be modified"
        )
    return new_text


def _get_common_prefix_length(left: str, right: str) -> int:
    return sum(takewhile(bool, map(eq, left, right, strict=False)))


def _read_bytes(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigEditError("not a regular file")
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _replace_atomically(target: Path, expected: bytes, data: bytes) -> bool:
    """Atomically replace the contents of `target` with `data`, preserving its owner and mode.

    Return False without replacing it if its current contents differ from `expected`.
    """
    old_stat = target.stat() if target.exists() else None
    if old_stat and not old_stat.st_mode & stat.S_IWUSR:
        raise ConfigEditError("the file is read-only")
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    fd, temp_path = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(fd)
        if old_stat:
            if hasattr(os, "chown"):
                with suppress(PermissionError):  # Only root can chown, and only root needs to.
                    os.chown(temp_path, old_stat.st_uid, old_stat.st_gid)
            os.chmod(temp_path, stat.S_IMODE(old_stat.st_mode))
        if _read_bytes(target) != expected:
            return False
        os.replace(temp_path, target)
        return True
    finally:
        Path(temp_path).unlink(missing_ok=True)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    """Convert read, parse and edit errors to an `InputError` that names `path`."""
    try:
        yield
    except ConfigEditError as error:
        raise InputError(str(error), path, error.line) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text", path) from None
    except RecursionError:
        raise InputError("nested too deeply", path) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
