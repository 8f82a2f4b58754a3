"""Reports a module that was loaded from a root although the code at hand has another version.

The project's own Python imports this file through PYTHONPATH, so it must run on old versions.
guard/execution/other_copies.py reads the report, and node_hook.cjs does the same for Node.
"""

from __future__ import annotations

import atexit
import os
import stat
import sys

_REPORT_FD = 200
_ROOTS = os.environ.get("MCP_SHELL_ROOTS", "").split("\n")
_TEMP_DIRECTORIES = (os.environ.get("TMPDIR", "/tmp"), "/tmp")


def _list_ancestors(path: str) -> list[str]:
    """Return `path` and its ancestors, up to the top of its checkout, root or temp directory."""
    parent = os.path.dirname(path)
    is_top = path in _ROOTS or path in _TEMP_DIRECTORIES or os.path.exists(path + "/.git")
    return [path] if is_top or parent == path else [path, *_list_ancestors(parent)]


def _is_in_roots(path: str) -> bool:
    return any((path + "/").startswith(root + "/") for root in _ROOTS)


def _find_counterpart(file: str, start: str) -> str | None:
    """Return the version of `file` in the other checkout or the copy that contains `start`."""
    top, directories = _list_ancestors(file)[-1], _list_ancestors(start)
    if directories[-1] == top:
        return None
    parts = os.path.relpath(file, top).split("/")
    if _is_in_roots(start):
        has_work_tree = any(os.path.isfile(path + "/.git") for path in (top, directories[-1]))
        candidates = [os.path.join(directories[-1], *parts)] if has_work_tree else []
    else:  # A copy may begin at any directory of the original.
        offsets = range(max(1, len(parts) - 1))
        candidates = [os.path.join(d, *parts[i:]) for i in offsets for d in directories]
    return next(filter(os.path.isfile, candidates), None)


def _report_other_copy(cwd: str) -> None:
    # A test suite may leave any object in sys.modules, and attribute access can import.
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    paths = [vars(module).get("__file__") for module in modules]
    paths = [path for path in paths if isinstance(path, str) and "-packages/" not in path]
    loaded = {os.path.realpath(str(path)) for path in paths}
    operands = [os.path.realpath(os.path.join(cwd, arg.split("::")[0])) for arg in sys.argv[1:]]
    operands += [os.path.realpath(script) for script in sys.argv[:1] if script.endswith(".py")]
    directories = [path if os.path.isdir(path) else os.path.dirname(path) for path in operands]
    # The tests of a copy may be run by their path, from any directory.
    starts = [cwd] + [
        directory
        for directory in set(directories).difference(_TEMP_DIRECTORIES)
        if directory.startswith(_TEMP_DIRECTORIES)
        and not _is_in_roots(directory)
        and "-packages/" not in directory
    ]
    for file in sorted(filter(_is_in_roots, loaded)):
        for start in starts:
            counterpart = _find_counterpart(file, start)
            if not counterpart or os.path.realpath(counterpart) in loaded:
                continue
            with open(file, "rb") as original, open(counterpart, "rb") as copy:
                if original.read() != copy.read():
                    os.write(_REPORT_FD, os.fsencode(f"\0{file}\x1f{counterpart}\0"))
                    return


def _report_silently(cwd: str) -> None:
    try:
        _report_other_copy(cwd)
    except Exception:  # The hook must never change the program's output.
        return


def _install_hook() -> None:
    try:
        if stat.S_ISFIFO(os.fstat(_REPORT_FD).st_mode):
            atexit.register(_report_silently, os.getcwd())
    except OSError:  # The parent process closed the descriptor.
        pass
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    this_module = sys.modules.pop(__name__)
    try:
        __import__("sitecustomize")  # The one that this file shadows.
    except ImportError:
        sys.modules[__name__] = this_module


if __name__ == "sitecustomize":
    _install_hook()
