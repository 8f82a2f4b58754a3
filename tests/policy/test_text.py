"""Tests of the default policy on command text, without a workspace."""

import pytest

from mcp_shell.command.command import Command
from mcp_shell.core.model import Finding, Level
from mcp_shell.policy.check import find_refusals, find_refusals_in_source
from mcp_shell.policy.load import load_policy

POLICY = load_policy()

ACCEPTED_COMMANDS = r"""
find src -name '*.py' | xargs grep -n TODO | head
cd src && git log -1 --oneline
ls docs 2>/dev/null; ls >/dev/null 2>&1; echo a >&2; ls &>/dev/null; ls 2>&-; ls 3>&1 1>&2 2>&3
for f in *.py; do wc -l "$f"; done
while IFS= read -r f; do head -1 "$f"; done < <(find . -type f)
cat $(git ls-files) "$(pwd)/a" `ls`
count() { wc -l "$1"; }; count a; time count b
outer() { inner; }; inner() { ls; }; outer
if true; then pick_one() { ls; }; else pick_one() { pwd; }; fi; pick_one
show_it() { cat "$1"; }; export -f show_it; ls | xargs -n1 bash -c 'show_it "$0"'
cleanup() { echo done; }; trap cleanup EXIT
G=grep; $G -n a b
c='ls -l'; $c; eval "$c"
cmd=(grep -n); "${cmd[@]}" a b
for c in ls pwd; do "$c"; done
${PYTHON:-python3} -c 'print(1)'
"$(command -v grep)" a b
flags=-c; uniq $flags a
out=/dev/null; ls > "$out"
/usr/bin/grep a b; \ls; 'ls'
time LC_ALL=C sort a
PATH=/usr/bin:$PATH ls; export PATH="$PATH:/opt/bin"
GIT_PAGER=cat PAGER=cat git log; GIT_TRACE=1 git status
grep --line-numbers def a; stat -f %z a; rg -h a; head -n five a; awk -f, '{print $1}' a
grep -e -i -- -o a; sort -k1 -t o a; sed -n -e /i/p a; rg -- --pre
echo 'rm -rf / > a' "a | b; c" # rm a
sed --help; tar --version; git stash --help; python --version; command -v curl
sed -n '/w x/p; s/e/w/g; s|[|]|w|; y/we/ew/; /a/{p;q}' a
sed '1a w out' a; sed -n 's/a/b/w /dev/stdout' a; sed ':e;N;$!be' a
sed "s/$old/$new/" a; sed "$script" a
awk '$1 > 5 || /a|b/ {n++} END {if (n > 1) print n; print "a > b"}' a
awk '{print a[$1 > 2], $2 / 3; x = $1 > 4}' a; awk '{printf("%d", $1 > 2)}' a
awk 'BEGIN {while (("ls" | getline f) > 0) print f; while ((getline l < "a") > 0) print l}'
awk '{c = "wc -l " $1; c | getline n; close(c); system(sprintf("ls %s", $1))}' a
python -c 'import sys; sys.stdout.write(open("w").read().replace("a", "b"))'
python -c 'import json, sys; json.dump(json.load(open("a", "rb")), sys.stdout)'
python -c 'import subprocess; subprocess.run(["git", "log", "-1"])'
python -c 'import tempfile, os; d = tempfile.mkdtemp(); open(os.path.join(d, "a"), "w")'
python -c 'import os; open(os.environ["TMPDIR"] + "/a", "w")'
python -c 'print(df.to_csv(), df.rename(f), "os.remove(a)"); xs.remove(1)'
python -c 'open("a", "w"'
cat a | python3 -m json.tool --indent 2; echo 'print(1)' | python
bash -lc 'ls | wc -l'; sh -ec 'cd a; ls'; bash -o pipefail -c ls; bash <<< ls
for f in *; do sh -c "wc -l '$f'"; done
ls | xargs -I{} sh -c 'echo {}; wc -l {}'
git -C a branch -a; git branch -vv; git branch --list 'a*'; git branch --merged main
git branch --sort -committerdate --format '%(refname)'; git tag --contains HEAD; git tag -n5
git -c color.ui=never -c core.pager=cat -c safe.directory='*' log -c -C --output-indicator-new=x
git stash show -p 'stash@{0}'; git worktree list; git reflog -5; git remote get-url origin
git config --list --show-origin; git config --file a b.c; git config get a.b; git clean -nd
git log --grep --output; git symbolic-ref --short HEAD; git
grep a b & grep c d & wait
"""

