import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command, merge_edits, replace_value
from mcp_shell.lint.analysis.find_expression import get_negated_primaries
from mcp_shell.lint.analysis.inputs import get_operand_kind
from mcp_shell.lint.analysis.name_patterns import NamePattern, get_name_patterns
from mcp_shell.lint.analysis.regexes import Regex, iter_regexes
from mcp_shell.lint.analysis.rerun import get_finding_level, has_different_results
from mcp_shell.lint.analysis.searches import format_quoted, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_PatternProblem = tuple[str, Edits] | None


@rule(
    invalid_examples=[
        "find . -name '*.py' -not -path 'vendor/*'",
        "find src -path './src/pkg/*'",
        "find . -name 'src/*.py'",
        "find . -path ./vendor/ -prune -o -name '*.py' -print",
        "find . -name '*.py' ! -path ./vendor",
        "find src -regex 'app\\.py'",
        "grep -rl TODO --exclude-dir=src/pkg .",
    ],
    valid_examples=[
        "find . -name '*.py' -not -path './vendor/*'",
        "find src -path 'src/pkg/*'",
        "find . -path '*/pkg/*'",
        "find src/ -type d ! -path src/",
        "find . -regex '.*/app\\.py'",
        "grep -rl TODO --exclude-dir=vendor/ .",
    ],
    priority=65,
    remedy="Write the pattern in the form that it is compared with.",
)
def find_path_pattern_mismatch(context: LintContext) -> Iterator[Violation]:
    """A pattern for find or `grep --include` cannot match the text it is compared with.

    `-path` and `-regex` must match the whole path as find prints it, including the start point and
    without a trailing slash. `-name`, `--include` and `--exclude-dir` match only the last path
    component. `! -path ./vendor` excludes that directory, but not its contents.
    """
    for glob in get_name_patterns(context):
        if glob.option is None or glob.invocation.family == "rg":
            continue
        matches_basename = glob.invocation.family == "grep" or glob.option.name in ("name", "iname")
        if matches_basename and "/" not in glob.text and "*" in glob.text:
            continue
        problem = _check_slash_in_name(glob) if matches_basename else _check_path_prefix(glob)
        if problem:
            level = get_finding_level(context, glob.invocation, problem[1])
        elif problem := _check_directory_exclusion(context, glob) or (
            None if matches_basename else _check_directory_only_match(context, glob)
        ):
            level = Level.WARNING
        else:
            continue
        message = f"{glob.option_label} {format_quoted(glob.text)} {problem[0]}."
        yield Violation(glob.word, message, build_fixed_command(context, problem[1]), level)
    for invocation in context.command.get_invocations("find"):
        for regex in iter_regexes(invocation):
            yield from _check_partial_regex(context, regex)


def _get_literal_start_points(invocation: Invocation) -> list[str] | None:
    """Return the start points of `invocation`, or None unless all their values are known."""
    start_points = [start.value for start in invocation.files] or ["."]
    literal_paths = [start for start in start_points if start and not re.search(r"[*?\[{~]", start)]
    return (
        literal_paths
        if len(literal_paths) == len(start_points) and not invocation.has_option("files0-from")
        else None
    )


def _check_slash_in_name(glob: NamePattern) -> _PatternProblem:
    invocation, option = glob.invocation, glob.option
    assert option is not None
    text = glob.text.rstrip("/") if option.name == "exclude-dir" else glob.text
    if "/" not in re.sub(r"\[.*\]", "", text) or text == "/":
        return None
    problem = "never matches, as it is compared with base names, which have no slash"
    if invocation.family == "grep":
        # grep matches a file operand by its whole path or by any suffix of it.
        literal_prefix = re.split(r"[*?\[]", text)[0]
        if not invocation.recursive or any(
            file.value is None
            or (literal_prefix in file.value and (literal_prefix or "." in file.value[1:]))
            for file in invocation.files
        ):
            return None
        name = re.sub(r"^(\./|\*\*?/)+|/\*+$", "", text)
        return problem, None if "/" in name else replace_value(invocation, glob.arg, name)
    if "/" not in text.rstrip("/"):
        return problem, replace_value(invocation, glob.arg, text.rstrip("/"))
    path_glob = text if text[0] in "*/" else "*/" + text.removeprefix("./")
    primary = replace_value(invocation, option.arg, option.flag.replace("name", "path"))
    return problem, merge_edits(primary, replace_value(invocation, glob.arg, path_glob.rstrip("/")))


