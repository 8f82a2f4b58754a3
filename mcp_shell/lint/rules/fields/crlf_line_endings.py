import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import encoding_anomalies, stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, prepend_stage
from mcp_shell.lint.analysis.inputs import get_input_streams, get_parallel_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import encoding
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_CRLF_SENSITIVE_PATTERNS = {
    "grep": r"(?<!\\)\$(?:$|\\?[|)])",
    "rg": r"(?<!\\)\$(?:$|[|)])",
    "sed": r"(?<![\\,;{ ])\$[/|#]",
    "awk": r'[=!]= *["a-z$]|\$/|\blength\b|\[\$\w+\]',
}
_CRLF_HANDLING_PATTERN = r"\\r|\r|\\x0[dD]|\\015|dos2unix|--crlf|\[:space:\]|\[:cntrl:\]|\\s[*+?]"


@rule(
    invalid_examples=[
        "grep -c 'beta$' data/crlf.txt",
        "cat data/crlf.txt | grep -x alpha",
        "awk -F, '$2 == \"ok\"' data/crlf.csv",
        "cut -d, -f2 data/crlf.csv | sed -n '/ok$/p'",
        '[ "$(head -n 1 data/crlf.txt)" = alpha ] && echo yes || echo no',
        'while IFS=, read -r id state; do [[ $state == ok ]] && echo "$id"; done < data/crlf.csv',
        "grep -rn 'beta$' data",
        "xargs cat < names.txt 2>/dev/null | wc -l",
    ],
    valid_examples=[
        "tr -d '\\r' < data/crlf.txt | grep -c 'beta$'",
        "grep -c beta data/crlf.txt",
        "grep -c 'gamma$' data/crlf.txt",
        "awk -F, '$1 == \"a\"' data/crlf.csv",
        "grep 'pear$' data/fruit.txt",
        "sed 's/.$//' data/crlf.txt",
    ],
    files={"names.txt": "main.py\r\nREADME.md\r\n"},
    supersedes=HIDDEN_FAILURE_RULES,
)
def crlf_line_endings(context: LintContext) -> Iterator[Violation]:
    r"""A file's lines end in a carriage return, which breaks `$` or a comparison.

    Windows files end each line with `\r\n`. The `\r` is invisible, but it is the last character of
    the line and of its last field.
    """
    for word, text, path in encoding_anomalies.iter_affected_comparisons(context, "CRLF"):
        yield Violation(
            word,
            f"{path} has CRLF line endings, so the value was {format_excerpt(text, 40)!r} plus a "
            "carriage return, and did not compare equal. Read the file through tr -d '\\r'.",
        )
    for stage in (
        context.command.get_invocations("xargs", "read")
        if "\\r" not in context.command.source
        else ()
    ):
        if file_list_path := _find_crlf_file_list(context, stage):
            yield Violation(
                get_location_node(stage),
                f"{file_list_path} has CRLF line endings, so each name from it ended in a "
                "carriage return and matched no file. Read it through tr -d '\\r'.",
            )
    for stage in context.command.get_invocations(*_CRLF_SENSITIVE_PATTERNS, "comm", "join", "diff"):
        if not _is_crlf_sensitive(context, stage) or re.search(
            _CRLF_HANDLING_PATTERN, context.command.source
        ):
            continue
        for path, anomaly in (
            encoding_anomalies.iter_affected_inputs(context, stage, ["CRLF"])
            if stage.text_args
            else ()
        ):
            is_direct = path in [file.value for file in stage.files] and stage.family == "rg"
            fix = build_fixed_command(
                context, prepend_stage(stage, encoding.NORMALIZING_STAGES[anomaly])
            )
            has_single_input = len(stage.files) < 2 and (is_direct or not stage.recursive)
            yield Violation(
                get_location_node(stage),
                f"{path} has CRLF line endings, and the carriage return that ends each line "
                f"changed {stage.name}'s result. Read it through tr -d '\\r'.",
                fix if has_single_input else None,
            )
        if crlf_path := _find_mismatched_crlf_input(context, stage):
            yield Violation(
                get_location_node(stage),
                f"{crlf_path} has CRLF line endings, so none of its lines equals a line of the "
                "other input. Read it through tr -d '\\r'.",
                level=Level.NOTE if stage.family == "diff" else None,
            )


def _find_crlf_file_list(context: LintContext, stage: Invocation) -> str | None:
    """Return the CRLF file that `stage` reads file names from, or None if there is none."""
    if stage.family == "xargs":
        consumers = (
            stages.get_stage_invocations(context, stage.node) if context.get_status(stage) else []
        )
        passes_file_names = any(consumer.files for consumer in consumers)
    else:
        passes_file_names = any(
            file.format_with_placeholder("").endswith("\r")
            for invocation in context.command.get_invocations()
            for file in invocation.files
        )
    list_paths = (
        [stream["paths"][0] for stream in get_input_streams(context, stage)]
        if passes_file_names
        else []
    )
    return next(
        (
            path
            for path in list_paths
            if encoding_anomalies.has_encoding_anomaly(context, path, "CRLF")
        ),
        None,
    )


def _is_crlf_sensitive(context: LintContext, stage: Invocation) -> bool:
    if stage.family == "diff":
        ignoring_options = ("strip-trailing-cr", "ignore-all-space", "ignore-space-change", "brief")
        return not stage.has_option(*ignoring_options, "ignore-trailing-space")
    if stage.family == "join":
        return not (context.result and context.result.stdout)
    if stage.family == "comm" or (
        stage.family in ("grep", "rg") and stage.has_option("line-regexp", "file")
    ):
        return True
    # `.$` is an idiom for matching the carriage return itself.
    program = re.sub(r"(?<!\\)\.\??\$", "", stages.get_program_text(stage))
    # Any field reference may include the carriage return; only a rerun can confirm that.
    uses_fields = stage.family == "awk" and context.result is not None and "$" in program
    return (
        uses_fields
        or re.search(_CRLF_SENSITIVE_PATTERNS[stage.family], program, re.MULTILINE) is not None
    )


def _find_mismatched_crlf_input(context: LintContext, stage: Invocation) -> str | None:
    """Return the only CRLF file of the two inputs that `stage` compares by line, or None."""
    operands = (
        [*stage.get_option_values("file"), *stage.files[:1]]
        if stage.family == "grep"
        else stage.operands
    )
    if stage.family not in ("grep", "comm", "join", "diff") or len(operands) != 2:
        return None
    inputs = get_parallel_streams(context, stage, operands)
    crlf_inputs = [
        stream
        for stream in inputs
        if stream["paths"]
        and encoding_anomalies.has_encoding_anomaly(context, stream["paths"][0], "CRLF")
    ]
    if len(inputs) != 2 or len(crlf_inputs) != 1 or crlf_inputs[0]["likeness"] == "other":
        return None
    # A pattern without a carriage return still matches within a line that has one.
    is_harmless = (
        stage.family == "grep"
        and crlf_inputs[0] is inputs[1]
        and not stage.has_option("line-regexp")
    )
    return None if is_harmless else crlf_inputs[0]["paths"][0]
