import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import encoding_anomalies, stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, prepend_stage
from mcp_shell.lint.analysis.statuses import BROKEN_PIPE
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import encoding
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_UTF16 = ("UTF-16", "UTF-16LE", "UTF-16BE")
_DECODERS = ("iconv", "tr", "strings", "od", "xxd", "hexdump", "file", "rg", "python", "wc")


@rule(
    invalid_examples=[
        "grep -c ERROR data/utf16.txt",
        "cat data/utf16.txt | awk '/status/'",
        "grep '^id' data/bom.csv",
        "head -n 1 data/bom.csv | awk -F, '$1 == \"id\"'",
        "grep -r 'status ok' data",
    ],
    valid_examples=[
        "iconv -f UTF-16 -t UTF-8 data/utf16.txt | grep -c ERROR",
        "grep ann data/bom.csv",
        "grep '^1' data/bom.csv",
        "grep -c FATAL data/utf16.txt",
        "rg ERROR data/utf16.txt",
    ],
    supersedes=["grep-binary-file", "wrong-field-separator"],
)
def utf16_or_bom(context: LintContext) -> Iterator[Violation]:
    """A pattern does not match because the file is UTF-16 or has a byte-order mark.

    UTF-16 has a NUL byte next to each ASCII letter, so no word matches. A UTF-8 byte-order mark is
    an invisible prefix of the first line. rg decodes both automatically.
    """
    for word, text, path in encoding_anomalies.iter_affected_comparisons(context, "BOM"):
        yield Violation(
            word,
            f"{path} begins with a byte-order mark, which preceded {format_excerpt(text, 40)!r} in "
            "the value, so it did not compare equal. Read the file through tail -c +4.",
        )
    for stage in context.command.get_invocations("grep", "sed", "awk", "cut"):
        anomalies = _get_relevant_anomalies(context, stage)
        if not anomalies or any(
            upstream.family in _DECODERS for upstream in stages.iter_upstream_stages(context, stage)
        ):
            continue
        for path, anomaly in encoding_anomalies.iter_affected_inputs(context, stage, anomalies):
            previous = next(stages.iter_upstream_stages(context, stage), None)
            is_direct = not stage.recursive and len(stage.files) < 2
            is_direct &= previous is None or previous.family == "cat"
            decode_command = encoding.NORMALIZING_STAGES[anomaly]
            problem = (
                "begins with a byte-order mark, which hid the start of its first line from"
                if anomaly == "BOM"
                else "is in UTF-16, which cannot be decoded by"
            )
            yield Violation(
                get_location_node(stage),
                f"{path} {problem} {stage.name}. Read it through {decode_command}.",
                build_fixed_command(context, prepend_stage(stage, decode_command))
                if is_direct
                else None,
            )


def _get_relevant_anomalies(context: LintContext, stage: Invocation) -> list[str]:
    """Return the encoding anomalies that could affect the result of `stage`."""
    program = stages.get_program_text(stage)
    if re.search(r"\\x(?:00|ef|ff|fe)|\\0|feff", program, re.IGNORECASE):
        return []
    is_anchored = "^" in program or re.search("[=!]=", program) or stage.has_option("line-regexp")
    anomalies = ["BOM"] if is_anchored else []
    # The input is text if a search matched in its only file, or if the output has no NUL.
    if stage.family == "grep":
        is_inverted = stage.has_option("invert-match", "files-without-match")
        has_matches = context.get_status(stage) in (0, BROKEN_PIPE) and not is_inverted
        is_text = not program or (has_matches and len(stage.files) < 2)
    else:
        stdout = context.result.stdout if context.result and stage.family != "awk" else ""
        is_text = "\0" not in stdout and bool(stdout.strip("0\n"))
    return anomalies if is_text else [*anomalies, *_UTF16]
