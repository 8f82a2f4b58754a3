import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Assignment, For, ParameterExpansion, Substitution, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import jq_input, stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command, get_location_node
from mcp_shell.lint.analysis.equalities import iter_equality_tests
from mcp_shell.lint.analysis.globs import find_receiving_invocation
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_JSON_VALUE_PATTERN = r'["\[{].*|true|false|null|-?[0-9]+(?:\.[0-9]+)?|'


@rule(
    invalid_examples=[
        '[ "$(jq .name data/pkg.json)" = demo ] && echo yes || echo no',
        'v=$(jq .version data/pkg.json); [[ $v == "1.2.0" ]] && echo same',
        "jq '.[].name' data/users.json | grep -x ann",
        "jq '.[]' data/users.json | wc -l",
        "jq '.[] | [.id, .name] | @csv' data/users.json",
        "grep -c \"$(jq '.[0].name' data/users.json)\" data/people.csv",
    ],
    valid_examples=[
        '[ "$(jq -r .name data/pkg.json)" = demo ] && echo yes || echo no',
        '[ "$(jq .debug data/pkg.json)" = false ] && echo off',
        "jq .name data/pkg.json",
        "jq -c '.[]' data/users.json | wc -l",
        "jq '.[].name' data/users.json | sort | uniq -c",
        "jq . data/pkg.json | head -n 3",
    ],
)
def jq_output_not_raw(context: LintContext) -> Iterator[Violation]:
    """jq's JSON output is used as plain text lines.

    Without `-r`, a string keeps its quotes, so it never equals an unquoted word or a file name.
    Without `-c`, an object spans several lines, so lines do not correspond to items.
    """
    for jq in context.command.get_invocations("jq"):
        is_raw = jq.has_option("raw-output", "raw-output0", "join-output")
        for effect, level in () if is_raw else _iter_plain_text_uses(context, jq):
            yield Violation(
                get_location_node(jq),
                f"without -r, jq prints strings with their quotes, {effect}.",
                build_fixed_command(context, add_option(jq, "-r")),
                level,
            )
        next_stage = next(iter(stages.get_downstream_stages(context, jq)), None)
        if next_stage and _expects_item_per_line(next_stage) and _pretty_prints_items(context, jq):
            outputs_objects = _outputs_type(context, jq, "object")
            if outputs_objects or _outputs_type(context, jq, "array"):
                yield Violation(
                    get_location_node(jq),
                    f"jq printed each result on several lines, so {next_stage.name} processed "
                    "fragments. -c prints one result per line, and [] unpacks an array.",
                    build_fixed_command(context, add_option(jq, "-c")) if outputs_objects else None,
                )


def _outputs_type(context: LintContext, jq: Invocation, json_type: str) -> bool:
    if json_type == "object" and re.search(r"(?:^|\|) *\{[^|]*\} *$", stages.get_program_text(jq)):
        return True
    return any(
        facts["result_type"] == json_type for facts in jq_input.collect_jq_facts(context, jq)
    )


def _pretty_prints_items(context: LintContext, jq: Invocation) -> bool:
    """Return True if `jq` pretty-prints a sequence of items.

    A single document that is only reformatted is not a sequence of items.
    """
    if jq.has_option("compact-output") or stages.get_program_text(jq).strip() != ".":
        return not jq.has_option("compact-output")
    return any(facts["documents"] > 1 for facts in jq_input.collect_jq_facts(context, jq))


def _expects_item_per_line(stage: Invocation) -> bool:
    keeps_one_line = stages.get_line_limit(stage) in (1, -1)
    return keeps_one_line or stage.family in ("sort", "uniq", "read") or stages.counts_lines(stage)


def _iter_plain_text_uses(context: LintContext, jq: Invocation) -> Iterator[tuple[str, Level]]:
    """Yield a consequence and a level for each use of the output of `jq` as plain text."""
    later_stages = stages.get_downstream_stages(context, jq)
    if any(map(_may_strip_quotes, later_stages)):
        return
    if re.search(r"@[ct]sv\s*$", stages.get_program_text(jq)):
        yield "so each row was printed as one escaped string", Level.WARNING
    for stage in later_stages:
        if _is_quote_sensitive(stage) and _outputs_type(context, jq, "string"):
            level = Level.NOTE if stage.family == "read" else Level.WARNING
            yield f"and {stage.name} read the quotes too", level
    for word in _find_output_words(context, jq):
        compared_text = next(
            (text for compared_word, text in iter_equality_tests(context) if compared_word is word),
            None,
        )
        consumer = find_receiving_invocation(context, word)
        if compared_text and not re.fullmatch(_JSON_VALUE_PATTERN, compared_text):
            yield f"so the value can never equal {format_excerpt(compared_text, 40)}", Level.WARNING
        elif (
            consumer
            and (argument_level := _get_argument_level(consumer, word))
            and _outputs_type(context, jq, "string")
        ):
            yield f"and {consumer.name} received the quotes too", argument_level


def _may_strip_quotes(stage: Invocation) -> bool:
    splits_at_quotes = stage.family in ("cut", "awk") and '"' in "".join(
        arg.format_with_placeholder("")
        for arg in stage.args
        if not re.search("==", arg.format_with_placeholder(""))
    )
    return splits_at_quotes or stage.family in ("jq", "tr", "sed", "xargs", "python")


def _is_quote_sensitive(stage: Invocation) -> bool:
    pattern = stages.get_program_text(stage)
    if stage.family in ("grep", "rg"):
        anchored = stage.has_option("line-regexp") or re.search(r"^\^\w|\w\$$", pattern) is not None
        return anchored and '"' not in pattern
    if stage.family == "awk":
        return "+=" in pattern or "==" in pattern
    return stage.family == "read" or (stage.family == "sort" and stage.has_option("numeric-sort"))


def _get_argument_level(consumer: Invocation, word: Word) -> Level | None:
    """Return the level for passing a quoted string to `consumer` as `word`, or None if harmless."""
    if consumer.family in ("echo", "printf"):
        is_spliced = word.text.strip('"')[0] not in "$`"
        return Level.NOTE if is_spliced else None
    if consumer.family == "test" and re.search(r" -(?:eq|ne|[gl][te]) ", consumer.node.text):
        return Level.WARNING
    if word.text.startswith("<("):
        is_one_sided = consumer.node.text.count("jq ") == 1
        return Level.WARNING if consumer.family in ("comm", "join") and is_one_sided else None
    # JSON quotes are valid in jq or Python source code, and in a search of a JSON file.
    takes_json = consumer.family in ("jq", "python") or consumer.node.text.endswith(
        (".json", ".jsonl")
    )
    operands = consumer.files if takes_json else (*consumer.files, *consumer.text_args)
    return Level.WARNING if any(arg.word is word for arg in operands) else None


def _find_output_words(context: LintContext, jq: Invocation) -> list[Word]:
    """Return the word that captures the output of `jq`, or the uses of the variable it sets."""
    substitution = jq.node.find_ancestor(Substitution)
    word = substitution.parent if substitution and substitution.opener != ">(" else None
    if not isinstance(word, Word):
        return []
    match word.parent:
        case Assignment(name=name) | For(variable=str(name)):
            has_single_definition = len(context.command.variables.get_definitions(name)) == 1
            uses = [
                use
                for use in context.command.script.find_nodes(ParameterExpansion)
                if use.name == name and has_single_definition
            ]
            return [
                reference.parent
                for reference in uses
                if isinstance(reference.parent, Word) and not reference.operator
            ]
    return [word]
