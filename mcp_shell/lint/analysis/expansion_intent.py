"""Analysis of whether text that the shell expands was meant literally for the program."""

import re

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.shell import contains_text

SED_LAST_LINE_COMMANDS = ("$p", "$d", "$q", "$s", "$a", "$i")


def has_variable(invocation: Invocation, name: str, code: str) -> bool:
    """Return True if `$name` is defined in the awk or jq program `code`."""
    if invocation.family == "awk":
        args = (*invocation.get_option_values("assign"), *invocation.operands)
        is_predefined = name in ("NF", "NR") or any(
            arg.prefix.startswith(f"{name}=") for arg in args
        )
        return is_predefined or bool(re.search(rf"(?<![$\w]){name}(?: *=| +in\b)", code))
    is_predefined = name == "ENV" or any(
        option.value and option.value.value == name for option in invocation.options
    )
    return is_predefined or bool(re.search(rf"\bas +[^|]*\${name}\b|def [^:]*\${name}", code))


def check_files_for_text(
    context: LintContext, invocation: Invocation, text: str
) -> list[bool | None]:
    """Return, for each of the first three files of `invocation`, whether it contains `text`."""
    paths = filter(
        None,
        (context.command.resolve_path(invocation, file.value) for file in invocation.files[:3]),
    )
    return [context.run_probe(contains_text, path, text) for path in paths]
