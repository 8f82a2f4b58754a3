"""Real bash, confined by the kernel: the only code path that runs a command."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from queue import SimpleQueue
from typing import Self

from mcp_shell.core.errors import SandboxError
from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.sandbox import git, planning, search_wrappers, temp_files, upper_layers
from mcp_shell.sandbox.backend_selection import list_candidates, select_backend
from mcp_shell.sandbox.bootstrap import TraceMode, encode_job
from mcp_shell.sandbox.confinement import (
    CallScope,
    Cancellation,
    Confinement,
    ExitStatus,
    IdleCallbacks,
    Sink,
)
from mcp_shell.sandbox.execution import OverlayQuota, ShellExecution, ShellLostError
from mcp_shell.sandbox.git_views import GitViews
from mcp_shell.sandbox.plan import SandboxPlan, format_error
from mcp_shell.sandbox.pool import PooledShell, SelfTestResult, ShellPool
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.exclusions import Exclusions
from mcp_shell.workspace.hidden_files import HiddenFileIndex
from mcp_shell.workspace.redacted_copies import RedactedCopies
from mcp_shell.workspace.roots import ScanResult
from mcp_shell.workspace.scanner import FileChangeSet, WorkspaceScanner

__all__ = ["Cancellation", "ExitStatus", "IdleCallbacks", "Sandbox", "Sink"]

_VERSION_COMMAND = 'echo "${BASH_VERSINFO[0]}.${BASH_VERSINFO[1]}.${BASH_VERSINFO[2]}"'
_VERSION_TIMEOUT_S = 30.0
_MAX_ATTEMPTS = 3
_REFILL_DELAY_S = 0.003


class Sandbox:
    """A confined bash, as a context manager. Once it is entered, any thread may run commands.

    Entering runs the self-test, and raises SandboxError if it fails.
    """

    bash_version: str
    programs: Mapping[str, str]
    """The path of each allowed program that is installed."""
    environment: Mapping[str, str]
    allowed_paths: tuple[str, ...]
    """The host's files and directories that commands may read."""
    shell: str
    self_test_result: SelfTestResult
    tier = Tier.ACCESS_CONTROL
    namespace_error: str | None = None
    """The reason why the namespace tier is unavailable, if it was tried."""
    scanner: WorkspaceScanner | None = None
    """The file scanner, or None when unconfined, because no file can be hidden then."""

    def __init__(self, confinement: Confinement) -> None:
        self.confined, self.limits = not confinement.unconfined, confinement.limits
        self.workspace = confinement.workspace.with_scan_results(self._get_scan_result)
        self._confinement = confinement._replace(workspace=self.workspace)
        self._last_temp_directory = confinement.inherited_temp_directory
        self._lock = threading.Lock()
        self._pool: ShellPool | None = None
        self._startup_thread: threading.Thread | None = None
        self._startup_error: Exception | None = None
        self._passed_self_test = False
        self._closed = threading.Event()
        self._initial_exclusions = Exclusions()
        self._last_plan: tuple[tuple[Confinement, ShellPool], SandboxPlan] | None = None
        self._overlay_monitors: dict[str, temp_files.DiskQuotaMonitor] = {}
        self._views: GitViews | None = None
        self.redacted_copies = RedactedCopies(self.workspace)
        self._is_scanning = False
        self._used_shells: list[PooledShell] = []
        self._refill_requests: SimpleQueue[None] = SimpleQueue()

    def start(self) -> None:
        """Start initialization in the background, so that it overlaps with the caller's work."""
        if sys.platform == "win32":
            raise SandboxError(
                "commands cannot be confined on Windows; run mcp-shell inside WSL 2. `check` and "
                "`score` work natively."
            )
        if self._startup_thread is None:
            self.shell = planning.find_shell(self._confinement)
            self.programs = planning.find_programs(self._confinement, self.shell)
            self._pool = self._create_pool()
            self._startup_thread = threading.Thread(
                target=self._initialize_sandbox, args=[self._pool], daemon=True
            )
            self._startup_thread.start()

    def __enter__(self) -> Self:
        self.start()
        assert self._startup_thread is not None
        try:
            self._startup_thread.join()
            if self._startup_error:
                raise self._startup_error
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill all processes, including those of calls that are still running."""
        self._closed.set()
        if self.scanner:
            self.scanner.close()
        with self._lock:
            if self._pool:
                self._pool.close()
                self._pool = None
            self._recycle_shells()
        self._refill_requests.put(None)

    @property
    def launcher_pid(self) -> int | None:
        return self._pool.launcher.pid if self._pool else None

    @property
    def private_directory(self) -> str | None:
        """A directory that commands cannot access, and that is removed when the sandbox closes."""
        return pool.directory if (pool := self._pool) else None

    @property
    def temp_directory(self) -> str | None:
        """The path of `$TMPDIR` if it persists between calls, otherwise None."""
        return pool.persistent_temp_directory if (pool := self._pool) else None

    @property
    def hidden_index(self) -> HiddenFileIndex:
        return self.scanner.hidden_index if self.scanner else HiddenFileIndex()

    def locate_tmp_file(self, path: str) -> str | None:
        """Return the host's path for the normalized `path`, if it is in the private /tmp."""
        directory = self.temp_directory
        if not (self.tier is Tier.NAMESPACES and directory and is_below(path, "/tmp")):
            return None
        entry = "/".join(path.split("/")[:3])
        for top in (*self.workspace.roots, directory, *self.allowed_paths):
            if is_below(entry, top) or (entry != "/tmp" and is_below(top, entry)):
                return None
        return temp_files.get_tmp_directory(directory) + path.removeprefix("/tmp")

    def enable_search_wrappers(self, scope: CallScope) -> CallScope:
        """Return `scope` with the search wrappers on its PATH, if hidden files are denied."""
        if self.tier is Tier.NAMESPACES or not (hidden := self.hidden_index.hidden):
            return scope
        with self._lock, suppress(OSError):  # `run` replaces a pool whose directory was deleted.
            if self._pool:
                search_wrappers.write_hidden_list(self._pool.directory, hidden)
                directory = search_wrappers.get_wrapper_directory(self._pool.directory)
                path = f"{directory}:{scope.variables.get('PATH', self.environment['PATH'])}"
                return scope._replace(variables={**scope.variables, "PATH": path})
        return scope

    def list_config_files(self) -> list[str]:
        return self.scanner.list_config_files() if self.scanner else []

    def track_changes(self) -> AbstractContextManager[FileChangeSet]:
        """Return a context manager that records file changes during this thread's commands."""
        return self.scanner.track_changes() if self.scanner else nullcontext(FileChangeSet())

    def run(
        self,
        command: str,
        *,
        cwd: str,
        timeout_s: float,
        stdout: Sink,
        stderr: Sink,
        trace: Sink | None = None,
        copies: Sink | None = None,
        cancel: Cancellation | None = None,
        mode: TraceMode = TraceMode.PLAIN,
        idle: IdleCallbacks | None = None,
        writable: bool = False,
        overlay_directory: str | None = None,
        variables: Mapping[str, str] = frozendict(),
    ) -> ExitStatus:
        """Run `command` in a fresh bash. None of its processes remain when this returns.

        On the namespace tier, a `writable` command has sockets, and may write to the roots and the
        home directory. Those writes are discarded. `overlay_directory`, which must be below
        `private_directory`, implies `writable` and keeps the writes to the roots; only one command
        may use it at a time.
        """
        quota = self._get_quota(overlay_directory) if overlay_directory else None
        is_writable = self.tier is Tier.NAMESPACES and (writable or quota is not None)
        job = encode_job(command, cwd, mode, variables)
        limits, sinks = self._confinement.limits, (stdout, stderr, trace, copies)
        for _ in range(_MAX_ATTEMPTS):
            shell = self._acquire_shell(is_writable)
            try:
                if is_writable:
                    shell.request_overlays(overlay_directory)
                execution = ShellExecution(
                    shell, limits, sinks, cancel or Cancellation(), idle or IdleCallbacks(), quota
                )
                result = execution.run(job, time.monotonic() + timeout_s)
                return ExitStatus(None, cancelled=True) if self._closed.is_set() else result
            except ShellLostError:
                continue
            finally:
                self._release_shell(shell)
        raise SandboxError("no confined shell could be started")

    def _get_quota(self, overlay_directory: str) -> OverlayQuota:
        if self.tier is not Tier.NAMESPACES:
            raise SandboxError("mounting an overlay requires the namespace tier")
        is_private = is_below(overlay_directory, self.private_directory or os.devnull)
        if not (is_private and os.path.isdir(overlay_directory)):
            raise SandboxError(f"the overlay's directory {overlay_directory} no longer exists")
        monitor = temp_files.DiskQuotaMonitor(
            lambda directory: upper_layers.list_upper_directories(directory).values()
        )
        return OverlayQuota(
            overlay_directory, self._overlay_monitors.setdefault(overlay_directory, monitor)
        )

    def _get_scan_result(self) -> ScanResult:
        return self.scanner.last_result if self.scanner else ScanResult()

    def _create_pool(self) -> ShellPool:
        pool = ShellPool(
            planning.create_launcher_directory(self.workspace, self._last_temp_directory)
        )
        try:
            if "git" in self.programs:
                self._views = GitViews(self.workspace, pool.directory)
            pool.set_plan(self._build_plan(list_candidates(self._confinement)[0], pool))
        except BaseException:
            pool.close()
            raise
        return pool

    def _build_plan(self, confinement: Confinement, pool: ShellPool) -> SandboxPlan:
        if self._last_plan and self._last_plan[0] == (confinement, pool):
            return self._last_plan[1]
        plan = planning.build_plan(confinement, self.shell, self.programs, pool.directory)
        if "git" in self.programs and not self.confined:
            plan.environment.update(git.build_helper_overrides(self.workspace.roots))
        self.environment, self.allowed_paths = plan.environment, plan.readable + plan.executable
        self._last_plan = (confinement, pool), plan
        return plan

    def _run_self_test(self, pool: ShellPool) -> None:
        exclusions = self._refresh_exclusions()
        self.tier, self.self_test_result, self.namespace_error = select_backend(
            self._confinement,
            lambda candidate: pool.run_self_test(self._build_plan(candidate, pool), exclusions),
        )
        if self.scanner:
            self.scanner.has_per_entry_rules = self.tier is not Tier.NAMESPACES

    def _initialize_sandbox(self, pool: ShellPool) -> None:
        try:
            if self.confined:
                self.scanner = WorkspaceScanner(self.workspace, self.allowed_paths)
                self._initial_exclusions = self.scanner.scan_top_level()
            with self._lock:
                self._run_self_test(pool)
                self._passed_self_test = True
            threading.Thread(target=self._run_refill_loop, name="refill", daemon=True).start()
            self.bash_version = self._query_bash_version()
            self._is_scanning = True
            if self.scanner:
                self.scanner.start()
        except Exception as error:  # Re-raised by `__enter__`.
            self._startup_error = error

    def _query_bash_version(self) -> str:
        stdout, stderr = bytearray(), bytearray()
        root = self.workspace.roots[0]
        if root in self._initial_exclusions.denied_paths:  # Its mask cannot be entered.
            root = "/"
        result = self.run(
            _VERSION_COMMAND,
            cwd=root,
            timeout_s=_VERSION_TIMEOUT_S,
            stdout=stdout.extend,
            stderr=stderr.extend,
        )
        version = stdout.decode(errors="replace").strip()
        if result.code != 0 or not version.replace(".", "").isdigit():
            stderr_text = (
                format_excerpt(stderr.decode(errors="replace").strip(), 200)
                or "no version was printed"
            )
            raise SandboxError(f"{self.shell} does not work as bash in {root}: {stderr_text}")
        return version

    def _refresh_exclusions(self) -> Exclusions:
        """Return the current exclusions, and update the git views to match.

        Initialization does not wait for the full directory scan, but the first command does.
        """
        if not self._is_scanning:
            return self._initial_exclusions
        hidden_index = self.hidden_index
        exclusions = hidden_index.exclusions
        if self.tier is Tier.NAMESPACES:
            exclusions = self.redacted_copies.add_to_exclusions(hidden_index)
        if self._views:
            self._views.update_views(hidden_index, self.redacted_copies.paths)
        return exclusions

    def _acquire_shell(self, is_writable: bool) -> PooledShell:
        with self._lock:
            if self._closed.is_set() or not self._passed_self_test:
                raise SandboxError("the sandbox is not open")
            try:
                pool = self._pool if self._pool and self._pool.is_usable() else self._replace_pool()
                return pool.acquire_shell(self._refresh_exclusions(), is_writable)
            except OSError as error:
                raise SandboxError(f"no shell could be started: {format_error(error)}") from error

    def _replace_pool(self) -> ShellPool:
        if self._pool:
            self._last_temp_directory = self.temp_directory
            self._pool.close()
            self._pool = None
        pool = self._create_pool()
        try:
            self._run_self_test(pool)
        except BaseException:
            pool.close()
            raise
        self._pool = pool
        return pool

    def _release_shell(self, shell: PooledShell) -> None:
        """Queue `shell` for closing, and schedule a refill of the pool.

        Starting a shell slows other work, so the refill is deferred until the response has been
        sent, unless the pool is exhausted.
        """
        with self._lock:
            self._used_shells.append(shell)
            if self._pool and not self._pool.is_exhausted():
                self._refill_requests.put(None)
            else:
                self._recycle_shells()

    def _run_refill_loop(self) -> None:
        while not self._closed.is_set():
            self._refill_requests.get()
            time.sleep(_REFILL_DELAY_S)
            with self._lock:
                while not self._refill_requests.empty():
                    self._refill_requests.get()
                self._recycle_shells()

    def _recycle_shells(self) -> None:
        while self._used_shells:
            self._used_shells.pop().close()
        if self._pool:
            self._pool.refill_pool()
