"""Pins the spelling of every name that users store or depend on.

A name may be added to data/stored-names.json. None may be changed or removed.
"""

import importlib
import json
import pkgutil
from typing import is_typeddict

import pytest

import mcp_shell
import mcp_shell.lint
from mcp_shell.core.model import FailureClass, Level, Outcome, Verdict
from mcp_shell.guard.diagnostics.registry import RULES
from mcp_shell.lint.probe import Probe
from mcp_shell.lint.registry import RULE_NAMES
from mcp_shell.policy.refusal import Code
from mcp_shell.tracing import names
from tests.evaluation.scoring.support import invoke_cli
from tests.support import DATA

PINNED = json.loads((DATA / "stored-names.json").read_text())


def collect_lint_objects():
    modules = pkgutil.walk_packages(mcp_shell.lint.__path__, "mcp_shell.lint.")
    return [
        value for info in modules for value in vars(importlib.import_module(info.name)).values()
    ]


def collect_probe_keys():
    return [probe.key for probe in {o for o in collect_lint_objects() if isinstance(o, Probe)}]


def collect_probe_fields():
    return {" ".join(o.__annotations__) for o in collect_lint_objects() if is_typeddict(o)}


def collect_trace_names():
    values = (value for name, value in vars(names).items() if name.isupper())
    return [*names.STDOUT, *names.STDERR, *(value for value in values if isinstance(value, str))]


def iter_json_paths(value, path=""):
    if isinstance(value, list):
        yield path
        for item in value:
            yield from iter_json_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from iter_json_paths(item, f"{path}.{key}")
    else:
        yield path


def collect_json_paths(*arguments):
    return iter_json_paths(json.loads(invoke_cli(*arguments, "--json").stdout))


COLLECTORS = {
    "library": lambda: mcp_shell.__all__,
    "rules": lambda: RULE_NAMES,
    "built-in rules": lambda: RULES,
    "refusal codes": lambda: Code,
    "enum values": lambda: [*Outcome, *Level, *Verdict, *FailureClass],
    "probe keys": collect_probe_keys,
    "probe fields": collect_probe_fields,
    "trace names": collect_trace_names,
    "score keys": lambda: iter_json_paths(mcp_shell.score(DATA / "run-v1")),
    "score keys with gates and categories": lambda: collect_json_paths(
        "score", DATA / "run-v3", "--min=pass_rate=0", "--max=tokens=1"
    ),
    "compare keys": lambda: collect_json_paths("compare", DATA / "run-v3", DATA / "run-v3"),
}


@pytest.mark.parametrize("kind", COLLECTORS)
def test_pinned_names_keep_their_spelling(kind):
    assert set(PINNED[kind]) - set(COLLECTORS[kind]()) == set()


def test_each_probe_has_its_own_pinned_key():
    assert sorted(collect_probe_keys()) == sorted(PINNED["probe keys"])
