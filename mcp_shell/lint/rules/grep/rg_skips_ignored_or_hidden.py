from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import is_cheap_to_rerun, rerun_pipeline
from mcp_shell.lint.analysis.searches import format_name_list, has_no_results, is_output_counted
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.analysis.unparse import format_pipeline, quote_argv
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns, searched
from mcp_shell.lint.rule import Violation, rule

_OUTPUT_OPTIONS = "count count-matches quiet json null stats color pretty files-with-matches"
_NON_SEARCH_OPTIONS = ("invert-match", "files-without-match", "help")
_EXCLUDE_METADATA_GLOB = "!{.git,.hg,.svn,__pycache__,.*_cache}"
# A match that occurs only in third-party code is rarely relevant.
_EXCLUDE_DEPENDENCIES_GLOB = "!{node_modules,.venv,venv,.tox,site-packages}"
_SHALLOW_SEARCH_ARGS = ["--max-depth=4", "-g", _EXCLUDE_DEPENDENCIES_GLOB]
# (flags that include the file, its category, whether to exclude dependencies)
_SKIPPED_CATEGORIES = (
    ("--no-ignore", "ignored", True),
    ("--hidden", "hidden", True),
    ("--hidden --no-ignore", "ignored and hidden", True),
    ("--text", "binary", True),
    ("--no-ignore", "ignored", False),
)


@rule(
    invalid_examples=[
        "rg GENERATED_ID .",
        "rg -n feature_flag || echo unused",
        "rg --hidden -c GENERATED_ID",
        "rg mode= conf",
        "rg --files | grep settings.ini",
    ],
    valid_examples=[
        "rg --no-ignore GENERATED_ID .",
        "rg TODO",
        "rg FATAL",
        "rg GENERATED_ID build",
        "rg 'initial import'",
    ],
    priority=55,
)
def rg_skips_ignored_or_hidden(context: LintContext) -> Iterator[Violation]:
    """rg skips a matching file because it is ignored, hidden or binary.

    That is usually desirable, so the rule warns only if nothing else matched. It adds a note if the
    matches are counted, or if a directory operand contains a matching dotfile. In a large tree it
    checks only after an empty result, and only to a limited depth.
    """
    for rg in context.command.get_invocations("rg"):
        if rg.unknown_options or not rg.recursive or rg.has_option(*_NON_SEARCH_OPTIONS):
            continue
        downstream = context.command.get_downstream(rg)
        last_stage = (
            downstream if rg.has_option("files") and downstream and is_search(downstream) else rg
        )
        is_empty = has_no_results(context, last_stage)
        if is_empty or is_output_counted(context, rg) or _has_dotfiles(context, rg):
            yield from _check_skipped_files(context, rg, last_stage, is_empty=is_empty)


def _check_skipped_files(
    context: LintContext, rg: Invocation, last_stage: Invocation, *, is_empty: bool
) -> Iterator[Violation]:
    # The ignored files can be far larger than the searched files.
    limit_args = [] if is_cheap_to_rerun(context, rg) else _SHALLOW_SEARCH_ARGS
    if (limit_args and not is_empty) or (
        last_stage is not rg and last_stage.has_option("count", "quiet")
    ):
        return

    def list_skipped_files(flags: str, *filter_args: str) -> list[str] | None:
        common_args = ["-g", _EXCLUDE_METADATA_GLOB, *limit_args, *filter_args]
        if not rg.has_option("files"):
            common_args += ["-l", "--max-filesize=1M"] if limit_args else ["-l"]
        baseline_command = (
            None
            if is_empty
            else format_pipeline(context, last_stage, _build_listing_edits(rg, common_args))
        )
        unfiltered_edits = _build_listing_edits(rg, common_args + flags.split())
        return rerun_pipeline(
            context, reruns.find_added_paths, last_stage, unfiltered_edits, baseline_command
        )

    if not list_skipped_files("-uuu"):
        return
    for flags, category, excludes_dependencies in _SKIPPED_CATEGORIES:
        names = (
            list_skipped_files(flags, *["-g", _EXCLUDE_DEPENDENCIES_GLOB] * excludes_dependencies)
            if excludes_dependencies or is_empty
            else None
        )
        if names and (category != "binary" or _is_text_file(context, rg, names[0])):
            message = f"rg skips {category} files, and so missed {format_name_list(names)}."
            level = Level.WARNING if is_empty and excludes_dependencies else Level.NOTE
            yield Violation(
                rg.node, message, build_fixed_command(context, add_option(rg, flags)), level
            )
            return


def _build_listing_edits(rg: Invocation, extra_args: list[str]) -> Edits:
    """Return the edit that rewrites `rg` with `extra_args` instead of its output options."""
    argv = [rg.argv0.value, *extra_args]
    for option in rg.options:
        if option.name not in _OUTPUT_OPTIONS.split():
            argv += [option.flag, *([option.value.value] if option.value else [])]
    argv += ["--", *(operand.value for operand in rg.operands)]
    words, text = rg.node.words, None if rg.wrapper else quote_argv(argv)
    return [((words[0].start, words[-1].end), text)] if text else None


def _has_dotfiles(context: LintContext, rg: Invocation) -> bool:
    operand_paths = [file.value for file in rg.files[:3] if file.value not in (".", "./")]
    directories = [
        context.command.resolve_path(rg, name)
        for name in operand_paths
        if not rg.has_option("hidden")
    ]
    return any(
        context.run_probe(searched.has_dot_entries, directory)
        for directory in directories
        if directory
    )


def _is_text_file(context: LintContext, rg: Invocation, name: str) -> bool:
    path = context.command.resolve_path(rg, name)
    return bool(path and context.run_probe(searched.is_mostly_text, path))
