import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, get_searched_paths, get_searches
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_BINARY_NOTICE_PATTERN = (
    r"(?m)^(?:\w*grep: (.+): binary file matches|Binary file (.+) matches"
    r"|(?:(.+): )?(?:binary file matches \(|WARNING: stopped searching binary file))"
)
_TEXT_FILE_NAME_PATTERN = r"(?:\.(?:log|out|txt|csv|tsv|jsonl?)(?:\.\d)?|\(standard input\))$"
_SUMMARY_OPTIONS = ("count", "quiet", "files-with-matches", "files-without-match", "count-matches")


@rule(
    invalid_examples=[
        "grep ERROR logs/nul.out",
        "cat logs/nul.out | grep -n ERROR | wc -l",
        "grep -h ERROR logs/* 2>/dev/null | sort",
        "rg ERROR logs/nul.out",
    ],
    valid_examples=[
        "grep -a ERROR logs/nul.out",
        "grep -c ERROR logs/nul.out",
        "grep FATAL logs/nul.out",
        "grep -rn helper src",
    ],
    priority=60,
    files={"src/util.pyc": b"\xa7\r\r\n\0\0\0\0\x01\x02\x03\x04\0\x05helper\0\x06\0\x07\0\x01"},
)
def grep_binary_file(context: LintContext) -> Iterator[Violation]:
    """grep or rg suppresses matching lines because a text file has a NUL or invalid byte.

    They print "binary file matches" instead, and a pipe or `2>/dev/null` discards that notice. `-a`
    prints the lines. Real binary files, such as compiled code in a searched directory, are not
    reported.
    """
    if context.result is None:
        return
    for search in get_searches(context):
        if (
            search.has_option("text", "binary-files", "I", "null-data", *_SUMMARY_OPTIONS)
            or context.get_status(search) == 1
        ):
            continue
        name, has_notice = _find_suppressed_file(context, search)
        if name is None:
            continue
        downstream = context.command.get_downstream(search)
        searches_other_files = len(search.files) > 1 or (
            search.recursive and name != _get_single_file(search)
        )
        is_notice_visible = (
            has_notice
            and searches_other_files
            and (not downstream or downstream.family in ("head", "tail"))
        )
        yield Violation(
            search.node,
            f"{format_program_name(search)} treated {format_excerpt(name, 80)} as a binary file, "
            "and did not print its matching lines.",
            build_fixed_command(context, add_option(search, "-a")),
            Level.NOTE if is_notice_visible else Level.WARNING,
        )


def _find_suppressed_file(context: LintContext, search: Invocation) -> tuple[str | None, bool]:
    """Return the text file whose matches `search` suppressed, and whether the output reports it.

    Return `(None, False)` if there is no such file.
    """
    assert context.result is not None
    for text in (context.result.stderr, context.result.stdout):
        for notice in re.findall(_BINARY_NOTICE_PATTERN, text)[:10] if "inary file" in text else ():
            name = "".join(notice) or _get_single_file(search) or "(standard input)"
            if _may_have_read_file(search, name) and _is_text_file(context, search, name):
                return name, True
    notice_uses_stderr = search.family == "grep"
    if (
        flow.discards_stderr(search.node)
        if notice_uses_stderr
        else not flow.is_stdout_visible(search.node)
    ):
        directory, names = get_searched_paths(context, search)
        nul_file = (
            context.run_probe(searched.find_text_file_with_nul, directory, names) if names else None
        )
        if nul_file and has_different_results(context, search, add_option(search, "-a")):
            return nul_file, False
    return None, False


def _get_single_file(search: Invocation) -> str | None:
    return search.files[0].value if len(search.files) == 1 else None


def _may_have_read_file(search: Invocation, name: str) -> bool:
    if name == "(standard input)":
        return search.reads_stdin
    return not search.reads_stdin or search.wrapper is not None


def _is_text_file(context: LintContext, search: Invocation, name: str) -> bool:
    """Return True if the file `name` is mostly text, using its extension if it cannot be probed."""
    path = context.command.resolve_path(search, name) if name[0] != "(" else None
    is_text = context.run_probe(searched.is_mostly_text, path) if path else None
    return re.search(_TEXT_FILE_NAME_PATTERN, name) is not None if is_text is None else is_text
