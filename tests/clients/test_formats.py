"""Tests that each format editor modifies only the mcp-shell entry."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given, strategies as st

from mcp_shell.clients import hook_format, json_format, json_text, toml_format, yaml_format
from mcp_shell.clients.hook_payloads import HOOK_DIALECTS
from mcp_shell.clients.settings_file import ConfigEditError

CLAUDE_DIALECT = HOOK_DIALECTS["claude-code"]
ENTRY = {"command": "/bin/mcp-shell", "args": ["serve", "--root", "/a"]}
UPDATED_ENTRY = {"command": "/opt/my tools/mcp-shell", "args": ["serve", "--root", "/说明"]}
HOOK_ARGV = ["/opt/my tools/mcp-shell", "hook"]

CONFIG_FILES = {
    "JSON with non-canonical literals": (
        json_format,
        '{\n\t"n": 1.10, "big": 1e400, "n": "\\ud83d \\u00e9",\n'
        '\t"mcpServers": {\n\t\t"other": {"command": "x", "args": ["}"]}\n\t}\n}',
    ),
    "JSON on one line": (json_format, '{"mcpServers":{"a":{}},"z":[{"mcpServers":1}]}'),
    "TOML with comments": (
        toml_format,
        '# mine\nmodel = "x"  # why\n\n[mcp_servers.a]\ncommand = "a"\n\n# next\n[tui]\nx = nan\n',
    ),
    "TOML with dotted keys": (toml_format, 'mcp_servers.a.command = "a"\n'),
    "TOML with an inline table": (toml_format, 'mcp_servers = {a = {command = "a"}}\n'),
    "empty TOML file": (toml_format, ""),
    "YAML with comments and tags": (
        yaml_format,
        "# mine\n- id: a  # why\n  config:\n    key: !!js process.env.KEY\n\n# the end\n",
    ),
    "YAML ending in a block scalar": (yaml_format, "- id: a\n  text: |\n    one\n    two\n"),
    "indented YAML between markers": (yaml_format, "---\n  - id: a\n...\n"),
    "an empty YAML list": (yaml_format, "# patches\n[]\n"),
    "a flow-style YAML list": (yaml_format, "[{id: a}]  # why\n"),
}


@pytest.mark.parametrize(("editor", "text"), CONFIG_FILES.values(), ids=CONFIG_FILES)
def test_add_update_and_remove_restores_original_text(editor, text):
    assert editor.find_entry(text) is None
    new_text = text
    for entry in (ENTRY, UPDATED_ENTRY):
        new_text = editor.set_entry(new_text, entry)
        assert entry.items() <= editor.find_entry(new_text).items()
    assert "/bin/mcp-shell" not in new_text
    assert editor.remove_entry(new_text) == text


USER_EDITED_CONFIGS = {
    json_format: '{"mcpServers": {"mcp-shell": {"command": "old", "env": {"A": "b"}}, "z": {}}}',
    toml_format: (
        '[mcp_servers.mcp-shell]\ncommand = "old"\nargs = []\n\n'
        '[mcp_servers.mcp-shell.env]\nA = "b"\n\n# about z\n[mcp_servers.z]\ncommand = "z"\n'
    ),
    yaml_format: (
        "- insert:\n  - id: mine\n    config:\n      serverName: mcp-shell\n      command: old\n"
        "      args:\n      - serve\n      env: {A: b}\n  # about z\n  - id: z\n"
    ),
}


@pytest.mark.parametrize(
    ("editor", "expected_text"),
    [
        (json_format, '{"mcpServers": {"z": {}}}'),
        (toml_format, '# about z\n[mcp_servers.z]\ncommand = "z"\n'),
        (yaml_format, "- insert:\n  # about z\n  - id: z\n"),
    ],
)
def test_user_content_inside_and_after_entry_is_preserved(editor, expected_text):
    new_text = editor.set_entry(USER_EDITED_CONFIGS[editor], ENTRY)
    assert (ENTRY | {"env": {"A": "b"}}).items() <= editor.find_entry(new_text).items()
    assert editor.remove_entry(new_text) == expected_text


@pytest.mark.parametrize(
    ("editor", "text"),
    [
        (json_format, '{"a": 1,}'),
        (json_format, "// a comment\n{}"),
        (json_format, "[]"),
        (json_format, '{"mcpServers": []}'),
        (toml_format, "[a"),
        (toml_format, "mcp_servers = 1"),
        (yaml_format, "- [a"),
        (yaml_format, "a: b"),
        (yaml_format, "- a\n---\n- b"),
        (yaml_format, "- \0"),
    ],
)
def test_invalid_config_raises_config_edit_error(editor, text):
    with pytest.raises(ConfigEditError):
        editor.set_entry(text, ENTRY)


@given(st.text(), st.lists(st.text(), max_size=3))
def test_arbitrary_strings_round_trip_through_each_format(command, args):
    entry = {"command": command, "args": args}
    assert json.loads(json_format.set_entry("", entry))["mcpServers"]["mcp-shell"] == entry
    assert tomllib.loads(toml_format.set_entry("", entry))["mcp_servers"]["mcp-shell"] == entry
    config = yaml.safe_load(yaml_format.set_entry("", entry))[0]["insert"][0]["config"]
    assert entry.items() <= config.items()


json_keys = st.text('a"{},: \\é', max_size=2)
json_values = st.recursive(
    st.none() | st.integers() | json_keys,
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(json_keys, children, max_size=2)
    ),
    max_leaves=4,
)


@given(
    st.dictionaries(json_keys, json_values, max_size=4),
    json_keys,
    json_values,
    st.sampled_from([None, 0, 4, "\t"]),
)
def test_json_text_edit_matches_dict_edit(document, key, value, indent):
    text = json.dumps({"in": document}, indent=indent)
    assert json.loads(json_text.set_member(text, ["in", key], value)) == {
        "in": document | {key: value}
    }
    document.pop(key, None)
    assert json.loads(json_text.delete_member(text, ["in", key])) == {"in": document}


def test_hook_install_and_removal_preserve_user_hooks():
    user_group = {
        "matcher": "Bash",
        "hooks": [{"type": "command", "command": "not-mcp-shell hook"}],
    }
    text = json.dumps({"model": "x", "hooks": {"PostToolUse": [user_group]}}, indent=2)
    new_text = hook_format.set_hook(
        CLAUDE_DIALECT,
        hook_format.set_hook(CLAUDE_DIALECT, text, ["python", "-m", "mcp_shell", "hook"]),
        HOOK_ARGV,
    )
    hook = {"type": "command", "command": "'/opt/my tools/mcp-shell' hook", "timeout": 10}
    mcp_shell_group = {"matcher": "Bash", "hooks": [hook]}
    expected = {
        "PostToolUse": [user_group, mcp_shell_group],
        "PostToolUseFailure": [mcp_shell_group],
    }
    assert json.loads(new_text)["hooks"] == expected
    assert hook_format.set_hook(CLAUDE_DIALECT, new_text, HOOK_ARGV) == new_text
    assert hook_format.remove_hook(CLAUDE_DIALECT, new_text) == text


def test_hook_removal_preserves_other_hooks_in_group():
    hooks = [{"command": "mcp-shell hook"}, {"command": "notify"}]
    new_text = hook_format.remove_hook(
        CLAUDE_DIALECT, json.dumps({"hooks": {"PostToolUse": [{"hooks": hooks}]}})
    )
    assert json.loads(new_text) == {"hooks": {"PostToolUse": [{"hooks": hooks[1:]}]}}
