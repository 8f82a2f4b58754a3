"""Classifies a word by what it implies about the values near it."""

import re
from enum import IntEnum
from functools import lru_cache

from mcp_shell.secrets.names import NameKind, classify_name, is_identifier_name, normalize_name


def _compile_words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{alternatives})(?:_|$)")


_PASSWORD_WORDS = _compile_words(
    r"\w*(?:pass_?(?:word|wd|phrase)|secret|passwort)\w*|[a-z]*(?<!by)(?<!com)(?<!sub)pass|[a-z]*pwd?|psk|creds?|credentials?"
    r"|(?:r[ow]|trap)?community"
)
_KEY_WORDS = _compile_words(
    r"[a-z]*(?:keys?|tokens?|cookies?)|sk|pat|pin|wallet|provider|salts?|[a-z]*auth|auth(?:enti|oriz)[a-z]+|bearer|hmac|jwt|t?otp"
    r"|seed|dsn|private|(?:en|de)?crypt[a-z]*|cipher|sign(?:ing)?|api|appid|access|refresh"
    r"|fernet|unseal|unlock|dns|basic"
)
# These precede a user's name and then a password, as in `connect(host, "root", "…")`.
_ACCOUNT_WORDS = _compile_words(
    r"dav(?:fs)?|[a-z]*users?(?:name|list|add|db)?|log_?(?:in|on)s?|root|[a-z]*admins?|administrator"
    r"|[a-z]*accounts?|connect(?:ion)?|bind|acl|ssid|wi_?fi|wlan|wpa|pdo|[a-z]*sql[a-z]*|smtp|imap"
    r"|ldap|s?ftp|sasl|realm|radius|vpn|proxy|sa|database|db|jdbc|mongo(?:db)?|redis|mqtt|ssh|mail|identify|sudo"
)
_PASSWORD_OPTION = re.compile(r"-[aAkpPUuwX]|/p|-t")
_PUBLIC_WORDS = _compile_words(
    r"pub(?:lic|lishable|key)?|site|gpg|pgp|recv|keyserver|cache|integrity|checksums?|hashes|h_1"
    r"|etag|crt|nonce|ref|uses|class|type|algorithm|method|cert(?:ificate)?s?|existing|kid"
    r"|idempotency|page|authors?|commits?|blob|tree|thumbprint|signature|cursor|verification|ul?id|ssid"
)
_IDENTIFIER_WORDS = _compile_words(r"ids?|[ug]uid|etag|hash|digest|checksum|nonce|commit|sha")
_MAX_FILE_NAME_CHARS = 40


class Cue(IntEnum):
    NONE = 0
    ACCOUNT = 1
    """A user or a connection, which may come with a password."""
    KEY = 2
    PASSWORD = 3


@lru_cache(maxsize=4096)
def classify_cue(word: str) -> Cue:
    if _PASSWORD_OPTION.fullmatch(word):
        return Cue.ACCOUNT
    words, kind = normalize_name(word), classify_name(word)
    if kind is NameKind.PASSWORD:
        return Cue.PASSWORD
    if "hmac" in words or not is_public_name(word):
        if _PASSWORD_WORDS.search(words):
            return Cue.PASSWORD
        if kind or _KEY_WORDS.search(words):
            return Cue.KEY
    return Cue.ACCOUNT if _ACCOUNT_WORDS.search(words) else Cue.NONE


def classify_file_cue(name: str) -> Cue:
    """Return the cue of a file's `name`, in which a word such as `api` says little."""
    cue = classify_cue(name[-_MAX_FILE_NAME_CHARS:])
    return cue if re.search("(?i)key|token|cookie|auth", name) or cue is not Cue.KEY else Cue.NONE


def announces_identifier(word: str) -> bool:
    return bool(_IDENTIFIER_WORDS.search(normalize_name(word)))


@lru_cache(maxsize=4096)
def is_public_name(name: str) -> bool:
    """Return True if the value of `name` is no secret, although it may look like one."""
    return not (classify_name(name) >= NameKind.TOKEN or "passw" in name.lower()) and (
        is_identifier_name(name) or bool(_PUBLIC_WORDS.search(normalize_name(name)))
    )
