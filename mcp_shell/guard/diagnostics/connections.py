"""Explains a failed connection on the namespace tier, where a call has only its own loopback."""

import re

from mcp_shell.guard.diagnostics.call import SandboxedCall

_NETWORK_ERROR = re.compile(
    r"(?i)network is unreachable|\bENETUNREACH\b|failure in name resolution|socket\.gaierror"
    r"|getaddrinfo E\w+|could(?: not|n't) resolve host|UnknownHostException|dial tcp: lookup "
)
_LOCAL_ERROR = re.compile(
    r"(?i)connection refused|\bECONNREFUSED\b|connect call failed|connect ENOENT|dial unix "
    r"|(?:could not|couldn't|cannot|can't|failed to|unable to) connect to\b"
    r"|connection to server on socket|all connection attempts failed"
)
_PASSED_TEST_LINE = re.compile(r"(?m)^[ \t]*(?:[✓✔√]|ok \d+|\(pass\)) .*")
_NETWORK_MESSAGE = (
    "this shell has no network, so the connection says nothing about the remote host. This is not "
    "a bug in the project."
)
_LOCAL_MESSAGE = (
    "this shell has no network, and each call has its own localhost. It reaches only the servers "
    "that the same call starts, never the user's or an earlier call's, even if those are running."
)
_CURL_MESSAGES = {6: _NETWORK_MESSAGE, 7: _LOCAL_MESSAGE}  # By exit status; `curl -s` is silent.
_MAX_SHORT_OUTPUT_CHARS = 1000


def describe_connection_failure(call: SandboxedCall) -> str | None:
    """Return a message if a program of `call` failed to connect, otherwise None.

    A test suite that passes may provoke such errors on purpose, so they count only in a call that
    failed or that printed little else.
    """
    context, output = call.context, call.output
    statuses = []
    for invocation in context.command.get_invocations():
        status = context.get_status(invocation)
        if invocation.name == "curl" and status in _CURL_MESSAGES:
            return _CURL_MESSAGES[status]
        if invocation.runs_project_code or invocation.name == "curl":
            statuses.append(status)
    if not statuses or not (any(statuses) or len(output) <= _MAX_SHORT_OUTPUT_CHARS):
        return None
    output = _PASSED_TEST_LINE.sub("", output)  # A title may read "cannot connect to ...".
    if _NETWORK_ERROR.search(output):
        return _NETWORK_MESSAGE
    return _LOCAL_MESSAGE if _LOCAL_ERROR.search(output) else None
