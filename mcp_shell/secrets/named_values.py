"""Finds literal values that are assigned to a name such as `password` or `API_KEY`.

Configuration and source code share the same few syntaxes, so most of this module distinguishes a
literal from a variable, a type, a label or a reference. A value never extends past its quote or
delimiter.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.secrets.names import NAME_HINTS, NameKind, classify_name
from mcp_shell.secrets.values import (
    LETTER_TO_DIGIT_TRANSITION,
    MIXED_ALPHANUMERIC,
    is_literal_secret,
    is_passphrase,
    is_random,
)

_NAME_START = re.compile(r"[\w.-]{0,80}")

# The syntax between a name and its value

_QUOTE = r"""(?:\\{0,3}["'`])"""
_ASSIGNMENT = re.compile(
    rf"""(?P<rest>[\w.-]{{0,40}}+)
    (?: (?P<tag>>)                                       # <password>
      | {_QUOTE}?\r?\n[ ]{{1,40}}value:[ ]               # Kubernetes' name: PASSWORD
      | {_QUOTE}[ ]value=                                # XML's key="Password"
      | (?P<before_literal>
          </(?:key|name)>\s{{0,40}}<(?:string|value)(?=>)  # A property list
        | {_QUOTE},?\s{{1,40}}{_QUOTE}?[vV]alue{_QUOTE}?[ ]{{0,8}}[:=][ ]?(?={_QUOTE})
        | {_QUOTE}?[)\]]?[ ](?:\|\||\?\?|\?:|or)[ ](?={_QUOTE})  # A fallback value
        | "[ ]\{{[^{{}}]{{0,300}}?\bdefault[ ]{{1,20}}=[ ](?=")     # A Terraform variable
        | (?<=[Pp]assword)\((?={_QUOTE}[^\n,]{{1,200}}\))         # setPassword("
      )
      | {_QUOTE}?(?:\[\d*)?\]?(?:(?::[ ]?&?(?:'static[ ])?|[ ](?:As[ ])?)[sS]tr(?:ing)?(?=[ ]?=))?
        (?P<sign>[ \t]{{0,30}}(?::=|=>|:-|\?=|[:=])(?![=:~>])[ \t]{{0,30}})
      | (?P<comma>["'],[ ]?(?=["']))                     # define('PASSWORD',
      | (?<=[dDsShHyYnNtTeEwW])(?P<blank>(?:[ ]BY|[ ]by)?[ \t]{{1,8}})
    )""",
    re.VERBOSE,
)
_WHITESPACE_ASSIGNMENT = re.compile(
    r"(?:ENV \w+|(?:machine \S+|default)\s+login \S+\s+password|requirepass|masterauth"
    r"|#define \w+)\Z"
)
_SETTER_NAME = re.compile(r"(?:(?:set|with)\w*Password|\.password)\Z")
# The prefix that grep -n, cat -n, a diff or a list adds before a setting.
_LINE_START = re.compile(
    r"(?:[^\s\"']+[:-])?\s*(?:\d+\s+)?(?:[-+#]\s*)?(?:export |ENV |ARG |set )?"
)
_LINE_END = re.compile(r"[ \t]*(?:#|\r?\n|\Z|\\n)|[ \t]+; ")
_FIRST_ARGUMENT = re.compile(r"""\( ?["']\Z""")
_ENDS_IN_NUMBER = re.compile(r"""[A-Za-z][-_]?\d{2,}[a-z]?[!"'#$%]*\Z""")
_DIRECTIVE_START = re.compile(r"[ \t]*[a-z]+_\w+[ \t]+")
_DIRECTIVE_END = re.compile(r";?[ \t]*(?:\r?\n|\Z)")
_NO_INDENT = re.compile(r"(?:[^\s\"']+[:-]| *\d+\t)?[-+]?")
_SECTION = re.compile(r"(?m)(?:^|[:\t-])\[[A-Za-z][\w.\"/: -]*\]\r?$")
_YAML_KEY = re.compile(
    r"(?m)^(?:\S+[:-]| *\d+\t)?[-+]? *(?:- )?"
    r"(?!(?:else|try|except|finally|default):)[a-z][\w.-]{0,60}+:\r?$"
)
_SETTINGS_FILE = re.compile(r"\S+\.(?:ya?ml|ini|cfg|conf|cnf|properties)[:-]")

# Values.

_QUOTED_VALUE = re.compile(
    r"""[bru]?(?: (?P<quote>["'`])(?![\s,:;+)\]}])
                  ((?>(?:\\.|(?!(?P=quote))[^\\\n]){1,4000}))(?P=quote)
                | (?P<escaped>\\{1,3}["'])(?![\s,:;+)\]}])
                  ([^\\\n"']{1,4000}+)(?P=escaped))(?!\w)""",
    re.VERBOSE,
)
_UNQUOTED_VALUE = re.compile(r"""[^\s"'`\\;&,|<>)\]}]{1,4000}(?<!\.)""")
# A value on its own line may contain any punctuation, except one that starts another setting.
_UNQUOTED_LINE_VALUE = re.compile(
    r"""(?:(?![;&,|](?:[\w ]{1,30}=|\s|$))[^\s"'`\\]){1,4000}(?<![.):])"""
)
_XML_ELEMENT_TEXT = re.compile(r"[^<\s][^<\n]{0,4000}+(?=</)")

_IDENTIFIER = re.compile(r"[A-Za-z_$@][\w$-]*(?:(?:\??\.|::|->|:)[A-Za-z_][\w$-]*)*[?!]?")


class _SecretName(NamedTuple):
    text: str
    line_prefix: str
    """The text that precedes the name on its line."""
    kind: NameKind

    @property
    def is_password(self) -> bool:
        return self.kind is NameKind.PASSWORD


def iter_named_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each named secret value in `text`, in order."""
    resume_offset = 0
    for offset in _find_hint_offsets(text):
        assignment = _ASSIGNMENT.match(text, offset) if offset >= resume_offset else None
        name = assignment and _parse_secret_name(assignment)
        if assignment and name and (span := _find_value_span(name, assignment)):
            resume_offset = span[1]
            yield span
        elif assignment and name and (value := _UNQUOTED_VALUE.match(text, assignment.end())):
            # Otherwise each name in one long word would rescan all of it.
            resume_offset = value.end() - 40


def _find_hint_offsets(text: str) -> list[int]:
    """Return the sorted offsets of `NAME_HINTS` in `text`.

    Substring searches are much faster than a regex. Lowercasing only ASCII preserves the offsets.
    """
    lowered, offsets = text.encode("ascii", "replace").lower().decode(), []
    for hint in NAME_HINTS:
        offset = -1
        while (offset := lowered.find(hint, offset + 1)) >= 0:
            offsets.append(offset)
    return sorted(offsets)


def _parse_secret_name(assignment: re.Match[str]) -> _SecretName | None:
    offset = assignment.start()
    line = assignment.string[max(0, offset - 300) : offset].rpartition("\n")[2]
    name_start = _NAME_START.match(line[::-1])
    line_prefix = line[: len(line) - (name_start.end() if name_start else 0)]
    name = line[len(line_prefix) :] + assignment["rest"]
    kind = classify_name(name)
    is_test_result = name in ("PASS", "Pass") and ":" in assignment[0]
    # An ambiguous name, such as `key`, needs the context of a parsed file.
    is_secret = kind >= NameKind.TOKEN and not is_test_result
    return _SecretName(name, line_prefix, kind) if is_secret else None


def _find_value_span(name: _SecretName, assignment: re.Match[str]) -> tuple[int, int] | None:
    text, offset = assignment.string, assignment.end()
    if assignment["tag"] or (assignment["before_literal"] and text.startswith(">", offset)):
        is_element = name.line_prefix.endswith("<") or not assignment["tag"]
        offset += not assignment["tag"]
        value_match = _XML_ELEMENT_TEXT.match(text, offset) if is_element else None
        return (
            value_match.span()
            if value_match and is_literal_secret(name.text, name.kind, value_match[0])
            else None
        )
    is_constant_name = name.text.isupper() and _FIRST_ARGUMENT.search(name.line_prefix)
    if assignment["comma"] and not (is_constant_name or name.text.startswith("--")):
        return None
    quoted_match = _QUOTED_VALUE.match(text, offset)
    has_own_line = bool(_LINE_START.fullmatch(name.line_prefix))
    value_match = quoted_match or (_UNQUOTED_LINE_VALUE if has_own_line else _UNQUOTED_VALUE).match(
        text, offset
    )
    if value_match is None or (
        assignment["blank"] and not _is_whitespace_assignment(name, assignment, value_match)
    ):
        return None
    if quoted_match:
        group = 2 if quoted_match["quote"] else 4
        # In `"password: " + x + "..."`, the quote closes a string.
        quote = quoted_match["quote"]
        closes_string = (
            quote
            and quote not in assignment[0]
            and name.line_prefix.replace("\\" + quote, "").count(quote) % 2
        )
        if assignment[0].endswith("(") and not _SETTER_NAME.search(name.text):
            return None
        may_contain_spaces = name.is_password and (
            name.text.isupper() or "phrase" in name.text or is_passphrase(quoted_match[group])
        )
        if closes_string or (" " in quoted_match[group] and not may_contain_spaces):
            return None
        return (
            quoted_match.span(group)
            if is_literal_secret(name.text, name.kind, quoted_match[group])
            else None
        )
    operator = assignment["sign"] or ""
    if ":" in operator and name.line_prefix.endswith(("'", '"')) and '"' in assignment[0]:
        return None  # After a quoted name, a literal would be quoted too.
    is_variable = operator == "=" and name.text.isupper() and not name.text.endswith("_KEY")
    kind = NameKind.PASSWORD if is_variable else name.kind
    is_literal = is_literal_secret(name.text, kind, value_match[0])
    if name.line_prefix.endswith("${") and operator in (":", ":="):  # A default value.
        operator = ":-"
    return (
        value_match.span()
        if is_literal and _is_setting_value(name, operator, value_match, has_own_line)
        else None
    )


def _is_whitespace_assignment(
    name: _SecretName, assignment: re.Match[str], value: re.Match[str]
) -> bool:
    """Return True if whitespace assigns `value` to `name`, rather than separating prose."""
    is_quoted = value.re is _QUOTED_VALUE
    if name.text.startswith("-"):
        return is_quoted or any(map(str.isdigit, value[0]))
    is_statement = (
        name.text.endswith(("PASSWORD", "Password"))
        or "BY" in assignment["blank"]
        or re.search("(?i)(create|alter) user", name.line_prefix)
    )
    # A directive, as in `auth_pass x`, is alone on its line.
    is_directive = (
        (_LINE_START.fullmatch(name.line_prefix) or _DIRECTIVE_START.fullmatch(name.line_prefix))
        and _DIRECTIVE_END.match(value.string, value.end())
        and (is_random(value[0]) or (name.is_password and _ENDS_IN_NUMBER.search(value[0])))
    )
    return bool(
        is_directive
        or (is_statement and is_quoted)
        or _WHITESPACE_ASSIGNMENT.search(name.line_prefix[-100:] + name.text)
    )


def _is_setting_value(
    name: _SecretName, operator: str, value_match: re.Match[str], has_own_line: bool
) -> bool:
    """Return True if the unquoted `value_match` is a configuration value, not an expression."""
    value, following_text = (
        value_match[0],
        value_match.string[value_match.end() : value_match.end() + 40],
    )
    ends_line = bool(_LINE_END.match(following_text))
    if re.match(r"[-!*&]*[\w.:$?]*[(\[{<]", value + following_text[:1]) and not (
        operator == "=" and MIXED_ALPHANUMERIC.search(value)
    ):
        return False
    if operator == ":-":
        return True
    if operator in ("=", ""):
        is_property = (
            "." in name.text and not name.text.startswith(("self.", "this.")) and ends_line
        )
        in_string = name.line_prefix.endswith(("?", "&")) or re.search(
            r"\w=[^=;]*; ?\Z", name.line_prefix
        )
        if name.text.isupper() or name.text[0] == "-" or is_property or in_string or not operator:
            return not (following_text.startswith((",", ")")) and _IDENTIFIER.fullmatch(value))
    if not _IDENTIFIER.fullmatch(value):
        return (
            len(value) > 3
            and (ends_line or operator == "=")
            and not re.fullmatch(r"[-*&!]+[\w.]+", value)
        )
    if "." in value:
        return len(LETTER_TO_DIGIT_TRANSITION.findall(value)) > 3
    has_inner_digit = name.is_password and re.search(r"\d[A-Za-z]", value)
    if (has_inner_digit or MIXED_ALPHANUMERIC.search(value)) and (
        ends_line or operator == "=" or len(value) > 19
    ):
        return True
    if has_own_line and ends_line and _is_outside_code(name, operator, value_match):
        return True
    # A single word is a variable after ` = ` or before a comma, and a type if it is capitalized.
    is_word = re.fullmatch(r"[a-z]+|[A-Za-z][a-z]+(?:[A-Z][a-z]*)?\d+", value)
    return bool(is_word) and has_own_line and ends_line and operator in ("=", ": ")


def _is_outside_code(name: _SecretName, operator: str, value: re.Match[str]) -> bool:
    """Return True if the assignment to `name` appears to be in configuration rather than code.

    Code that passes or annotates a password is indented under a function or a class.
    """
    preceding_text = value.string[max(0, value.start() - 1000) : value.start()].rpartition("\n\n")[
        2
    ]
    return bool(
        _NO_INDENT.fullmatch(name.line_prefix)
        or _SETTINGS_FILE.match(name.line_prefix)
        or _SECTION.search(preceding_text)
        or (operator == ": " and _YAML_KEY.search(preceding_text))
    )
