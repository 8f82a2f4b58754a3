"""Probes that evaluate a jq filter against its input."""

import json
import re
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypedDict

from mcp_shell.command.languages.jq import COMPARISONS, JqEvaluator, JqOperation, MissingKeyAccess
from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.similar_paths import find_closest_name
from mcp_shell.lint.probes.streams import StageInput, format_sample_value, sample_stream
from mcp_shell.lint.workspace_reader import MAX_PARSE_BYTES, WorkspaceReader


class JqFilter(NamedTuple):
    program: str
    slurps: bool = False
    variables: dict[str, Any] | None = None


class MissingKey(TypedDict):
    key: str
    near: str | None
    """A similarly spelled key of the same objects."""
    elsewhere: str | None
    """The jq path at which the documents do contain this key."""
    known: list[str]
    probe: bool


class OperandMismatch(TypedDict):
    operator: str
    texts: list[str]
    types: list[str]
    sample: str | None


class JqAnalysis(TypedDict):
    documents: int
    document_type: str | None
    result_type: str | None
    """Like `document_type`, None unless all values have the same type."""
    missing: list[MissingKey]
    mismatches: list[OperandMismatch]


@probe(key="jq_facts")
def analyze_jq_filter(
    reader: WorkspaceReader, stream: StageInput, jq_filter: JqFilter
) -> JqAnalysis | None:
    lines = sample_stream(reader, stream, MAX_PARSE_BYTES)
    documents = _parse_documents("\n".join(lines)) if lines else []
    if lines is not None and not (lines.is_complete or documents) and stream["likeness"] == "same":
        documents = _parse_array_prefix(reader, stream["paths"])
    if lines is None or not documents:
        return None
    program, slurps, variables = jq_filter
    inputs = [documents] if slurps else documents
    evaluator = JqEvaluator(
        program, inputs, {name: [value] for name, value in (variables or {}).items()}
    )
    # In a log, a key such as `error` may first occur after the sample.
    is_sampled = evaluator.missing_keys and not lines.is_complete and stream["likeness"] == "same"
    file_content = b"".join(
        reader.read_entire_file(path) or b"" for path in stream["paths"][:1] if is_sampled
    )
    absent_keys = [
        missing_key
        for missing_key in evaluator.missing_keys[:5]
        if json.dumps(missing_key.key).encode() not in file_content
    ]
    descriptions = [
        _describe_missing_key(missing_key, inputs, file_content) for missing_key in absent_keys
    ]
    return JqAnalysis(
        documents=len(documents),
        document_type=_get_common_type(documents),
        result_type=_get_common_type(evaluator.results or []),
        # In a long stream, a document after the sample may contain the key.
        missing=[
            missing_key for missing_key in descriptions if lines.is_complete or missing_key["near"]
        ],
        mismatches=list(filter(None, map(_build_operand_mismatch, evaluator.operations)))[:3],
    )


@probe(key="jq_replaced_false")
def find_replaced_false_values(
    reader: WorkspaceReader, stream: StageInput, jq_filter: JqFilter
) -> list[list[str]]:
    """Return the operand texts of each `//` that may replace false with another value."""
    documents = _parse_documents("\n".join(sample_stream(reader, stream, MAX_PARSE_BYTES) or ()))
    inputs = [documents] if jq_filter.slurps else documents
    return [
        list(operation.operand_texts)
        for operation in JqEvaluator(jq_filter.program, inputs, {}).alternatives
        if any(value is False for value in operation.left)
        and all(value is not False for value in operation.right)
    ][:3]


def _find_other_keys(text: bytes, known_keys: list[str]) -> list[str]:
    """Return some of the keys in `text`, at any depth, that are not in `known_keys`."""
    known_keys_regex = b"|".join(re.escape(key.encode(errors="replace")) for key in known_keys[:50])
    matches = (
        re.finditer(rb'"(?!(?:%b)")([\w@.-]{1,60})" ?:' % known_keys_regex, text) if text else ()
    )
    return list(dict.fromkeys(key[1].decode() for key in islice(matches, 10_000)))


