"""Tests of the rules for stale builds and for edits that change nothing, with real programs."""

import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.lint.call_analysis import reanalyze_call
from tests.clients.support import analyze_in_hook
from tests.support import BASH, requires_programs, run_plain_bash

TAX_MODULE = "RATE = 5\nFLOOR = 1\n"
BUILD_BINARY = """echo 'int rate(void) { return 0; }' > rate.c; echo 'int x;' > unused.c
    echo 'int rate(void); int main(void) { return rate(); }' > main.c
    touch -t 202301010000 *.c; gcc -o app main.c rate.c; touch -t 202401010000 app"""
BUILD_PACKAGE = """mkdir -p core/src core/dist node_modules
    ln -s ../core node_modules/core; echo '{"main": "dist/index.js"}' > core/package.json
    echo "require('core')" > a.test.js; touch core/src/{index,util}.ts
    touch -t 202301010000 core/src/*; touch -t 202401010000 core/dist/index.js"""
COMMIT = (
    "git init -q; git add '*.c'; git -c user.name=dev -c user.email=d@example.invalid commit -qam c"
)
COMMIT_AFTER_BUILD = (
    f"export GIT_COMMITTER_DATE=2024-02-01T00:00:00; {COMMIT}; echo >> rate.c; {COMMIT}"
)


def build_python_edit(body):
    return f"python3 - <<'E'\nfrom pathlib import Path\nimport re\n{body}\nE"


@pytest.mark.parametrize(
    ("command", "is_reported"),
    [
        ("sed -i 's/RATE=5/RATE=7/' tax.py && echo edited", True),
        ("sed -i -e 's/= 5/= 7/' -e 's/CAP = 1/CAP = 2/' tax.py; cat tax.py", True),
        ("sed -i '/^CAP/a LIMIT = 2' tax.py", True),
        ("perl -pi -e 's/(RATE)=5/${1} = 77/' tax.py", True),
        (
            build_python_edit(
                "p = Path('tax.py')\np.write_text(re.sub('E=5', 'E=7', p.read_text()))"
            ),
            True,
        ),
        (
            build_python_edit(
                "with open('tax.py') as f: s = f.read()\nold = 'FLOOR=1'\n"
                "s = s.replace('= 5', '= 7').replace(old, 'FLOOR=2')\nopen('tax.py', 'w').write(s)"
            ),
            True,
        ),
        (r"sed -i -E 's/(RATE) = 5/\1 = 7 # &/' tax.py", False),
        (r"sed -i 's/RATE/\Lfee/;s/FLOOR/\Umin/' tax.py", False),
        ("sed -i 's/RATE/FEE/; s/FEE/COST/' tax.py", False),
        ("sed -i 's/RATE/FEE/' tax.py; sed -i 's/FEE/COST/' tax.py", False),
        ("cp tax.py old; sed -i 's/5/7/' tax.py; mv old tax.py", False),
        ("grep -q CAP tax.py && sed -i 's/5/7/' tax.py; true", False),
        ("perl -pi -e 's/(\\d)/$1*2/e' tax.py", False),
        (build_python_edit("s = open('tax.py').read()\nprint(s.replace('CAP', 'LIMIT'))"), False),
    ],
)
@requires_programs("perl")
def test_hook_reports_edit_without_match(tmp_path, monkeypatch, command, is_reported):
    (tmp_path / "tax.py").write_text(TAX_MODULE)
    findings = analyze_in_hook(command, tmp_path, "bash", monkeypatch)
    assert [finding.rule for finding in findings] == ["edit-matches-nothing"] * is_reported


@pytest.mark.parametrize(
    ("directory", "overlay"), [('"$TMPDIR"', None), ("$PWD", "work"), ("src", "work")]
)
def test_guard_compares_file_with_its_state_before_the_call(tmp_path, directory, overlay):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "tax.py").write_text(TAX_MODULE)
    (tmp_path / "tax.py").write_text(TAX_MODULE)
    with Guard([tmp_path], shell=BASH, strict=True) as guard:
        guard.call('cp tax.py "$TMPDIR"')
        command = f"cd {directory.replace('$PWD', guard.start)} && sed -i /FLOOR/d tax.py"
        calls = [guard.call(command, overlay=overlay) for _ in range(2)]
    assert [call.outcome for call in calls] == ["ok", "suspect"]
    assert reanalyze_call(calls[1]).findings == calls[1].findings


@requires_programs("gcc", "node")
@pytest.mark.parametrize(
    ("setup", "command", "source"),
    [
        (f"{BUILD_BINARY}; echo >> rate.c", "./app", "rate.c"),
        (f"{BUILD_BINARY}; echo >> unused.c", "./app", None),
        (f"{BUILD_BINARY}; echo >> rate.c", "gcc -c main.c -o /dev/null && ./app", None),
        (f"{BUILD_BINARY}; echo 'app: unused.c' > app.d; echo >> unused.c", "./app", "unused.c"),
        (f"{BUILD_BINARY}; {COMMIT}; touch rate.c", "./app", None),
        (f"{BUILD_BINARY}; {COMMIT}; echo >> rate.c", "./app", "rate.c"),
        (f"{BUILD_BINARY}; {COMMIT}; echo >> rate.c; {COMMIT}", "./app", "rate.c"),
        (
            f"{BUILD_BINARY}; {COMMIT_AFTER_BUILD}; git checkout -q @~; git checkout -q -",
            "./app",
            None,
        ),
        (f"{BUILD_BINARY}; {COMMIT_AFTER_BUILD}; rm -r .git/logs; touch rate.c", "./app", "rate.c"),
        (f"{BUILD_PACKAGE}; echo >> core/src/util.ts", "node --test", "core/src/util.ts"),
        (f"{BUILD_PACKAGE}; touch core/src/util.test.ts", "node --test", None),
    ],
    ids=lambda value: str(value).rpartition(";")[2],
)
def test_stale_build_needs_a_changed_source(tmp_path, setup, command, source):
    assert run_plain_bash(f"set -e; {setup}", tmp_path).returncode == 0
    with Guard([tmp_path], "build", shell=BASH, strict=True) as guard:
        call = guard.call(command)
    assert call.exit_code == 0
    messages = [finding.message for finding in call.findings if finding.rule == "stale-build"]
    assert [message.split("'")[1] for message in messages] == [source] * bool(source)
