"""Equivalence checks for a recorded output stream and its replayed counterpart."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from mcp_shell.core.model import Output
from mcp_shell.evaluation.replay.relocation import Relocation
from mcp_shell.guard.execution.capture import StreamCapture

_DIFF_HEADER_TIME = re.compile(
    r"^((?:---|\+\+\+|\*\*\*) [^\t\n]*)\t.*\d\d:\d\d:\d\d.*", re.MULTILINE
)
_WORD = re.compile(r"[^\s\0,'\"()\[\]{}]+")
_LS_ENTRY_PATTERN = re.compile(
    r"^(?P<kind>[-dlpscb])[-rwxsStT]{9}\S* .*? (?P<size>\d[\d.,]*[KMGT]?) "
    r"(?:\w{3} +\d+ +[\d:]+|\d{4}-\d\d-\d\d \S+(?: [-+]\d{4})?) (?P<name>.+)",
    re.MULTILINE,
)


class OutputPair(NamedTuple):
    """The recorded and replayed output of one stream, each with the roots of its guard."""

    recorded: Output
    replayed: Output
    recorded_roots: Sequence[str]
    replayed_roots: Sequence[str]
    relocation: Relocation

    @property
    def relocated_texts(self) -> tuple[str, str]:
        # Relocate the replayed text too, because a copied file may still contain the old root.
        return self.relocation.relocate_output(self.recorded.text), self.relocation.relocate_output(
            self.replayed.text
        )

    @property
    def is_truncated(self) -> bool:
        return self.recorded.truncated or self.replayed.truncated

    def is_equivalent(self, *, ignore_order: bool) -> bool | None:
        """Return True if the outputs are equivalent, in any line order if `ignore_order` is set.

        Return None if their bytes differ and they are too large for any other comparison.
        """
        if self.recorded.sha256 and self.recorded.sha256 == self.replayed.sha256:
            return True
        if self.is_truncated:
            return self._compare_digests(ignore_order)
        if self.recorded.text == self.replayed.text:
            # The bytes can differ only where the text is masked or is not valid UTF-8.
            return self.recorded.sha256 is None or self.replayed.sha256 is None
        recorded, replayed = self.relocated_texts
        return recorded == replayed or (
            ignore_order and _split_sorted_items(recorded) == _split_sorted_items(replayed)
        )

    def differs_only_in_diff_times(self) -> bool:
        recorded, replayed = (_DIFF_HEADER_TIME.sub(r"\1", text) for text in self.relocated_texts)
        return (
            not self.is_truncated
            and recorded == replayed
            and self.recorded.text != self.replayed.text
        )

    def differs_only_in_root_names(self) -> bool:
        """Return True if only the roots' base names differ, as for `basename "$PWD"` on a copy."""
        recorded, replayed = self.relocated_texts
        for old_root, new_root in zip(self.recorded_roots, self.relocation.roots, strict=True):
            recorded = recorded.replace(os.path.basename(old_root), os.path.basename(new_root))
        return not self.is_truncated and recorded == replayed != self.relocated_texts[0]

    def differs_only_in_word_order(self) -> bool:
        """Return True if only the word order differs.

        This happens when unordered lines are numbered or collected into a list.
        """
        recorded, replayed = self.relocated_texts
        has_same_words = sorted(_WORD.findall(recorded)) == sorted(_WORD.findall(replayed))
        return not self.is_truncated and recorded != replayed and has_same_words

    def lists_different_files(self, *, is_complete: bool) -> bool:
        """Return True if two `ls -l` listings show different sizes.

        If `is_complete` is set, different file names count as well.
        """
        recorded, replayed = (
            {} if self.is_truncated else _parse_listing_sizes(text) for text in self.relocated_texts
        )
        if is_complete and recorded.keys() != replayed.keys():
            return True
        return any(recorded[name] != replayed[name] for name in recorded.keys() & replayed.keys())

    def _compare_digests(self, ignore_order: bool) -> bool | None:
        if (
            temp_directory := self.relocation.old_temp_directory
        ) and temp_directory in self.recorded.text:
            return None  # The digests normalize only the paths of the roots.
        recorded, replayed = (
            _add_digests(self.recorded, self.recorded_roots),
            _add_digests(self.replayed, self.replayed_roots),
        )
        if recorded.portable_digest and replayed.portable_digest:
            if ignore_order:
                return recorded.unordered_digest == replayed.unordered_digest
            return recorded.portable_digest == replayed.portable_digest
        is_relocated = tuple(self.recorded_roots) != self.relocation.roots
        return None if is_relocated or (ignore_order and recorded.size == replayed.size) else False


def _add_digests(output: Output, roots: Sequence[str]) -> Output:
    """Return `output` with the digests that a truncated output has.

    A longer root path can push output over the limit, so only one side may be truncated.
    """
    if output.truncated:
        return output
    capture = StreamCapture(roots, len(output.text))
    capture.append_chunk(output.text.encode(errors="replace"))
    return capture.build_result(max_chars=-1).output


def _split_sorted_items(text: str) -> list[str]:
    """Return the sorted lines of `text`, or its sorted words if it is a single line.

    This covers the output of `find | xargs` and `find -print0`.
    """
    lines = re.split("[\n\0]", text.rstrip("\n"))
    return sorted(lines if len(lines) > 1 else re.split("[ ,]", lines[0]))


def _parse_listing_sizes(listing: str) -> dict[str, list[str]]:
    """Return the sizes in an `ls -l` `listing` by file name, which `ls -R` may repeat.

    Other entries map to their file type, because a directory's size does not reflect its contents.
    """
    sizes: dict[str, list[str]] = {}
    for entry in _LS_ENTRY_PATTERN.finditer(listing):
        size = entry["size"] if entry["kind"] == "-" else entry["kind"]
        sizes.setdefault(entry["name"], []).append(size)
    return {name: sorted(entry_sizes) for name, entry_sizes in sizes.items()}
