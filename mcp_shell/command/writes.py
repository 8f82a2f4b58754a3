"""The paths that an invocation would create, modify or delete."""

import re
from collections.abc import Callable, Sequence

from mcp_shell.command.arguments import Arg
from mcp_shell.command.invocation import Invocation

CURRENT_DIRECTORY = Arg(".", None)
"""The program's working directory."""

_GIT_APPLY_DRY_RUN_OPTIONS = ("check", "stat", "numstat", "summary")
_CHMOD_MODE = re.compile(r"[0-7]+|[ugoa]*[-+=][-+=,ugoarwxXst]*")


def get_written_paths(invocation: Invocation) -> Sequence[Arg]:
    """Return the paths that `invocation` writes, according to its arguments.

    Paths that are written by a sed or awk script are not included.
    """
    get_paths = _PATH_GETTERS.get(invocation.family)
    return get_paths(invocation) if get_paths else invocation.outputs


def _get_operand_paths(invocation: Invocation) -> Sequence[Arg]:
    return [*invocation.operands, *invocation.get_option_values("target-directory")]


def _get_destination_paths(invocation: Invocation) -> Sequence[Arg]:
    if invocation.family == "ln" and len(invocation.operands) == 1:
        return invocation.get_option_values("target-directory") or [CURRENT_DIRECTORY]
    return invocation.get_option_values("target-directory") or invocation.operands[-1:]


def _get_output_option_paths(invocation: Invocation) -> Sequence[Arg]:
    return [*invocation.get_option_values("output"), *invocation.get_option_values("o")]


def _get_chmod_paths(invocation: Invocation) -> Sequence[Arg]:
    operands = invocation.operands
    # In `chmod -x a`, the mode is parsed as an option.
    has_mode = len(operands) > 1 and _CHMOD_MODE.fullmatch(operands[0].format_with_placeholder("0"))
    return operands[1:] if has_mode else operands


def _get_mktemp_paths(invocation: Invocation) -> Sequence[Arg]:
    """Return the directory or template given to mktemp; empty if it uses `$TMPDIR`."""
    if invocation.has_option("tmpdir", "t"):
        return invocation.get_option_values("tmpdir")
    return invocation.operands


def _get_sed_paths(invocation: Invocation) -> Sequence[Arg]:
    return invocation.files if invocation.has_option("in-place") else ()


def _get_find_paths(invocation: Invocation) -> Sequence[Arg]:
    output_files = [
        a
        for name in ("fprint", "fprint0", "fprintf", "fls")
        for a in invocation.get_option_values(name)
    ]
    return [
        *output_files,
        *((invocation.files or [CURRENT_DIRECTORY]) if invocation.has_option("delete") else ()),
    ]


def _get_compressor_paths(invocation: Invocation) -> Sequence[Arg]:
    is_read_only = invocation.has_option("stdout", "list", "test")
    return _get_output_option_paths(invocation) or (() if is_read_only else invocation.files)


def _get_tar_paths(invocation: Invocation) -> Sequence[Arg]:
    metadata_files = [
        *invocation.get_option_values("index-file"),
        *invocation.get_option_values("volno-file"),
    ]
    metadata_files += invocation.get_option_values("listed-incremental")
    if invocation.has_option("create", "append", "update", "catenate", "delete"):
        removed = (
            (invocation.operands or [CURRENT_DIRECTORY])
            if invocation.has_option("remove-files")
            else ()
        )
        return [
            *(invocation.get_option_values("file") or [Arg("-", None)]),
            *metadata_files,
            *removed,
        ]
    if invocation.has_option("extract") and not invocation.has_option("to-stdout"):
        return [
            *(invocation.get_option_values("directory") or [CURRENT_DIRECTORY]),
            *metadata_files,
        ]
    return metadata_files


def _get_unzip_paths(invocation: Invocation) -> Sequence[Arg]:
    is_read_only = invocation.has_option(*"lpctvzZ") or not invocation.operands
    return () if is_read_only else invocation.get_option_values("d") or [CURRENT_DIRECTORY]


def _get_patch_paths(invocation: Invocation) -> Sequence[Arg]:
    if invocation.has_option("dry-run"):
        return ()
    return _get_output_option_paths(invocation) or invocation.operands[:1] or [CURRENT_DIRECTORY]


def _get_split_paths(invocation: Invocation) -> Sequence[Arg]:
    return invocation.outputs or [CURRENT_DIRECTORY]


def _get_pdftotext_paths(invocation: Invocation) -> Sequence[Arg]:
    """Return the output operand, or else the input file, next to which pdftotext writes."""
    return invocation.outputs or invocation.files


def _get_dd_paths(invocation: Invocation) -> Sequence[Arg]:
    outputs = [arg for arg in invocation.args if arg.prefix.startswith("of=")]
    return [Arg(arg.value[3:], None) if arg.value else arg for arg in outputs]


def _get_curl_paths(invocation: Invocation) -> Sequence[Arg]:
    names = ("output", "dump-header", "cookie-jar")
    paths = [arg for name in names for arg in invocation.get_option_values(name)]
    paths += [CURRENT_DIRECTORY] if invocation.has_option("remote-name") else []
    return [path for path in paths if path.value != "-"]


def _get_git_paths(invocation: Invocation) -> Sequence[Arg]:
    operands = invocation.operands
    git_directories = [
        *invocation.get_option_values("git-dir"),
        *invocation.get_option_values("separate-git-dir"),
    ]
    match invocation.subcommand:
        case "apply" if invocation.has_option("apply") or not invocation.has_option(
            *_GIT_APPLY_DRY_RUN_OPTIONS
        ):
            return [CURRENT_DIRECTORY]
        case "init":
            return [*(operands or [CURRENT_DIRECTORY]), *git_directories]
        case "add" | "commit":
            return [CURRENT_DIRECTORY, *git_directories]
        case "config" if len(operands) == 2 and "." in operands[0].format_with_placeholder(""):
            is_local_config = all(
                option.name in ("chdir", "local") for option in invocation.options
            )
            return [CURRENT_DIRECTORY] if is_local_config else ()
    return invocation.get_option_values("output")


_PATH_GETTERS: dict[str, Callable[[Invocation], Sequence[Arg]]] = {
    **dict.fromkeys(("mkdir", "mkfifo", "mv", "rm", "rmdir", "unlink"), _get_operand_paths),
    **dict.fromkeys(("touch", "truncate"), _get_operand_paths),
    **dict.fromkeys(("cp", "ln"), _get_destination_paths),
    **dict.fromkeys(("iconv", "shuf", "sort", "time", "tree"), _get_output_option_paths),
    **dict.fromkeys(("bzip2", "gunzip", "gzip", "xz", "zstd"), _get_compressor_paths),
    "chmod": _get_chmod_paths,
    "curl": _get_curl_paths,
    "dd": _get_dd_paths,
    "find": _get_find_paths,
    "git": _get_git_paths,
    "mktemp": _get_mktemp_paths,
    "patch": _get_patch_paths,
    "pdftotext": _get_pdftotext_paths,
    "sed": _get_sed_paths,
    "split": _get_split_paths,
    "tar": _get_tar_paths,
    "unzip": _get_unzip_paths,
}
