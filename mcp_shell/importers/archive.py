"""Reader of JSON members of zip files, with the same limits as other compressed inputs."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
lazy import zipfile
lazy from compression.zstd import ZstdError

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import (
    MAX_RECORD_BYTES,
    RECORD_TOO_LONG_MESSAGE,
    is_too_long,
    parse_json,
)
from mcp_shell.importers.source import Source, exceeds_expansion_limit, format_expansion_error

_ALLOWED_METHODS = (0, 8, 93)  # Stored, deflate, zstd. Others can expand to gigabytes in one read.
_READ_BYTES = 4096


def is_zip(source: Source) -> bool:
    return source.read_magic_bytes().startswith(b"PK\x03\x04")


def list_member_names(source: Source) -> list[str]:
    """Return the distinct member names of the zip file `source`.

    If two members have the same name, only the later one is read.
    """
    with _open_archive(source) as archive:
        return list(dict.fromkeys(archive.namelist()))


def iter_json_members(source: Source, names: Iterable[str]) -> Iterator[Any]:
    """Yield the parsed JSON of each member of the zip file `source` that is in `names`."""
    with _open_archive(source) as archive:
        entries = [archive.getinfo(name) for name in names]
        # zipfile reads no more than a member's declared size, so checking that size is sufficient.
        if exceeds_expansion_limit(
            sum(entry.file_size for entry in entries), source.path.stat().st_size
        ):
            raise InputError(format_expansion_error("zip"), source.name)
        for entry in entries:
            location = f"{source.name}/{entry.filename}"
            if entry.compress_type not in _ALLOWED_METHODS:
                raise InputError(
                    "unsupported zip compression method; use deflate or zstd", location
                )
            if entry.file_size > MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LONG_MESSAGE, location)
            with archive.open(entry) as member:
                text = b"".join(iter(partial(member.read, _READ_BYTES), b""))
            if is_too_long(text):
                raise InputError(RECORD_TOO_LONG_MESSAGE, location)
            if source.progress:
                source.progress(entry.compress_size)
            yield parse_json(text, location, 1)


@contextmanager
def _open_archive(source: Source) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(source.path) as archive:
            yield archive
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, zlib.error, ZstdError) as error:
        raise InputError(f"the zip data is damaged: {error}", source.name) from None
