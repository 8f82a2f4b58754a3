"""Quote removal for `$'...'` strings and for bash's xtrace output."""

import re

_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|c(.)|(.))",
    re.DOTALL,
)
_SIMPLE_ESCAPES = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'|'([^']*)'|\\(.)", re.DOTALL)
_TRACED_WORD = re.compile(r"(?:\$'(?:[^'\\]|\\.)*'|'[^']*'|\\.|[^ ])+", re.DOTALL)


def split_xtrace_line(line: str) -> list[str]:
    """Split `line`, a line of `set -x` output, into unquoted arguments."""
    return [_QUOTED.sub(_remove_quotes, word) for word in _TRACED_WORD.findall(line)]


def _remove_quotes(match: re.Match[str]) -> str:
    return decode_ansi_c(match[1]) if match[1] else match[2] or match[3] or ""


def decode_ansi_c(text: str) -> str:
    """Return the value of the ANSI-C string `$'text'`.

    Escapes denote bytes, so several may combine into one character.
    """
    value = _ESCAPE.sub(_decode_escape, text.encode(errors="replace"))
    return value.partition(b"\0")[0].decode(errors="replace")


def _decode_escape(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, control, letter = match.groups()
    if octal or hexadecimal:
        return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
    if code_point:
        return chr(min(int(code_point[1:], 16), 0x10FFFF)).encode(errors="replace")
    if control:
        return bytes([control[0] & 0x1F])
    return bytes([_SIMPLE_ESCAPES[letter[0]]]) if letter[0] in _SIMPLE_ESCAPES else match[0]
