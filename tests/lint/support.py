from mcp_shell.core.model import Output
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.lint.call_analysis import analyze_logged_call


def analyze_result(command, exit_code, stdout, stderr=""):
    """Analyze a call that is built as if it were imported from an agent's log."""
    result = ExecutionResult(exit_code, Output(stdout), Output(stderr))
    return analyze_logged_call(LoggedCall(CallRequest(command), result))
