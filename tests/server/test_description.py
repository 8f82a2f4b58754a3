import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.server.description import build_instructions, build_tool_description
from tests.support import BASH


def build_model_facing_text(root, policy, **options):
    with Guard([root], policy, shell=BASH, **options) as guard:
        description = build_tool_description(guard, (), persistent_temp_directory=True)
        return f"{build_instructions(guard)}\n{description}"


@pytest.mark.parametrize(
    ("policy", "options", "expected_words", "unexpected_words"),
    [
        ("build", {}, ["builds", "offline", "kernel", "$TMPDIR"], []),
        ("minimal", {}, ["kernel", "$TMPDIR"], ["tests", "python"]),
        ("readonly", {"unconfined": True}, ["Nothing can be written"], ["kernel", "tests"]),
    ],
)
def test_description_lists_only_available_capabilities(
    tmp_path, policy, options, expected_words, unexpected_words
):
    text = build_model_facing_text(tmp_path, policy, **options)
    assert [word for word in expected_words + unexpected_words if word in text] == expected_words
    assert str(tmp_path) not in text


def test_description_with_many_long_roots_fits_the_length_limit(guard):
    text = build_tool_description(guard, ["/" + "x" * 400] * 20, persistent_temp_directory=False)
    assert len(text) < 1500 and "python" in text and "lasts one call" in text
