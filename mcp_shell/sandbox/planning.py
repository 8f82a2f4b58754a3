"""Conversion of a sandbox configuration into the paths and limits that the kernel needs."""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mcp_shell.core.errors import SandboxError
from mcp_shell.core.tier import Tier
from mcp_shell.sandbox import bootstrap, environment, git, runtime_dependencies, search_wrappers
from mcp_shell.sandbox.confinement import Confinement
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.sandbox.toolchains import iter_toolchain_setups
from mcp_shell.sandbox.user_variables import merge_variables, select_user_variables
from mcp_shell.workspace import system
from mcp_shell.workspace.programs import find_program, is_in_directories, is_program
from mcp_shell.workspace.repository import find_linked_git_directories
from mcp_shell.workspace.roots import Workspace

MB = 1 << 20
LOAD_HOOK_DIRECTORY = os.path.join(os.path.dirname(os.path.realpath(__file__)), "load_hooks")


def find_shell(confinement: Confinement) -> str:
    requested = os.fspath(confinement.shell or "bash")
    roots = confinement.workspace.roots
    shell = (
        os.path.abspath(requested)
        if os.sep in requested
        else find_program(requested, excluded_directories=roots)
    )
    if shell is None or not is_program(shell):
        raise SandboxError(f"{requested}: no such program; specify the path of bash with --shell")
    return shell


def find_programs(confinement: Confinement, shell: str) -> dict[str, str]:
    toolchains = confinement.workspace.toolchains
    paths = {
        name: shell
        if name == "bash"
        else toolchains.resolve_program(name, include_project=confinement.runs_scripts)
        for name in sorted(confinement.programs)
    }
    return {name: path for name, path in paths.items() if path}


def create_launcher_directory(workspace: Workspace, temp_directory: str | None = None) -> str:
    """Create a launcher's private directory, preferably outside the roots and not on noexec."""
    if temp_directory:  # Reuse the previous path, which the agent may have recorded.
        with suppress(OSError):
            os.mkdir(directory := os.path.dirname(temp_directory), 0o700)
            return directory
    candidates = [os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp", "/dev/shm"]
    # Hardened hosts mount the others noexec.
    candidates += map(os.path.expanduser, ("~/.cache", "~"))
    for candidate in sorted(
        _resolve_existing_paths(candidates),
        key=lambda path: (workspace.contains_path(path), _is_noexec(path)),
    ):
        try:
            return tempfile.mkdtemp(prefix="mcp-shell-", dir=candidate)
        except OSError:
            continue
    raise SandboxError("no writable temp directory was found; set TMPDIR to a writable directory")


def build_plan(
    confinement: Confinement, shell: str, programs: Mapping[str, str], directory: str
) -> SandboxPlan:
    roots, include_project = confinement.workspace.roots, confinement.runs_scripts
    toolchains = confinement.workspace.toolchains
    bin_directories = toolchains.bin_directories if include_project else []
    # The rule for their directory covers the project's tools, so their dependencies are not
    # resolved.
    installed = {
        name: path
        for name, path in programs.items()
        if os.path.dirname(path) not in bin_directories
    }
    pythons = (
        toolchains.list_interpreters(include_project=include_project)
        if "python" in programs
        else []
    )
    executable = runtime_dependencies.find_executables(installed, [shell, *pythons], roots)
    readable = [
        *roots,
        LOAD_HOOK_DIRECTORY,
        *system.READABLE_PATHS,
        *runtime_dependencies.find_readable_directories(programs, executable),
    ]
    packages = toolchains.list_package_directories(
        confinement.programs, include_project=include_project
    )
    readable += packages + environment.find_time_zone_files()
    # Python only reads its installation, and each overlay adds to the duration of a call.
    python_prefixes = [python.rpartition("/bin/")[0] for python in pythons]
    caches = [path for path in packages if not is_in_directories(path, python_prefixes)]
    git_directories: list[str] = []
    variables: dict[str, str] = {}
    for toolchain_setup in iter_toolchain_setups(
        toolchains, programs, confinement.tier, include_project=include_project
    ):
        variables |= toolchain_setup.variables
        readable += [*toolchain_setup.readable, *toolchain_setup.executable]
        executable.update(_resolve_unique_paths(toolchain_setup.executable))
    executable.update(roots if include_project else ())
    if confinement.tier is Tier.ACCESS_CONTROL and not confinement.unconfined:
        executable.update(search_wrappers.install_wrappers(programs, directory))
        readable.append(search_wrappers.get_wrapper_directory(directory))
    if "git" in programs:
        git_setup = git.install_wrapper(confinement.workspace, programs["git"], directory)
        variables, readable = variables | git_setup.variables, readable + git_setup.readable
        executable.update(git_setup.executable)
        git_directories += (
            path for root in roots for path in find_linked_git_directories(root, roots)
        )
    if include_project:
        variables = merge_variables(
            select_user_variables(os.environ, confinement.workspace), variables
        )
    variables |= environment.build_environment(programs, shell, directory, bin_directories) | {
        **confinement.environment
    }
    return SandboxPlan(
        shell=shell,
        argv=("bash", "-c", bootstrap.BOOTSTRAP, "bash"),
        descriptors=(bootstrap.SCRIPT_FD, 1, 2, bootstrap.TRACE_FD, bootstrap.COPY_FD),
        environment=variables,
        directory=directory,
        roots=tuple(roots),
        readable=_resolve_unique_paths(readable),
        listable=_resolve_unique_paths(system.PROGRAM_DIRECTORIES),
        executable=tuple(sorted(executable)),
        max_temp_bytes=confinement.limits.scratch_mb * MB,
        confined=not confinement.unconfined,
        landlock_abi=confinement.landlock_abi,
        backend=confinement.backend,
        persistent_temp_directory=confinement.persistent_temp_directory,
        executable_temp_directory=include_project,
        bwrap=find_program("bwrap", excluded_directories=roots) or "",
        has_overlays=confinement.tier is Tier.NAMESPACES,
        git_directories=_resolve_unique_paths(git_directories),
        caches=_resolve_unique_paths(caches),
    )


def _resolve_unique_paths(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(_resolve_existing_paths(paths))))


def _resolve_existing_paths(paths: Iterable[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def _is_noexec(directory: str) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(directory).f_flag & os.ST_NOEXEC)
