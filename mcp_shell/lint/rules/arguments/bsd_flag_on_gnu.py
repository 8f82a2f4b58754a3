import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.implementations import Flavor
from mcp_shell.core.error_kinds import GNU_USAGE_ERROR, matches_error_kind
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    build_fixed_command,
    get_location_node,
    replace_option,
    replace_program,
)
from mcp_shell.lint.analysis.flavors import detect_flavor
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Advice, Violation, rule

_STAT_FORMATS = {
    "%z": "%s",
    "%m": "%Y",
    "%a": "%X",
    "%c": "%Z",
    "%B": "%W",
    "%N": "%n",
    "%l": "%h",
    "%Sm": "%y",
    "%Su": "%U",
    "%Sg": "%G",
    "%Sp": "%A",
    "%Lp": "%a",
    "%A": "%a",
    "%i": "%i",
}
_DATE_UNITS = {"y": "year", "m": "month", "w": "week", "d": "day"}
_DATE_UNITS |= {"H": "hour", "M": "minute", "S": "second"}
_GNU_FORMS = {
    "base64": {"-D": "-d"},
    "cut": {"-w": "awk, which splits on whitespace"},
    "date": {"-v": "-d '1 day ago'", "-j": "-d DATE"},
    "du": {"-A": "--apparent-size", "-I": "--exclude"},
    "find": {
        "-E": "-regextype posix-extended",
        "-x": "-xdev",
        "-s": "| sort",
        "-Btime": "-newerBt",
    },
    "ls": {"-e": "getfacl", "-O": "lsattr", "-@": "getfattr"},
    "stat": {"-x": "no option", "-s": "-c FORMAT", "-r": "-t"},
    "tail": {"-r": "tac"},
    "xargs": {"-J": "-I"},
}
_FIND_PRIMARIES = {
    r"-depth [-+]?\d+": "-mindepth and -maxdepth",
    r"-[acm]time [-+]?\d+[smhdw]": "-mtime DAYS or -mmin MINUTES",
    r"-perm \+\d+": "-perm /MODE",
}


class _BsdUsage(NamedTuple):
    flag: str
    gnu_form: str
    fix: str | None = None


@rule(
    invalid_examples=[
        "stat -f %z data/blob.dat 2>/dev/null | head -n 1",
        "stat -f '%Sm %N' main.py",
        'echo "$(date -v-1d +%F)"',
        "tail -r data/nums.txt | head -n 1",
        "find -E src -regex '.*(py|js)' 2>/dev/null | wc -l",
    ],
    valid_examples=[
        "stat -c %s data/blob.dat 2>/dev/null | head -n 1",
        "stat -f .",
        "stat -f -c %T .",
        "date -v-1d +%F 2>/dev/null || date -d yesterday +%F",
        "date -r main.py",
    ],
    priority=60,
    supersedes=[
        *HIDDEN_FAILURE_RULES,
        "substitution-hides-failure",
        "missing-path",
        "guessed-path",
        "misspelt-option",
    ],
)
def bsd_flag_on_gnu(context: LintContext) -> Iterator[Violation]:
    """A BSD or macOS option is passed to a GNU program.

    The GNU program rejects it or interprets it differently: `stat -f` describes the file system. If
    the call exits non-zero, the finding is a note. The option is valid as one side of `bsd form ||
    gnu form`.
    """
    for invocation in context.command.get_invocations("sed", *_GNU_FORMS):
        usage = _find_bsd_usage(context, invocation)
        has_succeeded = context.get_status(invocation) == 0 and not invocation.wrapper
        if usage is None or has_succeeded or _has_gnu_alternative(context, invocation):
            continue
        flavor = detect_flavor(context, invocation)
        if (
            not flavor
            and context.result
            and matches_error_kind(GNU_USAGE_ERROR, context.result.stderr, context.result.stdout)
        ):
            flavor = Flavor.GNU
        if flavor not in (None, Flavor.BSD):
            program = f"{invocation.name} " if usage.gnu_form.startswith("-") else ""
            yield Violation(
                get_location_node(invocation),
                f"{invocation.name} {usage.flag} is the BSD and macOS form, and fails with this "
                f"{flavor} {invocation.name}.",
                usage.fix,
                Level.NOTE if context.result and context.result.exit_code else None,
                Advice(f"Use {usage.gnu_form}.", f"{program}{usage.gnu_form}"),
            )


