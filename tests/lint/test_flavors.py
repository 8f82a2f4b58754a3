"""Tests of non-GNU programs, using the real busybox and recorded output of the macOS programs."""

import pytest

from mcp_shell.command.programs.catalog import get_program
from mcp_shell.command.programs.implementations import SUPPORTED_OPTIONS, Flavor
from mcp_shell.core.model import Evidence, Level, Outcome, Output
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.lint.analysis.flavors import PROGRAMS_WITH_FLAVORS
from mcp_shell.lint.call_analysis import analyze_logged_call, reanalyze_call
from mcp_shell.lint.probes.tools import detect_executable_flavor
from mcp_shell.server.description import MAX_CHARS, build_tool_description
from tests.lint.support import analyze_result
from tests.support import DATA, check_command_pairs, read_jsonl, requires_programs


def lint_macos_call(command, exit_code=0, stdout="", stderr="", client=None):
    probe_results = {f'flavor["{name}"]': "BSD" for name in PROGRAMS_WITH_FLAVORS}
    evidence = Evidence(probe_results=probe_results)
    result = ExecutionResult(exit_code, Output(stdout), Output(stderr), evidence)
    return analyze_logged_call(LoggedCall(CallRequest(command), result, client=client)).findings


@requires_programs("rg", "jq")
def test_busybox_suggestions_run_and_control_cases_have_no_warnings(busybox_guard):
    suggestion_count, errors = check_command_pairs(
        busybox_guard, read_jsonl(DATA / "silent-errors.jsonl")
    )
    assert suggestion_count > 40
    assert not errors


def test_busybox_advice_uses_only_supported_options(busybox_guard):
    def get_message_and_suggestion(command):
        call = busybox_guard.call(command)
        assert reanalyze_call(call).findings == call.findings
        return call.findings[0].message, call.findings[0].suggestion

    assert (
        get_message_and_suggestion(r"grep -E 'code=\d+' logs/app.log")[1]
        == "grep -E 'code=[0-9]+' logs/app.log"
    )
    assert get_message_and_suggestion("du -h --max-depth=1 src")[1] == "du -h -d 1 src"
    assert (
        get_message_and_suggestion("cut --delimiter=, --fields=1 main.py")[1]
        == "cut -d , -f 1 main.py"
    )
    assert get_message_and_suggestion("grep --count --include=*.py x main.py")[1] is None
    assert get_message_and_suggestion(r"sed 's/\n/,/g' data/fruit.txt")[0].endswith(
        "never matched."
    )
    assert get_message_and_suggestion("date -v-1d +%F") == (
        "date -v is the BSD and macOS form, and fails with this busybox date.",
        None,
    )
    assert (
        "| tr '\\n' '\\0' | xargs -0 "
        in get_message_and_suggestion("ls docs/*.md | xargs grep -c x | sort")[1]
    )


def test_findings_do_not_contradict_busybox_output(busybox_guard):
    for command in [
        "find data -type f -size -1k",
        "echo TODO | grep -r TODO",
        "git ls-files '*.rs' | xargs grep -r TODO",
        "sh -c '[[ -f main.py ]] && echo yes'",
    ]:
        assert not busybox_guard.call(command).findings, command
    assert busybox_guard.call("grep -oE 'ERROR.*?code' logs/app.log").outcome is Outcome.OK


def test_tool_description_lists_non_gnu_programs(busybox_guard):
    description = build_tool_description(
        busybox_guard, ["/" + "long" * 100] * 9, persistent_temp_directory=True
    )
    assert "busybox, not GNU: grep sed find" in description
    assert "(no grep -P, sed -z, find -printf, xargs -d, sort -h)" in description
    assert len(description) <= MAX_CHARS


