import os
import pty
import signal
import subprocess
from dataclasses import replace

from mcp_shell.core.model import CallRecord, Outcome
from mcp_shell.tracing.follow import TraceFollower
from mcp_shell.tracing.writer import TraceWriter
from tests.importers.samples import CALL, SESSION_INFO, write_sample_trace
from tests.support import MCP_SHELL, build_test_environment


def start_watch(*paths, **options):
    """Start `mcp-shell watch` on `paths`, with the default SIGINT handler.

    A background job inherits SIGINT as ignored, which would make the test hang.
    """
    return subprocess.Popen(
        [*MCP_SHELL, "watch", *paths],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def poll_commands(follower):
    return sorted(call.command for call in follower.poll_calls())


def test_reads_open_and_recent_traces_and_yields_each_call_once(tmp_path):
    old_trace, _ = write_sample_trace(tmp_path, "long ago")
    write_sample_trace(tmp_path, "lately")
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(replace(CALL, command="idle server"))
        for path in (old_trace, writer.path):
            os.utime(path, (0, 0))
        follower = TraceFollower([tmp_path], print)
        assert poll_commands(follower) == ["idle server", "lately"]
        assert poll_commands(follower) == []
        writer.record_call(replace(CALL, command="next"))
        write_sample_trace(tmp_path / "below", "new server")
        assert poll_commands(follower) == ["new server", "next"]


def test_defers_partial_line_and_warns_about_malformed_line(tmp_path):
    path, _ = write_sample_trace(tmp_path, "ls")
    line = path.read_bytes()
    (tmp_path / "other.jsonl").write_text('{"not": "a trace"}\n')
    warnings = []
    follower = TraceFollower([tmp_path], warnings.append)
    path.write_bytes(line + b"oops\n" + line[:50])
    assert poll_commands(follower) == ["ls"]
    path.write_bytes(line + b"oops\n" + line)
    assert poll_commands(follower) == ["ls"]
    assert len(warnings) == 1
    assert warnings[0].startswith(f"{path}: skipped the line at byte {len(line)}")


def test_prints_plain_text_from_default_directory_when_piped(home):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with start_watch(env=build_test_environment(home), **pipes) as watch:
        try:
            assert "good calls less bad ones" in watch.stderr.readline()
            assert "does not exist yet" in watch.stderr.readline()
            with TraceWriter(home / ".local/state/mcp-shell/traces", SESSION_INFO) as writer:
                writer.record_call(replace(CALL, started_ns=1))
                writer.record_call(CallRecord("echo '[red]\x1b[2J'\nrm x", Outcome.REFUSED))
            output = [watch.stdout.readline().rstrip() for _ in range(4)]
        finally:
            watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stderr.read()) == (0, "")
    assert [output[0][16:], *output[1:3], output[3][16:]] == [
        "suspect find . -name *.py  [reliability by exit code +100%, strict 0%]",
        "  warning unquoted-glob: It became private.py.",
        "    try: find .",
        "refused echo '[red]\\x1b[2J'\\nrm x  [reliability by exit code 0%, strict -50%]",
    ]


def test_updates_status_line_on_terminal(home, tmp_path):
    write_sample_trace(tmp_path, "ls", "pwd")
    master_fd, slave_fd = pty.openpty()
    env = build_test_environment(home, TERM="xterm")
    with start_watch(tmp_path, env=env, stdout=slave_fd) as watch:
        os.close(slave_fd)
        output = b""
        try:
            while b"strict 0%" not in output:
                output += os.read(master_fd, 4096)
        finally:
            watch.send_signal(signal.SIGINT)
    os.close(master_fd)
    assert output.index(b"pwd") < output.index(b"2 calls")
