"""Classifies a file by its name, which determines how a word in it is to be read."""

import re
from enum import Enum


class FileKind(Enum):
    """Each value is the pattern of the kind's file names. The first that matches applies."""

    GENERATED = (
        r"[.-]lock\b|\.(?:sum|pbxproj|svg|map|[sp]?css|less|pot?|mo|min\.js|crt|\d|pyc|[ao]|so|jar"
        r"|class|png|jpe?g|gif|ico|webp|pdf|woff2?|ttf|zip|t?gz|xz|whl|wasm|mp[34])\Z|\A(?:authors|contributors|codeowners|\.mailmap)\b"
    )
    """Lock files, translations, lists of authors, graphics and binary files."""
    SOURCE = (
        r"\.(?:py[ix]?|pxd|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|cs|vb|fs|swift|mm?|[ch](?:pp|c)?"
        r"|ino|rb|rake|php|p[lm]|lua|dart|exs?|erl|hs|r|jl|groovy|gradle|html?|erb|proto|y|s|asm|ad[sb]|f90|zig|nim|mli?|elm|cu|[ch]xx|sol|tf)(?:\.(?:in|tp))?\Z"
        r"|\A(?:rake|gem|vagrant|jenkins|fast|pod)file\Z"
    )
    """Only a quoted word is a literal."""
    DATA = r"\.(?:log|out|jsonl|ndjson|[ct]sv|snap)\Z"
    """Records, which contain many user names and generated identifiers."""
    PROSE = (
        r"\.(?:mdx?|rst|adoc|txt|ipynb|diff|patch)\Z"
        r"|licen[cs]e(?:\.|\Z)|\A(?:readme|changelog|changes|news|notice|copying)\Z"
    )
    """A word after `password` may be the next word of a sentence."""
    CONFIGURATION = r""
    """Any other file, because tools name their settings in countless ways."""


def classify_file(name: str, text: str = "") -> FileKind:
    if re.match(r"#!.*(?:python|node|ruby|perl|php)", text):
        return FileKind.SOURCE
    return next(kind for kind in FileKind if re.search(kind.value, name.lower()))
