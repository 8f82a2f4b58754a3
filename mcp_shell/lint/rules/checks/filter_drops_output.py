from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.check_results import (
    find_recorded_filter,
    format_label,
    get_output_digest,
    get_project_programs,
)
from mcp_shell.lint.analysis.failures import find_failures
from mcp_shell.lint.analysis.stages import get_downstream_stages
from mcp_shell.lint.checks.summary import CheckSummary, normalize_output, summarize_output
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.check_output import OutputDigest
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_QUOTE_CHARS = 170
_MAX_PROGRAMS = 20


@rule(
    invalid_examples=[
        "python3 bench.py 2>&1 | grep latency",
        "python3 -m unittest test_cart 2>&1 | tail -n 3",
        "python3 suite.py | grep -E '[0-9]+ passed'",
    ],
    valid_examples=[
        "python3 bench.py 2>&1 | tail -n 5",
        "python3 suite.py | tail -n 1",
        "python3 suite.py | grep -q ok && echo passed",
    ],
    level=Level.NOTE,
    priority=90,
    files={
        "bench.py": 'raise SystemExit("no device is free")\n',
        "suite.py": 'print("....")\nprint("Summary: 4 ok")\n',
        "test_cart.py": "import unittest\nclass Cart(unittest.TestCase):\n"
        "    def test_discount(self): self.assertEqual(9, 10)\n",
    },
)
def filter_drops_output(context: LintContext) -> Iterator[Violation]:
    """A filter or a redirect drops the lines that give a program's result.

    When project code fails, or nothing of its output passes `tail`, `head` or `grep`, this note
    quotes its first error and its summary. They are recorded while it runs, so it runs only once.
    The hook and logs have only the filtered output, and do not get this note.
    """
    if not (context.result and context.command.executions):
        return
    output = f"{context.result.stdout}\n{context.result.stderr}"
    failed_nodes = {f.node for f in find_failures(context) if not f.may_be_broken_pipe}
    for invocation in get_project_programs(context)[:_MAX_PROGRAMS]:
        filter_stage = find_recorded_filter(context, invocation)
        has_failed = invocation.node in failed_nodes
        if not (filter_stage or has_failed):
            continue
        digest = get_output_digest(context, invocation)
        if digest and (has_failed or _is_result_dropped(context, invocation, digest)):
            visible_text = " ".join(normalize_output(output).split())
            if dropped := _describe_lines(digest, visible_text, has_failed=has_failed):
                cause = _describe_filters(context, filter_stage) if filter_stage else "the redirect"
                message = f"{cause} dropped this from {format_label(invocation)}. {dropped}"
                yield Violation(invocation.node, message)


def _describe_filters(context: LintContext, first_filter: Invocation) -> str:
    """Return the name of `first_filter`, joined with those of the stages after it."""
    stages = [first_filter, *get_downstream_stages(context, first_filter)]
    return format_excerpt(" | ".join(stage.name for stage in stages), 60)


def _is_result_dropped(context: LintContext, invocation: Invocation, digest: OutputDigest) -> bool:
    """Return True if the filters kept nothing, or only a suite without tests."""
    stages = get_downstream_stages(context, invocation)
    if any(stage.has_option("quiet", "count") and stage.family != "sed" for stage in stages):
        return False
    if (kept := context.get_output(stages[-1])) is None:
        return any(s.family in ("grep", "rg") and context.get_status(s) == 1 for s in stages)
    kept_summary = summarize_output(kept)
    return not kept.strip() or bool(kept_summary and kept_summary.ran_nothing and digest["summary"])


def _describe_lines(digest: OutputDigest, visible_text: str, *, has_failed: bool) -> str:
    """Return the errors and the summary of `digest` that are not in `visible_text`, quoted."""
    errors = digest["errors"] if has_failed else []
    labels = dict(zip(errors, ("First error", "Cause"), strict=False))
    if digest["summary"]:
        labels.setdefault(CheckSummary(*digest["summary"]).line, "Summary")
    else:
        labels.setdefault(digest["last_line"], "Last line")
    return " ".join(
        f'{label}: "{format_excerpt(line, _MAX_QUOTE_CHARS)}".'
        for line, label in labels.items()
        if line.removeprefix("E ") not in visible_text  # pytest repeats its `E` line.
    )
