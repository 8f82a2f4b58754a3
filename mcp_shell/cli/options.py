"""Options shared by several commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

DIRECTORY = click.Path(file_okay=False, path_type=Path)
CLIENT_NAMES = (
    "claude-code",
    "claude-desktop",
    "kimi",
    "deepseek",
    "codex",
    "gemini",
    "cursor",
    "opencode",
    "copilot",
)
HOOK_CLIENTS = ("claude-code", "codex", "gemini", "deepseek", "kimi", "opencode", "copilot")


def make_roots_option[F: Callable[..., Any]](
    *, required: bool = True, default: str = ""
) -> Callable[[F], F]:
    return click.option(
        "--root",
        "roots",
        multiple=True,
        required=required,
        type=DIRECTORY,
        metavar="DIR",
        help="A directory that commands may read. May be repeated; calls start in the first."
        + (f"  [default: {default}]" if default else ""),
    )


client_argument = click.argument("name", metavar="CLIENT", type=click.Choice(CLIENT_NAMES))
policy_option = click.option(
    "--policy",
    default="readonly",
    show_default=True,
    metavar="NAME|FILE",
    help="The policy: readonly, build, minimal, or a YAML file that extends one of them.",
)
traces_option = click.option(
    "--traces",
    type=DIRECTORY,
    metavar="DIR",
    help="The trace directory.  [default: mcp-shell/traces in your state directory]",
)
shell_option = click.option(
    "--shell", metavar="PATH", help="The bash executable.  [default: the first on PATH]"
)
sandbox_option = click.option(
    "--sandbox",
    type=click.Choice(["auto", "landlock", "bubblewrap"]),
    default="auto",
    help="The Linux sandbox backend.  [default: bubblewrap if it works, otherwise Landlock]",
)
unconfined_option = click.option(
    "--unconfined",
    is_flag=True,
    help="Disable the sandbox and interpreters, and rely only on the policy. Recorded in traces.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def add_guard_options[F: Callable[..., Any]](function: F) -> F:
    """Add the options that configure a guard to the command `function`."""
    roots = make_roots_option(required=False, default="the project that the client is in")
    for option in (
        unconfined_option,
        sandbox_option,
        shell_option,
        traces_option,
        policy_option,
        roots,
    ):
        function = option(function)
    return function
