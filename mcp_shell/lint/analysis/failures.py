"""Detection of the commands in a call that failed or are certain to fail."""

from collections.abc import Sequence
from functools import cached_property

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Conditional, Node, Word
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.program import Trait
from mcp_shell.core import error_kinds
from mcp_shell.core.error_kinds import matches_error_kind
from mcp_shell.lint.analysis import globs, shell_options, statuses
from mcp_shell.lint.analysis.check_results import (
    format_label,
    get_check_results,
    get_output_digest,
    has_succeeded,
)
from mcp_shell.lint.analysis.errors import (
    find_failure_evidence,
    get_command_invocations,
    get_error_lines,
)
from mcp_shell.lint.analysis.side_effects import may_write_before
from mcp_shell.lint.analysis.stages import get_downstream_stages, get_line_limit
from mcp_shell.lint.checks.summary import find_error_lines, normalize_output
from mcp_shell.lint.context import LintContext, cache_per_context
from mcp_shell.lint.probes import paths
from mcp_shell.lint.probes.check_output import build_digest
from mcp_shell.lint.probes.globs import expand_glob
from mcp_shell.lint.probes.similar_paths import find_similar_path
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_OPERANDS = 8
_TIMEOUT_STATUS = 124
_PYTHON_BROKEN_PIPE_STATUSES = (32, 120)
"""Exit statuses of a Python program whose pipe is closed: EPIPE, or a failed flush."""
_SKIPPED_FILE_ERRORS = error_kinds.IS_DIRECTORY + error_kinds.PERMISSION_DENIED


