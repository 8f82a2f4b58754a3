"""Analysis of whether a variable or a positional parameter is set where it is used."""

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import (
    Assignment,
    Conditional,
    Function,
    Node,
    ParameterExpansion,
    SimpleCommand,
    Word,
)
from mcp_shell.command.expansion import is_constant_word, is_single_argument
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.context import LintContext

_SET_BY_BASH = """_ BASH BASHOPTS BASHPID COLUMNS COPROC DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID
    FUNCNAME GROUPS HISTCMD HOSTNAME HOSTTYPE IFS LINENO LINES MACHTYPE MAPFILE OLDPWD OPTARG OPTERR
    OPTIND OSTYPE PATH PIPESTATUS PPID PS4 PWD RANDOM REPLY SECONDS SHELL SHELLOPTS SHLVL SRANDOM
    TERM UID"""
_COMMON_VARIABLES = """HOME USER USERNAME LOGNAME LANG LANGUAGE TZ TMPDIR TMP TEMP EDITOR VISUAL
    PAGER DISPLAY
    MAIL CI PS1 PS2 HISTFILE HISTSIZE VIRTUAL_ENV CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS GOROOT
    GOBIN GOOS GOARCH GOFLAGS GOCACHE GOMODCACHE GOPROXY KUBECONFIG TMUX STY COLORTERM APPDATA
    LOCALAPPDATA USERPROFILE HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy"""
_COMMON_PREFIXES = """LC_ XDG_ SSH_ GIT_ GITHUB_ RUNNER_ CI_ PYTHON PIP_ UV_ CONDA_ PYENV_ NODE_
    NPM_
    NVM_ CARGO_ RUST JAVA_ AWS_ DOCKER_ LD_ DYLD_ HOMEBREW_ TERM_ ZSH_ SUDO_ CLAUDE CODEX_
    DJANGO_"""


def is_from_environment(context: LintContext, name: str) -> bool:
    if name in _SET_BY_BASH.split() or name.startswith("BASH_"):
        return True
    return (
        is_presumed_set(name)
        if context.command.environment is None
        else name in context.command.environment
    )


def is_presumed_set(name: str) -> bool:
    """Return True if `name` is assumed to be set when the environment is unknown."""
    return is_common_variable(name) or (
        name.endswith(("PATH", "_HOME")) and name not in ("FILEPATH", "FILE_PATH")
    )


def is_common_variable(name: str) -> bool:
    return name in _COMMON_VARIABLES.split() or name.startswith(tuple(_COMMON_PREFIXES.split()))


def is_unset(context: LintContext, name: str, node: Node) -> bool:
    """Return True if nothing can have assigned the variable `name` before `node` runs."""
    if name.isdigit():
        return _lacks_argument(context, int(name), node)
    if not name.isidentifier():
        return False
    definitions = context.command.variables.get_definitions(name)
    if any(definition.may_run_before(node) for definition in definitions) and not _is_out_of_scope(
        context, name, node
    ):
        return False
    is_set_externally = is_from_environment(context, name) or _may_be_set_indirectly(
        context, name, node
    )
    return not (is_set_externally or _is_inherited(context, name))


def handles_unset_variable(context: LintContext, parameter: ParameterExpansion) -> bool:
    """Return True if `parameter` has a default, or is tested for emptiness anywhere."""
    if parameter.operator.endswith(("-", "+", "=", "?")) or parameter.prefix == "!":
        return True
    assignment = parameter.find_ancestor(Assignment)
    if assignment and assignment.name == parameter.name:  # `list="$list item"` may start out unset.
        return True
    return any(
        other.name == parameter.name
        and (other.operator.endswith(("+", "?")) or _is_tested_for_emptiness(other))
        for other in context.command.script.find_nodes(ParameterExpansion)
    ) or any(
        f"-v {parameter.name} " in test.text
        for test in context.command.script.find_nodes(Conditional)
    )