def _check_path_prefix(glob: NamePattern) -> _PatternProblem:
    start_points, text = _get_literal_start_points(glob.invocation), glob.text
    if start_points is None or text in start_points or text[0] == "~":
        return None
    literal_prefix = re.split(r"[*?\[\\]", text)[0].lower()
    roots = [start.lower().rstrip("/") + "/" for start in start_points]
    is_prefix_compatible = any(
        literal_prefix.startswith(root)
        or (literal_prefix != text.lower() and root.startswith(literal_prefix))
        for root in roots
    )
    if is_prefix_compatible and text[-1] != "/":
        return None
    corrected_pattern = text
    if text[-1] == "/":
        corrected_pattern = text.rstrip("/") if glob.invocation.has_option("prune") else text + "*"
    if is_prefix_compatible:
        return "never matches, as no path ends in a slash", replace_value(
            glob.invocation, glob.arg, corrected_pattern
        )
    root, relative = start_points[0].rstrip("/") + "/", corrected_pattern.removeprefix("./")
    relative_root = root.removeprefix("./")
    corrected_pattern = root + (relative.removeprefix(relative_root) if relative_root else relative)
    is_fixable = len(start_points) == 1 and text[0] != "/"
    problem = f"never matches, as every path here starts with {format_quoted(root)}"
    return problem, replace_value(
        glob.invocation, glob.arg, corrected_pattern
    ) if is_fixable else None


def _check_directory_exclusion(context: LintContext, glob: NamePattern) -> _PatternProblem:
    """Detect `! -path ./vendor` or `! -name vendor`, which keeps the directory's contents."""
    invocation, text = glob.invocation, glob.text
    if (
        not (invocation.find_command and glob.option)
        or text[-1] in "*."
        or invocation.has_option("prune", "maxdepth")
    ):
        return None
    if not any(primary.arg is glob.option.arg for primary in get_negated_primaries(invocation)):
        return None
    name = text.rpartition("/")[2]
    if re.search(r"[*?\[]", name) or text in (_get_literal_start_points(invocation) or ()):
        return None
    if any(f"{name}/" in other.format_with_placeholder("") for other in invocation.args):
        return None
    matches_basename = glob.option.name.endswith("name") and "whole" not in glob.option.name
    lists_contents = context.result and f"/{name}/" in context.result.stdout
    if not lists_contents:
        candidate_path = (
            f"{(_get_literal_start_points(invocation) or ['.'])[0]}/{name}"
            if matches_basename or "*" in text
            else text
        )
        if get_operand_kind(context, invocation, candidate_path) != "folder":
            return None
    correction = merge_edits(
        replace_value(invocation, glob.option.arg, "-path"),
        replace_value(invocation, glob.arg, f"*/{text}/*" if matches_basename else f"{text}/*"),
    )
    lists_directories = any(kind.value == "d" for kind in invocation.get_option_values("type"))
    if lists_directories or not has_different_results(context, invocation, correction):
        return None
    return "excludes the directory itself, but not the files in it", correction


def _check_directory_only_match(context: LintContext, glob: NamePattern) -> _PatternProblem:
    """Detect a `glob` that matches a directory while other tests require files.

    An example is `-path '*/pkg' -type f`.
    """
    invocation, name = glob.invocation, glob.text.rpartition("/")[2]
    if (
        "." in name
        or name.endswith("*")
        or invocation.has_option("prune")
        or not invocation.has_option("type", "name")
    ):
        return None
    correction = replace_value(invocation, glob.arg, f"{glob.text}/*")
    if has_no_results(context, invocation) and has_different_results(
        context, invocation, correction
    ):
        return "matches a directory, but not the files in it", correction
    return None


def _check_partial_regex(context: LintContext, regex: Regex) -> Iterator[Violation]:
    invocation, body = regex.invocation, regex.text.removeprefix("^")
    has_open_prefix = body.startswith((".*", ".+", "(", "\\("))
    corrected_pattern = (
        body if has_open_prefix else (".*/" if regex.text[0] == "^" else ".*") + body
    )
    literal_match = re.match(r"[\w-]*", body)
    literal_prefix = literal_match[0][:-1] if literal_match else ""
    start_points = _get_literal_start_points(invocation)
    cannot_match = bool(literal_prefix and start_points) and not any(
        start.lower().startswith(literal_prefix.lower()[: len(start)])
        for start in start_points or ()
    )
    if not (cannot_match or has_no_results(context, invocation)):
        return
    for wider_pattern in (corrected_pattern, corrected_pattern + ".*"):
        correction = regex.replace_text(wider_pattern)
        differs = wider_pattern != regex.text and has_different_results(
            context, invocation, correction
        )
        if differs or (cannot_match and differs is None):
            message = (
                f"find -regex {format_quoted(regex.text)} must match the whole path, not a part of "
                "it."
            )
            yield Violation(regex.word, message, build_fixed_command(context, correction))
            return
