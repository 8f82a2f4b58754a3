import io
import os
import pty
import re
import subprocess
import time
from contextlib import redirect_stdout, suppress
from xml.etree import ElementTree

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.core.text import escape_unprintable
from mcp_shell.evaluation.report import layout, tables
from mcp_shell.evaluation.report.terminal import print_score
from mcp_shell.evaluation.scoring.score import score_paths
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    run_score_json,
    write_table,
    write_trace,
)
from tests.support import MCP_SHELL, build_test_environment


class TerminalStream(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


def print_to_terminal(path):
    """Return the report of `path` as a terminal receives it, without styles."""
    with redirect_stdout(TerminalStream()) as stream:
        print_score(score_paths([path]))
    return re.sub(r"\x1b\[(?:[012]|33)m", "", stream.getvalue())


def test_terminal_report_escapes_markup_and_control_characters(
    hostile_inputs, hostile_text, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "400")
    output = print_to_terminal(hostile_inputs)
    assert escape_unprintable(output) == output
    # It appears in the burst note, the task list, two model tables, a rule, a program and the
    # changed file.
    assert output.count(escape_unprintable(hostile_text)) >= 6


def test_comparison_escapes_markup_and_control_characters(tmp_path, hostile_inputs, hostile_text):
    other_table = write_table(tmp_path / "b.jsonl", make_result_rows({hostile_text: "+"}))
    output = invoke_cli("compare", hostile_inputs, other_table).output
    assert escape_unprintable(output) == output
    assert escape_unprintable(hostile_text) in output


def test_ascii_console_gets_backslash_escapes(tmp_path):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    path = write_table(tmp_path / "t.jsonl", make_result_rows({"说明": "-"}))
    with redirect_stdout(stream):
        print_score(score_paths([path]))
    assert rb"\u8bf4\u660e" in stream.buffer.getvalue()


def test_report_fits_the_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    rows = make_result_rows({"说明" * 25: "+-", "long-name-" * 12: "--"}, tokens=5)
    output = print_to_terminal(write_table(tmp_path / "t.jsonl", rows))
    assert [line for line in output.splitlines() if len(re.sub("[说明]", "xx", line)) > 60] == []
    assert output.count("说") == 2 * 25  # Among the flaky tasks, and in the table.


def test_table_aligns_wide_characters_and_wraps_its_widest_column():
    rows = [["Task", "n"], ["说明", "10"], ["one two three", "2"]]
    assert list(layout.iter_row_lines(rows, [0], 12)) == [
        ["Task       n"],
        ["说明      10"],
        ["one two    2", "three"],
    ]


def test_junit_has_a_test_for_each_gate_and_task(tmp_path):
    inputs = (
        write_trace(tmp_path, [make_call()]),
        write_table(tmp_path / "t.jsonl", make_result_rows({"a": "++", "b": "E"})),
    )
    path = tmp_path / "new" / "junit.xml"
    invoke_cli("score", *inputs, "--junit", path, "--min=strict=1", "--min=each:pass^2=1")
    root = ElementTree.parse(path).getroot()
    assert (root.get("tests"), root.get("failures")) == ("6", "2")
    cases = root.iter("testcase")
    assert {
        case.get("name"): [failure.get("message") for failure in case.iter("failure")]
        for case in cases
    } == {
        "strict=1": [],
        "each:pass^2=1 [a]": [],
        "each:pass^2=1 [b]": ["pass^2 of task b is unknown: needs 2 graded trials of a task"],
        "a": [],
        "b": ["passed 0 of 1 trial"],
        "reliability": [],
    }


def test_junit_report_escapes_markup_and_control_characters(tmp_path, hostile_inputs, hostile_text):
    invoke_cli("score", hostile_inputs, "--junit", tmp_path / "junit.xml", "--min=each:pass_rate=1")
    names = {case.get("name") for case in ElementTree.parse(tmp_path / "junit.xml").iter()}
    assert {escape_unprintable(hostile_text), r"\ud800"} <= names


def test_report_never_overwrites_input_file(tmp_path):
    first, second = (write_trace(tmp_path, [make_call()]) for _ in range(2))
    original_content = first.read_bytes()
    with pytest.raises(InputError, match="looks like an input"):
        invoke_cli("score", "--html", first, second)
    assert first.read_bytes() == original_content


def test_slow_input_shows_progress_bar_on_terminal(tmp_path):
    os.mkfifo(fifo_path := tmp_path / "slow")
    trace_path = write_trace(tmp_path, [make_call()])
    master_fd, slave_fd = pty.openpty()
    with subprocess.Popen(
        [*MCP_SHELL, "score", "--json", fifo_path, trace_path],
        stdout=subprocess.PIPE,
        stderr=slave_fd,
        env=build_test_environment(tmp_path, TERM="xterm"),
    ) as process:
        os.close(slave_fd)
        with fifo_path.open("wb"):
            time.sleep(0.6)
        terminal_output = b""
        with suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
        assert process.stdout.read().startswith(b"{")
    os.close(master_fd)
    assert b"Reading" in terminal_output


def test_headline_k_is_minimum_trial_count(tmp_path):
    path = write_table(tmp_path / "t", make_result_rows({"a": "++++++", "b": "++++-"}))
    assert re.search(r"Observed pass\^5 +50%", invoke_cli("score", path).stdout)


def test_multiple_models_are_listed_without_pooled_metrics(tmp_path):
    rows = make_result_rows({"a": "++"}, model="big") + make_result_rows(
        {"a": "+--"}, model="small"
    )
    output = invoke_cli("score", write_table(tmp_path / "t", rows)).stdout
    assert re.search(r"big +1 +2/2 +100%.*\n +small +1 +1/3 +33.3%", output)
    assert "Observed" not in output


def test_costs_are_shown_and_unknown_cost_is_not_zero(tmp_path):
    table_with_costs = write_table(
        tmp_path / "priced", make_result_rows({"a": "+-"}, cost_usd=0.004)
    )
    assert (
        "$0.0080   a trial $0.0040; $0.0080 for each that passed"
        in invoke_cli("score", table_with_costs).stdout
    )
    assert run_score_json(table_with_costs)["trials"]["cost_usd"] == 0.008
    assert (
        run_score_json(tmp_path, write_table(tmp_path / "t", make_result_rows({"b": "+"})))[
            "trials"
        ]["cost_usd"]
        is None
    )


def test_table_counts_sum_to_totals(tmp_path):
    outcomes = ("ok", "suspect", "refused", "timeout", "aborted")
    calls = score_paths(
        [write_trace(tmp_path, [make_call(outcome=outcome) for outcome in outcomes])]
    ).calls
    [(_, total, *outcome_counts, _, _)] = tables.build_program_calls_table(calls).rows
    assert total == sum(outcome_counts) == len(outcomes)
    assert (
        sum(row[1] for row in tables.build_cause_table(calls).rows)
        == calls.overall.failure_count
        == 2
    )


def test_junit_file_is_owner_only(tmp_path):
    (path := tmp_path / "junit.xml").touch(0o644)
    invoke_cli("score", write_table(tmp_path / "t", make_result_rows({"a": "+"})), "--junit", path)
    assert path.stat().st_mode & 0o777 == 0o600
