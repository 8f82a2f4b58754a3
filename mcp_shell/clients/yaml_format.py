"""Editing of DeepSeek Harness's YAML patch list, in which each `insert` step adds plugins.

The text is edited at the offsets that the parser reports. A load and dump round trip would lose the
comments, and cannot load the `!!js` values that these files contain.
"""

import json
import re
import textwrap
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, SequenceNode

from mcp_shell.clients.launch import SERVER_NAME, ServerEntry
from mcp_shell.clients.settings_file import ConfigEditError

HOOKS_PACKAGE = "@deepseek-ai/dsh-hooks-claude-code"
_NEEDS_ESCAPE_PATTERN = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _PluginSpec(NamedTuple):
    """A plugin that mcp-shell adds to the patch list."""

    id: str
    package: str
    base_config: dict[str, str]
    """The constant keys at the start of the plugin's `config`."""

    def matches_node(self, node: Node) -> bool:
        """Return True if `node` is this plugin.

        A server is matched by its `serverName`, regardless of the `id` that the user gave it.
        """
        config = _find_child(node, "config")
        name = config and (
            _find_child(config, "serverName") if self.base_config else _find_child(node, "id")
        )
        return name is not None and name.value == self.id


_SERVER_PLUGIN = _PluginSpec(
    SERVER_NAME, "@deepseek-ai/dsh-mcp-client", {"serverName": SERVER_NAME, "transport": "stdio"}
)
_HOOKS_PLUGIN = _PluginSpec(f"{SERVER_NAME}-hook", HOOKS_PACKAGE, {})


class _PluginLocation(NamedTuple):
    """The YAML nodes from the top-level list down to a plugin's `config`."""

    steps: SequenceNode
    step: Node
    plugins: SequenceNode
    plugin: Node
    config: Node


def find_entry(text: str, spec: _PluginSpec = _SERVER_PLUGIN) -> ServerEntry | None:
    location = _locate_plugin(text, spec)
    return _convert_node(location.config) if location else None


def set_entry(text: str, entry: ServerEntry, spec: _PluginSpec = _SERVER_PLUGIN) -> str:
    existing_entry, new_text = find_entry(text, spec), text
    if existing_entry is None:
        new_text = _append_plugin(text, entry, spec)
    else:
        for key, value in entry.items():
            location = _locate_plugin(new_text, spec)
            if node := location and _find_child(location.config, key):
                # A block sequence may have the same indentation as its key, but a flow sequence may
                # not.
                padding = "  " if _is_block_collection(node) else ""
                start, end = node.start_mark.index, _get_end_offset(node)
                new_text = new_text[:start] + padding + _format_flow_value(value) + new_text[end:]
            elif location and isinstance(location.config, MappingNode):
                mark = location.config.value[0][0].start_mark
                separator = ", " if location.config.flow_style else "\n" + " " * mark.column
                pair = f"{key}: {_format_flow_value(value)}{separator}"
                new_text = new_text[: mark.index] + pair + new_text[mark.index :]
    return _validate_edit(text, new_text, entry, spec)


def remove_entry(text: str, spec: _PluginSpec = _SERVER_PLUGIN) -> str:
    location = _locate_plugin(text, spec)
    assert location
    if len(location.plugins.value) > 1 or len(location.step.value) > 1:
        return _validate_edit(
            text, _remove_item(text, location.plugins, location.plugin), None, spec
        )
    return _validate_edit(text, _remove_item(text, location.steps, location.step), None, spec)


def add_hooks_plugin(text: str, config_path: str) -> str:
    return set_entry(text, {"configPath": config_path}, _HOOKS_PLUGIN)


def remove_hooks_plugin(text: str) -> str:
    return text if find_entry(text, _HOOKS_PLUGIN) is None else remove_entry(text, _HOOKS_PLUGIN)


def _append_plugin(text: str, entry: ServerEntry, spec: _PluginSpec) -> str:
    config = spec.base_config | {key: _format_flow_value(value) for key, value in entry.items()}
    step = f"- insert:\n    - id: {spec.id}\n      name: '{spec.package}'\n      config:\n"
    step += "".join(f"        {key}: {value}\n" for key, value in config.items())
    steps = _parse_steps(text)
    if steps is None:
        return text + "\n" * (bool(text) and not text.endswith("\n")) + step
    start, end = steps.start_mark.index, _get_end_offset(steps)
    if steps.flow_style and steps.value:
        end = _get_end_offset(steps.value[-1])
        return f"{text[:end]}, {_format_flow_value(yaml.safe_load(step)[0])}{text[end:]}"
    if steps.flow_style:
        return text[:start] + step.rstrip("\n") + text[end:]
    end = _find_line_end(text, end)
    head = text[:end] if text[:end].endswith("\n") else text[:end] + "\n"
    return head + textwrap.indent(step, " " * steps.start_mark.column) + text[end:]


