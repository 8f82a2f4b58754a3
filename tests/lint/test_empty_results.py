"""Tests of the reply for empty, truncated and partial results, and for errors late in a file."""

import shutil

import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.guard.reply import render_reply
from mcp_shell.lint.call_analysis import reanalyze_call
from tests.support import BASH, run_plain_bash

SETUP_SCRIPT = r"""
{ echo 'class Oven:'; yes '    # notes' | head -30; echo '    def preheat(self): pass'
  echo 'class Fridge:'; echo '    def chill(self): pass'; } > kitchen.py
mkdir -p shop tool/cli fixtures/old/gen many
echo 'from .money import round_cents' > shop/cart.py
printf 'def round_cents(x): pass\nCoin = namedtuple("Coin", "value")\n' > shop/money.py
printf '# The parcel is too\n# heavy to send.\n' > shop/ship.py
cat > shop/units.py <<'END'
Pound = Sterling = object()
try:
    WHOLE_TYPES = (int,)
except NameError:
    pass
floor, ceiling = 0, 9
class Scale:
    weight = property(len)
    def __init__(self):
        self.tare = 0
        reading = dict(
            precision=2,
        )
END
echo 'def weight(): pass' > many/scales.py
for i in 1 2 3 4 5; do { echo 'def total():'; yes '    total = 1' | head -99; } > many/t$i.py; done
touch tool/cli/{start,stop}.go fixtures/old/gen/home.html shop/test_rule_12.py
for i in 1 2 3 4 5 6; do echo 'def charge(card): pass' > many/m$i.py; done
seq 100000 > long.txt
printf '\033[31mERROR\033[0m: one\nERROR: two\n\033[31mFAIL\033[0m: x\n' > mixed.log
mkdir old; seq -f 'GET 500 %g' 300 | gzip > old/access.gz; mkdir test
printf '{"a":1}\nbroken\n' > events.jsonl
{ yes 'GET /a 1.250' | head -80000; echo 'GET /b 29.996'; echo 'GET /c 9.925'; } > access.log
{ yes 'GET /a 1.250' | head -80000; echo 'GET /b 12.5'; echo 'GET /c 99.925'; } > sound.log
{ seq -f 'row%06g' 40000; echo row000007; } > ids.txt
{ yes '1,Ann,30' | head -60000; echo '2,"Lee, Bo",41'; } > people.csv
{ yes 'INFO fine' | head -60000; printf '\0\nERROR late\n'; } > crash.log
{ yes '{"level":"info","errors":0}' | head -90000; echo '{"error":"x","reason":"y"}'; } > late.jsonl
"""


@pytest.fixture(scope="module")
def get_reply_header(tmp_path_factory):
    root = tmp_path_factory.mktemp("empty") / "testbed"
    root.mkdir()
    assert run_plain_bash(SETUP_SCRIPT, root).returncode == 0
    with Guard([root], shell=BASH, strict=True) as guard:

        def run_command(command):
            if missing := [
                program
                for program in ("rg", "jq")
                if f"{program} " in command and not shutil.which(program)
            ]:
                pytest.skip(f"not installed: {missing[0]}")
            call = guard.call(command.replace("ROOT", str(root)))
            assert reanalyze_call(call).findings == call.findings
            return render_reply(call).partition("\n--- stdout")[0]

        yield run_command


