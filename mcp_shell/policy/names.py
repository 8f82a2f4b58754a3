"""Checks whether a command name refers to a program that the policy allows."""

import os
import re
import shlex
from collections.abc import Container

from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.shell import BUILTINS
from mcp_shell.policy.model import Entry, Policy
from mcp_shell.policy.refusal import (
    Code,
    CommandEdit,
    PolicyRefusal,
    format_argument,
    format_inline_code,
)
from mcp_shell.policy.scripts import check_program_file
from mcp_shell.workspace import system
from mcp_shell.workspace.programs import find_program, find_unresolved_shim, is_in_directories
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.toolchains import BOUND_TO_PYTHON

PROGRAM_DIRECTORIES = (*system.PROGRAM_DIRECTORIES, "/opt/homebrew/bin")

_DROP_IN_REPLACEMENTS = {
    **dict.fromkeys(("less", "more", "bat"), "cat"),
    **dict.fromkeys(("gawk", "mawk", "nawk"), "awk"),
    **dict.fromkeys(("python2", "py"), "python"),
    "md5": "md5sum",
    "zless": "zcat",
    "ll": "ls -l",
    **dict.fromkeys(("pip", "pip3"), "uv pip"),
}
"""Replacements that take the same operands, so that a complete command can be suggested."""
_SIMILAR_PROGRAMS = {
    **dict.fromkeys(("rg", "ag", "ack"), "grep -rn"),
    **dict.fromkeys(("fd", "locate", "tree"), "find"),
    **dict.fromkeys(("vi", "vim", "nano", "emacs", "open"), "cat"),
    **dict.fromkeys(("perl", "ruby", "node", "jq", "yq", "bc"), "python -c"),
    **dict.fromkeys(("xxd", "hexdump"), "od"),
    "shasum": "sha256sum",
    "conda": "pip list",
    "sdiff": "diff -y",
    "awk": "cut",
    "sed": "grep",
}
_PROGRAMS_BY_ADVICE = {
    "Use cp, chmod, rm or tar, in $TMPDIR or an overlay.": "chown chgrp install shred rsync zip",
    "This shell has no network access: use the files under the roots.": """curl wget ssh scp nc ping
        dig gh""",
    "This shell cannot install packages: read the source and its manifests.": """apt apt-get brew
        docker""",
    "Ask the user for the policy `readonly`, which runs it offline.": """make cargo rustc go gcc cc
        g++ c++ clang npm npx yarn pnpm tox nox""",
    "A call's processes end with it; to stop one sooner, use `kill $!`.": "pkill killall",
    "It runs code that the policy cannot check: read the file with cat instead.": "source .",
    "Remove it: this shell cannot elevate privileges.": "sudo su doas",
}
_LAUNCHERS = ("bun", "bunx", "npm", "npx", "pnpm", "uv", "yarn")
"""Launchers that resolve a tool relative to their working directory."""
_ENVIRONMENT_LAUNCHERS = ("bundle", "hatch", "pdm", "pipenv", "poetry")
"""Launchers that resolve a tool in an environment, or a script table, that only they know."""
_PACKAGE_OPTIONS = ("cwd", "dir", "filter", "prefix", "project", "recursive", "workspace")
"""The options with which a launcher selects another package of a monorepo."""
_DOWNLOADED_PACKAGE = re.compile(r"create-.*|.+@.+")


