"""The output format of each tool that runs a check.

A pattern matches from the start of a line, after `summary.normalize_output` has removed colors,
indentation and a workspace's prefix, and has bounded the line's length.
"""

from typing import NamedTuple


class CheckTool(NamedTuple):
    """A tool, and regexes for the lines that state its result."""

    name: str
    programs: str
    """The space-separated names of the programs and Python modules that print this format."""
    failed: tuple[str, ...] = ()
    """The summaries of a failed run."""
    error: tuple[str, ...] = ()
    """The lines that report one failed test or one error."""
    empty: tuple[str, ...] = ()
    """The summaries of a run that checked nothing."""
    passed: tuple[str, ...] = ()
    """The summaries of a run in which at least one test passed."""
    has_several_suites: bool = False
    """Whether one run prints a summary for each suite, some of which are normally empty."""


_POSITIVE = r"[1-9]\d*+"
_PYTEST_COUNTS = r"(?:=+ )?(?:\d+ [a-z]+(?: [a-z]+)?, ){0,8}"
_PYTEST_END = r"(?:, \d+ [a-z ]+){0,8} in [\d.]+s"
_SOURCE_LOCATION = r"[^\s:(]++:\d+(?::\d+)?"
_JEST_COUNTS = r"(?:\d+ [a-z]+, ){0,4}"

