"""The `set` and `shopt` options and the traps that are in effect at a node of a script."""

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import Node
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.context import LintContext

_SHORT_FLAGS = {"errexit": "e", "nounset": "u", "noglob": "f", "errtrace": "E", "allexport": "a"}


def is_option_enabled(context: LintContext, option: str, node: Node) -> bool:
    """Return True if `option` is enabled at `node`.

    `option` is a long name of `set` or `shopt`, such as errexit, pipefail or globstar.
    """
    for invocation in reversed(context.command.static_invocations):
        is_in_effect = invocation.family in ("set", "shopt") and _is_in_effect(invocation, node)
        if is_in_effect and (is_enabled := _parse_option_state(invocation, option)) is not None:
            return is_enabled
    if context.command.launcher is None or context.outer is None:
        return False
    if context.command.launcher.family == "sh":
        return bool(_parse_option_state(context.command.launcher, option))
    return is_option_enabled(context.outer, option, context.command.launcher.node)


def find_trap(context: LintContext, event: str, node: Node) -> Invocation | None:
    """Return the `trap` that handles `event` (ERR or EXIT) at `node`, or None if there is none."""
    names = (event, "0") if event == "EXIT" else (event,)
    for invocation in reversed(context.command.static_invocations):
        if invocation.family == "trap" and _is_in_effect(invocation, node):
            events = [(operand.value or "").upper() for operand in invocation.operands]
            if any(name in events for name in names):
                return invocation if invocation.text_args else None
    return None


def _is_in_effect(invocation: Invocation, node: Node) -> bool:
    return scopes.may_run_before(invocation.node, node) and scopes.is_effect_visible(
        invocation.node, node
    )


def _parse_option_state(invocation: Invocation, option: str) -> bool | None:
    """Return whether `invocation` enables or disables `option`, or None if it does neither."""
    if invocation.family == "shopt":
        names_option = any(operand.value == option for operand in invocation.operands)
        return (
            invocation.has_option("s") if names_option and invocation.has_option("s", "u") else None
        )
    is_enabled, prefix = None, ""
    for arg in invocation.args:
        text = arg.value or ""
        if text == "--":
            break
        if text.startswith(("-", "+")) and not text.startswith("--"):
            prefix = text[0]
            if _SHORT_FLAGS.get(option, " ") in text:
                is_enabled = prefix == "-"
        elif text == option:
            is_enabled = prefix == "-"
    return is_enabled
