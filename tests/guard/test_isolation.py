"""Tests that a reply on the namespace tier names what was discarded or unreachable."""

import os
import shlex
import socket

import pytest

from mcp_shell.guard.core import Guard
from tests.sandbox import helpers
from tests.support import BASH, requires_programs

pytestmark = [helpers.linux_only, pytest.mark.xdist_group("isolation")]

RUN_SCRIPT = "import os, sys\nexec(sys.argv[1][::-1])\n"


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    directory = helpers.write_files(tmp_path_factory.mktemp("isolation"), {"outside.csv": ""})
    files = {"run.py": RUN_SCRIPT, "notes.txt": "old\n", "src/a.py": "", ".cache/tracked": ""}
    root = helpers.create_repository(directory / "root", files)
    helpers.write_files(root, {"untracked": "", "node_modules/a/index.js": ""})
    backend = helpers.require_backend("bubblewrap")
    with Guard([root], shell=BASH, strict=True, backend=backend) as guard:
        yield guard


def run_project_code(guard, code):
    """Run `code` through a script, so that the policy does not see what it does."""
    return guard.call(f"python3 -S run.py {shlex.quote(code[::-1])}")


@pytest.mark.parametrize(
    ("script", "level", "description"),
    [
        ("echo new >notes.txt", "warning", "changed notes.txt"),
        ("rm -r src", "warning", "deleted src/"),
        ("echo 1 >.cache/tracked", "warning", "changed .cache/tracked"),
        ("mkdir dist; touch dist/a app", "note", "created app, dist/"),
        ("echo 1 >untracked; touch app", "note", "changed untracked; created app"),
        ("echo 1 >.git/refs/heads/topic", "note", "changed .git/refs"),
    ],
)
def test_discarded_change_is_named(guard, script, level, description):
    (finding,) = run_project_code(guard, f"os.system({script!r})").findings
    assert (finding.rule, finding.level) == ("changes-discarded", level)
    assert finding.message.startswith(f"this call {description}. That was discarded")


@pytest.mark.parametrize(
    "script",
    [
        "mkdir src/__pycache__ .pytest_cache; touch src/__pycache__/a.pyc .pytest_cache/a .cache/b",
        "mkdir -p node_modules/.vite new/.cache; touch node_modules/.vite/a new/.cache/a",
        "touch tsconfig.tsbuildinfo .eslintcache .git/index.lock ~/.history /tmp/a",
        "echo old >notes.txt; touch temporary; rm temporary",
    ],
)
def test_cache_or_reverted_change_has_no_finding(guard, script):
    record = run_project_code(guard, f"assert not os.system({script!r})")
    assert (record.outcome, record.findings) == ("ok", ())


def get_denial_message(record):
    return "".join(
        finding.message for finding in record.findings if finding.rule == "sandbox-denied"
    )


def test_failed_connection_to_the_host_is_explained(guard):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"
        assert "its own localhost" in get_denial_message(run_project_code(guard, code))


@requires_programs("curl")
def test_silent_curl_failure_is_explained(guard):
    with socket.create_server(("127.0.0.1", 0)) as server:
        record = guard.call(f"curl -s http://127.0.0.1:{server.getsockname()[1]}/ | head -1")
    assert "its own localhost" in get_denial_message(record)


@pytest.mark.parametrize(
    ("code", "explanation"),
    [
        ("open('../outside.csv')", "../outside.csv, which is outside the roots"),
        ("os.rename('src', 'lib')", "`mv` can"),
    ],
)
def test_error_that_isolation_caused_is_explained(guard, code, explanation):
    assert explanation in get_denial_message(run_project_code(guard, code))


@pytest.mark.parametrize(
    "code",
    [
        "open('missing.csv')",
        "open('../missing.csv')",
        "print('retried: Connection refused\\n' * 99)",
    ],
)
def test_projects_own_error_is_not_blamed_on_the_sandbox(guard, code):
    assert get_denial_message(run_project_code(guard, code)) == ""


def test_directory_in_tmp_can_be_the_cwd(guard):
    guard.call("mkdir /tmp/isolation-cwd")
    assert guard.call("pwd", cwd="/tmp/isolation-cwd").stdout.text == "/tmp/isolation-cwd\n"


@requires_programs("ps")
def test_listed_process_viewer_shows_the_hosts_processes(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("programs: {ps: {}}\n")
    with Guard(
        [tmp_path], policy, shell=BASH, backend=helpers.require_backend("bubblewrap")
    ) as guard:
        assert guard.call(f"ps -o pid= {os.getpid()}").stdout.text.strip() == str(os.getpid())


def test_import_leaves_no_bytecode_in_a_listing(guard):
    record = guard.call(
        'cd "$TMPDIR"; mkdir m; cd m; touch a.py; python3 -c "import a"; ls', timeout_s=30
    )
    assert record.stdout.text == "a.py\n"


@requires_programs("perl")
@pytest.mark.parametrize(
    ("error", "is_explained"),
    [
        ('exec: "perl": executable file not found in $PATH', True),
        ('Cannot run program "perl": error=13', True),
        ("The command was not found or was not executable: perl.", True),
        ("Could not find the 'sed' executable", False),
        ("Could not find the 'absent-tool' executable", False),
        ("KeyError: language 'perl' not found", False),
    ],
)
def test_unlisted_program_that_a_path_search_skips_is_explained(guard, error, is_explained):
    message = get_denial_message(run_project_code(guard, f"sys.exit({error!r})"))
    assert message.startswith("this shell denied starting perl,") if is_explained else not message
