"""Tests of the built-in secret file patterns, and of detecting commands that read such files."""

import pytest

from mcp_shell.policy.load import load_policy
from mcp_shell.policy.secret_reads import reads_hidden_file
from mcp_shell.workspace.roots import Workspace
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only
from tests.support import requires_programs

POLICY = load_policy("minimal")
HIDDEN_PATHS = """
    .env~ .env-prod .env_old .env.local.php prod.env.bak .env.swp #.env# .dev.vars id_rsa.old
    key.pem.1 credentials.json.orig terraform.tfvars a.auto.tfvars.json terraform.tfstate.17.backup
    .vault_pass.txt kubeconfig .envs/.production/.postgres secrets/db_password deploy/.env/prod
    app/secrets/token.txt .ssh/a.py .aws/credentials.bak .zsh_history node_modules/.cache/.env
    venv/.env/.env
""".split()  # noqa: SIM905
VISIBLE_PATHS = """
    .env.example prod.env.example terraform.tfvars.example id_rsa.pub app/secrets/store.py
    app/secrets/README.md kubeconfig.go pkg/kubeconfig/load.go api.key.ts next-env.d.ts keys.txt
    environment.yml docs/secrets.md a.keymap node_modules/a/test/key.pem node_modules/@b/c/.npmrc
    lib/site-packages/a/.env venv/.env/pyvenv.cfg venv/.env/lib/a.txt .gitignore .github/ci.yml
""".split()  # noqa: SIM905


def list_readable_files(workspace):
    with helpers.Sandbox(POLICY.build_confinement(workspace)) as sandbox:
        command = "grep -rlsv --exclude-dir=.git 'This file is hidden'"
        return sorted(helpers.run_command(sandbox, command).out.split())


@linux_only
def test_policy_and_sandbox_hide_same_files(tmp_path):
    workspace = POLICY.create_workspace(
        [helpers.write_files(tmp_path, dict.fromkeys(HIDDEN_PATHS + VISIBLE_PATHS, "x\n"))]
    )
    assert [
        name for name in HIDDEN_PATHS + VISIBLE_PATHS if workspace.is_hidden(f"{tmp_path}/{name}")
    ] == HIDDEN_PATHS
    assert list_readable_files(workspace) == sorted(VISIBLE_PATHS)
    assert workspace.is_readable(f"{tmp_path}/app/secrets")
    assert not workspace.is_readable(f"{tmp_path}/secrets")


@linux_only
@requires_programs("git")
def test_git_history_hides_same_files(tmp_path):
    names = [name for name in HIDDEN_PATHS + VISIBLE_PATHS if not name.startswith("venv/")]
    repo = helpers.create_repository(tmp_path / "repo", {name: f"/is/{name}\n" for name in names})
    helpers.run_git(repo, "rm", "-rq", ".")
    with helpers.Sandbox(POLICY.build_confinement(POLICY.create_workspace([repo]))) as sandbox:
        printed_paths = helpers.run_command(sandbox, "git show | sed -n 's,^+/is/,,p'").out.split()
    assert sorted(printed_paths) == sorted(set(names) - set(HIDDEN_PATHS))


@linux_only
@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (".", ["home/notes/.todo", "other/.config/a"]),
        ("home", ["notes/.todo"]),
        ("home/.aws", ["config"]),
        ("home/.ssh/work", []),
        ("home/.config/nvim", ["init.lua"]),
    ],
)
def test_home_patterns_apply_according_to_root(tmp_path, monkeypatch, root, expected):
    names = ".profile .aws/config .aws/credentials .ssh/work/a .config/nvim/init.lua notes/.todo"
    helpers.write_files(tmp_path / "home", dict.fromkeys(names.split(), "x\n"))
    helpers.write_files(tmp_path, {"other/.config/a": "x\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert list_readable_files(POLICY.create_workspace([tmp_path / root])) == expected


def test_user_patterns_have_no_exemptions(tmp_path):
    user_patterns = ("secrets/", "*.pem")
    workspace = Workspace(
        [tmp_path], (*POLICY.hidden, *user_patterns), POLICY.visible, user_patterns=user_patterns
    )
    assert all(
        workspace.is_hidden(f"{tmp_path}/{n}") for n in ["secrets/a.py", "node_modules/a/b.pem"]
    )


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("cat .env", "", True),
        ("cat .env*", "", True),
        ("cd ~/.aws && head credentials", "", True),
        ("sort < $HOME/.netrc", "", True),
        ("source .env && env", "", True),
        ("grep KEY conf/prod.env", "", True),
        ("sh -c 'tail certs/*.pem'", "", True),
        ("git show HEAD:.env", "", True),
        ("find . -name .env | xargs cat", "", True),
        ("""python -c 'print(open(".env").read())'""", "", True),
        ("openssl rsa -in server.key", "", True),
        ("cat .env; (", "", True),
        ("grep -rn KEY .", "./a.py:1:KEY\n./svc/.env:3:KEY=1\n", True),
        ("git diff", "--- a/.env\n+++ b/.env\n", True),
        ("cat .env.example", "", False),
        ("ls -l .env", ".env\n", False),
        ("grep -rn .env src", "src/a.py:1:load('.env')\n", False),
        ("echo .env", ".env\n", False),
        ("jq .key a.json", "", False),
        ("""python -c 'print(a.key, "b")'""", "", False),
        ("cat secrets/store.py", "self.key: str\nprocess.env: x\n", False),
        ("git commit -m 'Ignore .env'", "", False),
    ],
)
def test_detects_hidden_file_reads(command, output, expected):
    assert reads_hidden_file(command, "/srv/app", output, load_policy("minimal")) is expected
