import posixpath
import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.side_effects import is_side_effect_free
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.build_outputs import find_stale_executable
from mcp_shell.lint.probes.javascript_outputs import find_stale_javascript
from mcp_shell.lint.rule import Violation, rule

_SCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")
_DEPENDENCY_DIRECTORY = re.compile(r"node_modules/|venv/")


@rule(
    invalid_examples=["node dist/rate.js", "node --test"],
    valid_examples=["node src/web.js", "cat dist/rate.js"],
    files={
        "tsconfig.json": '{"compilerOptions": {"rootDir": "src", "outDir": "dist"}}',
        "src/rate.ts": "export const rate = 7\n",
        "dist/rate.js": "exports.rate = 5\n",
        "rate.test.js": "require('node:test')('rate', () => require('./dist/rate'))\n",
    },
    setup="touch -t 202401010000 dist/rate.js",
    level=Level.NOTE,
    priority=70,
)
def stale_build(context: LintContext) -> Iterator[Violation]:
    """A binary or a `dist` directory is older than a source that it is built from.

    The run then says nothing about the current code. The sources of a binary come from its `.d`
    file or its symbols, and those of JavaScript from `tsconfig.json`, or else `src`. A checkout
    changes file times too, so in a repository the source must have uncommitted changes, or a commit
    after the build.
    """
    if not context.result:
        return
    programs = [
        item
        for item in context.command.get_invocations()
        if not (is_side_effect_free(item) or item.family in ("mkdir", "mktemp"))
    ]
    # Only the first command is checked: it may be a build, whose writes the sandbox discarded.
    for program in (item for item in programs if item.node is programs[0].node):
        if step := _find_stale_step(context, program):
            source, output = map(format_quoted, step)
            message = f"{source} changed after {output} was built, so this ran the old code."
            yield Violation(program.node, f"{message} Rebuild first.")


def _find_stale_step(context: LintContext, program: Invocation) -> Sequence[str] | None:
    directory, path = context.command.get_directory(program), program.argv0.value or ""
    if directory is None:
        return None
    operands = [arg.value or "" for arg in program.operands]
    runs_test_script = program.family in ("npm", "pnpm", "yarn") and "test" in operands[:2]
    if program.program_file and program.family == "node":
        entries = [program.program_file.value or ""]
    elif runs_test_script or program.family in ("node", "jest", "vitest", "mocha", "tsx"):
        entries = [name for name in operands if _SCRIPT_FILE.search(name) and "*" not in name]
        if not entries and program.family == "node" and not program.has_option("test"):
            return None
    elif _SCRIPT_FILE.search(path):
        entries = [path]
    elif "/" in path and not _DEPENDENCY_DIRECTORY.search(path):
        return context.run_probe(find_stale_executable, posixpath.join(directory, path))
    else:
        return None
    paths = [posixpath.join(directory, entry) for entry in entries]
    return context.run_probe(find_stale_javascript, directory, paths, runs_test_script)
