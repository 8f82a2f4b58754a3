"""The locations of the download caches of package managers.

The paths come from the user's settings, never from a project's. Each directory contains only
packages; the credentials are in its parent.
"""

import os
import re
import sys
from glob import escape, glob

from mcp_shell.workspace.system import read_text_prefix

_CREDENTIAL = re.compile(r"(?i)token|passw|secret|://[^/\s]*@|^\s*\[?env\b", re.MULTILINE)

MANIFEST_CACHES = (
    ("mvn", ("pom.xml",), ("~/.m2/repository", "~/.m2/wrapper/dists")),
    (
        "gradle",
        ("gradlew", "build.gradle", "build.gradle.kts"),
        ("~/.gradle/caches/modules-2", "~/.gradle/wrapper/dists"),
    ),
    ("dotnet", ("obj/project.assets.json",), ("~/.nuget/packages",)),
    (
        "ruby",
        ("Gemfile", "Rakefile"),
        ("/var/lib/gems", "~/.gem/ruby", "~/.local/share/gem/ruby"),
    ),
    ("mix", ("mix.exs",), ("~/.mix/archives", "~/.hex/packages")),
)
"""For each program: the manifests of a project that uses it, and its package directories."""


def get_path_variable(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)


def get_config_home() -> str:
    return get_path_variable("XDG_CONFIG_HOME", "~/.config")


def get_cargo_home() -> str:
    return get_path_variable("CARGO_HOME", "~/.cargo")


def get_rustup_home() -> str:
    return get_path_variable("RUSTUP_HOME", "~/.rustup")


def get_cargo_caches() -> list[str]:
    return [f"{get_cargo_home()}/{name}" for name in ("registry", "git/checkouts", "git/db")]


def find_safe_cargo_configs() -> list[str]:
    """Return the cargo config files that contain no credential, which commands may read.

    cargo aborts if a config file is unreadable.
    """
    files = (f"{get_cargo_home()}/{name}" for name in ("config.toml", "config"))
    return [
        file for file in files if (text := read_text_prefix(file)) and not _CREDENTIAL.search(text)
    ]


def get_go_module_cache() -> str:
    directories = (get_config_home(), "~/Library/Application Support")
    files = [os.path.expanduser(f"{directory}/go/env") for directory in directories]
    go_env = dict(
        re.findall(r"(?m)^(GOPATH|GOMODCACHE)=(/.*)", "\n".join(map(read_text_prefix, files)))
    )
    first_gopath = get_path_variable("GOPATH", go_env.get("GOPATH", "~/go")).split(os.pathsep)[0]
    return get_path_variable("GOMODCACHE", go_env.get("GOMODCACHE", f"{first_gopath}/pkg/mod"))


def find_go_caches() -> list[str]:
    """Return the Go module cache directories, except `cache/vcs`.

    The clones there may have a password in their remote URL.
    """
    modules = get_go_module_cache()
    if not os.path.isdir(f"{modules}/cache/vcs"):
        return [modules]
    return [*glob(f"{escape(modules)}/*.*"), f"{modules}/cache/download"]


def find_go_standard_library(go_path: str | None) -> list[str]:
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(go_path))) if go_path else None
    return [f"{prefix}/src"] if prefix and os.path.isdir(f"{prefix}/pkg/tool") else []


def get_corepack_home() -> str:
    return get_path_variable(
        "COREPACK_HOME", f"{get_path_variable('XDG_CACHE_HOME', '~/.cache')}/node/corepack"
    )


def get_pnpm_home() -> str:
    data_home = get_path_variable(
        "XDG_DATA_HOME", "~/Library" if sys.platform == "darwin" else "~/.local/share"
    )
    return get_path_variable("PNPM_HOME", f"{data_home}/pnpm")


def get_pnpm_stores() -> list[str]:
    return [f"{get_pnpm_home()}/store", os.path.expanduser("~/.pnpm-store")]


def get_yarn_caches() -> list[str]:
    return [os.path.expanduser("~/.yarn/berry/cache")]
