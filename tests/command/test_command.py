"""Tests that compare the static analysis of a command with the behavior of bash."""

import os

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.command.bash.tree import SimpleCommand
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import collect_invocations
from tests.support import run_plain_bash


def build_script_strategy(*commands):
    templates = st.sampled_from(
        [
            "{}; {}",
            "{} && {}",
            "{} || {}",
            "( {} ); {}",
            "{{ {}; }} | {{ {}; }}",
            "if {}; then {}; fi",
            "if false; then {}; else {}; fi",
            "for _ in 1 2; do {}; {}; done",
            "case x in y) {};; x) {};; esac",
            "! {{ {}; }} && {}",
            ": $( {} ); {}",
        ]
    )
    return st.recursive(
        st.sampled_from([*commands, "true", "false"]),
        lambda inner: st.builds(str.format, templates, inner, inner),
        max_leaves=5,
    )


def parse_last_invocation(source, **options):
    script = Command.from_source(source).script
    invocations = collect_invocations(script)
    nested_commands = Command(script, invocations, **options).get_nested_commands()
    return next(
        command for command in nested_commands if invocations[-1] in command.static_invocations
    ), invocations[-1]


@settings(max_examples=150)
@given(build_script_strategy("cd src", "cd docs", "cd ..", "cd nosuch", "cd /"))
def test_predicted_directories_include_actual_cwd(workspace, lines):
    command, pwd = parse_last_invocation(
        f"{lines}\npwd", is_directory=lambda path: (workspace / path).is_dir()
    )
    if directories := command.directories.get_directories(pwd):
        predicted_paths = {os.path.normpath(workspace / directory) for directory in directories}
        assert run_plain_bash(command.source, workspace).stdout.strip() in predicted_paths


@settings(max_examples=150)
@given(build_script_strategy("v=a", "v=b", "w=c", "v=$w", "v=x$v", "unset v", "read v", "eval v=d"))
def test_predicted_values_include_actual_value(workspace, lines):
    command, echo = parse_last_invocation(f'v=0; w=1\n{lines}\necho "$v"')
    if values := command.get_values(echo.args[0].word):
        assert run_plain_bash(command.source, workspace).stdout.strip() in values


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("cd src; cat a", {"src"}),
        ("cd src || cd lib; cat a", {"src"}),
        ("cd gone || cd lib; cat a", {"gone", "lib"}),
        ("cd src || exit; cd ../lib && cat a", {"lib"}),
        ("(cd src); cat a", {""}),
        ("d=src; cd $d; cat a", {"src"}),
        ("env -C src cat a", {"src"}),
        ("cd src; sh -c 'cd lib; cat a'", {"src/lib"}),
        ("for d in src lib; do (cd $d; cat a); done", {"src", "lib"}),
        ("cd $(mktemp -d); cat a", None),
        ("f() { cd src; }; f; cat a", None),
        ("find . -execdir cat a ';'", None),
    ],
)
def test_get_directories_tracks_chdir(source, expected):
    command, cat = parse_last_invocation(source, is_directory=lambda path: path != "gone")
    assert command.directories.get_directories(cat) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("grep x a b", ["a", "b"]),
        ('for f in a b; do wc -l < "$f"; done', ["a", "b"]),
        ('f=a; f=b; cat "$f"', ["b"]),
        ('d=src; for f in a b; do cat "$d/$f"; done', ["src/a", "src/b"]),
        ("fs='a b'; cat $fs", ["a", "b"]),
        ('fs=(a "b c"); cat "${fs[@]}"', ["a", "b c"]),
        ("cat a.{x,y}", ["a.x", "a.y"]),
        ("while read -r line; do :; done < a; cat", []),
        ("{ sort; } < a", ["a"]),
        ("export f=a; sh -c 'cat $f'", ["a"]),
        ("f=a; sh -c 'cat $f'", [None]),
        ('read f; cat "$f"', [None]),
    ],
)
def test_get_inputs_expands_operands_and_redirects(source, expected):
    command, invocation = parse_last_invocation(source)
    assert [arg.value for arg in command.get_inputs(invocation)] == expected


def test_glob_loop_variable_has_no_single_value():
    command = Command.from_source('for f in *.py; do cat "$f"; done')
    assert command.get_value(command.script.find_nodes(SimpleCommand)[0].words[1]) is None
