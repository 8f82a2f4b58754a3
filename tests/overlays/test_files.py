"""Edits in overlays, their limits and errors, and the user's concurrent work."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_shell import Shell
from mcp_shell.core.model import CallRecord
from mcp_shell.evaluation.replay.replayer import replay_calls
from mcp_shell.guard.arguments import InvalidArgumentError, parse_tool_arguments
from mcp_shell.guard.reloading import ReloadingGuard
from mcp_shell.guard.reply import parse_reply, render_reply
from mcp_shell.importers.inputs import read_inputs
from mcp_shell.overlays.registry import MAX_OVERLAYS


def get_rules(call):
    return [finding.rule for finding in call.findings]


def test_edits_last_in_their_overlay_only(user, open_guard):
    user.run_bash("echo 0 > n; mkdir old; echo 0 > old/f")
    guard, digests = open_guard(), user.digest_files()
    first = guard.call("echo 1 > n; mv old new; mkdir -p a/b; sed -i s/0/5/ new/f", overlay="a")
    guard.call("rm n", overlay="b")
    assert render_reply(first).startswith(
        "[ok] exit 0 (in new overlay a; the user's files are unchanged)\n"
    )
    second = guard.call("cat ../../n ../../new/f", cwd="a/b", overlay="a")
    assert (second.stdout.text, second.findings) == ("1\n5\n", ())
    assert parse_reply(render_reply(second), second.command).overlay == "a"
    assert guard.call("ls", overlay="b").stdout.text == "old\n"
    assert guard.call("cat n").stdout.text == "0\n"
    assert user.digest_files() == digests


@pytest.mark.parametrize("open_guard", ["mounted"], indirect=True)
def test_calls_of_one_overlay_take_turns(user, open_guard):
    user.run_bash("echo 0 > n")
    guard = open_guard()
    increment = "n=$(cat n); sleep 0.02; echo $((n + 1)) > n"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: guard.call(increment, overlay="a"), range(4)))
    assert guard.call("cat n", overlay="a").stdout.text == "4\n"


def test_rules_see_the_files_of_the_overlay(user, open_guard):
    user.run_bash("printf 'a\\r\\n' > fixed.txt; echo a > broken.txt")
    guard = open_guard()
    guard.call("echo b > fixed.txt; printf 'a\\r\\n' > broken.txt", overlay="a")
    assert guard.call("grep -c 'a$' fixed.txt", overlay="a").findings == ()
    assert guard.call("grep -c 'a$' broken.txt", overlay="a").findings != ()


def test_the_users_changes_are_seen_or_reported_once(user, open_guard):
    user.run_bash("mkdir d; for name in saved renamed deleted edited d/f; do echo 1 > $name; done")
    guard = open_guard()
    guard.call("cat saved renamed deleted; echo 2 > edited; echo 2 > both; rm -r d", overlay="a")
    user.run_bash("echo 3 > saved; echo 3 > new; mv new renamed; rm deleted; echo 3 > added")
    call = guard.call("cat saved renamed added; ls deleted 2>&1 | wc -l", overlay="a")
    assert call.stdout.text == "3\n3\n3\n1\n"
    assert "overlay-conflict" not in get_rules(call)
    user.run_bash("echo 4 > edited; echo 4 > both; echo 4 > d/f")
    call = guard.call("cat edited both", overlay="a")
    assert (call.stdout.text, get_rules(call)) == ("2\n2\n", ["overlay-conflict"])
    assert "both, d/f, edited" in call.findings[0].message
    assert guard.call("cat edited", overlay="a").findings == ()
    user.run_bash("echo 2 > edited")
    assert guard.call("cat edited", overlay="a").findings == ()


def test_a_restored_file_follows_the_user_again(user, open_guard):
    user.run_bash("mkdir -p d/e; for name in a gone mode same d/e/f; do echo 1 > $name; done")
    guard = open_guard()
    guard.call("rm -r d; echo 2 | tee a gone same new; chmod +x mode", overlay="a")
    guard.call("mkdir -p d/e; echo 1 | tee a gone d/e/f", overlay="a")
    user.run_bash("echo 3 | tee a d/e/f d/added; rm gone; echo 2 | tee same new")
    call = guard.call("cat a d/e/f d/added; ls", overlay="a")
    assert call.stdout.text.split() == ["3", "3", "3", "a", "d", "mode", "new", "same"]
    assert call.findings == ()
    user.run_bash("echo 4 | tee a mode same; rm new")
    call = guard.call("cat a mode same new", overlay="a")
    assert (call.stdout.text, get_rules(call)) == ("4\n1\n2\n2\n", ["overlay-conflict"])
    assert "mode, new, same" in call.findings[0].message


def test_a_recreated_directory_keeps_its_deletions(user, open_guard):
    user.run_bash("mkdir -p d/e; echo 1 | tee d/f d/e/deleted")
    guard = open_guard()
    guard.call("rm -r d; mkdir -p d/e; echo 1 > d/f", overlay="a")
    user.run_bash("echo 2 > d/f")
    assert guard.call("find d -type f", overlay="a").stdout.text == "d/f\n"


def test_no_symlink_leads_a_write_out_of_an_overlay(user, open_guard):
    user.run_bash(
        "mkdir d ../outside; echo private > ../outside/f; ln -s ../outside/f link; echo 1 > d/f"
    )
    guard = open_guard()
    guard.call("echo lost > link", overlay="a")
    guard.call(
        f'rm -r d; python -c \'import os; os.symlink("{user.root.parent}/outside", "d")\'',
        overlay="a",
    )
    user.run_bash("echo 2 > d/f; echo 2 > d/g")
    assert "private" not in render_reply(guard.call("test -L d && grep -c x d/f", overlay="a"))
    assert user.run_bash("cd ../outside; ls; cat f") == "f\nprivate\n"


def test_the_owner_copies_files_in_and_gets_the_patch(user, open_guard, tmp_path):
    user.run_bash(
        "echo 1 > a; echo 1 > b; echo 1 > same; mkdir -p ../hidden/t; echo new > ../hidden/t/x"
    )
    guard = open_guard(overlay="trial")
    guard.call(
        "echo 2 > a; rm b; touch same; printf c > c; mkdir __pycache__; echo > __pycache__/x"
    )
    assert guard.get_overlay_patch("trial") == (
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"
        "--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-1\n"
        "--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+c\n\\ No newline at end of file\n"
    )
    guard.call("mkdir t; ln -s ../a t/x")
    guard.copy_into_overlay("trial", tmp_path / "hidden")
    assert guard.call("cat t/x a").stdout.text == "new\n2\n"


@pytest.mark.parametrize("open_guard", ["copied"], indirect=True)
def test_calls_are_traced_and_replay_in_a_new_overlay(user, open_guard, tmp_path):
    user.run_bash("echo 1 > n")
    with Shell(user.root, traces=tmp_path / "traces") as shell:
        shell.run("echo 2 >> n", overlay="a")
        assert shell.run("cat n", overlay="a").stdout == "1\n2\n"
    items = read_inputs([tmp_path / "traces"], warn=pytest.fail)
    calls = [item for item in items if isinstance(item, CallRecord)]
    guard = open_guard()
    guard.call("echo stale > n", overlay="a")
    assert [result.status for result in replay_calls(calls, guard)] == ["same", "same"]


def test_an_overlay_survives_a_reload(user, open_guard):
    guard = open_guard(guard_class=ReloadingGuard)
    first_guard = guard.guard
    guard.call("echo 1 > n", overlay="a")
    user.run_bash("mkdir -p node_modules/.bin")
    assert guard.call("cat n", overlay="a").stdout.text == "1\n"
    assert guard.guard is not first_guard


def test_errors_never_fall_back_to_the_users_files(user, open_guard):
    guard = open_guard()
    for name in ("", " ", "../a", "a/b", ".a", "-a", "a" * 65, "a\n", "é"):
        call = guard.call("ls", overlay=name)
        assert (get_rules(call), call.overlay) == (["invalid-argument"], None)
    guard.call("echo 1 > n", overlay="lost")
    directory = guard.sandbox.private_directory
    shutil.rmtree(
        f"{directory}/overlays" if open_guard.is_mounted else f"{directory}/scratch/.overlays"
    )
    for _ in range(2):
        assert get_rules(guard.call("ls", overlay="lost")) == ["overlay-lost"]
    for index in range(MAX_OVERLAYS):
        guard.call("sudo ls", overlay=f"o{index}")
    assert get_rules(guard.call("ls", overlay="extra")) == ["overlay-limit"]
    assert guard.call("ls", overlay="o0").outcome == "ok"


def test_a_full_overlay_stops_the_call_and_can_be_cleaned(user, open_guard, tmp_path):
    (policy := tmp_path / "small.yaml").write_text("version: 2\nlimits: {scratch_mb: 2}\n")
    guard = open_guard(policy=policy)
    fill = "for n in $(seq 40); do head -c 500000 /dev/zero > f$n; sleep 0.05; done"
    call = guard.call(fill, overlay="a")
    assert call.outcome == "failed"
    assert "resource-limit" in get_rules(call)
    assert guard.call("rm f*", overlay="a").outcome == "ok"
    user.run_bash("head -c 3000000 /dev/zero > large")
    assert get_rules(guard.call("ls", overlay="b")) == (
        [] if open_guard.is_mounted else ["overlay-full"]
    )


def test_a_copy_refuses_the_paths_of_the_users_files(user, open_guard, monkeypatch):
    user.run_bash("echo 0 > n")
    monkeypatch.setenv("HOME", str(user.root.parent))
    guard = open_guard()
    guard.call("echo 1 > n", overlay="a")
    for path in (f"{user.root}/n", "~/project/n", '"$HOME/project/n"'):
        call = guard.call(f"cat {path}", overlay="a")
        if not open_guard.is_mounted:
            assert get_rules(call) == ["outside-overlay"]
            call = guard.call(call.findings[0].suggestion, overlay="a")
        assert call.stdout.text == "1\n"


@pytest.mark.parametrize(
    ("command", "names_overlay"),
    [
        ("sed -i s/a/b/ app.log", True),
        ("echo a > new.txt", True),
        ("git checkout main", True),
        ("git stash", True),
        ("echo a > /etc/hosts", False),
        ("sudo ls", False),
    ],
)
def test_a_refusal_names_the_argument_only_if_it_would_help(guard, command, names_overlay):
    call = guard.call(command)
    assert (call.outcome, "`overlay`" in render_reply(call)) == ("refused", names_overlay)


def test_a_policy_turns_overlays_off(cli, tmp_path):
    (policy := tmp_path / "off.yaml").write_text("version: 2\noverlays: false\n")
    result = cli("run", "--root", tmp_path, "--policy", policy, "--overlay", "a", "ls")
    assert "error overlay-unavailable: " in result.stdout


def test_tool_arguments():
    values = [None, "", "null", 3357, "fix"]
    requests = [parse_tool_arguments({"command": "ls", "overlay": value}) for value in values]
    assert [request.overlay for request in requests] == [None, None, None, "3357", "fix"]
    with pytest.raises(InvalidArgumentError, match="`overlay` must be a string"):
        parse_tool_arguments({"command": "ls", "overlay": True})
