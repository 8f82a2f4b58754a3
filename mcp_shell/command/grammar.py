"""Parsing of a program's arguments into options and operands, following getopt_long.

A grammar lists its options in one string, separated by whitespace:

    n|line-number     a flag with two forms; its canonical name is the first long one
    e|regexp=         takes a value, attached or as the next argument
    color=?           may take a value, but only an attached one
    f|file=<          takes a path whose contents are read
    C|(chdir)=/       takes any other path; a name in parentheses is not accepted as a flag
    arg==             takes two values; with `==<` the second is a file that is read
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypedDict, Unpack

from mcp_shell.command.arguments import Arg, Option

_DIGITS = re.compile(r"[0-9]+")


class OperandKind(Enum):
    """How a program interprets its operands."""

    WORDS = auto()
    PATHS = auto()  # It reads only names and metadata, as ls does.
    FILES = auto()  # It reads their contents, or stdin if there are none.
    TEXT_THEN_FILES = auto()  # A pattern or script comes first, unless an option supplies it.
    FILE_THEN_OUTPUT = auto()  # `uniq IN OUT`
    COMMAND = auto()  # It runs them as a command.


class OptionSpec(NamedTuple):
    name: str
    value_suffix: str
    """The suffix of the grammar entry, starting at `=`, or "" if the option takes no value."""


class ParsedArguments(NamedTuple):
    options: list[Option]
    operands: list[Arg]
    unknown_options: list[Option]
    double_dash_index: int | None
    """The number of operands before `--`, or None if there is no `--`."""


class GrammarSettings(TypedDict, total=False):
    number: str
    """The name of the option that a numeric flag such as `-5` abbreviates."""
    texts: Sequence[str]
    """The options that supply the pattern or script, which is then not an operand."""
    in_order: bool
    """Whether option parsing stops at the first operand."""
    abbreviates: bool
    negates: bool
    """Whether every long option has a `--no-` form."""
    complete: bool
    """Whether all options are listed. If false, an unlisted option is a flag, not an error."""


class Grammar:
    def __init__(
        self,
        options: str = "",
        operands: OperandKind = OperandKind.WORDS,
        **settings: Unpack[GrammarSettings],
    ) -> None:
        self.options = options
        self.operand_kind = operands
        self.numeric_option = settings.get("number")
        self.text_options = settings.get("texts", ())
        self.stops_at_first_operand = settings.get("in_order", operands is OperandKind.COMMAND)
        self.allows_abbreviations = settings.get("abbreviates", True)
        self.allows_negation = settings.get("negates", False)
        self.is_complete = settings.get("complete", True)

    @cached_property
    def specs(self) -> dict[str, OptionSpec]:
        """The option specs by flag, built lazily: a command uses 2 or 3 of about 200 grammars."""
        specs = {"--help": OptionSpec("help", ""), "--version": OptionSpec("version", "")}
        for entry in self.options.split():
            name_list, equals, suffix = entry.partition("=")
            names = name_list.split("|")
            spec = OptionSpec(
                next((n for n in names if len(n) > 1), names[0]).strip("()"), equals + suffix
            )
            for name in names:
                if not name.startswith("("):
                    specs[f"-{name}" if len(name) == 1 else f"--{name}"] = spec
        return specs

    @cached_property
    def path_options(self) -> dict[str, bool]:
        """The options that take a path, each mapped to whether the file's contents are read."""
        specs = self.specs.values()
        return {
            name: value_suffix[-1] == "<"
            for name, value_suffix in specs
            if value_suffix.endswith(("<", "/"))
        }

    def parse_arguments(self, args: Sequence[Arg]) -> ParsedArguments:
        options, operands, unknown_options, _ = parsed = ParsedArguments([], [], [], None)
        remaining = list(reversed(args))
        while remaining:
            arg = remaining.pop()
            text = arg.value
            if text is None:
                text = arg.prefix
            elif text == "--":
                return ParsedArguments(
                    options, operands + remaining[::-1], unknown_options, len(operands)
                )
            if text == "-" and arg.value is None and self.numeric_option:  # `head -$count`
                options.append(Option(self.numeric_option, text, arg, arg))
            elif len(text) < 2 or text[0] != "-" or text == "--":
                operands.append(arg)
                if self.stops_at_first_operand:
                    operands += remaining[::-1]
                    break
            elif text[1] == "-":
                self._parse_long_option(text, arg, remaining, parsed)
            else:
                self._parse_short_options(text, arg, remaining, parsed)
        if unknown_options and not self.is_complete:
            return ParsedArguments(options + unknown_options, operands, [], None)
        return parsed

    def _parse_long_option(
        self, text: str, arg: Arg, remaining: list[Arg], parsed: ParsedArguments
    ) -> None:
        flag, equals, value_text = text.partition("=")
        attached_value = _build_attached_value(value_text, arg) if equals else None
        spec = self.specs.get(flag) or self._resolve_long_flag(flag)
        if spec is None:
            parsed.unknown_options.append(Option(flag[2:], flag, attached_value, arg))
        else:
            parsed.options.append(_build_option(spec, flag, attached_value, arg, remaining))

    def _resolve_long_flag(self, flag: str) -> OptionSpec | None:
        """Return the spec of a negated or abbreviated long `flag`, or None if none is unique."""
        if self.allows_negation and flag.startswith("--no-") and f"--{flag[5:]}" in self.specs:
            return OptionSpec(flag[2:], "")
        if not (self.allows_abbreviations and self.is_complete):
            return None
        matches = {spec for known_flag, spec in self.specs.items() if known_flag.startswith(flag)}
        return matches.pop() if len(matches) == 1 else None

    def _parse_short_options(
        self, text: str, arg: Arg, remaining: list[Arg], parsed: ParsedArguments
    ) -> None:
        index = 1
        while index < len(text):
            flag = "-" + text[index]
            spec = self.specs.get(flag)
            if spec is None and self.numeric_option and (digits := _DIGITS.match(text, index)):
                parsed.options.append(
                    Option(self.numeric_option, "-" + digits[0], Arg(digits[0], arg.word), arg)
                )
                index = digits.end()
                continue
            index += 1
            if spec is None:
                parsed.unknown_options.append(Option(flag[1], flag, None, arg))
            elif spec.value_suffix:
                attached_value = (
                    _build_attached_value(text[index:], arg)
                    if index < len(text) or arg.value is None
                    else None
                )
                parsed.options.append(_build_option(spec, flag, attached_value, arg, remaining))
                return
            else:
                parsed.options.append(Option(spec.name, flag, None, arg))


def _build_attached_value(text: str, arg: Arg) -> Arg:
    return Arg(None if arg.value is None else text, arg.word)


def _build_option(
    spec: OptionSpec, flag: str, value: Arg | None, arg: Arg, remaining: list[Arg]
) -> Option:
    if value is None and remaining and spec.value_suffix and not spec.value_suffix.startswith("=?"):
        value = remaining.pop()
    second_value = remaining.pop() if remaining and spec.value_suffix.startswith("==") else None
    return Option(spec.name, flag, value, arg, second_value)
