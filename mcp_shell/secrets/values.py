"""Distinguishes a literal secret from a word, a number, a version, a reference or a template."""

import re
from itertools import pairwise

from mcp_shell.secrets.names import NameKind, classify_name, normalize_name
from mcp_shell.secrets.vocabulary import count_technical_words

EXAMPLE_PASSWORD = (
    r"(?i:(?:my_?)?pass(?:word|wd)?|pwd?|secret|(?:access_|api_)?token|foo|bar|test|guest|tiger"
    r"|x+|.)"
)
"""Passwords in documentation. scott/tiger is the standard example database account."""
MIXED_ALPHANUMERIC = re.compile(
    r"\d[A-Za-z]+\d|[a-z]\d+[A-Z]|\d[a-z]+[A-Z]|[a-z]\d[a-z]{2}|\d{3}"
    r"|[A-Za-z](?!16|32|64)\d\d(?:[a-z]|$)|(?:[a-z]{1,3}[A-Z]{1,3}){5}"
)
"""A mix of letters and digits that identifiers, such as `base64url` and `int32`, do not have."""
LETTER_TO_DIGIT_TRANSITION = re.compile(r"[A-Za-z][^A-Za-z]*\d")

_REFERENCE = re.compile(
    r"""^\$(?![\dA-Za-z-]{1,16}\$|[A-Z]?[a-z]{4,}(?!64|256)\d\d+\W?$)
    |\$\{|\$\(|\{\{|<%|\#\{|^\w+://|^(?:arn|vault|op|env|file):
    |\[masked|^redacted-\d|\*\*\*|(?i:x{4})|^ENC[\[(]|^(\d)\1{7}-
    |^(?:\.{0,2}|~)/[\w.-]+(?:/[a-z.][\w.-]*)*/?$|^[\w.-]+(?:/[a-z\d._-]+){2,}$""",
    re.VERBOSE,
)
_VERSION = re.compile(
    r"(?:[~^<>=]+ ?v?\d+(?:\.[\dx*]+)*|v?\d+(?:\.[\dx*]+)+)"
    r"(?:[-.+]?(?:a|b|rc|dev|post|alpha|beta|next|canary)[\w.-]*|[-+(,][\w.@()<>=,/ -]*)?"
    r"|(?:workspace|npm|link|catalog):.*"
)
_NUMBER = re.compile(r"[-+]?\d[\d_,]*(?:\.\d+)?(?:e\d+|[kKmMgG]i?[bB]?|ms|[shd%])?")
_TEMPLATE = re.compile(
    r"""\{[\w.\[\]'"!:]*\}|%[sdv]\b|%\(|^%\w+%$|^[<\[{(@`].*[>\]})@`]$
    |^[!*&][a-z_-]+$|\.\.\.|^\.[+*]|^\W*$
    |\.(?:txt|json|ya?ml|pem|key|gpg|md|html?)$|^--?[a-z]|^[\w.+-]+@[\w-]+\.[a-z]+$
    |[^\x20-\x7e]{3}|^0x[\dA-Fa-f]{1,16}$|^[a-z]+(?:\.[a-z]\w*){2,}$""",
    re.VERBOSE,
)
_KEYWORD = re.compile(
    rf"{EXAMPLE_PASSWORD}|(?i:none|null|nil|undefined|true|false|yes|no|on|off|str(?:ing)?|bytes"
    r"|text|int|bool(?:ean)?|any|number|object|optional|required|files|compat|requisite|sufficient|inherit|hidden|default|auto|value"
    r"|latest|enabled|disabled)"
    r"|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+"  # A constant.
)
_TYPE_NAME = re.compile(r"(?:[A-Z][a-z]+\d*)(?:[A-Z][a-z]{2,}\d*){2,}")
_WORD_SEQUENCE = re.compile(
    r"(?>(?:(?:(?>(?:[A-Z]?[a-z]{1,14}+){1,5})|[A-Z]{1,14}+|v?\d{1,4}+)?(?:[-_./: ]|$))+)"
)
FUNCTION_WORD = re.compile(
    r"(?i) (?:the|an?|to|of|for|be|is|if|in|your|this|that|not|no|must|and|or|when|with) "
)
"""Words that show a text to be prose."""
_SECRET_WORD = re.compile(
    r"(?i)(?<!com)pass|pwd|secret|token|(?<!mon|don|tur|hoc|his)key|auth|(?<!sa)cred|your|example"
    r"|redacted|(?<![pt])here"
)
_PLACEHOLDER = re.compile(
    r"(?i)your|example|redacted|placeholder|^(?:test|dummy|fake|sample)|[-_]here$"
    r"|^(?:my_)?[a-z]+[-_.](?:pass(?:word)?|secret|token|key)$"
)
_RESOURCE_WORD = re.compile(r"(?i)-(?:secrets?|tls|certs?|creds|credentials|config|auth|token)\b")
# A change of character class that words do not have: `aB` counts only if no syllable follows.
_CLASS_TRANSITION = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))")
# A person often chooses these secrets, so they may be words.
_CHOSEN_SECRET_NAME = re.compile(
    r"(?:client|jwt|session|shared|app|api|cookie|webhook|signing|auth|radius|token|psk)_?secret(?:_key)?$"
    r"|(?<!proxy_)(?<!gi_)(?<![a-z])pass$|psk$|(?:(?<=ro|rw)|snmp_|^)community$"
    r"|(?:api|auth|jwt|master|signing|encryption)_?(?:key|token)$"
    r"|password_(?:read_?only|r[ow]|admin|root|user|local|primary|replica|backup|in|out)$"
)
# These may instead give the name of a secret, as they do in Kubernetes.
_REFERRING_NAME = re.compile(r"(?i)(?!.*existing)(?:.*[-_.])?(?:secret(?:_?key)?|pwd?)|token")
MIN_CHOSEN_CHARS = 10
"""The length from which words are a secret where only a weaker name precedes them."""
_MAX_SAMPLE_CHARS = 200


