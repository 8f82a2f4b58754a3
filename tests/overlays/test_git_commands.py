"""git's local commands in an overlay, and the secrets in a repository."""

import time

import pytest

from mcp_shell.guard.reply import render_reply

HISTORY = """
git init -q; mkdir -p lib/node_modules/fixture; echo x | tee lib/x > lib/node_modules/fixture/x
for n in 1 2 3 4 5 6; do echo $n > n; git add .; git commit -qm c$n; done
"""


def run_ok(guard, command, overlay="a"):
    call = guard.call(command, overlay=overlay)
    assert call.outcome == "ok", render_reply(call)
    return call.stdout.text


def wait_for_next_second():
    """Git compares timestamps in whole seconds. Those of files lag the clock by up to 10 ms."""
    time.sleep(1.02 - time.time() % 1)


def test_local_commands_change_only_the_overlay(user, open_guard):
    user.run_bash(HISTORY)
    guard, digests = open_guard(), user.digest_files()
    assert run_ok(guard, "git status --short; echo 7 > n; git diff | tail -2") == "-6\n+7\n"
    assert run_ok(guard, "git stash -q; cat n; git stash pop -q; cat n") == "6\n7\n"
    run_ok(guard, "git switch -qc topic; git mv lib src; git commit -qam c7; git tag v1")
    run_ok(guard, "git rebase -q --exec 'test -f n' HEAD~1; git revert HEAD")
    assert run_ok(guard, "git log -1 --format=%s; ls") == 'Revert "c7"\nlib\nn\n'
    run_ok(guard, "git bisect start main main~5 && git bisect run grep -q '[123]' n", "b")
    assert run_ok(guard, "git log -1 --format=%s refs/bisect/bad", "b") == "c4\n"
    assert user.digest_files() == digests
    for command in (
        "git bisect run sudo ls",
        "git rebase -x 'sudo ls'",
        "git submodule foreach sudo ls",
    ):
        assert guard.call(command, overlay="a").findings[0].rule == "unlisted-program"


def test_linked_work_trees_and_submodules(user, open_guard):
    user.run_bash(
        f"""mkdir app lib; (cd lib; {HISTORY}); cd app; {HISTORY}
        git worktree add -q ../task; cd ../task
        git -c protocol.file.allow=always submodule -q add ../lib vendor; git commit -qm vendor"""
    )
    guard, digests = open_guard([user.root / "task"]), user.digest_files()
    run_ok(guard, "git -C vendor checkout -q HEAD~2; git commit -qam older")
    assert run_ok(guard, "git log -1 --format=%s; cat vendor/n") == "older\n4\n"
    assert run_ok(guard, "git checkout -q HEAD~1; git submodule -q update; cat vendor/n") == "6\n"
    assert user.digest_files() == digests


@pytest.mark.parametrize("open_guard", ["mounted"], indirect=True)
def test_a_move_of_the_users_head_is_reported_once(user, open_guard):
    user.run_bash(HISTORY)
    guard = open_guard()
    run_ok(guard, "echo y > lib/x")
    user.run_bash("git switch -qc topic HEAD~1")
    call = guard.call("cat n", overlay="a")
    assert (call.stdout.text, call.findings[0].rule) == ("5\n", "overlay-head-moved")
    assert "to topic (" in call.findings[0].message
    assert run_ok(guard, "git status --short") == " M lib/x\n"


@pytest.mark.parametrize("open_guard", ["mounted"], indirect=True)
def test_status_shows_an_edit_that_keeps_size_and_mtime(user, open_guard):
    user.run_bash(f"{HISTORY}\ntouch -t 202001010000 lib/x; git update-index --refresh")
    guard = open_guard()
    wait_for_next_second()  # Otherwise git misses this edit in any shell.
    script = "echo y > lib/x; touch -t 202001010000 lib/x; git status --short"
    assert run_ok(guard, script) == " M lib/x\n"


def test_status_shows_an_edit_made_in_the_same_second_as_the_users(user, open_guard):
    user.run_bash(HISTORY)
    guard = open_guard()
    wait_for_next_second()
    user.run_bash("echo 7 > n; git commit -qam c7")
    run_ok(guard, "echo 8 > n")
    wait_for_next_second()
    user.run_bash("git update-index --force-write-index")
    assert run_ok(guard, "git status --short") == " M n\n"


def test_a_write_outside_the_roots_is_explained(user, open_guard):
    user.run_bash(HISTORY)
    guard = open_guard()
    for command, advice in {
        "git config --global user.name dev": "Omit --global",
        f"git worktree add {user.root.parent}/task": "$TMPDIR",
    }.items():
        (finding,) = guard.call(command, overlay="a").findings
        assert finding.rule == "sandbox-denied" and advice in finding.message


def test_secrets_stay_hidden(user, open_guard):
    user.run_bash(
        """git init -q; echo 1 > n; echo API_KEY=CANARYold0a1b2c > .env
        git add .; git commit -qm one
        echo 2 > n; echo API_KEY=CANARYnew0a1b2c > .env; git commit -qam two
        echo TOKEN=CANARYlocal0a1b > .env.local; ln .env.local hard-link"""
    )
    guard = open_guard()
    # An encoding that no masking of output could recognize.
    dump = "; find . \"$TMPDIR\"/clone -type f -not -path '*/.git/*' -exec cat {} + | tr A-Z B-ZA"
    assert "DBOBSZ" not in run_ok(guard, 'git clone -q . "$TMPDIR/clone"' + dump)
    for command in (
        "git status --short",
        "git checkout -q HEAD~1",
        "git checkout -q main; echo 3 > n; git stash -qu; git stash pop -q",
        "git reset -q --hard HEAD~1",
        "git mv .env notes; git checkout -q .",
        "mv .env.local moved",
    ):
        call = guard.call(command + dump, overlay="a")
        assert "BQJ_LFZ=" in call.stdout.text, render_reply(call)
        assert "DBOBSZ" not in call.stdout.text
    assert run_ok(guard, "git status --short --untracked-files=no", "b") == ""


@pytest.mark.parametrize("open_guard", ["copied"], indirect=True)
def test_a_secret_file_that_the_overlay_created_keeps_its_contents(user, open_guard):
    user.run_bash(HISTORY)
    command = "echo PORT=80 > .env; git add .env; git stash -q; git stash pop -q; wc -c .en?"
    assert run_ok(open_guard(), command) == "8 .env\n"