def _is_out_of_scope(context: LintContext, name: str, node: Node) -> bool:
    """Return True if `name` is only local to functions, or was unset before `node`."""
    definitions = context.command.variables.get_definitions(name)
    if node.find_ancestor(Function):
        return False
    functions = {entry.node.find_ancestor(Function) for entry in definitions}
    local_commands = (
        entry.node for entry in context.command.static_invocations if entry.family == "local"
    )
    declaring_functions = {
        command.find_ancestor(Function)
        for command in local_commands
        if any(command.contains_node(definition.node) for definition in definitions)
    }
    return functions <= declaring_functions or any(
        definitions[-1].node.end <= unset.start < node.start
        and unset.parent is context.command.script
        for unset in context.command.variables.unset_commands.get(name, ())
    )


def _is_tested_for_emptiness(parameter: ParameterExpansion) -> bool:
    word = parameter.parent
    test = word and word.parent
    if not (isinstance(word, Word) and isinstance(test, SimpleCommand | Conditional)):
        return False
    values = [other.value for other in test.words]
    if isinstance(test, SimpleCommand):
        if test.name not in ("[", "test"):
            return False
        values = values[1:-1] if test.name == "[" else values[1:]
    return len(values) == 1 or any(value in ("-z", "-n", "") for value in values)


def _lacks_argument(context: LintContext, number: int, node: Node) -> bool:
    if number == 0 or any(
        invocation.family == "set" and invocation.operands
        for invocation in context.command.static_invocations
    ):
        return False
    if function := node.find_ancestor(Function):
        # Without `set -u`, a function's argument may be optional.
        return shell_options.is_option_enabled(context, "nounset", node) and _is_never_passed(
            function, number, node
        )
    if context.command.launcher is None or context.outer is None:
        return True
    if context.command.launcher.family != "sh":
        return _lacks_argument(context.outer, number, context.command.launcher.node)
    arguments, command = context.command.launcher.operands[1:], context.command.launcher.node
    is_count_known = all(arg.word and is_single_argument(arg.word, command) for arg in arguments)
    is_batched = command.words[-1].value == "+"
    return (
        context.command.launcher.has_option("c")
        and len(arguments) <= number
        and is_count_known
        and not is_batched
    )


def _is_never_passed(function: Function, number: int, node: Node) -> bool:
    calls = scopes.find_callers(function)
    if not calls or scopes.is_conditionally_executed(node) or "$#" in function.text:
        return False
    return all(
        len(call.words) <= number and all(map(is_constant_word, call.words)) for call in calls
    )


def _may_be_set_indirectly(context: LintContext, name: str, node: Node) -> bool:
    """Return True if a sourced file, `eval` or `name=value function` may set `name`."""
    if any(
        invocation.family in ("source", "eval") for invocation in context.command.static_invocations
    ):
        return True
    names = (
        assignment.name
        for command in context.command.script.find_nodes(SimpleCommand)
        for assignment in command.assignments
    )
    return node.find_ancestor(Function) is not None and name in names


def _is_inherited(context: LintContext, name: str) -> bool:
    outer, launcher = context.outer, context.command.launcher
    if outer is None or launcher is None:
        return False
    if launcher.family != "sh":
        return bool(outer.command.variables.get_definitions(name)) or _is_inherited(outer, name)
    command = launcher.node
    return (
        any(assignment.name == name for assignment in command.assignments)
        or any(word.text.startswith(f"{name}=") for word in command.words)
        or outer.command.variables.is_exported(name)
        or shell_options.is_option_enabled(outer, "allexport", command)
        or any(invocation.family == "source" for invocation in outer.command.static_invocations)
        or _is_inherited(outer, name)
    )


def find_variable_uses(context: LintContext, node: Node) -> list[Node]:
    """Return the later uses of the variable to which `node` is assigned."""
    assignment = node.find_ancestor(Assignment)
    uses = context.command.variables.find_uses(assignment.name) if assignment else []
    return [use for use in uses if use.start >= node.end]


def get_assigned_word(context: LintContext, name: str, node: Node) -> Word | None:
    """Return the unexpanded word last assigned to `name` before `node`, or None."""
    latest = context.command.variables.find_latest_definition(name, node)
    return latest.node.value if latest and isinstance(latest.node, Assignment) else None
