"""Static checks of a command.

`mcp-shell check` runs only these. The guard also executes the commands that pass them.
"""

import os
import re
from collections.abc import Callable, Container, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple
lazy import subprocess

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Evidence, Finding, Level
from mcp_shell.core.tier import Tier
from mcp_shell.lint.call_analysis import LintResult, parse_bash_version, run_rules
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.registry import RULE_NAMES
from mcp_shell.lint.rule import BuiltinRule
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.policy.check import find_refusals
from mcp_shell.policy.load import Policy, load_policy
from mcp_shell.policy.model import ExecutionScope
from mcp_shell.policy.overlay import derive_overlay_policy
from mcp_shell.sandbox.environment import get_variable_names
from mcp_shell.sandbox.toolchains import SETUP_FUNCTIONS, iter_toolchain_setups
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.tracing.directory import get_default_trace_directory
from mcp_shell.workspace.programs import find_program
from mcp_shell.workspace.roots import StrPath, Workspace
lazy from mcp_shell.sandbox.user_variables import select_user_variables

_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")


class Checked(NamedTuple):
    """The result of checking a command without running it."""

    findings: tuple[Finding, ...]

    @property
    def allowed(self) -> bool:
        return not any(finding.level is Level.ERROR for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {"allowed": self.allowed, "findings": [f.to_json() for f in self.findings]}


class PolicyResult(NamedTuple):
    """The policy's decision. `command` is None if the text could not be parsed."""

    refusals: list[Finding]
    command: Command | None = None


def resolve_policy(policy: Policy | StrPath) -> Policy:
    """Load `policy` by name or path, or return it unchanged if it is already loaded."""
    if isinstance(policy, str | os.PathLike):
        return load_policy(os.fspath(policy), rule_names=RULE_NAMES)
    return policy


def build_workspace(
    roots: Sequence[StrPath],
    policy: Policy,
    private: Sequence[StrPath] = (),
    start: str | None = None,
) -> Workspace:
    """Return the workspace for `roots`, with `private` and the default trace directory hidden."""
    # The traces of other servers contain their commands' output, so they are hidden too.
    return policy.create_workspace(roots, [*private, get_default_trace_directory()], start)


class Checker:
    """Checks commands against a policy and the lint rules.

    Without a workspace, only the source text is checked, not paths or installed programs.
    """

    def __init__(
        self,
        policy: Policy,
        workspace: Workspace | None = None,
        *,
        bash: str | None = None,
        installed: Container[str] | None = None,
        variables: tuple[str, ...] | None = None,
        strict: bool = False,
        get_temp_directory: Callable[[], str | None] = lambda: None,
        tier: Tier = Tier.NAMESPACES,
    ) -> None:
        self.policy = policy
        self.workspace = workspace
        self.bash = bash
        self.variables = variables
        self._installed = installed
        self._strict = strict
        self._tier = tier
        self._get_temp_directory = get_temp_directory

    def derive_overlay_checker(self) -> Checker:
        """Return the checker for calls in an overlay."""
        checker = copy(self)
        checker.policy = derive_overlay_policy(self.policy)
        return checker

    def check_command(self, source: str, cwd: str | None = None) -> Checked:
        cwd = cwd or (self.workspace.roots[0] if self.workspace else None)
        return self.lint_statically(self.check_policy(source, cwd), cwd)

    def lint_statically(self, policy_result: PolicyResult, cwd: str | None) -> Checked:
        """Return the refusals, and what the rules report without running the command."""
        findings, command = policy_result
        if command:
            context = LintContext(
                command,
                Evidence(variables=self.variables),
                bash=parse_bash_version(self.bash),
                reader=WorkspaceReader(self.workspace, cwd) if self.workspace and cwd else None,
            )
            findings = [*findings, *self.run_lint_rules(context, cwd).findings]
        return Checked(tuple(findings))

    def check_policy(self, source: str, cwd: str | None) -> PolicyResult:
        if error_message := self._validate_source(source):
            return PolicyResult([Finding("invalid-command", Level.ERROR, error_message)])
        try:
            command = Command.from_source(source)
        except ParseError as error:
            return PolicyResult([_build_syntax_error_finding(source, error)])
        refusal_findings = find_refusals(
            self.policy,
            command,
            workspace=self.workspace,
            cwd=cwd,
            installed=self._installed,
            temp_directory=self._get_temp_directory(),
            tier=self._tier,
        )
        return PolicyResult(refusal_findings, command)

    def run_lint_rules(
        self, context: LintContext, cwd: str | None, builtin_rules: Iterable[BuiltinRule] = ()
    ) -> LintResult:
        """Lint `context` at the policy's levels, and drop the suggestions that it refuses."""
        lint_result = run_rules(context, self.policy.rules, builtin_rules, strict=self._strict)
        findings = [
            finding._replace(suggestion=None)
            if finding.suggestion
            and finding.rule in RULE_NAMES
            and self.check_policy(finding.suggestion, cwd).refusals
            else finding
            for finding in lint_result.findings
        ]
        return lint_result._replace(findings=findings)

    def _validate_source(self, command: str) -> str | None:
        """Return an error message if `command` is too long, empty or not valid text, else None."""
        limit = self.policy.limits.command_chars
        if len(command) > limit:
            return f"the command has {len(command):,} characters; the limit is {limit:,}."
        if not command.strip():
            return "the command is empty."
        if match := _INVALID_CHARACTER.search(command):
            return (
                f"the command contains a NUL or a lone surrogate at offset {match.start()}. Write "
                "such bytes as escapes, as in printf '\\0'."
            )
        return None


def make_checker(
    roots: Sequence[StrPath] = (),
    policy: Policy | StrPath = "readonly",
    *,
    shell: str | None = None,
    target_bash: str | None = None,
) -> Checker:
    """Return a checker that matches a server with these settings but needs no sandbox."""
    policy = resolve_policy(policy)
    if target_bash is None and (roots or shell):
        target_bash = _detect_bash_version(shell)
    parse_bash_version(target_bash)  # Raises early if the version is malformed.
    if not roots:
        return Checker(policy, bash=target_bash)
    workspace = build_workspace(roots, policy)
    installed = _InstalledPrograms(policy, workspace)
    return Checker(
        policy,
        workspace,
        bash=target_bash,
        installed=installed,
        variables=(
            *get_variable_names(policy.programs),
            *installed.get_variable_names(),
            *(select_user_variables(os.environ, workspace) if policy.runs_scripts else ()),
            *policy.environment,
        ),
    )


class _InstalledPrograms:
    """The set of installed programs, resolved lazily when a command names one."""

    def __init__(self, policy: Policy, workspace: Workspace) -> None:
        self._listed_programs, self._include_project = (
            policy.programs,
            policy.runs is not ExecutionScope.LISTED,
        )
        self._toolchains = workspace.toolchains

    def __contains__(self, name: object) -> bool:
        return (
            isinstance(name, str)
            and self._toolchains.resolve_program(name, include_project=self._include_project)
            is not None
        )

    def get_variable_names(self) -> list[str]:
        """Return the names of the variables that the toolchains add to a command's environment."""
        resolved_paths = {
            n: self._toolchains.resolve_program(n, include_project=self._include_project)
            for n in SETUP_FUNCTIONS
            if n in self._listed_programs
        }
        programs = {name: path for name, path in resolved_paths.items() if path}
        toolchain_setups = iter_toolchain_setups(
            self._toolchains, programs, Tier.NAMESPACES, include_project=self._include_project
        )
        return [name for setup in toolchain_setups for name in setup.variables]


def _detect_bash_version(shell: str | None) -> str | None:
    """Return the `major.minor` version of `shell`, or of the default bash if `shell` is None.

    Return None if `shell` is None and bash is not installed.
    """
    path = shell if shell and os.sep in shell else find_program(shell or "bash")
    if path is None and shell is None:
        return None
    process = subprocess.run(
        [path or str(shell), "--version"], stdin=subprocess.DEVNULL, capture_output=True, env={}
    )
    if version := re.search(rb"bash, version (\d+\.\d+)", process.stdout):
        return version[1].decode()
    raise InputError("the shell is not bash: `--version` printed no bash version", path)


def _build_syntax_error_finding(command: str, error: ParseError) -> Finding:
    start = error.span[0]
    line = command.count("\n", 0, start) + 1
    excerpt = format_excerpt(command[start:].partition("\n")[0], 30)
    message = (
        f"{error.message} (line {line}, at `{excerpt}`). The command was not run, because it must "
        "be parsed to be checked. Check quotes and brackets, or split it into simpler commands."
    )
    return Finding("syntax-error", Level.ERROR, message, span=error.span)
