import re
from collections.abc import Iterator

from mcp_shell.command.languages.jq import split_stages
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import jq_input
from mcp_shell.lint.analysis.edits import (
    add_option,
    build_fixed_command,
    get_location_node,
    replace_option,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_AGGREGATE_PATTERN = (
    r"(?:length|add|unique|sort|max|min|first|last|reverse)\b"
    r"|(?:map|\w+_by)\(|reduce\.|\.\[-?\d*:?\d*\]"
)
_ARRAY_CONSTRUCTOR_PATTERN = r"\[(?:\.\|)?(?:select\(.*\)\|?)?(?:\.[\w.]*|\.\[\].*)?\]"


@rule(
    invalid_examples=[
        "jq length data/events.jsonl",
        "cat data/events.jsonl | jq '[.n] | add'",
        "jq 'select(.t == \"a\") | length' < data/events.jsonl",
        "jq '.[]' data/users.json | jq length",
        "jq -s length data/users.json",
        "jq '[inputs] | length' data/events.jsonl",
    ],
    valid_examples=[
        "jq -s length data/events.jsonl",
        "jq length data/users.json",
        "jq -r .t data/events.jsonl",
        "jq '.t | length' data/events.jsonl",
        "jq -n '[inputs.n] | add' data/events.jsonl",
    ],
    supersedes=["jq-wrong-key", *HIDDEN_FAILURE_RULES],
)
def jq_jsonl_without_slurp(context: LintContext) -> Iterator[Violation]:
    """A jq filter that expects an array runs on JSON Lines, once per line.

    `length` then returns the number of keys on each line, and `add` or `unique` receives one value
    at a time. `-s` first collects the lines into one array; if the file is already one array, `-s`
    wraps it in another.
    """
    for jq in context.command.get_invocations("jq"):
        filter_stages = [
            filter_stage
            for filter_stage in split_stages(jq_input.get_jq_filter(jq) or ".")
            if filter_stage != "."
        ]
        if filter_stages and re.match(r"(?:\[|reduce)inputs", filter_stages[0]):
            yield Violation(
                get_location_node(jq, jq.text_args[0]),
                "without -n, jq reads the first document into ., so inputs omitted it.",
                build_fixed_command(context, add_option(jq, "-n")),
            )
        non_select_stages = [
            filter_stage for filter_stage in filter_stages if not filter_stage.startswith("select(")
        ]
        builds_array = (
            len(non_select_stages) > 1
            and re.fullmatch(_ARRAY_CONSTRUCTOR_PATTERN, non_select_stages[0]) is not None
        )
        if not (
            non_select_stages and re.match(_AGGREGATE_PATTERN, non_select_stages[builds_array])
        ):
            continue
        slurp_option = jq.get_option("slurp")
        if slurp_option and (filter_stages != ["length"] or len(jq.files) > 1):
            continue
        for facts in jq_input.collect_jq_facts(context, jq):
            document_count, document_type = facts["documents"], facts["document_type"]
            if slurp_option and (document_count, document_type) == (1, "array"):
                yield Violation(
                    get_location_node(jq, slurp_option.arg),
                    "the input is already one array, and -s wrapped it in another, of length 1.",
                    build_fixed_command(context, replace_option(slurp_option)),
                )
            elif (
                not slurp_option
                and document_count > 1
                and document_type != "array"
                and (document_type != "string" or builds_array)
            ):
                expects_array = filter_stages == non_select_stages and not (
                    builds_array or non_select_stages[0].startswith("reduce")
                )
                yield Violation(
                    get_location_node(jq, jq.text_args[0]),
                    "the input is several JSON documents, and jq ran the filter on each "
                    "separately. -s reads them as one array.",
                    build_fixed_command(context, add_option(jq, "-s")) if expects_array else None,
                    Level.NOTE
                    if non_select_stages[0].startswith(".[]") and not context.get_status(jq)
                    else None,
                )