TEST_RUNNERS = (
    CheckTool(
        "pytest",
        "pytest py.test",
        failed=(rf"{_PYTEST_COUNTS}{_POSITIVE} (?:failed|errors?){_PYTEST_END}",),
        error=(
            r"(?:FAILED|ERROR) \S+\.py\b",
            r"ERROR: (?:file or directory )?not found: ",
            r"(?:python -m )?pytest: error: ",
        ),
        empty=(
            r"(?:=+ )?no tests ran in ",
            r"(?:=+ )?(?:\d+ (?:skipped|deselected|warnings?),? ){1,3}in [\d.]+s",
        ),
        passed=(rf"{_PYTEST_COUNTS}{_POSITIVE} x?(?:passed|failed){_PYTEST_END}",),
    ),
    CheckTool(
        "unittest",
        "unittest",
        failed=(r"FAILED \((?:failures|errors|unexpected successes)=",),
        error=(r"(?:FAIL|ERROR): \w+ \([\w.]+\)",),
        empty=(
            r"Ran 0 tests in ",
            r"NO TESTS RAN",
            r"Ran (?P<test_count>\d+) tests? in \S+\n+OK \(skipped=(?P=test_count)\)",
        ),
        passed=(rf"Ran {_POSITIVE} tests? in \S+\n+OK",),
    ),
    CheckTool(
        "node",
        "",
        failed=(rf"[\u2139#] (?:fail|cancelled) {_POSITIVE}$", r"✖ failing tests:"),
        error=(r"✖ .+ \([\d.]+ms\)$", r"not ok \d+ (?!.*# (?:TODO|SKIP))"),
        empty=(r"[\u2139#] pass 0\n[\u2139#] fail 0$", r"[\u2139#] tests 0$"),
        passed=(rf"[\u2139#] pass {_POSITIVE}$",),
    ),
    CheckTool(
        "Jest",
        "jest",
        failed=(
            rf"(?:Tests|Test Suites): +{_POSITIVE} failed, ",
            r"Jest: .*coverage threshold .*not met",
            r"No tests found, exiting with code 1",
        ),
        error=(r"FAIL (?:\S+ )?\S+\.[cm]?[jt]sx?\b", r"● (?:.+ \u203a |Test suite failed)", r"✕ "),
        empty=(r"No tests found\b", r"Tests: +(?:\d+ (?:skipped|todo), ){0,2}\d+ total"),
        passed=(rf"Tests: +{_JEST_COUNTS}{_POSITIVE} passed, ",),
    ),
    CheckTool(
        "Vitest",
        "vitest",
        failed=(
            rf"(?:Tests|Test Files) +{_POSITIVE} failed\b",
            rf"Errors +{_POSITIVE} errors?$",
            r"No test files found, exiting with code 1",
            r"ERROR: Coverage for .* does not meet",
        ),
        error=(r"FAIL  +\S", r"\u276f \S+ \(\d+ tests? \| \d+ failed", r"\u00d7 .* (?:\d+ms$|> )"),
        empty=(r"No test files found\b", r"Tests +(?:\d+ (?:skipped|todo)[ |]+){1,2}\(\d+\)"),
        passed=(rf"Tests +{_POSITIVE} passed\b", rf"Test Files +{_POSITIVE} passed\b"),
    ),
    CheckTool(
        "Mocha",
        "mocha _mocha vscode-test",
        failed=(rf"{_POSITIVE} failing$",),
        empty=(r"0 passing \(\d+\w+\)", r"Error: No test files found"),
        passed=(rf"{_POSITIVE} passing \(\d+\w+\)",),
    ),
    CheckTool(
        "Playwright",
        "playwright",
        failed=(rf"{_POSITIVE} failed$",),
        error=(r"\d+\) (?:\[[^\]\n]+\] \u203a )?\S+:\d+:\d+ \u203a ", r"✘ +\d+ "),
        empty=(r"Error: No tests found",),
        passed=(rf"{_POSITIVE} passed \([\d.]+\w+\)",),
    ),
    CheckTool(
        "bun",
        "",
        failed=(rf"{_POSITIVE} fail$", rf"{_POSITIVE} tests? failed:$"),
        error=(r"\(fail\) ",),
        empty=(
            r"0 pass$",
            r"error: regex .* matched 0 tests",
            r"The following filters did not match any test files",
        ),
        passed=(rf"{_POSITIVE} pass$",),
    ),
    CheckTool(
        "go",
        "go gotestsum",
        failed=(r"FAIL\t\S+", r"FAIL$"),
        error=(r"--- FAIL: ", r"(?:vet: )?[^\s:]++(?<=\.go):\d+:\d+: "),
        empty=(r"(?:ok|\?) +\t.*\[no test(?: files|s to run)\]", r'go: warning: ".*" matched no '),
        passed=(r"ok +\t\S+\t",),
        has_several_suites=True,
    ),
    CheckTool(
        "cargo",
        "cargo rustc rustfmt wasm-pack",
        failed=(
            r"test result: FAILED\.",
            r"error: (?:could not compile|aborting due to|(?:doc)?test (?:run )?failed)",
            r"Summary \[.*\] .* [1-9]\d* failed",
        ),
        error=(
            r"error\[E\d+\]: ",
            r"error: .*\n--> ",
            r"thread '[\w:]+' (?:\(\d+\) )?panicked at ",
            r"test \S.* \.\.\. FAILED$",
            r"---- \S.* stdout ----$",
            r"Diff in \S+\.rs\b",
            r"error: (?:no (?:such command|\w+ target)|package ID spec|could not find `Cargo)",
        ),
        empty=(r"test result: ok\. 0 passed; 0 failed; \d+ ignored; 0 measured",),
        passed=(r"test result: ok\. ", r"test \S.* \.\.\. ok$"),
        has_several_suites=True,
    ),
    CheckTool(
        "Maven",
        "mvn mvnw",
        failed=(
            r"(?:\[\w+\] )?Tests run: \d+, Failures: (?!0, Errors: 0)",
            r"\[INFO\] BUILD FAILURE",
        ),
        error=(
            r"\[ERROR\] (?:Failed to execute goal|COMPILATION ERROR|\S+:\[\d+,\d+\] )",
            r"\[ERROR\] (?:Re-run Maven using|\[Help \d+\] )",  # All that `tail` keeps.
        ),
        empty=(
            r"\[INFO\] (?:No tests to run|Tests are skipped)\.",
            r"(?:\[\w+\] )?Tests run: (?P<run_count>\d+), .* Skipped: (?P=run_count)\b",
        ),
        passed=(rf"(?:\[\w+\] )?Tests run: {_POSITIVE}, ",),
        has_several_suites=True,
    ),
    CheckTool(
        "Gradle",
        "gradle gradlew",
        failed=(
            r"BUILD FAILED in ",
            r"FAILURE: Build ",
            r"\d+ tests? completed, \d+ failed",
            r"There were failing tests\.",
        ),
        error=(r"> Task \S+ FAILED$", r"\S+ > .* FAILED$"),
        empty=(r"> Task \S*:test (?:NO-SOURCE|SKIPPED)$",),
        passed=(r"> Task \S*:test(?: UP-TO-DATE| FROM-CACHE)?$",),
        has_several_suites=True,
    ),
    CheckTool(
        "ctest",
        "ctest",
        failed=(rf"\d+% tests passed, {_POSITIVE} tests? failed", r"Errors while running CTest"),
        error=(r"\d+/\d+ Test +#\d+: .*\*\*\*(?:Failed|Exception|Timeout)",),
        empty=(r"No tests were found!!!",),
        passed=(r"100% tests passed\b",),
    ),
)

