"""Builds the redacted copy of a hidden file: the same format and names, without the values."""

import json
import re
from contextlib import suppress
from typing import Any

from mcp_shell.secrets.files import decode_text, read_binary_file
from mcp_shell.secrets.formats import parse_document
from mcp_shell.secrets.names import NAME_HINTS, NameKind, classify_name, normalize_name
from mcp_shell.secrets.values import is_random

HIDDEN_NOTICE = b"# This file is hidden because it may contain secrets.\n"
"""The contents of a copy that shows nothing. Most formats read it as a comment."""

_BOOLEAN = re.compile(r"(?i)true|false|yes|no|on|off")
_SHORT_NUMBER = re.compile(r"-?\d{1,5}(?:\.\d{1,3})?")
_LONG_NUMBER_PLACEHOLDER = 999_999_999
_URL_SCHEME = re.compile(r"(?:jdbc:)?[a-z][a-z\d+]{1,24}:///?")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_NUMERIC_SECRET_WORDS = frozenset({"pin", "otp", "code", "cvv", "cvc", "seed"})
_QUANTITY_WORDS = frozenset(
    {"max", "min", "length", "size", "limit", "count", "ttl", "timeout", "port", "rounds", "expire",
     "expires", "expiry", "expiration", "lifetime", "age", "seconds", "minutes", "hours", "days"}
)  # fmt: skip


class Redactor:
    """Builds redacted copies. Equal values get equal placeholders, in all of its copies."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}

    def redact_file(self, path: str) -> bytes:
        """Return the redacted contents of `path`, or `HIDDEN_NOTICE` if it has no known format."""
        data = read_binary_file(path) or b""
        return self.redact_text(path, decode_text(data), json.detect_encoding(data))

    def redact_text(self, path: str, text: str, encoding: str = "utf-8") -> bytes:
        if document := parse_document(path, text):
            with suppress(ValueError, RecursionError):
                data = self._redact_data("", document.data)
                return document.format.serialize(data).encode(encoding)
        return HIDDEN_NOTICE

    def _redact_data(self, name: str, data: Any) -> Any:
        if isinstance(data, list):
            return [self._redact_data(name, item) for item in data]
        if isinstance(data, dict):
            # A number is judged by all the names above it, as in `passwords: {admin: 1234}`.
            labels = " ".join(str(data[key]) for key in ("name", "key", "@key") if key in data)
            return {
                self._redact_name(key): self._redact_data(f"{name} {labels}\n{key}", value)
                for key, value in data.items()
            }
        if data is None or data == "" or _is_harmless(name, str(data)):
            return data
        if isinstance(data, int | float) or str(data).isdigit():
            if not _suggests_secret(name):
                return type(data)(_LONG_NUMBER_PLACEHOLDER)
            return self._get_placeholder(str(data))
        return self._redact_string(name, str(data))

    def _redact_name(self, name: str) -> str:
        """Return `name`, or a placeholder if it is itself a secret, as in a table of tokens."""
        is_secret = re.search(r"://[^/]*@", name) or any(
            is_random(word) and len(word) >= 10 for word in re.findall(r"[A-Za-z\d+/-]+", name)
        )
        return self._get_placeholder(name) if is_secret else name

    def _redact_string(self, name: str, value: str) -> str:
        """Return a placeholder with the type of `value`, so that a loader's validation passes."""
        if value.startswith(("[", "{")):
            with suppress(ValueError):
                return json.dumps(self._redact_data(name, json.loads(value)))
        placeholder = self._get_placeholder(value)
        if scheme := _URL_SCHEME.match(value):
            is_path = scheme[0].endswith("///")
            return scheme[0] + (placeholder if is_path else f"{placeholder}.invalid/redacted")
        return f"{placeholder}@example.com" if _EMAIL_ADDRESS.fullmatch(value) else placeholder

    def _get_placeholder(self, value: str) -> str:
        return self._placeholders.setdefault(value, f"redacted-{len(self._placeholders) + 1}")


def _is_harmless(name: str, value: str) -> bool:
    if _BOOLEAN.fullmatch(value):
        return classify_name(name.rpartition("\n")[2]) < NameKind.TOKEN or value.lower() in (
            "true",
            "false",
        )
    return bool(_SHORT_NUMBER.fullmatch(value)) and not _suggests_secret(name)


def _suggests_secret(name: str) -> bool:
    """Return True if a number under `name`, which has one line per level, may be a secret."""
    own_name = name.rpartition("\n")[2]
    if classify_name(own_name) is NameKind.PASSWORD:
        return True
    if _QUANTITY_WORDS.intersection(normalize_name(own_name).split("_")):
        return False
    words = normalize_name(name)
    return any(hint in words for hint in NAME_HINTS) or bool(
        _NUMERIC_SECRET_WORDS.intersection(words.split("_"))
    )
