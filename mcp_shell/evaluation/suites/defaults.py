"""Expansion of a suite's `defaults` into its tasks, before they are validated."""

from collections.abc import Collection

from mcp_shell.core.yaml_document import YamlDocument, format_unknown_key, merge_defaults

_MERGED_MAPPINGS = ("verify", "judge")
"""The keys whose mappings are merged by key. A task's other values replace the default."""


def apply_defaults(document: YamlDocument, task_keys: Collection[str]) -> None:
    """Move the `defaults` of `document` into each task. A task removes a default with null."""
    defaults, tasks = document.data.get("defaults"), document.data.get("tasks")
    if defaults is None:
        return
    if not isinstance(defaults, dict):
        raise document.build_error(["defaults"], "expected a mapping of task keys")
    for key in defaults:
        if key == "id":
            raise document.build_error(["defaults", key], "each task needs its own `id`")
        if key not in task_keys:
            raise document.build_error(["defaults", key], format_unknown_key(key, list(task_keys)))
    for index, task in enumerate(tasks if isinstance(tasks, list) else ()):
        if isinstance(task, dict):
            merged = tasks[index] = merge_defaults(task, defaults)
            for key, default in defaults.items():
                if merged[key] is None:
                    del merged[key]
                elif key in _MERGED_MAPPINGS:
                    merged[key] = merge_defaults(merged[key], default)
