"""Heuristics for whether a program actually opened a file that its arguments refer to."""

import posixpath
import re
from fnmatch import fnmatchcase

from pathspec import GitIgnoreSpec

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.core.model import CallRecord
from mcp_shell.importers.runs.layout import WorkspaceState
from mcp_shell.lint.analysis.reads import FileAccess

_BROKEN_PIPE_STATUS = 141
# An error about a file or its contents shows that the program got as far as accessing the file.
_FILE_ERROR_PATTERN = re.compile(
    r"No such file|Permission denied|Is a directory|\(at |parse error:"
)
_FILE_OPEN_PATTERNS = {
    "python": re.compile(r"open|read|load|parse|connect|fileinput|getline|ZipFile|subprocess"),
    "awk": re.compile(r"getline"),
}
# The extensions of rg's most common file types. An unlisted type is assumed to match every file.
_RG_TYPE_EXTENSIONS = {
    **{name: name for name in ("csv", "go", "java", "json", "log", "sql", "toml", "txt", "xml")},
    **dict.fromkeys(("md", "markdown"), "md markdown mdx"),
    **dict.fromkeys(("py", "python"), "py pyi"),
    "c": "c h",
    "css": "css scss",
    "html": "html htm",
    "js": "js jsx cjs mjs vue",
    "rust": "rs",
    "sh": "sh bash zsh",
    "ts": "ts tsx cts mts",
    "yaml": "yaml yml",
}


def may_open_unnamed_files(invocation: Invocation) -> bool:
    """Return True if `invocation` may print files that the command does not name.

    Examples are `xargs cat` and a Python script.
    """
    if invocation.family == "git":  # Other subcommands open files only to detect changes.
        return invocation.subcommand == "grep"
    if invocation.inner_script:  # The programs in the script are checked separately.
        return False
    if invocation.family == "awk" and not invocation.is_wrapped:
        return bool(_FILE_OPEN_PATTERNS["awk"].search(invocation.node.text))
    if invocation.family in ("tar", "unzip"):
        return True
    receives_unnamed_files = invocation.is_wrapped or invocation.recursive
    runs_code = bool(invocation.traits & (Trait.OPENS_ANY_FILE | Trait.RUNS_PROJECT))
    return runs_code or (invocation.reads_contents and receives_unnamed_files)


def reads_git_history(source: FileAccess) -> bool:
    """Return True if git reads `source`, which it can do without opening the work tree's file."""
    return source.reader is not None and source.reader.family == "git"


def has_exited_before_reading(source: FileAccess, call: CallRecord) -> bool:
    """Return True if the program for `source` exited without reading the file.

    For example, its pattern was invalid, or its inline code opens no file.
    """
    reader = source.reader
    if reader is None:
        return False
    if source.in_code and not _FILE_OPEN_PATTERNS[reader.family].search(source.command.source):
        return True
    if _omits_file_contents(reader, call):
        return True
    statuses = [execution.status for execution in source.command.get_executions(reader.node)]
    benign_statuses = (None, 0, _BROKEN_PIPE_STATUS, int(reader.has_benign_exit_status))
    if reader.is_wrapped or not statuses or any(status in benign_statuses for status in statuses):
        return False
    lines = call.stderr.text.splitlines()
    error_lines = [line for line in lines if line.startswith((f"{reader.name}: ", "SyntaxError"))]
    if any(map(_FILE_ERROR_PATTERN.search, error_lines)):
        return False
    # These messages are not fatal: awk continues after a warning, and a checksum mismatch is also
    # reported on stderr.
    fatal_errors = [line for line in error_lines if "warning" not in line.lower()]
    return bool(fatal_errors) or not (
        call.stdout.size or call.stdout.text or reader.family == "awk"
    )


def _omits_file_contents(reader: Invocation, call: CallRecord) -> bool:
    """Return True if `reader` is a git command that printed only a summary or an empty diff."""
    if reader.family != "git" or reader.subcommand == "grep":
        return False
    is_summary = reader.has_option("stat", "numstat", "name-only", "name-status", "no-patch")
    is_unchanged = reader.subcommand == "diff" and not (call.stdout.size or call.stdout.text)
    return is_unchanged or (is_summary and not reader.has_option("patch"))


