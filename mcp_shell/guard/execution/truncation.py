"""Truncates long output to fit a reply, and builds the filter that prints the next page."""

from typing import NamedTuple

MIN_LINE_CHARS = 400
_MARKER_CHARS = 45


class OmittedRange(NamedTuple):
    """The part of a stream that truncation omitted."""

    description: str
    """A description of everything that was omitted."""
    page_description: str
    """A description of the next page: the start of the omitted part that fits in one reply."""
    page_filter: str
    """The shell filter that prints the next page."""
    page_line_count: int = 0
    """The number of complete lines in the next page."""


def truncate_output(
    head: str, tail: str | None, total_lines: int, max_chars: int
) -> tuple[str, OmittedRange]:
    """Truncate a stream to about `max_chars`, and return the text and the omitted range.

    Long lines are truncated in the middle first, so that one line cannot use up the limit. `tail`
    is the end of a stream whose middle was discarded. If it is None, `head` is the whole stream.
    """
    lines = _split_lines(head)
    if tail is None:
        width = _compute_max_line_width(lines, max_chars)
        head_lines = tail_lines = [_truncate_line(line, width) for line in lines]
        if sum(map(len, head_lines)) <= max_chars:
            return "".join(head_lines), _build_inline_omitted_range(lines, width, max_chars)
    else:
        tail_lines = _split_lines(tail)
        width = min(
            max_chars // 2 - _MARKER_CHARS, _compute_max_line_width(lines + tail_lines, max_chars)
        )
        # `head` ends in the middle of a line, and `tail` starts in the middle of one.
        half_width, marker = _compute_half_width(width), "[... characters left out ...]"
        head_lines = [
            _truncate_line(line, width) if line[-1] == "\n" else line[:half_width] + marker
            for line in lines
        ]
        tail_lines = [marker + tail_lines[0][-half_width:]] + [
            _truncate_line(line, width) for line in tail_lines[1:]
        ]
    leading_lines, trailing_lines = (
        _take_fitting_lines(head_lines, max_chars // 2),
        _take_fitting_lines(tail_lines[::-1], max_chars // 2)[::-1],
    )
    omitted_lines = range(len(leading_lines) + 1, total_lines - len(trailing_lines) + 1)
    text = "".join(leading_lines) + (
        "\n" if leading_lines and leading_lines[-1][-1] != "\n" else ""
    )
    text += (
        f"[... {_format_line_range(omitted_lines) if omitted_lines else 'more'} left out ...]\n"
        + "".join(trailing_lines)
    )
    if not omitted_lines:
        return text, _build_inline_omitted_range(lines, width, max_chars)
    page = omitted_lines[: max(1, len(_take_fitting_lines(lines[len(leading_lines) :], max_chars)))]
    has_truncated_lines = any(len(line) > width for line in lines[: len(leading_lines)])
    description = (
        _format_line_range(omitted_lines) + ", and the middles of long lines" * has_truncated_lines
    )
    return text, OmittedRange(
        description, _format_line_range(page), f"sed -n '{page[0]},{page[-1]}p'", len(page)
    )


def _build_inline_omitted_range(lines: list[str], width: int, max_chars: int) -> OmittedRange:
    """Return the omitted range if only the lines longer than `width` were truncated."""
    long_line_numbers = [number for number, line in enumerate(lines, 1) if len(line) > width] or [1]
    number, line = (
        long_line_numbers[0],
        "".join(lines[long_line_numbers[0] - 1 : long_line_numbers[0]]),
    )
    numbers = ", ".join(map(str, long_line_numbers[:5])) + ", ..." * (len(long_line_numbers) > 5)
    description = (
        f"the middles of lines {numbers}"
        if long_line_numbers[1:]
        else f"the middle of line {number}"
    )
    if len(line) <= max_chars:
        return OmittedRange(description, f"line {number}", f"sed -n '{number}p'")
    # Use byte offsets, because `cut -c` counts bytes in GNU but not in BSD.
    shown_bytes, end_byte = (
        len(line[: _compute_half_width(width) + extra_chars].encode())
        for extra_chars in (0, max(1, max_chars - 1))
    )
    page_filter = f"sed -n '{number}p' | cut -b {shown_bytes + 1}-{end_byte}"
    return OmittedRange(description, f"the next part of line {number}", page_filter)


def _format_line_range(lines: range) -> str:
    return f"lines {lines[0]}-{lines[-1]}" if len(lines) > 1 else f"line {lines[0]}"


def _split_lines(text: str) -> list[str]:
    *complete_lines, remainder = text.split("\n")
    return [line + "\n" for line in complete_lines] + ([remainder] if remainder else [])


def _compute_max_line_width(lines: list[str], max_chars: int) -> int:
    """Return the largest line width at which `lines` fit in `max_chars`, subject to a minimum."""
    available_chars = max_chars
    for remaining_count, length in zip(
        range(len(lines), 0, -1), sorted(map(len, lines)), strict=True
    ):
        if length * remaining_count > available_chars:
            return max(min(MIN_LINE_CHARS, max_chars // 2), available_chars // remaining_count)
        available_chars -= length
    return max_chars


def _compute_half_width(width: int) -> int:
    """Return how many characters to keep at each end of a line that is truncated to `width`."""
    return max(1, (width - _MARKER_CHARS) // 2)


def _truncate_line(line: str, width: int) -> str:
    if len(line) <= width:
        return line
    half_width = _compute_half_width(width)
    return (
        f"{line[:half_width]}[... {len(line) - 2 * half_width:,} characters left out "
        f"...]{line[-half_width:]}"
    )


def _take_fitting_lines(lines: list[str], max_chars: int) -> list[str]:
    """Return the longest prefix of `lines` that fits in `max_chars`."""
    for count, line in enumerate(lines):
        max_chars -= len(line)
        if max_chars < 0:
            return lines[:count]
    return lines