def _remove_item(text: str, items: SequenceNode, item: Node) -> str:
    """Return `text` with `item` removed from the sequence `items`."""
    start, end = item.start_mark.index, _get_end_offset(item)
    if items.flow_style:
        index = items.value.index(item)
        if index > 0:
            return text[: _get_end_offset(items.value[index - 1])] + text[end:]
        return text[:start] + re.sub(r"\A\s*,\s*", "", text[end:])
    dash_offset = text.rindex("-", 0, start)
    if len(items.value) == 1:  # The harness requires a list, so an empty one is written as [].
        return text[:dash_offset] + "[]" + text[end:]
    return text[: text.rfind("\n", 0, dash_offset) + 1] + text[_find_line_end(text, end) :]


def _validate_edit(before: str, after: str, entry: ServerEntry | None, spec: _PluginSpec) -> str:
    """Return `after` if the edit set `entry` (or removed it, if None) and changed nothing else.

    Otherwise, raise `ConfigEditError`.
    """
    try:
        actual_entry = find_entry(after, spec)
        is_applied = (
            actual_entry is None if entry is None else entry.items() <= (actual_entry or {}).items()
        )
        if is_applied and _get_other_steps(after, spec) == _get_other_steps(before, spec):
            return after
    except ConfigEditError:
        pass
    raise ConfigEditError("the patch list has a structure that cannot be edited safely")


def _get_other_steps(text: str, spec: _PluginSpec) -> list[Any]:
    """Return the steps in `text` as Python values, without the plugin `spec`."""
    if location := _locate_plugin(text, spec):
        location.plugins.value.remove(location.plugin)
    steps = location.steps if location else _parse_steps(text)
    return [step for step in (_convert_node(steps) if steps else []) if step != {"insert": []}]


def _locate_plugin(text: str, spec: _PluginSpec) -> _PluginLocation | None:
    if (steps := _parse_steps(text)) is None:
        return None
    for step in steps.value:
        if isinstance(plugins := _find_child(step, "insert"), SequenceNode):
            for plugin in plugins.value:
                if spec.matches_node(plugin) and (config := _find_child(plugin, "config")):
                    return _PluginLocation(steps, step, plugins, plugin, config)
    return None


def _parse_steps(text: str) -> SequenceNode | None:
    """Return the top-level sequence of `text`, or None if the document is empty."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise ConfigEditError(f"not valid YAML: {error.problem}", line) from None
    except yaml.YAMLError:
        raise ConfigEditError("not valid YAML: the file contains a control character") from None
    if isinstance(root, SequenceNode):
        return root
    if root is None or root.value == "":
        return None
    raise ConfigEditError("the top level is not a YAML list")


def _find_child(node: Node, key: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _convert_node(node: Node) -> Any:
    """Convert `node` to Python dicts and lists, keeping each scalar but an integer as a string."""
    if node.tag.endswith(":int") and str(node.value).isdecimal():
        return int(node.value)
    if isinstance(node, MappingNode):
        return {str(_convert_node(key)): _convert_node(value) for key, value in node.value}
    return (
        [_convert_node(item) for item in node.value]
        if isinstance(node, SequenceNode)
        else node.value
    )


def _is_block_collection(node: Node) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and not node.flow_style


def _get_end_offset(node: Node) -> int:
    """Return the offset at which the content of `node` ends.

    The `end_mark` of a block node is unsuitable, because it includes trailing comments.
    """
    if not _is_block_collection(node):
        return int(node.end_mark.index)
    last_item = node.value[-1]
    return _get_end_offset(last_item[1] if isinstance(node, MappingNode) else last_item)


def _find_line_end(text: str, offset: int) -> int:
    return text.find("\n", offset - 1) + 1 or len(text)


def _format_flow_value(value: object) -> str:
    """Serialize `value` in YAML flow style.

    JSON is valid YAML except for a few characters, which are escaped.
    """
    serialized = json.dumps(value, ensure_ascii=False)
    return _NEEDS_ESCAPE_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", serialized)