def _has_gnu_alternative(context: LintContext, invocation: Invocation) -> bool:
    """Return True if the script also runs the GNU form of `invocation` as an alternative."""
    families = (invocation.family, "tac") if invocation.family == "tail" else (invocation.family,)
    alternatives = [
        other
        for other in context.command.static_invocations
        if other.family in families and other.node is not invocation.node
    ]
    has_branching = any(
        marker in context.command.source for marker in ("||", "uname", "OSTYPE", "else")
    )
    return has_branching and any(_find_bsd_usage(context, other) is None for other in alternatives)


def _find_bsd_usage(context: LintContext, invocation: Invocation) -> _BsdUsage | None:
    """Return the BSD-only option that `invocation` uses, or None if it uses none."""
    args_text = " ".join(arg.format_with_placeholder("_") for arg in invocation.args)
    if invocation.family == "stat" and invocation.has_option("file-system") and "%" in args_text:
        has_gnu_format = re.search(r"(?:^| )-(?:[fL]*c|-format|-printf)", args_text)
        return None if has_gnu_format else _build_stat_usage(context, invocation)
    if invocation.family == "date" and (usage := _find_bsd_date_usage(context, invocation)):
        return usage
    if (
        invocation.family == "sed"
        and invocation.has_option("in-place")
        and re.search("-i  ", args_text)
    ):
        return _BsdUsage("-i ''", "-i alone")
    if invocation.family == "ls" and re.search(r"(?:^| )-l\w*T\b", args_text):
        return _BsdUsage("-T", "--full-time")
    for primary, gnu_form in _FIND_PRIMARIES.items() if invocation.find_command else ():
        if match := re.search(primary, args_text):
            return _BsdUsage(match[0], gnu_form)
    forms = _GNU_FORMS.get(invocation.family, {})
    flag = next((option for option in invocation.unknown_options if option.flag in forms), None)
    if flag is None:
        return None
    fix = None
    if invocation.family == "tail" and len(invocation.args) == len(invocation.files) + 1:
        fix = build_fixed_command(context, replace_program(invocation, "tac"))
    elif invocation.family == "base64":
        fix = build_fixed_command(context, replace_option(flag, "-d"))
    return _BsdUsage(flag.flag, forms[flag.flag], fix)


def _build_stat_usage(context: LintContext, stat: Invocation) -> _BsdUsage:
    words = [arg.word for arg in stat.args if arg.word]
    text = " ".join(word.text for word in words[:2])
    fix = None
    if words and words[0].text.startswith("-f") and "%" in text:
        end = words[0 if "%" in words[0].text else 1].end
        bsd_format = context.command.source[words[0].start + 2 : end]
        directive = "%[SL]?[a-zA-Z]"
        if set(re.findall(directive, bsd_format)) <= set(_STAT_FORMATS):
            gnu_format = re.sub(directive, lambda match: _STAT_FORMATS[match[0]], bsd_format)
            fix = context.apply_edits(((words[0].start, end), f"-c{gnu_format}"))
    return _BsdUsage("-f FORMAT", "-c, with %s for the size and %Y for the time", fix)


def _find_bsd_date_usage(context: LintContext, date: Invocation) -> _BsdUsage | None:
    reference = date.get_option("reference")
    if reference and re.fullmatch(
        "[0-9]+", seconds := stages.get_option_text(date, "reference", "")
    ):
        fix = re.sub(rf"-r *{seconds}\b", f"-d @{seconds}", context.command.source)
        return _BsdUsage(
            "-r SECONDS", "-d @SECONDS", fix if fix != context.command.source else None
        )
    adjustments = list(re.finditer(r"-v *([-+][0-9]+)([ymwdHMS])\b", date.node.text))
    if len(adjustments) == 1 and "-j" not in date.node.text:
        gnu_form = f"-d '{adjustments[0][1]} {_DATE_UNITS[adjustments[0][2]]}'"
        gnu_command = date.node.text.replace(adjustments[0][0], gnu_form)
        return _BsdUsage("-v", gnu_form, context.replace_node(date.node, gnu_command))
    return None
