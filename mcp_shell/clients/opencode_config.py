"""Editing of opencode's `mcp` object, and the plugin through which it runs the hook."""

import json
import re
import shlex
from collections.abc import Sequence

from mcp_shell.clients import json_text
from mcp_shell.clients.hook_payloads import HookDialect
from mcp_shell.clients.launch import SERVER_NAME, ServerEntry
from mcp_shell.clients.settings_file import ConfigEditError

_ENTRY_PATH = ("mcp", SERVER_NAME)
_ARGV_PATTERN = re.compile(r"^const \[program, \.\.\.args\] = (\[.*\]);$", re.MULTILINE)
_PLUGIN = """\
// Written by `mcp-shell install opencode --hook`, and emptied by `mcp-shell uninstall opencode`.
import { execFile } from "node:child_process";

const [program, ...args] = ARGV;

const runHook = (event) =>
  new Promise((resolve) => {
    const child = execFile(program, args, { timeout: 10_000 }, (_, stdout) => resolve(stdout));
    child.stdin.on("error", () => {}).end(JSON.stringify(event));
  });

export const McpShellHook = async ({ directory }) => ({
  "tool.execute.after": async (input, output) => {
    if (input.tool !== "bash") return;
    const response = await runHook({
      hook_event_name: "PostToolUse",
      tool_name: input.tool,
      tool_input: input.args,
      tool_response: { output: output.output, exit_code: output.metadata?.exit ?? -1 },
      tool_use_id: input.callID,
      session_id: input.sessionID,
      cwd: directory,
    });
    if (!response) return;
    output.output += `\\n${JSON.parse(response).hookSpecificOutput.additionalContext}`;
  },
});
"""


def find_entry(text: str) -> ServerEntry | None:
    """Return the server entry, with opencode's single `command` list split as in other clients."""
    entry = json_text.get_object(text, *_ENTRY_PATH)
    if entry and isinstance(argv := entry.get("command"), list) and argv:
        return entry | {"command": argv[0], "args": argv[1:]}
    return entry


def set_entry(text: str, entry: ServerEntry) -> str:
    fields = {key: value for key, value in entry.items() if key != "args"}
    for key, value in (fields | {"command": [entry["command"], *entry["args"]]}).items():
        text = json_text.set_member(text, (*_ENTRY_PATH, key), value)
    return text


def remove_entry(text: str) -> str:
    return json_text.delete_member(text, _ENTRY_PATH)


def find_hook_command(dialect: HookDialect, text: str) -> str | None:
    try:
        return shlex.join(json.loads(match[1])) if (match := _ARGV_PATTERN.search(text)) else None
    except ValueError, TypeError:
        raise ConfigEditError("the plugin's command is not a JSON array of strings") from None


def set_hook(dialect: HookDialect, text: str, argv: Sequence[str]) -> str:
    if text.strip() and find_hook_command(dialect, text) is None:
        raise ConfigEditError("the existing plugin was not created by `install`")
    return _PLUGIN.replace("ARGV", json.dumps(list(argv)))


def remove_hook(dialect: HookDialect, text: str) -> str:
    return text if find_hook_command(dialect, text) is None else ""
