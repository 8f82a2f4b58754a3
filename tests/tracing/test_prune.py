import json
import os
import time

import pytest
from click.testing import CliRunner

from mcp_shell.cli.prune import command
from mcp_shell.tracing.writer import TraceWriter
from tests.importers.samples import CALL, SESSION_INFO, write_sample_trace


def set_file_age(path, days):
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


def invoke_prune(*args):
    return CliRunner().invoke(command, list(map(str, args)))


@pytest.fixture
def traces(tmp_path):
    return [set_file_age(write_sample_trace(tmp_path, "ls")[0], days) for days in (40, 20, 1)]


@pytest.mark.parametrize(
    ("flags", "deleted_count"),
    [
        (["--older-than", "30d"], 1),
        (["--older-than", "2w"], 2),
        (["--max-size", "3kB"], 2),
        (["--older-than", "30d", "--max-size", "1GB"], 1),
        (["--max-size", "0B", "--dry-run"], 0),
    ],
)
def test_deletes_oldest_traces_first(tmp_path, traces, flags, deleted_count):
    assert invoke_prune(tmp_path, *flags).exit_code == 0
    assert set(tmp_path.iterdir()) == set(traces[deleted_count:])


def test_keeps_open_traces_and_unrelated_files(tmp_path, traces):
    renamed = traces[0].rename(tmp_path / "keep-this.jsonl")
    traces[0].symlink_to(renamed)
    traces[1].write_text("my notes")
    nested_trace, _ = write_sample_trace(tmp_path / "run", "ls")
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(CALL)
        report = json.loads(invoke_prune(tmp_path, "--max-size", "0B", "--json").stdout)
    assert (report["removed"], report["in_use"]) == ([str(traces[2])], [str(writer.path)])
    assert all(path.exists() for path in (renamed, *traces[:2], nested_trace, writer.path))


@pytest.mark.parametrize("flags", [[], ["--older-than", "30"], ["--max-size", "-1MB"]])
def test_missing_or_invalid_limit_deletes_nothing(tmp_path, traces, flags):
    assert invoke_prune(tmp_path, *flags).exit_code == 2
    assert set(tmp_path.iterdir()) == set(traces)
