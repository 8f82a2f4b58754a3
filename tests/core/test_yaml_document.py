import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel, ConfigDict

from mcp_shell.core.errors import InputError
from mcp_shell.core.yaml_document import MAX_BYTES, YamlDocument


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    count: int = 0
    ready: bool = False
    note: str | None = None


class Items(BaseModel):
    items: list[Item]


@pytest.fixture(scope="module")
def load_items(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "a.yaml"

    def load_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return YamlDocument(path).validate_model(Items).items

    return load_content


@pytest.mark.parametrize("text", ["-1", "no", "on", "1.10", "010", "1e3", "2024-01-02", "12:30"])
def test_string_scalars_are_not_coerced(load_items, text):
    assert load_items(f"items:\n- name: {text}") == [Item(name=text)]


def test_model_field_types_determine_conversion(load_items):
    (item,) = load_items("items: [{name: 'null', count: 3, ready: yes, note: null}]")
    assert item == Item(name="null", count=3, ready=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_decodes_windows_encodings_and_crlf(load_items, encoding):
    assert load_items("items:\r\n- name: 说明\r\n".encode(encoding)) == [Item(name="说明")]


def test_resolves_aliases_and_merge_keys(load_items):
    items = load_items("items:\n- &a {name: a, count: 1}\n- *a\n- {name: b, <<: *a}")
    assert [(item.name, item.count) for item in items] == [("a", 1), ("a", 1), ("b", 1)]


BILLION_LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)
)
INVALID_DOCUMENTS = {
    "unknown key": ("items:\n- nmae: a", ":2: items[0].nmae: unknown key; did you mean 'name'?"),
    "missing key": ("items:\n- name: a\n- count: 1", ":3: items[1]: the key 'name' is missing"),
    "wrong type": ("items:\n- name: [a]", ":2: items[0].name: expected a string, found a list"),
    "duplicate": ("items:\n- name: a\n  name: b", ":3: duplicate key 'name', first on line 2"),
    "tab": ("items:\n\t- name: a", "indent with spaces, not tabs"),
    "unquoted asterisk": ("items:\n- name: *.py", "put text that starts with * in quotes"),
    "fence": ("```yaml\nitems: []\n```", "remove the Markdown fence"),
    "no-break space": ("a:\xa0b\nitems: []", "contains a no-break space"),
    "tag": ("items: !!python/object:os.system a", ":1: tags are not supported"),
    "two documents": ("items: []\n---\nitems: []", ":3: a second YAML document starts here"),
    "empty": ("# nothing\n", ": the file is empty"),
    "latin-1": (b"items:\n- name: caf\xe9", ":2: the file is not UTF-8 text"),
    "control": ("items:\n- name: \x00", ":2: YAML does not allow this control character"),
    "too large": ("#" * (MAX_BYTES + 1), ": the file is larger than the limit"),
    "too deep": ("[" * 50 + "]" * 50, ":1: the nesting depth exceeds the limit of 32 levels"),
    "too deep by alias": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
        "the nesting depth exceeds the limit of 32 levels",
    ),
    "too many by alias": (BILLION_LAUGHS, ":6: the file exceeds the limit of 200,000 values"),
    "recursive alias": ("items: &a [*a]", ":1: unknown alias"),
}


@pytest.mark.parametrize(
    ("content", "expected_message"), INVALID_DOCUMENTS.values(), ids=INVALID_DOCUMENTS
)
def test_error_message_includes_location(load_items, content, expected_message):
    with pytest.raises(InputError, match=r"a\.yaml") as exc_info:
        load_items(content)
    assert expected_message in str(exc_info.value)


YAML_TOKENS = [
    "items:",
    "name:",
    "- ",
    "\n",
    " ",
    "a",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    *"[]{},'\"!|>%\t\\",
]


@given(st.lists(st.sampled_from(YAML_TOKENS), max_size=20).map("".join))
def test_arbitrary_text_returns_model_or_raises_input_error(load_items, text):
    try:
        assert isinstance(load_items(text), list)
    except InputError as error:
        assert "a.yaml" in str(error)
