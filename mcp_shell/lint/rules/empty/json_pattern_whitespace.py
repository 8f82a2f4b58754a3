import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    Edits,
    build_fixed_command,
    merge_edits,
    replace_option,
    replace_value,
)
from mcp_shell.lint.analysis.empty_pipeline import find_first_empty_stages
from mcp_shell.lint.analysis.filters import finds_more_lines
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_SEPARATOR = re.compile(r"""(?<=") ?(:) ?+(?![*+?]|\\[s?+]|\[\[:)(?=.)|(,) ?(?=")""")
"""The colon after a JSON key or the comma before one, unless the pattern allows any spacing."""


@rule(
    invalid_examples=[
        """grep -c '"level":"ERROR"' app.jsonl""",
        """cat data/events.jsonl | grep -F '{"t": "a", "n": 3}'""",
    ],
    valid_examples=[
        """grep -c '"level": "ERROR"' app.jsonl""",
        """grep -c '"level":"FATAL"' app.jsonl""",
    ],
    files={"app.jsonl": '{"level": "ERROR", "ms": 4}\n'},
    priority=60,
    supersedes=["match-in-another-form"],
    remedy="Allow any spacing in the pattern, or use jq.",
)
def json_pattern_whitespace(context: LintContext) -> Iterator[Violation]:
    """A search for a JSON key and value finds nothing, only because of the spaces between them.

    Some serializers write `"a": 1` and others `"a":1`. The rule reports only if the pattern matches
    once it allows both. jq does not depend on the formatting.
    """
    for stage in find_first_empty_stages(context):
        search, pattern = stage.invocation, stage.selection.pattern
        if not (pattern and stages.is_search(search)) or stage.selection.is_inverted:
            continue
        if not _SEPARATOR.search(pattern.text):
            continue
        correction = _build_correction(search, pattern.texts)
        if finds_more_lines(context, search, correction):
            yield Violation(
                search.node,
                f"{format_quoted(pattern.text)} is in the input, but with other spacing.",
                build_fixed_command(context, correction),
            )


def _build_correction(search: Invocation, texts: tuple[str, ...]) -> Edits:
    """Return the edits that make the patterns `texts` of `search` accept any spacing."""
    fixed_option = search.get_option("fixed-strings")
    if fixed_option:
        texts = tuple(re.sub(r"[][\\^.*+?(){}|$]", _escape_character, text) for text in texts)
    return merge_edits(
        replace_option(fixed_option) if fixed_option else (),
        *(
            replace_value(search, arg, _SEPARATOR.sub(r" *\1\2 *", text))
            for arg, text in zip(search.text_args, texts, strict=True)
        ),
    )


def _escape_character(match: re.Match[str]) -> str:
    """Return a regex for the matched character that is valid in every dialect."""
    return f"\\{match[0]}" if match[0] in "[\\^" else f"[{match[0]}]"
