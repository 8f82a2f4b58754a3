"""Finds the secrets of a file by their shape and the words near them, whatever its syntax.

A directive, a call, a command and a table all put a credential near a word that announces it. The
less a value resembles a secret, the closer and the more specific that word must be.
"""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.secrets.cues import Cue, classify_cue, classify_file_cue, is_public_name
from mcp_shell.secrets.file_kinds import FileKind, classify_file
from mcp_shell.secrets.names import normalize_name
from mcp_shell.secrets.shapes import INFLECTED_WORD, Shape, classify_value, is_unmistakable
from mcp_shell.secrets.token_search import iter_candidate_tokens
from mcp_shell.secrets.tokens import Label, Token
from mcp_shell.secrets.values import MIN_CHOSEN_CHARS, is_configured_secret, may_be_chosen
from mcp_shell.secrets.vocabulary import count_technical_words

_ALGORITHM = re.compile(r"""(?i:sha-?\d*|md5) +["']?""")
# `{password, "x"}` is a setting, but `["password", "email"]` is a list.
_LIST_SEPARATOR = re.compile(r"""(?!, ?(?:<<)?["']\Z).*[,;|)\]{\[]""")
_PASSWORD_OPTIONS = ("-p", "-P", "/p")
_PASSWORD_PREFIX = re.compile(r"\A(?:-p|[\w.-]+/)")  # An option or a user.
_HOST_SUFFIX = re.compile(r"@(?:[\w-]+\.[\w./-]+|\d)\Z")
_SECRET_URL = re.compile(r"(?i)hook|\bping|dsn|rpc|rtmp|mainnet|heartbeat|trigger|/push/|/bot\d")
_PASSWORD_LIST_NAME = re.compile(r"(?i)(?!.*\.(?:json|ya?ml|xml|sql)).*(?:pass|secret|user|login)")
_MAX_KEY_CHARS = 128
_MAX_OCCURRENCES = 3
_MAX_INFERRED_VALUES = 10  # A file with more is data, and they are its identifiers.


def find_nearby_secrets(path: str, text: str) -> set[str]:
    """Return the values in `text`, the contents of `path`, that are secrets by their context."""
    kind = classify_file(name := os.path.basename(path), text)
    file_cue = Cue.NONE if kind is FileKind.SOURCE else classify_file_cue(name)
    labeled_values: set[str] = set()
    inferred_values: set[str] = set()
    for token in iter_candidate_tokens(kind, text):
        if token.text.startswith("//"):
            inferred_values.update(_iter_url_secrets(token, kind))
        elif _is_configured_word(token, kind):
            labeled_values.add(token.text)
        elif (value := _select_candidate(token)) and not _has_public_label(token, value):
            if _is_labeled(token, classify_value(value), kind):
                labeled_values.add(value)
            elif _is_inferred(token, value, kind, file_cue):
                inferred_values.add(value)
    if kind is FileKind.DATA and file_cue < Cue.KEY:
        return labeled_values
    if len(inferred_values) > _MAX_INFERRED_VALUES and not _PASSWORD_LIST_NAME.match(name):
        return labeled_values
    return labeled_values | {value for value in inferred_values if not _is_symbol(value, text)}


def _is_symbol(value: str, text: str) -> bool:
    """Return True if `text` calls `value` or refers to it repeatedly, as code does with a name."""
    return f"{value}(" in text or text.count(value) > _MAX_OCCURRENCES


def _select_candidate(token: Token) -> str | None:
    """Return `token` or the password in it, if it has the shape of a secret."""
    text = token.text
    if "@" in text and token.follows_user:
        text = _HOST_SUFFIX.sub("", text)
    return next(filter(classify_value, (text, _PASSWORD_PREFIX.sub("", text))), None)


def _has_public_label(token: Token, value: str) -> bool:
    """Return True if the word before `token` names a public value, such as a user or a checksum."""
    name, separator = token.label
    return is_public_name(name) and not (
        "," in separator
        or _ALGORITHM.fullmatch(name + separator)  # It precedes a key in SNMP and NTP.
        or (token.follows_user and classify_value(value) < Shape.DIGEST)
    )


def _is_configured_word(token: Token, kind: FileKind) -> bool:
    """Return True if `token` is the value of a secret setting, although it may be a plain word."""
    text, line = token.text, token.line
    is_definition = kind is FileKind.PROSE and len(line.words) == 2 and ": " in line.text
    if not (kind is FileKind.CONFIGURATION or is_definition):
        return False
    is_long = len(text) >= MIN_CHOSEN_CHARS
    # In `auth = kim:x`, the name before the user announces the password.
    if token.follows_user and token.find_pair_cue() >= (Cue.ACCOUNT if is_long else Cue.KEY):
        is_word = may_be_chosen(text) and not count_technical_words(text)
        is_password = (
            text != token.label.text and "/" not in text and (is_word or bool(classify_value(text)))
        )
        return is_password and is_configured_secret("password", text) and not token.is_prose
    if not (is_long or token.is_quoted or token.ends_line):
        return False
    name, separator = token.label
    return is_configured_secret(name, text) and not (
        token.is_prose
        or _LIST_SEPARATOR.match(separator)
        or (separator.isspace() and (token.is_in_string or INFLECTED_WORD.fullmatch(text)))
    )


