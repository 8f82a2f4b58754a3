"""Classifies a value by how much it resembles a secret, regardless of its name."""

import re
from enum import IntEnum
from functools import lru_cache

from mcp_shell.secrets.values import count_class_transitions, is_random, is_reference, is_sequential
from mcp_shell.secrets.vocabulary import count_technical_words

# Terms whose digits say nothing about a password.
_TECHNICAL_TERM = re.compile(
    r"(?i:(?:sha|md|utf|ucs|base|aes|rsa|des|crc|ecdsa|secp|nistp|curve|int|float|win|arm|amd|aarch"
    r"|ipv?|tls|ssl|http|oauth|saml|python|java|jdk|php|iso|rfc|cve|ansi|latin|pkcs|pbkdf|argon"
    r"|blake|chacha|poly|krb|ubuntu|debian|centos|rhel|windows|mysql|postgres|sqlite|route|auth"
    r"|error|port|line|step|issue|bug|test|example)[-_#]?v?\d[\d_-]*"
    r"|(?:log|slf|neo)4j|k[389]s|i18n|l10n|a11y|e2e|x86(?:_64)?|x509|(?:ed|x)25519|mb[34]|b64|imap4|pop3"
    r"|^lib[a-z]+\d+|(?<=[a-z])(?:32|64)(?![\d!])|(?<!\d)(?:128|256|512)(?!\d)|\d+(?:ms|[smhd])$|ghsa-.*"
    r"|(?<![a-z\d])(?:[a-z]{1,2}\d+(?:(?:alpha|beta)\d+)?|\d+(?:[a-z]{1,2}|bits?))(?![a-z\d]))"
    r"|[A-Z](?:3|4|6|8|16|32|64|128|256|384|512)(?=[A-Z][a-z]|$)|(?<=[a-z])V\d"
)
INFLECTED_WORD = re.compile(r"[a-z]+(?:s|ing|ion|ed|ly|ment|ble|ity|ive|al|nce)")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_HEXADECIMAL = re.compile(r"(?i)(?:[a-z]{1,12}[-_.]){0,2}(?:0x)?(?:-?[\da-f]){20,}")
_SHORT_KEY = re.compile(r"[\da-f]{16,}|[A-Z\d]{4,6}(?:-[A-Z\d]{4,6}){3,}")
_NON_SECRET = re.compile(
    r"^[-.#%&*+@~^?]|^/[a-z.]|[^!-~À-ÿ]|\.[A-Za-z]{1,8}\d?$|\d\.\d+\.|\d{4}-\d\d|a-z|A-Z|0-9|%[sd]"
    r"|^\d+[-_+@]|^0x|%20|%[23][A-F]|%[\dA-F]{2}.*%|![rs]$|@\d\d?$"
)
_CONSTANT = re.compile(r"[A-Z\d]+(?:[-_][A-Z\d]+)+")
# Most tokens are a short word or a lowercase name.
_PLAIN_NAME = re.compile(r"[A-Z]?[a-z]{1,9}|[a-z-]*[_.][a-z_.-]*|[A-Z_]+")
MIN_SHAPED_CHARS = 6
_MIN_KEY_CHARS, _MAX_PASSWORD_CHARS = 20, 40


class Shape(IntEnum):
    """The form of a value. A higher one needs less context to be considered a secret."""

    ORDINARY = 0
    LONG_WORD = 1
    """Ten or more letters that are no technical term, such as `harborcastle`."""
    WEAK_PASSWORD = 2
    """Words with a number, such as `hunter42`, or a passphrase."""
    STRONG_PASSWORD = 3
    """A mix of three character classes, such as `Winter2026!`."""
    DIGEST = 4
    """Generated in one letter case, as a key, a checksum and a UUID all are."""
    RANDOM = 5
    """Generated in both letter cases."""


@lru_cache(maxsize=4096)
def classify_value(value: str) -> Shape:
    if (
        len(value) < MIN_SHAPED_CHARS
        or " " in value
        or _PLAIN_NAME.fullmatch(value)
        or is_reference(value)
    ):
        return Shape.ORDINARY
    if len(value) >= _MIN_KEY_CHARS and is_sequential(value):
        return Shape.ORDINARY
    if len(value) >= _MIN_KEY_CHARS and _is_generated(value):
        is_single_case = value.islower() or value.isupper() or _HEXADECIMAL.fullmatch(value)
        return Shape.DIGEST if is_single_case else Shape.RANDOM
    if _SHORT_KEY.fullmatch(value) and is_random(value) and not is_sequential(value):
        return Shape.DIGEST
    if len(value) > _MAX_PASSWORD_CHARS or _NON_SECRET.search(value) or "/" in value:
        return Shape.ORDINARY
    return _classify_password(value)


