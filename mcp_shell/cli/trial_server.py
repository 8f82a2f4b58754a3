"""The per-trial MCP server that `eval` starts. It serves `shell`, `record` and suite tools."""

import json
import os
import pkgutil
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from types import LazyImportType
from typing import IO, NoReturn

import click
lazy import anyio

from mcp_shell.cli.startup import defer_model_builds, suspend_garbage_collection
from mcp_shell.core.errors import McpShellError
from mcp_shell.evaluation.trials.fork_server import FORK_FLAG, serve_forks
lazy from mcp_shell.evaluation.grading.stored import read_calls
lazy from mcp_shell.evaluation.replay.replayer import grade_replay
lazy from mcp_shell.evaluation.suites.tools import TaskToolConfig, ToolDispatcher
lazy from mcp_shell.evaluation.trials.open_tracker import OpenTracker
lazy from mcp_shell.evaluation.trials.record_tool import RecordTool
lazy from mcp_shell.evaluation.trials.served_tools import FaultInjectingShellTool, ServedTool
lazy from mcp_shell.evaluation.trials.trial_guard import build_trial_guard
lazy from mcp_shell.evaluation.trials.verifier import run_verifier
lazy from mcp_shell.guard.core import Guard
lazy from mcp_shell.importers.runs.layout import VERIFIER_FILE, VerifierCheck
lazy from mcp_shell.lint.analysis.flavors import describe_flavors
lazy from mcp_shell.policy.load import load_policy
lazy from mcp_shell.sandbox.pool import preload_launchers
lazy from mcp_shell.server.app import Tool, ToolServer
lazy from mcp_shell.server.shell_tool import ShellTool, TraceLabels
lazy from mcp_shell.server.stdio import serve_stdio
lazy from mcp_shell.workspace.programs import find_program

_PRELOADED_PACKAGES = (
    *("command", "guard", "importers", "lint", "overlays", "policy", "secrets", "server"),
    *("tracing", "workspace", "evaluation.replay"),
)


def _preload_server() -> None:
    """Load once what each forked server would: modules, the default policy, programs' flavors."""
    preload_launchers()
    with suspend_garbage_collection():
        for package in (import_module(f"mcp_shell.{name}") for name in _PRELOADED_PACKAGES):
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
        for value in list(globals().values()):
            if isinstance(value, LazyImportType):
                value.resolve()
        anyio.run(anyio.sleep, 0)  # Imports the event loop's backend.
        OpenTracker.load_library()
        programs = {name: find_program(name) for name in load_policy().programs}
        describe_flavors({name: path for name, path in programs.items() if path})


def _serve_socket(path: Path, control: IO[bytes], serve_client: Callable[[], None]) -> None:
    """Serve one client at a time on the Unix socket `path`, until `control` is readable."""
    os.chdir(path.parent)  # A socket's path is limited to about 100 bytes.
    with socket.create_server(path.name, family=socket.AF_UNIX) as listener:
        _send_message(control, "ready")
        while (
            control.fileno() not in select.select([control.fileno(), listener.fileno()], [], [])[0]
        ):
            with listener.accept()[0] as connection:
                for stream in (sys.stdin, sys.stdout):
                    os.dup2(connection.fileno(), stream.fileno())
                serve_client()
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


def _serve_runner(control: IO[bytes], guard: Guard, record_directory: Path, hidden: Path) -> None:
    """Handle the requests of `ForkedServer`, which follow the agent's calls and are not traced."""
    guard.stop_tracing()
    is_busy = threading.Event()
    threading.Thread(target=_stop_on_hangup, args=(control, is_busy), daemon=True).start()
    for line in control:
        is_busy.set()
        _send_message(control, "accepted")
        if check := json.loads(line).get("verify"):
            result = run_verifier(guard, VerifierCheck.model_validate(check), hidden)
            (record_directory / VERIFIER_FILE).write_bytes(result.to_bytes())
            reply = result.grade
        else:
            guard.reset_masker()
            reply = grade_replay(read_calls(record_directory), guard)
        is_busy.clear()
        _send_message(control, reply)


def _stop_on_hangup(control: IO[bytes], is_busy: threading.Event) -> None:
    """Interrupt the request that is running when the runner is killed."""
    poll = select.poll()
    poll.register(control, select.POLLHUP)
    poll.poll()
    if is_busy.is_set():
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _send_message(control: IO[bytes], message: object) -> None:
    os.write(control.fileno(), f"{json.dumps(message)}\n".encode())


@click.command()
@click.option("--root", type=Path, required=True)
@click.option("--start", default=".")
@click.option("--policy", required=True)
@click.option("--traces", type=Path, required=True)
@click.option("--state", type=Path, required=True)
@click.option("--tool-config", "tool_config_file", type=Path, required=True)
@click.option("--warnings", type=bool, required=True)
@click.option("--writable", type=bool, required=True)
@click.option("--socket", "socket_path", type=Path)
@click.option("--traceparent")
@click.option("--hidden", type=Path)
@click.option("--task")
@click.option("--trial")
@click.option("--model")
@click.pass_obj
def serve_trial(
    control: IO[bytes] | None,
    /,
    root: Path,
    start: str,
    policy: str,
    traces: Path,
    state: Path,
    tool_config_file: Path,
    warnings: bool,
    writable: bool,
    socket_path: Path | None,
    traceparent: str | None,
    hidden: Path,
    **labels: str,
) -> None:
    if traceparent:
        os.environ["TRACEPARENT"] = traceparent
    with suspend_garbage_collection():
        tracker = OpenTracker(root)
        guard = build_trial_guard(
            root,
            start,
            policy,
            is_writable=writable,
            traces=traces,
            observer=tracker.observe_call,
        )
    with closing(tracker), closing(guard.sandbox):
        guard.sandbox.start()  # The self-test runs while the SDK is being imported.
        with suspend_garbage_collection(), defer_model_builds():
            import_module("mcp_shell.server.stdio")

        tool_config = TaskToolConfig.model_validate_json(tool_config_file.read_bytes())
        dispatcher = ToolDispatcher(guard, tool_config)
        with guard:
            shell = ShellTool(
                guard,
                TraceLabels(**labels),
                transport="stdio",
                warnings=warnings,
                include_roots=False,
            )
            suite_tools = [ServedTool(tool, dispatcher, shell) for tool in tool_config.tools]
            tools: list[Tool] = [
                FaultInjectingShellTool(shell, dispatcher),
                RecordTool(state),
                *suite_tools,
            ]

            def serve_client() -> None:
                # With one thread, fault injection and `record` count calls in arrival order.
                with closing(ToolServer(tools, shell.instructions, threads=1)) as server:
                    serve_stdio(server)
                # Serving resets the handler, and the sandbox must be closed on SIGTERM too.
                signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

            if not control:
                serve_client()
                return
            if socket_path:
                _serve_socket(socket_path, control, serve_client)
            else:
                _send_message(control, "ready")
                serve_client()
            _serve_runner(control, guard, state.parent, hidden)


def main() -> NoReturn:
    arguments, control = sys.argv[1:], None
    if arguments == [FORK_FLAG]:
        _preload_server()
        arguments, control = serve_forks()
    try:
        serve_trial(arguments, standalone_mode=False, obj=control)
    except McpShellError as error:
        raise SystemExit(str(error)) from None
    # Everything is closed. Finalizing the interpreter would copy every page of the fork server.
    os._exit(0)


if __name__ == "__main__":
    main()
