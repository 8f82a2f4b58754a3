import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import ParameterExpansion
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.client_shell import is_zsh
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_MODIFIER_IN_NAME = re.compile(r"(:[fgw]*[acehlqrstuAPQ])[\w-][\w./-]*")
"""A modifier that is the start of a longer name. `$file:h` and `$file:h/x` are deliberate."""


@rule(
    invalid_examples=[
        "ref=HEAD; git show $ref:conf/app.ini 2>/dev/null | wc -l",
        'for ref in HEAD HEAD~1; do git show "$ref:logs/app.log" | grep -c ERROR; done',
    ],
    valid_examples=[
        "ref=HEAD; git show ${ref}:conf/app.ini",
        "ref=HEAD; git show $ref:main.py",
        "file=src/app.py; echo $file:t $file:h/util.py",
    ],
    client_shell="zsh",
    priority=78,
    supersedes=HIDDEN_FAILURE_RULES,
)
def zsh_colon_modifier(context: LintContext) -> Iterator[Violation]:
    """zsh reads the letter after `$name:` as a modifier, which corrupts `$ref:path`.

    `:t` takes the base name, `:l` converts to lowercase and `:s` substitutes, even inside double
    quotes. So `$ref:tests/a.py` becomes `HEADests/a.py`. `${ref}:tests/a.py` is safe.
    """
    source = context.command.source
    matches = [
        (use, match)
        for use in (
            context.command.script.find_nodes(ParameterExpansion) if is_zsh(context) else ()
        )
        if "{" not in use.text and (match := _MODIFIER_IN_NAME.match(source, use.end))
    ]
    if matches:
        use, match = matches[0]
        yield Violation(
            use,
            f"zsh read {match[1]} in {format_short_excerpt(use.text + match[0])} as a modifier of "
            f"{use.text}, so the command received other text.",
            context.apply_edits(*((use.span, f"${{{use.name}}}") for use, _ in matches)),
        )
