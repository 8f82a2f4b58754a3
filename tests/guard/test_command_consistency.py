"""The policy, the rules, `reads` and replay interpret a command consistently."""

import json
import subprocess
from dataclasses import replace

import pytest

from mcp_shell.guard.checker import make_checker
from mcp_shell.guard.core import Guard
from mcp_shell.lint.call_analysis import reanalyze_call
from tests.support import BASH, requires_programs, run_plain_bash


def get_rule_names(findings):
    return {finding.rule for finding in findings}


@pytest.mark.parametrize(
    "command",
    [
        "cd src || cd docs; cat app.py | wc -l",
        "env -C src cat app.py | head",
        'd=src; cd "$d" && cat app.py | head',
        "git stash show -p -u",
    ],
)
def test_valid_command_has_no_static_findings(workspace, command):
    assert make_checker([workspace]).check_command(command).findings == ()


@pytest.mark.parametrize(
    "command",
    [
        'for f in src/app.py; do wc -l < "$f"; done',
        'for f in src/ap*.py; do wc -l < "$f"; done',
        'd=src; f=$d/app.py; while read -r _; do :; done < "$f"',
        'f=$(ls src/app.py); wc -l < "$f"',
        "env -C src cat app.py",
        "export f=app.py; sh -c 'cd src; cat $f'",
    ],
)
def test_indirectly_referenced_file_is_recorded_as_read(guard, workspace, command):
    assert list(guard.call(command).reads) == [str(workspace / "src/app.py")]


def test_check_recognizes_runtime_environment_variables(guard, workspace):
    names = guard.call("true").evidence.variables
    command = "echo " + " ".join(f'"${name}"' for name in names)
    assert make_checker([workspace]).check_command(command).findings == ()


def test_check_treats_trace_files_as_hidden(cli, home):
    cli("run", "--root", home, "true")
    (trace,) = home.rglob("*.jsonl")
    check_result = json.loads(cli("check", "--root", home, "--json", f"cat {trace}").stdout)
    assert [finding["rule"] for finding in check_result["findings"]] == ["hidden-file"]


def test_rule_exception_is_reported_and_drops_only_its_finding(guard, capsys):
    call = guard.call("find . -name *.py; cat nosuch.txt | wc -l")
    corrupted_results = {
        k: 7 if k.startswith("glob_") else v for k, v in call.evidence.probe_results.items()
    }
    reanalyzed = reanalyze_call(
        replace(call, evidence=call.evidence._replace(probe_results=corrupted_results))
    )
    assert get_rule_names(call.findings) - get_rule_names(reanalyzed.findings) == {"unquoted-glob"}
    assert reanalyzed.evidence.failed_rules == ("unquoted-glob",)
    assert "unquoted-glob" in capsys.readouterr().err


@requires_programs("zstd", "zstdcat")
def test_program_declaration_applies_to_policy_rules_and_replay(cli, home, tmp_path):
    def write_compressed_file(text):
        subprocess.run(["zstd", "-qfo", tmp_path / "n.zst"], input=text, check=True)

    write_compressed_file(b"9\n10\n2\n")
    with Guard([tmp_path], traces=home / "traces", shell=BASH, strict=True) as guard:
        assert (
            guard.call("zstdcat n.zst").stdout.text
            == run_plain_bash("zstdcat n.zst", tmp_path).stdout
        )
        assert list(guard.call("zstdcat -q n.zst").reads) == [str(tmp_path / "n.zst")]
        assert get_rule_names(guard.call("zstdcat /var/n.zst").findings) == {"outside-roots"}
        # Only a re-run can show that the corrected command would match.

        assert get_rule_names(guard.call("zstdcat n.zst | grep -F '^9'").findings) == {
            "regex-read-as-literal-text"
        }
    write_compressed_file(b"9\n11\n2\n")
    assert (
        "the workspace changed: n.zst" in cli("replay", home / "traces", "--root", tmp_path).stdout
    )
