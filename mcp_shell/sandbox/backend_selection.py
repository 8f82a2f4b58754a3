"""The choice of a backend and a tier: the best combination that passes the self-test."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from mcp_shell.core.errors import SandboxError
from mcp_shell.core.tier import Tier
from mcp_shell.sandbox.confinement import Confinement
from mcp_shell.sandbox.plan import NO_CHMOD_SUFFIX
from mcp_shell.sandbox.pool import SelfTestResult

# In order of preference. Without overlayfs, bubblewrap can only deny writes.
_LINUX_CANDIDATES = (
    ("bubblewrap", Tier.NAMESPACES),
    ("landlock", Tier.ACCESS_CONTROL),
    ("bubblewrap", Tier.ACCESS_CONTROL),
)


class Selection(NamedTuple):
    tier: Tier
    result: SelfTestResult
    namespace_error: str | None


def list_candidates(confinement: Confinement) -> list[Confinement]:
    """Return `confinement` with each backend and tier that it permits, the best first."""
    if confinement.unconfined or sys.platform != "linux":
        return [confinement]
    return [
        confinement._replace(backend=backend, tier=tier)
        for backend, tier in _LINUX_CANDIDATES
        if confinement.backend in ("auto", backend)
    ]


def select_backend(
    confinement: Confinement, run_self_test: Callable[[Confinement], SelfTestResult | str]
) -> Selection:
    """Return the best candidate for `confinement`, which is the last one given to `run_self_test`.

    `run_self_test` returns an error message on failure. Raise SandboxError if no candidate passes.
    """
    errors: dict[str, str] = {}
    namespace_error = None
    candidates = list_candidates(confinement)
    last_resort_index = len(candidates) - 1
    for index, candidate in enumerate(candidates):
        if isinstance(result := run_self_test(candidate), str):
            errors[candidate.backend] = result
            namespace_error = result if candidate.tier is Tier.NAMESPACES else namespace_error
        elif result.mechanism.endswith(NO_CHMOD_SUFFIX) and index < last_resort_index:
            candidates.append(candidate)  # Use it only if the remaining candidates fail.
        else:
            return Selection(candidate.tier, result, namespace_error)
    causes = (
        f". With Landlock: {errors['landlock']}. With bubblewrap: {errors['bubblewrap']}"
        if len({*errors.values()}) > 1
        else f": {errors.popitem()[1]}"
    )
    raise SandboxError(
        f"commands cannot be confined here{causes}. --unconfined runs them without the sandbox, "
        "and without the interpreters."
    )
