"""Tests of the default policy's path checks in a workspace with one root."""

import pytest

from mcp_shell.command.command import Command
from mcp_shell.core.tier import Tier
from mcp_shell.policy.check import find_refusals, find_refusals_in_source
from mcp_shell.policy.load import load_policy
from mcp_shell.workspace.roots import Workspace
from tests.support import DATA, read_jsonl

POLICY = load_policy()

ACCEPTED_COMMANDS = r"""
cat missing src/../a ROOT/a inside ~/repo/a "$HOME/repo/a" "$PWD/a" /dev/null /dev/stdin -
cd src && cat ../a
cd src; cd deep; cat ../../a
cd src || exit; cat < ../a
{ cd src; }; cat ../a
cd ~/repo/src && cat ../a
cd missing && cat ../a
cd "$somewhere" && cat ../a
d=src; cd $d; cat ../a
for d in */; do cd "$d"; cat ../a; cd ..; done
if true; then cd src; fi; cat ../a
up() { cat ../a; }; cd src; up
down() { cd src; }; down; cat ../a
eval 'cd src'; cat ../a
pushd src; cat ../a; popd; cat a
cd src; sh -c 'cat ../a'
git -C src log -- ../a; env -C src cat ../a; find . -execdir cat ../a \;
grep /api/users a; grep -e ../x a; rg '/etc/' src; git grep /api/; git grep -- /api/
grep $flags /api/ a; grep --no-such-option x /api/
sed -n /a/p a; awk /a/ x=/b a; cut -d / -f 1 a; tr / _ < a; jq --arg p /etc . a
find . -path '/x/*' -o -name ..; echo /etc/shadow ~ ..; basename /a/b; git log ..main
cat '~/a' "$f" "$d/../a" src/*/../a
ls -l outside; readlink outside; stat outside; test -L outside
ls -la .env; stat .env; [ -f .env ]; find . -name .env; grep -r KEY . --exclude .env
cat .env.example src/.env; grep .env a
wc -l /usr/share/* /etc/os-release
"""

REFUSED_CASES = r"""
outside-roots | ../secret | cat a ../secret
outside-roots | /etc/shadow | grep root /etc/shadow
outside-roots | /etc/passwd | cat /etc/passwd
outside-roots | .. | ls -l ..
outside-roots | / | find / -name a
outside-roots | ../repo-2 | ls ../repo-2
outside-roots | ~ | ls ~
outside-roots | ~/secret | cat ~/secret
outside-roots | "$HOME/secret" | cat "$HOME/secret"
outside-roots | $PWD/.. | ls $PWD/..
outside-roots | outside | cat outside
outside-roots | up/secret | ls -l up/secret
outside-roots | up | ls up
outside-roots | up | cd up
outside-roots | cd | cd
outside-roots | ../../secret | cd src && cat ../../secret
outside-roots | ../a | (cd src); cat ../a
outside-roots | ../a | echo $(cd src) | cd src; cat ../a
outside-roots | ../a | sh -c 'cd src'; cat ../a
outside-roots | ../secret | cd src; cd ..; cat ../secret
outside-roots | ../secret | wc -l < ../secret
outside-roots | ../secret | while read l; do cd src; done < ../secret
outside-roots | ../secret | grep -f ../secret a
outside-roots | --file=../secret | grep --file=../secret a
outside-roots | ../secret | jq --rawfile s ../secret . a
outside-roots | ../secret | ls | xargs -I{} diff {} ../secret
outside-roots | ../secret | bash -c 'cat ../secret'
outside-roots | ../secret | [[ -f ../secret ]]
outside-roots | .. | git -C .. status
outside-roots | ../secret | git diff --no-index a ../secret
outside-roots | ../* | cat ../*
outside-roots | ../* | echo ../*
outside-roots | ../* | for f in ../*; do :; done
outside-roots | "../$f" | cat "../$f"
outside-roots | $f | f=../secret; cat $f
outside-roots | {a,../secret} | cat {a,../secret}
hidden-file | .env | cat .env
hidden-file | ../.env | cd src; grep KEY ../.env
hidden-file | .e'n'v | head .e'n'v
hidden-file | .env | tr a b < .env
hidden-file | to-env | cat to-env
hidden-file | src/id_rsa | sed -n 1p src/id_rsa
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("user") / "repo"
    (root / "src" / "deep").mkdir(parents=True)
    for name in ("a", ".env", ".env.example", "src/id_rsa", "../secret"):
        (root / name).write_text("text\n")
    for name, target in [
        ("inside", "a"),
        ("outside", "../secret"),
        ("up", ".."),
        ("to-env", ".env"),
    ]:
        (root / name).symlink_to(target)
    return root


def check_command(root, command, cwd=None, tier=Tier.NAMESPACES):
    workspace = Workspace([root], POLICY.hidden, POLICY.visible)
    parsed = Command.from_source(command)
    return find_refusals(POLICY, parsed, workspace=workspace, cwd=cwd, tier=tier)


@pytest.fixture(autouse=True)
def _home_at_root_parent(root, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))


@pytest.mark.parametrize("command", ACCEPTED_COMMANDS.strip().splitlines())
def test_accepts_paths_inside_root_and_pattern_operands(root, command):
    assert check_command(root, command.replace("ROOT", str(root))) == []


@pytest.mark.parametrize("row", REFUSED_CASES.strip().splitlines())
def test_path_is_refused_only_with_workspace(root, row):
    code, span_text, command = row.split(" | ", 2)
    tier = Tier.NAMESPACES
    if code == "hidden-file":  # A redacted copy is readable.
        assert check_command(root, command) == []
        tier = Tier.ACCESS_CONTROL
    assert [(f.rule, command[slice(*f.span)]) for f in check_command(root, command, tier=tier)] == [
        (code, span_text)
    ]
    assert find_refusals_in_source(POLICY, command) == []


def test_unlisted_shell_with_script_is_refused_as_unlisted_program(root):
    assert [f.rule for f in check_command(root, "dash -c 'echo a'")] == ["unlisted-program"]


def test_relative_paths_resolve_against_cwd(root):
    assert check_command(root, "cat ../a", cwd=str(root / "src")) == []


def test_message_names_symlink_and_target(root):
    (finding,) = check_command(root, "cat outside")
    assert finding.message == (
        f"`outside` is a symlink to `{root.parent}/secret`, which is outside the roots. Ask the "
        "user to add it with --root."
    )


def test_commands_with_silent_errors_are_not_refused(workspace):
    commands = [
        row[key] for row in read_jsonl(DATA / "silent-errors.jsonl") for key in ("bad", "good")
    ]
    assert len(commands) == 146
    assert [command for command in commands if check_command(workspace, command)] == []
