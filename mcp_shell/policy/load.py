"""Loads a policy file and merges it with the policy that it extends."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.programs.catalog import get_program_family
from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Level
from mcp_shell.core.yaml_document import YamlDocument, format_spelling_hint
from mcp_shell.policy.check import find_refusals_in_source
from mcp_shell.policy.model import Entry, ExecutionScope, Form, Policy, PolicyLimits
from mcp_shell.policy.refusal import Code, format_inline_code
lazy from mcp_shell.policy.schema import PolicyFile

__all__ = ["BUILT_IN_POLICIES", "Policy", "load_policy"]

FORMAT_VERSION = 2
BUILT_IN_POLICIES = ("readonly", "minimal", "build")
MAX_EXTENDS_DEPTH = 8
"""The maximum number of files in an `extends` chain."""
_FORMAT_1_INTERPRETERS = {"awk", "python", "sed", "sh"}

PolicyData = Mapping[str, Any]


def load_policy(
    name_or_path: str | os.PathLike[str] = "readonly", *, rule_names: Collection[str] | None = None
) -> Policy:
    """Load the built-in policy or the policy file `name_or_path`.

    A built-in name always refers to the built-in policy, even if a file of that name exists.
    """
    if name_or_path in BUILT_IN_POLICIES:
        return _load_built_in_policy(str(name_or_path))
    if error_message := _get_missing_policy_error(Path(name_or_path)):
        raise InputError(error_message)
    return _load_policy_file(Path(name_or_path), rule_names, ())


def _get_missing_policy_error(path: Path) -> str | None:
    if os.path.exists(path):
        return None
    return (
        f"no policy {format_inline_code(str(path))}: specify a YAML file, or one of "
        f"{', '.join(BUILT_IN_POLICIES)}"
    )


@cache
def _load_built_in_policy(name: str) -> Policy:
    # The tests validate these files. Importing pydantic would make `check` 50% slower.
    data = YamlDocument(get_builtin_directory("policies") / f"{name}.yaml").data
    base = _load_built_in_policy(data["extends"]) if "extends" in data else Policy("none")
    return _extend_policy(base, name, data)


def _load_policy_file(
    path: Path, rule_names: Collection[str] | None, chain: tuple[Path, ...]
) -> Policy:
    document = YamlDocument(path)
    _check_version(document)
    policy_file = document.validate_model(PolicyFile)
    if policy_file.extends == "none":
        base = Policy("none")
    elif policy_file.extends in (*BUILT_IN_POLICIES, "hidden"):
        base = _load_built_in_policy(policy_file.extends)
    else:
        base_path, chain = (
            _resolve_relative_to_policy(path, policy_file.extends),
            (*chain, path.resolve()),
        )
        if error_message := _get_missing_policy_error(base_path):
            raise document.build_error(["extends"], error_message)
        if base_path in chain:
            raise document.build_error(["extends"], "the `extends` chain contains a cycle")
        if len(chain) >= MAX_EXTENDS_DEPTH:
            raise document.build_error(
                ["extends"], f"the `extends` chain exceeds {MAX_EXTENDS_DEPTH} files"
            )
        base = _load_policy_file(base_path, rule_names, chain)
    data = policy_file.model_dump(exclude_unset=True)
    if policy_file.version == 1:
        _migrate_format_1_entries(data.get("programs", {}))
        if policy_file.extends == "readonly":
            base = _adapt_base_to_format_1(base, data)
    data["own_hidden"] = policy_file.hidden
    data["roots"] = [str(_resolve_relative_to_policy(path, root)) for root in policy_file.roots]
    policy = _extend_policy(base, policy_file.name or path.stem, data)
    _check_references(document, data, base, rule_names)
    if policy.limits.timeout_s > policy.limits.max_timeout_s:
        raise document.build_error(["limits", "timeout_s"], "must not exceed max_timeout_s")
    _check_examples(document, ["programs"], data.get("programs", {}), policy)
    return policy


def _migrate_format_1_entries(entries: PolicyData) -> None:
    """Set `omit` on the forms in `entries`. Format 1 inferred it from the start of `instead`."""
    for entry in entries.values():
        for form in entry.get("forms", ()):
            form.setdefault("omit", form.get("instead", "").startswith("Leave it out"))
        _migrate_format_1_entries(entry.get("subcommands") or {})


def _adapt_base_to_format_1(readonly: Policy, data: PolicyData) -> Policy:
    """Return `readonly` as the format 1 file `data` expects it.

    Format 1 had four interpreters, and its settings take precedence over those added later: its
    entry for such a program replaces the built-in entry, and removing one of the four excludes all
    the later ones.
    """
    removed_families = {get_program_family(name) for name in data.get("remove", ())}
    declared_names = {
        n for name, e in data.get("programs", {}).items() for n in (name, *e.get("also", ()))
    }
    retained_programs = {
        name: entry
        for name, entry in readonly.programs.items()
        if not entry.interpreter
        or get_program_family(name) in _FORMAT_1_INTERPRETERS
        or not (name in declared_names or removed_families & _FORMAT_1_INTERPRETERS)
    }
    return replace(readonly, programs=retained_programs)


def _resolve_relative_to_policy(policy_path: Path, name: str) -> Path:
    return Path(os.path.realpath(policy_path.parent / os.path.expanduser(name)))


def _check_version(document: YamlDocument) -> None:
    """Raise an error if the version of `document` is newer than `FORMAT_VERSION`.

    This runs before validation, because a newer file may have unknown keys.
    """
    version = document.data.get("version") if isinstance(document.data, dict) else None
    try:
        is_newer = float(version or 0) > FORMAT_VERSION
    except TypeError, ValueError:
        return
    if is_newer:
        message = (
            f"this release supports policies up to version {FORMAT_VERSION}; upgrade mcp-shell"
        )
        raise document.build_error(["version"], message)


def _check_references(
    document: YamlDocument, data: PolicyData, base: Policy, rule_names: Collection[str] | None
) -> None:
    for index, root in enumerate(data["roots"]):
        if not os.path.isdir(root):
            raise document.build_error(
                ["roots", index], f"{format_inline_code(root)} is not a directory"
            )
    for index, name in enumerate(data.get("remove", ())):
        if name not in base.programs:
            hint = format_spelling_hint(name, list(base.programs))
            raise document.build_error(
                ["remove", index], f"{base.name} has no program {name!r}{hint}"
            )
    for rule in data.get("rules", ()):
        if rule in list(Code):
            raise document.build_error(
                ["rules", rule], "this is a refusal code, and its level cannot be changed"
            )
        if rule_names is not None and rule not in rule_names:
            hint = format_spelling_hint(rule, list(rule_names)) or "; `mcp-shell rules` lists them"
            raise document.build_error(["rules", rule], f"unknown rule{hint}")


def _check_examples(
    document: YamlDocument, parent_location: list[str], entries: PolicyData, policy: Policy
) -> None:
    for name, entry in entries.items():
        examples = dict.fromkeys(entry.get("accepts", ())) | entry.get("refuses", {})
        for command, code in examples.items():
            location = [*parent_location, name, "refuses" if code else "accepts", command]
            try:
                findings = find_refusals_in_source(policy, command)
            except ParseError as error:
                raise document.build_error(
                    location, f"this example is not valid bash: {error}"
                ) from None
            if findings and code not in [finding.rule for finding in findings]:
                raise document.build_error(
                    location, f"refused as {findings[0].rule}: {findings[0].message}"
                )
            if code and not findings:
                raise document.build_error(
                    location, "this example is accepted, but must be refused"
                )
        _check_examples(
            document, [*parent_location, name, "subcommands"], entry.get("subcommands", {}), policy
        )


def _extend_policy(base: Policy, name: str, data: PolicyData) -> Policy:
    removed_families = {get_program_family(program) for program in data.get("remove", ())}
    relisted_families = {get_program_family(program) for program in data.get("programs", ())}
    programs = {
        name: entry
        for name, entry in base.programs.items()
        if get_program_family(name) not in removed_families
        and get_program_family(entry.needs or "") not in removed_families - relisted_families
    }
    levels = data.get("rules", {}).items()
    return Policy(
        name=name,
        programs=_merge_entries(programs, data.get("programs", {})),
        runs=ExecutionScope(data.get("runs", base.runs)),
        roots=(*base.roots, *data.get("roots", ())),
        hidden=(*base.hidden, *data.get("hidden", ())),
        user_hidden=(*base.user_hidden, *data.get("own_hidden", ())),
        allows_overlays=data.get("overlays", base.allows_overlays),
        history=data.get("history", base.history),
        # Otherwise a file could not hide a pattern that its base policy makes visible.
        visible=(
            *(pattern for pattern in base.visible if pattern not in data.get("hidden", ())),
            *data.get("visible", ()),
        ),
        environment={**base.environment, **data.get("environment", {})},
        limits=_merge_limits(base.limits, data.get("limits", {})),
        rules={
            **base.rules,
            **{r: None if level == "off" else Level(level) for r, level in levels},
        },
    )


def _merge_limits(base: PolicyLimits, overrides: PolicyData) -> PolicyLimits:
    """Return `base` with `overrides` applied.

    If only one of `timeout_s` and `max_timeout_s` is set, the other is adjusted to be consistent
    with it. `memory_mb` alone is an exact limit, so it resets `memory_percent`.
    """
    # A built-in file is not validated, so its numbers are still strings.
    numbers: PolicyData = {
        key: float(n) if key.endswith("_s") else int(n) for key, n in overrides.items()
    }
    limits = base._replace(**numbers)
    if "memory_mb" in overrides and "memory_percent" not in overrides:
        limits = limits._replace(memory_percent=0)
    if "max_timeout_s" not in overrides:
        return limits._replace(max_timeout_s=max(limits.max_timeout_s, limits.timeout_s))
    if "timeout_s" not in overrides:
        return limits._replace(timeout_s=min(limits.max_timeout_s, limits.timeout_s))
    return limits


def _merge_entries(base: Mapping[str, Entry], entries: PolicyData | list[str]) -> dict[str, Entry]:
    """Merge `entries` into `base`, applying each entry to every name of its program."""
    programs = dict(base)
    for name in entries:
        entry = (entries[name] if isinstance(entries, Mapping) else None) or {}
        family_names = (
            [n for n in base if get_program_family(n) == get_program_family(name)]
            if name in base
            else []
        )
        for program_name in dict.fromkeys((name, *entry.get("also", ()), *family_names)):
            programs[program_name] = _merge_entry(programs.get(program_name, Entry()), entry)
    return programs


def _merge_entry(base: Entry, entry: PolicyData) -> Entry:
    subcommands = base.subcommands
    if "subcommands" in entry:
        subcommands = _merge_entries(subcommands or {}, entry["subcommands"])
    forms = (*base.forms, *map(_parse_form, entry.get("forms", ())))
    interpreter = base.interpreter or bool(entry.get("interpreter"))
    return Entry(forms, subcommands, interpreter, entry.get("needs", base.needs))


def _parse_form(entry: PolicyData) -> Form:
    return Form(
        why=entry.get("why", "is refused by this policy"),
        instead=entry.get("instead", ""),
        code=Code(entry.get("code", Code.WRITING_FORM)),
        options=tuple(entry.get("options", ())),
        operands=entry.get("operands"),
        unless=tuple(entry.get("unless", ())),
        omit=bool(entry.get("omit")),
        unless_scratch=bool(entry.get("unless_scratch")),
    )