@pytest.mark.parametrize(
    ("command", "expected_prefix", "expected_fragment"),
    [
        ("grep -A9 'class Oven' kitchen.py | grep preheat", "warning window", "line 32 of"),
        ("grep -A9 'class Oven' kitchen.py | grep chill", "note window", "in class Fridge"),
        ("rg -A9 'class Oven' | rg 'def pre\\w+'", "warning window", "line 32 of kitchen.py"),
        ("nl -ba kitchen.py | sed -n 1,9p | grep chill || echo no", "note window", "line 34"),
        ("awk 'NR<=9' kitchen.py | awk '/chill/' | sort", "note window", "line 34"),
        ("rg -n 'def ' kitchen.py | rg -C2 Fridge", "warning context", "line 33 of kitchen.py"),
        ("awk '$1==\"def\"' kitchen.py | grep -A2 Fridge", "warning context", "line 33"),
        ("grep def kitchen.py | cut -c1-80 | awk '/Fridge/{f=1} f'", "warning context", "line 33"),
        ("grep -v class kitchen.py | grep -A2 Fridge", "note context", "had dropped that line"),
        ("grep def kitchen.py | head -1 | grep -A2 chill", "note window", "line 34"),
        ("grep -m1 'def ' kitchen.py | grep chill", "note window", "line 34"),
        ("jq -c 'select(.reasn)' late.jsonl", "note jq", "It has 'reason'"),
        ("sed -n '1,5p;9,12p' kitchen.py | tr -d '\\r' | grep chill", "note window", "line 34"),
        ("sed -n '/Oven/,+5{/preheat/p}' kitchen.py", "warning window", "line 32"),
        ("awk 'NR <= 9 && /chill/ {print $2}' kitchen.py", "note window", "line 34"),
        ("awk '/Oven/{f=1;next} /#/{f=0} f' kitchen.py | grep preheat", "warning window", "32"),
        ("grep -A9 'class [OF]' kitchen.py | grep preheat", "note window", "in class Oven"),
        ("cd ROOT && head -9 kitchen.py | grep chill", "note window", "line 34"),
        ("cd ROOT && cat nosuch | wc -l", "warning pipe", "nosuch does not exist"),
        ("cd ROOT/ && grep 'class Coin' kitchen.py", "note defined", "shop/money.py:2"),
        ("head -c 99 kitchen.py | grep chill", "note window", "line 34"),
        ("sed '90q;d' kitchen.py", "note window-past", "only 34 lines"),
        ("awk -v a=90 '{if (a <= NR) print NR, $1}' kitchen.py", "note window-past", "only 34"),
        ("grep -r cents ROOT/shop | awk '!/tests?/'", "warning exclusion", "directory searched"),
        ("grep -r cents ROOT | sed -E '/(test|docs)/d'", "warning exclusion", "directory searched"),
        ("grep -r cents ROOT --exclude-dir='test*'", "warning exclusion", "--exclude-dir"),
        ("find ROOT/shop | grep -v test | xargs -r grep cents", "warning exclusion", ""),
        ("grep -E 'is\\s+too (heavy|big)' shop/ship.py", "warning match", "lines 1 to 2"),
        ("grep -c ^ERROR: mixed.log", "warning match", "1 more line of mixed.log"),
        ("tail mixed.log | grep ^FAIL", "warning match", "colour codes"),
        ("find old -type f | xargs grep 'GET 500'", "warning match", "compressed"),
        ("grep -E '(def|class) Coin' shop/cart.py", "note defined", "shop/money.py:2"),
        ("grep 'self.chill =' kitchen.py", "note defined", "`def chill"),
        ("grep 'round_cents =' shop/money.py", "note defined", "money.py:1 has `def round_cents"),
        ("grep 'class Sterling' kitchen.py", "note defined", "`Pound = Sterling ="),
        ("grep 'WHOLE_TYPES =' kitchen.py", "note defined", "units.py:3"),
        ("grep -E '^ceiling\\s*=' shop/units.py", "note defined", "`floor, ceiling ="),
        ("grep 'def weight' shop/units.py", "note defined", "but shop/units.py:8 has `weight ="),
        ("grep 'self.tare =' kitchen.py", "note defined", "units.py:10"),
        ("echo defs; grep -v notes kitchen.py | grep -n def", "note slice", "2 is 32, 4 is 34"),
        ("ls tool/cli/commands/*.go", "note guessed", "tool/cli contains"),
        ("cat test.sql", "note guessed", "This directory contains"),
        ("cd shop && tail -n +9 money.py", "note window-past", "money.py has only 2 lines"),
        ("head -90 kitchen.py | tail -20", "warning window-past", "not lines 71 to 90"),
        ("grep -r cents ROOT/shop | grep -v test", "warning exclusion", "directory searched"),
        ("rg -l cents ROOT | rg -iv 'TEST|docs'", "warning exclusion", "directory searched"),
        ("find ROOT -name '*.py' -exec grep -l cents {} \\; | grep -v test", "warning excl", ""),
        ("find ROOT -name '*.py' ! -path '*test*'", "warning find-never", "excludes everything"),
        ("rg -i 'parcel is too heavy'", "warning match", "lines 1 to 2 of shop/ship.py"),
        ("find . -name '*.py' | xargs grep 'is too heavy'", "warning match", "shop/ship.py"),
        ("grep --color=always Oven kitchen.py | grep 'class Oven'", "warning match", "colour"),
        ("cd shop; grep 'def round_cents' cart.py", "note defined", " money.py:1 "),
        ("rg '^\\s*class Coin\\b' shop", "note defined", "`Coin = namedtuple"),
        ("sed -n '30,$p' kitchen.py | grep -n def", "note slice", "3 is 32, 5 is 34"),
        ("tail -3 kitchen.py | cat -n", "note slice", "is line 32; add 31"),
        ("grep -A1 Fridge kitchen.py | grep -n def", "note slice", "2 is 34"),
        ("ls tool/cli/commands/", "note guessed", "tool/cli contains start.go, stop.go."),
        ("cat demo/gen/home.html", "note guessed", "This directory contains"),
        ("cat shop/test_rule_13.py", "note guessed", "shop contains"),
        ("jq .a events.jsonl | wc -l", "warning pipe", "got partial input"),
        ("awk '{print $NF}' access.log | sort | tail -1", "warning sort", "9.925 above 29.996"),
        ("sort -k3 access.log | tail -1", "warning sort", "9.925 above 29.996"),
        ("uniq ids.txt | wc -l", "warning uniq", "row000007"),
        ("cut -d, -f3 people.csv | tail -1", "warning csv", "'41'"),
        ("grep ERROR crash.log 2>/dev/null | wc -l", "warning grep-binary", "crash.log"),
    ],
)
def test_finding_reports_location(get_reply_header, command, expected_prefix, expected_fragment):
    _, finding, *_ = get_reply_header(command).splitlines()
    assert finding.startswith(expected_prefix) and expected_fragment in finding, finding


