"""Connects a guard to its overlays: selects their kind, and wraps each call in one."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
lazy import tarfile

from mcp_shell.core.errors import OverlayError
from mcp_shell.core.model import Finding, Level
from mcp_shell.core.tier import Tier
from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.copied import CopiedOverlay, relocate_text
from mcp_shell.overlays.mounted import MountedOverlay
from mcp_shell.overlays.registry import OverlayRegistry
from mcp_shell.overlays.user_changes import UserChanges, refresh_overlay
from mcp_shell.policy.model import Policy
from mcp_shell.sandbox.confinement import CallScope
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.roots import Workspace

_COPY_TIMEOUT_S = 60.0
_HOME_REFERENCE = re.compile(r"(?:(?<![^\s=])~|\$HOME|\$\{HOME\})(?=/)")
_ADVICE = (
    "To run it in a private, writable view of the roots, add the argument `overlay` (any name)."
)


def get_unavailable_reason(policy: Policy, sandbox: Sandbox) -> str | None:
    """Return the reason why calls cannot use an overlay, or None if they can."""
    if not policy.allows_overlays:
        return f"policy {policy.name} sets `overlays: false`"
    if not sandbox.confined:
        return "the server runs with --unconfined, so nothing would protect the user's files"
    if sandbox.tier is not Tier.NAMESPACES and not sandbox.temp_directory:
        return "without namespaces they are stored in $TMPDIR, which this server does not keep"
    return None


@contextmanager
def open_overlay(
    registry: OverlayRegistry, name: str, policy: Policy, sandbox: Sandbox
) -> Iterator[Overlay]:
    """Yield the overlay `name` for the exclusive use of one call, or raise OverlayError."""
    if reason := get_unavailable_reason(policy, sandbox):
        message = f"overlays are unavailable: {reason}. Omit `overlay`, and edit nothing."
        raise OverlayError("overlay-unavailable", message)

    def create_overlay(name: str) -> Overlay:
        if sandbox.tier is Tier.NAMESPACES:
            return MountedOverlay(name, sandbox.private_directory or "")
        return CopiedOverlay(name, sandbox.temp_directory or "", policy.limits.scratch_mb << 20)

    with ExitStack() as exit_stack:
        if not sandbox.private_directory:
            raise OverlayError("sandbox-unavailable", "the sandbox is not open.")
        if not sandbox.temp_directory:  # An overlay lasts as long as $TMPDIR does.
            registry = OverlayRegistry()
            exit_stack.callback(registry.discard_overlays)
        timeout_s = policy.limits.timeout_s
        yield exit_stack.enter_context(registry.acquire_overlay(name, create_overlay, timeout_s))


def prepare_overlay(overlay: Overlay, sandbox: Sandbox, cwd: str) -> UserChanges:
    """Prepare `overlay` for a call in `cwd`, and return the user's changes since the last call."""
    _ = sandbox.hidden_index  # Only an up-to-date scan finds the links to a secret file.
    return refresh_overlay(overlay, sandbox.workspace, cwd)


def build_overlay_scope(overlay: Overlay, sandbox: Sandbox) -> CallScope:
    scope = overlay.build_scope(sandbox.environment)
    variables = {
        "MCP_SHELL_OVERLAY": overlay.name,
        "MCP_SHELL_OVERLAY_PREFIX": scope.path_prefix,
        # Python validates bytecode by size and by mtime in seconds, so it would miss an edit or a
        # checkout within a second of the previous one.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return scope._replace(variables={**scope.variables, **variables})


def add_overlay_advice(
    findings: Sequence[Finding], refusals: Sequence[Finding], overlay_refusals: Sequence[Finding]
) -> tuple[Finding, ...]:
    """Return `findings` with advice on `overlay`, if an overlay would avoid one of `refusals`."""
    remaining_spans = {finding.span for finding in overlay_refusals}
    avoidable = next((finding for finding in refusals if finding.span not in remaining_spans), None)
    return tuple(
        finding._replace(message=f"{finding.message} {_ADVICE}")
        if finding is avoidable
        else finding
        for finding in findings
    )


def check_absolute_paths(overlay: Overlay, workspace: Workspace, source: str) -> list[Finding]:
    """Return a refusal if the command `source` names the user's files instead of their copies."""
    if not overlay.path_prefix:
        return []
    home = os.path.realpath(os.path.expanduser("~"))
    expanded = _HOME_REFERENCE.sub(lambda _: home, source)
    relocated = relocate_text(expanded, workspace.roots, overlay.path_prefix)
    if relocated == expanded:
        return []
    message = (
        f"without namespaces, overlay `{overlay.name}` is a copy, so an absolute path in a root "
        "would refer to the user's file. Use a relative path, or the path of the copy."
    )
    return [Finding("outside-overlay", Level.ERROR, message, relocated)]


def copy_into_overlay(overlay: Overlay, sandbox: Sandbox, source: str, destination: str) -> None:
    """Copy the contents of the directory `source` over `destination` in `overlay`.

    A confined `tar` writes the files, so no symlink in the overlay can redirect them.
    """
    scope, stderr = build_overlay_scope(overlay, sandbox), bytearray()
    with tempfile.NamedTemporaryFile(dir=sandbox.temp_directory, suffix=".tar") as stream:
        with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
            for name in os.listdir(source):
                archive.add(os.path.join(source, name), name)
        stream.flush()
        target = shlex.quote(scope.path_prefix + destination)
        status = sandbox.run(
            f"mkdir -p {target} && tar -xmf {shlex.quote(stream.name)} -C {target}",
            cwd=sandbox.temp_directory or "/",
            timeout_s=_COPY_TIMEOUT_S,
            stdout=stderr.extend,
            stderr=stderr.extend,
            overlay_directory=scope.overlay_directory,
            variables=scope.variables,
        )
    overlay.record_changes()
    if status.code != 0:
        cause = status.limit or stderr.decode(errors="replace").strip()[:200] or "it timed out"
        message = f"{source} could not be copied into overlay `{overlay.name}`: {cause}"
        raise OverlayError("overlay-unavailable", message)
