"""Redaction of the API keys in this process's environment from stored and displayed output."""

import json
import os

_KEY_VARIABLE_SUFFIXES = ("_API_KEY", "_TOKEN", "_SECRET")
# A shorter value is a placeholder for a local endpoint, and could be an ordinary word.
_MIN_KEY_LENGTH = 8


def redact_api_keys(content: bytes) -> bytes:
    """Replace each API key in `content`, raw or JSON-escaped, with the name of its variable."""
    for name, value in os.environ.items():
        key = value.strip()
        if (
            name.endswith(_KEY_VARIABLE_SUFFIXES)
            and len(key) >= _MIN_KEY_LENGTH
            and not key.isdigit()
        ):
            for encoded_key in (os.fsencode(key), json.dumps(key)[1:-1].encode()):
                content = content.replace(encoded_key, os.fsencode(f"[{name}]"))
    return content
