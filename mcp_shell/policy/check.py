"""The static check of a parsed command against a policy."""

import os
from collections.abc import Container, Iterator
from itertools import islice

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.bash.tree import Node, Script
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import MAX_DEPTH, Invocation
from mcp_shell.command.values import TEMP_DIRECTORY
from mcp_shell.core.model import Finding, Level
from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.policy.environment import check_variables
from mcp_shell.policy.forms import check_forms
from mcp_shell.policy.functions import FunctionScope
from mcp_shell.policy.history import check_git_history
from mcp_shell.policy.languages import INSPECTORS
from mcp_shell.policy.languages.opaque_scripts import check_opaque_script
from mcp_shell.policy.languages.python import check_bytecode_writes
from mcp_shell.policy.model import Entry, Policy
from mcp_shell.policy.names import ProgramNameChecker
from mcp_shell.policy.paths import PathChecker
from mcp_shell.policy.refusal import Code, CommandEdit, PolicyRefusal, ShellCode, format_inline_code
from mcp_shell.policy.shell import check_background_jobs, check_redirects
from mcp_shell.policy.writes import (
    build_temp_directory_edit,
    is_private_tmp,
    may_write_temp_directory,
)
from mcp_shell.workspace.roots import Workspace

MAX_REFUSALS = 5
_MAX_COLLECTED_REFUSALS = 50
MAX_NESTED_CODE_CHARS = 200_000
"""The limit on the total shell code that is assembled from the arguments of one command."""


def find_refusals(
    policy: Policy,
    command: Command,
    *,
    workspace: Workspace | None = None,
    cwd: str | None = None,
    installed: Container[str] | None = None,
    temp_directory: str | None = None,
    tier: Tier = Tier.NAMESPACES,
) -> list[Finding]:
    """Return the refusals of `command` under `policy`, or an empty list if it may run.

    Paths are checked only if `workspace` is given. `tier` is that of the sandbox: only with
    namespaces is /tmp writable.
    """
    script = command.script
    evaluator = _PolicyEvaluator(policy, workspace, cwd, installed, temp_directory, tier)
    findings_by_message: dict[str, Finding] = {}
    command = evaluator.bind_environment(command)
    refusals = list(islice(evaluator.iter_refusals(command), _MAX_COLLECTED_REFUSALS))
    for refusal in refusals:
        if refusal.message not in findings_by_message:
            node = refusal.node or script
            suggestion = (
                None if findings_by_message else evaluator.build_suggestion(command, refusals)
            )
            span = evaluator.get_source_span(node)
            findings_by_message[refusal.message] = Finding(
                refusal.code.value, Level.ERROR, refusal.message, suggestion, span
            )
        if len(findings_by_message) == MAX_REFUSALS:
            break
    return sorted(findings_by_message.values(), key=lambda finding: finding.span or (0, 0))


def find_refusals_in_source(
    policy: Policy, command: str, *, workspace: Workspace | None = None, cwd: str | None = None
) -> list[Finding]:
    """Parse `command` and return its refusals, as `find_refusals` does. Raises `ParseError`."""
    return find_refusals(policy, Command.from_source(command), workspace=workspace, cwd=cwd)


