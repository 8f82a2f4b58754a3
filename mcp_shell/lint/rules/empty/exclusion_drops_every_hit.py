import re
import shlex
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.regex import RegexDialect
from mcp_shell.lint.analysis.counterfactuals import build_input_command
from mcp_shell.lint.analysis.edits import add_option, merge_edits, remove_nodes
from mcp_shell.lint.analysis.empty_pipeline import (
    FilterStage,
    find_first_empty_stages,
    get_pipelines,
)
from mcp_shell.lint.analysis.find_expression import get_negated_primaries
from mcp_shell.lint.analysis.patterns import SearchPattern
from mcp_shell.lint.analysis.searches import format_quoted, has_no_results
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.analysis.unparse import format_pipeline, get_outermost_invocation
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import WORD_BREAK_MARKER, get_first_output_line
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_COMPOUND_PREFIXES = "unit|py|conf|doc|nose|vi|go|sub|_"
"""Prefixes that preserve the meaning of the following word: `unittest`, `__pycache__`."""


@rule(
    invalid_examples=[
        "grep -rn tally contest | grep -v test",
        "find contest -name '*.py' | grep -vE 'test|\\.pyc$' | head",
        "grep -rn 'def newest' . | grep -v test",
        "grep -rn 'read(' src | grep -v .read",
        "grep -rn tally . --exclude-dir='*test*'",
        "find . -name 'vote*' -not -path '*test*'",
    ],
    valid_examples=[
        "grep -rn tally contest | grep -v vote",
        "grep -rn check_it . | grep -v test",
        "grep -rn nowhere contest | grep -v test",
        "grep -rn check_it . --exclude-dir='*test*'",
        "find . -name '*_vote*' -not -path '*test*'",
        "grep -rn tally contest | grep -v test | grep -v vote",
    ],
    priority=46,
    supersedes=["defined-elsewhere"],
    files={
        "contest/vote.py": "def tally(): pass\n",
        "src/latest.py": "def newest(): pass\n",
        "tests/unittest_vote.py": "check_it()\n",
    },
)
def exclusion_drops_every_hit(context: LintContext) -> Iterator[Violation]:
    """An exclusion (`grep -v`, `--exclude`, `find -not`) accidentally drops every match.

    The excluded pattern matches part of the searched directory (`test` under `/testbed`) or part of
    a longer word (`latest`), or contains a dot that matches any character. The rule does not report
    an exclusion that drops only the intended lines.
    """
    for flow in find_first_empty_stages(context):
        excluded_pattern = flow.selection.pattern
        if not excluded_pattern or flow.invocation.is_wrapped:
            continue
        if flow.invocation.recursive or flow.invocation.files:
            yield from _check_candidates(
                context, flow.invocation, _iter_file_filter_candidates(context, flow.invocation)
            )
        else:
            yield from _check_candidates(
                context,
                flow.invocation,
                _iter_line_filter_candidates(context, flow, excluded_pattern),
            )
    for (first_stage, _), *_ in (
        get_pipelines(context) if context.command.get_invocations("find") else ()
    ):
        yield from _check_candidates(
            context, first_stage, _iter_find_candidates(context, first_stage)
        )


class _CandidateCommand(NamedTuple):
    command: str
    """A variant of the command that excludes only the intended lines."""
    exclusion: str
    cause: str | None


def _check_candidates(
    context: LintContext, stage: Invocation, candidates: Iterator[_CandidateCommand]
) -> Iterator[Violation]:
    """Report the first of `candidates` whose command prints a line."""
    directory = context.command.get_directory(get_outermost_invocation(stage))
    for command, exclusion, cause in candidates if directory is not None else ():
        if line := context.run_probe(
            get_first_output_line, directory or "", f"{command} | grep -m1 ''"
        ):
            yield Violation(
                stage.node,
                f"{exclusion} dropped every match, because "
                f"{cause or _describe_substring_match(line)}. Narrow or remove it. Example: "
                f"{format_excerpt(line.replace(WORD_BREAK_MARKER, ''), 200)}",
            )
            return


def _iter_line_filter_candidates(
    context: LintContext, flow: FilterStage, excluded_pattern: SearchPattern
) -> Iterator[_CandidateCommand]:
    input_command = build_input_command(context, flow) if flow.selection.is_inverted else None
    if input_command is None:
        return
    downstream_filters = takewhile(lambda s: s.selection and not s.opens_files, flow.downstream)
    patterns = [
        s.selection.pattern for s in downstream_filters if s.selection and s.selection.pattern
    ]
    downstream_command = "".join(f" | grep {pattern.grep_options}" for pattern in patterns)
    exclusion = flow.invocation.name + " -v" * is_search(flow.invocation)
    texts = ["".join(token.text for token in pattern) for pattern in excluded_pattern.alternatives]
    first_stage = flow.upstream[0].invocation
    path_prefix = _get_path_prefix(
        get_outermost_invocation(first_stage)
        if get_outermost_invocation(first_stage).find_command
        else first_stage
    )
    masking_stage, cause = _build_masking_stage(
        texts, path_prefix, ignore_case="-i" in excluded_pattern.flags
    )
    if masking_stage:
        yield _CandidateCommand(
            f"{input_command} | {masking_stage} | grep "
            f"{excluded_pattern.grep_options}{downstream_command}",
            exclusion,
            cause,
        )
    dot_patterns = [text for text in texts if re.fullmatch(r"\.\w+", text)]
    if dot_patterns and excluded_pattern.dialect is not RegexDialect.FIXED:
        escaped_pattern = excluded_pattern._replace(
            texts=tuple("\\" * (text in dot_patterns) + text for text in texts)
        )
        yield _CandidateCommand(
            f"{input_command} | grep {escaped_pattern.grep_options}{downstream_command}",
            exclusion,
            "a dot matches any character",
        )


