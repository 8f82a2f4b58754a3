import hashlib
import subprocess
from contextlib import ExitStack

import pytest

from mcp_shell.core.tier import Tier
from mcp_shell.guard.core import Guard
from tests.support import BASH, build_test_environment


class User:
    """The owner of a project, who works in it with plain bash."""

    def __init__(self, root, home):
        self.root, self._home = root, home

    def run_bash(self, script):
        return subprocess.run(
            ["bash", "-ec", script],
            cwd=self.root,
            env=build_test_environment(self._home),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    def digest_files(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture
def user(tmp_path, home, monkeypatch):
    (home / ".gitconfig").write_text(
        "[user]\nname = dev\nemail = dev@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    (root := tmp_path / "project").mkdir()
    return User(root, home)


@pytest.fixture(params=["mounted", "copied"])
def open_guard(request, user):
    """A function that opens a guard on the user's project, once for each kind of overlay."""
    is_mounted = request.param == "mounted"
    with ExitStack() as exit_stack:

        def open_guard(roots=(user.root,), guard_class=Guard, policy="readonly", **options):
            backend = "auto" if is_mounted else "landlock"
            guard = guard_class(
                roots, policy, None, shell=BASH, strict=True, backend=backend, **options
            )
            exit_stack.enter_context(guard)
            if is_mounted and getattr(guard, "guard", guard).sandbox.tier is not Tier.NAMESPACES:
                pytest.skip("the namespace tier is unavailable")
            return guard

        open_guard.is_mounted = is_mounted
        yield open_guard
