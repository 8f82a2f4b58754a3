"""The statically known part of a path argument, and whether a command may write there."""

import os
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Expansion, Literal, ParameterExpansion
from mcp_shell.command.directories import Directories
from mcp_shell.command.values import TEMP_DIRECTORY


class PathResolver(NamedTuple):
    """The path queries of a `Command`, which documents the fields."""

    expand_argument: Callable[[Arg], list[Arg]]
    home: str | None
    temp_directory: str | None
    is_private_path: Callable[[str], bool]
    is_overlay_path: Callable[[str], bool] | None

    def resolve_path_prefix(self, path: Arg) -> tuple[str, bool]:
        """Return the statically known prefix of `path`, and whether it is the complete path.

        `~` and `$HOME` are expanded. If `path` contains a glob or another expansion, the prefix is
        the directory before it.
        """
        text, word = path
        home = "*" if self.home is None else self.home
        if word is None or (text is None and word.text.startswith("-")):
            return text or "", text is not None
        if text is None:
            text = "".join(_format_path_part(part, home) for part in word.parts).replace("{}", "*")
            if word.value is not None and "*" not in text:  # It contains an xargs placeholder.
                text += "*"
        elif text[:1] == "~" and word.text[0] in "~$":
            user, slash, subpath = text.partition("/")
            text = (home if user == "~" else os.path.expanduser(user)) + slash + subpath
        elif word.value is not None and not word.is_glob:
            return text, True
        prefix = re.split(r"[*?\[]", text, maxsplit=1)[0]
        return (text, True) if prefix == text else (prefix[: prefix.rfind("/") + 1], False)

    def is_in_temp_directory(self, path: Arg, directories: Directories) -> bool:
        """Return True if every value of `path` is in the temp directory, from all `directories`."""
        prefixes = [
            self.resolve_path_prefix(expanded_arg) for expanded_arg in self.expand_argument(path)
        ]
        # A bare glob, as in `rm *`, stays in its directory. A bare variable may be any path.
        is_known = path.value is not None or all(prefix for prefix, _ in prefixes)
        paths = [
            posixpath.join(base, prefix) for base in directories or [""] for prefix, _ in prefixes
        ]
        return is_known and bool(paths) and all(map(self.is_temp_path, paths))

    def is_writable(self, path: Arg, directories: Directories) -> bool:
        """Return True if `path` is in the temp directory, or may be in the command's overlay."""
        if self.is_in_temp_directory(path, directories):
            return True
        return self.is_overlay_path is not None and any(
            self.is_overlay_path(posixpath.join(base, self.resolve_path_prefix(expanded_arg)[0]))
            for base in directories or [""]
            for expanded_arg in self.expand_argument(path)
        )

    def is_temp_path(self, path: str) -> bool:
        if self.temp_directory is None or not posixpath.isabs(path):
            return False
        normalized = posixpath.normpath("/" + path.lstrip("/"))
        prefixes = (f"{TEMP_DIRECTORY}/", f"{self.temp_directory}/")
        return f"{normalized}/".startswith(prefixes) or self.is_private_path(normalized)


def _format_path_part(part: Literal | Expansion, home: str) -> str:
    """Return the text of `part`, with `$HOME` and `$PWD` expanded and `*` for other expansions."""
    if isinstance(part, ParameterExpansion) and not (part.operator or part.prefix):
        return {"HOME": home, "PWD": "."}.get(part.name, "*")
    return part.value if isinstance(part, Literal) else "*"
