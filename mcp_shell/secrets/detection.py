"""Detects secrets in text of unknown format: by a vendor's key format, by syntax or by name.

Only patterns with almost no false positives are used, because a masked line of source code would
mislead an agent like any other silent error.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from mcp_shell.secrets.named_values import iter_named_secrets
from mcp_shell.secrets.names import NAME_HINTS
from mcp_shell.secrets.values import EXAMPLE_PASSWORD, is_reference

# The pattern that follows each key prefix. Every lookahead is bounded to keep searches linear.
_PATTERNS_BY_PREFIX = {
    # Excludes short hyphenated words, such as the CSS class sk-fading-circle-delay-1.
    "sk-": (
        r"(?!(?>(?:(?:[a-z]{1,15}(?![a-z])(?:[A-Z][a-z]{2,15})*|(?:[A-Z][a-z]{2,15})+"
        r"|[a-z]{0,6}\d{1,4})(?:[-_]+|\b)){1,20})(?![\w-]))[\w-]{20,}"
    ),
    **dict.fromkeys(("sk_live_", "sk_test_", "rk_live_", "rk_test_"), r"\w{16,}"),
    "gh": r"[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"\w{22,}",
    "glpat-": r"[\w-]{20,}",
    "xox": r"[abeprs]-[\w-]{10,}",
    **dict.fromkeys(("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    "AIza": r"[\w-]{35}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "npm_": r"[A-Za-z0-9]{36}",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "AGE-SECRET-KEY-": r"1[A-Z\d]{58}",
    **dict.fromkeys(
        ("whsec_", "dop_v1_", "shpat_", "hvs.", "GOCSPX-", "ya29."), r"(?=[\w-]{0,60}\d)[\w-]{24,}"
    ),
    **dict.fromkeys(("gsk_", "xai-", "pplx-", "r8_", "lin_api_", "ntn_"), r"[A-Za-z\d]{36,}"),
    **dict.fromkeys(("dckr_pat_", "glrt-", "glsa_", "sntrys_", "tskey-"), r"[\w=+/-]{20,}"),
    "dapi": r"[a-f\d]{32}\b",
    "ATATT3": r"[\w=-]{40,}",
    "xapp-": r"\d-[\w-]{20,}",
    "pypi-": r"AgE[\w-]{40,}",
    "eyJ": r"(?<![-_]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
# A key starts at a word boundary, or after a string escape, a URL escape or an ANSI color code.
_WORD_START = (
    r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[\dA-F][\dA-F]{0})"
    r"|(?<=\x1b\[[Km]{0})|(?<=[\[;\d]\dm{0}))"
)
_PASSWORD_OPTIONS = {
    "curl": r"""(?:-u ?|--user[ =])["']?[\w.@+-]{0,100}:""",
    "mysql": r"-p(?![\d.]+:\d)",  # Not a port mapping of `docker run`.
    "mongo": r"-p (?![\d.]+:\d|\d{2,5}\b)",
    **dict.fromkeys(("docker login", "podman login", "az login", "oc login"), "-p "),
    "sqlcmd": "-P ?",
    "ldapsearch": "-w ",
    "openssl": "pass:",
    "redis-cli": "-a ",
    "sshpass": "-p ?",
    "ipmitool": "-P ",
    "mosquitto_": "-P ",
    "smbclient": r"-U ?[\w.\\/-]{1,100}%",
    "sqlplus": r"\w{1,30}/(?=[^\s@]{1,100}@)",
}
# Calls with a password among their arguments, and the number of arguments before it.
_CREDENTIAL_CALLS = {
    **dict.fromkeys((".login(", "auth=(", "BasicAuth(", "NetworkCredential(", "WiFi.begin("), 1),
    **dict.fromkeys(
        ("PasswordCredentials(", "PasswordAuthentication(", "jwt.sign(", "jwt.encode("), 1
    ),
    **dict.fromkeys(("getConnection(", "mysqli(", "mysqli_connect(", "mysql_connect(", "PDO("), 2),
    **dict.fromkeys(("DBI->connect(", "PlainAuth("), 2),
}
_ARGUMENT = rf"""(?!{EXAMPLE_PASSWORD}(?![^\s"']))[^\s"'`$<{{\[\\][^\s"'`\\]*"""
# Each pattern is keyed by a literal substring, which is much cheaper to search for.
_KEY_PATTERNS = {
    **{
        start: re.escape(start) + _WORD_START.format(re.escape(start)) + suffix_pattern
        for start, suffix_pattern in _PATTERNS_BY_PREFIX.items()
    },
    "/api/webhooks/": r"/api/webhooks/\d{17,20}/(?P<secret>[\w-]{30,})",
    "hooks.slack.com/": r"hooks\.slack\.com/services/T\w+/B\w+/(?P<secret>(?!X{4})\w{20,})",
    "-----BEGIN": (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\r?\n|\\n| (?=[A-Za-z0-9+/]{40}))"
        # Each line may have a prefix from grep -n, cat -n or a diff.
        r"(?P<secret>(?>(?:[^\n]{0,200}?[A-Za-z0-9+/=]{16}[^\n]*?(?:\n|\Z|(?=-----END))"
        r"|[^\n]{0,200}?(?:Proc-Type|DEK-Info):[^\n]*\n|[^\n]{0,200}\n(?=[^\n]{0,200}-----END)"
        r"|\r?\n)+))"
    ),
    # The end of a private key, as `tail` prints it.
    "PRIVATE KEY": (
        r"(?m)^(?P<secret>(?>(?:[A-Za-z0-9+/=]{2,80}+\r?\n){1,120}))"
        r"-----END [A-Z ]{0,20}PRIVATE KEY"
    ),
}
_SYNTAX_PATTERNS = {
    "earer ": r"\b[Bb]earer (?P<secret>(?=[\w.~+/-]*\d)[\w.~+/-]{20,}=*)",
    "uthorization": (
        r"""uthorization\\?["']?[:=,] ?\\?["']?(?i:basic|bearer|token|bot|api-?key) """
        r"(?P<secret>(?=[\w.~+/:-]{0,200}?(?:\d|=|[a-z][A-Z]{2}))[\w.~+/:-]{6,}+=*+)(?![({])"
    ),
    # Excludes a port followed by another field. Without a password, a long user name is a token.
    "://": (
        rf"://(?:[\w.%+~@\\-]{{0,100}}:(?!\d{{1,5}}[;&?#:])"
        rf"(?!(?:{EXAMPLE_PASSWORD}|[A-Z]+_[A-Z_]+)@(?![\w!#$%^&*+.-]*@))"
        r"|(?=[\w-]{20,200}@)(?=[A-Za-z_-]*\d[\w-]*?[A-Za-z]\d))"
        # A password may contain a slash, unless it could be a port followed by a path.
        r"""(?P<secret>[^\s/@$<{%*\["'\\,|][^\s/"'`\\,|<>]{0,200}"""
        r"|(?<=:)[A-Za-z][\w+=-]{0,60}(?:/[\w+=-]{1,60}){1,3}|(?<=:)\d+[A-Za-z][\w+=/-]{0,90})"
        r"@(?=[\w\[$<{])"
    ),
    **{
        name: rf"""{name}\w{{0,7}} (?:(?:(?!&&)[^\n|;]){{0,200}}? )??{option}"""
        rf"""["']?(?P<secret>{_ARGUMENT})"""
        for name, option in _PASSWORD_OPTIONS.items()
    },
    "@tcp(": rf"\b\w{{1,40}}:(?!{EXAMPLE_PASSWORD}@)"
    rf"(?P<secret>[^\s\"'$<{{%:][^\s\"'@]{{0,100}}+)@tcp\(",
    **{
        name: rf"""{re.escape(name)}(?:[^()\n,]{{1,200}}, ?){{{argument_count}}}"""
        rf"""["'](?P<secret>{_ARGUMENT})["'][),]"""
        for name, argument_count in _CREDENTIAL_CALLS.items()
    },
    "-SecureString ": rf"""-SecureString (?:-String )?["'](?P<secret>{_ARGUMENT})""",
    "auth-pass ": rf"(?m)^sentinel auth-pass \S+ (?P<secret>{_ARGUMENT})",
    "stats auth ": rf"stats auth [\w.-]+:(?P<secret>{_ARGUMENT})",
    "sig=": r"[?&;]sig=(?P<secret>[\w%+/=]{30,})",
    "jdbc:oracle:": rf"jdbc:oracle:\w+:\w+/(?!{EXAMPLE_PASSWORD}@)(?P<secret>[^\s@$]{{1,100}})@",
}
HINTS = (*map(str.lower, (*_KEY_PATTERNS, *_SYNTAX_PATTERNS)), *NAME_HINTS)
"""Lowercase substrings. Text that contains none of them has no detectable secret."""


class SecretSpan(NamedTuple):
    start: int
    end: int
    value: str
    """The secret, of which the span may be a part or an encoding."""
    is_certain: bool = False
    """Whether it has a vendor's key format or comes from a hidden file, so is no test data."""


def detect_secrets(text: str) -> list[SecretSpan]:
    """Return the spans of the secrets in `text`. They are unordered, and may overlap."""
    if len(text) < 6:
        return []
    spans = [
        SecretSpan(start, end, text[start:end], is_certain=True)
        for start, end in _iter_pattern_spans(text, _KEY_PATTERNS)
    ]
    spans += (
        SecretSpan(start, end, text[start:end])
        for start, end in (*_iter_pattern_spans(text, _SYNTAX_PATTERNS), *iter_named_secrets(text))
        if not is_reference(text[start:end])
    )
    return spans


def _iter_pattern_spans(text: str, patterns: Mapping[str, str]) -> Iterator[tuple[int, int]]:
    for hint, pattern in patterns.items():
        if hint in text:
            for match in _compile_pattern(pattern).finditer(text):
                yield match.span(match.re.groupindex.get("secret", 0))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
