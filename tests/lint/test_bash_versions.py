"""Tests of the version rules against script results measured under bash 3.2, 4.4 and 5.2."""

import pytest
import yaml

from mcp_shell.core.model import Level
from mcp_shell.guard.checker import Checker, resolve_policy
from tests.support import PROJECT

SUITE = PROJECT / "evals" / "bash-predict" / "suite.yaml"
TASKS = yaml.safe_load(SUITE.read_text())["tasks"]


@pytest.fixture(scope="module")
def get_reported_rules():
    policy = resolve_policy("readonly")

    def check_script(script, bash):
        findings = (
            Checker(policy, bash="{}.{}".format(*bash), strict=True).check_command(script).findings
        )
        assert "syntax-error" not in {finding.rule for finding in findings}
        return {finding.rule for finding in findings if finding.level is not Level.ERROR}

    return check_script


@pytest.mark.parametrize(("release", "target"), [("3.2.57", (3, 2)), ("4.4.18", (4, 4))])
def test_old_target_adds_finding_only_where_measured_results_differ(
    get_reported_rules, release, target
):
    differing_ids = {
        task["id"] for task in TASKS if task["measured"][release] != task["measured"]["5.2.15"]
    }
    flagged_ids = {
        task["id"]
        for task in TASKS
        if get_reported_rules(task["script"], target) - get_reported_rules(task["script"], (5, 2))
    }
    assert flagged_ids == differing_ids
    assert differing_ids or target == (4, 4)


@pytest.mark.parametrize(
    ("script", "last_unsupported", "first_supported"),
    [
        ("declare -A seen; seen[a]=1", (3, 2), (4, 0)),
        ("f() { local -u word=a; }", (3, 2), (4, 0)),
        ("readarray -t rows < a", (3, 2), (4, 0)),
        ('v=a; echo "${v^}"', (3, 2), (4, 0)),
        ("echo {0..10..5}", (3, 2), (4, 0)),
        ("case a in a) echo 1 ;& b) echo 2 ;; esac", (3, 2), (4, 0)),
        ('echo "$(case a in a) echo 1 ;; esac)"', (3, 2), (4, 0)),
        ("read -N 3 x < a", (4, 0), (4, 1)),
        ("[[ -v HOME ]] && echo set", (4, 1), (4, 2)),
        ('v=abc; echo "${v:0:-1}"', (4, 1), (4, 2)),
        ('a=(x y); i=-1; echo "${a[$i]}"', (4, 1), (4, 2)),
        ("printf '%(%F)T' -1", (4, 1), (4, 2)),
        ("a=(x y); a[-1]=z", (4, 2), (4, 3)),
        ("declare -n ref=HOME", (4, 2), (4, 3)),
        ('v=a; echo "${v@Q}"', (4, 3), (4, 4)),
        ("mapfile -d '' rows < a", (4, 3), (4, 4)),
        ('echo "$EPOCHSECONDS"', (4, 4), (5, 0)),
        ('v=a; echo "${v@U}"', (5, 0), (5, 1)),
    ],
)
def test_feature_is_reported_only_before_its_minimum_version(
    get_reported_rules, script, last_unsupported, first_supported
):
    assert "bash-too-old" in get_reported_rules(script, last_unsupported)
    assert "bash-too-old" not in get_reported_rules(script, first_supported)


@pytest.mark.parametrize(
    ("script", "differs"),
    [
        ("set -e; i=0; ((i++)); echo end", True),
        ("set -e; true && [[ a == b ]]; echo end", True),
        ("set -e; for x in a b; do [[ $x == b ]]; done", True),
        ("set -e; f() { [[ a == b ]]; echo inside; }; f", True),
        ("trap 'echo trapped' ERR; (exit 1)", True),
        ("set -u; declare -a a; printf '%s' \"${a[@]}\"", True),
        ('set -u; f() { local a=(); echo "${a[*]}"; }; f', True),
        ('set -u; a=(x); a=(); echo "${a[@]}"', True),
        ('set -u; echo "${@}"', True),
        ("set -eu; trap 'echo bye' EXIT; f() { echo \"$1\"; }; f", True),
        ("a=(x y); n=1; echo ${a[-$n]}", True),
        ("set -e; n=5; (( n > 5 )); echo end", True),
        ("set -e; [[ abc != a* ]]; echo end", True),
        ('set -u; a=(); for x in 1; do [ -f $x ] || continue; a+=($x); done; : "${a[@]}"', True),
        ("set -e; [[ a == a ]]; echo end", False),
        ("set -e; [[ a != b ]]; [[ abc == a* ]]; [[ 2 -gt 1 ]]; [[ -z '' ]]; echo end", False),
        ("set -e; n=1; (( n > 0 )); (( 1 + 1 )); (( n++ )); echo end", False),
        ('set -u; a=(); for x in 1 2; do a+=("$x"); done; echo "${a[@]}"', False),
        ('set -u; read -ra a <<< "p q"; b=("${a[@]}"); echo "${b[@]}"', False),
        ("set -e; echo start; [[ a == b ]]", False),
        ("set -e; f() { [[ a == b ]]; }; f; echo end", False),
        ("set -e; ( [[ a == b ]] ); echo end", False),
        ('set -e; x=$([[ a == b ]]; echo inside); echo "$x"', False),
        ("set -e; set +e; (( 0 )); echo end", False),
        ('set -u; a=(); echo "${a[@]:-}" "${!a[@]}"', False),
        ('set -u; a=(); set +u; echo "${a[@]}"', False),
        ('set -u; a=(x y); unset "a[0]"; echo "${a[@]}"', False),
        ('v=abc; echo "${v: -1}" "${v:-1}"', False),
    ],
)
def test_strict_mode_differences_in_bash_3_are_reported(get_reported_rules, script, differs):
    assert bool(get_reported_rules(script, (3, 2)) - get_reported_rules(script, (5, 2))) is differs


@pytest.mark.parametrize("target", [(3, 2), (4, 4), (5, 2)])
@pytest.mark.parametrize(
    ("script", "rule"),
    [
        ("set -e; f() { false; echo inside; }; f && echo next", "errexit-off-when-tested"),
        ("set -e; g() { false; :; }; f() { g; }; f && echo next", "errexit-off-when-tested"),
        ("set -e; x=$(false; echo inside)", "errexit-off-in-substitution"),
        ("set -e; f() { local x=$(false); }; f", "declaration-hides-status"),
        ("set -e; false | true; echo end", "pipeline-without-pipefail"),
        ('a=(); [ -n "${a[@]+set}" ] && echo some', "empty-test-is-true"),
    ],
)
def test_version_independent_errors_are_detected_statically(
    get_reported_rules, script, rule, target
):
    assert rule in get_reported_rules(script, target)
