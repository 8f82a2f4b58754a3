"""A fully populated call record, and helpers that write and read traces."""

from dataclasses import replace

from mcp_shell.core.model import (
    CallRecord,
    Evidence,
    ExecutedCommand,
    Finding,
    Level,
    Outcome,
    Output,
    SessionInfo,
)
from mcp_shell.importers.inputs import read_inputs
from mcp_shell.tracing.writer import TraceWriter

SESSION_INFO = SessionInfo(("/srv/app",), "readonly", "9f2c", "5.2.15", True)
CALL = CallRecord(
    "find . -name *.py",
    Outcome.SUSPECT,
    exit_code=0,
    stdout=Output("./private.py\n", 13, sha256="ab12"),
    findings=(
        Finding("unquoted-glob", Level.WARNING, "It became private.py.", "find .", (13, 17)),
    ),
    cwd="/srv/app",
    timeout_s=30.0,
    evidence=Evidence(
        (ExecutedCommand(("find", ".", "-name", "private.py"), 0, 0),), True, ("PATH",)
    ),
    programs=("find",),
    reads={"/srv/app/": None},
    session_info=SESSION_INFO,
    started_ns=1_800_000_000_000_000_000,
    duration_ns=2_000_000,
)


def write_sample_trace(directory, *commands):
    """Write a trace of `commands` to `directory`, and return its path and its calls."""
    with TraceWriter(directory, SESSION_INFO) as writer:
        return writer.path, [
            writer.record_call(replace(CALL, command=command)) for command in commands
        ]


def read_items(*paths, warnings=None, **options):
    """Return the items in `paths`. A warning fails the test unless a `warnings` list is given."""
    unexpected_warnings = []
    items = list(
        read_inputs(
            paths, warn=(unexpected_warnings if warnings is None else warnings).append, **options
        )
    )
    assert unexpected_warnings == []
    return items


def get_spans(request):
    scopes = (scope for resource in request["resourceSpans"] for scope in resource["scopeSpans"])
    return [span for scope in scopes for span in scope["spans"]]


def get_attributes(span):
    return {item["key"]: next(iter(item["value"].values())) for item in span["attributes"]}
