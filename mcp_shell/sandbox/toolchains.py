"""The variables and paths that each toolchain needs to work offline in the sandbox."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from glob import escape, glob
from typing import NamedTuple

from mcp_shell.core.tier import Tier
from mcp_shell.sandbox.confinement import Limits
from mcp_shell.sandbox.plan import TEMP_DIRECTORY_PLACEHOLDER
from mcp_shell.workspace import package_caches
from mcp_shell.workspace.programs import is_in_directories
from mcp_shell.workspace.system import read_text_prefix
from mcp_shell.workspace.toolchains import Toolchains

CACHE_DIRECTORY = f"{TEMP_DIRECTORY_PLACEHOLDER}/.cache"
_PYTHON_APP = "Resources/Python.app/Contents/MacOS/Python"
_NODE_PRELOAD = os.path.join(os.path.dirname(os.path.realpath(__file__)), "node_preload.cjs")


class ToolchainSetup(NamedTuple):
    variables: Mapping[str, str] = frozendict()
    readable: Sequence[str] = ()
    executable: Sequence[str] = ()
    """Executable directories, or executable files that have no further dependencies."""
    denial_workarounds: Mapping[str, str] = frozendict()
    """The variables that only the access-control tier needs, because it denies writes and /proc."""


def iter_toolchain_setups(
    toolchains: Toolchains, programs: Mapping[str, str], tier: Tier, *, include_project: bool
) -> Iterator[ToolchainSetup]:
    """Yield the setup of each toolchain in `programs`.

    If `include_project` is True, the project's own files may be executed too.
    """
    if include_project:
        yield ToolchainSetup(_build_xdg_variables(tier))
    for name, configure in SETUP_FUNCTIONS.items():
        if name in programs:
            prefix = os.path.dirname(os.path.dirname(os.path.realpath(programs[name])))
            setup = configure(toolchains, prefix, include_project)
            if tier is Tier.ACCESS_CONTROL:
                setup = setup._replace(variables={**setup.variables, **setup.denial_workarounds})
            # A program that the project supplies must not open the directories around it.
            is_project_tool = (
                name != "python"
                and include_project
                and programs[name] == toolchains.find_project_tool(name)
            )
            yield ToolchainSetup(setup.variables) if is_project_tool else setup


def _build_xdg_variables(tier: Tier) -> dict[str, str]:
    """Return the XDG base directories that must be in the temp directory on `tier`."""
    variables = {"XDG_CACHE_HOME": CACHE_DIRECTORY, "XDG_RUNTIME_DIR": TEMP_DIRECTORY_PLACEHOLDER}
    if tier is Tier.ACCESS_CONTROL:
        variables["XDG_CONFIG_HOME"] = f"{TEMP_DIRECTORY_PLACEHOLDER}/.config"
        variables["XDG_DATA_HOME"] = f"{TEMP_DIRECTORY_PLACEHOLDER}/.local/share"
        variables["XDG_STATE_HOME"] = f"{TEMP_DIRECTORY_PLACEHOLDER}/.local/state"
    config_home = package_caches.get_config_home()
    if any(path.startswith(config_home) for path in _find_linter_configs()):
        variables["XDG_CONFIG_HOME"] = config_home
    return variables


def _configure_python(toolchains: Toolchains, _: str, include_project: bool) -> ToolchainSetup:
    # Bytecode would be denied or discarded. A cache prefix would recompile the standard library.
    variables = {"XDG_CACHE_HOME": CACHE_DIRECTORY, "PYTHONDONTWRITEBYTECODE": "1"}
    workarounds = _build_python_tool_workarounds(toolchains) if include_project else {}
    prefixes = [
        interpreter.rpartition("/bin/")[0]
        for interpreter in toolchains.list_interpreters(include_project=include_project)
    ]
    # A framework build's python is a stub that executes Python.app.
    frameworks = [prefix for prefix in prefixes if ".framework/" in prefix]
    executable = [f"{prefix}/{_PYTHON_APP}" for prefix in frameworks]
    if include_project:
        variables |= _build_python_tool_variables(toolchains)
        package_directories = toolchains.list_package_directories(["python"], include_project=True)
        executable += [
            directory
            for directory in package_directories
            if directory.endswith(("/bin", "/lib", "/lib64"))
        ]
    # Debian's sitecustomize.py links to /etc.
    readable = [
        *frameworks,
        *glob("/etc/python3*"),
        *(_find_linter_configs() if include_project else ()),
    ]
    return ToolchainSetup(variables, readable, executable, workarounds)


def _find_linter_configs() -> list[str]:
    """Return the user-level linter config files, which apply if a project has none.

    None of these formats has a field for a credential.
    """
    names = ("ruff/ruff.toml", "ruff/.ruff.toml", "mypy/config", "black", "pycodestyle", "pylintrc")
    paths = [f"{package_caches.get_config_home()}/{name}" for name in names]
    paths += map(os.path.expanduser, ("~/.mypy.ini", "~/.pylintrc"))
    return list(filter(os.path.isfile, paths))


def _build_python_tool_variables(toolchains: Toolchains) -> dict[str, str]:
    variables = {
        # `coverage report` often reads it in a later call than `coverage run`.
        "COVERAGE_FILE": f"{TEMP_DIRECTORY_PLACEHOLDER}/.coverage",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIPENV_VERBOSITY": "-1",  # It would announce on each call that an environment is active.
        "UV_NO_CONFIG": "1",
        "UV_NO_SYNC": "1",
        "UV_OFFLINE": "1",
    }
    if environment := toolchains.environment:
        if glob(f"{escape(environment)}/lib/py*/site-packages/duckdb"):
            variables |= _configure_duckdb().variables
        is_conda = os.path.isdir(f"{environment}/conda-meta")
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = environment
    return variables


def _build_python_tool_workarounds(toolchains: Toolchains) -> dict[str, str]:
    variables = {
        # pytest stores its cache there. An option would interfere with nested pytest runs.
        "TOX_ENV_DIR": CACHE_DIRECTORY,
        "HYPOTHESIS_STORAGE_DIRECTORY": f"{CACHE_DIRECTORY}/hypothesis",
        "MPLCONFIGDIR": f"{CACHE_DIRECTORY}/matplotlib",
        "MYPY_CACHE_DIR": f"{CACHE_DIRECTORY}/mypy",
        "NUMBA_CACHE_DIR": f"{CACHE_DIRECTORY}/numba",
        "RUFF_CACHE_DIR": f"{CACHE_DIRECTORY}/ruff",
    }
    names = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
    settings = "\n".join(read_text_prefix(f"{toolchains.start}/{name}") for name in names)
    if re.search(r"(?m)^\[.*pytest.*\]\n(?:(?!\[).*\n)*?cache_dir\b", settings):
        variables["PYTEST_ADDOPTS"] = f"-o cache_dir='{CACHE_DIRECTORY}/pytest'"
    return variables


def _configure_node(toolchains: Toolchains, _: str, include_project: bool) -> ToolchainSetup:
    variables = {
        "XDG_CACHE_HOME": CACHE_DIRECTORY,
        "COREPACK_ENABLE_NETWORK": "0",
        "COREPACK_HOME": package_caches.get_corepack_home(),
        "YARN_ENABLE_NETWORK": "0",
        "npm_config_cache": f"{CACHE_DIRECTORY}/npm",
        "npm_config_globalconfig": f"{CACHE_DIRECTORY}/npmrc",
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        "npm_config_userconfig": os.devnull,
    }
    readable = [package_caches.get_corepack_home()]
    if not include_project:
        return ToolchainSetup(variables, readable)
    preload = {"NODE_OPTIONS": f"--require {json.dumps(_NODE_PRELOAD, ensure_ascii=False)}"}
    return ToolchainSetup(variables, [*readable, _NODE_PRELOAD], denial_workarounds=preload)


def _configure_pnpm(*_: object) -> ToolchainSetup:
    """Return the setup for pnpm, which delegates to the version that the project specifies."""
    return ToolchainSetup(
        {"PNPM_HOME": package_caches.get_pnpm_home()},
        executable=[f"{package_caches.get_pnpm_home()}/.tools"],
    )


def _configure_go(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    modules = package_caches.get_go_module_cache()
    variables = {
        "GOCACHE": f"{CACHE_DIRECTORY}/go",
        "GOENV": "off",
        "GOMODCACHE": modules,
        "GOPROXY": "off",
    }
    if not os.path.isdir(f"{prefix}/pkg/tool"):
        return ToolchainSetup(variables)
    downloaded_toolchains = glob(f"{escape(modules)}/golang.org/toolchain@*")
    return ToolchainSetup(
        variables, [prefix], [f"{prefix}/pkg/tool", f"{prefix}/bin", *downloaded_toolchains]
    )


def _configure_cargo(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    rustup = package_caches.get_rustup_home()
    variables = {
        "CARGO_HOME": package_caches.get_cargo_home(),
        "CARGO_NET_OFFLINE": "true",
        "RUSTUP_AUTO_INSTALL": "0",
        "RUSTUP_HOME": rustup,
    }
    if selected_toolchain := os.environ.get("RUSTUP_TOOLCHAIN"):
        variables["RUSTUP_TOOLCHAIN"] = selected_toolchain
    readable = [*package_caches.find_safe_cargo_configs(), f"{rustup}/settings.toml"]
    return ToolchainSetup(
        variables,
        readable,
        [f"{rustup}/toolchains", f"{prefix}/lib/rustlib"],
        {"CARGO_TARGET_DIR": f"{TEMP_DIRECTORY_PLACEHOLDER}/target"},
    )


def _configure_mise(toolchains: Toolchains, *_: object) -> ToolchainSetup:
    """Return the setup of mise, whose record of trusted configs is outside the roots."""
    trusted_paths = os.pathsep.join(toolchains.roots)
    return ToolchainSetup(
        {"MISE_AUTO_INSTALL": "0", "MISE_OFFLINE": "1", "MISE_TRUSTED_CONFIG_PATHS": trusted_paths}
    )


def _configure_duckdb(*_: object) -> ToolchainSetup:
    """Return Slurm resource variables; without them DuckDB aborts if it cannot read its cgroup."""
    cpus, memory = os.cpu_count() or 1, Limits().memory_mb
    return ToolchainSetup({"SLURM_CPUS_ON_NODE": str(cpus), "SLURM_MEM_PER_NODE": str(memory)})


def _configure_c_compiler(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    headers = [f"{prefix}/include"]
    # conda stores a sysroot and the linker in a directory named after the target triple.
    directories = [
        f"{prefix}/lib/gcc",
        f"{prefix}/libexec/gcc",
        *glob(f"{escape(prefix)}/*-linux-gnu"),
    ]
    return ToolchainSetup(
        {},
        headers,
        [
            directory
            for directory in directories
            if not is_in_directories(directory, toolchains.roots)
        ],
    )


def _configure_cmake(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    return ToolchainSetup({}, glob(f"{escape(prefix)}/share/cmake*"))


def _configure_java(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    """Return the setup of the JDKs. Debian's link their configuration to /etc."""
    homes = (prefix, package_caches.get_path_variable("JAVA_HOME", prefix))
    jdks = [home for home in homes if os.path.isfile(f"{home}/lib/modules")]
    return ToolchainSetup({}, [*glob("/etc/java*"), "/etc/ssl/certs/java"], jdks)


