"""Tests of suppressed failures at each evidence level, and of similar existence checks."""

import pytest

from mcp_shell.core.model import Level, Outcome
from mcp_shell.guard.checker import make_checker
from tests.lint.support import analyze_result


def get_warning_rules(findings):
    return [finding.rule for finding in findings if finding.level is Level.WARNING]


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cat nosuch | head -1", "pipe-hides-failure"),
        ("cat nosuch | grep x", "pipe-hides-failure"),
        ("cat < nosuch | wc -l", "pipe-hides-failure"),
        ("bash -c 'cat nosuch | head'", "pipe-hides-failure"),
        ("find src -name '*.py' -exec grep -E 'a(' {} ';' | wc -l", "pipe-hides-failure"),
        ("git diff nosuch..HEAD 2>/dev/null | wc -l", "stderr-hides-error"),
        ("grep -rn TODO lib 2>&- | head", "stderr-hides-error"),
        (
            "grep -q ERROR nosuch 2>/dev/null && echo present || echo missing",
            "fallback-hides-error",
        ),
        ("cmp -s data/a.txt data/c.txt && echo same || echo different", "fallback-hides-error"),
        ("cat logs/server.log 2>/dev/null || echo 'no errors'", "fallback-hides-error"),
        ('echo "$(git log -1 nosuch)"', "substitution-hides-failure"),
        ("echo \"$(sed -E 's/(//' main.py 2>/dev/null)\"", "substitution-hides-failure"),
        ('text=$(< nosuch); echo "$text"', "substitution-hides-failure"),
        ("cd src; cd docs; ls", "cd-failure-ignored"),
    ],
)
def test_suppressed_failure_makes_call_suspect(guard, command, rule):
    call = guard.call(command)
    assert (call.outcome, get_warning_rules(call.findings)) == (Outcome.SUSPECT, [rule])


@pytest.mark.parametrize(
    "command",
    [
        "seq 1000000 | head -1",
        "seq 100000 | xargs -n1 echo | head -1",
        "python3 -c 'for i in range(10**6): print(i)' | head -1",
        "ls nosuch 2>/dev/null && echo yes || echo no",
        "if ls nosuch 2>/dev/null | grep -q .; then echo some; else echo none; fi",
        "test -f nosuch && cat nosuch | head; true",
        "git describe --tags 2>/dev/null || echo untagged",
        "python3 -c 'import nosuch' 2>/dev/null && echo yes || echo no",
        "grep x nosuch 2>/dev/null || echo 'no such file'",
        'v=$(cat VERSION 2>/dev/null || echo dev); echo "$v"',
        "grep -n TODO src/* 2>/dev/null | head",
        "grep -s TODO src/* | head",
        'for f in README.md NEWS.md; do cat "$f" 2>/dev/null; done | wc -l',
        "cd nosuch 2>/dev/null && ls; echo done",
        "git log --oneline -3; cat NEWS.md 2>/dev/null | head",
        "ls cache 2>/dev/null | head",
        'echo "DB_URL=$DB_URL" $VIRTUAL_ENV',
    ],
)
def test_existence_check_or_broken_pipe_is_ok(guard, command):
    call = guard.call(command)
    assert call.outcome is Outcome.OK, call.findings


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd source; ls", ["cd-failure-ignored"]),
        ("grep -rn TODO source/ 2>/dev/null | head", ["stderr-hides-error"]),
        ("f=logs/server.log; cat $f | wc -l", ["pipe-hides-failure"]),
        ("[ -f nosuch ] && cat nosuch | head", []),
        ("mkdir out; cd out; ls", []),
    ],
)
def test_static_check_requires_workspace_to_detect_failure(workspace, command, expected):
    assert get_warning_rules(make_checker([workspace]).check_command(command).findings) == expected
    assert get_warning_rules(make_checker().check_command(command).findings) == []


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("cat a | head", "cat: a: No such file or directory\n", ["pipe-hides-failure"]),
        ("git show x | head", "fatal: bad revision 'x'\n", ["pipe-hides-failure"]),
        ("cd a; ls", "bash: line 1: cd: a: No such file or directory\nb\n", ["cd-failure-ignored"]),
        ("grep -c x a || echo 0", "0\n0\n", ["grep-count-doubled"]),
        ("cat pets.yaml | head", "cat: Tom\n", []),
        ("cat a | head; cat b.log", "cat: b.log: No such file or directory\n", []),
        ("cat build.log | tail", "ValueError: bad\nfatal: not a git repository\n", []),
        ("echo $MY_PROJECT", "/srv/app\n", []),
        ("echo $MY_PROJECT", "\n", ["undefined-variable"]),
    ],
)
def test_logged_failure_is_detected_from_output(command, output, expected):
    assert get_warning_rules(analyze_result(command, 0, output).findings) == expected


