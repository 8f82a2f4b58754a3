import hashlib
import json

from mcp_shell.core.model import ExecutedCommand
from tests.importers.samples import read_items
from tests.support import PROJECT

V1_DIRECTORY = PROJECT / "traces" / "v1"


def test_scores_version_1_sample(cli):
    score = json.loads(cli("score", V1_DIRECTORY, "--json").stdout)
    counts = {"ok": 6, "suspect": 1, "failed": 1, "refused": 1, "timeout": 1, "aborted": 0}
    assert score["calls"] == {"total": 10, **counts}
    assert (score["reliability"]["by_exit_code"], score["reliability"]["strict"]) == (0.2, 0.3)


def test_parses_version_1_sample_fields():
    count_call, _, find_call, *_, truncated_call, _ = read_items(V1_DIRECTORY / "server.jsonl")
    assert (count_call.task, count_call.trial, count_call.cwd) == ("count-errors", "1", "/tmp/app")
    assert (count_call.stdout.text, list(count_call.reads)) == ("2\n", ["/tmp/app/logs/app.log"])
    assert (count_call.session_info.policy, count_call.session_info.confined) == ("readonly", True)
    assert [(f.rule, f.span) for f in find_call.findings] == [("unquoted-glob", (13, 17))]
    assert find_call.evidence.executions == (
        ExecutedCommand(("find", ".", "-name", "main.py"), 0, 0),
    )
    full_output = "".join(f"{number}\n" for number in range(1, 5001)).encode()
    assert (truncated_call.stdout.truncated, truncated_call.stdout.sha256) == (
        True,
        hashlib.sha256(full_output).hexdigest(),
    )
