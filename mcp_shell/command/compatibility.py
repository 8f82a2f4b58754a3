"""Compatibility checks of an invocation written for GNU against another implementation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.command.programs.implementations import (
    MISSING_FEATURES,
    SUPPORTED_OPTIONS,
    Flavor,
    SupportedOptions,
)


class Incompatibility(NamedTuple):
    feature: str
    """The option's flag as written, or the name of a feature."""
    alternative: str = ""
    option: Option | None = None
    short_flag: str | None = None
    """An equivalent short flag that the implementation supports."""
    probe_command: str = ""
    """A command that prints nothing if the feature is silently ignored; otherwise ""."""


def iter_incompatibilities(invocation: Invocation, flavor: Flavor) -> Iterator[Incompatibility]:
    """Yield the GNU options and features in `invocation` that `flavor` does not support."""
    if invocation.unknown_options:  # It was not written for GNU, so the GNU grammar misparsed it.
        return
    missing_features = [
        feature
        for feature in MISSING_FEATURES.get(invocation.family, ())
        if flavor in feature.flavors
    ]
    supported = SUPPORTED_OPTIONS.get(flavor, {}).get(invocation.family)
    for option in invocation.options if missing_features or supported else ():
        feature = next(
            (
                candidate
                for candidate in missing_features
                if not candidate.pattern and option.name in candidate.options.split()
            ),
            None,
        )
        if feature:
            yield Incompatibility(option.flag, feature.alternative, option)
        elif supported and not _supports_flag(supported, option.flag):
            specs = invocation.grammar.specs.items()
            short_flags = (s for s, spec in specs if len(s) == 2 and spec.name == option.name)
            short_flag = next(
                (flag for flag in short_flags if _supports_flag(supported, flag)), None
            )
            yield Incompatibility(option.flag, short_flag or "", option, short_flag)
    if (
        supported
        and supported.short_options.startswith("+")
        and (late_option := _find_option_after_operand(invocation))
    ):
        yield Incompatibility(
            "options after its operands",
            f"{late_option.arg.format_with_placeholder('')} before them",
        )
    argument_text = (
        "\n".join(arg.format_with_placeholder("_") for arg in invocation.args)
        if missing_features
        else ""
    )
    for feature in missing_features:
        if feature.pattern and re.search(feature.pattern, argument_text, re.MULTILINE):
            yield Incompatibility(
                feature.options, feature.alternative, probe_command=feature.probe_command
            )


def _supports_flag(supported: SupportedOptions, flag: str) -> bool:
    if flag.startswith("--"):
        return any(long_name.startswith(flag[2:]) for long_name in supported.long_options.split())
    return flag == "-" or flag[1:].isdigit() or flag[1] in supported.short_options


def _find_option_after_operand(invocation: Invocation) -> Option | None:
    """Return the first option of `invocation` that follows an operand, or None."""
    first_word = invocation.operands[0].word if invocation.operands else None
    if first_word is None or first_word.value is None:  # A variable may expand to options.
        return None
    return next(
        (o for o in invocation.options if o.arg.word and o.arg.word.start > first_word.end), None
    )
