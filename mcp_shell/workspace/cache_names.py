"""Recognition of tools' caches, whose loss changes how long a command takes but not its result."""

import re

_CACHE_NAME = re.compile(
    r"""
    \..*cache.*  # .cache, .pytest_cache, .eslintcache, .parcel-cache, .phpunit.result.cache
    | __pycache__ | .*\.(pyc|tsbuildinfo) | \.rustc_info\.json | CACHEDIR\.TAG
    | \.(benchmarks|gradle|hypothesis|nox|nx|nyc_output|swc|tox|turbo|vite|vite-temp|vitest|tmp)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def has_cache_name(relative_path: str) -> bool:
    """Return True if a component of `relative_path` is named like a cache file or directory."""
    return any(map(_CACHE_NAME.fullmatch, relative_path.split("/")))
