"""Arguments and options as the invoked program receives them."""

from typing import NamedTuple

from mcp_shell.command.bash.tree import Literal, Word


class UnexpandedGlob(str):
    """A glob pattern that represents all the file names that it matches."""


class Arg(NamedTuple):
    """An argument, or the substring of an argument that is an option's value.

    The `value` of a glob is its pattern; check `word.is_glob` to detect one. `word` is None for
    arguments that xargs appends.
    """

    value: str | None
    """The argument's text, or None if it is known only at run time."""
    word: Word | None

    @property
    def prefix(self) -> str:
        """The statically known prefix, such as `--include=` for `--include="$glob"`."""
        if self.value is not None:
            return self.value
        if self.word is None:
            return ""
        if self.word.value is not None:  # It contains a `{}` placeholder for find or xargs.
            return self.word.value.partition("{}")[0]
        literal_parts = []
        for part in self.word.parts:
            if not isinstance(part, Literal):
                break
            literal_parts.append(part.value)
        return "".join(literal_parts)

    def format_with_placeholder(self, placeholder: str) -> str:
        """Return the argument's text, with `placeholder` replacing each run-time expansion."""
        if self.value is not None:
            return self.value
        if self.word is None:
            return placeholder
        return "".join(p.value if isinstance(p, Literal) else placeholder for p in self.word.parts)


XARGS_INPUT = Arg(None, None)
"""A placeholder for the arguments that xargs reads from stdin."""


class Option(NamedTuple):
    name: str
    """The canonical name: the long name without dashes, or the letter if there is none."""
    flag: str
    """The flag as written, without its value or other bundled flags: `-n`, `--line-num`."""
    value: Arg | None
    """The option's value, or the first value if it takes two, as jq's `--arg` does."""
    arg: Arg
    """The complete argument that contains the option."""
    second_value: Arg | None = None
