"""Loading of a YAML file into a pydantic model, with the file and line in every error.

YAML infers types from a scalar's text, so `no` becomes false and `1.10` becomes 1.1. Here every
scalar remains a string, and the model's field types determine its conversion.
"""

import difflib
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import yaml
lazy from pydantic import BaseModel, ValidationError
lazy from pydantic_core import ErrorDetails

from mcp_shell.core.errors import InputError
from mcp_shell.core.text import decode_stream, truncate_line

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000
"""The limit after alias expansion, so that a few lines cannot expand to a billion values."""

Location = Sequence[str | int]

_NULL_LITERALS = ("", "~", "null", "Null", "NULL")
_TYPE_DESCRIPTIONS = {
    "string": "a string",
    "int": "an integer",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    **dict.fromkeys(("list", "tuple", "set", "frozen"), "a list"),
    **dict.fromkeys(("dict", "mapping", "model"), "a mapping"),
}


class _LocatedMapping(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class _LocatedList(list[Any]):
    def __init__(self) -> None:
        self.lines: dict[int, int] = {}


class YamlDocument:
    """A YAML file's values, with the line number of each."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self.data = _YamlValueBuilder(path).build_document(_read_file(path))

    def validate_model[M: BaseModel](self, model: type[M]) -> M:
        """Return the document as an instance of `model`, or raise `InputError`."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            # A misspelled key also causes a missing-key error; report the unknown key first.
            first_error = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
            raise self.build_error(
                first_error["loc"], _format_validation_error(first_error, model)
            ) from None

    def build_error(self, location: Location, message: str) -> InputError:
        """Return an `InputError` for the value at `location`, a path of keys and indexes."""
        value, line, key_path = self.data, 1, ""
        for segment in location:
            if isinstance(value, list) and isinstance(segment, str) and segment in value:
                segment = value.index(segment)
            # A segment that is not in the file is a missing key or a pydantic type name.
            if segment in getattr(value, "lines", ()):
                line, value = value.lines[segment], value[segment]
                key_path += (
                    f"[{segment}]" if isinstance(segment, int) else f".{truncate_line(segment, 60)}"
                )
        return InputError(
            f"{key_path.lstrip('.')}: {message}" if key_path else message, self.path, line
        )


def _read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(content) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES:,} bytes", path)
    return content


