import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.jq import COMPARISONS
from mcp_shell.lint.analysis import jq_input
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_substring
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.json_data import OperandMismatch
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    invalid_examples=[
        "jq -r '.[] | select(.id==\"1\") | .name' data/users.json",
        "jq 'map(select(.age > 18))' data/users.json",
        "cat data/users.json | jq --arg id 2 '.[] | select(.id == $id)'",
        "jq '.debug == \"false\"' data/pkg.json",
        "jq 'max_by(.age).name' data/users.json",
    ],
    valid_examples=[
        "jq -r '.[] | select(.id==1) | .name' data/users.json",
        "jq 'map(select((.age | tonumber) > 18))' data/users.json",
        "jq --argjson id 2 '.[] | select(.id == $id)' data/users.json",
        "jq '.[] | select(.age == \"30\")' data/users.json",
        "jq 'sort_by(.name)' data/users.json",
    ],
    remedy="Convert one side with tonumber or tostring.",
)
def jq_type_mismatch(context: LintContext) -> Iterator[Violation]:
    """A jq filter compares values of different types, or sorts numeric strings.

    jq does no implicit conversion: 1 does not equal "1", any string is greater than any number, and
    "9" is greater than "30". `--arg` always produces a string; `--argjson` and `tonumber` produce
    numbers.
    """
    for jq in context.command.get_invocations("jq"):
        if not re.search(r"[=!]=|[<>]|\b(?:sort|max|min|add)", jq_input.get_jq_filter(jq) or ""):
            continue
        for facts in jq_input.collect_jq_facts(context, jq):
            for mismatch in facts["mismatches"]:
                fix = _build_fix(context, jq, mismatch) if len(facts["mismatches"]) == 1 else None
                yield Violation(
                    get_location_node(jq, jq.text_args[0]), _format_message(mismatch), fix
                )


def _format_message(mismatch: OperandMismatch) -> str:
    left, right = (format_excerpt(text, 40) for text in mismatch["texts"])
    types, operator, sample = mismatch["types"], mismatch["operator"], mismatch["sample"]
    if operator in COMPARISONS and types[0] != types[1]:
        effect = "are never equal" if operator in ("==", "!=") else "compare by type, not by value"
        example = f", such as {sample}" if sample else ""
        return f"{left} ({types[0]}{example}) and {right} ({types[1]}) {effect}."
    verb = "joined" if operator == "add" else "ranked"
    return f"{operator} {verb} strings such as {sample} as text. Convert them with tonumber."


def _build_fix(context: LintContext, jq: Invocation, mismatch: OperandMismatch) -> str | None:
    (left, right), types, word = mismatch["texts"], mismatch["types"], jq.text_args[0].word
    is_numeric = re.fullmatch(r'"?-?[0-9.]+"?', mismatch["sample"] or "") is not None
    if types[1] == "string" and re.fullmatch(r'"(?:-?[0-9.]+|true|false)"', right):
        return (
            build_fixed_command(context, replace_substring(word, right, right[1:-1]))
            if types[0] != "string"
            else None
        )
    if is_numeric and types == ["number", "string"]:
        return build_fixed_command(context, replace_substring(word, right, f"({right} | tonumber)"))
    if is_numeric and types[0] == "string" and types[1] != "string" and left != ".":
        return build_fixed_command(context, replace_substring(word, left, f"({left} | tonumber)"))
    return None
