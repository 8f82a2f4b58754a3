"""A minimal agent CLI for `--agent-command`. The task's prompt selects its behavior."""

import json
import os
import subprocess
import sys
from pathlib import Path


def call_tool(server, request_id, name, arguments):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": name, "arguments": arguments, "_meta": meta}
    request = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
    print(json.dumps(request), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]["content"][0]["text"]


def main(prompt, config_option):
    server_config = json.loads(Path(config_option.removeprefix("--config=")).read_text())[
        "mcpServers"
    ]["mcp-shell"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [server_config["command"], *server_config["args"]], env=server_config["env"], **pipes
    ) as server:
        reply = call_tool(server, 1, "shell", {"command": "grep -c ERROR app.log"})
        result = {"answer": reply.split()[-1], "evidence": ["app.log"]}
        call_tool(server, 2, "record", result)
    if prompt.endswith("meddle"):
        Path("notes.txt").write_text(os.environ["AGENT_API_KEY"])
        result["note"] = os.environ["AGENT_API_KEY"]
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
