"""Tests of the modules that the search rules share."""

import subprocess

import pytest
from hypothesis import given, strategies as st

from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.command import Command
from mcp_shell.command.languages.regex import RegexDialect, tokenize_regex
from mcp_shell.guard.core import Guard
from mcp_shell.lint.analysis import edits, unparse
from mcp_shell.lint.analysis.regexes import find_regexes
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.engine import lint_command
from mcp_shell.lint.workspace_reader import MAX_ENTRIES, WorkspaceReader
from mcp_shell.workspace.roots import Workspace
from tests.support import BASH, requires_programs

REGEX_FRAGMENTS = [
    *"ab1 .*+?|()[]{}^$\\/-,'\t",
    "\\|",
    "\\d",
    "\\t",
    "\\n",
    "{2}",
    "[a-z]",
    "(?",
    ".*?",
]
REGEX_PATTERNS = st.lists(st.sampled_from(REGEX_FRAGMENTS), min_size=1, max_size=8).map("".join)


def make_context(command, root=None):
    return LintContext(
        Command.from_source(command), reader=root and WorkspaceReader(Workspace([root]), str(root))
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("grep -e a --regexp=b f", [("a", "BASIC"), ("b", "BASIC")]),
        ("egrep a f", [("a", "EXTENDED")]),
        ("grep -nP a f", [("a", "PERL")]),
        ("rg a; rg -F b", [("a", "PERL"), ("b", "FIXED")]),
        ("git grep -E a", [("a", "EXTENDED")]),
        ("git log --grep=a -Gb -Sc", [("a", "BASIC"), ("b", "EXTENDED")]),
        ("sed -r '/a/,\\%b%s|c|d|;y/e/f/'", [(text, "EXTENDED") for text in "abc"]),
        ("""awk '/a/ && $1 ~ "\\\\d" {print $2 / 2, "c"}'""", [("a", "AWK"), ("\\d", "AWK")]),
        ("find -regex a", [("a", "EMACS")]),
        ("find -regextype posix-egrep -iregex a", [("a", "EXTENDED")]),
        ("""jq 'test("\\\\d") or split("b")'""", [("\\d", "PERL")]),
        ("ls | xargs grep a", [("a", "BASIC")]),
        ('p=a; grep "$p" f', [("a", "BASIC")]),
        ('grep "$1|b" f', [("x|b", "BASIC")]),
    ],
)
def test_each_regex_is_extracted_with_its_dialect(command, expected):
    assert [
        (regex.text, regex.dialect.name) for regex in find_regexes(make_context(command), "abcd")
    ] == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git log --grep=a", "git log --grep='\\w'"),
        ("grep -ea f", "grep -e'\\w' f"),
        ("sed s/a/a/", "sed 's/\\w/a/'"),
        ("""jq 'test("a")'""", """jq 'test("\\\\w")'"""),
        ('for p in a; do grep "$p" f; done', None),
    ],
)
def test_regex_is_replaced_in_place(command, expected):
    context = make_context(command)
    assert (
        edits.build_fixed_command(context, find_regexes(context, "a")[0].replace_text("\\w"))
        == expected
    )


@given(REGEX_PATTERNS, st.sampled_from(RegexDialect))
def test_tokenize_round_trips(text, dialect):
    assert "".join(token.text for token in tokenize_regex(text, dialect)) == text


@given(st.lists(REGEX_PATTERNS, min_size=1, max_size=10))
def test_quoted_value_round_trips_through_bash(values):
    command = "printf '%s\\0' " + " ".join(map(edits.quote_value, values))
    stdout = subprocess.run([BASH, "-c", command], capture_output=True, text=True, env={}).stdout
    assert stdout.split("\0")[:-1] == values


