import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.bash.tree import SimpleCommand
from mcp_shell.command.grammar import Grammar
from mcp_shell.command.invocation import build_invocations, collect_invocations
from mcp_shell.command.programs.catalog import DECLARED_PROGRAMS
from tests.support import requires_programs


def get_arg_values(args):
    return [arg.value for arg in args]


def parse_last_invocation(command):
    return collect_invocations(parse_script(command))[-1]


def summarize_options(options):
    return [(o.name, o.value.value) if o.value else o.name for o in options]


@pytest.mark.parametrize(
    ("command", "options", "operands"),
    [
        ("grep -rnA3 a", ["recursive", "line-number", ("after-context", "3")], ["a"]),
        ("grep a --line-n -m 1 b", ["line-number", ("max-count", "1")], ["a", "b"]),
        ("grep -n5 --color a", ["line-number", ("context", "5"), "color"], ["a"]),
        ("grep -e -v -- -n", [("regexp", "-v")], ["-n"]),
        ('grep --include="$a" -m$b "$c"', [("include", None), ("max-count", None)], [None]),
        ("head -5 -", [("lines", "5")], ["-"]),
        ("tail +2 -f a", [("lines", "+2"), "follow"], ["a"]),
        ("sed -i.bak -nE p", [("in-place", ".bak"), "quiet", "regexp-extended"], ["p"]),
        ("awk -F: 1 -v", [("field-separator", ":")], ["1", "-v"]),
        ("rg --no-ignore -. a", ["no-ignore", "hidden"], ["a"]),
        ("python -Bc a -V", ["B", ("c", "a")], ["-V"]),
        ("seq -s, -3 -1", [("separator", ",")], ["-3", "-1"]),
        ("echo -ne -x -n", ["n", "e"], ["-x", "-n"]),
        ("git -C a log -3 b", [("chdir", "a"), ("max-count", "3")], ["b"]),
        ("find -L a -name b -print", ["L", ("name", "b"), "print"], ["a"]),
    ],
)
def test_option_forms_resolve_to_canonical_name(command, options, operands):
    invocation = parse_last_invocation(command)
    assert (summarize_options(invocation.options), get_arg_values(invocation.operands)) == (
        options,
        operands,
    )
    assert not invocation.unknown_options


def test_misspelled_or_ambiguous_option_is_unknown():
    unknown_options = parse_last_invocation("grep --line-numbers --line -nj a").unknown_options
    assert [option.flag for option in unknown_options] == ["--line-numbers", "--line", "-j"]


@pytest.mark.parametrize(
    ("command", "texts", "files", "traits"),
    [
        ("egrep a b", ["a"], ["b"], "reads_contents"),
        ("grep -e a -f b c -", ["a"], ["c"], "reads_contents reads_stdin"),
        ("grep -r a", ["a"], [], "reads_contents recursive"),
        ("rg a", ["a"], [], "reads_contents recursive"),
        ("ls | rg a", ["a"], [], "reads_contents reads_stdin"),
        ("rg --files a", [], ["a"], "recursive"),
        ("awk 1 x=1", ["1"], [], "reads_contents reads_stdin"),
        ("jq --arg a b .c d", [".c"], ["d"], "reads_contents"),
        ("tr -d a", ["a"], [], "reads_stdin"),
        ("uniq a b", [], ["a"], "reads_contents"),
        ("ls -R a", [], ["a"], "recursive"),
        ("[ -f a -a b = c ]", [], ["a"], ""),
        ("git log main -- a", [], ["a"], ""),
        ("git grep a main -- b", ["a"], ["b"], "reads_contents recursive"),
        ("python3 <<< a", ["a"], [], "reads_stdin"),
        ("python3 2>/dev/null <<< a", ["a"], [], "reads_stdin"),
    ],
)
def test_operands_are_classified_by_role(command, texts, files, traits):
    invocation = parse_last_invocation(command)
    enabled_traits = [
        name for name in ("reads_contents", "reads_stdin", "recursive") if getattr(invocation, name)
    ]
    assert (
        get_arg_values(invocation.text_args),
        get_arg_values(invocation.files),
        " ".join(enabled_traits),
    ) == (texts, files, traits)


@pytest.mark.parametrize(
    ("command", "program_names", "args"),
    [
        ("xargs -0 -n 1 wc -l", "xargs wc", ["-l", None]),
        ("xargs -I % diff a %.b", "xargs diff", ["a", None]),
        (r"find . -exec wc + {} \; -print", "find wc", ["+", None]),
        ("env -u A B=c timeout -k 1 2 /bin/ls -l", "env timeout ls", ["-l"]),
        ("env -S 'A=b ls -l' c", "env ls", ["-l", "c"]),
        ("command -v ls", "command", ["-v", "ls"]),
        ("bash +e -xc 'eval \"ls a\"'", "bash eval ls", ["a"]),
        ("trap 'ls a' EXIT", "trap ls", ["a"]),
    ],
)
def test_wrappers_resolve_to_wrapped_program(command, program_names, args):
    invocations = collect_invocations(parse_script(command))
    assert " ".join(invocation.name for invocation in invocations) == program_names
    assert [invocation.wrapper for invocation in invocations] == [None, *invocations[:-1]]
    assert get_arg_values(invocations[-1].args) == args


def test_inner_script_has_separate_syntax_tree():
    shell, inner = collect_invocations(parse_script("sh -c 'ls a'"))
    assert inner.node.script is shell.inner_script is not shell.node.script


GETOPT_WORDS = "-a -ab -ba -bx -c -cx -ac --all --al --be --beta=x --cut --cut=x -- - x y"


@requires_programs("getopt")
@given(st.lists(st.sampled_from(GETOPT_WORDS.split()), max_size=6))
def test_option_parser_matches_getopt(words):
    if subprocess.run(["getopt", "-T"], capture_output=True).returncode != 4:
        pytest.skip("this getopt has no long options")
    argv = ["getopt", "-o", "ab:c::", "-l", "all,beta:,cut::", "--", *words, "end"]
    parsed = Grammar("a|all b|beta= c|cut=?").parse_arguments(
        [Arg(w, None) for w in [*words, "end"]]
    )
    actual = []
    for option in parsed.options:
        actual.append(option.flag if len(option.flag) == 2 else f"--{option.name}")
        if option.name != "all":
            actual.append(f"'{option.value.value if option.value else ''}'")
    actual += ["--", *(f"'{value}'" for value in get_arg_values(parsed.operands))]
    assert actual == subprocess.check_output(argv, text=True, env={}).split()


PROGRAMS = [*DECLARED_PROGRAMS, "unheard-of"]
FRAGMENTS = ["-", "--", "-c", "-e", "-I", "-S", "-exec", "{}", ";", "+", "(", "!", "grep", "", None]


@settings(max_examples=500)
@given(
    st.sampled_from(PROGRAMS),
    st.lists(st.sampled_from(FRAGMENTS) | st.text("-=acefmnS5+ '", max_size=5), max_size=6),
)
def test_role_assignment_accepts_arbitrary_arguments(program, words):
    args = [Arg(word, None) for word in (program, *words)]
    invocation = build_invocations(parse_script("a").find_nodes(SimpleCommand)[0], args)[0]
    assert invocation.args == args[1:]
    assert set(invocation.files) | set(invocation.outputs) <= set(invocation.operands)
