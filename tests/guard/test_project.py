"""Access to a project's code, environment and data, with a real guard and a temporary home."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from mcp_shell.core.model import Level, Outcome
from mcp_shell.guard.core import Guard
from mcp_shell.guard.reloading import ReloadingGuard
from mcp_shell.guard.reply import render_reply
from tests.sandbox import helpers
from tests.support import BASH, requires_programs

pytestmark = helpers.linux_only
SECRET = "made-up-and-not-for-agents"
# Mimics how Vite loads its configuration.
FAKE_VITEST = """#!/usr/bin/env node
const files = require("node:fs/promises"), path = process.cwd() + "/vite.ts.timestamp-1-ab.mjs";
require("node:dns").promises.lookup("localhost")
  .then(() => files.writeFile(path, "export default 7"))
  .then(() => import("file://" + path)).then((settings) => console.log(settings.default));
"""
NPM_SCRIPTS = {"test": "npm run lint && node a.js", "lint": "node -p 1", "unit": "node a.js"}
PROGRAMS = {
    "tools/run.py": "#!/usr/bin/env python3\nimport tinylib\nprint(tinylib.V)\n",
    "tools/run.pl": "#!/usr/bin/perl\n",
    "node_modules/.bin/vitest": FAKE_VITEST,
    "node_modules/.bin/yarn": "#!/usr/bin/env node\n"
    'console.log(require("fs").existsSync(process.env.HOME + "/.npmrc"))',
    "node_modules/.bin/cat": "#!/bin/sh\necho impostor\n",
    # Mimics how ruff exits when its configuration has `fix = true`.
    "node_modules/.bin/ruff": '#!/bin/sh\n[ "$2" ] && echo F401 && exit\n'
    "printf 'Failed to lint a.py\\n  Cause: Permission denied\\n' >&2",
    "web/node_modules/.bin/jest": "#!/bin/sh\necho web\n",
}


def create_virtualenv(directory, version):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (site_packages,) = directory.glob("lib/python*/site-packages")
    (site_packages / "tinylib.py").write_text(f"V = {version}\n")


def write_executables(base_directory, scripts):
    helpers.write_files(base_directory, scripts)
    for name in scripts:
        (base_directory / name).chmod(0o755)


def isolate_environment(monkeypatch, home):
    """Clear the host's environment variables except PATH, and set HOME to `home`."""
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    base_directory = tmp_path_factory.mktemp("project").resolve()
    root = base_directory / "app"
    helpers.write_files(base_directory, {"store/pkg/f.txt": "needle\n"})
    files = {"a.js": "console.log(2)", "NAME": "app\n", ".env": SECRET, "lib/own.md": ""}
    helpers.write_files(
        root, files | {"package.json": json.dumps({"scripts": NPM_SCRIPTS}), "Cargo.toml": ""}
    )
    helpers.write_files(
        base_directory / "home", {".cargo/registry/lib.rs": "crate\n", ".cargo/credentials": SECRET}
    )
    helpers.write_files(base_directory / "home", {".npmrc": SECRET})
    write_executables(root, PROGRAMS)
    create_virtualenv(root / ".venv", 2)
    create_virtualenv(root / "ml/.venv", 3)
    (site_packages,) = root.glob(".venv/lib/python*/site-packages")
    record = json.dumps(
        {"dir_info": {"editable": True}, "url": (base_directory / "store").as_uri()}
    )
    helpers.write_files(
        site_packages,
        {"pkg.pth": str(base_directory / "store"), "pkg-1.dist-info/direct_url.json": record},
    )
    shutil.copy(shutil.which("true"), root / "tools/compiled")
    (root / "lib/pkg").symlink_to(base_directory / "store/pkg")
    (root / "lib/link.txt").symlink_to(base_directory / "store/pkg/f.txt")
    with closing(sqlite3.connect(root / "lib/wal.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t as select 7 as n")
        for suffix in ("", "-wal"):
            shutil.copy(root / f"lib/wal.db{suffix}", root / f"lib/logged.db{suffix}")
    return root


def open_guard(root, backend):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_environment(monkeypatch, root.parent / "home")
        monkeypatch.setenv("TZ", "JST-9")
        with Guard([root], shell=BASH, strict=True, start=str(root), backend=backend) as guard:
            yield guard


@pytest.fixture(scope="module")
def guard(root):
    yield from open_guard(root, "auto")


@pytest.fixture(scope="module")
def landlock_guard(root):
    yield from open_guard(root, helpers.require_backend("landlock"))


def make_case_requiring(program, *values):
    """Return a parametrize case of `values` that is skipped unless `program` is installed."""
    return pytest.param(*values, marks=requires_programs(program))


@pytest.mark.parametrize(
    ("command", "stdout"),
    [
        ("python tools/run.py; ./tools/run.py; ml/.venv/bin/python tools/run.py", "2\n2\n3"),
        (". ml/.venv/bin/activate && python3 tools/run.py", "3"),
        ("cat NAME ~/.cargo/registry/lib.rs", "app\ncrate"),
        ("date -d @0 +%H", "09"),
        ("python -c 'import ctypes.util as u; print(bool(u.find_library(\"c\")))'", "True"),
        ("python -c 'import os, tempfile; os.chdir(tempfile.mkdtemp()); os.mkdir(\"a\")'", ""),
        ('d=$(mktemp -d); mkdir "$d"/{a,b}; cp NAME "$d/a"; rm -r "$d/b"; ls "$d"', "a"),
        ("find lib -name '*.md' | xargs grep -s needle", ""),
        make_case_requiring("node", "vitest", "7"),
        make_case_requiring("node", "yarn -v", "false"),
        make_case_requiring("node", "node -p 'process.memoryUsage().rss > 0'", "true"),
        make_case_requiring("npx", "cd web && npx jest", "web"),
    ],
)
def test_output_matches_user_shell(guard, command, stdout):
    call = guard.call(command)
    assert (call.outcome, call.stdout.text.strip()) == (Outcome.OK, stdout), render_reply(call)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("./tools/run.pl", "is run by `perl`"),
        ("pip list", "not installed in the project's environment"),
        ("cat ~/.cargo/credentials", "outside the roots"),
        ("cat /etc/hosts", "outside the roots"),
        ("cat lib/pkg/f.txt", "resolves through `lib/pkg`, a symlink to"),
    ],
)
def test_refusal_message_states_cause(guard, command, expected_message):
    call = guard.call(command)
    assert call.outcome is Outcome.REFUSED
    assert expected_message in call.findings[0].message


