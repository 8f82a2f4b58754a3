"""The overlays of one session: their names, their limits and their locks."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcp_shell.core.errors import OverlayError
from mcp_shell.overlays.base import Overlay

MAX_OVERLAYS = 32
_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


def is_valid_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


class OverlayRegistry:
    """A thread-safe set of overlays, which outlives a guard that is reloaded."""

    def __init__(self) -> None:
        self._overlays: dict[str, Overlay] = {}
        self._lock = threading.Lock()

    @contextmanager
    def acquire_overlay(
        self, name: str, create_overlay: Callable[[str], Overlay], timeout_s: float
    ) -> Iterator[Overlay]:
        """Yield the overlay `name` once no other call uses it, creating it on first use.

        Raise OverlayError if it is lost, cannot be created, or is still in use after `timeout_s`.
        """
        with self._lock:
            if name not in self._overlays:
                self._check_new_name(name)
                self._overlays[name] = create_overlay(name)
            overlay = self._overlays[name]
        if not overlay.lock.acquire(timeout=timeout_s):
            raise OverlayError(
                "server-busy",
                f"the calls of one overlay run one at a time, and `{name}` was still in use after "
                f"{timeout_s:g} s. Retry when that call ends.",
            )
        try:
            if overlay.is_lost():
                raise OverlayError(
                    "overlay-lost",
                    f"the files of overlay `{name}` were deleted, so its changes are lost. Repeat "
                    "them in an overlay with a new name.",
                )
            yield overlay
        finally:
            overlay.lock.release()

    def discard_overlays(self) -> None:
        """Delete all overlays. No call may be running."""
        with self._lock:
            while self._overlays:
                self._overlays.popitem()[1].delete()

    def _check_new_name(self, name: str) -> None:
        if not is_valid_name(name):
            raise OverlayError(
                "invalid-argument",
                "`overlay` must be a name of up to 64 ASCII letters, digits, `_`, `.` and `-` that "
                f"does not start with `.` or `-`, such as fix-1, not {name!r:.70}.",
            )
        # On a case-insensitive file system, both names would have the same directory.
        if similar := next((n for n in self._overlays if n.lower() == name.lower()), None):
            message = f"`overlay` differs only in case from the existing overlay `{similar}`."
            raise OverlayError("invalid-argument", message)
        names = [n for n, overlay in self._overlays.items() if not overlay.is_lost()]
        if len(names) >= MAX_OVERLAYS:
            raise OverlayError(
                "overlay-limit",
                f"a session can have at most {MAX_OVERLAYS} overlays. Reuse one, such as "
                f"`{names[-1]}`.",
            )
