"""Rate limiting and retry backoff for requests to a provider."""

import random
from typing import NamedTuple

import anyio

from mcp_shell.evaluation.trials.models.chat import TransientError

_INITIAL_BACKOFF_S = 0.5
_MAX_BACKOFF_S = 120.0


class ThrottleOptions(NamedTuple):
    """Load and cost limits.

    They do not affect results, so they may change when a run is resumed.
    """

    concurrency: int | None = None
    requests_per_minute: float | None = None
    retries: int = 5
    scheduler: str | None = None
    max_cost: float | None = None
    """The cost limit for the whole run, in USD."""


class RateLimiter:
    """A limiter that evenly spaces the requests, retries included, of all trials that share it."""

    def __init__(self, per_minute: float | None, retries: int) -> None:
        self.retries = retries
        self._interval_s = 60 / per_minute if per_minute else 0.0
        self._last_request_time: float | None = None

    async def acquire_slot(self) -> None:
        # Recheck after each sleep, so that the interval holds even if the event loop wakes late.
        while (
            self._last_request_time is not None
            and anyio.current_time() < self._last_request_time + self._interval_s
        ):
            await anyio.sleep_until(self._last_request_time + self._interval_s)
        self._last_request_time = anyio.current_time()

    def restart_interval(self) -> None:
        """Start a new interval now, because another process may have just sent a request."""
        self._last_request_time = anyio.current_time()


def compute_backoff_s(error: TransientError, attempt: int) -> float:
    """Return the delay in seconds before retrying after `error`.

    Use the provider's Retry-After value if present. Otherwise back off exponentially in `attempt`,
    with jitter to desynchronize trials.
    """
    delay_s = error.retry_after_s
    if delay_s is None:
        delay_s = _INITIAL_BACKOFF_S * 2 ** min(attempt, 16) * random.uniform(0.5, 1)
    return min(delay_s, _MAX_BACKOFF_S)
