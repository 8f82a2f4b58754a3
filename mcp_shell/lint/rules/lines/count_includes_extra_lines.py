import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import ArithmeticExpansion, Substitution
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_program
from mcp_shell.lint.analysis.inputs import get_operand_kind
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_TOTAL_LINE, _DOT_ENTRIES, _HEADINGS = (
    "the total line",
    "the entries . and ..",
    "the directory headings",
)
_LONG_FORMAT_OPTIONS = ("l", "g", "o", "numeric-uid-gid", "size", "full-time")
_CONTEXT_OPTIONS = ("after-context", "before-context", "context")
_LOG_FORMAT_OPTIONS = ("oneline", "format", "pretty")


@rule(
    invalid_examples=[
        "ls -la docs | wc -l",
        "ls -l | grep -c ''",
        "ls -a src | sort | wc --lines",
        "grep -A1 ERROR logs/app.log | wc -l",
        "ls -R src | wc -l",
        "git log | wc -l",
        "wc -l < <(ls -l docs)",
    ],
    valid_examples=[
        "ls -A docs | wc -l",
        "ls -l src/*.py | wc -l",
        "ls -l docs | tail -n +2 | wc -l",
        "ls -l docs | grep -c '^-'",
        "grep -A1 ERROR logs/app.log | grep -c WARN",
        "echo $(( $(ls -l docs | wc -l) - 1 ))",
    ],
    remedy="Count output that has one line for each item.",
)
def count_includes_extra_lines(context: LintContext) -> Iterator[Violation]:
    """A line count includes lines that are not the items being counted.

    `ls -l` starts with a total, `ls -a` lists `.` and `..`, `ls -R` adds headings, `grep -A` adds
    context, and `git log` prints several lines per commit. The count is correct if the goal is to
    measure the size of the output.
    """
    for counter in context.command.get_invocations("wc", "grep", "awk", "sed"):
        counts_words = counter.family == "wc" and counter.has_option("words")
        counts_all_lines = stages.counts_lines(counter)
        if not (
            counter.reads_stdin
            and (counts_all_lines or counts_words or counter.has_option("count"))
        ):
            continue
        earlier_stages = [
            stage
            for stage in stages.iter_upstream_stages(context, counter)
            if not _preserves_line_count(stage)
        ]
        filter_stage = None if counts_all_lines or counts_words else counter
        if counts_all_lines and [stage.family for stage in earlier_stages[1:2]] == ["ls"]:
            filter_stage = earlier_stages.pop(0)
        if not earlier_stages or _is_count_adjusted(context, counter):
            continue
        if earlier_stages[0].family == "ls":
            yield from _check_ls_output(context, earlier_stages[0], filter_stage)
        elif counts_all_lines and (violation := _check_producer(earlier_stages[0])):
            yield violation


def _preserves_line_count(stage: Invocation) -> bool:
    if stage.family == "awk":
        return re.fullmatch(r"\{ *print [$\w, ]+\}", stages.get_program_text(stage)) is not None
    is_map = stage.family in ("sort", "cat", "cut") and stage.reads_stdin
    return is_map and not stage.has_option("unique", "only-delimited")


def _is_count_adjusted(context: LintContext, counter: Invocation) -> bool:
    """Return True if the script appears to subtract from the count that `counter` prints."""
    downstream = context.command.get_downstream(counter)
    substitution = counter.node.find_ancestor(Substitution)
    subtracts = any(
        "-" in node.expression for node in context.command.script.find_nodes(ArithmeticExpansion)
    )
    subtracts |= any(
        invocation.family in ("expr", "bc") for invocation in context.command.static_invocations
    )
    return bool(
        (substitution and subtracts)
        or (downstream and downstream.family in ("awk", "xargs") and "-" in downstream.node.text)
    )