class CommandFailure:
    """A failed command. `invocation` is the innermost one: grep in `xargs grep`."""

    def __init__(
        self,
        context: LintContext,
        invocation: Invocation,
        status: int | None,
        errors: Sequence[str],
    ) -> None:
        self.context, self.invocation, self.node = context, invocation, invocation.node
        self.status, self.errors = status, errors
        self.check = get_check_results(context).get(self.node)
        self.examines_contents = Trait.INSPECTS_CONTENTS in invocation.traits
        self.inputs = (
            []
            if Trait.TESTS_EXISTENCE in invocation.traits
            else context.command.get_inputs(invocation)
        )
        checked_inputs = (
            get_definite_inputs(context, invocation)
            if 0 < len(self.inputs) <= _MAX_OPERANDS
            else ()
        )
        missing = [arg for arg in checked_inputs if _is_input_missing(context, invocation, arg)]
        self.missing_inputs = (
            missing if missing and is_missing_path_conclusive(context, self.node) else []
        )

    @property
    def is_usage_error(self) -> bool:
        """Whether an option, pattern or program is invalid, which no existence check expects."""
        is_not_found = self.missing_inputs or matches_error_kind(
            error_kinds.NOT_FOUND, *self.errors
        )
        return not is_not_found and matches_error_kind(error_kinds.USAGE_ERROR, *self.errors)

    @property
    def is_partial(self) -> bool:
        """Whether the command still processed its other operands."""
        files = self.invocation.files
        if self.invocation.family in ("diff", "cmp", "comm", "join"):
            return False
        if self.missing_inputs:
            return bool(files) and any(file not in self.missing_inputs for file in self.inputs)
        # `grep -s` suppresses exactly these errors.
        has_cause = bool(self.errors) or self.invocation.has_option("no-messages")
        only_skipped_files = has_cause and all(
            matches_error_kind(_SKIPPED_FILE_ERRORS, line) for line in self.errors
        )
        is_directory = matches_error_kind(error_kinds.IS_DIRECTORY, *self.errors)
        return only_skipped_files and (
            len(files) > max(len(self.errors), 1)
            or any(file.value is None or (file.word and file.word.is_glob) for file in files)
            or (self.invocation.recursive and not is_directory)
        )

    @property
    def may_be_broken_pipe(self) -> bool:
        """Whether a later stage stopped reading, and no error shows another cause.

        Node.js and Python then exit 1, and their explanation is lost if stderr is redirected.
        pytest and gcc print none.
        """
        context, invocation = self.context, self.invocation
        shows_stderr = flow.resolve_redirect_target(self.node, "2") == "2"
        silent_status = _get_silent_broken_pipe_status(invocation)
        if self.status != (silent_status or 1) or (
            shows_stderr and (self.errors or not silent_status)
        ):
            return False
        stages = get_downstream_stages(context, invocation)
        if not stages or (self.check and self.check.summary.failed):
            return False
        first, digest = stages[0], get_output_digest(context, invocation)
        is_shown = first.family == "head" and flow.is_stdout_visible(first.node)
        if not digest and is_shown and invocation.runs_project_code and context.result:
            digest = build_digest(context.result.stdout)
        if not digest or digest["errors"]:
            return False
        if first.family == "head":
            return (get_line_limit(first) or 0) <= digest["line_count"]
        has_stopped = statuses.stops_reading(first) and context.get_status(first) == 0
        return has_stopped or any(statuses.is_broken_pipe(context, stage) for stage in stages)

    @property
    def is_silenced(self) -> bool:
        suppresses_messages = self.invocation.has_option("no-messages") and not self.errors
        return suppresses_messages or flow.discards_stderr(self.node)

    @property
    def summary(self) -> str:
        """A short description, such as `cat failed (a.log does not exist)`."""
        name = self.invocation.name
        if self.missing_inputs:
            first_missing = self.missing_inputs[0]
            state = (
                "matches nothing"
                if first_missing.word and first_missing.word.is_glob
                else "does not exist"
            )
            return (
                f"{name} failed ({format_excerpt(first_missing.format_with_placeholder(''), 80)} "
                f"{state})"
            )
        if self.invocation.runs_project_code:
            return self._describe_program_failure()
        label = f"{name} {self.invocation.subcommand}" if self.invocation.subcommand else name
        # Errors that two commands share may be those of either.
        is_shared = self.status and any(
            other.node is not self.node
            and other.errors == self.errors
            and not any(f"{name}: " in line for line in self.errors)
            for other in find_failures(self.context)
        )
        if self.errors and not is_shared:
            causes = (line for line in self.errors if not line.startswith(("warning: ", "hint: ")))
            line = next(causes, self.errors[0])
            reason = line.partition(f"{name}: ")[2] or line.rstrip(":")
            return f"{label} failed ({format_excerpt(reason, 120)})"
        return f"{label} failed (exit {self.status})"

    def _describe_program_failure(self) -> str:
        """Return the status and the summary or error of project code, but no other line of it."""
        check = self.check if self.check and self.check.summary.failed else None
        if check:
            lines = [check.summary.line]
        else:
            prefixed = [line for line in self.errors if f"{self.invocation.name}: " in line]
            failures = [f for f in find_failures(self.context) if f.invocation.runs_project_code]
            is_own_stderr = len(failures) == 1 or self.status is None
            text = normalize_output("\n".join(self.errors)) if is_own_stderr else ""
            lines = prefixed or find_error_lines(text)
        details = [f"exit {self.status}"] * bool(self.status)
        wrappers = get_command_invocations(self.context, self.invocation)
        if self.status == _TIMEOUT_STATUS and any(item.family == "timeout" for item in wrappers):
            lines = ["`timeout` stopped it"]
        details += [format_excerpt(line, 160) for line in lines[:1]]
        label = check.label if check and not self.status else format_label(self.invocation)
        return f"{label} failed" + f" ({': '.join(details)})" * bool(details)

    @property
    def is_unmatched_glob(self) -> bool:
        """Whether the only missing inputs are globs with no match in an existing directory."""
        for arg in self.missing_inputs:
            start, star, _ = arg.format_with_placeholder("").partition("*")
            directory = self.context.command.resolve_path(self.invocation, start.rpartition("/")[0])
            if (
                not star
                or directory is None
                or self.context.run_probe(paths.get_path_kind, directory) == "missing"
            ):
                return False
        return bool(self.missing_inputs)

    @cached_property
    def similar_path(self) -> str | None:
        """The existing path that was probably intended, or None if there is none."""
        name, word = self.missing_inputs[0] if self.missing_inputs else (None, None)
        if (
            not (name and word)
            or word.is_glob
            or self.context.command.get_directory(self.invocation) != ""
        ):
            return None
        similar_path = self.context.run_probe(find_similar_path, name)
        return (
            None
            if any(
                file.format_with_placeholder("").rstrip("/") == similar_path for file in self.inputs
            )
            else similar_path
        )


@cache_per_context
def find_failures(context: LintContext) -> Sequence[CommandFailure]:
    """Return the failed commands of the call.

    The evidence is the exit status if observed, otherwise the error output, otherwise the files.
    """
    return (
        [
            failure
            for invocation in context.command.get_invocations()
            if (failure := _detect_failure(context, invocation))
        ]
        if _may_have_failed(context)
        else []
    )


def _detect_failure(context: LintContext, invocation: Invocation) -> CommandFailure | None:
    status = context.get_status(invocation)
    if invocation.wrapper and invocation.is_wrapped:
        # find does not propagate the exit status of the command in `-exec ... ;`.
        may_hide_failure = (
            invocation.wrapper.find_command
            and status == 0
            and context.result
            and context.result.stderr
        )
        errors = find_failure_evidence(context, invocation) if may_hide_failure else []
        return CommandFailure(context, invocation, None, errors) if errors else None
    if status is None:
        inner = _get_innermost_invocation(context, invocation)
        errors = _find_check_failure(context, inner) or find_failure_evidence(context, inner)
        failure = CommandFailure(context, inner, None, errors)
        return (
            failure
            if failure.errors or (failure.missing_inputs and _would_open_missing_paths(failure))
            else None
        )
    if status == 0 or invocation.family in ("exit", "return"):
        return None
    inner = _get_innermost_invocation(context, invocation)
    if statuses.has_failed(context, invocation):
        errors = get_error_lines(context, invocation)
        is_cut_off = matches_error_kind(error_kinds.BROKEN_PIPE, *errors) or (
            status in _PYTHON_BROKEN_PIPE_STATUSES
            and any(stage.family == "head" for stage in get_downstream_stages(context, invocation))
        )
        if not is_cut_off:
            return CommandFailure(context, inner, status, errors)
    # A check may have reported a failure before its pipe was closed.
    errors = _find_check_failure(context, inner)
    return CommandFailure(context, inner, None, errors) if errors else None


