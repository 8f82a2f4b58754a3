"""Side-effect analysis: which commands are safe to rerun, and which may change probed files."""

import posixpath
from collections.abc import Iterator

from mcp_shell.command.bash.tree import For, Node, Redirect, Script, While
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages import awk
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.command.program import Trait
from mcp_shell.command.programs.shell import BUILTINS
from mcp_shell.lint.context import LintContext, cache_per_context

_SYSTEM_DIRECTORIES = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_FIND_WRITE_ACTIONS = ("delete", "fprint", "fprint0", "fprintf", "fls")
_NON_FILE_TARGETS = ("/dev/null", "/dev/stdout", "/dev/stderr", "1", "2", "-")


def is_read_only(invocation: Invocation) -> bool:
    """Return True if `invocation` has no side effects.

    The program's trait is not sufficient: a script may have the same name, and `sed` can write.
    """
    if not (invocation.is_repeatable or _is_safe_query(invocation)) or invocation.outputs:
        return False
    if posixpath.dirname(invocation.argv0.value or "") not in _SYSTEM_DIRECTORIES:
        return False
    if invocation.family not in ("sed", "awk"):
        write_options = ("output", "pre", *(_FIND_WRITE_ACTIONS if invocation.find_command else ()))
        return not invocation.has_option(*write_options)
    if invocation.program_file or invocation.has_option("file", "exec", "include", "load"):
        return False
    text = "\n".join(arg.format_with_placeholder("1") for arg in invocation.text_args)
    return not (
        _has_sed_side_effects(text) if invocation.family == "sed" else _has_awk_side_effects(text)
    )


def _is_safe_query(invocation: Invocation) -> bool:
    """Return True if `invocation` is sqlite3, in the modes that disable every kind of write."""
    return invocation.family == "sqlite3" and all(map(invocation.has_option, ("readonly", "safe")))


def get_write_redirects(script: Script) -> list[Redirect]:
    """Return the redirects in `script` that create or modify a file."""
    return [
        redirect
        for redirect in script.find_nodes(Redirect)
        if ">" in redirect.operator
        and not (redirect.target and redirect.target.value in _NON_FILE_TARGETS)
    ]


def may_write_before(context: LintContext, node: Node) -> bool:
    """Return True if the call may create a missing file before `node` runs."""
    return any(
        other.start < node.start or _is_in_loop(node) for other in _find_writers(context, node)
    )


def may_write_after(context: LintContext, node: Node) -> bool:
    """Return True if the call may modify files between `node` and its end."""
    return any(other.end > node.end or _is_in_loop(node) for other in _find_writers(context, node))


def _find_writers(context: LintContext, node: Node) -> Iterator[Node]:
    yield from (other for other in _list_writers(context) if not node.contains_node(other))
    outer, launcher = context.outer, context.command.launcher
    if outer and launcher and any(_find_writers(outer, launcher.node)):
        yield context.command.script


@cache_per_context
def _list_writers(context: LintContext) -> list[Node]:
    programs = (
        invocation.node
        for invocation in context.command.static_invocations
        if Trait.MAKES_FILES in invocation.traits or not is_side_effect_free(invocation)
    )
    return [*get_write_redirects(context.command.script), *programs]


def is_side_effect_free(invocation: Invocation) -> bool:
    """Return True if `invocation` cannot modify files.

    This includes builtins such as `set`, and a shell whose commands are all side-effect free.
    """
    is_builtin = invocation.name in BUILTINS and invocation.family not in ("source", "eval")
    inner_script = invocation.inner_script
    return (
        is_builtin
        or is_read_only(invocation)
        or (
            inner_script is not None
            and not get_write_redirects(inner_script)
            and all(map(is_side_effect_free, invocation.inner_invocations))
        )
    )


def _is_in_loop(node: Node) -> bool:
    return any(isinstance(ancestor, For | While) for ancestor in node.iter_ancestors())


def _has_sed_side_effects(text: str) -> bool:
    commands = parse_sed(text).commands if not set("wWe").isdisjoint(text) else ()
    return any(command.name in "wWe" or set(command.flags) & set("we") for command in commands)


def _has_awk_side_effects(text: str) -> bool:
    print_depth = None
    for token in awk.tokenize_awk(text):
        if token.text in ("system", "|", "|&", ">>"):
            return True
        if token.text == ">" and token.paren_depth == print_depth:
            return True
        if token.text in ("print", "printf"):
            print_depth = token.paren_depth
        elif token.text in (";", "}", "\n"):
            print_depth = None
    return False
