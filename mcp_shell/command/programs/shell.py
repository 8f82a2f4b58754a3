"""Declarations of the bash builtins."""

from functools import partial

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramAlias,
    ProgramDeclarations,
    Trait as T,
)

_declare_builtin = partial(Program, in_order=True, abbreviates=False)
_SILENT_TRAITS = T.SILENT | T.PREFIXES_ERRORS
_PRINT_TRAITS = T.REPEATABLE | T.PREFIXES_ERRORS | T.PURE | T.IGNORES_STDIN

_BUILTIN_ONLY_NAMES = """. : alias bg bind break builtin caller cd command compgen complete
    continue declare dirs disown enable eval exec exit export fc fg getopts hash help history jobs
    let local logout mapfile popd pushd read readarray readonly return set shift shopt source times
    trap type typeset ulimit umask unalias unset wait"""
BUILTINS_ONLY = frozenset(_BUILTIN_ONLY_NAMES.split())
BUILTINS = BUILTINS_ONLY | {"[", "echo", "false", "kill", "printf", "pwd", "test", "time", "true"}
"""All builtins, including those that also exist as executables, which xargs and find can run."""

_DECLARE = _declare_builtin("a A f F g i I l n p r t u x", traits=T.PREFIXES_ERRORS)

PROGRAMS: ProgramDeclarations = {
    **dict.fromkeys(BUILTINS - {"time"}, Program()),  # An undeclared name counts as project code.
    "cd": _declare_builtin(
        "L P e @", OperandKind.PATHS, traits=_SILENT_TRAITS | T.REPEATABLE | T.PURE
    ),
    "pushd": _declare_builtin("n", OperandKind.PATHS),
    "pwd": _declare_builtin("L P", traits=T.PREFIXES_ERRORS),
    "printf": _declare_builtin(
        "v=",
        traits=_PRINT_TRAITS,
        nondeterminism=[NondeterminismRule(Source.CLOCK, pattern=r"%\(.*\)T")],
    ),
    "read": _declare_builtin(
        "a= d= e i= n= N= p= r s t= u=",
        traits=T.REPEATABLE | T.BENIGN_EXIT_STATUS | T.SILENT | T.READS_STDIN,
    ),
    "mapfile": _declare_builtin("d= n= O= s= t u= C= c=", traits=T.READS_STDIN),
    "declare": _DECLARE,
    "local": _DECLARE,
    "export": _declare_builtin("f n p", traits=_SILENT_TRAITS),
    "readonly": _declare_builtin("a A f p", traits=T.PREFIXES_ERRORS),
    "unset": _declare_builtin("f v n"),
    "set": _declare_builtin("a b e f h k m n p t u v x B C E H P T o=", traits=_SILENT_TRAITS),
    "shopt": _declare_builtin("p q s u o", traits=_SILENT_TRAITS),
    "type": _declare_builtin("a f p t P", traits=T.BENIGN_EXIT_STATUS),
    "hash": _declare_builtin("l r p= d t"),
    "trap": _declare_builtin("l p P", traits=T.PREFIXES_ERRORS),
    "eval": _declare_builtin(""),
    "source": _declare_builtin(""),
    "command": _declare_builtin(
        "p v V", OperandKind.COMMAND, traits=T.REPEATABLE, benign_exit_options="v V"
    ),
    "builtin": _declare_builtin("", OperandKind.COMMAND),
    "exec": _declare_builtin("c l a=", OperandKind.COMMAND),
    "echo": Program(traits=_PRINT_TRAITS),
    "test": Program(
        traits=T.REPEATABLE | T.BENIGN_EXIT_STATUS | T.SILENT | T.TESTS_EXISTENCE | T.IGNORES_STDIN,
        nondeterminism=[NondeterminismRule(Source.FILE_TIMES, pattern=r"^-(nt|ot|N)$")],
    ),
    "true": Program(traits=_PRINT_TRAITS | T.SILENT),
    "false": Program(traits=T.PURE),
    ":": Program(traits=T.SILENT | T.IGNORES_STDIN),
    "exit": Program(traits=T.SILENT),
    "getopts": Program(traits=T.BENIGN_EXIT_STATUS),
    "let": Program(traits=T.BENIGN_EXIT_STATUS),
    "times": Program(nondeterminism=[NondeterminismRule(Source.CLOCK)]),
    **dict.fromkeys(("break", "continue"), Program(traits=T.REPEATABLE)),
    "[": ProgramAlias("test"),
    ".": ProgramAlias("source"),
    "typeset": ProgramAlias("declare"),
    "readarray": ProgramAlias("mapfile"),
}
