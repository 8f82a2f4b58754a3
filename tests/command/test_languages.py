"""Tests for the parsers of sed scripts, awk programs and find expressions."""

import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.command.arguments import Arg
from mcp_shell.command.languages.awk import tokenize_awk
from mcp_shell.command.languages.find import FindCommand, Primary, collect_primaries
from mcp_shell.command.languages.sed import parse_sed


def build_text_strategy(fragments, separator=""):
    return st.lists(st.sampled_from(fragments), max_size=8).map(separator.join)


@pytest.mark.parametrize(
    ("script", "names", "regexes"),
    [
        ("2,4p;$!d", "pd", []),
        (r"/a/I,\%b%{s|c\|d|e|2g;q}", "{sq}", ["a", "b", r"c\|d"]),
        ("s/[/]/w/ # w x", "s", ["[/]"]),
        (":a;N;$!ba;y/a/b/", ":Nby", []),
        ("1i\\\nw x\\\nw y\np", "ip", []),
        ("0~2w a;p", "w", []),
    ],
)
def test_sed_scripts_split_into_commands(script, names, regexes):
    parsed = parse_sed(script)
    actual_names = "".join(command.name for command in parsed.commands)
    assert (actual_names, parsed.regexes, parsed.error) == (names, regexes, None)


def test_invalid_sed_script_keeps_commands_before_error():
    parsed = parse_sed("p;s/a/b")
    assert [command.name for command in parsed.commands] == ["p"]
    assert parsed.error.startswith("unterminated")


SED_FRAGMENTS = [
    "s/a/b/",
    "s",
    "y/a/b/",
    "/a/",
    "w x",
    "e",
    "a",
    "b",
    ":x",
    "p",
    "1",
    *"/[]\\;\n{}!#, ",
]


@settings(max_examples=300)
@given(build_text_strategy(SED_FRAGMENTS))
def test_sed_side_effect_detection_matches_gnu_sed(script):
    # With --sandbox, GNU sed rejects e, r and w while parsing the script.
    argv = ["sed", "--sandbox", "-n", "-e", script, "/dev/null"]
    sed_result = subprocess.run(argv, capture_output=True, text=True, env={})
    if "option" in sed_result.stderr and "--sandbox" in sed_result.stderr:
        pytest.skip("requires GNU sed")
    parsed = parse_sed(script)
    has_side_effects = any(
        set(command.name + command.flags) & set("ewWrR") for command in parsed.commands
    )
    if "disabled in sandbox" in sed_result.stderr:
        assert has_side_effects
    elif sed_result.returncode == 0:
        assert (has_side_effects, parsed.error) == (False, None)


@pytest.mark.parametrize(
    ("program", "regexes"),
    [
        ("/a/ && $1 ~ /[/]\\//", ["a", "[/]\\/"]),
        ("{print $1 / 2 / 3, (a) / b / c, n++ / 2 / 1}", []),
        ('{if (a) /b/; print "/c/"} # /d/', ["b"]),
    ],
)
def test_awk_tokenizer_distinguishes_regex_from_division(program, regexes):
    assert [token.contents for token in tokenize_awk(program) if token.kind == "regex"] == regexes


def test_awk_tokens_record_nesting_depth():
    depths = [
        (token.text, token.brace_depth, token.paren_depth) for token in tokenize_awk("a{f(b)}")
    ]
    assert depths == [
        *[("a", 0, 0), ("{", 0, 0), ("f", 1, 0), ("(", 1, 0)],
        *[("b", 1, 1), (")", 1, 0), ("}", 0, 0)],
    ]


@settings(max_examples=300)
@given(st.text('ab1 /"\\[](){}>|\n$.', max_size=20))
def test_awk_tokenizer_drops_only_whitespace(program):
    offset = 0
    for token in tokenize_awk(program):
        assert not program[offset : token.start].replace("\\\n", "").strip(" ")
        assert program[token.start : token.end] == token.text
        offset = token.end
    assert not program[offset:].replace("\\\n", "").strip(" ")


def parse_find(text):
    return FindCommand([Arg(word, None) for word in text.split()])


def to_nested_list(expression):
    if expression is None or isinstance(expression, Primary):
        return expression and expression.name
    return [expression.operator, *map(to_nested_list, expression.operands)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a -name -o -o -empty -print", ["-o", "-name", ["-a", "-empty", "-print"]]),
        ("-not ( -true -or -false ) -ls", ["-a", ["!", ["(", ["-o", "-true", "-false"]]], "-ls"]),
        ("-exec a -o {} + , -newermt b", [",", "-exec", "-newermt"]),
        ("( -true", None),
        ("-name a b", None),
        ("( " * 5000 + "-true" + " )" * 5000, None),
    ],
    ids=["and binds tighter", "parentheses", "comma", "unclosed", "extra operand", "too deep"],
)
def test_find_expression_parses_to_tree(text, expected):
    assert to_nested_list(parse_find(text).expression) == expected


@settings(max_examples=300)
@given(
    build_text_strategy(
        ["-name", "-print", "-exec", "{}", "+", ";", "-o", "-a", "-D", *"()!,a"], " "
    )
)
def test_find_tree_contains_all_primaries_in_order(text):
    parsed = parse_find(text)
    assert parsed.expression is None or collect_primaries(parsed.expression) == parsed.primaries