def is_excluded_from_search(
    source: FileAccess, search_root: str, target: str, workspace: WorkspaceState
) -> bool:
    """Return True if a search of `search_root` excluded `target`, by its options or by default."""
    search, name = source.reader, posixpath.basename(target)
    parts = [] if search_root == target else posixpath.relpath(target, search_root).split("/")
    if parts and source.name_patterns:
        return not source.matches_name(name)
    if search and search.family == "grep":
        return _is_excluded_by_grep(search, name, parts[:-1])
    if search and search.family == "rg" and parts:
        workspace_path = posixpath.relpath(target, workspace.root)
        ignored_flags = [
            posixpath.join(search_root, *parts[: depth + 1]) in workspace.ignored
            for depth in range(len(parts))
        ]
        return _is_excluded_by_rg(search, parts, workspace_path, ignored_flags)
    return False


def _is_excluded_by_grep(grep: Invocation, name: str, directories: list[str]) -> bool:
    if any(
        fnmatchcase(directory, glob)
        for glob in _get_option_values(grep, "exclude-dir")
        for directory in directories
    ):
        return True
    # The last matching filter wins. If none matches, a leading --include excludes the file.
    filters = [option for option in grep.options if option.name in ("include", "exclude")]
    for option in reversed(filters):
        if fnmatchcase(name, (option.value and option.value.value) or "*"):
            return option.name == "exclude"
    return bool(filters) and filters[0].name == "include"


def _is_excluded_by_rg(
    rg: Invocation, parts: list[str], workspace_path: str, ignored_flags: list[bool]
) -> bool:
    depths = [int(depth) for depth in _get_option_values(rg, "max-depth") if depth.isdecimal()]
    if depths and len(parts) > depths[-1]:
        return True
    unrestricted = sum(option.name == "unrestricted" for option in rg.options)
    hidden_flags = [
        part[0] == "." and not (rg.has_option("hidden") or unrestricted > 1) for part in parts
    ]
    if unrestricted or any("no-ignore" in (arg.value or "") for arg in rg.args):
        ignored_flags = [False]
    if any(hidden_flags[:-1]) or any(ignored_flags[:-1]):
        return True
    if globs := _get_option_values(rg, "glob") + _get_option_values(rg, "iglob"):
        is_included = _evaluate_globs(
            globs, ("/".join(parts), workspace_path), ignore_case=rg.has_option("iglob")
        )
        if is_included is not None:  # For the file itself, a glob overrides every other filter.
            return not is_included
        if not all(glob.startswith("!") for glob in globs):
            return True
    extension = parts[-1].rpartition(".")[2]
    included_type_matches, excluded_type_matches = (
        [
            extension in _RG_TYPE_EXTENSIONS.get(name, default_extensions).split()
            for name in _get_option_values(rg, option)
        ]
        for option, default_extensions in (("type", extension), ("type-not", ""))
    )
    return (
        ignored_flags[-1]
        or any(excluded_type_matches)
        or (not any(included_type_matches) if included_type_matches else hidden_flags[-1])
    )


def _evaluate_globs(globs: list[str], paths: tuple[str, ...], ignore_case: bool) -> bool | None:
    """Return whether the last glob that matches one of `paths` includes the file.

    Return None if no glob matches.
    """
    fold_case = str.lower if ignore_case else str
    for glob in reversed(globs):
        try:
            spec = GitIgnoreSpec.from_lines(_expand_braces(fold_case(glob.removeprefix("!"))))
        except ValueError:
            continue
        if any(spec.match_file(fold_case(path)) for path in paths):
            return not glob.startswith("!")
    return None


def _expand_braces(glob: str) -> list[str]:
    """Expand the first `{a,b}` in `glob`, and replace later ones with `*`.

    rg's globs support braces, but the patterns of an ignore file do not.
    """
    match = re.search(r"\{([^{}]*)\}", glob)
    if not match:
        return [glob]
    prefix, suffix = glob[: match.start()], re.sub(r"\{[^{}]*\}", "*", glob[match.end() :])
    return [prefix + alternative + suffix for alternative in match[1].split(",")]


def _get_option_values(invocation: Invocation, option: str) -> list[str]:
    return [arg.value for arg in invocation.get_option_values(option) if arg.value]
