"""The turns of an agent's log: each prompt, with the calls and the answer that followed it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from mcp_shell.core.json_text import SCHEMA_ERRORS
from mcp_shell.core.stages import LoggedCall
from mcp_shell.importers.logs.log_parser import LogParser, parse_timestamp_ns
from mcp_shell.importers.source import Source

# Clients send their own context and notices as the user's messages.
_CLIENT_MESSAGE_PATTERN = re.compile(
    r"(?s)\s*(<[a-z]+[-_][\w -]+>.*</[\w -]+>\s*\Z|# AGENTS\.md instructions|\[Request interrupted)"
)


@dataclass(slots=True)
class Turn:
    prompt: str
    started_ns: int | None
    cwd: str | None
    commit: str | None
    """The commit at the start of the session, if the log records it and this turn is its first."""
    is_follow_up: bool
    calls: list[LoggedCall] = field(default_factory=list)
    answer: str = ""


def read_turns(source: Source, parser: LogParser) -> Iterator[Turn]:
    """Yield the turns of `source`, skipping malformed records."""
    turn = None
    source = replace(source, on_malformed_line=source.warn, allows_truncation=True)
    for _, record in parser.iter_records(source):
        message = None
        with suppress(*SCHEMA_ERRORS):
            parser.parse_record(record)
            message = parser.extract_dialogue(record)
        if not (message and message.text.strip()):
            continue
        if turn and not message.is_prompt:
            turn.answer = message.text.strip()
        elif message.is_prompt and not _CLIENT_MESSAGE_PATTERN.match(message.text):
            calls = list(parser.drain_calls(source, at_end=True))
            if turn:
                yield replace(turn, calls=calls)
            cwd, commit = (
                value if isinstance(value, str) else None for value in (parser.cwd, parser.commit)
            )
            started_ns = parse_timestamp_ns(message.timestamp)
            turn = Turn(message.text.strip(), started_ns, cwd, None if turn else commit, bool(turn))
    if turn:
        yield replace(turn, calls=list(parser.drain_calls(source, at_end=True)))
