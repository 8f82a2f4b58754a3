"""Recognizes the files whose secrets are not real, and secret-named files that contain none."""

import os
import re
from collections.abc import Iterable

from mcp_shell.secrets.detection import detect_secrets
from mcp_shell.secrets.file_kinds import FileKind, classify_file
from mcp_shell.secrets.file_values import PUBLIC_KEY_PATTERN, extract_secrets
from mcp_shell.secrets.names import classify_name
from mcp_shell.secrets.values import is_random, is_sequential

_SAMPLE_DATA_PATH = re.compile(
    r"(?:^|/)(?:(?:\w+[_-])?tests?|testing|__tests__|_*mocks?_*(?:data)?|specs?|e2e|cypress|test_?data|testFixtures|fuzz(?:ing)?"
    r"|(?:__)?(?:fixtures|snapshots)(?:__)?|locales?|i18n|l10n|lang|translations)/"
    r"|(?:^|/)(?:test_[^/]*|tests\.(?:py|rs)|conftest\.py|[^/]*[._](?:test|spec)\.\w+|[^/]*Tests?\.\w+)$"
)
_DOCUMENTATION_SUFFIXES = (".md", ".mdx", ".markdown", ".adoc")
_DOCUMENTATION_PATH = re.compile(r"\.(?:mdx?|rst|adoc|tt)$|(?:^|/)(?:docs?|documentation)/")
_COMMENT = re.compile(r'''(?m)^[ \t]*(?:(?:#(?!define)|//|\*|>>>).*|r?"""(?s:.*?)""")''')
_CERTIFICATE_SUFFIXES = (".pem", ".crt", ".cer", ".key")
_TEMPLATE_EXPRESSION = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|\$\{\w+\}")
# The lines of a template that contain no value, once its expressions are removed.
_STRUCTURAL_LINE = re.compile(
    r"""[\s"',{}\[\]-]*(?:(?:export )?[\w./-]*["']?\s*[:=][\s"',{}\[\]|>-]*(?:true|false)?)?"""
    r"|\s*(?:- )?(?:apiVersion|kind|name|namespace|type|app|chart|release|heritage|component"
    r"""|"?[\w.-]+\.(?:io|sh)/[\w.-]+"?): .*|\s*#.*"""
)


def is_sample_data_path(relative_path: str) -> bool:
    """Return True if `relative_path` is a test or a translation, where passwords are not real."""
    return bool(_SAMPLE_DATA_PATH.search(relative_path))


def is_documentation_path(relative_path: str) -> bool:
    return bool(_DOCUMENTATION_PATH.search(relative_path))


def select_examples(relative_path: str, text: str, values: Iterable[str]) -> set[str]:
    """Return the `values` that are only examples in `text`, the contents of a tracked file.

    In a test, all are. In documentation and comments, all are but a generated value under a secret
    name, which may have been pasted by mistake.
    """
    present_values = {value for value in values if value in text}
    if is_sample_data_path(relative_path):
        return present_values
    if not is_documentation_path(relative_path):
        if (
            not present_values
            or classify_file(os.path.basename(relative_path), text) != FileKind.SOURCE
        ):
            return set()
        code = _COMMENT.sub("", text)
        present_values = {value for value in present_values if value not in code}
    generated_values = {
        value
        for value in present_values
        if len(value) >= 12 and is_random(value) and not is_sequential(value)
    }
    if generated_values:
        generated_values &= {span.value for span in detect_secrets(text)}
    return present_values - generated_values


def may_be_public(path: str) -> bool:
    """Return False if `is_public_file` is False for `path`, whatever its contents."""
    suffixes = (".npmrc", ".yaml", ".yml", ".json", ".toml", ".j2", ".tpl", ".tmpl", ".erb")
    return path.lower().endswith(_DOCUMENTATION_SUFFIXES + _CERTIFICATE_SUFFIXES + suffixes)


def is_public_file(path: str, text: str) -> bool:
    """Return True if `text` is documentation, a template, a certificate or a plain .npmrc."""
    name = os.path.basename(path).lower()
    remainder = re.sub(PUBLIC_KEY_PATTERN, "", text)
    if not may_be_public(path) or extract_secrets(path, text):
        return False
    if name.endswith(_CERTIFICATE_SUFFIXES):
        # The lines between the certificates of a bundle describe them.
        is_description = re.compile(r"(?!.*PRIVATE)\s*(?:#.*|[\w ]+[:=].*|=*)").fullmatch
        return remainder != text and all(map(is_description, remainder.splitlines()))
    words = re.findall(r"[\w+=-]{12,}", re.sub(r"https?://\S+", "", remainder))
    if any(map(is_random, words)):
        return False
    if name.endswith(_DOCUMENTATION_SUFFIXES):
        return True
    literal_text = _TEMPLATE_EXPRESSION.sub("", text)
    if name.endswith(".npmrc"):
        settings = re.findall(r"""([\w-]+)[ \t]*=[ \t"']*[^\s"']""", literal_text)
        has_credential = any(classify_name(key) and key != "always-auth" for key in settings)
        return not has_credential and not re.search(
            r"://[^/\s]*[^/\s:]@|^\s*[^\s#;=]+$", literal_text, re.M
        )
    return literal_text != text and all(map(_STRUCTURAL_LINE.fullmatch, literal_text.splitlines()))
