"""A parser for GNU sed scripts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_WHITESPACE = re.compile(r"[ \t]*")
_SEPARATORS = re.compile(r"[\s;]*")
_NUMERIC_ADDRESS = re.compile(r"[0-9]*[ \t]*~[ \t]*[0-9]*|[0-9]+|\+[ \t]*[0-9]*|\$")
_ADDRESS_FLAGS = re.compile(r"[IM]*")
_NEGATION = re.compile(r"[ \t]*(!?)[ \t!]*")
_SUBSTITUTION_FLAGS = re.compile(r"[gpiImMe0-9 \t]*")
_BRACKET = re.compile(r"\[\^?\]?(?>(?:\[:[a-z]*:\]|\[\..\.\]|\[=.=\]|[^\]\n])*)\]")
_REST_OF_LINE = re.compile(r"[^\n]*")
_CONTINUED_LINES = re.compile(r"(?:[^\\\n]|\\.?)*", re.DOTALL)
_LABEL = re.compile(r"[^\s;}#]*")
_COUNT = re.compile(r"[0-9]*")
_ARGUMENT_PATTERNS = {
    **dict.fromkeys("aic", _CONTINUED_LINES),
    **dict.fromkeys("#erRwW", _REST_OF_LINE),
    **dict.fromkeys(":btTv", _LABEL),
    **dict.fromkeys("lLqQ", _COUNT),
}
_NO_ARGUMENT_COMMANDS = "{}=dDFgGhHnNpPxz"


class SedAddress(NamedTuple):
    text: str
    """The source text, such as `3`, `$`, `0~2`, `+4` or `/a/I`."""
    regex: str | None = None


class SedCommand(NamedTuple):
    name: str
    """The command letter. `{` and `}` are also commands."""
    addresses: Sequence[SedAddress]
    negated: bool
    span: tuple[int, int]
    """The start and end offsets in the script."""
    regex: str | None = None
    """The regex of `s`, or the source characters of `y`."""
    replacement: str | None = None
    flags: str = ""
    argument: str = ""
    """The file of `r`, `w` or `s///w`, the text of `a`, the shell command of `e`, or a label."""
    delimiter: str = "/"


class SedScript(NamedTuple):
    commands: Sequence[SedCommand]
    """The commands before the first syntax error."""
    error: str | None = None

    @property
    def regexes(self) -> list[str]:
        regexes = []
        for command in self.commands:
            regexes += [address.regex for address in command.addresses if address.regex]
            if command.name == "s" and command.regex:
                regexes.append(command.regex)
        return regexes


def parse_sed(script: str) -> SedScript:
    """Parse the sed `script` into its commands, omitting comments.

    Multiple `-e` scripts must be joined with newlines into one.
    """
    parser = _SedParser(script)
    commands = []
    try:
        while parser.consume_pattern(_SEPARATORS) is not None and parser.peek_character():
            command = parser.parse_command()
            if command.name != "#":
                commands.append(command)
    except ValueError as error:
        return SedScript(commands, str(error))
    return SedScript(commands)


class _SedParser:
    def __init__(self, script: str) -> None:
        self.script = script
        self.offset = 0

    def peek_character(self) -> str:
        return self.script[self.offset : self.offset + 1]

    def read_character(self) -> str:
        self.offset += 1
        return self.script[self.offset - 1 : self.offset]

    def consume_pattern(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.script, self.offset)
        self.offset = match.end() if match else self.offset
        return match[0] if match else ""

    def parse_command(self) -> SedCommand:
        start = self.offset
        addresses = self.parse_addresses()
        negated = "!" in self.consume_pattern(_NEGATION)
        name = self.read_character()
        regex = replacement = None
        flags = argument = ""
        delimiter = "/"
        if name in ("s", "y"):
            delimiter = self.read_character()
            regex = self.read_delimited_text(delimiter, allow_brackets=name == "s")
            replacement = self.read_delimited_text(delimiter, allow_brackets=False)
            flags = "".join(self.consume_pattern(_SUBSTITUTION_FLAGS).split())
            if self.peek_character() == "w":
                flags += self.read_character()
                argument = self.consume_pattern(_REST_OF_LINE).lstrip()
        elif name in _ARGUMENT_PATTERNS:
            self.consume_pattern(_WHITESPACE)
            argument = self.consume_pattern(_ARGUMENT_PATTERNS[name])
        elif not name or name not in _NO_ARGUMENT_COMMANDS:
            raise ValueError(f"unknown command: {name}" if name else "missing command")
        span = start, self.offset
        self.consume_pattern(_WHITESPACE)
        if (
            name != "{"
            and _ARGUMENT_PATTERNS.get(name) is not _LABEL
            and self.peek_character() not in "\n;}#"
        ):
            raise ValueError(f"extra characters after command {name}")
        return SedCommand(
            name, addresses, negated, span, regex, replacement, flags, argument, delimiter
        )

    def parse_addresses(self) -> list[SedAddress]:
        first = self.parse_address()
        if first is None:
            return []
        self.consume_pattern(_WHITESPACE)
        if self.peek_character() != ",":
            return [first]
        self.offset += 1
        self.consume_pattern(_WHITESPACE)
        if second := self.parse_address():
            return [first, second]
        raise ValueError("missing address after a comma")

    def parse_address(self) -> SedAddress | None:
        start = self.offset
        if self.peek_character() not in ("/", "\\"):
            number = self.consume_pattern(_NUMERIC_ADDRESS)
            return SedAddress(number) if number else None
        delimiter = "/" if self.read_character() == "/" else self.read_character()
        regex = self.read_delimited_text(delimiter, allow_brackets=True)
        self.consume_pattern(_ADDRESS_FLAGS)
        return SedAddress(self.script[start : self.offset], regex)

    def read_delimited_text(self, delimiter: str, *, allow_brackets: bool) -> str:
        start = self.offset
        while character := self.peek_character():
            if character == delimiter:
                self.offset += 1
                return self.script[start : self.offset - 1]
            if character == "[" and allow_brackets:
                # The delimiter is an ordinary character inside brackets: `s/[/]/_/`.
                if not self.consume_pattern(_BRACKET):
                    break
            else:
                self.offset += 2 if character == "\\" else 1
        raise ValueError("unterminated regular expression or replacement")
