import posixpath
import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import (
    build_fixed_command,
    merge_edits,
    replace_option,
    replace_options,
)
from mcp_shell.lint.analysis.rerun import has_different_results, summarize_output
from mcp_shell.lint.analysis.searches import (
    format_program_name,
    format_quoted,
    get_searched_paths,
    get_searches,
    is_output_counted,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -oc retry logs/app.log",
        "cat logs/app.log | grep --count --only-matching 'ret[a-z]*'",
        "grep -rc TODO src | wc -l",
        "grep -c retry logs/app.log",
    ],
    valid_examples=[
        "grep -o retry logs/app.log | wc -l",
        "grep -c ERROR logs/app.log",
        "grep -oc ERROR logs/app.log",
        "rg -oc retry logs/app.log",
        "grep -rc TODO src | grep -v ':0$' | wc -l",
    ],
    priority=55,
    remedy="Print one line for each match or file, and count those with wc -l.",
)
def grep_c_counts_lines(context: LintContext) -> Iterator[Violation]:
    """`grep -c` is expected to count matches, or to list only the matching files.

    It counts matching lines, even with `-o`, and prints a row for every file, including those with
    a count of 0. `-c` alone is usually intended, so it gets a note only if one line contains the
    text several times.
    """
    for search in get_searches(context):
        count_option = search.get_option("count")
        if count_option is None or count_option.arg.word is None:
            continue
        if is_output_counted(context, search) or _keeps_only_file_names(
            context.command.get_downstream(search)
        ):
            yield from _check_count_rows(context, search, count_option)
        elif search.has_option("only-matching"):
            # In rg, -c -o does count matches.
            if search.family != "rg" and not search.has_option("invert-match"):
                yield from _check_only_matching(context, search, count_option)
        elif context.probes and (repetition := _describe_repeated_match(context, search)):
            yield Violation(
                count_option.arg.word,
                f"-c counted lines, and one line has {repetition}. For matches, use -o and wc -l.",
                level=Level.NOTE,
            )


def _describe_repeated_match(context: LintContext, search: Invocation) -> str | None:
    """Return a phrase with the most occurrences of the pattern on one line, or None if at most 1.

    Only a search for literal text in a single file is supported.
    """
    (directory, names), upstream = (
        get_searched_paths(context, search),
        context.command.get_upstream(search),
    )
    if len(names) != 1 or len(search.text_args) != 1 or (upstream and upstream.family != "cat"):
        return None
    text, path = search.text_args[0].value or "", posixpath.join(directory, names[0])
    if not re.fullmatch(r'[\w"<][\w "<>:=-]*|[,;:]', text):
        return None
    if search.has_option("invert-match", "line-regexp", "word-regexp"):
        return None
    max_count = (
        context.run_probe(
            searched.count_max_occurrences_per_line, path, text, search.has_option("ignore-case")
        )
        or 0
    )
    return f"{format_quoted(text)} {max_count} times" if max_count > 1 else None


def _keeps_only_file_names(downstream: Invocation | None) -> bool:
    """Return True if `downstream` is `cut -d: -f1` or its awk equivalent."""
    if downstream is None or downstream.family not in ("cut", "awk"):
        return False
    arguments = [option.value.value for option in downstream.options if option.value]
    arguments += [
        "".join(text.format_with_placeholder("").split()) for text in downstream.text_args
    ]
    return set(arguments) in ({":", "1"}, {":", "{print$1}"})


def _check_count_rows(
    context: LintContext, search: Invocation, count_option: Option
) -> Iterator[Violation]:
    downstream = context.command.get_downstream(search)
    has_multiple_files = search.recursive or search.wrapper or len(search.files) > 1
    has_multiple_files = has_multiple_files or any(
        file.word and file.word.is_glob for file in search.files
    )
    if has_multiple_files and search.family != "grep":  # rg and git leave out the files with none.
        return
    if not (has_multiple_files or is_output_counted(context, search)):
        return
    correction = replace_option(count_option, "-l" if has_multiple_files else "")
    if downstream and has_different_results(context, downstream, correction) is not False:
        output_description = (
            "a row for every file, even with a count of 0,"
            if has_multiple_files
            else "one row, its count,"
        )
        usage_description = (
            "the rows were counted"
            if is_output_counted(context, search)
            else "only the names were kept"
        )
        message = (
            f"{format_program_name(search)} -c prints {output_description} and {usage_description}."
        )
        yield Violation(search.node, message, build_fixed_command(context, correction))


def _check_only_matching(
    context: LintContext, search: Invocation, count_option: Option
) -> Iterator[Violation]:
    only_matching_option = search.get_option("only-matching")
    assert only_matching_option is not None
    remove_count_edits = replace_option(count_option)
    match_output = summarize_output(context, search, remove_count_edits)
    line_output = match_output and summarize_output(
        context, search, replace_options(count_option, only_matching_option)
    )
    if match_output and line_output and match_output["lines"] == line_output["lines"]:
        return
    count_details = (
        f": {match_output['lines']} matches are on {line_output['lines']}"
        if match_output and line_output
        else ""
    )
    end = max(node.end for node in (search.node, *search.node.redirects))
    pipe_to_wc_edits = (
        None if search.wrapper else merge_edits(remove_count_edits, [((end, end), " | wc -l")])
    )
    yield Violation(
        search.node,
        f"-c counts lines even with -o{count_details}.",
        build_fixed_command(context, pipe_to_wc_edits),
    )
