"""Attribution of an error that ended a trial, to the agent or to its provider and harness."""

import re

# The exception types and stop reasons of harnesses, and the messages of model APIs.
_AGENT_FAILURE_PATTERN = re.compile(
    r"context[ _-]?(?:length|window|limit|size|overflow)|(?:prompt|input) (?:is )?too long"
    r"|exceeds the maximum number of tokens|exceeded model token limit"
    r"|output[ _]?length[ _]?exceeded|agent[ _]?(?:execution )?timed?[ _]?out"
    r"|max[ _]?(?:steps|turns|iterations)|recursion limit of \d+ reached"
    r"|too_many_errors|fatal_llm_parse_error",
    re.IGNORECASE,
)


def is_agent_failure(error: str) -> bool:
    """Return True if `error` says that the agent exhausted its context, time or steps."""
    return bool(_AGENT_FAILURE_PATTERN.search(error))
