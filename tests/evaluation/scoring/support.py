"""Helpers that build calls and write real trace and table files."""

import json
from itertools import count

from click.testing import CliRunner

from mcp_shell.cli import cli
from mcp_shell.core.model import CallRecord, Finding, Level, Outcome, Output, SessionInfo
from mcp_shell.tracing.writer import TraceWriter

_start_times_ns = count(1_800_000_000 * 10**9, 10**9)
_EXIT_CODES = {"ok": 0, "suspect": 0, "failed": 1}


def make_call(command="ls", outcome="ok", *, rule=None, stdout="", stderr="", **fields):
    level = Level.ERROR if outcome == "refused" else Level.WARNING
    defaults = {
        "exit_code": _EXIT_CODES.get(outcome),
        "programs": (command.split()[0],),
        "findings": (Finding(rule, level, f"{rule} fired"),) if rule else (),
        "started_ns": next(_start_times_ns),
    }
    streams = {"stdout": Output(stdout), "stderr": Output(stderr)}
    return CallRecord(command, Outcome(outcome), **streams, **defaults | fields)


def write_trace(directory, calls, **session_fields):
    with TraceWriter(directory, SessionInfo(**session_fields)) as writer:
        for record in calls:
            writer.record_call(record)
    return writer.path


def write_table(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_result_rows(codes_by_task, **columns):
    """Build table rows from result codes such as "+-E": pass, failure and API error."""
    return [
        {"task_id": task, "trial": trial, "reward": int(code == "+"), **columns}
        | ({"failure_class": "API_ERROR"} if code == "E" else {})
        for task, codes in codes_by_task.items()
        for trial, code in enumerate(codes)
    ]


def invoke_cli(*args):
    return CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)


def run_score_json(*args):
    return json.loads(invoke_cli("score", "--json", *args).stdout)