@pytest.mark.parametrize(
    ("contents", "flavor"),
    [
        (b"This is not GNU sed version 4.0\0busybox\0usage: ", Flavor.BUSYBOX),
        (b"%s (BSD grep, GNU compatible) %s", Flavor.BSD),
        (b"uucore\0Free Software Foundation\0BSD", Flavor.UUTILS),
        (b"#!/usr/bin/coreutils --coreutils-prog-shebang=cat\n", Flavor.GNU),
        (b"mawk 1.3.4", None),
    ],
)
def test_flavor_is_detected_from_executable_contents(tmp_path, contents, flavor):
    (tmp_path / "program").write_bytes(contents)
    (tmp_path / "link").symlink_to("program")
    assert detect_executable_flavor(str(tmp_path / "link")) is flavor


def test_supported_options_are_subset_of_gnu_options():
    for ports in SUPPORTED_OPTIONS.values():
        for name, port in ports.items():
            option_names = [f"-{letter}" for letter in port.short_options.lstrip("+")]
            option_names += [f"--{word}" for word in port.long_options.split()]
            assert set(option_names) <= set(get_program(name).grammar.specs), name


@pytest.mark.parametrize(
    ("command", "stderr", "advice"),
    [
        (r"grep -oP '\d+' a | head", "grep: invalid option -- P", "grep -E"),
        (r"grep -oP '\d+' a 2>/dev/null | wc -l", "", "grep -E"),
        ("head -n -3 a | sort", "head: illegal line count -- -3", "sed '$d'"),
        ("find -name '*.py' | sort", "find: illegal option -- n", "find ."),
        ("find . -printf %s | sort", "find: -printf: unknown primary or operator", "stat -f"),
        ('echo "$(date -d yesterday)"', "date: illegal option -- d", "-v-1d"),
        ("ls src -la | sort", "ls: -la: No such file or directory", "-la before"),
        ("seq 3 | paste -sd+ | cat", "usage: paste [-s] [-d delimiters] file ...", "- for the"),
        (r"find . -regex '.*\.\(a\|b\)'", "", "find -E"),
        (r"sed 's/a\+/b/' a", "", "sed -E"),
        (r"sed -E 's/\s+//' a", "", "[[:space:]]"),
    ],
)
def test_gnu_option_on_macos_gets_one_finding_with_advice(command, stderr, advice):
    (finding,) = lint_macos_call(command, stderr=stderr)
    assert (finding.rule, finding.level) == ("gnu-flag-on-bsd", Level.WARNING)
    assert advice in finding.message


@pytest.mark.parametrize(
    "command",
    [
        *[r"grep -E 'code=\d+' a", "grep -oE '<.*?>' a", r"grep -c '\t' a", "grep x a -n"],
        *["date -v-1d +%F", "stat -f %z a", "tail -r a", "find -E . -regex '.*(a|b)'"],
        *[r"sed -E 's/a\+b/c/' a", r"sed 's/\\s/c/' a", "stat -c %s a 2>/dev/null || stat -f %z a"],
        *["seq 3 | paste -s -d + -", "find . -size -1M", "git ls-files '*.rs' | xargs du"],
        "xargs -d x echo < a",  # A later release may support this option.
    ],
)
def test_valid_macos_command_has_no_findings(command):
    assert not lint_macos_call(command, stdout="1\n")


def test_claude_code_grep_and_find_are_not_treated_as_bsd():
    for command in ["find -name x 2>/dev/null | wc -l", "grep -P x a 2>/dev/null | wc -l"]:
        assert not lint_macos_call(command, stdout="0\n", client="claude-code")
        assert lint_macos_call(f"command {command}", stdout="0\n", client="claude-code")


def test_suggestion_on_macos_uses_bsd_compatible_syntax():
    (finding,) = lint_macos_call(r"grep -oE 'host [\w.]+' a", exit_code=1)
    assert finding.suggestion == "grep -oE 'host [[:alnum:]_.]+' a"


def test_flavor_of_logged_call_is_detected_from_stderr():
    stderr_text = "stat: illegal option -- c\nusage: stat [-FLnq] [-f format] [file ...]\n"
    (finding,) = analyze_result("stat -c %s a", 1, stderr_text).findings
    assert finding.message.startswith("this is BSD stat")
