"""A truncation finding names the omitted range, and its suggestion prints exactly that range."""

import os
import re

import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.saved_output import save_output
from mcp_shell.guard.reply import render_reply
from tests.support import BASH, requires_programs


def get_truncation_finding(call):
    (finding,) = [finding for finding in call.findings if finding.rule == "output-cut"]
    return finding


@pytest.mark.parametrize(
    "command",
    [
        "seq 6000",
        "seq 300000",
        "cd . && seq 6000",
        "seq 3000; seq 3001 6000;",
        "seq 6000 # all of them",
        "for n in $(seq 2); do seq $((n * 3000 - 2999)) $((n * 3000)); done",
        "cat <<E\n$(seq 6000)\nE",
        "seq 6000 >&2",
    ],
)
def test_suggestion_prints_next_lines_untruncated(guard, command):
    call = guard.call(command)
    head, tail = re.split(r"\[\.\.\. .*\n", call.stdout.text + call.stderr.text)
    first_omitted, last_omitted = int(head.split()[-1]) + 1, int(tail.split()[0]) - 1
    assert f"lines {first_omitted}-{last_omitted}" in get_truncation_finding(call).message
    page = guard.call(get_truncation_finding(call).suggestion)
    numbers = [int(line) for line in page.stdout.text.split()]
    assert (page.outcome, page.findings) == ("ok", ())
    assert len(numbers) > 1000 and numbers == list(
        range(first_omitted, first_omitted + len(numbers))
    )


@pytest.mark.parametrize("count", [6000, 100_000])
def test_suggestion_continues_inside_long_line(guard, count):
    call = guard.call(f"seq -s é {count}")
    page = guard.call(get_truncation_finding(call).suggestion)
    combined_text = call.stdout.text.partition("[...")[0] + page.stdout.text.rstrip("\n")
    assert (
        "the middle of line 1" in get_truncation_finding(call).message and not page.stdout.truncated
    )
    assert len(combined_text) > 12_000 and "é".join(map(str, range(1, count))).startswith(
        combined_text
    )


def test_nul_bytes_are_replaced_in_reply(guard):
    assert render_reply(guard.call(r"printf 'a\0b'")) == "[ok] exit 0\n--- stdout\na␀b"


def test_oversized_line_keeps_only_its_head_and_tail(guard):
    call = guard.call("seq -s 中 200000")
    start, *middle, end = re.split(r"\n?\[\.\.\. .*? \.\.\.\]\n?", call.stdout.text)
    assert start.startswith("1中2中") and end.endswith("中200000\n") and not any(middle)
    assert [finding.rule for finding in call.findings] == ["output-cut"]


def test_long_script_gets_sed_filter_instead_of_suggestion(guard):
    reply = render_reply(guard.call("true\n" * 300 + "seq 6000"))
    assert re.search(r"For lines (\d+)-(\d+), pipe that stdout into sed -n '\1,\2p'\n---", reply)


@requires_programs("rg")
def test_rg_suggestion_sorts_by_path_only_for_multiple_files(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("x\n" * 200)
    with Guard([tmp_path], shell=BASH) as guard:
        directory_finding, file_finding = (
            get_truncation_finding(guard.call(f"rg -n x {path}", max_chars=500)) for path in ".a"
        )
    assert directory_finding.suggestion.startswith("rg --sort path -n x . | sed -n '1,")
    assert file_finding.suggestion.startswith("rg -n x a | sed -n '52,")


def test_suggestion_pages_saved_output_without_second_run(guard):
    command = 'echo >> "$TMPDIR/runs"; seq -f "$(wc -l < "$TMPDIR/runs") %g" 6000 | tee /dev/stderr'
    finding = get_truncation_finding(guard.call(command))
    page = guard.call(finding.suggestion)
    assert {line.split()[0] for line in page.stdout.text.splitlines()} == {"1"}
    stdout_path, stderr_path = re.findall(r'saved in ("\$TMPDIR"\S+)\.', finding.message)
    assert guard.call(f"cat {stdout_path} {stderr_path} | wc -l").stdout.text == "12000\n"


def test_saved_output_evicts_oldest_files_and_is_bounded(tmp_path):
    saved = [save_output(str(tmp_path), 16 * 100, "stdout", b"x" * size) for size in (40, 40, 40)]
    assert sorted(os.listdir(tmp_path)) == [saved[1].file_name, saved[2].file_name]
    oversized = save_output(str(tmp_path), 16 * 100, "stdout", b"x" * 500)
    assert (os.listdir(tmp_path), oversized.size) == ([oversized.file_name], 100)
