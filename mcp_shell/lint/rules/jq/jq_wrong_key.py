import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import jq_input
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_substring
from mcp_shell.lint.analysis.equalities import iter_equality_tests
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.json_data import MissingKey, format_key_accessor
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    invalid_examples=[
        "jq -r '.Version' data/pkg.json",
        "cat data/pkg.json | jq '.dependancies | length'",
        "jq '.test' < data/pkg.json",
        "jq -r '.[] | select(.user_name == \"ann\") | .id' data/users.json",
        "jq '{name, versions}' data/pkg.json",
    ],
    valid_examples=[
        "jq -r '.version' data/pkg.json",
        'for f in data/pkg.json data/events.jsonl; do jq .name "$f"; done',
        "jq '.license // \"none\"' data/pkg.json",
        "jq 'has(\"license\")' data/pkg.json",
        "jq '.license = \"MIT\"' data/pkg.json",
        "jq 'to_entries[] | .key' data/pkg.json",
        "jq 'select(.error != null)' data/events.jsonl",
        '[ "$(jq .license data/pkg.json)" = null ] && echo absent',
    ],
    remedy="Correct the path in the filter.",
)
def jq_wrong_key(context: LintContext) -> Iterator[Violation]:
    """A jq filter accesses a key that is not in the data.

    jq returns null, whose length is 0, and exits 0. That is correct if the key is optional, so the
    finding is at most a note if the key has a default, or is one of several and has no similar key
    in the data.
    """
    for jq in context.command.get_invocations("jq"):
        program = jq_input.get_jq_filter(jq) or ""
        output = context.get_output(jq)
        # If a bare path printed no null, all its keys exist.
        is_path = re.fullmatch(r"[\w.\[\] |]*", program) and "length" not in program
        if is_path and (
            program == "." or (output and "null" not in output and "add" not in program)
        ):
            continue
        # A key that exists in any file is not a typo, whether the files are operands or are read in
        # loop iterations.
        iterations = [
            invocation
            for invocation in context.command.get_invocations("jq")
            if invocation.node is jq.node and jq_input.get_jq_filter(invocation) == program
        ]
        facts = [
            input_facts
            for iteration in iterations
            for input_facts in jq_input.collect_jq_facts(context, iteration)
        ]
        for missing_key in facts[0]["missing"] if facts else ():
            if all(
                missing_key["key"] in [other["key"] for other in input_facts["missing"]]
                for input_facts in facts
            ):
                yield from _check_missing_key(context, jq, program, missing_key)


def _check_missing_key(
    context: LintContext, jq: Invocation, program: str, missing_key: MissingKey
) -> Iterator[Violation]:
    key, similar_key, word = missing_key["key"], missing_key["near"], jq.text_args[0].word
    is_typo = similar_key is not None and abs(len(similar_key) - len(key)) < 2
    is_existence_test = (
        missing_key["probe"] or jq.has_option("exit-status") or program.endswith(f"{key}?")
    )
    is_existence_test |= any(text == "null" for _, text in iter_equality_tests(context))
    if is_existence_test and not is_typo:
        return
    # If the filter accesses several keys, some of them may be optional.
    is_certain = not re.search("[,{+]", program) or is_typo or missing_key["elsewhere"] is not None
    if is_existence_test:
        is_certain = (similar_key or "").lower() == key.lower()
    is_fixable = (
        similar_key is not None
        and is_typo
        and format_key_accessor(similar_key) == f".{similar_key}"
    )
    yield Violation(
        get_location_node(jq, jq.text_args[0]),
        f"the data has no key {key!r} at that path, so jq returned null. "
        f"{_format_advice(missing_key)}",
        build_fixed_command(context, replace_substring(word, f".{key}", f".{similar_key}"))
        if is_fixable
        else None,
        None if is_certain else Level.NOTE,
    )


def _format_advice(missing_key: MissingKey) -> str:
    if missing_key["near"]:
        return f"It has {missing_key['near']!r}."
    if missing_key["elsewhere"]:
        return f"That key is at {format_excerpt(missing_key['elsewhere'], 100)}."
    return f"Its keys are: {format_excerpt(', '.join(missing_key['known'])) or 'none'}."
