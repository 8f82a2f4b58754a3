import pytest

from mcp_shell.guard.core import Guard
from tests.support import BASH

LOG_PATHS = ["logs/app.log"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat logs/app.log", LOG_PATHS),
        ("cd logs && grep -c ERROR ./app.log", LOG_PATHS),
        ("wc -l < logs/app.log", LOG_PATHS),
        ("f=logs/app.log; while read -r l; do :; done < $f", LOG_PATHS),
        ("head -1 logs/a*.log", LOG_PATHS),
        ("for f in logs/*.log; do tail -1 $f; done", [*LOG_PATHS, "logs/old.log"]),
        ("python -c \"print(open('logs/app.log').read())\"", LOG_PATHS),
        ("python - <<'E'\nprint(open(\"logs/app.log\").read())\nE", LOG_PATHS),
        ("sh -c 'cat logs/app.log'", LOG_PATHS),
        ("bash -c 'cd src; cat ../logs/app.log'", LOG_PATHS),
        ("cd logs; sh -c 'wc -l < app.log'", LOG_PATHS),
        ('echo "$(<logs/app.log)"', LOG_PATHS),
        ("echo logs/app.log | xargs -I{} sh -c 'cat {}'", LOG_PATHS),
        ("echo logs/app.log | xargs -I{} sh -c 'ls {}'", []),
        ("false && sh -c 'cat logs/app.log'", []),
        ("echo logs/app.log | xargs cat", LOG_PATHS),
        ("find . -name app.log -exec cat {} +", LOG_PATHS),
        ("git show HEAD:logs/app.log", LOG_PATHS),
        ("grep -r ERROR logs", ["logs/"]),
        ("grep -r ERROR", [""]),
        ("cat srclink/app.py", ["src/app.py"]),
        ("ls logs/app.log; stat logs/app.log; echo logs/app.log; find logs", []),
        ("grep logs/app.log main.py", ["main.py"]),
        ("false && cat logs/app.log", []),
        ("cat nosuch logs", []),
    ],
)
def test_reads_lists_files_whose_contents_were_read(guard, workspace, command, expected):
    assert sorted(guard.call(command).reads) == [f"{workspace}/{path}" for path in expected]


def test_digests_depend_on_contents_not_paths(tmp_path):
    def get_read_digests(name, text):
        (tmp_path / name / "sub").mkdir(parents=True)
        (tmp_path / name / "sub" / "a").write_text(text)
        with Guard([tmp_path / name], shell=BASH) as guard:
            return list(guard.call("cat sub/a; grep -r x .").reads.values())

    first, copy, edited = (
        get_read_digests("first", "one"),
        get_read_digests("copy", "one"),
        get_read_digests("edited", "two"),
    )
    assert first == copy and len(first) == 2 and None not in first
    assert not set(first) & set(edited)
