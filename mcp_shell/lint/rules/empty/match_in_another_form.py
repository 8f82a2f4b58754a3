import os
import re
import shlex
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import (
    build_input_command,
    build_search_command,
    get_stage_directory,
)
from mcp_shell.lint.analysis.empty_pipeline import (
    FilterStage,
    find_first_empty_stages,
    iter_filter_stages,
)
from mcp_shell.lint.analysis.patterns import SearchPattern
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.analysis.unparse import format_as_filter, format_cat_command
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import get_first_output_line
from mcp_shell.lint.probes.transformed_text import (
    DECOMPRESSORS,
    TransformedFiles,
    find_transformed_files,
    find_wrapped_phrase,
)
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_STRIP_COLOUR_COMMAND = "sed $'s/\\e\\\\[[0-9;]*[mK]//g'"
_STRIP_PREFIX_COMMAND = "sed -E 's/^([^ :]+[-:])?( *[0-9]+[-:\t])?//'"
_WORD_SEPARATOR = "[^[:alnum:]]+[a-z]?[^[:alnum:]]*"
_FILE_FILTER_OPTIONS = ("exclude", "exclude-dir", "glob", "iglob", "type", "type-not", "search-zip")
_SIMPLE_FIND_OPTIONS = {"name", "type", "exec", "print", "print0"}
_MAX_DECOMPRESSED_BYTES = 50_000_000
_TRANSFORMED_INPUT_PATTERN = re.compile(r"\.(?:gz|bz2|xz|zst)\b|log|\*(?:\s|$)")
"""A command with a non-empty result is checked only if its source matches this pattern."""


@rule(
    invalid_examples=[
        "grep -rn 'parcel is too heavy for this courier' src",
        "grep -n 'ValueError.*courier' src/ship.py",
        "grep -c '^FAIL' logs/ci.log",
        "grep ERROR logs/app.log* | wc -l",
        "cat -n src/app.py | grep '^def '",
        "grep -n 'import post' src/ship.py",
    ],
    valid_examples=[
        "grep -rn 'parcel is too light for this courier' src",
        "grep -n 'import os.*sys' src/app.py",
        "grep -c '^SKIP' logs/ci.log",
        "grep WARN logs/app.log* | wc -l",
        "zgrep ERROR logs/app.log* | wc -l",
    ],
    priority=43,
    supersedes=["window-ends-too-soon", "context-after-filter", "defined-elsewhere"],
    files={
        "src/ship.py": "from mail import fax, post\n"
        'raise ValueError(\n    "The parcel is too heavy "\n  "for this courier")\n',
        "logs/ci.log": "\x1b[31mFAIL\x1b[0m: refund\n",
    },
    setup="seq 300 | sed 's/^/ERROR /' | gzip > logs/app.log.2.gz",
    remedy="Change the pattern to match that form.",
)
def match_in_another_form(context: LintContext) -> Iterator[Violation]:
    """The searched text exists, but is line-wrapped, coloured, numbered or compressed.

    A search matches the bytes of one line at a time. A message may be split across two string
    literals, a log line may contain colour codes, a line number from `cat -n` or `grep -n` prevents
    `^` from matching, and a rotated log may be gzipped. An imported name may not be the first in
    its list. If `.*` would have to span lines, the finding is a note.
    """
    if not context.result:
        return
    empty_stages = find_first_empty_stages(context)
    for flow in (
        iter_filter_stages(context)
        if empty_stages or _TRANSFORMED_INPUT_PATTERN.search(context.command.source)
        else ()
    ):
        pattern, directory = flow.selection.pattern, get_stage_directory(context, flow)
        if (
            not (pattern or flow.selection.is_approximate)
            or flow.selection.is_inverted
            or directory is None
        ):
            continue
        is_empty = any(flow.invocation is other.invocation for other in empty_stages)
        is_first_filter = not any(
            s.pattern or s.is_line_range or s.is_approximate for _, s in flow.selectors
        )
        transformed_files = (
            _find_transformed_inputs(context, flow, directory, is_empty=is_empty)
            if is_first_filter or is_empty
            else None
        )
        if transformed_files and is_first_filter:
            yield from _check_transformed_files(
                context, flow, transformed_files, directory, is_empty=is_empty
            )
        if pattern and is_empty and is_first_filter and flow.is_from_files:
            yield from _check_wrapped_phrase(context, flow, pattern, directory)
        if pattern and is_empty and flow.upstream and not flow.invocation.is_wrapped:
            is_coloured = bool(
                transformed_files and transformed_files["coloured"] and not is_first_filter
            )
            yield from _check_upstream_transformations(
                context, flow, pattern, directory, is_coloured=is_coloured
            )


