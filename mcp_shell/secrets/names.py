"""Classifies the name of a setting, a variable or an option by how strongly it implies a secret."""

import re
from enum import IntEnum
from functools import lru_cache

NAME_HINTS = (
    "pass", "pw", "secret", "token", "key", "auth", "credential", "identified", "sess", "psk",
    "salt", "pepper", "kennwort", "senha", "contrasena", "wachtwoord",
)  # fmt: skip
"""Substrings of which every secret name contains one. Searching for them is cheap."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# These patterns match the end of a name, with its words joined by "_".
_QUALIFIER = r"(?:_(?:\d+|prod(?:uction)?|live|staging|dev|old|new|value|b_64|base_64|hex))?$"
_PASSWORD_NAME = re.compile(
    r"(?:pass_?(?:word|wd|phrase|code|wort)|(?:require|store|key|ssh|db)pass|masterauth|^identified"
    r"|kennwort|senha|contrasena|wachtwoord|mot_?de_?passe|authtok|key_material|pre_?shared_?key"
    r"|(?:^|_)(?:pwd|psk)|(?:_|bind|root)pw"
    r"|(?:^|(?:db|sql|user|admin|root|smtp|mail|ftp|ssh|auth|proxy|redis|default)_?)pass)"
    + _QUALIFIER
)
_TOKEN_NAME = re.compile(
    r"(?:(?:api|access|account|app|application|auth|client|consumer|encryption|license|master"
    r"|private|secret|service|shared|signing|subscription|admin|deploy|write|jwt|hmac)"
    r"_?key(?:_base|_data)?|secret|token|credentials?|(?:^|_)(?:auth|pass|pwd|psk|pepper)"
    r"|secret_(?:id|access|string)|sess(?:ion)?_?id)" + _QUALIFIER
)
_AMBIGUOUS_NAME = re.compile(
    r"(?:keys?|salt|secrets|tokens|passwords|pw|(?:^|_)pat|cookie|bearer|encrypt|community"
    r"|pass(?:word|wd)_hash|authorization)" + _QUALIFIER
)
# These words indicate the name of a secret, a flag about one, or a tokenizer or pagination token.
_NON_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:use|has|is|show|hide|allow|ask|forgot|invalid|no|existing)_"
    r"|pub(?:lic)?_(?!\w*(?:password|secret)$)"
    r"|(?:pull|tls|bos|eos|pad|unk|sep|cls|mask|page|next|start|end|continuation|idempotency|cache"
    r"|gpg|authenticity)_(?:token|key|secret)s?(?:_|$))"
)
_IDENTIFIER_NAME = re.compile(
    r"(?:^|_)(?:id|uuid|guid|sha(?:_\d+)?|[a-z]*hash|digest|commit|rev(?:ision)?|version|tag|image|host"
    r"|hostname|domain|agent|region|bucket|name|user|username|model|path|dir|file|arn|fingerprint)$"
)


class NameKind(IntEnum):
    """What a name implies about its value, in increasing order of certainty."""

    ORDINARY = 0
    AMBIGUOUS = 1
    """A secret only if the value is random, as for `key` or `salt`."""
    TOKEN = 2
    """A secret unless the value is an identifier."""
    PASSWORD = 3
    """A secret even if the value is a word."""


@lru_cache(maxsize=4096)
def classify_name(name: str) -> NameKind:
    words = normalize_name(name)
    if _NON_SECRET_NAME.search(words):
        return NameKind.ORDINARY
    if (_PASSWORD_NAME.search(words) and name != "pwd") or name.endswith("_PASS"):
        return NameKind.PASSWORD
    if _TOKEN_NAME.search(words) or name.endswith(("_KEY", "_SALT")):
        return NameKind.TOKEN
    return NameKind.AMBIGUOUS if _AMBIGUOUS_NAME.search(words) else NameKind.ORDINARY


def is_identifier_name(name: str) -> bool:
    """Return True if `name` implies an identifier, which may look random and yet be public."""
    return bool(_IDENTIFIER_NAME.search(normalize_name(name)))


def normalize_name(name: str) -> str:
    """Return the words of `name` in lowercase, joined by underscores."""
    return "_".join(_WORD.findall(name)).lower()
