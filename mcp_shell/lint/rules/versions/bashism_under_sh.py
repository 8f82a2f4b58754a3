import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.command.bash import tree
from mcp_shell.command.expansion import get_inner_script
from mcp_shell.command.invocation import Invocation, collect_invocations
from mcp_shell.command.programs.implementations import Flavor
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.flavors import detect_flavor
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.shell import is_sh_bash
from mcp_shell.lint.rule import Violation, rule

_BASH_ONLY_BUILTINS = (
    "source",
    "declare",
    "typeset",
    "let",
    "shopt",
    "mapfile",
    "readarray",
    "pushd",
)
_BASH_ONLY_VARIABLES = ("RANDOM", "SECONDS", "PIPESTATUS", "BASH_REMATCH", "UID", "EUID", "OSTYPE")
_BASH_ONLY_OPTIONS = {"echo": ("e", "E"), "read": ("a", "d", "n", "N", "s", "t"), "printf": ("v",)}

# busybox sh supports the other bashisms: `[[`, `source`, `${a/b/c}`, `<(...)`, `echo -e` and
# pipefail.
_UNSUPPORTED_IN_ASH_PATTERN = (
    r"=\(|\[[@*\d]\]\}|\{\w+(?:[,^]|\.\.)|<<<|\|&|PIPESTATUS|BASH_"
    r"|^(?:\(\(|for |declare|typeset|shopt|mapfile|readarray|pushd|printf|read -a)"
)


@rule(
    invalid_examples=[
        "sh -c 'echo {1..3}'",
        "sh -c '[[ -f main.py ]] && echo yes || echo no'",
        r"""sh -c 'echo -e "a\tb"'""",
        "find src -name '*.js' -exec sh -c 'echo \"${1/.js/.ts}\"' _ {} ';'",
    ],
    valid_examples=[
        "bash -c 'echo {1..3}'",
        "sh -c 'seq 1 3'",
        "sh -c '[ -f main.py ] && echo \"${0##*/}\"'",
    ],
    priority=71,
    supersedes=["undefined-variable", "pipe-hides-failure", "fallback-hides-error"],
    remedy="Run the script with bash.",
)
def bashism_under_sh(context: LintContext) -> Iterator[Violation]:
    """The script of `sh -c` uses a bash-only feature.

    On Debian and Ubuntu, sh is dash: it prints `{1..3}` literally, treats `[[` as a missing
    program, and prints the `-e` of echo. If sh is bash, the rule reports nothing; if it is busybox,
    the rule reports only the features that busybox lacks.
    """
    for invocation in context.command.static_invocations:
        if invocation.name not in ("sh", "dash") or not (script := get_inner_script(invocation)):
            continue
        bashisms = list(islice(_iter_bashisms(script), 50))
        if bashisms and detect_flavor(context, invocation) is Flavor.BUSYBOX:
            bashisms = [
                bashism for bashism in bashisms if re.search(_UNSUPPORTED_IN_ASH_PATTERN, bashism)
            ]
        if not bashisms:
            continue
        is_bash = context.run_probe(is_sh_bash) if invocation.name == "sh" else False
        if not is_bash and context.command.may_have_run(invocation.node):
            word = invocation.argv0.word
            message_prefix = "where sh is dash" if is_bash is None else "this sh is not bash, so"
            yield from Violation(
                word or invocation.node,
                f"{message_prefix} {format_short_excerpt(bashisms[0])} does not behave as it does "
                "in bash.",
                context.replace_node(word, "bash") if word else None,
                Level.NOTE if is_bash is None else None,
            ).expand_to_symptoms([script])


def _iter_bashisms(script: tree.Script) -> Iterator[str]:
    for node_type in (tree.Conditional, tree.ArithmeticCommand):
        yield from (node.text for node in script.find_nodes(node_type))
    for word in script.find_nodes(tree.Word):
        has_ansi_c_quoting = any(
            isinstance(part, tree.Literal) and part.quote == "$'" for part in word.parts
        )
        if word.has_braces or has_ansi_c_quoting:
            yield word.text
    for parameter in script.find_nodes(tree.ParameterExpansion):
        has_bash_operator = parameter.operator == ":" or parameter.operator.startswith(
            ("/", "^", ",", "@")
        )
        if (
            has_bash_operator
            or parameter.subscript
            or parameter.prefix == "!"
            or parameter.name in _BASH_ONLY_VARIABLES
        ):
            yield parameter.text
    yield from (a.text for a in script.find_nodes(tree.Assignment) if a.appends or a.value is None)
    yield from (
        r.text for r in script.find_nodes(tree.Redirect) if r.operator in ("<<<", "&>", "&>>")
    )
    yield from (s.text for s in script.find_nodes(tree.Substitution) if s.opener in ("<(", ">("))
    yield from (
        a.text
        for a in script.find_nodes(tree.ArithmeticExpansion)
        if re.search(r"\*\*|\+\+", a.text)
    )
    yield from ("for ((...))" for loop in script.find_nodes(tree.For) if loop.header)
    yield from (
        "`function`" for f in script.find_nodes(tree.Function) if f.text.startswith("function")
    )
    yield from ("|&" for pipeline in script.find_nodes(tree.Pipeline) if "|&" in pipeline.operators)
    top_level_invocations = (
        invocation for invocation in collect_invocations(script) if invocation.wrapper is None
    )
    yield from (
        invocation.node.text for invocation in top_level_invocations if _is_bash_only(invocation)
    )


def _is_bash_only(invocation: Invocation) -> bool:
    values = [arg.value for arg in invocation.args]
    return (
        invocation.name in _BASH_ONLY_BUILTINS
        or invocation.has_option(*_BASH_ONLY_OPTIONS.get(invocation.family, ()))
        or (invocation.family == "test" and "==" in values)
        or (invocation.family == "set" and "pipefail" in values)
    )
