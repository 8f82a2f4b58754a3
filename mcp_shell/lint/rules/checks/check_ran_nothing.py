import re
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.check_results import (
    CheckResult,
    get_check_results,
    get_project_programs,
)
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.analysis.output_segments import find_output_segment
from mcp_shell.lint.checks.commands import is_query
from mcp_shell.lint.checks.summary import normalize_output
from mcp_shell.lint.checks.tools import ALL_TOOLS, TASK_RUNNERS
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import check_inputs, paths
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_PROGRAMS = 20
_MULTI_SUITE_TOOLS = {tool.name for tool in ALL_TOOLS if tool.has_several_suites}
_TASK_RUNNER_NAMES = {tool.name for tool in TASK_RUNNERS}
_NODE_FILE_RESULT = re.compile(r"(?m)^(?:✔|ok \d+ -) \S+\.[cm]?[jt]s(?: \(|$)")
_ESLINT_IGNORED_FILE = re.compile(r"0:0 +warning +File ignored ")
_TEST_GOAL = re.compile(r"\b(?:test|verify|check)\b")
_TEST_DISABLING_OPTION = re.compile(r"-D(?:skipTests|maven\.test\.skip)(?!=false)|-run[= ]\^\$")
_PYTHON_TEST_FILE = re.compile(r"(?:^|/)(?:test_\w*|tests?|\w+_test)\.py$")


@rule(
    invalid_examples=[
        "python3 -m unittest test_later",
        "python3 -m unittest -k discount test_cart 2>&1 | tail -n 1",
        "python3 test_cart.py && echo passed",
    ],
    valid_examples=[
        "python3 -m unittest test_cart",
        "python3 -m unittest test_cart test_later",
        "python3 -m unittest -k total test_cart 2>&1 | tail -n 1",
    ],
    priority=68,
    supersedes=["pipe-hides-failure", "status-not-read"],
    files={
        "test_cart.py": "import unittest\nclass Cart(unittest.TestCase):\n"
        "    def test_total(self): pass\n",
        "test_later.py": "import unittest\nclass Later(unittest.TestCase):\n"
        "    @unittest.skip('later')\n    def test_total(self): pass\n",
    },
)
def check_ran_nothing(context: LintContext) -> Iterator[Violation]:
    """A test run, type check or lint checked nothing, so its success proves nothing.

    A filter selected no test, every test was skipped, no file matched or every file is ignored.
    Also: `tsc` without `-b` on a tsconfig that only has references, a Python test module run as a
    script, and `node --check`, which reads only its first operand. One empty suite among others
    that ran tests is not reported, nor a command that turns tests off, as `-DskipTests` does.
    """
    for result in get_check_results(context).values():
        if result.summary.ran_nothing and _expects_tests(result):
            yield _report_empty_summary(_prefer_test_commands(result))
    for invocation in get_project_programs(context)[:_MAX_PROGRAMS]:
        check = _CHECKS_BY_PROGRAM.get(invocation.family)
        if check and not context.get_status(invocation) and not is_query(invocation):
            yield from check(context, invocation)


def _expects_tests(result: CheckResult) -> bool:
    """Return False if the command turns tests off, or is a build that only includes them."""
    arguments = _join_arguments(result.invocation)
    is_build = result.summary.tool in ("Maven", "Gradle") and not _TEST_GOAL.search(arguments)
    return not (is_build or _TEST_DISABLING_OPTION.search(arguments))


def _prefer_test_commands(result: CheckResult) -> CheckResult:
    """Return `result` without `go vet` and the like, if `go test` may have printed the summary."""
    candidates = (result.invocation, *result.alternatives)
    tests = [item for item in candidates if _TEST_GOAL.search(_join_arguments(item))] or candidates
    return result._replace(invocation=tests[0], alternatives=tuple(tests[1:]))


def _join_arguments(invocation: Invocation) -> str:
    return " ".join(arg.value or "" for arg in invocation.args)


def _report_empty_summary(result: CheckResult) -> Violation:
    node, line = result.invocation.node, format_excerpt(result.summary.line, 120)
    if not result.is_complete and result.summary.tool in _MULTI_SUITE_TOOLS:
        message = (
            f'the output kept from {result.label} shows only suites without tests ("{line}"). Keep '
            "every suite's summary line to see whether any test ran."
        )
        return Violation(node, message, level=Level.NOTE)
    advice = (
        "Check the package filter and the script's name."
        if result.summary.tool in _TASK_RUNNER_NAMES
        else "Check its filter, its paths and the reasons for any skips."
    )
    return Violation(node, f'{result.label} checked nothing ("{line}"). {advice}')


