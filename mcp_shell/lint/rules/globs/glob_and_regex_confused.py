import re
from collections.abc import Iterator

from mcp_shell.command.languages.regex import RegexDialect
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, replace_value
from mcp_shell.lint.analysis.name_patterns import (
    NamePattern,
    get_name_patterns,
    replace_with_alternatives,
)
from mcp_shell.lint.analysis.regex_evidence import assess_evidence, occurs_in_input
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import get_finding_level, has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

# Words and `*`, except a `*` after a dot, space or backslash, which is certainly a regex
# quantifier.
_GLOB_SYNTAX = r"\^?(?:[\w/=:-]|\\?\.(?!\*)| (?!\*)|\*)+\$?"
_REGEX_SYNTAX = r"^\^|\$$|\.\*\\\.|\.\+|\][+{]|\\[dw]|\w\)?\\?\|[\w*.]"


@rule(
    invalid_examples=[
        "ls src | grep '*.py'",
        "grep -c 'ERROR*code' logs/app.log",
        "find src -regex '*.py'",
        "find src -name '.*\\.py$'",
        "grep -rl TODO --include='*.(py|js)' src",
        "find src -name '.py'",
    ],
    valid_examples=[
        "ls src | grep '\\.py$'",
        "grep '*.pyc' ignore.txt",
        "grep -rn '*args' src",
        "grep 'ann *30' data/cols.txt",
        "find . -name '.*.ini'",
        "find . -name '.env'",
    ],
    priority=65,
    supersedes=["literal-text-read-as-regex", "find-path-pattern-mismatch"],
    files={"ignore.txt": "*.pyc\n"},
    remedy="Rewrite the pattern in the syntax that this program expects.",
)
def glob_and_regex_confused(context: LintContext) -> Iterator[Violation]:
    """A glob is used where a regular expression is expected, or vice versa.

    In a regex, `*` repeats the preceding character, so `grep '*.py'` searches for a literal
    asterisk. In a glob, as in `find -name` and `--include`, `.`, `^`, `$`, `+` and `|` are literal
    characters. The rule does not report a pattern that matches as written, as in a `.gitignore`.
    """
    for regex in find_regexes(context, "*"):
        if regex.dialect is not RegexDialect.FIXED and re.fullmatch(_GLOB_SYNTAX, regex.text):
            yield from _check_glob_used_as_regex(context, regex)
    for glob in get_name_patterns(context):
        yield from _check_regex_used_as_glob(context, glob)


def _check_glob_used_as_regex(context: LintContext, regex: Regex) -> Iterator[Violation]:
    invocation, stars = regex.invocation, regex.get_operators("*")
    if not stars:
        return
    has_leading_star = stars[0].token_index == 0
    has_file_extension = re.search(r"\*\\?\.[A-Za-z]\w*\$?$", regex.text) is not None
    is_clearly_glob = has_file_extension or (
        has_leading_star and re.fullmatch(r"\*[\w.-]+\*", regex.text) is not None
    )
    # A `*` after a digit or a single letter is a typical regex quantifier: `10*1`, `ab*c`.
    inner_star = re.search(r"[^*^]{2}[^\d*]\*[^$]", regex.text)
    is_full_match = invocation.family == "find" or invocation.has_option("line-regexp")
    upstream = context.command.get_upstream(invocation) if has_leading_star else None
    filters_file_names = upstream is not None and upstream.family in ("ls", "find")
    if not (
        is_clearly_glob
        or is_full_match
        or filters_file_names
        or (inner_star and not regex.uses_match_extent and "**" not in regex.text)
    ):
        return
    text = re.sub(r"(?:\*\*/)?\*+", ".*", re.sub(r"\\?\.", r"\\.", regex.text))
    if not is_full_match:
        text = text.removeprefix(".*").removesuffix(".*") + "$" * (
            has_file_extension and text[-1] != "$"
        )
    correction = regex.replace_text(text)
    level: Level | None
    if has_leading_star and regex.dialect not in (RegexDialect.BASIC, RegexDialect.EMACS):
        # An extended regex ignores a leading `*`, which is often close to the intent.
        differs = has_different_results(context, invocation, correction)
        level = Level.WARNING if differs else Level.NOTE if is_clearly_glob else None
    elif has_file_extension and not has_leading_star:
        # `c*.py` matches every `.py`, so a match does not prove that a regex was intended.
        level = (
            None
            if occurs_in_input(context, regex, regex.text)
            else get_finding_level(context, invocation, correction)
        )
    else:
        level = assess_evidence(context, regex, stars[0], correction, is_conclusive=is_clearly_glob)
    if level:
        explanation = (
            "has nothing to repeat" if has_leading_star else "repeats the character before it"
        )
        yield Violation(
            regex.word,
            f"{format_program_name(invocation)} read {format_quoted(regex.text)} as a regex, not "
            f"a glob: * {explanation}, and .* matches any text.",
            build_fixed_command(context, correction),
            level,
        )