@pytest.mark.parametrize(
    "command",
    [
        'set -euo pipefail; export top=$(git rev-parse --show-toplevel); ls "$top"',
        "set -e; trap 'echo failed' ERR; f() { ls src; wc -l main.py; }; f",
    ],
)
def test_successful_strict_mode_script_has_no_findings(guard, command):
    assert guard.call(command).findings == ()


@pytest.mark.parametrize(
    "command",
    ["grep -rn FATAL src 2>/dev/null | head", "python3 -c 'exit(3)' 2>/dev/null | head"],
    ids=["a search that found nothing", "a program that may do more than read"],
)
def test_empty_search_or_unsafe_program_is_not_rerun(guard, command):
    assert not [
        query for query in guard.call(command).evidence.probe_results if "complaints" in query
    ]


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cd source; cat app.py | wc -l", "cd-failure-ignored"),
        ("cd source; cat app.py 2>/dev/null | wc -l; cat util.py", "cd-failure-ignored"),
        ('files=(logs/*.gz); cat "${files[@]}" | wc -l', "unmatched-glob"),
        ('for f in logs/*.gz; do cat "$f" | wc -l; done', "unmatched-glob"),
        ('files=($(find docs -type f)); cat "${files[@]}" | wc -l', "split-file-name"),
        ("cat $(find docs -type f) | wc -l", "split-file-name"),
        ("d=src; f='$d/app.py'; cat \"$f\" | wc -l", "variable-in-single-quotes"),
        ("d=src; cat '$d/app.py' | wc -l", "variable-in-single-quotes"),
        ("tail -r data/nums.txt | head -n 1", "bsd-flag-on-gnu"),
        ("cat **/deep.py | wc -l", "globstar-off"),
        ('sed -n "8,$p" logs/app.log | wc -l', "dollar-in-double-quotes"),
        ("export x=$(cat nosuch) || echo failed", "declaration-hides-status"),
        ("set -e; echo $(cat nosuch)", "errexit-off-in-substitution"),
    ],
)
def test_error_is_reported_once_and_suppresses_no_other(guard, command, rule):
    assert [finding.rule for finding in guard.call(command).findings] == [rule]
    combined_call = guard.call(f"cat nosuch | wc -l; {command}")
    assert set(get_warning_rules(combined_call.findings)) == {rule, "pipe-hides-failure"}


@pytest.mark.parametrize(
    ("command", "expected_fragment"),
    [
        ('d=src; cat "$d"/*.py | wc -l', None),
        ('if [ -d src ]; then f=main.py; else f=nosuch; fi; cat "$f" | wc -l', None),
        ('f=nosuch; cat "$f" | wc -l', "no real input"),
        ("cat {main,nosuch}.py | wc -l", "partial input"),
    ],
)
def test_static_check_detects_missing_inputs(workspace, command, expected_fragment):
    messages = [
        finding.message for finding in make_checker([workspace]).check_command(command).findings
    ]
    assert [expected_fragment in message for message in messages] == (
        [True] if expected_fragment else []
    )


def test_bashism_supersedes_other_findings_in_its_script():
    findings = make_checker().check_command("dash -c 'echo ${rows[0]}'").findings
    assert get_warning_rules(findings) == ["bashism-under-sh"]


@pytest.mark.parametrize("expansion", ["${all[@]}", "${all[*]}"])
def test_static_check_detects_name_with_space_in_glob_array(workspace, expansion):
    findings = (
        make_checker([workspace]).check_command(f"all=(src/* docs/*); ls -d {expansion}").findings
    )
    assert get_warning_rules(findings) == ["split-file-name"]
