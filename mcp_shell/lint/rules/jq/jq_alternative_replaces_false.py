import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import jq_input
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.json_data import JqFilter, find_replaced_false_values
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "jq '.debug // true' data/pkg.json",
        "jq '.verbose // .debug // .name // 0' data/pkg.json",
        "jq '.debug // empty' data/pkg.json",
        """cat data/pkg.json | jq -r '{debug: (.debug // "unset")}'""",
    ],
    valid_examples=[
        "jq '.debug // false' data/pkg.json",
        "jq '.verbose // true' data/pkg.json",
        "jq '.name // true' data/pkg.json",
        """jq 'select(.name == "other") | .debug // true' data/pkg.json""",
    ],
    remedy="Test for null with if instead.",
)
def jq_alternative_replaces_false(context: LintContext) -> Iterator[Violation]:
    """jq's `//` replaces a value that is false, not only one that is missing.

    `.verify // true` is true even if the setting is false. The rule reports only if the input has
    false there. `// empty` is often deliberate, and gets a note.
    """
    for jq in context.command.get_invocations("jq"):
        program = jq_input.get_jq_filter(jq) or ""
        if "//" not in program:
            continue
        jq_filter = JqFilter(program, jq.has_option("slurp"))
        for stream in get_input_streams(
            context, jq, allow_rerun=True, concatenate=jq_filter.slurps
        ):
            for left, right in (
                context.run_probe(find_replaced_false_values, stream, jq_filter) or ()
            ):
                yield from _check_alternative(context, jq, program, left, right)


def _check_alternative(
    context: LintContext, jq: Invocation, program: str, left: str, right: str
) -> Iterator[Violation]:
    replacement = f"(if {left} == false then false else {left} // {right} end)"
    pattern = rf"{re.escape(left)}\s*//\s*{re.escape(right)}"
    correction = replace_value(jq, jq.text_args[0], re.sub(pattern, lambda _: replacement, program))
    if f"if {left} == false" in program:
        return
    is_different = has_different_results(context, jq, correction)
    # The evaluator does not apply `select`, so only a rerun shows whether the value reaches `//`.
    if is_different or (is_different is None and "select" not in program):
        yield Violation(
            get_location_node(jq, jq.text_args[0]),
            f"{format_short_excerpt(left)} is false in the input, and // replaced it with "
            f"{format_short_excerpt(right)}, as it does null.",
            build_fixed_command(context, correction),
            Level.NOTE if right == "empty" else None,
        )
