import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.check_results import CheckResult, get_check_results, has_succeeded
from mcp_shell.lint.analysis.output_segments import find_output_segment
from mcp_shell.lint.checks.summary import summarize_output
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_GO_FILE_LINE = re.compile(r"(?m)^\S+\.go$")
_SUITE = """import unittest
class Cart(unittest.TestCase):
    def test_total(self): self.assertEqual(9, {})
unittest.main(exit=False)
"""


@rule(
    invalid_examples=[
        "python3 test_cart.py",
        "python3 test_cart.py 2>&1 | grep Ran",
        "bash check.sh",
    ],
    valid_examples=["python3 test_tax.py", "python3 test_tax.py; cat old.log"],
    priority=64,
    files={
        "test_cart.py": _SUITE.format(10),
        "test_tax.py": _SUITE.format(9),
        "check.sh": "python3 test_cart.py\npython3 test_tax.py\n",
        "old.log": "FAILED (failures=1)\n",
    },
)
def exit_zero_hides_failure(context: LintContext) -> Iterator[Violation]:
    """A check reports a failure in its summary, but exits 0.

    A wrapper script lost the status, as with `|| true` in package.json or a shell script without
    `set -e`, or an option such as `--exit-zero` suppressed it. A failure that a passing suite
    prints before its own summary, as a test of a test runner does, is not reported.
    """
    for result in get_check_results(context).values():
        summary = result.summary
        is_failed = summary.failed and (summary.is_final or _is_earlier_suite_failed(result))
        if is_failed and has_succeeded(context, result.invocation):
            yield Violation(
                result.invocation.node,
                f'{result.label} exited 0, but its output says "'
                f'{format_excerpt(summary.line, 160)}". Treat it as failed, and run the underlying '
                "tool directly to get its status.",
            )
    for gofmt in context.command.get_invocations("gofmt"):
        if _lists_unformatted_files(context, gofmt):
            message = "gofmt listed unformatted files, but exited 0. Test its output instead."
            yield Violation(gofmt.node, message)


def _lists_unformatted_files(context: LintContext, gofmt: Invocation) -> bool:
    """Return True if `gofmt -l` printed a file, and the script took its status for the result."""
    if not gofmt.has_option("l") or gofmt.has_option("w") or flow.get_next_stage(gofmt.node):
        return False
    segment = find_output_segment(context, gofmt)
    is_tested = scopes.find_status_test(gofmt.node) and flow.is_stdout_visible(gofmt.node)
    return bool(is_tested and segment and _GO_FILE_LINE.search(segment.text))


def _is_earlier_suite_failed(result: CheckResult) -> bool:
    """Return True if a shell script, which has only its last status, printed a failed summary."""
    invocation = result.invocation
    if not (invocation.family == "sh" or invocation.name.endswith(".sh")):
        return False
    summary = summarize_output(result.summary.line)
    return summary is not None and summary.is_final