@pytest.mark.parametrize(
    "command",
    [
        "grep -A9 'class Oven' kitchen.py | grep defrost",
        "grep 'def charge' kitchen.py",
        "grep 'reading =' kitchen.py",
        "grep 'total =' kitchen.py",
        "grep 'ceiling =' crash.log",
        "grep 'def" + "\\s*" * 60 + "()" * 60 + "!' kitchen.py",
        "grep 'def precision' kitchen.py",
        "grep 'round_cents=' shop/cart.py",
        "grep -r cents shop | grep -v shop/",
        "grep -rl pass . | grep -v '\\.py$'",
        "grep -r 'too light to send' .",
        "for f in shop/*.py; do grep 'def round_cents' $f; done",
        "ls long.txt ids.txt | xargs -I{} cat {} 2>/dev/null | grep -q 7 && echo found",
        "grep -l pass *.py **/*.py",
        "grep -l cents shop/*.py shop/*/*.py 2>/dev/null",
        "head -33 kitchen.py | cut -c1-9 | grep preheat",
        "grep -r cents ROOT/shop | grep -v 'testbed/shop/[cm]'",
        "grep def kitchen.py | cat -n",
        "jq -c 'select(.error)' late.jsonl",
        "find shop -name 'test_*' -not -path '*test*'",
        "ls ROOT/shop/test_*.py | grep -v test_",
        "awk 'BEGIN { exit 120 }' | head -1",
        "awk '{print $NF}' sound.log | sort | tail -1",
    ],
)
def test_correct_result_has_no_findings(get_reply_header, command):
    assert "\n" not in (header := get_reply_header(command)), header


def test_directory_is_reported_but_not_suggested_to_file_reader(get_reply_header):
    assert get_reply_header("cat shop.py").endswith(
        "shop.py does not exist, but the directory shop does."
    )
    assert get_reply_header("grep -r cents shop.py").endswith("try: grep -r cents shop")
    assert get_reply_header("diff shop.py many").endswith("try: diff shop many")


@pytest.mark.parametrize(
    ("command", "expected_suffix"),
    [
        ("grep 1 long.txt | head -3", "; head stopped grep after 3 lines, and there are more"),
        ("grep -r charge many | head -4", "; head stopped at its 4 lines, and there may be more"),
        (
            "echo a; grep -r charge many | head -4 | cut -d: -f1",
            "; head stopped at its 4 lines, and there may be more",
        ),
        ("grep -r charge many | head", ""),
        ("cat long.txt | head -3", ""),
    ],
)
def test_status_line_reports_search_truncated_by_head(get_reply_header, command, expected_suffix):
    assert get_reply_header(command) == f"[ok] exit 0{expected_suffix}"
