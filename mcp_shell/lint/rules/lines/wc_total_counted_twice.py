import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import For, Substitution
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.inputs import get_output_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering, paths
from mcp_shell.lint.rule import Violation, rule

_SUMMED_MISUSE = "was added to the per-file counts: the sum is doubled", Level.WARNING
_RANKED_MISUSE = "was selected as the largest file", Level.WARNING
_AWK_HANDLES_TOTAL_PATTERN = (
    r'["/]\W*total\W{0,2}["/]|\$2 *!?~|NR *(?:>|!=|== *2)|END.*(?:/ *2\b|\w *- *\w)'
)
_MAX_RANKING_LENGTH = 5
"""The longest ranking in which a `total` row is likely to mislead."""


@rule(
    invalid_examples=[
        "wc -l src/*.py | awk '{s+=$1} END{print s}'",
        "wc -l src/*.py | sort -rn | head -n 1",
        "find src -name '*.py' | xargs wc -l | sort -n | tail -1",
        "find src -name '*.py' -exec wc -c {} + | awk '{print $1}' | paste -sd+",
        "wc -l main.py README.md | wc -l",
        "wc -l src/*.py | { s=0; while read -r n _; do s=$((s + n)); done; echo $s; }",
    ],
    valid_examples=[
        "cat src/*.py | wc -l",
        "wc -l src/*.py | sort -n",
        "wc -l src/*.py | tail -n 1",
        "wc -l src/*.py | grep -v total | sort -rn | head -1",
        "wc -l src/*.js | awk '{s+=$1} END{print s}'",
        "find src -name '*.py' -exec wc -l {} \\; | awk '{s+=$1} END{print s}'",
        "find src -name app.py | xargs wc -l | awk '{s+=$1} END{print s}'",
    ],
    remedy="Remove the total row first.",
)
def wc_total_counted_twice(context: LintContext) -> Iterator[Violation]:
    """The `total` row of wc is summed, ranked or counted as if it were a file.

    For several files, wc prints their total last. A sum over its rows is then doubled, and the
    largest "file" is always the total.
    """
    for wc in context.command.get_invocations("wc"):
        later_stages = (
            stages.get_downstream_stages(context, wc)
            if wc.files and not wc.has_option("total")
            else []
        )
        if not later_stages or any(map(_drops_total, later_stages)):
            continue
        misuse = _find_total_misuse(context, wc, later_stages)
        if misuse and _has_several_files(context, wc) and not _received_single_file(context, wc):
            start = (flow.get_next_stage(wc.node) or later_stages[0].node).start
            yield Violation(
                get_location_node(wc),
                f"wc ends with a total row, which {misuse[0]}.",
                None if wc.wrapper else context.apply_edits(((start, start), "sed '$d' | ")),
                misuse[1],
            )


def _drops_total(stage: Invocation) -> bool:
    program, count = stages.get_program_text(stage), stages.get_option_text(stage, "lines", "")
    if stage.family == "awk":
        return re.search(_AWK_HANDLES_TOTAL_PATTERN, program) is not None
    if stage.family == "sed":
        return re.search(r"total|[$1/] *!?d|\$ *!|2[,p]", program) is not None
    if stage.family == "read":
        return re.search(r"""= *["']?total|total["']?\)""", stage.node.script.source) is not None
    return stage.family in ("grep", "rg") or count in ("-1", "+2")


def _find_total_misuse(
    context: LintContext, wc: Invocation, later_stages: list[Invocation]
) -> tuple[str, Level] | None:
    """Return a description and a level if `later_stages` treat the total as a file, else None."""
    sort_direction = 0
    for stage in later_stages:
        program, kept_line_count = stages.get_program_text(stage), stages.get_line_limit(stage)
        if _sums_counts(context, stage):
            return _SUMMED_MISUSE
        if stage.family == "awk" and re.search(r"\$1 *> *[a-z]\w*.*END", program):
            return _RANKED_MISUSE
        if stages.counts_lines(stage):
            return "was counted as one more file", Level.WARNING
        if stage.family == "sort":
            key = stages.get_option_text(stage, "key", "1")
            is_descending = stage.has_option("reverse") or "r" in key
            sort_direction = (1 if is_descending else -1) if key[0] == "1" else 0
        elif kept_line_count:
            top_count = kept_line_count * sort_direction
            if 1 < top_count <= _MAX_RANKING_LENGTH and stage is later_stages[-1]:
                return f"was ranked among the top {top_count} files", Level.NOTE
            return _RANKED_MISUSE if top_count == 1 else None
    substitution = wc.node.find_ancestor(Substitution)
    if (
        substitution
        and substitution.parent
        and isinstance(substitution.parent.parent, For)
        and _has_shell_addition(context)
    ):
        return _SUMMED_MISUSE
    is_listed = (
        context.result
        and later_stages[-1].family == "awk"
        and "total" in context.result.stdout.split("\n")
    )
    return ("was listed as a file", Level.NOTE) if is_listed else None


def _sums_counts(context: LintContext, stage: Invocation) -> bool:
    if stage.family == "awk":
        return (
            re.search(r"(?:\+=|= *\w+ *\+) *\$[1-3]\b", stages.get_program_text(stage)) is not None
        )
    if stage.family == "paste":
        return stages.get_option_text(stage, "delimiters", "") == "+"
    return stage.family == "read" and _has_shell_addition(context)


def _has_shell_addition(context: LintContext) -> bool:
    return any(
        re.search(r"\+=? *\$?[a-z]", text)
        for _, text in context.command.variables.arithmetic_expressions
    )


def _received_single_file(context: LintContext, wc: Invocation) -> bool:
    """Return True if xargs or find passed at most one file to `wc`.

    Bash cannot trace those arguments, so the output rows of `wc` are counted instead.
    """
    output_streams = get_output_streams(context, wc.node) if wc.wrapper and context.probes else []
    return any(
        context.run_probe(ordering.exceeds_line_count, stream, 1) is False
        for stream in output_streams
    )


def _has_several_files(context: LintContext, wc: Invocation) -> bool:
    if wrapper := wc.wrapper:
        if wrapper.family == "xargs":
            passes_one_file = stages.get_option_text(wrapper, "max-args", "") == "1"
            return not (passes_one_file or wrapper.has_option("replace", "max-lines"))
        if wrapper.find_command:
            return any(
                p.terminator and p.terminator.value == "+" for p in wrapper.find_command.primaries
            )
    word = wc.files[0].word
    if len(wc.files) > 1 or word is None or context.command.has_traced_arguments(wc.node):
        return len(wc.files) > 1
    pattern = context.command.resolve_path(wc, word.value) if word.is_glob else None
    matches = context.run_probe(paths.list_glob_matches, pattern) if pattern else None
    return len(matches) > 1 if matches is not None else word.is_glob or word.has_braces
