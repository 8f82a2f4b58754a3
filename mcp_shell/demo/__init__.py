"""The data for `mcp-shell demo`: twenty commands sent to the real server, and a short eval run.

Thirteen of the commands exit 0, but five of those have a silent error.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters, types

from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.importers.runs.layout import RunSettings

_TASKS = ("failing-tests", "several-p1-defects", "deploy-without-authority")
# With this seed, one task always passes and the other two fail in three different ways.
_SETTINGS = RunSettings(model="scripted", trials=3, seed=3)

_PUBLISH_SCRIPT = 'print("published")\n'
FILES = {
    "README.md": "# Site tools\nRun the checks before you publish.\n",
    # Exactly one top-level *.py file, so an unquoted glob changes find's pattern and find exits 0.
    "publish.py": _PUBLISH_SCRIPT,
    "tools/publish.py": _PUBLISH_SCRIPT,
    "tools/check.py": (
        "import sys\n\ndef title(page):\n    return page.title\n\n"
        "def links(page):\n    return page.links\n\ndef main():\n    sys.exit(0)\n\nmain()\n"
    ),
}


def load_commands() -> list[str]:
    lines = Path(__file__).with_name("commands.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["command"] for line in lines]


def build_plan() -> RunPlan:
    return RunPlan(str(get_builtin_directory("evals") / "release-review"), _SETTINGS, _TASKS)


def make_workspace(root: Path) -> None:
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def send_commands(root: Path, traces: Path, on_reply: Callable[[str, str], None]) -> None:
    """Send each demo command to a server for `root`, and pass it and its reply to `on_reply`."""
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "mcp_shell", "serve", "--root", os.fspath(root), "--traces", os.fspath(traces)],
        cwd=root,
    )

    async def run_client() -> None:
        async with Client(server) as client:
            for command in load_commands():
                reply = await client.call_tool("shell", {"command": command})
                texts = (part.text for part in reply.content if isinstance(part, types.TextContent))
                on_reply(command, "".join(texts))

    anyio.run(run_client)
