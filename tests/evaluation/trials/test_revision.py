"""Tests of `revision`: the history that a trial gets, and its copy of the dependencies."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.grading.stored import read_calls
from mcp_shell.evaluation.trials.dependencies import DependencyCache
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from mcp_shell.evaluation.trials.validate import validate_suite
from tests.evaluation.trials.support import make_plan, write_suite
from tests.support import requires_programs

pytestmark = requires_programs("git")
IDENTITY = {
    f"GIT_{r}_{f}": "t@example.com" for r in ("AUTHOR", "COMMITTER") for f in ("NAME", "EMAIL")
}


def run_bash(script, cwd):
    options = {"cwd": cwd, "env": os.environ | IDENTITY, "text": True, "check": True}
    return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, **options).stdout


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repo/src").mkdir(parents=True)
    run_bash(
        """git init -q
        for n in 1 2 3; do
            echo "N = $n" > src/n.py; git add .; git commit -qm c$n; git tag -am t v$n
        done
        git branch later; echo 'N = 4' > src/n.py; git stash -q; echo 'N = 5' > src/n.py""",
        tmp_path / "repo",
    )
    return tmp_path / "repo"


def plan_task(repository, **keys):
    task = {"id": "t", "prompt": "p", "workspace": ".", "revision": "v2", "expect": "x", **keys}
    return make_plan(write_suite(repository, task))


def restore_workspace(plan, destination):
    plan.get_snapshot(plan.tasks[0]).restore_files(destination)
    return destination


def test_workspace_has_history_up_to_revision_and_no_later_object(repository, tmp_path):
    copy = restore_workspace(plan_task(repository), tmp_path / "copy")
    script = """cat src/n.py; git log --all --reflog --format=%s; git tag
        git describe --dirty; git status -s; git fsck --strict"""
    assert run_bash(script, copy).split("\n") == ["N = 2", "c2", "c1", "v1", "v2", "v2", ""]
    objects = run_bash("git cat-file --batch-all-objects --batch | grep -a '^N = ' | sort", copy)
    assert objects == "N = 1\nN = 2\n"
    assert run_bash("git rev-parse HEAD", copy) == run_bash("git rev-parse v2^{}", repository)


def test_committed_suite_and_hidden_files_are_withheld_from_history(repository, tmp_path):
    verify = {"command": "true", "files": "hidden"}
    run_bash("mkdir hidden; echo ANSWER > hidden/a; git show v1:src/n.py > hidden/n.py", repository)
    write_suite(repository, {"id": "ANSWER"})
    run_bash(
        "git add .; git commit -qm suite; git mv hidden/a hidden/b; git commit -qm move", repository
    )
    copy = restore_workspace(plan_task(repository, revision="HEAD", verify=verify), tmp_path / "c")
    output = run_bash("git cat-file --batch-all-objects --batch | strings; git log -p", copy)
    assert "ANSWER" not in output and "is withheld" in output
    assert run_bash("git status -s; ls; git show v1:src/n.py", copy) == "fixtures\nsrc\nN = 1\n"


def test_shallow_clone_keeps_its_boundary(repository, tmp_path):
    run_bash(f"git clone -q --depth 2 file://{repository} shallow", tmp_path)
    copy = restore_workspace(plan_task(tmp_path / "shallow", revision="HEAD~"), tmp_path / "copy")
    assert run_bash("git log --format=%s", copy) == "c2\n"
    with pytest.raises(InputError, match="no commit HEAD~2; the clone is shallow"):
        plan_task(tmp_path / "shallow", revision="HEAD~2")


def test_subdirectory_workspace_has_history_and_relative_evidence(repository):
    reference = ["echo $(cat n.py) $(git log -1 --format=%s)"]
    plan = plan_task(
        repository, workspace="src", expect="N = 2 c2", evidence=["n.py"], reference=reference
    )
    assert [result.problems for result in validate_suite(plan)] == [[]]


def install_dependencies(repository):
    run_bash(
        f"""{sys.executable} -m venv --without-pip .venv
        cd .venv/lib/python*/site-packages
        echo {repository}/src > project.pth; echo 'D = 9' > dep.py
        cd {repository}; mkdir node_modules; ln -s {repository}/src node_modules/linked
        printf '#!%s\\nimport dep, n; print(dep.D, n.N)' "$PWD/.venv/bin/python" > .venv/bin/tool
        chmod +x .venv/bin/tool""",
        repository,
    )


@pytest.mark.parametrize("is_embedded", [False, True])
def test_editable_install_and_linked_package_resolve_to_copy(is_embedded, repository, tmp_path):
    install_dependencies(repository)
    plan = plan_task(repository)
    snapshot, copy = plan.get_snapshot(plan.tasks[0]), tmp_path / "copy"
    if is_embedded:
        snapshot = snapshot.embed_dependencies()
        repository = Path(repository).rename(tmp_path / "moved")
    snapshot.restore_files(copy)
    assert snapshot.find_changed_paths(copy) == []
    script = "PYTHONDONTWRITEBYTECODE=1 .venv/bin/tool; cat node_modules/linked/n.py; git status -s"
    assert run_bash(script, copy) == "9 2\nN = 2\n"
    assert str(copy) not in (repository / ".venv/bin/tool").read_text()


def test_reused_dependencies_resolve_to_the_next_workspace(repository):
    install_dependencies(repository)
    old, new = (
        plan.get_snapshot(plan.tasks[0])
        for plan in (plan_task(repository, revision=name) for name in ("v1", "v2"))
    )
    script = "PYTHONDONTWRITEBYTECODE=1 .venv/bin/tool; cat node_modules/linked/n.py; git status -s"
    with closing(DependencyCache()) as cache:
        with old.create_temp_copy(cache) as first:
            assert run_bash(script, first) == "9 1\nN = 1\n"
        run_bash("rm -r .venv node_modules", repository)
        with new.create_temp_copy(cache) as second:
            assert run_bash(script, second) == "9 2\nN = 2\n"


def test_trial_does_not_see_an_earlier_trials_edit_of_a_dependency(repository, output_directory):
    run_bash("mkdir node_modules; echo a > node_modules/dep.js", repository)
    reference = ["echo b >> node_modules/dep.js; cat node_modules/dep.js"]
    task = {"id": "t", "prompt": "p", "workspace": ".", "revision": "v2", "verify": "true"}
    plan = make_plan(
        write_suite(repository, task | {"reference": reference}), "scripted:careful", 2
    )
    run_suite(plan, output_directory, throttle=ThrottleOptions(concurrency=1))
    for trial_directory in (output_directory / f"trials/t/{number}" for number in (1, 2)):
        assert [call.stdout.text for call in read_calls(trial_directory)] == ["a\nb\n"]


@pytest.mark.parametrize("revision", ["v2", None])
def test_symlink_named_node_modules_copies_no_outside_directory(revision, repository, tmp_path):
    (tmp_path / "private").mkdir()
    (repository / "node_modules").symlink_to(tmp_path / "private")
    plan = plan_task(repository, revision=revision)
    assert plan.get_snapshot(plan.tasks[0]).dependencies == ()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"revision": "v9"}, "revision: .* has no commit v9$"),
        ({"revision": "--all"}, "revision: .* has no commit --all$"),
        ({"workspace": "fixtures"}, "revision: v2 has no directory fixtures"),
        ({"workspace": ".."}, "revision: .* is not in a git repository"),
        ({"evidence": ["suite.yaml"]}, "suite.yaml is not in the workspace .* at v2"),
    ],
)
def test_invalid_revision_gets_located_message(keys, message, repository):
    with pytest.raises(InputError, match=message):
        plan_task(repository, **keys)


def add_submodule(repository, path, tmp_path):
    """Commit a submodule at `path` with `LIB = 1` and tag it `pinned`, then update it."""
    run_bash(
        f"""git() {{ command git -c protocol.file.allow=always "$@"; }}
        git init -q inner; git init -q lib
        (cd inner; echo 'INNER = 1' > inner.py; git add .; git commit -qm i1)
        (cd lib; echo 'LIB = 1' > lib.py; git submodule -q add "$PWD/../inner" inner
            git add .; git commit -qm l1)
        cd {repository}; git submodule -q add {tmp_path}/lib {path}
        git submodule -q update --init --recursive; git commit -qm add; git tag pinned
        (cd {path}; echo 'LIB = 2' > lib.py; git commit -qam l2; echo 'LIB = 3' > lib.py)
        git add {path}; git commit -qm update""",
        tmp_path,
    )


def test_nested_submodules_are_at_recorded_commits_with_no_later_object(repository, tmp_path):
    add_submodule(repository, "vendor/lib", tmp_path)
    reference = ["echo $(cat vendor/lib/{lib,inner/inner}.py) $(git -C vendor/lib log --format=%s)"]
    plan = plan_task(
        repository, revision="pinned", expect="LIB = 1 INNER = 1 l1", reference=reference
    )
    assert [result.problems for result in validate_suite(plan)] == [[]]
    copy = restore_workspace(plan, tmp_path / "copy")
    script = """git status -s; git submodule status --recursive | cut -c1,42- | cut -d'(' -f1
        git -C vendor/lib cat-file --batch-all-objects --batch | grep -a '^LIB'"""
    assert run_bash(script, copy) == "  vendor/lib \n  vendor/lib/inner \nLIB = 1\n"


def test_uninitialized_submodule_is_empty(repository, tmp_path):
    add_submodule(repository, "lib", tmp_path)
    run_bash("git submodule -q deinit -f lib", repository)
    copy = restore_workspace(plan_task(repository, revision="pinned"), tmp_path / "copy")
    assert run_bash("git status -s; ls -A lib", copy) == ""


def test_submodule_without_recorded_commit_gets_located_message(repository, tmp_path):
    add_submodule(repository, "lib", tmp_path)
    run_bash(f"git update-index --cacheinfo 160000,{'1' * 40},lib; git commit -qm x", repository)
    with pytest.raises(InputError, match=f"revision: .*/lib has no commit {'1' * 40}$"):
        plan_task(repository, revision="HEAD")


@pytest.mark.parametrize(
    ("path", "files"), [("hidden", "hidden"), ("hidden/lib", "hidden"), ("lib", "lib/inner")]
)
def test_hidden_files_in_submodule_are_withheld(path, files, repository, tmp_path):
    add_submodule(repository, path, tmp_path)
    plan = plan_task(repository, revision="pinned", verify={"command": "true", "files": files})
    copy = restore_workspace(plan, tmp_path / "copy")
    script = """grep -rh 'INNER =' . || true; git status -s; git log -p >/dev/null
        find . -name .git -execdir git cat-file --batch-all-objects --batch \\; | strings"""
    assert "INNER =" not in run_bash(script, copy)
    assert run_bash("git status -s", copy) == ""