def _check_node(context: LintContext, node: Invocation) -> Iterator[Violation]:
    words = [arg.value or "" for arg in node.args]
    if words[:1] in (["--check"], ["-c"]):
        files = _expand_operands(context, node)
        if len(files) > 1:
            message = (
                f"node --check read only {format_short_excerpt(files[0])}; the other operands are "
                "arguments for that script. Check each file in a loop."
            )
            yield Violation(node.node, message)
    elif any(word.startswith(("--test-name-pattern", "--test-skip-pattern")) for word in words):
        # A file in which no test was selected is itself reported as one passed test.
        file_count = len(_NODE_FILE_RESULT.findall(output := _get_output(context, node)))
        if file_count and re.search(rf"(?m)^[\u2139#] tests {file_count}$", output):
            message = (
                "the pattern selected no test; node counts each file as one that passed. The "
                "pattern is a regex: check its spelling, and escape ( and other special characters."
            )
            yield Violation(node.node, message)


def _check_tsc(context: LintContext, tsc: Invocation) -> Iterator[Violation]:
    words = [arg.value or "" for arg in tsc.args]
    if {"-b", "--build", "--init", "-v"} & set(words) or any(
        word.endswith((".ts", ".tsx", ".mts", ".cts", ".js")) for word in words
    ):
        return
    if tsc.wrapper and tsc.wrapper.has_option("filter", "dir", "workspace", "prefix", "r"):
        return
    project = next((b for a, b in pairwise(words) if a in ("-p", "--project")), None)
    path = context.command.resolve_path(
        tsc, "tsconfig.json" if project is None else project or None
    )
    if path and context.run_probe(check_inputs.is_tsconfig_empty, path):
        word = tsc.argv0.word
        yield Violation(
            tsc.node,
            'tsc checked no file: this tsconfig has "files": [] and only references others, which '
            "tsc follows only with -b. Use tsc -b.",
            context.replace_node(word, f"{word.text} -b") if word and not project else None,
        )


def _check_python(context: LintContext, python: Invocation) -> Iterator[Violation]:
    name, word = python.program_file or Arg(None, None)
    if not (name and word and _PYTHON_TEST_FILE.search(name)):
        return
    path = context.command.resolve_path(python, name)
    if path and (runner := context.run_probe(check_inputs.find_runner_for_uncalled_tests, path)):
        yield Violation(
            python.node,
            f"{format_short_excerpt(name)} only defines tests, so running it as a script ran none. "
            f"Run it with {runner}.",
            context.replace_node(word, f"-m {runner} {word.text}") if python.argv0.word else None,
        )


def _check_prettier(context: LintContext, prettier: Invocation) -> Iterator[Violation]:
    options = {arg.value for arg in prettier.args if arg.prefix.startswith("-")}
    files, directory = _expand_operands(context, prettier), context.command.get_directory(prettier)
    if not (options and options <= {"--check", "-c", "-l", "--list-different"}):
        return
    if (
        files
        and directory is not None
        and context.run_probe(check_inputs.are_ignored_by_prettier, directory, files)
    ):
        message = (
            "prettier checked nothing: .prettierignore or .gitignore excludes every operand. Add "
            "--ignore-path /dev/null to check them."
        )
        yield Violation(prettier.node, message)


def _check_eslint(context: LintContext, eslint: Invocation) -> Iterator[Violation]:
    ignored_count = len(_ESLINT_IGNORED_FILE.findall(_get_output(context, eslint)))
    if ignored_count and ignored_count == len(_expand_operands(context, eslint)):
        message = "eslint checked nothing: it ignores every operand. Add --no-ignore to check them."
        yield Violation(eslint.node, message)


def _get_output(context: LintContext, invocation: Invocation) -> str:
    segment = find_output_segment(context, invocation)
    return normalize_output(segment.text) if segment else ""


def _expand_operands(context: LintContext, invocation: Invocation) -> list[str]:
    """Return the arguments that are not options, with globs expanded, or [] if any is unknown."""
    names: list[str] = []
    for name, word in invocation.args:
        if name is None:
            return []
        if word and word.is_glob and name == word.value:
            pattern = context.command.resolve_path(invocation, name)
            names += (pattern and context.run_probe(paths.list_glob_matches, pattern)) or [name]
        elif not name.startswith("-"):
            names.append(name)
    return names


_CHECKS_BY_PROGRAM = {
    "node": _check_node,
    "tsc": _check_tsc,
    "vue-tsc": _check_tsc,
    "python": _check_python,
    "prettier": _check_prettier,
    "eslint": _check_eslint,
}
