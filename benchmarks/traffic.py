"""Replay the read-only commands of real agent sessions over MCP and in plain bash.

    unshare --net python -m benchmarks.traffic SESSIONS CHECKOUTS [--part PART] [--every N]

SESSIONS has one session per line, with its `commit` and its `calls`. CHECKOUTS contains a
disposable checkout of each commit, at COMMIT/testbed. docs/benchmarks.md explains the method.
"""

import argparse
import json
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import servers
from benchmarks.servers import ServerConnection
from mcp_shell.command.bash.tree import Redirect
from mcp_shell.command.command import Command
from mcp_shell.core.model import CallRecord, Level
from mcp_shell.guard import reply
from mcp_shell.guard.checker import make_checker
from mcp_shell.lint.registry import RULE_NAMES

PAUSE_S = 0.01
READ_ONLY_PROGRAMS = """awk basename cat cd cut diff dirname echo file find git grep head ls nl od
    pwd rg sed
    sort tac tail tr true uniq wc xargs"""
READ_ONLY_GIT_SUBCOMMANDS = (None, "blame", "diff", "grep", "log", "ls-files", "show", "status")
NETWORK_PATTERN = re.compile(
    r"://|localhost|\b\d+(?:\.\d+){3}\b|\w\.(?:com|org|net|io|gov|edu)\b|/dev/(?:tcp|udp)"
    r"|\b(?:curl|wget|ssh|scp|nc|ping|telnet|ftp|rsync|pip3?)\b"
)


class ReplayedRead(NamedTuple):
    """One replayed read-only command, with its results and times over MCP and in plain bash."""

    session: int
    number: int
    """The index of the call within its session."""
    call: CallRecord
    reply: str
    is_empty: bool
    is_faithful: bool
    """Whether bash prints the output that the agent saw. The agent's edits are not replayed."""
    as_bash: bool
    ours_s: float
    bash_s: float

    def get_finding_levels(self) -> set[Level]:
        """Return the levels of the call's findings that come from lint rules."""
        return {finding.level for finding in self.call.findings if finding.rule in RULE_NAMES}


def is_read_only_command(source: str) -> bool:
    """Return True if `source`, which the policy allows, is also safe to run in unsandboxed bash."""
    command = Command.from_source(source)
    output_redirects = (
        redirect for redirect in command.script.find_nodes(Redirect) if ">" in redirect.operator
    )
    return (
        not NETWORK_PATTERN.search(source)
        and all(
            redirect.target and redirect.target.value in ("/dev/null", "1", "2")
            for redirect in output_redirects
        )
        and all(
            invocation.family in READ_ONLY_PROGRAMS.split()
            and invocation.subcommand in READ_ONLY_GIT_SUBCOMMANDS
            and (invocation.is_repeatable or invocation.family in ("pwd", "true"))
            for invocation in command.invocations
        )
    )


def get_server_cpu_seconds(server: ServerConnection) -> float:
    """Return the CPU seconds of `server`'s processes, including their reaped children."""
    ticks = 0
    for process in server.list_processes():
        try:
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
        except OSError:
            continue
    return ticks / os.sysconf("SC_CLK_TCK")


def get_children_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class SessionReplayer:
    def __init__(self, checkouts: Path, home: Path) -> None:
        self.checkouts, self.home = checkouts, home
        self.totals: Counter[str] = Counter()

    def replay_session(self, session_index: int, session: dict[str, Any]) -> Iterator[ReplayedRead]:
        """Replay the read-only commands of `session`, and yield their results.

        Each session gets its own server, as each agent does.
        """
        root = self.checkouts / session["commit"] / "testbed"
        checker, reads = make_checker([root]), []
        for call_index, call in enumerate(session["calls"]):
            command = re.sub(r"(?<![\w.*/])/testbed\b", str(root), call["command"])
            allowed = checker.check_command(command).allowed
            self.totals.update(calls=1, allowed=allowed)
            if allowed and is_read_only_command(command):
                # This first run also warms the cache for both mcp-shell and bash.
                reads.append((call_index, command, self.run_plain_bash(command, root)))
        with chdir(root), ServerConnection(servers.build_mcp_shell_spec(root, self.home)) as server:
            time.sleep(0.3)  # No model sends its first call sooner.
            nonempty_reads = [read for read in reads if read[2].stdout]
            server_cpu_s, bash_cpu_s = get_server_cpu_seconds(server), get_children_cpu_seconds()
            yield from (
                self.replay_command(server, root, session_index, session, *read)
                for read in nonempty_reads
            )
            self.totals.update(
                ours_cpu=get_server_cpu_seconds(server) - server_cpu_s,
                bash_cpu=get_children_cpu_seconds() - bash_cpu_s,
            )
            empty_reads = [read for read in reads if not read[2].stdout]
            yield from (
                self.replay_command(server, root, session_index, session, *read)
                for read in empty_reads
            )

    def run_plain_bash(self, command: str, root: Path) -> subprocess.CompletedProcess[bytes]:
        variables = servers.build_environment(self.home) | {"GIT_OPTIONAL_LOCKS": "0"}
        options = {"cwd": root, "env": variables, "stdin": subprocess.DEVNULL}
        return subprocess.run(["bash", "-c", command], capture_output=True, **options)

    def replay_command(
        self,
        server: ServerConnection,
        root: Path,
        session_index: int,
        session: dict[str, Any],
        call_index: int,
        command: str,
        bash_result: subprocess.CompletedProcess[bytes],
    ) -> ReplayedRead:
        """Time `command` over MCP and in plain bash, in alternating order, and compare outputs."""
        runners = [("ours", server.call), ("bash", lambda text: self.run_plain_bash(text, root))]
        durations, outputs = {}, {}
        for name, run in runners[:: 1 if call_index % 2 else -1]:
            time.sleep(PAUSE_S)
            start_time = time.perf_counter()
            outputs[name] = run(command)
            durations[name] = time.perf_counter() - start_time
        call = reply.parse_reply(outputs["ours"], command)
        assert call, outputs["ours"]
        stdout, stderr = (
            data.decode(errors="replace") for data in (bash_result.stdout, bash_result.stderr)
        )
        is_altered = any(finding.rule in reply.OUTPUT_ALTERATION_RULES for finding in call.findings)
        stdout_matches = is_altered or call.stdout.text.rstrip("\n") == stdout.rstrip("\n")
        recorded_output = session["calls"][call_index]["output_head"].strip()
        actual_output = (stderr + stdout).replace(str(root), "/testbed").strip()
        return ReplayedRead(
            session_index,
            call_index,
            call,
            outputs["ours"],
            is_empty=not stdout,
            is_faithful=actual_output.startswith(recorded_output)
            and bool(recorded_output) == bool(actual_output),
            as_bash=stdout_matches and call.exit_code == bash_result.returncode,
            ours_s=durations["ours"],
            bash_s=durations["bash"],
        )


