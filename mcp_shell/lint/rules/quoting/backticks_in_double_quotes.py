import shlex
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Literal, SimpleCommand, Substitution, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import UNKNOWN_GRAMMAR
from mcp_shell.command.programs.catalog import get_program
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import globs
from mcp_shell.lint.analysis.expansion_intent import check_files_for_text
from mcp_shell.lint.analysis.messages import format_short_excerpt, get_unquoted_text
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_VALUE_PRINTING_PROGRAMS = frozenset(
    {"date", "pwd", "whoami", "hostname", "uname", "id", "nproc", "basename", "dirname", "wc"}
    | {"cat", "head", "tail", "echo", "expr", "which", "realpath", "readlink"}
)


@rule(
    invalid_examples=[
        'grep -c "`pwd`" README.md',
        'rg -F "Check `pwd` first" .',
        'sed -n "/`ls`/p" README.md',
        'echo "Run `ls` to see them"',
    ],
    valid_examples=[
        "grep -c '`pwd`' README.md",
        r'grep -c "\`pwd\`" README.md',
        'grep -c "`head -n 1 data/a.txt`" data/fruit.txt',
        'echo "`wc -l < main.py` lines"',
    ],
    priority=79,
    supersedes=["substitution-hides-failure"],
    remedy="Use single quotes, or escape each backtick.",
)
def backticks_in_double_quotes(context: LintContext) -> Iterator[Violation]:
    """Backticks in double quotes run as a command.

    In text copied from Markdown or a docstring, the part between the backticks is replaced with
    that command's output. If command substitution is intended, `$(...)` makes that explicit.
    """
    for substitution in context.command.script.find_nodes(Substitution):
        word = substitution.parent
        if substitution.opener != "`" or not substitution.quoted or not isinstance(word, Word):
            continue
        invocation = globs.find_receiving_invocation(context, word)
        if invocation and (level := _get_level(context, invocation, word, substitution)):
            yield Violation(
                substitution,
                f"in double quotes, {format_short_excerpt(substitution.text)} runs as a command, "
                f"and {invocation.name} receives its output instead of that text.",
                _build_fix(context, word),
                level,
            )


def _get_level(
    context: LintContext, invocation: Invocation, word: Word, substitution: Substitution
) -> Level | None:
    commands = substitution.find_nodes(SimpleCommand)
    name = (commands[0].name if commands else None) or ""
    is_program = (
        name in _VALUE_PRINTING_PROGRAMS or get_program(name).grammar is not UNKNOWN_GRAMMAR
    )
    has_no_arguments = len(commands) == 1 and len(commands[0].words) == 1
    is_pattern = any(arg.word is word for arg in globs.get_pattern_arguments(invocation))
    if not is_pattern or invocation.runs_shell_code:
        in_prose = invocation.family in ("echo", "printf") or invocation.subcommand == "commit"
        if not in_prose or (is_program and not has_no_arguments):
            return None
        return Level.NOTE if is_program or not has_no_arguments else Level.WARNING
    occurs_in_files = check_files_for_text(context, invocation, substitution.text)
    if not is_program or any(occurs_in_files):
        return Level.WARNING
    has_match = invocation.family in ("grep", "rg") and context.get_status(invocation) == 0
    if has_match or invocation.family == "find":
        return None
    in_prose = len(word.parts) > 1
    if has_no_arguments:
        return Level.NOTE if False in occurs_in_files and not in_prose else Level.WARNING
    return Level.NOTE if in_prose and name not in _VALUE_PRINTING_PROGRAMS else None


def _build_fix(context: LintContext, word: Word) -> str | None:
    if not all(isinstance(part, Literal) or part.text[0] == "`" for part in word.parts):
        return None
    return context.replace_node(word, shlex.quote(get_unquoted_text(word)))
