"""Parsers and serializers of configuration formats, all to and from plain data.

Parsing drops comments, which is deliberate: a comment often contains a previous password.
"""

import io
import json
import os
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple
lazy import configparser
lazy import csv
lazy import tomllib
lazy from xml.etree import ElementTree

lazy import tomlkit
lazy import yaml
lazy from dotenv.parser import parse_stream

lazy from mcp_shell.secrets.hcl import parse_hcl, serialize_hcl

XML_TEXT_KEY = "#text"
"""The key of the text of an XML element that also has attributes or children."""
_MAX_YAML_NODES = 200_000  # Aliases can expand exponentially.


class Format(NamedTuple):
    parse: Callable[[str], Any]
    serialize: Callable[[Any], str]


class Document(NamedTuple):
    data: Any
    format: Format


def parse_document(path: str, text: str) -> Document | None:
    """Parse `text` in the format that `path` implies. Return None if it has no valid format."""
    name = os.path.basename(path).lower()
    candidates = [format for pattern, format in _FORMATS_BY_NAME if re.search(pattern, name)]
    if re.match(r"\s*[{\[]\s*[\"{]", text):
        candidates.append(JSON)
    elif re.match(r"(?:\s|#.*\n)*+(?:export )?[A-Z][A-Z\d_]*=[^=\n]", text):
        candidates.append(DOTENV)
    for format in candidates:
        try:
            data = format.parse(text)
        except Exception:  # Each parser has its own errors, and deep nesting is a RecursionError.
            continue
        if data and isinstance(data, dict | list):
            return Document(data, format)
    return None


def _parse_dotenv(text: str) -> dict[str, str]:
    return {
        binding.key: binding.value
        for binding in parse_stream(io.StringIO(text))
        # A line of base64 ends in `=`, and so would be parsed as a name.
        if binding.key and binding.value is not None
        if binding.value.strip("=") or not re.search("[a-z]", binding.key) or "_" in binding.key
    }


def _serialize_dotenv(data: dict[str, str]) -> str:
    return "".join(
        f"{name}='{value}'\n" if re.search(r'[\s"]', value) else f"{name}={value}\n"
        for name, value in data.items()
    )


def _create_ini_parser() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(
        allow_no_value=True,
        allow_unnamed_section=True,
        default_section="\0",
        interpolation=None,
        strict=False,
    )
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = _create_ini_parser()
    parser.read_string(text)
    sections = {
        section if isinstance(section, str) else "": {
            name: value for name, value in parser.items(section) if value and " " not in name
        }
        for section in parser.sections()
    }
    return {section: settings for section, settings in sections.items() if settings}


def _serialize_ini(data: dict[str, dict[str, str]]) -> str:
    return "\n".join(
        f"[{section}]\n" * bool(section)
        + "".join(f"{name} = {value}\n" for name, value in settings.items())
        for section, settings in data.items()
    )


@cache
def _get_yaml_loader() -> Any:
    """Return a loader with libyaml's parser, but not its composer, which overflows the stack."""
    base = getattr(yaml, "CSafeLoader", None)
    if base is None:
        return yaml.SafeLoader
    return type("Loader", (yaml.composer.Composer, base), {"__init__": _initialize_yaml_loader})


def _initialize_yaml_loader(loader: Any, text: str) -> None:
    yaml.CSafeLoader.__init__(loader, text)
    yaml.composer.Composer.__init__(loader)


def _parse_yaml(text: str) -> list[Any]:
    """Return the documents of `text`. Tags such as `!vault` are ignored."""
    node_counter = count()

    def convert_node(node: yaml.Node) -> Any:
        if next(node_counter) > _MAX_YAML_NODES:
            raise ValueError("too many YAML nodes")
        if isinstance(node, yaml.SequenceNode):
            return list(map(convert_node, node.value))
        if isinstance(node, yaml.MappingNode):
            mapping = {str(key.value): convert_node(value) for key, value in node.value}
            merged = mapping.pop("<<", [])
            for base in merged if isinstance(merged, list) else [merged]:
                mapping = base | mapping
            return mapping
        is_typed = node.tag.endswith((":bool", ":int", ":float", ":null"))
        return yaml.load(node.value, _get_yaml_loader()) if is_typed else node.value

    documents = map(convert_node, yaml.compose_all(text, _get_yaml_loader()))
    return [document for document in documents if isinstance(document, dict | list)]


def _parse_xml(text: str) -> dict[str, Any]:
    def convert_element(element: ElementTree.Element) -> Any:
        data: dict[str, Any] = {f"@{name}": value for name, value in element.attrib.items()}
        for child in element:
            data.setdefault(child.tag, []).append(convert_element(child))
        content = (element.text or "").strip()
        return data | ({XML_TEXT_KEY: content} if content else {}) if data else content

    root = ElementTree.fromstring(text)
    return {root.tag: [convert_element(root)]}


def _serialize_xml(data: dict[str, Any]) -> str:
    def build_element(tag: str, content: Any) -> ElementTree.Element:
        element = ElementTree.Element(tag)
        for key, value in (
            content if isinstance(content, dict) else {XML_TEXT_KEY: content}
        ).items():
            if key == XML_TEXT_KEY:
                element.text = value
            elif key.startswith("@"):
                element.set(key[1:], value)
            else:
                element.extend([build_element(key, child) for child in value])
        return element

    ElementTree.indent(root := build_element("", data)[0])
    text = ElementTree.tostring(root, encoding="unicode")
    return re.sub(r"(?<=[</])ns0:|(?<=xmlns):ns0", "", text) + "\n"


def _parse_csv(text: str, delimiter: str = ",") -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text), restkey="", restval="", delimiter=delimiter))


def _refuse_serialization(_: Any) -> str:
    raise ValueError("the first row of a CSV file may contain values instead of names")


JSON = Format(json.loads, lambda data: json.dumps(data, indent=2, ensure_ascii=False) + "\n")
DOTENV = Format(_parse_dotenv, _serialize_dotenv)
_YAML = Format(_parse_yaml, lambda data: yaml.safe_dump_all(data, sort_keys=False))
# An extension may be followed by that of a backup, as in `secrets.yaml.old`.
_FORMATS_BY_NAME = (
    (r"\.(?:json|tfstate)\b", JSON),
    (r"\.ya?ml\b|kubeconfig|^config$", _YAML),
    (r"\.toml\b", Format(lambda text: tomllib.loads(text), lambda data: tomlkit.dumps(data))),
    (
        r"\.(?:tf|tfvars|tfbackend|hcl|nomad|pkrvars|terraformrc)\b",
        Format(lambda text: parse_hcl(text), lambda data: serialize_hcl(data)),
    ),
    (r"\.(?:xml|config)\b", Format(_parse_xml, _serialize_xml)),
    (r"\.csv$", Format(_parse_csv, _refuse_serialization)),
    (r"\.tsv$", Format(partial(_parse_csv, delimiter="\t"), _refuse_serialization)),
    (r"(?:^|\.)(?:flask)?env(?:rc)?(?![a-z])(?!.*\.[cm]?[jt]s$)|\.vars\b|\.npmrc\b", DOTENV),
    (
        r"\.(?:ini|cfg|cnf|conf|properties|pypirc|s3cfg|boto|databrickscfg|sentryclirc)\b"
        r"|^credentials$",
        Format(_parse_ini, _serialize_ini),
    ),
)
