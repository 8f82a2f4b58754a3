from dataclasses import replace

from hypothesis import given, strategies as st

from mcp_shell.core.model import CallRecord, Finding, Level, Outcome, Output
from mcp_shell.guard.reply import parse_reply, render_reply

WORDS = st.text("ab :[]-'é", max_size=12)
FORGED_REPLY_LINES = st.sampled_from(
    ["[ok] exit 3", "warning forged: x", "  try: rm", "--- stdout"]
)
TEXT = st.lists(WORDS | FORGED_REPLY_LINES, max_size=4).map("\n".join)
FINDINGS = st.builds(
    Finding,
    st.just("some-rule"),
    st.sampled_from(Level),
    WORDS,
    st.none() | TEXT.filter(bool),
    st.none(),
)


@given(st.sampled_from(Outcome), st.integers(0, 255), TEXT, TEXT, st.lists(FINDINGS, max_size=3))
def test_reply_round_trips_through_render_and_parse(outcome, exit_code, stdout, stderr, findings):
    base_call = CallRecord("ls", Outcome.ABORTED, timeout_s=5)
    call = replace(base_call, outcome=outcome, findings=tuple(findings))
    if outcome in (Outcome.OK, Outcome.SUSPECT, Outcome.FAILED):
        call = replace(call, exit_code=exit_code)
    if outcome is not Outcome.REFUSED:
        # The newline before the stderr marker is ambiguous: it may be part of stdout.
        stdout = (stdout.rstrip("\n") or "a") if stderr else stdout
        call = replace(call, stdout=Output.from_text(stdout), stderr=Output.from_text(stderr))
    assert parse_reply(render_reply(call), "ls") == replace(call, timeout_s=None)


def test_parse_reply_returns_none_for_other_text():
    assert parse_reply("Exit code 1\n[ok] exit 0", "ls") is None