class _PolicyEvaluator:
    def __init__(
        self,
        policy: Policy,
        workspace: Workspace | None,
        cwd: str | None,
        installed: Container[str] | None,
        temp_directory: str | None,
        tier: Tier,
    ) -> None:
        self.is_isolated = tier is Tier.NAMESPACES and policy.runs_scripts
        self.tier = tier
        self.temp_directory = temp_directory
        self.policy = policy
        self.workspace = workspace
        self.cwd = (cwd or workspace.roots[0]) if workspace else None
        self.name_checker = ProgramNameChecker(policy, workspace, cwd, installed)
        self.nested_char_count = 0
        self.containing_words: dict[Script, Node] = {}
        """For each nested script, the word of the outer script that contains its source."""

    def bind_environment(self, command: Command) -> Command:
        """Return `command` bound to the home directory, temp directory and existing directories."""
        workspace, cwd, policy = self.workspace, self.cwd, self.policy
        home = policy.environment.get("HOME") or os.path.expanduser("~")
        temp_directory = self.temp_directory or TEMP_DIRECTORY
        return Command(
            command.script,
            command.invocations,
            home=home if workspace else None,
            temp_directory=temp_directory if policy.writes_temp_directory else None,
            is_private_path=lambda path: self.is_isolated and is_private_tmp(path, workspace),
            is_directory=lambda path: (
                cwd is None or policy.writes_roots or os.path.isdir(os.path.join(cwd, path))
            ),
            is_overlay_path=self._is_in_roots if policy.writes_roots else None,
        )

    def _is_in_roots(self, path: str) -> bool:
        """Return True if `path` is lexically in a root: an overlay may have other symlinks."""
        if not (self.workspace and self.cwd):
            return True
        path = os.path.normpath(os.path.join(self.cwd, path))
        return any(is_below(path, root) for root in self.workspace.roots)

    def iter_refusals(self, command: Command) -> Iterator[PolicyRefusal]:
        workspace, cwd, checked_commands = (
            self.workspace,
            self.cwd,
            dict[Command, list[Invocation]](),
        )
        yield from self._check_programs(command, FunctionScope(), checked_commands)
        for checked_command, invocations in checked_commands.items():
            yield from check_redirects(checked_command)
            if not self.policy.runs_scripts:
                yield from check_background_jobs(checked_command.script, invocations)
            yield from check_variables(self.policy, checked_command.script, invocations)
            if workspace and cwd:
                yield from PathChecker(
                    self.policy, workspace, cwd, checked_command, self.tier
                ).iter_refusals(invocations)
                yield from check_git_history(workspace, cwd, checked_command, invocations)

    def _check_programs(
        self,
        command: Command,
        functions: FunctionScope,
        checked_commands: dict[Command, list[Invocation]],
    ) -> Iterator[PolicyRefusal]:
        """Yield the refusals of the programs that `command` and its nested scripts invoke.

        Adds each script, with its invocations of listed programs, to `checked_commands`.
        """
        listed_invocations = checked_commands[command] = []
        for invocation in command.expanded_invocations:
            nested_scripts = [invocation.inner_script] if invocation.inner_script else []
            for script in nested_scripts:
                self.containing_words[script] = invocation.text_args[0].word or invocation.node
            if functions.is_function_call(invocation):
                pass
            elif refusal := self.name_checker.check_invocation(command, invocation):
                yield refusal
            elif entry := self.name_checker.get_entry(invocation):
                listed_invocations.append(invocation)
                for item in self._inspect_invocation(entry, command, invocation):
                    result = (
                        self._parse_shell_code(item, invocation)
                        if isinstance(item, ShellCode)
                        else item
                    )
                    if isinstance(result, PolicyRefusal):
                        yield result._replace(node=result.node or invocation.node)
                    else:
                        nested_scripts.append(result)
            for script in nested_scripts:
                yield from self._check_programs(
                    command.create_inner_command(invocation, script), functions, checked_commands
                )

    def _parse_shell_code(self, code: ShellCode, invocation: Invocation) -> Script | PolicyRefusal:
        containing_word = code.arg.word or invocation.node
        self.nested_char_count += len(code.source)
        if self.nested_char_count > MAX_NESTED_CODE_CHARS:
            return _build_unchecked_code_refusal(
                invocation, containing_word, f"it exceeds {MAX_NESTED_CODE_CHARS:,} characters"
            )
        try:
            nested_script = parse_script(code.source)
        except ParseError as error:
            return _build_unchecked_code_refusal(invocation, containing_word, error.message)
        self.containing_words[nested_script] = containing_word
        return nested_script

    def _inspect_invocation(
        self, entry: Entry, command: Command, invocation: Invocation
    ) -> Iterator[PolicyRefusal | ShellCode]:
        if invocation.depth >= MAX_DEPTH:
            message = (
                f"programs are nested more than {MAX_DEPTH} levels deep. Call the innermost one "
                "directly."
            )
            yield PolicyRefusal(Code.UNCHECKED_CODE, message, invocation.argv0.word)
            return
        yield from check_forms(entry, command, invocation)
        yield from check_opaque_script(invocation, runs_scripts=self.policy.runs_scripts)
        # `python -m pip install` is equivalent to `pip install`.
        module = invocation.get_option_value("m") if invocation.family == "python" else None
        if module and module.value and module.value in self.policy.programs:
            module_invocation = Invocation(
                invocation.node, [module, *invocation.operands], invocation.wrapper
            )
            if (entry := self.policy.programs[module.value]).interpreter:
                yield from check_forms(entry, command, module_invocation)
        if not (self.is_isolated or may_write_temp_directory(command, invocation)):
            yield from check_bytecode_writes(invocation)
        if inspector := INSPECTORS.get(invocation.family):
            for item in inspector(invocation):
                is_write_refusal = (
                    isinstance(item, PolicyRefusal) and item.code is Code.WRITING_FORM
                )
                if not (
                    is_write_refusal
                    and entry.interpreter
                    and may_write_temp_directory(command, invocation)
                ):
                    yield item

    def get_source_span(self, node: Node) -> tuple[int, int]:
        """Return the narrowest span of the outermost script in which `node` can be located."""
        text = node.text
        while containing_word := self.containing_words.get(node.script):
            node = containing_word
        if node.text.count(text) != 1:
            return node.span
        start = node.start + node.text.index(text)
        return start, start + len(text)

    def build_suggestion(self, command: Command, refusals: list[PolicyRefusal]) -> str | None:
        """Return a rewrite of `command` that passes the policy, or None.

        The rewrite redirects its writes to the temp directory, or else fixes the first of
        `refusals`.
        """
        first_refusal = refusals[0]
        edits = (
            [first_refusal.edit]
            if (first_refusal.node or command.script).script is command.script
            else []
        )
        targets = [target for refusal in refusals for target in refusal.targets]
        if targets and command.temp_directory:
            edits.insert(0, build_temp_directory_edit(command, targets, self.workspace, self.cwd))
        fixed_commands = (
            self._apply_and_check_edit(command.source, edit) for edit in edits if edit
        )
        return next(filter(None, fixed_commands), None)

    def _apply_and_check_edit(self, source: str, edit: CommandEdit) -> str | None:
        """Return `source` with `edit` applied, or None if the result does not pass the policy."""
        before, after = source[: edit.start], source[edit.end :]
        if not edit.text and after[:1] in ("", " ", ";", "\n", ")"):
            before = before.rstrip(" ")
        command = (before + edit.text + after).strip(" ")
        try:
            first_refusal = next(
                self.iter_refusals(self.bind_environment(Command.from_source(command))), None
            )
        except ParseError:
            return None
        return command if command and not first_refusal else None


def _build_unchecked_code_refusal(
    invocation: Invocation, containing_word: Node, reason: str
) -> PolicyRefusal:
    message = (
        f"the shell code passed to {format_inline_code(invocation.name)} cannot be checked: "
        f"{reason}. Run it as a separate command."
    )
    return PolicyRefusal(Code.UNCHECKED_CODE, message, containing_word)