def _is_labeled(token: Token, shape: Shape, kind: FileKind) -> bool:
    """Return True if the word directly before `token` announces a secret of `shape`."""
    label = token.label
    cue = classify_cue(label.text)
    if shape is Shape.LONG_WORD:
        is_setting = cue is Cue.PASSWORD and label.is_assignment
        is_literal = kind is not FileKind.PROSE and not token.is_prose
        return is_literal and (is_setting or label.text in _PASSWORD_OPTIONS)
    if shape is Shape.WEAK_PASSWORD:
        return cue is Cue.PASSWORD
    return cue >= Cue.KEY


def _is_inferred(token: Token, value: str, kind: FileKind, file_cue: Cue) -> bool:
    """Return True if `value`, which is in `token`, is a secret by its shape and wider context."""
    shape, line_cue, block_cue = classify_value(value), token.find_cue_before(), Cue.NONE
    if kind is not FileKind.SOURCE:
        line_cue = max(line_cue, token.find_cue_after())
        block_cue = max(file_cue, token.line.header_cue)
    if token.line.is_comment and line_cue < Cue.PASSWORD:
        return False
    if shape >= Shape.DIGEST and max(line_cue, file_cue) < Cue.KEY and token.follows_id_name():
        return False
    if is_unmistakable(value) and _is_whole_value(token, kind):
        return True
    if shape >= Shape.DIGEST:
        return _is_inferred_key(token.label, shape, max(line_cue, block_cue))
    if token.follows_user and _HOST_SUFFIX.search(token.text):
        return True
    if shape is Shape.LONG_WORD:
        return _is_positional_word(token, kind, line_cue, file_cue)
    if kind is FileKind.SOURCE:
        return _is_password_argument(token, line_cue)
    if shape is Shape.WEAK_PASSWORD and token.label.is_assignment:
        has_key_name = classify_cue(token.label.text) is Cue.KEY
        return has_key_name or line_cue is Cue.PASSWORD or block_cue >= Cue.ACCOUNT
    is_announced = max(line_cue, block_cue) >= Cue.ACCOUNT
    return is_announced and (shape is Shape.STRONG_PASSWORD or not token.is_prose)


def _is_inferred_key(label: Label, shape: Shape, nearby_cue: Cue) -> bool:
    if shape is Shape.RANDOM:
        return nearby_cue >= Cue.ACCOUNT
    follows_account = classify_cue(label.text) is Cue.ACCOUNT and not label.is_assignment
    is_login = normalize_name(label.text).endswith(("login", "license", "licence"))
    return nearby_cue >= Cue.KEY or follows_account or is_login


def _is_password_argument(token: Token, line_cue: Cue) -> bool:
    is_argument = token.is_quoted and bool(re.search(r"[(,]", token.label.separator))
    if is_argument or token.follows_user:
        return line_cue >= Cue.ACCOUNT
    return token.is_quoted and line_cue is Cue.PASSWORD


def _is_positional_word(token: Token, kind: FileKind, line_cue: Cue, file_cue: Cue) -> bool:
    """Return True if the word `token` has the position of a password, which is after a user."""
    name, separator = token.label
    if kind is FileKind.PROSE or token.is_prose or token.label.is_assignment:
        return False
    if token.is_quoted:
        if re.search(r"\[[^({]*\Z", token.line.text[: token.start]):
            return False  # An item of a list.
        follows_string = separator.startswith(('",', "',"))
        return line_cue >= (Cue.ACCOUNT if follows_string else Cue.PASSWORD)
    is_last_field = kind is FileKind.CONFIGURATION and token.ends_line and "\\" not in separator
    return is_last_field and not classify_cue(name) and max(line_cue, file_cue) >= Cue.ACCOUNT


def _is_whole_value(token: Token, kind: FileKind) -> bool:
    """Return True if `token` is a setting or a whole string, and short enough to be a key."""
    if len(token.text) > _MAX_KEY_CHARS or not token.label.text or token.line.is_comment:
        return False
    if kind is FileKind.CONFIGURATION:
        return (
            token.follows_user
            or not token.label.separator.endswith(("|", ":"))
            or token.text.startswith("//")
        )
    return kind is FileKind.SOURCE and token.is_quoted


def _iter_url_secrets(token: Token, kind: FileKind) -> Iterator[str]:
    """Yield the path segments of the URL `token` that grant access, as those of a webhook do."""
    if _SECRET_URL.search(token.line.text, 0, token.end):
        min_shape = Shape.DIGEST
    elif kind is FileKind.CONFIGURATION and _is_whole_value(token, kind):
        min_shape = Shape.RANDOM
    else:
        return
    for parent, segment in pairwise(token.text.split("/")[2:]):
        if classify_value(segment) >= min_shape and not is_public_name(parent):
            yield segment
