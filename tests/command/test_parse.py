import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.bash.tree import AndOrList, ParameterExpansion, Pipeline, SimpleCommand
from tests.support import BASH

COMMANDS = {
    "words after a redirect": ("a 2>/dev/null b | c", [["a", "b"], ["c"]]),
    "a line that starts with a backslash": ("a\n\\rm x", [["a"], ["rm", "x"]]),
    "a line after a long pipeline": ("a | b | c\nd 2>&1 | e", [["a"], ["b"], ["c"], ["d"], ["e"]]),
    "a continued word": ("echo a\\\nb", [["echo", "ab"]]),
    "a literal dollar sign": ("grep a$|wc", [["grep", "a$"], ["wc"]]),
    "two pairs of backticks": ("echo `a` `b`", [["echo", None, None], ["a"], ["b"]]),
    "backticks in a default": ("echo ${x:-`a`}", [["echo", None], ["a"]]),
    "backticks in a here-document": ("cat <<E\n`a` $(b)\nE", [["cat"], ["a"], ["b"]]),
    "a quoted here-document": ("cat <<'E'\n`a` $(b)\nE", [["cat"]]),
    "a here-document, redirected and piped": ("a <<E 2>&1 | b\nx\nE\nc", [["a"], ["b"], ["c"]]),
    "a line with the delimiter as a prefix": ("cat <<E\nEnd\nb\nE", [["cat"]]),
    "two here-documents": ("cat <<A <<-B\nx\nA\n\ty\n\tB\nc", [["cat"], ["c"]]),
    "a left shift is not a here-document": ("echo $((1<<2))\nb", [["echo", None], ["b"]]),
    "a comment": ("a # b; c\nd;# e", [["a"], ["d"]]),
    "a test is a command": ("[ a == b ] && c", [["[", "a", "==", "b", "]"], ["c"]]),
    "a redirected assignment": ("x=$(a) 2>/dev/null; b ${x:$i:1}", [[], ["a"], ["b", None]]),
    "a subscript": ("x[$(a)]=1", [[], ["a"]]),
    "an array": ("x=(1 $(a))", [[], ["a"]]),
    "arithmetic": ("(( $(a) ))", [["a"]]),
    "a conditional": ("[[ $(a) =~ ^(x|y)$ && -n $(b) ]]", [["a"], ["b"]]),
    "a case": ("case $(a) in $(b)|x) c;; *) d;; esac", [["a"], ["b"], ["c"], ["d"]]),
    "a function": ("f() { a; }; time (b)", [["a"], ["b"]]),
    "loops": ("for x in $(a); do until b; do c; done; done", [["a"], ["b"], ["c"]]),
    "text that is not ASCII": ("cat 说明.md $'\\xe8\\xaf\\xb4'", [["cat", "说明.md", "说"]]),
}


@pytest.mark.parametrize(("source", "expected"), COMMANDS.values(), ids=COMMANDS)
def test_parser_finds_all_simple_commands(source, expected):
    commands = parse_script(source).find_nodes(SimpleCommand)
    assert [[word.value for word in command.words] for command in commands] == expected


def test_operator_precedence_matches_bash():
    (and_or_list,) = parse_script("! a | b && c 2>/dev/null | d || e &").statements
    assert (
        isinstance(and_or_list, AndOrList)
        and and_or_list.background
        and and_or_list.operators == ["&&", "||"]
    )
    assert [operand.text for operand in and_or_list.operands] == [
        "! a | b",
        "c 2>/dev/null | d",
        "e",
    ]
    assert [operand.negated for operand in and_or_list.find_nodes(Pipeline)] == [True, False]
    assert [redirect.text for redirect in and_or_list.operands[1].stages[0].redirects] == [
        "2>/dev/null"
    ]


def test_greater_than_in_single_brackets_is_redirect():
    (command,) = parse_script("[ a > b ]").statements
    assert [redirect.target.value for redirect in command.redirects] == ["b"]


def test_parameter_expansions_are_parsed_into_fields():
    parameters = parse_script('echo "${#a[@]}" ${b:-$1x}').find_nodes(ParameterExpansion)
    assert [
        (p.prefix, p.name, p.subscript, p.operator, p.argument, p.quoted) for p in parameters
    ] == [
        ("#", "a", "@", "", "", True),
        ("", "b", None, ":-", "$1x", False),
        ("", "1", None, "", "", False),
    ]


@pytest.mark.parametrize(
    "source",
    ["echo 'a", 'echo "a', "a |", "a ;; b", "if a; then b", "fi", "echo ${", "coproc a", "a (b)"],
)
def test_invalid_syntax_raises_parse_error_with_span(source):
    with pytest.raises(ParseError) as exc_info:
        parse_script(source)
    start, end = exc_info.value.span
    assert 0 <= start < end <= len(source) + 1


@pytest.mark.parametrize(("opening", "closing"), [("$(", ")"), ("{ ", "; }"), ("${x:-", "}")])
def test_deep_nesting_raises_parse_error(opening, closing):
    with pytest.raises(ParseError, match="nested"):
        parse_script(opening * 3000 + "a" + closing * 3000)


def test_long_invalid_input_times_out():
    with pytest.raises(ParseError, match="timed out"):
        parse_script(")" * 99_000)


def test_long_and_or_list_does_not_exceed_depth_limit():
    assert len(parse_script(" && ".join(["a"] * 3000)).find_nodes(SimpleCommand)) == 3000


WORD_FRAGMENTS = [
    "a",
    "说",
    "\\ ",
    "\\\\",
    "\\'",
    "'b \"$x'",
    "''",
    '"c \\" \\$ \\d"',
    "$'\\t\\101\\''",
    "=",
    "#",
]
WORDS = st.lists(st.sampled_from(WORD_FRAGMENTS), max_size=4).map(
    lambda fragments: "w" + "".join(fragments)
)


@settings(max_examples=60)
@given(st.lists(WORDS, min_size=1, max_size=5))
def test_quote_removal_matches_bash(words):
    source = "printf '%s\\0' " + " ".join(words)
    stdout = subprocess.run([BASH, "-c", source], capture_output=True, text=True, env={}).stdout
    assert [word.value for word in parse_script(source).statements[0].words[2:]] == stdout.split(
        "\0"
    )[:-1]


TOKENS = [
    *" \n;&|()<>'\"\\`$#{}[]=!*",
    *["a", " b ", "$(", "${x", "$((", "))", "<<E", "\nE\n", "if ", "then ", "fi", "for x in "],
    *["do ", "done", "case a in ", "esac", ";;", "[[ ", " ]]", "f() ", "x=", "local ", "2>&1"],
]


@settings(max_examples=750)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_arbitrary_text_parses_or_raises_parse_error(source):
    try:
        script = parse_script(source)
    except ParseError as error:
        assert error.message
    else:
        nodes = [node for nodes in script.index.values() for node in nodes]
        assert all(0 <= node.start <= node.end <= len(source) + 1 for node in nodes)
