"""Analysis of the input data of a jq invocation."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.jq import UNKNOWN_STRING
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import json_data
from mcp_shell.lint.probes.json_data import JqAnalysis, JqFilter


def get_jq_filter(jq: Invocation) -> str | None:
    """Return the filter of `jq`, or None if it is unknown or not applied to JSON documents."""
    has_other_input_mode = jq.has_option("null-input", "raw-input", "stream")
    return jq.text_args[0].value if jq.text_args and not has_other_input_mode else None


def collect_jq_facts(context: LintContext, jq: Invocation) -> list[JqAnalysis]:
    """Return the facts about the filter of `jq` for each input file."""
    program = get_jq_filter(jq)
    if program is None:
        return []
    slurps = jq.has_option("slurp")
    jq_filter = JqFilter(program, slurps, dict(_iter_jq_variables(jq)))
    inputs = get_input_streams(context, jq, allow_rerun=True, concatenate=slurps)
    return list(
        filter(
            None,
            (
                context.run_probe(json_data.analyze_jq_filter, stream, jq_filter)
                for stream in inputs
            ),
        )
    )


def _iter_jq_variables(jq: Invocation) -> Iterator[tuple[str, Any]]:
    for option in jq.options:
        name = option.value and option.value.value
        if name and option.second_value and option.name == "arg":
            yield name, option.second_value.value or UNKNOWN_STRING
        elif name and option.second_value and option.name == "argjson":
            with suppress(ValueError, RecursionError):
                yield name, json.loads(option.second_value.format_with_placeholder(UNKNOWN_STRING))
