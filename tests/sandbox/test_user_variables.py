import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.sandbox.user_variables import merge_variables, select_user_variables
from mcp_shell.workspace.roots import Workspace
from tests.support import BASH


@pytest.mark.parametrize(
    ("assignment", "is_inherited"),
    [
        ("RUN_SLOW=1", True),
        ("CI=True", True),
        ("RAILS_ENV=development", True),
        ("PORT=8080", True),
        ("FIXTURES=ROOT/a:ROOT/b", True),
        ("PYTHONPATH=src:/opt/lib", True),
        ("CFLAGS=-O2 -DNDEBUG", True),
        ("NODE_OPTIONS=--require ROOT/setup.js --max-old-space-size=4096", True),
        ("NODE_OPTIONS=--require /opt/editor/bootloader.js", False),
        ("MAVEN_OPTS=-Dhttp.proxyPassword=swordfish", False),
        ("GOFLAGS=-x https://user:swordfish@example.invalid", False),
        ("PGPASSWORD=swordfish", False),
        ("DB_PW=swordfish", False),
        ("SIM_PIN=1234", False),
        ("SSH_KEY_FILE=ROOT/a", False),
        ("DATABASE=hunter2", False),
        ("ACCOUNT=123456789012", False),
        ("FIXTURES=ROOT/../other", False),
        ("GIT_DIR=ROOT/.git", False),
        ("BASH_ENV=ROOT/a.sh", False),
        ("COLUMNS=80", False),
    ],
)
def test_only_plainly_public_variables_are_inherited(tmp_path, assignment, is_inherited):
    name, _, value = assignment.replace("ROOT", str(tmp_path)).partition("=")
    inherited = select_user_variables({name: value}, Workspace([tmp_path]))
    assert inherited == ({name: value} if is_inherited else {})


def test_option_lists_are_joined_and_other_values_overridden():
    merged = merge_variables({"NODE_OPTIONS": "-a", "A": "1"}, {"NODE_OPTIONS": "-b", "A": "2"})
    assert merged == {"NODE_OPTIONS": "-b -a", "A": "2"}


@pytest.mark.parametrize(("policy", "expected"), [("readonly", "1\n"), ("minimal", "")])
def test_commands_inherit_variables_except_under_minimal(tmp_path, monkeypatch, policy, expected):
    monkeypatch.setenv("RUN_SLOW", "1")
    monkeypatch.setenv("DB_PASSWORD", "swordfish")
    with Guard([tmp_path], policy, shell=BASH) as guard:
        assert guard.call("printenv RUN_SLOW DB_PASSWORD").stdout.text == expected
