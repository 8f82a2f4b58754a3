"""Owner-only report files. Like a trace, a report contains data that an agent read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def open_private_file(path: Path) -> Iterator[IO[str]]:
    """Yield a file with mode 0600 that replaces `path` once it is completely written.

    A `path` that is a device or a pipe, such as /dev/stdout, is written directly.
    """
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
        return
    target = path.resolve()
    try:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", newline="\n", dir=target.parent, delete_on_close=False
        ) as file:
            yield file
            file.close()
            Path(file.name).replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
