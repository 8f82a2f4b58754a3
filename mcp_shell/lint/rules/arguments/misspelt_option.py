from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import PRIMARIES
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_substring
from mcp_shell.lint.analysis.errors import get_error_lines
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.similar_paths import find_closest_name
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "grep --line-numbers def src/app.py",
        "sort --revers-e data/a.txt",
        "rg --ignorecase todo src",
        "find src --name '*.py'",
        "git log --one-line",
    ],
    valid_examples=[
        "grep --line-number def src/app.py",
        "grep --line-num FATAL main.py",
        "ls --zebra",
    ],
    priority=70,
)
def misspelt_option(context: LintContext) -> Iterator[Violation]:
    """A long option is unknown, but the program has one with a similar name.

    The rule reports it only if the program itself rejected the option.
    """
    for invocation in context.command.get_invocations():
        unknown_options = invocation.unknown_options
        if invocation.family == "git" and not unknown_options:  # git's grammar accepts any option.
            unknown_options = [
                o for o in invocation.options if o.flag not in invocation.grammar.specs
            ]
        for option in unknown_options if context.get_status(invocation) != 0 else ():
            option_text = option.flag
            similar_option = _find_similar_option(invocation, option_text)
            if (
                similar_option
                and similar_option != option_text
                and _is_rejected(context, invocation, option_text)
            ):
                yield Violation(
                    get_location_node(invocation, option.arg),
                    f"{invocation.name} has no option {format_excerpt(option_text, 60)}, but it "
                    f"has {similar_option}.",
                    build_fixed_command(
                        context, replace_substring(option.arg.word, option_text, similar_option)
                    ),
                )


def _find_similar_option(invocation: Invocation, option_text: str) -> str | None:
    if invocation.find_command:
        names = [name.lstrip("-") for name in PRIMARIES]
        similar_option = (
            find_closest_name(option_text.lstrip("-"), names) if len(option_text) > 3 else None
        )
        return similar_option and f"-{similar_option}"
    names = [name[2:] for name in invocation.grammar.specs if name.startswith("--")]
    if not option_text.startswith("--"):
        return None
    # The option may be abbreviated, as in jq's --raw.
    completions = [n for n in names if n.startswith(f"{option_text[2:]}-")]
    similar_option = find_closest_name(option_text[2:], names) or next(iter(completions), None)
    return similar_option and f"--{similar_option}"


def _is_rejected(context: LintContext, invocation: Invocation, option_text: str) -> bool:
    """Return True if the error output of `invocation` mentions `option_text`.

    A newer version of the program may support options that the bundled grammar lacks.
    """
    return any(option_text.lstrip("-") in line for line in get_error_lines(context, invocation))