def _configure_maven(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    readable = [f"{prefix}/{name}" for name in ("bin/m2.conf", "boot", "conf/logging")]
    return ToolchainSetup(
        {"MAVEN_ARGS": "--offline"}, [*readable, "/etc/maven/m2.conf", "/etc/maven/logging"]
    )


def _configure_dotnet(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    executable = toolchains.resolve_program("dotnet", include_project=False) or prefix
    home = os.path.dirname(os.path.realpath(executable))
    variables = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"}
    return ToolchainSetup(
        variables,
        ["/etc/dotnet"],
        [home] if os.path.isdir(f"{home}/shared/Microsoft.NETCore.App") else [],
        {"DOTNET_CLI_HOME": CACHE_DIRECTORY},
    )


def _configure_php(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    """Return the setup of PHP, which loads its extensions from the files in `conf.d`."""
    patterns = ("/etc/php/*/mods-available", "/etc/php/*/cli", "/etc/php.d", "/etc/php*/conf.d")
    directories = [path for pattern in patterns for path in glob(pattern)]
    return ToolchainSetup({}, [*directories, f"{prefix}/etc/php/conf.d"])


def _configure_erlang(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    """Return the setup of Erlang, whose `erl` script starts the programs in `erts-*/bin`."""
    has_runtime = bool(glob(f"{escape(prefix)}/erts-*"))
    return ToolchainSetup({"HEX_OFFLINE": "1"}, executable=[prefix] if has_runtime else [])


def _configure_swift(toolchains: Toolchains, prefix: str, _: bool) -> ToolchainSetup:
    """Return the setup of Swift, whose driver starts the `swift-*` programs next to it."""
    drivers = glob(f"{escape(prefix)}/bin/swift*") + glob(f"{escape(prefix)}/bin/clang*")
    return ToolchainSetup({}, [f"{prefix}/include"], [*drivers, f"{prefix}/libexec/swift"])


SETUP_FUNCTIONS: dict[str, Callable[[Toolchains, str, bool], ToolchainSetup]] = {
    "python": _configure_python,
    "node": _configure_node,
    "pnpm": _configure_pnpm,
    "mise": _configure_mise,
    "duckdb": _configure_duckdb,
    "go": _configure_go,
    "cargo": _configure_cargo,
    "cmake": _configure_cmake,
    "java": _configure_java,
    "mvn": _configure_maven,
    "dotnet": _configure_dotnet,
    "php": _configure_php,
    "erl": _configure_erlang,
    "swift": _configure_swift,
    **dict.fromkeys(("cc", "gcc", "clang"), _configure_c_compiler),
}