def _get_silent_broken_pipe_status(invocation: Invocation) -> int | None:
    """Return the status with which `invocation` exits, without an error, if its pipe is closed."""
    module = invocation.get_option_value("m") if invocation.family == "python" else None
    if (module.value if module else invocation.name) == "pytest":
        return 1
    return 2 if Trait.COMPILES in invocation.traits else None


def _find_check_failure(context: LintContext, invocation: Invocation) -> list[str]:
    """Return the line that shows that the check `invocation` failed, or []."""
    check = get_check_results(context).get(invocation.node)
    if not (check and check.summary.failed) or has_succeeded(context, invocation):
        return []
    # The call's own failure may be that of another check, which then printed the line.
    status_sources = set(flow.iter_exit_status_sources(context.command.script))
    is_reported = any(other.node in status_sources for other in check.alternatives)
    return (
        [] if is_reported and context.result and context.result.exit_code else [check.summary.line]
    )


def get_definite_inputs(context: LintContext, invocation: Invocation) -> list[Arg]:
    """Return the first inputs of `invocation`, except those with several possible values."""
    inputs, literal_files = context.command.get_inputs(invocation)[:10], invocation.files
    return [
        arg
        for arg in inputs
        if arg in literal_files or (arg.word and context.command.get_value(arg.word))
    ]


def is_redirect_target_missing(context: LintContext, word: Word) -> bool:
    """Return True if `word`, the target of a `<` redirect, is known not to exist."""
    path = context.command.resolve_path(word, context.command.get_value(word))
    return (
        path is not None
        and is_missing_path_conclusive(context, word)
        and context.run_probe(paths.get_path_kind, path) == "missing"
    )


def is_missing_path_conclusive(context: LintContext, node: Node) -> bool:
    """Return True if a path that is missing now was also missing when `node` ran.

    That holds if `node` exited non-zero, or if no earlier command can have created the path.
    """
    return any(
        execution.status for execution in context.command.get_executions(node)
    ) or not may_write_before(context, node)


def _may_have_failed(context: LintContext) -> bool:
    """Return False if the call shows no evidence of failure, which skips the analysis."""
    result = context.result
    if result and (result.exit_code or result.stderr):
        return True
    if context.command.executions:
        return not context.command.is_trace_complete or any(
            execution.status != 0 for execution in context.command.executions
        )
    if get_check_results(context):
        return True
    output = result.stdout if result else ""
    error_markers = (
        "fatal: ",
        "rror",
        *(f"{invocation.name}: " for invocation in context.command.static_invocations),
    )
    return bool(context.probes) or any(marker in output for marker in error_markers)


def _get_innermost_invocation(context: LintContext, invocation: Invocation) -> Invocation:
    if invocation.find_command:  # find's status is independent of the command that -exec runs.
        return invocation
    inner = next(
        (other for other in context.command.get_invocations() if other.wrapper is invocation), None
    )
    return _get_innermost_invocation(context, inner) if inner else invocation


def _is_input_missing(context: LintContext, invocation: Invocation, arg: Arg) -> bool:
    name, word = arg
    if not (context.probes and name and word) or name[0] == "~":
        return False
    if (directory := context.command.get_directory(invocation)) is None:
        return False
    single_value = context.command.get_value(word)
    if isinstance(name, UnexpandedGlob) and not shell_options.is_option_enabled(
        context, "noglob", word
    ):
        pattern = globs.get_glob_pattern(context, word) if name == single_value else None
        matches = context.run_probe(expand_glob, directory, pattern or name)
        return matches is not None and not matches["count"]
    if name == single_value and word.has_braces:
        return False
    return (
        context.run_probe(paths.get_path_kind, context.command.resolve_path(invocation, name) or "")
        == "missing"
    )


def _would_open_missing_paths(failure: CommandFailure) -> bool:
    """Return True if the untraced command of `failure` would open its missing paths."""
    context, invocation, missing = failure.context, failure.invocation, failure.missing_inputs
    preceding_invocations = [
        other
        for other in context.command.static_invocations
        if other.node.end <= invocation.node.start
    ]
    tests = [other.node for other in preceding_invocations if other.family == "test"]
    test_nodes = [
        *tests,
        *(
            conditional
            for conditional in context.command.script.find_nodes(Conditional)
            if conditional.end <= invocation.node.start
        ),
    ]
    if any(arg.word and arg.word.text in test.text for arg in missing for test in test_nodes):
        return False
    directory = context.command.get_directory(invocation)
    return not directory or context.run_probe(paths.get_path_kind, directory) == "folder"
