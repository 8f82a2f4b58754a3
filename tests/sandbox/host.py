"""A fake server: a process that owns a sandbox and applies no policy.

It reads its settings as JSON from argv, and responds to each line on stdin with a line of JSON.
A line has a command, whether it is writable, and the name of its overlay.
"""

import json
import os
import sys

from mcp_shell.sandbox.confinement import Confinement, Limits
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.roots import Workspace


def main(workspace, limits, **confinement):
    workspace = Workspace(**workspace)
    with Sandbox(Confinement(workspace, limits=Limits(**limits), **confinement)) as sandbox:
        print(json.dumps([sandbox.launcher_pid, sandbox.environment["TMPDIR"]]), flush=True)
        for line in sys.stdin:
            stdout, stderr = bytearray(), bytearray()
            command, writable, overlay = json.loads(line)
            if overlay_directory := overlay and f"{sandbox.private_directory}/{overlay}":
                os.makedirs(overlay_directory, exist_ok=True)
            result = sandbox.run(
                command,
                cwd=workspace.roots[0],
                timeout_s=20,
                stdout=stdout.extend,
                stderr=stderr.extend,
                writable=writable,
                overlay_directory=overlay_directory,
            )
            print(
                json.dumps([result.code, stdout.decode(), stderr.decode(), result.limit]),
                flush=True,
            )


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