def is_unmistakable(value: str) -> bool:
    """Return True if no identifier resembles `value`, so that it needs no context."""
    shape = classify_value(value)
    return shape is Shape.RANDOM or (
        shape is Shape.STRONG_PASSWORD
        and all(re.search(pattern, value) for pattern in ("[a-z]", "^[^_]*[A-Z]"))
        and bool(
            re.search("[!#$&*@^]", value) or (len(value) >= 10 and not count_technical_words(value))
        )
    )


def is_punctuated_key(value: str) -> bool:
    """Return True if the brackets and separators in `value` are random characters, not syntax."""
    return is_random(value) and not (
        re.search(r"[a-z]{5}|[A-Z](?:[A-Z]{4}|[a-z]{3})|\\", value) or _NON_SECRET.search(value)
    )


def _is_generated(value: str) -> bool:
    if _HEXADECIMAL.fullmatch(value):
        return count_class_transitions(value) >= 3
    if (
        not value.isascii()
        or value.count(".") > 3
        or re.search(r"\.[a-z]{2,5}(?:$|[/@])|%\w\w%|%20", value)
    ):
        return False
    if value.islower() or value.isupper():
        return any(len(part) >= 16 and is_random(part) for part in re.split(r"[-_./]", value))
    word_chars = sum(map(len, _WORD.findall(value)))
    return is_random(value) and word_chars < 0.65 * len(value) and not _is_compound(value)


def _is_compound(value: str) -> bool:
    """Return True if `value` has more separators than base64 does, as a long identifier has."""
    return len(re.findall(r"[-_./]", value)) > max(3, len(value) // 7)


def _classify_password(value: str) -> Shape:
    if len(value) >= 10 and not re.search("[-_.]", value) and _is_generated(value):
        is_weak = value.islower() or (value.isalnum() and count_technical_words(value))
        return Shape.WEAK_PASSWORD if is_weak else Shape.STRONG_PASSWORD
    if re.fullmatch(r"[A-Za-z][a-z]{2,8}(?:-[A-Za-z][a-z]{2,8}){2,}(?:-?\d)?", value):
        is_identifier = count_technical_words(value) > value.count("-") // 4
        return Shape.ORDINARY if is_identifier else Shape.WEAK_PASSWORD
    if re.fullmatch(r"[a-z]{10,}\d?|(?=.{10})(?:[A-Z][a-z]{2,}){2,}", value):
        is_ordinary = count_technical_words(value) or INFLECTED_WORD.fullmatch(value)
        return Shape.ORDINARY if is_ordinary else Shape.LONG_WORD
    remainder = _TECHNICAL_TERM.sub("", value)
    digit_count = sum(map(str.isdigit, remainder))
    has_symbol = bool(re.search(r"[!#$%&*+@^?~]", remainder))
    if not digit_count or sum(map(str.isalpha, value)) < 4 or _CONSTANT.fullmatch(value):
        return Shape.ORDINARY
    if re.fullmatch(r"[\da-f]+", value) or re.search(r"\.(?!\d{2,4}$)|\d\.", value):
        return Shape.WEAK_PASSWORD if has_symbol else Shape.ORDINARY
    is_mixed_case = not (value.islower() or value.isupper())
    has_substitution = len(re.findall(r"[A-Za-z][013457]+(?=[A-Za-z])", remainder)) > 1
    if has_symbol or has_substitution:
        return Shape.STRONG_PASSWORD
    word_count, is_technical = len(_WORD.findall(value)), count_technical_words(value) > 0
    if is_mixed_case:
        if is_technical and word_count > 2:
            return Shape.ORDINARY
        return Shape.STRONG_PASSWORD if digit_count > 1 else Shape.WEAK_PASSWORD
    if re.fullmatch(r"\D*(?:0\d+|\d)\D*", remainder):  # A name, as `web01` and `node-2` are.
        is_name = is_technical or len(value) < 12 or "_" in value
    else:
        is_name = is_technical and bool(re.search("[-_]", value))
    return Shape.ORDINARY if is_name else Shape.WEAK_PASSWORD
