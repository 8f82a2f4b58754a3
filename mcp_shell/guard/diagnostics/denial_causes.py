"""Identifies errors in project code that are caused by the sandbox and not by a bug."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.policy.paths import find_escaping_symlink
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.programs import find_program, is_in_directories

_MAX_REPORTED_CAUSES = 3
_WRITE_ADVICE = ' Only "$TMPDIR" is writable: direct the output there{}.'
_UNLISTED_PROGRAM = "starting {}, which the policy does not list"
_DENIAL_LINE = re.compile(
    r"(?im)^.*(?:permission denied|operation not permitted|read-only file system"
    r"|\bE(?:ACCES|PERM)\b|failure in name resolution|getaddrinfo E\w+|could not resolve host"
    r"|socket\.gaierror|network is unreachable|uv_interface_addresses returned).*"
)
_NETWORK_KEYWORD = re.compile(
    r"(?i)sock|listen|connect|urlopen|\bdial\b|resol|getaddrinfo|\bbind\b|network|interface_"
)
_CARGO_GIT_DEPENDENCY_ERROR = "can't checkout from"
_SPAWN_KEYWORD = re.compile(r"subprocess|spawn|exec|make|not found")
# A path in quotes (Python, node, Rust), or before the error text (Go, the shell).
_ERROR_PATH = re.compile(
    r"""['"`](?!E[A-Z]+['"`])([^'"`]+)['"`]"""
    r"|(?<![^\s:])([^\s:]+): (?i:permission denied|operation not|read-only file)"
)
_MISSING_LINE = re.compile(r"(?im)^.*(?:no such file|\bENOENT\b|: (?:command )?not found$).*")
_MISSING_PATH = re.compile(
    r"""['"`](?!E[A-Z]+['"`])([^'"`]+)['"`]|spawn(?:Sync)? (\S+) ENOENT"""
    r"|(?<![^\s:])([^\s:'\"`]+): (?i:no such file|(?:command )?not found)"
)
# A search of PATH skips an unlisted program, so Go, Java and `which` report it as missing.
_MISSING_PROGRAM_LINE = re.compile(
    r"(?im)^(?=.*\b(?:command|executable|program|binary|PATH)\b)"
    r".*(?:not (?:be )?found|(?:not|n't|unable to) (?:find|run|locate)).*"
)
_PROGRAM_NAME = re.compile(r"""['"`]([\w.+-]+)['"`]|: ([\w.+-]*\w)\.?$""")
_MAX_MISSING_LINES = 50
_RUST_CAUSE_PATH = re.compile(r"""(/[^\s'"`]+)['"`]?\s+Caused by:\s+$""")


def describe_denials(call: SandboxedCall) -> str | None:
    """Return a message that lists what the sandbox denied to project code, or None if nothing.

    Both stderr and stdout are searched, because test runners print their errors to stdout.
    """
    context, cwd = call.context, call.cwd
    project_invocations = [
        invocation
        for invocation in context.command.get_invocations()
        if invocation.runs_project_code
    ]
    if not (project_invocations and context.result):
        return None
    if (
        call.tier is Tier.ACCESS_CONTROL
        and context.command.get_invocations("cargo")
        and _CARGO_GIT_DEPENDENCY_ERROR in context.result.stdout + context.result.stderr
    ):
        return (
            "cargo can open a git dependency only if it is already fetched and the user's git "
            "config is readable, which Landlock denies. Ask the user for `--sandbox bubblewrap`, "
            "or to run `cargo fetch`. This is not a bug in the project."
        )
    directory = os.path.join(cwd, context.command.get_directory(project_invocations[0]) or "")
    causes = list(_iter_denial_causes(context.result.stderr, call, directory))
    stdout_causes = _iter_denial_causes(context.result.stdout, call, directory)
    if any(context.get_status(invocation) != 0 for invocation in project_invocations):
        causes += stdout_causes
        for text in call.run.filter_inputs.values():
            causes += _iter_denial_causes(text, call, directory)
        causes += _iter_skipped_programs(call)
        if call.tier is Tier.NAMESPACES:
            causes += _iter_concealed_paths(call, directory)
    elif "Errno" in context.result.stdout or "EACCES" in context.result.stdout:
        # Code that exited 0 may only have printed a log file, so count only the operations that
        # this sandbox certainly denies.
        causes += (cause for cause in stdout_causes if cause.startswith(("reading", "a write")))
    if not (reported_causes := list(dict.fromkeys(causes))[:_MAX_REPORTED_CAUSES]):
        return None
    is_write_denied = any("write" in cause for cause in reported_causes)
    advice = ""
    if is_write_denied and call.tier is Tier.ACCESS_CONTROL:
        alternative = ", or add the argument `overlay` (any name)" if call.allows_overlays else ""
        advice = _WRITE_ADVICE.format(alternative)
    return (
        f"this shell denied {'; '.join(reported_causes)}. This is not a bug in the project.{advice}"
    )