def _parse_documents(text: str) -> list[Any]:
    decoder, whitespace = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    documents, offset = [], 0
    try:
        while (separator := whitespace.match(text, offset)) and separator.end() < len(text):
            document, offset = decoder.raw_decode(text, separator.end())
            documents.append(document)
    except ValueError, RecursionError:
        return []
    return documents


def _parse_array_prefix(reader: WorkspaceReader, paths: list[str]) -> list[Any]:
    """Parse the first items of a file that is a single array and too large to parse completely."""
    text = reader.read_text(paths[0]) if len(paths) == 1 else ""
    decoder, offset = json.JSONDecoder(), 0
    items: list[Any] = []
    with suppress(ValueError, RecursionError):
        while separator := re.compile(r"\s*,\s*" if items else r"\s*\[\s*").match(text, offset):
            item, offset = decoder.raw_decode(text, separator.end())
            items.append(item)
    return [items] if items else []


def _get_common_type(values: list[Any]) -> str | None:
    type_names = {str: "string", bool: "boolean", list: "array", dict: "object"}
    types = {type_names.get(type(value), "number") for value in values if value is not None}
    return types.pop() if len(types) == 1 else None


def _describe_missing_key(
    missing_key: MissingKeyAccess, documents: list[Any], file_content: bytes
) -> MissingKey:
    keys = list(
        islice(
            dict.fromkeys(key for json_object in missing_key.objects for key in json_object), 500
        )
    )
    keys += _find_other_keys(file_content, keys)
    keys_by_normalized_name = {re.sub(r"[\W_]", "", key).lower(): key for key in keys}
    similar_key = keys_by_normalized_name.get(
        re.sub(r"[\W_]", "", missing_key.key).lower()
    ) or find_closest_name(missing_key.key, keys)
    prefixed_keys = [
        key for key in keys if len(missing_key.key) > 2 and key.startswith(missing_key.key)
    ]
    similar_key = similar_key or (prefixed_keys[0] if len(prefixed_keys) == 1 else None)
    return MissingKey(
        key=missing_key.key,
        near=similar_key and format_sample_value(similar_key),
        elsewhere=None if similar_key else _find_key_path(missing_key.key, documents),
        known=[format_sample_value(key) for key in keys[:6]] + ["…"] * (len(keys) > 6),
        probe=missing_key.is_optional,
    )


def _find_key_path(key: str, documents: list[Any]) -> str | None:
    queue = deque(("", document) for document in documents[:50])
    for _ in range(5_000):
        if not queue:
            break
        path, value = queue.popleft()
        if isinstance(value, list):
            queue += ((f"{path or '.'}[]", item) for item in value[:20])
        elif isinstance(value, dict):
            if key in value:
                return path + format_key_accessor(key)
            queue += (
                (path + format_key_accessor(name), item)
                for name, item in islice(value.items(), 200)
            )
    return None


def format_key_accessor(key: str) -> str:
    return (
        f".{key}"
        if key.isascii() and key.isidentifier()
        else f".{json.dumps(format_sample_value(key))}"
    )


def _build_operand_mismatch(operation: JqOperation) -> OperandMismatch | None:
    operator, left, right, texts = operation
    left, right = ([value for value in side if value is not None] for side in (left, right))
    types = [_get_common_type(left) or "", _get_common_type(right) or ""]
    if operator in COMPARISONS and all(types) and types[0] != types[1]:
        is_mismatch = True
    elif operator in ("==", "!=") or not all(map(_is_numeric_string, left + right)) or not left:
        is_mismatch = False
    elif operator == "add":
        is_mismatch = len(left) > 1
    else:
        is_mismatch = sorted({*left, *right}) != sorted(
            {*left, *right}, key=lambda x: (float(x), x)
        )
    if not is_mismatch:
        return None
    # Any other string could be a secret that is recognizable only by its key.
    is_safe_to_show = types[0] in ("number", "boolean") or _is_numeric_string(left[0])
    sample = format_sample_value(json.dumps(left[0])) if is_safe_to_show else None
    return OperandMismatch(operator=operator, texts=list(texts), types=types, sample=sample)


def _is_numeric_string(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", value) is not None