def _find_transformed_inputs(
    context: LintContext, flow: FilterStage, directory: str, *, is_empty: bool
) -> TransformedFiles | None:
    """Return the compressed and coloured input files of `flow`, or None if they are unknown."""
    source_invocation = flow.origin.invocation
    if (
        source_invocation.name.startswith("z")
        or source_invocation.family == "git"
        or source_invocation.has_option(*_FILE_FILTER_OPTIONS)
    ):
        return None
    include_globs = source_invocation.get_option_values("include")
    if (
        source_invocation.wrapper
        and source_invocation.is_wrapped
        and source_invocation.wrapper.family in ("find", "xargs")
    ):
        listing_invocation = (
            source_invocation.wrapper
            if source_invocation.wrapper.find_command
            else context.command.get_upstream(source_invocation.wrapper)
        )
        if not (
            listing_invocation
            and listing_invocation.find_command
            and {option.name for option in listing_invocation.options} <= _SIMPLE_FIND_OPTIONS
        ):
            return None
        source_invocation, include_globs = (
            listing_invocation,
            listing_invocation.get_option_values("name"),
        )
    elif not flow.is_from_files:
        return None
    names = [
        arg.value for arg in context.command.get_inputs(source_invocation)[:60] if arg.value
    ] or ["."] * source_invocation.recursive
    globs = [glob.value or "*" for glob in include_globs]
    max_entries = (2_000 if is_empty else 100) * source_invocation.recursive
    return (
        context.run_probe(find_transformed_files, directory, names, globs, max_entries, is_empty)
        if names
        else None
    )


def _check_transformed_files(
    context: LintContext,
    flow: FilterStage,
    transformed_files: TransformedFiles,
    directory: str,
    *,
    is_empty: bool,
) -> Iterator[Violation]:
    source_invocation, pattern = flow.origin.invocation, flow.selection.pattern
    filter_command = (
        f"grep -a {pattern.grep_options}" if pattern else format_as_filter(flow.invocation)
    )
    message_prefix = (
        f"{format_quoted(pattern.text) if pattern else 'a match'} is {'' if is_empty else 'also '}"
    )

    def count_matches(source: str) -> int:
        output = filter_command and context.run_probe(
            get_first_output_line, directory, f"{source} | {filter_command} | grep -c ''"
        )
        return int(output) if output and output.isdecimal() else -1

    for suffix, program in DECOMPRESSORS.items():
        paths = [
            path for path in transformed_files["compressed"] if os.path.splitext(path)[1] == suffix
        ]
        # A few megabytes are a sufficient sample, and an archive may be much larger.
        if (
            paths
            and count_matches(
                f"{program} -- {shlex.join(paths)} | head -c {_MAX_DECOMPRESSED_BYTES}"
            )
            > 0
        ):
            others_suffix = f" or {len(paths) - 1} more like it" * (len(paths) > 1)
            yield Violation(
                flow.invocation.node,
                f"{message_prefix}in {format_excerpt(paths[0], 200)}{others_suffix}, which "
                f"{source_invocation.name} cannot search because it is compressed. Read it with "
                f"{'zgrep or ' * (suffix == '.gz')}{program}.",
                level=Level.NOTE if source_invocation.recursive and not is_empty else None,
            )
    for path in transformed_files["coloured"][:3]:
        stripped_count = count_matches(f"{_STRIP_COLOUR_COMMAND} < {shlex.quote(path)}")
        raw_count = 0 if is_empty or stripped_count < 1 else count_matches(format_cat_command(path))
        if stripped_count > raw_count >= 0:
            lines = (
                f"{stripped_count - raw_count} "
                f"{'more ' * bool(raw_count)}line{'s' * (stripped_count - raw_count > 1)}"
            )
            yield Violation(
                flow.invocation.node,
                f"{message_prefix}in {lines} of {format_excerpt(path, 200)}, but colour codes "
                f"prevent the match. Strip them first with {_STRIP_COLOUR_COMMAND}.",
            )