REFUSED_CASES = r"""
unlisted-program | wget | ls; wget -rf a
unlisted-program | wget | echo "$(wget x)"
unlisted-program | wget | echo ${a:-`wget x`}
unlisted-program | wget | cat <(wget a)
unlisted-program | wget | f() { wget a; }
unlisted-program | wget | [[ -n $(wget a) ]]
unlisted-program | wg\et | wg\et a
unlisted-program | /bin/wget | /bin/wget a
unlisted-program | wget | timeout 1 env A=b nice xargs -n1 wget
unlisted-program | wget | find . -name a -o -execdir wget {} \;
unlisted-program | wget | find . -exec sh -c 'wget {}' \;
unlisted-program | wget | bash -c "ls; sh -c 'wget a'"
unlisted-program | wget | sh -c "wget $a"
unlisted-program | wget | echo 'wget a' | sh
unlisted-program | dash | dash a; dash() { :; }
unlisted-program | dash | (dash() { :; }); dash a
unlisted-program | dash | dash() { :; }; command dash a
unlisted-program | dash | dash() { :; }; unset -f dash; dash a
unlisted-program | dash | dash() { :; }; sh -c 'dash a'
unlisted-program | $c | c=wget; $c a
unlisted-program | $c | for c in ls wget; do $c a; done
unlisted-program | cur{l,a} | cur{l,a}
unlisted-program | wget | awk '{c = "wget " $1; system(c)}' a
unlisted-program | tee2 | awk '{print | "tee2 b"}' a
unlisted-program | wget | awk 'BEGIN {"wget a" | getline}'
unlisted-program | wget | python -c 'from subprocess import run as r; r(["wget", a])'
unlisted-program | push | git -C a push
unlisted-program | add | git remote add a b
computed-program | $c | $c a
computed-program | $c | c=ls; read c; $c a
computed-program | $c | c=ls; c+=of; $c
computed-program | $c | c=echo true; $c rm a
computed-program | $(echo ls) | $(echo ls)
computed-program | "$a" | git "$a"
file-redirect | > a | { ls; } > a
file-redirect | 2>>log | ls 2>>log
file-redirect | >&a | ls >&a
file-redirect | <> a | cat <> a
file-redirect | > /dev/null/../a | ls > /dev/null/../a
file-redirect | > b | python -c 'import os; os.system("ls > b")'
writing-form | -ni | sed -ni p a
writing-form | --in | sed p a --in
writing-form | -i"$b" | sed -i"$b" p a
writing-form | $o | o=-i; sed $o p a
writing-form | -i | ls | xargs sed -i p
writing-form | '/a/{s/a/b/gw out' | sed -e p -e '/a/{s/a/b/gw out' -e '}' a
writing-form | '$!W out' | sed '$!W out' a
writing-form | '{printf("a") >> $1 ".txt"}' | awk '{printf("a") >> $1 ".txt"}' a
writing-form | '/"/ {print > f}' | awk '/"/ {print > f}' a
writing-form | 'Path("a").write_text("b")' | python -c 'Path("a").write_text("b")'
writing-form | 'p.touch()' | python -c 'p.touch()'
writing-form | 'open(f, mode="r+")' | python -c 'open(f, mode="r+")'
writing-form | 'import os as o; o.remove(a)' | python -c 'import os as o; o.remove(a)'
writing-form | '__import__("shutil").rmtree(a)' | python -c '__import__("shutil").rmtree(a)'
writing-form | 'os.open(a, os.O_CREAT)' | python -c 'os.open(a, os.O_CREAT)'
writing-form | 'exec("os.mkdir(a)")' | python -c 'exec("os.mkdir(a)")'
writing-form | "open('$f', 'a')" | python3 -Bc "open('$f', 'a')"
writing-form | b | python -m json.tool a b
writing-form | b | uniq -c - b
writing-form | --del | git branch --del a
writing-form | a | git branch -v a
writing-form | stash | git stash -m list
writing-form | --output | git log --output a
writing-form | a.b | git config --global a.b ''
writing-form | GIT_TRACE=/a | GIT_TRACE=/a git status
unchecked-code | s/a/date/e | sed s/a/date/e a
unchecked-code | core.fsmonitor=./a | git -c core.fsmonitor=./a status
unchecked-code | diff.a.textconv=b | git -c diff.a.textconv=b diff
unchecked-code | GIT_EXTERNAL_DIFF=a | GIT_EXTERNAL_DIFF=a git diff
unchecked-code | 'if' | sh -c 'if'
"""


