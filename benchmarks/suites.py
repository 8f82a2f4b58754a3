"""Compare a project's test suite over MCP with the same command in plain bash.

    python -m benchmarks.suites DIRECTORY COMMAND [--sandbox NAME] [--runs N]

Prints the last lines of each side's output, the median times and their ratio. Plain bash runs the
suite UNCONFINED, in a copy of DIRECTORY that is mounted at the same path, with only a loopback.
That needs Linux and root. The exit status is 1 if only one side fails or a file of DIRECTORY
changed.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import get_default_environment

TIMEOUT_S = 600
_ENABLE_LOOPBACK = (
    "import fcntl, socket, struct; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"  # SIOCSIFFLAGS, IFF_UP
)


class SuiteRun(NamedTuple):
    succeeded: bool
    output: str
    elapsed_s: float


def run_in_bash(directory: Path, command: str) -> SuiteRun:
    """Run `command` in a copy of `directory`, with the project's tools on PATH."""
    environment = get_default_environment() | {"LANG": "C.UTF-8", "TERM": "dumb"}
    tool_directories = [f"{directory}/.venv/bin", f"{directory}/node_modules/.bin"]
    environment["PATH"] = os.pathsep.join([*tool_directories, environment["PATH"]])
    with TemporaryDirectory() as parent:
        subprocess.run(["cp", "-a", directory, copy := f"{parent}/copy"], check=True)
        setup_commands = [
            ["mount", "--bind", copy, str(directory)],
            [sys.executable, "-c", _ENABLE_LOOPBACK],
            ["cd", str(directory)],
            ["echo"],
            ["exec", "bash", "-c", command],
        ]
        with subprocess.Popen(
            ["unshare", "-nm", "bash", "-ec", "; ".join(map(shlex.join, setup_commands))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
        ) as process:
            assert process.stdout is not None
            process.stdout.readline()  # The setup has finished.
            start_s = time.monotonic()
            output = process.stdout.read()
            return SuiteRun(process.wait() == 0, output, time.monotonic() - start_s)


async def run_over_mcp(directory: Path, command: str, sandbox: str) -> SuiteRun:
    with TemporaryDirectory() as traces:
        arguments = ["serve", "--root", str(directory), "--traces", traces, "--sandbox", sandbox]
        executable = str(Path(sys.executable).with_name("mcp-shell"))
        async with Client(StdioServerParameters(command=executable, args=arguments)) as client:
            await client.call_tool("shell", {"command": "true"})  # Waits for the startup scan.
            start_s = time.monotonic()
            result = await client.call_tool("shell", {"command": command, "timeout_s": TIMEOUT_S})
            elapsed_s = time.monotonic() - start_s
    reply = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
    return SuiteRun(reply.startswith(("[ok]", "[suspect] exit 0")), reply, elapsed_s)


def snapshot_files(directory: Path) -> dict[Path, tuple[int, int, int]]:
    statuses = {path: path.lstat() for path in (directory, *directory.rglob("*"))}
    return {path: (s.st_mode, s.st_size, s.st_mtime_ns) for path, s in statuses.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("command")
    parser.add_argument("--sandbox", default="auto")
    parser.add_argument("--runs", type=int, default=1, help="the number of interleaved pairs")
    parser.add_argument("--lines", type=int, default=8, help="the number of output lines to print")
    arguments = parser.parse_args()
    directory = arguments.directory.resolve()
    snapshot = snapshot_files(directory)
    bash_runs, mcp_runs = [], []
    for _ in range(arguments.runs):
        bash_runs.append(run_in_bash(directory, arguments.command))
        mcp_runs.append(anyio.run(run_over_mcp, directory, arguments.command, arguments.sandbox))
    is_unchanged = snapshot_files(directory) == snapshot

    print("=== bash", *bash_runs[-1].output.splitlines()[-arguments.lines :], sep="\n")
    status, _, output = mcp_runs[-1].output.partition("\n--- ")
    print("=== mcp-shell", status, *output.splitlines()[-arguments.lines :], sep="\n")
    bash_s, mcp_s = (
        statistics.median(run.elapsed_s for run in runs) for runs in (bash_runs, mcp_runs)
    )
    print(
        f"=== bash {bash_s:.2f} s, mcp-shell {mcp_s:.2f} s, ratio {mcp_s / bash_s:.2f}; "
        f"{'no file' if is_unchanged else 'A FILE'} changed"
    )
    return 0 if is_unchanged and len({run.succeeded for run in bash_runs + mcp_runs}) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
