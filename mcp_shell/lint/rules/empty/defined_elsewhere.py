import re
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import get_stage_directory
from mcp_shell.lint.analysis.empty_pipeline import find_first_empty_stages
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.definitions import DEFINITION_KEYWORDS, find_definitions
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

MAX_FILES = 3
_CONVENTIONAL_NAME = re.compile(
    r"(?i)__|(?:set_?up|tear_?down)(?:_?(?:method|class|module))?$|main$"
)
"""Names defined by a language or framework, whose definitions in other files are unrelated."""
_SEPARATOR = r"(?>(?: |\\s|\\\+|\[\[:space:\]\]|[*+]|\.\*|\\[b<])+)"
"""A separator in a search pattern. The group is atomic to prevent backtracking on long runs."""
_DEFINITION = re.compile(
    rf"\^?{_SEPARATOR}?(?:(?:async|export|pub|default){_SEPARATOR})*(?:{DEFINITION_KEYWORDS}){_SEPARATOR}"
    rf"(?:\\?\(.*\){_SEPARATOR}?)?(?P<name>[A-Za-z_]\w+)(?:[ :(<={{$]|\\[sb>(]|\[[ :(]).*"
)
_ASSIGNMENT = re.compile(
    rf"(?![a-z_]\w*=)\^?{_SEPARATOR}?(?:self\\?\.)?(?P<name>[A-Za-z_]\w+){_SEPARATOR}?={_SEPARATOR}?"
)
"""Matches `root =` or `TIMEOUT=`, but not `root=`, which searches for a keyword argument."""
_NAME_AT_LINE_START = re.compile(r"\^(?P<name>[A-Za-z_]\w+)")


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "grep -n 'def helper' src/app.py",
        "grep -rn -A5 'class TIMEOUT' src | head",
        "cat src/app.py | sed -n '/^def deep(/,/^def /p'",
    ],
    valid_examples=[
        "grep -n 'def helper' src/util.py",
        "grep -n 'def nowhere' src/app.py",
        "grep -n FIXME src/app.py",
    ],
    priority=30,
)
def defined_elsewhere(context: LintContext) -> Iterator[Violation]:
    """A search for a definition finds nothing, but it exists in another file or form.

    The note lists the locations if there are one to three files. The empty result is correct, but
    the next step is almost always to search for the name elsewhere.
    """
    for flow in find_first_empty_stages(context):
        pattern, directory, origin = (
            flow.selection.pattern,
            get_stage_directory(context, flow),
            flow.origin[0],
        )
        is_positive_search = not (flow.selection.is_inverted or flow.selection.is_approximate)
        if not (pattern and flow.is_from_files and is_positive_search) or directory is None:
            continue
        texts = ("".join(token.text for token in item) for item in pattern.alternatives)
        names = list(dict.fromkeys(filter(None, map(_extract_defined_name, texts))))[:5]
        searched_values = [
            arg.value
            for arg in (
                *context.command.get_inputs(origin)[:5],
                *origin.get_option_values("include"),
            )
        ]
        paths = [path for path in searched_values if path]
        matches = context.run_probe(find_definitions, directory, names, paths) if names else None
        if matches and len(matches) <= MAX_FILES:
            locations = (
                f"{format_excerpt(item['path'], 200)}:{item['line']} has "
                f"`{format_excerpt(item['text'])}`"
                for item in matches
            )
            yield Violation(flow.invocation.node, f"nothing matched, but {'; '.join(locations)}.")


def _extract_defined_name(pattern: str) -> str | None:
    """Return the name whose definition `pattern` searches for, or None if there is none."""
    match = (
        _DEFINITION.fullmatch(f"{pattern} ")
        or _ASSIGNMENT.fullmatch(pattern)
        or _NAME_AT_LINE_START.fullmatch(pattern)
    )
    return match["name"] if match and not _CONVENTIONAL_NAME.match(match["name"]) else None