STATIC_CHECKERS = (
    CheckTool(
        "tsc",
        "tsc tsgo vue-tsc",
        failed=(rf"Found {_POSITIVE} errors?(?: in (?!\d+ files? \()|\.$)",),
        error=(r"(?:\S+(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS\d+: ",),
    ),
    CheckTool(
        "mypy",
        "mypy dmypy",
        failed=(rf"Found {_POSITIVE} errors? in \d+ files? \(",),
        error=(r"[^\s:]++(?<=\.py):\d+(?::\d+)?: error: ", r"mypy: (?:error: )?can(?:'|no)t read"),
        empty=(r"There are no \.py\[i\] files in directory",),
    ),
    CheckTool(
        "pyright",
        "pyright basedpyright",
        failed=(rf"{_POSITIVE} errors?, \d+ warnings?, \d+ \w+$",),
        error=(rf"{_SOURCE_LOCATION} - error: ", r'File or directory ".*" does not exist'),
    ),
    CheckTool(
        "ty",
        "ty",
        error=(r"error\[[a-z-]+\]: ",),
        empty=(r"WARN No python files found under",),
    ),
    CheckTool(
        "pylint",
        "pylint",
        failed=(r"Your code has been rated at .* below fail-under",),
        error=(rf"{_SOURCE_LOCATION}: [EF]\d{{4}}: ",),
    ),
    CheckTool(
        "eslint",
        "eslint",
        failed=(
            rf"✖ \d+ problems? \({_POSITIVE} errors?, ",
            r"ESLint found too many warnings",
            r"Oops! Something went wrong! :\(",
        ),
        error=(r"\d+:\d+ +error  ", rf"{_POSITIVE} errors? and \d+ warnings? potentially fixable"),
    ),
    CheckTool(
        "ruff",
        "ruff black flake8",
        failed=(
            rf"Found {_POSITIVE} errors?(?:\.$| \(\d+ fixed, {_POSITIVE} remaining)",
            rf"{_POSITIVE} files? would be reformatted",
        ),
        error=(rf"{_SOURCE_LOCATION}: [A-Z]+\d+ ", r"[A-Z]+\d{3,4} .*\n--> ", r"Would reformat: "),
        empty=(r"warning: No Python files found under", r"No Python files are present"),
    ),
    CheckTool(
        "prettier",
        "prettier",
        failed=(r"\[warn\] Code style issues found in ",),
        error=(
            r"\[error\] (?:No files matching the pattern|\S+: SyntaxError)",
            r"\[warn\] \S+\.\w+$",
        ),
    ),
    CheckTool(
        "Biome",
        "biome",
        failed=(rf"Found {_POSITIVE} errors?\.$", r"\u00d7 Some errors were emitted"),
        empty=(r"Checked 0 files in ",),
    ),
    CheckTool(
        "compiler",
        "cc c++ gcc g++ clang clang++ javac swift swiftc xcodebuild",
        failed=(rf"{_POSITIVE} errors? generated\.", r"\*\* (?:BUILD|TEST) FAILED \*\*"),
        error=(rf"{_SOURCE_LOCATION}: (?:fatal )?error: ", r"(?:collect2|clang): error: "),
    ),
)

