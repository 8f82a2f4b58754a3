"""A parser for find's arguments: the start points, and the expression as a list and a tree."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from mcp_shell.command.arguments import Arg

EXEC_PRIMARIES = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
ACTIONS = EXEC_PRIMARIES | {
    *("-print", "-print0", "-printf", "-ls", "-delete"),
    *("-fprint", "-fprint0", "-fprintf", "-fls"),
}
"""The primaries that disable the implicit `-print`. `-prune` and `-quit` do not."""

_OPERATORS = {"-a": "-a", "-and": "-a", "-o": "-o", "-or": "-o", "-not": "!"} | {
    o: o for o in "()!,"
}
_NULLARY_PRIMARIES = """-daystart -follow -nowarn -warn -depth -d -mount -xdev -noleaf
    -ignore_readdir_race
    -noignore_readdir_race -empty -false -true -nouser -nogroup -readable -writable -executable
    -delete -print -print0 -ls -prune -quit -help --help -version --version"""
_UNARY_PRIMARIES = """-regextype -files0-from -maxdepth -mindepth -amin -anewer -atime -cmin -cnewer
    -context -ctime -fstype -gid -group -ilname -iname -inum -ipath -iwholename -iregex -links
    -lname -mmin -mtime -name -newer -path -perm -regex -samefile -wholename -size -type -uid -used
    -user -xtype -printf -fprint -fprint0 -fls"""
_ARITY = dict.fromkeys(_NULLARY_PRIMARIES.split(), 0) | dict.fromkeys(_UNARY_PRIMARIES.split(), 1)
_ARITY["-fprintf"] = 2
PRIMARIES = (*_ARITY, *sorted(EXEC_PRIMARIES))
_NEWER = re.compile(r"-newer[aBcm][aBcmt]")
_MAX_DEPTH = 50


class Primary(NamedTuple):
    """A test, action or option, such as `-name '*.py'`.

    The `args` of `-exec` exclude the terminating `;` or `+`.
    """

    name: str
    args: Sequence[Arg]
    arg: Arg
    is_known: bool = True
    terminator: Arg | None = None

    @property
    def value(self) -> str | None:
        return self.args[0].value if self.args else None


class Operation(NamedTuple):
    """An operator node: `-a` (explicit or implied), `-o`, `,`, `!`, or `(` for a group."""

    operator: str
    operands: Sequence[Primary | Operation]


Expression = Primary | Operation


def collect_primaries(expression: Expression) -> list[Primary]:
    if isinstance(expression, Primary):
        return [expression]
    return [primary for operand in expression.operands for primary in collect_primaries(operand)]


class FindCommand:
    """The parsed arguments of find, excluding the program name."""

    def __init__(self, args: Sequence[Arg]) -> None:
        self.flags: list[Primary] = []
        """The options `-H`, `-L`, `-P`, `-D` and `-O`, which precede the start points."""
        self.start_points: list[Arg] = []
        """The start points. Empty if find defaults to `.`."""
        self.primaries: list[Primary] = []
        self.unparsed_args: list[Arg] = []
        """Arguments that are neither primaries nor values: misplaced paths and unexpanded words."""
        self._tokens: list[Primary | str] = []
        remaining = list(reversed(args))
        self._parse_flags_and_start_points(remaining)
        while remaining:
            self._parse_token(remaining)

    @cached_property
    def expression(self) -> Expression | None:
        """The expression tree, or None if it is absent, malformed or has `unparsed_args`."""
        if self.unparsed_args or not self._tokens:
            return None
        remaining = self._tokens[::-1]
        try:
            tree = _parse_binary_expression(remaining, 0, 0)
        except ValueError:
            return None
        return None if remaining else tree

    def _parse_flags_and_start_points(self, remaining: list[Arg]) -> None:
        while remaining and (
            (name := remaining[-1].prefix) in ("-H", "-L", "-P", "-D") or name[:2] == "-O"
        ):
            arg = remaining.pop()
            self.flags.append(
                Primary(name, [remaining.pop()] if name == "-D" and remaining else (), arg)
            )
        if remaining and remaining[-1].value == "--":
            remaining.pop()
        while (
            remaining
            and remaining[-1].value not in ("(", "!")
            and not _is_option_like(remaining[-1].prefix)
        ):
            self.start_points.append(remaining.pop())

    def _parse_token(self, remaining: list[Arg]) -> None:
        arg = remaining.pop()
        name = arg.value or ""
        if name in _OPERATORS:
            self._tokens.append(_OPERATORS[name])
            return
        if not _is_option_like(name):
            self.unparsed_args.append(arg)
            return
        if name in EXEC_PRIMARIES:
            primary = _parse_exec_primary(name, arg, remaining)
        else:
            arity = _ARITY.get(name, 1 if _NEWER.fullmatch(name) else None)
            values = [remaining.pop() for _ in range(min(arity or 0, len(remaining)))]
            primary = Primary(name, values, arg, arity is not None)
        self.primaries.append(primary)
        self._tokens.append(primary)


def _is_option_like(text: str) -> bool:
    return len(text) > 1 and text[0] == "-"


def _parse_exec_primary(name: str, arg: Arg, remaining: list[Arg]) -> Primary:
    command: list[Arg] = []
    while remaining:
        part = remaining.pop()
        if part.value == ";" or (part.value == "+" and command and command[-1].value == "{}"):
            return Primary(name, command, arg, terminator=part)
        command.append(part)
    return Primary(name, command, arg)


def _parse_binary_expression(remaining: list[Primary | str], level: int, depth: int) -> Expression:
    """Parse operands joined by the operator of precedence `level`, where 0 is the lowest."""
    if level == 3:
        return _parse_unary_expression(remaining, depth)
    operator = (",", "-o", "-a")[level]
    operands = [_parse_binary_expression(remaining, level + 1, depth)]
    while remaining:
        if remaining[-1] == operator:
            remaining.pop()
        elif operator != "-a" or remaining[-1] in (",", "-o", ")"):
            break
        operands.append(_parse_binary_expression(remaining, level + 1, depth))
    return operands[0] if len(operands) == 1 else Operation(operator, operands)


def _parse_unary_expression(remaining: list[Primary | str], depth: int) -> Expression:
    token = remaining.pop() if remaining and depth < _MAX_DEPTH else None
    if isinstance(token, Primary):
        return token
    if token == "!":
        return Operation("!", [_parse_unary_expression(remaining, depth + 1)])
    if token == "(":
        inner_expression = _parse_binary_expression(remaining, 0, depth + 1)
        if remaining and remaining.pop() == ")":
            return Operation("(", [inner_expression])
    raise ValueError("malformed find expression")
