"""Distinguishes calls to shell functions that a command defines from calls to programs."""

from mcp_shell.command.bash.tree import Function, Script, SimpleCommand
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.shell import BUILTINS
from mcp_shell.workspace.programs import find_program


class FunctionScope:
    """The shell functions that a command defines.

    A function's body is checked at its definition, so calls to it need no check.
    """

    def __init__(self) -> None:
        self._functions_by_script: dict[Script, dict[str, Function]] = {}
        self._unset_names: set[str | None] = set()

    def is_function_call(self, invocation: Invocation) -> bool:
        """Return True if `invocation` calls a shell function that the command defines."""
        wrapper = invocation.wrapper
        if wrapper and wrapper.node is invocation.node and wrapper.argv0.value != "time":
            return False  # xargs, env and `command` do not resolve shell functions.
        name = invocation.argv0.value or ""
        caller: Invocation | None = invocation
        while caller:
            if function := self._get_functions(caller.node.script).get(name):
                if name not in self._unset_names and _is_in_scope(function, caller.node):
                    return (
                        caller is invocation or caller.family != "sh" or _is_unambiguous_name(name)
                    )
                return _is_unambiguous_name(name)
            caller = caller.wrapper
        return False

    def _get_functions(self, script: Script) -> dict[str, Function]:
        if script not in self._functions_by_script:
            functions = script.find_nodes(Function)
            self._functions_by_script[script] = {
                function.name: function for function in reversed(functions)
            }
            for command in script.find_nodes(SimpleCommand) if functions else ():
                if command.name == "unset":
                    self._unset_names.update(word.value for word in command.words)
        return self._functions_by_script[script]


def _is_in_scope(function: Function, command: SimpleCommand) -> bool:
    is_defined_before_call = (
        function.start < command.start or command.find_ancestor(Function) is not None
    )
    return is_defined_before_call and (function.parent or function).contains_node(command)


def _is_unambiguous_name(name: str) -> bool:
    """Return True if `name` is neither a builtin nor a program.

    Nothing then runs under that name if the function definition was not reached.
    """
    return name not in BUILTINS and "/" not in name and find_program(name) is None