def format_fraction(count: float, total: float) -> str:
    return f"{count:,} of {total:,} ({count / max(total, 1):.2%})"


def print_report(reads: Sequence[ReplayedRead], totals: Counter[str]) -> None:
    print("Calls allowed:", format_fraction(totals["allowed"], totals["calls"]))
    print("Of those, reads that were replayed:", format_fraction(len(reads), totals["allowed"]))
    print("Reads that print what the agent saw:", sum(read.is_faithful for read in reads))
    mismatches = [read for read in reads if not read.as_bash]
    print(
        "Differences from bash, in stdout or exit code:",
        format_fraction(len(mismatches), len(reads)),
    )
    for read in mismatches[:10]:
        print(f"  session {read.session}, call {read.number}: {read.call.command!r:.150}")
    for title, is_empty in (("print something", False), ("print nothing", True)):
        group = [read for read in reads if read.is_empty is is_empty]
        if not group:
            continue
        print(f"\nReads that {title}")
        print(
            "  with a warning:",
            format_fraction(
                sum(Level.WARNING in r.get_finding_levels() for r in group), len(group)
            ),
        )
        print(
            "  with any finding:",
            format_fraction(sum(bool(r.get_finding_levels()) for r in group), len(group)),
        )
        finding_counts = Counter((f.rule, f.level) for read in group for f in read.call.findings)
        for (rule, level), count in finding_counts.most_common():
            print(
                f"  {count:6}  {level} {rule}{'' if rule in RULE_NAMES else ' (not a lint rule)'}"
            )
        server_s, bash_s = sum(read.ours_s for read in group), sum(read.bash_s for read in group)
        print(f"  total time: {server_s:.2f} s, bash {bash_s:.2f} s: {server_s / bash_s:.2f}x")
        overheads_ms = [(read.ours_s - read.bash_s) * 1000 for read in group]
        print(
            f"  overhead over bash: median {median(overheads_ms):.1f} ms, max "
            f"{max(overheads_ms):.0f} ms"
        )
        if not is_empty:
            server_s, bash_s = totals["ours_cpu"], totals["bash_cpu"]
            print(f"  CPU, including between calls: {server_s:.2f} s, bash {bash_s:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument(
        "--part",
        choices=("all", "tuning", "aside"),
        default="all",
        help="every third session is held out (aside); the rules were tuned on the others (tuning)",
    )
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="replay only every Nth selected session"
    )
    parser.add_argument(
        "--replies", type=Path, metavar="FILE", help="write each reply to FILE for labeling"
    )
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("the sessions contain untrusted commands: run this under `unshare --net`")
    sessions = [
        (session_index, json.loads(line))
        for session_index, line in enumerate(args.sessions.read_bytes().splitlines())
        if args.part in ("all", "aside" if session_index % 3 == 2 else "tuning")
    ][:: args.every]
    for _, session in sessions:
        if not (root := args.checkouts / session["commit"] / "testbed").is_dir():
            parser.error(f"{root} must be a checkout of {session['repository']} at that commit")
    with tempfile.TemporaryDirectory() as home:
        replayer = SessionReplayer(args.checkouts.resolve(), Path(home))
        reads = [
            read
            for session_index, session in sessions
            for read in replayer.replay_session(session_index, session)
        ]
    print("Sessions:", len(sessions))
    print_report(reads, replayer.totals)
    if args.replies:
        rows = (read._asdict() | {"call": read.call.command} for read in reads)
        args.replies.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