TASK_RUNNERS = (
    CheckTool(
        "npm",
        "npm npx",
        failed=(r"npm (?:error|ERR!) (?:Missing script|Lifecycle script|Test failed|code \w)",),
        error=(r"npm (?:error|ERR!) \S",),
    ),
    CheckTool(
        "pnpm",
        "pnpm pnpx",
        failed=(r"(?:Error: |\[)?(?:ERR_PNPM_[A-Z_]+|ELIFECYCLE)\b",),
        error=(r"Exit status [1-9]\d*$",),
        empty=(r"No projects matched the filters", r"None of the selected packages has a "),
    ),
    CheckTool(
        "yarn",
        "yarn",
        failed=(
            r'error Command (?:failed(?: with exit code \d|\.$)|".*" not found)',
            r"Usage Error: Couldn't find a script",
            r"The command failed in workspace |Failed with errors in \d",
        ),
    ),
    CheckTool(
        "bun run",
        "bun bunx",
        failed=(
            r'error: (?:script ".*" exited with code|Script not found)',
            r"Exited with code [1-9]",
        ),
        empty=(r"error: No packages matched the filter",),
    ),
    CheckTool(
        "turbo",
        "turbo",
        failed=(r"ERROR +run failed: ", r"[x\u00d7] (?:Missing tasks in|No package found with) "),
        empty=(r"(?:WARNING +)?No tasks were executed", r"Tasks: +0 successful, 0 total"),
    ),
    CheckTool(
        "nx",
        "nx lerna",
        failed=(
            r"(?:NX|Lerna \(powered by Nx\)) +Running targets? .* failed$",
            r"NX +Cannot find (?:target|project|configuration) ",
        ),
        error=(r"Failed tasks:$",),
        empty=(r"NX +No tasks were run", r"lerna success run No packages found "),
    ),
    CheckTool(
        "make",
        "make gmake cmake ninja",
        failed=(r"g?make(?:\[\d+\])?: \*\*\* ", r"ninja: (?:build stopped|error): "),
        error=(r"CMake Error\b",),
    ),
    CheckTool(
        "just", "just", failed=(r"error: (?:[Rr]ecipe `.*` failed|[Jj]ustfile does not contain)",)
    ),
    CheckTool(
        "tox",
        "tox hatch pdm poetry uv uvx",
        failed=(r"\S+: FAIL code \d", r"evaluation failed :\("),
    ),
    CheckTool(
        "nox",
        "nox",
        failed=(r"nox > (?:Session \S+ failed|\* \S+: failed|Sessions not found)",),
    ),
    CheckTool(
        "pre-commit", "pre-commit", error=(r"- hook id: .*\n- (?:exit code: [1-9]|files were)",)
    ),
)

LAUNCH_ERRORS = CheckTool(
    "shell",
    "",
    failed=(
        r"(?:\S*/)?python[\d.]*: (?:No module named|can't open file) ",
        r"(?:\S*/)?(?:ba)?sh: (?:(?:line )?\d+: )?\S+: (?:command )?not found",
        r"(?:\(eval\)|zsh):\d+: command not found: ",
    ),
)
"""The errors of a check that could not start."""

ALL_TOOLS = (*TEST_RUNNERS, *STATIC_CHECKERS, *TASK_RUNNERS, LAUNCH_ERRORS)