def _iter_denial_causes(output: str, call: SandboxedCall, directory: str) -> Iterator[str]:
    """Yield a description of each denied operation that `output` reports."""
    for match in _DENIAL_LINE.finditer(output):
        line = match[0][:1000]
        paths = [
            quoted_path or bare_path
            for quoted_path, bare_path in _ERROR_PATH.findall(line)
            if quoted_path or not _is_error_label(bare_path, line)
        ]
        # Python's message for a socket error does not name the operation, but its traceback does.
        preceding_text = output[max(match.start() - 600, 0) : match.start()]
        paths = paths or _RUST_CAUSE_PATH.findall(preceding_text)
        if not any("/" in name for name in paths) and _NETWORK_KEYWORD.search(
            line if paths else preceding_text + line
        ):
            if call.tier is Tier.ACCESS_CONTROL:
                yield "a socket, because it has no network access, including localhost"
        elif paths and (
            cause := _describe_path_denial(paths[0], call, directory, preceding_text + line)
        ):
            yield cause


def _iter_concealed_paths(call: SandboxedCall, directory: str) -> Iterator[str]:
    """Yield a description of each file that `call` reports as missing although the host has it."""
    for match in islice(_MISSING_LINE.finditer(call.output), _MAX_MISSING_LINES):
        for name in map("".join, _MISSING_PATH.findall(match[0][:1000])):
            if "\0" in name or name.startswith(("/proc/", "/dev/")):
                continue
            if name.startswith("/tmp/") and call.context.command.source.count(name) > 1:
                continue  # An earlier command failed to create it in the private /tmp.
            is_program = "/" not in name and _SPAWN_KEYWORD.search(
                call.output[max(match.start() - 600, 0) : match.end()]
            )
            path = (is_program and find_program(name)) or os.path.join(directory, name)
            visible_paths = (*call.allowed_paths, call.temp_directory or os.devnull)
            if not os.path.exists(path) or is_in_directories(os.path.realpath(path), visible_paths):
                continue
            if cause := _describe_path_denial(name, call, directory, "spawn" * bool(is_program)):
                yield cause


def _iter_skipped_programs(call: SandboxedCall) -> Iterator[str]:
    """Yield a description of each installed, unlisted program that `call` reports as missing."""
    for match in islice(_MISSING_PROGRAM_LINE.finditer(call.output), _MAX_MISSING_LINES):
        for name in map("".join, _PROGRAM_NAME.findall(match[0][:1000])):
            program = find_program(name, excluded_directories=call.workspace.roots)
            if program and os.path.realpath(program) not in call.allowed_paths:
                yield _UNLISTED_PROGRAM.format(name)


def _is_error_label(word: str, line: str) -> bool:
    """Return True if `word` is a label in `line`, such as `Cause` or `EACCES`, not a file name."""
    return word.isalpha() and (word.isupper() or line.lstrip().startswith(word))


def _describe_path_denial(
    name: str, call: SandboxedCall, directory: str, error_text: str
) -> str | None:
    """Describe the denied access to the path `name`, or return None if the sandbox allows it."""
    path, excerpt = os.path.join(directory, name), format_excerpt(name, 100)
    if "\0" in name or (call.temp_directory and is_below(path, call.temp_directory)):
        return None
    program = find_program(os.path.basename(name))
    if program and (program == name or ("/" not in name and _SPAWN_KEYWORD.search(error_text))):
        return _UNLISTED_PROGRAM.format(excerpt)
    if call.workspace.is_hidden(path) and os.path.exists(path):
        return f"reading {excerpt}, which is hidden as secret"
    if link := find_escaping_symlink(call.workspace, path):
        return f"following the symlink {format_excerpt(link, 100)}, which points outside the roots"
    if call.workspace.contains_path(path):
        # With an overlay, the file's own mode denied the access, as it would for the user.
        return f"a write to {excerpt}" if call.tier is Tier.ACCESS_CONTROL else None
    if path.startswith(("/proc/", "/sys/", "/etc/")):
        return f"reading {excerpt}, which is outside the roots"
    return f"a read or write of {excerpt}, which is outside the roots"
