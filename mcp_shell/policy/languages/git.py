"""The inspector for git's `-c key=value`, since many settings can name a program to run."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.refusal import (
    UNKNOWN_PLACEHOLDER,
    Code,
    PolicyRefusal,
    ShellCode,
    format_inline_code,
)

NO_OP_PROGRAMS = ("", "cat", "less", "more", "true", "false", "0", "no", "off", ":")
"""Values that only disable a pager or a hook."""

# git has dozens of keys that run programs and keeps adding more, so this is an allowlist.
_ALLOWED_KEY = re.compile(
    r"""(?:advice|blame|color|column|feature|format|grep|i18n|index|log|mailmap|pack|pretty|safe
          |status|user|versionsort)\..+
      | diff\.(?!external$|tool$|guitool$)[^.]+ | diff\..+\.(?:xfuncname|wordregex|binary)
      | core\.(?:quotepath|abbrev|autocrlf|eol|safecrlf|filemode|ignorecase|whitespace|symlinks
          |precomposeunicode|longpaths|preloadindex|untrackedcache|commitgraph|excludesfile
          |attributesfile|bigfilethreshold|checkstat|trustctime|warnambiguousrefs)
      | (?:branch|tag)\.sort | merge\.(?:conflictstyle|renamelimit|renames|ff) | submodule\.recurse
      | (?:commit|tag)\.gpgsign | protocol\.file\.allow | (?:pull|rebase|rerere)\..+
      | notes\.displayref | gc\.auto | maintenance\.auto | init\.defaultbranch""",
    re.VERBOSE | re.IGNORECASE,
)
_DISABLEABLE_KEY = re.compile(
    r"core\.(?:pager|fsmonitor|hookspath|editor)|sequence\.editor|pager\..+|diff\.external", re.I
)


def inspect_git(invocation: Invocation) -> Iterator[PolicyRefusal | ShellCode]:
    yield from _iter_nested_commands(invocation)
    for option in invocation.options:
        if option.name not in ("config", "config-env") or option.value is None:
            continue
        key, _, value = option.value.format_with_placeholder("\0").partition("=")
        is_disabled = option.name == "config" and value in (*NO_OP_PROGRAMS, "/dev/null")
        if not (_ALLOWED_KEY.fullmatch(key) or (is_disabled and _DISABLEABLE_KEY.fullmatch(key))):
            name = format_inline_code(f"git {option.flag} {key.replace(chr(0), '...')}")
            message = (
                f"{name} is a setting that may run a program. Remove it; display settings, such as "
                "core.quotePath, color.* and log.*, are allowed."
            )
            yield PolicyRefusal(Code.UNCHECKED_CODE, message, option.value.word)


def _iter_nested_commands(invocation: Invocation) -> Iterator[ShellCode]:
    """Yield the commands of `git bisect run`, `git submodule foreach` and `git rebase --exec`."""
    if invocation.subcommand == "rebase":
        for arg in invocation.get_option_values("exec"):
            yield ShellCode(arg.format_with_placeholder(UNKNOWN_PLACEHOLDER), arg)
    elif keyword := {"bisect": "run", "submodule": "foreach"}.get(invocation.subcommand or ""):
        remainder = list(dropwhile(lambda arg: arg.value != keyword, invocation.args))[1:]
        command = list(dropwhile(lambda arg: arg.prefix.startswith("-"), remainder))
        if len(command) == 1 and keyword == "foreach":
            yield ShellCode(command[0].format_with_placeholder(UNKNOWN_PLACEHOLDER), command[0])
        elif command:
            words = (arg.word.text if arg.word else UNKNOWN_PLACEHOLDER for arg in command)
            yield ShellCode(" ".join(words), command[0])
