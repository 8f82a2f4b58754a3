"""Git setup for commands: its environment variables and its wrapper script."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_shell.sandbox.git_settings import format_config
from mcp_shell.workspace import repository
from mcp_shell.workspace.roots import Workspace

_DISABLED_HELPERS = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "log.showSignature=false")
_OVERLAY_SETTINGS = (
    "core.untrackedCache=false",
    # Repacking would copy every object into the overlay.
    "gc.auto=0",
    "maintenance.auto=false",
    # The user's keys are hidden.
    "commit.gpgSign=false",
    "tag.gpgSign=false",
    "diff.mcp-shell-hidden.binary=true",
    "filter.mcp-shell-hidden.required=true",
)
# An external diff cannot be unset, only overridden. Git passes the path, the old file and the new
# file as $1, $2 and $5.
_FALLBACK_DIFF_COMMAND = (
    'f() { echo "diff --git a/$1 b/$1"; diff -u -L "a/$1" -L "b/$1" -- "$2" "$5"; [ $? != 2 ]; }; f'
)
_SAFE_DRIVER_OVERRIDES = {
    r"diff\.(external|.+\.command)": _FALLBACK_DIFF_COMMAND,
    r"diff\..+\.textconv": "cat",
    r"diff\..+\.cachetextconv|filter\..+\.required": "false",
    r"filter\..+\.(clean|smudge|process)": "",
}


class GitSetup(NamedTuple):
    variables: dict[str, str]
    readable: list[str]
    executable: list[str]


def install_wrapper(workspace: Workspace, git: str, launcher_directory: str) -> GitSetup:
    """Install the git wrapper in `launcher_directory`/bin, which comes first on PATH.

    Return the variables and paths that git needs in the sandbox.
    """
    roots, views_directory, script = (
        workspace.roots,
        get_views_directory(launcher_directory),
        Path(launcher_directory, "bin", "git"),
    )
    text = Path(__file__).with_name("git.sh").read_text()
    for name, value in (("GIT", git), ("VIEWS", views_directory), ("BIN", str(script.parent))):
        text = text.replace(f"@{name}@", shlex.quote(value))
    for path in (views_directory, script.parent):
        os.makedirs(path, exist_ok=True)
        os.chmod(path, 0o700)  # Regardless of the umask.
    script.write_bytes(os.fsencode(text))
    script.chmod(0o700)
    _install_overlay_files(git, views_directory)
    linked_paths = [
        path for root in roots for path in repository.find_linked_git_directories(root, roots)
    ]
    return GitSetup(
        get_git_variables(launcher_directory), [views_directory, *linked_paths], [str(script)]
    )


def _install_overlay_files(git: str, views_directory: str) -> None:
    """Install the scripts and the config that the wrapper uses for calls in an overlay."""
    for name in ("git_overlay.sh", "git_filter.sh"):
        shutil.copyfile(Path(__file__).with_name(name), f"{views_directory}/%{name}")
    command = shlex.join(["/bin/sh", f"{views_directory}/%git_filter.sh", git]).replace("%", "%%")
    settings = [
        *(setting.partition("=")[::2] for setting in (*_DISABLED_HELPERS, *_OVERLAY_SETTINGS)),
        *(
            (f"filter.mcp-shell-hidden.{name}", f"{command} {name} %f")
            for name in ("smudge", "clean")
        ),
    ]
    Path(views_directory, "%overlay").write_bytes(os.fsencode(format_config(settings)))


def get_views_directory(launcher_directory: str) -> str:
    return os.path.join(launcher_directory, "git")


def get_git_variables(launcher_directory: str = "") -> dict[str, str]:
    return {
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.path.join(get_views_directory(launcher_directory), "%config"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_PAGER": "cat",
    }


def build_helper_overrides(roots: Sequence[str]) -> dict[str, str]:
    """Return variables that override the helper programs configured in the repositories at `roots`.

    They are for unconfined mode, in which no sandbox restricts those helpers.
    """
    settings = list(_DISABLED_HELPERS)
    for key in (key for root in roots for key in repository.list_config_keys(root, roots)):
        for pattern, value in _SAFE_DRIVER_OVERRIDES.items():
            if re.fullmatch(pattern, key) and "=" not in key:
                settings.append(f"{key}={value}")
    quoted = (setting.replace("'", r"'\''") for setting in settings)
    return {"GIT_CONFIG_PARAMETERS": " ".join(f"'{setting}'" for setting in quoted)}
