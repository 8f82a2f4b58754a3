from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command, quote_value, replace_option
from mcp_shell.lint.analysis.inputs import get_start_paths
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation, rule

_GLOB_PREFIX_BY_OPTION = {"include": "", "exclude": "!", "exclude-dir": "!"}
_ENCODING_PREFIXES = (
    *("auto", "none", "utf", "ucs", "unicode", "ascii", "us-", "latin", "iso", "windows", "cp"),
    *("gb", "big5", "euc", "shift", "sjis", "koi8", "mac", "ibm", "x-"),
)


@rule(
    invalid_examples=[
        "rg -h TODO src",
        "rg -oh 'code=[0-9]+' logs",
        "rg -L TODO src",
        "rg -E 'TODO|FIXME' src",
        "rg TODO --include='*.py' src",
    ],
    valid_examples=[
        "rg -I TODO src",
        "rg -h",
        "rg --files-without-match TODO src",
        "rg --follow TODO src",
        "rg -E utf-16 ERROR data/utf16.txt",
    ],
    priority=75,
    supersedes=["misspelt-option"],
)
def rg_grep_flag_confusion(context: LintContext) -> Iterator[Violation]:
    """rg is given a grep option that has a different meaning in rg.

    In rg, `-h` prints the help, `-L` follows symlinks and `-E` sets the encoding; `-R` and
    `--include` do not exist. `-L` is not reported if a symlink points outside the directory.
    """
    for rg in context.command.get_invocations("rg"):
        for option in (*rg.options, *rg.unknown_options):
            if diagnosis := _diagnose_option(context, rg, option):
                message, correction, level = diagnosis
                yield Violation(
                    option.arg.word or rg.node,
                    message,
                    build_fixed_command(context, correction),
                    level,
                )


def _diagnose_option(
    context: LintContext, rg: Invocation, option: Option
) -> tuple[str, Edits, Level] | None:
    """Return the message, correction and level if `option` is a misused grep option, else None."""
    value = option.value.format_with_placeholder("") if option.value else ""
    match option.flag:
        case "-h" if rg.text_args:
            message = "in rg, -h is --help, so nothing was searched; grep's -h is rg's -I."
            return message, replace_option(option, "-I"), Level.WARNING
        case "-L" if not rg.has_option("files", "files-with-matches", "files-without-match"):
            start_paths = [path for path in get_start_paths(context, rg)[:10] if path]
            if context.run_probe(searched.find_external_symlink, start_paths, 2_000):
                return None
            has_no_symlinks = start_paths and all(
                context.run_probe(searched.has_symlinks, path) is False for path in start_paths
            )
            return (
                "in rg, -L follows symlinks: this printed the matches, not the files without a "
                "match.",
                replace_option(option, "--files-without-match"),
                Level.WARNING if has_no_symlinks else Level.NOTE,
            )
        case "-E" if not value.lower().startswith(_ENCODING_PREFIXES):
            message = "in rg, -E takes an encoding; patterns are extended regexes by default."
            return message, replace_option(option), Level.WARNING
        case "-R":
            return "rg has no -R; it recurses by default.", replace_option(option), Level.WARNING
    if option in rg.unknown_options and option.name in _GLOB_PREFIX_BY_OPTION:
        word, glob = option.arg.word, _GLOB_PREFIX_BY_OPTION[option.name] + value
        correction = (
            [(word.span, f"-g {quote_value(glob)}")] if word and word.value and value else None
        )
        return f"rg has no {option.flag}; it takes globs with -g.", correction, Level.WARNING
    return None