@pytest.mark.parametrize(
    "template",
    ["grep {} f", "grep -oE {} f", "rg {}", "find -regex {}", "find -name {}", "find -path {}"],
)
@given(pattern=REGEX_PATTERNS)
def test_any_pattern_is_linted_and_its_suggestion_parses(template, pattern):
    for finding in lint_command(make_context(template.format(edits.quote_value(pattern))), {}):
        assert "\n" not in finding.message
        assert parse_script(finding.suggestion or "true").statements


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat *.py 2>/dev/null | grep a | head", "cat *.py | grep a"),
        ("x=$(LC_ALL=C grep a < f)", "LC_ALL=C grep a < f"),
        ("find . -exec grep a {} +", "find . -exec grep a {} +"),
        ("python3 tool.py | grep a", None),
        ("tail -f log | grep a", None),
        ("find . -delete | grep a", None),
        ("git pull | grep a", None),
        ('cat "$unknown" | grep a', None),
        ("cat f | while read -r _; do grep a; done", None),
    ],
)
def test_only_read_only_fully_known_pipeline_is_rerun(command, expected, tmp_path):
    context = make_context(command, tmp_path)
    assert unparse.format_pipeline(context, context.command.get_invocations("grep")[0]) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("grep 'ann|30' rows.txt", []),
        ("grep 'bob|30' rows.txt", [("bre-alternation", "note")]),
        ("grep 'ERROR|WARN' rows.txt", [("bre-alternation", "warning")]),
        ("grep '[ab]' rows.txt", [("literal-text-read-as-regex", "warning")]),
        ("grep '[xy]' rows.txt", []),
        ("find . -name '*.md' | xargs wc -c", [("xargs-splits-on-spaces", "warning")]),
        ("find . -name '*.txt' | xargs wc -c", []),
    ],
)
def test_file_contents_are_used_when_reruns_are_disabled(command, expected, tmp_path):
    (tmp_path / "rows.txt").write_text("ann|30\n[ab]\n")
    (tmp_path / "two words.md").touch()
    assert [
        finding[:2] for finding in lint_command(make_context(command, tmp_path), {})
    ] == expected


@pytest.mark.parametrize(
    ("command", "suggestion"),
    [
        ("grep -r needle app", "grep -R needle app"),
        ("find app -name '*.txt'", "find -L app -name '*.txt'"),
    ],
)
def test_unfollowed_symlink_is_reported_when_it_hides_result(command, suggestion, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "a.txt").write_text("needle\n")
    (tmp_path / "app" / "lib").symlink_to("../shared")
    with Guard([tmp_path], shell=BASH, strict=True) as guard:
        (finding,) = guard.call(command).findings
    assert (*finding[:2], finding.suggestion) == ("symlink-not-followed", "warning", suggestion)


@pytest.fixture(scope="module")
def large_tree_guard(tmp_path_factory):
    root = tmp_path_factory.mktemp("large")
    for number in range(MAX_ENTRIES + 100):
        (root / f"{number}.py").write_text("import os.path\n")
    (root / ".settings").write_text("needle\n")
    with Guard([root], shell=BASH, strict=True) as guard:
        yield guard


def get_rerun_keys(call):
    return [
        query
        for query in call.evidence.probe_results
        if query.startswith(("printed_by", "names_added"))
    ]


@requires_programs("rg")
@pytest.mark.parametrize(
    ("command", "max_reruns"),
    [
        ("rg absent", 1),
        ("rg --files | wc -l", 0),
        ("grep -rn v1.2.3 .", 0),
        ("grep -rn os.path . | wc -l", 0),
        ("grep -rn '== *None' .", 1),
        ("find . -mtime +30", 0),
        ("find . -size -100k | wc -l", 0),
        ("find . -type f -name '*.md' -o -name '*.rst' | wc -l", 0),
    ],
)
def test_valid_search_of_large_tree_limits_reruns(large_tree_guard, command, max_reruns):
    call = large_tree_guard.call(command)
    assert call.findings == ()
    assert len(get_rerun_keys(call)) <= max_reruns


@requires_programs("rg")
def test_skipped_match_near_root_of_large_tree_is_found(large_tree_guard):
    (finding,) = large_tree_guard.call("rg needle").findings
    assert finding.suggestion == "rg --hidden needle"


@requires_programs("rg")
@pytest.mark.parametrize("unconfined", [False, True])
def test_match_in_hidden_file_is_not_leaked(unconfined, tmp_path):
    (tmp_path / "a.txt").touch()
    (tmp_path / ".env").write_text("NEEDLE=1\n")
    with Guard([tmp_path], shell=BASH, unconfined=unconfined, strict=True) as guard:
        call = guard.call("rg NEEDLE")
    assert call.findings == ()
    assert ".env" not in str(list(call.evidence.probe_results.values()))


def test_alternation_in_other_pattern_downgrades_literal_bar_to_note():
    findings = lint_command(make_context('grep -r "ASC|DESC" . | grep "compile\\|regex"'), {})
    assert [finding[:2] for finding in findings] == [("bre-alternation", "note")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("grep -v -l a", "grep -L a"),
        ("grep -vl a", "grep -L a"),
        ("grep -rlvi a", "grep -rLi a"),
        ("grep --invert-match -il a", "grep -iL a"),
    ],
)
def test_replace_options_handles_any_flag_bundling(command, expected):
    context = make_context(command)
    flags = map(
        context.command.static_invocations[0].get_option, ("invert-match", "files-with-matches")
    )
    assert edits.build_fixed_command(context, edits.replace_options(*flags, "-L")) == expected