def is_literal_secret(
    name: str, kind: NameKind, value: str, non_password: re.Pattern[str] = _SECRET_WORD
) -> bool:
    """Return True if `value`, which is assigned to a `name` of `kind`, is a literal secret.

    Words that match `non_password` are a label, a variable or a placeholder.
    """
    if kind is NameKind.ORDINARY or is_reference(value) or _VERSION.fullmatch(value):
        return False
    if kind is NameKind.AMBIGUOUS:
        return len(value) >= 16 and " " not in value and is_random(value)
    if _NUMBER.fullmatch(value):
        is_numeric_password = normalize_name(name).endswith(("password", "passwd", "passcode"))
        is_pin = kind is NameKind.PASSWORD and len(value) >= 6 and not value.endswith("000")
        return value.isdigit() and (is_pin or len(value) >= (4 if is_numeric_password else 20))
    is_words = is_word_sequence(value)
    if not is_words and len(LETTER_TO_DIGIT_TRANSITION.findall(value[:_MAX_SAMPLE_CHARS])) > 3:
        return True
    if _TEMPLATE.search(value) or _KEYWORD.fullmatch(value):
        return False
    if _TYPE_NAME.fullmatch(value) and count_technical_words(value):
        return False
    has_digit = any(map(str.isdigit, value))
    is_chosen = len(value) >= MIN_CHOSEN_CHARS and (
        name.upper().endswith("SECRET_KEY") or _CHOSEN_SECRET_NAME.search(normalize_name(name))
    )
    if is_chosen and is_words and not _SECRET_WORD.search(value):
        return True
    if kind is NameKind.PASSWORD:
        return not is_words or has_digit or not non_password.search(value)
    return not is_words and (
        (len(value) > 5 and bool(MIXED_ALPHANUMERIC.search(value)))
        or (len(value) > 19 and has_digit)
    )


def is_configured_secret(name: str, value: str) -> bool:
    """Return True if `value` is a secret under `name` in a configuration file.

    A word there is a literal, so it counts under more names than in code.
    """
    if not classify_name(name) and "pass" not in name.lower():
        return False
    if classify_name(name) is NameKind.PASSWORD:
        is_secret_name = True
    elif _CHOSEN_SECRET_NAME.search(normalize_name(name)):
        is_secret_name = may_be_chosen(value)
    else:
        is_resource = (
            len(value) < MIN_CHOSEN_CHARS or value.isupper() or _RESOURCE_WORD.search(value)
        )
        is_secret_name = bool(_REFERRING_NAME.fullmatch(name)) and not is_resource
    return is_secret_name and is_literal_secret(name, NameKind.PASSWORD, value, _PLACEHOLDER)


def may_be_chosen(value: str) -> bool:
    """Return True unless `value` is a short technical term, as the value of an option is."""
    return len(value) >= MIN_CHOSEN_CHARS or (len(value) >= 6 and not count_technical_words(value))


def is_passphrase(value: str) -> bool:
    """Return True if `value` is several words that do not read as a label or a sentence."""
    return bool(re.fullmatch(r"(?:[\w!-]+ ){2,7}[\w!-]+", value, re.ASCII)) and not (
        _SECRET_WORD.search(value) or FUNCTION_WORD.search(f" {value} ")
    )


def is_reference(value: str) -> bool:
    """Return True if `value` names where a secret is stored, or stands in for one."""
    return bool(_REFERENCE.search(value))


def is_word_sequence(value: str) -> bool:
    """Return True if `value` consists of words and short numbers, as `us-east-1` does."""
    return bool(_WORD_SEQUENCE.fullmatch(value))


def is_random(value: str) -> bool:
    """Return True if `value` looks generated, so that it cannot occur in text by coincidence."""
    sample = value[:_MAX_SAMPLE_CHARS]
    return len(value) >= 8 and count_class_transitions(sample) >= max(3, len(sample) // 10)


def is_sequential(value: str) -> bool:
    """Return True if `value` counts up, as an alphabet or the example `a1b2c3d4` does."""
    sample = value[:_MAX_SAMPLE_CHARS].lower()
    runs = (re.sub(pattern, "", sample) for pattern in (r"\d", r"\D"))
    steps = [ord(second) - ord(first) for run in runs for first, second in pairwise(run)]
    return len(steps) >= 10 and sum(step in (0, 1) for step in steps) > 0.7 * len(steps)


def count_class_transitions(value: str) -> int:
    return len(_CLASS_TRANSITION.findall(value))


def is_distinctive(value: str) -> bool:
    """Return True unless the secret `value` could be a common word, a phrase or a short number."""
    if len(value) < 6 or _NUMBER.fullmatch(value):
        return value.isdigit() and len(value) >= 12
    if len(value) >= 20 or is_random(value):
        return True
    has_digit = any(map(str.isdigit, value))
    if not is_word_sequence(value):
        return has_digit or len(value) >= 10
    is_compound = has_digit or len(re.findall(r"[-_ ]|[a-z][A-Z]", value)) > 1
    return is_compound and len(value) >= 12 and not count_technical_words(value)