def _iter_file_filter_candidates(
    context: LintContext, search: Invocation
) -> Iterator[_CandidateCommand]:
    for option in search.options:
        glob = option.value.format_with_placeholder("") if option.value else ""
        is_exclusion = option.name in ("exclude", "exclude-dir") or glob[:1] == "!"
        word = re.fullmatch(r"!?\*?([a-zA-Z]{2,})\*(?:\.\w+)?", glob)
        if not (is_exclusion and word and option.value and is_search(search)):
            continue
        edits = merge_edits(
            remove_nodes([option.arg.word, option.value.word]), add_option(search, "-l")
        )
        masking_stage, cause = _build_masking_stage(
            [word[1]], _get_path_prefix(search), ignore_case=False
        )
        if input_command := format_pipeline(context, search, edits):
            command = f"{input_command} | {masking_stage} | grep -vF {word[1]}"
            yield _CandidateCommand(command, f"{option.flag} {format_quoted(glob)}", cause)


def _iter_find_candidates(context: LintContext, find: Invocation) -> Iterator[_CandidateCommand]:
    for test in (
        get_negated_primaries(find) if not find.has_option("printf", "ls", "print0") else ()
    ):
        word = re.fullmatch(r"\*/?([a-zA-Z]{2,})\*(?:\.\w+)?", test.value or "")
        if not (word and test.name in ("-path", "-name") and (glob := test.args[0].word)):
            continue
        masking_stage, cause = _build_masking_stage(
            [word[1]], _get_path_prefix(find), ignore_case=False
        )
        # `find-never-matches` reports the case where the searched directory is the cause.
        input_command = None if cause else format_pipeline(context, find, [(glob.span, "''")])
        if input_command and has_no_results(context, find):
            command = f"{input_command} | {masking_stage} | grep -vF {word[1]}"
            yield _CandidateCommand(command, f"-not {test.name} {format_quoted(word[0])}", None)


def _build_masking_stage(
    texts: list[str], path_prefix: str, *, ignore_case: bool
) -> tuple[str | None, str | None]:
    """Return a sed stage that masks accidental matches of `texts`, and the likely cause.

    The stage inserts a marker into a word, which prevents a match at that position only.
    """
    if ignore_case:
        texts = [text.lower() for text in texts]
    normalized_prefix = path_prefix.lower() if ignore_case else path_prefix
    words = [text for text in texts if re.fullmatch(r"[\w-]{2,}", text)]
    parts = re.findall(r"[a-zA-Z]{3,}(?![?*])", re.sub(r"\\\w|\\(?=\?)", "", " ".join(texts)))
    # A longer pattern may intentionally name the directory, but rarely a substring of its name.
    parts = [part for part in parts if part not in re.findall("[a-zA-Z]+", normalized_prefix)]
    words_in_prefix = [
        word for word in dict.fromkeys([*words, *parts]) if word in normalized_prefix
    ]
    script = (
        [
            f"s|^{_replace_special_characters(path_prefix)}|"
            f"{_insert_markers(path_prefix, words_in_prefix)}|"
        ]
        if words_in_prefix
        else []
    )
    for word in filter(str.isalpha, words):
        script.append(f"s/({_COMPOUND_PREFIXES}){word}/\\1 {word}/g")
        script.append(f"s/([a-z]{word[0]}){word[1:]}/\\1{WORD_BREAK_MARKER}{word[1:]}/g")
    cause = (
        f"{format_quoted(words_in_prefix[0])} is part of the directory searched, {path_prefix}"
        if words_in_prefix
        else None
    )
    return f"sed -E {shlex.quote(';'.join(script))}" if script else None, cause


def _get_path_prefix(invocation: Invocation) -> str:
    """Return the common prefix of all paths that `invocation` prints."""
    prefixes = [(file.value or "").partition("*")[0] for file in invocation.files]
    if len(prefixes) == 1 and invocation.recursive:
        return prefixes[0]
    # `posixpath.commonpath` is unsuitable: it normalizes the paths, which drops a leading "./".
    return "/".join(
        components[0]
        for components in takewhile(
            lambda components: len(set(components)) == 1,
            zip(*(path.split("/")[:-1] for path in prefixes), strict=False),
        )
    )


def _insert_markers(path_prefix: str, words: list[str]) -> str:
    for word in words:
        path_prefix = re.sub(
            f"(?i)({word[0]})({word[1:]})", rf"\1{WORD_BREAK_MARKER}\2", path_prefix
        )
    return re.sub(r"[&|\\]", r"\\\g<0>", path_prefix)


def _replace_special_characters(text: str) -> str:
    return re.sub(r"[^\w/-]", ".", text)


def _describe_substring_match(line: str) -> str:
    match = re.search(rf"[a-zA-Z]*{WORD_BREAK_MARKER}[a-zA-Z]*", line)
    return (
        "it matches within "
        f"{format_quoted(match[0].replace(WORD_BREAK_MARKER, '')) if match else 'a longer word'}"
    )
