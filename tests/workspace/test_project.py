import subprocess

import pytest

from mcp_shell.workspace.project import NoProjectError, detect_project, is_another_checkout
from tests.support import build_test_environment

REPOSITORY = "git init -q app; mkdir app/src; git -C app commit -q --allow-empty -m one; "
WORKTREE = REPOSITORY + "git -C app worktree add -q ../fix; "
DOTFILES = "git init -q; git commit -q --allow-empty -m one; "
PROJECTS = {
    "a plain directory": ("mkdir notes", "notes", ["notes"]),
    "a subdirectory": (REPOSITORY, "app/src", ["app"]),
    "a directory named Users": (REPOSITORY + "mkdir -p app/Users/Api", "app/Users/Api", ["app"]),
    "under a repository of dotfiles": (DOTFILES + "mkdir notes", "notes", ["notes"]),
    "a worktree": (WORKTREE, "app", ["app", "fix"]),
    "from a worktree": (WORKTREE, "fix", ["fix", "app"]),
    "a worktree inside": (REPOSITORY + "git -C app worktree add -q inner", "app", ["app"]),
    "a deleted worktree": (WORKTREE + "rm -r fix", "app", ["app"]),
    "a worktree of the dotfiles": (DOTFILES + "git worktree add -q w", "w", ["w"]),
    "a directory that is only claimed as a worktree": (
        REPOSITORY + "git init -q private; mkdir -p app/.git/worktrees/x; "
        "echo $PWD/private/.git > app/.git/worktrees/x/gitdir",
        "app",
        ["app"],
    ),
    "a repository that is only claimed": (
        WORKTREE + "mkdir own; echo gitdir: $PWD/app/.git > own/.git",
        "own",
        ["own"],
    ),
    "a repository that is only linked": (
        WORKTREE + "mkdir own; ln -s ../app/.git own/.git",
        "own",
        ["own"],
    ),
}


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """A function that runs a bash script in `tmp_path`, which is the home directory."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[user]\nname = dev\nemail = dev@example.invalid\n")
    env = build_test_environment(tmp_path)
    return lambda script: subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True)


@pytest.mark.parametrize(("setup", "directory", "roots"), PROJECTS.values(), ids=PROJECTS)
def test_project_roots_are_detected_from_directory(run_script, tmp_path, setup, directory, roots):
    run_script(setup)
    start = str(tmp_path / directory)
    assert detect_project(start) == (tuple(str(tmp_path / root) for root in roots), start)


def test_home_directory_and_ancestors_are_rejected(run_script, tmp_path):
    run_script(DOTFILES)
    for directory in (tmp_path, *tmp_path.parents, "/Users/me", "/mnt/c/Users/me", "/mnt/c"):
        with pytest.raises(NoProjectError, match="--root"):
            detect_project(str(directory))


def test_different_checkouts_are_distinguished(run_script, tmp_path):
    run_script(REPOSITORY + "git -C app worktree add -q inner; mkdir logs")
    pairs = [("app/inner", "app"), ("app/src", "app"), ("app", "app/src"), ("app", "logs")]
    results = [is_another_checkout(*(str(tmp_path / name) for name in pair)) for pair in pairs]
    assert results == [True, False, False, False]
