"""Builders of commands that show what a search would have matched under other conditions."""

import shlex
from itertools import takewhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import EXEC_PRIMARIES
from mcp_shell.lint.analysis import edits
from mcp_shell.lint.analysis.empty_pipeline import FilterStage
from mcp_shell.lint.analysis.stages import iter_upstream_stages
from mcp_shell.lint.analysis.unparse import format_pipeline, get_outermost_invocation, quote_argv
from mcp_shell.lint.context import LintContext

_GREP_SCOPE_OPTIONS = ("recursive", "dereference-recursive", "include", "exclude", "exclude-dir")
_RG_SCOPE_OPTIONS = (
    *("glob", "iglob", "type", "type-not", "type-add", "hidden", "unrestricted", "follow"),
    "max-depth",
)
_EXCLUDE_GIT_OPTION = "--exclude-dir=.git"


def get_stage_directory(context: LintContext, stage: FilterStage) -> str | None:
    return context.command.get_directory(get_outermost_invocation(stage.invocation))


def get_single_input_file(context: LintContext, stage: FilterStage) -> str | None:
    """Return the path of the only file that feeds `stage`, or None if there is no such file."""
    origin = stage.origin.invocation
    inputs = context.command.get_inputs(origin) if stage.is_from_files else []
    is_single_file = len(inputs) == 1 and not origin.is_wrapped and origin.family != "git"
    return context.command.resolve_path(origin, inputs[0].value) if is_single_file else None


def build_search_command(context: LintContext, stage: FilterStage, options: str) -> str | None:
    """Build a grep command with `options` that searches the original input of `stage`.

    The command prefixes each match with its file name. Return None if it cannot be built.
    """
    reader, search = stage.origin.invocation, f"grep -sH {options}"
    if not stage.is_from_files:
        source = format_pipeline(context, reader)
        return source and f"{source} | {search}"
    if reader.wrapper and reader.is_wrapped and reader.wrapper.family in ("find", "xargs"):
        return _build_wrapped_search(context, reader.wrapper, search)
    if get_outermost_invocation(reader) is not reader and context.command.get_directory(
        reader
    ) != context.command.get_directory(get_outermost_invocation(reader)):
        return None
    paths = _format_input_paths(context, reader)
    if paths is None:
        return None
    if reader.family == "git":
        is_work_tree_search = not reader.has_option("chdir", "cached") and reader.operands[
            1:
        ] == list(reader.files)
        return (
            f"git ls-files -z -- {paths} | xargs -0r {search} --" if is_work_tree_search else None
        )
    if reader.family == "rg" and (paths or not reader.reads_stdin):
        scope = _format_scope_options(reader, _RG_SCOPE_OPTIONS)
        return scope and f"rg --files -0{scope}-- {paths} | xargs -0r {search} --"
    scope = _format_scope_options(reader, _GREP_SCOPE_OPTIONS) if reader.family == "grep" else " "
    return (
        scope and f"{search}{scope}{_EXCLUDE_GIT_OPTION} -- {paths}"
        if paths or reader.recursive
        else None
    )


def append_upstream_filters(stage: FilterStage, command: str | None) -> str | None:
    """Pipe `command` through the upstream filters of `stage`, each expressed as a grep.

    Return None if `command` is None or a filter has no grep equivalent.
    """
    patterns = [
        selection.pattern
        for _, selection in stage.filters
        if selection.pattern and not selection.is_approximate
    ]
    if command is None or len(patterns) < len(stage.filters):
        return None
    return " | ".join([command, *(f"grep {selection.grep_options}" for selection in patterns)])


def build_input_command(context: LintContext, stage: FilterStage) -> str | None:
    """Build a command that prints the input of `stage`, or return None if that is not possible.

    For speed, the command skips git's objects and does not start one process per file.
    """
    changes: list[edits.Edit] = []
    for invocation, _ in stage.upstream:
        if invocation.family == "grep" and invocation.recursive:
            changes += edits.add_option(invocation, f"-I {_EXCLUDE_GIT_OPTION}") or ()
        find = invocation.wrapper and invocation.wrapper.find_command
        last_primary = find.primaries[-1] if find and invocation.family == "grep" else None
        terminator = last_primary and last_primary.terminator
        if (
            last_primary
            and terminator
            and terminator.word
            and terminator.value == ";"
            and last_primary.args[-1].value == "{}"
        ):
            omits_file_names = not invocation.has_option("with-filename", "files-with-matches")
            changes.append((terminator.word.span, "+"))
            changes += (edits.add_option(invocation, "-h") or ()) if omits_file_names else ()
    return (
        format_pipeline(context, stage.upstream[-1].invocation, changes) if stage.upstream else None
    )


def _build_wrapped_search(context: LintContext, wrapper: Invocation, search: str) -> str | None:
    """Build a command that runs `search` on the files that `wrapper` (find or xargs) supplies."""
    if wrapper.find_command:
        args = takewhile(
            lambda arg: arg.value not in EXEC_PRIMARIES, (wrapper.argv0, *wrapper.args)
        )
        find = quote_argv(arg.value for arg in args)
        return find and f"{find} -exec {search} -- {{}} +"
    upstream = next(iter_upstream_stages(context, wrapper), None)
    return build_xargs_search(context, upstream, wrapper, search) if upstream else None


def build_xargs_search(
    context: LintContext, lister: Invocation, xargs: Invocation, search: str
) -> str | None:
    """Build a command that runs `search` on the files that `lister` passes to `xargs`."""
    listing = format_pipeline(context, lister)
    null_conversion = "" if xargs.has_option("null") else " | tr '\\n' '\\0'"
    return listing and f"{listing}{null_conversion} | xargs -0r {search} --"


def _format_input_paths(context: LintContext, reader: Invocation) -> str | None:
    """Return the input paths of `reader` as shell source, or None if unknown or too many.

    Globs stay unexpanded to keep the text short.
    """
    quoted_paths = []
    for value, word in context.command.get_inputs(reader):
        if word and word.is_glob and word.value is not None:
            quoted_paths.append(word.text)
        elif value is None or "/dev/fd/" in value:
            return None
        else:
            quoted_paths.append(shlex.quote(value))
    return " ".join(dict.fromkeys(quoted_paths)) if len(set(quoted_paths)) <= 100 else None


def _format_scope_options(search: Invocation, names: tuple[str, ...]) -> str | None:
    """Return the file selection options of `search`, padded with spaces, or None if unknown."""
    scope_options = [
        option.flag
        if not option.value
        else option.value.value and f"--{option.name}={option.value.value}"
        for option in search.options
        if option.name in names or option.flag.startswith("--no-ignore")
    ]
    text = quote_argv(scope_options)
    return None if text is None else f" {text} "