class ProgramNameChecker:
    def __init__(
        self,
        policy: Policy,
        workspace: Workspace | None,
        cwd: str | None,
        installed: Container[str] | None,
    ) -> None:
        self.policy, self.workspace, self.cwd, self.installed = policy, workspace, cwd, installed
        self.toolchains = workspace.toolchains if workspace else None

    def get_entry(self, invocation: Invocation) -> Entry | None:
        """Return the policy entry for `invocation`, or None if its program is not listed.

        A project script has no entry, regardless of its name.
        """
        directory, slash, _ = (invocation.argv0.value or "").rpartition("/")
        if slash and not directory.endswith("bin"):
            return None
        programs = self.policy.programs
        is_versioned = invocation.family == "python" and (
            slash or not self.workspace or self._is_on_path(invocation)
        )
        return programs.get(invocation.name) or (programs.get("python") if is_versioned else None)

    def check_invocation(self, command: Command, invocation: Invocation) -> PolicyRefusal | None:
        name, word = invocation.argv0
        if name is None:
            message = (
                f"the program {format_argument(invocation.argv0)} is known only at run time, so "
                "it cannot be checked. Use a literal program name."
            )
            return PolicyRefusal(Code.COMPUTED_PROGRAM, message, word or invocation.node)
        if name != invocation.name and name.rpartition("/")[0] not in PROGRAM_DIRECTORIES:
            return self._check_program_path(command, invocation)
        installed, policy = self.installed, self.policy
        if self._is_resolved_by_launcher(invocation):
            return None
        is_launched = invocation.wrapper is not None and invocation.wrapper.name in _LAUNCHERS
        tool = self._find_subproject_tool(command, invocation) if is_launched else None
        if not self.get_entry(invocation):
            if name == invocation.name and (tool := tool or self._find_project_tool(invocation)):
                return check_program_file(policy, invocation, tool)
            code = Code.UNLISTED_PROGRAM
            reason = f"is not listed in policy {policy.name}"
        elif (
            installed is None
            or invocation.name in installed
            or invocation.name in BUILTINS
            or tool
            or self._is_on_path(invocation)
        ):
            return None
        else:
            code, reason = Code.MISSING_PROGRAM, self._describe_missing_program(invocation.name)
        if self._may_be_sourced(command, invocation):
            return None
        replacement = (
            "python"
            if invocation.family == "python"
            else _DROP_IN_REPLACEMENTS.get(invocation.name)
        )
        advice = _build_advice(policy, invocation.name, replacement, installed)
        if tool := self._find_subproject_tool(command, invocation):
            replacement = shlex.quote(
                os.path.relpath(tool, self._resolve_working_directory(command, invocation))
            )
            advice = "This subproject has its own installation: call it by its path."
        edit = CommandEdit(*word.span, replacement) if word and replacement else None
        return PolicyRefusal(
            code, f"{format_inline_code(name)} {reason}. {advice}", word or invocation.node, edit
        )

    def _is_resolved_by_launcher(self, invocation: Invocation) -> bool:
        """Return True if only the launcher of `invocation` can tell whether the project has it."""
        launcher = invocation.wrapper
        if not (launcher and self.policy.runs_scripts):
            return False
        is_directory_unknown = not self.workspace or launcher.has_option(*_PACKAGE_OPTIONS)
        if not (
            launcher.name in _ENVIRONMENT_LAUNCHERS
            or (launcher.name in _LAUNCHERS and is_directory_unknown)
        ):
            return False
        return bool(self.get_entry(invocation)) or not (
            _DOWNLOADED_PACKAGE.fullmatch(invocation.name) or _find_advice(invocation.name)
        )

    def _resolve_working_directory(self, command: Command, invocation: Invocation) -> str | None:
        directory = command.get_directory(invocation)
        if self.workspace is None or self.cwd is None or directory is None:
            return None
        real_path = self.workspace.resolve_path(os.path.normpath(os.path.join(self.cwd, directory)))
        return real_path if self.workspace.contains_path(real_path) else None

    def _find_subproject_tool(self, command: Command, invocation: Invocation) -> str | None:
        directory = self._resolve_working_directory(command, invocation)
        if not (directory and self.toolchains and self.policy.runs_scripts):
            return None
        return self.toolchains.find_nearest_tool(invocation.name, directory)

    def _is_on_path(self, invocation: Invocation) -> bool:
        """Return True if `invocation` names a project tool or the listed Python (`python3.12`)."""
        if self._find_project_tool(invocation):
            return True
        if not (self.toolchains and invocation.name.startswith("python3.")):
            return False
        path = find_program(
            invocation.name, excluded_directories=self.toolchains.roots, cwd=self.toolchains.start
        )
        return path is not None and self._is_listed_executable(invocation, path)

    def _check_program_path(self, command: Command, invocation: Invocation) -> PolicyRefusal | None:
        policy, workspace, arg = self.policy, self.workspace, invocation.argv0
        reason, advice = "is a file, and only listed programs may run", "Read it with cat."
        if policy.runs_scripts:
            directories = command.directories.get_directories(invocation)
            if not (workspace and self.toolchains) or command.paths.is_in_temp_directory(
                arg, directories
            ):
                return None
            path_prefix, cwd = (
                command.paths.resolve_path_prefix(arg)[0],
                self.cwd or workspace.roots[0],
            )
            if directories is None and not os.path.isabs(path_prefix):
                return None
            candidate_paths = [
                os.path.join(cwd, directory, path_prefix)
                for directory in sorted(directories or [""])
            ]
            path = next(filter(os.path.lexists, candidate_paths), candidate_paths[0])
            allowed_directories = [
                *workspace.roots,
                *self.toolchains.list_package_directories(policy.programs, include_project=True),
            ]
            if is_in_directories(path, allowed_directories):
                is_known = self.get_entry(invocation) or not is_in_directories(
                    os.path.realpath(path), allowed_directories
                )
                is_hidden = workspace.is_hidden(path)
                return (
                    None if is_known or is_hidden else check_program_file(policy, invocation, path)
                )
            if self._is_listed_executable(invocation, path):
                return None
            reason, advice = "is outside the roots", "Only project files may be run by path."
        if invocation.name in policy.programs:
            advice = f"Call {format_inline_code(invocation.name)} by its name."
        return PolicyRefusal(
            Code.UNLISTED_PROGRAM, f"{format_argument(arg)} {reason}. {advice}", arg.word
        )

    def _is_listed_executable(self, invocation: Invocation, path: str) -> bool:
        """Return True if `path` is the executable of the listed program, such as `which` prints."""
        assert self.toolchains is not None
        if invocation.name not in self.policy.programs and invocation.family != "python":
            return False
        executables = [self.toolchains.resolve_program(invocation.name, include_project=True)]
        executables += (
            self.toolchains.list_interpreters(include_project=True)
            if invocation.family == "python"
            else []
        )
        return os.path.realpath(path) in map(os.path.realpath, filter(None, executables))

    def _find_project_tool(self, invocation: Invocation) -> str | None:
        if not (self.toolchains and self.policy.runs_scripts):
            return None
        return self.toolchains.find_project_tool(invocation.name)

    def _may_be_sourced(self, command: Command, invocation: Invocation) -> bool:
        """Return True if a file sourced before `invocation` may provide its program.

        Such a file may define a function of that name, or add a tool to PATH.
        """
        earlier_invocations = (
            candidate
            for candidate in command.static_invocations
            if candidate.node.end <= invocation.node.start
        )
        return (
            self.policy.runs_scripts
            and any(candidate.family == "source" for candidate in earlier_invocations)
            and (invocation.name in self.policy.programs or find_program(invocation.name) is None)
        )

    def _describe_missing_program(self, name: str) -> str:
        toolchains = self.toolchains
        if toolchains and toolchains.environment and name in BOUND_TO_PYTHON:
            return (
                "is not installed in the project's environment, "
                f"{format_inline_code(toolchains.environment)}"
            )
        if shim := find_unresolved_shim(name, toolchains.start if toolchains else None):
            return (
                f"is the shim {format_inline_code(shim)}, which does not resolve to a known "
                "installed version"
            )
        return "is not installed here"


def _find_advice(program: str) -> str | None:
    matches = (advice for advice, names in _PROGRAMS_BY_ADVICE.items() if program in names.split())
    return next(matches, None)


def _build_advice(
    policy: Policy, program: str, replacement: str | None, installed: Container[str] | None
) -> str:
    def is_available(name: str) -> bool:
        return name in policy.programs and (installed is None or name in installed)

    if program in ("pip", "pip3", "conda") and is_available("python") and not is_available("uv"):
        return "Python's importlib.metadata lists the packages and their versions."
    for alternative in (replacement, _SIMILAR_PROGRAMS.get(program)):
        if alternative and is_available(alternative.split()[0]):
            return f"Use {format_inline_code(alternative)} instead."
    if program in policy.programs:
        return "Use another program, or ask the user to install it."
    if advice := _find_advice(program):
        return advice
    examples = [name for name in ("cat", "grep", "find", "git") if is_available(name)]
    examples_text = f", such as {', '.join(examples)}" if examples else ""
    return f"Use a listed program{examples_text}, or ask the user to add this one to the policy."
