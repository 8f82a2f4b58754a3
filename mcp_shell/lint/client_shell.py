"""Adaptation of the rules, which assume bash, to a client whose shell is zsh.

The table of false positives comes from running each rule's examples under zsh 5.9. That of Claude
Code's grep is in `flavors`.
"""

import os
import re
from collections.abc import Callable

from mcp_shell.command.bash.tree import Literal, Pipeline, SimpleCommand, Word
from mcp_shell.command.command import Command
from mcp_shell.lint.context import LintContext, ProcessOutput
from mcp_shell.lint.rule import Violation

_ZSH_VARIABLE = re.compile(
    r"ZSH_\w+|\b(?:argv|[cf]?path|match|MATCH|pipestatus|status|commands|HOST|USERNAME)\b"
)
_ZSH_ERROR = re.compile(
    r"^(?:\(eval\)|zsh)(?::(?P<builtin>[a-z]+))?:\d+: "
    r"(?P<fault>command not found|no such file or directory|not a directory): (?P<name>.*)",
    re.MULTILINE,
)
_ZSH_ERROR_PREFIX = re.compile(r"^(?:\(eval\)|zsh):(?:\w+:)?\d+: ", re.MULTILINE)


def _may_assign_in_last_stage(context: LintContext, text: str) -> bool:
    stages = (pipeline.stages[-1] for pipeline in context.command.script.find_nodes(Pipeline))
    return any(not isinstance(s, SimpleCommand) or re.search(r"\bread\b", s.text) for s in stages)


# The condition under which each rule is a false positive in zsh, given the finding's source text.
_ZSH_FALSE_POSITIVES: dict[str, Callable[[LintContext, str], bool]] = {
    "brace-range-with-variable": lambda *_: True,
    "err-trap-not-inherited": lambda *_: True,
    "errexit-off-in-substitution": lambda *_: True,
    "globstar-off": lambda *_: True,
    "leading-zero-is-octal": lambda *_: True,
    "unmatched-glob": lambda *_: True,  # zsh reports this as an error.
    # zsh concatenates a pipe and a redirect.
    "file-operand-overrides-pipe": lambda _, text: "<" in text,
    "here-document-overrides-pipe": lambda *_: True,
    "quoted-regex-is-literal": lambda context, _: "=~" in context.command.source,
    "subshell-loses-variable": _may_assign_in_last_stage,
    "undefined-variable": lambda _, text: bool(_ZSH_VARIABLE.search(text)),
    # zsh neither splits nor globs a variable, but it does split a command substitution.
    "split-file-name": lambda _, text: "$(" not in text and "`" not in text,
    "unquoted-glob": lambda _, text: not re.search(r"[*?[]", text),
}


def detect_shell(name: str | None, command: Command, output: ProcessOutput) -> str | None:
    """Return the base name of the client's shell `name`, or None if it is unknown.

    Many logs omit the name. zsh prefixes its errors with `zsh`, or with `(eval)` under `eval`.
    """
    if name:
        return "zsh" if os.path.basename(name).startswith("zsh") else os.path.basename(name)
    has_zsh_error = any(
        ("(eval):" in text or "zsh:" in text) and _ZSH_ERROR_PREFIX.search(text)
        for text in (output.stdout, output.stderr)
    )
    return "zsh" if has_zsh_error and "zsh" not in command.programs else None


def is_zsh(context: LintContext) -> bool:
    return context.shell == "zsh"


def may_be_zsh(context: LintContext) -> bool:
    """Return True if the call ran in zsh, or in a client's shell whose name is unknown."""
    return is_zsh(context) or bool(context.client and not context.shell)


def translate_zsh_errors(output: ProcessOutput) -> ProcessOutput:
    """Return `output` with zsh's errors in bash's format.

    Rules identify an error by its leading name, which zsh prints last.
    """

    def format_bash_error(match: re.Match[str]) -> str:
        return ": ".join(filter(None, ["bash", *match.group("builtin", "name", "fault")]))

    return output._replace(
        stdout=_ZSH_ERROR.sub(format_bash_error, output.stdout),
        stderr=_ZSH_ERROR.sub(format_bash_error, output.stderr),
    )


def is_zsh_false_positive(context: LintContext, rule_name: str, violation: Violation) -> bool:
    condition = _ZSH_FALSE_POSITIVES.get(rule_name) if is_zsh(context) else None
    return condition is not None and condition(context, violation.node.text)


def get_combined_output(context: LintContext) -> str:
    """Return stdout and stderr together, since a client may report either as the other."""
    return f"{context.result.stdout}\n{context.result.stderr}\n" if context.result else ""


def is_rejected_glob(context: LintContext, word: Word) -> bool:
    """Return True if zsh reported that the glob `word` matches no file."""
    if not (is_zsh(context) and word.is_glob):
        return False
    pattern = "".join(
        re.escape(part.value).replace(r"\~", ".*") if isinstance(part, Literal) else ".*"
        for part in word.parts[:20]
    )
    pattern = re.sub(r"\\\{.*\\\}", ".*", pattern) if word.has_braces else pattern
    rejected_globs = re.findall(r"no matches found: (.{1,300})", get_combined_output(context))
    return pattern.count(".*") < 5 and any(re.fullmatch(pattern, glob) for glob in rejected_globs)
