"""Lookup of rules by name or by trigger. A rule's module is imported on first use."""

import importlib
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from mcp_shell.lint.rule import Rule, Trigger
from mcp_shell.lint.triggers import PROBE_RULES, TRIGGERS

_PACKAGES = {
    name: f"mcp_shell.lint.rules.{group}" for group in TRIGGERS for name in TRIGGERS[group]
}

RULE_NAMES = frozenset(_PACKAGES)


@cache
def load_rule(name: str) -> Rule:
    identifier = name.replace("-", "_")
    rule: Rule = getattr(importlib.import_module(f"{_PACKAGES[name]}.{identifier}"), identifier)
    return rule


def load_all_rules() -> list[Rule]:
    return [load_rule(name) for name in sorted(RULE_NAMES)]


def get_triggered_rule_names(triggers: Iterable[Trigger], *, has_probes: bool) -> Sequence[str]:
    """Return the names of the rules that any of `triggers` activates.

    The names are sorted, because earlier rules consume the context's probe budget first.
    """
    return _select_rule_names(frozenset(_build_trigger_index().keys() & triggers), has_probes)


@lru_cache(maxsize=1024)
def _select_rule_names(triggers: frozenset[Trigger], has_probes: bool) -> Sequence[str]:
    index = _build_trigger_index()
    names = {name for trigger in triggers for name in index[trigger]}
    return sorted(names if has_probes else names - PROBE_RULES)


@cache
def _build_trigger_index() -> dict[Trigger, list[str]]:
    index: dict[Trigger, list[str]] = {}
    for group in TRIGGERS.values():
        for name, triggers in group.items():
            for trigger in triggers:
                index.setdefault(trigger, []).append(name)
    return index
