"""Serialization of suites as YAML that a person can edit."""

from typing import Any

import yaml


class BlockDumper(yaml.SafeDumper):
    """Writes multiline text as a block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
