"""Extracts the secret values of a whole file, where their names and structure are visible."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_shell.secrets.detection import detect_secrets
from mcp_shell.secrets.formats import XML_TEXT_KEY, parse_document
from mcp_shell.secrets.names import NAME_HINTS, NameKind, classify_name, is_identifier_name
from mcp_shell.secrets.nearby_values import find_nearby_secrets
from mcp_shell.secrets.values import (
    is_distinctive,
    is_literal_secret,
    is_passphrase,
    is_random,
    is_reference,
    is_word_sequence,
)

PUBLIC_KEY_PATTERN = (
    r"-----BEGIN (?:[A-Z\d ]{0,20}(?:CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL)[A-Z ]{0,10})-----"
    r"[^-]*+(?:-----END [A-Z\d ]+-----)?"
    r"|(?:ssh-(?:rsa|ed25519)|-nistp\d+|@openssh\.com) AAAA[\w+/=]+"
    r"""|(?<=["'])AAAA[BC]3Nza[\w+/=]+"""
)
"""Certificates and public keys, which share some of their bytes with the private key."""

# In `{name: DB_PASSWORD, value: x}`, one key gives the name of the other's value.
_LABEL_KEYS = frozenset({"name", "key", "parameterkey", "optionname", "id"})
_VALUE_KEYS = frozenset({"value", "default", "defaultvalue", "parametervalue", XML_TEXT_KEY})
_FILE_PATH = re.compile(r"\A\.?/[a-z.]+/|\.(?:json|ya?ml|pem|key|txt|p12)\Z")
_QUALIFIED_PASSWORD = re.compile(r"(.{10,})@[a-z][a-z,]*")
_MAX_PARSED_CHARS = 256 * 1024


def extract_secrets(path: str, text: str) -> set[str]:
    """Return the secrets in `text`, which is the contents of the readable file at `path`."""
    values = {span.value for span in detect_secrets(text)}
    values |= find_nearby_secrets(path, re.sub(PUBLIC_KEY_PATTERN, "", text))
    if len(text) <= _MAX_PARSED_CHARS and any(map(text.lower().__contains__, NAME_HINTS)):
        for name, value, is_declared in _iter_settings(path, text) or ():
            if _is_secret_setting(name, value) or (is_declared and not is_reference(value)):
                values.add(value)
    # In `password@database`, only the tool knows where the password ends.
    return values | {match[1] for match in map(_QUALIFIED_PASSWORD.fullmatch, values) if match}


def extract_hidden_secrets(path: str, text: str) -> set[str]:
    """Return the secrets in `text`, which is the contents of the hidden file at `path`.

    Such a file exists to store secrets, so every random value counts, whatever its name. Other
    values, such as a region or a host name, also occur in ordinary text and are not returned.
    """
    values = extract_secrets(path, text)
    text = re.sub(PUBLIC_KEY_PATTERN, "", text)
    if (settings := _iter_settings(path, text)) is not None:
        for name, value, _ in settings:
            if classify_name(name) >= NameKind.TOKEN and _is_opaque(value):
                values.add(value)
            elif not is_identifier_name(name):
                values.update(_iter_random_parts(value))
    elif len(words := text.split()) == 1 and _is_opaque(words[0]) and "://" not in text:
        values.add(words[0])
    else:
        # A line of a key, or the last field of a line such as those of .pgpass.
        values.update(filter(is_random, re.findall(r"(?m)(?:^|:|= ?)([^\s:]{8,})\r?$", text)))
    return values


def _iter_settings(path: str, text: str) -> Iterator[tuple[str, str, bool]] | None:
    document = parse_document(path, text)
    return document and _iter_scalars("", document.data)


def _iter_scalars(name: str, data: Any) -> Iterator[tuple[str, str, bool]]:
    """Yield the name and value of each scalar in `data`, and whether it is declared a secret."""
    pending = [(name, data, False)]
    while pending:
        name, data, is_declared = pending.pop()
        if isinstance(data, list):
            pending += ((name, item, is_declared) for item in data)
        elif isinstance(data, dict):
            pending += _iter_children(name, data, is_declared)
        elif isinstance(data, str | int) and not isinstance(data, bool) and data != "":
            yield name, str(data).strip(), is_declared
            if is_declared:  # Kubernetes stores its secrets in base64.
                with suppress(ValueError):
                    decoded = binascii.a2b_base64(str(data), strict_mode=True).decode()
                    yield name, decoded.strip(), decoded.strip().isprintable()


def _iter_children(
    name: str, mapping: dict[str, Any], is_declared: bool
) -> Iterator[tuple[str, Any, bool]]:
    keys = {key: key.lower().lstrip("@") for key in mapping}
    labels = (mapping[key] for key, lowered in keys.items() if lowered in _LABEL_KEYS)
    # The children of an XML element are lists.
    labels = (label[0] if isinstance(label, list) and label else label for label in labels)
    label = next((label for label in labels if isinstance(label, str)), name)
    is_sensitive = mapping.get("sensitive") is True or mapping.get("type") == "secret"
    for key, value in mapping.items():
        if keys[key] in _VALUE_KEYS:
            yield label, value, is_declared or is_sensitive
        elif mapping.get("kind") == "Secret" and key in ("data", "stringData"):
            yield key, value, True
        elif classify_name(key) or not re.search(r"(?i)(?:secret|password|token|key)s$", name):
            yield key, value, is_declared
        else:  # In `passwords: {admin: x}`, the parent names the value.
            yield (key if is_identifier_name(key) else f"{key}_{name}"), value, is_declared


def _is_secret_setting(name: str, value: str) -> bool:
    kind = classify_name(name)
    if " " in value:  # A passphrase, unless it is a label or a description.
        is_phrase = value.islower() and value.count(" ") < 8 and "phrase" in name.lower()
        if not (
            kind is NameKind.PASSWORD and (is_phrase or name.isupper() or is_passphrase(value))
        ):
            return False
    return "\n" not in value and is_literal_secret(name, kind, value)


def _is_opaque(value: str) -> bool:
    return is_distinctive(value) and not is_reference(value) and not _FILE_PATH.search(value)


def _iter_random_parts(value: str) -> Iterator[str]:
    """Yield `value` if it is random or, for a URL or a list, each part that is."""
    if re.search(r"://|[\s,;]", value):
        parts = re.split(r"[\s,;/?&=:@\"']", re.sub(r"://(?:[^/@]*@)?[^/\s]*", " ", value))
        yield from (part for part in parts if len(part) >= 16 and is_random(part))
    elif is_random(value) and not (is_reference(value) or is_word_sequence(value)):
        yield value
