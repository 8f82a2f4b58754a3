"""Checks for shell and Python code that is not in the command and therefore cannot be inspected."""

from collections.abc import Iterator

from mcp_shell.command.bash.stdin import get_stdin_source, has_stdin_source
from mcp_shell.command.bash.tree import Redirect
from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.refusal import Code, PolicyRefusal, format_argument, format_inline_code

_READ_ONLY_MODULES = (
    "json.tool",
    "ast",
    "dis",
    "tokenize",
    "platform",
    "sysconfig",
    "site",
    "base64",
)


def check_opaque_script(invocation: Invocation, *, runs_scripts: bool) -> Iterator[PolicyRefusal]:
    """Yield a refusal if `invocation` would run shell or Python code that cannot be inspected.

    Commands piped into a shell are refused even if `runs_scripts` is True, because that is the
    idiom for batch edits.
    """
    is_python = invocation.family == "python"
    if not (is_python or invocation.family == "sh") or (
        runs_scripts and (is_python or invocation.program_file or _has_stdin_redirect(invocation))
    ):
        return
    if (
        is_python
        and (module := invocation.get_option_value("m"))
        and module.value not in _READ_ONLY_MODULES
    ):
        source, node = f"the module {format_argument(module)}", module.word
    elif invocation.program_file:
        source, node = (
            f"the file {format_argument(invocation.program_file)}",
            invocation.program_file.word,
        )
    elif invocation.reads_stdin and not invocation.text_args and _receives_stdin(invocation):
        source, node = "its standard input", invocation.argv0.word
    else:
        return
    message = (
        f"{format_inline_code(invocation.name)} would run {source}, which cannot be checked. Pass "
        "the code inline, with -c or in a here-document."
    )
    yield PolicyRefusal(Code.UNCHECKED_CODE, message, node)


def _has_stdin_redirect(invocation: Invocation) -> bool:
    return isinstance(get_stdin_source(invocation.node), Redirect)


def _receives_stdin(invocation: Invocation | None) -> bool:
    while invocation and not has_stdin_source(invocation.node):
        invocation = invocation.wrapper
    return invocation is not None
