"""The `mcp-shell doctor` command."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import click

from mcp_shell.cli import options
from mcp_shell.core.errors import InputError, SandboxError
from mcp_shell.core.text import format_count
from mcp_shell.core.tier import Tier
from mcp_shell.sandbox.bootstrap import MIN_XTRACEFD_VERSION
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.cli import serve
lazy from mcp_shell.clients.launch import ServeFlags
lazy from mcp_shell.clients.registrations import Registration, check_registrations
lazy from mcp_shell.guard.core import Guard
lazy from mcp_shell.policy.history import get_history_notice
lazy from mcp_shell.sandbox.tier_advice import describe_tier
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.workspace.programs import find_unresolved_shim
lazy from mcp_shell.workspace.project import NoProjectError, detect_project, get_client_directory

_STATUS_COLORS = {"ok": "green", "warn": "yellow", "fail": "red"}
_MAX_DISPLAYED_ITEMS = 20
_STARTUP_TIMEOUT_S = 20
# An interpreter that only prints its version does not load its libraries, so run code instead.
_SMOKE_TEST_ARGUMENTS = {
    "python": "-c 'import json, sys; print(sys.version.split()[0])'",
    "node": "-p process.version",
    "awk": "'BEGIN {}'",
    "sed": "-n p",
    "go": "version",
    **dict.fromkeys(("cmake", "java", "ruby", "php", "bun", "deno"), "--version"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "uv", "cargo", "rustc", "make", "cc"), "--version"),
    **dict.fromkeys(("pytest", "sqlite3", "duckdb", "yq"), "--version"),
}


class HealthCheck(NamedTuple):
    name: str
    status: Literal["ok", "warn", "fail"]
    summary: str
    items: Sequence[str] = ()


@click.command("doctor")
@options.make_roots_option(required=False)
@options.policy_option
@options.traces_option
@options.shell_option
@options.sandbox_option
@options.unconfined_option
@options.json_option
def command(
    roots: tuple[Path, ...],
    policy: str,
    traces: Path | None,
    shell: str | None,
    sandbox: str,
    unconfined: bool,
    as_json: bool,
) -> None:
    """Check the sandbox, the server configuration and the registered clients.

    Runs the sandbox self-test and reports what a server would allow and hide. Each server and hook
    that `install` registered is started and called once. Without flags, the other checks use the
    flags of those servers, or the current project if there are none. Exits 1 if a check fails.

    \b
    Example:
      mcp-shell doctor
      mcp-shell doctor --root . --policy minimal
    """
    flags = ServeFlags(roots, policy, traces, shell, unconfined, sandbox)
    registered = list(check_registrations())
    checks = _check_registered_servers(registered) if flags == ServeFlags() else []
    checks = checks or list(_check_server(flags))
    checks += [
        HealthCheck(registration.name, registration.status, registration.summary)
        for registration in registered
    ]
    if not registered:
        checks.append(
            HealthCheck("clients", "ok", "no client is registered; see `mcp-shell install --help`")
        )
    is_healthy = all(check.status != "fail" for check in checks)
    if as_json:
        click.echo(json.dumps({"ok": is_healthy, "checks": [check._asdict() for check in checks]}))
    else:
        _print_checks(checks)
    sys.exit(0 if is_healthy else 1)


def _check_registered_servers(registered: Sequence[Registration]) -> list[HealthCheck]:
    checks: list[HealthCheck] = []
    for arguments in dict.fromkeys(
        registration.flags for registration in registered if registration.flags is not None
    ):
        # A server with invalid flags also fails to start, and its registration's check reports why.
        with suppress(click.UsageError, InputError):
            params = serve.command.make_context("serve", list(arguments)).params
            checks += _check_server(ServeFlags(*(params[name] for name in ServeFlags._fields)))
    return checks


def _check_server(flags: ServeFlags) -> Iterator[HealthCheck]:
    traces = flags.traces or get_default_trace_directory()
    try:
        project = None if flags.roots else detect_project(get_client_directory())
    except NoProjectError as error:
        yield HealthCheck("roots", "warn", str(error))
        # The sandbox self-test can still run, with an empty directory as the root.
        with TemporaryDirectory() as empty_directory:
            checks = _check_server(flags._replace(roots=[Path(empty_directory)]))
            yield from (check for check in checks if check.name not in ("roots", "secrets"))
        return
    # This guard is never entered, so it hides the trace directory but writes nothing to it.
    guard = Guard(
        project.roots if project else flags.roots,
        flags.policy,
        traces,
        shell=flags.shell,
        unconfined=flags.unconfined,
        start=project.start if project else None,
        backend=flags.sandbox,
    )
    yield HealthCheck("roots", "ok", ", ".join(guard.workspace.roots))
    try:
        with guard.sandbox:
            yield from _check_sandbox(guard)
    except SandboxError as error:
        yield HealthCheck("sandbox", "fail", str(error))
    yield _check_trace_directory(traces)


def _check_sandbox(guard: Guard) -> Iterator[HealthCheck]:
    sandbox, policy = guard.sandbox, guard.policy
    if sandbox.confined:
        mechanism, denied = sandbox.self_test_result
        yield HealthCheck("sandbox", "ok", f"{mechanism}; the self-test could not", denied)
        is_best_tier = sandbox.tier is Tier.NAMESPACES or sys.platform != "linux"
        yield HealthCheck("tier", "ok" if is_best_tier else "warn", *describe_tier(sandbox))
    else:
        yield HealthCheck("sandbox", "warn", "disabled: only the policy keeps commands read-only")

    summary = f"bash {sandbox.bash_version} at {sandbox.shell}"
    if tuple(map(int, sandbox.bash_version.split("."))) < MIN_XTRACEFD_VERSION:
        yield HealthCheck(
            "shell", "warn", f"{summary}; some lint rules need the tracing of bash 4.1 or later"
        )
    else:
        yield HealthCheck("shell", "ok", summary)

    summary = f"{format_count(len(sandbox.programs), 'program')} of the {policy.name} policy found"
    if missing := [name for name in policy.executables if name not in sandbox.programs]:
        summary += f"; not installed: {', '.join(missing)}"
    yield HealthCheck("programs", "ok", summary)

    yield from _check_toolchains(guard)
    yield from _check_secrets(guard)
    if notice := get_history_notice(policy, guard.workspace.roots):
        yield HealthCheck("git", "warn", notice)
    for root in guard.workspace.roots:
        if git_root := guard.workspace.find_missing_git_root(root):
            summary = (
                f"{root} is a subdirectory of a repository; for git to work, add --root {git_root}"
            )
            yield HealthCheck("git", "warn", summary)

    limits = policy.limits
    summary = (
        f"{limits.timeout_s:g} s, {sandbox.limits.memory_mb:,} MB of memory, "
        f"{limits.scratch_mb:,} MB of temporary files and {limits.processes:,} processes per call"
    )
    yield HealthCheck("limits", "ok", summary)


def _check_toolchains(guard: Guard) -> Iterator[HealthCheck]:
    """Start each interpreter and toolchain in the sandbox of `guard`, and yield the results."""
    programs, started, failures = guard.sandbox.programs, list[str](), list[str]()
    for name in filter(guard.policy.programs.__contains__, _SMOKE_TEST_ARGUMENTS):
        if name in programs:
            succeeded, output_text = _run_smoke_test(guard, f"{name} {_SMOKE_TEST_ARGUMENTS[name]}")
            (started if succeeded else failures).append(
                f"{name} at {programs[name]}: {output_text or 'ok'}"
            )
        elif shim := find_unresolved_shim(name, guard.start):
            failures.append(f"{name}: no installed version is selected for the shim {shim}")
    toolchains = guard.workspace.toolchains
    for environment in toolchains.environments if "python" in programs else ():
        if not toolchains.is_usable(environment):
            failures.append(
                f"{environment} is skipped: its Python interpreter is missing or invalid"
            )
    if started:
        yield HealthCheck("toolchains", "ok", "started successfully", started)
    if failures:
        yield HealthCheck("broken", "warn", "failed to start", failures)


def _run_smoke_test(guard: Guard, command: str) -> tuple[bool, str]:
    """Run `command` in the sandbox, and return whether it succeeded and an output excerpt."""
    stdout, stderr = bytearray(), bytearray()
    exit_status = guard.sandbox.run(
        command,
        cwd=guard.start,
        timeout_s=_STARTUP_TIMEOUT_S,
        stdout=stdout.extend,
        stderr=stderr.extend,
        writable=True,
    )
    output_text = (stderr if exit_status.code else stdout).decode(errors="replace").strip()
    if exit_status.code == 0:
        return True, output_text.partition("\n")[0][:60]
    return False, " ".join(output_text.split())[-300:] or "no error output"


def _check_secrets(guard: Guard) -> Iterator[HealthCheck]:
    if (scanner := guard.sandbox.scanner) is None:
        yield HealthCheck("secrets", "warn", "without a sandbox, a search can read secret files")
        return
    hidden_count_text = format_count(len(scanner.hidden_index.hidden), "file")
    yield HealthCheck("secrets", "ok", f"{hidden_count_text} hidden", scanner.hidden_index.hidden)


def _check_trace_directory(directory: Path) -> HealthCheck:
    directory = directory.absolute()
    existing_ancestor = next(
        path for path in (directory, *directory.parents) if os.path.exists(path)
    )
    if existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK | os.X_OK):
        return HealthCheck("traces", "ok", str(directory))
    return HealthCheck(
        "traces", "fail", f"{directory} is not writable, so every call would be refused"
    )


def _print_checks(checks: Sequence[HealthCheck]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        status = click.style(f"{check.status:4}", fg=_STATUS_COLORS[check.status])
        click.echo(f"{status}  {check.name:{width}}  {format_excerpt(check.summary)}")
        displayed_items = list(check.items[:_MAX_DISPLAYED_ITEMS])
        if omitted_count := len(check.items) - len(displayed_items):
            displayed_items.append(f"and {omitted_count:,} more; use --json to list all")
        for item in displayed_items:
            click.echo(f"{'':{width + 10}}{format_excerpt(item)}")