def _check_ls_output(
    context: LintContext, ls: Invocation, filter_stage: Invocation | None
) -> Iterator[Violation]:
    all_option = ls.get_option("all", "almost-all")
    has_line_kind = {
        _TOTAL_LINE: ls.has_option(*_LONG_FORMAT_OPTIONS),
        _DOT_ENTRIES: all_option is not None and all_option.name == "all",
        _HEADINGS: ls.has_option("recursive") or len(ls.files) > 1,
    }
    counted_kinds = [
        line_kind
        for line_kind, is_present in has_line_kind.items()
        if is_present and _passes_filter(line_kind, filter_stage)
    ]
    if not counted_kinds or ls.has_option("directory") or not _lists_directory(context, ls):
        return
    selects_columns = any(
        stage.family in ("awk", "cut") for stage in stages.get_downstream_stages(context, ls)
    )
    is_fixable = not (filter_stage or has_line_kind[_HEADINGS] or selects_columns)
    fix = (
        build_fixed_command(context, replace_program(ls, "ls -A" if all_option else "ls"))
        if is_fixable
        else None
    )
    yield Violation(
        get_location_node(ls),
        f"the count includes {' and '.join(counted_kinds)} that ls adds.",
        fix,
    )


def _passes_filter(line_kind: str, filter_stage: Invocation | None) -> bool:
    """Return True if `line_kind` is known to pass through `filter_stage`, or there is no filter.

    Only the common idioms that drop the total or separate directories from files are recognized.
    """
    if filter_stage is None:
        return True
    if stages.get_option_text(filter_stage, "lines", "") == "+2" or stages.get_program_text(
        filter_stage
    ) in ("1d", "NR>1"):
        return line_kind == _DOT_ENTRIES
    filters_by_type = (
        filter_stage.family == "grep" and stages.get_program_text(filter_stage) == "^d"
    )
    return filters_by_type and line_kind == (
        _TOTAL_LINE if filter_stage.has_option("invert-match") else _DOT_ENTRIES
    )


def _lists_directory(context: LintContext, ls: Invocation) -> bool:
    for file in ls.files[:5]:
        is_unexpanded_glob = (
            file.word is not None
            and file.word.is_glob
            and not context.command.has_traced_arguments(ls.node)
        )
        if is_unexpanded_glob or not context.command.resolve_path(ls, file.value):
            continue
        file_type = get_operand_kind(context, ls, file.value)
        if file_type == "folder" or (
            file_type is None and not re.search(r"\w\.\w+$", file.format_with_placeholder(""))
        ):
            return True
    return not ls.files


def _check_producer(producer: Invocation) -> Violation | None:
    location, name = get_location_node(producer), producer.name
    context_options = [o for o in producer.options if o.name in _CONTEXT_OPTIONS and o.value]
    if stages.is_search(producer) and not producer.has_option("only-matching", "count"):
        if any(option.value and option.value.value != "0" for option in context_options):
            return Violation(
                location, f"the count includes the context and the -- lines that {name} adds."
            )
    elif producer.subcommand == "log" and not producer.has_option(*_LOG_FORMAT_OPTIONS, "patch"):
        return Violation(
            location, "git log prints several lines for each commit; --oneline prints one."
        )
    elif producer.subcommand == "status" and not producer.has_option("short", "porcelain"):
        return Violation(
            location, "the count includes git's headings and hints; --short prints only files."
        )
    elif producer.subcommand == "diff" and producer.has_option("stat"):
        return Violation(
            location, "the count includes the summary line of --stat; --name-only has none."
        )
    elif producer.family == "tree" and not producer.has_option("noreport"):
        return Violation(
            location, "the count includes tree's first line and its summary.", level=Level.NOTE
        )
    elif producer.find_command and _lists_start_directory(producer):
        message = "the count includes find's start directory; -mindepth 1 excludes it."
        return Violation(location, message, level=Level.NOTE)
    return None


def _lists_start_directory(find: Invocation) -> bool:
    option_names = {option.name for option in find.options}
    return (
        option_names <= {"maxdepth", "type", "print"}
        and stages.get_option_text(find, "type", "d") == "d"
    )