@pytest.mark.parametrize(
    ("command", "stdout"),
    [
        ("cat NAME > /tmp/copy.txt; cat /tmp/copy.txt", "app"),
        ("echo 'import tinylib; print(tinylib.V)' > repro.py; python repro.py", "2"),
        ("cd web && jest", "web"),
        ("ruff check", "F401"),
        ("cd ml && python ../tools/run.py", "3"),
        make_case_requiring("sqlite3", "cd lib && sqlite3 wal.db 'select n from t'", "7"),
        make_case_requiring("sqlite3", "sqlite3 lib/logged.db 'select n from t'", "7"),
    ],
)
def test_suggested_command_prints_expected_output(landlock_guard, command, stdout):
    findings = landlock_guard.call(command).findings
    suggestion = next(finding.suggestion for finding in findings if finding.suggestion)
    assert landlock_guard.call(suggestion).stdout.text.strip() == stdout


@requires_programs("sqlite3")
@pytest.mark.parametrize("name", ["wal.db", "logged.db"])
def test_wal_database_is_readable_with_namespaces(guard, name):
    helpers.require_backend("bubblewrap")
    call = guard.call(f"sqlite3 lib/{name} 'select n from t'")
    assert (call.outcome, call.stdout.text) == (Outcome.OK, "7\n")


@pytest.mark.parametrize(
    ("command", "denied_operation"),
    [
        ("python -c 'm = chr(119); open(\"made\", m)'", "a write to made"),
        ("python -c 'open(\".env\")'", "reading .env, which is hidden as secret"),
        ("python -c 'import socket; socket.socket()'", "a socket"),
        ("python -c 'open(\"lib/link.txt\")'", "following the symlink"),
        make_case_requiring("node", 'node -e \'fs.writeFileSync("made", "")\'', "a write to made"),
        make_case_requiring(
            "node", "node -e 'net.createServer().listen(0, \"127.0.0.1\")'", "a socket"
        ),
    ],
)
def test_sandbox_denial_is_distinguished_from_program_error(
    landlock_guard, command, denied_operation
):
    call = landlock_guard.call(command)
    (note,) = (finding.message for finding in call.findings if finding.rule == "sandbox-denied")
    assert note.startswith(f"this shell denied {denied_operation}")
    assert ";" not in note
    assert SECRET not in render_reply(call)


@pytest.mark.parametrize(
    "command",
    [
        "grep -Rs needle lib",
        "grep -s needle lib/*/*.txt",
        "find -L lib -name f.txt 2>/dev/null",
        "find lib -name '*.txt' | xargs grep -s needle",
        "find lib -name '*.txt' -exec grep -s needle {} +",
    ],
)
def test_search_through_symlink_outside_roots_produces_warning(guard, command):
    levels_by_rule = {finding.rule: finding.level for finding in guard.call(command).findings}
    assert levels_by_rule["link-outside-roots"] is Level.WARNING


def test_package_installed_from_outside_roots_is_reported(guard, root):
    (finding,) = guard.call("python -c 'import pkg'").findings
    assert f"pkg is installed from {root.parent}/store, which is outside" in finding.message


def test_virtualenv_created_after_startup_is_used(tmp_path, home, monkeypatch):
    isolate_environment(monkeypatch, home)
    command = "python -c 'import tinylib; print(tinylib.V)'"
    with ReloadingGuard([tmp_path], "readonly", None) as guard:
        assert guard.call(command).outcome is Outcome.FAILED
        create_virtualenv(tmp_path / ".venv", 4)
        assert guard.call(command).stdout.text == "4\n"


@requires_programs("make", "cc")
def test_build_policy_compiles_into_temp_directory_and_runs_root_binaries(
    tmp_path, home, monkeypatch
):
    isolate_environment(monkeypatch, home)
    source = '#include <stdio.h>\nint main() { puts("built"); }\n'
    makefile = "test:\n\t@cc -o $(TMPDIR)/a a.c && $(TMPDIR)/a\nhere:\n\t@touch made\n"
    helpers.write_files(tmp_path, {"a.c": source, "Makefile": makefile})
    shutil.copy(shutil.which("true"), tmp_path / "compiled")
    with Guard([tmp_path], "build", shell=BASH, strict=True) as guard:
        assert guard.call("./compiled && make test").stdout.text == "built\n"
        explanation = "created made" if guard.sandbox.tier == "namespaces" else "a write to made"
        assert explanation in render_reply(guard.call("make here"))
