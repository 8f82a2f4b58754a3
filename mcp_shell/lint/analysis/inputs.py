"""Resolution of a stage's input: file operands, `< file`, or the output of upstream stages.

The result is a `Stream`, a serializable description that a rule passes to a probe.
"""

import posixpath
import shlex
from collections.abc import Iterable, Sequence
from itertools import takewhile

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.bash.stdin import HERE_OPERATORS, get_stdin_source
from mcp_shell.command.bash.tree import Function, Node, Pipeline, Redirect, SimpleCommand
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.languages.find import EXEC_PRIMARIES
from mcp_shell.command.program import Trait
from mcp_shell.lint.analysis.side_effects import is_read_only
from mcp_shell.lint.analysis.stages import (
    get_last_stage,
    get_sole_substitution,
    get_stage_invocations,
    preserves_lines,
)
from mcp_shell.lint.analysis.unparse import (
    format_cat_command,
    format_stage,
    get_outermost_invocation,
    quote_argv,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.probes.streams import MAX_FILES, ContentRelation, StageInput

MAX_STAGES = 12


def get_input_streams(
    context: LintContext,
    invocation: Invocation,
    *,
    allow_rerun: bool = False,
    concatenate: bool = False,
    preserve_order: bool = False,
) -> list[StageInput]:
    """Return a stream for each input file of `invocation` and each loop iteration.

    With `concatenate`, all files form one stream. Streams that require rerunning a command are
    omitted unless `allow_rerun` is set, which a rule does when it already suspects an error. With
    `preserve_order`, sorted lines are not treated as the file's content.
    """
    streams = (
        _StreamResolver(context, preserve_order).resolve_input(invocation, concatenate)
        if context.probes
        else []
    )
    return [
        stream
        for stream in streams
        if (stream["likeness"] != "other" and stream["paths"])
        or (allow_rerun and "command" in stream)
    ]


def get_file_streams(context: LintContext, invocation: Invocation) -> list[StageInput]:
    """Return every input stream of `invocation` that originates in files, however transformed."""
    streams = (
        _StreamResolver(context).resolve_input(invocation, concatenate=False)
        if context.probes
        else []
    )
    return [stream for stream in streams if stream["paths"]]


def get_parallel_streams(
    context: LintContext, invocation: Invocation, operands: Sequence[Arg]
) -> list[StageInput]:
    """Return one stream per known operand, for a program that reads them in parallel, like comm."""
    streams = []
    for operand in operands:
        resolver, is_stdin = _StreamResolver(context, preserve_order=True), operand.value == "-"
        streams += (
            resolver.resolve_stdin(invocation)
            if is_stdin
            else resolver.resolve_operands(invocation, [operand])
        )[:1]
    return streams


def get_output_streams(context: LintContext, stage: Node | None) -> list[StageInput]:
    return _StreamResolver(context).resolve_stage_output(stage)


def format_stream_name(stream: StageInput) -> str:
    """Return the name of `stream` for use in a message."""
    is_file = len(stream["paths"]) == 1 and stream["likeness"] != "other"
    return stream["paths"][0] if is_file else "the input"


def get_operand_kind(context: LintContext, invocation: Invocation, name: str | None) -> str | None:
    """Return the file type of the operand `name`, or None if it cannot be determined."""
    path = context.command.resolve_path(invocation, name)
    return context.run_probe(paths.get_path_kind, path) if path else None


def fails_on_directories(invocation: Invocation) -> bool:
    takes_directories = invocation.recursive or invocation.family in ("diff", "git")
    return invocation.reads_contents and not (takes_directories or invocation.unknown_options)


def get_start_paths(context: LintContext, invocation: Invocation) -> list[str | None]:
    """Return the paths at which the recursive program `invocation` starts its traversal."""
    return [
        context.command.resolve_path(invocation, name)
        for name in [file.value for file in invocation.files] or ["."]
    ]


class _StreamResolver:
    """A single backward traversal of the stages of a pipeline."""

    def __init__(self, context: LintContext, preserve_order: bool = False) -> None:
        self.context, self.preserve_order, self.stage_count = context, preserve_order, 0

    def resolve_input(self, invocation: Invocation, concatenate: bool) -> list[StageInput]:
        if invocation.files:
            return self.resolve_operands(invocation, invocation.files, concatenate)
        return self.resolve_stdin(invocation) if invocation.reads_stdin else []

    def resolve_operands(
        self, invocation: Invocation, args: Sequence[Arg], concatenate: bool = False
    ) -> list[StageInput]:
        names: list[str] = []
        for arg in args[:MAX_FILES]:
            if (substitution := get_sole_substitution(arg.word)) and substitution.opener == "<(":
                return (
                    self.resolve_stage_output(get_last_stage(substitution))
                    if len(args) == 1
                    else []
                )
            if (
                arg.value is None
                and invocation.wrapper
                and invocation.wrapper.family in ("xargs", "find")
            ):
                return self.resolve_listed_files(invocation.wrapper)
            names += self.expand_globs(
                invocation,
                (expanded_arg.value for expanded_arg in self.context.command.expand_argument(arg)),
            )
        directory = self.context.command.get_directory(invocation)
        if directory is None or not names:
            return []
        # Each value of a variable belongs to a different loop iteration.
        concatenate &= all(arg.value is not None for arg in args)
        return [
            self.build_stream(
                invocation,
                [posixpath.join(directory, name) for name in group],
                "same",
                format_cat_command(*group),
            )
            for group in (
                [names[:MAX_FILES]] if concatenate else [[name] for name in names[:MAX_FILES]]
            )
        ]

    def expand_globs(self, invocation: Invocation, values: Iterable[str | None]) -> list[str]:
        directory, expanded_paths = (
            self.context.command.get_directory(get_outermost_invocation(invocation)),
            [],
        )
        for value in filter(None, values):
            if isinstance(value, UnexpandedGlob) and directory is not None:
                matches = (
                    self.context.run_probe(
                        paths.list_glob_matches, posixpath.join(directory, value)
                    )
                    or ()
                )
                expanded_paths += [
                    path.removeprefix(posixpath.join(directory, "")) for path in matches
                ]
            else:
                expanded_paths.append(value)
        return expanded_paths[:MAX_FILES]

    def resolve_stdin(self, invocation: Invocation) -> list[StageInput]:
        source, outer = get_stdin_source(invocation.node), get_outermost_invocation(invocation)
        if not isinstance(source, Redirect):
            return self.resolve_stage_output(source)
        target = source.target
        if target is None or source.operator not in ("<", *HERE_OPERATORS):
            return []
        if source.operator == "<":
            return self.resolve_operands(outer, [Arg(target.value, target)])
        if (substitution := get_sole_substitution(target)) and source.operator == "<<<":
            return self.resolve_stage_output(get_last_stage(substitution))
        texts = self.expand_globs(outer, self.context.command.get_values(target) or ())
        return [
            self.build_stream(outer, [], "other", f"printf '%s\\n' {shlex.quote(text)}")
            for text in texts
        ]

    def resolve_stage_output(self, stage: Node | None) -> list[StageInput]:
        self.stage_count += 1
        if stage is None or self.stage_count > MAX_STAGES:
            return []
        if not isinstance(stage, SimpleCommand):
            has_upstream = isinstance(stage.parent, Pipeline) and stage.parent.stages[0] != stage
            return [
                self.build_stream(
                    stage, [], "other", None if has_upstream else format_stage(self.context, stage)
                )
            ]
        programs = [
            invocation
            for invocation in get_stage_invocations(self.context, stage)
            if not invocation.is_wrapped
        ]
        return [
            stream
            for invocation in programs
            for stream in self.resolve_invocation_output(invocation)
        ][:MAX_FILES]

    def resolve_invocation_output(self, stage: Invocation) -> list[StageInput]:
        text = format_stage(self.context, stage)
        readers = [
            invocation
            for invocation in get_stage_invocations(self.context, stage.node)
            if invocation.reads_stdin and not invocation.files
        ]
        is_piped = bool(readers) and get_stdin_source(stage.node) is not None
        is_line_preserving = preserves_lines(stage) and not (
            self.preserve_order and Trait.REORDERS in stage.traits
        )
        streams = []
        for stream in (
            self.resolve_input(stage, concatenate=True) if is_piped or stage.reads_contents else []
        ):
            upstream_command, content = (
                stream.get("command"),
                stream["likeness"] if is_line_preserving else "other",
            )
            command = (
                text and upstream_command and f"{upstream_command} | {text}" if is_piped else text
            )
            content = "subset" if content == "same" and stage.family != "cat" else content
            streams.append(self.build_stream(stage, stream["paths"], content, command))
        return streams or [self.build_stream(stage, [], "other", None if is_piped else text)]

    def resolve_listed_files(self, wrapper: Invocation) -> list[StageInput]:
        """Return streams of the contents of the files that `wrapper` (find or xargs) supplies."""
        if wrapper.find_command:
            args = takewhile(
                lambda arg: arg.value not in EXEC_PRIMARIES, (wrapper.argv0, *wrapper.args)
            )
            listings = [quote_argv(arg.value for arg in args) if is_read_only(wrapper) else None]
        else:
            listings = [stream.get("command") for stream in self.resolve_stdin(wrapper)]
        streams = []
        for listing in filter(None, listings):
            names = f"{listing} | tr '\\0' '\\n' | head -n {MAX_FILES} | tr '\\n' '\\0'"
            streams.append(self.build_stream(wrapper, [], "same", f"{names} | xargs -0 cat"))
            streams[-1]["listing"] = listing
        return streams

    def build_stream(
        self,
        location: Invocation | Node,
        file_paths: list[str],
        content: ContentRelation,
        command: str | None,
    ) -> StageInput:
        stream, directory = (
            StageInput(paths=file_paths, likeness=content),
            self.context.command.get_directory(location),
        )
        # Outside the script, its functions and shell options would be missing.
        depends_on_shell_state = (
            self.context.command.script.find_nodes(Function)
            or "shopt" in self.context.command.source
        )
        if command and directory is not None and not depends_on_shell_state:
            stream["command"] = command
        if directory:
            stream["folder"] = directory
        return stream