def _check_regex_used_as_glob(context: LintContext, glob: NamePattern) -> Iterator[Violation]:
    text, invocation = glob.text, glob.invocation
    if text[:2] == "*." and text[2:].isalnum():
        return
    if re.search(_REGEX_SYNTAX, text):
        patterns = _convert_regex_to_globs(text, allow_trailing_wildcard=invocation.family != "git")
        yield Violation(
            glob.word,
            f"{glob.option_label} takes a glob, not a regex: in {format_quoted(text)}, only *, ? "
            "and [...] are special.",
            build_fixed_command(context, replace_with_alternatives(glob, patterns))
            if patterns
            else None,
        )
        return
    # `.py` (for `*.py`) and `test.*py` (for `test*py`) are valid globs, so evidence is required.
    extension_pattern = r"\\?\.?\w{1,4}" if invocation.family == "grep" else r"\\?\.\w{1,4}"
    is_extension = re.fullmatch(extension_pattern, text) and text not in (".env", ".git", ".venv")
    is_inclusion = glob.option and glob.option.name in ("name", "iname", "path", "include", "glob")
    if (
        is_inclusion
        and (is_extension or ".*" in text.rstrip("*"))
        and has_no_results(context, invocation)
    ):
        corrected_glob = "*." + text.lstrip("\\.") if is_extension else text.replace(".*", "*")
        correction = replace_value(invocation, glob.arg, corrected_glob)
        targets_dotfiles = invocation.family == "find" and re.fullmatch(r"\.\*[\w.]+", text)
        if not (targets_dotfiles and "." not in text[1:]) and has_different_results(
            context, invocation, correction
        ):
            yield Violation(
                glob.word,
                f"{glob.option_label} takes a glob for the whole name, and {format_quoted(text)} "
                "matched none.",
                build_fixed_command(context, correction),
                Level.NOTE if targets_dotfiles else Level.WARNING,
            )


def _convert_regex_to_globs(text: str, *, allow_trailing_wildcard: bool) -> list[str]:
    """Return the globs equivalent to the regex `text`, or an empty list if there are none."""
    text = re.sub(r"\\([()|])", r"\1", text)
    if match := re.fullmatch(r"([^()|]*)\(([^()]*)\)([^()|]*)", text):
        alternatives = [match[1] + alternative + match[3] for alternative in match[2].split("|")]
    else:
        alternatives = text.split("|")
    patterns = []
    for alternative in alternatives:
        body = re.sub(r"(?<!\\)\.[*+]", "*", alternative.strip("^$")).replace("\\.", ".")
        if re.search(r"[\\+(){}]", body):
            return []
        needs_leading_star = alternative[-1:] == "$" and alternative[0] != "^" and body[:1] != "*"
        needs_trailing_star = (
            alternative[:1] == "^"
            and alternative[-1] != "$"
            and body[-1:] != "*"
            and allow_trailing_wildcard
        )
        patterns.append("*" * needs_leading_star + body + "*" * needs_trailing_star)
    return patterns