@pytest.mark.parametrize("command", ACCEPTED_COMMANDS.strip().splitlines())
def test_accepts_read_only_commands(command):
    assert find_refusals_in_source(POLICY, command) == []


@pytest.mark.parametrize("row", REFUSED_CASES.strip().splitlines())
def test_refusal_has_expected_code_and_span(row):
    code, span_text, command = row.split(" | ", 2)
    findings = find_refusals_in_source(POLICY, command)
    assert [(f.rule, command[slice(*f.span)]) for f in findings] == [(code, span_text)]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("ls\nwget x", "unlisted-program"),
        ("cat <<EOF\n$(wget x)\nEOF", "unlisted-program"),
        ("bash <<'EOF'\nwget a\nEOF", "unlisted-program"),
        ("cat > a <<'EOF'\ntext\nEOF", "file-redirect"),
        ("python - <<EOF\nwith open('a', 'w') as f:\n    pass\nEOF", "writing-form"),
        ("cat <<'EOF' | python3\nimport os\nos.unlink('a')\nEOF", "writing-form"),
        ("awk '{print a,\n b > \"c\"}'", "writing-form"),
        ("cat <<'EOF'\n$(touch x) > a\nEOF", None),
        ("awk '{print a\n b > c}'", None),
    ],
)
def test_checks_every_line_of_multiline_command(command, code):
    assert [f.rule for f in find_refusals_in_source(POLICY, command)] == ([code] if code else [])


def test_refusal_has_all_finding_fields():
    message = "`sed -i` rewrites the file. Leave it out, and the edited text is printed."
    assert find_refusals_in_source(POLICY, "sed -i s/a/b/ 说明.md") == [
        Finding("writing-form", Level.ERROR, message, "sed s/a/b/ 说明.md", (4, 6))
    ]


@pytest.mark.parametrize(
    ("command", "suggestion"),
    [
        ("git diff > docs/fix.patch", "git diff"),
        ("ls 2>logs/a | head", "ls 2>&1 | head"),
        ("sort -o out/b a", "sort a"),
        ("uniq a out/b", "uniq a"),
        ("less README.md", "cat README.md"),
        ("pdftotext a.pdf out/a.txt", "pdftotext a.pdf -"),
        ("sed -ni p a", None),
        ("ls > out/a; cat out/a", None),
        ("echo text > out/a", None),
        ("less a; rm a", None),
        ("sh -c 'less a'", None),
    ],
)
def test_suggestion_must_pass_policy_and_preserve_intent(command, suggestion):
    assert find_refusals_in_source(POLICY, command)[0].suggestion == suggestion


def test_uninstalled_listed_program_is_reported_as_missing():
    command = Command.from_source("cd a; echo b; rg c")
    (finding,) = find_refusals(POLICY, command, installed={"grep"})
    assert finding[:3] == (
        "missing-program",
        Level.ERROR,
        "`rg` is not installed here. Use `grep -rn` instead.",
    )


def test_message_contains_no_control_characters():
    (finding,) = find_refusals_in_source(POLICY, r"$'a\n\e[2Jb'")
    assert finding.message.isprintable()


def test_refuses_nesting_beyond_max_depth():
    assert find_refusals_in_source(POLICY, "env " * 10 + "ls") == []
    assert [f.rule for f in find_refusals_in_source(POLICY, "env " * 99 + "rm a")] == [
        "unchecked-code"
    ]


def test_refusal_count_is_limited():
    assert len(find_refusals_in_source(POLICY, ";".join(f"p{n}" for n in range(99)))) == 5
