"""Probes for the files that make a check succeed without checking anything."""

import os
import re
from contextlib import suppress
lazy import ast

lazy from pathspec import GitIgnoreSpec

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import MAX_PARSE_BYTES, WorkspaceReader

_JSON_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|/\*(?s:.{0,2000}?)\*/')


@probe(key="tsconfig_is_empty")
def is_tsconfig_empty(reader: WorkspaceReader, path: str) -> bool:
    """Return True if the tsconfig at `path`, a file or a directory, only references others."""
    if reader.get_file_type(path) == "folder":
        path = os.path.join(path, "tsconfig.json")
    text = _JSON_STRING_OR_COMMENT.sub(r"\1", _read_text(reader, path))
    text = "".join(text.split())
    has_no_include = '"include":[]' in text or not re.search('"(?:include|extends)":', text)
    return '"files":[]' in text and '"references":' in text and has_no_include


@probe(key="uncalled_tests")
def find_runner_for_uncalled_tests(reader: WorkspaceReader, path: str) -> str | None:
    """Return the runner that the Python file `path` needs, if it defines tests but calls none."""
    source = _read_text(reader, path)
    if not re.search(r"\bdef test", source):
        return None
    with suppress(SyntaxError, ValueError, RecursionError):
        if all(map(_is_definition, ast.parse(source).body)):
            return "unittest" if "TestCase" in source else "pytest"
    return None


@probe(key="prettier_ignores_all")
def are_ignored_by_prettier(reader: WorkspaceReader, directory: str, names: list[str]) -> bool:
    """Return True if the ignore files in `directory` exclude each of the files `names`."""
    with suppress(ValueError):
        specs = [
            GitIgnoreSpec.from_lines(_read_text(reader, os.path.join(directory, file)).splitlines())
            for file in (".prettierignore", ".gitignore")
        ]
        base = reader.get_absolute_path(directory)
        paths = (os.path.relpath(os.path.join(base, name), base) for name in names)
        return all(path != "." and any(spec.match_file(path) for spec in specs) for path in paths)
    return False


def _read_text(reader: WorkspaceReader, path: str) -> str:
    return (reader.read_bytes(path, MAX_PARSE_BYTES) or b"").decode("utf-8-sig", errors="replace")


def _is_definition(statement: ast.stmt) -> bool:
    """Return True if the top-level `statement` cannot run a test."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.AsyncFunctionDef():
            return True
        case ast.ClassDef() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign() | ast.AnnAssign():
            calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
            return not any(
                re.search(r"(?i)test(?!\.mark)|main|run", ast.unparse(c.func)) for c in calls
            )
    return isinstance(statement, ast.Expr) and ast.unparse(statement).startswith("sys.path.")
