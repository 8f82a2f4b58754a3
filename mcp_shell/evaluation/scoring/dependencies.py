"""Recognition of a missing module or program, and of the command that installs it."""

import re

from mcp_shell.core.model import CallRecord

_SCANNED_CHARS = 2000
_MISSING_PATTERN = re.compile(
    r"(?:No module named|Cannot find (?:module|package)|command not found:) ['\"`]?(@?\w[\w-]*)"
    r"|: ([\w.+-]+): (?:command )?not found"
)
_INSTALL_PATTERN = re.compile(
    r"\b(?:pip[\d.x]*|uv|poetry|conda|mamba|npm|pnpm|yarn|bun|apt|apt-get|apk|dnf|yum|brew|cargo"
    r"|gem) +(?:-\S+ +)*(?:install|add|sync|ci|i)\b(?P<arguments>(?:(?! \d>)[^\n;&|>])*)"
)
# Modules and programs whose name is not a part of their package's name.
_PACKAGE_NAMES = {
    "bs4": "beautifulsoup",
    "cv2": "opencv",
    "pkg-resources": "setuptools",
    "rg": "ripgrep",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tsc": "typescript",
}


def find_missing_dependency(call: CallRecord) -> str | None:
    """Return the name of the module or program that `call` could not find, or None."""
    messages = (finding.message for finding in call.findings)
    for text in (call.stderr.text, call.stdout.text, *messages):
        tail = text[-_SCANNED_CHARS:]
        # The substring tests are much faster than the pattern.
        may_match = "No module" in tail or "not found" in tail or "Cannot find" in tail
        if may_match and (match := _MISSING_PATTERN.search(tail)):
            return match[1] or match[2]
    return None


def installs_dependency(source: str, name: str) -> bool:
    """Return True if the command `source` installs `name`, or all of a project's dependencies."""
    name = _normalize_name(name)
    for match in _INSTALL_PATTERN.finditer(source):
        words = [word.strip("'\"") for word in match["arguments"].split()]
        packages = [_normalize_name(word) for word in words if not word.startswith("-")]
        installs_project = not packages or any(
            word in ("-r", "-e", "--requirement", "--editable") or word.startswith(".")
            for word in words
        )
        if installs_project or any(_PACKAGE_NAMES.get(name, name) in word for word in packages):
            return True
    return False


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "-")
