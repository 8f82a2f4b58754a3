"""Finds the calls in Python code that modify files or start programs."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mcp_shell.policy.refusal import UNKNOWN_PLACEHOLDER, is_stream_path

_MAX_NAMES = 50
_FILENAME = "<inspected>"

_MODIFYING_FUNCTION = re.compile(
    r"os\.(?:remove|unlink|rmdir|removedirs|renames?|replace|mkdir|makedirs|l?chmod|l?chown|utime"
    r"|truncate|link|symlink|mkfifo|mknod|(?:set|remove)xattr)"
    r"|shutil\.(?:rmtree|move|chown|make_archive)|numpy\.save(?:z|z_compressed|txt)?"
)
_COPY_FUNCTION = re.compile(
    r"shutil\.(?:copy|copy2|copyfile|copytree|copymode|copystat|unpack_archive)"
)
_OPEN_FUNCTION = re.compile(
    r"(?:(?:builtins|io|codecs|gzip|bz2|lzma|tarfile)\.)?open"
    r"|io\.FileIO|zipfile\.ZipFile|gzip\.GzipFile"
)
_SPAWN_FUNCTION = re.compile(
    r"os\.(?:system|popen)|subprocess\.(?:run|call|Popen|check_\w+|get(?:status)?output)"
)
_MODIFYING_PATH_METHOD = re.compile(
    r"write_(?:text|bytes)|unlink|rmdir|mkdir|touch|l?chmod|\w+link_to"
)
_EXPORT_METHOD = re.compile(r"to_(?:csv|json|excel|parquet|pickle|netcdf)|savefig|extractall")
_WRITING_MODE = re.compile(r"[rbtU]*[wax+][rwaxbt+]*(?:[:|]\w*)?")
_WRITING_FLAG = re.compile(r"O_(?:WRONLY|RDWR|CREAT|TRUNC|APPEND)")
_TEMPORARY_TARGET = re.compile(
    r"tempfile\..+|io\.(?:Bytes|String)IO|sys\.std(?:out|err)\b.*|os\.devnull"
)


class FileModification(NamedTuple):
    call: str


class SubprocessCall(NamedTuple):
    command: str


def iter_side_effects(
    code: str, *, nested: bool = False
) -> Iterator[FileModification | SubprocessCall]:
    """Yield the file modifications and subprocess calls in the Python source `code`.

    Code that does not parse has none, because it fails before it executes.
    """
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        tree = ast.parse(code, _FILENAME)
        analyzer = _PythonAnalyzer(tree)
        for call in analyzer.calls:
            if effect := analyzer.get_side_effect(call):
                yield effect
            elif not nested and analyzer.resolve_name(call.func) in ("exec", "eval") and call.args:
                yield from iter_side_effects(
                    analyzer.evaluate_string(call.args[0], "_"), nested=True
                )
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return


class _PythonAnalyzer:
    def __init__(self, tree: ast.Module) -> None:
        self.calls: list[ast.Call] = []
        self._imports: dict[str, str] = {}
        self._assigned_values: dict[str, ast.expr] = {}
        for node in ast.walk(tree):
            match node:
                case ast.Call():
                    self.calls.append(node)
                case ast.Import(names):
                    self._imports |= {alias.asname: alias.name for alias in names if alias.asname}
                case ast.ImportFrom(module, names):
                    self._imports |= {a.asname or a.name: f"{module}.{a.name}" for a in names}
                case ast.Assign(
                    [ast.Name(name) | ast.Tuple([*_, ast.Name(name)])], value
                ) | ast.withitem(value, ast.Name(name)):
                    self._assigned_values.setdefault(name, value)

    def resolve_name(self, node: ast.expr) -> str:
        """Return the dotted name of `node`, with import aliases resolved."""
        match node:
            case ast.Name(name):
                return self._imports.get(name, name)
            case ast.Attribute(receiver, attribute):
                return f"{self.resolve_name(receiver)}.{attribute}"
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(module))]):
                return module
        return "?"

    def get_side_effect(self, call: ast.Call) -> FileModification | SubprocessCall | None:
        name = self.resolve_name(call.func)
        if _SPAWN_FUNCTION.fullmatch(name):
            return self._parse_subprocess_call(call)
        if not (
            self._works_in_temp_directory
            or all(map(self._is_temporary_target, self._get_modified_paths(call, name)))
        ):
            return FileModification(ast.unparse(call))
        return None

    @cached_property
    def _works_in_temp_directory(self) -> bool:
        """Whether the code changes into a temp directory.

        Any relative path may then be inside it, so enforcement is left to the kernel.
        """
        return any(
            (name := self.resolve_name(call.func)).endswith(
                ".isolated_filesystem"
            )  # Click's test helper.
            or (name.endswith(".chdir") and any(map(self._is_temporary_target, call.args)))
            for call in self.calls
        )

    def _get_modified_paths(self, call: ast.Call, name: str) -> list[ast.expr]:
        """Return the path expressions that `call` modifies."""
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if _MODIFYING_FUNCTION.fullmatch(name):
            return arguments[:1]
        if _COPY_FUNCTION.fullmatch(name):
            return arguments[1:2] or arguments
        if _OPEN_FUNCTION.fullmatch(name):
            return arguments[:1] if self._has_write_mode(call, 1) else []
        if name == "os.open":
            return arguments[:1] if _WRITING_FLAG.search(ast.unparse(call)) else []
        if name in ("fileinput.input", "fileinput.FileInput"):
            return arguments[:1] if "inplace=True" in ast.unparse(call) else []
        if not isinstance(call.func, ast.Attribute):
            return []
        receiver, method = call.func.value, call.func.attr
        if _MODIFYING_PATH_METHOD.fullmatch(method) or (
            method == "open" and self._has_write_mode(call, 0)
        ):
            return [receiver]
        if (
            method in ("rename", "replace")
            and len(arguments) == 1
            and self._is_path_object(receiver)
        ):
            return [receiver]
        return call.args[:1] if _EXPORT_METHOD.fullmatch(method) else []

    def _has_write_mode(self, call: ast.Call, mode_index: int) -> bool:
        modes = call.args[mode_index : mode_index + 1] + [
            k.value for k in call.keywords if k.arg == "mode"
        ]
        return any(_WRITING_MODE.fullmatch(self.evaluate_string(mode, "?")) for mode in modes)

    def _is_path_object(self, node: ast.expr) -> bool:
        node = self._resolve_variable(node)
        return isinstance(node, ast.Call) and self.resolve_name(node.func).endswith("Path")

    def _is_temporary_target(self, path: ast.expr) -> bool:
        """Return True if `path` is derived from a stream, a buffer or the call's temp directory."""
        pending = [path]
        seen: set[str] = set()
        while pending and len(seen) < _MAX_NAMES:
            for node in ast.walk(pending.pop()):
                match node:
                    case ast.Constant(str(text)) if text == "TMPDIR" or is_stream_path(text):
                        return True
                    case ast.Name() | ast.Attribute() if _TEMPORARY_TARGET.fullmatch(
                        self.resolve_name(node)
                    ):
                        return True
                    case ast.Name(name) if name in self._assigned_values and name not in seen:
                        seen.add(name)
                        pending.append(self._assigned_values[name])
        return isinstance(path, ast.Constant) and path.value in (1, 2, None)

    def _parse_subprocess_call(self, call: ast.Call) -> SubprocessCall | None:
        arguments = call.args or [
            keyword.value for keyword in call.keywords if keyword.arg == "args"
        ]
        command = self._resolve_variable(arguments[0]) if arguments else None
        if isinstance(command, ast.List | ast.Tuple):
            words = [self.evaluate_string(element, UNKNOWN_PLACEHOLDER) for element in command.elts]
            text = " ".join(
                f'"{UNKNOWN_PLACEHOLDER}"' if UNKNOWN_PLACEHOLDER in word else shlex.quote(word)
                for word in words
            )
        else:
            text = self.evaluate_string(command, UNKNOWN_PLACEHOLDER) if command else ""
        # A program name that is computed at run time is left to the sandbox, like all other dynamic
        # Python.
        return (
            SubprocessCall(text)
            if text and not text.lstrip('"').startswith(UNKNOWN_PLACEHOLDER)
            else None
        )

    def _resolve_variable(self, node: ast.expr) -> ast.expr:
        return self._assigned_values.get(node.id, node) if isinstance(node, ast.Name) else node

    def evaluate_string(self, node: ast.expr, placeholder: str) -> str:
        """Return the string value of `node`, with `placeholder` for each non-literal part."""
        return self._evaluate_literal_parts(self._resolve_variable(node), placeholder)

    def _evaluate_literal_parts(self, node: ast.expr, placeholder: str) -> str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(self._evaluate_literal_parts(part, placeholder) for part in parts)
            case ast.BinOp(left, ast.Add(), right):
                return self._evaluate_literal_parts(
                    left, placeholder
                ) + self._evaluate_literal_parts(right, placeholder)
            case ast.BinOp(left, ast.Mod()) | ast.Call(ast.Attribute(left, "format" | "split")):
                return self._evaluate_literal_parts(left, placeholder)
        return "python" if self.resolve_name(node) == "sys.executable" else placeholder
