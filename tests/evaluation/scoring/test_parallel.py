import json
import os
import subprocess
import sys
from pathlib import Path

from mcp_shell.evaluation.scoring.parallel import MIN_PARALLEL_ITEMS, map_in_processes
from tests.support import build_test_environment

CALLS = [
    ("grep -E 'a\\|b' notes.txt", "Exit code 1"),
    ("cat missing.txt", "Exit code 1\ncat: missing.txt: No such file or directory"),
    ("echo 'unterminated", "Exit code 2"),
    ("ls", "notes.txt"),
]


def write_log(path, call_count):
    with path.open("w") as file:
        for index in range(call_count):
            command, reply = CALLS[index % len(CALLS)]
            call_id, is_error = f"call-{index}", reply.startswith("Exit code")
            use = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": reply}
            for role, block in (("assistant", use), ("user", result | {"is_error": is_error})):
                record = {"type": role, "sessionId": f"session-{index // 70}"}
                print(json.dumps(record | {"message": {"content": [block]}}), file=file)


def test_small_input_is_mapped_in_this_process():
    assert list(map_in_processes(lambda _: os.getpid(), range(3), 2)) == [os.getpid()] * 3


def test_large_log_has_the_same_score_in_worker_processes(home, tmp_path):
    call_count = MIN_PARALLEL_ITEMS + 7
    write_log(tmp_path / "log.jsonl", call_count)
    # A worker must not import modules from the working directory.
    (tmp_path / "multiprocessing.py").write_text("raise SystemExit('imported')")
    serial, parallel = (
        subprocess.run(
            [Path(sys.executable).with_name("mcp-shell"), "score", "--json", "log.jsonl"],
            cwd=tmp_path,
            env=build_test_environment(home, PYTHON_CPU_COUNT=cpu_count),
            capture_output=True,
            text=True,
        )
        for cpu_count in ("1", "2")
    )
    assert (parallel.returncode, parallel.stderr) == (0, "")
    assert parallel.stdout == serial.stdout
    assert json.loads(parallel.stdout)["calls"]["total"] == call_count