class _YamlValueBuilder:
    """A builder of values from parser events, which stops as soon as a limit is exceeded."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self.value_count = 0
        self.max_depth = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """The value of each anchor, with its value count and nesting height."""

    def build_document(self, content: bytes) -> Any:
        data = None
        try:
            # The parser itself decodes UTF-8, and the UTF-16 that PowerShell writes.
            self.events = yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            for event in self.events:
                if isinstance(event, yaml.NodeEvent):
                    value = self.build_value(event, 0)
                    if data is not None and value is not None:
                        raise self.build_error(
                            event, "a second YAML document starts here; only one is allowed"
                        )
                    data = data if value is None else value
        except yaml.MarkedYAMLError as error:
            raise self.build_syntax_error(
                error, decode_stream(io.BytesIO(content)).read()
            ) from None
        except yaml.reader.ReaderError as error:
            message = "the file is not UTF-8 text; save it as UTF-8"
            if "characters are not allowed" in error.reason:
                message = "YAML does not allow this control character"
            raise InputError(
                message, self.path, content.count(b"\n", 0, error.position) + 1
            ) from None
        if data is None:
            raise InputError("the file is empty", self.path)
        return data

    def build_syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> InputError:
        lines = text.splitlines() or [""]
        line = min(error.problem_mark.line + 1, len(lines)) if error.problem_mark else 1
        message = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line + 1 != line:
            message += f" ({error.context} from line {error.context_mark.line + 1})"
        if lines[line - 1].lstrip(" ").startswith("\t"):
            message += "; indent with spaces, not tabs"
        elif lines[line - 1].startswith("```"):
            message += "; remove the Markdown fence"
        elif any("\xa0" in source_line for source_line in lines[max(line - 2, 0) : line]):
            message += "; this line or the previous one contains a no-break space"
        elif "alias" in (error.context or ""):
            message += "; put text that starts with * in quotes"
        return InputError(message, self.path, line)

    def build_error(self, event: yaml.Event, message: str) -> InputError:
        return InputError(message, self.path, _get_line_number(event))

    def build_value(self, event: yaml.Event, depth: int) -> Any:
        previous_count, previous_max_depth = self.value_count, self.max_depth
        self.value_count += 1
        self.record_depth(event, depth)
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.build_error(
                    event, "unknown alias; put text that starts with * in quotes"
                )
            value, size, height = self.anchors[event.anchor]
            self.record_depth(event, depth + height)
            self.value_count += size
        elif getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self.build_error(
                event, "tags are not supported; put text that starts with ! in quotes"
            )
        elif isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULL_LITERALS else event.value
            self.value_count += len(event.value) // 100
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.build_sequence(depth + 1)
        else:
            value = self.build_mapping(depth + 1)
        if self.value_count > MAX_VALUES:
            raise self.build_error(
                event, f"the file exceeds the limit of {MAX_VALUES:,} values, with aliases expanded"
            )
        if not isinstance(event, yaml.AliasEvent) and (anchor := getattr(event, "anchor", None)):
            self.anchors[anchor] = value, self.value_count - previous_count, self.max_depth - depth
        self.max_depth = max(self.max_depth, previous_max_depth)
        return value

    def record_depth(self, event: yaml.Event, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.build_error(
                event, f"the nesting depth exceeds the limit of {MAX_DEPTH} levels"
            )
        self.max_depth = depth

    def build_sequence(self, depth: int) -> _LocatedList:
        items = _LocatedList()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _get_line_number(event)
            items.append(self.build_value(event, depth))
        return items

    def build_mapping(self, depth: int) -> _LocatedMapping:
        mapping = _LocatedMapping()
        merge_sources = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.build_error(event, "a mapping key must be a scalar")
            key, value = event.value, self.build_value(next(self.events), depth)
            if key in mapping:
                first_line = mapping.lines[key]
                raise self.build_error(
                    event, f"duplicate key {_format_value(key)}, first on line {first_line}"
                )
            if key == "<<" and event.implicit[0]:
                merge_sources += value if isinstance(value, list) else [value]
                if not all(
                    isinstance(merge_source, _LocatedMapping) for merge_source in merge_sources
                ):
                    raise self.build_error(event, "<< can merge only mappings")
            else:
                mapping[key], mapping.lines[key] = value, _get_line_number(event)
        for merge_source in merge_sources:
            for key in [key for key in merge_source if key not in mapping]:
                mapping[key], mapping.lines[key] = merge_source[key], merge_source.lines[key]
        return mapping


def _get_line_number(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _format_validation_error(error: ErrorDetails, model: type[BaseModel]) -> str:
    error_type = error["type"]
    if error_type == "extra_forbidden":
        *parent_location, key = error["loc"]
        return format_unknown_key(str(key), _list_valid_keys(model, parent_location))
    if error_type == "missing":
        return f"the key {_format_value(error['loc'][-1])} is missing"
    if error_type in ("value_error", "assertion_error"):
        return error["msg"].partition(", ")[2]
    if (
        error_type.endswith(("_type", "_parsing", "_number"))
        and error_type.split("_")[0] in _TYPE_DESCRIPTIONS
    ):
        return (
            f"expected {_TYPE_DESCRIPTIONS[error_type.split('_')[0]]}, found "
            f"{_format_value(error['input'])}"
        )
    return (
        f"{error['msg'].replace('Input should be', 'expected')}, found "
        f"{_format_value(error['input'])}"
    )


def _list_valid_keys(model: type[BaseModel], location: Location) -> list[str]:
    """Return the keys that `model` accepts in the mapping at `location`."""
    root = model.model_json_schema()

    def iter_alternatives(schema: Any) -> Iterator[dict[str, Any]]:
        if isinstance(schema, dict):
            yield schema
            if reference := schema.get("$ref"):
                yield from iter_alternatives(root["$defs"][reference.rpartition("/")[2]])
            for alternative in schema.get("anyOf", ()):
                yield from iter_alternatives(alternative)

    def get_child(schema: dict[str, Any], segment: str | int) -> Any:
        if isinstance(segment, int):
            return schema.get("items")
        return schema.get("properties", {}).get(segment) or schema.get("additionalProperties")

    schemas = list(iter_alternatives(root))
    for segment in location:
        children = [child for s in schemas for child in iter_alternatives(get_child(s, segment))]
        schemas = children or schemas  # A segment may also name a member of a union.
    return [key for schema in schemas for key in schema.get("properties", ())]


def format_unknown_key(key: str, valid_keys: Sequence[str]) -> str:
    return f"unknown key{format_spelling_hint(key, valid_keys)}"


def merge_defaults(mapping: Any, defaults: Any) -> Any:
    """Return a copy of `mapping` with the keys that it lacks taken from `defaults`.

    Both are values of a `YamlDocument`, and each key keeps its line number. If either is not a
    mapping, return `mapping` unchanged.
    """
    if not (isinstance(mapping, _LocatedMapping) and isinstance(defaults, _LocatedMapping)):
        return mapping
    merged = _LocatedMapping()
    merged.update(defaults | mapping)
    merged.lines = defaults.lines | mapping.lines
    return merged


def format_spelling_hint(word: str, candidates: Sequence[str]) -> str:
    """Return a "did you mean" clause for `word`, or "" if none of `candidates` is similar."""
    matches = difflib.get_close_matches(word.lower()[:100], candidates, n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def _format_value(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return "null" if value is None else f"'{truncate_line(str(value), 60)}'"