def _check_upstream_transformations(
    context: LintContext,
    flow: FilterStage,
    pattern: SearchPattern,
    directory: str,
    *,
    is_coloured: bool,
) -> Iterator[Violation]:
    origin = flow.origin.invocation
    prints_file_names = is_search(origin) and (origin.recursive or len(origin.files) > 1)
    is_prefixed = (prints_file_names and flow.is_from_files) or any(
        s.numbered for _, s in flow.selectors
    )
    causes = {}
    if is_prefixed and any(re.match(r"\^[^\d./]", text) for text in pattern.texts):
        causes[_STRIP_PREFIX_COMMAND] = (
            "an earlier stage prefixed a line number or file name, so ^ does not match"
        )
    if is_coloured or any(stage.invocation.has_option("color") for stage in flow.upstream):
        causes[_STRIP_COLOUR_COMMAND] = (
            f"it contains colour codes. Strip them first with {_STRIP_COLOUR_COMMAND}"
        )
    for stage, cause in causes.items():
        input_command = build_input_command(context, flow)
        if line := input_command and context.run_probe(
            get_first_output_line,
            directory,
            f"{input_command} | {stage} | grep {pattern.grep_options}",
        ):
            message = (
                f"{format_quoted(pattern.text)} would match {format_quoted(line.strip())}, but "
                f"{cause}."
            )
            yield Violation(flow.invocation.node, message)


def _check_wrapped_phrase(
    context: LintContext, flow: FilterStage, pattern: SearchPattern, directory: str
) -> Iterator[Violation]:
    phrases = [fragments for fragments in pattern.literals if _may_span_lines(fragments)][:5]
    prefilter_patterns = (
        ".*".join(
            _WORD_SEPARATOR.join(_split_words(fragment)).replace(
                f"import{_WORD_SEPARATOR}", "import.*"
            )
            for fragment in fragments
        )
        for fragments in phrases
    )
    ignore_case = "-i" in pattern.flags
    options = f"-lzE{'i' * ignore_case} -e {shlex.quote('|'.join(prefilter_patterns))}"
    listing_command = build_search_command(context, flow, options) if phrases else None
    if listing_command and (
        match := context.run_probe(
            find_wrapped_phrase, directory, listing_command, phrases, ignore_case
        )
    ):
        first_line_number, last_line_number, path = (
            match["first"],
            match["last"],
            format_excerpt(match["path"], 200),
        )
        location = (
            f"wrapped over lines {first_line_number} to {last_line_number}"
            if last_line_number > first_line_number
            else f"in the list on line {first_line_number}"
        )
        yield Violation(
            flow.invocation.node,
            f"no line matches {format_quoted(pattern.text)}, but the text exists, {location} of "
            f"{path}.",
            level=Level.NOTE if match["has_gap"] else None,
        )


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _may_span_lines(fragments: list[str]) -> bool:
    """Return True if the phrase in `fragments` is specific enough to search for across lines.

    Two words alone may be adjacent across a line break by coincidence.
    """
    if not all(map(_split_words, fragments)) or len(fragments) > 3:
        return False
    return (
        len(fragments) > 1
        or len(fragments[0].split()) > 2
        or bool(re.search(r"\w\(.*\w|\bimport \w", fragments[0]))
    )
